"""Checking and evaluating the SciPy distribution that a column is mapped through."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import stats

from orthofeat._basis.cdf_tables import CdfTable, tabulate_cdf
from orthofeat._core.arrays import Array
from orthofeat._estimator.random_variables import (
    damaged_normals,
    prepare_for_copies,
    repair_normals,
)

# How far a CDF may lie outside [0, 1], as it can after numerical integration or rounding of angles.
_CDF_TOLERANCE = 1e-4
# The number of values, besides the two ends, at which `fit` checks a user's CDF. More would catch
# more errors early, but some CDFs take a millisecond for each value.
_N_CHECKED_VALUES = 128
# How far a training value may lie outside a bounded support, as a fraction of its width. This
# allows for values that were saved with six digits.
_SUPPORT_TOLERANCE = 1e-6
# The number of evenly spaced quantiles at which a column's CDF is compared with a distribution's.
N_COMPARED_QUANTILES = 100
# The difference between those CDFs, beyond what chance explains, that causes a warning. A normal
# distribution reaches it if its centre is off by a quarter of its scale, or that scale by half.
_LARGEST_MISS = 0.1

_DAMAGED_NORMAL_MESSAGE = (
    "The mapping holds a scipy.stats.Normal that an earlier copy or pickle turned into a standard "
    "normal. Fit again, which restores it."
)


def check_distribution(mapping: Any) -> None:
    """Raise unless `mapping` is a continuous SciPy distribution with valid, scalar parameters."""
    frozen = isinstance(getattr(mapping, "dist", None), stats.rv_continuous)
    # SciPy's newer classes, such as stats.Normal, share no public base.
    modern = hasattr(mapping, "icdf") and not isinstance(mapping, type)
    if modern and any("Discrete" in base.__name__ for base in type(mapping).__mro__):
        modern = False
    if not (frozen or modern or isinstance(mapping, stats.rv_histogram)):
        raise ValueError(
            "mapping must be 'quantile', 'smooth', 'minmax', 'best_fit', None or a frozen "
            f"continuous scipy.stats distribution such as scipy.stats.norm(0, 1), got {mapping!r}."
        )
    prepare_for_copies(mapping)
    repair_normals(mapping)  # scikit-learn copies a parameter grid before an estimator sees it
    probe = _unchecked_cdf(mapping, np.zeros(1))
    if probe.shape != (1,) or np.isnan(probe).any():
        raise ValueError("The distribution given as mapping needs valid, scalar parameters.")


def warn_if_damaged(distribution: Any) -> None:
    """Warn if a copy or pickle has turned a ``Normal`` in `distribution` into a standard one.

    This only warns because a loaded estimator may have been fitted before or after the damage.
    """
    if any(damaged_normals(distribution)):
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


def density(distribution: Any, x: Array) -> Array:
    """Return the density at `x`, and 0 where that is not a number."""
    with np.errstate(all="ignore"):
        return np.nan_to_num(np.asarray(distribution.pdf(x.astype(np.float64)), np.float64))


def tabulated_cdf(distribution: Any) -> CdfTable | None:
    """Return the distribution's CDF as a table for the kernel, or None if none is close enough."""
    inverse = distribution.icdf if hasattr(distribution, "icdf") else distribution.ppf
    low, high = map(float, distribution.support())
    try:
        with np.errstate(all="ignore"):
            quartiles = np.asarray(inverse(np.array([0.25, 0.5, 0.75])), np.float64)
        return tabulate_cdf(partial(_unchecked_cdf, distribution), quartiles, (low, high))
    except Exception:
        # A user's distribution needs no inverse, and its CDF may fail far from the data. A failure
        # at the data themselves is raised when SciPy evaluates them.
        return None


def check_support(distribution: Any, name: str, ends: Array, is_single: bool) -> None:
    """Raise if a column's least or greatest value, in `ends`, is outside the support.

    A value may exceed the support by a rounding error, which is that of float32 if `is_single`.
    """
    support = np.array(distribution.support(), np.float64)
    size = np.abs(support[np.isfinite(support)]).max(initial=0)
    slack = 4 * size * float(np.finfo(np.float32 if is_single else np.float64).eps)
    low, high = support.tolist()
    if high - low < np.inf:
        slack = max(slack, _SUPPORT_TOLERANCE * (high - low))
    if ends[0] < low - slack or ends[1] > high + slack:
        raise ValueError(
            f"Column {name!r} runs from {ends[0]} to {ends[1]}, but the distribution given as "
            f"mapping covers only {low} to {high}, so all values beyond that would get the "
            "same features. Widen it, or use mapping='quantile'. SciPy's distributions take a "
            "start and a width: uniform(-1, 2) runs from -1 to 1."
        )


def warn_unless_uniform(distribution: Any, name: str, points: Array, n_values: int) -> None:
    """Warn if the CDF maps a column of `n_values` values far from a uniform distribution.

    `points` are the column's quantiles at the middles of equal steps in level. The statistic is
    Kolmogorov's, which exceeds 2 / sqrt(n) by chance in under one of a thousand samples.
    """
    levels = (np.arange(len(points)) + 0.5) / len(points)
    mapped = cdf(distribution, name, points)
    i = np.abs(mapped - levels).argmax()
    if abs(mapped[i] - levels[i]) > _LARGEST_MISS + 2 / np.sqrt(n_values):
        warnings.warn(
            f"The distribution in the mapping of column {name!r} maps it far from uniform: "
            f"{levels[i]:.0%} of the column lies below {points[i]:g}, but {mapped[i]:.0%} of the "
            "distribution. Its features will be correlated, or will miss detail. Check the "
            "distribution's location and scale, or use mapping='quantile'.",
            stacklevel=2,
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
