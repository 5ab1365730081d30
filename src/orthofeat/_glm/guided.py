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

# The preferred and the least number of sampled rows for each feature. With k rows for each, a step
# leaves about k ** -0.5 of the error, so a larger sample saves passes but has a costlier Hessian.
_ROWS_PER_FEATURE, _FEWEST_ROWS_PER_FEATURE = 400, 100
# However few the features, a sample aims for the first number of rows, and is not used if it would
# have fewer than the second.
_USUAL_ROWS, _FEWEST_ROWS = 1 << 15, 1 << 12
# The largest fraction of the rows that a sample takes. A larger sample would save little.
_LARGEST_FRACTION = 1 / 5
# The tolerance and the most iterations for the fit to the sample, whose optimum is too far from the
# true one to be worth finding precisely.
_SAMPLE_TOL, _SAMPLE_ITERATIONS = 1e-3, 50
# The least number of steps that the sample's Hessian is given to reach the optimum. If it fails, it
# is missing something, and the costlier Hessian of all rows replaces it.
_PATIENCE = 12
# Along a path, a Hessian is reused until the loss has moved by this fraction of the loss with no
# features. Lower means more Hessians and fewer steps.
_STALE_GAIN = 1e-3
# The largest relative error at which a sample's Hessian may give the confidence bands. Beyond it,
# the bands pay for the Hessian of all rows.
_MOST_ERROR = 0.25


def guiding_sample(problem: Problem) -> Problem | None:
    """Return the problem on a sample of its rows, or None if the table is too short to benefit."""
    n_rows, size = problem.rows.n_rows, problem.size + 1
    count = min(max(_ROWS_PER_FEATURE * size, _USUAL_ROWS), int(_LARGEST_FRACTION * n_rows))
    if count < max(_FEWEST_ROWS_PER_FEATURE * size, _FEWEST_ROWS):
        return None
    return problem.sampled(count)


def sampled_hessians(
    problem: Problem, sample: Problem, coef: Array, l2: Array
) -> list[Bordered] | None:
    """Return the sample's Hessians, or None if one product with those of all rows shows them wrong.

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
    """Newton's method that takes its start and its Hessian from a sample of the rows.

    If the sample's Hessian fails, as it can for rare labels, `is_guided` becomes false, and the
    Hessian of all rows is used from then on.
    """

    def __init__(
        self, problem: Problem, sample: Problem, options: SolverOptions, start: Start | None = None
    ) -> None:
        super().__init__(problem, options, start)
        self._sample = sample.reweighted(self.null.weight / (sample.total_weight() or 1))
        self.is_guided, self._has_measured, self._loss_at_hessian = True, False, np.inf
        rough = replace(options, tol=_SAMPLE_TOL, max_iter=_SAMPLE_ITERATIONS, on_iteration=None)
        self._sample_newton = None if start else Newton(self._sample, rough)

    def minimise(self, penalty: Penalty) -> Solution:
        self._has_measured = False
        if self.is_guided and not self._is_at_minimum(penalty):
            # Move as the sample's optimum does from the last penalty to this one.
            if self._sample_newton is not None:
                before = self._sample_newton.coef
                self._sample_newton.minimise(penalty)
                self.consider(self.coef + (self._sample_newton.coef - before), penalty)
            if abs(self.loss - self._loss_at_hessian) > _STALE_GAIN * self.null.loss:
                self.whitening = None
        return super().minimise(penalty)

    def _is_at_minimum(self, penalty: Penalty) -> bool:
        return self.whitening is not None and self.descend(self.whitening, penalty, 0).converged

    def _measure_curvature(self) -> Whitening:
        # A second request within one `minimise` means that the sample's Hessian has failed.
        self.is_guided &= not self._has_measured
        if not self.is_guided:
            return super()._measure_curvature()
        self._has_measured, self._loss_at_hessian = True, self.loss
        whitening = measure_joint_curvature(self._sample, self.coef)
        whitening.patience = max(whitening.patience, _PATIENCE)
        return whitening
