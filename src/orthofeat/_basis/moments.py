"""Least squares in one variable from Chebyshev moments, for high degrees on [-1, 1]."""

from collections.abc import Callable

import numpy as np

from orthofeat._basis.families import NAMED_FAMILIES
from orthofeat._basis.samples import LeastSquares, Samples
from orthofeat._basis.series import cosine_series
from orthofeat._basis.vander import Basis, series_routine
from orthofeat._core.arrays import Array
from orthofeat._core.threads import cached_rows, sum_rows

# Normal equations find small singular values to about 1e-14 times the square of this.
_WORST_CONDITION = 100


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


def fit_by_moments(
    basis: Basis, samples: Samples, degrees: list[int], rcond: float
) -> LeastSquares | None:
    """Normal equations and a step of refinement; None unless they are well conditioned.

    As 2 T[i] T[j] = T[i + j] + T[|i - j|], the Gram matrix follows from the Chebyshev moments up
    to twice the degree. That takes time in proportion to the degree, not to its square.
    """
    (x, y, _), top = samples, degrees[-1]
    if basis == "monomial" or not -1 <= x.min() <= x.max() <= 1:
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
    return LeastSquares(coef[:, degrees].T, residuals, len(degrees), np.sqrt(values[::-1]))
