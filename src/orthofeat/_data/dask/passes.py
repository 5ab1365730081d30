"""A check that each pass over Dask partitions gives the rows that the first gave.

Rows are matched with their targets, weights and folds by position. A collection that gave them in
another order each time would spoil a fit silently.
"""

import zlib
from typing import Any, NamedTuple

import numpy as np

from orthofeat._core.arrays import FLOAT32, Array
from orthofeat._data.rounding import differ_by_rounding
from orthofeat._data.rows import VECTORS, Part

# About this many evenly spaced rows are compared. More would catch smaller changes, but every pass
# sends them to the client.
_COMPARED_ROWS = 128


class Sample(NamedTuple):
    """Some rows of a table and its vectors."""

    floats: Array  # the cells that are floats, with 0 in place of any others
    checksum: int  # a checksum of the other cells

    def merge(self, other: "Sample") -> "Sample":
        return Sample(np.vstack([self.floats, other.floats]), self.checksum + other.checksum)


def _columns(values: Any, rows: slice) -> list[Array]:
    """Return these rows of each column of a frame, a matrix or a vector."""
    if hasattr(values, "iloc"):
        return [np.asarray(column) for _, column in values.iloc[rows].items()]
    return list(np.atleast_2d(np.ma.filled(values[rows], 0).T))


def sample_of(n_rows: int, part: Part[Any]) -> Sample:
    """Return the sample of one part of a table of `n_rows`."""
    step = max(n_rows // _COMPARED_ROWS, 1) | 1
    rows = slice(-part.start % step, None, step)
    given = [part.X, *(getattr(part, key) for key in VECTORS)]
    columns = [column for each in given if each is not None for column in _columns(each, rows)]
    floats, checksum = np.zeros((len(columns[0]), len(columns))), 0
    for j, column in enumerate(columns):
        if column.dtype.kind == "f":
            floats[:, j] = column
        else:
            checksum = zlib.crc32(repr(column.tolist()).encode(), checksum)
    return Sample(floats, checksum)


class Passes:
    """The memory of a table's first pass."""

    def __init__(self) -> None:
        self._first: Sample | None = None

    def check(self, sample: Sample) -> None:
        """Raise unless the sample of a pass is that of the first, up to the rounding of sums."""
        first = self._first = self._first or sample
        if first.checksum != sample.checksum or not all(
            np.array_equal(before, now) or differ_by_rounding(before, now, FLOAT32)
            for before, now in zip(first.floats.T, sample.floats.T, strict=True)
        ):
            raise ValueError(
                "X or y changed between two passes over it: it has other values, or its rows are "
                "in another order. Seed any random step, and do not shuffle on disk; or persist "
                "the table before you take X and y from it."
            )
