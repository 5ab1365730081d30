"""Cross-validation folds, expressed as the number of times that each row of a part counts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property, partial
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from orthofeat._core.arrays import Array
from orthofeat._core.hashing import limited_union, uniform_hash
from orthofeat._data.rows import Part, Rows, Sliceable
from orthofeat._data.sources import table_for_splitter, vector_in_memory

S = TypeVar("S", bound=Sliceable)

# Of more groups than this, a random subset of this size decides which groups share a fold.
_MOST_GROUPS = 10_000


class Folds(ABC):
    """The base class of ways to split the rows into training and held-out rows, several times."""

    count: int  # the number of folds
    # Whether every row is held out in exactly one fold, and is a training row in all the others.
    is_partition: bool

    @abstractmethod
    def counts(self, fold: int, held_out: bool, numbers: Array, groups: Array | None) -> Array:
        """Return how often each of some rows occurs on one side of a fold.

        `numbers` holds the rows' increasing numbers, and `groups` their groups if they have any.
        """

    def restrict(self, fold: int, held_out: bool, part: Part[S]) -> Part[S]:
        """Return `part` with zero weight outside a fold's held-out rows, or its training rows."""
        counts = self.counts(fold, held_out, _row_numbers(part), part.groups)
        weights = counts.astype(np.float64) if part.weights is None else counts * part.weights
        return part._replace(weights=weights)

    def held_out_rows(self, part: Part[S]) -> list[Array]:
        """Return the rows of `part` that each fold holds out. The folds must be a partition."""
        numbers = _row_numbers(part)
        each = (self.counts(k, True, numbers, part.groups) for k in range(self.count))
        return list(map(np.flatnonzero, each))


def _row_numbers(part: Part[S]) -> Array:
    return np.arange(part.start, part.start + len(part.X))


class ShuffledFolds(Folds):
    """Folds that each take one of every `count` consecutive rows, in a pseudo-random rotation.

    So the folds are balanced, and a row's fold follows from its number, however the rows are split
    into parts.
    """

    is_partition = True

    def __init__(self, count: int, seed: int) -> None:
        self.count, self._seed = count, seed

    def _held_out(self, folds: Iterable[int], start: int, stop: int) -> Iterator[Array]:
        """Yield the held-out rows of each of `folds` in [start, stop), numbered from `start`."""
        k = self.count
        first = start // k
        mixed = np.arange(first, -(-stop // k), dtype=np.uint64) + np.uint64(self._seed << 32)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            mixed = (mixed + np.uint64(1)) * np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(29)
        rotations = (mixed >> np.uint64(1)).astype(np.int64) % k
        starts = np.arange(len(rotations)) * k + (first * k - start)
        for fold in folds:
            rows = starts + np.roll(np.arange(k), -fold).take(rotations)
            yield rows[slice(*rows.searchsorted([0, stop - start]))]

    def held_out_rows(self, part: Part[S]) -> list[Array]:
        return list(self._held_out(range(self.count), part.start, part.start + len(part.X)))

    def counts(self, fold: int, held_out: bool, numbers: Array, groups: Array | None) -> Array:
        start, stop = (int(numbers[0]), int(numbers[-1]) + 1) if len(numbers) else (0, 0)
        counts = np.full(stop - start, not held_out)
        counts[next(self._held_out([fold], start, stop))] = held_out
        return counts if len(counts) == len(numbers) else counts[numbers - start]


def _distinct_groups(part: Part[Any]) -> Array:
    return limited_union(_MOST_GROUPS, part.groups[part.each_weight() > 0])


class GroupFolds(Folds):
    """Folds that each hold out whole groups, about equally many, in a pseudo-random order."""

    is_partition = True

    def __init__(self, count: int, rows: Rows[Any], seed: int) -> None:
        union = partial(limited_union, _MOST_GROUPS)
        groups, self._seed = rows.reduce(_distinct_groups, union), seed + 1
        if len(groups) < 2:
            raise ValueError(
                "groups has only one group with any weight, so nothing shows how a model does on "
                "new groups. Give at least two, or leave out groups. With metadata routing, call "
                "set_fit_request(groups=False) to keep them from the model."
            )
        self.count, places = min(count, len(groups)), np.sort(uniform_hash(groups, self._seed))
        self._edges = places[np.arange(1, self.count) * len(places) // self.count]

    def counts(self, fold: int, held_out: bool, numbers: Array, groups: Array | None) -> Array:
        assert groups is not None
        folds = np.searchsorted(self._edges, uniform_hash(groups, self._seed), side="right")
        return np.asarray((folds == fold) == held_out)


class ListedFolds(Folds):
    """Folds that are given as pairs of training and held-out row numbers, which may repeat."""

    def __init__(self, pairs: Any, n_rows: int) -> None:
        self._pairs = [(_indices(train, n_rows), _indices(test, n_rows)) for train, test in pairs]
        self.count = len(self._pairs)
        if not self.count:
            raise ValueError("cv gave no splits. If it is a generator, it may be used up.")

        def covers_once(arrays: Any) -> bool:
            if sum(map(len, arrays)) != n_rows:
                return False
            return bool(np.bincount(np.concatenate(arrays), minlength=n_rows).all())

        self.is_partition = covers_once([test for _, test in self._pairs]) and all(
            map(covers_once, self._pairs)
        )

    def counts(self, fold: int, held_out: bool, numbers: Array, groups: Array | None) -> Array:
        train, test = self._pairs[fold]
        rows = test if held_out else train
        start, stop = (numbers[0], numbers[-1] + 1) if len(numbers) else (0, 0)
        first, last = np.searchsorted(rows, [start, stop])
        return np.asarray(
            np.bincount(rows[first:last] - start, None, stop - start)[numbers - start]
        )


def _indices(rows: Any, n_rows: int) -> Array:
    """Return the sorted, non-negative row numbers for a mask or index array that `cv` gave."""
    array = np.asarray(rows)
    if array.dtype == bool and array.shape == (n_rows,):
        return np.flatnonzero(array)
    if array.ndim != 1 or not len(array) or array.dtype.kind not in "iu":
        raise ValueError("cv must give pairs of non-empty arrays of row numbers.")
    if array.min() < -n_rows or array.max() >= n_rows:
        raise ValueError(f"cv names rows from {array.min()} to {array.max()}, but X has {n_rows}.")
    return np.sort(array.astype(np.intp) % n_rows)


def seed_from(random_state: Any) -> int:
    """Return an integer seed. None gives a fixed seed, so that a fit is the same on every run."""
    return 0 if random_state is None else int(check_random_state(random_state).randint(2**31 - 1))


def _splits(splitter: Any, rows: Rows[Any], X: Any, y: Any, groups: Any) -> Iterator[Any]:
    """Yield a splitter's splits of what `fit` was given."""
    y = vector_in_memory(rows, "y", y)
    more = () if groups is None else (vector_in_memory(rows, "groups", groups),)
    if type(splitter).__module__.startswith("sklearn."):
        # scikit-learn's splitters only count rows and classes, so they get stand-ins. They would
        # count a lazy table again for each fold, and refuse some labels that `fit` takes.
        X, y = np.broadcast_to(0.0, (len(np.asarray(y)), 1)), _as_plain_numbers(np.asarray(y))
    try:
        yield from splitter.split(table_for_splitter(rows, X), y, *more)
    except ValueError as error:
        if more or "groups" not in str(error):
            raise
        raise ValueError(
            f"{type(splitter).__name__} needs groups. Pass them to fit, as in "
            "fit(X, y, groups=groups)."
        ) from error


class _Pairs:
    """Pairs of row numbers that are drawn on first use, and are the same on every later use."""

    def __init__(self, pairs: Iterable[Any]) -> None:
        self._source = pairs

    @cached_property
    def _listed(self) -> list[Any]:
        return list(self._source)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._listed)


def _as_plain_numbers(y: Array) -> Array:
    """Return y as a flat array of numbers, in which labels that are not numbers become ranks.

    Of several targets, the first is taken.
    """
    flat = y.reshape(len(y), -1)[:, 0]
    if flat.dtype == object and not all(isinstance(label, str) for label in flat):
        flat = np.array(flat.tolist())
    return flat if flat.dtype.kind in "biuf" else np.unique(flat, return_inverse=True)[1]


def bind_splitter(cv: Any, rows: Rows[Any], X: Any, y: Any, groups: Any) -> Any:
    """Return `cv` as `make_folds` takes it: a splitter becomes its splits of the arguments.

    `rows` are those that were opened from the other arguments.
    """
    if isinstance(cv, Integral | str | bytes):
        return cv
    return _Pairs(_splits(cv, rows, X, y, groups) if hasattr(cv, "split") else cv)


def make_folds(cv: Any, rows: Rows[Any], has_groups: bool, seed: int) -> Folds:
    """Return the folds for `cv`, which is a number of folds or yields pairs of row numbers."""
    if isinstance(cv, Integral) and has_groups:
        return GroupFolds(int(cv), rows, seed)
    if isinstance(cv, Integral):
        return ShuffledFolds(max(min(int(cv), rows.n_rows), 2), seed)
    if isinstance(cv, str | bytes):
        raise ValueError(f"cv must be an integer, a splitter or a list of index pairs, got {cv!r}.")
    return ListedFolds(cv, rows.n_rows)
