"""Rows in Dask partitions. A pass over them is one graph that merges results in a tree."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, TypeVar

import dask
import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array
from orthofeat._data.dask import is_dask
from orthofeat._data.dask.partitions import Task, in_whole_rows, partitions_of, template_of
from orthofeat._data.rows import Part, Raw, Rows, Step, X_co, run_steps
from orthofeat._data.vectors import as_vector, check_length, unmasked

R = TypeVar("R")

# The results that one task merges. More would make the tree shallower, but take more memory.
_FAN_IN = 4


def _join(name: str, spans: Sequence[slice], *pieces: Any) -> Array:
    """Concatenate the slice ``spans[i]`` of each piece i of a target or of weights."""
    arrays = [unmasked(piece, name)[span] for piece, span in zip(pieces, spans, strict=True)]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _realign(name: str, pieces: list[Any], lengths: list[int], wanted: list[slice]) -> list[Any]:
    """Return a delayed array for each `wanted` slice of rows, from pieces with other boundaries."""
    ends = np.cumsum(lengths)
    starts, aligned = ends - lengths, []
    for rows in wanted:
        used = np.flatnonzero((starts < rows.stop) & (ends > rows.start) & (starts < ends))
        spans = [slice(max(rows.start - starts[i], 0), rows.stop - starts[i]) for i in used]
        aligned.append(dask.delayed(partial(_join, name, spans))(*(pieces[i] for i in used)))
    return aligned


def _visit(job: Task, X: Any, y: Any, weights: Any, start: int) -> Any:
    return job(Part(X, y, weights, start))


def _merge(merge: Task, *results: Any) -> Any:
    return reduce(merge, results)


class DaskRows(Rows[X_co]):
    """Rows in Dask, with a part for each non-empty partition. Steps are rerun in every pass."""

    def __init__(
        self, parts: list[Part[Any]], n_rows: int, template: Any, steps: tuple[Step, ...] = ()
    ) -> None:
        self._parts, self._steps = parts, steps
        self.n_rows, self.template = n_rows, template
        self.weighted = parts[0].weights is not None

    @classmethod
    def open(cls, X: Any, y: Any, weights: Any) -> "DaskRows[Raw]":
        """Return the rows of the Dask collection `X`, with their target and weights.

        `y` and `weights` may be in memory or lazy, with any partitions. Rows are matched by
        position.
        """
        X = in_whole_rows(X)
        (pieces, lengths), *others = partitions_of(X, *filter(is_dask, (y, weights)))
        n_rows, template = sum(lengths), template_of(X)
        if not (n_rows and template.shape[1]):
            check_array(np.empty((n_rows, template.shape[1])))
        ends = np.cumsum(lengths).tolist()
        spans = [slice(end - n, end) for end, n in zip(ends, lengths, strict=True) if n]

        def align(values: Any, name: str) -> list[Any]:
            if is_dask(values):
                own_pieces, own_lengths = others.pop(0)
                check_length(name, sum(own_lengths), n_rows)
                return _realign(name, own_pieces, own_lengths, spans)
            array = as_vector(values, name, n_rows)
            return [None if array is None else dask.delayed(array[rows]) for rows in spans]

        filled = [piece for piece, n in zip(pieces, lengths, strict=True) if n]
        starts = [rows.start for rows in spans]
        parts = map(Part, filled, align(y, "y"), align(weights, "sample_weight"), starts)
        return DaskRows(list(parts), n_rows, template)

    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> Rows[R]:
        return DaskRows(self._parts, self.n_rows, self.template, (*self._steps, function))

    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        # As delayed objects, the two functions are sent once, and not with every task.
        job = dask.delayed(Task(partial(run_steps, (*self._steps, function))), traverse=False)
        merger = dask.delayed(Task(merge), traverse=False)
        level = [dask.delayed(_visit)(job, *part) for part in self._parts]
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_merge)(merger, *group) for group in groups]
        result: R = level[0].compute()
        return result
