"""Least squares in one variable, without storing the Vandermonde matrix.

The fit minimises ``|w (V c - y)|^2`` over the coefficients c, where V holds the columns `degrees`
of the Vandermonde matrix, each scaled to unit length. Singular values below `rcond` times the
largest count as zero, as in ``np.linalg.lstsq``.

The "triangle" is the factor R of a QR decomposition of the weighted [V, y]. It has the same
least-squares solution as the full problem, and can be built from a few rows at a time.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from orthofeat._basis.moments import fit_by_moments
from orthofeat._basis.samples import LeastSquares, Samples
from orthofeat._basis.vander import Basis, kernel_recurrence
from orthofeat._core.arrays import EPSILON, Array
from orthofeat._core.thread_limits import single_threaded_blas, thread_count
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._kernels import back_substitute, triangulate

# The number of entries of [V, y] in one block of rows. Larger blocks need fewer calls but more
# memory.
_BLOCK_VALUES = 1 << 17
# A block has at least this many rows per column, so that merging its triangle with the others is a
# small part of the work.
_MIN_ASPECT_RATIO = 8
# The most blocks in a run. Runs are factorised independently, and merged in an order that does not
# depend on the thread count. Longer runs need fewer merges, but give threads fewer tasks.
_BLOCKS_PER_RUN = 8
# The lowest degree at which `fit_by_moments` is tried. Below it, QR is just as fast.
_LEAST_MOMENT_DEGREE = 24
# The most columns of [V, y] that the kernel factorises. The kernel applies one Householder
# reflection at a time, so LAPACK's blocked QR is faster on wider matrices.
_WIDEST_IN_KERNEL = 160
# With at least this many columns of y, it pays to form the factor Q and multiply y by it.
_MANY_FITS = 24

# The kernel's QR may lose the residuals of a column of y that is smaller than this to underflow.
_TINY_COLUMN = 1e-120
# This stands in for residuals and singular values that the caller did not ask for.
_NOT_COMPUTED = np.empty(0)


def fit_series(
    basis: Basis, samples: Samples, degrees: list[int], rcond: float, full: bool
) -> LeastSquares | None:
    """Fit the polynomials of `degrees` to `samples`, which must have more rows than degrees.

    Return None if any intermediate value is not finite, or is too small to trust. Unless `full` is
    true, the result's residuals and singular values may be empty.
    """
    size, (n_rows, n_fits) = len(degrees), samples.y.shape
    width = size + n_fits
    if n_fits >= _MANY_FITS and n_rows * n_fits > _BLOCK_VALUES // 4:
        with np.errstate(all="ignore"):
            return _fit_many(basis, samples, degrees, rcond, full)

    step = max(_BLOCK_VALUES // width, _MIN_ASPECT_RATIO * width)
    in_kernel = width <= _WIDEST_IN_KERNEL and len(set(degrees)) == size
    if n_rows > step:
        with single_threaded_blas(), np.errstate(all="ignore"):
            if degrees[-1] >= _LEAST_MOMENT_DEGREE and (
                found := fit_by_moments(basis, samples, degrees, rcond)
            ):
                return found
            factorise = _kernel_triangle if in_kernel else partial(_lapack_triangle, step)
            rows = _merged_triangle(partial(factorise, basis, degrees), samples, width, step)
    elif in_kernel:
        rows = _kernel_triangle(basis, degrees, samples)
    else:
        with np.errstate(all="ignore"):
            rows = _weighted_block(basis, degrees, samples)

    if in_kernel:
        coef = np.empty((size, n_fits))
        condition = back_substitute(rows, coef)
        if condition != condition:
            return None
        if full and _has_tiny_column(rows[:, size:]):
            return None
        if not full and condition * max(rcond, EPSILON) < 0.5:  # V certainly has full rank
            return LeastSquares(coef, _NOT_COMPUTED, size, _NOT_COMPUTED)
    return _solve(rows[:, :size], rows[:, size:], rcond)


def _has_tiny_column(columns: Array) -> bool:
    """Return whether a non-zero column is so small that the kernel may have lost its residuals."""
    return any(0 < size < _TINY_COLUMN for size in np.abs(columns).max(axis=0).tolist())


def _solve(matrix: Array, right: Array, rcond: float) -> LeastSquares | None:
    """Solve least squares by singular values as NumPy does, or return None for non-finite input.

    The columns of `matrix` are scaled to unit length in place.
    """
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if not (lengths.max() < np.inf and np.isfinite(right).all()):
        return None
    lengths[lengths == 0] = 1
    matrix /= lengths
    coef, residuals, rank, singular_values = np.linalg.lstsq(matrix, right, rcond)
    return LeastSquares(coef / lengths[:, None], residuals, int(rank), singular_values)


def _kernel_triangle(basis: Basis, degrees: list[int], samples: Samples) -> Array:
    """Return the triangular factor of the weighted [V, y], computed by the kernel."""
    width = len(degrees) + samples.y.shape[1]
    triangle = np.zeros((width, width))
    triangulate(kernel_recurrence(basis, degrees[-1]), degrees, *samples, triangle)
    return triangle


def _weighted_block(basis: Basis, degrees: list[int], samples: Samples, spare: int = 0) -> Array:
    """Return the weighted [V, y], followed by `spare` uninitialised rows."""
    (count, n_fits), size = samples.y.shape, len(degrees)
    block = np.empty((count + spare, size + n_fits), order="F")
    samples.fill_matrix(basis, degrees, block[:count, :size])
    block[:count, size:] = samples.y
    if samples.w is not None:
        block[:count, size:] *= samples.w[:, None]
    return block


def _factor(rows: Array) -> Array:
    """Return the factor R of the QR decomposition of `rows`."""
    return np.ascontiguousarray(np.linalg.qr(rows, mode="r"))


def _lapack_triangle(step: int, basis: Basis, degrees: list[int], samples: Samples) -> Array:
    """Return the triangular factor of the weighted [V, y], by LAPACK on `step` rows at a time."""
    triangle = np.empty((0, len(degrees) + samples.y.shape[1]))
    for rows in row_slices(len(samples.x), step):
        block = _weighted_block(basis, degrees, samples.take(rows), spare=len(triangle))
        block[rows.stop - rows.start :] = triangle
        triangle = _factor(block)
    return triangle


def _merged_triangle(
    factorise: Callable[[Samples], Array], samples: Samples, width: int, step: int
) -> Array:
    """Return the triangular factor of all rows, merged from runs factorised in parallel."""
    n_rows = len(samples.x)
    runs = row_slices(n_rows, step * min(_BLOCKS_PER_RUN, -(-n_rows // (4 * step))))
    triangle = np.empty((0, width))
    for batch in row_slices(len(runs), 4 * thread_count()):
        run_samples = [samples.take(run) for run in runs[batch]]
        for run_triangle in parallel_map(factorise, run_samples, n_rows * width**2 // 2):
            triangle = _factor(np.vstack([triangle, run_triangle]))
    return triangle


def _fit_many(
    basis: Basis, samples: Samples, degrees: list[int], rcond: float, full: bool
) -> LeastSquares | None:
    """Fit many columns of y, by factorising V alone and projecting y with matrix products.

    Unlike the other methods, this one holds all of V in memory.
    """
    (_, y, w), size = samples, len(degrees)
    matrix = np.empty((len(y), size), order="F")
    samples.fill_matrix(basis, degrees, matrix)
    if not np.isfinite(matrix).all():
        return None
    q, triangle = np.linalg.qr(matrix)
    weighted = q if w is None else q * w[:, None]
    # Working in blocks limits the temporary memory for converting y and for the residuals.
    blocks = row_slices(len(y), max(8 * _BLOCK_VALUES // y.shape[1], _MIN_ASPECT_RATIO * size))
    projected = sum(weighted[rows].T @ np.asarray(y[rows], np.float64) for rows in blocks)
    found = _solve(triangle, np.asarray(projected), rcond)
    if found is None or not full or found.rank < size:
        return found
    residuals = np.zeros(y.shape[1])
    for rows in blocks:
        errors = q[rows] @ projected
        errors -= y[rows] if w is None else y[rows] * w[rows, None].astype(np.float64)
        residuals += np.einsum("ij,ij->j", errors, errors)
    return found._replace(residuals=residuals)
