"""scikit-learn's PolynomialFeatures on the kernel."""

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
    """All products of the columns, up to a total degree.

    A drop-in for ``sklearn.preprocessing.PolynomialFeatures``, and a subclass of it.

    Parameters
    ----------
    degree : int or (int, int), default=2
        The highest total degree, or the lowest and the highest.
    interaction_only : bool, default=False
        Use each column at most once in a product.
    include_bias : bool, default=True
        Start with a column of ones.
    order : {"C", "F"}, default="C"
        The memory order of dense output.

    Attributes
    ----------
    powers_ : ndarray of shape (n_output_features_, n_features_in_)
    n_output_features_, n_features_in_, feature_names_in_
        As in scikit-learn.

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
        """Return names such as ``x0^2 x1``."""
        require_fitted(self, "n_output_features_")
        inputs, monomials = input_names(self, input_features), self._monomials()
        # Allocated first, so that a count beyond memory is refused at once.
        names = allocate((monomials.count(),), np.dtype(object), why=" for the names")
        names[:] = monomials.names(inputs)
        return names

    def fit(self, X: DropInTable, y: object = None) -> Self:
        """Check the parameters and `X`, and count the outputs."""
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
        """Return the products: dense for dense input, and sparse for sparse."""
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
            return _like_the_original(products.asformat(X.format), X, monomials)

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


def _like_the_original(result: Any, X: Any, monomials: Monomials) -> Any:
    """Give a sparse array the class that scikit-learn would."""
    uses_input = monomials.min_degree == 1 or monomials.max_degree > 3
    has_array = isinstance(X, sparse.sparray) and uses_input and monomials.max_degree > 0
    return in_configured_class(result, has_array)
