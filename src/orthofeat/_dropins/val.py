"""Drop-ins for the ``*val`` functions of ``numpy.polynomial``."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike

from orthofeat._basis.vander import MOST_CONVERTED_IF_LINEAR, SHORT_RECURRENCE, kernel_recurrence
from orthofeat._core.annotations import DaskCollection
from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType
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
from orthofeat._dropins.sums import RESULT_DTYPES, SHARED_WORK, evaluate

if TYPE_CHECKING:
    from decimal import Decimal
    from fractions import Fraction

_DOCSTRING = """Evaluate a series of {title}.

    A drop-in for ``numpy.polynomial.{module}.{prefix}val``.{warning}

    Parameters
    ----------
    x : array_like, or any object that adds and multiplies
        The points at which to evaluate the series.
    c : array_like
        The coefficients, by increasing degree along the first axis. Other axes hold more series.
    tensor : bool, default=True
        Whether to evaluate every series at every point. False broadcasts `x` against the other
        axes of `c` instead.

    Returns
    -------
    values : ndarray, scalar or object like `x`
        The values of the series, of shape ``c.shape[1:] + x.shape`` if `tensor` is True. An `x`
        such as a pandas Series or a polynomial gives whatever its own arithmetic gives.

    Examples
    --------
    >>> from {home} import {prefix}val
    >>> {prefix}val([0.0, 0.5, 1.0], [[1, 2], [3, 4]]).shape
    (2, 3)
    """


class _Labelled(Protocol):
    """An array with labels, such as a pandas Series or an xarray DataArray."""

    def to_numpy(self, *args: Any, **kwargs: Any) -> Any: ...


class _Series(Protocol):
    """An instance of one of NumPy's polynomial classes."""

    def cutdeg(self, deg: int) -> Any: ...


_SameT = TypeVar("_SameT", bound=_Labelled | _Series)


class Val(Protocol):
    """The type of `legval` and of the other five ``*val`` functions."""

    @overload
    def __call__(self, x: float, c: Sequence[float], tensor: bool = True) -> np.float64: ...
    @overload
    def __call__(
        self, x: complex | np.number[Any], c: ArrayLike, tensor: bool = True
    ) -> np.inexact[Any] | Array: ...
    @overload
    def __call__(self, x: Array | Sequence[Any], c: ArrayLike, tensor: bool = True) -> Array: ...
    @overload
    def __call__(self, x: _SameT, c: ArrayLike, tensor: bool = True) -> _SameT: ...
    @overload
    def __call__(
        self, x: "Fraction | Decimal | DaskCollection", c: ArrayLike, tensor: bool = True
    ) -> Any: ...


_SCALARS = frozenset([float, int, np.float64])


def _is_pandas_series(x: Any) -> bool:
    return type(x) is getattr(sys.modules.get("pandas"), "Series", None)


def _define(family: NumpyFamily) -> Val:
    """Return the ``*val`` drop-in of one family."""
    original, basis = family.original("val"), family.basis
    recurrence = kernel_recurrence(basis, 0)
    # NumPy's own call takes a microsecond or two, so even attribute lookups on `np` would show.
    ndarray, asarray, float64 = np.ndarray, np.asarray, np.float64
    empty, empty_like = np.empty, np.empty_like

    def val(x: Any, c: ArrayLike, tensor: bool = True) -> Any:
        kind = type(x)
        if kind is not ndarray:
            if kind in _SCALARS:
                return at_scalar(x, asarray(c), tensor)
            if kind is not list and kind is not tuple and kind is not np.memmap:
                return (
                    at_pandas_series(x, c, tensor)
                    if _is_pandas_series(x)
                    else original(x, c, tensor)
                )
            x = asarray(x)
        c = asarray(c)
        dtype = RESULT_DTYPES.get((x.dtype, c.dtype))
        # Without `tensor`, coefficients are scalars, which NumPy 1 and 2 promote differently.
        if dtype is None or not (tensor or (c.ndim == 1 and x.dtype is FLOAT64)):
            return original(x, c, tensor)
        size = c.size
        if dtype is FLOAT32 and size <= 2 and x.size > MOST_CONVERTED_IF_LINEAR:
            return original(x, c)
        if size and x.ndim and c.ndim and (size + 8) * (x.size + 8) < SHARED_WORK:
            # Work for one thread, in a simple layout, can skip the overhead of `evaluate`.
            out = None if len(c) > SHORT_RECURRENCE else in_one_call(x, c, dtype)
            if out is not None:
                return out
        return evaluate(basis, original, (x,), c, dtype)

    def in_one_call(x: Array, c: Array, dtype: DType) -> Array | None:
        """Return the result from one call of the kernel.

        Return None if the layout needs `evaluate`, or if a value may be out of range.
        """
        if c.ndim == 1:
            if x.ndim == 1:
                out: Array = empty(len(x), dtype)
                return None if recurrence.sum((x,), c, out) else out
            if x.flags.forc:
                out = empty_like(x, dtype)
                return None if recurrence.sum((x.ravel("K"),), c, out.ravel("K")) else out
            if len(c) <= 2 and x.size > MOST_CONVERTED_IF_LINEAR:
                # Copying x would take as long as NumPy's arithmetic.
                return asarray(original(x, c))
            out = np.positive(x, dtype=dtype)  # a copy in the layout of NumPy's result
            flat = out.ravel("K")
            return None if recurrence.sum((flat,), c, flat) else out
        if not (x.ndim == 1 or x.flags.c_contiguous) or not (c.ndim <= 2 or c.flags.c_contiguous):
            return None
        out, series = empty(c.shape[1:] + x.shape, dtype), c.reshape(len(c), -1)
        matrix = out.reshape(series.shape[1], x.size).T
        return None if recurrence.sum((x.ravel(),), series, matrix) else out

    def at_scalar(x: float, c: Array, tensor: bool) -> Any:
        if c.ndim == 1 and (c.dtype is FLOAT64 or c.dtype == int) and -1e300 < x < 1e300:
            n_terms = len(c)
            if 0 < n_terms <= SHORT_RECURRENCE and (value := recurrence.sum_at(x, c)) == value:
                return float64(value)
        return original(x, c, tensor)

    def at_pandas_series(x: Any, c: ArrayLike, tensor: bool) -> Any:
        """Evaluate the series at a pandas Series, keeping its index, name and metadata."""
        c = asarray(c)
        dtype: DType | None = None
        if c.ndim == 1 and isinstance(x.dtype, np.dtype) and (x.dtype, c.dtype) in RESULT_DTYPES:
            if x.dtype is FLOAT64:
                dtype = FLOAT64
            elif len(c) > 8:  # pandas has its own promotion rules, which are slow to query.
                dtype = original(x.iloc[:0], c[:3]).dtype
        if dtype is None:
            return original(x, c, tensor)
        values = val(x.to_numpy(), c).astype(dtype, copy=False)
        return type(x)(values, x.index, name=x.name, copy=False).__finalize__(x)

    docstring = _DOCSTRING.format(
        **family._asdict(), home=family.home, warning=warning_for(family, "val")
    )
    return publish(val, f"{family.prefix}val", docstring, family.home)


legval = _define(LEG)
chebval = _define(CHEB)
hermval = _define(HERM)
hermeval = _define(HERME)
lagval = _define(LAG)
polyval = _define(POLY)
