"""Drop-ins for the ``*fit`` functions of ``numpy.polynomial``."""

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

    A drop-in for ``numpy.polynomial.{module}.{prefix}fit``. Unlike NumPy, it holds only a few
    megabytes of the Vandermonde matrix at a time.{warning}

    Parameters
    ----------
    x : array_like of shape (n,)
        The points at which the values were observed.
    y : array_like of shape (n,) or (n, k)
        The values to fit. Each column of a matrix gets a series of its own.
    deg : int or list of int
        The highest degree of the series, or a list of the only degrees to use.
    rcond : float, optional
        Singular values below this fraction of the largest count as zero. The default is n times
        the machine epsilon of the dtype of `x`.
    full : bool, default=False
        Whether to return diagnostics as well. If False, a deficient rank gives a ``RankWarning``.
    w : array_like of shape (n,), optional
        A factor for each point, which multiplies its residual before that is squared.

    Returns
    -------
    coef : ndarray of shape (deg + 1,) or (deg + 1, k)
        The coefficients, by increasing degree. A degree that a list `deg` leaves out gets 0.
    diagnostics : list
        The list ``[residuals, rank, singular_values, rcond]``, returned only if `full` is True.
        It holds the sums of squared residuals, the rank and the singular values of the scaled
        Vandermonde matrix, and the cutoff that was used.

    Examples
    --------
    >>> from {home} import {prefix}fit
    >>> {prefix}fit([0.0, 0.5, 1.0], [2, 2, 2], 1)[0].round(9).item()
    2.0
    """

# NumPy 2 moved RankWarning from `polyutils` to `exceptions`.
_RANK_WARNING = getattr(np.exceptions, "RankWarning", None) or polyutils.RankWarning  # type: ignore[attr-defined]

# With `full`, a fit whose Vandermonde matrix has fewer than `FEWEST_ENTRIES_IF_FULL` entries is
# left to NumPy. NumPy is as quick there, because we would have to decompose the same small matrix.
# Its overhead for each degree is counted as `_POINTS_PER_DEGREE` more points.
FEWEST_ENTRIES_IF_FULL, _POINTS_PER_DEGREE = 2000, 500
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
    """Return whether the arguments are valid and real. NumPy handles or refuses all others."""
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
    """Return the degrees to fit in increasing order, or None if NumPy would refuse them."""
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
    """Return the ``*fit`` drop-in of one family."""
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
        if (
            full
            and type(deg) is int
            and (x.size + _POINTS_PER_DEGREE) * (deg + 1) < FEWEST_ENTRIES_IF_FULL
        ):
            return original(x, y, deg, rcond, full, w)
        y, w = np.asarray(y), None if w is None else np.asarray(w)
        degrees = _listed_degrees(deg) if _is_plain(x, y, w) else None
        if degrees is None or len(x) <= len(degrees):
            return original(x, y, deg, rcond, full, w)
        cutoff: Any = len(x) * _EPSILONS[result_dtype(x.dtype)] if rcond is None else rcond
        samples = Samples.of(x, y, w)
        result = fit_series(basis, samples, degrees, cutoff, full)
        if result is None:
            return original(x, y, deg, rcond, full, w)

        is_single = x.dtype.char == y.dtype.char == "f" and (w is None or w.dtype.char == "f")
        dtype = FLOAT32 if is_single else FLOAT64
        coef = result.coef if y.ndim == 2 else result.coef[:, 0]
        if degrees != list(range(len(degrees))):
            coef, fitted = np.zeros((degrees[-1] + 1, *y.shape[1:])), coef
            coef[degrees] = fitted
        coef = np.ascontiguousarray(coef, dtype)
        if full:
            residuals, values = (
                result.residuals.astype(dtype),
                result.singular_values.astype(dtype),
            )
            return coef, [residuals, np.int32(result.rank), values, cutoff]
        if result.rank != len(degrees):
            warnings.warn("The fit may be poorly conditioned", _RANK_WARNING, stacklevel=2)
        return coef

    docstring = _DOCSTRING.format(
        **family._asdict(), home=family.home, warning=warning_for(family, "fit")
    )
    return publish(fit, f"{family.prefix}fit", docstring, family.home)


legfit = _define(LEG)
chebfit = _define(CHEB)
hermfit = _define(HERM)
hermefit = _define(HERME)
lagfit = _define(LAG)
polyfit = _define(POLY)
