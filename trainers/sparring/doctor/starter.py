"""A commented first configuration, from what random play showed of a game."""

import json
import statistics
from collections.abc import Iterator, Sequence

from sparring.doctor.survey import Survey
from sparring.networks.images import SMALLEST_SIDE


def starting_config(surveys: Sequence[Survey]) -> str:
    """Returns a commented YAML configuration that suits the surveyed behaviors."""
    has_sides = len({team for survey in surveys for team in survey.teams}) > 1
    lines = ["# A first configuration, from `sparring doctor`. `sparring docs settings` has every key.", "behaviors:"]
    for survey in surveys:
        lines.append(f"  {json.dumps(survey.name, ensure_ascii=not survey.name.isprintable())}:")
        lines += [
            f"    {line:<34} # {comment}" if comment else f"    {line}" for line, comment in _block(survey, has_sides)
        ]
    return "\n".join(lines) + "\n"


def _block(survey: Survey, has_sides: bool) -> Iterator[tuple[str, str]]:
    shapes = [each.shape for each in survey.spec.observation_specs]
    size = survey.spec.action_spec.continuous_size
    # Many continuous actions make each step a noisier lesson.
    batch = 2048 if size > 8 else 256 if size else 128
    is_short = bool(survey.lengths) and max(survey.lengths) <= 30 and statistics.fmean(survey.lengths) <= 20
    large = size > 8 or sum(shape[0] for shape in shapes if len(shape) == 1) > 100
    yield ("trainer_type: poca", "The agents are in groups.") if survey.grouped else ("trainer_type: ppo", "")
    yield "hyperparameters:", ""
    yield f"  batch_size: {batch}", "Steps in one gradient step."
    yield f"  buffer_size: {8 * batch}", "Steps between updates. More is steadier, and slower."
    yield f"  learning_rate: {3e-4 if large else 6e-4}", "Lower it if the reward swings."
    yield f"  beta: {0.001 if size else 0.005}", "Raise it if the agents stop exploring too early."
    yield "network_settings:", ""
    if any(len(shape) == 1 for shape in shapes):
        yield "  normalize: true", "Brings the vector observations to one scale."
    yield f"  hidden_units: {256 if large else 128}", "Raise it for a harder game."
    yield "  num_layers: 2", ""
    if sides := [min(shape[1:]) for shape in shapes if len(shape) == 3]:
        kind = next(
            kind for kind in ("simple", "match3", "fully_connected") if SMALLEST_SIDE[kind] <= max(min(sides), 1)
        )
        yield f"  vis_encode_type: {kind}", f"Suits images of {min(sides)} pixels a side."
    yield "reward_signals:", ""
    yield "  extrinsic:", ""
    yield f"    gamma: {0.95 if is_short else 0.99}", "Nearer to 1 looks further ahead."
    if not survey.rewards.any():
        yield "  curiosity:", "Random play earned nothing, so finding something new pays."
        yield "    strength: 0.02", ""
    yield f"time_horizon: {32 if is_short else 64}", ""
    yield f"max_steps: {5_000_000 if large or has_sides else 500_000}", "Ctrl-C ends a run sooner, and saves it."
    yield "summary_freq: 10000", "Steps between the points of the curves."
    if has_sides:
        yield "self_play: {}", "The game has several teams. Remove this unless they compete."
