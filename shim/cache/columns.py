"""Numbers about nodes as NumPy arrays, one row a node."""

from collections.abc import Iterable
from functools import reduce
from operator import iand
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int64]
Rows = int | slice | NDArray[np.intp]
ALL_ROWS = slice(None)

LARGEST = 2**62
"""Totals are exact in the node infos. Here they are clamped, far beyond any machine, so that nothing can wrap."""


class Columns:
    """Named columns. A fork shares them until it writes to one, and a column never written is all zeros."""

    __slots__ = ("_arrays", "_own", "_zeros")

    def __init__(self, arrays: dict[str, Column], zeros: Column) -> None:
        self._arrays = arrays
        self._zeros = zeros
        self._own: dict[str, Column] = {}

    def fork(self) -> "Columns":
        self._own = {}  # both sides share them now
        return Columns(self._arrays, self._zeros)

    def grown(self, size: int) -> "Columns":
        more = np.zeros(size - len(self._zeros), np.int64)
        arrays = {name: np.concatenate((array, more)) for name, array in self._arrays.items()}
        return Columns(arrays, np.zeros(size, np.int64))

    def names(self) -> list[str]:
        return sorted(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __getitem__(self, name: str) -> Column:
        return self._arrays.get(name, self._zeros)

    def cover(self, requests: Iterable[tuple[str, int]], rows: Rows) -> Any:
        """Whether each row has at least these amounts: a mask, or one truth value for one row."""
        if isinstance(rows, int):
            return all([self[resource].item(rows) >= size for resource, size in requests])  # noqa: C419 - the quicker
        masks = [self[resource][rows] >= size for resource, size in requests]
        return reduce(iand, masks) if masks else True

    def left_after(self, resource: str, size: int, rows: Rows) -> Any:
        """As floats, and never below zero. An array is the caller's to change."""
        if isinstance(rows, int):
            return max(float(self[resource].item(rows)) - float(size), 0.0)
        left = self[resource][rows].astype(np.float64)
        left -= float(size)
        # Against a scalar, NumPy's maximum takes three times as long. Zero has the same bits in both types.
        return np.maximum(left, self._zeros[: len(left)].view(np.float64), out=left)

    def slots(self, requests: Iterable[tuple[str, int]], most: int) -> Column:
        """How many times each row has these amounts, up to `most`."""
        slots: Column = np.full(len(self._zeros), most)
        for resource, size in requests:
            slots = np.minimum(slots, self[resource] // min(size, LARGEST)) if size else slots
        return np.maximum(slots, 0)

    def write(self, name: str, row: int, value: int) -> None:
        array = self._own.get(name)
        if array is None:
            array = self._own[name] = self[name].copy()
            self._arrays = {**self._arrays, name: array}
        array[row] = value if -LARGEST < value < LARGEST else clamped(value)


def clamped(value: int) -> int:
    return max(-LARGEST, min(value, LARGEST))


def no_columns() -> Columns:
    return Columns({}, np.zeros(0, np.int64))
