"""Notices what a game sends that would spoil training."""

import logging
from collections import deque

import numpy as np

from sparring.collect.agents import AgentTable, SlottedRecords
from sparring.errors import SparringError
from sparring.experience import Table
from sparring_envs import BehaviorSpec
from sparring_envs.records import Records, find_non_finite
from sparring_envs.specs import describe_sensor

logger = logging.getLogger(__name__)

WINDOW = 100
MOST_FROM_ONE_EXCHANGE = 10
"""The episodes of one exchange that count in the window, so that one frame which all agents share is not the rule."""
OUTLIER = 1000
"""A value is an outlier at this many times the largest before it, or at this size if they were all below 1."""
RECOVERY_STEPS = 200
"""An agent whose dropped episode does not end is trained again after this many clean steps."""
MAX_WARNINGS = 10
MAX_IDLE_EXCHANGES = 10_000
CAMERA_EXCHANGES = 20


class BadValueGuard:
    """Drops the episode of an agent that sends a NaN, an infinity or an outlier, and gives up if that is the rule."""

    def __init__(self, behavior: str, spec: BehaviorSpec, agents: AgentTable) -> None:
        self._behavior = behavior
        self._spec = spec
        self._agents = agents
        sensors = [describe_sensor(index, each) for index, each in enumerate(spec.observation_specs)]
        self._places = ["its reward", "its group reward", *sensors]
        self._largest: list[float] = []
        """The size of the values that are usual in each place."""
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
        self._largest = self._largest or [_usual_size(column) for column in columns]
        for place, column in enumerate(columns):
            if column.dtype == np.uint8:
                continue
            largest, size = self._largest[place], float(np.abs(column).max(initial=0))
            if not size <= OUTLIER * largest:
                self._drop_bad_rows(slotted, place, _row_sizes(column))
            elif size > largest:
                self._largest[place] = min(size, 2 * largest)  # So an explosion cannot raise it step by step.

    def check_output(self, decisions: SlottedRecords, output: Table) -> None:
        """Drops the episodes for which the network gave a NaN or an infinity.

        Dropped agents get neutral actions: zeros, or the first choice that is not masked.
        """
        agents = self._agents
        if not (finite := np.isfinite(output.pop("distribution"))).all():
            bad = ~finite.all(axis=1)
            cause = "got NaN from the network, so its observations are huge or learning_rate is too high"
            self._drop(decisions.slots[bad], f"agent {decisions.records.agent_id[bad.argmax()]} {cause}")
        dropped = agents.dropped[decisions.slots] > 0
        if not dropped.any():
            self._idle = 0
            return
        self._idle = self._idle + 1 if dropped.all() else 0
        if "continuous_action" in output:
            output["continuous_action"][dropped] = 0
        if "discrete_action" in output:
            ends = np.cumsum(self._spec.action_spec.discrete_branches)
            branches = np.split(decisions.records.forbidden[dropped], ends[:-1], axis=1)
            output["discrete_action"][dropped] = np.column_stack([each.argmin(axis=1) for each in branches])
        if "memory" in output:
            output["memory"][dropped] = 0

    def take_count(self) -> int:
        """Returns the number of episodes dropped since the last call. Raises if there is no use in going on."""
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

    def _drop_bad_rows(self, slotted: SlottedRecords, place: int, sizes: np.ndarray) -> None:
        largest = self._largest[place]
        if (not_finite := ~np.isfinite(sizes)).any() and (fault := find_non_finite(slotted.records, self._spec)):
            self._drop(slotted.slots[fault[0]], fault[1])
        if (huge := (sizes > OUTLIER * largest) & ~not_finite).any():
            row = huge.argmax()
            cause = (
                f"agent {slotted.records.agent_id[row]} sent an outlier of size {sizes[row]:.3g} in "
                f"{self._places[place]}, which had stayed within {largest:.3g}"
            )
            # What keeps coming back is the game's true scale.
            self._largest[place] *= 10 if self._drop(slotted.slots[huge], cause) else 1

    def _note(self, dropped: bool, episodes: int | np.integer) -> None:
        self._was_dropped.extend([dropped] * min(int(episodes), MOST_FROM_ONE_EXCHANGE))

    def _drop(self, slots: np.ndarray, cause: str) -> int:
        """Drops the episodes of `slots`, and returns how many of them had not been dropped yet."""
        new = int(np.count_nonzero(self._agents.dropped[slots] == 0))
        self._agents.dropped[slots] = RECOVERY_STEPS
        if not new:
            return 0
        self._note(True, new)
        self._uncounted += new
        self._latest = cause
        self._warnings = self._warnings + 1
        if self._warnings <= MAX_WARNINGS:
            more = " Later ones are only counted, in TensorBoard." if self._warnings == MAX_WARNINGS else ""
            others = f", and {new - 1} more in the same step" if new > 1 else ""
            logger.warning("Behavior %r: %s. Its episode is dropped%s.%s", self._behavior, cause, others, more)
        return new


def _row_sizes(column: np.ndarray) -> np.ndarray:
    """Returns the largest size (rows,) among each row's values."""
    return np.abs(column).max(axis=tuple(range(1, column.ndim)), initial=0).astype(np.float64)


def _usual_size(column: np.ndarray) -> float:
    """Returns the size that most agents' values reach in a first exchange, and at least 1."""
    sizes = np.sort(np.nan_to_num(_row_sizes(column), nan=0, posinf=0))
    return max(float(sizes[(len(sizes) - 1) // 2]), 1) if column.dtype != np.uint8 else 1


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
        while self._blank and self._exchanges >= CAMERA_EXCHANGES:
            index = self._blank.pop()
            sensor = describe_sensor(index, self._spec.observation_specs[index])
            message = "Behavior %r: %s sends only blank frames. A camera cannot see with --no-graphics; remove it."
            logger.warning(message, self._behavior, sensor)
