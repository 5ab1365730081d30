"""What every solver offers: fits along a path of penalties, on all rows or on a fold."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._glm.folds import Folds
from orthofeat._glm.problem import Problem

# The most coefficients whose Gram matrix or Hessian is formed: 290 MB.
DENSE_SIZE = 6000
# A fit has stopped short if it misses more than this share of the loss with no features.
VISIBLE_GAIN = 1e-6


def has_room_for_hessians(problem: Problem) -> bool:
    """Whether one for each output takes no more memory than a matrix of `DENSE_SIZE`."""
    return problem.loss.n_outputs * problem.size * max(problem.dense_size, 1) <= DENSE_SIZE**2


@dataclass(frozen=True)
class SolverOptions:
    l1_ratio: float = 0.0
    max_iter: int = 1000
    tol: float = 1e-8
    on_iteration: Callable[[], object] | None = None


class Solution(NamedTuple):
    coef: Array
    n_iter: int = 1
    converged: bool = True


class Start(NamedTuple):
    """What an earlier fit hands on to save work. It need only be roughly right."""

    coef: Array
    hessians: list[Bordered] | None = None  # as `Problem.hessians`

    def of_outputs(self, outputs: Array) -> "Start":
        if len(outputs) + 1 == len(self.coef):
            return self
        return Start(self.coef[np.append(outputs, -1)])


class FoldLosses(NamedTuple):
    """Summed losses and weights of a fold's training and held-out rows."""

    train_loss: float
    train_weight: float
    test_loss: float
    test_weight: float
    converged: bool = True


class Solver(ABC):
    """`outputs` are the numbers of the features to use, so one solver serves all degrees."""

    # What it keeps between calls to `validate` serves one degree; or else all degrees of a fold.
    holds_one_degree = False

    def __init__(self, problem: Problem, folds: Folds | None, options: SolverOptions) -> None:
        self.problem, self.folds, self.options = problem, folds, options

    @abstractmethod
    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        """Fit all rows. `start` is for all features."""

    @abstractmethod
    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        """Fit and score a fold at each of the decreasing `alphas`."""

    def hessians(self, outputs: Array, coef: Array, alpha: float) -> list[Bordered]:
        """As `Problem.hessians`, or close enough to them for the bands of a ridge `alpha`."""
        return self.problem.with_outputs(outputs).hessians(coef)

    def omitted_losses(self, fold: int) -> tuple[float, float]:
        """What `validate` leaves out of a fold's training and held-out losses, for every fit."""
        return 0.0, 0.0

    def unbound(self) -> Self:
        """The solver of the problem without its cone."""
        twin = copy.copy(self)
        twin.problem = replace(self.problem, cone=None)
        return twin

    @property
    def path_is_cheap(self) -> bool:
        """Whether more values of alpha cost next to nothing."""
        return False

    def folds_at_once(self) -> int:
        """How many threads may call `validate` together from now on."""
        return 1

    def _null_scales(self) -> tuple[Array, Array]:
        """With no features: the loss's gradient in each, and its centred curvature."""
        coef = self.problem.null_coefficients()
        first, second = self.problem.curvature_moments(coef)
        gradient = self.problem.slope(coef).gradient if self.options.l1_ratio else coef
        return gradient[:-1], (second - first**2 / first[-1])[:-1]

    def alpha_grid(self, n_rows: int) -> list[float]:
        """Decreasing penalties, from one that leaves little to one that hardly matters."""
        gradient, curvature = self._null_scales()
        curvature = curvature[curvature > 1e-12 * curvature.max(initial=0)]
        steepest = np.abs(gradient).max(initial=0)
        ratio = self.options.l1_ratio
        if not curvature.size or (ratio and not steepest):
            return [1.0]
        high, low = 100 * curvature.max(), 1e-4 * np.median(curvature) / n_rows
        per_decade = 4 if self.path_is_cheap else 2
        if ratio:
            # The L1 term acts on the scale of the slopes, which follows y's units, and the L2
            # term on that of the curvature. The grid must reach below both.
            l2_reach = 1 / (1 - ratio) if ratio < 1 else np.inf
            high = min(steepest / max(ratio, 1e-3), high * l2_reach)
            low, per_decade = 1e-4 * min(steepest, np.median(curvature) * l2_reach), 4
        count = int(np.clip(np.log10(high / low) * per_decade + 1.5, 2, 80))
        grid: list[float] = np.geomspace(high, low, count).tolist()
        return grid
