"""Where rows live. Fitting code sees only parts of a table, and merges what it finds."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices
from orthofeat._data.dask import collection_in

R = TypeVar("R")
X_co = TypeVar("X_co", covariant=True)

# What a user passed: an array, a memmap or a data frame.
Raw: TypeAlias = Any

MEMMAP_PART_ROWS = 1 << 20


class Sliceable(Protocol):
    """Rows that can be picked, and joined to others of their kind."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Array) -> Self: ...

    def stack(self, others: Sequence[Self]) -> Self: ...


S = TypeVar("S", bound=Sliceable)


class Part(NamedTuple, Generic[X_co]):
    """Consecutive rows, from row number `start` on.

    In the course of a fit `X` is `Raw`, then `Columns`, then a `Table`, then a design matrix.
    """

    X: X_co
    y: Any = None
    weights: Array | None = None
    start: int = 0

    def each_weight(self) -> Array:
        """The weights, even if all are 1. The part must have a target."""
        return np.ones(len(self.y)) if self.weights is None else self.weights


Step: TypeAlias = Callable[[Part[Any]], Part[Any]]


def run_steps(steps: Sequence[Callable[[Any], Any]], part: Part[Any]) -> Any:
    return reduce(lambda value, step: step(value), steps, part)


class Rows(ABC, Generic[X_co]):
    """A table with its target and weights, in one or more parts."""

    n_rows: int
    weighted: bool
    # Has the input's column names and count. It may have no rows.
    template: Raw
    # The only part, if all rows are at hand.
    whole: Part[X_co] | None = None

    @abstractmethod
    def map(self, function: Callable[[Part[X_co]], Part[R]]) -> "Rows[R]":
        """The same rows, with `function` applied to each part."""

    @abstractmethod
    def reduce(self, function: Callable[[Part[X_co]], R], merge: Callable[[R, R], R]) -> R:
        """Merge `function` of every non-empty part, in order. Both must be picklable."""

    def convert(self, function: Callable[[X_co], R]) -> "Rows[R]":
        """The same rows, with `function` applied to each part's X."""
        return self.map(partial(_convert, function))


def _convert(function: Callable[[Any], R], part: Part[Any]) -> Part[R]:
    return Part(function(part.X), part.y, part.weights, part.start)


class MemoryRows(Rows[X_co]):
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
    y, weights = (None if item is None else item[rows] for item in (part.y, part.weights))
    start = part.start + (rows.start if isinstance(rows, slice) else 0)
    return Part(part.X[rows], y, weights, start)


def take_rows(rows: Rows[S], indices: Array) -> Part[S]:
    """Some rows in memory, by increasing number."""
    pieces: list[Part[S]] = rows.reduce(partial(_take, indices), operator.add)
    tables, targets, weights, _ = zip(*pieces, strict=True)
    return Part(tables[0].stack(tables[1:]), _concatenate(targets), _concatenate(weights))


def _take(indices: Array, part: Part[S]) -> list[Part[S]]:
    first, last = np.searchsorted(indices, [part.start, part.start + len(part.X)])
    return [select_rows(part, indices[first:last] - part.start)]


def _concatenate(arrays: Sequence[Any]) -> Array | None:
    return None if arrays[0] is None else np.concatenate(arrays)


def sample_rows(rows: Rows[S], size: int, seed: int) -> Part[S]:
    """At most `size` rows in memory, the same however the rows are split."""
    if rows.n_rows <= size:
        return rows.whole or take_rows(rows, np.arange(rows.n_rows))
    drawn = np.random.default_rng(seed).choice(rows.n_rows, size, replace=False)
    return take_rows(rows, np.sort(drawn))


def at_hand(values: Any) -> Any:
    """`values`, computed if they are lazy. NumPy's own conversion would drop a mask."""
    collection = collection_in(values)
    return values if collection is None else collection.compute()


def unmasked(values: Any, name: str) -> Array:
    """A target or weights as a plain array."""
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} contains masked values. Drop those rows.")
    return np.asarray(values)


def as_vector(values: Any, name: str, n_rows: int) -> Array | None:
    """`values` as an array with an entry for each row. One number stands for all weights."""
    if values is None:
        return None
    array = unmasked(at_hand(values), name)
    if array.ndim == 0 and name == "sample_weight":
        return np.full(n_rows, array)
    if array.ndim == 0:
        raise ValueError(f"{name} should be a 1d array, got {values!r} instead.")
    check_length(name, len(array), n_rows)
    return array


def check_length(name: str, length: int, n_rows: int) -> None:
    if length != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows} rows, "
            f"but {name} has {length}."
        )
