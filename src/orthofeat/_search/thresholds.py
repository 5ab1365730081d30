"""The thresholds of a state's steps, and how they are moved to lower the loss."""

from dataclasses import replace

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis
from orthofeat._columns.curves import InputCurve
from orthofeat._core.arrays import Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import concatenate_terms
from orthofeat._search.state import Fit

# In one move, a threshold may pass this many rows, or this fraction of all rows if that is more. A
# longer move takes longer to evaluate.
_MAX_MOVE_ROWS, _MAX_MOVE_FRACTION = 500, 1 / 64


def step_at(j: int, distinct: Array, place: int, is_down: bool) -> InputCurve:
    """Return the step of column `j` that rises, or falls, just below ``distinct[place]``.

    The knots keep clear of both neighbouring values, so that those stay on their own sides if the
    knots are rounded.
    """
    below, above = distinct[place - 1 : place + 1]
    margin = above / 4 - below / 4
    knots = np.array([below + margin, above - margin])
    knots = knots if knots[0] < knots[1] else np.array([below, above])
    return InputCurve(j, knots, np.array([is_down, not is_down], float))


def steps_in(fit: Fit) -> dict[int, InputCurve]:
    """Return the state's steps, keyed by the numbers of their derived columns."""
    each = (column.summed_curves for column in fit.sample.columns)
    return {j: curves[0] for j, curves in enumerate(each) if len(curves) == 1}


def _jumps(fit: Fit, j: int, rows: Array) -> Array:
    """Return, for some rows, the linear predictor with step `j` at 1 minus that with it at 0."""
    sample, column = fit.sample, fit.sample.columns[j]
    assert isinstance(column.basis, EmpiricalBasis)
    # With this table, the step's polynomial has one value in all rows: its rise across the step.
    rise = np.diff(column.basis.table, axis=0).repeat(2, axis=0)
    columns = list(sample.columns)
    columns[j] = replace(column, basis=replace(column.basis, table=rise))
    groups = [group for group in fit.groups if j in group.columns]
    plan = sample.plan(concatenate_terms(list(map(sample.terms, groups))), columns)
    coef = np.vstack([fit.groups[group].coef for group in groups])
    return FeatureMatrix(plan, sample.part.X[rows]).dot(coef)


def _best_place(fit: Fit, j: int, step: InputCurve) -> int | None:
    """Return the best nearby threshold for step `j`, as an index into its input's distinct values.

    Return None if no threshold gains more than half a nat.
    """
    ranked = fit.sample.ranked(step.source)
    current = int(np.searchsorted(ranked.distinct, step.knots[1]))
    max_rows = max(_MAX_MOVE_ROWS, _MAX_MOVE_FRACTION * len(fit.y))
    first, stop = np.searchsorted(
        ranked.starts, ranked.starts[current] + np.array([-max_rows, max_rows])
    )
    starts = ranked.starts[max(first, 1) : stop]
    rows = ranked.order[starts[0] : starts[-1]]
    if not len(rows):
        return None
    rise = _jumps(fit, j, rows) * np.diff(step.values)
    is_above = np.arange(starts[0], starts[-1]) >= ranked.starts[current]
    below = fit.eta[rows] - rise * is_above[:, None]
    changes = np.subtract(
        *(fit.loss.evaluate(eta, fit.y[rows])[0] for eta in (below, below + rise))
    )
    costs = np.append(0, np.cumsum(changes * fit.sample.weights[rows] / fit.noise))
    costs = np.round(costs[starts - starts[0]] - costs[ranked.starts[current] - starts[0]], 3)
    return max(int(first), 1) + int(costs.argmin()) if costs.min() < -0.5 else None


def move_steps(fit: Fit) -> Fit:
    """Move each step to the nearby threshold with the lowest loss, at the current coefficients."""
    sample, hessians = fit.sample, fit.hessians
    for j, step in steps_in(fit).items():
        if (place := _best_place(fit, j, step)) is not None:
            distinct = sample.ranked(step.source).distinct
            moved = step_at(step.source, distinct, place, bool(step.values[0]))
            sample = sample.with_column_at(j, sample.fit_derived([moved], 1))
            hessians = hessians.without_column(j)
    return fit if sample is fit.sample else replace(fit, sample=sample, hessians=hessians)
