"""A count of pods for each node."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_SPARSE_LIMIT = 128


class PodCounts(Struct, frozen=True, gc=False, eq=False):
    """Immutable. A dict by row while few nodes have such a pod, and an array once copying that is the cheaper."""

    counts: dict[int, int] | NDArray[np.int32]
    total: int

    def plus(self, row: int, change: int) -> "PodCounts":
        counts: dict[int, int] | NDArray[np.int32]
        if isinstance(self.counts, dict) and len(self.counts) < _SPARSE_LIMIT:
            counts = self.counts.copy()
            if count := counts.pop(row, 0) + change:
                counts[row] = count
        else:
            counts = self._array(row + 1)
            counts[row] += change
        return PodCounts(counts, self.total + change)

    def plus_one_each(self, rows: list[int]) -> "PodCounts":
        """A row may come several times."""
        known = max(self.counts, default=-1) + 1 if isinstance(self.counts, dict) else len(self.counts)
        column = np.bincount(rows, minlength=known).astype(np.float64)
        self.add_to(column)
        return PodCounts.of(column)

    def add_to(self, column: NDArray[np.float64]) -> None:
        if isinstance(self.counts, dict):
            size = len(self.counts)
            column[np.fromiter(self.counts, np.intp, size)] += np.fromiter(self.counts.values(), np.float64, size)
        else:
            column[: len(self.counts)] += self.counts

    def column(self, size: int) -> NDArray[np.float64]:
        if not isinstance(self.counts, dict) and len(self.counts) == size:
            return self.counts.astype(np.float64)
        column = np.zeros(size)
        self.add_to(column)
        return column

    def by_row(self) -> dict[int, int]:
        if isinstance(self.counts, dict):
            return self.counts
        rows = np.flatnonzero(self.counts)
        return dict(zip(rows.tolist(), self.counts[rows].tolist(), strict=True))

    def _array(self, size: int) -> NDArray[np.int32]:
        """A copy of at least that size."""
        if isinstance(self.counts, dict):
            array = np.zeros(max(size, max(self.counts) + 1), np.int32)
            array[list(self.counts)] = list(self.counts.values())
            return array
        if size <= len(self.counts):
            return self.counts.copy()
        return np.concatenate((self.counts, np.zeros(size - len(self.counts), np.int32)))

    @classmethod
    def of(cls, column: NDArray[np.float64]) -> "PodCounts":
        rows = np.flatnonzero(column)
        counts = column.astype(np.int32)
        if len(rows) > _SPARSE_LIMIT:
            return cls(counts, int(counts.sum()))
        return cls(dict(zip(rows.tolist(), counts[rows].tolist(), strict=True)), int(counts.sum()))


NO_PODS = PodCounts({}, 0)


def flattened(every: Sequence[PodCounts]) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.float64]]:
    """For each count that is not zero: which of these it belongs to, its row, and the count."""
    by_row = [each.by_row() for each in every]
    owners = np.repeat(np.arange(len(every)), list(map(len, by_row)))
    rows = np.fromiter(chain.from_iterable(by_row), np.intp)
    return owners, rows, np.fromiter(chain.from_iterable(map(dict.values, by_row)), np.float64)
