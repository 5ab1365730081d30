"""Squared error in closed form, from the Gram matrix of the features or that of the rows."""

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Self

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._data.rows import Part, sample_rows
from orthofeat._glm.cone import ConeSolver
from orthofeat._glm.design import DesignMatrix
from orthofeat._glm.folds import Folds
from orthofeat._glm.lasso import minimise_l1_quadratic
from orthofeat._glm.linalg import (
    QUICK_SIZE,
    WORST_CONDITION,
    Elimination,
    add_to_diagonal,
    cholesky_solve,
    damped_cholesky,
    invert_if_well_conditioned,
    overflow_error,
    solve_singular,
    spectral_solver,
)
from orthofeat._glm.problem import Problem, Selection
from orthofeat._glm.qr import ridge_by_qr
from orthofeat._glm.solver import VISIBLE_GAIN, FoldLosses, Solution, Solver, SolverOptions, Start

# The most memory for holding every fold's Gram matrix, which allows a single pass over the rows.
# Beyond it, each fold takes a pass of its own.
FOLD_BYTES = 1 << 30
# The most memory for solving several folds in parallel, each of which needs about six matrices.
_PATH_BYTES = 1 << 28
# Limits on the relative error in the coefficients. Up to the first, it is not worth another pass.
# Up to the second, one step of iterative refinement corrects it. Beyond that the fit uses QR.
TRUSTED_ERROR, _CORRECTABLE_ERROR = 1e-10, 1e-4
# Eigenvalues are known only to the rounding of a matrix's largest entry. If a diagonal entry plus
# the ridge is below this fraction of that entry, each alpha takes a Cholesky factor instead.
_SPECTRAL_RANGE = 1e-12
# The least ridge on label features in a fold, as a fraction of their mean diagonal entry. It tells
# them apart from the intercept, at the cost of a slight shrinkage.
LEAST_LABEL_RIDGE = 1e-10


def ridge_path(
    build: Callable[[], Array], right: Array, diagonal: Array, alphas: Sequence[float]
) -> Iterator[Array]:
    """Yield the x that solves ``(build() + alpha I) x = right``, for each of the decreasing alphas.

    `build` returns a new matrix, which may be overwritten. `diagonal` is its diagonal before
    centring, which sets its rounding. A small matrix with several alphas takes one
    eigendecomposition, and otherwise a Cholesky factor for each alpha is quicker.
    """
    size, spectral = diagonal.max(initial=0), None
    least, is_large = diagonal[diagonal > 0].min(initial=size), len(right) > QUICK_SIZE
    for alpha in alphas:
        x = None
        if least + alpha < _SPECTRAL_RANGE * size:
            yield cholesky_solve(damped_cholesky(build(), alpha), right)
            continue
        if is_large or len(alphas) == 1:
            inverse = invert_if_well_conditioned(add_to_diagonal(build(), alpha), diagonal + alpha)
            x = None if inverse is None else inverse.times(right)
            del inverse  # before another large matrix is built
        if x is None and is_large:
            x = solve_singular(build(), right, alpha, size)
        if x is None:
            spectral = spectral or spectral_solver(build(), right, size)
            x = spectral(alpha)
        yield x


def check_finite(gram: Array) -> Array:
    if not np.isfinite(gram).all():
        raise overflow_error()
    return gram


def _of_outputs(gram: Bordered, outputs: Array) -> Bordered:
    """Return a Gram matrix of [features, 1, y] with only the features numbered in `outputs`."""
    return gram.take(np.append(outputs, [len(gram) - 2, len(gram) - 1]))


def _loss_and_weight(gram: Bordered, coef: Array) -> tuple[float, float]:
    """Return the summed loss at `coef` and the weight, from a Gram matrix of [features, 1, y]."""
    # Below this floor only rounding would tell candidates apart.
    squares = max(gram.quadratic(np.append(coef, -1)), 1e-14 * float(gram.corner[-1, -1]))
    return squares / 2, float(gram.corner[-2, -2])


class _Moments:
    """A Gram matrix of [features, 1, y], with any label features eliminated under a ridge `alpha`.

    The attributes cover only the remaining features, followed by 1 and y. `diagonal` covers those
    features alone, and is from before the elimination.
    """

    def __init__(self, gram: Bordered, alpha: float = 0.0) -> None:
        self._labels = Elimination(gram, alpha)
        self.gram, self.diagonal = self._labels.reduced, gram.corner.diagonal()[:-2]
        self.weight = float(self.gram[-2, -2])
        self.sums = self.gram[-2]
        self.means = self.sums / (self.weight or 1)
        self.with_y = self.gram[-1] - self.sums * self.means[-1]  # the centred products with y

    def centred(self) -> Array:
        """Return the Gram matrix of the centred features, as a new array."""
        matrix = np.outer(self.sums[:-2], self.means[:-2])
        centred: Array = np.subtract(self.gram[:-2, :-2], matrix, out=matrix)
        return centred

    def all_coefficients(self, w: Array) -> Array:
        """Return all coefficients and the intercept, given those of the non-label features, `w`."""
        v = np.append(w, [self.means[-1] - self.means[:-2] @ w, -1])
        return self._labels.matrix.joined(self._labels.back_substitute(v), v)[:-1]


class GramSolver(Solver):
    """The solver for squared error that works from Gram matrices of the features.

    A fold's matrices are sums or differences of Gram matrices, and those of a lower degree are
    submatrices. The solver reads the data once if all folds' matrices fit in memory, and otherwise
    once for each fold.
    """

    _total: Bordered | None = None  # the Gram matrix of all rows, once it has been computed
    # For each cached fold: the Gram matrix of its held-out rows, followed by that of its training
    # rows if the folds are not a partition.
    _fold_grams: dict[int, list[Bordered]]

    def __init__(self, problem: Problem, folds: Folds | None, options: SolverOptions) -> None:
        super().__init__(problem, folds, options)
        self._fold_grams = {}
        self._sides = (True,) if folds is None or folds.is_partition else (True, False)
        n_grams = 0 if folds is None else folds.count * len(self._sides)
        self._gram_bytes = (problem.size + 2) * (problem.dense_size + 2) * 8
        self._holds_all = n_grams * self._gram_bytes <= FOLD_BYTES

    def _compute_grams(self, fold: int) -> None:
        """Compute and cache a fold's Gram matrices, and on the first pass that of all rows."""
        if self._total is not None and (self.folds is None or fold in self._fold_grams):
            return
        folds, self._fold_grams = self.folds, {}
        numbers: Sequence[int] = []
        selections: list[Selection | None] = []
        if folds is not None:
            numbers = range(folds.count) if self._holds_all else [fold]
            selections = [partial(folds.restrict, k, side) for k in numbers for side in self._sides]
        adds_up = folds is not None and folds.is_partition and self._holds_all
        if self._total is None and not adds_up:
            selections.append(None)
        grams = self.problem.moments(selections)
        if self._total is None:
            total = reduce(operator.add, grams) if adds_up else grams[-1]
            check_finite(total.diagonal())  # no other entry is larger
            self._total = total
        count = len(self._sides)
        self._fold_grams = {k: grams[i * count : (i + 1) * count] for i, k in enumerate(numbers)}

    @property
    def _gram(self) -> Bordered:
        if self._total is None:
            self._compute_grams(0)
        assert self._total is not None
        return self._total

    def folds_at_once(self) -> int:
        if not (self.path_is_cheap and self._holds_all):
            return 1
        self._compute_grams(0)
        return max(_PATH_BYTES // (6 * self._gram_bytes), 1)

    @property
    def path_is_cheap(self) -> bool:
        return self.problem.size <= QUICK_SIZE and not (self.options.l1_ratio or self.problem.cone)

    def _null_scales(self) -> tuple[Array, Array]:
        sums, with_y = self._gram.last_row(2), self._gram.last_row()
        means = sums / sums[-2]
        return (with_y - sums * means[-1])[:-2], (self._gram.diagonal() - sums * means)[:-2]

    def hessians(self, outputs: Array, coef: Array, alpha: float) -> list[Bordered]:
        return [_of_outputs(self._gram, outputs).without_last()]

    def unbound(self) -> Self:
        self._compute_grams(0)  # so that the copy shares the Gram matrices
        return super().unbound()

    def _constrained_path(
        self, gram: Bordered, outputs: Array, alphas: Sequence[float], is_rough: bool = False
    ) -> Iterator[Solution]:
        """Yield the fit at each alpha, under the inequalities of a cone or with an L1 term.

        Neither method can eliminate the label features, so the Gram matrix is made dense.
        `is_rough` allows small violations of the inequalities, which do not show in a fold's score.
        """
        moments = _Moments(Bordered.of(gram.dense()))
        right, ratio = moments.with_y[:-2], self.options.l1_ratio
        w = np.zeros(len(right))
        if cone := self.problem.with_outputs(outputs).cone:
            solver, matrix = ConeSolver(cone, len(w), is_rough), moments.centred()
            for alpha in alphas:
                solver.factorise(matrix, alpha)
                yield Solution(moments.all_coefficients(solver.minimise(w, -right)))
            return
        for alpha in alphas:
            w, n_iter, converged = minimise_l1_quadratic(
                add_to_diagonal(moments.centred(), alpha * (1 - ratio)),
                right,
                np.full(len(w), alpha * ratio),
                w,
                0.1 * self.options.tol * np.sqrt(max(moments.with_y[-1], 0)),
                self.options.max_iter,
            )
            yield Solution(moments.all_coefficients(w), n_iter, converged)

    def _is_constrained(self, outputs: Array, alpha: float) -> bool:
        """Return whether the fit has an L1 term or inequalities, and so has no closed form."""
        return bool(alpha * self.options.l1_ratio > 0 or self.problem.with_outputs(outputs).cone)

    def _path(self, gram: Bordered, outputs: Array, alphas: Sequence[float]) -> Iterator[Solution]:
        """Yield the fit at each alpha, accurately enough to score a fold."""
        constrained = [alpha for alpha in alphas if self._is_constrained(outputs, alpha)]
        if constrained:
            yield from self._constrained_path(gram, outputs, constrained, is_rough=True)
        plain = alphas[len(constrained) :]
        least = LEAST_LABEL_RIDGE * gram.on_labels.sum() / max(len(gram.labels), 1)
        # The elimination of label features depends on alpha, so each then has a matrix of its own.
        for some in [[alpha] for alpha in plain] if len(gram.labels) else [plain] * bool(plain):
            moments = _Moments(gram, max(some[0], least))
            for w in ridge_path(moments.centred, moments.with_y[:-2], moments.diagonal, some):
                yield Solution(moments.all_coefficients(w))

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        self._compute_grams(fold)
        held_out, *training = self._fold_grams[fold]
        test = _of_outputs(held_out, outputs)
        train = _of_outputs(training[0] if training else self._gram - held_out, outputs)
        for coef, _, converged in self._path(train, outputs, alphas):
            yield FoldLosses(
                *_loss_and_weight(train, coef), *_loss_and_weight(test, coef), converged
            )

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        gram = _of_outputs(self._gram, outputs)
        if self._is_constrained(outputs, alpha):
            solution = next(self._constrained_path(gram, outputs, [alpha]))
        else:
            solution = self._ridge(gram, self.problem.with_outputs(outputs), alpha)
        solution.coef[-1] += self.problem.target.mean[0]
        return solution._replace(coef=solution.coef[:, None])

    def _ridge(self, gram: Bordered, problem: Problem, alpha: float) -> Solution:
        """Return the final ridge fit to the centred y, by Cholesky if accurate, or else by QR."""
        moments = _Moments(gram, alpha)
        matrix = add_to_diagonal(moments.centred(), alpha)
        inverse = invert_if_well_conditioned(matrix, moments.diagonal + alpha)
        # Without a ridge, the label features and the intercept cannot be told apart.
        is_identifiable = moments.weight * WORST_CONDITION > gram.corner[-2, -2]
        error = np.inf if inverse is None else problem.gram_error * inverse.condition
        if inverse is None or error > _CORRECTABLE_ERROR or not is_identifiable:
            return ridge_by_qr(problem, gram, alpha)
        coef = moments.all_coefficients(inverse.times(moments.with_y[:-2]))
        if error <= TRUSTED_ERROR:
            return Solution(coef)
        # The Gram matrix is that of slightly different features. One step on the true gradient
        # shrinks the error by that difference times the condition number.
        shift = np.append(np.zeros(problem.size), problem.target.mean[0])
        gradient = problem.slope((coef + shift)[:, None]).gradient[:, 0]
        gradient[:-1] += alpha * coef[:-1]
        residuals = _Moments(gram.with_last_row(np.append(-gradient, 0)), alpha)
        return Solution(coef + residuals.all_coefficients(inverse.times(residuals.with_y[:-2])))


class DualSolver(Solver):
    """The ridge solver for more features than rows, which works from the Gram matrix of the rows.

    The coefficients are a linear combination of the rows' feature vectors.
    """

    holds_one_degree = True
    _cached_gram: tuple[int, Array] | None = None  # the number of features, and their `_row_gram`

    @cached_property
    def _part(self) -> Part[DesignMatrix]:
        """All rows, gathered into one part in memory."""
        return sample_rows(self.problem.rows, self.problem.rows.n_rows, seed=0)

    def _features(self, outputs: Array) -> DesignMatrix:
        features = self._part.X
        return features if len(outputs) == self.problem.size else features.take_columns(outputs)

    def _row_gram(self, outputs: Array) -> Array:
        """Return the Gram matrix of the rows, for the features numbered in `outputs`.

        Only the latest matrix is cached. The features of successive degrees are nested, so their
        number identifies them.
        """
        if self._cached_gram is None or self._cached_gram[0] != len(outputs):
            self._cached_gram = None
            self._cached_gram = len(outputs), check_finite(self._features(outputs).row_gram())
        return self._cached_gram[1]

    def _path(self, gram: Array, weights: Array, alphas: Sequence[float]) -> Iterator[Array]:
        """Yield the dual solution at each alpha. The coefficients are ``features.T @ dual``."""
        rows = np.flatnonzero(weights)
        root, fractions = np.sqrt(weights[rows]), weights / weights.sum()
        row_means = gram @ fractions
        offsets = (row_means - row_means @ fractions / 2)[rows]
        diagonal = gram.diagonal()[rows] * weights[rows]
        # Centring makes `root` an eigenvector with eigenvalue 0. The right-hand side has no
        # component along it, so raising that eigenvalue leaves the solution unchanged.
        offsets -= diagonal.mean() / weights.sum() / 2

        def build() -> Array:
            matrix: Array = gram[np.ix_(rows, rows)]
            matrix -= offsets
            matrix -= offsets[:, None]
            matrix *= root
            matrix *= root[:, None]
            return matrix

        right = root * (self._part.y - self._part.y @ fractions)[rows]
        for x in ridge_path(build, right, diagonal, alphas):
            dual = np.zeros(len(weights))
            dual[rows] = root * x
            yield dual - fractions * dual.sum()

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        assert self.folds is not None
        gram = self._row_gram(outputs)
        train, test = (
            self.folds.restrict(fold, out, self._part).each_weight() for out in (False, True)
        )
        if not train.any():
            yield from (FoldLosses(0, 0, 0, 0) for _ in alphas)
            return
        for dual in self._path(gram, train, alphas):
            residual = self._part.y - gram @ dual
            losses = (residual - np.average(residual, weights=train)) ** 2 / 2
            yield FoldLosses(losses @ train, train.sum(), losses @ test, test.sum())

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        y, weights = self._part.y, self._part.each_weight()
        features = self._features(outputs)
        dual = next(self._path(self._row_gram(outputs), weights, [alpha]))
        w = features.transposed_dot(dual[:, None])
        residual = y - features.dot(w)[:, 0]
        intercept = np.average(residual, weights=weights)
        # Small features can be lost in the rounding of large ones. Their gradient then stays large.
        slopes = features.transposed_dot((weights * (residual - intercept))[:, None]) - alpha * w
        curvature = features.squared_transposed_dot(weights[:, None]) + alpha
        spread = weights @ np.square(y - np.average(y, weights=weights))
        is_inaccurate = spread > 0 and (np.square(slopes) > VISIBLE_GAIN * spread * curvature).any()
        return Solution(np.append(w, intercept)[:, None], 1, not is_inaccurate)
