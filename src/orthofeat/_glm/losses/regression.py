"""The losses that predict the mean of a numeric target."""

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._glm.losses.base import Loss
from orthofeat._glm.losses.classification import BinaryLogLoss
from orthofeat._glm.targets import Target
from orthofeat._onnx.description import Link

# The cap on the argument of exp, which keeps the result finite. A line search steps back long
# before the cap matters, and no accepted target has so large a logarithm.
LARGEST_LOG = 330.0
# The logarithm of the factor by which the constant term of one row's Tweedie deviance may outweigh
# the loss of a usual row. Beyond it, rounding would hide gains, so solvers use `_RelativeTweedie`.
_LARGEST_CONSTANT = 9.0


class SquaredError(Loss):
    """Half the squared error, ``(eta - y)**2 / 2``."""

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


class SquaredErrors(SquaredError):
    """The mean of half the squared errors of several targets. `y` has a column for each."""

    has_separate_outputs = True

    def __init__(self, n_targets: int) -> None:
        self.n_outputs = n_targets

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        residuals = eta - y
        return np.square(residuals).mean(axis=1) / 2, residuals / self.n_outputs


class _LogLink(Loss):
    """The base class of losses whose mean is ``exp(eta)``."""

    effect_label = "effect on log(mean)"
    can_explode = True
    _takes_zero = True  # whether the target may be 0 in some rows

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

    def mean_slope(self, eta: Array) -> Array:
        return self.mean(eta)

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean)
        return eta

    def export_link(self) -> Link:
        return Link("Exp")


class Poisson(_LogLink):
    """Half the Poisson deviance, ``mean - y + y * log(y / mean)``."""

    name = "poisson"
    score_label = "mean Poisson deviance"
    counts_events = True

    def is_worth_trying(self, target: Target) -> bool:
        # Over a narrow range the logarithm is nearly linear, and only adds rounding.
        return bool(target.mean[0] > 0 and 0 <= 1.001 * target.low < target.high)

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        residual = self.mean(eta) - y[:, None]
        log_y = np.log(np.where(y > 0, y, 1.0))
        return residual[:, 0] + y * (log_y - np.minimum(eta[:, 0], LARGEST_LOG)), residual

    def curvature(self, eta: Array) -> Array:
        return self.mean(eta)


def _exp_integral(rate: float, x: Array) -> Array:
    """Return the integral of exp(rate * t) from 0 to x, accurately even as `rate` nears 0."""
    return np.expm1(np.minimum(rate * x, LARGEST_LOG)) / rate if rate else x


class Tweedie(_LogLink):
    """Half the Tweedie deviance, for a variance proportional to ``mean**power`` (power >= 1)."""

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
        """Return each row's loss and gradient, computed from ``x = log(mean / y)``.

        With ``rate = 2 - power``, the loss is ``y**rate`` times the integral of
        ``exp(rate * t) - exp((rate - 1) * t)`` from 0 to x. Where y is 0, it is
        ``mean**rate / rate``, which is its gradient divided by the rate.
        """
        rate, is_positive = self._rate, y > 0
        log_y = np.log(np.where(is_positive, y, 1.0))
        x, unit = eta[:, 0] - log_y, self.curvature(log_y)
        up, down = _exp_integral(rate, x), _exp_integral(rate - 1, x)
        at_zero = self.curvature(eta[:, 0])
        losses = np.where(is_positive, unit * (up - down), at_zero / (rate or 1))
        slopes = np.where(is_positive, -at_zero * _exp_integral(1, -x), at_zero)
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
    """The Tweedie loss for a power above 2, without the constant term that swamps it.

    At such a power a tiny target has a huge deviance whatever is predicted, and the rounding of
    that constant would hide all gains. Here a row's loss at the prediction `mean` is proportional
    to its squared relative error instead, and changes from there as the deviance does.
    """

    def __init__(self, power: float, mean: float) -> None:
        super().__init__(power)
        self._mean = mean

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        rate, x, ratio = self._rate, eta[:, 0] - np.log(self._mean), y / self._mean
        losses = (1 - ratio) ** 2 / 2 + _exp_integral(rate, x) - ratio * _exp_integral(rate - 1, x)
        slopes = -self.curvature(eta[:, 0]) * _exp_integral(1, np.log(y) - eta[:, 0])
        return self._mean**rate * losses, slopes[:, None]


class Gamma(Tweedie):
    """Half the gamma deviance, which is the Tweedie loss at power 2."""

    name = "gamma"
    score_label = "mean gamma deviance"

    def __init__(self) -> None:
        super().__init__(2.0)


class Bounded(Loss):
    """Half the binomial deviance of y as a fraction of the range from `low` to `high`.

    The link is the logit of that fraction, so predictions stay within the range.
    """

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

    def _fraction_of_range(self, y: Array) -> Array:
        return np.clip((y - self._low) / (self._high - self._low), 0, 1)

    def mean(self, eta: Array) -> Array:
        mean: Array = self._low + (self._high - self._low) * special.expit(eta)
        return np.minimum(mean, self._high)

    def mean_slope(self, eta: Array) -> Array:
        return np.asarray((self._high - self._low) * special.expit(eta) * special.expit(-eta))

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean - self._low) - np.log(self._high - mean)
        return eta

    def export_link(self) -> Link:
        return Link("Sigmoid", self._low, self._high - self._low)

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        fraction, odds = self._fraction_of_range(y), np.exp(-np.abs(eta[:, 0]))
        losses = np.log1p(odds) + np.maximum(eta[:, 0], 0) - fraction * eta[:, 0]
        slopes = np.where(eta[:, 0] > 0, 1.0, odds) / (1 + odds) - fraction
        return losses - special.entr(fraction) - special.entr(1 - fraction), slopes[:, None]

    def curvature(self, eta: Array) -> Array:
        return BinaryLogLoss().curvature(eta)
