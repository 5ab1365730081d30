"""Lazy application of a row-wise function, such as `predict`, to a Dask collection."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import dask
import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._data.dask.partitions import Task, in_whole_rows, is_array, template_of
from orthofeat._data.dask.plans import is_of_frame
from orthofeat._data.dask.rows import delayed_parts
from orthofeat._data.rows import Raw

RowFunction: TypeAlias = Callable[..., Any]


def _on_array(
    function: RowFunction, row_shape: tuple[int, ...], dtype: DType, X: Raw, *offset: Any
) -> Array:
    """Return `function` of one partition as an array. An empty partition skips the call."""
    if not len(X):
        return np.empty((0, *row_shape), dtype)
    return np.asarray(function(X, *offset), dtype)


def _on_frame(function: RowFunction, names: Array | None, X: Raw, *offset: Any) -> Any:
    """Return `function` of one partition as a pandas frame, or as a series if `names` is None."""
    import pandas as pd

    values = function(X, *offset)
    if names is None:
        # Dask cannot tell what an object column holds, so could not write it to Parquet.
        return pd.Series(values, X.index, dtype="string" if values.dtype.kind in "OUT" else None)
    return pd.DataFrame(values, X.index, names, copy=False)


def _on_sparse(function: RowFunction, empty: Any, X: Raw) -> Any:
    return function(X) if len(X) else empty


class LazyTable:
    """A Dask array or frame, to whose partitions a row-wise function can be applied lazily."""

    def __init__(self, X: Any) -> None:
        self._X = in_whole_rows(X)
        self.template: Raw = template_of(self._X)

    def map(self, function: RowFunction, names: Array | None, dtype: DType, *others: Any) -> Any:
        """Return the lazy result of `function` on each partition, and those of a frame's `others`.

        An array gives an array, and a frame gives a frame or series with the same index. `names`
        holds the names of the result's columns, or is None if the result is a vector. If `names` is
        a matrix, the result has three axes, and is an array even for a frame.
        """
        row_shape = () if names is None else names.shape
        on_array = partial(_on_array, function, row_shape, dtype)
        if is_array(self._X):
            return self._X.map_blocks(
                Task(on_array),
                chunks=(self._X.chunks[0], *((size,) for size in row_shape)),
                drop_axis=[] if row_shape else 1,
                new_axis=2 if len(row_shape) > 1 else None,
                meta=on_array(self.template),
            )
        on_frame = on_array if len(row_shape) > 1 else partial(_on_frame, on_array, names)
        meta = on_frame(self.template)
        return self._X.map_partitions(Task(on_frame), *others, meta=meta, enforce_metadata=False)

    def map_with_offset(
        self, function: RowFunction, offset: Any, names: Array | None, dtype: DType
    ) -> Any:
        """Return the result of `map`, where `function` also takes a partition's rows of `offset`.

        An offset from the same frame stays in its plan, and so does the result. Matching any other
        takes a pass over each collection whose lengths Dask does not know.
        """
        if is_of_frame(offset, self._X):
            return self.map(function, names, dtype, offset)
        parts, (_, lengths, _) = delayed_parts(self._X, {"offset": offset})
        row_shape = () if names is None else names.shape
        on_part: RowFunction = partial(_on_array, function, row_shape, dtype)
        if not is_array(self._X):
            on_part = partial(_on_frame, on_part, names)
        task, meta = dask.delayed(Task(on_part), traverse=False), on_part(self.template)
        pieces = [task(part.X, part.offset) for part in parts]
        if is_array(self._X):
            import dask.array as da

            pairs = zip(pieces, lengths, strict=True)
            return da.concatenate([da.from_delayed(p, (n, *row_shape), dtype) for p, n in pairs])
        import dask.dataframe as dd

        is_known = self._X.known_divisions and self._X.npartitions == len(pieces)
        divisions = self._X.divisions if is_known else None
        return dd.from_delayed(pieces, meta, divisions, verify_meta=False)

    def map_to_sparse(self, function: RowFunction, empty: Any) -> Any:
        """Return the lazy result of `function` as an array of sparse chunks, even for a frame.

        `empty` is the result for no rows.
        """
        task = Task(partial(_on_sparse, function, empty))
        if is_array(self._X):
            return self._X.map_blocks(task, chunks=(self._X.chunks[0], empty.shape[1:]), meta=empty)
        # `map_partitions` returns a Dask array only if `meta` looks like a NumPy array.
        dense = np.empty(empty.shape, empty.dtype)
        chunks = self._X.map_partitions(task, meta=dense, enforce_metadata=False)
        return chunks.map_blocks(type(empty), meta=empty)
