"""Least squares in one variable, without storing the Vandermonde matrix.

The problem is ``|w (V c - y)|^2`` for the columns `degrees` of V, each scaled to unit length.
Singular values below `rcond` times the largest count as zero, as in ``np.linalg.lstsq``.

The triangle R of a QR decomposition of the weighted [V, y] has the same least squares, and can be
built from a few rows at a time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from orthofeat._basis.moments import fit_by_moments
from orthofeat._basis.samples import LeastSquares, Samples
from orthofeat._basis.vander import Basis, kernel_recurrence
from orthofeat._core.arrays import Array
from orthofeat._core.thread_limits import single_threaded_blas, thread_count
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._kernels import back_substitute, triangulate

_BLOCK_VALUES = 1 << 17
# Blocks are this many times as long as they are wide, to repay the triangle that joins them.
_LEAST_ASPECT = 8
# Runs of blocks are factorised apart, and joined in an order that no thread count changes.
_BLOCKS_PER_RUN = 8
# Below this degree, QR is as quick as moments.
_LEAST_MOMENT_DEGREE = 24
# The kernel reflects one column at a time, so on a wider [V, y] LAPACK's blocks are quicker.
_WIDEST_IN_KERNEL = 160
# From this many fits on, the Q of the decomposition is worth forming, for one product with y.
_MANY_FITS = 24

_EPSILON = float(np.finfo(np.float64).eps)
_FAINTEST = 1e-120
_NOT_ASKED = np.empty(0)


def fit_series(
    basis: Basis, samples: Samples, degrees: list[int], rcond: float, full: bool
) -> LeastSquares | None:
    """Fit to more rows than degrees. The result is None if any number on the way is not finite.

    Unless `full`, the residuals and singular values may be left out.
    """
    size, (n_rows, n_fits) = len(degrees), samples.y.shape
    width = size + n_fits
    if n_fits >= _MANY_FITS and n_rows * n_fits > _BLOCK_VALUES // 4:
        with np.errstate(all="ignore"):
            return _fit_many(basis, samples, degrees, rcond, full)

    step = max(_BLOCK_VALUES // width, _LEAST_ASPECT * width)
    in_kernel = width <= _WIDEST_IN_KERNEL and len(set(degrees)) == size
    if n_rows > step:
        with single_threaded_blas(), np.errstate(all="ignore"):
            if degrees[-1] >= _LEAST_MOMENT_DEGREE and (
                found := fit_by_moments(basis, samples, degrees, rcond)
            ):
                return found
            factorise = _kernel_triangle if in_kernel else partial(_lapack_triangle, step)
            rows = _joined_triangle(partial(factorise, basis, degrees), samples, width, step)
    elif in_kernel:
        rows = _kernel_triangle(basis, degrees, samples)
    else:
        with np.errstate(all="ignore"):
            rows = _block(basis, degrees, samples)

    if in_kernel:
        coef = np.empty((size, n_fits))
        condition = back_substitute(rows, coef)
        if condition != condition:
            return None
        if full and _has_faint_column(rows[:, size:]):
            return None
        if not full and condition * max(rcond, _EPSILON) < 0.5:  # so the rank is full
            return LeastSquares(coef, _NOT_ASKED, size, _NOT_ASKED)
    return _solve(rows[:, :size], rows[:, size:], rcond)


def _has_faint_column(columns: Array) -> bool:
    """Whether any is so small that the kernel may have dropped its residuals."""
    return any(0 < size < _FAINTEST for size in np.abs(columns).max(axis=0).tolist())


def _solve(matrix: Array, right: Array, rcond: float) -> LeastSquares | None:
    """Least squares by singular values, as NumPy does it."""
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if not (lengths.max() < np.inf and np.isfinite(right).all()):
        return None
    lengths[lengths == 0] = 1
    matrix /= lengths
    coef, residuals, rank, singular_values = np.linalg.lstsq(matrix, right, rcond)
    return LeastSquares(coef / lengths[:, None], residuals, int(rank), singular_values)


def _kernel_triangle(basis: Basis, degrees: list[int], samples: Samples) -> Array:
    width = len(degrees) + samples.y.shape[1]
    triangle = np.zeros((width, width))
    triangulate(kernel_recurrence(basis, degrees[-1]), degrees, *samples, triangle)
    return triangle


def _block(basis: Basis, degrees: list[int], samples: Samples, spare: int = 0) -> Array:
    """The weighted [V, y], and then `spare` rows that are not filled."""
    (count, n_fits), size = samples.y.shape, len(degrees)
    block = np.empty((count + spare, size + n_fits), order="F")
    samples.fill_matrix(basis, degrees, block[:count, :size])
    block[:count, size:] = samples.y
    if samples.w is not None:
        block[:count, size:] *= samples.w[:, None]
    return block


def _factor(rows: Array) -> Array:
    return np.ascontiguousarray(np.linalg.qr(rows, mode="r"))


def _lapack_triangle(step: int, basis: Basis, degrees: list[int], samples: Samples) -> Array:
    triangle = np.empty((0, len(degrees) + samples.y.shape[1]))
    for rows in row_slices(len(samples.x), step):
        block = _block(basis, degrees, samples.take(rows), spare=len(triangle))
        block[rows.stop - rows.start :] = triangle
        triangle = _factor(block)
    return triangle


def _joined_triangle(
    factorise: Callable[[Samples], Array], samples: Samples, width: int, step: int
) -> Array:
    """The triangle of all rows, from those of runs of rows, which threads share."""
    n_rows = len(samples.x)
    runs = row_slices(n_rows, step * min(_BLOCKS_PER_RUN, -(-n_rows // (4 * step))))
    triangle = np.empty((0, width))
    for batch in row_slices(len(runs), 4 * thread_count()):
        parts = [samples.take(run) for run in runs[batch]]
        for part in parallel_map(factorise, parts, n_rows * width**2 // 2):
            triangle = _factor(np.vstack([triangle, part]))
    return triangle


def _fit_many(
    basis: Basis, samples: Samples, degrees: list[int], rcond: float, full: bool
) -> LeastSquares | None:
    """Decompose V alone, which is held whole, and project all of y on it by matrix products."""
    (_, y, w), size = samples, len(degrees)
    matrix = np.empty((len(y), size), order="F")
    samples.fill_matrix(basis, degrees, matrix)
    if not np.isfinite(matrix).all():
        return None
    q, triangle = np.linalg.qr(matrix)
    weighted = q if w is None else q * w[:, None]
    # Blocks bound the scratch for a y that must be converted, and for the residuals.
    blocks = row_slices(len(y), max(8 * _BLOCK_VALUES // y.shape[1], _LEAST_ASPECT * size))
    projected = sum(weighted[rows].T @ np.asarray(y[rows], np.float64) for rows in blocks)
    found = _solve(triangle, np.asarray(projected), rcond)
    if found is None or not full or found.rank < size:
        return found
    residuals = np.zeros(y.shape[1])
    for rows in blocks:
        misfit = q[rows] @ projected
        misfit -= y[rows] if w is None else y[rows] * w[rows, None].astype(np.float64)
        residuals += np.einsum("ij,ij->j", misfit, misfit)
    return found._replace(residuals=residuals)
