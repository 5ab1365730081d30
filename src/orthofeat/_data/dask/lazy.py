"""Lazy results of a function of rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._data.dask.partitions import Task, in_whole_rows, is_array, template_of
from orthofeat._data.rows import Raw

RowFunction: TypeAlias = Callable[[Raw], Any]


def _on_array(function: RowFunction, tail: tuple[int, ...], dtype: DType, X: Raw) -> Array:
    if not len(X):
        return np.empty((0, *tail), dtype)
    return np.asarray(function(X), dtype)


def _on_frame(function: RowFunction, names: Array | None, X: Raw) -> Any:
    import pandas as pd

    values = function(X)
    if names is None:
        # Dask cannot tell what an object column holds, so could not write it to Parquet.
        return pd.Series(values, X.index, dtype="string" if values.dtype.kind in "OUT" else None)
    return pd.DataFrame(values, X.index, names, copy=False)


def _on_sparse(function: RowFunction, empty: Any, X: Raw) -> Any:
    return function(X) if len(X) else empty


class LazyTable:
    def __init__(self, X: Any) -> None:
        self._X = in_whole_rows(X)
        self.template: Raw = template_of(self._X)

    def map(self, function: RowFunction, names: Array | None, dtype: DType) -> Any:
        """An array for an array; for a frame, a frame or series with the same index.

        `names` are those of the result's columns, or None if it is a vector. If they are a
        matrix, the result has three axes, and is an array even for a frame.
        """
        tail = () if names is None else names.shape
        on_array = partial(_on_array, function, tail, dtype)
        if is_array(self._X):
            return self._X.map_blocks(
                Task(on_array),
                chunks=(self._X.chunks[0], *((size,) for size in tail)),
                drop_axis=[] if tail else 1,
                new_axis=2 if len(tail) > 1 else None,
                meta=on_array(self.template),
            )
        on_frame = on_array if len(tail) > 1 else partial(_on_frame, on_array, names)
        meta = on_frame(self.template)
        return self._X.map_partitions(Task(on_frame), meta=meta, enforce_metadata=False)

    def map_to_sparse(self, function: RowFunction, empty: Any) -> Any:
        """An array of sparse chunks, for a frame too. `empty` is the result for no rows."""
        task = Task(partial(_on_sparse, function, empty))
        if is_array(self._X):
            return self._X.map_blocks(task, chunks=(self._X.chunks[0], empty.shape[1:]), meta=empty)
        # Dask takes the result of a frame for an array only if it looks like one of NumPy's.
        dense = np.empty(empty.shape, empty.dtype)
        chunks = self._X.map_partitions(task, meta=dense, enforce_metadata=False)
        return chunks.map_blocks(type(empty), meta=empty)
