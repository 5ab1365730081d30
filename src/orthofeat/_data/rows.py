"""`Rows`, which hides where a table is stored, and functions that select and sample rows.

Fitting code sees one `Part` of the table at a time, and merges the results. This module implements
`Rows` for memory and memmaps; the subpackages `dask` and `streams` have the others.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices

R = TypeVar("R")
X_co = TypeVar("X_co", covariant=True)

# What a user passed: an array, a memmap or a data frame.
Raw: TypeAlias = Any

# The rows in each part of a long memmap. Larger parts have less overhead, but take more memory.
MEMMAP_PART_ROWS = 1 << 20


class Sliceable(Protocol):
    """A table whose rows can be selected, and stacked with those of tables of the same type."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Array) -> Self: ...

    def stack(self, others: Sequence[Self]) -> Self: ...


S = TypeVar("S", bound=Sliceable)


class Part(NamedTuple, Generic[X_co]):
    """Consecutive rows of a table with the vectors that `fit` was given, from row `start` on.

    In the course of a fit `X` is `Raw`, then `Columns`, then a `Table`, then a design matrix.
    """

    X: X_co
    y: Any = None
    weights: Array | None = None
    start: int = 0
    # Once it has been checked, the offset has a column for each output of the loss.
    offset: Any = None
    # Once they have been checked, the groups are a uint64 for each row.
    groups: Any = None

    def each_weight(self) -> Array:
        """Return the rows' weights, or ones if there are none. The part must have a target."""
        return np.ones(len(self.y)) if self.weights is None else self.weights

    def with_offset(self, eta: Array) -> Array:
        """Return a linear predictor of the rows plus their offset, if they have one."""
        return eta if self.offset is None else np.asarray(eta + self.offset)


# The fields of `Part` that have an entry for each row, with the names of their parameters in `fit`.
VECTORS = {"y": "y", "weights": "sample_weight", "offset": "offset", "groups": "groups"}

Step: TypeAlias = Callable[[Part[Any]], Part[Any]]


def run_steps(steps: Sequence[Callable[[Any], Any]], part: Part[Any]) -> Any:
    """Apply the first step to `part`, and each later step to the result of the one before."""
    return reduce(lambda value, step: step(value), steps, part)


class Rows(ABC, Generic[X_co]):
    """A table with its target and weights, in one or more parts."""

    n_rows: int
    weighted: bool
    # An array or frame with the same columns as the user's table. It may have no rows.
    template: Raw
    # The only part if all rows are in memory, and otherwise None.
    whole: Part[X_co] | None = None
    # Whether all parts are sure to be slices of one table with the template's dtypes.
    has_one_schema = False

    @abstractmethod
    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> "Rows[R]":
        """Return the same rows, with `function` applied to each part."""

    @abstractmethod
    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        """Apply `function` to every non-empty part, and merge the results in row order.

        Both `function` and `merge` must be picklable.
        """

    def convert(self, function: Callable[[X_co], R]) -> "Rows[R]":
        """Return the same rows, with `function` applied to each part's X."""
        return self.map(partial(_convert, function))

    def without_inputs(self) -> "Rows[Any]":
        """Return the same rows for a pass in which no step uses X, so that X need not be read."""
        return self


def _convert(function: Callable[[Any], R], part: Part[Any]) -> Part[R]:
    return Part(function(part.X), *part[1:])


class MemoryRows(Rows[X_co]):
    """Rows in memory, as a single part. `map` applies its function at once."""

    whole: Part[X_co]

    def __init__(self, part: Part[X_co], n_rows: int, template: Raw) -> None:
        self.whole, self.n_rows, self.template = part, n_rows, template
        self.weighted = part.weights is not None

    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> Rows[R]:
        return MemoryRows(function(self.whole), self.n_rows, self.template)

    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        return function(self.whole)


class MemmapRows(Rows[X_co]):
    """A long memmap, visited one slice at a time so that no column is copied whole."""

    def __init__(self, part: Part[Raw], steps: tuple[Step, ...] = ()) -> None:
        self._part, self._steps = part, steps
        self.n_rows, self.template = len(part.X), part.X
        self.weighted = part.weights is not None

    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> Rows[R]:
        return MemmapRows(self._part, (*self._steps, function))

    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        parts = (select_rows(self._part, r) for r in row_slices(self.n_rows, MEMMAP_PART_ROWS))
        results: Iterator[R] = map(partial(run_steps, (*self._steps, function)), parts)
        return reduce(merge, results)


def select_rows(part: Part[S], rows: Array | slice) -> Part[S]:
    """Return some rows of a part. The result's `start` is adjusted only if `rows` is a slice."""
    vectors = {key: item[rows] for key in VECTORS if (item := getattr(part, key)) is not None}
    start = part.start + (rows.start if isinstance(rows, slice) else 0)
    return Part(part.X[rows], start=start, **vectors)


def take_rows(rows: Rows[S], indices: Array) -> Part[S]:
    """Return the rows numbered `indices`, which must increase, as one part in memory."""
    return stacked(rows.reduce(partial(_take, indices), operator.add))


def stacked(pieces: list[Part[S]]) -> Part[S]:
    """Return the rows of all `pieces` as one part."""
    first, *others = (piece.X for piece in pieces)
    vectors = {key: _concatenate([getattr(piece, key) for piece in pieces]) for key in VECTORS}
    return Part(first.stack(others), start=0, **vectors)


def _take(indices: Array, part: Part[S]) -> list[Part[S]]:
    """Return a list of one part, which holds the rows of `part` whose numbers are in `indices`."""
    first, last = np.searchsorted(indices, [part.start, part.start + len(part.X)])
    return [select_rows(part, indices[first:last] - part.start)]


def _concatenate(arrays: Sequence[Any]) -> Array | None:
    return None if arrays[0] is None else np.concatenate(arrays)


def _sample_indices(n_rows: int, size: int, seed: int) -> Array:
    """Return at most `size` distinct row numbers, drawn at random and sorted."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, size, replace=False))


def sample_rows(rows: Rows[S], size: int, seed: int) -> Part[S]:
    """Return a random sample of at most `size` rows, regardless of how the rows are split."""
    if rows.n_rows <= size and rows.whole:
        return rows.whole
    return take_rows(rows, _sample_indices(rows.n_rows, size, seed))


def _take_and_sum(
    indices: Array, function: Callable[[Part[S]], Array], part: Part[S]
) -> tuple[list[Part[S]], Array]:
    return _take(indices, part), function(part)


def _add_pairs(first: tuple[Any, Any], second: tuple[Any, Any]) -> tuple[Any, Any]:
    return first[0] + second[0], first[1] + second[1]


def sample_and_sum(
    rows: Rows[S], size: int, seed: int, function: Callable[[Part[S]], Array]
) -> tuple[Part[S], Array]:
    """Return the sample of `sample_rows` and the sum of `function` over all parts, in one pass."""
    visit = partial(_take_and_sum, _sample_indices(rows.n_rows, size, seed), function)
    pieces, total = rows.reduce(visit, _add_pairs)
    return stacked(pieces), total
