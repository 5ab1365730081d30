"""The ``*val`` functions of ``numpy.polynomial``."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from orthofeat._basis.vander import KERNEL_DTYPES, series_routine
from orthofeat._core.arrays import Array, allocate, result_dtype
from orthofeat._core.limits import MAX_DEGREE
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

_DOCSTRING = """Evaluate a series of {title}.

    A drop-in for ``numpy.polynomial.{module}.{prefix}val``.

    Parameters
    ----------
    x : array_like, or any object that adds and multiplies
    c : array_like
        The coefficients, by increasing degree along the first axis. Other axes hold more series.
    tensor : bool, default=True
        Evaluate every series at every point. False broadcasts `x` against the series.

    Returns
    -------
    ndarray of shape ``c.shape[1:] + x.shape``, or what `x` gives

    Examples
    --------
    >>> from orthofeat import {prefix}val
    >>> {prefix}val([0.0, 0.5, 1.0], [[1, 2], [3, 4]]).shape
    (2, 3)
    """


class Val(Protocol):
    def __call__(self, x: Any, c: ArrayLike, tensor: bool = True) -> Any: ...


def _suits_the_kernel(x: Array, c: Array, tensor: bool) -> bool:
    """Apart from dtypes, these are the cases whose result's dtype and layout are plain."""
    if not (x.dtype.char in KERNEL_DTYPES and c.dtype.char in KERNEL_DTYPES and x.ndim):
        return False
    if x.dtype.kind == "b":  # whose arithmetic, and so the result's dtype, differs by family
        return False
    if not (x.size and c.size and len(c) <= MAX_DEGREE and np.isfinite(c).all()):
        return False
    if c.ndim > 1:
        return bool(tensor and c.flags.c_contiguous and (x.ndim == 1 or x.flags.c_contiguous))
    # Coefficients are then scalars, which NumPy 1 and 2 promote differently.
    return bool(tensor or x.dtype.char != "f" or c.dtype.char == "f")


def _evaluate(family: NumpyFamily, original: Val, x: Array, c: Array) -> Array:
    dtype = np.result_type(x.dtype.newbyteorder("="), result_dtype(c.dtype))
    # Axes from the slowest to the fastest, which NumPy's result keeps too.
    axes = np.argsort(-np.abs(x.strides), kind="stable") if x.ndim > 1 and c.ndim == 1 else None
    ordered = x if axes is None else x.transpose(axes)
    points, series = ordered.reshape(-1), c.reshape(len(c), -1)
    out = allocate((series.shape[1], len(points)), dtype)
    weights = np.ascontiguousarray(series.T, np.float64)
    if series_routine(family.basis, len(c) - 1).dot((points,), weights, out.T):
        # NumPy gives its own values and warnings where input or output is not finite.
        odd = np.flatnonzero(~(np.isfinite(points) & np.isfinite(out).all(axis=0)))
        out[:, odd] = original(points[odd], series)
    result = out.reshape(*c.shape[1:], *ordered.shape)
    return result if axes is None else result.transpose(np.argsort(axes))


def _define(family: NumpyFamily) -> Val:
    original = family.original("val")

    def val(x: Any, c: ArrayLike, tensor: bool = True) -> Any:
        points = np.asarray(x) if isinstance(x, list | tuple) else x
        if type(points) in (np.ndarray, np.memmap):
            coefficients = np.atleast_1d(np.asarray(c))
            if _suits_the_kernel(points, coefficients, tensor):
                return _evaluate(family, original, np.asarray(points), coefficients)
        return original(points, c, tensor)

    return publish(val, f"{family.prefix}val", _DOCSTRING.format(**family._asdict()))


legval = _define(LEG)
chebval = _define(CHEB)
hermval = _define(HERM)
hermeval = _define(HERME)
lagval = _define(LAG)
polyval = _define(POLY)
