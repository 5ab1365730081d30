"""Rows whose weight dwarfs that of all others.

Such a row would own the columns' mappings and the estimate of the noise, and would bend the whole
model towards its own error. So the search caps its weight. The final fit has the true weights, and
a lookup with an entry for each of these rows takes up the rest of their pull.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.lookup_axes import MOST_COMBINATIONS, NO_KEY, Axis, combination_numbers
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_LOOKUP_COLUMNS
from orthofeat._data.rows import Part, Rows, select_rows, stacked
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._glm.problem import linear_predictor
from orthofeat._search.entries import Effects
from orthofeat._search.proposers.lookups import key_columns
from orthofeat._search.state import Fit

_LEAST_CAP = 10  # as a multiple of the mean weight


class _Weights(NamedTuple):
    """The positive weights of one class."""

    largest: Array  # in decreasing order
    rest: float  # the sum of all others
    n_rest: int

    def merged(self, other: "_Weights", count: int) -> "_Weights":
        weights = np.sort(np.append(self.largest, other.largest))[::-1]
        rest = self.rest + other.rest + weights[count:].sum()
        return _Weights(weights[:count], rest, self.n_rest + other.n_rest + len(weights[count:]))

    def cap(self, factor: float) -> float:
        """`factor` times the mean of the weights that are not capped; infinite if none is."""
        below = np.append(np.cumsum(self.largest[::-1])[::-1], 0)[1:] + self.rest
        counts = np.arange(len(below))[::-1] + self.n_rest
        caps = factor * below / np.maximum(counts, 1)
        exceeded = np.flatnonzero((self.largest > caps) & (counts > np.arange(len(below))))
        return float(caps[exceeded[-1]]) if len(exceeded) else np.inf


def _classes(n_classes: int, part: Part[Any]) -> Array:
    return np.asarray(part.y) if n_classes > 1 else np.zeros(len(part.y), np.intp)


def _tally(n_classes: int, count: int, part: Part[Any]) -> list[_Weights]:
    weights, classes, nothing = (
        part.each_weight(),
        _classes(n_classes, part),
        _Weights(np.empty(0), 0, 0),
    )
    each = (weights[(classes == k) & (weights > 0)] for k in range(n_classes))
    return [nothing.merged(_Weights(some, 0, 0), count) for some in each]


def _merge(count: int, first: list[_Weights], second: list[_Weights]) -> list[_Weights]:
    return [a.merged(b, count) for a, b in zip(first, second, strict=True)]


def weight_caps(rows: Rows[Any], n_classes: int) -> Array:
    """For each class, or for all rows of a regression, the most weight that a row may have.

    It is the mean of the other weights times the root of the rows, as in truncated importance
    sampling (Ionides 2008).
    """
    if not rows.weighted:
        return np.full(n_classes, np.inf)
    count = math.isqrt(rows.n_rows)
    each = rows.without_inputs().reduce(partial(_tally, n_classes, count), partial(_merge, count))
    return np.array([weights.cap(max(count, _LEAST_CAP)) for weights in each])


def with_caps(caps: Array, part: Part[Any]) -> Part[Any]:
    return part._replace(weights=np.minimum(part.each_weight(), caps[_classes(len(caps), part)]))


def _over_caps(caps: Array, part: Part[Table]) -> list[Part[Table]]:
    return [select_rows(part, np.flatnonzero(part.each_weight() > caps[_classes(len(caps), part)]))]


def _axes_for(fit: Fit, table: Table) -> list[Axis]:
    """The keys that best set the rows of `table` apart from others, within the constraints."""
    sample, axes = fit.sample, list[Axis]()
    columns = [j for j in key_columns(fit) if j < sample.table.index.n_inputs]
    for j in sorted(columns, key=lambda j: -len(sample.ranked(j).distinct)):
        values, labels = table.column(j).astype(np.float64), sample.columns[j].labels
        if labels is None:
            axis = Axis.of_values(j, sample.columns[j], np.unique(values[values == values]))
        else:
            axis = Axis.of_labels(j, np.arange(len(labels)))
        more = [*axes, axis]
        if (
            len(more) <= MAX_LOOKUP_COLUMNS
            and (axis.keys_of(values) != NO_KEY).all()
            and sample.permits([each.source for each in more])
            and math.prod(each.size for each in more) <= MOST_COMBINATIONS
        ):
            axes = more
    return axes


def effects_of_heavy_rows(
    fit: Fit, rows: Rows[Table], caps: Array, plan: Plan, coef: Array
) -> Sequence[Effects]:
    """The lookup, if any, under which the true weights pull at a model as the capped ones did."""
    part = stacked(rows.reduce(partial(_over_caps, caps), operator.add))
    axes, loss, weights = _axes_for(fit, part.X), fit.loss, part.each_weight()[:, None]
    if not axes:
        return []
    keys = [axis.keys_of(part.X.column(axis.source).astype(np.float64)) for axis in axes]
    numbers, entries = np.unique(
        combination_numbers(axes, np.column_stack(keys)), return_inverse=True
    )
    eta = linear_predictor(FeatureMatrix(plan, part.X), coef)
    pulls = np.zeros((len(numbers), loss.n_outputs))
    np.add.at(
        pulls, entries, loss.evaluate(eta, part.y)[1] * with_caps(caps, part).each_weight()[:, None]
    )
    values = np.zeros_like(pulls)
    for _ in range(100):  # Newton's method
        slopes, curvatures = -pulls, np.zeros_like(pulls)
        np.add.at(slopes, entries, loss.evaluate(eta + values[entries], part.y)[1] * weights)
        np.add.at(curvatures, entries, loss.curvature(eta + values[entries]) * weights)
        step = slopes / (curvatures * min(loss.n_outputs, 2) + 1e-300)
        values -= step.clip(-loss.longest_step, loss.longest_step)
    if loss.n_outputs > 1:
        values -= values.mean(axis=1, keepdims=True)
    # At an optimum, a ridge's work on the effects equals that of the pulls.
    work, size = -float(np.vdot(pulls, values)), float(np.vdot(values, values))
    return [Effects(axes, numbers, values, curvatures, work / size)] if work > 0 else []
