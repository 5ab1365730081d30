"""The feature matrix as a linear operator that is never stored."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import blas
from scipy.sparse.linalg import LinearOperator

from orthofeat._core.arrays import FLOAT64, Array, allocate
from orthofeat._core.program import merge_status
from orthofeat._core.threads import parallel_map, row_slices, single_threaded_blas, thread_count
from orthofeat._features.plan import Plan
from orthofeat._features.table import Table
from orthofeat._rows import as_vector
from orthofeat._weights import checked_weights

Shape = tuple[int, ...]

# Up to this many features, each thread has its own Gram matrix; beyond, BLAS shares out one.
THREADED_BLAS_SIZE = 2400
_BLOCK_VALUES = 1 << 20
# Multiply-adds in one call to BLAS, during which Ctrl-C cannot be heard.
_CALL_WORK = 1 << 34


class FeatureOperator(LinearOperator):
    """Features of a table, computed in float64 from blocks of rows whenever they are used.

    Sums run over blocks in a fixed order, so they do not depend on the thread count.
    """

    def __init__(self, plan: Plan, table: Table) -> None:
        super().__init__(FLOAT64, (len(table), plan.size))
        self._plan, self._table = plan, table

    def _rows(self, rows: slice | Array) -> "FeatureOperator":
        return FeatureOperator(self._plan, self._table[rows])

    def _matvec(self, x: Array) -> Array:
        return self._matmat(x.reshape(-1, 1))

    def _rmatvec(self, x: Array) -> Array:
        return self._rmatmat(x.reshape(-1, 1))

    def _matmat(self, X: Array) -> Array:
        X = np.asarray(X)
        if X.dtype.kind == "c":
            return self._matmat(X.real) + 1j * self._matmat(X.imag)
        plan, table = self._plan, self._table
        weights = np.ascontiguousarray(X.T, dtype=np.float64)
        out = allocate((len(table), len(weights)), FLOAT64)
        statuses = plan.map_blocks(
            lambda rows: plan.program.dot(plan.inputs(table[rows]), weights, out[rows]),
            table,
            passes=len(weights),
        )
        plan.report(merge_status(statuses), table)
        return out

    def _rmatmat(self, X: Array) -> Array:
        X = np.asarray(X)
        if X.dtype.kind == "c":
            return self._rmatmat(X.real) + 1j * self._rmatmat(X.imag)
        plan, values = self._plan, X.astype(np.float64, copy=False)
        shape = (values.shape[1], plan.size)

        def project(rows: slice, block: FeatureOperator) -> Array:
            sums, table = np.zeros(shape), block._table
            plan.report(plan.program.project(plan.inputs(table), values[rows], sums), table)
            return sums

        return self._sum_blocks(project, shape, shape[0]).T

    def _sum_blocks(
        self, function: Callable[[slice, "FeatureOperator"], Array], shape: Shape, passes: int
    ) -> Array:
        """Add up `function` of each block's rows and features; it makes `passes` products."""
        work = self._plan.work + self._plan.size * passes // 2
        step = min(max((1 << 22) // (work + 1), 128), 1 << 14)
        if self.shape[0] <= step:
            return function(slice(0, self.shape[0]), self)
        return self._sum(lambda rows: function(rows, self._rows(rows)), shape, step, work)

    def _sum(
        self, function: Callable[[slice], Array], shape: Shape, step: int, row_work: int
    ) -> Array:
        """Add up `function` of slices of `step` rows, holding few results at a time."""
        total = np.zeros(shape)
        slices = row_slices(self.shape[0], step)
        batch = max((1 << 21) // (total.size + 1), 2 * thread_count())
        for first in range(0, len(slices), batch):
            group = slices[first : first + batch]
            for part in parallel_map(function, group, self.shape[0] * row_work):
                total += part
        return total

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Yield a slice of rows and its features, in a new array of a few megabytes."""
        n_rows, size = self.shape
        for rows in row_slices(n_rows, max(_BLOCK_VALUES // (size + 1), 8)):
            block = allocate((rows.stop - rows.start, size), FLOAT64)
            self._plan.store(self._table[rows], block)
            yield rows, block

    def gram(self, sample_weight: Any = None) -> Array:
        """Return F.T @ diag(sample_weight) @ F."""
        weights = as_vector(sample_weight, "sample_weight", self.shape[0])
        return self._gram(None if weights is None else checked_weights(weights))

    def _gram(self, weights: Array | None, extra: tuple[Array | float, ...] = ()) -> Array:
        """The Gram matrix of the features followed by the `extra` columns."""
        n_rows, width = self.shape[0], self.shape[1] + len(extra)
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
            return self._sum(narrow_gram, (width, width), step, width**2 // 16)

    def _weighted_blocks(
        self, rows: slice, step: int, weights: Array | None, extra: tuple[Array | float, ...]
    ) -> Iterator[Array]:
        """Features and `extra` columns times the root of the weights, in one reused buffer."""
        size = self.shape[1]
        buffer = allocate((min(step, rows.stop - rows.start), size + len(extra)), FLOAT64)
        for start in range(rows.start, rows.stop, step):
            where = slice(start, min(start + step, rows.stop))
            block = buffer[: where.stop - start]
            self._plan.store(self._table[where], block[:, :size], streaming=False)
            for k, column in enumerate(extra, size):
                block[:, k] = column[where] if isinstance(column, np.ndarray) else column
            if weights is not None:
                block *= np.sqrt(weights[where])[:, None]
            yield block

    def row_gram(self) -> Array:
        """Return F @ F.T, which is the smaller matrix if features outnumber rows."""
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
