"""The features of a table as a design matrix that is never stored."""

import operator
from collections.abc import Iterator, Sequence
from functools import partial, reduce
from typing import TypeAlias

import numpy as np
from scipy.linalg import blas

from orthofeat._columns.outputs import CATEGORY
from orthofeat._core.arrays import FLOAT64, Array, DType, Order, allocate
from orthofeat._core.bordered import Bordered
from orthofeat._core.routine import Destination
from orthofeat._core.thread_limits import THREADED_BLAS_SIZE, single_threaded_blas
from orthofeat._core.threads import cached_rows, row_slices, sum_rows
from orthofeat._data.table import Table
from orthofeat._features.compiler import LocalTerms
from orthofeat._features.labels import OneHot, dominant_labels, label_outputs
from orthofeat._features.moments import add_moments, worth_spreading
from orthofeat._features.plan import Plan

# How many values an ordinary block of features holds, and how many a block that should stay in
# cache holds. Larger blocks need fewer calls, but more memory.
_BLOCK_VALUES, _CACHED_VALUES = 1 << 20, 1 << 15
# The most columns of a cross product that are summed through pieces. With more, one BLAS product is
# quicker than a sum through the pieces for each column.
_MOST_PROJECTED = 32
# The multiply-adds in one call to BLAS. Longer calls are more efficient, but Ctrl-C cannot
# interrupt one.
_CALL_WORK = 1 << 34

# Columns to append to the features, each a vector or a constant.
Extra: TypeAlias = Sequence[Array | float]


class FeatureMatrix:
    """The feature matrix F of a table, computed in float64 block by block whenever it is used.

    The class implements `_glm.design.DesignMatrix`, which documents most methods. Sums run over
    blocks in a fixed order, so they do not depend on the thread count.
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

    def dot(self, coef: Array, order: Order = "F") -> Array:
        table, products = self._table, self._plan.products(coef.shape[1], transposed=False)
        out = allocate((len(table), coef.shape[1]), FLOAT64, order)
        self._plan.report(products.routine.dot(table.arrays, products.weights(coef), out), table)
        return out

    def grouped_dot(self, coef: Array, groups: Array, count: int) -> Array:
        """Return F @ coef as a separate sum for each of `count` sets of outputs.

        `groups` gives the set of each output. The result has the shape (rows, `count`, columns of
        `coef`). All of a column's own polynomials must be in one set, and so must all its
        categories.
        """
        table, products = self._table, self._plan.products(coef.shape[1], transposed=False)
        out = allocate((len(table), count * coef.shape[1]), FLOAT64, "F")
        weights, groups = products.weights(coef), products.spread(groups)
        self._plan.report(products.routine.dot(table.arrays, weights, out, groups), table)
        return out.reshape((len(table), count, coef.shape[1]), order="F")

    def transposed_dot(self, values: Array) -> Array:
        plan, values = self._plan, values.astype(np.float64, copy=False)
        products = plan.products(values.shape[1], transposed=True)
        shape = (values.shape[1], products.width)

        def project(rows: slice) -> Array:
            sums, table = np.zeros(shape), self._table[rows]
            plan.report(products.routine.project(table.arrays, values[rows], sums), table)
            return sums

        work = products.work(shape[0])
        # Each block zeroes and then adds a full array of sums, so it needs enough rows to repay
        # that.
        step = max(cached_rows(work), products.width // 4)
        return products.per_output(sum_rows(project, len(self), step, work, shape))

    def squared_transposed_dot(self, values: Array) -> Array:
        terms, sums = self._plan.terms, np.zeros((self.shape[1], values.shape[1]))
        # The square of a one-hot output is that output times its scale, so a column with many
        # labels needs no wide dense block.
        one_hot = np.flatnonzero(terms.kinds == CATEGORY)
        labels, others = (FeatureMatrix(plan, self._table) for plan in self._plan.split(one_hot))
        sums[one_hot] = labels.transposed_dot(values) * terms.scales[one_hot, None]

        def squared_sums(rows: slice) -> Array:
            block = others._block(rows)
            return np.asarray(np.square(block, out=block).T @ values[rows])

        shape = others.shape[1], values.shape[1]
        step = max(_BLOCK_VALUES // 8 // (shape[0] + 1), 8)
        with single_threaded_blas():
            sums[terms.kinds != CATEGORY] = sum_rows(squared_sums, len(self), step, shape[0], shape)
        return sums

    def block_rows(self, n_sums: int) -> int:
        products = self._plan.products(n_sums, transposed=True)
        return max(cached_rows(2 * products.work(n_sums)), min(2 * products.width, 1 << 16))

    def blocks(self, step: int | None = None) -> Iterator[tuple[slice, Array]]:
        n_rows, size = self.shape
        for rows in row_slices(n_rows, step or max(_BLOCK_VALUES // (size + 1), 8)):
            yield rows, self._block(rows)

    def _block(
        self, rows: slice, extra: Extra = (), factors: Array | None = None, order: Order = "C"
    ) -> Array:
        """Return a new array of these rows' features and `extra` columns, times `factors`.

        `factors` has an entry for each row of the whole table.
        """
        block = allocate((rows.stop - rows.start, self.shape[1] + len(extra)), FLOAT64, order)
        self._fill(block, rows, extra, None if factors is None else factors[rows])
        return block

    def _fill(self, block: Array, rows: slice, extra: Extra, factors: Array | None) -> None:
        """Write these rows' features and `extra` columns to `block`, times `factors`.

        `factors` has an entry for each row of the block.
        """
        size = self.shape[1]
        self._plan.store(self._table[rows], block[:, :size], Destination.READ_SOON)
        for k, column in enumerate(extra, size):
            block[:, k] = column[rows] if isinstance(column, np.ndarray) else column
        if factors is not None:
            block *= factors[:, None]

    def gram(self, weights: Array | None = None, extra: Extra = ()) -> Array:
        """Return the weighted Gram matrix of the features followed by the `extra` columns.

        The entries come from joint moments for the columns where that is quicker, and from dense
        products for the rest. A column with very many labels goes through `bordered_gram`.
        """
        if len(labels := dominant_labels(self._plan)):
            return self.bordered_gram(labels, weights, extra).dense()
        chosen = [
            local
            for local in worth_spreading(self._plan.local_terms, len(self))
            if self._is_valid_form(local)
        ]
        if not chosen:
            return self.dense_gram(weights, extra)
        plan, size = self._plan, self.shape[1]
        own = np.sort(np.concatenate([local.outputs for local in chosen]))
        rest = np.delete(np.arange(size + len(extra)), own)
        gram = _square_zeros(size + len(extra), " for the Gram matrix").T
        with single_threaded_blas():
            add_moments(gram, plan, self._table, weights, chosen)
        if len(rest):
            by_moments, others = (FeatureMatrix(part, self._table) for part in plan.split(own))
            gram[np.ix_(rest, rest)] = others.dense_gram(weights, extra)
            between = by_moments._cross_gram_by_pieces(others, weights, extra)
            gram[np.ix_(own, rest)], gram[np.ix_(rest, own)] = between, between.T
        return gram

    def label_entries(self, labels: Array) -> tuple[Array, Array]:
        return OneHot(self._plan, labels).entries(self._table)

    def bordered_gram(self, labels: Array, weights: Array | None, extra: Extra) -> Bordered:
        if not len(labels):
            return Bordered.of(self.gram(weights, extra))
        table, one_hot = self._table, OneHot(self._plan, labels)
        others = self._plan.split(labels)[1]
        border = np.zeros((len(labels), others.size + len(extra)))
        other_labels = label_outputs(others)
        for outputs in other_labels:
            one_hot.add_against_labels(table, weights, OneHot(others, outputs), border, outputs)
        all_other_labels = np.concatenate([labels[:0], *other_labels])
        if len(rest := np.delete(np.arange(border.shape[1]), all_other_labels)):
            block = partial(
                FeatureMatrix(others.split(all_other_labels)[1], table)._block, extra=extra
            )
            border[:, rest] = one_hot.against_blocks(table, weights, block, len(rest))
        corner = FeatureMatrix(others, table).gram(weights, extra)
        return Bordered(labels, one_hot.squares(table, weights), border, corner)

    def _is_valid_form(self, local: LocalTerms) -> bool:
        """Return whether a local form is valid for all rows: its variable must lie in [-1, 1]."""
        if self._plan.columns[local.j].basis.is_clipped:
            return True
        values = self._table.column(local.j)
        return not (np.fmin.reduce(values) < -1 or np.fmax.reduce(values) > 1)

    def _cross_gram_by_pieces(
        self, other: "FeatureMatrix", weights: Array | None, extra: Extra
    ) -> Array:
        """Return the same matrix as `cross_gram`, through this plan's pieces if that is quicker.

        The pieces are used only if `other` and `extra` have few columns between them.
        """
        width = other.shape[1] + len(extra)
        products = self._plan.products(width, transposed=True)
        if not products.has_pieces or width > _MOST_PROJECTED:
            return self.cross_gram(other, weights, extra)

        def project(rows: slice) -> Array:
            sums, table = np.zeros((width, products.width)), self._table[rows]
            block = other._block(rows, extra, weights, "F")
            self._plan.report(products.routine.project(table.arrays, block, sums), table)
            return sums

        work, shape = products.work(width), (width, products.width)
        step = max(cached_rows(work), min(products.width // 4, _BLOCK_VALUES // width))
        return products.per_output(sum_rows(project, len(self), step, work, shape))

    def dense_gram(self, weights: Array | None = None, extra: Extra = ()) -> Array:
        """Return the weighted Gram matrix, with `extra` columns, from products of dense blocks."""
        n_rows, width = len(self), self.shape[1] + len(extra)
        if self.shape[1] > THREADED_BLAS_SIZE:
            gram = _square_zeros(width, " for the Gram matrix")
            step = min(max(_CALL_WORK // width**2, 64), 2048)
            for block in self._weighted_blocks(slice(0, n_rows), step, weights, extra):
                blas.dsyrk(1.0, block.T, 1.0, gram, overwrite_c=True)
            return _mirror(gram)

        # Narrow blocks are sized to stay in cache. Wide blocks need many rows, to repay the cost of
        # adding up their products.
        block_rows = max(512, _CACHED_VALUES // (width + 1)) if width <= 256 else 2048

        def narrow_gram(rows: slice) -> Array:
            blocks = self._weighted_blocks(rows, block_rows, weights, extra)
            return reduce(operator.iadd, (block.T @ block for block in blocks))

        step = 2048 if width > 256 or n_rows < 1 << 16 else 8192
        with single_threaded_blas():
            return sum_rows(narrow_gram, n_rows, step, width**2 // 16, (width, width))

    def cross_gram(
        self, other: "FeatureMatrix", weights: Array | None = None, extra: Extra = ()
    ) -> Array:
        shape = (self.shape[1], other.shape[1] + len(extra))

        def product(rows: slice) -> Array:
            result: Array = self._block(rows).T @ other._block(rows, extra, weights)
            return result

        step = min(max(_BLOCK_VALUES // (sum(shape) + 1), 64), 2048)
        work = self.row_work + other.row_work + shape[0] * shape[1] // 8
        with single_threaded_blas():
            return sum_rows(product, len(self), step, work, shape)

    def last_gram_columns(self, weights: Array, first: int, dtype: DType) -> Array:
        """Return the columns from `first` on of a Gram matrix for each column of `weights`.

        The result has the shape (columns of `weights`, features, features - `first`). Blocks of
        rows are multiplied in `dtype`, and rows of zero weight are left out of the products.
        """
        size, roots = self.shape[1], np.sqrt(weights).astype(dtype)
        shape = (weights.shape[1], size, size - first)

        def products(rows: slice) -> Array:
            block, result = np.empty((rows.stop - rows.start, size), dtype), np.empty(shape, dtype)
            self._plan.store(self._table[rows], block, Destination.READ_SOON)
            for root, out in zip(roots[rows].T, result, strict=True):
                counted = np.flatnonzero(root)
                scaled = block if len(result) == 1 and len(counted) == len(root) else block[counted]
                if (root != 1).any():
                    scaled *= root[counted, None]
                np.matmul(scaled[:, :first].T, scaled[:, first:], out=out[:first])
                np.matmul(scaled[:, first:].T, scaled[:, first:], out=out[first:])
            return result

        with single_threaded_blas():
            # An even number of equal blocks keeps two threads busy to the end.
            step = -(-len(self) // (2 * -(-len(self) // 4096)))
            return sum_rows(products, len(self), step, size * (size - first) // 16, shape)

    def _weighted_blocks(
        self, rows: slice, step: int, weights: Array | None, extra: Extra
    ) -> Iterator[Array]:
        """Yield blocks of the features and `extra` columns, times the square root of the weights.

        All blocks share one buffer, so each is valid only until the next is requested.
        """
        size = self.shape[1]
        buffer = allocate((min(step, rows.stop - rows.start), size + len(extra)), FLOAT64)
        for start in range(rows.start, rows.stop, step):
            where = slice(start, min(start + step, rows.stop))
            block = buffer[: where.stop - start]
            self._fill(block, where, extra, None if weights is None else np.sqrt(weights[where]))
            yield block

    def row_gram(self) -> Array:
        n_rows, size = self.shape
        gram = _square_zeros(n_rows, " for the Gram matrix of the rows")
        step = min(max(_CALL_WORK // (n_rows**2 + 1), 64), 2048)
        for outputs in row_slices(size, step):
            plan = self._plan.select(np.arange(outputs.start, outputs.stop))
            panel = allocate((n_rows, plan.size), FLOAT64, "F")
            plan.store(self._table, panel)
            blas.dsyrk(1.0, panel, 1.0, gram, overwrite_c=True)
        return _mirror(gram)


def _square_zeros(size: int, why: str) -> Array:
    """Return a square matrix of zeros in Fortran order. `why` names it in a MemoryError."""
    matrix = allocate((size, size), FLOAT64, "F", why)
    matrix[:] = 0
    return matrix


def _mirror(upper: Array) -> Array:
    """Copy the upper triangle into the zero lower one, in place, and return the transpose."""
    for band in row_slices(len(upper), 128):
        upper[band, band] += np.triu(upper[band, band], 1).T
        upper[band.stop :, band] = upper[band, band.stop :].T
    return upper.T
