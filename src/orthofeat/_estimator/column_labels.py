"""Checks of pandas column labels that are not all strings, which scikit-learn does not check.

scikit-learn does not record such labels either, so `note_labels` stores them on the estimator.
"""

import warnings
from typing import Any

_ATTRIBUTE = "_column_labels"


def _labels_of(X: Any) -> list[str] | None:
    """Return a pandas frame's column labels as text; None if all are strings or `X` is no frame.

    Text is stored, and not the labels themselves, so that it unpickles under any version of pandas.
    """
    columns = getattr(X, "columns", None) if hasattr(type(X), "iloc") else None
    if columns is None or all(isinstance(label, str) for label in columns):
        return None
    return [str(label) for label in columns]


def note_labels(estimator: object, X: Any) -> None:
    """Record the column labels of `X` on `estimator`, or clear the record if `X` needs none."""
    labels = _labels_of(X)
    if labels is None:
        vars(estimator).pop(_ATTRIBUTE, None)
    else:
        setattr(estimator, _ATTRIBUTE, labels)


def check_labels(estimator: object, X: Any, may_refuse: bool) -> None:
    """Warn if a column label seen in `fit` is at another position in `X`.

    Raise instead if `may_refuse` is true and `X` has the same labels in another order. Columns with
    new labels are read by position, without a warning.
    """
    fitted = vars(estimator).get(_ATTRIBUTE)
    labels = fitted and _labels_of(X)
    if not fitted or not labels or labels == fitted or len(labels) != len(fitted):
        return
    known = set(fitted)
    for place, (label, expected) in enumerate(zip(labels, fitted, strict=True)):
        if label != expected and label in known:
            message = (
                f"Column {label} of X is at position {place}, where fit had column {expected}. "
                "Columns are read by position, so they must be in the same order as in fit."
            )
            if may_refuse and set(labels) == known:
                raise ValueError(message)
            warnings.warn(message, stacklevel=3)
            return
