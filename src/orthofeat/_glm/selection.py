"""The choice of alpha and of the degree by cross-validation, and the scores of the candidates."""

from collections.abc import Sequence
from itertools import product
from typing import Any, TypeAlias

import numpy as np
from scipy.stats import rankdata

from orthofeat._core.arrays import Array
from orthofeat._core.progress import Progress
from orthofeat._core.thread_limits import at_most_threads
from orthofeat._core.threads import parallel_map
from orthofeat._glm.solver import (
    FoldLosses,
    Solver,
)

_Candidate: TypeAlias = tuple[Any, float]  # a degree and an alpha
# With monotone constraints, the alphas to try, as multiples of the best alpha without them. Each
# further multiple would cost a constrained fit for every fold and degree.
_NEARBY_FACTORS = (5, 1, 0.2)
# The automatic grid of alphas is extended by `_MORE_DECADES` decades, at most `_MOST_EXTENSIONS`
# times, while its last decade takes more than the fraction `_STILL_FALLING` off the held-out loss.
# Extensions cost fits, and help targets with little noise.
_MORE_DECADES, _MOST_EXTENSIONS, _STILL_FALLING = 4, 8, 0.1


def _is_past_its_best(path: Sequence[FoldLosses]) -> bool:
    """Return whether the held-out loss has risen three times running, to well above its minimum."""
    losses = np.array([scores.test_loss for scores in path])
    rising = len(losses) > 3 and (np.diff(losses[-4:]) > 0).all()
    return bool(rising and losses[-1] - losses.min() > 0.1 * abs(losses.min()))


def cross_validate(
    solver: Solver,
    degrees: dict[Any, Array],
    alphas: Sequence[float] | None,
    n_rows: int,
    progress: Progress,
) -> tuple[dict[str, Any], bool]:
    """Return results named as in ``GridSearchCV.cv_results_``, and whether all fits converged.

    `degrees` maps each candidate degree to the numbers of its features. Without `alphas` the solver
    gives a grid, and where fits are costly the first fold decides how far down it to go. A target
    with little noise may need less than the grid's smallest alpha, and then the grid is extended.
    """
    assert solver.folds is not None
    if alphas is None and solver.problem.cone:  # unconstrained fits show which alphas to try
        unconstrained = cross_validate(solver.unbound(), degrees, None, n_rows, progress)[0]
        best = float(unconstrained["param_alpha"][unconstrained["rank_test_score"].argmin()])
        alphas = [best * multiple for multiple in _NEARBY_FACTORS]
    if alphas is not None:
        return _cv_results(solver, *_compare(solver, degrees, alphas, False, progress))
    grid = solver.alpha_grid(n_rows)
    candidates, table = _compare(solver, degrees, grid, not solver.path_is_cheap, progress)
    for _ in range(_MOST_EXTENSIONS * (not solver.problem.loss.can_separate and len(grid) > 1)):
        if not _is_still_falling(candidates, table, grid[-1]):
            break
        count = int(np.ceil(_MORE_DECADES / np.log10(grid[0] / grid[1])))
        grid = np.geomspace(grid[-1], grid[-1] / 10**_MORE_DECADES, count + 1).tolist()
        more, scores = _compare(solver, degrees, grid[1:], False, progress)
        candidates, table = candidates + more, np.hstack([table, scores])
    places = list(degrees)
    order = np.argsort([places.index(degree) for degree, _ in candidates], kind="stable")
    return _cv_results(solver, [candidates[i] for i in order], table[:, order])


def _is_still_falling(candidates: list[_Candidate], table: Array, least: float) -> bool:
    """Return whether the `least` alpha is the best, and clearly beats one ten times as large."""
    losses = np.array([FoldLosses(*sums).test_loss for sums in table.sum(axis=0)])
    degree, alpha = candidates[losses.argmin()]
    is_larger = [other == degree and value > 9 * alpha for other, value in candidates]
    before = losses[is_larger].min(initial=np.inf)
    return bool(alpha == least > 0 and before - losses.min() > _STILL_FALLING * abs(before))


def _compare(
    solver: Solver,
    degrees: dict[Any, Array],
    alphas: Sequence[float],
    may_stop_early: bool,
    progress: Progress,
) -> tuple[list[_Candidate], Array]:
    """Cross-validate each degree and alpha, and return the candidates tried and their losses.

    The losses are an array of shape (n_folds, n_candidates, 5), whose last axis holds the fields of
    `FoldLosses`. With `may_stop_early`, the first fold ends a degree's path once it is past its
    best.
    """
    assert solver.folds is not None
    n_folds = solver.folds.count
    progress.start("cross-validating", len(degrees) * n_folds)
    decreasing = sorted(set(alphas), reverse=True)
    paths: dict[tuple[Any, int], list[FoldLosses]] = {}

    def validate(job: tuple[Any, int]) -> None:
        degree, fold = job
        tried = decreasing[: len(paths[degree, 0])] if may_stop_early and fold else decreasing
        path: list[FoldLosses] = []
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
            work = solver.problem.size * solver.problem.dense_size**2 // 20
            parallel_map(validate, jobs, len(jobs) * work)

    candidates, tables = [], []
    for degree in degrees:
        tried = decreasing[: len(paths[degree, 0])]
        order = [tried.index(alpha) for alpha in alphas if alpha in tried]
        candidates += [(degree, tried[i]) for i in order]
        tables.append(np.array([paths[degree, k] for k in range(n_folds)], np.float64)[:, order])
    return candidates, np.hstack(tables)


def _cv_results(
    solver: Solver, candidates: list[_Candidate], table: Array
) -> tuple[dict[str, Any], bool]:
    """Return `cv_results_` for the losses from `_compare`, and whether the fits converged."""
    train_loss, train_weight, test_loss, test_weight, converged = table.T
    usable = train_weight > 1e-12 * (train_weight + test_weight)
    factor = solver.problem.loss.score_factor

    def scores(name: str, loss: Array, weight: Array) -> dict[str, Array]:
        return _score_entries(name, factor * np.where(usable, loss, 0), np.where(usable, weight, 0))

    # Rank before the omitted constants are added back, since their rounding may hide the
    # differences.
    ranks = _ranks(scores("test", test_loss, test_weight)["mean_test_score"])
    of_train, of_test = np.transpose([solver.omitted_losses(fold) for fold in range(len(table))])
    results = _parameter_entries(candidates) | scores("train", train_loss + of_train, train_weight)
    results |= scores("test", test_loss + of_test, test_weight) | ranks
    return results, bool(converged[usable].all())


def single_candidate(degree: Any, alpha: float) -> dict[str, Any]:
    """Return `cv_results_` for one candidate that was not cross-validated, with NaN for scores."""
    scores = {f"mean_{name}_score": np.array([np.nan]) for name in ("train", "test")}
    return _parameter_entries([(degree, alpha)]) | scores | _ranks(scores["mean_test_score"])


def _parameter_entries(candidates: Sequence[_Candidate]) -> dict[str, Any]:
    """Return the entries of `cv_results_` that give the candidates' parameters."""
    degrees, alphas = zip(*candidates, strict=True)
    return {
        "params": [{"degree": degree, "alpha": alpha} for degree, alpha in candidates],
        "param_degree": np.array(degrees),
        "param_alpha": np.array(alphas),
    }


def _score_entries(name: str, totals: Array, weights: Array) -> dict[str, Array]:
    """Return the entries of `cv_results_` for the `name` scores: by fold, their mean and their std.

    `totals` and `weights` have shape (n_candidates, n_folds). Each fold counts in proportion to its
    weight, so that every row of the table counts by its own.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = totals / weights
        mean = totals.sum(axis=1) / weights.sum(axis=1)
        fractions = weights / weights.sum(axis=1, keepdims=True)
        deviations = np.where(weights > 0, scores - mean[:, None], 0) * np.sqrt(fractions)
    spread = np.hypot.reduce(deviations, axis=1, initial=0)  # squares could overflow
    splits = {f"split{fold}_{name}_score": column for fold, column in enumerate(scores.T)}
    return {**splits, f"mean_{name}_score": mean, f"std_{name}_score": spread}


def _ranks(scores: Array) -> dict[str, Array]:
    ranks = rankdata(-np.nan_to_num(scores, nan=-np.inf), "min")
    return {"rank_test_score": ranks.astype(np.int32)}
