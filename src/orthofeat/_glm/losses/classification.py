"""The log-loss, for two classes and for more."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import combinations

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array
from orthofeat._glm.losses.base import Loss


class LogLoss(Loss):
    """The negative logarithm of the probability that the model gives to a row's class."""

    name = "log_loss"
    score_factor = -1.0
    score_label = "mean log-loss"
    effect_label = "effect on log-odds"
    has_dispersion = False
    has_unbounded_influence = False
    can_separate = True

    @abstractmethod
    def probabilities(self, eta: Array) -> Array:
        """Return the probabilities of the classes, of shape (n_rows, n_classes)."""

    @abstractmethod
    def log_probabilities(self, eta: Array) -> Array:
        """Return the logarithms of `probabilities`, accurate even for tiny probabilities."""


class BinaryLogLoss(LogLoss):
    """The log-loss for two classes: y is 0 or 1, and `eta` is the log-odds of class 1."""

    def mean(self, eta: Array) -> Array:
        probability: Array = special.expit(eta)
        return probability

    def link(self, mean: Array) -> Array:
        eta: Array = special.logit(mean)
        return eta

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        sign = 1.0 - 2.0 * y
        wrong_log_odds = eta[:, 0] * sign  # the log-odds of the wrong class
        odds = np.exp(-np.abs(wrong_log_odds))
        wrong_probability = np.where(wrong_log_odds > 0, 1.0, odds) / (1 + odds)
        return np.log1p(odds) + np.maximum(wrong_log_odds, 0), (wrong_probability * sign)[:, None]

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
    """The log-loss for three or more classes: y is a code, and `eta` has a column per class.

    The probabilities are the softmax of `eta`, so adding one value to a whole row changes nothing.
    """

    def __init__(self, n_classes: int) -> None:
        self.n_outputs = n_classes

    def mean(self, eta: Array) -> Array:
        probabilities: Array = special.softmax(eta, axis=1)
        return probabilities

    def link(self, mean: Array) -> Array:
        eta: Array = np.log(mean) - np.log(mean).mean()
        return eta

    def evaluate(self, eta: Array, y: Array) -> tuple[Array, Array]:
        true_class = np.arange(len(y)), y
        shifted = eta - eta.max(axis=1, keepdims=True)
        gradient = np.exp(shifted)
        total = gradient.sum(axis=1)
        gradient /= total[:, None]
        gradient[true_class] -= 1
        return np.log(total) - shifted[true_class], gradient

    def curvature(self, eta: Array) -> Array:
        probabilities = self.mean(eta)
        curvature: Array = probabilities * (1 - probabilities)
        return curvature

    def hessian_times(self, eta: Array, moves: Array) -> Array:
        probabilities = self.mean(eta)
        centred = moves - np.einsum("ik,ik->i", probabilities, moves)[:, None]
        return np.asarray(probabilities * centred)

    def hessian_terms(self, eta: Array, y: Array) -> Iterator[tuple[Array, Array]]:
        """Yield one term of the Hessian, ``diag(p) - outer(p, p)``, for each pair of classes.

        For the probabilities p and the unit vectors e, the pair (k, m) contributes
        ``p[k] * p[m] * outer(v, v)``, where ``v = e[k] - e[m]``.
        """
        probabilities, axes = self.mean(eta), np.eye(self.n_outputs)
        for k, m in combinations(range(self.n_outputs), 2):
            yield probabilities[:, k] * probabilities[:, m], axes[k] - axes[m]

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta)

    def log_probabilities(self, eta: Array) -> Array:
        logarithms: Array = special.log_softmax(eta, axis=1)
        return logarithms
