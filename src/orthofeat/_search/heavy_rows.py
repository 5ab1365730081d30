"""The handling of heavy rows, whose weights dwarf those of all other rows.

Let the variance of a row's noise be proportional to its weight to the power -g. Exposures and
precisions have g = 1, and survey weights have g = 0. A row is heavy if its weight exceeds its
precision by far. It would bend the whole model towards its own error, so the search caps its
weight. The final fit uses the true weights, and a lookup with an entry for each heavy row absorbs
the extra gradient that they cause.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import optimize, special

from orthofeat._columns.lookup_axes import (
    MOST_LEARNT_COMBINATIONS,
    NO_KEY,
    Axis,
    combination_numbers,
)
from orthofeat._core.arrays import EPSILON, TINY, Array
from orthofeat._core.limits import MAX_LOOKUP_COLUMNS
from orthofeat._data.rows import Part, Rows, select_rows, stacked
from orthofeat._data.table import Table
from orthofeat._features.effects import Effects, with_model_as_offset
from orthofeat._features.plan import Plan
from orthofeat._search.judge.left_out import left_out, left_out_variances
from orthofeat._search.proposers.lookups import key_columns
from orthofeat._search.sample import Sample
from orthofeat._search.settings import SearchSettings
from orthofeat._search.state import State

X = TypeVar("X")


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


def _cap_factor(n_rows: int, settings: SearchSettings) -> float:
    return max(math.isqrt(n_rows), settings.least_cap)


def weight_caps(rows: Rows[Any], n_classes: int, settings: SearchSettings) -> Array:
    """Return the largest weight that a row may have at g = 0, for each class or a regression.

    The cap is the mean of the uncapped weights times the square root of the number of rows, as in
    truncated importance sampling (Ionides 2008). It is infinite if no row exceeds it.
    """
    if not rows.weighted:
        return np.full(n_classes, np.inf)
    count = math.isqrt(rows.n_rows)
    each = rows.without_inputs().reduce(partial(_tally, n_classes, count), partial(_merge, count))
    return np.array([weights.cap(_cap_factor(rows.n_rows, settings)) for weights in each])


def precision_power(state: State, weights: Array) -> float:
    """Return the estimate of g from a state's errors, for the rows' true `weights`.

    A left-out row's error has two parts: its noise, and the uncertainty of the fit without it. The
    estimate maximises a Gaussian likelihood of both, and is 0 unless clearly above.
    """
    rows, eta, _, _ = left_out(state)
    curvature = state.loss.curvature(eta)[:, 0] + TINY
    squares = state.loss.evaluate(eta, state.sample.y[rows])[1][:, 0] ** 2 / curvature
    log_squares, logs = np.log(squares / state.noise + TINY), np.log(weights[rows])
    log_doubts = np.log(left_out_variances(state)[:, 0] * curvature + TINY)

    def surprise(power: float, log_ratio: float) -> float:
        log_variances = np.logaddexp(power * (logs.mean() - logs), log_ratio + log_doubts)
        return float(special.logsumexp(log_squares - log_variances) + log_variances.mean())

    def least_surprise(power: float) -> float:
        bounds = np.log([EPSILON, 1 / EPSILON]) / 2
        return float(optimize.minimize_scalar(partial(surprise, power), bounds=bounds).fun)

    best = optimize.minimize_scalar(least_surprise, bounds=(0, 1))
    nats = (least_surprise(0) - best.fun) * len(rows) / 2
    return float(best.x) if nats > state.settings.precision_nats else 0.0


def raised_caps(caps: Array, sample: Sample, n_rows: int, power: float) -> Array:
    """Return the caps of `weight_caps` for g = `power`, which are infinite if no row exceeds them.

    `sample` has the true weights of some of the table's `n_rows` rows.
    """
    with np.errstate(over="ignore"):
        caps = caps * np.float64(_cap_factor(n_rows, sample.settings)) ** (power / (1 - power))
    return np.where(caps < sample.counted.own_weights.max(), caps, np.inf)


def _with_caps(caps: Array, part: Part[Any]) -> Part[Any]:
    return part._replace(weights=np.minimum(part.each_weight(), caps[_classes(len(caps), part)]))


def capped(rows: Rows[X], caps: Array) -> Rows[X]:
    """Return the rows with each weight limited to the cap of its class."""
    return rows.map(partial(_with_caps, caps)) if np.isfinite(caps).any() else rows


def _over_caps(caps: Array, part: Part[Table]) -> list[Part[Table]]:
    """Return the rows whose weights exceed their caps, in a list that `reduce` can concatenate."""
    return [select_rows(part, np.flatnonzero(part.each_weight() > caps[_classes(len(caps), part)]))]


def _axes_for(state: State, table: Table) -> list[Axis]:
    """Return the lookup axes that best set the rows of `table` apart, within the constraints."""
    sample, axes = state.sample, list[Axis]()
    columns = [j for j in key_columns(state) if j < sample.table.index.n_inputs]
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
            and math.prod(each.size for each in more) <= MOST_LEARNT_COMBINATIONS
        ):
            axes = more
    return axes


def effects_of_heavy_rows(
    state: State, rows: Rows[Table], caps: Array, plan: Plan, coef: Array
) -> Sequence[Effects]:
    """Return a lookup that offsets the heavy rows' extra weight, in a list that may be empty.

    With the lookup's effects added, the heavy rows have the same gradient under their true weights
    as they had without it under the capped weights.
    """
    part = stacked(rows.reduce(partial(_over_caps, caps), operator.add))
    axes, loss, weights = _axes_for(state, part.X), state.loss, part.each_weight()[:, None]
    if not axes:
        return []
    keys = [axis.keys_of(part.X.column(axis.source).astype(np.float64)) for axis in axes]
    numbers, entries = np.unique(
        combination_numbers(axes, np.column_stack(keys)), return_inverse=True
    )
    eta = with_model_as_offset(plan, coef, part).offset
    capped_slopes = np.zeros((len(numbers), loss.n_outputs))
    np.add.at(
        capped_slopes,
        entries,
        loss.evaluate(eta, part.y)[1] * _with_caps(caps, part).each_weight()[:, None],
    )
    values = np.zeros_like(capped_slopes)
    for _ in range(state.settings.most_steps):  # Newton's method
        slopes, curvatures = -capped_slopes, np.zeros_like(capped_slopes)
        np.add.at(slopes, entries, loss.evaluate(eta + values[entries], part.y)[1] * weights)
        np.add.at(curvatures, entries, loss.curvature(eta + values[entries]) * weights)
        values += loss.newton_step(slopes, curvatures)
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
