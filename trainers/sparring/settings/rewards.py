"""The settings of one named part of a game's reward."""

from collections.abc import Iterator, Mapping

import attrs

from sparring.settings.fields import MAX_FLOAT32, Section, setting


@attrs.frozen(kw_only=True)
class PartSettings(Section):
    """How one part of the reward counts. A plain number is its `weight`."""

    weight: float = setting(1.0, "What the part is multiplied by.", least=-MAX_FLOAT32, most=MAX_FLOAT32)
    limit: float | None = setting(None, "In how many decisions of an average episode the part may occur.", least=0)
    dial: tuple[float, ...] = setting((), "The lowest and highest weight that you can choose after training.")

    @property
    def default(self) -> float:
        """Returns its weight, or the end of its dial that is nearest to that."""
        return min(max(self.weight, self.dial[0]), self.dial[-1]) if self.dial else self.weight

    def mistakes(self) -> Iterator[tuple[str, str]]:
        if self.dial and (len(self.dial) != 2 or self.dial[0] >= self.dial[1]):
            yield "dial", "expected the lowest weight and then a higher one, such as [0, 8]."
        if self.dial and self.limit is not None:
            yield "limit", "a part has either a limit or a dial. Remove one."


def describe_weights(parts: Mapping[str, PartSettings]) -> str:
    """Describes the weights and limits, as in `water times 2`. It is empty if the game's reward is unchanged."""
    words = []
    for name, part in sorted(parts.items()):
        if part.dial or part.weight != 1:
            words.append(f"{name} times {' to '.join(f'{each:g}' for each in part.dial or [part.weight])}")
        if part.limit is not None:
            words.append(f"{name} at most {part.limit:g}")
    return ", ".join(words)
