"""A transformer that expands already scaled columns in Legendre polynomials."""

from functools import lru_cache
from numbers import Integral
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from orthofeat._basis.families import LEGENDRE, recurrence
from orthofeat._core.annotations import (
    DaskCollection,
    DropInTable,
    FloatArray,
    SparseMatrix,
    TableInMemory,
)
from orthofeat._core.arrays import allocate, report_overflow, result_dtype
from orthofeat._core.limits import check_degree
from orthofeat._core.program import ONES, ProgramBuilder
from orthofeat._core.public import public
from orthofeat._core.routine import Routine
from orthofeat._dropins.in_parts import columns_of
from orthofeat._estimator.conventions import (
    all_or_nothing,
    input_names,
    needs_no_validation,
    output_order,
)
from orthofeat._estimator.foreign import Interval
from orthofeat._estimator.lazy import LazyTransformer
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._kernels import SAW_OVERFLOW, Constants
from orthofeat._onnx.description import Description, InputDescription
from orthofeat._onnx.hooks import Exportable


@lru_cache(16)
def _compile(n_columns: int, degree: int, n_constants: int) -> Routine:
    """Return the kernel program for each column's polynomials, from P0 if `n_constants` is 1."""
    builder = ProgramBuilder()
    table = Constants(recurrence(LEGENDRE, degree))
    x = builder.slots()
    for column in range(n_columns):
        first = column * (degree + n_constants)
        builder.load(column, to=x)
        builder.multiply(ONES, count=n_constants, output=first)
        builder.recur(table, x, ONES, range(1, degree + 1), output=first + n_constants)
    return builder.build()


@public
class LegendreScalarPolynomialFeatures(
    VersionedPickle, Exportable, LazyTransformer, TransformerMixin, BaseEstimator
):
    """Expand each column in Legendre polynomials, with no scaling or clipping.

    By default the result equals ``legvander(X, degree)[..., 1:].reshape(len(X), -1)``. The
    transformer is stateless, so `transform` works without `fit`. For raw columns use
    `OrthogonalFeatures`, which maps them to [-1, 1] first.

    Parameters
    ----------
    degree : int, default=2
        The highest degree of the polynomials.
    include_bias : bool, default=False
        Whether to keep the constant P0 among every column's outputs.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        The names of the columns. It is set only by a fit on a frame whose column names are all
        strings.

    Examples
    --------
    >>> from orthofeat import LegendreScalarPolynomialFeatures
    >>> LegendreScalarPolynomialFeatures(2).transform([[0.5, 1.0]])
    array([[ 0.5  , -0.125,  1.   ,  1.   ]])
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "degree": [Interval(Integral, 0, None, closed="left")],
        "include_bias": ["boolean"],
    }

    def __init__(self, degree: int = 2, include_bias: bool = False) -> None:
        self.degree = degree
        self.include_bias = include_bias

    def fit(self, X: DropInTable, y: object = None) -> Self:
        """Check the parameters and `X`, and record the number and the names of its columns.

        Parameters
        ----------
        X : array_like or Dask collection of shape (n_samples, n_features)
            The training table.
        y : None
            Ignored. It is accepted so that the transformer can be a step of a pipeline.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        self._validate_params()
        check_degree(self.degree)
        X = columns_of(X, self)
        with all_or_nothing(self):
            validate_data(self, X)
        return self

    @overload
    def transform(self, X: SparseMatrix | DaskCollection) -> Any: ...
    @overload
    def transform(self, X: TableInMemory) -> FloatArray: ...
    def transform(self, X: Any) -> Any:
        """Evaluate the Legendre polynomials of each column.

        Parameters
        ----------
        X : array_like or Dask collection of shape (n_samples, n_features)
            The rows to transform. The values must be finite, and should lie in [-1, 1].

        Returns
        -------
        features : ndarray of shape (n_samples, n_features * (degree + include_bias))
            The polynomials of the first column by increasing degree, then those of the second, and
            so on. If `X` is a Dask collection, the result is lazy.
        """
        degree, n_constants = check_degree(self.degree), 1 if self.include_bias else 0
        if not needs_no_validation(self, X):
            if hasattr(self, "n_features_in_"):
                X = validate_data(self, X, reset=False, ensure_all_finite=False)
            else:  # Without a fit there are no column names to compare or to warn about.
                X = check_array(X, ensure_all_finite=False, estimator=self, input_name="X")
        shape = (len(X), X.shape[1] * (degree + n_constants))
        if X.dtype.char in "eg":  # NumPy computes float16 and long double in their own precision.
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
            planes = np.polynomial.legendre.legvander(X, degree)[..., 1 - n_constants :]
            return np.ascontiguousarray(planes).reshape(shape)
        out = allocate(shape, result_dtype(X.dtype), output_order(self), f" at degree {degree}")
        status = _compile(X.shape[1], degree, n_constants).store((X,), out)
        if status:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
        if status & SAW_OVERFLOW:
            report_overflow()
        return out

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the outputs, such as ``P3(income)``.

        Parameters
        ----------
        input_features : array_like of str or None, default=None
            The names of the input columns. None takes the names that `fit` saw, or else x0, x1 and
            so on.

        Returns
        -------
        names : ndarray of str
            One name for each output, in order.
        """
        degrees = range(0 if self.include_bias else 1, check_degree(self.degree) + 1)
        names = [f"P{k}({name})" for name in input_names(self, input_features) for k in degrees]
        return np.array(names, dtype=object)

    def _describe_export(self, n_columns: int) -> Description:
        names = input_names(self) if hasattr(self, "n_features_in_") else [""] * n_columns
        routine = _compile(n_columns, check_degree(self.degree), 1 if self.include_bias else 0)
        return Description(InputDescription.of_numbers(names, refuses_gaps=True), routine)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
