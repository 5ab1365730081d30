"""A table of numbers as the kernel reads it, with categories as codes."""

from collections.abc import Sequence

import numpy as np

from orthofeat._core.arrays import Array, DType

UNSEEN = -1.0  # the code of a category that `fit` did not see; a gap is NaN


class Table:
    """Either one matrix or a vector for each column, often views of the user's data.

    `dtype` is that of the features.
    """

    __slots__ = ("arrays", "dtype")

    def __init__(self, arrays: tuple[Array, ...], dtype: DType) -> None:
        self.arrays, self.dtype = arrays, dtype

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: slice | Array) -> "Table":
        return Table(tuple(array[rows] for array in self.arrays), self.dtype)

    def column(self, j: int) -> Array:
        return self.arrays[0][:, j] if self.arrays[0].ndim == 2 else self.arrays[j]

    @staticmethod
    def concatenate(tables: Sequence["Table"]) -> "Table":
        columns = zip(*(table.arrays for table in tables), strict=True)
        return Table(tuple(map(np.concatenate, columns)), tables[0].dtype)
