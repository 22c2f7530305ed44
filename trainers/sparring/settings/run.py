"""The settings of a whole run. The keys of `FLAG_SECTIONS` are also command-line flags."""

import random
import re
import sys
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Literal

import attrs
from attrs import Factory

from sparring.base.errors import SparringError, did_you_mean
from sparring.base.files import NOT_ON_WINDOWS
from sparring.settings.behavior import BehaviorSettings
from sparring.settings.fields import MAX_INT32, Section, setting
from sparring.settings.parameters import ParameterSettings
from sparring_envs.wire.package import ImageOrder

Engine = Literal["auto", "inference_engine", "sentis", "barracuda", "barracuda1"]


@attrs.frozen(kw_only=True)
class EnvSettings(Section):
    """The settings that say which game to run, in how many copies, and how to connect and restart it."""

    env_path: str | None = setting(
        None, "The build to launch, `practice:NAME`, `gym:ID` or `pettingzoo:MODULE`. Default: the Editor.", flag="env"
    )
    env_args: tuple[str, ...] | None = setting(None, "Arguments for the build. The flag takes all that follow.")
    base_port: int = setting(5005, "The first build's port. The next ones count up.", least=1, most=65535)
    num_envs: int = setting(1, "Copies of the build to run.", least=1, most=10000)
    num_areas: int = setting(1, "Areas for a Training Area Replicator to make.", least=1, most=MAX_INT32)
    timeout_wait: int = setting(60, "Seconds that a game may take to connect, answer or quit.", least=1)
    seed: int = setting(-1, "The random seed of the trainer and the games. -1 picks one.", least=-1, most=MAX_INT32)
    max_lifetime_restarts: int = setting(10, "How often each game may be restarted. -1 has no limit.", least=-1)
    restarts_rate_limit_n: int = setting(1, "The most restarts of a game in one period. -1 has no limit.", least=-1)
    restarts_rate_limit_period_s: int = setting(60, "The period of that limit on restarts, in seconds.", least=0)
    editor_port: int = setting(5004, "The port that the Editor connects to.", least=1, most=65535)
    bind_address: str = setting("localhost", "The address to listen on. Whoever reaches it can connect.")
    raw_image_order: ImageOrder = setting("auto", "Uncompressed images' axis order, if a build misreports it.")
    side_channels: tuple[str, ...] | None = setting(None, "Your own side channels, each as `module:Class`.")

    def draw_seed(self) -> int:
        """Returns the run's seed, or a random one if that is -1."""
        return self.seed if self.seed >= 0 else random.SystemRandom().randrange(10_000)


@attrs.frozen(kw_only=True)
class EngineSettings(Section):
    """The settings of Unity's window, rendering and speed."""

    width: int = setting(84, "The window's width. Cameras keep their own size.", least=0, most=MAX_INT32)
    height: int = setting(84, "The window's height.", least=0, most=MAX_INT32)
    quality_level: int = setting(5, "Unity's quality level.", least=0, most=MAX_INT32)
    time_scale: float = setting(20.0, "How much faster than real time the game runs.", least=0)
    target_frame_rate: int = setting(-1, "Unity's `Application.targetFrameRate`.", least=-1, most=MAX_INT32)
    capture_frame_rate: int = setting(60, "Unity's `Time.captureFramerate`.", least=-1, most=MAX_INT32)
    no_graphics: bool = setting(False, "Run builds without rendering. Cameras then see nothing.")
    no_graphics_monitor: bool = setting(False, "Run builds without rendering, except for the first copy.")

    @property
    def renders_nothing(self) -> bool:
        """Says whether some copy of the game runs without graphics."""
        return self.no_graphics or self.no_graphics_monitor


@attrs.frozen(kw_only=True)
class CheckpointSettings(Section):
    """The settings of a run's folder, of the checkpoint that it starts from, and of saving."""

    run_id: str = setting("ppo", "The name of this run's folder.")
    initialize_from: str | None = setting(None, "Start from the networks of this run.")
    load_model: bool = setting(False, "The old name of `resume`.", flag="load")
    resume: bool = setting(False, "Continue this run.")
    force: bool = setting(False, "Start afresh, and set an old run of this name aside.")
    train_model: bool = setting(False, "No effect: training is the default.", flag="train")
    inference: bool = setting(False, "Play without learning or saving.")
    results_dir: str = setting("results", "The folder that holds the runs.")
    checkpoint_minutes: float = setting(10.0, "Also save after this many minutes. 0 turns it off.", least=0)
    export_engine: Engine = setting("auto", "The engine to export for. `auto` follows the game's package.")
    allow_sleep: bool = setting(False, "Let Windows or macOS sleep when idle, although that pauses training.")

    @property
    def folder(self) -> Path:
        return Path(self.results_dir, self.run_id).expanduser()

    def mistakes(self) -> Iterator[tuple[str, str]]:
        for key, name in (("run_id", self.run_id), ("initialize_from", self.initialize_from)):
            if name is None:
                continue
            path = PureWindowsPath(name)
            if path.anchor or not path.parts or any(not part.strip(". ") for part in path.parts):
                yield (key, f"{name!r} is not a folder inside the results. Use a plain name, and --results-dir.")
            elif not name.isprintable() or any(len(part.encode()) > 200 for part in path.parts):
                yield key, f"{name!r} cannot be a folder's name. Use a short, plain name."
            elif sys.platform == "win32" and any(NOT_ON_WINDOWS.search(part) for part in re.split(r"[/\\]", name)):
                rule = "It forbids < > : \" | ? *, a last dot or space, and devices' names such as nul and con"
                yield key, f"{name!r} cannot be a folder's name on Windows. {rule}. Use a plain name."


@attrs.frozen(kw_only=True)
class TorchSettings(Section):
    """The settings of torch's device and precision."""

    lenient = True

    device: str | None = setting(
        None, "cpu, cuda, cuda:N or mps. Default: cuda if usable, except for small networks.", flag="torch-device"
    )
    precision: Literal["auto", "float32"] = setting(
        "auto", "`auto` trains large networks in bfloat16, on CPUs that have it."
    )
    cuda_graphs: bool = setting(False, "Replay gradient steps as CUDA graphs. Untried on a real card.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.device is not None and not re.fullmatch(r"cpu|mps|cuda(:\d{1,3})?", self.device.lower()):
            yield "device", f"{self.device!r} is not a device. Use cpu, cuda, cuda:N or mps."


@attrs.frozen(kw_only=True)
class RaySettings(Section):
    """The settings of the Ray cluster, and of the resources that its workers need."""

    ray_address: str | None = setting(None, "Run the games on this Ray cluster. `local` starts a private one.")
    cpus_per_game: float = setting(1.0, "The cores that one game needs, with its share of the acting.", least=0.001)
    gpus_per_game: float = setting(0.0, "The share of a GPU that one game needs to render.", least=0, most=1)
    games_per_actor: int = setting(4, "The most games on one Ray worker, which share a copy of the policy.", least=1)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.ray_address is not None and not re.fullmatch(r"local|auto|[\w.:\[\]-]+:\d{1,5}", self.ray_address):
            yield "ray_address", f"{self.ray_address!r} is no address. Use local, auto, or HOST:PORT of the head node."


@attrs.frozen(kw_only=True)
class SearchRange(Section):
    """The values that `sparring tune` tries for one key: a range, or a list."""

    low: float | None = setting(None, "The lowest value. A key that takes only whole numbers gets those.")
    high: float | None = setting(None, "The highest value.")
    log: bool = setting(False, "Spread the values evenly on a logarithmic scale, as suits a rate.")
    choices: tuple[str, ...] = setting((), "The values to choose among, in place of a range.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.choices:
            if self.low is not None or self.high is not None:
                yield "choices", "give either these, or `low` and `high`."
        elif self.low is None or self.high is None or self.low >= self.high:
            yield "low", "give `low` and a larger `high`, or `choices`."
        elif self.log and self.low <= 0:
            yield "low", "a logarithmic range must be above 0."


@attrs.frozen(kw_only=True)
class RunSettings(Section):
    """All settings of a run: the whole YAML file, with the flags laid over it."""

    default_settings: BehaviorSettings | None = setting(None, "What all behaviors share, listed or not.")
    behaviors: dict[str, BehaviorSettings] = setting(Factory(dict), "A block for each Behavior Name.")
    env_settings: EnvSettings = setting(Factory(EnvSettings), "Which game to run, and how.")
    engine_settings: EngineSettings = setting(Factory(EngineSettings), "Unity's window and speed.")
    environment_parameters: dict[str, ParameterSettings] | None = setting(None, "Numbers that the game reads.")
    checkpoint_settings: CheckpointSettings = setting(Factory(CheckpointSettings), "The run's folder.")
    torch_settings: TorchSettings = setting(Factory(TorchSettings), "Where to compute.")
    ray_settings: RaySettings = setting(Factory(RaySettings), "Games on other machines.")
    search_space: dict[str, SearchRange] | None = setting(None, "The values that `sparring tune` tries, by key.")
    debug: bool = setting(False, "Show tracebacks, the resolved settings and the game's output.")

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.ray_settings.ray_address and self.env_settings.env_path is None:
            yield "ray_settings", "the Editor cannot run on a cluster. Name a build with --env."

    @property
    def blocks(self) -> list[BehaviorSettings]:
        """Returns the settings of the listed behaviors, or the defaults if none is listed."""
        return list(self.behaviors.values()) or [self.default_settings or BehaviorSettings()]

    def find_behavior(self, name: str) -> BehaviorSettings | None:
        """Returns a behavior's own settings, else `default_settings`, else None."""
        return self.behaviors.get(name, self.default_settings)

    def for_behavior(self, name: str) -> BehaviorSettings:
        """Returns a behavior's settings as `find_behavior` does, but raises an error if it has none."""
        if (settings := self.find_behavior(name)) is None:
            raise SparringError(
                f"The game has the behavior {name!r}, but the configuration has only {list(self.behaviors)}."
                f"{did_you_mean(name, self.behaviors)} Use the agent's Behavior Name under `behaviors`, or add "
                "`default_settings`."
            )
        return settings


FLAG_SECTIONS: dict[str, type[Section]] = {
    "env_settings": EnvSettings,
    "engine_settings": EngineSettings,
    "checkpoint_settings": CheckpointSettings,
    "torch_settings": TorchSettings,
    "ray_settings": RaySettings,
}
