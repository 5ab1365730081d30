"""Methods that give a lazy result for a Dask collection, without importing Dask otherwise."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from sklearn.utils.validation import FLOAT_DTYPES, check_array, check_is_fitted

from orthofeat._core.arrays import Array, DType
from orthofeat._core.estimator import is_dask

_ROW_WISE_METHODS = (
    "transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
)


def _lazy_on_dask(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X, *args, **kwargs)
        from orthofeat._dask.lazy import apply_lazily

        return apply_lazily(self, name, X)

    return dispatch


class LazyOnDask:
    """Wraps the row-wise methods of its subclasses. Put it before scikit-learn's bases.

    The wrapper must lie outside that of ``set_output``, which would compute the result.
    """

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _ROW_WISE_METHODS:
            if name in vars(cls) and cls.__module__.startswith("orthofeat"):
                setattr(cls, name, _lazy_on_dask(name, vars(cls)[name]))

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        """The column names of a method's result, or None for a vector, and its dtype."""
        raise NotImplementedError


class LazyTransformer(LazyOnDask):
    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, then transform it."""
        if is_dask(X):
            return self.fit(X, y, **fit_params).transform(X)
        return super().fit_transform(X, y, **fit_params)  # type: ignore[misc]

    def _describe_output(self: Any, method: str, template: Any) -> tuple[Array | None, DType]:
        given = None  # the stateless transformer needs no fit, so has no names of its own
        if not hasattr(self, "n_features_in_"):
            given = getattr(template, "columns", [f"x{j}" for j in range(template.shape[1])])
        check_is_fitted(self)
        empty = check_array(template, dtype=FLOAT_DTYPES, ensure_min_samples=0)
        return self.get_feature_names_out(given), empty.dtype
