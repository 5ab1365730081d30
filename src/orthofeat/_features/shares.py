"""A weighted sum of features, split into the shares of columns and of sets of columns.

A lookup counts as the columns of its keys, and a column derived from one input as that input. One
that sums the scores of several would hide their effects. So the straight part of its curve, a slope
times that sum, is handed back to the inputs, each by its own score, and it keeps only its bend.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from orthofeat._columns.outputs import BIAS, LINEAR
from orthofeat._core.arrays import Array
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._features.terms import NO_COLUMN, concatenate_terms, make_terms


class ModelTerm(NamedTuple):
    """All outputs of one column by itself, or of one set of interacting columns."""

    name: str
    columns: tuple[int, ...]
    outputs: Array  # of `Shares.plan`


class _Sum(NamedTuple):
    """A column that is derived from several inputs."""

    own: Array  # its own outputs
    added: slice  # those for its value and then its scores


def _unique(names: Iterable[str]) -> list[str]:
    """A name that comes again gets a number, as in "a:b (2)"."""
    names = list(names)
    taken, seen = set(names), set()
    for k, name in enumerate(names):
        if name in seen:
            options = (f"{name} ({number})" for number in itertools.count(2))
            names[k] = next(option for option in options if option not in taken)
            taken.add(names[k])
        seen.add(name)
    return names


def factors_of(plan: Plan) -> list[tuple[int, ...]]:
    """For each output, the columns that it counts as made of, in increasing order."""
    owners: dict[int, tuple[int, ...]] = {NO_COLUMN: ()}
    for j, column in enumerate(plan.columns):
        is_sum = len(column.summed_curves) > 1
        owners[j] = (j,) if is_sum else plan.index.loaded(j)
    rows = plan.terms.columns.tolist()
    return [tuple(sorted({owner for j in row for owner in owners[j]})) for row in rows]


class Shares:
    """`plan` has the features, the values and scores of sums, and a constant for each term."""

    def __init__(self, plan: Plan) -> None:
        index, terms, self.n_features = plan.index, plan.terms, plan.size
        pieces, self._sums, factors = [terms], {}, factors_of(plan)
        is_single = terms.n_factors == 1
        for j in filter(index.is_derived, range(len(plan.columns))):
            sources, own = index.sources(j), np.flatnonzero(is_single & (terms.columns[:, 0] == j))
            if len(plan.columns[j].summed_curves) > 1 and len(own):
                first = len(factors)
                self._sums[j] = _Sum(own, slice(first, first + len(sources) + 1))
                pieces.append(make_terms(LINEAR, j, np.arange(len(sources) + 1), 1.0))
                factors += [(k,) for k in (j, *sources)]
        sets = sorted(set(factors) - {()}, key=lambda columns: (len(columns), columns))
        numbers = {columns: number for number, columns in enumerate(sets)}
        groups = np.array([numbers.get(columns, -1) for columns in factors], np.intp)
        self._constants = np.flatnonzero(groups < 0)
        self._groups = np.append(np.maximum(groups, 0), np.arange(len(sets)))
        self.n_varying = len(groups)

        order = np.argsort(groups, kind="stable")
        outputs = np.split(order, np.searchsorted(groups[order], np.arange(len(sets))))[1:]
        names = _unique(":".join(plan.names[j] for j in columns) for columns in sets)
        self.terms = list(map(ModelTerm, names, sets, outputs))
        pieces.append(make_terms(BIAS, NO_COLUMN, np.arange(len(sets)), 1.0))
        self.plan = plan.with_terms(concatenate_terms(pieces))

    def slopes(self, table: Table, weights: Array) -> dict[int, Array]:
        """For each sum, the slopes of its own outputs against its value, on these rows."""
        slopes, matrix = {}, FeatureMatrix(self.plan, table)
        for j, (own, added) in self._sums.items():
            gram = matrix.take_columns(np.append(own, added.start)).dense_gram(weights, [1.0])
            spreads = gram[-2, :-1] - gram[-1, :-1] * gram[-1, -2] / (gram[-1, -1] or 1)
            is_flat = spreads[-1] <= 1e-10 * gram[-2, -2]
            slopes[j] = spreads[:-1] / (np.inf if is_flat else spreads[-1])
        return slopes

    def expand(self, coef: Array, slopes: Mapping[int, Array]) -> Array:
        """From the features' weights to those of `plan`, with none for any constant."""
        weights = np.zeros((self.plan.size, coef.shape[1]))
        weights[: len(coef)] = coef
        weights[self._constants] = 0
        for j, slope in slopes.items():
            own, added = self._sums[j]
            weights[added] = slope @ coef[own]
            weights[added.start] *= -1
        return weights

    def centre(self, weights: Array, means: Array) -> Array:
        """Give each term's constant the weight that cancels its mean; return the sum of those."""
        count, centres = self.n_varying, weights[self.n_varying :]
        if self.terms:
            np.subtract.at(centres, self._groups[:count], means[:, None] * weights[:count])
        return np.asarray(-centres.sum(axis=0))

    def constant(self, coef: Array) -> Array:
        """What the features' own constant adds to every row."""
        return np.asarray(self.plan.terms.scales[self._constants] @ coef[self._constants])

    def compute(self, weights: Array, read: Callable[[Plan], Table]) -> Array:
        """With the axes row, term and column of weights. `read` gives a plan its table."""
        plan, groups, used = self.plan, self._groups, np.asarray(weights.any(axis=1))
        if not used.all():
            plan, outputs = plan.pruned(used)
            weights, groups = weights[outputs], groups[outputs]
        table = read(plan)
        if not plan.size:
            return np.zeros((len(table), len(self.terms), weights.shape[1]))
        return FeatureMatrix(plan, table).grouped_dot(weights, groups, len(self.terms))

    def inputs_of(self, term: ModelTerm) -> Array:
        """How much of it each input accounts for: its columns alike, and in a sum by its score."""
        index = self.plan.index
        parts = np.zeros(index.n_inputs)
        for j in term.columns:
            column, sizes = self.plan.columns[j], np.ones(1)
            if column.summed_curves:
                sizes = np.array([curve.values.std() for curve in column.summed_curves]) + 1e-300
            parts[list(index.sources(j))] += sizes / sizes.sum() / len(term.columns)
        return parts


_made: WeakKeyDictionary[Plan, Shares] = WeakKeyDictionary()


def shares_of(plan: Plan) -> Shares:
    if plan not in _made:
        _made[plan] = Shares(plan)
    return _made[plan]
