"""Least squares in one variable, without storing the Vandermonde matrix.

The problem is ``|w (V c - y)|^2`` for the columns `degrees` of V, each scaled to unit length.
Singular values below `rcond` times the largest count as zero, as in ``np.linalg.lstsq``.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from orthofeat._basis.families import NAMED_FAMILIES
from orthofeat._basis.series import cosine_series
from orthofeat._basis.vander import Basis, series_routine
from orthofeat._core.arrays import Array
from orthofeat._core.routine import Destination
from orthofeat._core.thread_limits import single_threaded_blas, thread_count
from orthofeat._core.threads import cached_rows, parallel_map, row_slices, sum_rows

_BLOCK_VALUES = 1 << 17
# Blocks are this many times as long as they are wide, to repay the triangle that joins them.
_LEAST_ASPECT = 8
# Runs of blocks are factorised apart, and joined in an order that no thread count changes.
_BLOCKS_PER_RUN = 8
# Normal equations find small singular values to about 1e-14 times the square of this.
_WORST_CONDITION = 100
# Below this degree, QR is as quick.
_LEAST_MOMENT_DEGREE = 4


class Samples(NamedTuple):
    x: Array
    y: Array  # a column for each fit
    w: Array | None


class LeastSquares(NamedTuple):
    coef: Array
    residuals: Array  # the sum of squares of each fit; empty if it is not determined
    rank: Any
    singular_values: Array


def fit_series(basis: Basis, samples: Samples, degrees: Array, rcond: float) -> LeastSquares | None:
    """None if any number on the way is not finite."""
    n_rows, width = len(samples.x), len(degrees) + samples.y.shape[1]
    step = max(_BLOCK_VALUES // width, _LEAST_ASPECT * width)
    # With more fits than terms, y is larger than the matrix.
    if n_rows <= step or samples.y.shape[1] > max(len(degrees), _LEAST_ASPECT):
        block = _block(basis, samples, degrees, slice(0, n_rows))
        return _solve(block[:, : len(degrees)], block[:, len(degrees) :], rcond)

    with single_threaded_blas(), np.errstate(all="ignore"):
        found = _by_moments(basis, samples, degrees, rcond)
        if found is not None:
            return found
        triangle = _triangle(basis, samples, degrees, step)
    return _solve(triangle[:, : len(degrees)], triangle[:, len(degrees) :], rcond)


def _block(basis: Basis, samples: Samples, degrees: Array, rows: slice, spare: int = 0) -> Array:
    """Some rows of the weighted [V, y], and then `spare` rows of zeros."""
    x, y, w = samples
    count, size, top = rows.stop - rows.start, len(degrees), int(degrees[-1])
    block = np.empty((count + spare, size + y.shape[1]), order="F")
    is_whole = size == top + 1 and degrees.tolist() == list(range(size))
    matrix = block[:count, :size] if is_whole else np.empty((count, top + 1), order="F")
    if series_routine(basis, top).store((x[rows],), matrix, Destination.READ_SOON):
        matrix[0] = np.nan
    if not is_whole:
        block[:count, :size] = matrix[:, degrees]
    block[:count, size:], block[count:] = y[rows], 0
    if w is not None:
        with np.errstate(all="ignore"):
            block[:count] *= w[rows, None]
    return block


def _solve(matrix: Array, right: Array, rcond: float) -> LeastSquares | None:
    lengths = np.sqrt(np.einsum("ij,ij->j", matrix, matrix))
    if not (lengths.max() < np.inf and np.isfinite(right).all()):
        return None
    lengths[lengths == 0] = 1
    matrix /= lengths
    coef, residuals, rank, singular_values = np.linalg.lstsq(matrix, right, rcond)
    return LeastSquares(coef / lengths[:, None], residuals, rank, singular_values)


def _factor(rows: Array) -> Array:
    return np.asarray(np.linalg.qr(rows, mode="r"))


def _triangle(basis: Basis, samples: Samples, degrees: Array, step: int) -> Array:
    """R of the QR decomposition of the weighted [V, y], which has the same least squares."""
    width = len(degrees) + samples.y.shape[1]

    def of_run(run: slice) -> Array:
        triangle = np.empty((0, width))
        for start in range(run.start, run.stop, step):
            rows = slice(start, min(start + step, run.stop))
            block = _block(basis, samples, degrees, rows, spare=len(triangle))
            block[rows.stop - start :] = triangle
            triangle = _factor(block)
        return triangle

    runs = row_slices(len(samples.x), step * min(_BLOCKS_PER_RUN, -(-len(samples.x) // (4 * step))))
    triangle = np.empty((0, width))
    for batch in row_slices(len(runs), 4 * thread_count()):
        for part in parallel_map(of_run, runs[batch], len(samples.x) * width**2):
            triangle = _factor(np.vstack([triangle, part]))
    return triangle


def _project(
    basis: Basis, top: int, samples: Samples, values: Callable[[slice], Array], count: int
) -> Array:
    """V.T @ (w^2 values) for `count` columns of values, and in a last row sum(w^2 values^2)."""
    routine, (x, _, w) = series_routine(basis, top), samples

    def of_block(rows: slice) -> Array:
        sums, block = np.zeros((count, top + 1)), values(rows)
        weighted = block if w is None else block * w[rows, None] * w[rows, None]
        routine.project((x[rows],), weighted, sums)
        return np.vstack([sums.T, np.einsum("ij,ij->j", block, weighted)])

    return sum_rows(of_block, len(x), cached_rows(top // 2), top, (top + 2, count))


def _by_moments(
    basis: Basis, samples: Samples, degrees: Array, rcond: float
) -> LeastSquares | None:
    """Normal equations and a step of refinement; None unless they are well conditioned.

    As 2 T[i] T[j] = T[i + j] + T[|i - j|], the Gram matrix follows from the Chebyshev moments up
    to twice the degree. That takes time in proportion to the degree, not to its square.
    """
    (x, y, _), top = samples, int(degrees[-1])
    if basis == "monomial" or top < _LEAST_MOMENT_DEGREE or not -1 <= x.min() <= x.max() <= 1:
        return None
    series = cosine_series(basis[0], top, basis[1])
    if series is None:
        return None

    def ones(rows: slice) -> Array:
        return np.ones((rows.stop - rows.start, 1))

    moments = _project((NAMED_FAMILIES["chebyshev"], False), 2 * top, samples, ones, 1)[:, 0]
    k = np.arange(top + 1)
    coefficients = series.coefficients[degrees]
    gram = (
        coefficients @ (moments[k[:, None] + k] + moments[abs(k[:, None] - k)]) @ coefficients.T / 2
    )
    # The moments are accurate only relative to the first.
    floor = moments[0] * np.abs(coefficients).sum(axis=1) ** 2 / (_WORST_CONDITION * (top + 1))
    if not (np.isfinite(gram).all() and (gram.diagonal() > floor).all() and floor.min() > 1e-200):
        return None
    lengths = np.sqrt(gram.diagonal())[:, None]
    values, vectors = np.linalg.eigh(gram / lengths / lengths.T)
    if not values[0] > values[-1] * max(1 / _WORST_CONDITION, 2 * rcond) ** 2:
        return None

    routine, coef = series_routine(basis, top), np.zeros((y.shape[1], top + 1))

    def misfit(rows: slice) -> Array:
        fitted = np.zeros((rows.stop - rows.start, y.shape[1]))
        if coef.any():
            routine.dot((x[rows],), coef, fitted)
        return np.subtract(y[rows], fitted, out=fitted)

    for is_first in (True, False):
        sums = _project(basis, top, samples, misfit, y.shape[1])
        if is_first and not sums[-1].min() > 1e-200:  # the weights times y may have underflowed
            return None
        pull = sums[degrees] / lengths
        step = vectors @ (vectors.T @ pull / values[:, None])
        coef[:, degrees] += (step / lengths).T
    residuals = np.maximum(sums[-1] - (pull * step).sum(axis=0), 0)
    if not np.isfinite(residuals).all():
        return None
    return LeastSquares(
        coef[:, degrees].T, residuals, np.int32(len(degrees)), np.sqrt(values[::-1])
    )
