"""Ridge regression by QR, for features whose Gram matrix has lost too many digits.

QR takes another pass over the rows, but does not square the condition number. Any label features
(see `Problem.labels`) are first projected out of the other columns, so that the triangular factor
is only as wide as those others.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._core.bordered import Bordered
from orthofeat._glm.linalg import interruptibly
from orthofeat._glm.problem import Piece, Problem
from orthofeat._glm.solver import Solution

# The number of rows in each update of the factor. More takes more memory, and fewer takes more
# calls.
_BLOCK_ROWS = 512
# If the columns' norms differ by more than this factor, a small column may be lost in a large one's
# rounding. An unresolved fit then takes a second SVD, with the columns equilibrated.
_EVEN_SIZES = 1e4
# A gain below this fraction of the centred target's sum of squares counts as rounding, and is no
# reason to prefer the equilibrated fit.
_NO_GAIN = 1e-9


def _stack(factor: Array, rows: Array) -> Array:
    """Return the triangular QR factor of the matrix that has `factor` on top of `rows`."""
    stacked: Array = lapack.dtpqrt(0, min(32, len(factor)), factor, rows)[0]
    return stacked


def _factor(shift: float, labels: Array, label_fits: Array, part: Piece) -> Array:
    """Return the triangular QR factor of a part's weighted [1, non-label features, y - shift].

    `label_fits` holds each column's least-squares coefficients on the label features, with a row
    for each label. Those fits are subtracted from the columns first.
    """
    features, width = part.X, label_fits.shape[1]
    if len(labels):
        places, values = features.label_entries(labels)
        features = features.take_columns(np.delete(np.arange(features.shape[1]), labels))
    factor = np.zeros((width, width), order="F")
    for rows, entries in features.blocks(_BLOCK_ROWS):
        block = np.empty((len(entries), width), order="F")
        block[:, 0], block[:, 1:-1], block[:, -1] = 1, entries, part.y[rows] - shift
        if len(labels):
            block -= values[rows, None] * label_fits[places[rows]]
        if part.weights is not None:
            block *= np.sqrt(part.weights[rows])[:, None]
        factor = _stack(factor, block)
    return factor


class _Ridge(NamedTuple):
    """A ridge problem that has been reduced to a triangular factor.

    The objective is ``|data @ v|^2 + alpha * (|coupling @ v|^2 + |w|^2)``, where v = [b, w, -1] for
    the intercept b and the coefficients w of the non-label features.
    """

    data: Array  # the triangular factor of all rows, from `_factor`
    coupling: Array  # a row for each label feature, whose best coefficient depends on v
    alpha: float
    sizes: Array  # the norms of the columns for b and w, which set their rounding
    precision: float  # the rounding error, relative to `sizes`

    def objective(self, x: Array) -> float:
        """Return the objective at x = [b, w]."""
        v = np.append(x, -1)
        penalty = linalg.norm(self.coupling @ v) ** 2 + linalg.norm(x[1:]) ** 2
        return float(linalg.norm(self.data @ v) ** 2 + self.alpha * penalty)

    def _penalty(self) -> Array:
        """Return the matrix P for which the penalty is ``alpha * |P @ v|^2``."""
        return np.vstack([self.coupling, np.eye(len(self.data))[1:-1]])

    def _svd(self, matrix: Array, size: float) -> tuple[Array, Array, Array, Array]:
        """Return the three factors of the SVD, and a mask of the singular values above rounding.

        The rounding is relative to the largest singular value, or to `size` if that is larger.
        """
        left, values, right = interruptibly(partial(np.linalg.svd, full_matrices=False), matrix)
        return left, values, right, values > self.precision * values.max(initial=size)

    def by_svd(self) -> tuple[Array, bool]:
        """Return the solution [b, w], and whether the data is known to resolve all directions.

        The penalty settles the unresolved directions. With label features the flag is always False.
        """
        data = self.data
        if not len(self.coupling):  # eliminating the column of ones has centred the rest
            left, values, right, kept = self._svd(data[1:-1, 1:-1], linalg.norm(data[0, 1:-1]))
            gains = values[kept] / (values[kept] ** 2 + self.alpha)
            w = (gains * (data[1:-1, -1] @ left[:, kept])) @ right[kept]
            return np.append((data[0, -1] - data[0, 1:-1] @ w) / data[0, 0], w), bool(kept.all())
        left, values, right, kept = self._svd(data[:-1, :-1], self.sizes.max())
        penalty = self._penalty()
        seen = np.column_stack([penalty[:, :-1] @ right[kept].T, penalty[:, -1]])
        free = penalty[:, :-1] @ right[~kept].T
        offsets = np.linalg.lstsq(free, seen, rcond=None)[0]
        fitted = np.column_stack([np.diag(values[kept]), data[:-1, -1] @ left[:, kept]])
        system = np.vstack([fitted, self.alpha**0.5 * (seen - free @ offsets)])
        system = linalg.qr(system, mode="r")[0]
        count = len(fitted)
        along = np.linalg.solve(system[:count, :-1], system[:count, -1])
        return along @ right[kept] - (offsets @ np.append(along, -1)) @ right[~kept], False

    def equilibrated(self) -> tuple[Array, bool]:
        """Return [b, w] and whether all directions were resolved, by SVD of rescaled columns."""
        system = np.vstack([self.data, self.alpha**0.5 * self._penalty()])
        sizes = np.hypot(self.sizes, self.alpha**0.5) + 1e-300
        left, values, right, kept = self._svd(system[:, :-1] / sizes, 1.0)
        x = ((system[:, -1] @ left[:, kept]) / values[kept]) @ right[kept] / sizes
        return x, bool(kept.all())


def ridge_by_qr(problem: Problem, gram: Bordered, alpha: float) -> Solution:
    """Return the ridge fit to the centred y, as a vector of coefficients with the intercept last.

    `gram` is the Gram matrix of [features, 1, y - mean], as `Problem.moments` returns it.
    """
    count = len(gram.corner)
    order = np.array([count - 2, *range(count - 2), count - 1])  # the intercept comes first
    label_squares = np.where(gram.on_labels > 0, gram.on_labels, np.inf)
    label_fits = gram.border[:, order] / label_squares[:, None]
    of_part = partial(_factor, float(problem.target.mean[0]), gram.labels, label_fits)
    shrinkage = 1 / (1 + alpha / label_squares)
    sizes = np.sqrt(gram.corner.diagonal()[order])
    ridge = _Ridge(
        problem.rows.reduce(of_part, _stack),
        label_fits * np.sqrt(shrinkage)[:, None],
        alpha,
        sizes[:-1],
        EPSILON * max(count, min(problem.rows.n_rows, 1000)),
    )
    (x, is_resolved), converged = ridge.by_svd(), True
    if not is_resolved and ridge.sizes.max() > _EVEN_SIZES * ridge.sizes[ridge.sizes > 0].min():
        other, is_resolved = ridge.equilibrated()
        if ridge.objective(other) < ridge.objective(x) - _NO_GAIN * sizes[-1] ** 2:
            x, converged = other, is_resolved or not alpha
    of_labels = -shrinkage * (label_fits @ np.append(x, -1))
    return Solution(gram.without_last().joined(of_labels, np.roll(x, -1)), 1, converged)
