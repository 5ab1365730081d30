"""Checking and evaluating the SciPy distribution that a column is mapped through."""

import warnings
from typing import Any

import numpy as np
from scipy import stats

from orthofeat._core.arrays import Array
from orthofeat._estimator.random_variables import has_damaged_normal, register_normal_reducer

# How far a CDF may lie outside [0, 1], as it can after numerical integration or rounding of angles.
_CDF_TOLERANCE = 1e-4
# The number of values, besides the two ends, at which `fit` checks a user's CDF. More would catch
# more errors early, but some CDFs take a millisecond for each value.
_N_CHECKED_VALUES = 128

_DAMAGED_NORMAL_MESSAGE = (
    "The mapping holds a scipy.stats.Normal that an earlier copy or pickle turned into a standard "
    "normal. Make the distribution anew, and fit again."
)

register_normal_reducer()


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
    register_normal_reducer()
    if has_damaged_normal(mapping):
        raise ValueError(_DAMAGED_NORMAL_MESSAGE)
    probe = _unchecked_cdf(mapping, np.zeros(1))
    if probe.shape != (1,) or np.isnan(probe).any():
        raise ValueError("The distribution given as mapping needs valid, scalar parameters.")


def warn_if_damaged(distribution: Any) -> None:
    """Warn if a copy or pickle has turned a ``Normal`` in `distribution` into a standard one.

    This only warns because a loaded estimator may have been fitted before or after the damage.
    """
    if has_damaged_normal(distribution):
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
