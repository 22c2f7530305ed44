"""The sensors and actions that an ML-Agents checkpoint was trained on, as far as its weights tell them."""

import re

from sparring.base.state import Weights
from sparring_envs import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec, ObservationType


def infer_spec(learned: Weights, fresh: Weights, game: BehaviorSpec) -> BehaviorSpec | None:
    """Returns the spec behind converted weights, or None if they do not tell it. `fresh` are those for `game`.

    Images, entity lists and the places of goal signals are taken to be the game's. The size of each vector is in the
    normaliser. Without one, only their sum is known, which is enough if that is unchanged or the game has one vector.
    """
    first = "actor.body.hidden.layers.0.weight"
    if first not in learned or first not in fresh:
        return None
    branches = sorted(int(match[1]) for key in learned if (match := re.match(r"actor.head.branches.(\d+).bias", key)))
    sizes = tuple(len(learned[f"actor.head.branches.{index}.bias"]) for index in branches)
    actions = ActionSpec(len(learned.get("actor.head.mean.bias", ())), sizes)
    found = ((re.fullmatch(r"actor.normalizer.(\d+).mean", key), each) for key, each in learned.items())
    vectors = {int(match[1]): len(each) for match, each in found if match}
    sensors = list(game.observation_specs)
    own = {index: each.shape[0] for index, each in enumerate(sensors) if len(each.shape) == 1}
    gained = fresh[first].shape[1] - learned[first].shape[1]
    if not vectors and gained:
        if len(own) != 1:
            return None
        vectors = {index: size - gained for index, size in own.items()}
    if vectors and vectors != own:
        sensors = [each for each in sensors if len(each.shape) > 1]
        for index, size in sorted(vectors.items()):
            kind = game.observation_specs[index].observation_type if index in own else ObservationType.DEFAULT
            sensors.insert(index, ObservationSpec((size,), (DimensionProperty.NONE,), kind, ""))
    encoders = {int(match[1]) for key in learned if (match := re.match(r"actor.body.encoder.sensors.(\d+)", key))}
    images = {index for index, each in enumerate(sensors) if len(each.shape) == 3}
    adds_up = sum((vectors or own).values()) + gained == sum(own.values()) and min(vectors.values(), default=0) >= 0
    steering = "actor.body.hyper.hidden.layers.0.weight"
    if steering in learned and steering in fresh:
        goals_gained = fresh[steering].shape[1] - learned[steering].shape[1]
        adds_up &= _goal_size(sensors) + goals_gained == _goal_size(game.observation_specs)
    return BehaviorSpec(sensors, actions) if adds_up and encoders == images else None


def _goal_size(sensors: list[ObservationSpec]) -> int:
    goals = (each for each in sensors if each.observation_type is ObservationType.GOAL_SIGNAL)
    return sum(each.shape[0] for each in goals if len(each.shape) == 1)
