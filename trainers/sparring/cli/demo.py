"""Show a recording's shapes, episodes and returns."""

import argparse
import logging

import numpy as np

from sparring.base.terminal import say
from sparring_envs import Demo
from sparring_envs.demos import read_demos
from sparring_envs.specs import describe_sensor

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="A .demo file, or a folder of them.")


def run(arguments: argparse.Namespace) -> None:
    demos, problems = read_demos(arguments.file)
    for problem in problems:
        logger.warning("%s", problem)
    say("\n\n".join(f"{file}\n{_describe(demo)}" for file, demo in demos.items()))


def _describe(demo: Demo) -> str:
    actions = demo.spec.action_spec
    returns = demo.returns
    lines = [f"Behavior: {demo.behavior!r}"]
    lines += [
        f"Shape of {describe_sensor(i, each)}: {each.shape}" for i, each in enumerate(demo.spec.observation_specs)
    ]
    lines.append(f"Actions: {actions.continuous_size} continuous, discrete branches {list(actions.discrete_branches)}")
    lines.append(f"Steps: {np.count_nonzero(demo.is_step)}")
    lines.append(f"Episodes: {len(returns)} finished" + (", and one unfinished" if not demo.done[-1] else ""))
    if len(returns):
        lines.append(f"Returns: mean {returns.mean():.3f}, lowest {returns.min():.3f}, highest {returns.max():.3f}")
    if demo.cut_short:
        lines.append("The recording was cut short. What is whole of it can be used.")
    return "\n".join(f"  {line}" for line in lines)
