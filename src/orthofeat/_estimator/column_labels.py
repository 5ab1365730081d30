"""Column labels that are not strings, which scikit-learn neither records nor checks."""

import warnings
from typing import Any

_ATTRIBUTE = "_column_labels"


def _labels_of(X: Any) -> list[str] | None:
    """As text, which any version of pandas can unpickle."""
    columns = getattr(X, "columns", None) if hasattr(type(X), "iloc") else None
    if columns is None or all(isinstance(label, str) for label in columns):
        return None
    return [str(label) for label in columns]


def note_labels(estimator: object, X: Any) -> None:
    labels = _labels_of(X)
    if labels is None:
        vars(estimator).pop(_ATTRIBUTE, None)
    else:
        setattr(estimator, _ATTRIBUTE, labels)


def check_labels(estimator: object, X: Any, may_refuse: bool) -> None:
    """Speak up if a label of `fit` is in another place. New labels are read by position."""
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
