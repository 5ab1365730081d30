"""The handling of heavy rows, whose weights dwarf those of all other rows.

A heavy row would dominate the columns' mappings and the estimate of the noise, and would bend the
whole model towards its own error. So the search caps its weight. The final fit uses the true
weights, and a lookup with an entry for each heavy row absorbs the extra gradient that they cause.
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

# A cap is at least this multiple of the mean weight, so that small tables keep their weights.
_LEAST_CAP = 10


class _Weights(NamedTuple):
    """A summary of the positive row weights of one class: the largest ones, and the others' sum."""

    largest: Array  # the largest weights, in decreasing order
    rest: float  # the sum of the other weights
    n_rest: int  # the number of the other weights

    def merged(self, other: "_Weights", count: int) -> "_Weights":
        """Return the summary of both sets of weights, which lists the `count` largest."""
        weights = np.sort(np.append(self.largest, other.largest))[::-1]
        rest = self.rest + other.rest + weights[count:].sum()
        return _Weights(weights[:count], rest, self.n_rest + other.n_rest + len(weights[count:]))

    def cap(self, factor: float) -> float:
        """Return `factor` times the mean of the uncapped weights, or infinity if none is capped."""
        below = np.append(np.cumsum(self.largest[::-1])[::-1], 0)[1:] + self.rest
        counts = np.arange(len(below))[::-1] + self.n_rest
        caps = factor * below / np.maximum(counts, 1)
        exceeded = np.flatnonzero((self.largest > caps) & (counts > np.arange(len(below))))
        return float(caps[exceeded[-1]]) if len(exceeded) else np.inf


def _classes(n_classes: int, part: Part[Any]) -> Array:
    """Return each row's class, which is 0 for every row of a regression."""
    return np.asarray(part.y) if n_classes > 1 else np.zeros(len(part.y), np.intp)


def _tally(n_classes: int, count: int, part: Part[Any]) -> list[_Weights]:
    """Summarise the weights of each class in one part, listing the `count` largest."""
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
    """Return the largest weight that a row may have, for each class or for a whole regression.

    The cap is the mean of the uncapped weights times the square root of the number of rows, as in
    truncated importance sampling (Ionides 2008). It is infinite if no row exceeds it.
    """
    if not rows.weighted:
        return np.full(n_classes, np.inf)
    count = math.isqrt(rows.n_rows)
    each = rows.without_inputs().reduce(partial(_tally, n_classes, count), partial(_merge, count))
    return np.array([weights.cap(max(count, _LEAST_CAP)) for weights in each])


def with_caps(caps: Array, part: Part[Any]) -> Part[Any]:
    """Return the part with each row's weight limited to the cap of its class."""
    return part._replace(weights=np.minimum(part.each_weight(), caps[_classes(len(caps), part)]))


def _over_caps(caps: Array, part: Part[Table]) -> list[Part[Table]]:
    """Return the rows whose weights exceed their caps, in a list that `reduce` can concatenate."""
    return [select_rows(part, np.flatnonzero(part.each_weight() > caps[_classes(len(caps), part)]))]


def _axes_for(fit: Fit, table: Table) -> list[Axis]:
    """Return the lookup axes that best set the rows of `table` apart, within the constraints."""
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
    """Return a lookup that offsets the heavy rows' extra weight, in a list that may be empty.

    With the lookup's effects added, the heavy rows have the same gradient under their true weights
    as they had without it under the capped weights.
    """
    part = stacked(rows.reduce(partial(_over_caps, caps), operator.add))
    axes, loss, weights = _axes_for(fit, part.X), fit.loss, part.each_weight()[:, None]
    if not axes:
        return []
    keys = [axis.keys_of(part.X.column(axis.source).astype(np.float64)) for axis in axes]
    numbers, entries = np.unique(
        combination_numbers(axes, np.column_stack(keys)), return_inverse=True
    )
    eta = linear_predictor(FeatureMatrix(plan, part.X), coef)
    capped_slopes = np.zeros((len(numbers), loss.n_outputs))
    np.add.at(
        capped_slopes,
        entries,
        loss.evaluate(eta, part.y)[1] * with_caps(caps, part).each_weight()[:, None],
    )
    values = np.zeros_like(capped_slopes)
    for _ in range(100):  # Newton's method
        slopes, curvatures = -capped_slopes, np.zeros_like(capped_slopes)
        np.add.at(slopes, entries, loss.evaluate(eta + values[entries], part.y)[1] * weights)
        np.add.at(curvatures, entries, loss.curvature(eta + values[entries]) * weights)
        step = slopes / (curvatures * min(loss.n_outputs, 2) + 1e-300)
        values -= step.clip(-loss.longest_step, loss.longest_step)
    if loss.n_outputs > 1:
        values -= values.mean(axis=1, keepdims=True)
    # At a ridge optimum, penalty * |values|^2 = -gradient . values, which gives the penalty.
    ridge_term, squared_norm = (
        -float(np.vdot(capped_slopes, values)),
        float(np.vdot(values, values)),
    )
    return (
        [Effects(axes, numbers, values, curvatures, ridge_term / squared_norm)]
        if ridge_term > 0
        else []
    )
