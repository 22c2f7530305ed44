"""From `gym:ID` or `pettingzoo:MODULE` to a scene."""

import json
import re
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from sparring_envs.exceptions import UnityEnvironmentException, UnityException
from sparring_envs.extras import import_extra, import_own

if TYPE_CHECKING:  # They import Gymnasium, which is optional.
    from sparring_envs.standard.scenes import AECScene, GymScene, ParallelScene

_PACKAGES = {"gym": "gymnasium", "pettingzoo": "pettingzoo"}
_FAMILIES = ("atari", "butterfly", "classic", "mpe", "sisl")


def is_standard(env_path: str | None) -> bool:
    """Returns whether `env_path` names a Gymnasium or PettingZoo environment."""
    return env_path is not None and env_path.startswith(tuple(f"{kind}:" for kind in _PACKAGES))


def import_package(env_path: str) -> ModuleType:
    """Imports Gymnasium or PettingZoo, whichever `env_path` needs."""
    kind = env_path.partition(":")[0]
    return import_extra(_PACKAGES[kind], kind)


def make_scene(env_path: str, arguments: Sequence[str], seed: int) -> "GymScene | ParallelScene | AECScene":
    """Makes the environment that `env_path` names, as a scene.

    `arguments` are `name=value` pairs. All except `as_group` go to the environment's constructor.
    """
    kind, _, name = env_path.partition(":")
    package = import_package(env_path)
    from sparring_envs.standard.scenes import AECScene, GymScene, ParallelScene, TupleAsParallel

    options = dict(map(_option, arguments))
    as_group = bool(options.pop("as_group", False))
    try:
        if kind == "gym":
            # In Gymnasium's `module:ID`, importing the module registers the environment.
            module, _, identifier = name.rpartition(":")
            if module:
                import_own(module)
            if as_group:  # Gymnasium's checker expects one reward.
                env = package.make(identifier, disable_env_checker=True, **options)
                if not isinstance(env.action_space, package.spaces.Tuple):
                    raise _no_group(env_path)
                return ParallelScene(TupleAsParallel(env), seed, as_group)
            return GymScene(identifier.rpartition("/")[2], package.make(identifier, **options), seed)
        # From 1.28 on, PettingZoo makes its own games through a registry.
        registered = name.removeprefix("pettingzoo.").replace(".", "/")
        if hasattr(package, "make") and registered.partition("/")[0] in _FAMILIES:
            if re.sub(r"_(v\d+)$", r"-\1", registered) in package.parallel_registry:
                return ParallelScene(package.make("parallel", registered, **options), seed, as_group)
            env = package.make("aec", registered, **options)
        else:
            maker = _import_zoo(name)
            if hasattr(maker, "parallel_env"):
                return ParallelScene(maker.parallel_env(**options), seed, as_group)
            env = maker.env(**options)
        if as_group:
            raise _no_group(env_path)
        return AECScene(env, seed)
    except UnityException:
        raise
    except Exception as error:
        example = "gym:CartPole-v1" if kind == "gym" else "pettingzoo:classic.tictactoe_v3"
        raise UnityEnvironmentException(
            f"Cannot make {env_path}: {type(error).__name__}: {str(error).rstrip('.')}. Check its name, as in "
            f"{example}, its --env-args, and that the packages it needs are installed."
        ) from error


def _no_group(env_path: str) -> UnityEnvironmentException:
    return UnityEnvironmentException(f"as_group needs several agents that act at once, which {env_path} does not have.")


def _import_zoo(module: str) -> Any:
    """Imports a PettingZoo environment's module.

    For one of PettingZoo's own, the prefix `pettingzoo.` may be left out, as in `classic.tictactoe_v3`.
    """
    family = module.partition(".")[0]
    return import_own(f"pettingzoo.{module}" if family in _FAMILIES else module)


def _option(argument: str) -> tuple[str, Any]:
    name, equals, text = argument.partition("=")
    if not equals:
        raise UnityEnvironmentException(f"--env-args has {argument!r}, but this environment takes name=value pairs.")
    try:
        return name.lstrip("-"), json.loads(text.lower() if text in ("True", "False") else text)
    except ValueError:
        return name.lstrip("-"), text
