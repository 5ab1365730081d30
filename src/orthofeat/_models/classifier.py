"""OrthogonalClassifier."""

from collections.abc import Mapping, Sequence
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
    LazyFrameT,
    MonotonicConstraints,
    Periods,
    PerRow,
    RandomState,
    TableInMemory,
    TableInParts,
)
from orthofeat._core.arrays import FLOAT64, Array, DType
from orthofeat._core.public import public
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.weights import Weighting, weighting_of
from orthofeat._estimator.conventions import require_fitted
from orthofeat._estimator.foreign import StrOptions
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._glm.losses import Loss, SquaredError, log_loss
from orthofeat._glm.targets import Target, class_target, with_class_weights
from orthofeat._models.base import DEFAULT_MAX_ITER, DEFAULT_TOL, OrthogonalModel
from orthofeat._models.scores import accuracy

# The log-odds against a class of zero weight. Its probability is then below the rounding of 1.
_NEVER = 40.0


class _OneClass(SquaredError):
    """Stands in where one class has all the weight, and the log-loss has its minimum at infinity.

    The constant target gives what that limit would: no weights, and a loss of 0.
    """

    name = "log_loss"


def _for_all_classes(coef: Array, have_weight: Array) -> Array:
    """From the coefficients of the classes that have weight, whose probabilities do not change."""
    if have_weight.all():
        return coef
    count = np.count_nonzero(have_weight)
    if count == 2:
        coef = coef * [-0.5, 0.5]
    # The mean of the scores never exceeds the largest, whatever the row.
    full = np.repeat(coef.mean(axis=1, keepdims=True), len(have_weight), axis=1)
    full[-1] -= _NEVER
    full[:, have_weight] = coef
    return np.diff(full) if len(have_weight) == 2 else full


@public
class OrthogonalClassifier(ClassifierMixin, OrthogonalModel):
    """Logistic regression on `OrthogonalFeatures`, without storing the feature matrix.

    It minimises the summed log-loss, multinomial for more than two classes, plus
    ``alpha * ((1 - l1_ratio) / 2 * |w|_2^2 + l1_ratio * |w|_1)``, with a free intercept. So
    it equals ``LogisticRegression(C=1 / alpha)`` on ``features_.transform(X)``.

    Parameters
    ----------
    features, degree, alpha, l1_ratio, cv, max_iter, tol, random_state, verbose
        See `OrthogonalRegressor`.
    categorical_features, period, extrapolation, monotonic_cst, interaction_cst
        Likewise. `monotonic_cst` is for two classes, and binds the second one's probability.
    class_weight : dict, "balanced" or None, default=None
        As in ``LogisticRegression``. It multiplies `sample_weight`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        All labels in `y`. A class whose rows all have zero weight gets a probability below
        1e-17, and the others are fitted as if those rows were absent.
    coef_ : ndarray of shape (1, n_output_features) or (n_classes, n_output_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    features_, alpha_, degree_, loss_, n_iter_, cv_results_, term_importances_
        See `OrthogonalRegressor`. A score is the negative mean log-loss.
    term_names_, term_baseline_, feature_importances_
        Likewise. With three or more classes there is a baseline for each.
    n_features_in_, feature_names_in_
        As in scikit-learn.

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

    # skl2onnx looks here for the options to accept; it gives "zipmap" to any pipeline's classifier.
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
        return rows, target, [log_loss(n_classes) if n_classes > 1 else _OneClass()]

    def _keep_coefficients(self, coef: Array) -> None:
        coef = _for_all_classes(coef, self._have_weight)
        del self._have_weight  # it is no part of the fitted state
        self.coef_, self.intercept_ = coef[:-1].T.copy(), coef[-1].copy()

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        require_fitted(self, "coef_")
        if method == "predict_terms":
            return super()._describe_output(method, template)
        if method == "predict":
            return None, self.classes_.dtype
        is_vector = method == "decision_function" and len(self.classes_) == 2
        return None if is_vector else self.classes_, FLOAT64

    @overload
    def decision_function(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def decision_function(self, X: TableInParts) -> Any: ...
    @overload
    def decision_function(self, X: TableInMemory) -> Float64Array: ...
    def decision_function(self, X: Any) -> Any:
        """Return the log-odds of the second class, or with more classes a score for each."""
        eta = self._linear_predictor(X)
        return eta[:, 0] if eta.shape[1] == 1 else eta

    @overload
    def predict(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def predict(self, X: TableInParts) -> Any: ...
    @overload
    def predict(self, X: TableInMemory) -> Array: ...
    def predict(self, X: Any) -> Any:
        """Return each row's most probable class; lazily, if `X` is lazy."""
        eta = self._linear_predictor(X)
        codes = np.where(eta[:, 0] > 0, 1, 0) if eta.shape[1] == 1 else eta.argmax(axis=1)
        return self.classes_.take(codes)

    @overload
    def predict_proba(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def predict_proba(self, X: TableInParts) -> Any: ...
    @overload
    def predict_proba(self, X: TableInMemory) -> Float64Array: ...
    def predict_proba(self, X: Any) -> Any:
        """Return each class's probability; lazily, if `X` is lazy."""
        eta = self._linear_predictor(X)
        return log_loss(len(self.classes_)).probabilities(eta)

    @overload
    def predict_log_proba(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def predict_log_proba(self, X: TableInParts) -> Any: ...
    @overload
    def predict_log_proba(self, X: TableInMemory) -> Float64Array: ...
    def predict_log_proba(self, X: Any) -> Any:
        """Return the logarithms of `predict_proba`, accurate however small they are."""
        eta = self._linear_predictor(X)
        return log_loss(len(self.classes_)).log_probabilities(eta)

    def score(self, X: AnyTable, y: PerRow, sample_weight: PerRow | None = None) -> float:
        """Return the accuracy.

        For a LazyFrame or a dataset, `y` and `sample_weight` are names of its columns.
        """
        return accuracy(self, X, y, sample_weight)
