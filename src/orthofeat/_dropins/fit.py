"""The ``*fit`` functions of ``numpy.polynomial``."""

import warnings
from typing import Any, Protocol

import numpy as np
from numpy.polynomial import polyutils
from numpy.typing import ArrayLike

from orthofeat._basis.least_squares import Samples, fit_series
from orthofeat._basis.vander import KERNEL_DTYPES
from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, result_dtype
from orthofeat._core.limits import check_degree
from orthofeat._dropins.numpy_families import (
    CHEB,
    HERM,
    HERME,
    LAG,
    LEG,
    POLY,
    NumpyFamily,
    publish,
)

_DOCSTRING = """Fit a series of {title} by least squares.

    A drop-in for ``numpy.polynomial.{module}.{prefix}fit``, which holds only a few
    megabytes of the Vandermonde matrix at a time.

    Parameters
    ----------
    x : array_like of shape (n,)
    y : array_like of shape (n,) or (n, k)
    deg : int or list of int
        The highest degree, or the degrees to use.
    rcond : float, optional
        Singular values below this share of the largest count as zero. The default is n times
        the precision of `x`.
    full : bool, default=False
        Also return diagnostics, in place of a ``RankWarning`` for a deficient rank.
    w : array_like of shape (n,), optional
        Multiplies the residuals, before they are squared.

    Returns
    -------
    coef : ndarray of shape (deg + 1,) or (deg + 1, k)
    [residuals, rank, singular_values, rcond] : list
        Only if `full` is true.

    Examples
    --------
    >>> from orthofeat import {prefix}fit
    >>> {prefix}fit([0.0, 0.5, 1.0], [2, 2, 2], 1)[0].round(9).item()
    2.0
    """

# NumPy 2 moved it.
_RANK_WARNING = getattr(np.exceptions, "RankWarning", None) or polyutils.RankWarning  # type: ignore[attr-defined]

# NumPy is as quick on a matrix of fewer entries. Each degree costs it as much as some points.
TINY, _POINTS_PER_DEGREE = 4000, 500


class Fit(Protocol):
    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        deg: ArrayLike,
        rcond: float | None = None,
        full: bool = False,
        w: ArrayLike | None = None,
    ) -> Any: ...


def _is_plain(x: Array, y: Array, deg: Array, w: Array | None) -> bool:
    """Whether the arguments are valid and real. NumPy has the errors for the rest."""
    return (
        x.ndim == 1
        and 1 <= y.ndim <= 2
        and len(x) == len(y)
        and y.size > 0
        and x.dtype.char in KERNEL_DTYPES
        and y.dtype.char in KERNEL_DTYPES
        and (w is None or (w.shape == x.shape and w.dtype.char in KERNEL_DTYPES))
        and deg.ndim <= 1
        and deg.dtype.kind in "iu"
        and deg.size > 0
    )


def _define(family: NumpyFamily) -> Fit:
    original, basis = family.original("fit"), family.basis

    def fit(
        x: ArrayLike,
        y: ArrayLike,
        deg: ArrayLike,
        rcond: float | None = None,
        full: bool = False,
        w: ArrayLike | None = None,
    ) -> Any:
        x = np.asarray(x)
        if type(deg) is int and (x.size + _POINTS_PER_DEGREE) * (deg + 1) < TINY:
            return original(x, y, deg, rcond, full, w)
        y, deg, w = np.asarray(y), np.asarray(deg), None if w is None else np.asarray(w)
        if not _is_plain(x, y, deg, w) or min(listed := deg.ravel().tolist()) < 0:
            return original(x, y, deg, rcond, full, w)
        top = check_degree(max(listed), "deg")
        degrees = np.array(sorted(listed)) if deg.ndim else np.arange(top + 1)
        cut: Any = len(x) * np.finfo(result_dtype(x.dtype)).eps if rcond is None else rcond
        found = fit_series(basis, Samples(x, y.reshape(len(y), -1), w), degrees, cut)
        if found is None:
            return original(x, y, deg, rcond, full, w)

        is_single = x.dtype.char == y.dtype.char == "f" and (w is None or w.dtype.char == "f")
        dtype = FLOAT32 if is_single else FLOAT64
        coef = np.zeros((top + 1, *y.shape[1:]), dtype)
        coef[degrees] = found.coef if y.ndim == 2 else found.coef[:, 0]
        if full:
            residuals, values = found.residuals.astype(dtype), found.singular_values.astype(dtype)
            return coef, [residuals, found.rank, values, cut]
        if found.rank != len(degrees):
            warnings.warn("The fit may be poorly conditioned", _RANK_WARNING, stacklevel=2)
        return coef

    return publish(fit, f"{family.prefix}fit", _DOCSTRING.format(**family._asdict()))


legfit = _define(LEG)
chebfit = _define(CHEB)
hermfit = _define(HERM)
hermefit = _define(HERME)
lagfit = _define(LAG)
polyfit = _define(POLY)
