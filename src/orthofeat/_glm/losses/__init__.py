"""The losses that a model can minimise. `regression_losses` lists those that `loss=` accepts."""

from orthofeat._glm.losses.base import Loss
from orthofeat._glm.losses.classification import BinaryLogLoss, LogLoss, MultinomialLogLoss
from orthofeat._glm.losses.pinball import Pinball
from orthofeat._glm.losses.regression import (
    Bounded,
    Gamma,
    Poisson,
    SquaredError,
    SquaredErrors,
    Tweedie,
)

__all__ = [
    "Bounded",
    "LogLoss",
    "Loss",
    "Poisson",
    "SquaredError",
    "SquaredErrors",
    "log_loss",
    "regression_losses",
]


def regression_losses(
    low: float = 0.0,
    high: float = 1.0,
    power: float = 1.5,
    quantile: float = 0.5,
    has_floor: bool = False,
) -> dict[str, Loss]:
    """Return every regression loss by name, for a target that runs from `low` to `high`.

    `power` is that of the Tweedie loss, and `quantile` is the level of the pinball loss.
    `has_floor` says that negative predictions are raised to 0.
    ``loss="auto"`` keeps the first loss unless another validates clearly better.
    """
    losses = [
        SquaredError(),
        Poisson(),
        Bounded(low, high),
        Gamma(),
        Tweedie(power),
        Pinball(quantile, is_censored=has_floor and low == 0 < high),
    ]
    return {loss.name: loss for loss in losses}


def log_loss(n_classes: int) -> LogLoss:
    """Return the log-loss for a target with `n_classes` classes."""
    return BinaryLogLoss() if n_classes == 2 else MultinomialLogLoss(n_classes)
