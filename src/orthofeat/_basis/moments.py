"""Least squares in one variable from Chebyshev moments, for high degrees on [-1, 1]."""

from collections.abc import Callable

import numpy as np

from orthofeat._basis.families import NAMED_FAMILIES
from orthofeat._basis.samples import LeastSquares, Samples
from orthofeat._basis.series import cosine_series
from orthofeat._basis.vander import Basis, series_routine
from orthofeat._core.arrays import Array
from orthofeat._core.threads import cached_rows, sum_rows

# The largest condition number of the scaled Vandermonde matrix for which moments are used. The
# normal equations find small singular values to about 1e-14 times the square of this.
_MAX_CONDITION = 100


def _project(
    basis: Basis, max_degree: int, samples: Samples, values: Callable[[slice], Array], count: int
) -> Array:
    """Return ``V.T @ (w^2 values)``, with ``sum(w^2 values^2)`` appended as a last row.

    V is the Vandermonde matrix of degrees 0 to `max_degree`. ``values(rows)`` returns `count`
    columns for a slice of rows.
    """
    routine, (x, _, w) = series_routine(basis, max_degree), samples

    def block_sums(rows: slice) -> Array:
        sums, block = np.zeros((count, max_degree + 1)), values(rows)
        weighted = block if w is None else block * w[rows, None] * w[rows, None]
        routine.project((x[rows],), weighted, sums)
        return np.vstack([sums.T, np.einsum("ij,ij->j", block, weighted)])

    return sum_rows(
        block_sums, len(x), cached_rows(max_degree // 2), max_degree, (max_degree + 2, count)
    )


def fit_by_moments(
    basis: Basis, samples: Samples, degrees: list[int], rcond: float
) -> LeastSquares | None:
    """Fit by the normal equations, with one step of iterative refinement.

    Return None unless the points are in [-1, 1], the basis has a cosine series, and the equations
    are well conditioned.

    Since 2 T[i] T[j] = T[i + j] + T[|i - j|], the Gram matrix follows from the Chebyshev moments up
    to twice the degree. Computing the moments takes time linear in the degree, not quadratic.
    """
    (x, y, _), max_degree = samples, degrees[-1]
    if basis == "monomial" or not -1 <= x.min() <= x.max() <= 1:
        return None
    series = cosine_series(basis[0], max_degree, basis[1])
    if series is None:
        return None

    def ones(rows: slice) -> Array:
        return np.ones((rows.stop - rows.start, 1))

    moments = _project((NAMED_FAMILIES["chebyshev"], False), 2 * max_degree, samples, ones, 1)[:, 0]
    k = np.arange(max_degree + 1)
    coefficients = series.coefficients[degrees]
    gram = (
        coefficients @ (moments[k[:, None] + k] + moments[abs(k[:, None] - k)]) @ coefficients.T / 2
    )
    # The moments' rounding errors scale with moments[0], so a diagonal entry of the Gram matrix
    # that is far smaller cannot be trusted.
    floor = moments[0] * np.abs(coefficients).sum(axis=1) ** 2 / (_MAX_CONDITION * (max_degree + 1))
    if not (np.isfinite(gram).all() and (gram.diagonal() > floor).all() and floor.min() > 1e-200):
        return None
    lengths = np.sqrt(gram.diagonal())[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(gram / lengths / lengths.T)
    if not eigenvalues[0] > eigenvalues[-1] * max(1 / _MAX_CONDITION, 2 * rcond) ** 2:
        return None

    routine, coef = series_routine(basis, max_degree), np.zeros((y.shape[1], max_degree + 1))

    def residuals_of(rows: slice) -> Array:
        fitted = np.zeros((rows.stop - rows.start, y.shape[1]))
        if coef.any():
            routine.dot((x[rows],), coef, fitted)
        return np.subtract(y[rows], fitted, out=fitted)

    for is_first in (True, False):
        sums = _project(basis, max_degree, samples, residuals_of, y.shape[1])
        if is_first and not sums[-1].min() > 1e-200:  # the weights times y may have underflowed
            return None
        right_side = sums[degrees] / lengths
        step = eigenvectors @ (eigenvectors.T @ right_side / eigenvalues[:, None])
        coef[:, degrees] += (step / lengths).T
    residuals = np.maximum(sums[-1] - (right_side * step).sum(axis=0), 0)
    if not np.isfinite(residuals).all():
        return None
    return LeastSquares(coef[:, degrees].T, residuals, len(degrees), np.sqrt(eigenvalues[::-1]))
