"""A test of whether a monthly or yearly pattern recurs, or was only seen once.

Rows that are close in time share their noise. A cycle with few turns (repetitions of its period)
can learn that noise, and rows held out at random cannot reveal it. So the pattern that the turns
share is compared with the differences between them, one harmonic at a time. Drift and other
autocorrelation raise both alike.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage, special

from orthofeat._columns.cycles import length_of_period, mean_length_of_period
from orthofeat._core.arrays import TINY, Array
from orthofeat._search.state import State


def _cells(state: State, j: int, period: str) -> tuple[Array, Array, int]:
    """Return the rows that have a date, the number of each one's cell, and the cells in a turn.

    A cell is a day, or as much of a turn as lies between two dates if those are sparser.
    """
    ranked, day_starts = state.sample.ranked(j), state.sample.columns[j].calendar_edges[-1]
    rows, seconds = ranked.order, state.sample.part.X.column(j)[ranked.order].astype(np.float64)
    days, n_days = ranked.between(day_starts).codes[rows] - 1, len(day_starts) + 1
    starts = seconds - days * length_of_period(period) / n_days
    turns = np.round((starts - starts.min()) / mean_length_of_period(period))
    # Turns without rows are left out, even if they lie within the range of the dates.
    days = days + n_days * np.unique(turns, return_inverse=True)[1]
    spacings = np.diff(np.unique(days))
    n_cells = max(round(n_days / np.median(spacings)), 1) if len(spacings) else 1
    return rows, np.round((days - days.min()) * n_cells / n_days).astype(np.intp), n_cells


def _means_by_turn(state: State, j: int, period: str) -> tuple[Array, Array]:
    """Return the detrended partial residuals of cycle `j`, and a mask of the cells that have rows.

    The partial residuals are the residuals plus the fitted effects of the cycle and its date. They
    are averaged into an array of shape (turns, cells, outputs of the loss).
    """
    sample, source = state.sample, state.sample.table.index.source(j)
    own = replace(
        state, bundles={b: state.bundles[b] for k in (j, source) for b in state.own_bundles(k)}
    )
    sums = sample.matrix(own.terms).dot(own.coefficients[:-1]) * state.curvature - state.slopes
    rows, cells, n_cells = _cells(state, j, period)
    totals, weights = np.zeros((2, (cells.max() // n_cells + 1) * n_cells, sums.shape[1]))
    np.add.at(totals, cells, sums[rows] / state.unit**0.5)
    np.add.at(weights, cells, state.curvature[rows])
    means, is_seen = totals / (weights + TINY), weights[:, 0] > 0

    # A moving mean over one whole turn holds the trend, and nothing of the pattern.
    seen, width = np.flatnonzero(is_seen), is_seen.reshape(-1, n_cells).sum(axis=1).max()
    trend = ndimage.uniform_filter1d(means[seen], width, axis=0)
    means[seen] -= trend[np.arange(len(seen)).clip(width // 2, len(seen) - (width + 1) // 2)]
    return means.reshape(-1, n_cells, sums.shape[1]), is_seen.reshape(-1, n_cells, 1)


def _chance(means: Array, is_seen: Array) -> float:
    """Return the probability that turns with no pattern in common would agree as well as these.

    For each harmonic, an analysis of variance gives minus the logarithm of a p-value. Without a
    pattern, the sum of k such values has a gamma distribution. The sum is tried for k = 1, 2, 4 and
    so on, so that smooth and sharp patterns both show.
    """
    is_repeated = is_seen.sum(axis=0)[:, 0] > 1
    if is_repeated.sum() < 2:
        return 1.0
    means, is_seen = means[:, is_repeated], is_seen[:, is_repeated]
    counts = is_seen.sum(axis=0)
    shared = means.sum(axis=0) / counts * is_seen
    between, within = (
        np.square(np.abs(np.fft.rfft(each, axis=1)[:, 1:])).sum(axis=0)
        for each in (shared, means - shared)
    )
    nats = (counts.mean() - 1) * (np.log(between + within + TINY) - np.log(within + TINY))
    sizes = np.minimum(2 ** np.arange(len(nats).bit_length() + 1), len(nats))
    sums = np.cumsum(nats.mean(axis=1))[sizes - 1]
    return float((special.gammaincc(sizes, sums) * np.arange(1, len(sizes) + 1) ** 2).min())


def non_recurring_cycles(state: State, columns: list[int]) -> frozenset[int]:
    """Return those of `columns` that are monthly or yearly cycles whose turns do not agree.

    `state` must be additive.
    """
    periods = {j: state.sample.columns[j].cycle_period for j in columns}
    return frozenset(
        j
        for j, period in periods.items()
        if period in ("month", "year")
        and _chance(*_means_by_turn(state, j, str(period))) > state.settings.season_chance
    )
