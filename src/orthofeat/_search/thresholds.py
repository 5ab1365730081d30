"""The thresholds of a state's steps, and how they are moved to lower the loss."""

from dataclasses import replace

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis
from orthofeat._columns.curves import InputCurve
from orthofeat._core.arrays import Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import concatenate_terms
from orthofeat._search.settings import DIGITS
from orthofeat._search.state import State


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


def steps_in(state: State) -> dict[int, InputCurve]:
    """Return the state's steps, keyed by the numbers of their derived columns."""
    each = (column.summed_curves for column in state.sample.columns)
    return {j: curves[0] for j, curves in enumerate(each) if len(curves) == 1}


def _jumps(state: State, j: int, rows: Array) -> Array:
    """Return, for some rows, the linear predictor with step `j` at 1 minus that with it at 0."""
    sample, column = state.sample, state.sample.columns[j]
    assert isinstance(column.basis, EmpiricalBasis)
    # With this table, the step's polynomial has one value in all rows: its rise across the step.
    rise = np.diff(column.basis.table, axis=0).repeat(2, axis=0)
    columns = list(sample.columns)
    columns[j] = replace(column, basis=replace(column.basis, table=rise))
    bundles = [bundle for bundle in state.bundles if j in bundle.columns]
    plan = sample.plan(concatenate_terms(list(map(sample.terms, bundles))), columns)
    coef = np.vstack([state.bundles[bundle].coef for bundle in bundles])
    return FeatureMatrix(plan, sample.part.X[rows]).dot(coef)


def _best_place(state: State, j: int, step: InputCurve) -> int | None:
    """Return the best nearby threshold for step `j`, as an index into its input's distinct values.

    That is the median of the threshold's posterior, so a step lies in the middle of any stretch
    that the rows leave open. Return None if the step is already between the quartiles.
    """
    ranked = state.sample.ranked(step.source)
    current = int(np.searchsorted(ranked.distinct, step.knots[1]))
    max_rows = max(state.settings.moved_rows, len(state.sample) / (2 * state.settings.step_bins))
    first, stop = np.searchsorted(
        ranked.starts, ranked.starts[current] + np.array([-max_rows, max_rows])
    )
    starts = ranked.starts[max(first, 1) : stop]
    rows = ranked.order[starts[0] : starts[-1]]
    if not len(rows):
        return None
    rise = _jumps(state, j, rows) * np.diff(step.values)
    is_above = np.arange(starts[0], starts[-1]) >= ranked.starts[current]
    below = state.eta[rows] - rise * is_above[:, None]
    changes = np.subtract(
        *(state.loss.evaluate(eta, state.sample.y[rows])[0] for eta in (below, below + rise))
    )
    costs = np.append(0, np.cumsum(changes * state.sample.weights[rows] / state.noise))
    costs = costs[starts - starts[0]]
    cumulative = np.cumsum(np.exp(costs.min() - costs).round(2 * DIGITS))
    low, middle, high = max(first, 1) + np.searchsorted(
        cumulative / cumulative[-1], [0.25, 0.5, 0.75]
    )
    return None if low <= current <= high else int(middle)


def move_steps(state: State) -> State:
    """Move each step to the best nearby threshold, at the current coefficients."""
    sample, hessians = state.sample, state.hessians
    for j, step in steps_in(state).items():
        if (place := _best_place(state, j, step)) is not None:
            distinct = sample.ranked(step.source).distinct
            moved = step_at(step.source, distinct, place, bool(step.values[0]))
            sample = sample.with_column_at(j, sample.fit_derived([moved], 1))
            hessians = hessians.without_column(j)
    return state if sample is state.sample else replace(state, sample=sample, hessians=hessians)
