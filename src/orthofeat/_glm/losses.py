"""Losses of a linear predictor `eta`, which has a row for each row and a column for each output.

Each is half a deviance, so a perfect fit has loss 0.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import combinations
from typing import ClassVar, Self

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._glm.targets import Target

# Keeps exp finite; a line search steps back long before it matters. No target is as large.
LARGEST_LOG = 330.0
# The logarithm of how many times one row's constant may outweigh the loss of a usual row.
_LARGEST_CONSTANT = 9.0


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
    # Whether eta is a logarithm or a logit, and not in the unit of the target.
    has_link: ClassVar[bool] = True
    # Whether it has a scale of its own, which `prepared` and `adapted` must set.
    has_scale: ClassVar[bool] = False
    # Whether one row's target can pull at a fit without bound.
    can_be_wild: ClassVar[bool] = True
    # Whether the noise has a level of its own to estimate, besides the mean.
    has_dispersion: ClassVar[bool] = True
    # Whether the best fit can lie at infinity, as when classes are separable.
    can_separate: ClassVar[bool] = False
    # Whether the mean grows exponentially with eta, so that an unusual row can be far off.
    can_explode: ClassVar[bool] = False
    # Whether a whole target is a count of events, which is at least as noisy as the loss says.
    counts_events: ClassVar[bool] = False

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
        """The diagonal of each row's Hessian in `eta`; if that depends on y, its expected value."""

    def curvature_at(self, eta: Array, y: Array) -> Array:
        """The curvature that a solver uses, which may depend on the target."""
        return self.curvature(eta)

    @property
    def longest_step(self) -> float:
        """The change in `eta` beyond which a quadratic approximation misleads."""
        return np.inf if self.is_least_squares else 1.0

    def prepared(self, y: Array, weights: Array) -> Self:
        """The loss with any scale of its own set for a fit with no features."""
        return self

    def adapted(self, eta: Array, y: Array, weights: Array, effective: float) -> Self:
        """The loss with any scale of its own set from a fit of so many effective weights."""
        return self

    def for_final_fit(self) -> Self:
        """The loss once its scale is settled, and only the weights are left to fit."""
        return self

    def compared(self, eta: Array, y: Array) -> Array:
        """Each row's loss in a form that is free of that scale, so that fits can be compared."""
        return self.evaluate(eta, y)[0]

    def hessian_terms(self, eta: Array, y: Array) -> Iterator[tuple[Array, Array]]:
        """Pairs (h, v) such that the Hessian of row i is the sum of ``h[i] * outer(v, v)``."""
        yield self.curvature_at(eta, y)[:, 0], np.ones(1)

    def hessian_times(self, eta: Array, moves: Array) -> Array:
        """Each row's Hessian times its row of `moves`."""
        return np.asarray(self.curvature(eta) * moves)

    def null_intercept(self, target: Target) -> Array:
        """The best fit with no features."""
        return self.link(target.mean)

    def check_target(self, target: Target) -> None:  # noqa: B027
        """Refuse a target outside the loss's range."""

    def is_worth_trying(self, target: Target) -> bool:
        """Whether ``loss="auto"`` should fit it, to compare it with the others that are."""
        return False

    def for_solving(self, target: Target) -> "Loss":
        """This loss, or one with the same optimum that a solver finds faster or more precisely."""
        return self


class SquaredError(Loss):
    name = "squared_error"
    score_label = "mean squared error"
    effect_label = "effect"
    is_least_squares = True
    has_link = False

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


class _LogLink(Loss):
    effect_label = "effect on log(mean)"
    can_explode = True
    _takes_zero = True

    def check_target(self, target: Target) -> None:
        if target.low < 0 or target.mean[0] <= 0 or not (target.low or self._takes_zero):
            needed = "never negative and not all zero" if self._takes_zero else "always positive"
            remedy = "'tweedie' with a power below 2" if target.high > 0 == target.low else None
            raise ValueError(
                f"loss={self.name!r} needs a target that is {needed}, but y runs from "
                f"{target.low:g} to {target.high:g}. Use loss={remedy or repr(SquaredError.name)}."
            )

    def mean(self, eta: Array) -> Array:
        mean: Array = np.exp(np.minimum(eta, LARGEST_LOG))
        return mean

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean)
        return eta


class Poisson(_LogLink):
    name = "poisson"
    score_label = "mean Poisson deviance"
    counts_events = True

    def is_worth_trying(self, target: Target) -> bool:
        # Over a narrow range the logarithm is a straight line, and only adds rounding.
        return bool(target.mean[0] > 0 and 0 <= 1.001 * target.low < target.high)

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        residual = self.mean(eta) - y[:, None]
        log_y = np.log(np.where(y > 0, y, 1.0))
        return residual[:, 0] + y * (log_y - np.minimum(eta[:, 0], LARGEST_LOG)), residual

    def curvature(self, eta: Array) -> Array:
        return self.mean(eta)


def _rise(rate: float, x: Array) -> Array:
    """The integral of exp(rate * t) from 0 to x, which keeps its digits as `rate` nears 0."""
    return np.expm1(np.minimum(rate * x, LARGEST_LOG)) / rate if rate else x


class Tweedie(_LogLink):
    """The variance is the mean to a power of 1 or more."""

    name = "tweedie"
    score_label = "mean Tweedie deviance"

    def __init__(self, power: float) -> None:
        self._rate, self._takes_zero = 2 - power, power < 2

    def check_target(self, target: Target) -> None:
        super().check_target(target)
        ends = np.log([target.low if self._rate < 0 else target.mean[0], target.high])
        if np.abs(self._rate * ends).max() > LARGEST_LOG:
            raise ValueError(
                f"y runs from {target.low:g} to {target.high:g}, whose deviance overflows at "
                f"power={2 - self._rate:g}. Rescale y, or lower the power."
            )

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """In terms of x = log(mean / y). Where y is 0, the loss is its slope over the rate."""
        rate, is_positive = self._rate, y > 0
        log_y = np.log(np.where(is_positive, y, 1.0))
        x, unit = eta[:, 0] - log_y, self.curvature(log_y)
        up, down = _rise(rate, x), _rise(rate - 1, x)
        at_zero = self.curvature(eta[:, 0])
        losses = np.where(is_positive, unit * (up - down), at_zero / (rate or 1))
        slopes = np.where(is_positive, -at_zero * _rise(1, -x), at_zero)
        return losses, slopes[:, None]

    def curvature(self, eta: Array) -> Array:
        curvature: Array = np.exp(np.minimum(self._rate * eta, LARGEST_LOG))
        return curvature

    def for_solving(self, target: Target) -> Loss:
        mean = float(target.mean[0])
        if self._rate < 0 and self._rate * np.log(target.low / mean) > _LARGEST_CONSTANT:
            return _RelativeTweedie(2 - self._rate, mean)
        return self


class _RelativeTweedie(Tweedie):
    """For a power above 2, where a tiny target has a huge deviance whatever is predicted.

    That constant would hide all gains in its rounding. Here a row's loss at `mean` is its squared
    relative error instead, and the loss changes from there as the deviance does.
    """

    def __init__(self, power: float, mean: float) -> None:
        super().__init__(power)
        self._mean = mean

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        rate, x, ratio = self._rate, eta[:, 0] - np.log(self._mean), y / self._mean
        losses = (1 - ratio) ** 2 / 2 + _rise(rate, x) - ratio * _rise(rate - 1, x)
        slopes = -self.curvature(eta[:, 0]) * _rise(1, np.log(y) - eta[:, 0])
        return self._mean**rate * losses, slopes[:, None]


class Gamma(Tweedie):
    name = "gamma"
    score_label = "mean gamma deviance"

    def __init__(self) -> None:
        super().__init__(2.0)


class Bounded(Loss):
    """A logit link between the ends of the target, and the binomial deviance of its share."""

    name = "bounded"
    score_label = "mean binomial deviance"
    effect_label = "effect on logit(share of the range)"

    def __init__(self, low: float, high: float) -> None:
        self._low, self._high = low, high

    def check_target(self, target: Target) -> None:
        if not target.low < target.mean[0] < target.high:
            raise ValueError("loss='bounded' needs a target that varies. Use loss='squared_error'.")

    def is_worth_trying(self, target: Target) -> bool:
        return bool(target.low < target.mean[0] < target.high)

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
    can_be_wild = False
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

    def hessian_times(self, eta: Array, moves: Array) -> Array:
        probabilities = self.mean(eta)
        centred = moves - np.einsum("ik,ik->i", probabilities, moves)[:, None]
        return np.asarray(probabilities * centred)

    def hessian_terms(self, eta: Array, y: Array) -> Iterator[tuple[Array, Array]]:
        """diag(p) - outer(p, p) is the sum over pairs of p[k] p[m] (e[k] - e[m]) squared."""
        probabilities, axes = self.mean(eta), np.eye(self.n_outputs)
        for k, m in combinations(range(self.n_outputs), 2):
            yield probabilities[:, k] * probabilities[:, m], axes[k] - axes[m]

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta)

    def log_probabilities(self, eta: Array) -> Array:
        logarithms: Array = special.log_softmax(eta, axis=1)
        return logarithms


def regression_losses(low: float = 0.0, high: float = 1.0, power: float = 1.5) -> dict[str, Loss]:
    """For a target of this range. The first is the default."""
    losses = SquaredError(), Poisson(), Bounded(low, high), Gamma(), Tweedie(power)
    return {loss.name: loss for loss in losses}


def log_loss(n_classes: int) -> LogLoss:
    return BinaryLogLoss() if n_classes == 2 else MultinomialLogLoss(n_classes)
