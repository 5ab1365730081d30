"""OrthogonalRegressor."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Literal, overload

import numpy as np
from sklearn.base import RegressorMixin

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
from orthofeat._estimator.conventions import require_fitted
from orthofeat._estimator.foreign import Interval, StrOptions
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._glm.losses import Bounded, Loss, SquaredError, regression_losses
from orthofeat._glm.problem import Problem
from orthofeat._glm.targets import Target, numeric_target
from orthofeat._models.base import DEFAULT_MAX_ITER, DEFAULT_TOL, OrthogonalModel
from orthofeat._models.scores import r2
from orthofeat._onnx.description import Description


class _FlooredError(SquaredError):
    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        return super().evaluate(np.maximum(eta, 0), y)


@public
class OrthogonalRegressor(RegressorMixin, OrthogonalModel):
    """Penalised regression on `OrthogonalFeatures`, without storing the feature matrix.

    It minimises the summed loss plus
    ``alpha * ((1 - l1_ratio) / 2 * |w|_2^2 + l1_ratio * |w|_1)``, with a free intercept. So
    it equals ``Ridge(alpha)`` and ``Lasso(alpha / n)`` on ``features_.transform(X)``.

    Parameters
    ----------
    features : OrthogonalFeatures or "auto", default="auto"
        "auto" chooses degrees, interactions, lookups and their penalties from the data.
    degree : int, list of int or None, default=None
        Replaces the degree of `features`. A list gives candidates.
    alpha : float, list of float or "auto", default="auto"
        The penalty, or candidates. "auto" tries a grid scaled to the data. 0 gives the
        solution of minimum norm for squared error.
    l1_ratio : float, default=0.0
        From 0 for a ridge to 1 for the lasso.
    cv : int, splitter or list of index pairs, default=5
        How candidates are compared. An integer gives shuffled folds. Mappings are fitted
        once, on all rows, and a row counts by its weight.
    loss : {"auto", "squared_error", "poisson", "gamma", "tweedie", "bounded", "quantile"}
        Half the squared error; half one of three deviances, with a log link; a logit link
        between the ends of the training target; or the pinball loss, slightly smoothed. The
        default, "auto", is squared error, unless `features` is "auto" and "poisson" or "bounded"
        validates clearly better. Then it also never predicts a negative value for a target that
        has none.
    clip : bool, default=False
        Keep predictions within the range of the training target.
    max_iter : int, default=1000
        The most iterations of one fit. A ridge on squared error needs just one.
    tol : float, default=1e-8
        Iteration stops when a step would gain less than ``tol ** 2`` times the loss of a
        model with no features.
    random_state : int, RandomState or None, default=None
        Seeds the folds and the samples. None is a fixed seed.
    verbose : bool, default=False
        Show progress bars.
    categorical_features, period, extrapolation
        As in `OrthogonalFeatures`, for ``features="auto"``. It finds the daily, weekly, monthly
        and yearly cycles of any date that `period` does not name.
    monotonic_cst : array_like of int, dict or None, default=None
        For each column 1 if the prediction may only rise with it, -1 if only fall, or 0. A
        dict takes names or positions. Of a date it binds the trend, and not the cycles. With
        your own features the column must be "empirical" and in no interaction.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        Sets of columns, by name or position, that may interact. Columns that are in none form
        one more set.
    power : float, default=1.5
        For "tweedie", 1 or more: the variance is the mean to this power. It equals
        ``TweedieRegressor(power=power, alpha=alpha / n)``.
    quantile : float, default=0.5
        For ``loss="quantile"``, the level to predict, strictly between 0 and 1. The default is
        the median, which withstands outliers.

    Attributes
    ----------
    features_ : OrthogonalFeatures
        Fitted, with an output for each coefficient.
    coef_ : ndarray of shape (n_output_features,)
    intercept_ : float
    alpha_ : float
    degree_ : int or dict
    loss_ : str
    n_iter_ : int
    cv_results_ : dict
        Training and validation scores of each candidate, named as in ``GridSearchCV``. A
        score is the negative mean squared error, deviance or smoothed pinball loss.
    term_importances_ : dict
        From a column, or interacting columns such as ``"a:b"``, to the standard deviation
        of its share of the linear predictor on the training rows; largest first.
    term_names_ : list of str
        The same keys, in the order of `predict_terms`.
    term_baseline_ : float
        The mean linear predictor of the training rows.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The importances of the terms, each shared out among its columns.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only after a fit on a frame whose column names are all strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from orthofeat import OrthogonalRegressor
    >>> X, y = make_friedman1(2000, noise=0.5, random_state=0)
    >>> model = OrthogonalRegressor().fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.98
    True
    """

    intercept_: float

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **OrthogonalModel._parameter_constraints,
        "loss": [StrOptions({"auto", *regression_losses()})],
        "quantile": [Interval(Real, 0, 1, closed="neither")],
        "power": [Interval(Real, 1, None, closed="left")],
        "clip": ["boolean"],
    }

    def __init__(
        self,
        features: OrthogonalFeatures | Literal["auto"] = "auto",
        *,
        degree: Degrees = None,
        alpha: Alphas = "auto",
        l1_ratio: float = 0.0,
        cv: CrossValidation = 5,
        loss: str = "auto",
        clip: bool = False,
        max_iter: int = DEFAULT_MAX_ITER,
        tol: float = DEFAULT_TOL,
        random_state: RandomState = None,
        verbose: bool = False,
        categorical_features: CategoricalFeatures = "from_dtype",
        period: Periods | None = None,
        extrapolation: Extrapolation = "constant",
        monotonic_cst: MonotonicConstraints = None,
        interaction_cst: InteractionConstraints = None,
        power: float = 1.5,
        quantile: float = 0.5,
    ) -> None:
        self.features = features
        self.degree = degree
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.loss = loss
        self.clip = clip
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.verbose = verbose
        self.categorical_features = categorical_features
        self.period = period
        self.extrapolation = extrapolation
        self.monotonic_cst = monotonic_cst
        self.interaction_cst = interaction_cst
        self.power = power
        self.quantile = quantile

    def _read_target(self, rows: Rows[Raw], count: int) -> tuple[Rows[Raw], Target, Sequence[Loss]]:
        rows, target = numeric_target(rows)
        self._target_range = (target.low, target.high)
        # No row lies beyond the level of half a row, so all further levels have one optimum.
        level = float(np.clip(self.quantile, 0.5 / count, 1 - 0.5 / count))
        known = regression_losses(*self._target_range, float(self.power), level)
        if self.loss == "auto":
            rules = self.extrapolation
            if "linear" in (rules.values() if isinstance(rules, dict) else [rules]):
                del known[Bounded.name]  # which could not follow a trend beyond the target's range
            losses = [loss for loss in known.values() if loss.is_worth_trying(target)]
        else:
            losses = [known[self.loss]]
            losses[0].check_target(target)
        is_automatic = self.loss == "auto" and isinstance(self.features, str)
        self._floor = 0.0 if is_automatic and target.low >= 0 else -math.inf
        return rows, target, losses

    def _loss(self) -> Loss:
        """For its link and its labels, which do not depend on `power` or `quantile`."""
        return regression_losses(*self._target_range)[self.loss_]

    def _as_scored(self, problem: Problem) -> Problem:
        is_floored = self._floor == 0 and problem.loss.is_least_squares
        return replace(problem, loss=_FlooredError()) if is_floored else problem

    def _keep_coefficients(self, coef: Array) -> None:
        self.coef_, self.intercept_ = coef[:-1, 0].copy(), float(coef[-1, 0])

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        require_fitted(self, "coef_")
        if method == "predict_terms":
            return super()._describe_output(method, template)
        return None, FLOAT64

    def _describe_export(self, n_columns: int) -> Description:
        low, high = self._target_range if self.clip else (self._floor, math.inf)
        link = self._loss().export_link()._replace(low=low, high=high)
        return super()._describe_export(n_columns)._replace(link=link)

    @overload
    def predict(self, X: LazyFrameT) -> LazyFrameT: ...
    @overload
    def predict(self, X: TableInParts) -> Any: ...
    @overload
    def predict(self, X: TableInMemory) -> Float64Array: ...
    def predict(self, X: Any) -> Any:
        """Return each row's expected target, or its quantile; lazily, if `X` is lazy."""
        eta = self._linear_predictor(X)[:, 0]
        prediction = np.maximum(self._loss().mean(eta), self._floor)
        return np.clip(prediction, *self._target_range) if self.clip else prediction

    def score(self, X: AnyTable, y: PerRow, sample_weight: PerRow | None = None) -> float:
        """Return the coefficient of determination.

        For a LazyFrame or a dataset, `y` and `sample_weight` are names of its columns.
        """
        return r2(self, X, y, sample_weight)
