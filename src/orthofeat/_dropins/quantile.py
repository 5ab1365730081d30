"""scikit-learn's QuantileTransformer on the kernel."""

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
from orthofeat._dropins.quantile_fit import (
    TAKES_WEIGHTS,
    as_checked_table,
    as_table,
    dense_quantiles,
    sparse_quantiles,
)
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

# Below this many values, scikit-learn's check for infinity is mostly overhead.
_SMALL = 100_000

# Kept outside the estimators, which `transform` must not change.
_maps: WeakKeyDictionary[object, dict[object, QuantileMap]] = WeakKeyDictionary()


def _needs_no_conversion(X: Any) -> bool:
    """Whether ``check_array``, slow for one row, has nothing to refuse or convert for us."""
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
        How many quantiles describe a column. Before scikit-learn 1.10, at most the number
        of rows are used.
    output_distribution : {"uniform", "normal"}, default="uniform"
    ignore_implicit_zeros : bool, default=False
        Leave a sparse matrix's implicit zeros out of the quantiles.
    subsample : int or None, default=10000
        How many rows to draw for the quantiles. None uses all.
    random_state : int, RandomState or None, default=None
        Draws the same subsample as in scikit-learn.
    copy : bool, default=True
        False transforms a writeable array of floats in place.

    Attributes
    ----------
    quantiles_ : ndarray of shape (n_quantiles_, n_features_in_)
    references_ : ndarray of shape (n_quantiles_,)
        The levels of the quantiles.
    n_quantiles_, n_features_in_, feature_names_in_
        As in scikit-learn.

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
            """Find the quantiles of each column; with weights, by scikit-learn's own fit."""
            with all_or_nothing(self):
                if sample_weight is None:
                    self._fit(X)
                else:
                    super().fit(X, y, sample_weight=sample_weight)
            return self

    else:

        def fit(self, X: DropInTable, y: object = None) -> Self:  # type: ignore[misc]
            """Find the quantiles of each column."""
            with all_or_nothing(self):
                self._fit(X)
            return self

    def _fit(self, X: Any) -> None:
        self._validate_params()
        if self.subsample is not None and self.n_quantiles > self.subsample:
            raise ValueError(
                "The number of quantiles cannot be greater than the number of samples used. "
                f"Got {self.n_quantiles} quantiles and {self.subsample} samples."
            )
        subsample = None if self.subsample is None else int(self.subsample)
        rng = check_random_state(self.random_state)
        if is_in_parts(X):
            rows = open_rows(X, keep_masks=True)  # for check_array, which ignores them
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
        """Map each column to the output distribution. NaN passes through."""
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
        """Map each column back to its own distribution."""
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
        return {
            "accept_sparse": "csc",
            "dtype": FLOAT_DTYPES,
            "force_writeable": not self.copy,
            "ensure_all_finite": False,
        }

    def _refuse_infinity(self, values: Array) -> None:
        name = type(self).__name__
        if values.size < _SMALL and not np.isinf(values).any():
            return
        with np.errstate(invalid="ignore"):  # it sums the values first
            assert_all_finite(values, allow_nan=True, estimator_name=name, input_name="X")

    def _checked_sparse(self, X: Any, inverse: bool) -> Any:
        self._refuse_infinity(X.data)
        if not inverse and not self.ignore_implicit_zeros and (X.data < 0).any():
            raise ValueError("QuantileTransformer only accepts non-negative sparse matrices.")
        return X

    def _apply(self, X: Any, inverse: bool) -> Any:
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
            self._refuse_infinity(X)  # before anything is overwritten
            out = np.asarray(X)
        elif not inverse and output_order(self) == "F":
            out = allocate(X.shape, dtype, "F")
        else:
            out = allocate_like(X, dtype)
        if mapping.apply(X, out) & SAW_INFINITY:
            self._refuse_infinity(X)
        return out

    def _apply_to_float16(self, X: Array, inverse: bool, normal: DType | None) -> Array:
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
        """The kernel's tables for the fitted attributes, which a user may have changed."""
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
    """Fit a `QuantileTransformer` to `X` and transform it.

    A drop-in for ``sklearn.preprocessing.quantile_transform``.

    Parameters
    ----------
    X : array_like or sparse matrix of shape (n_samples, n_features)
    axis : {0, 1}, default=0
        0 transforms each column, and 1 each row.
    n_quantiles, output_distribution, ignore_implicit_zeros, subsample, random_state, copy
        See `QuantileTransformer`.

    Returns
    -------
    ndarray or sparse matrix of the shape of `X`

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
