"""The buffer of PPO and POCA."""

from collections.abc import Iterator

import numpy as np
import torch

from sparring.algorithms.interface import Kit
from sparring.algorithms.maths import standardized
from sparring.devices import fits_on_card
from sparring.experience import DeviceTable, Rows, Table, join_tables, sequence_starts, step_rows
from sparring.settings.behavior import OnPolicySettings
from sparring.state import Stateful


class OnPolicyBuffer(Stateful):
    """Fills past `buffer_size`, is learned from whole, and is then emptied. Padding counts toward its size."""

    saved = ("_tables",)

    def __init__(self, kit: Kit, numbers: OnPolicySettings) -> None:
        self._kit, self._numbers = kit, numbers
        self._length = kit.settings.network_settings.sequence_length
        self._tables: list[Table] = []
        self._sizes: list[int] = []

    def full(self, waiting_rows: int) -> bool:
        self._sizes += [len(sequence_starts(each, self._length)) for each in self._tables[len(self._sizes) :]]
        return sum(self._sizes) * self._length + waiting_rows > self._numbers.buffer_size

    def add(self, table: Table) -> None:
        """It needs a column `advantage` (rows, 1)."""
        self._tables.append(table)

    def minibatches(self) -> Iterator[Rows]:
        """Every epoch's minibatches, with the advantages standardised over the whole buffer.

        The normaliser moves only afterwards, so that probability ratios start at 1.
        """
        kit, length, normalizer = self._kit, self._length, self._kit.actor.normalizer
        table, self._tables, self._sizes = join_tables(self._tables), [], []
        table["advantage"] = standardized(table["advantage"], step_rows(table))
        starts, size = sequence_starts(table, length), max(self._numbers.batch_size // length, 1)
        if first_update := normalizer.untouched:
            # Otherwise this update would be spent on raw observations.
            normalizer.update(table)
            self._refresh_log_probs(table, np.array_split(starts, max(len(starts) // size, 1)))
        if fits_on_card(sum(column.nbytes for column in table.values()), kit.device):
            table = DeviceTable(table, kit.device)
        for _ in range(self._numbers.num_epoch):
            shuffled = kit.random.numpy.permutation(starts)
            for first in range(0, len(shuffled) - size + 1, size):
                yield Rows.sequences(table, shuffled[first : first + size], length, kit.device)
        if not first_update:
            normalizer.update(table)

    @torch.no_grad()
    def _refresh_log_probs(self, table: Table, chunks: list[np.ndarray]) -> None:
        actor = self._kit.actor
        for starts in chunks:
            rows = Rows.sequences(table, starts, self._length, self._kit.device)
            distribution, _ = actor(actor.normalizer(rows.obs), rows.get("allowed"), rows.memory(), rows.length)
            log_prob = distribution.log_prob(rows.get("continuous_sample"), rows.get("discrete_action"))
            table["log_prob"][rows.unpadded.index] = rows.without_padding(log_prob).cpu().numpy()
