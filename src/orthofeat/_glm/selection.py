"""Choosing a solver, and choosing alpha and the degree by cross-validation."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from scipy.stats import rankdata

from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import at_most_threads
from orthofeat._core.threads import parallel_map
from orthofeat._glm.folds import Folds
from orthofeat._glm.iterative import IterativeSolver
from orthofeat._glm.least_squares import DualSolver, GramSolver
from orthofeat._glm.linalg import QUICK_SIZE
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import DENSE_SIZE, Options, Scores, Solver, Start

_MOST_DUAL_ROWS = 12_000
_NEARBY_SHARES = (5, 1, 0.2)


def choose_solver(
    problem: Problem, folds: Folds | None, options: Options, start: Start | None = None
) -> Solver:
    n_rows, size = problem.rows.n_rows, problem.size
    if problem.cone and (options.l1_ratio or size > DENSE_SIZE):
        raise ValueError(
            f"monotonic_cst needs l1_ratio=0 and at most {DENSE_SIZE} features, got "
            f"l1_ratio={options.l1_ratio:g} and {size} features."
        )
    # A few passes with a Hessian at hand cost far less than a Gram matrix.
    can_iterate = start is not None and start.hessians is not None and options.max_iter >= 100
    if problem.loss.is_least_squares and not can_iterate:
        wide = size > max(n_rows, 2 * QUICK_SIZE) or size > DENSE_SIZE
        if wide and n_rows <= _MOST_DUAL_ROWS and not (options.l1_ratio or problem.cone):
            return DualSolver(problem, folds, options)
        if size <= DENSE_SIZE:
            return GramSolver(problem, folds, options)
    return IterativeSolver(problem, folds, options)


def _is_past_its_best(path: Sequence[Scores]) -> bool:
    """Whether the held-out loss has risen three times running, and clearly."""
    losses = np.array([scores.test_loss for scores in path])
    rising = len(losses) > 3 and (np.diff(losses[-4:]) > 0).all()
    return bool(rising and losses[-1] > 1.1 * losses.min())


def cross_validate(
    solver: Solver,
    degrees: dict[Any, Array],
    alphas: Sequence[float] | None,
    n_rows: int,
    progress: Progress,
) -> tuple[dict[str, Any], bool]:
    """Results named as in ``GridSearchCV.cv_results_``, and whether all fits converged.

    `degrees` maps each candidate to its features' numbers. Without `alphas` the solver
    gives a grid, and where fits are costly the first fold decides how far down it to go.
    """
    assert solver.folds is not None
    if alphas is None and solver.problem.cone:  # fits without it show where to look
        free = cross_validate(solver.unbound(), degrees, None, n_rows, progress)[0]
        best = float(free["param_alpha"][free["rank_test_score"].argmin()])
        alphas = [best * share for share in _NEARBY_SHARES]
    n_folds = solver.folds.count
    progress.start("cross-validating", len(degrees) * n_folds)
    may_stop_early = alphas is None and not solver.path_is_cheap
    alphas = solver.alpha_grid(n_rows) if alphas is None else alphas
    decreasing = sorted(set(alphas), reverse=True)
    paths: dict[tuple[Any, int], list[Scores]] = {}

    def validate(job: tuple[Any, int]) -> None:
        degree, fold = job
        tried = decreasing[: len(paths[degree, 0])] if may_stop_early and fold else decreasing
        path: list[Scores] = []
        for scores in solver.validate(fold, degrees[degree], tried):
            path.append(scores)
            if may_stop_early and not fold and _is_past_its_best(path):
                break
        paths[job] = path
        progress.advance()

    jobs = list(product(degrees, range(n_folds)))
    if not solver.holds_one_degree:
        jobs.sort(key=lambda job: job[1])
    at_once = solver.folds_at_once()
    if at_once == 1:
        for job in jobs:
            validate(job)
    else:
        with at_most_threads(at_once):
            parallel_map(validate, jobs, len(jobs) * solver.problem.size**3 // 20)

    candidates, tables = [], []
    for degree in degrees:
        tried = decreasing[: len(paths[degree, 0])]
        order = [tried.index(alpha) for alpha in alphas if alpha in tried]
        candidates += [(degree, tried[i]) for i in order]
        tables.append(np.array([paths[degree, k] for k in range(n_folds)], np.float64)[:, order])

    train_loss, train_weight, test_loss, test_weight, converged = np.hstack(tables).T
    usable = train_weight > 1e-12 * (train_weight + test_weight)
    factor = solver.problem.loss.score_factor
    results = _describe(candidates)
    for name, loss, weight in (
        ("train", train_loss, train_weight),
        ("test", test_loss, test_weight),
    ):
        results |= _summarise(name, factor * np.where(usable, loss, 0), np.where(usable, weight, 0))
    return _ranked(results), bool(converged[usable].all())


def single_candidate(degree: Any, alpha: float) -> dict[str, Any]:
    """Results where there was nothing to compare."""
    scores = {f"mean_{name}_score": np.array([np.nan]) for name in ("train", "test")}
    return _ranked(_describe([(degree, alpha)]) | scores)


def _describe(candidates: Sequence[tuple[Any, float]]) -> dict[str, Any]:
    degrees, alphas = zip(*candidates, strict=True)
    return {
        "params": [{"degree": degree, "alpha": alpha} for degree, alpha in candidates],
        "param_degree": np.array(degrees),
        "param_alpha": np.array(alphas),
    }


def _summarise(name: str, totals: Array, weights: Array) -> dict[str, Array]:
    """Scores of candidates (rows) on folds (columns), in which each row counts by its weight."""
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = totals / weights
        mean = totals.sum(axis=1) / weights.sum(axis=1)
        shares = weights / weights.sum(axis=1, keepdims=True)
        deviations = np.where(weights > 0, scores - mean[:, None], 0) * np.sqrt(shares)
    spread = np.hypot.reduce(deviations, axis=1, initial=0)  # squares could overflow
    splits = {f"split{fold}_{name}_score": column for fold, column in enumerate(scores.T)}
    return {**splits, f"mean_{name}_score": mean, f"std_{name}_score": spread}


def _ranked(results: dict[str, Any]) -> dict[str, Any]:
    scores = np.nan_to_num(results["mean_test_score"], nan=-np.inf)
    return {**results, "rank_test_score": rankdata(-scores, "min").astype(np.int32)}
