"""QuantileTransformer's knots: scikit-learn's, unless its subsample misses a column."""

from typing import Any

import numpy as np
import sklearn

from orthofeat._core.arrays import Array
from orthofeat._core.threads import parallel_map
from orthofeat._percentiles import (
    SORT_WORK,
    Method,
    averaged_ranks,
    misses_column,
    percentile_ranks,
    percentiles,
    sort_present,
    subsample_rows,
)

_VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))
# Before 1.9, ignored zeros still shrank a sparse column's subsample.
_SHRINKS_SUBSAMPLE = _VERSION < (1, 9)
# From 1.10 a fit takes weights. With or without them, it then has another percentile method,
# draws rows with replacement, and keeps n_quantiles however few the rows are.
TAKES_WEIGHTS = _VERSION >= (1, 10)
METHOD: Method = averaged_ranks if TAKES_WEIGHTS else percentile_ranks


def draw_rows(n_rows: int, size: int, rng: np.random.RandomState) -> Array:
    """The rows of scikit-learn's subsample of a dense table, sorted."""
    if TAKES_WEIGHTS:
        return np.sort(rng.choice(n_rows, size))
    return subsample_rows(n_rows, size, rng)


def _sorted(values: Array) -> Array:
    return sort_present(values, values.dtype if values.dtype.char in "ef" else np.dtype(float))


def _quantiles(values: Array, levels: Array, zeros: int = 0) -> Array:
    """Of the sorted `values`, with `zeros` more zeros before them that are not stored."""
    if not zeros:
        return percentiles(values.take, len(values), levels, METHOD)
    padded = np.concatenate([np.zeros(1, values.dtype), values])
    return percentiles(
        lambda ranks: padded[np.maximum(ranks - zeros + 1, 0)], len(values) + zeros, levels, METHOD
    )


def dense_quantiles(
    X: Array, levels: Array, subsample: int | None, rng: np.random.RandomState
) -> Array:
    sample = X
    if subsample is not None and subsample < len(X):
        sample = X[draw_rows(len(X), subsample, rng)]

    def column_quantiles(j: int) -> Array:
        values = _sorted(sample[:, j])
        if sample is not X and misses_column(values, len(sample), len(levels)):
            values = _sorted(X[:, j])
        return _quantiles(values, levels)

    columns = parallel_map(column_quantiles, range(X.shape[1]), sample.size * SORT_WORK)
    return np.stack(columns).T


def sparse_quantiles(
    X: Any, levels: Array, subsample: int | None, rng: np.random.RandomState, ignore_zeros: bool
) -> Array:
    """Of a canonical CSC matrix, whose values are not negative unless zeros are ignored."""
    n_rows = X.shape[0]
    quantiles = np.zeros((X.shape[1], len(levels)))
    for j in np.flatnonzero(np.diff(X.indptr)):
        stored = X.data[X.indptr[j] : X.indptr[j + 1]]
        if subsample is not None and len(stored) > subsample:
            size = subsample
            if _SHRINKS_SUBSAMPLE or not ignore_zeros:
                size = size * len(stored) // n_rows
            values = _sorted(rng.choice(stored, size=size, replace=False))
            zeros = 0 if ignore_zeros else subsample - size
            if not misses_column(values, subsample, len(levels), zeros):
                quantiles[j] = _quantiles(values, levels, zeros)
                continue
        zeros = 0 if ignore_zeros else n_rows - len(stored)
        quantiles[j] = _quantiles(_sorted(stored), levels, zeros)
    return quantiles.T
