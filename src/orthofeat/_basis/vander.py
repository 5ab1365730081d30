"""Vandermonde matrices of any recurrence, in NumPy's layout."""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from orthofeat._basis.families import Family, recurrence, resolve_family
from orthofeat._core.annotations import Integer
from orthofeat._core.arrays import KERNEL_DTYPES, Array, allocate, check_out, result_dtype
from orthofeat._core.limits import check_degree
from orthofeat._core.program import ONES, ProgramBuilder
from orthofeat._core.public import public
from orthofeat._core.routine import Destination, Routine
from orthofeat._core.thread_limits import serial
from orthofeat._kernels import SAW_NAN, Constants, Recurrence

# A basis is either a pair (family, whether to normalise it), or "monomial" for plain powers.
Basis: TypeAlias = tuple[Family, bool] | Literal["monomial"]

_LARGEST = float(np.finfo(np.float64).max)
# Compiled programs are cached if they have at most this many features. Larger ones would hold too
# much memory.
_MAX_CACHED_WIDTH = 10_000
# A matrix with fewer entries than this is filled on one thread, which finishes before a second
# thread could wake.
_MIN_THREADED_VALUES = 1 << 19
# The least length of the kernel's recurrence table, so that one cached table serves all degrees
# below this.
SHORT_RECURRENCE = 128
# Below degree 2, the drop-ins call NumPy if more than this many points would have to be copied or
# converted from float32. There is hardly any arithmetic, so converting would take longer than
# NumPy's own passes.
MOST_CONVERTED_IF_LINEAR = 1000


def _table(basis: Basis, degree: int) -> Array:
    """Return the recurrence table of a basis, of shape (degree, 3)."""
    if basis == "monomial":
        return np.tile([1.0, 0.0, 0.0], (degree, 1))
    return recurrence(basis[0], degree, basis[1])


@lru_cache(32)
def _kernel_recurrence(basis: Basis, n_rows: int) -> Recurrence:
    return Recurrence(_table(basis, n_rows))


def kernel_recurrence(basis: Basis, degree: int) -> Recurrence:
    """Return the kernel's recurrence table for a basis, which reaches at least `degree`."""
    return _kernel_recurrence(basis, max(1 << degree.bit_length(), SHORT_RECURRENCE))


def _compile(basis: Basis, degrees: tuple[int, ...]) -> Routine:
    """Compile the tensor product of the basis over one to three inputs, with these degrees.

    The degree of the last input varies fastest among the features.
    """
    builder = ProgramBuilder()
    table = Constants(_table(basis, max(degrees)))
    x = builder.slots()
    is_univariate = len(degrees) == 1
    factors = []
    for column, degree in enumerate(degrees):
        builder.load(column, to=x)
        first = builder.slots(1 if is_univariate else degree + 1)
        # As in NumPy, degree 0 is NaN where x is not finite.
        builder.within(x, (-_LARGEST, _LARGEST), (1.0, math.nan), first, 0 if is_univariate else -1)
        where = {"output": 1} if is_univariate else {"to": first + 1}
        builder.recur(table, x, first, range(1, degree + 1), **where)
        factors.append(range(first, first + degree + 1))
    if not is_univariate:
        *outer, last = factors
        for position, index in enumerate(np.ndindex(*map(len, outer))):
            factor = outer[0][index[0]]
            if len(outer) == 2:
                factor = builder.multiply(factor, outer[1][index[1]], to=x)
            builder.multiply(last.start, factor, len(last), output=position * len(last))
    return builder.build()


_compile_cached = lru_cache(128)(_compile)


def vander(
    basis: Basis,
    points: tuple[Array, ...],
    degrees: tuple[int, ...],
    reference: Callable[..., Array],
    out: Array | None = None,
) -> Array:
    """Return the Vandermonde matrix of `points`, which are arrays of the same shape and dtype.

    ``reference(*points)`` must compute the same matrix in NumPy. It is used for dtypes that the
    kernel cannot read, and for rows that overflow, so that those get NumPy's values and warnings.
    """
    first = points[0]
    if first.dtype.char not in KERNEL_DTYPES:
        result = reference(*points)
        if out is None:
            return result
        check_out(out, result.shape, [result.dtype], *points)
        out[...] = result
        return out

    width = degrees[0] + 1 if len(degrees) == 1 else math.prod(d + 1 for d in degrees)
    shape, dtype = first.shape or (1,), result_dtype(first.dtype)
    if out is None:
        planes = allocate((width, *shape), dtype, why=" (one plane for each degree)")
        if len(shape) == 1:
            result = matrix = planes.T
        else:
            result = planes.transpose(*range(1, planes.ndim), 0)
            matrix = planes.reshape(width, first.size).T
    else:
        check_out(out, (*shape, width), [dtype], *points)
        result, matrix = out, np.asarray(out).reshape(first.size, width)
    if not first.size:
        return result

    columns = points if first.ndim == 1 else tuple(array.reshape(-1) for array in points)
    routine = (_compile_cached if width <= _MAX_CACHED_WIDTH else _compile)(basis, degrees)
    destination = Destination.NEW if out is None else Destination.IN_USE
    # A matrix below this range gets no threads anyway.
    if _MIN_THREADED_VALUES // 8 < matrix.size < _MIN_THREADED_VALUES:
        with serial():
            status = routine.store(columns, matrix, destination)
    else:
        status = routine.store(columns, matrix, destination)
    if status & ~SAW_NAN:
        rows = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
        matrix[rows] = reference(*(column[rows] for column in columns))
    if out is not None and not np.may_share_memory(matrix, out):
        out[...] = matrix.reshape(out.shape)  # the strides of `out` did not allow a 2-D view
    return result


def _recur_in_numpy(basis: Basis, degree: int, x: Array) -> Array:
    """Return the Vandermonde matrix of `x`, by running the recurrence in NumPy."""
    x = np.atleast_1d(x) + 0.0
    planes = np.empty((degree + 1, *x.shape), x.dtype)
    planes[0] = x * 0 + 1
    for k, (a, b, c) in enumerate(_table(basis, degree).tolist()):
        planes[k + 1] = (a * x + b) * planes[k] - c * planes[k - 1] if k else a * x + b
    return np.moveaxis(planes, 0, -1)


@public
def orthovander(
    x: ArrayLike,
    deg: Integer,
    family: str | Family = "legendre",
    *,
    normalize: bool = False,
    out: Array | None = None,
) -> Array:
    """Evaluate a family's polynomials of degree 0 to `deg`.

    Parameters
    ----------
    x : array_like
        The points at which to evaluate the polynomials. float32 stays float32; other real numbers
        become float64.
    deg : int
        The highest degree.
    family : str, Jacobi, Gegenbauer or GeneralizedLaguerre, default="legendre"
        The family of polynomials, as a name or an instance. The names are "legendre", "chebyshev",
        "chebyshev_u", "hermite", "hermite_e" and "laguerre". All families follow the conventions
        of ``scipy.special``.
    normalize : bool, default=False
        Whether to make the polynomials orthonormal with respect to the family's weight function,
        scaled to a probability density.
    out : ndarray, optional
        The array in which to store the result. It must have the result's shape and dtype.

    Returns
    -------
    ndarray of shape ``x.shape + (deg + 1,)``
        The Vandermonde matrix, whose entry ``[..., k]`` is the polynomial of degree k at `x`.

    Examples
    --------
    >>> from orthofeat import orthovander
    >>> orthovander([0.0, 1.0], 3, "chebyshev_u") + 0
    array([[ 1.,  0., -1.,  0.],
           [ 1.,  2.,  3.,  4.]])
    """
    degree = check_degree(deg, "deg")
    basis = (resolve_family(family), bool(normalize))
    points = np.asarray(x)
    if points.dtype.kind not in "biufcO":
        raise TypeError(f"x must hold numbers, not values of dtype {points.dtype}.")
    return vander(basis, (points,), (degree,), partial(_recur_in_numpy, basis, degree), out)


@lru_cache(128)
def series_routine(basis: Basis, degree: int) -> Routine:
    """Return a routine whose features are the polynomials of degree 0 to `degree` of one input.

    It is meant for linear combinations and projections. Unlike in `vander`, degree 0 may be 1 where
    the input is NaN.
    """
    builder = ProgramBuilder()
    x = builder.load(0, to=builder.slots())
    builder.multiply(ONES, output=0)
    builder.recur(Constants(_table(basis, degree)), x, ONES, range(1, degree + 1), output=1)
    return builder.build()
