"""A drop-in for scikit-learn's `PolynomialFeatures` that computes its features in the kernel."""

from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn import get_config, preprocessing
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import FLOAT_DTYPES, validate_data

from orthofeat._core.annotations import (
    DaskCollection,
    DropInTable,
    FloatArray,
    SparseMatrix,
    TableInMemory,
)
from orthofeat._core.arrays import Array, allocate, report_overflow, result_dtype
from orthofeat._core.limits import check_degree
from orthofeat._core.public import public
from orthofeat._dropins.in_parts import columns_of
from orthofeat._dropins.monomials import UNCOUNTABLE, Monomials, dense_routine, sparse_products
from orthofeat._dropins.sparse_input import canonical, in_configured_class
from orthofeat._estimator.conventions import (
    all_or_nothing,
    input_names,
    needs_no_validation,
    output_order,
    require_fitted,
)
from orthofeat._estimator.lazy import LazyTransformer
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._kernels import SAW_OVERFLOW
from orthofeat._onnx.description import Description, InputDescription
from orthofeat._onnx.hooks import Exportable


@public
class PolynomialFeatures(
    VersionedPickle, Exportable, LazyTransformer, preprocessing.PolynomialFeatures
):
    """Expand a table in all products of its columns, up to a total degree.

    A drop-in for ``sklearn.preprocessing.PolynomialFeatures``, and a subclass of it.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest total degree of a product, or a pair of the lowest and the highest.
    interaction_only : bool, default=False
        Whether to use each column at most once in a product, which leaves out all powers.
    include_bias : bool, default=True
        Whether to start the output with a column of ones.
    order : {"C", "F"}, default="C"
        The memory order of dense output.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features, n_features)
        The exponent of each input in each output.
    n_output_features_ : int
        The number of outputs.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        The names of the columns. It is set only by a fit on a frame whose column names are all
        strings.

    Examples
    --------
    >>> from orthofeat import PolynomialFeatures
    >>> PolynomialFeatures(2).fit_transform([[2, 3]])
    array([[1., 2., 3., 4., 6., 9.]])
    """

    @staticmethod
    def _num_combinations(
        n_features: int,
        min_degree: int,
        max_degree: int,
        interaction_only: bool,
        include_bias: bool,
    ) -> int:
        """Return the number of outputs, capped at `UNCOUNTABLE`. scikit-learn's fit calls this."""
        return Monomials.of(
            n_features, min_degree, max_degree, interaction_only, include_bias
        ).count()

    @property
    def powers_(self) -> Array:
        """The exponent of each input in each output."""
        require_fitted(self, "n_output_features_")
        monomials = self._monomials()
        shape = (monomials.count(), monomials.n_columns)
        powers = allocate(shape, np.dtype(np.intp), why=" for powers_")
        monomials.fill_powers(powers)
        return powers

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the outputs, such as ``x0^2 x1``.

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
        require_fitted(self, "n_output_features_")
        inputs, monomials = input_names(self, input_features), self._monomials()
        # The array is allocated first, so that too many names for memory are refused at once.
        names = allocate((monomials.count(),), np.dtype(object), why=" for the names")
        names[:] = monomials.names(inputs)
        return names

    def fit(self, X: DropInTable, y: object = None) -> Self:
        """Check the parameters and `X`, and count the outputs.

        Parameters
        ----------
        X : array_like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The training table. Only the number and the names of its columns are kept.
        y : None
            Ignored. It is accepted so that the transformer can be a step of a pipeline.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        X = columns_of(X, self)
        with all_or_nothing(self):
            try:
                super().fit(X, y)
            except ValueError:
                if getattr(self, "n_output_features_", 0) != UNCOUNTABLE:
                    raise
                raise ValueError(
                    f"degree={self.degree} on {self.n_features_in_} columns gives more than 1e100 "
                    "features, which is too large to be indexed. Lower the degree."
                ) from None
            check_degree(self._monomials().max_degree)
        return self

    @overload
    def transform(self, X: SparseMatrix | DaskCollection) -> Any: ...
    @overload
    def transform(self, X: TableInMemory) -> FloatArray: ...
    def transform(self, X: Any) -> Any:
        """Compute the products of the columns.

        Parameters
        ----------
        X : array_like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to transform, with the columns that `fit` saw.

        Returns
        -------
        features : ndarray or sparse matrix of shape (n_samples, n_output_features)
            The products, by increasing degree. The result is sparse if `X` is sparse, and lazy if
            `X` is a Dask collection.
        """
        require_fitted(self, "n_output_features_")
        if not needs_no_validation(self, X) or not X.dtype.isnative:
            if get_config()["array_api_dispatch"] and hasattr(X, "device"):
                return super().transform(X)
            X = validate_data(
                self,
                X,
                reset=False,
                dtype=FLOAT_DTYPES,
                accept_sparse=("csr", "csc"),
                ensure_all_finite=sparse.issparse(X),
            )
        monomials = self._monomials()
        if sparse.issparse(X):
            products = sparse_products(monomials, canonical(X).tocsr())
            return _in_sklearn_class(products.asformat(X.format), X, monomials)

        shape = (len(X), monomials.count())
        dtype = X.dtype if X.dtype == np.float16 else result_dtype(X.dtype)
        out = allocate(shape, dtype, output_order(self, self.order), f" at degree {self.degree}")
        if dtype == np.float16:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
            monomials.fill_products(X, out)
            return out
        status = dense_routine(monomials).store((X,), out)
        if status:
            assert_all_finite(X, estimator_name=type(self).__name__, input_name="X")
        if status & SAW_OVERFLOW:
            report_overflow()
        return out

    def _describe_export(self, n_columns: int) -> Description:
        inputs = InputDescription.of_numbers(input_names(self), refuses_gaps=True)
        return Description(inputs, dense_routine(self._monomials()))

    def _monomials(self) -> Monomials:
        return Monomials.of(
            self.n_features_in_,
            self._min_degree,
            self._max_degree,
            self.interaction_only,
            self.include_bias,
        )


def _in_sklearn_class(result: Any, X: Any, monomials: Monomials) -> Any:
    """Return a sparse result as an array or a matrix, whichever scikit-learn would return."""
    uses_input = monomials.min_degree == 1 or monomials.max_degree > 3
    has_array = isinstance(X, sparse.sparray) and uses_input and monomials.max_degree > 0
    return in_configured_class(result, has_array)
