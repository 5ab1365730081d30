"""Methods that give a lazy result for a Dask collection or a stream."""

import copy
import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, ClassVar, overload

from sklearn.utils.validation import FLOAT_DTYPES, check_array, check_is_fitted, validate_data

from orthofeat._core.annotations import DaskCollection, FloatArray, SparseMatrix, TableInMemory
from orthofeat._core.arrays import Array, DType
from orthofeat._data.rows import Raw
from orthofeat._data.sources import open_lazy
from orthofeat._data.streams import is_stream, open_stream
from orthofeat._data.streams.lazy import LazyStream
from orthofeat._estimator.column_labels import check_labels, note_labels
from orthofeat._estimator.conventions import fitted_names

_ROW_WISE_METHODS = (
    "transform",
    "fit_transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "predict_terms",
)
# The name of a streamed result's only column, where the result in memory is a vector.
_VECTOR_NAMES = {"predict": "prediction", "decision_function": "decision"}


def _lazy_method(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if name != "fit_transform":
            check_labels(self, X, self._refuses_moved_columns)
        table = open_lazy(X)
        if table is None and not (self._takes_streams and is_stream(X)):
            return method(self, X, *args, **kwargs)
        if name == "fit_transform":
            return self.fit(X, *args, **kwargs).transform(X)
        inspect.signature(method).bind(self, X, *args, **kwargs)  # to refuse unknown arguments
        # A later fit must not change this result, and a partition must not be overwritten.
        estimator = copy.deepcopy(self)
        if table is None:
            return _streamed(estimator, name, partial(method, estimator), X)
        if hasattr(estimator, "copy"):
            estimator.copy = True
        if name != "inverse_transform":
            validate_data(estimator, table.template, reset=False, skip_check_array=True)
        if (empty := estimator._empty_sparse_output()) is not None:
            return table.map_to_sparse(partial(_call, estimator, name), empty)
        names, dtype = estimator._describe_output(name, table.template)
        return table.map(partial(_call, estimator, name), names, dtype)

    return dispatch


def _streamed(estimator: Any, name: str, function: Callable[[Raw], Any], X: Any) -> Any:
    """The lazy result of a method of `estimator`, which is a private copy."""
    inputs = LazyStream(open_stream(X), fitted_names(estimator))
    validate_data(estimator, inputs.template, reset=False, skip_check_array=True)
    if estimator._empty_sparse_output() is not None:
        raise ValueError(
            f"X is a {type(X).__name__}, whose result has dense columns and cannot be sparse. "
            "Set sparse_output=False, or load X into memory."
        )
    names, dtype = estimator._describe_output(name, inputs.template)
    if name == "transform":  # so that each output becomes a column without a copy
        estimator.set_output(transform="default").order = "F"
    if names is None:
        columns = [_VECTOR_NAMES[name]]
    elif names.ndim == 2:
        classes = estimator.classes_
        columns = [f"{term}[{label}]" for term in names[:, 0] for label in classes]
    else:
        columns = [str(each) for each in names]
    return inputs.map(function, columns, dtype)


def _noting_labels(fit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(fit)
    def fit_and_note(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        fitted = fit(self, X, *args, **kwargs)
        note_labels(self, X)
        return fitted

    return fit_and_note


def _call(estimator: Any, name: str, X: Raw) -> Any:
    return getattr(estimator, name)(X)


class LazyOutput:
    """Wraps the row-wise methods of its subclasses. Put it before scikit-learn's bases.

    The wrapper must lie outside that of ``set_output``, which would compute the result. It also
    checks the order of columns whose labels are not strings.
    """

    # A drop-in must accept what its original does, so it only warns.
    _refuses_moved_columns: ClassVar[bool] = False
    # A drop-in treats a stream as its original does.
    _takes_streams: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not cls.__module__.startswith("orthofeat"):
            return
        for name in vars(cls).keys() & _ROW_WISE_METHODS:
            setattr(cls, name, _lazy_method(name, vars(cls)[name]))
        if "fit" in vars(cls) and not cls._refuses_moved_columns:  # the others use `note_columns`
            cls.fit = _noting_labels(vars(cls)["fit"])  # type: ignore[attr-defined]

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        """The column names of a method's result, or None for a vector, and its dtype."""
        raise NotImplementedError

    def _empty_sparse_output(self) -> Any:
        """The result for no rows, if results are sparse; otherwise None."""
        return None


class LazyTransformer(LazyOutput):
    @overload
    def fit_transform(
        self, X: SparseMatrix | DaskCollection, y: object = None, **fit_params: Any
    ) -> Any: ...
    @overload
    def fit_transform(
        self, X: TableInMemory, y: object = None, **fit_params: Any
    ) -> FloatArray: ...
    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, then transform it."""
        return super().fit_transform(X, y, **fit_params)  # type: ignore[misc]

    def _describe_output(self: Any, method: str, template: Any) -> tuple[Array | None, DType]:
        given = None  # the stateless transformer needs no fit, so has no names of its own
        if not hasattr(self, "n_features_in_"):
            given = getattr(template, "columns", [f"x{j}" for j in range(template.shape[1])])
        check_is_fitted(self)
        empty = check_array(template, dtype=FLOAT_DTYPES, ensure_min_samples=0)
        return self.get_feature_names_out(given), empty.dtype
