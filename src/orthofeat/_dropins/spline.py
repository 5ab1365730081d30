"""A drop-in for scikit-learn's `SplineTransformer` that computes its features in the kernel."""

from functools import cache, partial
from typing import Any, Self, overload
from weakref import WeakKeyDictionary

import numpy as np
from scipy.interpolate import BSpline
from sklearn import get_config, preprocessing
from sklearn.utils.validation import validate_data

from orthofeat._core.annotations import (
    DaskCollection,
    DropInTable,
    FloatArray,
    PerRow,
    SparseMatrix,
    TableInMemory,
)
from orthofeat._core.arrays import (
    Array,
    DType,
    allocate,
    is_kernel_ready,
    is_numeric_matrix,
    result_dtype,
)
from orthofeat._core.public import public
from orthofeat._data.rows import MemoryRows, Part, Raw, Rows
from orthofeat._data.sources import is_in_parts, open_rows
from orthofeat._data.weights import weigh
from orthofeat._dropins.in_parts import as_checked_table, as_table
from orthofeat._dropins.sparse_input import in_configured_class
from orthofeat._dropins.spline_fit import extended_knots, summarise
from orthofeat._dropins.spline_program import SplineProgram, between_ties, evaluate_by_scipy
from orthofeat._estimator.conventions import (
    all_or_nothing,
    input_names,
    needs_no_validation,
    output_order,
    require_fitted,
)
from orthofeat._estimator.lazy import LazyTransformer
from orthofeat._estimator.migrations import State
from orthofeat._estimator.pickles import VersionedPickle
from orthofeat._kernels import MAX_SPLINE_DEGREE, SAW_NAN
from orthofeat._onnx.description import Description, InputDescription
from orthofeat._onnx.hooks import Exportable

# A table in memory with fewer rows than this is fitted by scikit-learn, which is as quick there.
_FEWEST_ROWS = 20_000
# From 1.10 on, scikit-learn marks the constant columns in this attribute, and gives them zeros.
_CONSTANT_MASK = "_unique_knot_mask"
_TAKES_MISSING = "handle_missing" in preprocessing.SplineTransformer().get_params()

# A cache from each estimator to the numbers that its program was made from, and the program. It
# lives outside the estimators, because `transform` must not change them.
_programs: WeakKeyDictionary[object, tuple[object, SplineProgram | None]] = WeakKeyDictionary()


@cache
def _periodic_example() -> Any:
    """Return a fit that shows what the installed scikit-learn expects of a fitted transformer."""
    return preprocessing.SplineTransformer(extrapolation="periodic").fit([[0], [1]])


@public
class SplineTransformer(
    VersionedPickle, Exportable, LazyTransformer, preprocessing.SplineTransformer
):
    """Expand each column in a basis of B-splines.

    A drop-in for ``sklearn.preprocessing.SplineTransformer``, and a subclass of it.

    Parameters
    ----------
    n_knots : int, default=5
        The number of knots from one end of a column to the other. It is ignored if `knots` is an
        array.
    degree : int, default=3
        The degree of the polynomial pieces.
    knots : {"uniform", "quantile"} or array_like of shape (n_knots, n_features), default="uniform"
        Where the knots lie: evenly spaced over each column's range, at evenly spaced quantiles, or
        at the given positions.
    extrapolation : {"error", "constant", "linear", "continue", "periodic"}, default="constant"
        What happens beyond the outermost knots. "error" raises a ValueError, "constant" holds each
        spline at its value at the end, "linear" follows its tangent there, "continue" extends the
        outermost polynomial piece, and "periodic" repeats the splines, with the distance between
        those knots as the period.
    include_bias : bool, default=True
        Whether to keep all of a column's splines, which add up to 1. False drops the last one.
    order : {"C", "F"}, default="C"
        The memory order of dense output.
    handle_missing : {"error", "zeros"}, default="error"
        Whether NaN raises an error or gives zeros for all of its column's splines. This parameter
        needs scikit-learn 1.8 or later.
    sparse_output : bool, default=False
        Whether to return the features in CSR format.

    Attributes
    ----------
    bsplines_ : list of scipy.interpolate.BSpline
        The spline basis of each column.
    n_features_out_ : int
        The number of outputs, over all columns.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        The names of the columns. It is set only by a fit on a frame whose column names are all
        strings.

    Examples
    --------
    >>> from orthofeat import SplineTransformer
    >>> SplineTransformer(n_knots=3, degree=1).fit_transform([[0], [1], [4]])
    array([[1. , 0. , 0. ],
           [0.5, 0.5, 0. ],
           [0. , 0. , 1. ]])
    """

    def fit(self, X: DropInTable, y: object = None, sample_weight: PerRow | None = None) -> Self:
        """Place the knots of each column.

        Parameters
        ----------
        X : array_like or Dask collection of shape (n_samples, n_features)
            The training table.
        y : None
            Ignored. It is accepted so that the transformer can be a step of a pipeline.
        sample_weight : array_like of shape (n_samples,), default=None
            The weight of each row in the quantiles, for ``knots="quantile"``. Rows of zero weight
            do not count towards a column's range.

        Returns
        -------
        self : object
            The fitted transformer.
        """
        with all_or_nothing(self):
            self.__dict__.pop(_CONSTANT_MASK, None)
            if is_in_parts(X):
                rows, _ = weigh(open_rows(X, None, sample_weight, keep_masks=True))
                self._fit_rows(rows.convert(partial(as_checked_table, type(self).__name__)))
            elif sample_weight is not None or not self._fit_long_table(X):
                super().fit(X, y, sample_weight)
            # An empty column has NaN for quantiles, on which SciPy crashes. It gets the knots that
            # ``knots="uniform"`` gives it.
            for spline in self.bsplines_:
                if np.isnan(spline.t).all():
                    spline.t[:] = 0
            if hasattr(self, _CONSTANT_MASK):
                self._unique_knot_mask = np.array([s.t[0] == s.t[-1] for s in self.bsplines_])
        return self

    def _fit_long_table(self, X: Any) -> bool:
        """Try to fit a long table in memory. Return False if scikit-learn's fit must be used."""
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if len(shape) != 2 or shape[0] < _FEWEST_ROWS or not isinstance(self.knots, str):
            return False
        values = validate_data(self, X, ensure_all_finite=False)
        if not is_kernel_ready(values):
            return False
        try:
            self._fit_rows(MemoryRows(Part(as_table(values)), len(values), X))
        except ValueError:  # scikit-learn words the error in its own way, and may accept infinity.
            return False
        return True

    def _fit_rows(self, rows: Rows[Any]) -> None:
        """Fit to rows that may be in parts.

        scikit-learn's fit is run on the columns' extremes, which decide everything except quantile
        knots. Those knots are computed here, and replace the ones that scikit-learn placed.
        """
        self._validate_params()
        has_quantiles = isinstance(self.knots, str) and self.knots == "quantile"
        extremes, knots = summarise(rows, int(self.n_knots) if has_quantiles else 0)
        super().fit(extremes)
        if has_quantiles:
            extended = extended_knots(knots, self.degree, self.extrapolation == "periodic")
            self.bsplines_: list[Any] = [
                BSpline.construct_fast(column, spline.c, spline.k, spline.extrapolate)
                for column, spline in zip(extended.T.copy(), self.bsplines_, strict=True)
            ]
        validate_data(self, rows.template, skip_check_array=True)

    @overload
    def transform(self, X: SparseMatrix | DaskCollection) -> Any: ...
    @overload
    def transform(self, X: TableInMemory) -> FloatArray: ...
    def transform(self, X: Any) -> Any:
        """Evaluate the splines of each column.

        Parameters
        ----------
        X : array_like or Dask collection of shape (n_samples, n_features)
            The rows to transform, with the columns that `fit` saw.

        Returns
        -------
        features : ndarray or sparse matrix of shape (n_samples, n_output_features)
            The splines of the first column, then those of the second, and so on. If `X` is a Dask
            collection, the result is lazy.
        """
        require_fitted(self, "bsplines_")
        program = self._program()
        if get_config()["array_api_dispatch"] and hasattr(X, "device") and not is_numeric_matrix(X):
            return super().transform(X)
        if program is None:
            return self._transform_by_scipy(X)
        values = X
        if not needs_no_validation(self, X):
            values = validate_data(self, X, reset=False, ensure_all_finite=False)
        if values.dtype.char == "g":
            return self._transform_by_scipy(X)

        if self.sparse_output:
            result, status = program.sparse_features(values)
            result = in_configured_class(result, stacks_array=True)
        else:
            # scikit-learn drops the last splines by fancy indexing, which gives F order.
            order = output_order(self, self.order) if self.include_bias else "F"
            shape = len(values), program.dense.n_outputs
            result = allocate(shape, result_dtype(values.dtype), order, " of splines")
            status = program.dense.store((values,), result)
            if values.dtype == np.float16:
                result = result.astype(np.float16)
        # If the kernel met a bad value, scikit-learn transforms X again. It raises its own errors,
        # and gives its own values and warnings for infinity.
        return self._transform_by_scipy(X) if status & ~self._harmless_status else result

    def _transform_by_scipy(self, X: Any) -> Any:
        """Return scikit-learn's result, corrected in the columns whose end knots are tied."""
        result = super().transform.__wrapped__(self, X)  # without the frame of `set_output`
        tied = [j for j, s in enumerate(self.bsplines_) if len(between_ties(s)[1].t) < len(s.t)]
        if not tied:
            return result
        values = validate_data(self, X, reset=False, dtype=np.float64, ensure_all_finite=False)
        width = result.shape[1] // len(self.bsplines_)
        corrected = result.tolil() if self.sparse_output else result
        for j in tied:
            splines = evaluate_by_scipy(self.bsplines_[j], self.extrapolation, values[:, j])
            corrected[:, j * width : (j + 1) * width] = splines[:, :width]
        return corrected.tocsr() if self.sparse_output else corrected

    @property
    def _harmless_status(self) -> int:
        """The kernel's status bits that signal no error: NaN, if gaps give zeros."""
        return SAW_NAN if getattr(self, "handle_missing", "error") == "zeros" else 0

    def _program(self) -> SplineProgram | None:
        """Return the program for the current `bsplines_`, or None if the kernel cannot run them."""
        splines = self.bsplines_
        zeroed = np.flatnonzero(vars(self).get(_CONSTANT_MASK, ())).tolist()
        options = self.extrapolation, bool(self.include_bias), zeroed
        matrices = {id(c): c for c in (spline.c for spline in splines)}  # Columns may share one.
        source = (
            options,
            [(spline.t.tobytes(), spline.k, spline.extrapolate) for spline in splines],
            [(c.shape, c.tobytes()) for c in matrices.values()],
        )
        if self not in _programs or _programs[self][0] != source:
            is_plain = len(splines) == self.n_features_in_ and splines[0].k == self.degree
            suits = is_plain and SplineProgram.suits(splines, self.extrapolation)
            _programs[self] = source, SplineProgram(splines, *options) if suits else None
        return _programs[self][1]

    def _describe_output(self, method: str, template: Raw) -> tuple[Array | None, DType]:
        return self.get_feature_names_out(), as_table(np.asarray(template)).dtype

    def _describe_export(self, n_columns: int) -> Description:
        program = self._program()
        if program is None:
            raise ValueError(
                f"ONNX needs the splines as fit made them, of degree {MAX_SPLINE_DEGREE} at most "
                "and with finite knots."
            )
        inputs = InputDescription.of_numbers(
            input_names(self), refuses_gaps=not self._harmless_status
        )
        if self.extrapolation == "error":
            inputs = inputs._replace(ranges=[(s.t[s.k], s.t[-s.k - 1]) for s in self.bsplines_])
        return Description(inputs, program.dense)

    def _to_state(self, attributes: State) -> State:
        """Replace the splines by their numbers, since SciPy's do not unpickle across versions."""
        if splines := attributes.get("bsplines_"):
            shared = np.asarray(splines[0].c)
            attributes["bsplines_"] = [
                (s.t, shared if np.array_equal(s.c, shared) else s.c, s.k, s.extrapolate)
                for s in splines
            ]
        return attributes

    def _from_state(self, state: State) -> State:
        if "bsplines_" in state:
            state["bsplines_"] = [BSpline.construct_fast(*each) for each in state["bsplines_"]]
            for spline in state["bsplines_"]:
                if spline.extrapolate and state["extrapolation"] == "periodic":
                    spline.extrapolate = _periodic_example().bsplines_[0].extrapolate
            if hasattr(_periodic_example(), _CONSTANT_MASK):
                state.setdefault(_CONSTANT_MASK, np.zeros(len(state["bsplines_"]), bool))
        # An estimator that was pickled before scikit-learn had `handle_missing` refused NaN.
        return {"handle_missing": "error", **state} if _TAKES_MISSING else state
