"""QuantileTransformer's knots: scikit-learn's, unless its subsample misses a column."""

from functools import partial
from typing import Any

import numpy as np
import sklearn
from sklearn.utils import check_array
from sklearn.utils.validation import FLOAT_DTYPES

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.rows import Raw, Rows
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


def as_table(X: Array) -> Table:
    return Table((X,), X.dtype if X.dtype.char in "ef" else FLOAT64)


def as_checked_table(estimator_name: str, X: Raw) -> Table:
    with np.errstate(invalid="ignore"):  # it sums the values first
        options = {"dtype": FLOAT_DTYPES, "ensure_all_finite": "allow-nan", "input_name": "X"}
        return as_table(check_array(X, estimator=estimator_name, **options))


def _column_quantiles(levels: Array, totals: Totals) -> Inquiry[Array]:
    if not totals.size:
        return np.full(len(levels), np.nan)
    return (yield from quantiles(totals, len(levels), totals.size, METHOD))


def dense_quantiles(
    rows: Rows[Table], levels: Array, subsample: int | None, rng: np.random.RandomState
) -> Array:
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
    """Of a canonical CSC matrix, whose values are not negative unless zeros are ignored."""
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
