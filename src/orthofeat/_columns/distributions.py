"""Mappings through SciPy's distributions: given ones, and the best of several fits."""

import threading
import warnings
from typing import Any

import numpy as np
from scipy import stats

from orthofeat._core.arrays import Array
from orthofeat._estimator.random_variables import is_spoilt, keep_normals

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
# How far a CDF may lie outside [0, 1], as it can after numerical integration or rounding of angles.
_CDF_TOLERANCE = 1e-4
# The number of values, besides the two ends, at which `fit` checks a user's CDF. More would catch
# more errors early, but some CDFs take a millisecond for each value.
_N_CHECKED_VALUES = 128

_DAMAGED_NORMAL_MESSAGE = (
    "The mapping holds a scipy.stats.Normal that an earlier copy or pickle turned into a standard "
    "normal. Make the distribution anew, and fit again."
)

keep_normals()


def check_distribution(mapping: Any) -> None:
    """Raise unless `mapping` is a continuous SciPy distribution with valid, scalar parameters."""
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
    keep_normals()
    if is_spoilt(mapping):
        raise ValueError(_DAMAGED_NORMAL_MESSAGE)
    probe = _unchecked_cdf(mapping, np.zeros(1))
    if probe.shape != (1,) or np.isnan(probe).any():
        raise ValueError("The distribution given as mapping needs valid, scalar parameters.")


def warn_if_spoilt(distribution: Any) -> None:
    """Warn if a copy or pickle has turned a ``Normal`` in `distribution` into a standard one.

    This only warns because a loaded estimator may have been fitted before or after the damage.
    """
    if is_spoilt(distribution):
        warnings.warn(_DAMAGED_NORMAL_MESSAGE, stacklevel=2)


def thaw(distribution: Any) -> Any:
    """Return `distribution` as a SciPy object, building one from a result of `best_fit`."""
    if isinstance(distribution, tuple):
        name, parameters = distribution
        return getattr(stats, name)(*parameters)
    return distribution


def _unchecked_cdf(distribution: Any, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(distribution.cdf(x.astype(np.float64)), dtype=np.float64)


def cdf(distribution: Any, name: str, x: Array) -> Array:
    """Return the CDF at `x`, values of the column `name`; raise if it is not a probability.

    Gaps and infinity are left for the kernel to report.
    """
    u = _unchecked_cdf(distribution, x)
    is_wrong = ~((u >= -_CDF_TOLERANCE) & (u <= 1 + _CDF_TOLERANCE)) & np.isfinite(x)
    if not is_wrong.any():
        return u
    i = is_wrong.argmax()
    remedy = "Use a distribution that covers the column, or mapping='quantile'."
    if not np.isnan(u[i]):
        remedy += (
            " A circular one, such as vonmises, covers one turn: wrap the angles into"
            " [loc - pi, loc + pi]."
        )
    raise ValueError(
        f"The distribution given as mapping has a CDF of {u[i]:g} at the value {x[i]:g} of column "
        f"{name!r}, which is not a probability in [0, 1]. {remedy}"
    )


def try_cdf(distribution: Any, name: str, ends: Array, sample: Array) -> None:
    """Check the CDF at `ends` and some of `sample`, so that a bad one already fails in `fit`."""
    cdf(distribution, name, np.append(ends, sample[:: len(sample) // _N_CHECKED_VALUES + 1]))


def checked_beyond(distribution: Any, name: str, ends: Array, x: Array) -> Array:
    """Return `x` as float64, after checking the CDF at any values outside the range `ends`."""
    values = x.astype(np.float64, copy=False)
    beyond = values[(values < ends[0]) | (values > ends[1])]
    if len(beyond):
        cdf(distribution, name, beyond)
    return values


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
