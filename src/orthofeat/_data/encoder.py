"""Conversion of a user's table to a `Table`, in which labels are codes and times are seconds."""

from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType, Vector, result_dtype
from orthofeat._data.added import DateCycle
from orthofeat._data.cells import Columns, Labels, RawColumn, length_of
from orthofeat._data.few_rows import FewRows
from orthofeat._data.frames import read_columns
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import Reader
from orthofeat._data.rows import Raw
from orthofeat._data.table import Table


class Encoder:
    """A function from a table like the one in `fit` to a `Table`, with one `Reader` per input.

    The `Table` also has a vector for each added column: the local time for a cycle, and otherwise
    the vector of its source. Inputs that no column in `needed` is made of may be left unconverted,
    and then read as zeros. `unknown` is passed to `Reader.read`.
    """

    def __init__(
        self,
        index: ColumnIndex,
        readers: Sequence[Reader],
        unknown: str = "quiet",
        needed: Collection[int] | None = None,
    ) -> None:
        self._names, self._added = index.names[: index.n_inputs], index.added
        self._readers, self._unknown = readers, unknown
        self._index, self._used = index, range(len(index.names)) if needed is None else needed
        self._holds_only_numbers = all(reader.holds_numbers for reader in readers)
        self._readers_with_ties = {j: r for j, r in enumerate(readers) if r.ties is not None}

    @cached_property
    def _needed(self) -> set[int]:
        return {source for j in self._used for source in self._index.sources(j)}

    @cached_property
    def _inputs_with_cycles(self) -> set[int]:
        return {self._index.source(j) for j in self._used if self._index.is_cycle(j)}

    def __call__(self, X: Raw) -> Table:
        if (
            isinstance(X, np.ndarray)
            and X.dtype.kind in "biuf"
            and self._holds_only_numbers
            and not any(reader.ties_for(X.dtype) for reader in self._readers_with_ties.values())
        ):
            return self._of_matrix(np.asarray(X), result_dtype(X.dtype))
        return self.encode(read_columns(X, self._names))

    def _of_matrix(self, matrix: Array, dtype: DType) -> Table:
        """Return a `Table` of a numeric matrix, followed by the source of each added column."""
        return Table((matrix, *(matrix[:, a.source] for a in self._added)), dtype)

    def encode_few(self, frame: FewRows, any_dtype: bool) -> Table | None:
        """Encode a short frame as one float64 matrix, or return None if it needs `encode`.

        `any_dtype` says that the caller does not need the dtype of the features.
        """
        readers, dtypes = self._readers, frame.dtypes
        is_float64 = any(
            d is FLOAT64 and r.holds_numbers for d, r in zip(dtypes, readers, strict=True)
        )
        if not (any_dtype or is_float64):
            return None
        if any(
            r.ties_for(FLOAT32 if dtypes[j] is FLOAT32 else FLOAT64)
            for j, r in self._readers_with_ties.items()
        ):
            return None
        zeros = [0.0] * len(frame.columns[0])
        columns = [
            reader.read_few(cells) if j in self._needed else zeros
            for j, (cells, reader) in enumerate(zip(frame.columns, readers, strict=True))
        ]
        if any(numbers is None for numbers in columns):
            return None
        return self._of_matrix(np.array(columns, np.float64).T, FLOAT64)

    def encode(self, columns: Columns) -> Table:
        """Return the `Table` for raw columns that have already been read."""
        vectors: list[Vector] = []
        clocks, dtypes = {}, set()
        for j, (column, reader, name) in enumerate(
            zip(columns, self._readers, self._names, strict=True)
        ):
            if reader.holds_numbers:
                dtypes.add(_dtype_of(column))
            if j not in self._needed:
                vectors.append(np.broadcast_to(0.0, length_of(column)))
            elif j in self._inputs_with_cycles:
                values, clocks[j] = reader.read_with_clock(column, name, self._unknown)
                vectors.append(values)
            else:
                vectors.append(reader.read(column, name, self._unknown))
        for added in self._added:
            j = added.source
            vectors.append(
                clocks[j] if isinstance(added, DateCycle) and j in clocks else vectors[j]
            )
        single = dtypes and np.result_type(*dtypes).char == "f"
        return Table(tuple(vectors), FLOAT32 if single else FLOAT64)


def _dtype_of(column: RawColumn) -> DType:
    """Return the dtype that a numeric column contributes to the choice of the features' dtype."""
    if isinstance(column, np.ndarray):
        return column.dtype
    is_boolean = isinstance(column, Labels) and all(type(value) is bool for value in column.values)
    return np.dtype(bool) if is_boolean else FLOAT64
