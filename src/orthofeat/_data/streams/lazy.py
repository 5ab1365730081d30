"""Lazy application of a row-wise function, such as `predict`, to a stream."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._data.rows import Raw
from orthofeat._data.streams.rows import read_vector
from orthofeat._data.streams.stream import Stream, rows_per_part


class LazyStream:
    """The inputs of a stream, to which a row-wise function can be applied lazily.

    The inputs are the columns named `fitted`, or all columns if `fit` saw no names. `offset` names
    the columns, if any, that the function takes as its second argument.
    """

    def __init__(self, stream: Stream, fitted: Sequence[str] | None, offset: Any = None) -> None:
        others = [] if offset is None else stream.named_by({"offset": offset})
        self._stream, self._inputs, self._offset = stream, stream.inputs(fitted, others), offset
        self._read = list(dict.fromkeys([*self._inputs, *others]))
        self.template: Raw = stream.template.select(self._inputs)

    def map(self, function: Callable[..., Any], names: list[str], dtype: DType) -> Any:
        """Return the lazy result of `function` on each part, with the columns `names`.

        A LazyFrame gives a LazyFrame, and other streams give a ``RecordBatchReader``. `function`
        must return ``len(names)`` values for each row, in an array with any number of axes.
        """
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(
                f"Two columns of the result would be named {repeated[0]!r}. Rename the input "
                "column or the label that this name is made of."
            )
        if dtype.kind == "O":  # classes are objects only if they are strings
            dtype = np.dtype(str)

        def columns_of(part: Raw) -> dict[str, Array]:
            if self._offset is None:
                result = function(part)
            else:
                result = function(part.select(self._inputs), read_vector(part, self._offset))
            values = np.asarray(result, dtype).reshape(len(part), len(names))
            return dict(zip(names, np.ascontiguousarray(values.T), strict=True))

        size = rows_per_part(len(self._inputs) + len(names))
        empty = dict.fromkeys(names, np.empty(0, dtype))
        return self._stream.map(columns_of, self._read, size, empty)
