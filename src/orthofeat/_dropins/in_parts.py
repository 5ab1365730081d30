"""Fitting to a table that is read in parts, for transformers that need only its columns."""

from functools import partial
from typing import Any

from sklearn.utils import check_array

from orthofeat._data.rows import Part, Raw
from orthofeat._data.sources import is_in_parts, open_rows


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
