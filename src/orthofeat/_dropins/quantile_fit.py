"""Computing the quantiles that `QuantileTransformer` stores.

They equal scikit-learn's, except where its subsample would not represent a column. That column's
quantiles then come from all rows.
"""

from functools import partial
from typing import Any

import numpy as np
import sklearn

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Rows
from orthofeat._data.table import Table
from orthofeat._quantiles.order_statistics import quantiles
from orthofeat._quantiles.percentiles import (
    Method,
    averaged_ranks,
    percentile_ranks,
    percentiles,
    sort_present,
)
from orthofeat._quantiles.queries import Inquiry, inquire_all
from orthofeat._quantiles.subsample import (
    fit_subsample_or_all,
    misses_column,
    subsample_rows,
    take_subsamples,
)
from orthofeat._quantiles.totals import Totals

_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))
# Before scikit-learn 1.9, implicit zeros shrank a sparse column's subsample even when ignored.
_SHRINKS_SUBSAMPLE = _VERSION < (1, 9)
# From scikit-learn 1.10, `fit` takes weights. With or without them, it then uses another percentile
# method, draws rows with replacement, and keeps `n_quantiles` however few rows there are.
TAKES_WEIGHTS = _VERSION >= (1, 10)
METHOD: Method = averaged_ranks if TAKES_WEIGHTS else percentile_ranks


def draw_rows(n_rows: int, size: int, rng: np.random.RandomState) -> Array:
    """Return the sorted numbers of the rows that scikit-learn would draw from a dense table."""
    if TAKES_WEIGHTS:
        return np.sort(rng.choice(n_rows, size))
    return subsample_rows(n_rows, size, rng)


def _sorted(values: Array) -> Array:
    """Return the sorted values without NaN, in float64 unless they are float16 or float32."""
    return sort_present(values, values.dtype if values.dtype.char in "ef" else np.dtype(float))


def _quantiles(values: Array, levels: Array, zeros: int = 0) -> Array:
    """Return the quantiles of the sorted `values`, preceded by `zeros` implicit zeros."""
    if not zeros:
        return percentiles(values.take, len(values), levels, METHOD)
    padded = np.concatenate([np.zeros(1, values.dtype), values])
    return percentiles(
        lambda ranks: padded[np.maximum(ranks - zeros + 1, 0)], len(values) + zeros, levels, METHOD
    )


def _column_quantiles(levels: Array, totals: Totals) -> Inquiry[Array]:
    """Query one column for its quantiles, which are NaN if it has no values."""
    if not totals.size:
        return np.full(len(levels), np.nan)
    return (yield from quantiles(totals, len(levels), totals.size, METHOD))


def dense_quantiles(
    rows: Rows[Table], levels: Array, subsample: int | None, rng: np.random.RandomState
) -> Array:
    """Return the quantiles of a dense table, with a row for each level."""
    names = [f"x{j}" for j in range(rows.template.shape[1])]
    drawn = None
    if subsample is not None and subsample < rows.n_rows:
        drawn = draw_rows(rows.n_rows, subsample, rng)
    inquiries = [
        fit_subsample_or_all(partial(_column_quantiles, levels), values)
        for values in take_subsamples(rows, drawn, names, len(levels))
    ]
    return np.stack(inquire_all(rows, dict(enumerate(inquiries)), names)).T


def sparse_quantiles(
    X: Any, levels: Array, subsample: int | None, rng: np.random.RandomState, ignore_zeros: bool
) -> Array:
    """Return the quantiles of a canonical CSC matrix, with a row for each level.

    The values must not be negative, unless implicit zeros are ignored.
    """
    n_rows = X.shape[0]
    knots = np.zeros((X.shape[1], len(levels)))
    for j in np.flatnonzero(np.diff(X.indptr)):
        stored = X.data[X.indptr[j] : X.indptr[j + 1]]
        if subsample is not None and len(stored) > subsample:
            size = subsample
            if _SHRINKS_SUBSAMPLE or not ignore_zeros:
                size = size * len(stored) // n_rows
            values = _sorted(rng.choice(stored, size=size, replace=False))
            zeros = 0 if ignore_zeros else subsample - size
            are_equal = bool(np.array_equal(values[:1], values[-1:]))
            if not misses_column(len(values), are_equal, subsample, len(levels), zeros):
                knots[j] = _quantiles(values, levels, zeros)
                continue
        zeros = 0 if ignore_zeros else n_rows - len(stored)
        knots[j] = _quantiles(_sorted(stored), levels, zeros)
    return knots.T
