"""What all our estimators share: versioned pickles, all-or-nothing fits, quick validation."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import OneToOneFeatureMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

PICKLE_FORMAT = 1
_FORMAT_KEY = "_orthofeat_format"


class VersionedPickle:
    """Stamps pickles with a format version. Put it before scikit-learn's bases.

    State holds only plain Python, NumPy and public classes. A change to what it holds
    raises `PICKLE_FORMAT`, and adds a migration to `__setstate__`.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _FORMAT_KEY: PICKLE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY, PICKLE_FORMAT)
        if version > PICKLE_FORMAT:
            raise ValueError(
                f"This {type(self).__name__} was pickled in format {version} by a newer orthofeat, "
                f"and this version reads formats up to {PICKLE_FORMAT}. Upgrade orthofeat."
            )
        self.__dict__.update(state)


@contextmanager
def all_or_nothing(estimator: object) -> Iterator[None]:
    """Put the estimator back as it was if the block fails or is interrupted."""
    before = dict(estimator.__dict__)
    try:
        yield
    except BaseException:
        estimator.__dict__.clear()
        estimator.__dict__.update(before)
        raise


def require_fitted(estimator: object, attribute: str) -> None:
    if not hasattr(estimator, attribute):
        check_is_fitted(estimator, attribute)


def is_numeric_matrix(X: Any) -> bool:
    """Whether `X` is a non-empty 2-D array or memmap of real numbers."""
    return type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.dtype.kind in "fiub" and X.size


def needs_no_validation(estimator: object, X: Any) -> bool:
    """Whether scikit-learn's checks of shape and names, slow for one row, would all pass."""
    fitted = estimator.__dict__
    return (
        is_numeric_matrix(X)
        and X.shape[1] == fitted.get("n_features_in_", X.shape[1])
        and "feature_names_in_" not in fitted
    )


def is_dask(X: Any) -> bool:
    """Whether `X` is a Dask collection, without importing Dask."""
    return "dask" in sys.modules and hasattr(type(X), "__dask_graph__")


def input_names(estimator: Any, input_features: Any = None) -> list[str]:
    """The input columns' names, checked as ``get_feature_names_out`` must check them."""
    if input_features is not None and not hasattr(estimator, "n_features_in_"):
        return [str(name) for name in input_features]
    if not hasattr(estimator, "n_features_in_"):
        raise NotFittedError(f"Fit this {type(estimator).__name__}, or pass input_features.")
    names = OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)
    return [str(name) for name in names]
