"""The level at which a model extrapolates beyond its training dates.

Within the training dates, a trend may follow every day's noise. Beyond them, everything that is
made of the trend takes its mean over a window at that end: the trend's own terms, tensors, steps
and lookups. The window is chosen by forecasting the latest stretches of the training rows from the
dates before them. A temporary excursion then favours a long window, and a lasting shift a short
one. A shift that is too recent to show in those forecasts counts if it dwarfs all earlier
excursions.
"""

import math
from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._search.result import Result
from orthofeat._search.state import Fit

# The stretches that are forecast and the candidate windows are fractions of a date's knots, longest
# first. The window 0 is the last date alone.
_STRETCHES = 2.0 ** -np.arange(1, 4)
_WINDOWS = np.append(2.0 ** -np.arange(6), 0)
# A forecast uses up to this many rows of each stretch, and evaluates the model at up to this many
# dates. More are steadier, and take longer.
_N_ROWS, _N_DATES = 200, 128
# Differences between forecasts hardly matter below this fraction of the loss.
_NEGLIGIBLE = 0.01
# A recent shift is sought in the last `_RECENT_WINDOWS` of the knots, shortest fraction first. A
# window needs `_FEWEST_DATES` dates, and the shift must exceed the largest earlier excursion by the
# factor `_SHIFT_RATIO`.
_RECENT_WINDOWS, _FEWEST_DATES, _SHIFT_RATIO = 2.0 ** -np.arange(7, 3, -1), 3, 2


def _at_dates(plan: Plan, coef: Array, table: Table, j: int, dates: Array) -> Array:
    """Return the linear predictor of the rows with their trend, column `j`, set to each date.

    The shape is (dates, rows, outputs of the loss). The intercept is left out.
    """
    columns = (table.column(k).astype(np.float64) for k in range(len(plan.columns)))
    vectors = [np.tile(column, len(dates)) for column in columns]
    vectors[j] = dates.repeat(len(table))
    eta = FeatureMatrix(plan, Table(tuple(vectors), FLOAT64)).dot(coef[:-1])
    return eta.reshape(len(dates), len(table), -1)


def _scores(fit: Fit, result: Result, j: int, knots: Array) -> Array:
    """Return each window's mean log excess loss: that of its forecasts over that of the fit.

    The logarithm keeps a stretch that no window can forecast from hiding the other stretches.
    """
    ranked, plan, scores = fit.sample.ranked(j), result.plan(), np.zeros(len(_WINDOWS))
    sample = fit.sample.with_columns(plan.columns[len(fit.sample.columns) :])
    dates = knots[np.unique(np.linspace(0, len(knots) - 1, _N_DATES).round().astype(int))]
    for stretch in _STRETCHES:
        past = dates[: len(dates) - math.ceil(stretch * len(dates))]
        later = ranked.distinct > past[-1] if len(past) else np.zeros(1, bool)
        if not later.any():
            continue
        rows = ranked.order[ranked.starts[later.argmax()] :]
        rows = rows[:: -(-len(rows) // _N_ROWS)]
        table, curvature = sample.part.X[rows], fit.curvature[rows] / fit.sample.weights[rows].sum()
        fitted = FeatureMatrix(plan, table).dot(result.coef[:-1])
        eta = _at_dates(plan, result.coef, table, j, past)
        for k, window in enumerate(_WINDOWS):
            errors = eta[-max(math.ceil(window * len(dates)), 1) :].mean(axis=0) - fitted
            excess = np.vdot(curvature, errors**2) / 2 + _NEGLIGIBLE * fit.mean_loss + 1e-300
            scores[k] += np.log(excess) / len(_STRETCHES)
    return scores


def _recent_shift(fit: Fit, result: Result, j: int, knots: Array) -> float | None:
    """Return the shortest final window whose level is far from all earlier levels, or None."""
    plan = result.plan()
    sample = fit.sample.with_columns(plan.columns[len(fit.sample.columns) :])
    dates = knots[np.unique(np.linspace(0, len(knots) - 1, 3 * _N_DATES).round().astype(int))]
    table = sample.part.X[:: -(-len(fit.y) * 3 // _N_ROWS)]
    eta = _at_dates(plan, result.coef, table, j, dates).reshape(len(dates), -1)
    least = (_NEGLIGIBLE * fit.noise * fit.sample.count / fit.curvature.sum()) ** 0.5
    for fraction in _RECENT_WINDOWS:
        if (size := round(fraction * len(dates))) >= _FEWEST_DATES:
            levels = np.median(eta[len(dates) % size :].reshape(-1, size, eta.shape[1]), axis=1)
            distances = np.sqrt(np.square(levels - np.median(levels, axis=0)).mean(axis=1))
            # The shift may have begun in the window before the last, so that one is ignored.
            if distances[-1] > _SHIFT_RATIO * max(distances[:-2].max(), least):
                return float(fraction)
    return None


def _window(fit: Fit, result: Result, j: int, knots: Array) -> float:
    """Return the fraction of the knots to average: all of them, unless a shift clearly lasts."""
    if (fraction := _recent_shift(fit, result, j, knots)) is not None:
        return fraction
    # To replace a longer window, a shorter one must win by a margin. The margin is halved unless
    # the longer window is that of all dates.
    scores = _scores(fit, result, j, knots)
    margins = np.log(fit.settings.window_margin) * np.where(_WINDOWS == 1, 1, 0.5)
    return float(_WINDOWS[np.argmax(scores <= scores.min() - margins)])


def with_lasting_levels(result: Result, fit: Fit) -> Result:
    """Return the result with a level chosen for beyond the range of each date input.

    Only dates with constant extrapolation and no monotonic constraint are changed.
    """
    for j, date in enumerate(result.table.columns[: result.table.index.n_inputs]):
        table, knots = result.table, date.basis.quantile_knots()
        is_free = (
            table.specs[j].extrapolation == "constant" and j not in fit.sample.constraints.signs
        )
        if not (date.is_date and is_free) or knots is None:
            continue
        if fraction := _window(fit, result, j, knots):
            columns = [
                column.with_mean_extrapolation_of_input(j, knots, fraction)
                for column in table.columns
            ]
            specs = list(table.specs)
            columns[j], specs[j] = (
                date.with_mean_extrapolation(fraction),
                specs[j]._replace(extrapolation=fraction),
            )
            result = result._replace(table=replace(table, columns=columns, specs=specs))
    return result
