"""Dense factorisations and solves, arranged so that Ctrl-C can interrupt the long ones."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._core.bordered import Bordered
from orthofeat._core.thread_limits import THREADED_BLAS_SIZE, single_threaded_blas
from orthofeat._core.threads import row_slices, sum_rows

R = TypeVar("R")

# The largest order of a matrix whose eigendecomposition takes under a second.
QUICK_SIZE = 1200
# The largest condition number at which the normal equations are solved directly. They lose as many
# digits as it has, so beyond it a slower and more accurate method takes over.
WORST_CONDITION = 1e9
# The largest order that is factorised in one LAPACK call, which Ctrl-C cannot interrupt. A larger
# float64 matrix is factorised band by band.
_ONE_CALL_CHOLESKY = 4000
# The number of entries of a border that `Elimination` multiplies at a time. More takes more
# temporary memory, and fewer takes more calls.
_BAND_VALUES = 1 << 19


def interruptibly(function: Callable[[Array], R], matrix: Array) -> R:
    """Return ``function(matrix)``, for a NumPy factorisation, without blocking Ctrl-C.

    A large matrix is factorised on another thread, which an interrupt abandons.
    """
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
    """Return a symmetric matrix's upper Cholesky factor, or None if it is not positive definite.

    The matrix is overwritten. The factor's lower triangle is zero.
    """
    upper = matrix if matrix.flags.f_contiguous else matrix.T
    if len(upper) <= _ONE_CALL_CHOLESKY or upper.dtype != np.float64:
        factor, failed = lapack.get_lapack_funcs("potrf", [upper])(upper, overwrite_a=True)
        return None if failed else np.asarray(factor)
    for band in row_slices(len(upper), 256):  # short calls, between which Ctrl-C is handled
        rest = slice(band.start, None)
        upper[band, rest] -= upper[: band.start, band].T @ upper[: band.start, rest]
        pivot, failed = lapack.dpotrf(upper[band, band])
        if failed:
            return None
        upper[band, rest] = blas.dtrsm(1.0, pivot, upper[band, rest], trans_a=True)
        upper[band, : band.start], upper[band, band] = 0, pivot
    return upper


def cholesky_solve(factor: Array, right: Array) -> Array:
    """Return the x that solves ``factor.T @ factor @ x = right``, for an upper factor."""
    solution: Array = linalg.cho_solve((factor, False), right, check_finite=False)
    return solution


def add_to_diagonal(matrix: Array, values: Array | float) -> Array:
    """Add `values` to the diagonal of `matrix` in place, and return the matrix."""
    matrix[np.diag_indices(len(matrix))] += values
    return matrix


def overflow_error() -> ValueError:
    return ValueError("The features overflow float64. Lower the degree, or map the columns.")


def damped_cholesky(matrix: Array, ridge: Array | float = 0.0) -> Array:
    """Return the upper Cholesky factor of a semi-definite matrix plus `ridge` on its diagonal.

    The diagonal is also raised by the least fraction, from a rising series, at which the
    factorisation succeeds. `matrix` is not changed.
    """
    diagonal = matrix.diagonal() + ridge
    diagonal = np.maximum(diagonal, diagonal.max() * 1e-20 + 1e-200)
    for damping in 10.0 ** np.arange(-12 if matrix.dtype == np.float64 else -6, 3, 2):
        factor = cholesky(add_to_diagonal(matrix.copy(), ridge + damping * diagonal))
        if factor is not None:
            return factor
    raise overflow_error()


class Elimination:
    """The elimination of the label features from a bordered matrix, with a ridge on those features.

    `pivots` is their diagonal plus the ridge. `reduced` is the Schur complement: the matrix that is
    left for the other features once the labels' coefficients are expressed in terms of theirs.
    """

    def __init__(self, matrix: Bordered, ridge: Array | float) -> None:
        self.matrix, self.reduced, pivots = matrix, matrix.corner, matrix.on_labels + ridge
        self.pivots: Array = np.maximum(pivots, pivots.max(initial=0) * 1e-20 + 1e-200)
        size = len(matrix.corner)
        if len(pivots) and size > THREADED_BLAS_SIZE:
            self.reduced = matrix.corner - self._band_product(slice(None))
        elif len(pivots):
            step = max(_BAND_VALUES // size, 1024)
            with single_threaded_blas():
                taken = sum_rows(self._band_product, len(pivots), step, size**2, (size, size))
            self.reduced = np.subtract(matrix.corner, taken, out=taken)

    def _band_product(self, rows: slice) -> Array:
        band = self.matrix.border[rows] * self.pivots[rows, None] ** -0.5
        return np.asarray(band.T @ band)

    def back_substitute(self, others: Array) -> Array:
        """Return the labels' coefficients that minimise the quadratic, given the `others`."""
        return np.asarray(-(self.matrix.border @ others).T / self.pivots).T

    def rounding(self) -> Array:
        """Return a ridge for `reduced` that covers the rounding error of the elimination."""
        return np.asarray(self.matrix.corner.diagonal() * (16 * EPSILON * bool(len(self.pivots))))


class Factor:
    """The upper Cholesky factor R of a bordered matrix plus a ridge, in the matrix's precision."""

    def __init__(self, matrix: Bordered, ridge: Array) -> None:
        self._matrix, self._labels = matrix, Elimination(matrix, ridge[matrix.labels])
        ridge = ridge[matrix.others] + self._labels.rounding()
        self.corner = damped_cholesky(self._labels.reduced, ridge)

    def _solve_corner(self, vector: Array, transposed: bool) -> Array:
        """Solve with the factor of the Schur complement, or its transpose, and return float64."""
        size = np.abs(vector).max() + 1e-300  # a scale that brings the vector into float32's range
        solve = blas.get_blas_funcs("trsv", [self.corner])
        solved: Array = solve(self.corner, vector / size, trans=transposed)
        return solved.astype(np.float64) * float(size)

    def solve(self, vector: Array, transposed: bool) -> Array:
        """Return ``inverse(R) @ vector``, or ``inverse(R.T) @ vector`` if `transposed`."""
        matrix, pivots = self._matrix, self._labels.pivots
        if not len(pivots):
            return self._solve_corner(vector, transposed)
        of_labels, rest = vector[matrix.labels], vector[matrix.others]
        if transposed:
            rest = self._solve_corner(rest - (of_labels / pivots) @ matrix.border, True)
            return matrix.joined(of_labels * pivots**-0.5, rest)
        rest = self._solve_corner(rest, False)
        return matrix.joined(of_labels * pivots**-0.5 + self._labels.back_substitute(rest), rest)


class Inverse(NamedTuple):
    """The inverse of a symmetric matrix, held as the Cholesky factor of a rescaled copy."""

    factor: Array  # the upper factor of diag(scale) @ matrix @ diag(scale)
    scale: Array  # the scales that bring the diagonal, before any centring, to 1
    condition: float  # an estimate of the rescaled matrix's condition number

    def times(self, right: Array) -> Array:
        """Return the inverse times `right`, a vector or a matrix."""
        if not len(right):
            return right
        solution: Array = (self.scale * cholesky_solve(self.factor, (self.scale * right.T).T).T).T
        return solution


def invert_if_well_conditioned(matrix: Array, diagonal: Array) -> Inverse | None:
    """Return the inverse of a symmetric matrix, or None if solving with it would be inaccurate.

    The matrix is overwritten. `diagonal` is its diagonal before centring, which is the scale of its
    rounding errors.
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
    return Inverse(factor, scale, 1 / reciprocal) if reciprocal * WORST_CONDITION >= 1 else None


def spectral_solver(matrix: Array, right: Array, size: float) -> Callable[[float], Array]:
    """Return a function of alpha that solves ``(matrix + alpha I) x = right``.

    One eigendecomposition serves every alpha. Directions that are lost in the rounding of entries
    as large as `size` are left out.
    """
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 4 * EPSILON * len(matrix) ** 0.5 * values.max(initial=size)
    values, vectors = values[kept], vectors[:, kept]
    projected = vectors.T @ right
    return lambda alpha: vectors @ (projected.T / (values + alpha)).T


def solve_singular(matrix: Array, right: Array, alpha: float, size: float) -> Array:
    """Solve ``(matrix + alpha I) x = right`` for x, where the matrix is large and ill-conditioned.

    As in `spectral_solver`, directions that are lost in the rounding of entries as large as `size`
    are left out. This function overwrites the matrix, and works in short calls that allow Ctrl-C.

    For the matrix M and a small shift d, the filter M (M + d)^-1 is 1 on the range of M and 0 on
    its null space. Repeated corrections remove the bias of the shift.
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
