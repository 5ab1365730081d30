"""Losses of a linear predictor `eta`, which has a row for each row and a column for each output.

Each is half a deviance, so a perfect fit has loss 0.
"""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from orthofeat._core.arrays import Array

# Keeps exp finite; a line search steps back long before it matters. No target is as large.
_LARGEST_LOG = 330.0


class Loss(ABC):
    name: str
    n_outputs = 1
    # A mean loss times this is scikit-learn's score: negative MSE, deviance or log-loss.
    score_factor = -2.0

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


class SquaredError(Loss):
    name = "squared_error"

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


class BinaryLogLoss(Loss):
    """y is 0 or 1."""

    name = "log_loss"
    score_factor = -1.0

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


class MultinomialLogLoss(Loss):
    """y is the class number. Adding one value to a whole row of `eta` changes nothing."""

    name = "log_loss"
    score_factor = -1.0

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


def log_loss(n_classes: int) -> Loss:
    return BinaryLogLoss() if n_classes == 2 else MultinomialLogLoss(n_classes)
