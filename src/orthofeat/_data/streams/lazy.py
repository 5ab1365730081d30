"""Lazy application of a row-wise function, such as `predict`, to a stream."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._data.rows import Raw
from orthofeat._data.streams.rows import read_vector
from orthofeat._data.streams.stream import Stream, rows_per_part, select


class ResultColumns:
    """The names and the dtype of the columns of a lazy result."""

    def __init__(self, names: list[str], dtype: DType) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"Two columns of the result would be named {repeated[0]!r}. Rename the input "
                "column or the label that this name is made of."
            )
        if dtype.kind == "O":  # Classes are objects only if they are strings.
            dtype = np.dtype(str)
        elif dtype.kind in "mM" and dtype != "M8[D]":  # polars has no longer unit, but for dates.
            dtype = np.promote_types(dtype, f"{dtype.kind}8[ms]")
        self.names, self._dtype = names, dtype
        self.empty = dict.fromkeys(names, np.empty(0, self._dtype))

    def split(self, result: Any) -> dict[str, Array]:
        """Return the columns of an array that has a value for each name in each row."""
        values = np.asarray(result, self._dtype).reshape(len(result), len(self.names))
        return dict(zip(self.names, np.ascontiguousarray(values.T), strict=True))


class LazyStream:
    """The inputs of a stream, to which a row-wise function can be applied lazily.

    The inputs are the columns named `fitted`, or all columns if `fit` saw no names. `offset` names
    the columns, if any, that the function takes as its second argument.
    """

    def __init__(self, stream: Stream, fitted: Sequence[str] | None, offset: Any = None) -> None:
        others = [] if offset is None else stream.named_by({"offset": offset})
        self._stream, self._offset = stream, offset
        self._inputs = stream.inputs(fitted, others)
        self._read = list(dict.fromkeys([*self._inputs, *others]))
        self.template: Raw = select(stream.template, self._inputs)

    def apply(self, function: Callable[..., Any], part: Raw) -> Any:
        """Return `function` of a part's inputs and offset."""
        offset = [] if self._offset is None else [read_vector(part, self._offset)]
        return function(select(part, self._inputs), *offset)

    def map(self, function: Callable[..., Any], columns: ResultColumns) -> Any:
        """Return the lazy result of `function` on each part.

        A LazyFrame gives a LazyFrame, and other streams give a ``RecordBatchReader``.
        """
        size = rows_per_part(len(self._inputs) + len(columns.names))
        return self._stream.map(
            lambda part: columns.split(self.apply(function, part)), self._read, size, columns.empty
        )
