"""Series for the battery, whose last fifth a default regressor forecasts from their dates alone."""

import itertools
import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import signal

import orthofeat as of

# For each step: its frequency, the number of rows, and how many of them share a passing effect.
STEPS = {"hourly": ("h", 30_000, 24), "daily": ("D", 1800, 5), "monthly": ("MS", 120, 1)}
REPEATS = 4  # of each series, since a monthly forecast has few rows


def _season(times):
    phase = 2 * np.pi * times.day_of_year.to_numpy() / 365.25
    return 3 * np.sin(phase) + np.cos(2 * phase)


# From the times, and their share of the training range, to what lasts and to the level that a
# forecast should reach. A trend is not extended, so its level is the last one.
SERIES = {
    "steady": lambda times, share: (0 * share, 0 * share),
    "shifting": lambda times, share: (4.0 * (share > 0.7),) * 2,
    "late shift": lambda times, share: (4.0 * (share > 0.9),) * 2,
    "trending": lambda times, share: (8 * share, 8 * np.minimum(share, 1)),
    "seasonal": lambda times, share: (_season(times),) * 2,
}


class ForecastCase(NamedTuple):
    series: str
    step: str
    seed: int = 0

    @property
    def limit(self):
        """A level that must be estimated from the latest rows cannot be as good as the true one."""
        return 1.05 if self.series == "steady" else 1.3


def _squared_errors(case, rng):
    frequency, n_rows, spell = STEPS[case.step]
    times, cut = pd.date_range("2011", periods=n_rows, freq=frequency), n_rows * 4 // 5
    mean, level = SERIES[case.series](times, np.arange(n_rows) / cut)
    passing = signal.lfilter([1], [1, -0.5], rng.normal(size=n_rows // spell)).repeat(spell)
    y, X = mean + 0.6 * passing + rng.normal(size=n_rows), pd.DataFrame({"t": times})
    forecast = of.OrthogonalRegressor().fit(X[:cut], y[:cut]).predict(X[cut:])
    rival = y[:cut].mean() if case.series == "steady" else level[cut:]
    return [np.mean((guess - y[cut:]) ** 2) for guess in (forecast, rival)]


def over_lasting_level(case):
    """The forecasts' RMSE over that of the training mean if nothing lasts, or of the true level."""
    rng = np.random.default_rng(zlib.crc32(repr(case).encode()))
    ours, theirs = np.sum([_squared_errors(case, rng) for _ in range(REPEATS)], axis=0)
    return float(np.sqrt(ours / theirs))


def forecast_cases(seed=0):
    return [ForecastCase(*case, seed) for case in itertools.product(SERIES, STEPS)]
