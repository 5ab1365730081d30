"""The solver for any loss, which fits every fold and candidate by Newton's method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._glm.guided import GuidedNewton, guiding_sample, sampled_hessians
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import FoldLosses, Solution, Solver, Start


class IterativeSolver(Solver):
    def _penalty(self, alpha: float, outputs: Array) -> Penalty:
        return Penalty.elastic_net(alpha, self.options.l1_ratio, len(outputs))

    def _solved(self, problem: Problem) -> Problem:
        return replace(problem, loss=problem.loss.for_solving(problem.target))

    @cached_property
    def _sample(self) -> Problem | None:
        return guiding_sample(self._solved(self.problem))

    def _sample_for(self, problem: Problem, outputs: Array) -> Problem:
        assert self._sample is not None
        return replace(self._sample.with_outputs(outputs), cone=problem.cone)

    def _fold_newton(self, train: Problem, start: Start | None = None) -> Newton:
        """A fold has a sample of its own, since it may lack a whole range of the rows."""
        # Comparing candidates needs half the digits of the final fit.
        options = replace(self.options, tol=max(self.options.tol, self.options.tol**0.5))
        if (sample := guiding_sample(train)) is None:
            return Newton(train, options, start)
        return GuidedNewton(train, sample, options, start)

    def _fold(self, fold: int, outputs: Array) -> tuple[Problem, Problem]:
        """A fold's training and held-out problems."""
        assert self.folds is not None
        problem = self._solved(self.problem).with_outputs(outputs)
        return problem.restrict(self.folds, fold, False), problem.restrict(self.folds, fold, True)

    def hessians(self, outputs: Array, coef: Array, alpha: float) -> list[Bordered]:
        problem, sampled = self.problem.with_outputs(outputs), None
        if self._sample is not None:
            sample, l2 = self._sample.with_outputs(outputs), self._penalty(alpha, outputs).l2
            sampled = sampled_hessians(problem, sample, coef, l2)
        return sampled or problem.hessians(coef)

    def omitted_losses(self, fold: int) -> tuple[float, float]:
        assert self.folds is not None
        if self._solved(self.problem).loss is self.problem.loss:
            return 0.0, 0.0
        sides = (self.problem.restrict(self.folds, fold, held_out) for held_out in (False, True))
        train, test = (s.null_loss().loss - self._solved(s).null_loss().loss for s in sides)
        return train, test

    def solve(self, outputs: Array, alpha: float, start: Start | None = None) -> Solution:
        start = None if start is None else start.of_outputs(outputs)
        problem = self._solved(self.problem).with_outputs(outputs)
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
    coef, _, converged = newton.minimise(penalty)
    return FoldLosses(newton.loss, newton.null.weight, *test.total_loss(coef), converged)
