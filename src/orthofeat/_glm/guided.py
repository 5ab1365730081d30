"""Newton's method on a long table, guided by a sample of its rows.

The sample's own optimum is the start, and its Hessian whitens the steps. Both only change the
path: every step is judged on all rows, so a few passes reach the same optimum, and none of them
forms a Gram matrix.
"""

from dataclasses import replace

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._glm.linalg import Factor
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem
from orthofeat._glm.solver import Solution, SolverOptions, Start
from orthofeat._glm.whitening import Whitening, measure_joint_curvature

# With k sampled rows for each feature, a step leaves about k ** -0.5 of the error.
_ROWS_PER_FEATURE, _FEWEST_ROWS_PER_FEATURE = 400, 100
_USUAL_ROWS, _FEWEST_ROWS = 1 << 15, 1 << 12
# A larger share of the rows would save little.
_LARGEST_SHARE = 1 / 5
# The sample's optimum is too far from the true one to be worth finding precisely.
_SAMPLE_TOL, _SAMPLE_ITERATIONS = 1e-3, 50
# If the sample's Hessian has not led to the optimum in this many steps, it misses something.
_PATIENCE = 12
# Along a path, a Hessian serves until the loss has moved by this share of that with no features.
_STALE_GAIN = 1e-3
# How far a sample's Hessian may be from that of all rows, relative to itself, to give the bands.
_MOST_ERROR = 0.25


def guiding_sample(problem: Problem) -> Problem | None:
    """None if the table is too short to gain from a sample."""
    n_rows, size = problem.rows.n_rows, problem.size + 1
    count = min(max(_ROWS_PER_FEATURE * size, _USUAL_ROWS), int(_LARGEST_SHARE * n_rows))
    if count < max(_FEWEST_ROWS_PER_FEATURE * size, _FEWEST_ROWS):
        return None
    return problem.sampled(count)


def sampled_hessians(
    problem: Problem, sample: Problem, coef: Array, l2: Array
) -> list[Bordered] | None:
    """The sample's, unless one product with those of all rows shows that they miss something.

    Whitened by the sample's Hessian, the true one is nearly the identity. If the sample has too
    many or too few rows of a rare label, the product with a vector of signs is far off there.
    """
    hessians = sample.hessians(coef)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(coef))
    factors = [Factor(hessian, l2) for hessian in hessians]
    vectors = np.column_stack([factor.solve(signs, False) for factor in factors])
    products = problem.hessian_products(coef, vectors) + l2[:, None] * vectors
    errors = [
        f.solve(product, True) - signs for f, product in zip(factors, products.T, strict=True)
    ]
    return hessians if np.abs(errors).max() <= _MOST_ERROR else None


class GuidedNewton(Newton):
    """Where the sample's Hessian fails, as for rare labels, it is given up for that of all rows."""

    def __init__(
        self, problem: Problem, sample: Problem, options: SolverOptions, start: Start | None = None
    ) -> None:
        super().__init__(problem, options, start)
        self._sample = sample.reweighted(self.null.weight / (sample.total_weight() or 1))
        self.is_guided, self._has_measured, self._loss_then = True, False, np.inf
        rough = replace(options, tol=_SAMPLE_TOL, max_iter=_SAMPLE_ITERATIONS, on_iteration=None)
        self._ahead = None if start else Newton(self._sample, rough)

    def minimise(self, penalty: Penalty) -> Solution:
        self._has_measured = False
        if self.is_guided and not self._is_at_minimum(penalty):
            if self._ahead is not None:  # follow the sample's move from the last penalty to this
                before = self._ahead.coef
                self._ahead.minimise(penalty)
                self.consider(self.coef + (self._ahead.coef - before), penalty)
            if abs(self.loss - self._loss_then) > _STALE_GAIN * self.null.loss:
                self.whitening = None
        return super().minimise(penalty)

    def _is_at_minimum(self, penalty: Penalty) -> bool:
        return self.whitening is not None and self.descend(self.whitening, penalty, 0).converged

    def _measure_curvature(self) -> Whitening:
        self.is_guided &= not self._has_measured
        if not self.is_guided:
            return super()._measure_curvature()
        self._has_measured, self._loss_then = True, self.loss
        whitening = measure_joint_curvature(self._sample, self.coef)
        whitening.patience = max(whitening.patience, _PATIENCE)
        return whitening
