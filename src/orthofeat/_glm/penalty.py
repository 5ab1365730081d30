"""The elastic-net penalty on a matrix of coefficients, whose last row of intercepts is exempt."""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array


class Penalty(NamedTuple):
    """The penalty ``sum(l2 * coef**2) / 2 + sum(l1 * abs(coef))``.

    `l2` and `l1` hold a strength for each row of `coef`. Their last entry, for the intercepts, is
    0.
    """

    l2: Array
    l1: Array

    @classmethod
    def of(cls, l2: Array, l1: float = 0.0) -> "Penalty":
        """Return the penalty with an L2 strength for each feature, and one L1 strength for all."""
        return cls(np.append(l2, 0.0), np.append(np.full(len(l2), l1), 0.0))

    @classmethod
    def elastic_net(cls, alpha: float, l1_ratio: float, size: int) -> "Penalty":
        """Return the penalty on `size` features, with `alpha` split by `l1_ratio`."""
        l1 = alpha * l1_ratio
        return cls.of(np.full(size, alpha - l1), l1)

    def ridge(self, coef: Array) -> tuple[float, Array]:
        """Return the value of the L2 term at `coef`, and its gradient."""
        gradient = self.l2[:, None] * coef
        return float((gradient * coef).sum()) / 2, gradient

    def value(self, coef: Array) -> float:
        return self.ridge(coef)[0] + float((self.l1[:, None] * np.abs(coef)).sum())

    def damped(self, damping: float) -> Array:
        """Return `l2` with `damping` added for every feature, but not for the intercepts."""
        return np.append(self.l2[:-1] + damping, 0.0)
