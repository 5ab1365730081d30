"""Reading the input of a drop-in transformer's `fit`, in memory or in parts."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import FLOAT_DTYPES

from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.rows import Part, Raw
from orthofeat._data.sources import is_in_parts, open_rows
from orthofeat._data.table import Table


def _first_row(name: str, part: Part[Raw]) -> Raw:
    """Check one part as scikit-learn does for the estimator `name`, and return its first row."""
    check_array(part.X, estimator=name, input_name="X")
    return part.X[:1].copy()


def _first(a: Raw, b: Raw) -> Raw:
    return a


def columns_of(X: Any, estimator: object) -> Any:
    """Return `X`, or only its first row if it is read in parts, after checking every part."""
    if not is_in_parts(X):
        return X
    rows = open_rows(X, keep_masks=True)  # Masks go to check_array, which ignores them.
    return rows.reduce(partial(_first_row, type(estimator).__name__), _first)


def as_table(X: Array) -> Table:
    """Wrap a matrix as a `Table`, whose dtype is float64 unless `X` is float16 or float32."""
    return Table((X,), X.dtype if X.dtype.char in "ef" else FLOAT64)


def as_checked_table(estimator_name: str, X: Raw) -> Table:
    """Check `X` as scikit-learn does, allowing NaN but not infinity, and wrap it as a `Table`."""
    with np.errstate(invalid="ignore"):  # it sums the values first
        options = {"dtype": FLOAT_DTYPES, "ensure_all_finite": "allow-nan", "input_name": "X"}
        return as_table(check_array(X, estimator=estimator_name, **options))
