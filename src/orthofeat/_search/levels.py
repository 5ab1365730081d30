"""What a quantile needs from the judge to keep its level on new rows and on later dates.

Within the training dates a model knows each day's own noise. Beyond them it does not, so an outer
quantile gets a **margin** there: a constant that forecasts of the training rows call for.
"""

import numpy as np

from orthofeat._columns.bases import END_MARGIN
from orthofeat._columns.lookup_axes import Axis
from orthofeat._columns.lookups import LookupColumn
from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, select_rows
from orthofeat._data.table import Table
from orthofeat._search.judge.later_dates import forecasts, trend_size
from orthofeat._search.judge.left_out import HeldOut, left_out
from orthofeat._search.judge.verdicts import Judge
from orthofeat._search.result import Result
from orthofeat._search.splits import N_LANES
from orthofeat._search.state import State


def _best_shift(state: State, each: list[HeldOut]) -> float:
    rows, eta, weights = map(np.concatenate, zip(*(one[:3] for one in each), strict=True))
    return state.loss.best_shift(eta, state.sample.y[rows], weights, len(rows))


def _dates_with_trends(result: Result, state: State) -> list[int]:
    """Return the dates with the largest trends, and of dates that rank the rows alike only one.

    Such dates pass their ranges together, and one margin serves them. A monotone date is left out,
    since a margin at both ends would break its order.
    """
    table, sample, plan = result.table, state.sample, result.plan()
    sizes = {
        j: trend_size(state, plan, result.coef, j)
        for j, column in enumerate(table.columns[: table.index.n_inputs])
        if column.is_date and j not in sample.constraints.signs
    }
    ranks: dict[int, Array] = {}
    for j in sorted(filter(sizes.get, sizes), key=lambda j: -sizes[j]):
        own = sample.ranked(j).bins(state.settings.curve_bins).codes
        is_new = all(abs(np.corrcoef(own, other)[0, 1]) < 0.5 for other in ranks.values())
        if is_new and np.ptp(own) and len(ranks) < state.settings.most_margins:
            ranks[j] = own
    return list(ranks)


def _holds_out_later_dates(state: State, j: int) -> bool:
    """Return whether every fold holds out only dates from its last training date on."""
    dates = state.sample.part.X.column(j)
    return all(
        np.fmax.reduce(dates[training > 0]) <= np.fmin.reduce(dates[held_out > 0])
        for training, held_out in state.sample.splits.folds
    )


def _margin(result: Result, state: State, j: int, held_out: HeldOut) -> LookupColumn | None:
    """Return a lookup that holds the margin beyond the range of date `j`, if one is needed."""
    side, rule, date = state.loss.side, result.table.specs[j].extrapolation, result.table.columns[j]
    backward, forward = forecasts(state, j, 0.0 if isinstance(rule, str) else rule)
    if not forward or date.value_range is None:
        return None
    # The forward forecasts alone show a drift, and all together show the noise of most days.
    widest = max(side * _best_shift(state, each) for each in (forward, forward + backward))
    if side * (margin := side * widest - _best_shift(state, [held_out])) <= 0:
        return None
    axis = Axis.of_bins(j, date, np.add(date.value_range, [-END_MARGIN, END_MARGIN]))
    return LookupColumn.of([axis], np.array([[0], [2]]), np.full((2, 1), margin))


def _as_offsets(result: Result, state: State, held_out: HeldOut) -> Part[Table]:
    """Return the held-out rows, with the change from the result's predictions as their offset."""
    sample, (rows, eta, weights, folds) = result.sample_of(state), held_out
    changes = eta - sample.predictor(result.plan(), result.coef)[rows]
    if folds is None or sample.splits.clusters is None:
        # A lane or a random fold also lacks other rows, whose share of the change is discounted.
        own = eta - state.eta[rows] if folds is None else 0
        changes -= (changes - own) / (N_LANES if folds is None else len(sample.splits.folds))
        # New rows get the same mean. A row beyond its fold's range can change by any amount, and
        # must count in that mean no more than a usual error does.
        usual = 2 * np.quantile(
            np.abs(eta[:, 0] - sample.y[rows].ravel()), state.settings.usual_errors
        )
        changes -= np.average(changes.clip(-usual, usual), weights=weights[:, None])
    return select_rows(sample.part, rows)._replace(weights=weights, offset=changes)


def with_margins(result: Result, state: State, judge: Judge) -> tuple[Result, Part[Table]]:
    """Return the result with any margins appended, and the rows that are to set its level.

    The margins' coefficients are 0, as in any fit to the training rows.
    """
    dates = _dates_with_trends(result, state)
    # The errors of folds by date belong to the margin, and not to the level within the dates.
    is_by_date = any(_holds_out_later_dates(state, j) for j in dates)
    held_out = left_out(state, True) if is_by_date else judge.predictions(state)
    each = (_margin(result, state, j, held_out) for j in dates if state.loss.side)
    if margins := [margin for margin in each if margin is not None]:
        result = result.with_tables(margins, np.zeros((len(margins), 1)))
    return result, _as_offsets(result, state, held_out)
