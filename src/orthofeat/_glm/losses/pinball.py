"""The loss of quantile regression, smoothed on a scale that is taken from the errors of a fit.

The pinball loss of an error u = eta - y is ``max(u, 0) - level * u``. Averaged over logistic noise
of scale `width`, it becomes

    width * log(1 + exp(u / width)) - level * u,

which Newton's method can minimise. The optimum is the quantile of the target plus that noise, so
its bias falls with the square of the width (Fernandes, Guerre and Horta 2021).
"""

from dataclasses import astuple, dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._glm.losses.base import Loss
from orthofeat._glm.targets import Target

# The width is the radius of the errors times `_WIDTH * (weights / rows) ** 0.4`, within a range. A
# wider loss is less noisy and converges sooner, and a narrower one is less biased.
_WIDTH, _WIDTH_RANGE = 3.0, (0.15, 1.0)
_FINAL_SHARE = 0.4  # the least share of that width which the final fit keeps
# Many tied targets can be fitted exactly, and would drive the radius to 0. It stays above the first
# share of a large error, which is the size that four in five stay below, and above the second share
# of the target's usual distance from its quantile.
_OF_LARGE_ERROR, _OF_TARGET = 0.03, 1e-4
# A target's distance beyond this many usual distances is left out of its loss. That part is the
# same for every fit, and would hide the gains on all other rows.
_WILD = 30
# This share of the expected curvature keeps a Hessian regular where no error is near 0.
_FLOOR = 1e-3
# That curvature is measured in bins of the prediction, which need this many small errors each.
_MOST_BINS, _ERRORS_PER_BIN = 8, 50


def _quantiles(values: Array, weights: Array, levels: list[float]) -> list[float]:
    """The least values with these shares of the weight at or below them."""
    order = np.argsort(values)
    shares = np.cumsum(weights[order]) / weights.sum()
    found: list[float] = values[order[np.searchsorted(shares, np.array(levels) - 1e-9)]].tolist()
    return found


@dataclass(frozen=True)
class Pinball(Loss):
    """Its `curvature` is the expected one: the density of the errors at 0, given the prediction."""

    name = "quantile"
    score_factor = -1.0
    score_label = "mean pinball loss"
    effect_label = "effect on the quantile"
    has_link = False
    can_be_wild = False
    has_scale = True

    level: float = 0.5
    constant: float = 0.0  # the quantile of the target itself
    radius: float = 1.0  # the distance from 0 within which `_share` of the errors lie
    usual: float = 1.0  # the median distance from it, of the targets that differ from it
    smoothing: float = 1.0  # the width of a median's loss, as a share of the radius
    # Some predictions, and the density of the errors there over that in all rows.
    profile: tuple[tuple[float, ...], tuple[float, ...]] = (0.0,), (1.0,)

    @cached_property
    def width(self) -> float:
        # Smoothing moves an outer quantile by up to logit(level) widths, and so adds to the radius.
        return float(self.radius * self.smoothing / (1 + abs(special.logit(self.level)) / 2))

    def prepared(self, y: Array, weights: Array) -> "Pinball":
        (constant,) = _quantiles(y, weights, [self.level])
        distances, usual = np.abs(y - constant), 1e-7 * abs(constant) + 1e-20
        if weights @ (distances > 0):
            (usual,) = _quantiles(distances, weights * (distances > 0), [0.5])
        loss = replace(self, constant=constant, usual=usual)
        return loss.adapted(np.full((len(y), 1), constant), y, weights, 0)

    @property
    def _share(self) -> float:
        return min(0.25, 1.5 * self.level, 1.5 * (1 - self.level))

    @property
    def longest_step(self) -> float:
        return 4 * self.radius

    def adapted(self, eta: Array, y: Array, weights: Array, effective: float) -> "Pinball":
        """A fit passes through about one row for each of its weights, so those are set aside."""
        count, predictions, sizes = float(weights.sum()), eta[:, 0], np.abs(eta[:, 0] - y)
        fitted = min(effective / count, 0.5)
        levels = [fitted + (1 - fitted) * share for share in (self._share, 0.8)]
        radius, large = _quantiles(sizes, weights, levels)
        radius = max(radius, _OF_LARGE_ERROR * large, _OF_TARGET * self.usual)
        smoothing = float(np.clip(_WIDTH * ((effective + 10) / count) ** 0.4, *_WIDTH_RANGE))

        n_bins = int(min(_MOST_BINS, count * self._share / _ERRORS_PER_BIN))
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
        """Narrower where there are many rows for each weight, since only there the bias shows."""
        return replace(self, smoothing=self.smoothing * max(self.smoothing, _FINAL_SHARE))

    def mean(self, eta: Array) -> Array:
        return eta

    def link(self, mean: Array) -> Array:
        return mean

    def null_intercept(self, target: Target) -> Array:
        return np.array([self.constant])

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        errors = eta[:, 0] - y
        odds = np.exp(np.abs(errors) / -self.width)
        slopes = np.where(errors > 0, 1.0, odds) / (1 + odds) - self.level
        tame = y.clip(self.constant - _WILD * self.usual, self.constant + _WILD * self.usual)
        sides = np.where(y < tame, -1, 1)  # the formula that leaves a wild y out of the sum
        losses = np.maximum(sides * errors, 0) + ((sides < 0) - self.level) * (eta[:, 0] - tame)
        return losses + self.width * np.log1p(odds), slopes[:, None]

    def compared(self, eta: Array, y: Array) -> Array:
        """The pinball loss, in which the size of a wild error counts by its logarithm."""
        errors, reach = eta[:, 0] - y, _WILD * self.usual
        sizes = np.minimum(np.abs(errors), reach)
        sizes += reach * np.log(np.maximum(np.abs(errors), reach) / reach)
        return np.asarray(sizes * np.where(errors > 0, 1 - self.level, self.level))

    def curvature(self, eta: Array) -> Array:
        return np.interp(eta, *self.profile) * (self._share / (2 * self.radius))

    def for_solving(self, target: Target) -> Loss:
        return _Observed(*astuple(self))


class _Observed(Pinball):
    """With each row's own curvature, which Newton's method needs to converge quickly."""

    def curvature_at(self, eta: Array, y: Array) -> Array:
        odds = np.exp(np.abs(eta - y[:, None]) / -self.width)
        return np.asarray(odds / (1 + odds) ** 2 / self.width + _FLOOR * self.curvature(eta))
