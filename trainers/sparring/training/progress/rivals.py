"""Finds out which seats compete, and tells when the score of a game between them cannot show skill."""

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping

import numpy as np

from sparring.base.experience import Episodes
from sparring.base.terminal import SayOnce
from sparring.stats.matches import Matchmaker, Meeting, Seat, match_results

logger = logging.getLogger(__name__)

_FEWEST_MEETINGS, _MOST_MEETINGS = 20, 400
_SURELY = 6
"""The standard errors by which rivals' rewards go against each other. It is tested again and again."""
_MATCHES_TO_DECIDE, _EPISODES_TO_MEET = 100, 200


class Rivalry:
    """Finds out whether two seats compete: whether, when they end together, one has gained what the other has lost.

    It looks at the returns, and at the large rewards alone, since small ones that both are paid may hide those.
    """

    def __init__(self) -> None:
        self.is_found = False
        self.meetings = 0
        self._seen: deque[list[tuple[float, float]]] = deque(maxlen=_MOST_MEETINGS)

    def observe(self, own: Episodes, other: Episodes) -> None:
        if self.is_found:
            return
        self._seen.append([(each.side_return.mean(), np.cbrt(each.cubes).mean()) for each in (own, other)])
        self.meetings += 1
        if self.meetings % _FEWEST_MEETINGS == 0:
            self.is_found = any(are_opposed(*each) for each in np.transpose(self._seen, (2, 1, 0)))


def are_opposed(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Returns whether two series (meetings,) move against each other from one meeting to the next, or cancel out."""
    # Changes, since two that only drift apart as they learn are no rivals.
    (variance, covariance), (_, their_variance) = np.cov(np.diff(ours), np.diff(theirs))
    correlation = covariance / (np.sqrt(variance * their_variance) or 1)
    cancel_out = (np.abs(ours + theirs) < np.abs(ours) / 10).all()  # Where one side always wins, nothing varies.
    return bool(correlation < -np.tanh(_SURELY / np.sqrt(len(ours) - 4)) or cancel_out)


class Rivals:
    """Follows the meetings of all seats in a run's games, and knows which are matches."""

    def __init__(self) -> None:
        self.matchmaker = Matchmaker()
        self._rivalries: dict[tuple[Seat, Seat], Rivalry] = defaultdict(Rivalry)
        self._matches: Counter[str] = Counter()
        self._decided: set[str] = set()
        """The behaviors that have won or lost a match."""
        self._said = SayOnce(logger.info)

    def teams(self, behavior: str) -> list[int]:
        return sorted(seat.team for seat in self.matchmaker.seats if seat.behavior == behavior)

    def has_rival(self, behavior: str) -> bool:
        """Returns whether a behavior has been seen to gain what another seat loses."""
        return any(each.is_found and behavior in (a.behavior, b.behavior) for (a, b), each in self._rivalries.items())

    def observe(self, ended: Mapping[str, Episodes], in_self_play: Collection[str]) -> list[Meeting]:
        """Takes one step's episodes. Returns the meetings of rivals that are in self-play, as each of the two sees it.

        There, other teams are rivals. With only one team, other behaviors are.
        """
        matches: list[Meeting] = []
        teams = {seat.team for seat in self.matchmaker.seats if seat.behavior in in_self_play}
        for meeting in self.matchmaker.observe(ended):
            seat, other = meeting.seat, meeting.other_seat
            if not (seat.behavior in in_self_play and other.behavior in in_self_play):
                self._rivalries[seat, other].observe(meeting.own, meeting.other)
            elif seat.team != other.team or len(teams) == 1:
                matches += meeting, meeting.reversed()
        for meeting in matches:
            if (name := meeting.seat.behavior) not in self._decided:
                self._matches[name] += len(meeting.own.side)
                if (match_results(meeting.own, meeting.opponents()) != 0.5).any():
                    self._decided.add(name)
        return matches

    def calls_for_self_play(self, behavior: str) -> bool:
        """Returns whether `auto` is to begin self-play for a behavior, and says what it has concluded so far."""
        if len(teams := sorted({seat.team for seat in self.matchmaker.seats})) > 1:
            text = f"is in a game with the teams {teams}. If their rewards oppose each other, auto begins self-play"
            self._said(behavior + text, f"Behavior {behavior!r} {text}.")
            if min((each.meetings for each in self._rivalries.values()), default=0) >= _MOST_MEETINGS // 2:
                text = "has not been seen to gain what others lose, so there is no self-play for now"
                self._said(behavior + text, f"Behavior {behavior!r} {text}.")
        if found := self.has_rival(behavior):
            logger.info("Behavior %r gains what others lose, so auto begins self-play.", behavior)
        return found

    def problem(self, behavior: str, in_self_play: bool, episodes: int) -> str | None:
        """Returns why a behavior's score says nothing after so many `episodes`, and the fix, if it does not."""
        if not in_self_play:
            cause = "what it gains, another side loses, so its return does not follow its skill"
            return f"{cause}. Add `self_play: {{}}` to its settings" if self.has_rival(behavior) else None
        if behavior in self._decided:
            return None
        if self._matches[behavior] >= _MATCHES_TO_DECIDE:
            return (
                "in every match both sides have earned the same, so its Elo cannot follow its skill. Give the winner a "
                "higher reward than the loser"
            )
        if not self._matches[behavior] and episodes >= _EPISODES_TO_MEET:
            return (
                "it has met no other side with self_play, so no match can be rated. Give the other side its own Team "
                "Id and self_play. Against the game's own opponent, remove self_play"
            )
        return None
