"""The keys that files which Sparring wrote, such as a run's configuration.yaml, may have and that it has no more."""

from sparring.settings.auto_block import inner, trainer_type
from sparring.settings.block import Block

RETIRED_KEYS = ("critic", "recent_scale", "averaged_steps", "wide_ratio", "group_critic")
"""Of DAC's hyperparameters."""


def drop_retired(written: Block) -> list[tuple[Block, str]]:
    """Takes the retired keys out of a configuration's behaviors, and returns each with the block that had it."""
    dropped = []
    default = trainer_type(inner(written, "default_settings"))
    for block in (written.get("default_settings"), *inner(written, "behaviors").values()):
        if isinstance(block, Block) and trainer_type(block, default) in ("auto", "dac"):
            numbers = inner(block, "hyperparameters")
            if keys := [key for key in RETIRED_KEYS if key in numbers]:
                block["hyperparameters"] = numbers.without(*keys)
                dropped += [(numbers, key) for key in keys]
    return dropped
