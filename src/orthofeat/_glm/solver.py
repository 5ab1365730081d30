"""The interface of the solvers: fits along a path of penalties, on all rows or on a fold."""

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

# The most coefficients whose Gram matrix or Hessian is formed. Such a matrix takes 290 MB, and
# larger problems use methods that need less memory but more passes or fewer rows.
DENSE_SIZE = 6000
_FEW_CLASSES = 32
# A fit counts as not converged if it could still gain more than this fraction of the loss with no
# features. A lower value would report shortfalls that make no visible difference.
VISIBLE_GAIN = 1e-6


def has_room_for(n_outputs: int, n_entries: int) -> bool:
    """Return whether a matrix of `n_entries` for each output fits in `DENSE_SIZE` squared entries.

    The room shrinks beyond `_FEW_CLASSES`. A lookup has a feature for each class, so memory would
    otherwise grow with the cube of the classes.
    """
    return n_outputs * n_entries * max(n_outputs / _FEW_CLASSES, 1) ** 2 <= DENSE_SIZE**2


def has_room_for_hessians(problem: Problem) -> bool:
    """Return whether there is room for a Hessian for each output of the loss."""
    return has_room_for(problem.loss.n_outputs, problem.size * max(problem.dense_size, 1))


@dataclass(frozen=True)
class SolverOptions:
    """The settings of a solver that stay the same along a path of alphas."""

    l1_ratio: float = 0.0
    max_iter: int = 1000
    tol: float = 1e-8
    on_iteration: Callable[[], object] | None = None  # called for each new point that is tried


class Solution(NamedTuple):
    """The result of a fit. The last row of `coef` holds the intercepts."""

    coef: Array
    n_iter: int = 1
    converged: bool = True


class Start(NamedTuple):
    """A warm start: what an earlier fit hands on to save work. It need only be roughly right."""

    coef: Array
    hessians: list[Bordered] | None = None  # in the form that `Problem.hessians` returns

    def of_outputs(self, outputs: Array) -> "Start":
        """Return the start for the features in `outputs`, without Hessians if any is dropped."""
        if len(outputs) + 1 == len(self.coef):
            return self
        return Start(self.coef[np.append(outputs, -1)])


class FoldLosses(NamedTuple):
    """The summed losses and weights of a fold's training rows and of its held-out rows."""

    train_loss: float
    train_weight: float
    test_loss: float
    test_weight: float
    converged: bool = True


class Solver(ABC):
    """The base class of solvers, which fit a `Problem` at given strengths `alpha` of the penalty.

    The argument `outputs` of a method holds the numbers of the features to use, so that one solver
    serves all degrees.
    """

    # Whether what the solver caches between calls to `validate` serves all folds of one degree,
    # rather than all degrees of one fold. Cross-validation orders its calls to match.
    holds_one_degree = False

    def __init__(self, problem: Problem, folds: Folds | None, options: SolverOptions) -> None:
        self.problem, self.folds, self.options = problem, folds, options

    @abstractmethod
    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        """Return the fit to all rows. `start` covers all features, not only those in `outputs`."""

    @abstractmethod
    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        """Fit a fold's training rows at each of the decreasing `alphas`, and yield the losses."""

    def hessians(self, outputs: Array, coef: Array, alpha: float) -> list[Bordered]:
        """Return `Problem.hessians`, or an estimate good enough for confidence bands at `alpha`."""
        return self.problem.with_outputs(outputs).hessians(coef)

    def omitted_losses(self, fold: int) -> tuple[float, float]:
        """Return the constants that `validate` omits from the training and held-out losses."""
        return 0.0, 0.0

    def unbound(self) -> Self:
        """Return a copy of the solver for the problem without the inequalities of its cone."""
        twin = copy.copy(self)
        twin.problem = replace(self.problem, cone=None)
        return twin

    @property
    def path_is_cheap(self) -> bool:
        """Whether further values of alpha cost next to nothing."""
        return False

    def folds_at_once(self) -> int:
        """Return how many threads may call `validate` at the same time from now on."""
        return 1

    def _null_scales(self) -> tuple[Array, Array]:
        """Return each feature's gradient and centred curvature at the fit that has only intercepts.

        Only an L1 term needs the gradient, so without one it may be returned as zeros.
        """
        coef = self.problem.null_coefficients()
        first, second = self.problem.curvature_moments(coef)
        gradient = self.problem.slope(coef).gradient if self.options.l1_ratio else coef
        return gradient[:-1], (second - first**2 / first[-1])[:-1]

    def alpha_grid(self, n_rows: int) -> list[float]:
        """Return decreasing alphas, from one that shrinks nearly all to one that hardly matters."""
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
