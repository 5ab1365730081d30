"""Splits a weighted sum of features into the contributions of columns and of sets of columns.

A lookup counts as the columns of its keys, and a column derived from one input counts as that
input. A derived column that adds up the scores of several inputs, here called a sum, would hide
their effects. So the linear part of its curve, which is a slope times the sum, is credited to the
inputs, each by its own score. The sum keeps only the nonlinear remainder.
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
    outputs: Array  # the numbers of the term's outputs in `Decomposition.plan`


class _Sum(NamedTuple):
    """The outputs in `Decomposition.plan` of a derived column that has several inputs."""

    own: Array  # the column's own outputs among the features
    added: slice  # the extra outputs: the value of the sum, and then each input's score


def _distinct_names(names: Iterable[str]) -> list[str]:
    """Make the names distinct by numbering each repeat, as in "a:b (2)"."""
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
    """Return, for each output, the columns that it is attributed to, in increasing order."""
    owners: dict[int, tuple[int, ...]] = {NO_COLUMN: ()}
    for j, column in enumerate(plan.columns):
        is_sum = len(column.summed_curves) > 1
        owners[j] = (j,) if is_sum else plan.index.loaded(j)
    rows = plan.terms.columns.tolist()
    return [tuple(sorted({owner for j in row for owner in owners[j]})) for row in rows]


class Decomposition:
    """The decomposition of a plan's weighted sum into model terms.

    `plan` extends the original plan. Its outputs are the `n_features` features, then the value and
    the scores of each sum, and from `n_varying` on a constant for each model term, which centres
    that term. Except in `slopes`, `weights` are coefficients of these outputs, with a column for
    each output of the loss.
    """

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
        names = _distinct_names(":".join(plan.names[j] for j in columns) for columns in sets)
        self.terms = list(map(ModelTerm, names, sets, outputs))
        pieces.append(make_terms(BIAS, NO_COLUMN, np.arange(len(sets)), 1.0))
        self.plan = plan.with_terms(concatenate_terms(pieces))

    def slopes(self, table: Table, weights: Array) -> dict[int, Array]:
        """Return, for each sum, the least-squares slopes of its own outputs against its value.

        The slopes are fitted to the rows of `table` with these row weights. They are 0 if the sum
        is constant.
        """
        slopes, matrix = {}, FeatureMatrix(self.plan, table)
        for j, (own, added) in self._sums.items():
            gram = matrix.take_columns(np.append(own, added.start)).dense_gram(weights, [1.0])
            covariances = gram[-2, :-1] - gram[-1, :-1] * gram[-1, -2] / (gram[-1, -1] or 1)
            is_flat = covariances[-1] <= 1e-10 * gram[-2, -2]
            slopes[j] = covariances[:-1] / (np.inf if is_flat else covariances[-1])
        return slopes

    def expand(self, coef: Array, slopes: Mapping[int, Array]) -> Array:
        """Convert the features' coefficients to those of `plan`, with zero for every constant.

        The linear part of each sum's curve moves from the sum to its inputs' scores.
        """
        weights = np.zeros((self.plan.size, coef.shape[1]))
        weights[: len(coef)] = coef
        weights[self._constants] = 0
        for j, slope in slopes.items():
            own, added = self._sums[j]
            weights[added] = slope @ coef[own]
            weights[added.start] *= -1
        return weights

    def centre(self, weights: Array, means: Array) -> Array:
        """Set each model term's constant in `weights` so that the term has mean zero.

        `means` holds the mean of each of the first `n_varying` outputs. Return the total of the
        terms' means that was removed, which belongs in the baseline.
        """
        count, centres = self.n_varying, weights[self.n_varying :]
        if self.terms:
            np.subtract.at(centres, self._groups[:count], means[:, None] * weights[:count])
        return np.asarray(-centres.sum(axis=0))

    def constant(self, coef: Array) -> Array:
        """Return what the features' bias output, if there is one, adds to every row."""
        return np.asarray(self.plan.terms.scales[self._constants] @ coef[self._constants])

    def compute(self, weights: Array, read: Callable[[Plan], Table]) -> Array:
        """Return the contributions, with the shape (rows, model terms, columns of `weights`).

        `read` returns the encoded table for a plan. It may be given a pruned plan.
        """
        plan, groups, used = self.plan, self._groups, np.asarray(weights.any(axis=1))
        if not used.all():
            plan, outputs = plan.pruned(used)
            weights, groups = weights[outputs], groups[outputs]
        table = read(plan)
        if not plan.size:
            return np.zeros((len(table), len(self.terms), weights.shape[1]))
        return FeatureMatrix(plan, table).grouped_dot(weights, groups, len(self.terms))

    def inputs_of(self, term: ModelTerm) -> Array:
        """Return the fraction of a model term that is attributed to each input.

        The term's columns count equally. Within a sum, each input counts in proportion to the
        standard deviation of its scores.
        """
        index = self.plan.index
        fractions = np.zeros(index.n_inputs)
        for j in term.columns:
            column, sizes = self.plan.columns[j], np.ones(1)
            if column.summed_curves:
                sizes = np.array([curve.values.std() for curve in column.summed_curves]) + 1e-300
            fractions[list(index.sources(j))] += sizes / sizes.sum() / len(term.columns)
        return fractions


_shares_by_plan: WeakKeyDictionary[Plan, Decomposition] = WeakKeyDictionary()


def decomposition_of(plan: Plan) -> Decomposition:
    """Return the `Decomposition` of a plan, which is cached for as long as the plan lives."""
    if plan not in _shares_by_plan:
        _shares_by_plan[plan] = Decomposition(plan)
    return _shares_by_plan[plan]
