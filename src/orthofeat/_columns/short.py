"""A fast path that fits the plain numeric columns of a short table together, by sorting them.

An `Inquiry` costs far more in Python than a short column takes to sort. The columns fitted here
equal, bit for bit, those that `fit_numbers` gives.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from orthofeat._columns.bases import FamilyBasis
from orthofeat._columns.column import Column
from orthofeat._columns.mappings import QuantileCdf
from orthofeat._columns.numeric import NumberColumn
from orthofeat._columns.specs import ColumnSpec, FitContext, is_empirical
from orthofeat._columns.ties import first_spoilt_degree
from orthofeat._core.arrays import Array, DType
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._data.cells import INEXACT
from orthofeat._data.rows import Rows
from orthofeat._data.table import Table
from orthofeat._quantiles.percentiles import blend, even_levels, percentile_ranks
from orthofeat._quantiles.queries import SHORT_COLUMN

# The number of values that a thread sorts at a time. More would spread the Python overhead
# further, but would not stay in the L2 cache.
_CHUNK_VALUES = 1 << 16
# Sorting a value takes as long as making this many features.
_SORT_WORK = 4


def fit_short_columns(
    rows: Rows[Table], specs: Mapping[int, ColumnSpec], context: FitContext
) -> dict[int, Column]:
    """Fit the numeric columns in `specs` that need only quantiles, and return them by number.

    A column that is missing from the result needs `fit_numbers`, which also raises any error about
    its values.
    """
    if rows.whole is None or rows.weighted or rows.n_rows > SHORT_COLUMN or context.include_linear:
        return {}
    table = rows.whole.X
    vectors = {j: table.stored_column(j) for j, s in specs.items() if _needs_only_quantiles(s)}
    arrays = {j: vector for j, vector in vectors.items() if isinstance(vector, np.ndarray)}
    numbers = list(arrays)

    def fit_chunk(chunk: slice) -> dict[int, Column]:
        return _fit_together({j: arrays[j] for j in numbers[chunk]}, table.dtype, specs, context)

    chunks = row_slices(
        len(numbers), max(_CHUNK_VALUES // max(rows.n_rows, context.n_quantiles), 1)
    )
    fitted = parallel_map(fit_chunk, chunks, rows.n_rows * len(numbers) * _SORT_WORK)
    return {j: column for chunk in fitted for j, column in chunk.items()}


def _needs_only_quantiles(spec: ColumnSpec) -> bool:
    return (
        spec.mapping == "quantile"
        and spec.divisor is None
        and spec.extrapolation == "constant"
        and not is_empirical(spec.family)
    )


def _fit_together(
    arrays: Mapping[int, Array], dtype: DType, specs: Mapping[int, ColumnSpec], context: FitContext
) -> dict[int, Column]:
    """Fit columns by sorting them as the rows of one array.

    A column is skipped if it is empty, has gaps that are not allowed, or has a value that is
    infinite or too large for float64 to tell integers apart.
    """
    values = np.array(list(arrays.values()), np.float64)
    values.sort()  # gaps go last
    n_rows, numbers = values.shape[1], list(arrays)
    sizes = np.full(len(values), n_rows)
    has_gaps = np.isnan(values[:, -1])
    sizes[has_gaps] -= np.isnan(values[has_gaps]).sum(axis=1)
    lows = (values[:, 0] + 0.0).tolist()
    highs = (values[np.arange(len(values)), sizes - 1] + 0.0).tolist()

    by_size = defaultdict(list)  # columns with equally many values read the same ranks
    for k, size in enumerate(sizes.tolist()):
        if lows[k] > -INEXACT and highs[k] < INEXACT and (size == n_rows or context.allow_gaps):
            by_size[size].append(k)

    columns: dict[int, Column] = {}
    levels = even_levels(min(context.n_quantiles, context.weighting.count))
    for size, ks in by_size.items():
        ranks, fraction = percentile_ranks(size, levels)
        chosen = values if len(ks) == len(values) else values[ks]
        neighbours = chosen.take(ranks.astype(np.intp), axis=1).astype(dtype, copy=False)
        for k, knots in zip(ks, blend(neighbours.swapaxes(0, 1), fraction), strict=True):
            j = numbers[k]
            if specs[j].chooses_family and first_spoilt_degree(knots, specs[j].degree):
                continue
            basis = FamilyBasis(specs[j].classical_family, QuantileCdf(knots))
            is_single = arrays[j].dtype.char == "f"
            columns[j] = NumberColumn(
                size < n_rows, basis, None, lows[k], highs[k], None, None, is_single
            )
    return columns
