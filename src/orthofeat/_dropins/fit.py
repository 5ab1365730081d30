"""The ``*fit`` functions of ``numpy.polynomial``."""

import warnings
from typing import Any, Literal, Protocol, overload

import numpy as np
from numpy.polynomial import polyutils
from numpy.typing import ArrayLike

from orthofeat._basis.least_squares import fit_series
from orthofeat._basis.samples import Samples
from orthofeat._core.arrays import FLOAT32, FLOAT64, KERNEL_DTYPES, Array, result_dtype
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
    warning_for,
)

_DOCSTRING = """Fit a series of {title} by least squares.

    A drop-in for ``numpy.polynomial.{module}.{prefix}fit``, which holds only a few
    megabytes of the Vandermonde matrix at a time.{warning}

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

# With `full`, both must decompose the same small matrix, and NumPy is as quick on a Vandermonde
# matrix of fewer entries than this. Each degree costs it as much as some points.
TINY, _POINTS_PER_DEGREE = 2000, 500
_EPSILONS = {dtype: np.finfo(dtype).eps for dtype in (FLOAT32, FLOAT64)}


class FitFunction(Protocol):
    """The type of `legfit` and of the other five ``*fit`` functions."""

    @overload
    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        deg: ArrayLike,
        rcond: float | None = None,
        full: Literal[False] = False,
        w: ArrayLike | None = None,
    ) -> Array: ...
    @overload
    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        deg: ArrayLike,
        rcond: float | None = None,
        *,
        full: Literal[True],
        w: ArrayLike | None = None,
    ) -> tuple[Array, list[Any]]: ...
    @overload
    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        deg: ArrayLike,
        rcond: float | None,
        full: Literal[True],
        w: ArrayLike | None = None,
    ) -> tuple[Array, list[Any]]: ...
    @overload
    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        deg: ArrayLike,
        rcond: float | None = None,
        full: bool = False,
        w: ArrayLike | None = None,
    ) -> Array | tuple[Array, list[Any]]: ...


def _is_readable(array: Array) -> bool:
    return array.dtype.char in KERNEL_DTYPES


def _is_plain(x: Array, y: Array, w: Array | None) -> bool:
    """Whether the arguments are valid and real. NumPy has the errors for the rest."""
    return (
        x.ndim == 1
        and 1 <= y.ndim <= 2
        and len(x) == len(y)
        and y.size > 0
        and _is_readable(x)
        and _is_readable(y)
        and (w is None or (w.shape == x.shape and _is_readable(w)))
    )


def _listed_degrees(deg: ArrayLike) -> list[int] | None:
    """The degrees to fit, in increasing order; None if NumPy would refuse them."""
    if type(deg) is int:
        return list(range(check_degree(deg, "deg") + 1)) if 0 <= deg < 1 << 63 else None
    given = np.asarray(deg)
    if given.ndim > 1 or given.dtype.kind not in "iu" or not given.size:
        return None
    degrees: list[int] = sorted(given.ravel().tolist())
    if degrees[0] < 0:
        return None
    top = check_degree(degrees[-1], "deg")
    return degrees if given.ndim else list(range(top + 1))


def _define(family: NumpyFamily) -> FitFunction:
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
        if full and type(deg) is int and (x.size + _POINTS_PER_DEGREE) * (deg + 1) < TINY:
            return original(x, y, deg, rcond, full, w)
        y, w = np.asarray(y), None if w is None else np.asarray(w)
        degrees = _listed_degrees(deg) if _is_plain(x, y, w) else None
        if degrees is None or len(x) <= len(degrees):
            return original(x, y, deg, rcond, full, w)
        cut: Any = len(x) * _EPSILONS[result_dtype(x.dtype)] if rcond is None else rcond
        samples = Samples.of(x, y, w)
        found = fit_series(basis, samples, degrees, cut, full)
        if found is None:
            return original(x, y, deg, rcond, full, w)

        is_single = x.dtype.char == y.dtype.char == "f" and (w is None or w.dtype.char == "f")
        dtype = FLOAT32 if is_single else FLOAT64
        coef = found.coef if y.ndim == 2 else found.coef[:, 0]
        if degrees != list(range(len(degrees))):
            coef, fitted = np.zeros((degrees[-1] + 1, *y.shape[1:])), coef
            coef[degrees] = fitted
        coef = np.ascontiguousarray(coef, dtype)
        if full:
            residuals, values = found.residuals.astype(dtype), found.singular_values.astype(dtype)
            return coef, [residuals, np.int32(found.rank), values, cut]
        if found.rank != len(degrees):
            warnings.warn("The fit may be poorly conditioned", _RANK_WARNING, stacklevel=2)
        return coef

    docstring = _DOCSTRING.format(**family._asdict(), warning=warning_for(family, "fit"))
    return publish(fit, f"{family.prefix}fit", docstring)


legfit = _define(LEG)
chebfit = _define(CHEB)
hermfit = _define(HERM)
hermefit = _define(HERME)
lagfit = _define(LAG)
polyfit = _define(POLY)
