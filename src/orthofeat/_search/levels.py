"""What a quantile needs from the judge to keep its level on new rows and on later dates.

Within the training dates a model knows each day's own noise. Beyond them it does not, so an outer
quantile gets a **margin** there: a constant that forecasts of the training rows call for.
"""

import numpy as np

from orthofeat._columns.bases import END_MARGIN
from orthofeat._columns.lookup_axes import Axis
from orthofeat._columns.lookups import LookupColumn
from orthofeat._data.rows import Part, select_rows
from orthofeat._data.table import Table
from orthofeat._search.judge.later_dates import forecasts, trend_size
from orthofeat._search.judge.left_out import HeldOut
from orthofeat._search.result import Result
from orthofeat._search.splits import N_LANES
from orthofeat._search.state import State


def _best_shift(state: State, each: list[HeldOut]) -> float:
    rows, eta, weights = map(np.concatenate, zip(*(one[:3] for one in each), strict=True))
    return state.loss.best_shift(eta, state.sample.y[rows], weights, len(rows))


def margin_for(result: Result, state: State, held_out: HeldOut) -> LookupColumn | None:
    """Return a lookup that holds the margin beyond the training dates, or None if none is needed.

    Dates mostly pass their ranges together, so only the one with the largest trend gets a margin.
    A monotone date gets none, since a margin at both ends would break its order.
    """
    table, side, plan = result.table, state.loss.side, result.plan()
    sizes = {
        j: trend_size(state, plan, result.coef, j)
        for j, column in enumerate(table.columns[: table.index.n_inputs])
        if side and column.is_date and j not in state.sample.constraints.signs
    }
    if not any(sizes.values()):
        return None
    j = max(sizes, key=lambda j: sizes[j])
    rule, date = table.specs[j].extrapolation, table.columns[j]
    window = 0.0 if isinstance(rule, str) else rule
    backward, forward = forecasts(state, j, window)
    if not forward or date.value_range is None:
        return None
    # The forward forecasts alone show a drift, and all together show the noise of most days.
    widest = max(side * _best_shift(state, each) for each in (forward, forward + backward))
    if side * (margin := side * widest - _best_shift(state, [held_out])) <= 0:
        return None
    axis = Axis.of_bins(j, date, np.add(date.value_range, [-END_MARGIN, END_MARGIN]))
    return LookupColumn.of([axis], np.array([[0], [2]]), np.full((2, 1), margin))


def as_offsets(result: Result, state: State, held_out: HeldOut) -> Part[Table]:
    """Return the held-out rows, with the change from the result's predictions as their offset."""
    sample, (rows, eta, weights, folds) = result.sample_of(state), held_out
    changes = eta - sample.predictor(result.plan(), result.coef)[rows]
    if sample.splits.clusters is None:
        # A lane or a random fold also lacks other rows, whose share of the change is discounted.
        own = eta - state.eta[rows] if folds is None else 0
        changes -= (changes - own) / (N_LANES if folds is None else len(sample.splits.folds))
        changes -= np.average(changes, weights=weights[:, None])  # new rows get the same mean
    return select_rows(sample.part, rows)._replace(weights=weights, offset=changes)
