"""What a survey says of a behavior: its facts, and its problems with their fixes."""

from collections.abc import Iterator

import numpy as np

from sparring.base.reward_sensors import unseen_sensors
from sparring.stats.endings import count_endings, describe_endings, reward_flaws
from sparring.tools.doctor.survey import Sensor, Survey
from sparring_envs.specs import ObservationSpec, describe_sensor

HUGE_OBSERVATION = 100
HUGE_REWARD = 50
DWARFING = 100
"""The ratio of the largest reward to the median. It counts only for a huge reward, since Unity's examples exceed it."""
LONG_EPISODE = 1500
ENOUGH_STEPS = 1000
"""In fewer steps than this, it means nothing that a value has not changed or that no reward has come."""


def facts(survey: Survey, seconds: float) -> Iterator[str]:
    """Yields lines that describe a behavior's agents, sensors, actions, episodes, rewards and speed."""
    actions = survey.spec.action_spec
    lengths = survey.lengths
    rewards = np.extract(np.isfinite(survey.rewards), survey.rewards)
    yield f"Agents: {survey.agents}, in teams {sorted(survey.teams)}" + (", in groups" if survey.grouped else "")
    for index, (spec, sensor) in enumerate(zip(survey.spec.observation_specs, survey.sensors, strict=True)):
        span = f", from {sensor.low.min():.3g} to {sensor.high.max():.3g}" if sensor.low.size else ""
        still = np.flatnonzero(sensor.low == sensor.high) if len(spec.shape) == 1 else ()
        # Random play does not get everywhere, so a few such values are no problem in themselves.
        note = f"; values {_listed(still)} did not change" if 0 < len(still) < sensor.low.size else ""
        yield f"{_sensor_title(index, spec)}: shape {spec.shape}{span}{note}"
    yield f"Actions: {actions.continuous_size} continuous, discrete branches {list(actions.discrete_branches)}"
    if lengths:
        yield f"Episodes: {len(lengths)}, of {min(lengths)} to {max(lengths)} steps, {np.mean(lengths):.1f} on average"
        yield f"Endings: {', '.join(describe_endings(count_endings(survey.outcomes)))}"
    else:
        yield f"Episodes: none ended within {survey.longest_open} steps"
    if len(rewards):
        yield f"Rewards: from {rewards.min():.3g} to {rewards.max():.3g}, on {np.mean(rewards != 0):.1%} of the steps"
    if survey.steps < ENOUGH_STEPS:
        yield f"Only {survey.steps} steps were played, so some checks are left out. Look again with more --seconds"
    yield f"Speed: {survey.steps / seconds:,.0f} steps/s"


def problems(survey: Survey) -> Iterator[str]:
    """Yields each thing in a survey that would spoil training, with its fix."""
    enough = survey.steps >= ENOUGH_STEPS
    if not any(sensor.low.size for sensor in survey.sensors):
        yield "The agents observe nothing. Give them a sensor, or a Space Size above 0."
    if not any(survey.spec.action_spec):
        yield "The agents have no actions. Give them some in their Behavior Parameters."
    for index, (spec, sensor) in enumerate(zip(survey.spec.observation_specs, survey.sensors, strict=True)):
        if sensor.low.size and index not in unseen_sensors(survey.spec):
            for problem in _of_sensor(sensor, enough):
                yield f"{_sensor_title(index, spec)} {problem}"
    yield from _of_rewards(np.array(survey.rewards), enough)
    yield from reward_flaws(survey.outcomes).values()
    longest = survey.longest_open
    if longest >= LONG_EPISODE and longest > max(survey.lengths, default=0):
        yield (
            f"Episodes never end: one has lasted {longest} steps. Call EndEpisode(), or give the agent a Max Step. If "
            "they are meant to be longer, look again with more --seconds."
        )


def _sensor_title(index: int, spec: ObservationSpec) -> str:
    """Returns a sensor's description with a capital first letter."""
    description = describe_sensor(index, spec)
    return description[0].upper() + description[1:]


def _of_sensor(sensor: Sensor, enough_steps: bool) -> Iterator[str]:
    low = sensor.low.min()
    high = sensor.high.max()
    is_image = sensor.low.ndim == 3
    if sensor.not_finite.any():
        yield (
            f"sends NaN or infinity, in values {_listed(np.flatnonzero(sensor.not_finite))}. Look for a division by "
            "zero, or a zero vector that is normalised."
        )
    elif is_image and low >= 0 and high < 0.01:
        yield "is black. Leave out --no-graphics, and check that the camera is enabled and has light."
    elif enough_steps and (sensor.low == sensor.high).all():
        fix = "Point the camera at the game." if is_image else "Check CollectObservations(), or remove the sensor."
        yield f"is constant, so it tells the agent nothing. {fix}"
    size = np.fmax(sensor.high, -sensor.low)
    huge = np.flatnonzero(size > HUGE_OBSERVATION)
    if huge.size:
        fix = "Scale them to about -1 to 1"
        if sensor.low.ndim == 1:
            fix = "`auto` scales them itself. For another trainer, set normalize: true"
        yield f"has huge values, up to {size.max():.3g}, in values {_listed(huge)}. {fix}."


def _of_rewards(rewards: np.ndarray, enough_steps: bool) -> Iterator[str]:
    if not np.isfinite(rewards).all():
        yield "A reward is NaN or infinite. Look for a division by zero where AddReward() is called."
    sizes = np.abs(rewards[np.isfinite(rewards) & (rewards != 0)])
    if _is_only_a_cost(rewards[np.isfinite(rewards)]):
        if enough_steps:
            but = f", but for a cost of {sizes.max():.3g} for each step" if len(sizes) else ""
            yield (
                f"No reward came in {len(rewards):,} random steps{but}. Call AddReward(). If success is that rare, "
                "reward progress too, or add a curriculum or demonstrations."
            )
    elif sizes.max() >= HUGE_REWARD and sizes.max() > DWARFING * np.median(sizes):
        yield f"A reward of size {sizes.max():.3g} dwarfs the rest, near {np.median(sizes):.3g}. Scale it to about 1."
    elif sizes.max() >= HUGE_REWARD:
        yield (
            f"Rewards are huge, up to {sizes.max():.3g}. `auto` scales them itself. For another trainer, scale them to "
            "about 1, or lower the signal's strength."
        )


def _is_only_a_cost(rewards: np.ndarray) -> bool:
    """Returns whether all rewards are 0, or the same cost. An episode's last step may be short, and cost less."""
    if not len(rewards):
        return True
    is_lowest = np.isclose(rewards, rewards.min(initial=0), rtol=1e-3, atol=0)
    return bool(rewards.max() <= 0 and is_lowest.mean() > 0.9)


def _listed(indices: "np.ndarray | tuple[()]") -> str:
    return ", ".join(map(str, indices[:8])) + (f" and {len(indices) - 8} more" if len(indices) > 8 else "")
