"""The loss of quantile regression, smoothed on a scale that is taken from the errors of a fit.

The pinball loss of an error u = eta - y is ``max(u, 0) - level * u``. Averaged over logistic noise
of scale `width`, it becomes

    width * log(1 + exp(u / width)) - level * u,

which Newton's method can minimise. The optimum is the quantile of the target plus that noise, so
its bias falls with the square of the width (Fernandes, Guerre and Horta 2021). `best_shift`
removes the part of that bias which all rows share.

If predictions are raised to 0, a target of 0 is met by any negative eta, as in Powell's censored
regression. Its loss is then ``(1 - level) * max(eta, 0)``, so the zeros do not hold the fit flat.
"""

from dataclasses import astuple, dataclass, replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.losses.base import Loss
from orthofeat._glm.targets import Target

# The smoothing width is the radius of the errors times ``_WIDTH * (coefficients / rows) ** 0.4``,
# with that factor clipped to `_WIDTH_RANGE`. A wider loss is less noisy and converges sooner, and a
# narrower one is less biased.
_WIDTH, _WIDTH_RANGE = 3.0, (0.15, 1.0)
# At the median, the radius covers this fraction of the errors.
_MOST_COVERED = 0.25
# The least fraction of the smoothing width that a fit of own features keeps. Lower means less bias,
# but more noise and slower convergence.
_FINAL_FRACTION = 0.4
# Two floors on the radius, which many tied targets would drive to 0, since they can be fitted
# exactly. The first is a fraction of the mean error, so that a fit can reach a few rows that are
# far from the rest. It falls from the median to the outermost levels. The second is a fraction of
# the target's usual distance from its quantile.
_OF_MEAN_ERROR, _OF_TARGET = (0.3, 0.03), 1e-4
# A target is an outlier beyond this many usual distances from the quantile, and the excess is left
# out of its loss. The excess is the same for every fit, and would hide the gains on all other rows.
_OUTLIER_DISTANCE = 30
# The fraction of the expected curvature that is added to the observed one. It keeps a Hessian
# non-singular where no error is near 0, at the cost of slightly shorter Newton steps.
_CURVATURE_FLOOR = 1e-3
# The expected curvature is measured in at most this many bins of the prediction, each with about
# this many errors within the radius or more. More bins follow it better, but each is noisier.
_MOST_BINS, _ERRORS_PER_BIN = 8, 50
# Held-out rows set the level only if this many of them should lie on its rarer side.
_ROWS_BEYOND = 5
# Sums of weights count as equal within this fraction of the total.
_ROUNDING = 1e-9


def _quantiles(values: Array, weights: Array, levels: list[float]) -> list[float]:
    """Return, for each level, the least value with that fraction of the weight at or below it."""
    order = np.argsort(values)
    fractions = np.cumsum(weights[order]) / weights.sum()
    found: list[float] = values[
        order[np.searchsorted(fractions, np.array(levels) - _ROUNDING)]
    ].tolist()
    return found


@dataclass(frozen=True)
class Pinball(Loss):
    """The smoothed pinball loss, whose optimum is the quantile at `level`.

    `curvature` returns the expected curvature, which is the density of the errors at 0, given the
    prediction. `with_initial_scale` and `with_scale_from_fit` set all fields after the first two
    from the data.
    """

    name = "quantile"
    score_factor = -1.0
    score_label = "mean pinball loss"
    effect_label = "effect on the quantile"
    has_link = False
    has_unbounded_influence = False
    has_scale = True
    has_level = True

    level: float = 0.5  # the level of the quantile to predict, between 0 and 1
    is_censored: bool = False  # whether the lowest target is 0, and predictions are raised to it
    constant: float = 0.0  # the quantile of the target itself
    radius: float = 1.0  # the size that `_radius_fraction` of the errors stay within
    usual: float = 1.0  # the median of the targets' non-zero distances from `constant`
    smoothing: float = 1.0  # the `width`, as a fraction of the radius
    # The mean prediction in each bin, and the density of the errors at 0 in that bin relative to
    # their density in all rows.
    profile: tuple[tuple[float, ...], tuple[float, ...]] = (0.0,), (1.0,)

    @property
    def width(self) -> float:
        """The scale of the logistic noise that smooths the loss, in the unit of the target."""
        return self.radius * self.smoothing

    def with_initial_scale(self, y: Array, weights: Array) -> "Pinball":
        (constant,) = _quantiles(y, weights, [self.level])
        distances, usual = np.abs(y - constant), 1e-7 * abs(constant) + 1e-20
        if weights @ (distances > 0):
            (usual,) = _quantiles(distances, weights * (distances > 0), [0.5])
        loss = replace(self, constant=constant, usual=usual)
        return loss.with_scale_from_fit(np.full((len(y), 1), constant), y, weights, 0)

    @property
    def _radius_fraction(self) -> float:
        """The fraction of the errors that `radius` covers, which is smaller for outer quantiles."""
        return min(_MOST_COVERED, 1.5 * self.level, 1.5 * (1 - self.level))

    @property
    def longest_step(self) -> float:
        return 4 * self.radius

    def with_scale_from_fit(
        self, eta: Array, y: Array, weights: Array, effective: float
    ) -> "Pinball":
        """Return the loss with its radius, smoothing and profile set from the errors of a fit.

        A quantile fit passes through about one row for each effective coefficient, so that many of
        the smallest errors are set aside. So is the bias of the present smoothing, which would
        otherwise keep the radius wide.
        """
        count, predictions = float(weights.sum()), eta[:, 0]
        sizes = np.abs(self._errors(eta + self.best_shift(eta, y, weights), y))
        fitted = min(effective / count, 0.5)
        levels = [fitted + (1 - fitted) * self._radius_fraction]
        mean = np.minimum(sizes, _OUTLIER_DISTANCE * self.usual) @ weights / count
        share = np.interp(self._radius_fraction, (0, _MOST_COVERED), _OF_MEAN_ERROR[::-1])
        least = max(float(share * mean), _OF_TARGET * self.usual)
        radius = max(*_quantiles(sizes, weights, levels), least)
        smoothing = float(np.clip(_WIDTH * ((effective + 10) / count) ** 0.4, *_WIDTH_RANGE))

        n_bins = int(min(_MOST_BINS, count * self._radius_fraction / _ERRORS_PER_BIN))
        edges = _quantiles(predictions, weights, [k / n_bins for k in range(1, n_bins)])
        bins, centres, densities = np.searchsorted(edges, predictions), [], []
        for k in np.flatnonzero(np.bincount(bins, weights)):
            rows = np.flatnonzero(bins == k)
            centres.append(float(np.average(predictions[rows], weights=weights[rows])))
            densities.append(
                radius / max(_quantiles(sizes[rows], weights[rows], levels)[0], radius / 2)
            )
        profile = tuple(centres), tuple(densities)
        return replace(self, radius=radius, smoothing=smoothing, profile=profile)

    def for_final_fit(self) -> "Pinball":
        """Return the loss with less smoothing if each coefficient has many rows.

        Only then does the bias of the smoothing show.
        """
        return replace(self, smoothing=self.smoothing * max(self.smoothing, _FINAL_FRACTION))

    def _errors(self, eta: Array, y: Array) -> Array:
        return np.asarray((np.maximum(eta[:, 0], 0) if self.is_censored else eta[:, 0]) - y)

    @property
    def rows_for_level(self) -> float:
        return _ROWS_BEYOND / min(self.level, 1 - self.level)

    @property
    def side(self) -> float:
        return float(np.sign(self.level - 0.5))

    def best_shift(self, eta: Array, y: Array, weights: Array, count: float = np.inf) -> float:
        """Return the shift nearest to 0 at which the unsmoothed loss has a minimum."""
        # Of n held-out rows, the k-th lowest has a fraction k / (n + 1) of new rows below it.
        level, total = self.level + (self.level - 0.5) / count, weights.sum()
        # The slope in the shift jumps where a prediction passes its target, or rises above 0.
        places, jumps, first = y - eta[:, 0], weights, -level * total
        if self.is_censored:
            places, jumps, first = np.append(places, -eta), np.append(jumps, -level * weights), 0
        order = np.argsort(places, kind="stable")
        places, slopes = places[order], np.append(first, first + np.cumsum(jumps[order]))
        here, flat = int(np.searchsorted(places, 0, side="right")), _ROUNDING * total
        if slopes[here] < -flat:  # the minimum is at the first jump that ends the fall
            has_ended = np.append(slopes[here + 1 : -1] >= -flat, True)
            return float(places[min(here + int(has_ended.argmax()), len(places) - 1)])
        before_rise = int(np.flatnonzero(slopes[: here + 1] <= flat).max(initial=0))
        return float(places[before_rise]) if before_rise < here else 0.0

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def null_intercept(self, target: Target) -> Array:
        return np.array([self.constant])

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        errors = eta[:, 0] - y
        sums = 1 + np.exp(np.abs(errors) / -self.width)
        above, rounded = 0.5 + np.copysign(1 / sums - 0.5, errors), self.width * np.log(sums)
        over = np.maximum(errors, 0)
        losses, slopes = over + rounded - self.level * errors, above - self.level
        # An outlying y is left out of its loss as far as it lies beyond the cutoff.
        cutoff = _OUTLIER_DISTANCE * self.usual
        if len(far := np.flatnonzero(np.abs(y - self.constant) > cutoff)):
            sides = np.sign(y[far] - self.constant)
            inside = (eta[far, 0] - self.constant - sides * cutoff) * ((sides < 0) - self.level)
            losses[far] = np.maximum(sides * errors[far], 0) + rounded[far] + inside
        if self.is_censored:
            zeros = np.flatnonzero(y == 0)
            losses[zeros] = (1 - self.level) * (over[zeros] + rounded[zeros])
            slopes[zeros] = (1 - self.level) * above[zeros]
        return losses, slopes[:, None]

    def comparable_losses(self, eta: Array, y: Array) -> Array:
        """Return the unsmoothed pinball loss, with outlying errors counted by their logarithm."""
        errors, cutoff = self._errors(eta, y), _OUTLIER_DISTANCE * self.usual
        sizes = np.minimum(np.abs(errors), cutoff)
        sizes += cutoff * np.log(np.maximum(np.abs(errors), cutoff) / cutoff)
        return np.asarray(sizes * np.where(errors > 0, 1 - self.level, self.level))

    def curvature(self, eta: Array) -> Array:
        return np.interp(eta, *self.profile) * (self._radius_fraction / (2 * self.radius))

    def step_limits(self, eta: Array, y: Array) -> tuple[Array, float]:
        """Return curvatures that are so low for far rows that one step can reach their targets."""
        secants = max(self.level, 1 - self.level) / (np.abs(self._errors(eta, y)) + self.width)
        return np.minimum(self.curvature(eta), secants[:, None]), np.inf

    def for_solving(self, target: Target) -> Loss:
        return _ObservedPinball(*astuple(self))


class _ObservedPinball(Pinball):
    """The pinball loss with each row's observed curvature, so that Newton steps converge fast."""

    def curvature_at(self, eta: Array, y: Array) -> Array:
        odds = np.exp(np.abs(eta - y[:, None]) / -self.width)
        observed = odds / (1 + odds) ** 2 / self.width
        if self.is_censored:
            observed[y == 0] *= 1 - self.level
        return np.asarray(observed + _CURVATURE_FLOOR * self.curvature(eta))
