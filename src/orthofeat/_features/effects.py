"""The effects of lookups, fitted to all rows under a ridge, with the rest of a model as offset.

The solver is conjugate gradients, with a diagonal preconditioner and one pass over the rows per
step.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from orthofeat._columns.lookup_axes import NO_KEY, Axis, entries_of
from orthofeat._columns.lookups import LookupColumn
from orthofeat._columns.outputs import CODE
from orthofeat._core.arrays import Array
from orthofeat._core.hashing import limited_union
from orthofeat._core.limits import MAX_MODEL_ENTRIES
from orthofeat._core.threads import row_slices, sum_rows
from orthofeat._data.rows import Part, select_rows
from orthofeat._data.table import Table
from orthofeat._features.compiler import compile_variable
from orthofeat._features.fitting import FittedTable
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan, TransformOptions
from orthofeat._features.terms import make_terms
from orthofeat._glm.losses import Loss
from orthofeat._glm.problem import linear_predictor

_BLOCK_ROWS = 1 << 16
# Conjugate gradients stop once a pass gains less than this fraction of the loss, or after this many
# passes.
_LEAST_GAIN, _MOST_PASSES = 1e-4, 20


class Effects(NamedTuple):
    """A lookup's effects on the linear predictor, with a row for each entry."""

    axes: list[Axis]
    numbers: Array  # each entry's combination of keys, as numbered by `combination_numbers`
    values: Array  # the effects, of shape (entries, outputs of the loss)
    curvatures: Array  # the second derivative of the summed loss in each effect
    penalty: float  # the ridge penalty on the effects

    def column(self, values: Array) -> LookupColumn:
        """Return a lookup column that holds `values` at these entries."""
        return LookupColumn.of(self.axes, entries_of(self.axes, self.numbers), values)

    def variances_at(self, x: Array) -> Array:
        """Return a one-column lookup's posterior variances at the values `x`, for a noise of 1."""
        (axis,) = self.axes
        curvatures = np.zeros((axis.size, self.values.shape[1]))
        curvatures[self.numbers.astype(np.intp)] = self.curvatures
        return np.asarray(1 / (curvatures[axis.keys_of(x) - NO_KEY] + self.penalty))

    def take(self, rows: Array) -> "Effects":
        return self._replace(
            numbers=self.numbers[rows], values=self.values[rows], curvatures=self.curvatures[rows]
        )


def _merge_numbers(limit: int, first: list[Array], second: list[Array]) -> list[Array]:
    return list(map(partial(limited_union, limit), first, second))


def _numbers_in(plan: Plan, limit: int, part: Part[Table]) -> list[Array]:
    """Return, for each lookup of a plan, the key combinations in the rows of positive weight."""

    def of_lookup(j: int) -> Iterator[Array]:
        routine = compile_variable(plan.columns, plan.names, j)
        for rows in row_slices(len(part.y), 16 * _BLOCK_ROWS):
            block = select_rows(part, rows)
            numbers = np.empty((len(block.y), 1))
            routine.store(block.X.arrays, numbers)
            yield limited_union(limit, numbers[block.each_weight() > 0, 0])

    return [
        reduce(partial(limited_union, limit), of_lookup(j))
        for j in plan.terms.columns[:, 0].tolist()
    ]


def _with_numbers(effects: Effects, found: Array) -> Effects:
    """Return the effects with a zero entry added for each new key combination in `found`."""
    new = np.setdiff1d(found, effects.numbers, assume_unique=True)
    new = new[(entries_of(effects.axes, new) != NO_KEY).all(axis=1)]
    padding = (0, len(new)), (0, 0)
    values, curvatures = np.pad(effects.values, padding), np.pad(effects.curvatures, padding)
    return Effects(
        effects.axes, np.append(effects.numbers, new), values, curvatures, effects.penalty
    )


class _Model(NamedTuple):
    """What a pass over the rows needs. The entries of all lookups are numbered end to end."""

    loss: Loss
    entry_numbers: Plan  # a plan that outputs a row's entry in each lookup, from 1, or 0 for none
    starts: Array  # the index of each lookup's first entry

    def indicators(self, table: Table, size: int) -> sparse.csr_array:
        """Return the sparse matrix of shape (rows, `size`) with a 1 at each entry of each row."""
        entry_numbers = np.empty((len(table), self.entry_numbers.size))
        self.entry_numbers.store(table, entry_numbers)
        columns = (
            np.where(entry_numbers, entry_numbers - 1 + self.starts, 0).astype(np.int32).ravel()
        )
        row_starts = np.arange(0, entry_numbers.size + 1, self.entry_numbers.size, dtype=np.int32)
        return sparse.csr_array(
            (np.sign(entry_numbers).ravel(), columns, row_starts), (len(table), size)
        )


def _sums(model: _Model, values: Array, direction: Array, part: Part[Table]) -> Array:
    """Return one part's sums for a step of conjugate gradients, as a flat array.

    Each entry has its gradient, its curvature, and its element of the Hessian times `direction`.
    The last value is the summed loss.
    """

    def of_rows(rows: slice) -> Array:
        block = select_rows(part, rows)
        indicators, weights = model.indicators(block.X, len(values)), block.each_weight()[:, None]
        lookup_sum, moves = np.hsplit(indicators @ both, 2)
        eta = block.with_offset(lookup_sum)
        losses, slopes = model.loss.evaluate(eta, block.y)
        curvature = model.loss.curvature(eta)
        by_row = np.hstack([slopes, curvature, model.loss.hessian_times(eta, moves)])
        return np.append(indicators.T @ (by_row * weights), losses @ weights)

    both = np.hstack([values, direction])
    work = model.entry_numbers.routine.work
    return sum_rows(of_rows, len(part.y), _BLOCK_ROWS, work, [3 * values.size + 1])


def with_model_as_offset(plan: Plan, coef: Array, part: Part[Table]) -> Part[Table]:
    """Return the part with the linear predictor of a plan's coefficients added to its offset."""
    return part._replace(
        offset=part.with_offset(linear_predictor(FeatureMatrix(plan, part.X), coef))
    )


def fitted_to_all_rows(each: Sequence[Effects], table: FittedTable, loss: Loss) -> list[Effects]:
    """Refit the lookups to all rows, adding entries for the key combinations that are new."""
    first = len(table.columns)
    table = table.with_columns([effects.column(effects.values) for effects in each])
    codes = make_terms(CODE, np.arange(first, len(table.columns))[:, None], [0] * len(each), 1.0)
    entry_numbers = Plan(
        table.columns, codes, table.index, TransformOptions(False, 0.0, True, "quiet")
    )
    limit = 2 * MAX_MODEL_ENTRIES // len(each)
    found = table.rows.reduce(
        partial(_numbers_in, entry_numbers, limit), partial(_merge_numbers, limit)
    )
    each = list(map(_with_numbers, each, found))

    sizes = np.array([len(effects.values) for effects in each])
    if not sizes.any():
        return each
    entry_numbers = entry_numbers.with_columns(
        [*table.columns[:first], *(e.column(e.values) for e in each)]
    )
    model = _Model(loss, entry_numbers, np.cumsum(sizes) - sizes)
    values = np.vstack([effects.values for effects in each])
    penalties = np.repeat([effects.penalty for effects in each], sizes)[:, None]
    direction, last = np.zeros_like(values), np.inf
    for iteration in range(_MOST_PASSES):
        sums = table.rows.reduce(partial(_sums, model, values, direction), operator.add)
        gradient, curvatures, product = np.hsplit(sums[:-1].reshape(len(values), -1), 3)
        gradient, product = gradient + penalties * values, product + penalties * direction
        if iteration:
            slope = np.vdot(gradient, direction)
            length = -slope / (np.vdot(product, direction) or np.inf)
            length /= max(abs(length) * np.abs(direction).max() / loss.longest_step, 1)
            values, gradient = values + length * direction, gradient + length * product
            if iteration > 2 and -slope * length / 2 < _LEAST_GAIN * sums[-1]:
                break
        scaled = (gradient / (curvatures + penalties)).clip(-loss.longest_step, loss.longest_step)
        size = np.vdot(scaled, gradient)
        direction, last = size / (last or np.inf) * direction - scaled, size
    pieces = (np.split(array, model.starts[1:]) for array in (values, curvatures))
    return [e._replace(values=v, curvatures=c) for e, v, c in zip(each, *pieces, strict=True)]
