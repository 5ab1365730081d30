"""A test of whether a monthly or yearly pattern recurs, or was only seen once.

Rows that are close in time share their noise. A cycle with few turns (repetitions of its period)
can learn that noise, and rows held out at random cannot reveal it. So the turns are compared with
each other, both at their true alignment and at every circular shift. A shift keeps the
autocorrelation within each turn.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from orthofeat._columns.cycles import length_of_period
from orthofeat._core.arrays import Array
from orthofeat._search.state import Fit

# The agreement is measured up to each of these harmonics, so that smooth and sharp patterns show.
_HARMONICS = (2, 12, 366)
# The mean lengths of a month and a year are these fractions of their cycles' periods.
_MEAN_LENGTHS = {"month": 365.2425 / 12 / 31, "year": 365.2425 / 366}


def _means_by_turn(fit: Fit, j: int, period: str) -> tuple[Array, float]:
    """Return the detrended partial residuals of cycle `j`, and the number of turns in the data.

    The partial residuals are the residuals plus the fitted effects of the cycle and its date. They
    are averaged into an array of shape (turns, days, outputs of the loss).
    """
    sample, source = fit.sample, fit.sample.table.index.source(j)
    day_starts = sample.columns[j].calendar_edges[-1]
    own = replace(fit, groups={g: f for g, f in fit.groups.items() if g.columns[0] in (j, source)})
    sums = sample.matrix(own.terms).dot(own.coefficients[:-1]) * fit.curvature - fit.slopes
    rows, seconds = sample.ranked(j).order, sample.part.X.column(j).astype(np.float64)
    codes = sample.ranked(j).between(day_starts).codes[rows]
    days = np.unique(codes, return_inverse=True)[1]
    length = length_of_period(period) * _MEAN_LENGTHS[period]
    starts = seconds[rows] - (codes - 1) * day_starts[0]
    turns = np.unique(np.round((starts - starts.min()) / length), return_inverse=True)[1]
    totals, weights = np.zeros((2, (turns.max() + 1) * (days.max() + 1), sums.shape[1]))
    np.add.at(totals, turns * (days.max() + 1) + days, sums[rows])
    np.add.at(weights, turns * (days.max() + 1) + days, fit.curvature[rows])

    # A moving mean over one whole turn holds the trend, and nothing of the pattern.
    means, n_days = totals / (weights + 1e-300), days.max() + 1
    seen = np.flatnonzero(weights[:, 0])
    # Years without rows do not count as turns, even if they lie within the range of the dates.
    fullest = np.bincount(seen // n_days).max()
    n_turns = float(min(np.ptp(seconds[rows]) / length, len(seen) / fullest))
    width = min(max(round(len(seen) / max(n_turns, 1)), 1), len(seen))
    trend = ndimage.uniform_filter1d(means[seen], width, axis=0)
    centres = np.arange(len(seen)).clip(width // 2, len(seen) - (width + 1) // 2)
    means[seen] -= trend[centres]
    return means.reshape(-1, n_days, sums.shape[1]), n_turns


def _agreement(means: Array) -> float:
    """Return a z-score for the agreement between turns.

    The score is the sum of the products of different turns, divided by its standard deviation under
    random circular shifts.
    """
    spectra = np.fft.rfft(means / (np.abs(means).max() or 1), axis=1)[:, 1:]
    powers = np.abs(spectra) ** 2
    products = (np.abs(spectra.sum(axis=0)) ** 2 - powers.sum(axis=0)).sum(axis=1)
    variances = (powers.sum(axis=0) ** 2 - (powers**2).sum(axis=0)).sum(axis=1)
    return float(
        max(products[:k].sum() / (variances[:k].sum() + 1e-200) ** 0.5 for k in _HARMONICS)
    )


def non_recurring_cycles(fit: Fit, columns: list[int]) -> frozenset[int]:
    """Return those of `columns` that are monthly or yearly cycles whose turns do not agree.

    `fit` must be additive.
    """
    rejected = set()
    for j in columns:
        period = fit.sample.columns[j].cycle_period
        if isinstance(period, str) and period in _MEAN_LENGTHS:
            means, n_turns = _means_by_turn(fit, j, period)
            # Even a perfect wave scores only the square root of the number of ordered pairs of
            # turns.
            needed = min(fit.settings.season_evidence, 0.8 * max(n_turns * (n_turns - 1), 0) ** 0.5)
            if _agreement(means) <= needed:
                rejected.add(j)
    return frozenset(rejected)
