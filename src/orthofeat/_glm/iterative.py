"""The solver for any loss, which fits every fold and candidate by Newton's method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._glm.folds import Folds
from orthofeat._glm.guided import GuidedNewton, guiding_sample, sampled_hessians
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import FoldLosses, Solution, Solver, SolverOptions, Start


class IterativeSolver(Solver):
    """The solver that runs Newton's method for each fit, guided by a sample on a long table."""

    def _penalty(self, alpha: float, outputs: Array) -> Penalty:
        return Penalty.elastic_net(alpha, self.options.l1_ratio, len(outputs))

    def _for_solving(self, problem: Problem) -> Problem:
        """Return `problem` with the loss that is actually minimised; see `Loss.for_solving`."""
        return replace(problem, loss=problem.loss.for_solving(problem.target))

    @cached_property
    def _sample(self) -> Problem | None:
        """The sample that guides fits to all rows, or None if the table is too short for one."""
        return guiding_sample(self._for_solving(self.problem))

    def _sample_for(self, problem: Problem, outputs: Array) -> Problem:
        """Return the guiding sample with the features in `outputs` and the cone of `problem`."""
        assert self._sample is not None
        return replace(self._sample.with_outputs(outputs), cone=problem.cone)

    def _fold_newton(self, train: Problem, start: Start | None = None) -> Newton:
        """Return the minimiser for a fold's training rows.

        A fold has a guiding sample of its own, since it may lack a whole range of the rows.
        """
        # Comparing candidates needs half the digits of the final fit.
        options = replace(self.options, tol=max(self.options.tol, self.options.tol**0.5))
        if (sample := guiding_sample(train)) is None:
            return Newton(train, options, start)
        return GuidedNewton(train, sample, options, start)

    def _fold(self, fold: int, outputs: Array) -> tuple[Problem, Problem]:
        """Return the problems for a fold's training rows and for its held-out rows."""
        assert self.folds is not None
        problem = self._for_solving(self.problem).with_outputs(outputs)
        return problem.restrict(self.folds, fold, False), problem.restrict(self.folds, fold, True)

    def hessians(self, outputs: Array, coef: Array, alpha: float) -> list[Bordered]:
        problem, sampled = self.problem.with_outputs(outputs), None
        if self._sample is not None:
            sample, l2 = self._sample.with_outputs(outputs), self._penalty(alpha, outputs).l2
            sampled = sampled_hessians(problem, sample, coef, l2)
        return sampled or problem.hessians(coef)

    def omitted_losses(self, fold: int) -> tuple[float, float]:
        assert self.folds is not None
        if type(self._for_solving(self.problem).loss).evaluate is type(self.problem.loss).evaluate:
            return 0.0, 0.0
        sides = (self.problem.restrict(self.folds, fold, held_out) for held_out in (False, True))
        train, test = (s.null_loss().loss - self._for_solving(s).null_loss().loss for s in sides)
        return train, test

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        start = None if start is None else start.of_outputs(outputs)
        problem = self._for_solving(self.problem).with_outputs(outputs)
        if (start is not None and start.hessians is not None) or self._sample is None:
            newton = Newton(problem, self.options, start)
        else:
            newton = GuidedNewton(problem, self._sample_for(problem, outputs), self.options, start)
        return newton.minimise(self._penalty(alpha, outputs))

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[FoldLosses]:
        train, test = self._fold(fold, outputs)
        newton = self._fold_newton(train)
        for alpha in alphas:
            yield fit_and_score(newton, test, self._penalty(alpha, outputs))


def fit_and_score(newton: Newton, test: Problem, penalty: Penalty) -> FoldLosses:
    """Fit the rows of `newton` under `penalty`, and return the losses on them and on `test`."""
    coef, _, converged = newton.minimise(penalty)
    return FoldLosses(newton.loss, newton.null.weight, *test.total_loss(coef), converged)


def refit_without_fold(
    problem: Problem, folds: Folds, fold: int, coef: Array, penalty: Penalty
) -> Array:
    """Return the rough fit to a fold's training rows, starting from `coef`, the fit to all rows."""
    train = replace(problem, loss=problem.loss.for_solving(problem.target)).restrict(
        folds, fold, False
    )
    if not train.total_weight():
        return coef
    return Newton(train, SolverOptions(tol=1e-4), Start(coef)).minimise(penalty).coef
