"""Mappings through SciPy's distributions: given ones, and the best of several fits."""

import threading
import warnings
from typing import Any

import numpy as np
from scipy import stats

from orthofeat._core.arrays import Array
from orthofeat._estimator.random_variables import is_spoilt, keep_normals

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
# A CDF may miss [0, 1] by this much, as when it is integrated or its angles were rounded.
_SLACK = 1e-4
# A fit tries a given CDF at the ends and at about this many rows. Some take a millisecond each.
_TRIED_VALUES = 128

_SPOILT = (
    "The mapping holds a scipy.stats.Normal that an earlier copy or pickle turned into a standard "
    "normal. Make the distribution anew, and fit again."
)

keep_normals()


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
    keep_normals()
    if is_spoilt(mapping):
        raise ValueError(_SPOILT)
    probe = _unchecked_cdf(mapping, np.zeros(1))
    if probe.shape != (1,) or np.isnan(probe).any():
        raise ValueError("The distribution given as mapping needs valid, scalar parameters.")


def warn_if_spoilt(distribution: Any) -> None:
    """For a loaded fit, which may have been made before or after the damage."""
    if is_spoilt(distribution):
        warnings.warn(_SPOILT, stacklevel=2)


def thaw(distribution: Any) -> Any:
    """A SciPy object for `distribution`, which may be a name and parameters from `best_fit`."""
    if isinstance(distribution, tuple):
        name, parameters = distribution
        return getattr(stats, name)(*parameters)
    return distribution


def _unchecked_cdf(distribution: Any, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.asarray(distribution.cdf(x.astype(np.float64)), dtype=np.float64)


def cdf(distribution: Any, name: str, x: Array) -> Array:
    """Of values of the column `name`. Gaps and infinity are left for the kernel to report."""
    u = _unchecked_cdf(distribution, x)
    is_wrong = ~((u >= -_SLACK) & (u <= 1 + _SLACK)) & np.isfinite(x)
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
    """Refuse in the fit what would be refused in the first transform."""
    cdf(distribution, name, np.append(ends, sample[:: len(sample) // _TRIED_VALUES + 1]))


def checked_beyond(distribution: Any, name: str, ends: Array, x: Array) -> Array:
    """`x` as floats, once the CDF has been tried where it lies beyond the ends of the fit."""
    values = x.astype(np.float64, copy=False)
    beyond = values[(values < ends[0]) | (values > ends[1])]
    if len(beyond):
        cdf(distribution, name, beyond)
    return values


# Overlapping `catch_warnings` blocks would leave the whole process with all warnings ignored.
_SILENCING = threading.Lock()


def best_fit(points: Array) -> tuple[str, tuple[float, ...]] | None:
    """The candidate with the lowest AIC on sorted `points`, or None if none fits."""
    with _SILENCING, warnings.catch_warnings(), np.errstate(all="ignore"):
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
