"""The row partitions of Dask arrays and data frames."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any
from uuid import uuid4

import dask
import numpy as np
from dask.utils import get_default_shuffle_method

from orthofeat._core.thread_limits import serial, single_threaded_blas
from orthofeat._data.dask import collection_in

_SHUFFLE_METHOD = "dataframe.shuffle.method"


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


def _ordered_shuffles() -> AbstractContextManager[Any]:
    """Return a context in which Dask plans shuffles that give the same order of rows each time.

    Without a cluster, it would shuffle on disk, where rows land in the order in which tasks end.
    """
    if dask.config.get(_SHUFFLE_METHOD, None) or get_default_shuffle_method() != "disk":
        return nullcontext()
    context: AbstractContextManager[Any] = dask.config.set({_SHUFFLE_METHOD: "tasks"})
    return context


def _numbered(partition: Any, number: int) -> tuple[int, Any]:
    return number, partition


def _number_and_length(pair: tuple[int, Any]) -> tuple[int, int]:
    return pair[0], len(pair[1])


def _planned_together(frames: dict[int, Any]) -> list[Any]:
    """Return a delayed pair for each partition of some frames: its frame's number, and its rows.

    Planned apart, two columns of one frame would each get a join or a sort of their own, with its
    own order of rows. Planning also fuses partitions, so their count is not known beforehand.
    """
    if not frames:
        return []
    import dask.dataframe as dd

    pairs = [
        frame.map_partitions(
            _numbered, number, meta={"pair": int}, enforce_metadata=False, clear_divisions=True
        )
        for number, frame in frames.items()
    ]
    with _ordered_shuffles():
        return list(dd.concat(pairs).to_delayed())


def partitions_of(*given: Any) -> list[tuple[list[Any], list[int]]]:
    """Return the delayed partitions of each collection, and their lengths.

    Lengths that Dask does not know are computed together, in one pass.
    """
    frames, pieces, lengths = {}, [], []
    for number, collection in enumerate(map(collection_in, given)):
        delayed = []
        if is_array(collection):
            collection = in_whole_rows(collection) if collection.ndim > 1 else collection
            delayed = collection.to_delayed().ravel().tolist()
        else:
            frames[number] = collection
        is_known = is_array(collection) and not np.isnan(collection.shape[0])
        pieces.append(delayed)
        lengths.append([*(collection.chunks[0] if is_known else map(dask.delayed(len), delayed))])
    pairs = _planned_together(frames)
    counts, found = dask.compute(lengths, [*map(dask.delayed(_number_and_length), pairs)])
    for pair, (number, length) in zip(pairs, found, strict=True):
        pieces[number].append(pair[1])
        counts[number].append(length)
    return list(zip(pieces, counts, strict=True))
