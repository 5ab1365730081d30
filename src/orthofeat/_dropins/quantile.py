"""Drop-ins for scikit-learn's `QuantileTransformer` and `quantile_transform`, on the kernel."""

import warnings
from functools import partial
from typing import Any, Self, overload
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse, special
from sklearn import preprocessing
from sklearn.utils import assert_all_finite, check_array, check_random_state
from sklearn.utils.validation import FLOAT_DTYPES, validate_data

from orthofeat._basis.curves import TAIL_PROBABILITY
from orthofeat._core.annotations import (
    DaskCollection,
    DropInTable,
    Float64Array,
    FloatArray,
    PerRow,
    RandomState,
    SparseMatrix,
    TableInMemory,
)
from orthofeat._core.arrays import (
    Array,
    DType,
    allocate,
    allocate_like,
    is_numeric_matrix,
    result_dtype,
)
from orthofeat._core.public import public
from orthofeat._data.sources import is_in_parts, open_rows
from orthofeat._dropins.in_parts import as_checked_table, as_table
from orthofeat._dropins.quantile_fit import TAKES_WEIGHTS, dense_quantiles, sparse_quantiles
from orthofeat._dropins.sparse_input import canonical
from orthofeat._estimator.conventions import (
    all_or_nothing,
    input_names,
    needs_no_validation,
    output_order,
    require_fitted,
)
from orthofeat._estimator.foreign import InvalidParameterError
from orthofeat._estimator.lazy import LazyTransformer
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._kernels import SAW_INFINITY
from orthofeat._onnx.description import Description, InputDescription
from orthofeat._onnx.hooks import Exportable
from orthofeat._quantiles.cdf import QuantileMap

_Original = preprocessing.QuantileTransformer

# Below this many values, scikit-learn's check for infinity is mostly overhead, so a plain NumPy
# check comes first.
_QUICK_CHECK_VALUES = 100_000

# A cache of each estimator's kernel tables. It lives outside the estimators, because `transform`
# must not change them.
_maps: WeakKeyDictionary[object, dict[object, QuantileMap]] = WeakKeyDictionary()


def _needs_no_conversion(X: Any) -> bool:
    """Return whether `X` can skip ``check_array``, which is slow for a single row.

    It can if ``check_array`` would have nothing to refuse, and nothing to convert for the kernel.
    """
    if is_numeric_matrix(X):
        return bool(X.dtype.isnative and X.dtype.char != "g")
    return bool(sparse.issparse(X) and X.format == "csc" and X.dtype.char in "df" and all(X.shape))


@public
class QuantileTransformer(VersionedPickle, Exportable, LazyTransformer, _Original):  # type: ignore[misc,valid-type]
    """Map each column through its empirical CDF, to a uniform or normal distribution.

    A drop-in for ``sklearn.preprocessing.QuantileTransformer``, and a subclass of it.

    Parameters
    ----------
    n_quantiles : int, default=1000
        The number of quantiles that describe each column's distribution. Before scikit-learn 1.10,
        no more are used than there are rows.
    output_distribution : {"uniform", "normal"}, default="uniform"
        The distribution of the result: uniform on [0, 1], or standard normal.
    ignore_implicit_zeros : bool, default=False
        Whether to compute a sparse matrix's quantiles from its stored values alone.
    subsample : int or None, default=10000
        The number of rows to draw for the quantiles. None uses all rows.
    random_state : int, RandomState or None, default=None
        Seeds the subsample. A given seed draws the same rows as in scikit-learn.
    copy : bool, default=True
        Whether to leave the input unchanged. False transforms a writeable array of floats in place.

    Attributes
    ----------
    quantiles_ : ndarray of shape (n_quantiles, n_features)
        The quantiles of each column, in increasing order.
    references_ : ndarray of shape (n_quantiles,)
        The levels of the quantiles, evenly spaced from 0 to 1.
    n_quantiles_ : int
        The number of quantiles that were used.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        The names of the columns. It is set only by a fit on a frame whose column names are all
        strings.

    Examples
    --------
    >>> from orthofeat import QuantileTransformer
    >>> QuantileTransformer(n_quantiles=3).fit([[1], [10], [100]]).transform([[10], [55]])
    array([[0.5 ],
           [0.75]])
    """

    quantiles_: FloatArray
    references_: Float64Array
    n_quantiles_: int

    if TAKES_WEIGHTS:

        def fit(
            self, X: DropInTable, y: object = None, sample_weight: PerRow | None = None
        ) -> Self:
            """Compute the quantiles of each column.

            Parameters
            ----------
            X : array_like, sparse matrix or Dask collection of shape (n_samples, n_features)
                The training table. NaN is left out of the quantiles. A sparse matrix must have no
                negative values, unless `ignore_implicit_zeros` is set.
            y : None
                Ignored. It is accepted so that the transformer can be a step of a pipeline.
            sample_weight : array_like of shape (n_samples,), default=None
                The weight of each row. If it is given, scikit-learn's own fit is used.

            Returns
            -------
            self : object
                The fitted transformer.
            """
            with all_or_nothing(self):
                if sample_weight is None:
                    self._fit(X)
                else:
                    super().fit(X, y, sample_weight=sample_weight)
            return self

    else:

        def fit(self, X: DropInTable, y: object = None) -> Self:  # type: ignore[misc]
            """Compute the quantiles of each column.

            Parameters
            ----------
            X : array_like, sparse matrix or Dask collection of shape (n_samples, n_features)
                The training table. NaN is left out of the quantiles. A sparse matrix must have no
                negative values, unless `ignore_implicit_zeros` is set.
            y : None
                Ignored. It is accepted so that the transformer can be a step of a pipeline.

            Returns
            -------
            self : object
                The fitted transformer.
            """
            with all_or_nothing(self):
                self._fit(X)
            return self

    def _fit(self, X: Any) -> None:
        """Fit without weights, with the errors and warnings that scikit-learn gives."""
        self._validate_params()
        if self.subsample is not None and self.n_quantiles > self.subsample:
            raise ValueError(
                "The number of quantiles cannot be greater than the number of samples used. "
                f"Got {self.n_quantiles} quantiles and {self.subsample} samples."
            )
        subsample = None if self.subsample is None else int(self.subsample)
        rng = check_random_state(self.random_state)
        if is_in_parts(X):
            rows = open_rows(X, keep_masks=True)  # Masks go to check_array, which ignores them.
            rows = rows.convert(partial(as_checked_table, type(self).__name__))
            validate_data(self, rows.template, skip_check_array=True)
            levels = self._choose_levels(rows.n_rows, is_sparse=False)
            self.quantiles_ = dense_quantiles(rows, levels, subsample, rng)
        else:
            if _needs_no_conversion(X):
                validate_data(self, X, skip_check_array=True)
            else:
                X = validate_data(self, X, **self._check_options() | {"force_writeable": False})
            if sparse.issparse(X):
                X = self._checked_sparse(canonical(X), inverse=False)
                levels = self._choose_levels(X.shape[0], is_sparse=True)
                ignore_zeros = self.ignore_implicit_zeros
                self.quantiles_ = sparse_quantiles(X, levels, subsample, rng, ignore_zeros)
            else:
                self._refuse_infinity(X)
                levels = self._choose_levels(len(X), is_sparse=False)
                rows = open_rows(X).convert(as_table)
                self.quantiles_ = dense_quantiles(rows, levels, subsample, rng)
        for _ in range(np.count_nonzero(np.isnan(self.quantiles_[0]))):
            warnings.warn("All-NaN slice encountered", RuntimeWarning, stacklevel=3)

    def _choose_levels(self, n_rows: int, is_sparse: bool) -> Array:
        """Set `n_quantiles_` and `references_`, and return the levels of the quantiles."""
        self.n_quantiles_ = self.n_quantiles if TAKES_WEIGHTS else min(self.n_quantiles, n_rows)
        if self.n_quantiles_ < self.n_quantiles:
            warnings.warn(
                f"n_quantiles ({self.n_quantiles}) is greater than the total number of samples "
                f"({n_rows}). n_quantiles is set to n_samples.",
                stacklevel=4,
            )
        if self.ignore_implicit_zeros and not is_sparse:
            warnings.warn(
                "'ignore_implicit_zeros' takes effect only with sparse matrix. "
                "This parameter has no effect.",
                stacklevel=4,
            )
        self.references_ = np.linspace(0, 1, self.n_quantiles_)
        return self.references_

    @overload
    def transform(self, X: SparseMatrix | DaskCollection) -> Any: ...
    @overload
    def transform(self, X: TableInMemory) -> FloatArray: ...
    def transform(self, X: Any) -> Any:
        """Map each column to the output distribution.

        Parameters
        ----------
        X : array_like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The rows to transform, with the columns that `fit` saw.

        Returns
        -------
        transformed : ndarray or sparse matrix of shape (n_samples, n_features)
            The mapped values, with NaN wherever `X` has it. Of a sparse matrix, only the stored
            values are mapped. If `X` is a Dask collection, the result is lazy.
        """
        require_fitted(self, "quantiles_")
        if not _needs_no_conversion(X):
            X = validate_data(self, X, reset=False, **self._check_options())
        elif not needs_no_validation(self, X):
            validate_data(self, X, reset=False, skip_check_array=True)
        return self._apply(X, inverse=False)

    @overload
    def inverse_transform(self, X: SparseMatrix | DaskCollection) -> Any: ...
    @overload
    def inverse_transform(self, X: TableInMemory) -> FloatArray: ...
    def inverse_transform(self, X: Any) -> Any:
        """Map each column from the output distribution back to its original one.

        Parameters
        ----------
        X : array_like, sparse matrix or Dask collection of shape (n_samples, n_features)
            Values on the scale of the output distribution.

        Returns
        -------
        original : ndarray or sparse matrix of shape (n_samples, n_features)
            The values on the scale of the training table, with NaN wherever `X` has it. If `X` is a
            Dask collection, the result is lazy.
        """
        require_fitted(self, "quantiles_")
        if not _needs_no_conversion(X):
            X = check_array(X, **self._check_options())
        if X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but QuantileTransformer is expecting "
                f"{self.n_features_in_} features as input."
            )
        return self._apply(X, inverse=True)

    def _describe_export(self, n_columns: int) -> Description:
        normal = np.dtype(np.float64) if self.output_distribution == "normal" else None
        routine = self._map(False, normal, n_columns).whole_routine()
        return Description(
            InputDescription.of_numbers(input_names(self), refuses_gaps=False), routine
        )

    def _check_options(self) -> dict[str, Any]:
        """Return the keyword arguments for ``check_array``. Infinity is checked separately."""
        return {
            "accept_sparse": "csc",
            "dtype": FLOAT_DTYPES,
            "force_writeable": not self.copy,
            "ensure_all_finite": False,
        }

    def _refuse_infinity(self, values: Array) -> None:
        name = type(self).__name__
        if values.size < _QUICK_CHECK_VALUES and not np.isinf(values).any():
            return
        with np.errstate(invalid="ignore"):  # it sums the values first
            assert_all_finite(values, allow_nan=True, estimator_name=name, input_name="X")

    def _checked_sparse(self, X: Any, inverse: bool) -> Any:
        self._refuse_infinity(X.data)
        if not inverse and not self.ignore_implicit_zeros and (X.data < 0).any():
            raise ValueError("QuantileTransformer only accepts non-negative sparse matrices.")
        return X

    def _apply(self, X: Any, inverse: bool) -> Any:
        """Map a validated `X` forwards or backwards, in place if `copy` and `X` allow it."""
        dtype = X.dtype if X.dtype == np.float16 else result_dtype(X.dtype)
        normal = dtype if self.output_distribution == "normal" else None
        if dtype == np.float16:
            return self._apply_to_float16(X, inverse, normal)
        mapping = self._map(inverse, normal, X.shape[1])
        if sparse.issparse(X):
            checked = self._checked_sparse(canonical(X), inverse)
            X = X.copy() if checked is X and (self.copy or not X.data.flags.writeable) else checked
            mapping.apply_to_csc(X.data, X.indptr)
            return X

        if not self.copy and X.dtype == dtype and X.flags.writeable:
            self._refuse_infinity(X)  # The check must come before X is overwritten.
            out = np.asarray(X)
        elif not inverse and output_order(self) == "F":
            out = allocate(X.shape, dtype, "F")
        else:
            out = allocate_like(X, dtype)
        if mapping.apply(X, out) & SAW_INFINITY:
            self._refuse_infinity(X)
        return out

    def _apply_to_float16(self, X: Array, inverse: bool, normal: DType | None) -> Array:
        """Map float16 values, which the kernel lacks, through a float64 copy."""
        self._refuse_infinity(X)
        values = np.array(X, dtype=np.float64)
        self._map(inverse, normal if inverse else None, X.shape[1]).apply(values, values)
        if normal is not None and not inverse:
            # scikit-learn rounds the uniform value first, and in float16 that shows.
            values[...] = values.astype(np.float16)
            values = special.ndtri(values.clip(TAIL_PROBABILITY, 1 - TAIL_PROBABILITY))
        out = np.asarray(X) if not self.copy and X.flags.writeable else allocate_like(X, X.dtype)
        out[...] = values
        return out

    def _map(self, inverse: bool, normal: DType | None, n_columns: int) -> QuantileMap:
        """Return the kernel's tables for the fitted attributes, which a user may have changed.

        `normal` is the dtype of the values if the output distribution is normal, and otherwise
        None.
        """
        key = (inverse, "" if normal is None else normal.char)
        kept = _maps.setdefault(self, {})
        if key in kept and kept[key].matches(self.quantiles_, self.references_):
            return kept[key]
        if np.shape(self.quantiles_) != (np.size(self.references_), n_columns):
            raise ValueError(
                f"quantiles_ has shape {np.shape(self.quantiles_)}, which does not match "
                f"references_ and the {n_columns} columns of X. Fit the transformer again."
            )
        mapping = QuantileMap(self.quantiles_, self.references_, inverse, normal)
        if mapping.keep_tables():
            kept[key] = mapping
        return mapping


@overload
def quantile_transform(
    X: SparseMatrix | DaskCollection,
    *,
    axis: int = 0,
    n_quantiles: int = 1000,
    output_distribution: str = "uniform",
    ignore_implicit_zeros: bool = False,
    subsample: int | None = 100_000,
    random_state: RandomState = None,
    copy: bool = True,
) -> Any: ...
@overload
def quantile_transform(
    X: TableInMemory,
    *,
    axis: int = 0,
    n_quantiles: int = 1000,
    output_distribution: str = "uniform",
    ignore_implicit_zeros: bool = False,
    subsample: int | None = 100_000,
    random_state: RandomState = None,
    copy: bool = True,
) -> FloatArray: ...
@public
def quantile_transform(
    X: Any,
    *,
    axis: int = 0,
    n_quantiles: int = 1000,
    output_distribution: str = "uniform",
    ignore_implicit_zeros: bool = False,
    subsample: int | None = 100_000,
    random_state: RandomState = None,
    copy: bool = True,
) -> Any:
    """Fit a `QuantileTransformer` to `X`, and return the transformed `X`.

    A drop-in for ``sklearn.preprocessing.quantile_transform``.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
        The table to transform.
    axis : {0, 1}, default=0
        0 transforms each column, and 1 transforms each row.
    n_quantiles : int, default=1000
        The number of quantiles that describe each column's distribution. Before scikit-learn 1.10,
        no more are used than there are rows.
    output_distribution : {"uniform", "normal"}, default="uniform"
        The distribution of the result: uniform on [0, 1], or standard normal.
    ignore_implicit_zeros : bool, default=False
        Whether to compute a sparse matrix's quantiles from its stored values alone.
    subsample : int or None, default=100000
        The number of rows to draw for the quantiles. None uses all rows.
    random_state : int, RandomState or None, default=None
        Seeds the subsample. A given seed draws the same rows as in scikit-learn.
    copy : bool, default=True
        Whether to leave the input unchanged. False transforms a writeable array of floats in place.

    Returns
    -------
    transformed : ndarray or sparse matrix of shape (n_samples, n_features)
        The values of `X`, mapped to the output distribution.

    Examples
    --------
    >>> from orthofeat import quantile_transform
    >>> quantile_transform([[30], [10], [20]], n_quantiles=3).ravel()
    array([1. , 0. , 0.5])
    """
    if not isinstance(axis, int | np.integer) or axis not in (0, 1):
        raise InvalidParameterError(
            "The 'axis' parameter of quantile_transform must be an int among {0, 1}. "
            f"Got {axis!r} instead."
        )
    if np.isscalar(X) or not (hasattr(X, "__len__") or hasattr(X, "__array__")):
        raise InvalidParameterError(
            "The 'X' parameter of quantile_transform must be an array-like or a sparse matrix. "
            f"Got {X!r} instead."
        )
    transformer = QuantileTransformer(
        n_quantiles=n_quantiles,
        output_distribution=output_distribution,
        ignore_implicit_zeros=ignore_implicit_zeros,
        subsample=subsample,
        random_state=random_state,
        copy=copy,
    )
    try:
        if axis == 0:
            return transformer.fit_transform(X)
        return transformer.fit_transform(X.T if hasattr(X, "T") else np.transpose(X)).T
    except InvalidParameterError as error:
        message = str(error).replace("of QuantileTransformer", "of quantile_transform")
        raise InvalidParameterError(message) from error
