"""The thresholds of a state's steps, and moving them to where the loss is least."""

from dataclasses import replace

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis
from orthofeat._columns.curves import InputCurve
from orthofeat._core.arrays import Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import concatenate_terms
from orthofeat._search.state import Fit

# A step may pass this many rows in one move, or this share of all rows if that is more.
_REACH_ROWS, _REACH_SHARE = 500, 1 / 64


def step_at(j: int, distinct: Array, place: int, is_down: bool) -> InputCurve:
    """The step of column `j` that rises or falls just below ``distinct[place]``.

    It keeps clear of both neighbours, so that they stay on their sides if its knots are rounded.
    """
    below, above = distinct[place - 1 : place + 1]
    margin = above / 4 - below / 4
    knots = np.array([below + margin, above - margin])
    knots = knots if knots[0] < knots[1] else np.array([below, above])
    return InputCurve(j, knots, np.array([is_down, not is_down], float))


def steps_in(fit: Fit) -> dict[int, InputCurve]:
    """The state's steps, by the numbers of their derived columns."""
    each = (column.summed_curves for column in fit.sample.columns)
    return {j: curves[0] for j, curves in enumerate(each) if len(curves) == 1}


def _jumps(fit: Fit, j: int, rows: Array) -> Array:
    """For some rows, the linear predictor where step `j` is 1 less that where it is 0."""
    sample, column = fit.sample, fit.sample.columns[j]
    assert isinstance(column.basis, EmpiricalBasis)
    # With this table the step's polynomial is the same in all rows: its rise across the step.
    rise = np.diff(column.basis.table, axis=0).repeat(2, axis=0)
    columns = list(sample.columns)
    columns[j] = replace(column, basis=replace(column.basis, table=rise))
    groups = [group for group in fit.groups if j in group.columns]
    plan = sample.plan(concatenate_terms(list(map(sample.terms, groups))), columns)
    weights = np.vstack([fit.groups[group].weights for group in groups])
    return FeatureMatrix(plan, sample.part.X[rows]).dot(weights)


def _best_place(fit: Fit, j: int, step: InputCurve) -> int | None:
    """Among the distinct values of the step's column; None if no place gains half a nat."""
    ranked = fit.sample.ranked(step.source)
    now = int(np.searchsorted(ranked.distinct, step.knots[1]))
    reach = max(_REACH_ROWS, _REACH_SHARE * len(fit.y))
    first, stop = np.searchsorted(ranked.starts, ranked.starts[now] + np.array([-reach, reach]))
    starts = ranked.starts[max(first, 1) : stop]
    rows = ranked.order[starts[0] : starts[-1]]
    if not len(rows):
        return None
    rise = _jumps(fit, j, rows) * np.diff(step.values)
    is_above = np.arange(starts[0], starts[-1]) >= ranked.starts[now]
    below = fit.eta[rows] - rise * is_above[:, None]
    changes = np.subtract(
        *(fit.loss.evaluate(eta, fit.y[rows])[0] for eta in (below, below + rise))
    )
    costs = np.append(0, np.cumsum(changes * fit.sample.weights[rows] / fit.noise))
    costs = np.round(costs[starts - starts[0]] - costs[ranked.starts[now] - starts[0]], 3)
    return max(int(first), 1) + int(costs.argmin()) if costs.min() < -0.5 else None


def move_steps(fit: Fit) -> Fit:
    """Move each step to the nearby threshold with the least loss, at the present weights."""
    sample, hessians = fit.sample, fit.hessians
    for j, step in steps_in(fit).items():
        if (place := _best_place(fit, j, step)) is not None:
            distinct = sample.ranked(step.source).distinct
            moved = step_at(step.source, distinct, place, bool(step.values[0]))
            sample = sample.with_column_at(j, sample.fit_derived([moved], 1))
            hessians = hessians.without_column(j)
    return fit if sample is fit.sample else replace(fit, sample=sample, hessians=hessians)
