"""The public estimator `OrthogonalRegressor`. Its fitting procedure is in `base.py`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, ClassVar, Literal, overload

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags, get_tags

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
from orthofeat._data.rows import Raw, Rows
from orthofeat._estimator.conventions import require_fitted
from orthofeat._estimator.foreign import Interval, StrOptions
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._glm.losses import Bounded, Loss, SquaredError, SquaredErrors, regression_losses
from orthofeat._glm.problem import Problem
from orthofeat._glm.targets import Target, numeric_target, with_flat_target
from orthofeat._models.base import DEFAULT_MAX_ITER, DEFAULT_TOL, OrthogonalModel
from orthofeat._models.fitted import without_lone_output
from orthofeat._models.offsets import with_checked_offset, with_offset_subtracted
from orthofeat._models.scores import r2
from orthofeat._onnx.description import Description


class _FlooredError(SquaredError):
    """The squared error of predictions that are raised to 0 where they are negative."""

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        return super().evaluate(np.maximum(eta, 0), y)


@public
class OrthogonalRegressor(RegressorMixin, OrthogonalModel):
    """Penalised regression on `OrthogonalFeatures`, without storing the feature matrix.

    The model minimises the summed loss plus
    ``alpha * ((1 - l1_ratio) / 2 * |w|_2^2 + l1_ratio * |w|_1)`` over the coefficients ``w`` and an
    unpenalised intercept. With squared error on ``n`` rows, it therefore equals ``Ridge(alpha)`` at
    ``l1_ratio=0`` and ``Lasso(alpha / n)`` at ``l1_ratio=1``, fitted to ``features_.transform(X)``.
    With your own features and a ridge on squared error, `y` may have a column for each of several
    targets, which then share one `alpha`.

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
        With squared error, 0 gives the least-squares solution of minimum norm.
    l1_ratio : float, default=0.0
        The fraction of the penalty that is L1, from 0 for a ridge to 1 for the lasso.
    cv : int, splitter or list of index pairs, default=5
        The folds on which candidates for `degree` and `alpha` are compared. An integer gives that
        many shuffled folds, of whole groups if `fit` is given `groups`. With a splitter or index
        pairs, ``features="auto"`` also chooses its terms for the rows that they hold out. The
        columns' mappings are fitted once, on all rows, and each row counts by its weight.
    loss : {"auto", "squared_error", "poisson", "gamma", "tweedie", "bounded", "quantile"}
        The loss to minimise. The default is "auto".

        - "auto" is squared error, unless `features` is "auto" and "poisson" or "bounded"
          validates clearly better.
        - "squared_error" is half the squared error.
        - "poisson", "gamma" and "tweedie" are half of that deviance, with a log link.
        - "bounded" has a logit link between the lowest and the highest training target.
        - "quantile" is the pinball loss, slightly smoothed. Its intercept is then shifted, so
          that the level holds for new rows.

        With ``features="auto"`` and no offset, "auto" and "quantile" never predict a negative
        value for a target that has none.
    clip : bool, default=False
        Whether to keep predictions within the range of the training target.
    max_iter : int, default=1000
        The maximum number of iterations in one fit. A ridge on squared error needs only one.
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
        For each column, 1 if the prediction may only rise with it, -1 if it may only fall, and 0
        for no constraint.
        A dict takes names or positions as keys. For a date, the constraint applies to the trend and
        not to the cycles. It needs ``l1_ratio=0``. With your own features, the column must have the
        family "empirical" and be in no interaction.
    interaction_cst : {"pairwise", "no_interactions"}, list of lists or None, default=None
        The sets of columns, by name or position, that may interact. Columns that are in no set form
        one more set. "pairwise" allows any interaction of two columns, "no_interactions" allows
        none, and None sets no limit.
    power : float, default=1.5
        For ``loss="tweedie"``, the power of the mean to which the variance is proportional. It must
        be 1 or more. The model then equals ``TweedieRegressor(power=power, alpha=alpha / n)``.
    quantile : float, default=0.5
        For ``loss="quantile"``, the level to predict, strictly between 0 and 1. The default is the
        median, which is robust to outliers.

    Attributes
    ----------
    features_ : OrthogonalFeatures
        The fitted features, with one output for each coefficient.
    coef_ : ndarray of shape (n_output_features,) or (n_targets, n_output_features)
        The coefficient of each output of `features_`.
    intercept_ : float or ndarray of shape (n_targets,)
        The constant in the linear predictor.
    alpha_ : float
        The strength of the penalty in the final fit.
    degree_ : int or dict
        The degree of `features_`: one for all columns, or a dict by column.
    loss_ : str
        The name of the loss that was fitted. It is never "auto".
    n_iter_ : int
        The number of iterations that the final fit took.
    cv_results_ : dict
        The training and validation scores of each candidate, under the keys that ``GridSearchCV``
        uses. A score is the negative of the mean squared error, the mean deviance or the mean
        smoothed pinball loss.
    term_importances_ : dict
        A dict from each model term to the standard deviation of its contribution to the linear
        predictor on the training rows, largest first. A model term is a column, or a set of
        interacting columns such as ``"a:b"``.
    term_names_ : list of str
        The names of the model terms, in the order of the columns of `predict_terms`.
    term_baseline_ : float or ndarray of shape (n_targets,)
        The mean linear predictor of the training rows.
    feature_importances_ : ndarray of shape (n_features,)
        The importance of each input: every term's importance is divided among its columns.
    n_features_in_ : int
        The number of columns that `fit` saw.
    feature_names_in_ : ndarray of str
        The names of the columns. It is set only by a fit on a frame whose column names are all
        strings.

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from orthofeat import OrthogonalRegressor
    >>> X, y = make_friedman1(2000, noise=0.5, random_state=0)
    >>> model = OrthogonalRegressor().fit(X[:1500], y[:1500])
    >>> model.score(X[1500:], y[1500:]) > 0.98
    True
    """

    intercept_: Any
    _target_range: tuple[Any, Any]  # the two ends of y, as arrays if it has several columns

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

    def _why_not_several_targets(self) -> str | None:
        """Return the setting that rules out a y with several columns, or None if none does."""
        settings = {
            "features='auto'": not isinstance(self.features, OrthogonalFeatures),
            f"loss={self.loss!r}": self.loss not in ("auto", SquaredError.name),
            f"l1_ratio={self.l1_ratio!r}": self.l1_ratio,
            "monotonic_cst": self.monotonic_cst is not None,
            "lookups that are learnt from y": isinstance(self.features, OrthogonalFeatures)
            and get_tags(self.features).target_tags.required,
        }
        return next((name for name, is_set in settings.items() if is_set), None)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = self._why_not_several_targets() is None
        return tags

    def _read_target(self, rows: Rows[Raw], count: int) -> tuple[Rows[Raw], Target, Sequence[Loss]]:
        refusal = self._why_not_several_targets()
        rows, target = numeric_target(rows if refusal else rows.map(with_flat_target))
        self._target_range = target.ranges or (target.low, target.high)
        if target.ranges and refusal:
            raise ValueError(
                f"y should be a 1d array, but has {len(target.mean)} columns, which do not go with "
                f"{refusal}. Several targets need a ridge on squared error and your own features. "
                "For any other model, use scikit-learn's MultiOutputRegressor."
            )
        # No row lies beyond the level 0.5 / count at either end, so all more extreme levels have
        # the same optimum.
        level = float(np.clip(self.quantile, 0.5 / count, 1 - 0.5 / count))
        has_floor = isinstance(self.features, str) and self.loss in ("auto", "quantile")
        has_floor &= target.low >= 0 and not self._has_offset
        self._floor = 0.0 if has_floor else -math.inf
        known = regression_losses(target.low, target.high, float(self.power), level, has_floor)
        if target.ranges:
            losses: list[Loss] = [SquaredErrors(len(target.mean))]
        elif self.loss == "auto":
            rules = self.extrapolation
            if "linear" in (rules.values() if isinstance(rules, dict) else [rules]):
                # The bounded loss could not follow a trend beyond the target's range.
                del known[Bounded.name]
            losses = [loss for loss in known.values() if loss.is_worth_trying(target)]
        else:
            losses = [known[self.loss]]
            losses[0].check_target(target)
        if self._has_offset and self.loss == "auto" and isinstance(self.features, str):
            raise ValueError(
                "An offset is on the scale of the link, which loss='auto' leaves open. Name the "
                "loss, such as loss='poisson' for an offset of log(exposure), or "
                "loss='squared_error' for one in the unit of y."
            )
        if self._has_offset:
            rows = rows.map(partial(with_checked_offset, len(target.mean)))
            if not losses[0].has_link:
                rows, target = numeric_target(rows.map(with_offset_subtracted))
        return rows, target, losses

    def _loss(self) -> Loss:
        """Return the fitted kind of loss, with the default `power` and `quantile`.

        Callers use only its link and its labels, which do not depend on those two parameters.
        """
        return regression_losses(*self._target_range)[self.loss_]

    def _as_scored(self, problem: Problem) -> Problem:
        is_floored = self._floor == 0 and problem.loss.is_least_squares
        return replace(problem, loss=_FlooredError()) if is_floored else problem

    def _keep_coefficients(self, coef: Array) -> None:
        if coef.shape[1] > 1:
            self.coef_, self.intercept_ = coef[:-1].T.copy(), coef[-1].copy()
        else:
            self.coef_, self.intercept_ = coef[:-1, 0].copy(), float(coef[-1, 0])

    def _describe_output(self, method: str, template: Any) -> tuple[Array | None, DType]:
        require_fitted(self, "coef_")
        if method in ("predict_terms", "predict_gradient"):
            return super()._describe_output(method, template)
        names = [f"prediction[{k}]" for k in range(np.size(self.intercept_))]
        return np.array(names, object) if len(names) > 1 else None, FLOAT64

    def _limits(self) -> tuple[Any, Any]:
        """Return the least and the greatest value that a prediction may have."""
        return self._target_range if self.clip else (self._floor, math.inf)

    def _chained(self, gradient: Array, X: Any, offset: Any) -> Array:
        loss, (low, high) = self._loss(), self._limits()
        if not (loss.has_link or self.clip or self._floor > -math.inf):
            return gradient
        eta = self._linear_predictor(X, offset)
        mean = loss.mean(eta)
        factors = np.where((mean < low) | (mean > high), 0, loss.mean_slope(eta))
        gradient *= factors[:, None] if gradient.ndim == 3 else factors
        return gradient

    def _describe_export(self, n_columns: int) -> Description:
        low, high = self._limits()
        link = self._loss().export_link()._replace(low=low, high=high)
        return super()._describe_export(n_columns)._replace(link=link)

    @overload
    def predict(self, X: QueryT, offset: Offset = None) -> QueryT: ...
    @overload
    def predict(self, X: TableInParts, offset: Offset = None) -> Any: ...
    @overload
    def predict(self, X: TableInMemory, offset: Offset = None) -> Float64Array: ...
    def predict(self, X: Any, offset: Offset = None) -> Any:
        """Predict the target of each row.

        Parameters
        ----------
        X : array_like, frame, Dask collection, polars LazyFrame or expression, or pyarrow dataset
            The rows, with the columns that `fit` saw.
        offset : float, array_like of shape (n_samples,) or str, default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        y : ndarray of shape (n_samples,) or (n_samples, n_targets)
            The expected target, or its quantile if the loss is "quantile".
            If `X` is lazy, the result is lazy too.
        """
        eta = without_lone_output(self._linear_predictor(X, offset))
        prediction = np.maximum(self._loss().mean(eta), self._floor)
        return np.clip(prediction, *self._target_range) if self.clip else prediction

    def score(
        self, X: AnyTable, y: PerRow, sample_weight: PerRow | None = None, offset: Offset = None
    ) -> float:
        """Return the coefficient of determination of the predictions for `X`.

        Parameters
        ----------
        X : array_like, data frame, Dask collection, polars LazyFrame or pyarrow dataset
            The rows, with the columns that `fit` saw.
        y : array_like of shape (n_samples,) or str
            The true target. For a LazyFrame or a dataset, it is the name of a column of `X`.
        sample_weight : array_like of shape (n_samples,) or str, default=None
            The weight of each row. For a LazyFrame or a dataset, it is the name of a column of `X`.
        offset : float, array_like of shape (n_samples,) or str, default=None
            What to add to the linear predictor, as in `fit`. A model that was fitted with an offset
            needs one, which may be 0.

        Returns
        -------
        score : float
            The R-squared: 1 for perfect predictions, and 0 for predicting the mean of `y`. With
            several targets, it is the mean of theirs.
        """
        return r2(self, X, y, sample_weight, offset)
