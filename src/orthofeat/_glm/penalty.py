"""The penalty on coefficients, whose last row holds the intercepts and is free."""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array


class Penalty(NamedTuple):
    """``sum(l2 * coef**2) / 2 + sum(l1 * abs(coef))``, with a weight for each row of `coef`."""

    l2: Array
    l1: Array

    @classmethod
    def of(cls, l2: Array, l1: float = 0.0) -> "Penalty":
        """From a ridge weight for each feature."""
        return cls(np.append(l2, 0.0), np.append(np.full(len(l2), l1), 0.0))

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float, size: int) -> "Penalty":
        l1 = alpha * l1_ratio
        return cls.of(np.full(size, alpha - l1), l1)

    def ridge(self, coef: Array) -> tuple[float, Array]:
        """The smooth part, and its gradient."""
        gradient = self.l2[:, None] * coef
        return float((gradient * coef).sum()) / 2, gradient

    def value(self, coef: Array) -> float:
        return self.ridge(coef)[0] + float((self.l1[:, None] * np.abs(coef)).sum())

    def damped(self, damping: float) -> Array:
        """`l2`, raised for every feature."""
        return np.append(self.l2[:-1] + damping, 0.0)
