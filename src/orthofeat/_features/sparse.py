"""The features as a CSR matrix, computed without the zeros of one-hot outputs.

A narrow plan computes a dense block of rows in which a single code replaces all the one-hot outputs
of a column. The kernel's `Packer` turns that block into rows of the result. A long table is swept
twice: once to count the non-zeros, so that the result is allocated at its final size, and once to
store them.
"""

from itertools import accumulate
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import get_config

from orthofeat._columns.outputs import CATEGORY, CODE
from orthofeat._core.arrays import Array, DType, allocate
from orthofeat._core.routine import Destination, merge_status
from orthofeat._core.threads import map_rows, parallel_map
from orthofeat._data.table import Table
from orthofeat._features.plan import Plan
from orthofeat._features.terms import Terms
from orthofeat._kernels import SAW_OVERFLOW, Packer

# How many values a block of rows holds. A smaller block stays in cache until it is packed, and a
# larger one needs fewer calls.
_BLOCK_VALUES = 1 << 17
# The fewest rows in a block of a wide table, where each call has a fixed cost for every column.
_FEWEST_ROWS = 256
# The most values in a block. This limit on memory takes precedence over _FEWEST_ROWS.
_MOST_BLOCK_VALUES = 1 << 20
_LARGEST_INT32 = 2**31 - 1


class _Count(NamedTuple):
    """What the first sweep found in a block of rows."""

    rows: slice
    size: int  # the number of non-zeros in the block
    status: int  # the kernel's status bits


def _label_outputs(terms: Terms) -> list[Array]:
    """Return the numbers of the one-hot outputs of each column that has any, sorted."""
    outputs = np.flatnonzero(terms.kinds == CATEGORY)
    outputs = outputs[np.argsort(terms.columns[outputs, 0], kind="stable")]
    starts = np.flatnonzero(np.diff(terms.columns[outputs, 0])) + 1
    return np.split(outputs, starts) if len(outputs) else []


def _entries_by_code(terms: Terms, outputs: Array) -> tuple[Array, Array]:
    """Return the output number and the value for each code of one column.

    A code that has no output has the value 0.
    """
    codes = terms.degrees[outputs, 0]
    indices, values = np.zeros(codes.max() + 1, np.int32), np.zeros(codes.max() + 1)
    indices[codes], values[codes] = outputs, terms.scales[outputs]
    return indices, values


class _SparsePlan:
    """The narrow plan and the packer that compute a plan's features as CSR.

    In the narrow plan, a column's code takes the place of its first one-hot output.
    """

    def __init__(self, plan: Plan) -> None:
        terms, by_column = plan.terms, _label_outputs(plan.terms)
        firsts = np.array([outputs[0] for outputs in by_column], np.intp)
        kept = np.union1d(np.flatnonzero(terms.kinds != CATEGORY), firsts)
        narrow = terms.take(kept)
        narrow.kinds[narrow.kinds == CATEGORY] = CODE
        coded = [
            (np.searchsorted(kept, outputs[0]), *_entries_by_code(terms, outputs))
            for outputs in sorted(by_column, key=lambda outputs: outputs[0])
        ]
        self._narrow, self._size = plan.with_terms(narrow), plan.size
        self._packer = Packer(kept.astype(np.int32), tuple(coded))
        self._largest_one_hot = float(terms.scales[terms.kinds == CATEGORY].max(initial=0))
        # `select` may have put other outputs between a column's one-hot outputs. The indices of the
        # result must then be sorted afterwards.
        self._packs_in_order = all(g[-1] - g[0] + 1 == len(g) for g in by_column)

    def features(self, table: Table, dtype: DType) -> Any:
        width = max(self._narrow.size, 1)
        max_rows = max(_BLOCK_VALUES // width, min(_FEWEST_ROWS, _MOST_BLOCK_VALUES // width), 1)
        if len(table) <= max_rows:
            arrays = self._pack_at_once(table, dtype)
        else:
            arrays = self._pack_in_two_sweeps(table, dtype, max_rows)
        result = csr_class()(arrays, shape=(len(table), self._size))
        if not self._packs_in_order:
            result.sort_indices()
        result.has_canonical_format = True
        return result

    def _pack_at_once(self, table: Table, dtype: DType) -> tuple[Array, Array, Array]:
        """Return the data, indices and row starts of a table that fits in one block."""
        block, status = self._block(table, dtype)
        self._report(status, table, dtype)
        data, indices, starts = _allocate_csr(len(table), self._packer.count(block), dtype)
        self._packer.pack(block, 0, data, indices, starts[1:])
        return data, indices, starts

    def _pack_in_two_sweeps(
        self, table: Table, dtype: DType, max_rows: int
    ) -> tuple[Array, Array, Array]:
        """Return the data, indices and row starts of a long table, counting before storing."""

        def count(rows: slice) -> _Count:
            block, status = self._block(table[rows], dtype)
            return _Count(rows, self._packer.count(block), status)

        row_work = self._narrow.routine.work + self._narrow.size
        counts = map_rows(count, len(table), row_work, max_rows)
        self._report(merge_status(each.status for each in counts), table, dtype)
        edges = [0, *accumulate(each.size for each in counts)]
        data, indices, starts = _allocate_csr(len(table), edges[-1], dtype)

        def pack(k: int) -> None:
            rows, own = counts[k].rows, slice(edges[k], edges[k + 1])
            block, _ = self._block(table[rows], dtype)
            self._packer.pack(block, own.start, data[own], indices[own], starts[1:][rows])

        parallel_map(pack, range(len(counts)), len(table) * row_work)
        return data, indices, starts

    def _block(self, table: Table, dtype: DType) -> tuple[Array, int]:
        """Return the narrow plan's features and the kernel's status.

        The codes are exact even in float32, which holds every integer up to MAX_TERMS.
        """
        block = np.empty((len(table), self._narrow.size), dtype)
        return block, self._narrow.routine.store(table.arrays, block, Destination.READ_SOON)

    def _report(self, status: int, table: Table, dtype: DType) -> None:
        """Raise or warn about the kernel's `status`, and about one-hot values that overflow."""
        if self._largest_one_hot > float(np.finfo(dtype).max):
            status |= SAW_OVERFLOW
        if status:
            self._narrow.report(status, table)


def _index_dtype(n_rows: int, size: int) -> DType:
    """Return the dtype of the indices of a CSR matrix with `size` non-zeros.

    The number of outputs need not be considered, since it always fits int32.
    """
    return np.dtype(np.int32 if max(n_rows, size) <= _LARGEST_INT32 else np.int64)


def _allocate_csr(n_rows: int, size: int, dtype: DType) -> tuple[Array, Array, Array]:
    """Allocate the data, indices and row starts of a CSR matrix with `size` non-zeros.

    Only the start of the first row is set.
    """
    index_dtype = _index_dtype(n_rows, size)
    data = allocate((size,), dtype, why=" non-zeros")
    indices = allocate((size,), index_dtype, why=" indices of non-zeros")
    starts = allocate((n_rows + 1,), index_dtype, why=" starts of rows")
    starts[0] = 0
    return data, indices, starts


_sparse_plans: WeakKeyDictionary[Plan, _SparsePlan] = WeakKeyDictionary()


def sparse_features(plan: Plan, table: Table, dtype: DType) -> Any:
    """Return the values that ``plan.store`` would write, as canonical CSR without stored zeros."""
    if plan not in _sparse_plans:
        _sparse_plans[plan] = _SparsePlan(plan)
    return _sparse_plans[plan].features(table, dtype)


def csr_class() -> Any:
    """Return the class of ``OneHotEncoder``'s results, which newer releases take from a setting."""
    is_array = get_config().get("sparse_interface") == "sparray"
    return sparse.csr_array if is_array else sparse.csr_matrix


def sparse_advice(plan: Plan, n_rows: int, dtype: DType) -> str:
    """Return a sentence that recommends sparse output, for the MemoryError of a dense result.

    The sentence is empty unless the CSR matrix is certain to be smaller.
    """
    n_plain = int(np.count_nonzero(plan.terms.kinds != CATEGORY))
    most = n_rows * (n_plain + len(_label_outputs(plan.terms)))
    n_bytes = most * dtype.itemsize + (most + n_rows + 1) * _index_dtype(n_rows, most).itemsize
    if n_bytes >= n_rows * plan.size * dtype.itemsize:
        return ""
    return (
        f" Or set sparse_output=True, since {plan.size - n_plain} of the outputs are one-hot: the "
        f"result then takes at most {n_bytes // 10**6 + 1} MB."
    )
