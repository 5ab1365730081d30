"""Sets of interaction terms. A term is a product of polynomials of two or more columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from orthofeat._columns.specs import check_penalty
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_DEGREE, MAX_TERMS, check_degree, too_many_terms
from orthofeat._core.public import public
from orthofeat._data.names import ColumnIndex


class Interaction(ABC):
    """A set of interaction terms, as one entry of the parameter `interactions` describes it.

    In the methods, `caps` holds the highest degree that each column can have, such as its number of
    categories minus one.
    """

    penalty: float

    @abstractmethod
    def _degrees(self, index: ColumnIndex) -> dict[int, int]:
        """Return the highest degree that the terms ask of each column."""

    @abstractmethod
    def _count(self, index: ColumnIndex) -> int:
        """Return the number of terms if no column has a cap."""

    @abstractmethod
    def _fewest(self, index: ColumnIndex, caps: Array) -> int:
        """Return a lower bound on the number of terms, which is exact if no cap is reached."""

    @abstractmethod
    def _terms(self, index: ColumnIndex, caps: Array) -> Iterator[tuple[Array, Array]]:
        """Yield batches of terms, as matrices of columns and degrees with a row for each term."""


@public
@dataclass(frozen=True)
class Tensor(Interaction):
    """All products of the given columns' polynomials, each of degree 1 or more.

    Parameters
    ----------
    columns : sequence of str, int or tuple
        The names or positions of two or more columns. Every term has one factor from each. A pair
        such as ``("time", "day")`` is a cycle of a date, and ``("age", "missing")`` is the
        indicator of a column's missing values.
    degree : int or sequence of int
        The highest degree, either one for all columns or one for each. For a periodic column it is
        the number of harmonics.
    penalty : float, default=1.0
        The terms are scaled by ``penalty ** -0.5``, so that a ridge penalises them that much more.

    Examples
    --------
    >>> from orthofeat import OrthogonalFeatures, Tensor
    >>> features = OrthogonalFeatures(1, interactions=[Tensor([0, 1], (1, 2))])
    >>> features.fit([[0, 5], [1, 7]]).get_feature_names_out().tolist()
    ['P1(x0)', 'P1(x1)', 'P1(x0) P1(x1)', 'P1(x0) P2(x1)']
    """

    columns: Sequence[str | int | tuple[str | int, str]]
    degree: int | Sequence[int]
    penalty: float = 1.0

    def __post_init__(self) -> None:
        if isinstance(self.columns, str | Integral) or len(self.columns) < 2:
            raise ValueError(f"Tensor needs a list of two or more columns, got {self.columns!r}.")
        object.__setattr__(self, "columns", tuple(self.columns))
        if np.ndim(self.degree):
            object.__setattr__(self, "degree", tuple(self.degree))  # type: ignore[arg-type]
        if len(self._each_degree()) != len(self.columns):
            raise ValueError(f"Tensor has {len(self.columns)} columns, but degree={self.degree}.")
        check_penalty(self.penalty)

    def _each_degree(self) -> list[int]:
        """Return the validated highest degree of each column."""
        each = self.degree if isinstance(self.degree, tuple) else [self.degree] * len(self.columns)
        return [check_degree(degree) for degree in each]

    def _degrees(self, index: ColumnIndex) -> dict[int, int]:
        return dict(zip(index.find_all(self.columns, "Tensor"), self._each_degree(), strict=True))

    def _count(self, index: ColumnIndex) -> int:
        return math.prod(self._each_degree())

    def _fewest(self, index: ColumnIndex, caps: Array) -> int:
        return math.prod(min(degree, int(caps[j])) for j, degree in self._degrees(index).items())

    def _terms(self, index: ColumnIndex, caps: Array) -> Iterator[tuple[Array, Array]]:
        asked = self._degrees(index)
        shape = [min(degree, int(caps[j])) for j, degree in asked.items()]
        count = math.prod(shape)
        degrees, rest = np.empty((count, len(shape)), np.int32), np.arange(count)
        for k in reversed(range(len(shape) if count else 0)):
            rest, degrees[:, k] = np.divmod(rest, shape[k])
        yield np.broadcast_to(list(asked), degrees.shape), degrees + 1


class _Budgeted(Interaction):
    """The products of any columns whose degrees fit within a budget.

    Each factor in turn uses up some of the budget, by a rule that the subclass defines.
    """

    max_columns: int

    @property
    @abstractmethod
    def _budget(self) -> int:
        """The validated budget of a term before any factor is chosen."""

    @abstractmethod
    def _max_next_degree(self, budget: Any) -> Any:
        """Return the highest degree that the next factor can have within `budget`."""

    @abstractmethod
    def _budget_after(self, budget: Any, degree: Any) -> Any:
        """Return what is left of `budget` after a factor of this degree."""

    @abstractmethod
    def _terms_per_choice(self, n_factors: int) -> int:
        """Return the number of terms for one choice of `n_factors` columns without caps."""

    @abstractmethod
    def _common_degree(self, n_factors: int) -> int:
        """Return a degree that all `n_factors` factors of a term can have at once."""

    def __post_init__(self) -> None:
        _ = self._budget  # reading the property validates it
        if check_degree(self.max_columns, "max_columns") < 2:
            raise ValueError(f"max_columns must be 2 or more, got {self.max_columns}.")
        check_penalty(self.penalty)

    def _degrees(self, index: ColumnIndex) -> dict[int, int]:
        highest = max(self._max_next_degree(self._budget_after(self._budget, 1)), 0)
        return {j: highest for j in range(len(index.names)) if not index.is_gap_indicator(j)}

    def _usable(self, index: ColumnIndex, caps: Array) -> Array:
        """Return the columns that can be factors: not gap indicators, and with a cap above 0."""
        return np.array([j for j in self._degrees(index) if caps[j]], np.int32)

    def _count(self, index: ColumnIndex) -> int:
        return self._fewest(index, np.full(len(index.names), MAX_DEGREE))

    def _fewest(self, index: ColumnIndex, caps: Array) -> int:
        caps = caps[self._usable(index, caps)]

        def choices(degree: int, n_factors: int) -> int:
            """Return the number of ways to choose `n_factors` columns that all reach `degree`."""
            return math.comb(int(np.count_nonzero(caps >= degree)), n_factors)

        budget, total = self._budget, 0
        for k in range(2, min(int(self.max_columns), len(caps)) + 1):
            budget, per_choice = self._budget_after(budget, 1), self._terms_per_choice(k)
            if not per_choice or total > 10**100:
                break
            uncapped = choices(self._max_next_degree(budget), k) * per_choice
            common_degrees = np.unique(np.minimum(caps, self._common_degree(k))).tolist()
            total += max(uncapped, *(choices(d, k) * d**k for d in common_degrees))
        return total

    def _terms(self, index: ColumnIndex, caps: Array) -> Iterator[tuple[Array, Array]]:
        usable = self._usable(index, caps)
        columns = degrees = np.empty((1, 0), np.int32)  # `columns` holds indices into `usable`
        budget, total = np.array([self._budget]), 0

        def expand(repeats: Array) -> tuple[Array, Array]:
            """Repeat row i ``repeats[i]`` times; return each copy's row and its number from 0."""
            if total + repeats.sum() > MAX_TERMS:
                raise too_many_terms(self._count(index), self, at_most=True)
            rows = np.repeat(np.arange(len(repeats)), repeats)
            return rows, np.arange(len(rows)) - (np.cumsum(repeats) - repeats)[rows]

        for n_factors in range(1, min(int(self.max_columns), len(usable)) + 1):
            first = columns[:, -1] + 1 if n_factors > 1 else np.zeros(1, np.int32)
            max_next = self._max_next_degree(budget)
            rows, offset = expand(np.where(max_next > 0, len(usable) - first, 0))
            column = first[rows] + offset
            pairs, offset = expand(np.minimum(max_next[rows], caps[usable[column]]))
            rows = rows[pairs]
            if not len(rows):
                return
            columns = np.column_stack([columns[rows], column[pairs].astype(np.int32)])
            degrees = np.column_stack([degrees[rows], offset.astype(np.int32) + 1])
            budget = self._budget_after(budget[rows], offset + 1)
            if n_factors > 1:
                total += len(rows)
                order = np.lexsort(columns.T[::-1])  # stable, so degrees stay in order
                yield usable[columns[order]], degrees[order]


def _quotients(number: int) -> Array:
    """Return the distinct values of ``number // k`` for k from 1 to `number`, sorted."""
    small = np.arange(1, math.isqrt(number) + 1)
    large = number // small[::-1]
    return np.append(small, large[large > len(small)])


@lru_cache(64)
def _factorisations(limit: int) -> list[int]:
    """Return a list whose entry k counts the k-tuples of integers >= 2 with product <= `limit`."""
    limits = _quotients(limit)
    counts = np.ones((len(limits), limit.bit_length()), np.int64)
    for row, each in zip(counts, limits.tolist(), strict=True):
        # All values of a tuple's first factor above one quotient, up to the next quotient, leave
        # the same limit for the other factors. So they are counted together.
        factors = _quotients(each)
        row[1:] = np.diff(factors) @ counts[limits.searchsorted(each // factors[1:]), :-1]
    return counts[-1].tolist() if limit else []


@public
@dataclass(frozen=True)
class Hyperbolic(_Budgeted):
    """Interaction terms whose degrees, each plus one, have a product of at most `limit`.

    This favours a high degree in one factor over high degrees in all.

    Parameters
    ----------
    limit : int
        The largest allowed product of (degree + 1) over the factors of a term.
    max_columns : int, default=2
        The maximum number of factors in a term. Every term has at least two.
    penalty : float, default=1.0
        The terms are scaled by ``penalty ** -0.5``, so that a ridge penalises them that much more.

    Examples
    --------
    >>> from orthofeat import Hyperbolic, OrthogonalFeatures
    >>> features = OrthogonalFeatures(0, interactions=[Hyperbolic(6)])
    >>> features.fit([[0, 5], [1, 7]]).degrees_.tolist()
    [[1, 1], [1, 2], [2, 1]]
    """

    limit: int
    max_columns: int = 2
    penalty: float = 1.0

    @property
    def _budget(self) -> int:
        return check_degree(self.limit, "limit")

    def _max_next_degree(self, budget: Any) -> Any:
        return budget - 1

    def _budget_after(self, budget: Any, degree: Any) -> Any:
        return budget // (degree + 1)

    def _terms_per_choice(self, n_factors: int) -> int:
        counts = _factorisations(self._budget)
        return counts[n_factors] if n_factors < len(counts) else 0

    def _common_degree(self, n_factors: int) -> int:
        return max(int(self._budget ** (1 / n_factors)) - 1, 1)


@public
@dataclass(frozen=True)
class TotalDegree(_Budgeted):
    """Interaction terms whose degrees have a sum of at most `degree`.

    Parameters
    ----------
    degree : int
        The largest allowed sum of the degrees of a term's factors.
    max_columns : int, default=2
        The maximum number of factors in a term. Every term has at least two.
    penalty : float, default=1.0
        The terms are scaled by ``penalty ** -0.5``, so that a ridge penalises them that much more.

    Examples
    --------
    >>> from orthofeat import OrthogonalFeatures, TotalDegree
    >>> features = OrthogonalFeatures(0, interactions=[TotalDegree(3, max_columns=3)])
    >>> features.fit([[0, 5, 2], [1, 7, 3]]).n_output_features_
    10
    """

    degree: int
    max_columns: int = 2
    penalty: float = 1.0

    @property
    def _budget(self) -> int:
        return check_degree(self.degree)

    def _max_next_degree(self, budget: Any) -> Any:
        return budget

    def _budget_after(self, budget: Any, degree: Any) -> Any:
        return budget - degree

    def _terms_per_choice(self, n_factors: int) -> int:
        return math.comb(self._budget, n_factors)

    def _common_degree(self, n_factors: int) -> int:
        return self._budget // n_factors


def check_interactions(interactions: Any) -> list[Interaction]:
    """Validate the parameter `interactions`, and return it as a list."""
    if isinstance(interactions, Interaction):
        return [interactions]
    entries = [] if interactions is None else interactions
    if not isinstance(entries, list | tuple) or not all(
        isinstance(entry, Interaction) for entry in entries
    ):
        raise ValueError(
            "interactions must be a list of Tensor, Hyperbolic and TotalDegree, "
            f"got {interactions!r}."
        )
    return list(entries)
