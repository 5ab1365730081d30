"""Mixins that give an estimator's methods lazy results for Dask, streams and polars expressions."""

import copy
import inspect
from collections.abc import Callable
from functools import partial, wraps
from numbers import Real
from typing import Any, ClassVar, overload

from sklearn.utils.validation import FLOAT_DTYPES, check_array, check_is_fitted, validate_data

from orthofeat._core.annotations import DaskCollection, FloatArray, SparseMatrix, TableInMemory
from orthofeat._core.arrays import Array, DType
from orthofeat._data.rows import Raw
from orthofeat._data.sources import open_lazy
from orthofeat._data.streams import is_expression, is_stream, open_stream
from orthofeat._data.streams.lazy import LazyStream, ResultColumns
from orthofeat._estimator.column_labels import check_labels, note_labels
from orthofeat._estimator.conventions import fitted_names
from orthofeat._estimator.foreign import output_container

# The methods that `LazyOutput` wraps. Each returns one row of output for each row of input.
_ROW_WISE_METHODS = (
    "transform",
    "fit_transform",
    "inverse_transform",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "predict_terms",
    "predict_gradient",
)
# The name of each method's result in a polars query. It is also the name of a streamed result's
# only column, where the result in memory is a vector.
_RESULT_NAMES = {
    "transform": "features",
    "predict": "prediction",
    "predict_proba": "probability",
    "predict_log_proba": "log_probability",
    "decision_function": "decision",
    "predict_terms": "terms",
    "predict_gradient": "gradient",
}


def _lazy_method(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a row-wise method so that it checks column labels and is lazy for lazy input."""

    @wraps(method)
    def dispatch(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if name != "fit_transform":
            check_labels(self, X, self._refuses_moved_columns)
        table = open_lazy(X, (fitted_names(self) or ()) if self._takes_streams else None)
        if table is None and not (self._takes_streams and (is_stream(X) or is_expression(X))):
            return method(self, X, *args, **kwargs)
        if name == "fit_transform":
            return self._fit_then_transform(X, *args, **kwargs)
        if table is not None and name == "transform" and not self._keeps_dask_lazy():
            return method(self, X.compute(), *args, **kwargs)
        arguments = inspect.signature(method).bind(self, X, *args, **kwargs)
        arguments.apply_defaults()
        offset = arguments.arguments.get("offset")
        constant: tuple[Any, ...] = ()
        if "offset" in arguments.arguments:
            self._require_offset(offset)
        if isinstance(offset, Real):
            offset, constant = None, (offset,)
        # Work on a copy, so that a later fit cannot change the lazy result.
        estimator = copy.deepcopy(self)
        if table is None:
            function = partial(_call, partial(method, estimator), constant)
            return _streamed(estimator, name, function, X, offset)
        if hasattr(estimator, "copy"):
            estimator.copy = True  # a Dask partition must not be overwritten in place
        if name != "inverse_transform":
            validate_data(estimator, table.template, reset=False, skip_check_array=True)
        function = partial(_call, partial(_call_method, estimator, name), constant)
        if (empty := estimator._empty_sparse_output(table.template)) is not None:
            return table.map_to_sparse(function, empty)
        names, dtype = estimator._describe_output(name, table.template)
        if offset is None:
            return table.map(function, names, dtype)
        return table.map_with_offset(function, offset, names, dtype)

    return dispatch


def _streamed(estimator: Any, name: str, function: Callable[..., Any], X: Any, offset: Any) -> Any:
    """Return the lazy result of the method `name` for a stream or a polars expression `X`.

    `estimator` must be a private copy, because its output settings may be changed.
    """
    fitted = fitted_names(estimator)
    inputs = None if is_expression(X) else LazyStream(open_stream(X), fitted, offset)
    if inputs:
        validate_data(estimator, inputs.template, reset=False, skip_check_array=True)
    if estimator._empty_sparse_output() is not None:
        raise ValueError(
            f"X is a {type(X).__name__}, whose result has dense columns and cannot be sparse. "
            "Set sparse_output=False, or load X into memory."
        )
    names, dtype = estimator._describe_output(name, inputs and inputs.template)
    if name == "transform":  # so that each output becomes a column without a copy
        estimator.set_output(transform="default").set_params(order="F", dtype=dtype)
    if names is None:
        flat = [_RESULT_NAMES[name]]
    elif names.ndim == 2:
        classes = getattr(estimator, "classes_", range(names.shape[1]))  # or the targets' numbers
        flat = [f"{term}[{label}]" for term in names[:, 0] for label in classes]
    else:
        flat = [str(each) for each in names]
    if inputs:
        return inputs.map(function, ResultColumns(flat, dtype))
    from orthofeat._data.streams.expression import map_expression  # polars is optional

    result = map_expression(X, fitted, offset, function, ResultColumns(flat, dtype))
    return (result.struct.field(*flat) if names is None else result).alias(_RESULT_NAMES[name])


def _with_label_recording(fit: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a `fit` method so that it also records column labels that are not strings."""

    @wraps(fit)
    def fit_and_note(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        fitted = fit(self, X, *args, **kwargs)
        note_labels(self, X)
        return fitted

    return fit_and_note


def _call(function: Callable[..., Any], last: tuple[Any, ...], *first: Any) -> Any:
    return function(*first, *last)


def _call_method(estimator: Any, name: str, X: Raw, *offset: Any) -> Any:
    return getattr(estimator, name)(X, *offset)


class LazyOutput:
    """A mixin that wraps row-wise methods so that they return lazy results for lazy input.

    List it before scikit-learn's base classes: its wrapper must lie outside that of ``set_output``,
    which would compute the result. The wrapper also checks the order of columns whose labels are
    not strings.
    """

    # Whether reordered columns raise an error. A drop-in only warns, because it must accept
    # whatever the class that it replaces accepts.
    _refuses_moved_columns: ClassVar[bool] = False
    # Whether a stream gives a lazy result. A drop-in treats one as the class that it replaces does.
    _takes_streams: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if not cls.__module__.startswith("orthofeat"):
            return
        for name in vars(cls).keys() & _ROW_WISE_METHODS:
            setattr(cls, name, _lazy_method(name, vars(cls)[name]))
        # Estimators that refuse moved columns record the labels themselves, in `note_columns`.
        if "fit" in vars(cls) and not cls._refuses_moved_columns:
            cls.fit = _with_label_recording(vars(cls)["fit"])  # type: ignore[attr-defined]

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        """Return the column names of a method's result, or None for a vector, and its dtype."""
        raise NotImplementedError

    def _keeps_dask_lazy(self) -> bool:
        """Return whether a Dask collection gives a lazy result.

        A drop-in's does not if it is to be sparse, or a frame by ``set_output``. The next step of a
        pipeline could not read it then, though it reads the result of the original class.
        """
        if self._takes_streams:
            return True
        return not getattr(self, "sparse_output", False) and output_container(self) == "default"

    def _empty_sparse_output(self, template: Any = None) -> Any:
        """Return the result for zero rows if results are sparse, and otherwise None."""
        return None


class LazyTransformer(LazyOutput):
    """`LazyOutput` for transformers, which adds a lazy `fit_transform`."""

    @overload
    def fit_transform(
        self, X: SparseMatrix | DaskCollection, y: object = None, **fit_params: Any
    ) -> Any: ...
    @overload
    def fit_transform(
        self, X: TableInMemory, y: object = None, **fit_params: Any
    ) -> FloatArray: ...
    def fit_transform(self: Any, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, then transform it.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training data, in any form that `fit` accepts.
        y : object, default=None
            Ignored. It is accepted so that the transformer works in a pipeline.
        **fit_params : dict
            Keyword arguments for `fit`, such as ``sample_weight`` if `fit` accepts it.

        Returns
        -------
        X_new : array-like of shape (n_samples, n_features_out)
            The transformed data, as `transform` returns it. For a Dask collection the fit runs at
            once, and the result is lazy.
        """
        return super().fit_transform(X, y, **fit_params)  # type: ignore[misc]

    def _fit_then_transform(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        """Return `fit_transform` in two steps, as lazy input needs."""
        return self.fit(X, *args, **kwargs).transform(X)

    def _describe_output(self: Any, method: str, template: Any) -> tuple[Array | None, DType]:
        given = None  # a stateless transformer may be unfitted, and then has no input names
        if not hasattr(self, "n_features_in_"):
            given = getattr(template, "columns", [f"x{j}" for j in range(template.shape[1])])
        check_is_fitted(self)
        empty = check_array(template, dtype=FLOAT_DTYPES, ensure_min_samples=0)
        return self.get_feature_names_out(given), empty.dtype
