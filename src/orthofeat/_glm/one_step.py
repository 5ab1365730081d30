"""Cross-validation of a ridge on a long table, for about the cost of one path on all rows.

Leaving a fold out moves the optimum very little, so one Newton step from the fit to all rows
nearly reaches it. That step and its scores need only each fold's loss and gradient, which come
with every pass of the path, and a Hessian, of which each fold is taken to have its share.

The step is longest, and so least accurate, at the smallest alpha. From there upward the folds are
therefore fitted exactly, until the two ways agree to a small part of the scores' standard error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._glm.folds import Folds
from orthofeat._glm.guided import GuidedNewton
from orthofeat._glm.iterative import IterativeSolver, fit_and_score
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, Slope
from orthofeat._glm.solver import FoldLosses, Solution, SolverOptions, Start
from orthofeat._glm.whitening import Whitening

# The share of the standard error within which approximate scores must match exact ones.
_AGREEMENT = 0.1


@dataclass(frozen=True)
class _Folded(Problem):
    """A problem whose passes keep the folds' sums apart, and remember the last few."""

    folds: Folds | None = None
    _recent: dict[bytes, list[Slope]] = field(default_factory=dict, init=False)

    def parts(self, coef: Array) -> list[Slope]:
        assert self.folds is not None
        key = coef.tobytes()
        self._recent[key] = self._recent.pop(key, []) or self.slopes_by_fold(self.folds, coef)
        if len(self._recent) > 3:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def slope(self, coef: Array) -> Slope:
        losses, gradients = zip(*self.parts(coef), strict=True)
        return Slope(sum(losses), np.sum(gradients, axis=0))


class _Estimate(NamedTuple):
    """What the fit to all rows says of the folds, at one alpha."""

    coefs: list[Array]  # for each fold
    scores: list[FoldLosses] | None  # None if that fit did not converge
    hessian: int  # estimates whose Hessians are equally good have the same number


def _steps(
    whitening: Whitening, penalty: Penalty, coef: Array, parts: list[Slope], weights: Array
) -> Iterator[tuple[Array, FoldLosses]]:
    """Each fold's coefficients and scores, if the loss is quadratic about `coef`."""
    loss, gradient = sum(part.loss for part in parts), sum(part.gradient for part in parts)
    kept = 1 - 1 / len(parts)
    whitening.penalise(penalty.l2 / kept)
    for (held_loss, held_gradient), weight in zip(parts, weights.tolist(), strict=True):
        slope = gradient - held_gradient + penalty.ridge(coef)[1]
        step = -whitening.step(whitening.slope(slope)) / kept
        # The second-order term of the training rows' loss.
        bend = -float(np.vdot(slope, step)) / 2 - penalty.ridge(step)[0]
        train = loss - held_loss + float(np.vdot(gradient - held_gradient, step)) + bend
        test = held_loss + float(np.vdot(held_gradient, step)) + bend * (1 - kept) / kept
        yield coef + step, FoldLosses(train, weights.sum() - weight, test, weight)


def _agree(exact: list[FoldLosses], approximate: list[FoldLosses]) -> bool:
    first, second = np.array(exact, float), np.array(approximate, float)
    for loss, weight in ((0, 1), (2, 3)):
        scores = first[:, loss] / first[:, weight]
        error = np.sqrt(np.mean(np.square(second[:, loss] / second[:, weight] - scores)))
        if not error <= _AGREEMENT * scores.std(ddof=1) / np.sqrt(len(scores)):
            return False
    return True


class OneStepSolver(IterativeSolver):
    """For folds that partition the rows. On a short table it fits every fold exactly."""

    holds_one_degree = True

    def __init__(self, problem: Problem, folds: Folds | None, options: SolverOptions) -> None:
        super().__init__(problem, folds, options)
        # By the number of outputs, which tells degrees apart, and alpha.
        self._scores: dict[tuple[int, float], list[FoldLosses]] = {}
        self._coefs: dict[tuple[int, float], Array] = {}

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        keys = [(len(outputs), alpha) for alpha in alphas]
        if self._sample is not None and not self._scores.keys() >= set(keys):
            self._score_all_folds(outputs, alphas)
        if self._scores.keys() >= set(keys):
            return (self._scores[key][fold] for key in keys)
        return super().validate(fold, outputs, alphas)

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        coef = self._coefs.get((len(outputs), alpha))
        return super().solve(outputs, alpha, start if coef is None else Start(coef))

    def _estimates(
        self, outputs: Array, alphas: Sequence[float], weights: Array
    ) -> Iterator[_Estimate]:
        whole = self._solved(self.problem).with_outputs(outputs)
        problem = _Folded(**vars(whole), folds=self.folds)
        newton = GuidedNewton(problem, self._sample_for(whole, outputs), self.options)
        hessian, last, kept = 0, None, 1 - 1 / len(weights)
        for alpha in alphas:
            # Slopes within one row's noise move the scores by far less than their standard error.
            tol = (abs(newton.loss) / (newton.null.loss or 1) / whole.rows.n_rows) ** 0.5
            newton.options = replace(self.options, tol=tol)
            # A fold has fewer rows under the same penalty. To match that leaves it only noise.
            converged = newton.minimise(self._penalty(alpha / kept, outputs)).converged
            penalty = self._penalty(alpha, outputs)
            coef = self._coefs[len(outputs), alpha] = newton.coef
            hessian += not newton.is_guided and newton.whitening is not last
            if (last := newton.whitening) is None or not converged:
                yield _Estimate([coef] * len(weights), None, hessian)
                continue
            coefs, scores = zip(
                *_steps(last, penalty, coef, problem.parts(coef), weights), strict=True
            )
            yield _Estimate(list(coefs), list(scores), hessian)

    def _score_all_folds(self, outputs: Array, alphas: Sequence[float]) -> None:
        assert self.folds is not None
        sides = [self._fold(fold, outputs) for fold in range(self.folds.count)]
        weights = np.array([test.total_weight() for _, test in sides])
        if not weights.all():
            return
        estimates = list(self._estimates(outputs, alphas, weights))
        newtons: list[Newton] = []
        trusted = None
        for alpha, (coefs, scores, hessian) in zip(alphas[::-1], estimates[::-1], strict=True):
            if scores is None or hessian != trusted:
                penalty, exact = self._penalty(alpha, outputs), []
                for fold, ((train, test), coef) in enumerate(zip(sides, coefs, strict=True)):
                    if fold == len(newtons):
                        newtons.append(self._fold_newton(train, Start(coef)))
                    newtons[fold].consider(coef, penalty)
                    exact.append(fit_and_score(newtons[fold], test, penalty))
                trusted = hessian if scores is not None and _agree(exact, scores) else None
                scores = exact
            self._scores[len(outputs), alpha] = scores
