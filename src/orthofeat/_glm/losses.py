"""Losses of a linear predictor `eta`, which has a row for each row and a column for each output.

Each is half a deviance, so a perfect fit has loss 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations
from typing import ClassVar

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._glm.targets import Target

# Keeps exp finite; a line search steps back long before it matters. No target is as large.
_LARGEST_LOG = 330.0
# A target is piled at its ends if they hold this share of the weight.
_PILED_SHARE = 0.1


class Loss(ABC):
    """Everything that depends on the loss is a member, so no caller asks which one it has."""

    name: ClassVar[str]
    n_outputs = 1
    # A mean loss times this is scikit-learn's score: negative MSE, deviance or log-loss.
    score_factor: ClassVar[float] = -2.0
    score_label: ClassVar[str]  # what that is the negative of
    effect_label: ClassVar[str]  # what a change in eta is
    # Whether the curvature is 1 everywhere, so that least squares solves it in closed form.
    is_least_squares: ClassVar[bool] = False
    # Whether the noise has a level of its own to estimate, besides the mean.
    has_dispersion: ClassVar[bool] = True
    # Whether the best fit can lie at infinity, as when classes are separable.
    can_separate: ClassVar[bool] = False
    # Whether the mean grows exponentially with eta, so that an unusual row can be far off.
    can_explode: ClassVar[bool] = False

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The expected target: the inverse link."""

    @abstractmethod
    def link(self, mean: Array) -> Array: ...

    @abstractmethod
    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """Each row's loss, and its gradient in `eta`."""

    @abstractmethod
    def curvature(self, eta: Array) -> Array:
        """The diagonal of each row's Hessian in `eta`."""

    def hessian_terms(self, eta: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs (h, v) such that the Hessian of row i is the sum of ``h[i] * outer(v, v)``."""
        yield self.curvature(eta)[:, 0], np.ones(1)

    def null_intercept(self, target: Target) -> Array:
        """The best fit with no features."""
        return self.link(target.mean)

    def between(self, low: float, high: float) -> "Loss":
        """The loss for a target of this range."""
        return self

    def check_target(self, target: Target) -> None:  # noqa: B027
        """Refuse a target outside the loss's range."""

    def is_worth_trying(self, target: Target) -> bool:
        """Whether ``loss="auto"`` should fit it, to compare it with the others that are."""
        return False


class SquaredError(Loss):
    name = "squared_error"
    score_label = "mean squared error"
    effect_label = "effect"
    is_least_squares = True

    def is_worth_trying(self, target: Target) -> bool:
        return True

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        residual = eta - y[:, None]
        return residual[:, 0] ** 2 / 2, residual

    def curvature(self, eta: Array) -> Array:
        return np.ones_like(eta)


class Poisson(Loss):
    name = "poisson"
    score_label = "mean Poisson deviance"
    effect_label = "effect on log(mean)"
    can_explode = True

    def check_target(self, target: Target) -> None:
        if target.low < 0 or target.mean[0] <= 0:
            raise ValueError(
                "loss='poisson' needs a target that is never negative and not all zero, but y "
                f"runs from {target.low:g} to {target.high:g}. Use loss='squared_error'."
            )

    def is_worth_trying(self, target: Target) -> bool:
        # Over a narrow range the logarithm is a straight line, and only adds rounding.
        return bool(target.mean[0] > 0 and 0 <= 1.001 * target.low < target.high)

    def mean(self, eta: Array) -> Array:
        mean: Array = np.exp(np.minimum(eta, _LARGEST_LOG))
        return mean

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean)
        return eta

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        residual = self.mean(eta) - y[:, None]
        log_y = np.log(np.where(y > 0, y, 1.0))
        return residual[:, 0] + y * (log_y - np.minimum(eta[:, 0], _LARGEST_LOG)), residual

    def curvature(self, eta: Array) -> Array:
        return self.mean(eta)


class Bounded(Loss):
    """A logit link between the ends of the target, and the binomial deviance of its share."""

    name = "bounded"
    score_label = "mean binomial deviance"
    effect_label = "effect on logit(share of the range)"

    def __init__(self, low: float = 0.0, high: float = 1.0) -> None:
        self._low, self._high = low, high

    def between(self, low: float, high: float) -> Loss:
        return Bounded(low, high)

    def check_target(self, target: Target) -> None:
        if not target.low < target.mean[0] < target.high:
            raise ValueError("loss='bounded' needs a target that varies. Use loss='squared_error'.")

    def is_worth_trying(self, target: Target) -> bool:
        return target.share_at_ends > _PILED_SHARE and bool(
            target.low < target.mean[0] < target.high
        )

    def _share(self, y: Array) -> Array:
        return np.clip((y - self._low) / (self._high - self._low), 0, 1)

    def mean(self, eta: Array) -> Array:
        mean: Array = self._low + (self._high - self._low) * special.expit(eta)
        return np.minimum(mean, self._high)

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean - self._low) - np.log(self._high - mean)
        return eta

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        share, odds = self._share(y), np.exp(-np.abs(eta[:, 0]))
        losses = np.log1p(odds) + np.maximum(eta[:, 0], 0) - share * eta[:, 0]
        slopes = np.where(eta[:, 0] > 0, 1.0, odds) / (1 + odds) - share
        return losses - special.entr(share) - special.entr(1 - share), slopes[:, None]

    def curvature(self, eta: Array) -> Array:
        return BinaryLogLoss().curvature(eta)


class LogLoss(Loss):
    name = "log_loss"
    score_factor = -1.0
    score_label = "mean log-loss"
    effect_label = "effect on log-odds"
    has_dispersion = False
    can_separate = True

    @abstractmethod
    def probabilities(self, eta: Array) -> Array:
        """A column for each class."""

    @abstractmethod
    def log_probabilities(self, eta: Array) -> Array:
        """Accurate however small the probabilities are."""


class BinaryLogLoss(LogLoss):
    """y is 0 or 1."""

    def mean(self, eta: Array) -> Array:
        probability: Array = special.expit(eta)
        return probability

    def link(self, mean: Array) -> Array:
        eta: Array = special.logit(mean)
        return eta

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        sign = 1.0 - 2.0 * y
        against = eta[:, 0] * sign  # the log-odds of the wrong class
        odds = np.exp(-np.abs(against))
        wrong = np.where(against > 0, 1.0, odds) / (1 + odds)
        return np.log1p(odds) + np.maximum(against, 0), (wrong * sign)[:, None]

    def curvature(self, eta: Array) -> Array:
        odds = np.exp(-np.abs(eta))
        curvature: Array = odds / (1 + odds) ** 2
        return curvature

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta * [-1, 1])

    def log_probabilities(self, eta: Array) -> Array:
        logarithms: Array = -np.logaddexp(0, eta * [1, -1])
        return logarithms


class MultinomialLogLoss(LogLoss):
    """y is the class number. Adding one value to a whole row of `eta` changes nothing."""

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def mean(self, eta: Array) -> Array:
        probabilities: Array = special.softmax(eta, axis=1)
        return probabilities

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean) - np.log(mean).mean()
        return eta

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        own = np.arange(len(y)), y
        shifted = eta - eta.max(axis=1, keepdims=True)
        gradient = np.exp(shifted)
        total = gradient.sum(axis=1)
        gradient /= total[:, None]
        gradient[own] -= 1
        return np.log(total) - shifted[own], gradient

    def curvature(self, eta: Array) -> Array:
        probabilities = self.mean(eta)
        curvature: Array = probabilities * (1 - probabilities)
        return curvature

    def hessian_terms(self, eta: Array) -> Iterator[tuple[Array, Array]]:
        """diag(p) - outer(p, p) is the sum over pairs of p[k] p[m] (e[k] - e[m]) squared."""
        probabilities, axes = self.mean(eta), np.eye(self.n_outputs)
        for k, m in combinations(range(self.n_outputs), 2):
            yield probabilities[:, k] * probabilities[:, m], axes[k] - axes[m]

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta)

    def log_probabilities(self, eta: Array) -> Array:
        logarithms: Array = special.log_softmax(eta, axis=1)
        return logarithms


# The first is the default.
REGRESSION_LOSSES: dict[str, Loss] = {
    loss.name: loss for loss in (SquaredError(), Poisson(), Bounded())
}


def log_loss(n_classes: int) -> LogLoss:
    return BinaryLogLoss() if n_classes == 2 else MultinomialLogLoss(n_classes)
