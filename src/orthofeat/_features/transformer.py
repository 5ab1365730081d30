"""The OrthogonalFeatures transformer, which wraps a `Plan` in scikit-learn's conventions."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from orthofeat._basis.families import Family
from orthofeat._columns.lookup_parameter import learnt_lookups, write_lookup
from orthofeat._columns.lookups import LookupColumn
from orthofeat._columns.specs import DEFAULT_DEGREE
from orthofeat._core.annotations import (
    AnyTable,
    ByColumn,
    CategoricalFeatures,
    ColumnKey,
    Distribution,
    Extrapolation,
    Float64Array,
    FloatArray,
    Integer,
    LazyFrameT,
    Periods,
    PerRow,
    QueryT,
    RandomState,
    TableInMemory,
    TableInParts,
)
from orthofeat._core.arrays import FLOAT32, FLOAT64, Array, DType, Order, allocate, check_out
from orthofeat._core.public import public
from orthofeat._core.routine import Destination
from orthofeat._data.few_rows import few_rows
from orthofeat._data.frames import as_table_like
from orthofeat._data.names import ColumnIndex
from orthofeat._data.rows import Raw, Rows, take_rows
from orthofeat._data.sources import open_inputs, open_rows, require_in_memory
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting, weigh
from orthofeat._estimator.column_labels import check_labels
from orthofeat._estimator.conventions import (
    all_or_nothing,
    check_parameters,
    fitted_names,
    has_fitted_names,
    input_names,
    needs_no_validation,
    note_columns,
    output_order,
    require_fitted,
)
from orthofeat._estimator.foreign import (
    Interval,
    InvalidParameterError,
    RealNotInt,
    StrOptions,
    output_container,
    print_like_an_estimator,
)
from orthofeat._estimator.lazy import LazyTransformer
from orthofeat._estimator.migrations import State
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._features.derivatives import derivatives_of
from orthofeat._features.fitting import fit_table, make_plan
from orthofeat._features.interactions import Interaction
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.plan import Plan
from orthofeat._features.sparse import csr_class, sparse_advice, sparse_features
from orthofeat._onnx.description import Description
from orthofeat._onnx.hooks import Exportable

if TYPE_CHECKING:
    from orthofeat._features.learning import Goal

# The constraints on the parameters that the models pass on to their automatic features.
COLUMN_CONSTRAINTS: dict[str, Any] = {
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "period": [dict, None],
    "extrapolation": [StrOptions({"constant", "linear"}), dict],
}


def read_table(estimator: Any, plan: Plan, X: Any, any_dtype: bool = False) -> Table:
    """Check that `X` has the columns that `estimator` was fitted on, and encode it.

    Pass `any_dtype` if the table's dtype will not be used. A short frame may then take a quicker
    path, which reports float64 even where the features would be float32.
    """
    if not needs_no_validation(estimator, X):
        few = few_rows(X)
        if (
            few is not None
            and has_fitted_names(estimator, few.names)
            and len(few.names) == plan.index.n_inputs
        ):
            table = plan.encode.encode_few(few, any_dtype)
            if table is not None:
                return table
        require_in_memory(X)
        X = as_table_like(X, estimator, fitted_names(estimator))
        validate_data(estimator, X, reset=False, skip_check_array=True)
    if X.shape[1] != plan.index.n_inputs:
        raise ValueError(f"X has {X.shape[1]} features, but the fit had {plan.index.n_inputs}.")
    return plan.encode(X)


class _Abbreviated:
    """A placeholder that prints a lookup as its size or its columns, to shorten a repr."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __repr__(self) -> str:
        try:
            if "values" not in self._table:
                return f"<learnt for {list(self._table['columns'])}>"
            return f"<{len(self._table['values']):,} entries>"
        except (KeyError, TypeError, IndexError):  # `fit` reports a malformed table
            return repr(self._table)


@public
class OrthogonalFeatures(
    VersionedPickle, Exportable, LazyTransformer, TransformerMixin, BaseEstimator
):
    """Polynomial features of a raw table, uncorrelated within each column at any degree.

    By default, each column is mapped through its own CDF, which makes it uniform, and is then
    expanded in Legendre polynomials. A column with many ties gets polynomials that are orthogonal
    on its own values instead. The outputs are the bias if one is requested, then each column's own
    terms, then the interactions. Dates, times and durations are treated as numbers of seconds.
    Unless `dtype` is given, float32 input gives float32 output.

    `degree`, `family`, `mapping`, `divisor`, `extrapolation`, `penalty` and `linear_penalty` also
    take a dict that gives each column its own value. A string key is a column name, an integer key
    is a position, and a pair such as ``("time", "day")`` is a cycle of a date. The key None covers
    all other columns, which otherwise get the default.

    Parameters
    ----------
    degree : int or dict, default=8
        The highest degree of a column's own polynomials.
    family : str, Jacobi, Gegenbauer, GeneralizedLaguerre or dict, default="auto"
        The family of polynomials: "auto", "empirical", or any that `orthovander` accepts.

        - "empirical" polynomials are orthonormal on the column's own distribution, ties included.
          Their degree is at most the number of distinct values minus one.
        - "auto" is "legendre", unless the mapping is "quantile" and the column's ties would spoil
          those features. It then takes the empirical polynomials, each scaled so that its largest
          absolute value is 1.
    mapping : str, frozen scipy.stats distribution, None or dict, default="quantile"
        How a column's values are mapped to the domain of the polynomials.

        - "quantile" applies the column's empirical CDF.
        - "smooth" applies a smooth estimate of that CDF, which suits derivatives.
        - "best_fit" applies the CDF of the best-fitting of several distributions.
        - A frozen distribution applies its own CDF. Its support must hold the training values.
        - "minmax" scales and clips the values to [-1, 1], without a CDF.
        - None takes the values as they are.

        A CDF is followed by the inverse CDF of the family's weight function.
    normalize : bool, default=False
        Whether to scale the polynomials to unit variance under the family's weight function.
    include_bias : bool, default=False
        Whether the outputs start with a column of ones.
    include_linear : bool, default=False
        Whether to add each numeric column itself as an output, clipped to its training range and
        standardised.
    smoothness : float, default=0.0
        Each polynomial feature is scaled by ``(product of its degrees) ** (-smoothness / 2)``, so
        that a ridge penalises high degrees more.
    divisor : {"linear", "exp"}, callable, None or dict, default=None
        A positive function u by which the column's polynomials, from degree 0, are divided;
        "linear" is u(x) = 1 + x. The column's CDF is weighted to keep the results orthogonal. A
        callable is given arrays, possibly on several threads at once.
    interactions : list of Tensor, Hyperbolic and TotalDegree, default=None
        The products of polynomials of different columns to add. A term that several entries yield
        appears once, under the first of them.
    handle_missing : {"indicator", "zeros", "error"}, default="indicator"
        How to treat a gap (a missing value). With "zeros", the column's features are zero in that
        row. "indicator" does the same, and adds a 0/1 output for each column that had gaps in
        `fit`. "error" raises a ValueError.
    categorical_features : "from_dtype", list of str, int or bool, or None, default="from_dtype"
        The columns to one-hot encode, as names, positions or a mask. "from_dtype" takes a frame's
        categorical and text columns. If a text column looks like an identifier, it keeps only the
        labels that were seen ten times or more.
    category_order : dict, default=None
        Maps a column to all its categories, in order. In interactions, a category is represented by
        its rank in this order. The entry ``...`` stands for all categories that are not listed. By
        default the order is that of the dtype, or else sorted.
    n_quantiles : int, default=1000
        The number of knots of each empirical CDF. No more knots than rows are used.
    subsample : int or None, default=None
        How many rows to draw for fitting the "quantile" and "best_fit" mappings. None uses all
        rows.
    random_state : int, RandomState or None, default=None
        The seed for drawing the subsample, and for the folds in which lookups are cross-fitted.
    order : {"C", "F"}, default="C"
        The memory order of a dense output.
    penalty : float, None or dict, default=1.0
        A column's own outputs are scaled by ``penalty ** -0.5``, so that a ridge penalises them
        that much more. Interactions have a `penalty` of their own. None omits the column's own
        outputs, so that it serves only in interactions and lookups.
    period : dict, default=None
        Maps a column to its period. A numeric column then gets `degree` harmonics in place of
        polynomials, which makes twice as many outputs, orthonormal on the training data. For a
        date, give "day", "week", "month", "year" or a list of these, to add those cycles of local
        time to its trend. Naming a text column, even with an empty list, declares that it holds
        dates in ISO 8601.
    extrapolation : {"constant", "linear"} or dict, default="constant"
        How the features behave beyond the training range. With "constant", they keep their values
        at the nearer end, provided that the mapping clips, as "quantile" and "minmax" do. "linear"
        adds a linear term that extrapolates, and removes the linear component from the column's own
        polynomials, so that this term carries the whole trend. A dict can also give an "empirical"
        column a fraction, such as 0.25. Beyond either end of the range, its features are then their
        means over that fraction of its knots at that end.
    handle_unknown : {"ignore", "warn", "error"}, default="ignore"
        How to treat a category that was not seen in `fit`. "ignore" gives zeros, "warn" gives zeros
        and a warning, and "error" raises a ValueError.
    min_frequency : int or float, default=None
        Labels with fewer rows than this number, or than this fraction of all rows, share one
        output.
    max_categories : int, default=None
        The maximum number of outputs for a column's labels, including the output that the rarest
        labels share.
    derived : dict, default=None
        Maps a name to a derived column, which is a sum of scores of some inputs and is expanded
        like any other column. A derived column is a dict from each input to its scores. For numbers
        these are a pair ``(values, scores)``, which is interpolated linearly. For categories they
        are a dict from label to score. Gaps and unlisted labels score 0. For example,
        ``{"adult": {"age": ([17, 18], [0, 1])}}`` is a step.
    dtype : {numpy.float32, numpy.float64} or None, default=None
        The dtype of the output. None follows the input. In either case the input is mapped in its
        own precision, and each feature is computed in float64 and rounded once.
    sparse_output : bool, default=False
        Whether to return the features as a CSR matrix, of the class that ``OneHotEncoder`` returns.
        The values are the same. The zeros of one-hot outputs are never computed, so time and memory
        do not grow with the number of labels.
    lookups : dict, default=None
        Maps a name to a table. Each table gives one output: the value of the entry that matches a
        row's keys, or 0 if no entry does. A fixed table is a dict of three items.

        - "columns" maps one to four columns or cycles to their keys. Keys are categories,
          ``{"labels": [...]}``; distinct numbers, ``{"values": [...]}``; or the bins around some
          edges, ``{"edges": [...]}``.
        - "entries" has a row for each entry, with the position of its key in each column, or -1
          for a gap.
        - "values" has a number for each entry, or a row of numbers to give several outputs.

        A table without "entries" and "values" learns them from `y`, as ``TargetEncoder`` does. Its
        keys may also be "labels" or "values", for all that the training rows have. It may have two
        more items.

        - "smooth" is the number of rows at which an entry is shrunk by half, by default 10.
        - "loss" is that of a model, by default "squared_error". It is "log_loss" for classes.
    drop : {"first"} or None, default=None
        "first" leaves out the one-hot output of each categorical column's first label, so that the
        others are not collinear with an intercept. A label that `fit` did not see then looks like
        the first, so it gives a warning unless `handle_unknown` is "error".
    linear_penalty : float, None or dict, default=None
        Replaces `penalty` for a column's linear output and its gap indicator, so that a ridge can
        shrink a curve and leave a straight line alone. None follows `penalty`.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns seen in `fit`.
    feature_names_in_ : ndarray of shape (``n_features_in_``,)
        The names of the input columns. Defined only after a fit on a frame whose column names are
        all strings.
    n_output_features_ : int
        The number of outputs.
    degrees_ : ndarray of shape (``n_output_features_``, ``n_features_in_``)
        The degree of each output in each input, or the harmonic for a periodic column. Linear,
        missing, category and lookup outputs count as degree 1.
    kinds_ : ndarray of shape (``n_output_features_``,)
        The kind of each output: "bias", "polynomial", "periodic", "linear", "missing", "category"
        or "lookup".
    categories_ : list
        For each input, the categories that are not pooled, in order, including one that `drop`
        leaves out. The entry is None for an input that is not categorical.
    infrequent_categories_ : list
        For each input, the rare categories that share one output, or None if it has no such
        categories.
    families_ : list
        For each input, the family of its polynomials, such as the "legendre" or "empirical" that
        "auto" chose. The entry is None for a periodic input, for one that had only gaps, and for
        categories that are in no interaction.
    distributions_ : list
        For each input, the given or best-fitting SciPy distribution, or None if its mapping uses no
        distribution.
    lookups_ : dict
        The fixed table of each lookup, with any entries that were learnt. Pass it as `lookups` to
        keep those entries in a later fit.

    Examples
    --------
    >>> from orthofeat import OrthogonalFeatures
    >>> features = OrthogonalFeatures(degree=2).fit([[1], [10], [1000]])
    >>> features.transform([[1], [10], [505]])
    array([[-1.   ,  1.   ],
           [ 0.   , -0.5  ],
           [ 0.5  , -0.125]])
    >>> features.get_feature_names_out().tolist()
    ['P1(x0)', 'P2(x0)']
    """

    n_features_in_: int
    feature_names_in_: NDArray[np.object_]
    _plan: Plan
    # In the copy that `derivative` makes, this is the input in which `transform` differentiates.
    _differentiated: int | None = None
    _refuses_moved_columns = True
    _takes_streams = True

    # The parameters that may vary by column are checked in _columns/specs.py.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "degree": [Interval(Integral, 0, None, closed="left"), dict],
        **dict.fromkeys(["family", "mapping", "divisor", "dtype"], "no_validation"),
        **dict.fromkeys(["penalty", "linear_penalty"], "no_validation"),
        **COLUMN_CONSTRAINTS,
        "normalize": ["boolean"],
        "include_bias": ["boolean"],
        "include_linear": ["boolean"],
        "sparse_output": ["boolean"],
        "smoothness": [Interval(Real, 0, 100, closed="both")],
        "interactions": "no_validation",
        "handle_missing": [StrOptions({"indicator", "zeros", "error"})],
        "category_order": [dict, None],
        "derived": [dict, None],
        "lookups": [dict, None],
        "n_quantiles": [Interval(Integral, 1, None, closed="left")],
        "subsample": [Interval(Integral, 1, None, closed="left"), None],
        "random_state": ["random_state"],
        "order": [StrOptions({"C", "F"})],
        "drop": [StrOptions({"first"}), None],
        "handle_unknown": [StrOptions({"ignore", "warn", "error"})],
        "min_frequency": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            None,
        ],
        "max_categories": [Interval(Integral, 1, None, closed="left"), None],
    }

    def __init__(
        self,
        degree: ByColumn[Integer] = DEFAULT_DEGREE,
        *,
        family: ByColumn[str | Family] = "auto",
        mapping: ByColumn[str | Distribution | None] = "quantile",
        normalize: bool = False,
        include_bias: bool = False,
        include_linear: bool = False,
        smoothness: float = 0.0,
        divisor: ByColumn[str | Callable[[Float64Array], ArrayLike] | None] = None,
        interactions: Interaction | Sequence[Interaction] | None = None,
        handle_missing: str = "indicator",
        categorical_features: CategoricalFeatures = "from_dtype",
        category_order: Mapping[Any, Iterable[object]] | None = None,
        n_quantiles: int = 1000,
        subsample: int | None = None,
        random_state: RandomState = None,
        order: Order = "C",
        penalty: ByColumn[float | None] = 1.0,
        period: Periods | None = None,
        extrapolation: Extrapolation = "constant",
        handle_unknown: str = "ignore",
        min_frequency: float | None = None,
        max_categories: int | None = None,
        derived: Mapping[str, Mapping[Any, Any]] | None = None,
        dtype: DTypeLike | None = None,
        sparse_output: bool = False,
        lookups: Mapping[str, Mapping[str, Any]] | None = None,
        drop: str | None = None,
        linear_penalty: ByColumn[float | None] = None,
    ) -> None:
        self.degree = degree
        self.family = family
        self.mapping = mapping
        self.normalize = normalize
        self.include_bias = include_bias
        self.include_linear = include_linear
        self.smoothness = smoothness
        self.divisor = divisor
        self.interactions = interactions
        self.handle_missing = handle_missing
        self.categorical_features = categorical_features
        self.category_order = category_order
        self.n_quantiles = n_quantiles
        self.subsample = subsample
        self.random_state = random_state
        self.order = order
        self.penalty = penalty
        self.period = period
        self.extrapolation = extrapolation
        self.handle_unknown = handle_unknown
        self.min_frequency = min_frequency
        self.max_categories = max_categories
        self.derived = derived
        self.dtype = dtype
        self.sparse_output = sparse_output
        self.lookups = lookups
        self.drop = drop
        self.linear_penalty = linear_penalty

    def fit(self, X: AnyTable, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Learn each column's mapping and categories.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The training table. It may also be a memmap, a Dask collection, a polars LazyFrame or a
            pyarrow dataset.
        y : array_like or str, default=None
            The target, which only lookups without entries use. If `X` is a LazyFrame or a dataset,
            `y` is the name of a column, which is then not an input.
        sample_weight : array_like of shape (n_samples,) or str, default=None
            The weight of each row. If all weights are whole numbers, they count as repeated rows;
            otherwise only their ratios matter. If `X` is a LazyFrame or a dataset, this is the name
            of a column, which is then not an input.

        Returns
        -------
        self : OrthogonalFeatures
            The fitted transformer.
        """
        self._fit(X, y, sample_weight)
        return self

    @overload
    def fit_transform(self, X: LazyFrameT, y: object = None, **fit_params: Any) -> LazyFrameT: ...
    @overload
    def fit_transform(self, X: TableInParts, y: object = None, **fit_params: Any) -> Any: ...
    @overload
    def fit_transform(
        self, X: TableInMemory, y: object = None, **fit_params: Any
    ) -> FloatArray: ...
    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> Any:
        """Fit to `X`, and return its features.

        A frame in memory is read only once. Lookups that are learnt from `y` are cross-fitted, so
        their outputs differ from those of ``fit(X, y).transform(X)``.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            The training table. It may also be a memmap, a Dask collection, a polars LazyFrame or a
            pyarrow dataset.
        y : array_like or str, default=None
            The target, which only lookups without entries use. If `X` is a LazyFrame or a dataset,
            `y` is the name of a column, which is then not an input.
        **fit_params : dict
            Keyword arguments for `fit`, such as `sample_weight`.

        Returns
        -------
        features : ndarray of shape (n_samples, ``n_output_features_``)
            The features of `X`. They are a CSR matrix with `sparse_output`, a data frame if
            `set_output` asks for one, and lazy if `X` is lazy.
        """
        methods = [getattr(method, "__func__", None) for method in (self.fit, self.transform)]
        is_overridden = methods != [OrthogonalFeatures.fit, OrthogonalFeatures.transform]
        if is_overridden or fit_params.keys() - {"sample_weight"}:
            return self._fit_then_transform(X, y, **fit_params)
        rows, plan = self._fit(X, y, **fit_params, cross_fits=True)
        if rows.whole is not None:
            return self._features_of(rows.whole.X, plan)
        if plan is self._plan:
            return self.transform(X)
        return self._features_of(take_rows(rows, np.arange(rows.n_rows)).X, plan)

    def _fit_then_transform(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        if learnt := learnt_lookups(self.lookups):
            raise ValueError(
                f"lookups[{next(iter(learnt))!r}] is learnt from y, so fit_transform must "
                "cross-fit it. It can do that only for a table in memory, and only with its own "
                "fit and transform. Give these features to OrthogonalRegressor or "
                "OrthogonalClassifier, which take any table, or fit on some rows and transform "
                "others."
            )
        return super()._fit_then_transform(X, *args, **kwargs)

    def _fit(
        self, X: Any, y: Any, sample_weight: Any = None, cross_fits: bool = False
    ) -> tuple[Rows[Table], Plan]:
        """Fit to `X`, and return its encoded rows and their plan, which `fit_transform` uses."""
        learnt = learnt_lookups(self.lookups)
        if learnt and y is None:
            raise ValueError(
                f"lookups[{next(iter(learnt))!r}] has no entries, so OrthogonalFeatures requires y "
                "to be passed, but the target y is None. Pass y to learn them. To keep the entries "
                "of fitted features, call set_params(lookups=features.lookups_)."
            )
        rows = (open_rows if learnt else open_inputs)(as_table_like(X, self), y, sample_weight)
        return fit_to_rows(self, *weigh(rows), cross_fits=cross_fits)

    @overload
    def transform(self, X: QueryT) -> QueryT: ...
    @overload
    def transform(self, X: TableInParts) -> Any: ...
    @overload
    def transform(self, X: TableInMemory) -> FloatArray: ...
    def transform(self, X: Any) -> Any:
        """Return the features of `X`.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            A table with the columns seen in `fit`. It may also be a memmap, a Dask collection, a
            polars LazyFrame, or a pyarrow dataset or ``RecordBatchReader``.

        Returns
        -------
        features : ndarray of shape (n_samples, ``n_output_features_``)
            The features of `X`. They are a CSR matrix with `sparse_output`, and a data frame if
            `set_output` asks for one. Lazy input gives a lazy result: a Dask collection for a Dask
            collection, a LazyFrame for a LazyFrame, and a ``RecordBatchReader`` for a pyarrow
            dataset or reader.
        """
        plan = plan_of(self)
        return self._features_of(read_table(self, plan, X, self.dtype is not None), plan)

    @overload
    def derivative(self, X: QueryT, column: ColumnKey) -> QueryT: ...
    @overload
    def derivative(self, X: TableInParts, column: ColumnKey) -> Any: ...
    @overload
    def derivative(self, X: TableInMemory, column: ColumnKey) -> FloatArray: ...
    def derivative(self, X: Any, column: ColumnKey) -> Any:
        """Return the derivative of every output with respect to one input.

        A category, a gap, a lookup and a clipped value count as constant. At a knot the slope is
        the one to its right, and at the last knot the one to its left. A date's unit is the second.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            A table of any kind that `transform` takes.
        column : str or int
            The name or position of an input that is not categorical.

        Returns
        -------
        derivatives : ndarray of shape (n_samples, ``n_output_features_``)
            The derivatives, in the shape and type of ``transform(X)``.
        """
        plan = plan_of(self)
        index = ColumnIndex(plan.names[: plan.index.n_inputs], hasattr(self, "feature_names_in_"))
        j = index.find_input(column, "derivative")
        if plan.columns[j].labels is not None:
            raise ValueError(f"Column {plan.names[j]!r} is categorical, so it has no derivative.")
        twin = with_plan(self, plan)
        twin._differentiated = j
        return OrthogonalFeatures.transform(twin, X)

    def _output_dtype(self, table: Table) -> DType:
        requested = _requested_dtype(self.dtype)
        return table.dtype if requested is None else requested

    def _features_of(self, table: Table, plan: Plan) -> Any:
        """Return the dense or sparse features of a table that is already encoded."""
        dtype, j = self._output_dtype(table), self._differentiated
        slopes = None if j is None else derivatives_of(plan, j)
        if self.sparse_output:
            self._refuse_frame_output()
            return slopes.sparse(table, dtype) if slopes else sparse_features(plan, table, dtype)
        why = f" at degree {plan.degree}"
        try:
            out = allocate((len(table), plan.size), dtype, output_order(self, self.order), why)
        except MemoryError as error:
            raise MemoryError(f"{error}{sparse_advice(plan, len(table), dtype)}") from None
        (slopes or plan).store(table, out)
        return out

    def _refuse_frame_output(self) -> None:
        """Raise if `set_output` asks for a data frame, which cannot hold sparse output."""
        if (container := output_container(self)) != "default":
            raise ValueError(
                f"{container.capitalize()} output does not support sparse data. Set "
                f"sparse_output=False to get a {container} frame, or call "
                "set_output(transform='default') to get a sparse matrix."
            )

    def transform_into(self, X: TableInMemory, out: Array) -> Array:
        """Write the features of `X` into an existing array.

        All input is checked before anything is written.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            A table in memory, with the columns seen in `fit`.
        out : ndarray or memmap of shape (n_samples, ``n_output_features_``)
            The array to write to. It must be float32 or float64, and may have any strides.

        Returns
        -------
        out : ndarray or memmap of shape (n_samples, ``n_output_features_``)
            The array that was passed in, now holding the features.
        """
        plan = plan_of(self)
        check_labels(self, X, may_refuse=True)
        table = read_table(self, plan, X, any_dtype=True)
        sources = [a for a in (X, *table.arrays) if isinstance(a, np.ndarray)]
        check_out(out, (len(table), plan.size), (FLOAT32, FLOAT64), *sources)
        plan.check(table)
        plan.store(table, np.asarray(out), Destination.IN_USE)
        return out

    def operator(self, X: TableInMemory) -> FeatureOperator:
        """Return the features of `X` as a SciPy ``LinearOperator`` that never stores them.

        Parameters
        ----------
        X : array_like or data frame of shape (n_samples, n_features)
            A table in memory, with the columns seen in `fit`. The operator reads it whenever it is
            used.

        Returns
        -------
        operator : FeatureOperator
            A ``LinearOperator`` of shape (n_samples, ``n_output_features_``) that computes in
            float64. It also has the methods ``gram(sample_weight=None)``, ``row_gram()`` and
            ``blocks()``.
        """
        plan = plan_of(self)
        check_labels(self, X, may_refuse=True)
        table = read_table(self, plan, X)
        plan.check(table)
        return FeatureOperator(FeatureMatrix(plan, table))

    def select(self, mask_or_indices: ArrayLike | slice) -> Self:
        """Return a fitted transformer that computes only the chosen outputs.

        Parameters
        ----------
        mask_or_indices : array_like of bool or int, or slice
            The outputs to keep, as a mask with an entry for each output, as positions in the order
            wanted, or as a slice. An output may be chosen only once.

        Returns
        -------
        selected : OrthogonalFeatures
            A new transformer that takes the same input. Fitting it again restores all outputs.
        """
        plan = plan_of(self)
        return with_plan(
            self, plan.with_terms(plan.terms.take(_output_indices(mask_or_indices, plan.size)))
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return the names of the outputs.

        Parameters
        ----------
        input_features : array_like of str, default=None
            The names of the input columns, which must equal ``feature_names_in_`` if that is
            defined. The default is ``feature_names_in_``, or else "x0", "x1" and so on.

        Returns
        -------
        names : ndarray of shape (``n_output_features_``,)
            Strings such as ``P3(income)`` and ``P2(latitude) P5(longitude)``.
        """
        plan = plan_of(self)
        index = ColumnIndex(input_names(self, input_features), False, plan.index.added)
        return plan.terms.names(plan.columns, index.names)

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        names, plan = self.get_feature_names_out(), plan_of(self)
        if template is None:  # the dtypes of an expression's inputs are not known
            return names, np.dtype(_requested_dtype(self.dtype))
        return names, self._output_dtype(plan.encode(template))

    def _empty_sparse_output(self, template: Any = None) -> Any:
        """Return the sparse result for zero rows, or None if the output is dense.

        Without a `template` of the input or the `dtype` parameter, the result is float64.
        """
        if not self.sparse_output:
            return None
        self._refuse_frame_output()
        plan, dtype = plan_of(self), _requested_dtype(self.dtype)
        if template is not None:
            dtype = self._output_dtype(plan.encode(template))
        return csr_class()((0, plan.size), dtype=dtype)

    def _describe_export(self, n_columns: int) -> Description:
        plan = self._plan
        return Description(plan.export_inputs(), plan.routine, dtype=_requested_dtype(self.dtype))

    @property
    def n_output_features_(self) -> int:
        """The number of outputs."""
        return plan_of(self).size

    @property
    def degrees_(self) -> NDArray[np.integer[Any]]:
        """The degree of each output (row) in each input (column)."""
        plan = plan_of(self)
        return plan.terms.degree_matrix(plan.columns, plan.index)

    @property
    def kinds_(self) -> Array:
        """The kind of each output, such as "polynomial" or "category"."""
        plan = plan_of(self)
        return plan.terms.kind_names(plan.columns)

    @property
    def categories_(self) -> list[list[Any] | None]:
        """The categories of each input that are not pooled; None if it is not categorical."""
        return [copy.copy(column.own_labels) for column in plan_of(self).inputs]

    @property
    def infrequent_categories_(self) -> list[list[Any] | None]:
        """The rare categories of each input that share one output; None if there are none."""
        return [list(column.pooled_labels) or None for column in plan_of(self).inputs]

    @property
    def families_(self) -> list[str | Family | None]:
        """The family of each input's polynomials; None for an input that needs no family."""
        return [column.basis.public_family for column in plan_of(self).inputs]

    @property
    def distributions_(self) -> list[Any]:
        """The SciPy distribution that maps each input; None for an input mapped without one."""
        return [column.basis.scipy_distribution() for column in plan_of(self).inputs]

    @property
    def lookups_(self) -> dict[str, dict[str, Any]]:
        """The table of each lookup, with its entries, in the form that `lookups` takes."""
        plan = plan_of(self)
        return {
            name: write_lookup(column, plan.index, plan.columns)
            for name, column in zip(plan.names, plan.columns, strict=True)
            if isinstance(column, LookupColumn)
        }

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown = object.__new__(type(self))
        shown.__dict__.update(vars(self))
        if isinstance(self.lookups, dict):
            tables = {name: _Abbreviated(table) for name, table in self.lookups.items()}
            shown.__dict__.update(lookups=tables)
        return str(BaseEstimator.__repr__(shown, N_CHAR_MAX))

    def _to_state(self, attributes: State) -> State:
        if "_plan" in attributes:
            attributes["_plan"] = self._plan.to_state()
        return attributes

    def _from_state(self, state: State) -> State:
        if "_plan" in state:
            state["_plan"] = Plan.from_state(state["_plan"])
        return state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.handle_missing != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        with suppress(ValueError):  # `fit` reports an invalid lookup
            tags.target_tags.required = bool(learnt_lookups(self.lookups))
        with suppress(InvalidParameterError):  # `fit` reports an invalid dtype
            if (dtype := _requested_dtype(self.dtype)) is not None:
                tags.transformer_tags.preserves_dtype = [dtype.name]
        return tags


print_like_an_estimator(OrthogonalFeatures)

# The functions below are for the rest of the package. As methods they would look public.

Features = TypeVar("Features", bound=OrthogonalFeatures)


def plan_of(features: OrthogonalFeatures) -> Plan:
    """Return the plan of a fitted transformer, or raise NotFittedError."""
    require_fitted(features, "_plan")
    return features._plan


def with_plan(features: Features, plan: Plan) -> Features:
    """Return a copy of `features` that has `plan` as its fitted state.

    The parameters and any `set_output` setting are copied too.
    """
    duplicate = object.__new__(type(features))
    duplicate.__dict__.update({k: copy.copy(v) for k, v in vars(features).items() if k != "_plan"})
    duplicate._plan = plan
    return duplicate


def fit_to_rows(
    features: OrthogonalFeatures,
    rows: Rows[Raw],
    weighting: Weighting,
    goal: "Goal | None" = None,
    cross_fits: bool = False,
) -> tuple[Rows[Table], Plan]:
    """Fit `features` to rows that are already opened and weighed.

    Lookups without entries are learnt for `goal`, or else for the loss that they name. The results
    are the encoded rows, and the plan for those rows. That is the fitted plan, unless `cross_fits`
    asks for one whose learnt lookups have not seen the row that they are given.
    """
    check_parameters(features)
    _requested_dtype(features.dtype)
    with all_or_nothing(features):
        index = note_columns(features, rows.template)
        if not (learnt := learnt_lookups(features.lookups)):
            table = fit_table(features, rows, weighting, index)
            features._plan = make_plan(features, table)
            return table.rows, features._plan
        from orthofeat._features.learning import Learner, read_goal  # it loads the solvers

        if goal is None:
            rows, goal = read_goal(rows, learnt)
        table = fit_table(features, rows, weighting, index)
        learner = Learner(table, make_plan(features, table), learnt, goal)
        features._plan = make_plan(features, learner.table())
        if not cross_fits:
            return table.rows, features._plan
        table = learner.cross_fitted_table(features.random_state)
        return table.rows, features._plan.with_columns(make_plan(features, table).columns)


def _requested_dtype(dtype: DTypeLike | None) -> DType | None:
    """Validate the `dtype` parameter, and return it as a NumPy dtype or None."""
    if dtype is None:
        return None
    with suppress(TypeError, ValueError, SyntaxError):  # NumPy's errors for an invalid dtype
        if (requested := np.dtype(dtype)) in (FLOAT32, FLOAT64):
            return requested
    raise InvalidParameterError(
        "The 'dtype' parameter of OrthogonalFeatures must be numpy.float32, numpy.float64 or "
        f"None. Got {dtype!r} instead."
    )


def _output_indices(selection: Any, size: int) -> Array:
    """Return the argument of `select` as distinct, non-negative indices below `size`."""
    chosen = np.arange(size)[selection] if isinstance(selection, slice) else np.asarray(selection)
    if chosen.dtype == bool and chosen.shape == (size,):
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise ValueError(
            f"select takes a mask of {size} booleans or a list of output numbers, got an array "
            f"of {chosen.dtype} with shape {chosen.shape}."
        )
    outside = chosen[(chosen >= size) | (chosen < -size)]
    if len(outside):
        raise ValueError(f"select was given output {outside[0]}, but there are {size} outputs.")
    indices: Array = chosen.astype(np.intp) % max(size, 1)
    if len(np.unique(indices)) < len(indices):
        raise ValueError("select was given an output twice; each may appear once.")
    return indices
