"""Decides which keys of a block with `trainer_type: auto` take effect.

Such a file was often written for PPO, and only `trainer_type` was changed. The keys that were tuned for PPO are dropped
as it is read, so the rest means the same when a job or a later launch reads it again. A key that was "typed", with
`--set` or in a search space, is never dropped: it takes effect, or is refused.
"""

from typing import Any

from attrs import fields_dict

from sparring.base.extensions import plug_in_names
from sparring.settings.algorithms import HYPERPARAMETERS, Hyperparameters, hyperparameters_of
from sparring.settings.behavior import AUTO
from sparring.settings.block import Block, Diagnostics

USUAL_CHOICE = "dac"
"""The trainer that `auto` chooses, unless groups need an LSTM or other weights are given."""
REPLAY_SIZE = "replay_size"
"""The name of the replay's `buffer_size` under `auto`, where that word may be PPO's."""
LEAGUE_KEYS = ("save_steps", "team_change", "window", "play_against_latest_model_ratio")
_TUNED_KEYS = ("time_horizon", "threaded")
_TUNED_NETWORK_KEYS = ("normalize", "hidden_units", "num_layers")
_TWO_MEANINGS = "for PPO it is the steps of one update, but here it would be the size of the replay."


def trainer_type(block: Block, default: str = "ppo") -> str:
    """Returns the `trainer_type` of a behavior's block, in lower case."""
    return str(block.get("trainer_type", default)).lower().strip()


def inner(block: Block, key: str) -> Block:
    """Returns the block under a key, or an empty one if anything else stands there."""
    value = block.get(key)
    return value if isinstance(value, Block) else Block(block.location_of(key))


def keys_of(trainer: str) -> set[str]:
    return set(fields_dict(hyperparameters_of(trainer) or Hyperparameters))


def tuned_for(keys: set[str]) -> str | None:
    """Returns the built-in trainer that these hyperparameters were written for, unless it is the usual choice.

    `buffer_size` is PPO's, if PPO has all the keys beside it.
    """
    usual = () if "buffer_size" in keys else (USUAL_CHOICE,)
    for name in (*usual, "ppo", USUAL_CHOICE, *HYPERPARAMETERS):
        if keys <= keys_of(name):
            return None if name == USUAL_CHOICE else name
    return None


def trainer_with(keys: set[str]) -> str:
    """Returns a trainer that has these keys. It may be a plug-in, since `auto` can start from a plug-in's weights."""
    return next((name for name in (USUAL_CHOICE, *plug_in_names()) if keys <= keys_of(name)), USUAL_CHOICE)


def without_leftovers(run: Block, typed: str, diagnostics: Diagnostics) -> Block:
    """Drops from each `auto` block the keys that were tuned for another trainer. `typed` is the overrides' source.

    The behaviors have inherited already. If any of them loses such keys, so does `default_settings`, or the behavior
    would inherit them again when the result is read back.
    """

    def written_for(block: Any) -> str | None:
        is_auto = isinstance(block, Block) and trainer_type(block) == AUTO
        return tuned_for(set(_untyped(inner(block, "hyperparameters"), typed)) - {REPLAY_SIZE}) if is_auto else None

    def cleaned(block: Any, other: str | None) -> Any:
        if not isinstance(block, Block):
            return block
        if trainer_type(block) == AUTO:
            block = _left_out(block, other, typed, diagnostics) if other else block
            _refuse_useless(block, typed, diagnostics)
        if trainer_type(block) in (AUTO, USUAL_CHOICE):
            block = _with_replay_size(block, other, typed, diagnostics)
        return block

    run = run.without()
    behaviors = inner(run, "behaviors").without()
    if defaults := run.get("default_settings"):
        other = next(filter(None, map(written_for, [defaults, *behaviors.values()])), None)
        run["default_settings"] = cleaned(defaults, other)
    for name, own in behaviors.items():
        behaviors[name] = cleaned(own, written_for(own))
        run["behaviors"] = behaviors
    return run


def _untyped(block: Block, typed: str) -> list[str]:
    return [key for key in block if not _is_typed(block, key, typed)]


def _is_typed(block: Block, key: str, typed: str) -> bool:
    """Returns whether a key, or any under it, came from the overrides."""
    under = inner(block, key)
    return block.location_of(key).source.startswith(typed) or any(_is_typed(under, each, typed) for each in under)


def _left_out(block: Block, other: str, typed: str, diagnostics: Diagnostics) -> Block:
    """Leaves out what the file tuned for the `other` trainer, and leaves the need for its LSTM to `auto`."""
    numbers, network = inner(block, "hyperparameters"), inner(block, "network_settings")
    of_numbers = [key for key in _untyped(numbers, typed) if key != REPLAY_SIZE]
    of_block = [key for key in _TUNED_KEYS if key in _untyped(block, typed)]
    of_network = [key for key in _TUNED_NETWORK_KEYS if key in _untyped(network, typed)]
    if keys := [*of_numbers, *of_block, *of_network]:
        problem = (
            f"these were tuned for {other}, so auto leaves out {', '.join(keys)}. "
            f"To give keys of your own, delete {other}'s first, and buffer_size. The replay's size is `{REPLAY_SIZE}`."
        )
        diagnostics.warn(block.location_of("hyperparameters"), problem)
    block = block.without(*of_block)
    if numbers:
        block["hyperparameters"] = numbers.without(*of_numbers)
    if network:
        block["network_settings"] = network = network.without(*of_network)
        if isinstance(network.get("memory"), Block) and not _is_typed(network, "memory", typed):
            network["memory"] = AUTO
    return block


def _refuse_useless(block: Block, typed: str, diagnostics: Diagnostics) -> None:
    """Refuses the typed keys that would do nothing with the trainer that `auto` usually chooses."""
    numbers, league = inner(block, "hyperparameters"), inner(block, "self_play")
    for key in numbers.keys() - keys_of(USUAL_CHOICE):
        if _is_typed(numbers, key, typed) and (other := tuned_for({key})):
            problem = f"this key is {other}'s, and auto has no use for it. Remove it, or name that trainer_type."
            diagnostics.error(numbers.location_of(key), problem)
    if "all_seats" not in league:
        for key in league.keys() & set(LEAGUE_KEYS):
            if _is_typed(league, key, typed):
                problem = "auto plays all seats, where this does nothing. Remove it, or set self_play.all_seats=false."
                diagnostics.error(league.location_of(key), problem)


def _with_replay_size(block: Block, other: str | None, typed: str, diagnostics: Diagnostics) -> Block:
    """Refuses a `buffer_size` that may be PPO's. Under `auto`, a typed one is renamed to `replay_size`."""
    numbers = inner(block, "hyperparameters")
    if "buffer_size" not in numbers:
        return block
    place = numbers.location_of("buffer_size")
    is_auto = trainer_type(block) == AUTO
    is_typed = _is_typed(numbers, "buffer_size", typed)
    was_ppo = not (is_auto or is_typed) and _is_typed(block, "trainer_type", typed) and tuned_for(set(numbers)) == "ppo"
    if was_ppo or (is_auto and other) or numbers.keys() & (keys_of("ppo") - keys_of(USUAL_CHOICE)):
        fix = f"Remove it, or call it {REPLAY_SIZE}." if is_auto else "Remove it."
        diagnostics.error(place, f"{_TWO_MEANINGS} {fix}")
    elif is_auto and is_typed:
        block = block.without()
        block["hyperparameters"] = numbers.without(REPLAY_SIZE).renamed({"buffer_size": REPLAY_SIZE})
    return block


def as_chosen(block: Block, has_replay: bool, has_lstm: bool) -> Block:
    """Rewrites `replay_size` and `memory: auto`, which only `auto` knows, as the keys of the trainer that it chose."""
    block = block.without()
    numbers, network = inner(block, "hyperparameters"), inner(block, "network_settings").without()
    if has_replay and REPLAY_SIZE in numbers:
        block["hyperparameters"] = numbers.without("buffer_size").renamed({REPLAY_SIZE: "buffer_size"})
    if network.get("memory") == AUTO:
        network["memory"] = Block(network.location_of("memory"))
        block["network_settings"] = network if has_lstm else network.without("memory")
    return block
