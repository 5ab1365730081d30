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

# The most memory for holding every fold's Gram matrix, which allows a single pass.
_FOLD_BYTES = 1 << 30
# The most memory for solving several folds at once, each with about six matrices.
_PATH_BYTES = 1 << 28
# A relative error in the weights that is not worth another pass, and the most that one mends.
_TRUSTED_ERROR, _MENDABLE_ERROR = 1e-10, 1e-4
# Eigenvalues are known only to the rounding of the largest entry. They are of no use where some
# entries of the diagonal, with the ridge, are below this share of it.
_SPECTRAL_RANGE = 1e-12
# In folds, labels have at least this ridge for their mass, to tell them from the intercept.
_LEAST_LABEL_RIDGE = 1e-10


def _ridge_path(
    build: Callable[[], Array], right: Array, diagonal: Array, alphas: Sequence[float]
) -> Iterator[Array]:
    """Solve (build() + alpha I) x = right for decreasing alphas, by the quicker method."""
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


def _check_finite(gram: Array) -> Array:
    if not np.isfinite(gram).all():
        raise overflow_error()
    return gram


def _of_outputs(gram: Bordered, outputs: Array) -> Bordered:
    """A Gram matrix of [features, 1, y], cut down to some features."""
    return gram.take(np.append(outputs, [len(gram) - 2, len(gram) - 1]))


def _loss_and_weight(gram: Bordered, coef: Array) -> tuple[float, float]:
    # Below this floor only rounding would tell candidates apart.
    squares = max(gram.quadratic(np.append(coef, -1)), 1e-14 * float(gram.corner[-1, -1]))
    return squares / 2, float(gram.corner[-2, -2])


class _Moments:
    """A Gram matrix of [features, 1, y], less what any labels explain under a ridge `alpha`.

    Its features are then those besides the labels.
    """

    def __init__(self, gram: Bordered, alpha: float = 0.0) -> None:
        self._labels = Elimination(gram, alpha)
        self.gram, self.diagonal = self._labels.reduced, gram.corner.diagonal()[:-2]
        self.weight = float(self.gram[-2, -2])
        self.sums = self.gram[-2]
        self.means = self.sums / (self.weight or 1)
        self.with_y = self.gram[-1] - self.sums * self.means[-1]  # centred

    def centred(self) -> Array:
        matrix = np.outer(self.sums[:-2], self.means[:-2])
        centred: Array = np.subtract(self.gram[:-2, :-2], matrix, out=matrix)
        return centred

    def completed(self, w: Array) -> Array:
        """All weights and the intercept, from the weights of the features besides the labels."""
        v = np.append(w, [self.means[-1] - self.means[:-2] @ w, -1])
        return self._labels.matrix.joined(self._labels.pull(v), v)[:-1]


class GramSolver(Solver):
    """Folds and lower degrees are sums and corners of Gram matrices.

    It reads the data once if all folds' matrices fit in memory, and otherwise once for each fold.
    """

    _total: Bordered | None = None
    # For a fold: the matrix of its held-out rows, and that of its training rows if it is needed.
    _held: dict[int, list[Bordered]]

    def __init__(self, problem: Problem, folds: Folds | None, options: SolverOptions) -> None:
        super().__init__(problem, folds, options)
        self._held = {}
        self._sides = (True,) if folds is None or folds.is_partition else (True, False)
        n_grams = 0 if folds is None else folds.count * len(self._sides)
        self._gram_bytes = (problem.size + 2) * (problem.dense_size + 2) * 8
        self._holds_all = n_grams * self._gram_bytes <= _FOLD_BYTES

    def _read(self, fold: int) -> None:
        """Hold a fold's matrices. The first pass also finds that of all rows."""
        if self._total is not None and (self.folds is None or fold in self._held):
            return
        folds, self._held = self.folds, {}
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
            _check_finite(total.diagonal())  # no other entry is larger
            self._total = total
        count = len(self._sides)
        self._held = {k: grams[i * count : (i + 1) * count] for i, k in enumerate(numbers)}

    @property
    def _gram(self) -> Bordered:
        if self._total is None:
            self._read(0)
        assert self._total is not None
        return self._total

    def folds_at_once(self) -> int:
        if not (self.path_is_cheap and self._holds_all):
            return 1
        self._read(0)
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
        self._read(0)  # for both to share
        return super().unbound()

    def _constrained_path(
        self, gram: Bordered, outputs: Array, alphas: Sequence[float], is_rough: bool = False
    ) -> Iterator[Solution]:
        """In a cone, or with an L1 term. Neither can treat labels apart."""
        moments = _Moments(Bordered.of(gram.dense()))
        right, ratio = moments.with_y[:-2], self.options.l1_ratio
        w = np.zeros(len(right))
        if cone := self.problem.with_outputs(outputs).cone:
            solver, matrix = ConeSolver(cone, len(w), is_rough), moments.centred()
            for alpha in alphas:
                solver.factorise(matrix, alpha)
                yield Solution(moments.completed(solver.minimise(w, -right)))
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
            yield Solution(moments.completed(w), n_iter, converged)

    def _is_constrained(self, outputs: Array, alpha: float) -> bool:
        return bool(alpha * self.options.l1_ratio > 0 or self.problem.with_outputs(outputs).cone)

    def _path(self, gram: Bordered, outputs: Array, alphas: Sequence[float]) -> Iterator[Solution]:
        """Fits that are good enough to score."""
        constrained = [alpha for alpha in alphas if self._is_constrained(outputs, alpha)]
        if constrained:
            yield from self._constrained_path(gram, outputs, constrained, is_rough=True)
        plain = alphas[len(constrained) :]
        least = _LEAST_LABEL_RIDGE * gram.on_labels.sum() / max(len(gram.labels), 1)
        # With labels each alpha has a matrix of its own.
        for some in [[alpha] for alpha in plain] if len(gram.labels) else [plain] * bool(plain):
            moments = _Moments(gram, max(some[0], least))
            for w in _ridge_path(moments.centred, moments.with_y[:-2], moments.diagonal, some):
                yield Solution(moments.completed(w))

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        self._read(fold)
        held_out, *training = self._held[fold]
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
        moments = _Moments(gram, alpha)
        matrix = add_to_diagonal(moments.centred(), alpha)
        inverse = invert_if_well_conditioned(matrix, moments.diagonal + alpha)
        # Without a ridge, labels and the intercept cannot be told apart.
        is_told_apart = moments.weight * WORST_CONDITION > gram.corner[-2, -2]
        error = np.inf if inverse is None else problem.gram_error * inverse.condition
        if inverse is None or error > _MENDABLE_ERROR or not is_told_apart:
            return ridge_by_qr(problem, gram, alpha)
        coef = moments.completed(inverse.times(moments.with_y[:-2]))
        if error <= _TRUSTED_ERROR:
            return Solution(coef)
        # The Gram matrix is that of slightly different features. One step on the true gradient
        # shrinks the error by that difference times the condition number.
        shift = np.append(np.zeros(problem.size), problem.target.mean[0])
        gradient = problem.slope((coef + shift)[:, None]).gradient[:, 0]
        gradient[:-1] += alpha * coef[:-1]
        residuals = _Moments(gram.with_last_row(np.append(-gradient, 0)), alpha)
        return Solution(coef + residuals.completed(inverse.times(residuals.with_y[:-2])))


class DualSolver(Solver):
    """Ridge for more features than rows: the weights are a combination of the rows."""

    holds_one_degree = True
    _kept: tuple[int, Array] | None = None

    @cached_property
    def _part(self) -> Part[DesignMatrix]:
        return sample_rows(self.problem.rows, self.problem.rows.n_rows, seed=0)

    def _features(self, outputs: Array) -> DesignMatrix:
        features = self._part.X
        return features if len(outputs) == self.problem.size else features.take_columns(outputs)

    def _row_gram(self, outputs: Array) -> Array:
        """Only the last is kept. Degrees nest, so the number of outputs identifies them."""
        if self._kept is None or self._kept[0] != len(outputs):
            self._kept = None
            self._kept = len(outputs), _check_finite(self._features(outputs).row_gram())
        return self._kept[1]

    def _path(self, gram: Array, weights: Array, alphas: Sequence[float]) -> Iterator[Array]:
        """The share of each row's features in the coefficients."""
        rows = np.flatnonzero(weights)
        root, shares = np.sqrt(weights[rows]), weights / weights.sum()
        row_means = gram @ shares
        offsets = (row_means - row_means @ shares / 2)[rows]
        diagonal = gram.diagonal()[rows] * weights[rows]
        # Centring leaves `root` with eigenvalue 0. Nothing lies along it, so lift it.
        offsets -= diagonal.mean() / weights.sum() / 2

        def build() -> Array:
            matrix: Array = gram[np.ix_(rows, rows)]
            matrix -= offsets
            matrix -= offsets[:, None]
            matrix *= root
            matrix *= root[:, None]
            return matrix

        right = root * (self._part.y - self._part.y @ shares)[rows]
        for x in _ridge_path(build, right, diagonal, alphas):
            dual = np.zeros(len(weights))
            dual[rows] = root * x
            yield dual - shares * dual.sum()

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
        # Small features are lost in the rounding of large ones. That shows in their slopes.
        slopes = features.transposed_dot((weights * (residual - intercept))[:, None]) - alpha * w
        curvature = features.squared_transposed_dot(weights[:, None]) + alpha
        spread = weights @ np.square(y - np.average(y, weights=weights))
        is_short = spread > 0 and (np.square(slopes) > VISIBLE_GAIN * spread * curvature).any()
        return Solution(np.append(w, intercept)[:, None], 1, not is_short)
