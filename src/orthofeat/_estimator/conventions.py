"""scikit-learn's conventions: all-or-nothing fits, and quick checks of the input's columns."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sklearn.base import OneToOneFeatureMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted, validate_data

from orthofeat._core.arrays import Order, is_numeric_matrix
from orthofeat._data.names import ColumnIndex
from orthofeat._data.rows import Raw
from orthofeat._estimator.column_labels import note_labels
from orthofeat._estimator.foreign import output_container, validate_parameter_constraints


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Put the estimator back as it was if the body fails or is interrupted."""
    before = dict(estimator.__dict__)
    try:
        yield
    except BaseException:
        estimator.__dict__.clear()
        estimator.__dict__.update(before)
        raise


def require_fitted(estimator: object, attribute: str) -> None:
    """Raise `NotFittedError` unless `attribute` exists, without scikit-learn's cost if it does."""
    if not hasattr(estimator, attribute):
        check_is_fitted(estimator, attribute)


def needs_no_validation(estimator: object, X: Any) -> bool:
    """Return whether `X` is sure to pass scikit-learn's checks of shape and names.

    Callers then skip those checks, which are slow compared with processing one row.
    """
    fitted = estimator.__dict__
    return (
        is_numeric_matrix(X)
        and X.shape[1] == fitted.get("n_features_in_", X.shape[1])
        and "feature_names_in_" not in fitted
    )


def input_names(estimator: Any, input_features: Any = None) -> list[str]:
    """Return the input columns' names, checked as ``get_feature_names_out`` must check them."""
    if input_features is not None and not hasattr(estimator, "n_features_in_"):
        return [str(name) for name in input_features]
    if not hasattr(estimator, "n_features_in_"):
        raise NotFittedError(f"Fit this {type(estimator).__name__}, or pass input_features.")
    if input_features is None and not hasattr(estimator, "feature_names_in_"):
        return [f"x{j}" for j in range(estimator.n_features_in_)]
    names = OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    return [str(name) for name in names]


def note_columns(estimator: Any, template: Raw) -> ColumnIndex:
    """Record the input's column count and names on an estimator that is being fitted."""
    if is_numeric_matrix(template):  # scikit-learn is slow to find that an array is not a frame
        estimator.n_features_in_ = template.shape[1]
        vars(estimator).pop("feature_names_in_", None)
    else:
        validate_data(estimator, template, skip_check_array=True)
    note_labels(estimator, template)
    return ColumnIndex(input_names(estimator), fitted_names(estimator) is not None)


def check_parameters(estimator: Any) -> None:
    """Validate the parameters as scikit-learn does, but skip defaults in orthofeat's classes."""
    cls: type = type(estimator)
    if cls.__module__ != "orthofeat":
        estimator._validate_params()
        return
    given = {
        name: value
        for name, default in _defaults(cls).items()
        if (value := getattr(estimator, name)) is not default
    }
    validate_parameter_constraints(estimator._parameter_constraints, given, cls.__name__)


@cache
def _defaults(cls: type) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(cls).parameters.items()}


def fitted_names(estimator: object) -> list[str] | None:
    """Return the names of the input columns in `fit`, or None if they had no names."""
    fitted = estimator.__dict__.get("feature_names_in_")
    return None if fitted is None else fitted.tolist()


def has_fitted_names(estimator: object, names: list[Any]) -> bool:
    return fitted_names(estimator) == names


def output_order(transformer: object, order: Order = "C") -> Order:
    """Return the memory order for a transformer's result: "F" for polars output, else `order`.

    polars stores columns contiguously, so it would have to copy a row-major result.
    """
    return "F" if output_container(transformer) == "polars" else order
