"""The choice among SciPy's distributions that ``mapping="best_fit"`` makes."""

import threading
import warnings

import numpy as np
from scipy import stats

from orthofeat._core.arrays import Array

# The distributions that mapping="best_fit" tries. The simplest come first, and so win ties.
CANDIDATES = (
    "norm",
    "uniform",
    "expon",
    "logistic",
    "laplace",
    "gumbel_r",
    "gamma",
    "lognorm",
    "weibull_min",
    "t",
    "beta",
)
# The candidates that are also fitted with their support starting at 0. If the density can be
# infinite at its start, a free start moves to the smallest point, which ruins the fit.
_FROM_ZERO = ("expon", "gamma", "lognorm", "weibull_min")
# The most points that `best_fit` is given; more take longer to fit. They are evenly spaced
# quantiles, which represent the column with far less noise than a random sample.
FIT_POINTS = 2000


# This lock keeps `catch_warnings` blocks from overlapping across threads, which would leave the
# whole process with all warnings ignored.
_WARNINGS_LOCK = threading.Lock()


def best_fit(points: Array) -> tuple[str, tuple[float, ...]] | None:
    """Return the name and parameters of the candidate with the lowest AIC, or None if none fits.

    `points` must be sorted.
    """
    with _WARNINGS_LOCK, warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        centre, spread = points[len(points) // 2], points[-1] - points[0]
        spread *= np.std((points - centre) / spread)
        if not 0 < spread < np.inf:
            return None
        fits = [_fit(name, points, centre, spread) for name in CANDIDATES]
        if points[0] > 0:
            fits += [_fit(name, points, 0.0, spread, floc=0.0) for name in _FROM_ZERO]
    best = min(filter(None, fits), key=lambda fit: fit[0], default=None)
    return None if best is None else best[1:]


def _fit(
    name: str, points: Array, centre: float, spread: float, **fixed: float
) -> tuple[float, str, tuple[float, ...]] | None:
    """Return the AIC, name and parameters of a maximum-likelihood fit, or None if it fails.

    The AIC uses the probability of the interval around each distinct value, since a density could
    win by being infinite at a tie.
    """
    family = getattr(stats, name)
    standard = (points - centre) / spread  # SciPy's optimiser depends on the unit
    values, counts = np.unique(standard, return_counts=True)
    edges = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    try:
        *shapes, location, scale = family.fit(standard, **fixed)
        mass = np.diff(family.cdf(edges, *shapes, location, scale))
    except Exception:  # optimisers fail in many ways, and other candidates remain
        return None
    parameters = tuple(map(float, (*shapes, centre + spread * location, spread * scale)))
    aic = 2 * (len(parameters) - len(fixed)) - 2 * float(counts @ np.log(np.maximum(mass, 1e-300)))
    usable = np.isfinite([aic, *parameters]).all() and parameters[-1] > 0
    return (aic, name, parameters) if usable else None
