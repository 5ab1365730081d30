"""The interface that the solvers, the search and the export use for every loss.

A loss is a function of the target `y` and of the linear predictor `eta`. Every loss but the pinball
loss is half a deviance, which is 0 for a perfect fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from orthofeat._core.arrays import TINY, Array
from orthofeat._glm.targets import Target
from orthofeat._onnx.description import Link


class Loss(ABC):
    """The base class of losses. It holds all that depends on the loss, so no caller tests for one.

    To add a regression loss, subclass this class, set `name`, `score_label` and `effect_label`,
    implement `mean`, `link`, `evaluate` and `curvature`, and list the loss in `regression_losses`.
    Every other member has a default, and says when to override it.

    The methods share these arguments, and must not write to them:

        eta      (n_rows, n_outputs)  the linear predictor: a column for each output of the loss
        y        (n_rows,)            the target: numbers, or the integer codes of classes
        weights  (n_rows,)            the row weights
        target   a `Target`           the range of y, and its mean, of shape (n_outputs,)

    Results for each row are unweighted: the caller applies the row weights.
    """

    # The string that selects the loss in `loss=`, and that `loss_` stores. Every loss must set it.
    name: ClassVar[str]
    # The number of columns of `eta`. Override it if a row has several linear predictors, as the
    # multinomial loss has one for each class. The solvers then assume that adding one value to a
    # whole row of `eta` leaves the loss unchanged.
    n_outputs = 1
    # Whether each column of `eta` has a target of its own, in place of that assumption. Only
    # `several_targets.py` solves for such a loss.
    has_separate_outputs: ClassVar[bool] = False
    # The scalar that turns a mean loss into scikit-learn's score: the negative mean squared error,
    # deviance or log-loss. The default suits half a deviance. Set it to -1 if the score is the
    # negative of the loss itself.
    score_factor: ClassVar[float] = -2.0
    # The axis label for the negative of the score, such as "mean squared error". Every loss must
    # set it.
    score_label: ClassVar[str]
    # The axis label for a change in `eta`, such as "effect on log(mean)". Every loss must set it.
    effect_label: ClassVar[str]
    # Whether the curvature is 1 everywhere, so that least squares gives the fit in closed form. Set
    # it only for ``(eta - y)**2 / 2``, since the closed-form solvers assume that formula.
    is_least_squares: ClassVar[bool] = False
    # Whether `eta` is a logarithm or a logit, rather than in the unit of the target. If so, the
    # search caps its prior variances in absolute terms. Set it to False if `mean` is the identity.
    # An offset is then subtracted from the target.
    has_link: ClassVar[bool] = True
    # Whether the loss has a scale of its own, such as a smoothing width, to estimate from the data.
    # If so, set it to True and override `with_initial_scale` and `with_scale_from_fit`, which set
    # that scale.
    has_scale: ClassVar[bool] = False
    # Whether a set fraction of new targets should lie below the prediction. If so, set it to True
    # and override `best_shift`, `rows_for_level` and `side`. Held-out rows then set the intercept.
    has_level: ClassVar[bool] = False
    # Whether one row's target can pull on a fit without bound. If so, the search reports a row that
    # dominates the loss. Set it to False if no target, however extreme, can make the gradient
    # large, as with the log-loss and the pinball loss.
    has_unbounded_influence: ClassVar[bool] = True
    # Whether the noise has a level of its own, which must be estimated besides the mean. Set it to
    # False if the mean determines the variance, as it does for classes.
    has_dispersion: ClassVar[bool] = True
    # Whether the best fit can lie at infinity, as when classes are separable. Set it to True for
    # such a loss, so that cross-validation does not extend its grid to ever smaller alphas, and the
    # search allows for gains that a quadratic approximation understates.
    can_separate: ClassVar[bool] = False
    # Whether the mean grows exponentially with `eta`, so that the prediction for an unusual row can
    # be far off. Set it to True for a log link: ``loss="auto"`` then needs a wider margin to choose
    # the loss.
    can_explode: ClassVar[bool] = False
    # Whether a target of whole numbers is a count of events, and so at least as noisy as the loss
    # implies. Set it to True for a loss on counts: where the row weights count as repeats, the
    # confidence bands of such a target then use a dispersion of at least 1.
    counts_events: ClassVar[bool] = False

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """Return the prediction for `eta`, by the inverse link. Every loss must implement this.

        The result has the shape of `eta`: (n_rows, n_outputs), or also (n_rows,) for a regression
        loss. `predict` rebuilds the loss from its name and the target's range, so the result must
        not depend on any other parameter of the loss.
        """

    def mean_slope(self, eta: Array) -> Array:
        """Return the derivative of `mean` in `eta`, with the shape of `eta`.

        The default suits the identity, and raises NotImplementedError if `has_link` is true.
        Override it in a regression loss that has a link.
        """
        if self.has_link:
            raise NotImplementedError(f"loss={self.name!r} has no gradient of its predictions.")
        return np.ones_like(eta)

    @abstractmethod
    def link(self, mean: Array) -> Array:
        """Return the linear predictor that predicts `mean`. Every loss must implement this.

        `null_intercept` calls it with the target's mean. The argument and the result both have
        shape (n_outputs,).
        """

    @abstractmethod
    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """Return each row's loss and its gradient in `eta`. Every loss must implement this.

        The losses have shape (n_rows,), and the gradient has shape (n_rows, n_outputs).
        """

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """Return the diagonal of each row's Hessian in `eta`. Every loss must implement this.

        The result has the shape of `eta`, (n_rows, n_outputs). If the Hessian depends on y, return
        its expected value.
        """

    def curvature_at(self, eta: Array, y: Array) -> Array:
        """Return the curvature that the solvers use, of shape (n_rows, n_outputs).

        The default is `curvature`. Override it if Newton's method needs each row's observed
        curvature, which depends on `y`, to converge quickly.
        """
        return self.curvature(eta)

    def step_limits(self, eta: Array, y: Array) -> tuple[Array, float]:
        """Return the curvature with which a lookup's effects take a step, and the longest step.

        The curvature has the shape of `eta`. The default is `curvature` and `longest_step`.
        Override it if a row's own error shows better how far its `eta` may move.
        """
        return self.curvature(eta), self.longest_step

    @property
    def longest_step(self) -> float:
        """The change in one entry of `eta` beyond which a quadratic approximation misleads.

        The search clips its Newton steps for lookups and heavy rows to this scalar. The default is
        infinite for least squares and otherwise 1, which suits a logarithm or a logit. Override it
        if `eta` is on another scale, such as the target's.
        """
        return np.inf if self.is_least_squares else 1.0

    def newton_step(self, gradient: Array, curvature: Array) -> Array:
        """Return a safe Newton step for effects that are each added to the `eta` of some rows.

        The arguments are sums over those rows, with a last axis for the outputs of the loss. All
        classes move at once, so two that compete for the same rows would each take the full step
        and overshoot. Halving their steps prevents that.
        """
        step = -gradient / (curvature * min(self.n_outputs, 2) + TINY)
        return np.asarray(step.clip(-self.longest_step, self.longest_step))

    def with_initial_scale(self, y: Array, weights: Array) -> Self:
        """Return the loss with its own scale set for a fit that has no features.

        `y` and `weights` have shape (n_rows,). This is called before the first fit. Override it if
        `has_scale` is true, and return a new loss rather than changing this one.
        """
        return self

    def with_scale_from_fit(self, eta: Array, y: Array, weights: Array, effective: float) -> Self:
        """Return the loss with its own scale set from the errors of a fit.

        `eta`, of shape (n_rows, n_outputs), is the fit's linear predictor, and `effective` is its
        effective number of coefficients. `y` and `weights` have shape (n_rows,). Override this if
        `has_scale` is true, and return a new loss: the search takes `self` to mean no change.
        """
        return self

    def for_final_fit(self) -> Self:
        """Return the loss for the user's own features, once pilot fits have settled its scale.

        The default is `self`. Override it if the final fit needs another scale than the fits that
        led to it, as the pinball loss narrows its smoothing.
        """
        return self

    def best_shift(self, eta: Array, y: Array, weights: Array, count: float = np.inf) -> float:
        """Return the constant to add to `eta`, so that the targets `y` meet the loss's level.

        If the rows were held out, `count` is how many independent rows they stand for. The default
        is 0. Override it if `has_level` is true.
        """
        return 0.0

    @property
    def rows_for_level(self) -> float:
        """The fewest held-out rows from which `best_shift` can be trusted."""
        return 0.0

    @property
    def side(self) -> float:
        """The direction in which more noise moves the best prediction: 1, -1 or by default 0."""
        return 0.0

    def comparable_losses(self, eta: Array, y: Array) -> Array:
        """Return each row's loss, of shape (n_rows,), in the form that the search compares.

        The default is the loss from `evaluate`. Override it if `has_scale` is true: the result must
        not depend on the scale that `with_scale_from_fit` sets, which differs from fit to fit.
        """
        return self.evaluate(eta, y)[0]

    def hessian_terms(self, eta: Array, y: Array) -> Iterator[tuple[Array, Array]]:
        """Yield pairs (h, v) such that the Hessian of row i is the sum of ``h[i] * outer(v, v)``.

        Each h has shape (n_rows,) and each v has shape (n_outputs,). Every pair costs one Gram
        matrix. The default handles a single output, so override it if `n_outputs` is above 1.
        """
        yield self.curvature_at(eta, y)[:, 0], np.ones(1)

    def hessian_times(self, eta: Array, moves: Array) -> Array:
        """Return each row's expected Hessian times that row of `moves`, which are changes in `eta`.

        `eta`, `moves` and the result have shape (n_rows, n_outputs). The default takes the Hessian
        to be diagonal, so override it if the outputs of the loss interact, as classes do.
        """
        return np.asarray(self.curvature(eta) * moves)

    def null_intercept(self, target: Target) -> Array:
        """Return the intercepts of the best fit that has no features, of shape (n_outputs,).

        The default is the link of the target's mean. Override it if the best constant prediction is
        not the mean, as for a quantile.
        """
        return self.link(target.mean)

    def check_target(self, target: Target) -> None:  # noqa: B027
        """Raise ValueError if the target is outside the domain of the loss.

        The default accepts any target. Override it if the domain is limited, with a message that
        gives the remedy. It is called only if the user named the loss in `loss=`.
        """

    def is_worth_trying(self, target: Target) -> bool:
        """Return whether ``loss="auto"`` should fit this loss and compare it with other candidates.

        The default is False. Override it to make the loss a candidate. ``loss="auto"`` does not
        call `check_target`, so return False for any target outside the domain of the loss.
        """
        return False

    def for_solving(self, target: Target) -> "Loss":
        """Return the loss that an iterative solver should minimise in place of this one.

        The default is `self`. Override it if a solver finds the same optimum faster or more
        precisely with another loss. That loss takes and returns the same shapes, and its values may
        differ from these only by a term that does not depend on `eta`.
        """
        return self

    def export_link(self) -> Link:
        """Return the description of `mean` that the ONNX export needs: an operator and scalars.

        The default describes the identity, and raises NotImplementedError if `has_link` is true.
        Override it in a regression loss that has a link.
        """
        if self.has_link:
            raise NotImplementedError(f"loss={self.name!r} cannot be exported to ONNX.")
        return Link()
