"""The public estimator `OrthogonalClassifier`. Its fitting procedure is in `base.py`."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, overload

import numpy as np
from sklearn.base import ClassifierMixin

from orthofeat._core.annotations import (
    Alphas,
    AnyTable,
    CategoricalFeatures,
    CrossValidation,
    Degrees,
    Extrapolation,
    Float64Array,
    InteractionConstraints,
    MonotonicConstraints,
    Offset,
    Periods,
    PerRow,
    QueryT,
    RandomState,
    TableInMemory,
    TableInParts,
)
from orthofeat._core.arrays import FLOAT64, Array, DType
from orthofeat._core.public import public
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.weights import Weighting, weighting_of
from orthofeat._estimator.conventions import require_fitted
from orthofeat._estimator.foreign import StrOptions
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._glm.losses import Loss, SquaredError, log_loss
from orthofeat._glm.targets import Target, class_target, with_class_weights
from orthofeat._models.base import DEFAULT_MAX_ITER, DEFAULT_TOL, OrthogonalModel
from orthofeat._models.offsets import with_checked_offset
from orthofeat._models.scores import accuracy

# A class of zero weight scores this much below the mean of the other classes' scores, which makes
# its probability smaller than the rounding error of 1.
_ZERO_WEIGHT_LOG_ODDS = 40.0


class _OneClass(SquaredError):
    """The loss that replaces the log-loss when one class has all the weight.

    The log-loss then has its minimum at infinity. Squared error on a constant target gives what
    that limit would: coefficients of 0, and a loss of 0.
    """

    name = "log_loss"


def _with_offset_of_classes(have_weight: Array, part: Part[Raw]) -> Part[Raw]:
    """Return the part with the offset of a model of only the classes that have weight."""
    if have_weight.all():
        return part
    count = np.count_nonzero(have_weight)
    if count == 1:
        return part._replace(offset=None)
    offset = part.offset[:, have_weight]
    return part._replace(offset=np.diff(offset) if count == 2 else offset)


def _for_all_classes(coef: Array, have_weight: Array) -> Array:
    """Extend the coefficients of the classes that have weight to all classes.

    The fitted classes keep their probabilities, and the others get a negligible one. `coef` and the
    result have a column for each class, or a single column if there are two classes.
    """
    if have_weight.all():
        return coef
    count = np.count_nonzero(have_weight)
    if count == 2:
        coef = coef * [-0.5, 0.5]
    # The other classes start from the mean score, which never exceeds the largest in any row.
    full = np.repeat(coef.mean(axis=1, keepdims=True), len(have_weight), axis=1)
    full[-1] -= _ZERO_WEIGHT_LOG_ODDS
    full[:, have_weight] = coef
    return np.diff(full) if len(have_weight) == 2 else full


@public
class OrthogonalClassifier(ClassifierMixin, OrthogonalModel):
    """Logistic regression on `OrthogonalFeatures`, without storing the feature matrix.

    The model minimises the summed log-loss, which is multinomial for more than two classes, plus
    ``alpha * ((1 - l1_ratio) / 2 * |w|_2^2 + l1_ratio * |w|_1)`` over the coefficients ``w`` and an
    unpenalised intercept. At ``l1_ratio=0`` it therefore equals ``LogisticRegression(C=1 / alpha)``
    fitted to ``features_.transform(X)``.

    Parameters
    ----------
    features : OrthogonalFeatures or "auto", default="auto"
        The features to fit on. "auto" searches the data for degrees, interactions, lookups and
        their penalties. An `OrthogonalFeatures` is cloned, and the clone is fitted.
    degree : int, list of int or None, default=None
        The highest degree of each column's own polynomials, which replaces the degree of
        `features`. A list gives candidates to compare by cross-validation. None keeps the degrees
        that `features` has or that the search finds.
    alpha : float, list of float or "auto", default="auto"
        The strength of the penalty, or a list of candidates to compare by cross-validation. "auto"
        chooses it from the data: from the search's estimate if `features` is "auto" and `l1_ratio`
        is 0, and otherwise from a grid that is scaled to the data.
    l1_ratio : float, default=0.0
        The fraction of the penalty that is L1, from 0 for a ridge to 1 for the lasso.
    cv : int, splitter or list of index pairs, default=5
        The folds on which candidates for `degree` and `alpha` are compared. An integer gives that
        many shuffled folds, of whole groups if `fit` is given `groups`. With a splitter or index
        pairs, ``features="auto"`` also chooses its terms for the rows that they hold out. The
        columns' mappings are fitted once, on all rows, and each row counts by its weight.
    max_iter : int, default=1000
        The maximum number of iterations in one fit.
    tol : float, default=1e-8
        The solver stops when a step would lower the objective by less than ``tol ** 2`` times the
        loss of a model with no features.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the samples of rows. None is a fixed seed, so a fit is repeatable.
    verbose : bool, default=False
        Whether to show progress bars.
    categorical_features : "from_dtype", list of str, int or bool, or None, default="from_dtype"
        The columns to treat as categorical, by name, by position or as a mask. "from_dtype" takes a
        frame's categorical and text columns. This parameter is only for ``features="auto"``;
        otherwise set it on your `OrthogonalFeatures`.
    period : dict or None, default=None
        A dict from a column to its period: a number, or for a date "day", "week", "month", "year"
        or a list of these. The search finds the daily, weekly, monthly and yearly cycles of any
        date that the dict does not name. This parameter is only for ``features="auto"``.
    extrapolation : {"constant", "linear"} or dict, default="constant"
        Whether a column's effect stays constant beyond its training range or follows a linear
        trend. A dict sets it for each column, and takes the same entries as in
        `OrthogonalFeatures`. This parameter is only for ``features="auto"``.
    monotonic_cst : array_like of int, dict or None, default=None
        For each column, 1 if the probability of the second class may only rise with it, -1 if it
        may only fall, and 0 for no constraint. There must be exactly two classes. A dict takes
        names or positions as keys. For a date, the constraint applies to the trend and not to the
        cycles. Constraints need ``l1_ratio=0``. With your own features, the column must have the
        family "empirical" and be in no interaction.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        The sets of columns, by name or position, that may interact. Columns that are in no set form
        one more set. "pairwise" allows any interaction of two columns, "no_interactions" allows
        none, and None sets no limit.
    class_weight : dict, "balanced" or None, default=None
        A factor for each class, which multiplies the `sample_weight` of its rows. A dict maps
        labels to factors, "balanced" gives every class the same total weight, and None leaves the
        weights as they are.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        All labels in `y`, sorted. A class whose rows all have zero weight gets a probability below
        1e-17, and the other classes are fitted as if those rows were absent.
    features_ : OrthogonalFeatures
        The fitted features, with one output for each coefficient.
    coef_ : ndarray of shape (1, n_output_features) or (n_classes, n_output_features)
        The coefficients of the outputs of `features_`. With two classes there is one row, for the
        log-odds of the second class. With more there is a row for each class.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The constant in the linear predictor, for each row of `coef_`.
    alpha_ : float
        The strength of the penalty in the final fit.
    degree_ : int or dict
        The degree of `features_`: one for all columns, or a dict by column.
    loss_ : str
        The name of the loss, which is "log_loss".
    n_iter_ : int
        The number of iterations that the final fit took.
    cv_results_ : dict
        The training and validation scores of each candidate, under the keys that ``GridSearchCV``
        uses. A score is the negative mean log-loss.
    term_importances_ : dict
        A dict from each model term to the standard deviation of its contribution to the linear
        predictor on the training rows, largest first. A model term is a column, or a set of
        interacting columns such as ``"a:b"``.
    term_names_ : list of str
        The names of the model terms, in the order of the columns of `predict_terms`.
    term_baseline_ : float or ndarray of shape (n_classes,)
        The mean linear predictor of the training rows. With three or more classes there is one for
        each class.
    feature_importances_ : ndarray of shape (n_features,)
        The importance of each input: every term's importance is divided among its columns.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        The names of the columns. It is set only by a fit on a frame whose column names are all
        strings.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from orthofeat import OrthogonalClassifier
    >>> X, y = make_moons(600, noise=0.2, random_state=0)
    >>> OrthogonalClassifier().fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.9
    True
    """

    classes_: Array
    intercept_: Float64Array

    # skl2onnx accepts the options of the converter that this alias names. The alias is needed
    # because skl2onnx passes the option "zipmap" to the classifier of any pipeline.
    alias = "SklearnLinearClassifier"

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OrthogonalModel._parameter_constraints,
        "class_weight": [dict, StrOptions({"balanced"}), None],
    }

    def __init__(
        self,
        features: OrthogonalFeatures | Literal["auto"] = "auto",
        *,
        degree: Degrees = None,
        alpha: Alphas = "auto",
        l1_ratio: float = 0.0,
        cv: CrossValidation = 5,
        max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL,
        random_state: RandomState = None,
        verbose: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        period: Periods | None = None,
        extrapolation: Extrapolation = "constant",
        monotonic_cst: MonotonicConstraints = None,
        interaction_cst: InteractionConstraints = None,
        class_weight: Mapping[Any, float] | str | None = None,
    ) -> None:
        self.features = features
        self.degree = degree
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.categorical_features = categorical_features
        self.period = period
        self.extrapolation = extrapolation
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.class_weight = class_weight

    def _weigh(self, rows: Rows[Raw]) -> tuple[Rows[Raw], Weighting]:
        rows, weighting = super()._weigh(rows)
        if self.class_weight is None:
            return rows, weighting
        rows = with_class_weights(rows, self.class_weight)
        return rows, weighting_of(rows)._replace(are_repeats=False)

    def _read_target(self, rows: Rows[Raw], count: int) -> tuple[Rows[Raw], Target, Sequence[Loss]]:
        rows, target, (self.classes_, self._have_weight) = class_target(rows)
        n_classes = int(self._have_weight.sum())
        if self._has_offset:
            rows = rows.map(partial(with_checked_offset, log_loss(len(self.classes_)).n_outputs))
            rows = rows.map(partial(_with_offset_of_classes, self._have_weight))
        return rows, target, [log_loss(n_classes) if n_classes > 1 else _OneClass()]

    def _keep_coefficients(self, coef: Array) -> None:
        coef = _for_all_classes(coef, self._have_weight)
        del self._have_weight  # The mask is needed only during the fit, and is not pickled.
        self.coef_, self.intercept_ = coef[:-1].T.copy(), coef[-1].copy()

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        require_fitted(self, "coef_")
        if method in ("predict_terms", "predict_gradient"):
            return super()._describe_output(method, template)
        if method == "predict":
            return None, self.classes_.dtype
        is_vector = method == "decision_function" and len(self.classes_) == 2
        return None if is_vector else self.classes_, FLOAT64

    @overload
    def decision_function(self, X: QueryT, offset: Offset = None) -> QueryT: ...
    @overload
    def decision_function(self, X: TableInParts, offset: Offset = None) -> Any: ...
    @overload
    def decision_function(self, X: TableInMemory, offset: Offset = None) -> Float64Array: ...
    def decision_function(self, X: Any, offset: Offset = None) -> Any:
        """Return the linear predictor of each row.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.
        offset : float, array_like of shape (n_samples,) or (n_samples, n_classes), or str,
        default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of the second. With more, a score for each class, whose
            softmax gives the probabilities.
            If `X` is lazy, the result is lazy too.
        """
        eta = self._linear_predictor(X, offset)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    @overload
    def predict(self, X: QueryT, offset: Offset = None) -> QueryT: ...
    @overload
    def predict(self, X: TableInParts, offset: Offset = None) -> Any: ...
    @overload
    def predict(self, X: TableInMemory, offset: Offset = None) -> Array: ...
    def predict(self, X: Any, offset: Offset = None) -> Any:
        """Predict the most probable class of each row.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.
        offset : float, array_like of shape (n_samples,) or (n_samples, n_classes), or str,
        default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            A label from `classes_` for each row. If `X` is lazy, the result is lazy too.
        """
        eta = self._linear_predictor(X, offset)
        codes = np.where(eta[:, 0] > 0, 1, 0) if eta.shape[1] == 1 else eta.argmax(axis=1)
        return self.classes_.take(codes)

    @overload
    def predict_proba(self, X: QueryT, offset: Offset = None) -> QueryT: ...
    @overload
    def predict_proba(self, X: TableInParts, offset: Offset = None) -> Any: ...
    @overload
    def predict_proba(self, X: TableInMemory, offset: Offset = None) -> Float64Array: ...
    def predict_proba(self, X: Any, offset: Offset = None) -> Any:
        """Return the probability of each class in each row.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.
        offset : float, array_like of shape (n_samples,) or (n_samples, n_classes), or str,
        default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            The probabilities, with the classes in the order of `classes_`.
            If `X` is lazy, the result is lazy too.
        """
        eta = self._linear_predictor(X, offset)
        return log_loss(len(self.classes_)).probabilities(eta)

    @overload
    def predict_log_proba(self, X: QueryT, offset: Offset = None) -> QueryT: ...
    @overload
    def predict_log_proba(self, X: TableInParts, offset: Offset = None) -> Any: ...
    @overload
    def predict_log_proba(self, X: TableInMemory, offset: Offset = None) -> Float64Array: ...
    def predict_log_proba(self, X: Any, offset: Offset = None) -> Any:
        """Return the logarithm of the probability of each class in each row.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.
        offset : float, array_like of shape (n_samples,) or (n_samples, n_classes), or str,
        default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The natural logarithms of `predict_proba`, which stay accurate however small the
            probabilities are. If `X` is lazy, the result is lazy too.
        """
        eta = self._linear_predictor(X, offset)
        return log_loss(len(self.classes_)).log_probabilities(eta)

    def score(
        self, X: AnyTable, y: PerRow, sample_weight: PerRow | None = None, offset: Offset = None
    ) -> float:
        """Return the accuracy of the predictions for `X`.

        Parameters
        ----------
        X : array_like, data frame, Dask collection, polars LazyFrame or pyarrow dataset
            The rows, with the columns that `fit` saw.
        y : array_like of shape (n_samples,) or str
            The true target. For a LazyFrame or a dataset, it is the name of a column of `X`.
        sample_weight : array_like of shape (n_samples,) or str, default=None
            The weight of each row. For a LazyFrame or a dataset, it is the name of a column of `X`.
        offset : float, array_like of shape (n_samples,) or (n_samples, n_classes), or str,
        default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        score : float
            The weighted fraction of rows whose class is predicted correctly.
        """
        return accuracy(self, X, y, sample_weight, offset)
