"""Fitting the drop-in transformers to Dask collections and long memmaps, a part at a time."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import FLOAT_DTYPES

from orthofeat._core.arrays import Array
from orthofeat._dropins.quantile_fit import METHOD, draw_rows
from orthofeat._features.order_statistics import quantiles, totals_of
from orthofeat._features.queries import Inquiry, Values, inquire, inquire_all
from orthofeat._features.table import Table
from orthofeat._percentiles import misses_column
from orthofeat._rows import Part, Rows, open_rows


def _first_row(name: str, part: Part) -> Any:
    check_array(part.X, estimator=name, input_name="X")
    return part.X[:1].copy()


def _first(a: Any, b: Any) -> Any:
    return a


def checked_first_row(X: Any, estimator: object) -> Any:
    """Check every partition, and return a row: all that a fit to the columns alone needs."""
    return open_rows(X).reduce(partial(_first_row, type(estimator).__name__), _first)


def _as_table(name: str, part: Part) -> Part:
    with np.errstate(invalid="ignore"):  # it sums the values first
        X = check_array(
            part.X,
            dtype=FLOAT_DTYPES,
            ensure_all_finite="allow-nan",
            estimator=name,
            input_name="X",
        )
    return part._replace(X=Table((X,), X.dtype))


def _all_quantiles(levels: Array, in_parts: bool) -> Inquiry[Array]:
    totals = yield from totals_of(in_parts=in_parts)
    if not totals.size:
        return np.full(len(levels), np.nan)
    return (yield from quantiles(totals, levels, totals.size, METHOD))


def _column_quantiles(levels: Array, drawn: Values | None, subsample: int) -> Inquiry[Array]:
    if drawn is not None and not misses_column(drawn.sorted()[0], subsample, len(levels)):
        return inquire(_all_quantiles(levels, in_parts=False), drawn)
    return (yield from _all_quantiles(levels, in_parts=True))


def quantiles_in_parts(
    rows: Rows, levels: Array, subsample: int | None, rng: np.random.RandomState, name: str
) -> Array:
    """The same as `dense_quantiles` of the whole table."""
    rows = rows.map(partial(_as_table, name))
    names = [f"x{j}" for j in range(rows.template.shape[1])]
    drawn: list[Values | None] = [None] * len(names)
    if subsample is not None and subsample < rows.n_rows:
        sample = rows.take(draw_rows(rows.n_rows, subsample, rng))
        drawn = [Values.of(sample, j, column) for j, column in enumerate(names)]
    inquiries = [_column_quantiles(levels, values, subsample or 0) for values in drawn]
    return np.stack(inquire_all(rows, inquiries, names)).T
