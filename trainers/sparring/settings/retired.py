"""Keys that Sparring no longer has, but that stored files such as a run's configuration.yaml may still hold."""

from sparring.settings.auto_block import inner, trainer_type
from sparring.settings.block import Block, Location

RETIRED_KEYS = ("critic", "recent_scale", "averaged_steps", "wide_ratio", "group_critic")
"""They were all hyperparameters of DAC."""


def drop_retired(written: Block) -> list[Location]:
    """Takes the retired keys out of a configuration's behaviors, and returns where each stood."""
    dropped = []
    default = trainer_type(inner(written, "default_settings"))
    for block in (written.get("default_settings"), *inner(written, "behaviors").values()):
        if isinstance(block, Block) and trainer_type(block, default) in ("auto", "dac"):
            numbers = inner(block, "hyperparameters")
            if keys := [key for key in RETIRED_KEYS if key in numbers]:
                block["hyperparameters"] = numbers.without(*keys)
                dropped += [numbers.location_of(key) for key in keys]
    return dropped
