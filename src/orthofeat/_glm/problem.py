"""The data as the solvers see it: a few sums over rows, each computed by a design matrix.

The coefficients `coef` are a matrix of shape (n_features + 1, n_outputs). It has a row for each
feature, a last row of intercepts, and a column for each output of the loss, that is, for each
column of the linear predictor.

Each method of `Problem` that sums over rows applies one of the private functions of this module to
every part, and adds up the results.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import product
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import NO_LABELS, Bordered
from orthofeat._core.threads import row_slices, sum_rows
from orthofeat._data.rows import MemoryRows, Part, Rows, sample_rows, select_rows
from orthofeat._glm.cone import Cone
from orthofeat._glm.design import DesignMatrix
from orthofeat._glm.folds import Folds
from orthofeat._glm.losses import Loss
from orthofeat._glm.targets import Target

# A part whose X is a design matrix.
Piece: TypeAlias = Part[DesignMatrix]
# A function that selects rows of a part by giving zero weight to all the others.
Selection: TypeAlias = Callable[[Piece], Piece]

# The number of values to copy at a time when rows of zero weight are dropped. More takes more
# memory, and fewer takes more calls.
_COPIED_VALUES = 1 << 21


class LossTotal(NamedTuple):
    """The loss and the row weights, each summed over rows."""

    loss: float  # the weighted sum of the rows' losses
    weight: float


class Slope(NamedTuple):
    """The summed loss at some coefficients, and its gradient in them."""

    loss: float
    gradient: Array


class CurvatureMoments(NamedTuple):
    """The last row and the diagonal of the Hessian for each output of the loss.

    Both are shaped like `coef`. The last row of a Hessian is that of the intercept.
    """

    first: Array  # the sum over rows of weight * curvature * feature
    second: Array  # the sum over rows of weight * curvature * feature**2


@dataclass(frozen=True)
class Problem:
    """A model to fit, without its penalty: the rows, their features, the loss and any cone.

    The rows may have an offset, unless the loss is least squares.
    """

    rows: Rows[DesignMatrix]  # the features and weights, with y encoded as the loss expects
    size: int  # the number of features
    loss: Loss
    target: Target
    # How far the features behind a Gram matrix may be from the true ones, beyond rounding.
    gram_error: float = 0.0
    cone: Cone | None = None  # inequalities on the coefficients, for a loss with one output
    # The numbers of the label features: one-hot features, of which at most one is non-zero in any
    # row, so that their block of a Gram matrix is diagonal.
    labels: Array = field(default_factory=NO_LABELS.copy)

    @property
    def dense_size(self) -> int:
        """The number of features that are not in `labels`."""
        return self.size - len(self.labels)

    def with_outputs(self, outputs: Array) -> "Problem":
        """Return the problem with only the features in `outputs`, which must be increasing."""
        if len(outputs) == self.size:
            return self
        rows = self.rows.convert(operator.methodcaller("take_columns", outputs))
        cone = self.cone and self.cone.of_outputs(outputs)
        labels = np.flatnonzero(np.isin(outputs, self.labels))
        return replace(self, rows=rows, size=len(outputs), cone=cone, labels=labels)

    def sampled(self, n_rows: int) -> "Problem":
        """Return the problem on a sample in memory, weighted to estimate sums over all rows."""
        part = sample_rows(self.rows, n_rows, seed=0)
        sample = replace(self, rows=MemoryRows(part, len(part.X), self.rows.template))
        return sample.reweighted(self.rows.n_rows / len(part.X))

    def reweighted(self, factor: float) -> "Problem":
        """Return the problem with every row's weight multiplied by `factor`."""
        return replace(self, rows=self.rows.map(partial(_scale_weights, factor)))

    def restrict(self, folds: Folds, fold: int, held_out: bool) -> "Problem":
        """Return the problem with zero weight outside a fold's held-out or training rows."""
        return replace(self, rows=self.rows.map(partial(folds.restrict, fold, held_out)))

    def null_coefficients(self) -> Array:
        """Return the coefficients of the best fit that has only intercepts."""
        coef = np.zeros((self.size + 1, self.loss.n_outputs))
        coef[-1] = self.loss.null_intercept(self.target)
        return coef

    def _sum(self, function: Callable[..., Array], *arguments: Any) -> Array:
        """Return the sum of ``function(*arguments, part)`` over all parts."""
        return self.rows.reduce(partial(function, *arguments), operator.add)

    def null_loss(self) -> LossTotal:
        """Return the summed loss of the intercept-only fit, without computing any feature."""
        intercept = self.loss.null_intercept(self.target)
        return LossTotal(*self._sum(_constant_loss, self.loss, intercept).tolist())

    def total_weight(self) -> float:
        return float(self._sum(_total_weight))

    def total_loss(self, coef: Array) -> LossTotal:
        return LossTotal(*self._sum(_total_loss, self.loss, coef).tolist())

    def slope(self, coef: Array) -> Slope:
        """Return the summed loss at `coef` and its gradient, in one pass."""
        sums = self._sum(_loss_and_gradient, self.loss, coef)
        return Slope(float(sums[0]), sums[1:].reshape(coef.shape))

    def slopes_by_fold(self, folds: Folds, coef: Array) -> list[Slope]:
        """Return the summed loss and gradient of each fold's held-out rows, in one pass."""
        each = self._sum(_slopes_by_fold, self.loss, coef, folds)
        return [Slope(float(sums[0]), sums[1:].reshape(coef.shape)) for sums in each]

    def hessians(self, coef: Array) -> list[Bordered]:
        """Return, for each output of the loss, the Hessian in that output's column of `coef`."""
        return self.rows.reduce(partial(_hessians, self.loss, coef, self.labels), add_each)

    def hessian_products(self, coef: Array, vectors: Array) -> Array:
        """Return each of the `hessians` times its column of `vectors`, at a gradient's cost."""
        return self._sum(_hessian_products, self.loss, coef, vectors).reshape(coef.shape)

    def full_hessian(self, coef: Array) -> Array:
        """Return the Hessian in ``coef.T.ravel()``, with the blocks between outputs of the loss."""
        return self._sum(_full_hessian, self.loss, coef)

    def curvature_moments(self, coef: Array) -> CurvatureMoments:
        return CurvatureMoments(*self._sum(_curvature_moments, self.loss, coef))

    def moments(self, selections: Sequence[Selection | None] = (None,)) -> list[Bordered]:
        """Return the weighted Gram matrix of [features, 1, y - mean] for each of the `selections`.

        All are computed in one pass. A selection of None takes all rows.
        """
        of_part = partial(_moments, float(self.target.mean[0]), self.labels, selections)
        return self.rows.reduce(of_part, add_each)


def _scale_weights(factor: float, part: Piece) -> Piece:
    return part._replace(weights=part.each_weight() * factor)


def add_each(first: list[Any], second: list[Any]) -> list[Any]:
    """Return the sums of two parts' lists of results, item by item."""
    return list(map(operator.add, first, second))


def linear_predictor(features: DesignMatrix, coef: Array) -> Array:
    """Return the features times their coefficients plus the intercepts, as (n_rows, n_outputs)."""
    eta = features.dot(coef[:-1])
    eta += coef[-1]
    return eta


def predictor_of(part: Piece, coef: Array) -> Array:
    """Return the `linear_predictor` of a part's rows, with their offset."""
    return part.with_offset(linear_predictor(part.X, coef))


def without_weightless(part: Piece) -> Iterator[Piece]:
    """Yield copies of the rows of non-zero weight, a bounded number at a time.

    If dropping the other rows would save little work, yield the part as it is.
    """
    if part.weights is None or np.count_nonzero(part.weights) > 0.6 * len(part.weights):
        yield part
        return
    counted = np.flatnonzero(part.weights)
    if not len(counted):
        yield select_rows(part, slice(0, 1))  # one row of zero weight gives the sums their shapes
    for rows in row_slices(len(counted), max(_COPIED_VALUES // part.X.row_size, 2048)):
        yield select_rows(part, counted[rows])


def _weighted(values: Array, part: Piece) -> Array:
    return values if part.weights is None else (values.T * part.weights).T


def _unless_ones(weights: Array | None) -> Array | None:
    """Return `weights`, or None if all are 1, so that a Gram matrix can skip the weighting."""
    return None if weights is None or (weights == 1).all() else weights


def _sum_blocks(function: Callable[[Piece], Array], part: Piece, size: int, n_sums: int) -> Array:
    """Return the sum of `function`, a vector of length `size`, over the blocks of a part.

    A block is small enough to stay in cache for all of its products with `n_sums` columns.
    """
    step, work = part.X.block_rows(n_sums), part.X.row_work
    return sum_rows(lambda rows: function(select_rows(part, rows)), len(part.X), step, work, [size])


def _total_weight(part: Piece) -> Array:
    return np.asarray(part.each_weight().sum())


def _constant_loss(loss: Loss, intercept: Array, part: Piece) -> Array:
    """Return a part's summed loss and summed weight, if the model is only `intercept`."""

    def of_block(block: Piece) -> Array:
        eta = block.with_offset(np.tile(intercept, (len(block.y), 1)))
        values = loss.evaluate(eta, block.y)[0]
        return np.array([_weighted(values, block).sum(), block.each_weight().sum()])

    return _sum_blocks(of_block, part, 2, loss.n_outputs)


def _total_loss(loss: Loss, coef: Array, part: Piece) -> Array:
    """Return a part's summed loss at `coef`, and its summed weight."""

    def of_block(block: Piece) -> Array:
        values = loss.evaluate(predictor_of(block, coef), block.y)[0]
        return np.array([_weighted(values, block).sum(), block.each_weight().sum()])

    pieces = without_weightless(part)
    return sum((_sum_blocks(of_block, piece, 2, loss.n_outputs) for piece in pieces), np.zeros(2))


def _loss_and_gradient(loss: Loss, coef: Array, part: Piece) -> Array:
    """Return a part's loss and flattened gradient as one vector, so that results simply add up."""

    def of_block(block: Piece) -> Array:
        values, slopes = loss.evaluate(predictor_of(block, coef), block.y)
        slopes = _weighted(slopes, block)
        gradient = np.vstack([block.X.transposed_dot(slopes), slopes.sum(axis=0)])
        return np.append(_weighted(values, block).sum(), gradient)

    return _sum_blocks(of_block, part, coef.size + 1, loss.n_outputs)


def _slopes_by_fold(loss: Loss, coef: Array, folds: Folds, part: Piece) -> Array:
    """Return a matrix whose row k is `_loss_and_gradient` of the rows that fold k holds out."""

    def of_rows(rows: slice) -> Array:
        block, sums = select_rows(part, rows), np.zeros((folds.count, coef.size + 1))
        for fold_sums, fold_rows in zip(sums, folds.held_out_rows(block), strict=True):
            if len(fold_rows):
                fold_sums += _loss_and_gradient(loss, coef, select_rows(block, fold_rows))
        return sums

    step = folds.count * part.X.block_rows(loss.n_outputs)
    return sum_rows(of_rows, len(part.X), step, part.X.row_work, (folds.count, coef.size + 1))


def _curvature(loss: Loss, coef: Array, part: Piece) -> Array:
    """Return each row's curvature times its weight, of shape (n_rows, n_outputs)."""
    if loss.is_least_squares:
        return part.each_weight()[:, None]
    return _weighted(loss.curvature_at(predictor_of(part, coef), part.y), part)


def _hessians(loss: Loss, coef: Array, labels: Array, part: Piece) -> list[Bordered]:
    each = _curvature(loss, coef, part).T
    return [part.X.bordered_gram(labels, _unless_ones(weights), [1.0]) for weights in each]


def _hessian_products(loss: Loss, coef: Array, vectors: Array, part: Piece) -> Array:
    both = np.hstack([coef, vectors])

    def of_block(block: Piece) -> Array:
        eta, moves = np.hsplit(linear_predictor(block.X, both), 2)
        slopes = _weighted(loss.curvature_at(block.with_offset(eta), block.y) * moves, block)
        return np.append(block.X.transposed_dot(slopes), slopes.sum(axis=0))

    return _sum_blocks(of_block, part, coef.size, loss.n_outputs)


def _full_hessian(loss: Loss, coef: Array, part: Piece) -> Array:
    hessian = np.zeros(coef.T.shape * 2)
    for weights, direction in loss.hessian_terms(predictor_of(part, coef), part.y):
        gram = part.X.gram(_unless_ones(_weighted(weights, part)), [1.0])
        for k, m in product(np.flatnonzero(direction), repeat=2):
            hessian[k, :, m] += direction[k] * direction[m] * gram
    return hessian.reshape(coef.size, coef.size)


def _curvature_moments(loss: Loss, coef: Array, part: Piece) -> Array:
    curvature = _curvature(loss, coef, part)
    moments = np.zeros((2, *coef.shape))
    first, second = moments
    first[-1] = second[-1] = curvature.sum(axis=0)
    first[:-1] = part.X.transposed_dot(curvature)
    second[:-1] = part.X.squared_transposed_dot(curvature)
    return moments


def _moments(
    shift: float, labels: Array, selections: Sequence[Selection | None], part: Piece
) -> list[Bordered]:
    def gram(piece: Piece) -> Bordered:
        return piece.X.bordered_gram(labels, _unless_ones(piece.weights), [1.0, piece.y - shift])

    selected = (part if selection is None else selection(part) for selection in selections)
    return [reduce(operator.add, map(gram, without_weightless(each))) for each in selected]
