"""The tools that make recorded play, and learn from it."""

import logging
from pathlib import Path

import numpy as np

from sparring.base.errors import SparringError
from sparring.base.terminal import say
from sparring.cli.arguments import GAME_KEYS, MODEL, Arguments, Parser, positive
from sparring.settings.flags import flag_block
from sparring.settings.load import load_settings
from sparring.settings.overrides import read_overrides
from sparring_envs import Demo
from sparring_envs.demos import read_demos
from sparring_envs.specs import describe_sensor

logger = logging.getLogger(__name__)


def add_record(parser: Parser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help=MODEL)
    add("--output", required=True, metavar="FILE", help="The .demo file to write.")
    add("--force", action="store_true", help="Replace that file if it exists.")
    parser.add_checkpoint()
    add("--episodes", type=positive, default=100, metavar="N", help="Episodes to record, from all agents together.")
    parser.add_deterministic()
    add("--behavior", metavar="NAME", help="The behavior to record, if the game has several.")
    parser.add_game_arguments()


def run_record(arguments: Arguments) -> None:
    """Play a model, and write its episodes as a .demo file."""
    output = Path(arguments.output).expanduser()
    if output.suffix.lower() != ".demo":
        raise SparringError(f"--output is {output}, but must end in .demo.")
    if output.exists() and not arguments.force:
        raise SparringError(f"{output} exists, and is left as it is. Give --output another name, or add --force.")
    setup = arguments.load_setup(arguments.locate(arguments.model))
    from sparring.tools.imitation.record import Recorder

    with Recorder(output) as recorder:
        ((behavior, score),) = setup.play(keep=recorder.add).items()
    steps = round(score.episodes * score.mean_length)
    say(
        f"Recorded {score.episodes} episodes of {behavior!r} in {output}: {steps} steps, with a mean "
        f"return of {score.mean:.3f}."
    )


def add_demo(parser: Parser) -> None:
    parser.add_argument("file", help="A .demo file, or a folder of them.")


def run_demo(arguments: Arguments) -> None:
    """Show a recording's shapes, episodes and returns."""
    demos, problems = read_demos(arguments.file, "chw")  # Any order will do, since no pixel is shown.
    for problem in problems:
        logger.warning("%s", problem)
    say("\n\n".join(f"{file}\n{_describe(demo)}" for file, demo in demos.items()))


def _describe(demo: Demo) -> str:
    actions = demo.spec.action_spec
    returns = demo.returns
    lines = [f"Behavior: {demo.behavior!r}"]
    for index, sensor in enumerate(demo.spec.observation_specs):
        lines.append(f"Shape of {describe_sensor(index, sensor)}: {sensor.shape}")
    lines.append(f"Actions: {actions.continuous_size} continuous, discrete branches {list(actions.discrete_branches)}")
    lines.append(f"Steps: {np.count_nonzero(demo.is_step)}")
    lines.append(f"Episodes: {len(returns)} finished" + (", and one unfinished" if not demo.done[-1] else ""))
    if len(returns):
        lines.append(f"Returns: mean {returns.mean():.3f}, lowest {returns.min():.3f}, highest {returns.max():.3f}")
    if masked := np.count_nonzero(demo.forbidden[demo.is_step].any(axis=1)):
        lines.append(f"Steps with masked actions: {masked}")
    if demo.group_reward.any():
        lines.append("The returns include the group's rewards.")
    if demo.cut_short:
        lines.append("The recording was cut short. What is whole of it can be used.")
    return "\n".join(f"  {line}" for line in lines)


def add_imitate(parser: Parser) -> None:
    add = parser.add_argument
    add("demos", metavar="DEMOS", help="A .demo file, or a folder of them.")
    parser.add_new_run()
    add("--config", metavar="FILE", help="A YAML file to take the network from: the one that you will train on with.")
    parser.add_set()
    add("--behavior", metavar="NAME", help="Which behavior's demos to use, or the name to give the only one.")
    parser.add_results_dir()
    parser.add_setting_flags([*GAME_KEYS, "export_engine"], "kept for later; no game is started")


def run_imitate(arguments: Arguments) -> None:
    """Learn a policy from demonstrations, with no game running."""
    from sparring.tools.imitation.imitate import DEFAULTS, imitate

    config = Path(arguments.config).expanduser() if arguments.config else {"default_settings": DEFAULTS}
    flags = flag_block({"resume": False, "inference": False} | arguments.typed_settings())
    settings = load_settings(config, flags, overrides=read_overrides(arguments.set))
    model, fit = imitate(arguments.demos, settings, arguments.behavior)
    say(f"Wrote {model}. After {fit.gradient_steps} gradient steps, {fit}.")
