"""Where rows live. Fitting code sees only parts of a table, and merges what it finds."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.estimator import is_dask
from orthofeat._core.threads import row_slices

R = TypeVar("R")

_MEMMAP_PART_ROWS = 1 << 20


class Part(NamedTuple):
    """Consecutive rows, from row number `start` on."""

    X: Any
    y: Any = None
    weights: Any = None
    start: int = 0


Step = Callable[[Part], Part]


def run_steps(steps: Sequence[Callable[[Any], Any]], part: Part) -> Any:
    return reduce(lambda value, step: step(value), steps, part)


class Rows(ABC):
    """A table with its target and weights, in one or more parts."""

    n_rows: int
    weighted: bool
    # Has the input's column names and count. It may have no rows.
    template: Any
    # The only part, if all rows are at hand.
    whole: Part | None = None

    @abstractmethod
    def map(self, function: Step) -> "Rows":
        """The same rows, with `function` applied to each part."""

    @abstractmethod
    def reduce(self, function: Callable[[Part], R], merge: Callable[[R, R], R]) -> R:
        """Merge `function` of every non-empty part, in order. Both must be picklable."""

    def take(self, indices: Array) -> Part:
        """Some rows, by increasing number, of parts whose X is a `Table`."""
        pieces = self.reduce(partial(_take, indices), list.__add__)
        tables, targets, weights, _ = zip(*pieces, strict=True)
        return Part(tables[0].concatenate(tables), _concatenate(targets), _concatenate(weights))


def _take(indices: Array, part: Part) -> list[Part]:
    first, last = np.searchsorted(indices, [part.start, part.start + len(part.X)])
    return [select_rows(part, indices[first:last] - part.start)]


def _concatenate(arrays: Sequence[Array | None]) -> Array | None:
    return None if arrays[0] is None else np.concatenate(arrays)  # type: ignore[arg-type]


def select_rows(part: Part, rows: Array | slice) -> Part:
    X, y, weights = (None if item is None else item[rows] for item in part[:3])
    return Part(X, y, weights, part.start + (rows.start if isinstance(rows, slice) else 0))


class MemoryRows(Rows):
    whole: Part

    def __init__(self, part: Part, n_rows: int, template: Any) -> None:
        self.whole, self.n_rows, self.template = part, n_rows, template
        self.weighted = part.weights is not None

    def map(self, function: Step) -> Rows:
        return MemoryRows(function(self.whole), self.n_rows, self.template)

    def reduce(self, function: Callable[[Part], R], merge: Callable[[R, R], R]) -> R:
        return function(self.whole)


class MemmapRows(Rows):
    """A long memmap, visited one slice at a time so that no column is copied whole."""

    def __init__(self, part: Part, steps: tuple[Step, ...] = ()) -> None:
        self._part, self._steps = part, steps
        self.n_rows, self.template = len(part.X), part.X
        self.weighted = part.weights is not None

    def map(self, function: Step) -> Rows:
        return MemmapRows(self._part, (*self._steps, function))

    def reduce(self, function: Callable[[Part], R], merge: Callable[[R, R], R]) -> R:
        parts = (select_rows(self._part, r) for r in row_slices(self.n_rows, _MEMMAP_PART_ROWS))
        results: Iterator[R] = map(partial(run_steps, (*self._steps, function)), parts)
        return reduce(merge, results)


def sample_rows(rows: Rows, size: int, seed: int) -> Part:
    """At most `size` rows in memory, the same however the rows are split."""
    if rows.n_rows <= size:
        return rows.whole or rows.take(np.arange(rows.n_rows))
    return rows.take(np.sort(np.random.default_rng(seed).choice(rows.n_rows, size, replace=False)))


def is_long_memmap(X: Any) -> bool:
    return isinstance(X, np.memmap) and X.ndim == 2 and len(X) > _MEMMAP_PART_ROWS


def open_rows(X: Any, y: Any = None, weights: Any = None) -> Rows:
    """Rows of an array, frame or Dask collection. Only their number is checked."""
    if is_dask(X):
        from orthofeat._dask.rows import DaskRows

        return DaskRows.open(X, y, weights)
    n_rows = X.shape[0]
    part = Part(X, as_vector(y, "y", n_rows), as_vector(weights, "sample_weight", n_rows))
    return MemmapRows(part) if is_long_memmap(X) else MemoryRows(part, n_rows, X)


def as_vector(values: Any, name: str, n_rows: int) -> Array | None:
    """`values` as an array with an entry for each row. One number stands for all weights."""
    if values is None:
        return None
    if np.ma.isMaskedArray(values) and np.ma.is_masked(values):
        raise ValueError(f"Input {name} contains masked values. Drop those rows.")
    array = np.asarray(values)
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
