"""Rows in Dask partitions. A pass over them is one graph that merges results in a tree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import compress
from typing import Any, TypeVar, cast

import dask
import numpy as np
from sklearn.utils import check_array

from orthofeat._core.arrays import Array
from orthofeat._data.dask import collection_in, is_dask
from orthofeat._data.dask.partitions import Task, in_whole_rows, is_array, template_of
from orthofeat._data.dask.passes import Passes, Sample, sample_of
from orthofeat._data.dask.plans import Partitions, partitions_of, unmatched_error
from orthofeat._data.rows import VECTORS, Part, Raw, Rows, Step, X_co, run_steps
from orthofeat._data.vectors import as_vector, check_length, unmasked

R = TypeVar("R")

# The results that one task merges. More would make the tree shallower, but take more memory.
_FAN_IN = 4


def _join(name: str, spans: Sequence[slice], *pieces: Any) -> Array:
    """Concatenate the slice ``spans[i]`` of each piece i of the vector `name`."""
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


def _visit(job: Task, *fields: Any) -> Any:
    return job(Part(*fields))


def _aligned(name: str, values: Any, spans: list[slice]) -> list[Any]:
    """Return a delayed array of the vector `name` for each of the `spans` of rows."""
    n_rows = spans[-1].stop
    if isinstance(values, Partitions):
        check_length(name, sum(values.lengths), n_rows)
        return _realign(name, values.pieces, values.lengths, spans)
    array = np.asarray(as_vector(values, name, n_rows))
    return [dask.delayed(array[rows]) for rows in spans]


def delayed_parts(X: Any, vectors: Mapping[str, Any]) -> tuple[list[Part[Any]], Partitions]:
    """Return a part of delayed objects for each partition of `X`, and those partitions.

    `vectors` maps fields of `Part` to values, which may be in memory or lazy, with any partitions.
    Rows are matched by position. The part of an empty partition has no vectors.
    """
    lazy = {key: values for key, values in vectors.items() if is_dask(values)}
    table, *others = partitions_of(X, *lazy.values())
    pieces, lengths, _ = table
    ends = np.cumsum(lengths).tolist()
    parts = [Part(x, start=end - n) for x, end, n in zip(pieces, ends, lengths, strict=True)]
    filled = np.flatnonzero(lengths).tolist()
    spans = [slice(parts[k].start, ends[k]) for k in filled]
    for key, values in (
        {**vectors, **dict(zip(lazy, others, strict=True))}.items() if filled else ()
    ):
        shuffles = values.shuffles if key in lazy else frozenset()
        if shuffles != table.shuffles and not np.isscalar(values):
            raise unmatched_error(VECTORS[key])
        for k, piece in zip(filled, _aligned(VECTORS[key], values, spans), strict=True):
            parts[k] = parts[k]._replace(**{key: piece})
    return parts, table


def _merge(merge: Task, *results: Any) -> Any:
    return reduce(merge, results)


def _with_sample(n_rows: int, visit: Callable[[Part[Any]], R], part: Part[Any]) -> tuple[Sample, R]:
    result = visit(part)  # Its errors about a part say more than those of the sample would.
    return sample_of(n_rows, part), result


def _merge_with_samples(
    merge: Callable[[R, R], R], first: tuple[Sample, R], second: tuple[Sample, R]
) -> tuple[Sample, R]:
    return first[0].merge(second[0]), merge(first[1], second[1])


@dataclass
class DaskRows(Rows[X_co]):
    """Rows in Dask, with a part for each non-empty partition. Steps are rerun in every pass."""

    parts: list[Part[Any]]
    n_rows: int
    template: Raw
    is_shuffled: bool  # whether the order of the rows depends on Dask's plan
    passes: Passes | None  # None if no vector is matched with the rows, so that their order is free
    steps: tuple[Step, ...] = ()

    def __post_init__(self) -> None:
        self.weighted = self.parts[0].weights is not None

    @classmethod
    def open(cls, X: Any, vectors: Mapping[str, Any]) -> "DaskRows[Raw]":
        """Return the rows of the Dask collection `X`, with `vectors` as in `delayed_parts`."""
        X = in_whole_rows(X)
        parts, (_, lengths, shuffles) = delayed_parts(X, vectors)
        n_rows, template = sum(lengths), template_of(X)
        if not (n_rows and template.shape[1]):
            check_array(np.empty((n_rows, template.shape[1])))
        passes = Passes() if vectors else None
        return DaskRows(list(compress(parts, lengths)), n_rows, template, bool(shuffles), passes)

    def in_same_order(self, X: Any) -> Any:
        """Return the collection `X` that was opened, with its rows in the order of these."""
        if is_array(collection_in(X)) or not self.is_shuffled:
            return X
        import dask.dataframe as dd

        return dd.from_delayed([part.X for part in self.parts], self.template, verify_meta=False)

    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> Rows[R]:
        return cast(Rows[R], replace(self, steps=(*self.steps, function)))

    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        visit = partial(run_steps, (*self.steps, function))
        if self.passes is None:
            return self._compute(visit, merge)
        sampling = partial(_with_sample, self.n_rows, visit)
        sample, result = self._compute(sampling, partial(_merge_with_samples, merge))
        self.passes.check(sample)
        return cast(R, result)

    def _compute(self, visit: Callable[[Part[Any]], R], merge: Callable[[R, R], R]) -> R:
        # As delayed objects, the two functions are sent once, and not with every task.
        job = dask.delayed(Task(visit), traverse=False)
        merger = dask.delayed(Task(merge), traverse=False)
        level = [dask.delayed(_visit)(job, *part) for part in self.parts]
        while len(level) > 1:
            groups = (level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN))
            level = [dask.delayed(_merge)(merger, *group) for group in groups]
        result: R = level[0].compute()
        return result
