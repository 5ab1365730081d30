"""The choice of a solver, from the loss, the penalty and the size of a problem."""

from dataclasses import replace

from orthofeat._core.bordered import NO_LABELS
from orthofeat._glm.folds import Folds
from orthofeat._glm.iterative import IterativeSolver
from orthofeat._glm.least_squares import DualSolver, GramSolver
from orthofeat._glm.linalg import QUICK_SIZE
from orthofeat._glm.one_step import OneStepSolver
from orthofeat._glm.problem import Problem
from orthofeat._glm.several_targets import SeveralTargetsSolver
from orthofeat._glm.solver import (
    DENSE_SIZE,
    Solver,
    SolverOptions,
    Start,
    has_room_for,
    has_room_for_hessians,
)

# The most rows for `DualSolver`, whose memory grows with their square. Beyond it another solver
# runs.
_MOST_DUAL_ROWS = 12_000


def choose_solver(
    problem: Problem, folds: Folds | None, options: SolverOptions, start: Start | None = None
) -> Solver:
    """Return the solver that suits the problem's loss, size, penalty and folds."""
    n_rows, size = problem.rows.n_rows, problem.size
    if problem.loss.has_separate_outputs:
        if not has_room_for(1, size * max(problem.dense_size, 1)):
            raise ValueError(
                f"A y with several columns needs at most {DENSE_SIZE} features, got {size}. Wrap "
                "the model in scikit-learn's MultiOutputRegressor."
            )
        return SeveralTargetsSolver(problem, folds, options)
    if problem.cone and size > DENSE_SIZE:
        raise ValueError(f"monotonic_cst needs at most {DENSE_SIZE} features, got {size}.")
    is_ridge = not (options.l1_ratio or problem.cone)
    if not is_ridge and size > DENSE_SIZE:  # with label features it would form a dense Gram matrix
        problem = replace(problem, labels=NO_LABELS)
    # A few passes with a Hessian at hand cost far less than a Gram matrix.
    can_iterate = start is not None and start.hessians is not None and options.max_iter >= 100
    if problem.loss.is_least_squares and not can_iterate:
        has_room = has_room_for_hessians(problem)
        is_wide = problem.dense_size > max(n_rows, 2 * QUICK_SIZE) or not has_room
        if is_wide and is_ridge and n_rows <= _MOST_DUAL_ROWS:
            return DualSolver(problem, folds, options)
        if has_room:
            return GramSolver(problem, folds, options)
    if is_ridge and folds is not None and folds.is_partition:
        return OneStepSolver(problem, folds, options)
    return IterativeSolver(problem, folds, options)
