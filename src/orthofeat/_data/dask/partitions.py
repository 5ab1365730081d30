"""The row partitions of Dask arrays and data frames."""

from collections.abc import Callable
from typing import Any
from uuid import uuid4

import numpy as np

from orthofeat._core.thread_limits import serial, single_threaded_blas
from orthofeat._data.dask import collection_in


class Task:
    """A function for Dask to call, limited to one thread because Dask runs one task per core.

    The wrapper also keeps Dask from traversing or hashing the function's state, which can be large.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._token = function, uuid4().hex

    def __call__(self, *arguments: Any) -> Any:
        with serial(), single_threaded_blas():
            return self._function(*arguments)

    def __dask_tokenize__(self) -> str:
        return self._token


def is_array(collection: Any) -> bool:
    """Return whether a Dask collection is an array, rather than a frame or series."""
    return hasattr(type(collection), "chunks")


def in_whole_rows(X: Any) -> Any:
    """Return `X` as a 2-D Dask collection whose partitions each hold all the columns."""
    X = collection_in(X)
    if not hasattr(type(X), "ndim"):
        raise TypeError(f"X must be a Dask array or data frame, not a {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"Expected 2D input, got a {X.ndim}D Dask collection. Reshape your data.")
    if is_array(X) and np.isnan(X.shape[1]):
        X = X.copy().compute_chunk_sizes()
    return X.rechunk({1: -1}) if is_array(X) and X.numblocks[1] > 1 else X


def template_of(X: Any) -> Any:
    """Return an array or frame in memory with the columns of `X` and no rows."""
    return np.empty((0, X.shape[1]), X.dtype) if is_array(X) else X._meta
