"""What the YAML can say of how a game has changed."""

from collections.abc import Iterator

import attrs
from attrs import Factory

from sparring.settings.fields import Section, setting


@attrs.frozen(kw_only=True)
class ListChange(Section):
    """Where a list, such as a vector's values, has gained or lost entries. Places count from 0."""

    inserted: tuple[int, ...] = setting((), "The places of the new entries, in the game as it is now.", least=0)
    removed: tuple[int, ...] = setting((), "The places that the removed entries had before.", least=0)


@attrs.frozen(kw_only=True)
class SensorChange(ListChange):
    """How one sensor has changed. In a stacked sensor, places count within one frame."""

    was: str | None = setting(None, "The sensor's old name or number.")
    new: bool = setting(False, "It is none of the old sensors, whatever its shape.")
    tags: tuple[int, ...] = setting((), "For a ray sensor: how many Detectable Tags it had, and has.", least=0)
    alternating: tuple[bool, ...] = setting(
        (), "With `tags`: whether Alternating Ray Order was ticked, and is. Default: both."
    )
    frames: tuple[int, ...] = setting((), "How many frames it stacked, and stacks, if its name does not say.", least=1)

    def mistakes(self) -> Iterator[tuple[str, str]]:
        for key in ("tags", "frames"):
            if len(getattr(self, key)) not in (0, 2):
                yield key, "expected the number before and the number now, such as [2, 3]."
        if len(self.alternating) not in (0, 2) or (self.alternating and not self.tags):
            yield "alternating", "expected two values, such as [true, false], and `tags` beside them."
        if self.new and self.was is not None:
            yield "new", "a sensor is either new, or was an old one. Remove one of `new` and `was`."
        if self.tags and (self.inserted or self.removed):
            yield "tags", "give either `tags`, or the places that are `inserted` and `removed`."


@attrs.frozen(kw_only=True)
class TransferSettings(Section):
    """What the shapes cannot tell about a change of the game, for a run that starts from another's weights."""

    sensors: dict[str, SensorChange] = setting(Factory(dict), "By the name or number that a sensor has now.")
    continuous_actions: ListChange = setting(Factory(ListChange), "Where continuous actions came or went.")
    branches: ListChange = setting(Factory(ListChange), "Where discrete branches came or went.")
    choices: dict[str, ListChange] = setting(Factory(dict), "By a branch's number now: where its choices came or went.")
