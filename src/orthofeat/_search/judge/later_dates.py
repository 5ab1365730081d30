"""The window of dates whose mean level best predicts the dates after the training rows.

Within the training dates, a trend may follow every day's noise. Beyond them, everything that is
made of the trend takes its mean over a window at that end: the trend's own terms, tensors, steps
and lookups. The window is chosen by forecasting the latest stretches of the training rows from the
dates before them. A temporary excursion then favours a long window, and a lasting shift a short
one. A shift that is too recent to show in those forecasts counts if it dwarfs all earlier
excursions.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from orthofeat._columns.outputs import LINEAR
from orthofeat._core.arrays import FLOAT64, TINY, Array
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._search.backfitting import without_lookup
from orthofeat._search.judge.left_out import HeldOut
from orthofeat._search.judge.refitted import FoldRefitter
from orthofeat._search.state import State


class _Trend(NamedTuple):
    """The terms of a model that depend on the trend of one date, with their coefficients."""

    state: State
    j: int  # the number of the date's column
    plan: Plan
    coef: Array

    @classmethod
    def of(cls, state: State, plan: Plan, coef: Array, j: int) -> "_Trend | None":
        """Return the terms of a model of date `j`'s trend that stay level beyond it, if any."""
        of_trend = [k for k, column in enumerate(plan.columns) if k == j or j in column.made_of]
        is_level = (plan.terms.kinds != LINEAR) | (not plan.columns[j].extrapolates_linearly)
        outputs = np.flatnonzero(np.isin(plan.terms.columns, of_trend).any(axis=1) & is_level)
        return cls(state, j, plan.select(outputs), coef[outputs]) if len(outputs) else None

    def at(self, rows: Array, dates: Array | None) -> Array:
        """Return the terms' sum in some rows with the trend set to each date, or left as it is.

        The shape is (dates, rows, outputs of the loss).
        """
        table, count = self.state.sample.part.X[rows], 1 if dates is None else len(dates)
        vectors = [np.zeros(count * len(rows))] * len(self.plan.columns)
        for k in self.plan.used:
            if not self.plan.index.is_derived(k):
                vectors[k] = np.tile(table.column(k).astype(np.float64), count)
        if dates is not None:
            vectors[self.j] = dates.repeat(len(rows))
        eta = FeatureMatrix(self.plan, Table(tuple(vectors), FLOAT64)).dot(self.coef)
        return eta.reshape(count, len(rows), -1)


def _spread(values: Array, count: int) -> Array:
    """Return up to `count` evenly spaced elements, from the first to the last."""
    return np.asarray(values[np.unique(np.linspace(0, len(values) - 1, count).round().astype(int))])


def _scores(trend: _Trend, knots: Array, windows: Array) -> Array:
    """Return each window's mean log excess loss: that of its forecasts over that of the fit.

    The logarithm keeps a stretch that no window can forecast from hiding the other stretches.
    """
    state, settings = trend.state, trend.state.settings
    ranked, scores = state.sample.ranked(trend.j), np.zeros(len(windows))
    dates, stretches = _spread(knots, settings.forecast_points), windows[1 : len(windows) // 2 + 1]
    for stretch in stretches:
        past = dates[: len(dates) - math.ceil(stretch * len(dates))]
        later = ranked.distinct > past[-1] if len(past) else np.zeros(1, bool)
        if not later.any():
            continue
        rows = _spread(ranked.order[ranked.starts[later.argmax()] :], settings.forecast_points)
        curvature = state.curvature[rows] / state.sample.weights[rows].sum()
        (fitted,), eta = trend.at(rows, None), trend.at(rows, past)
        for k, window in enumerate(windows):
            errors = eta[-max(math.ceil(window * len(dates)), 1) :].mean(axis=0) - fitted
            excess = np.vdot(curvature, errors**2) / 2 + settings.negligible_loss * state.mean_loss
            scores[k] += np.log(excess + TINY) / len(stretches)
    return scores


def _recent_shift(trend: _Trend, knots: Array) -> float | None:
    """Return the shortest final window whose level is far from all earlier levels, or None."""
    state, settings = trend.state, trend.state.settings
    dates = _spread(knots, settings.shift_dates * settings.forecast_points)
    rows = _spread(np.arange(len(state.sample)), settings.forecast_points // 2)
    eta = trend.at(rows, dates).reshape(len(dates), -1)
    least = (
        settings.negligible_loss * state.noise * state.sample.count / state.curvature.sum()
    ) ** 0.5
    for fraction in 2.0 ** np.arange(settings.n_windows - 2) / settings.forecast_points:
        if (size := round(fraction * len(dates))) >= settings.shift_dates:
            levels = np.median(eta[len(dates) % size :].reshape(-1, size, eta.shape[1]), axis=1)
            distances = np.sqrt(np.square(levels - np.median(levels, axis=0)).mean(axis=1))
            # The shift may have begun in the window before the last, so that one is ignored.
            if distances[-1] > 2 * max(distances[:-2].max(), least):
                return float(fraction)
    return None


def lasting_window(state: State, plan: Plan, coef: Array, j: int, knots: Array) -> float:
    """Return the fraction of date `j`'s knots to average: all, unless a shift clearly lasts.

    `plan` and `coef` are the finished model. The result 0 stands for the last date alone.
    """
    if (trend := _Trend.of(state, plan, coef, j)) is None:
        return 1.0
    if (fraction := _recent_shift(trend, knots)) is not None:
        return fraction
    # To replace a longer window, a shorter one must win by a margin. The margin is halved unless
    # the longer window is that of all dates.
    windows = np.append(0.5 ** np.arange(state.settings.n_windows), 0)
    scores = _scores(trend, knots, windows)
    margins = np.log(state.settings.window_margin) * np.where(windows == 1, 1, 0.5)
    return float(windows[np.argmax(scores <= scores.min() - margins)])


def trend_size(state: State, plan: Plan, coef: Array, j: int) -> float:
    """Return the usual size of the terms of a finished model that depend on date `j`'s trend."""
    if (trend := _Trend.of(state, plan, coef, j)) is None:
        return 0.0
    (values,) = trend.at(state.sample.validation_rows, None)
    return float(np.abs(values - values.mean()).mean())


def _sum_of_lookups(state: State, j: int) -> Array:
    """Return each row's sum of the lookups that have date `j`'s trend as a key."""
    for k, lookup in reversed(list(enumerate(state.lookups))):
        if all(coding.axis.source != j for coding in lookup.codings):
            state = without_lookup(state, k)
    return state.lookup_sum


def forecasts(state: State, j: int, window: float) -> tuple[list[HeldOut], list[HeldOut]]:
    """Return predictions for each stretch of date `j`, from a refit to the rows on one side of it.

    The stretches of the first third are predicted from later rows, and the others from earlier
    rows. The trend takes its mean over the nearest fraction `window` of the dates, and a linear
    extrapolation goes on. The two kinds of stretch are returned as two lists.
    """
    sample, settings, refitter = state.sample, state.settings, FoldRefitter()
    each: tuple[list[HeldOut], list[HeldOut]] = [], []
    assert state.posterior is not None
    order, count = sample.ranked(j).order, settings.n_stretches
    dates = sample.part.X.column(j).astype(np.float64)
    edges = np.searchsorted(dates[order], dates[order[np.arange(count) * len(order) // count]])
    for k, (start, stop) in enumerate(pairwise([*edges.tolist(), len(order)])):
        is_forward = k >= count // 3
        known = order[:start] if is_forward else order[stop:][::-1]  # the nearest date is the last
        if start == stop or not len(known):
            continue
        rows, training = _spread(order[start:stop], settings.leverage_rows), np.zeros(len(sample))
        training[known] = 1
        eta, coef, refitted = refitter.predict(state, k, training, rows)
        near = known[-max(math.ceil(window * len(order)), 1) :]
        if trend := _Trend.of(state, state.posterior.plan, coef, j):
            # A refit's prediction holds a date at its last value, unless it extrapolates linearly.
            held = None if sample.columns[j].extrapolates_linearly else dates[near[-1:]]
            level = trend.at(rows, dates[_spread(near, settings.curve_bins)]).mean(axis=0)
            eta += level - trend.at(rows, held)[0]
        of_date = _sum_of_lookups(refitted, j)
        eta += of_date[near].mean(axis=0) - of_date[rows]
        each[is_forward].append(HeldOut(rows, eta, sample.weights[rows]))
    return each
