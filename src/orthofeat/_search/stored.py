"""The features of a small sample, stored: a pass over them is quicker than making them again."""

from collections.abc import Iterator

import numpy as np

from orthofeat._core.arrays import Array


class StoredMatrix:
    """As much of a `DesignMatrix` as slopes need. Products are rounded like its entries."""

    row_work = 0

    def __init__(self, entries: Array) -> None:
        self._entries = entries

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, rows: slice) -> "StoredMatrix":
        return StoredMatrix(self._entries[rows])

    def block_rows(self, n_sums: int) -> int:
        return len(self)

    def _times(self, matrix: Array, values: Array) -> Array:
        size = np.abs(values).max(initial=1e-300)
        return np.asarray((matrix @ (values / size).astype(matrix.dtype)).astype(float) * size)

    def dot(self, coef: Array) -> Array:
        return self._times(self._entries, coef)

    def transposed_dot(self, values: Array) -> Array:
        return self._times(self._entries.T, values)

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        yield slice(None), self._entries
