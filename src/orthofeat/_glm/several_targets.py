"""A ridge on squared error for a target with several columns, which share one factorisation.

The Gram matrix of `least_squares.py` includes the target. With many targets their own block would
dwarf the rest, so here it is replaced by their products with the features and their squares.
"""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._core.threads import sum_rows
from orthofeat._data.rows import select_rows
from orthofeat._glm.least_squares import (
    FOLD_BYTES,
    LEAST_LABEL_RIDGE,
    TRUSTED_ERROR,
    check_finite,
    ridge_path,
)
from orthofeat._glm.linalg import QUICK_SIZE, Elimination
from orthofeat._glm.problem import Piece, Selection, add_each, linear_predictor, without_weightless
from orthofeat._glm.solver import FoldLosses, Solution, Solver, Start

# The features and targets in one block of rows. More take fewer calls, and leave the cache.
_BLOCK_VALUES = 1 << 16


@dataclass(frozen=True)
class _Sums:
    """The weighted sums over some rows from which their fit and its loss follow."""

    gram: Bordered  # of [features, 1]
    products: Array  # of [features, 1] with each centred target
    squares: float  # of all centred targets

    def __add__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.gram + other.gram, self.products + other.products, self.squares + other.squares
        )

    def __sub__(self, other: "_Sums") -> "_Sums":
        return _Sums(
            self.gram - other.gram, self.products - other.products, self.squares - other.squares
        )

    def of_outputs(self, outputs: Array) -> "_Sums":
        kept = np.append(outputs, len(self.gram) - 1)
        return _Sums(self.gram.take(kept), self.products[kept], self.squares)

    def loss_and_weight(self, coef: Array) -> tuple[float, float]:
        """Return the summed loss at `coef`, as a mean over the targets, and the weight."""
        squares = self.squares - 2 * np.vdot(coef, self.products) + self.gram.quadratic(coef)
        # Below this floor only rounding would tell candidates apart.
        loss = max(float(squares), 1e-14 * self.squares) / 2 / coef.shape[1]
        return loss, float(self.gram.corner[-1, -1])

    def _path(self, alphas: Sequence[float], label_ridge: float) -> Iterator[Array]:
        gram, labels = self.gram, Elimination(self.gram, label_ridge)
        of_labels = self.products[gram.labels] / labels.pivots[:, None]
        right, sums = self.products[gram.others] - gram.border.T @ of_labels, labels.reduced[-1]
        means, intercepts = sums[:-1] / (sums[-1] or 1), right[-1] / (sums[-1] or 1)

        def centred() -> Array:
            return np.asarray(labels.reduced[:-1, :-1] - np.outer(sums[:-1], means))

        right = right[:-1] - np.outer(sums[:-1], intercepts)
        for w in ridge_path(centred, right, gram.corner.diagonal()[:-1], alphas):
            others = np.vstack([w, intercepts - means @ w])
            yield gram.joined(of_labels + labels.back_substitute(others), others)

    def path(self, alphas: Sequence[float]) -> Iterator[Array]:
        """Yield the coefficients for the centred targets at each of the decreasing alphas."""
        if not len(self.gram.labels):
            yield from self._path(alphas, 0.0)
            return
        least = LEAST_LABEL_RIDGE * float(self.gram.on_labels.mean())
        for alpha in alphas:  # the elimination of the label features depends on alpha
            yield from self._path([alpha], max(alpha, least))


def _products(coef: Array, has_labels: bool, part: Piece) -> Array:
    """Return the weighted products of [features, 1, residuals] with the residuals at `coef`.

    The last row holds only each residual's own square. A `coef` of one row has only intercepts.
    """
    size, count = part.X.shape[1], coef.shape[1]

    def of_rows(rows: slice) -> Array:
        block = select_rows(part, rows)
        residuals = block.y - (coef if len(coef) == 1 else linear_predictor(block.X, coef))
        weighted = residuals if block.weights is None else residuals * block.weights[:, None]
        if has_labels:  # their one-hot features are too many to store
            products = block.X.transposed_dot(weighted)
        else:
            products = next(block.X.blocks(len(residuals)))[1].T @ weighted
        sums = np.ones(len(residuals)) @ weighted
        return np.vstack([products, sums, np.einsum("ij,ij->j", residuals, weighted)])

    step = max(_BLOCK_VALUES // (count + size * (not has_labels)), 256)
    with single_threaded_blas():
        return sum_rows(of_rows, len(part.y), step, size * count // 8, (size + 2, count))


def _sums(means: Array, labels: Array, selections: Sequence[Selection], part: Piece) -> list[_Sums]:
    """Return the sums of each selection of a part's rows, or of the whole part if there is none."""

    def of_piece(piece: Piece) -> _Sums:
        products = _products(means[None], bool(len(labels)), piece)
        gram = piece.X.bordered_gram(labels, piece.weights, [1.0])
        return _Sums(gram, products[:-1], float(products[-1].sum()))

    selected = [selection(part) for selection in selections] or [part]
    return [reduce(operator.add, map(of_piece, without_weightless(each))) for each in selected]


class SeveralTargetsSolver(Solver):
    """The solver for a ridge on several targets, which reads the rows once for all folds."""

    def _read(self, *selections: Selection) -> list[_Sums]:
        problem = self.problem
        return problem.rows.reduce(
            partial(_sums, problem.target.mean, problem.labels, selections), add_each
        )

    def _side(self, fold: int, held_out: bool) -> Selection:
        assert self.folds is not None
        return partial(self.folds.restrict, fold, held_out)

    @cached_property
    def _held_out(self) -> list[_Sums]:
        """The sums of each fold's held-out rows; empty unless few folds partition the rows."""
        if self.folds is None or not self.folds.is_partition:
            return []
        size, count = self.problem.size + 1, self.folds.count
        if 8 * count * size * (self.problem.dense_size + self.problem.loss.n_outputs) > FOLD_BYTES:
            return []
        return self._read(*(self._side(fold, True) for fold in range(count)))

    @cached_property
    def _total(self) -> _Sums:
        total = reduce(operator.add, self._held_out or self._read())
        check_finite(total.gram.diagonal())
        return total

    @property
    def path_is_cheap(self) -> bool:
        return self.problem.size <= QUICK_SIZE

    def _null_scales(self) -> tuple[Array, Array]:
        sums = self._total.gram.last_row()
        return np.zeros(self.problem.size), (self._total.gram.diagonal() - sums**2 / sums[-1])[:-1]

    def hessians(self, outputs: Array, coef: Array, alpha: float) -> list[Bordered]:
        """Return the one Hessian that all targets share."""
        return [self._total.of_outputs(outputs).gram]

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        if self._held_out:
            sides = [self._total - self._held_out[fold], self._held_out[fold]]
        else:
            sides = self._read(self._side(fold, False), self._side(fold, True))
        train, test = (sums.of_outputs(outputs) for sums in sides)
        for coef in train.path(alphas):
            yield FoldLosses(*train.loss_and_weight(coef), *test.loss_and_weight(coef))

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        sums, problem = self._total.of_outputs(outputs), self.problem.with_outputs(outputs)
        coef = next(sums.path([alpha]))
        coef[-1] += problem.target.mean
        # The Gram matrix may be that of slightly different features. Where a weak ridge could let
        # that show, one step on the true gradient corrects it.
        if problem.gram_error * sums.gram.diagonal().max() > TRUSTED_ERROR * alpha:
            of_part = partial(_products, coef, bool(len(problem.labels)))
            products = problem.rows.reduce(of_part, operator.add)[:-1]
            products[:-1] -= alpha * coef[:-1]
            coef += next(_Sums(sums.gram, products, 0.0).path([alpha]))
        return Solution(coef)
