"""Squared error in closed form, from the Gram matrix of the features or that of the rows."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import linalg

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, sample_rows
from orthofeat._glm.cone import ConeSolver
from orthofeat._glm.design import DesignMatrix
from orthofeat._glm.folds import Folds
from orthofeat._glm.lasso import minimise_l1_quadratic
from orthofeat._glm.linalg import (
    EPSILON,
    QUICK_SIZE,
    add_to_diagonal,
    interruptibly,
    invert_if_well_conditioned,
    overflow_error,
    solve_singular,
    spectral_solver,
)
from orthofeat._glm.problem import Problem, Selection
from orthofeat._glm.solver import Options, Scores, Solution, Solver, Start

# The most memory for holding every fold's Gram matrix, which allows a single pass.
_FOLD_BYTES = 1 << 30
# The most memory for solving several folds at once, each with about six matrices.
_PATH_BYTES = 1 << 28
# A relative error in the weights that is not worth another pass, and the most that one mends.
_TRUSTED_ERROR, _MENDABLE_ERROR = 1e-10, 1e-4


def _ridge_path(
    build: Callable[[], Array], right: Array, diagonal: Array, alphas: Sequence[float]
) -> Iterator[Array]:
    """Solve (build() + alpha I) x = right for decreasing alphas, by the quicker method."""
    size, spectral = diagonal.max(initial=0), None
    is_large = len(right) > QUICK_SIZE
    for alpha in alphas:
        x = None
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


class _Moments:
    """A Gram matrix of [features, 1, y], cut down to some features."""

    def __init__(self, gram: Array, outputs: Array) -> None:
        keep = np.append(outputs, [-2, -1])
        self.gram = gram if len(keep) == len(gram) else gram[np.ix_(keep, keep)]
        self.weight = float(self.gram[-2, -2])
        self.sums = self.gram[-2]
        self.means = self.sums / (self.weight or 1)
        self.with_y = self.gram[-1] - self.sums * self.means[-1]  # centred
        self.diagonal = self.gram.diagonal()[:-2]

    def centred(self) -> Array:
        matrix = np.outer(self.sums[:-2], self.means[:-2])
        centred: Array = np.subtract(self.gram[:-2, :-2], matrix, out=matrix)
        return centred

    def with_intercept(self, w: Array) -> Array:
        return np.append(w, self.means[-1] - self.means[:-2] @ w)

    def loss(self, coef: Array) -> float:
        v = np.append(coef, -1)
        # Below this floor only rounding would tell candidates apart.
        return max(float(v @ self.gram @ v), 1e-14 * float(self.gram[-1, -1])) / 2


class GramSolver(Solver):
    """Folds and lower degrees are sums and corners of Gram matrices.

    It reads the data once if all folds' matrices fit in memory, and otherwise once for each fold.
    """

    _total: Array | None = None
    _held: dict[int, Array]  # for a fold: of its held-out rows, and of its training rows if needed

    def __init__(self, problem: Problem, folds: Folds | None, options: Options) -> None:
        super().__init__(problem, folds, options)
        self._held = {}
        self._sides = (True,) if folds is None or folds.is_partition else (True, False)
        n_grams = 0 if folds is None else folds.count * len(self._sides)
        self._holds_all = n_grams * (problem.size + 2) ** 2 * 8 <= _FOLD_BYTES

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
            self._total = _check_finite(grams.sum(axis=0) if adds_up else grams[-1])
        count = len(self._sides)
        self._held = {k: grams[i * count : (i + 1) * count] for i, k in enumerate(numbers)}

    @property
    def _gram(self) -> Array:
        if self._total is None:
            self._read(0)
        assert self._total is not None
        return self._total

    def folds_at_once(self) -> int:
        if not (self.path_is_cheap and self._holds_all):
            return 1
        self._read(0)
        return max(_PATH_BYTES // (6 * self._gram.nbytes), 1)

    @property
    def path_is_cheap(self) -> bool:
        return self.problem.size <= QUICK_SIZE and not (self.options.l1_ratio or self.problem.cone)

    def _null_scales(self) -> tuple[Array, Array]:
        moments = _Moments(self._gram, np.arange(self.problem.size))
        return moments.with_y[:-2], moments.diagonal - (moments.sums * moments.means)[:-2]

    def hessians(self, outputs: Array, coef: Array) -> Array:
        return _Moments(self._gram, outputs).gram[None, :-1, :-1]

    def unbound(self) -> Self:
        self._read(0)  # for both to share
        return super().unbound()

    def _path(
        self, moments: _Moments, outputs: Array, alphas: Sequence[float], is_rough: bool = False
    ) -> Iterator[Solution]:
        right, ratio = moments.with_y[:-2], self.options.l1_ratio
        w = np.zeros(len(right))
        if cone := self.problem.with_outputs(outputs).cone:
            solver, matrix = ConeSolver(cone, len(w), is_rough), moments.centred()
            for alpha in alphas:
                solver.factorise(matrix, alpha)
                yield Solution(moments.with_intercept(solver.minimise(w, -right)))
            return
        sparse = [alpha for alpha in alphas if alpha * ratio > 0]
        for alpha in sparse:
            w, n_iter, converged = minimise_l1_quadratic(
                add_to_diagonal(moments.centred(), alpha * (1 - ratio)),
                right,
                np.full(len(w), alpha * ratio),
                w,
                0.1 * self.options.tol * np.sqrt(max(moments.with_y[-1], 0)),
                self.options.max_iter,
            )
            yield Solution(moments.with_intercept(w), n_iter, converged)
        for w in _ridge_path(moments.centred, right, moments.diagonal, alphas[len(sparse) :]):
            yield Solution(moments.with_intercept(w))

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[Scores]:
        self._read(fold)
        held_out, *training = self._held[fold]
        test = _Moments(held_out, outputs)
        train = _Moments(training[0] if training else self._gram - held_out, outputs)
        for coef, _, converged in self._path(train, outputs, alphas, is_rough=True):
            yield Scores(train.loss(coef), train.weight, test.loss(coef), test.weight, converged)

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        moments = _Moments(self._gram, outputs)
        if alpha * self.options.l1_ratio > 0 or self.problem.with_outputs(outputs).cone:
            solution = next(self._path(moments, outputs, [alpha]))
        else:
            solution = Solution(moments.with_intercept(self._ridge(moments, outputs, alpha)))
        solution.coef[-1] += self.problem.target.mean[0]
        return solution._replace(coef=solution.coef[:, None])

    def _ridge(self, moments: _Moments, outputs: Array, alpha: float) -> Array:
        matrix = add_to_diagonal(moments.centred(), alpha)
        inverse = invert_if_well_conditioned(matrix, moments.diagonal + alpha)
        error = np.inf if inverse is None else self.problem.gram_error * inverse.condition
        if inverse is None or error > _MENDABLE_ERROR:
            return self._by_qr(outputs, alpha)
        w = inverse.times(moments.with_y[:-2])
        if error <= _TRUSTED_ERROR:
            return w
        # The Gram matrix is that of slightly different features. One step on the true gradient
        # shrinks the error by that difference times the condition number.
        coef = moments.with_intercept(w)
        coef[-1] += self.problem.target.mean[0]
        gradient = self.problem.with_outputs(outputs).slope(coef[:, None]).gradient[:, 0]
        return w - inverse.times(gradient[:-1] - moments.means[:-2] * gradient[-1] + alpha * w)

    def _by_qr(self, outputs: Array, alpha: float) -> Array:
        """A second pass that does not square the condition number."""
        factor = self.problem.with_outputs(outputs).triangular_factor()
        # Eliminating the column of ones has centred the rest.
        left, values, right = interruptibly(np.linalg.svd, factor[1:-1, 1:-1])
        largest = max(values[0], linalg.norm(factor[0, 1:-1]))
        kept = values > EPSILON * max(len(values), min(self.problem.rows.n_rows, 1000)) * largest
        gains = values[kept] / (values[kept] ** 2 + alpha)
        w: Array = (gains * (factor[1:-1, -1] @ left[:, kept])) @ right[kept]
        return w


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

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[Scores]:
        assert self.folds is not None
        gram = self._row_gram(outputs)
        train, test = (
            self.folds.restrict(fold, out, self._part).each_weight() for out in (False, True)
        )
        if not train.any():
            yield from (Scores(0, 0, 0, 0) for _ in alphas)
            return
        for dual in self._path(gram, train, alphas):
            residual = self._part.y - gram @ dual
            losses = (residual - np.average(residual, weights=train)) ** 2 / 2
            yield Scores(losses @ train, train.sum(), losses @ test, test.sum())

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        y, weights = self._part.y, self._part.each_weight()
        features = self._features(outputs)
        dual = next(self._path(self._row_gram(outputs), weights, [alpha]))
        w = features.transposed_dot(dual[:, None])
        intercept = np.average(y - features.dot(w)[:, 0], weights=weights)
        return Solution(np.append(w, intercept)[:, None])
