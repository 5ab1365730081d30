"""Mappings through SciPy's distributions: given ones, and the best of several fits."""

import warnings
from typing import Any

import numpy as np
from scipy import stats

from orthofeat._core.arrays import Array

# Simplest first, which settles ties.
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
# These are also fitted with their support starting at 0. A free start is drawn to the
# smallest point wherever the density can be infinite there, which spoils the fit.
_FROM_ZERO = ("expon", "gamma", "lognorm", "weibull_min")
# Evenly spaced quantiles stand for the column, with far less noise than a random sample.
FIT_POINTS = 2000


def check_distribution(mapping: Any) -> None:
    frozen = isinstance(getattr(mapping, "dist", None), stats.rv_continuous)
    # SciPy's newer classes, such as stats.Normal, share no public base.
    modern = hasattr(mapping, "icdf") and not isinstance(mapping, type)
    if modern and any("Discrete" in base.__name__ for base in type(mapping).__mro__):
        modern = False
    if not (frozen or modern or isinstance(mapping, stats.rv_histogram)):
        raise ValueError(
            "mapping must be 'quantile', 'minmax', 'best_fit', None or a frozen continuous "
            f"scipy.stats distribution such as scipy.stats.norm(0, 1), got {mapping!r}."
        )
    probe = cdf(mapping, np.zeros(1))
    if probe.shape != (1,) or np.isnan(probe).any():
        raise ValueError("The distribution given as mapping needs valid, scalar parameters.")


def thaw(distribution: Any) -> Any:
    """A SciPy object for `distribution`, which may be a name and parameters from `best_fit`."""
    if isinstance(distribution, tuple):
        name, parameters = distribution
        return getattr(stats, name)(*parameters)
    return distribution


def cdf(distribution: Any, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(distribution.cdf(x.astype(np.float64)), dtype=np.float64)


def best_fit(points: Array) -> tuple[str, tuple[float, ...]] | None:
    """The candidate with the lowest AIC on sorted `points`, or None if none fits."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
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
    """The AIC, name and parameters of a maximum-likelihood fit.

    The AIC uses the probability of the interval around each distinct value, since a
    density could win by being infinite at a tie.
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
