"""The features of a table as a design matrix that is never stored."""

import operator
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas

from orthofeat._core.arrays import FLOAT64, Array, allocate
from orthofeat._core.routine import Destination
from orthofeat._core.thread_limits import THREADED_BLAS_SIZE, single_threaded_blas
from orthofeat._core.threads import cached_rows, row_slices, sum_rows
from orthofeat._data.table import Table
from orthofeat._features.plan import Plan

_BLOCK_VALUES = 1 << 20
# Multiply-adds in one call to BLAS, during which Ctrl-C cannot be heard.
_CALL_WORK = 1 << 34

Extra: TypeAlias = Sequence[Array | float]


class FeatureMatrix:
    """Computed in float64 from blocks of rows whenever it is used.

    `_glm.design.DesignMatrix` says what each method does. Sums run over blocks in a fixed
    order, so they do not depend on the thread count.
    """

    def __init__(self, plan: Plan, table: Table) -> None:
        self._plan, self._table = plan, table
        self.shape = (len(table), plan.size)
        self.row_work, self.row_size = plan.routine.work, len(plan.columns)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | Array) -> "FeatureMatrix":
        return FeatureMatrix(self._plan, self._table[rows])

    def stack(self, others: Sequence["FeatureMatrix"]) -> "FeatureMatrix":
        return FeatureMatrix(self._plan, self._table.stack([other._table for other in others]))

    def take_columns(self, columns: Array) -> "FeatureMatrix":
        return FeatureMatrix(self._plan.select(columns), self._table)

    def dot(self, coef: Array) -> Array:
        plan, table = self._plan, self._table
        weights = np.ascontiguousarray(coef.T, dtype=np.float64)
        out = allocate((len(table), len(weights)), FLOAT64)
        plan.report(plan.routine.dot(table.arrays, weights, out), table)
        return out

    def transposed_dot(self, values: Array) -> Array:
        plan, values = self._plan, values.astype(np.float64, copy=False)
        shape = (values.shape[1], plan.size)

        def project(rows: slice) -> Array:
            sums, table = np.zeros(shape), self._table[rows]
            plan.report(plan.routine.project(table.arrays, values[rows], sums), table)
            return sums

        work = self.row_work + plan.size * shape[0] // 2
        return sum_rows(project, len(self), cached_rows(work), work, shape).T

    def blocks(self, step: int | None = None) -> Iterator[tuple[slice, Array]]:
        n_rows, size = self.shape
        for rows in row_slices(n_rows, step or max(_BLOCK_VALUES // (size + 1), 8)):
            yield rows, self._block(rows)

    def _block(self, rows: slice) -> Array:
        block = allocate((rows.stop - rows.start, self.shape[1]), FLOAT64)
        self._plan.store(self._table[rows], block, Destination.READ_SOON)
        return block

    def gram(self, weights: Array | None = None, extra: Extra = ()) -> Array:
        n_rows, width = len(self), self.shape[1] + len(extra)
        if self.shape[1] > THREADED_BLAS_SIZE:
            gram = _zeros(width, " for the Gram matrix")
            step = min(max(_CALL_WORK // width**2, 64), 2048)
            for block in self._weighted_blocks(slice(0, n_rows), step, weights, extra):
                blas.dsyrk(1.0, block.T, 1.0, gram, overwrite_c=True)
            return _mirror(gram)

        # Narrow blocks stay in cache. Wide ones must be long, to repay adding up their products.
        block_rows = 512 if width <= 256 else 2048

        def narrow_gram(rows: slice) -> Array:
            blocks = self._weighted_blocks(rows, block_rows, weights, extra)
            return reduce(operator.iadd, (block.T @ block for block in blocks))

        step = 2048 if width > 256 or n_rows < 1 << 16 else 8192
        with single_threaded_blas():
            return sum_rows(narrow_gram, n_rows, step, width**2 // 16, (width, width))

    def cross_gram(self, other: "FeatureMatrix", weights: Array | None = None) -> Array:
        shape = (self.shape[1], other.shape[1])

        def product(rows: slice) -> Array:
            right = other._block(rows)
            if weights is not None:
                right *= weights[rows, None]
            result: Array = self._block(rows).T @ right
            return result

        step = min(max(_BLOCK_VALUES // (sum(shape) + 1), 64), 2048)
        work = self.row_work + other.row_work + shape[0] * shape[1] // 8
        with single_threaded_blas():
            return sum_rows(product, len(self), step, work, shape)

    def _weighted_blocks(
        self, rows: slice, step: int, weights: Array | None, extra: Extra
    ) -> Iterator[Array]:
        """Features and `extra` columns times the root of the weights, in one reused buffer."""
        size = self.shape[1]
        buffer = allocate((min(step, rows.stop - rows.start), size + len(extra)), FLOAT64)
        for start in range(rows.start, rows.stop, step):
            where = slice(start, min(start + step, rows.stop))
            block = buffer[: where.stop - start]
            self._plan.store(self._table[where], block[:, :size], Destination.READ_SOON)
            for k, column in enumerate(extra, size):
                block[:, k] = column[where] if isinstance(column, np.ndarray) else column
            if weights is not None:
                block *= np.sqrt(weights[where])[:, None]
            yield block

    def row_gram(self) -> Array:
        n_rows, size = self.shape
        gram = _zeros(n_rows, " for the Gram matrix of the rows")
        step = min(max(_CALL_WORK // (n_rows**2 + 1), 64), 2048)
        for outputs in row_slices(size, step):
            plan = self._plan.select(np.arange(outputs.start, outputs.stop))
            panel = allocate((n_rows, plan.size), FLOAT64, "F")
            plan.store(self._table, panel)
            blas.dsyrk(1.0, panel, 1.0, gram, overwrite_c=True)
        return _mirror(gram)


def _zeros(size: int, why: str) -> Array:
    matrix = allocate((size, size), FLOAT64, "F", why)
    matrix[:] = 0
    return matrix


def _mirror(upper: Array) -> Array:
    """Fill in the lower triangle, with no copy of the whole."""
    for band in row_slices(len(upper), 128):
        upper[band, band] += np.triu(upper[band, band], 1).T
        upper[band.stop :, band] = upper[band, band.stop :].T
    return upper.T
