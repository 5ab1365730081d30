"""The level at which a model goes on beyond its training dates.

Within those dates a trend may follow every day's noise. Beyond them, everything that is made of the
trend takes its mean over a window at that end: its own terms, its tensors, its steps and its
lookups. The window is chosen by forecasting the latest stretches of the training rows from the
dates before them. A passing excursion then favours a long window, and a lasting shift a short one.
A shift that is too recent to show in those forecasts counts if it dwarfs all earlier excursions.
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

# As shares of a date's knots: the stretches that are forecast, and the windows, longest first. The
# window 0 is the last date alone.
_STRETCHES = 2.0 ** -np.arange(1, 4)
_WINDOWS = np.append(2.0 ** -np.arange(6), 0)
# A forecast is made for so many rows of each stretch, from the model at so many dates.
_N_ROWS, _N_DATES = 200, 128
# Differences between forecasts hardly matter below this share of the loss.
_NEGLIGIBLE = 0.01
# The shares of the knots in which a recent shift is sought, shortest first; the fewest dates in
# one; and how many times the largest earlier excursion it must be.
_RECENT, _FEWEST_DATES, _UNPRECEDENTED = 2.0 ** -np.arange(7, 3, -1), 3, 2


def _at_dates(plan: Plan, coef: Array, table: Table, j: int, dates: Array) -> Array:
    """The linear predictor by date, row and output, if the rows' trend were at those dates."""
    columns = (table.column(k).astype(np.float64) for k in range(len(plan.columns)))
    vectors = [np.tile(column, len(dates)) for column in columns]
    vectors[j] = dates.repeat(len(table))
    eta = FeatureMatrix(plan, Table(tuple(vectors), FLOAT64)).dot(coef[:-1])
    return eta.reshape(len(dates), len(table), -1)


def _scores(fit: Fit, result: Result, j: int, knots: Array) -> Array:
    """For each window, the mean logarithm of its forecasts' loss beyond that of the fit itself.

    Logarithms keep a stretch that no window can forecast from hiding the others.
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
    """The shortest window at the end whose level is far from all earlier ones, if there is one."""
    plan = result.plan()
    sample = fit.sample.with_columns(plan.columns[len(fit.sample.columns) :])
    dates = knots[np.unique(np.linspace(0, len(knots) - 1, 3 * _N_DATES).round().astype(int))]
    table = sample.part.X[:: -(-len(fit.y) * 3 // _N_ROWS)]
    eta = _at_dates(plan, result.coef, table, j, dates).reshape(len(dates), -1)
    least = (_NEGLIGIBLE * fit.noise * fit.sample.count / fit.curvature.sum()) ** 0.5
    for share in _RECENT:
        if (size := round(share * len(dates))) >= _FEWEST_DATES:
            blocks = np.median(eta[len(dates) % size :].reshape(-1, size, eta.shape[1]), axis=1)
            distances = np.sqrt(np.square(blocks - np.median(blocks, axis=0)).mean(axis=1))
            # The shift may have begun in the block before the last.
            if distances[-1] > _UNPRECEDENTED * max(distances[:-2].max(), least):
                return float(share)
    return None


def _window(fit: Fit, result: Result, j: int, knots: Array) -> float:
    """The mean of all dates stands unless something clearly lasts."""
    if (share := _recent_shift(fit, result, j, knots)) is not None:
        return share
    # A window must have half as much in its favour to replace a longer one that is not all dates.
    scores = _scores(fit, result, j, knots)
    margins = np.log(fit.settings.window_margin) * np.where(_WINDOWS == 1, 1, 0.5)
    return float(_WINDOWS[np.argmax(scores <= scores.min() - margins)])


def with_lasting_levels(result: Result, fit: Fit) -> Result:
    """The result with a level beyond the range of each date that the user has left level."""
    for j, date in enumerate(result.table.columns[: result.table.index.n_inputs]):
        table, knots = result.table, date.basis.landmarks()
        is_free = (
            table.specs[j].extrapolation == "constant" and j not in fit.sample.constraints.signs
        )
        if not (date.is_date and is_free) or knots is None:
            continue
        if share := _window(fit, result, j, knots):
            columns = [column.with_levelled_input(j, knots, share) for column in table.columns]
            specs = list(table.specs)
            columns[j], specs[j] = date.levelled(share), specs[j]._replace(extrapolation=share)
            result = result._replace(table=replace(table, columns=columns, specs=specs))
    return result
