"""Dense factorisations, with Ctrl-C heard during the long ones."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices

R = TypeVar("R")

EPSILON = float(np.finfo(np.float64).eps)
# Up to this size an eigendecomposition takes under a second.
QUICK_SIZE = 1200
# Normal equations lose the digits of this condition number; beyond it, use something else.
_WORST_CONDITION = 1e9
_ONE_CALL_CHOLESKY = 4000


def interruptibly(function: Callable[[Array], R], matrix: Array) -> R:
    """Wait for a NumPy factorisation on another thread, where an interrupt abandons it."""
    if len(matrix) <= QUICK_SIZE // 2:
        return function(matrix)
    future: Future[R] = Future()

    def work() -> None:
        try:
            future.set_result(function(matrix))
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    return future.result()


def cholesky(matrix: Array) -> Array | None:
    """The upper factor of a symmetric matrix, which is overwritten; None if it has none.

    The factor's lower triangle is zero.
    """
    upper = matrix if matrix.flags.f_contiguous else matrix.T
    if len(upper) <= _ONE_CALL_CHOLESKY or upper.dtype != np.float64:
        factor, failed = lapack.get_lapack_funcs("potrf", [upper])(upper, overwrite_a=True)
        return None if failed else np.asarray(factor)
    for band in row_slices(len(upper), 256):  # in short calls
        rest = slice(band.start, None)
        upper[band, rest] -= upper[: band.start, band].T @ upper[: band.start, rest]
        pivot, failed = lapack.dpotrf(upper[band, band])
        if failed:
            return None
        upper[band, rest] = blas.dtrsm(1.0, pivot, upper[band, rest], trans_a=True)
        upper[band, : band.start], upper[band, band] = 0, pivot
    return upper


def cholesky_solve(factor: Array, right: Array) -> Array:
    solution: Array = linalg.cho_solve((factor, False), right, check_finite=False)
    return solution


def add_to_diagonal(matrix: Array, values: Array | float) -> Array:
    matrix[np.diag_indices(len(matrix))] += values
    return matrix


def overflow_error() -> ValueError:
    return ValueError("The features overflow float64. Lower the degree, or map the columns.")


def damped_cholesky(matrix: Array, ridge: Array | float = 0.0) -> Array:
    """The factor of a semi-definite matrix and a ridge, with the least damping that gives one."""
    diagonal = matrix.diagonal() + ridge
    diagonal = np.maximum(diagonal, diagonal.max() * 1e-20 + 1e-200)
    for damping in 10.0 ** np.arange(-12 if matrix.dtype == np.float64 else -6, 3, 2):
        factor = cholesky(add_to_diagonal(matrix.copy(), ridge + damping * diagonal))
        if factor is not None:
            return factor
    raise overflow_error()


class Inverse(NamedTuple):
    """Of a symmetric matrix, as the Cholesky factor of a copy with unit diagonal."""

    factor: Array
    scale: Array
    condition: float

    def times(self, right: Array) -> Array:
        if not len(right):
            return right
        solution: Array = self.scale * cholesky_solve(self.factor, self.scale * right)
        return solution


def invert_if_well_conditioned(matrix: Array, diagonal: Array) -> Inverse | None:
    """Overwrites the matrix. None if solving with it would be inaccurate.

    `diagonal` is the scale of the matrix's rounding errors: its diagonal before centring.
    """
    if not len(matrix):
        return Inverse(matrix, diagonal, 1.0)
    if not (diagonal > 0).all():
        return None
    scale = diagonal**-0.5
    matrix *= scale
    matrix *= scale[:, None]
    factor = cholesky(matrix)
    if factor is None:
        return None
    reciprocal = lapack.dpocon(factor, 1.0)[0]
    return Inverse(factor, scale, 1 / reciprocal) if reciprocal * _WORST_CONDITION >= 1 else None


def spectral_solver(matrix: Array, right: Array, size: float) -> Callable[[float], Array]:
    """Solves (matrix + alpha I) x = right for any alpha, by one eigendecomposition.

    Directions lost in the rounding of entries as large as `size` are left out.
    """
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 4 * EPSILON * len(matrix) ** 0.5 * values.max(initial=size)
    values, vectors = values[kept], vectors[:, kept]
    projected = vectors.T @ right
    return lambda alpha: vectors @ (projected / (values + alpha))


def solve_singular(matrix: Array, right: Array, alpha: float, size: float) -> Array:
    """Like `spectral_solver` for one alpha, in place and in short calls, for large matrices.

    With a small shift d, the filter M (M + d)^-1 is 1 on the range of M and 0 on its null
    space. Repeated corrections remove the shift's bias.
    """
    shift = 1000 * EPSILON * max(float(np.linalg.norm(matrix)), size, 1e-200)
    factor = cholesky(add_to_diagonal(matrix, max(alpha, shift)))
    if factor is None:
        raise ValueError("The features are too ill-conditioned for float64. Raise alpha.")
    if alpha >= shift:
        return cholesky_solve(factor, right)
    solution, residual = np.zeros_like(right), right
    for _ in range(8):
        filtered = residual
        for _ in range(2):
            filtered = filtered - shift * cholesky_solve(factor, filtered)
        step = cholesky_solve(factor, filtered)
        solution += step
        residual = residual - filtered + (shift - alpha) * step
    return solution
