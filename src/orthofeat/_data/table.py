"""A table of numbers as the kernel reads it, with categories as codes."""

from collections.abc import Mapping, Sequence

import numpy as np

from orthofeat._core.arrays import Array, Coded, DType, Vector
from orthofeat._core.routine import KernelInputs, column_of

UNSEEN = -1.0  # the code of a category that `fit` did not see; a gap is NaN


class Table:
    """The encoded columns of some rows, which are often views of the user's data.

    `arrays` holds a vector for each column, except that its first entry may be a matrix of the
    leading columns. `dtype` is the dtype of the features, and not of the arrays.
    """

    __slots__ = ("arrays", "dtype")

    def __init__(self, arrays: KernelInputs, dtype: DType) -> None:
        self.arrays, self.dtype = arrays, dtype

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: slice | Array) -> "Table":
        return Table(tuple(_rows_of(array, rows) for array in self.arrays), self.dtype)

    @property
    def is_row_major(self) -> bool:
        """Whether neighbouring columns share their cache lines."""
        arrays = [array for array in self.arrays if isinstance(array, np.ndarray)]
        return any(abs(array.strides[0]) > array.itemsize for array in arrays)

    def stored_column(self, j: int) -> Vector:
        """Return column `j` as it is stored, which may be a `Coded` or `Mapped` vector."""
        return column_of(self.arrays, j)

    def column(self, j: int) -> Array:
        """Return the values of column `j` as a NumPy array."""
        return np.asarray(self.stored_column(j))

    def stack(self, others: Sequence["Table"]) -> "Table":
        """Return a table with this table's rows, followed by those of `others`."""
        columns = zip(self.arrays, *(table.arrays for table in others), strict=True)
        return Table(tuple(map(_concatenate, columns)), self.dtype)


def _rows_of(array: Vector, rows: slice | Array) -> Vector:
    are_indices = isinstance(rows, np.ndarray) and rows.dtype != bool
    # `take` is quicker than indexing, but would first copy an array that is not C-contiguous.
    if are_indices and isinstance(array, np.ndarray) and array.flags.c_contiguous:
        return np.asarray(array.take(np.asarray(rows), 0))
    return array[rows]


def _concatenate(pieces: Sequence[Vector]) -> Vector:
    joined = np.concatenate(pieces)
    if not isinstance(pieces[0], Coded):
        return joined
    values, codes = np.unique(joined, return_inverse=True)  # each piece has codes of its own
    return Coded(codes, np.append(values, np.nan))


def recode(orders: Mapping[int, Array], table: Table) -> Table:
    """Return `table` with the code ``orders[j][k]`` of column j changed to k. No row is copied."""
    arrays = list(table.arrays)
    for j, order in orders.items():
        column = arrays[j]
        assert isinstance(column, Coded)
        values, known = column.values.copy(), column.values >= 0
        values[known] = np.argsort(order)[values[known].astype(np.intp)]
        arrays[j] = Coded(column.codes, values)
    return Table(tuple(arrays), table.dtype)


def with_columns_appended(columns: Sequence[int], table: Table) -> Table:
    """Return `table` with the given `columns` appended a second time. No row is copied."""
    return Table((*table.arrays, *map(table.stored_column, columns)), table.dtype)


def infinity_error(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} contains infinity. Replace it with a finite value, or with NaN for a gap."
    )


def gap_error(name: str) -> ValueError:
    return ValueError(
        f"Column {name!r} contains NaN or missing values, and handle_missing='error'. "
        "Fill them, or use handle_missing='indicator'."
    )
