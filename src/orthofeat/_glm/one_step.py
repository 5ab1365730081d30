"""Cross-validation of a ridge on a long table, for about the cost of one path on all rows.

Leaving a fold out moves the optimum very little, so one Newton step from the fit to all rows
nearly reaches it. That step and its scores need only each fold's loss and gradient, which come
with every pass of the path, and a Hessian, to which all folds are taken to contribute equally.

The step is longest, and so least accurate, at the smallest alpha. From there upward the folds are
therefore fitted exactly, until the two ways agree to a fraction of the scores' standard error.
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

# The fraction of the standard error within which approximate scores must match exact ones. A lower
# value gives more accurate scores, and takes more exact fits.
_AGREEMENT = 0.1
# With fewer rows than this for each feature, one step is too rough for any loss.
_ROWS_PER_FEATURE = 20


@dataclass(frozen=True)
class _FoldedProblem(Problem):
    """A problem that sums the loss and gradient fold by fold, and caches the last three results."""

    folds: Folds | None = None
    _recent: dict[bytes, list[Slope]] = field(default_factory=dict, init=False)

    def fold_slopes(self, coef: Array) -> list[Slope]:
        """Return the summed loss and gradient of each fold's held-out rows at `coef`."""
        assert self.folds is not None
        key = coef.tobytes()
        self._recent[key] = self._recent.pop(key, []) or self.slopes_by_fold(self.folds, coef)
        if len(self._recent) > 3:
            del self._recent[next(iter(self._recent))]
        return self._recent[key]

    def slope(self, coef: Array) -> Slope:
        losses, gradients = zip(*self.fold_slopes(coef), strict=True)
        return Slope(sum(losses), np.sum(gradients, axis=0))


class _Estimate(NamedTuple):
    """The one-step approximation of every fold's fit at one alpha, from the fit to all rows."""

    coefs: list[Array]  # the coefficients of each fold
    scores: list[FoldLosses] | None  # each fold's losses; None if the full fit did not converge
    hessian_id: int  # an identifier that estimates share if their Hessians are equally accurate


def _one_step_fits(
    whitening: Whitening, penalty: Penalty, coef: Array, fold_slopes: list[Slope], weights: Array
) -> Iterator[tuple[Array, FoldLosses]]:
    """Yield each fold's coefficients and losses after one Newton step from `coef`.

    The losses are those of a quadratic approximation about `coef`. `weights` holds the total weight
    of each fold's held-out rows.
    """
    loss, gradient = (
        sum(each.loss for each in fold_slopes),
        sum(each.gradient for each in fold_slopes),
    )
    train_fraction = 1 - 1 / len(fold_slopes)
    whitening.penalise(penalty.l2 / train_fraction)
    for (held_loss, held_gradient), weight in zip(fold_slopes, weights.tolist(), strict=True):
        slope = gradient - held_gradient + penalty.ridge(coef)[1]
        step = -whitening.step(whitening.slope(slope)) / train_fraction
        # The second-order term of the training rows' loss.
        second_order = -float(np.vdot(slope, step)) / 2 - penalty.ridge(step)[0]
        train = loss - held_loss + float(np.vdot(gradient - held_gradient, step)) + second_order
        test = (
            held_loss
            + float(np.vdot(held_gradient, step))
            + second_order * (1 - train_fraction) / train_fraction
        )
        yield coef + step, FoldLosses(train, weights.sum() - weight, test, weight)


def _agree(exact: list[FoldLosses], approximate: list[FoldLosses]) -> bool:
    """Return whether the approximate training and held-out scores are close to the exact ones.

    The root mean square of their differences must be within `_AGREEMENT` standard errors.
    """
    first, second = np.array(exact, float), np.array(approximate, float)
    for loss, weight in ((0, 1), (2, 3)):
        scores = first[:, loss] / first[:, weight]
        error = np.sqrt(np.mean(np.square(second[:, loss] / second[:, weight] - scores)))
        if not error <= _AGREEMENT * scores.std(ddof=1) / np.sqrt(len(scores)):
            return False
    return True


def _loosen(newton: Newton, fraction: float = 1.0) -> None:
    """Let `newton` stop within a fraction of one row's noise, far below the scores' own noise."""
    tol = (
        fraction * (abs(newton.loss) / (newton.null.loss or 1) / newton.problem.rows.n_rows) ** 0.5
    )
    newton.options = replace(newton.options, tol=tol)


class OneStepSolver(IterativeSolver):
    """The ridge solver that approximates each fold's fit by one Newton step from the full fit.

    The folds must partition the rows. On a short table the solver fits every fold exactly.
    """

    holds_one_degree = True

    def __init__(self, problem: Problem, folds: Folds | None, options: SolverOptions) -> None:
        super().__init__(problem, folds, options)
        # The folds' losses and the coefficients for all rows. The keys are the number of features,
        # which tells degrees apart, and alpha.
        self._scores: dict[tuple[int, float], list[FoldLosses]] = {}
        self._coefs: dict[tuple[int, float], Array] = {}

    @property
    def _takes_steps(self) -> bool:
        """Whether the table is long. A smoothed loss, whose scores are rough anyway, needs less."""
        is_enough = self.problem.rows.n_rows >= _ROWS_PER_FEATURE * self.problem.size
        return self._sample is not None or (self.problem.loss.has_scale and is_enough)

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        keys = [(len(outputs), alpha) for alpha in alphas]
        if self._takes_steps and not self._scores.keys() >= set(keys):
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
        """Fit all rows at each alpha, and yield the one-step approximation of the folds."""
        whole = self._for_solving(self.problem).with_outputs(outputs)
        problem = _FoldedProblem(**vars(whole), folds=self.folds)
        if self._sample is None:  # the table guides itself, with Hessians that follow the path
            newton = GuidedNewton(problem, whole, self.options, Start(whole.null_coefficients()))
        else:
            newton = GuidedNewton(problem, self._sample_for(whole, outputs), self.options)
        hessian_id, last, train_fraction = 0, None, 1 - 1 / len(weights)
        for alpha in alphas:
            _loosen(newton)
            # A fold has fewer rows under the same penalty. Raising alpha to match leaves the fold's
            # step only noise to correct.
            converged = newton.minimise(self._penalty(alpha / train_fraction, outputs)).converged
            penalty = self._penalty(alpha, outputs)
            coef = self._coefs[len(outputs), alpha] = newton.coef
            hessian_id += not newton.is_guided and newton.whitening is not last
            if (last := newton.whitening) is None or not converged:
                yield _Estimate([coef] * len(weights), None, hessian_id)
                continue
            coefs, scores = zip(
                *_one_step_fits(last, penalty, coef, problem.fold_slopes(coef), weights),
                strict=True,
            )
            yield _Estimate(list(coefs), list(scores), hessian_id)

    def _score_all_folds(self, outputs: Array, alphas: Sequence[float]) -> None:
        """Store every fold's losses at each alpha, from exact fits until the approximation agrees.

        Nothing is stored if a fold's held-out rows have no weight.
        """
        assert self.folds is not None
        sides = [self._fold(fold, outputs) for fold in range(self.folds.count)]
        weights = np.array([test.total_weight() for _, test in sides])
        if not weights.all():
            return
        estimates = list(self._estimates(outputs, alphas, weights))
        newtons: list[Newton] = []
        trusted = None
        for alpha, (coefs, scores, hessian_id) in zip(alphas[::-1], estimates[::-1], strict=True):
            if scores is None or hessian_id != trusted:
                penalty, exact = self._penalty(alpha, outputs), []
                for fold, ((train, test), coef) in enumerate(zip(sides, coefs, strict=True)):
                    if fold == len(newtons):
                        newtons.append(self._fold_newton(train, Start(coef)))
                    newtons[fold].consider(coef, penalty)
                    _loosen(newtons[fold], _AGREEMENT)
                    exact.append(fit_and_score(newtons[fold], test, penalty))
                trusted = hessian_id if scores is not None and _agree(exact, scores) else None
                scores = exact
            self._scores[len(outputs), alpha] = scores
