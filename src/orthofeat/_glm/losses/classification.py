"""The log-loss, for two classes and for more."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._glm.losses.base import Loss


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
