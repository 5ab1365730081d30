"""Any loss, by iteration: whitened L-BFGS for a ridge, and proximal Newton with an L1 term."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import optimize

from orthofeat._core.arrays import Array
from orthofeat._models.lasso import minimise_l1_quadratic, steepest_slope
from orthofeat._models.linalg import add_to_diagonal
from orthofeat._models.problem import Problem
from orthofeat._models.solver import (
    DENSE_SIZE,
    Options,
    Scores,
    Solution,
    Solver,
    held_out_problems,
)
from orthofeat._models.whitening import Whitening, measure_curvature

# Comparing candidates needs fewer digits than the final fit.
_VALIDATION_TOL = 1e-4


class Descent:
    """Minimises one problem for one alpha after another, each from the last solution.

    It stops when a Newton step would gain less than tol^2 times the loss with no features.
    """

    def __init__(self, problem: Problem, options: Options) -> None:
        self.problem, self.options = problem, options
        self.coef = problem.null_coefficients()
        self.loss, self._gradient = problem.gradient(self.coef)
        self._null_loss = max(self.loss, 0)
        self._tolerance = options.tol * np.sqrt(self._null_loss)
        self._whitening: Whitening | None = None
        self._last = self.coef, self.loss, self._gradient

    def minimise(self, alpha: float) -> Solution:
        l1 = alpha * self.options.l1_ratio
        with np.errstate(under="ignore"):
            n_iter, converged = self._proximal_newton(l1, alpha - l1) if l1 else self._ridge(alpha)
        coef = self.coef.copy()
        if coef.shape[1] > 1:
            coef[-1] -= coef[-1].mean()
        return Solution(coef, max(n_iter, 1), converged)

    def _smooth(self, coef: Array, l2: float) -> tuple[float, Array]:
        """The loss plus the ridge penalty, and its gradient."""
        if np.array_equal(coef, self.coef):
            self._last = self.coef, self.loss, self._gradient
        elif not np.array_equal(coef, self._last[0]):
            self._last = coef, *self.problem.gradient(coef)
            self.options.on_iteration()
        _, loss, gradient = self._last
        shrinkage = l2 * coef
        shrinkage[-1] = 0
        return loss + float((shrinkage * coef).sum()) / 2, gradient + shrinkage

    def _move(self, coef: Array) -> None:
        self._smooth(coef, 0)
        self.coef, self.loss, self._gradient = self._last

    def _ridge(self, alpha: float) -> tuple[int, bool]:
        n_iter, damping = 0, 0.0
        while n_iter < self.options.max_iter:
            fresh = self._whitening is None
            if self._whitening is None:
                self._whitening = measure_curvature(self.problem, self.coef)
            self._whitening.penalise(alpha + damping)
            budget = min(self._whitening.patience, self.options.max_iter - n_iter)
            before = self._smooth(self.coef, alpha)[0]
            steps, converged = self._lbfgs(self._whitening, alpha, budget)
            n_iter += steps
            if converged:
                return n_iter, True
            self._whitening = None
            gain = before - self._smooth(self.coef, alpha)[0]
            if not fresh or gain > self.options.tol * self._null_loss:
                damping /= 10
            elif steps == budget and alpha:
                continue
            elif damping > 1e-6 * self._null_loss:
                return n_iter, True  # only rounding is left, or an optimum at infinity
            else:  # the curvature misleads, as it does where classes separate
                damping = max(100 * damping, 1e-13 * self._null_loss) + 1e-200
        return n_iter, False

    def _lbfgs(self, whitening: Whitening, alpha: float, budget: int) -> tuple[int, bool]:
        start = self.coef
        value, gradient = self._smooth(start, alpha)
        first_slope = whitening.slope(gradient).ravel()
        if np.abs(first_slope).max() <= self._tolerance:
            return 0, True
        # SciPy's first step has length 1, which this scale makes the Newton step.
        scale = float(np.linalg.norm(first_slope))

        def position(z: Array) -> Array:
            return start + whitening.step(scale * z.reshape(start.shape))

        def objective(z: Array) -> tuple[float, Array]:
            new_value, gradient = self._smooth(position(z), alpha)
            slope = whitening.slope(gradient).ravel()
            change = new_value - value
            # Gains too small to see in the loss are exact from the slopes of a quadratic.
            by_slopes = float((first_slope + slope) @ z) * scale / 2
            if abs(change - by_slopes) < 1e-13 * self._null_loss:
                change = by_slopes
            return change / scale**2, slope / scale

        options = {"maxiter": budget, "maxcor": 30, "ftol": 0, "gtol": self._tolerance / scale}
        result = optimize.minimize(
            objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
        )
        if not result.fun < 0:
            return 1, False
        self._move(position(result.x))
        return max(result.nit, 1), bool(np.abs(result.jac).max() * scale <= self._tolerance)

    def _proximal_newton(self, l1: float, l2: float) -> tuple[int, bool]:
        """Each step sees only the features that are in the model or want to be."""
        n_outputs = self.coef.shape[1]
        penalties = np.append(np.full(len(self.coef) - 1, l1), 0)[:, None]
        for n_iter in range(1, self.options.max_iter + 1):
            value, gradient = self._smooth(self.coef, l2)
            urgency = np.abs(steepest_slope(self.coef, gradient, penalties))[:-1].max(axis=1)
            active = self.coef[:-1].any(axis=1)
            entering = np.flatnonzero(~active & (urgency > 0))
            entering = entering[np.argsort(-urgency[entering])[: max(200, active.sum())]]
            outputs = np.union1d(np.flatnonzero(active), entering)
            if len(outputs) * n_outputs > DENSE_SIZE // 2:
                steps, converged = self._split_lbfgs(
                    penalties, l2, self.options.max_iter - n_iter + 1
                )
                return n_iter - 1 + steps, converged

            rows = np.append(outputs, len(self.coef) - 1)
            w, slope = self.coef[rows].T.ravel(), gradient[rows].T.ravel()
            thresholds = np.tile(penalties[rows, 0], n_outputs)
            hessian = self.problem.with_outputs(outputs).full_hessian(self.coef[rows])
            add_to_diagonal(hessian, l2 * (thresholds > 0))
            aim = minimise_l1_quadratic(
                hessian, hessian @ w - slope, thresholds, w, self._tolerance / 100, 1000
            )[0]
            promised = float(slope @ (aim - w) + thresholds @ (np.abs(aim) - np.abs(w)))
            step = np.zeros_like(self.coef)
            step[rows] = (aim - w).reshape(n_outputs, -1).T
            for length in 0.5 ** np.arange(30):
                trial = self.coef + length * step
                change = self._smooth(trial, l2)[0] - value
                change += float((penalties * (np.abs(trial) - np.abs(self.coef))).sum())
                if change <= 1e-4 * length * promised or -promised <= 1e-12 * value:
                    self._move(trial)
                    break
            if -length * promised <= max(self._tolerance**2, 1e-15 * value):
                return n_iter, True
        return self.options.max_iter, False

    def _split_lbfgs(self, penalties: Array, l2: float, budget: int) -> tuple[int, bool]:
        """For too many non-zeros to form a Hessian: w = u - v, with u and v at least 0."""
        scales = (self.problem.curvature_moments(self.coef)[1] + l2 + 1e-200) ** -0.5

        def position(z: Array) -> Array:
            up, down = z.reshape(2, *scales.shape)
            return np.asarray((up - down) * scales)

        def objective(z: Array) -> tuple[float, Array]:
            value, gradient = self._smooth(position(z), l2)
            value += float((z.reshape(2, *scales.shape) * penalties * scales).sum())
            return value, (np.array([penalties + gradient, penalties - gradient]) * scales).ravel()

        result = optimize.minimize(
            objective,
            np.maximum([self.coef / scales, -self.coef / scales], 0).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0, np.inf),
            options={"maxiter": budget, "ftol": 0, "gtol": self._tolerance},
        )
        self._move(position(result.x))
        return result.nit, result.status != 1


class IterativeSolver(Solver):
    def solve(self, outputs: Array, alpha: float) -> Solution:
        return Descent(self.problem.with_outputs(outputs), self.options).minimise(alpha)

    def validate(self, fold: int, outputs: Array, alphas: Sequence[float]) -> Iterator[Scores]:
        train, test = held_out_problems(self, fold, outputs)
        descent = Descent(train, replace(self.options, tol=max(self.options.tol, _VALIDATION_TOL)))
        train_weight = float(train.total_loss(descent.coef)[1])
        for alpha in alphas:
            coef, _, converged = descent.minimise(alpha)
            test_loss, test_weight = test.total_loss(coef)
            yield Scores(descent.loss, train_weight, test_loss, test_weight, converged)
