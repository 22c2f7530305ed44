"""Notices what a game sends that would spoil training."""

import logging
from collections import deque

import attrs
import numpy as np

from sparring.base.errors import SparringError
from sparring.base.experience import Table
from sparring.collect.agents import AgentTable, SlottedRecords
from sparring_envs import BehaviorSpec
from sparring_envs.records import Records, find_non_finite
from sparring_envs.specs import describe_sensor

logger = logging.getLogger(__name__)

WINDOW = 100
MOST_FROM_ONE_EXCHANGE = 10
"""The episodes of one exchange that count in the window, so that one frame which all agents share is not the rule."""
OUTLIER = 1000
"""A value is an outlier at this many times the largest before it, or at this size if they were all below 1."""
LASTING = 10
"""Outliers in this many exchanges in a row raise their limit."""
RECURRING = 3
"""A reward that is an outlier on this many occasions is in the game's own unit, however large that is."""
FORGOTTEN = 1000
"""After this many exchanges without an outlier, a sensor's limit falls back."""
RECOVERY_STEPS = 200
"""An agent whose dropped episode does not end is trained again after this many clean steps."""
MAX_WARNINGS = 10
MAX_IDLE_EXCHANGES = 10_000
CAMERA_EXCHANGES = 20


@attrs.define
class _Scale:
    """The size of the values that are usual for a reward or a sensor, and what is known of its outliers."""

    place: str
    usual: float = 1.0
    allowance: float = 1.0
    """A factor on the limit, which outliers raise: what keeps coming back is the game's true scale."""
    outlier_at: int = 0
    streak: int = 0


@attrs.define
class _RewardScale(_Scale):
    """The scale of a reward. It is 0 for most steps of many games, so the first steps do not show its unit."""

    has_paid: bool = False
    """Whether it has had an ordinary value other than 0."""
    outliers: list[float] = attrs.Factory(list)

    def learn_unit(self, size: float, exchanges_since_last: int) -> None:
        """Notes an occasion with an outlier. If they recur, the smallest of them becomes the usual size.

        Outliers that are far apart, among ordinary rewards, are more likely glitches, and do not add up.
        """
        if self.has_paid and exchanges_since_last > FORGOTTEN:
            self.outliers.clear()
        self.outliers.append(size)
        if len(self.outliers) == RECURRING:
            self.usual = max(self.usual, min(self.outliers))
            self.allowance = 1
            self.outliers.clear()


class BadValueGuard:
    """Drops the episode of an agent that sends a NaN, an infinity or an outlier, and gives up if that is the rule."""

    def __init__(self, behavior: str, spec: BehaviorSpec, agents: AgentTable) -> None:
        self._behavior = behavior
        self._spec = spec
        self._agents = agents
        sensors = [describe_sensor(index, each) for index, each in enumerate(spec.observation_specs)]
        self._scales = [_RewardScale("its reward"), _RewardScale("its group reward"), *map(_Scale, sensors)]
        self._exchanges = self._dropped_at = 0
        self._was_dropped: deque[bool] = deque(maxlen=WINDOW)
        self._latest = ""
        self._warnings = self._idle = self._uncounted = 0

    def check_endings(self, terminals: SlottedRecords) -> None:
        """Checks the terminal records, and discards the open trajectories of dropped episodes."""
        agents = self._agents
        self.check_records(terminals)
        dropped = agents.dropped[terminals.slots] > 0
        agents.length[terminals.slots[dropped]] = agents.group[terminals.slots[dropped]] = 0
        self._note(False, np.count_nonzero(agents.playing[terminals.slots] & ~dropped))

    def check_records(self, slotted: SlottedRecords) -> None:
        """Drops the episodes whose records hold a NaN, an infinity or an outlier."""
        records = slotted.records
        columns = records.reward, records.group_reward, *records.obs
        for scale, column in zip(self._scales, columns, strict=True):
            if column.dtype == np.uint8:
                continue
            if self._exchanges < 2:
                self._find_usual_size(scale, column)
            size = float(np.abs(column).max(initial=0))
            if not size <= OUTLIER * scale.usual * scale.allowance:
                self._drop_bad_rows(slotted, scale, _row_sizes(column))
                continue
            if size > scale.usual:
                scale.usual = min(size, 2 * scale.usual)  # So that an explosion cannot raise it step by step.
            if size and isinstance(scale, _RewardScale):
                scale.has_paid = True

    def check_output(self, decisions: SlottedRecords, output: Table) -> None:
        """Drops the episodes for which the network gave a NaN or an infinity.

        Dropped agents get neutral actions: zeros, or the first choice that is not masked.
        """
        agents = self._agents
        finite = np.isfinite(output.pop("distribution"))
        if not finite.all():
            bad = ~finite.all(axis=1)
            cause = "got NaN from the network, so its observations are huge or learning_rate is too high"
            self._drop(decisions.slots[bad], f"agent {decisions.records.agent_id[bad.argmax()]} {cause}")
        dropped = agents.dropped[decisions.slots] > 0
        if not dropped.any():
            self._idle = 0
            return
        self._idle = self._idle + 1 if dropped.all() else 0
        for name in output.keys() & {"continuous_action", "memory"}:
            output[name][dropped] = 0
        if "discrete_action" in output:
            ends = np.cumsum(self._spec.action_spec.discrete_branches)
            branches = np.split(decisions.records.forbidden[dropped], ends[:-1], axis=1)
            output["discrete_action"][dropped] = np.column_stack([each.argmin(axis=1) for each in branches])

    def take_count(self) -> int:
        """Returns the number of episodes dropped since the last call. Raises if there is no use in going on.

        Call it once after each exchange.
        """
        self._exchanges += 1
        if self._exchanges - self._dropped_at == RECOVERY_STEPS + 50:
            self._was_dropped.clear()  # Episodes that never end would not push the old drops out.
        if self._exchanges % 100 == 0:
            for scale in self._scales[2:]:  # A reward may rightly be both rare and large.
                if self._exchanges - scale.outlier_at > FORGOTTEN:
                    scale.allowance = 1
        count, self._uncounted = self._uncounted, 0
        if count and sum(self._was_dropped) > WINDOW / 2:
            problem = f"more than half of its last {WINDOW} episodes were dropped"
        elif self._idle > MAX_IDLE_EXCHANGES:
            problem = f"all its agents have been in dropped episodes for {MAX_IDLE_EXCHANGES:,} steps"
        else:
            return count
        raise SparringError(
            f"Behavior {self._behavior!r}: {problem}. In the latest, {self._latest}. Look for a division by zero "
            "or exploding physics in the game, then go on with --resume."
        )

    def _find_usual_size(self, scale: _Scale, column: np.ndarray) -> None:
        """Takes the size that most agents' values reach in the first exchange, unless the second belies it."""
        sizes = np.sort(np.nan_to_num(_row_sizes(column), nan=0, posinf=0))
        usual = max(float(sizes[(len(sizes) - 1) // 2]), 1)
        if not self._exchanges:
            scale.usual = usual
        elif scale.usual > OUTLIER * usual:
            began = np.flatnonzero(self._agents.length)
            self._drop(began, f"its first step had an outlier of size {scale.usual:.3g} in {scale.place}")
            self._agents.length[began] = 0
            scale.usual = usual

    def _drop_bad_rows(self, slotted: SlottedRecords, scale: _Scale, sizes: np.ndarray) -> None:
        not_finite = ~np.isfinite(sizes)
        if not_finite.any() and (fault := find_non_finite(slotted.records, self._spec)):
            self._drop(slotted.slots[fault[0]], fault[1])
        huge = _are_outliers(sizes, scale)
        if not huge.any():
            return
        gap = self._exchanges - scale.outlier_at
        scale.streak = scale.streak + 1 if gap <= 1 else 1
        scale.outlier_at = self._exchanges
        lasts = scale.streak % LASTING == 0
        is_new = not self._agents.dropped[slotted.slots[huge]].all()
        # One explosion is one occasion, although its agent sends outliers for some steps.
        if isinstance(scale, _RewardScale) and gap and (lasts or gap > 1 or is_new):
            scale.learn_unit(float(sizes[huge].max()), gap)
            huge = _are_outliers(sizes, scale)
        if huge.any():
            row = huge.argmax()
            cause = (
                f"agent {slotted.records.agent_id[row]} sent an outlier of size {sizes[row]:.3g} in {scale.place}, "
                f"which had stayed within {scale.usual:.3g}"
            )
            if self._drop(slotted.slots[huge], cause) or lasts:
                scale.allowance *= 10

    def _note(self, dropped: bool, episodes: int | np.integer) -> None:
        self._was_dropped.extend([dropped] * min(int(episodes), MOST_FROM_ONE_EXCHANGE))

    def _drop(self, slots: np.ndarray, cause: str) -> int:
        """Drops the episodes of `slots`, and returns how many of them had not been dropped yet."""
        new = int(np.count_nonzero(self._agents.dropped[slots] == 0))
        self._agents.dropped[slots] = RECOVERY_STEPS
        if not new:
            return 0
        self._note(True, new)
        self._dropped_at = self._exchanges
        self._uncounted += new
        self._latest = cause
        self._warnings += 1
        if self._warnings <= MAX_WARNINGS:
            more = " Later ones are only counted, in TensorBoard." if self._warnings == MAX_WARNINGS else ""
            others = f", and {new - 1} more in the same step" if new > 1 else ""
            logger.warning("Behavior %r: %s. Its episode is dropped%s.%s", self._behavior, cause, others, more)
        return new


def _are_outliers(sizes: np.ndarray, scale: _Scale) -> np.ndarray:
    return (sizes > OUTLIER * scale.usual * scale.allowance) & np.isfinite(sizes)


def _row_sizes(column: np.ndarray) -> np.ndarray:
    """Returns the largest size (rows,) among each row's values."""
    return np.abs(column).max(axis=tuple(range(1, column.ndim)), initial=0).astype(np.float64)


class BlankCameras:
    """Warns of images that stay one colour at the start, as cameras do when nothing is rendered."""

    def __init__(self, behavior: str, spec: BehaviorSpec, no_graphics: bool) -> None:
        self._behavior = behavior
        self._spec = spec
        self._exchanges = 0
        self._blank = [i for i, each in enumerate(spec.observation_specs) if no_graphics and len(each.shape) == 3]

    def check(self, records: Records) -> None:
        if not self._blank or not len(records.done):
            return
        self._blank = [i for i in self._blank if records.obs[i].min(initial=255) >= records.obs[i].max(initial=0)]
        self._exchanges += 1
        if self._exchanges < CAMERA_EXCHANGES:
            return
        while self._blank:
            index = self._blank.pop()
            sensor = describe_sensor(index, self._spec.observation_specs[index])
            message = "Behavior %r: %s sends only blank frames. A camera cannot see with --no-graphics; remove it."
            logger.warning(message, self._behavior, sensor)
