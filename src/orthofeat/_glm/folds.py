"""Cross-validation folds, expressed as the number of times that each row of a part counts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any, TypeVar

import numpy as np
from sklearn.utils import check_random_state

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, Rows, Sliceable
from orthofeat._data.sources import target_in_memory, with_known_length

S = TypeVar("S", bound=Sliceable)


class Folds(ABC):
    """The base class of ways to split the rows into training and held-out rows, several times."""

    count: int  # the number of folds
    # Whether every row is held out in exactly one fold, and is a training row in all the others.
    is_partition: bool

    @abstractmethod
    def _counts(self, fold: int, held_out: bool, start: int, stop: int) -> Array:
        """Return how often each row from `start` to `stop` occurs on one side of a fold."""

    def restrict(self, fold: int, held_out: bool, part: Part[S]) -> Part[S]:
        """Return `part` with zero weight outside a fold's held-out rows, or its training rows."""
        counts = self._counts(fold, held_out, part.start, part.start + len(part.X))
        weights = counts.astype(np.float64) if part.weights is None else counts * part.weights
        return part._replace(weights=weights)

    def held_out_rows(self, start: int, stop: int) -> list[Array]:
        """Return each fold's held-out rows from `start` to `stop`, numbered from `start`.

        The folds must be a partition.
        """
        return [np.flatnonzero(self._counts(k, True, start, stop)) for k in range(self.count)]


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

    def held_out_rows(self, start: int, stop: int) -> list[Array]:
        return list(self._held_out(range(self.count), start, stop))

    def _counts(self, fold: int, held_out: bool, start: int, stop: int) -> Array:
        counts = np.full(stop - start, not held_out)
        counts[next(self._held_out([fold], start, stop))] = held_out
        return counts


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

    def _counts(self, fold: int, held_out: bool, start: int, stop: int) -> Array:
        train, test = self._pairs[fold]
        rows = test if held_out else train
        first, last = np.searchsorted(rows, [start, stop])
        return np.bincount(rows[first:last] - start, minlength=stop - start)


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


class _Splits:
    """A splitter's splits of the X and y that `fit` was given, computed when they are iterated."""

    def __init__(self, splitter: Any, X: Any, y: Any) -> None:
        self._splitter, self._X, self._y = splitter, X, y

    def __iter__(self) -> Iterator[Any]:
        X, y = self._X, target_in_memory(self._X, self._y)
        if type(self._splitter).__module__.startswith("sklearn."):
            # scikit-learn's splitters only count rows and classes, so they get stand-ins. They
            # would count a lazy table again for each fold, and refuse some labels that `fit` takes.
            X, y = np.broadcast_to(0.0, (len(np.asarray(y)), 1)), _as_plain_numbers(y)
        try:
            yield from self._splitter.split(with_known_length(X), y)
        except ValueError as error:
            if "groups" not in str(error):
                raise
            raise ValueError(
                f"{type(self._splitter).__name__} needs groups, which fit does not take. Pass its "
                "splits instead: cv=list(splitter.split(X, y, groups))."
            ) from error


def _as_plain_numbers(y: Any) -> Array:
    """Return y as a flat array of numbers, in which labels that are not numbers become ranks."""
    flat = np.ravel(np.asarray(y))
    if flat.dtype == object and not all(isinstance(label, str) for label in flat):
        flat = np.array(flat.tolist())
    return flat if flat.dtype.kind in "biuf" else np.unique(flat, return_inverse=True)[1]


def bind_splitter(cv: Any, X: Any, y: Any) -> Any:
    """Return `cv` as `make_folds` takes it: a splitter becomes its splits of `X` and `y`."""
    is_splitter = hasattr(cv, "split") and not isinstance(cv, str | bytes)
    return _Splits(cv, X, y) if is_splitter else cv


def make_folds(cv: Any, rows: Rows[Any], seed: int) -> Folds:
    """Return the folds for `cv`, which is a number of folds or yields pairs of row numbers."""
    if isinstance(cv, Integral):
        return ShuffledFolds(max(min(int(cv), rows.n_rows), 2), seed)
    if isinstance(cv, str | bytes):
        raise ValueError(f"cv must be an integer, a splitter or a list of index pairs, got {cv!r}.")
    return ListedFolds(cv, rows.n_rows)
