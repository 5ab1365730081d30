"""OrthogonalFeatures: scikit-learn's conventions around a `Plan`."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from typing import Any, ClassVar, Self, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from orthofeat._basis.families import Family
from orthofeat._columns.specs import DEFAULT_DEGREE
from orthofeat._core.annotations import (
    AnyTable,
    ByColumn,
    CategoricalFeatures,
    Distribution,
    Extrapolation,
    Float64Array,
    FloatArray,
    LazyFrameT,
    Periods,
    PerRow,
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
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.sources import open_inputs, require_at_hand
from orthofeat._data.table import Table
from orthofeat._data.weights import Weighting, weigh
from orthofeat._estimator.column_labels import check_labels
from orthofeat._estimator.conventions import (
    all_or_nothing,
    check_parameters,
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
from orthofeat._features.fitting import fit_table, make_plan
from orthofeat._features.interactions import Interaction
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.plan import Plan
from orthofeat._features.sparse import csr_class, sparse_advice, sparse_features
from orthofeat._onnx.description import Description
from orthofeat._onnx.hooks import Exportable

# Of the parameters that the models pass on to their automatic features.
COLUMN_CONSTRAINTS: dict[str, Any] = {
    "categorical_features": ["array-like", StrOptions({"from_dtype"}), None],
    "period": [dict, None],
    "extrapolation": [StrOptions({"constant", "linear"}), dict],
}


def read_table(estimator: Any, plan: Plan, X: Any, any_dtype: bool = False) -> Table:
    """Check that `X` has the columns that `estimator` was fitted on, and encode it.

    With `any_dtype`, the table may claim float64 features where they would be float32.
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
        require_at_hand(X)
        X = as_table_like(X, estimator)
        validate_data(estimator, X, reset=False, skip_check_array=True)
    if X.shape[1] != plan.index.n_inputs:
        raise ValueError(f"X has {X.shape[1]} features, but the fit had {plan.index.n_inputs}.")
    return plan.encode(X)


class _Abbreviated:
    """Stands for a lookup's table in a repr."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def __repr__(self) -> str:
        try:
            return f"<{len(self._table['values']):,} entries>"
        except (KeyError, TypeError, IndexError):  # `fit` will say what is wrong with it
            return repr(self._table)


@public
class OrthogonalFeatures(
    VersionedPickle, Exportable, LazyTransformer, TransformerMixin, BaseEstimator
):
    """Polynomial features of a raw table, uncorrelated within each column at any degree.

    Each column goes through its own CDF, which makes it uniform, and is expanded in
    Legendre polynomials. The outputs are the bias, each column's own, and then the
    interactions. Unless `dtype` is given, float32 input gives float32 output.

    `degree`, `family`, `mapping`, `divisor`, `penalty` and `extrapolation` also take a dict.
    A string key is a column name, an integer key a position, a pair such as
    ``("time", "day")`` a cycle of a date, and the key None covers all other columns, which
    otherwise get the default. Dates, times and durations are numbers of seconds.

    Parameters
    ----------
    degree : int or dict, default=8
        The highest degree of a column's own polynomials.
    family : str, Jacobi, Gegenbauer, GeneralizedLaguerre or dict, default="legendre"
        Any family of `orthovander`, or "empirical": polynomials orthonormal on the column's
        own distribution, ties included, up to its distinct values less one.
    mapping : str, frozen scipy.stats distribution, None or dict, default="quantile"
        A CDF, which is then carried to the family's weight: "quantile" is the empirical one,
        and "best_fit" that of the best of several distributions. Or no CDF: "minmax" scales
        and clips to [-1, 1], and None takes values as they are.
    normalize : bool, default=False
        Scale the polynomials to unit variance under the family's weight.
    include_bias : bool, default=False
        Start with one column of ones.
    include_linear : bool, default=False
        Add each numeric column, clipped to its training range and standardised.
    smoothness : float, default=0.0
        Scale a polynomial feature by (product of its degrees) ** (-smoothness / 2), so that
        a ridge penalises high degrees more.
    divisor : {"linear", "exp"}, callable, None or dict, default=None
        A positive function u; "linear" is 1 + x. The column's polynomials, from degree 0,
        are divided by u(x), and its CDF is weighted to keep them orthogonal. A callable is
        given arrays, possibly on several threads at once.
    interactions : list of Tensor, Hyperbolic and TotalDegree, default=None
        Products across columns. A term appears once, under the first entry that yields it.
    handle_missing : {"indicator", "zeros", "error"}, default="indicator"
        A gap gives zeros. "indicator" adds a 0/1 output for each column with gaps in `fit`.
    categorical_features : "from_dtype", list of str, int or bool, or None
        The columns to one-hot encode. The default, "from_dtype", takes a frame's categorical
        and text columns. Of text that looks like an identifier it keeps the labels seen ten
        times or more.
    category_order : dict, default=None
        From a column to all its categories, in order. In interactions a category stands for
        its rank. ``...`` stands for all that are not listed. The default order is the
        dtype's, or else sorted.
    n_quantiles : int, default=1000
        The knots of each empirical CDF; at most the number of rows are used.
    subsample : int or None, default=None
        How many rows to draw for "quantile" and "best_fit". None uses all.
    random_state : int, RandomState or None, default=None
        Seeds the subsample.
    order : {"C", "F"}, default="C"
        The memory order of a dense output.
    penalty : float, None or dict, default=1.0
        Scale a column's own outputs by ``penalty ** -0.5``, as interactions scale theirs.
        None leaves them out, so that the column serves only in interactions and lookups.
    period : dict, default=None
        From a column to its period. A number gets `degree` harmonics in place of
        polynomials: twice as many outputs, orthonormal on the training data. For a date,
        "day", "week", "month", "year" or a list of these adds such cycles of local time to its
        trend. Naming a text column, even with an empty list, declares it a date in ISO 8601.
    extrapolation : {"constant", "linear"} or dict, default="constant"
        "linear" adds a linear term that runs on beyond the training range, and takes its
        share out of the column's own polynomials, so that it carries the whole trend.
        A dict can also give an "empirical" column a share, such as 0.25. Beyond either end of the
        training range, its features are then their means over that share of its knots.
    handle_unknown : {"ignore", "warn", "error"}, default="ignore"
        An unseen category gives zeros, with or without a warning; or an error.
    min_frequency : int or float, default=None
        Labels with fewer rows, or less than this share of them, share one output.
    max_categories : int, default=None
        The most outputs for a column's labels, counting the one that the rarest share.
    derived : dict, default=None
        Further columns by name, each the sum of scores of some inputs, and expanded like any
        column. Its entry is a dict from an input to a pair ``(values, scores)``, between
        which the score is straight; or for categories to a dict from label to score. Gaps
        and other labels score 0. So ``{"adult": {"age": ([17, 18], [0, 1])}}`` is a step.
    dtype : {numpy.float32, numpy.float64} or None, default=None
        The type of the output. The input is still mapped in its own precision, and each
        feature is computed in float64 and rounded once. None follows the input.
    sparse_output : bool, default=False
        Return the same values as CSR, in the class that ``OneHotEncoder`` gives. The zeros of
        one-hot outputs are never made, so time and memory do not grow with the labels.
    lookups : dict, default=None
        Fixed tables by name. Each gives one output: the value of the entry that a row's keys
        name, or 0 if there is none. A table is a dict of three items. "columns" is a dict from
        one to four columns or cycles to their keys: ``{"labels": [...]}``, the distinct numbers
        ``{"values": [...]}``, or the bins around ``{"edges": [...]}``. "entries" has a row for
        each entry, with the position of its key in each column, or -1 for a gap. "values" has a
        number for each entry, or a row of numbers for several outputs.

    Attributes
    ----------
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after a fit on a frame whose column names are all strings.
    n_output_features_ : int
    degrees_ : ndarray of shape (n_output_features_, n_features_in_)
        The degree of each factor, or its harmonic. Linear, missing, category and lookup
        outputs count as degree 1.
    kinds_ : ndarray of str
        For each output: "bias", "polynomial", "periodic", "linear", "missing", "category" or
        "lookup".
    categories_ : list
        For each column, the categories that have outputs of their own, in order; or None.
    infrequent_categories_ : list
        For each column, the categories that share an output, or None.
    distributions_ : list
        For each column, the given or best-fitting SciPy distribution, or None.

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
    _refuses_moved_columns = True
    _takes_streams = True

    # Those that may vary by column are checked in _columns/specs.py.
    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "degree": [Interval(Integral, 0, None, closed="left"), dict],
        **dict.fromkeys(["family", "mapping", "divisor", "penalty", "dtype"], "no_validation"),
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
        degree: ByColumn[int] = DEFAULT_DEGREE,
        *,
        family: ByColumn[str | Family] = "legendre",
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

    def fit(self, X: AnyTable, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Learn each column's mapping and categories.

        Parameters
        ----------
        X : array, memmap, data frame, Dask collection, polars LazyFrame or pyarrow dataset
            For the last two, `y` and `sample_weight` are names of columns, which are no inputs.
        y : ignored
        sample_weight : array_like of shape (n_samples,) or str, default=None
            Whole weights count as repeated rows. Of others, only the ratios matter.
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
        """Fit to `X`, then transform it. A frame is read only once."""
        methods = [getattr(method, "__func__", None) for method in (self.fit, self.transform)]
        is_replaced = methods != [OrthogonalFeatures.fit, OrthogonalFeatures.transform]
        if is_replaced or fit_params.keys() - {"sample_weight"}:
            return self.fit(X, y, **fit_params).transform(X)
        whole = self._fit(X, y, **fit_params).whole
        return self.transform(X) if whole is None else self._features_of(whole.X)

    def _fit(self, X: Any, y: Any, sample_weight: Any = None) -> Rows[Table]:
        return fit_to_rows(self, *weigh(open_inputs(as_table_like(X, self), y, sample_weight)))

    @overload
    def transform(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def transform(self, X: TableInParts) -> Any: ...
    @overload
    def transform(self, X: TableInMemory) -> FloatArray: ...
    def transform(self, X: Any) -> Any:
        """Return the features of `X`; lazily, if `X` is lazy."""
        return self._features_of(read_table(self, plan_of(self), X, self.dtype is not None))

    def _output_dtype(self, table: Table) -> DType:
        asked = _asked_dtype(self.dtype)
        return table.dtype if asked is None else asked

    def _features_of(self, table: Table) -> Any:
        plan, dtype = self._plan, self._output_dtype(table)
        if self.sparse_output:
            self._refuse_frame_output()
            return sparse_features(plan, table, dtype)
        why = f" at degree {plan.degree}"
        try:
            out = allocate((len(table), plan.size), dtype, output_order(self, self.order), why)
        except MemoryError as error:
            raise MemoryError(f"{error}{sparse_advice(plan, len(table), dtype)}") from None
        plan.store(table, out)
        return out

    def _refuse_frame_output(self) -> None:
        if (container := output_container(self)) != "default":
            raise ValueError(
                f"{container.capitalize()} output does not support sparse data. Set "
                f"sparse_output=False to get a {container} frame, or call "
                "set_output(transform='default') to get a sparse matrix."
            )

    def transform_into(self, X: TableInMemory, out: Array) -> Array:
        """Write the features of `X` to `out`, and return it.

        `out` is an array or memmap of float32 or float64, with the shape of ``transform(X)``
        and any strides. All input is checked before anything is written.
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
        """Return the features of `X` as a ``LinearOperator`` that never stores them.

        It computes in float64, and reads `X` whenever it is used. It also has
        ``gram(sample_weight=None)``, ``row_gram()`` and ``blocks()``.
        """
        plan = plan_of(self)
        check_labels(self, X, may_refuse=True)
        table = read_table(self, plan, X)
        plan.check(table)
        return FeatureOperator(FeatureMatrix(plan, table))

    def select(self, mask_or_indices: ArrayLike | slice) -> Self:
        """Return a fitted transformer that computes only these outputs, in this order.

        It takes the same input. Fitting it again brings back all outputs.
        """
        plan = plan_of(self)
        return with_plan(
            self, plan.with_terms(plan.terms.take(_output_indices(mask_or_indices, plan.size)))
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return names such as ``P3(income)`` and ``P2(latitude) P5(longitude)``."""
        plan = plan_of(self)
        index = ColumnIndex(input_names(self, input_features), False, plan.index.added)
        return plan.terms.names(plan.columns, index.names)

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        return self.get_feature_names_out(), self._output_dtype(plan_of(self).encode(template))

    def _empty_sparse_output(self, template: Any = None) -> Any:
        """Without a `template` of the input or a `dtype`, it is declared as float64."""
        if not self.sparse_output:
            return None
        self._refuse_frame_output()
        plan, dtype = plan_of(self), _asked_dtype(self.dtype)
        if template is not None:
            dtype = self._output_dtype(plan.encode(template))
        return csr_class()((0, plan.size), dtype=dtype)

    def _describe_export(self, n_columns: int) -> Description:
        plan = self._plan
        return Description(plan.export_inputs(), plan.routine, dtype=_asked_dtype(self.dtype))

    @property
    def n_output_features_(self) -> int:
        return plan_of(self).size

    @property
    def degrees_(self) -> NDArray[np.integer[Any]]:
        plan = plan_of(self)
        return plan.terms.degree_matrix(plan.columns, plan.index)

    @property
    def kinds_(self) -> Array:
        plan = plan_of(self)
        return plan.terms.kind_names(plan.columns)

    @property
    def categories_(self) -> list[list[Any] | None]:
        return [copy.copy(column.own_labels) for column in plan_of(self).inputs]

    @property
    def infrequent_categories_(self) -> list[list[Any] | None]:
        return [list(column.pooled_labels) or None for column in plan_of(self).inputs]

    @property
    def distributions_(self) -> list[Any]:
        return [column.basis.scipy_distribution() for column in plan_of(self).inputs]

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        shown = object.__new__(type(self))
        shown.__dict__.update(vars(self))
        if isinstance(self.lookups, dict):
            tables = {name: _Abbreviated(table) for name, table in self.lookups.items()}
            vars(shown)["lookups"] = tables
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
        with suppress(InvalidParameterError):  # `fit` reports it
            if (dtype := _asked_dtype(self.dtype)) is not None:
                tags.transformer_tags.preserves_dtype = [dtype.name]
        return tags


print_like_an_estimator(OrthogonalFeatures)

# The package's own ways in. As methods they would look public.

Features = TypeVar("Features", bound=OrthogonalFeatures)


def plan_of(features: OrthogonalFeatures) -> Plan:
    require_fitted(features, "_plan")
    return features._plan


def with_plan(features: Features, plan: Plan) -> Features:
    """A twin with copies of the parameters and any output setting, fitted as `plan`."""
    twin = object.__new__(type(features))
    twin.__dict__.update({k: copy.copy(v) for k, v in vars(features).items() if k != "_plan"})
    twin._plan = plan
    return twin


def fit_to_rows(features: OrthogonalFeatures, rows: Rows[Raw], weighting: Weighting) -> Rows[Table]:
    """Fit, and return the rows as the features read them."""
    check_parameters(features)
    _asked_dtype(features.dtype)
    with all_or_nothing(features):
        table = fit_table(features, rows, weighting, note_columns(features, rows.template))
        features._plan = make_plan(features, table)
    return table.rows


def _asked_dtype(dtype: DTypeLike | None) -> DType | None:
    """The `dtype` parameter, checked."""
    if dtype is None:
        return None
    with suppress(TypeError, ValueError, SyntaxError):  # what NumPy raises for no dtype at all
        if (asked := np.dtype(dtype)) in (FLOAT32, FLOAT64):
            return asked
    raise InvalidParameterError(
        "The 'dtype' parameter of OrthogonalFeatures must be numpy.float32, numpy.float64 or "
        f"None. Got {dtype!r} instead."
    )


def _output_indices(selection: Any, size: int) -> Array:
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
