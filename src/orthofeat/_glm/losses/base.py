"""The interface that the solvers, the search and the export use for every loss.

A loss is a function of the target `y` and of the linear predictor `eta`, which is an array of shape
(n_rows, n_outputs). All but the pinball loss are half a deviance, which is 0 for a perfect fit.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.targets import Target
from orthofeat._onnx.description import Link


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

    def export_link(self) -> Link:
        """Describe `mean` to the ONNX export. A regression loss with a link overrides this."""
        if self.has_link:
            raise NotImplementedError(f"loss={self.name!r} cannot be exported to ONNX.")
        return Link()
