"""Planning a Dask table and its vectors so that their rows come in one order.

The order of a frame's rows after a join, a sort or a shuffle depends on the plan, and Dask makes
another plan for each choice of columns. Only what shares such a step has matching rows.
"""

import re
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.utils import get_default_shuffle_method

from orthofeat._data.dask import collection_in
from orthofeat._data.dask.partitions import in_whole_rows, is_array

_SHUFFLE_METHOD = "dataframe.shuffle.method"
# This matches the name of a task of each way in which Dask moves a frame's rows between partitions.
_SHUFFLE_TASK = re.compile("shuffle-partition|shuffle-barrier|(task|simple)shuffle|broadcastjoin")


class Partitions(NamedTuple):
    """The partitions of a collection."""

    pieces: list[Any]  # the delayed partitions
    lengths: list[int]
    shuffles: frozenset[str]  # the names of the tasks that decide the order of the rows


def _shuffles_of(collection: Any) -> frozenset[str]:
    names = {str(key[0] if isinstance(key, tuple) else key) for key in collection.__dask_graph__()}
    return frozenset(filter(_SHUFFLE_TASK.search, names))


def unmatched_error(name: str) -> ValueError:
    """Return the error for a vector `name` that has not been through the same shuffles as X."""
    return ValueError(
        f"The rows of X and {name} cannot be matched: Dask has joined, sorted, grouped or "
        "shuffled them, and each may come in its own order. Pass both as columns of one Dask "
        "frame, as in frame[inputs] and frame['y'], or persist that frame before you take them."
    )


def computed_in_order(vector: Any, name: str) -> Any:
    """Compute the vector `name` for a table in memory, unless its order depends on a plan."""
    if _shuffles_of(vector.optimize() if hasattr(type(vector), "optimize") else vector):
        raise unmatched_error(name)
    return vector.compute()


def is_of_frame(vector: Any, X: Any) -> bool:
    """Return whether `vector` is made from the sources of the frame `X`, in the same partitions."""
    if not (hasattr(type(X), "expr") and hasattr(type(vector), "expr")):
        return False
    first, second = (
        {dask.base.tokenize(step) for step in each.expr.walk() if not step.dependencies()}
        for each in (X, vector)
    )
    return first == second and X.divisions == vector.divisions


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


def partitions_of(*given: Any) -> list[Partitions]:
    """Return the partitions of each collection.

    Lengths that Dask does not know are computed together, in one pass.
    """
    frames, pieces, lengths, shuffles = {}, [], [], {}
    for number, collection in enumerate(map(collection_in, given)):
        delayed = []
        if is_array(collection):
            collection = in_whole_rows(collection) if collection.ndim > 1 else collection
            delayed = collection.to_delayed().ravel().tolist()
            shuffles[number] = _shuffles_of(collection)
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
    if pairs:
        shuffles |= dict.fromkeys(frames, _shuffles_of(pairs[0]))
    return [Partitions(pieces[k], counts[k], shuffles[k]) for k in range(len(given))]
