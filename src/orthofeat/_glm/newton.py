"""Newton's method for any loss, with a ridge, an L1 term or linear inequalities.

A ridge takes whitened L-BFGS, an L1 term takes proximal Newton steps, and the inequalities of a
cone take projected Newton steps.

With a ridge, each round whitens by a Hessian and runs L-BFGS, whose first step is then
Newton's, for as long as measuring another Hessian would take. How a round ends sets the next:

=========  ====================================================  ===========================
State      When                                                  Next
=========  ====================================================  ===========================
converged  No whitened slope is above the tolerance              Stop
gaining    The round gained, or its Hessian was an older one     New Hessian, less damping
slow       Negligible gain, but a ridge used all of its steps    New Hessian
misled     No gain, and L-BFGS quit, as when classes separate    New Hessian, more damping
exhausted  No gain, and L-BFGS quit, despite large damping       Stop. It has converged if a
                                                                 step promises next to nothing
=========  ====================================================  ===========================

Damping is added to the Hessian only, so it changes the path and never the optimum.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from scipy import optimize

from orthofeat._core.arrays import Array
from orthofeat._core.thread_limits import single_threaded_blas
from orthofeat._glm.cone import ConeSolver
from orthofeat._glm.lasso import minimise_l1_quadratic, steepest_slope
from orthofeat._glm.linalg import add_to_diagonal
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, Slope
from orthofeat._glm.solver import DENSE_SIZE, VISIBLE_GAIN, Solution, SolverOptions, Start
from orthofeat._glm.whitening import DenseWhitening, Whitening, measure_curvature

# The first damping that is tried, and the damping beyond which the solver gives up, as fractions of
# the loss with no features. A wider range takes more rounds on a fit that cannot improve.
_LEAST_DAMPING = 1e-13
_MOST_DAMPING = 1e-6
# In a cone, progress is slow if a step predicts more than this fraction of the gain that the last
# step predicted, and the Hessian is then replaced. Lower means more Hessians and fewer steps.
_SLOW_RATE = 0.05
# A Hessian costs about one pass over the rows for every this many features. In a cone, it is not
# replaced until it has served for as many passes as it costs.
_FEATURES_PER_PASS = 64


class Outcome(NamedTuple):
    """The number of steps that a minimisation took, and whether it converged."""

    steps: int
    converged: bool


class _State(Enum):
    """How a round that did not converge ended; see the table in the module's docstring."""

    GAINING = auto()
    SLOW = auto()
    MISLED = auto()
    EXHAUSTED = auto()


class _Point:
    """Coefficients whose loss and gradient are computed on first use, in at most one pass."""

    def __init__(self, problem: Problem, coef: Array, loss: float | None = None) -> None:
        self._problem, self.coef, self._loss = problem, coef, loss
        self._slope: Slope | None = None

    @property
    def slope(self) -> Slope:
        self._slope = self._slope or self._problem.slope(self.coef)
        return self._slope

    @property
    def loss(self) -> float:
        return self.slope.loss if self._loss is None else self._loss


class Newton:
    """A minimiser of one problem under one penalty after another, each from the last solution.

    It stops when a Newton step would gain less than tol^2 times the loss with no features.
    """

    def __init__(
        self, problem: Problem, options: SolverOptions, start: Start | None = None
    ) -> None:
        self.problem, self.options, self.null = problem, options, problem.null_loss()
        # The best point so far, and the last one tried.
        self._best = self._tried = (
            _Point(problem, problem.null_coefficients(), self.null.loss)
            if start is None
            else _Point(problem, start.coef)
        )
        self._hessians = None if start is None else start.hessians
        # The whitening that the next round reuses: that of the start's Hessians, or the one that
        # led to `coef` if that is a ridge's optimum.
        self.whitening: Whitening | None = None
        if self._hessians is not None:
            self.whitening = DenseWhitening(self._hessians)
        self._predicted_gain = 0.0  # the predicted gain of the last round's first Newton step
        self._cone_solver = ConeSolver(problem.cone, problem.size + 1) if problem.cone else None
        self._is_feasible = start is None  # whether `coef` is known to lie in the cone

    @property
    def coef(self) -> Array:
        """The best coefficients so far."""
        return self._best.coef

    @property
    def loss(self) -> float:
        """The summed loss at `coef`, without the penalty."""
        return self._best.loss

    @property
    def _loss_scale(self) -> float:
        """The scale for tolerances: the loss with no features, or minus the current loss if larger.

        A loss can fall below 0 where a constant is left out of it.
        """
        return max(self.null.loss, -self.loss, 0)

    @property
    def _tolerance(self) -> float:
        """The largest whitened gradient that counts as converged."""
        return float(self.options.tol * self._loss_scale**0.5)

    def _is_negligible(self, gain: float) -> bool:
        """Return whether a fit that can go no further counts as converged, if it misses `gain`."""
        return gain <= max(VISIBLE_GAIN * self._loss_scale, 4 * self._tolerance**2, 1e-200)

    def consider(self, coef: Array, penalty: Penalty) -> None:
        """Move to `coef` if its penalised loss is lower than the current one."""
        with np.errstate(under="ignore"):
            point = self._visit(coef)
            if point.loss + penalty.value(coef) < self.loss + penalty.value(self.coef):
                self._best, self._is_feasible = point, False

    def minimise(self, penalty: Penalty) -> Solution:
        """Return the fit under `penalty`. With several classes, its intercepts sum to zero."""
        method = self._proximal if penalty.l1.any() else self._ridge
        with np.errstate(under="ignore"):
            steps, converged = (self._projected if self._cone_solver else method)(penalty)
        coef = self.coef.copy()
        if coef.shape[1] > 1:
            coef[-1] -= coef[-1].mean()
        return Solution(coef, max(steps, 1), converged)

    def _visit(self, coef: Array) -> _Point:
        """Return the point for `coef`, which is the best or the last one if it equals either."""
        if np.array_equal(coef, self.coef):
            return self._best
        if not np.array_equal(coef, self._tried.coef):
            self._tried = _Point(self.problem, coef)
            if self.options.on_iteration is not None:
                self.options.on_iteration()
        return self._tried

    def _smooth_objective(self, coef: Array, penalty: Penalty) -> Slope:
        """Return the loss plus the L2 penalty at `coef`, and the gradient of that sum."""
        loss, gradient = self._visit(coef).slope
        value, shrinkage = penalty.ridge(coef)
        return Slope(loss + value, gradient + shrinkage)

    def _measure_curvature(self) -> Whitening:
        return measure_curvature(self.problem, self.coef)

    def _ridge(self, penalty: Penalty) -> Outcome:
        """Minimise under a ridge, in the rounds that the module's docstring describes."""
        total, damping = 0, 0.0
        while total < self.options.max_iter:
            is_older = self.whitening is not None
            whitening = self.whitening or self._measure_curvature()
            budget = min(whitening.patience, self.options.max_iter - total)
            before = self._smooth_objective(self.coef, penalty).loss
            steps, converged = self.descend(whitening, penalty, budget, damping)
            total += steps
            self.whitening = whitening if converged else None
            del whitening  # free it before the next is measured, as both may be large
            if converged:
                return Outcome(total, True)

            gain = before - self._smooth_objective(self.coef, penalty).loss
            state = self._round_state(
                is_older, gain, steps == budget and bool(penalty.l2.any()), damping
            )
            if state is _State.EXHAUSTED:
                return Outcome(total, self._is_negligible(self._predicted_gain))
            if state is _State.GAINING:
                damping /= 10
            elif state is _State.MISLED:
                damping = max(100 * damping, _LEAST_DAMPING * self._loss_scale) + 1e-200
        return Outcome(total, False)

    def _round_state(self, is_older: bool, gain: float, ran_out: bool, damping: float) -> _State:
        """Return the state of a round that did not converge. `is_older` means a reused Hessian."""
        if is_older or gain > self.options.tol * self._loss_scale:
            return _State.GAINING
        if ran_out:
            return _State.SLOW
        return _State.EXHAUSTED if damping > _MOST_DAMPING * self._loss_scale else _State.MISLED

    def descend(
        self, whitening: Whitening, penalty: Penalty, budget: int, damping: float = 0.0
    ) -> Outcome:
        """Run one round: up to `budget` steps of L-BFGS under a ridge, with the given whitening.

        A budget of 0 only tests whether the current coefficients have converged.
        """
        whitening.penalise(penalty.damped(damping))
        start = self.coef
        value, gradient = self._smooth_objective(start, penalty)
        first_slope = whitening.slope(gradient).ravel()
        tolerance = self._tolerance
        if (converged := bool(np.abs(first_slope).max() <= tolerance)) or not budget:
            return Outcome(0, converged)
        # SciPy's first step has length 1, which this scale makes the Newton step.
        scale = float(np.linalg.norm(first_slope))
        self._predicted_gain = scale**2 / 2

        def position(z: Array) -> Array:
            return start + whitening.step(scale * z.reshape(start.shape))

        def objective(z: Array) -> tuple[float, Array]:
            new_value, gradient = self._smooth_objective(position(z), penalty)
            slope = whitening.slope(gradient).ravel()
            change = new_value - value
            # A gain that is too small to see in the loss is taken from the gradients at both ends
            # of the step, which is exact for a quadratic.
            by_slopes = float((first_slope + slope) @ z) * scale / 2
            if abs(change - by_slopes) < 1e-13 * self._loss_scale:
                change = by_slopes
            return change / scale**2, slope / scale

        options = {"maxiter": budget, "maxcor": 30, "ftol": 0, "gtol": tolerance / scale}
        with single_threaded_blas():  # idle BLAS threads would spin while ours read the rows
            result = optimize.minimize(
                objective, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
            )
        if not result.fun < 0:
            return Outcome(1, False)
        self._best = self._visit(position(result.x))
        converged = bool(np.abs(result.jac).max() * scale <= tolerance)
        return Outcome(max(result.nit, 1), converged)

    def _proximal(self, penalty: Penalty) -> Outcome:
        """Minimise with an L1 term, by proximal Newton steps on a working set of features.

        The set holds the features with a non-zero coefficient, and those that most violate the
        conditions for an optimum. If it grows too large for a Hessian, `_split_lbfgs` takes over.
        """
        n_outputs, l1 = self.coef.shape[1], penalty.l1[:, None]
        for n_iter in range(1, self.options.max_iter + 1):
            value, gradient = self._smooth_objective(self.coef, penalty)
            violation = np.abs(steepest_slope(self.coef, gradient, l1))[:-1].max(axis=1)
            active = self.coef[:-1].any(axis=1)
            entering = np.flatnonzero(~active & (violation > 0))
            entering = entering[
                np.argsort(-violation[entering])[: max(200, np.count_nonzero(active))]
            ]
            outputs = np.union1d(np.flatnonzero(active), entering)
            if len(outputs) * n_outputs > DENSE_SIZE // 2:
                steps, converged = self._split_lbfgs(penalty, self.options.max_iter - n_iter + 1)
                return Outcome(n_iter - 1 + steps, converged)

            rows = np.append(outputs, len(self.coef) - 1)
            w, slope = self.coef[rows].T.ravel(), gradient[rows].T.ravel()
            thresholds = np.tile(penalty.l1[rows], n_outputs)
            hessian = self.problem.with_outputs(outputs).full_hessian(self.coef[rows])
            add_to_diagonal(hessian, np.tile(penalty.l2[rows], n_outputs))
            optimum = minimise_l1_quadratic(
                hessian, hessian @ w - slope, thresholds, w, self._tolerance / 100, 1000
            )[0]
            predicted = float(slope @ (optimum - w) + thresholds @ (np.abs(optimum) - np.abs(w)))
            step = np.zeros_like(self.coef)
            step[rows] = (optimum - w).reshape(n_outputs, -1).T
            if self._line_search(step, predicted, value, penalty):
                return Outcome(n_iter, self._is_negligible(-predicted))
        return Outcome(self.options.max_iter, False)

    def _line_search(self, step: Array, predicted: float, value: float, penalty: Penalty) -> bool:
        """Move along `step` by backtracking, and return whether the predicted gain is negligible.

        `value` is the current result of `_smooth_objective`, and `predicted` is the change in the
        objective, to first order, for the full step. The step is halved until Armijo's condition
        holds.
        """
        for length in 0.5 ** np.arange(30):
            trial = self.coef + length * step
            change = self._smooth_objective(trial, penalty).loss - value
            change += float((penalty.l1[:, None] * (np.abs(trial) - np.abs(self.coef))).sum())
            if change <= 1e-4 * length * predicted or -predicted <= 1e-12 * abs(value):
                self._best = self._visit(trial)
                break
        return bool(-length * predicted <= max(self._tolerance**2, 1e-15 * abs(value)))

    def _projected(self, penalty: Penalty) -> Outcome:
        """Minimise within the cone, by steps towards the quadratic model's best point in it.

        A Hessian is reused for as long as progress is fast.
        """
        solver, last, age = self._cone_solver, -np.inf, 0
        assert solver is not None
        for n_iter in range(1, self.options.max_iter + 1):
            if not age:
                if self._hessians is None:
                    self._hessians = self.problem.hessians(self.coef)
                solver.factorise(self._hessians[0].dense(), penalty.l2)
            if not self._is_feasible:
                nearest = solver.minimise(self.coef[:, 0], np.zeros(len(self.coef)))
                self._best, self._is_feasible = self._visit(nearest[:, None]), True
            value, gradient = self._smooth_objective(self.coef, penalty)
            step = solver.minimise(self.coef[:, 0], gradient[:, 0])[:, None] - self.coef
            predicted = float(np.vdot(gradient, step))
            if self._line_search(step, predicted, value, penalty):
                return Outcome(n_iter, self._is_negligible(-predicted))
            age += 1
            if predicted < _SLOW_RATE * last and age > len(step) // _FEATURES_PER_PASS:
                self._hessians, age = None, 0
            last = predicted
        return Outcome(self.options.max_iter, False)

    def _split_lbfgs(self, penalty: Penalty, budget: int) -> Outcome:
        """Minimise with an L1 term by L-BFGS-B, if the non-zeros are too many for a Hessian.

        The coefficients are split as u - v, with u and v at least 0, which makes the L1 term
        linear.
        """
        l1, curvature = penalty.l1[:, None], self.problem.curvature_moments(self.coef).second
        scales = (curvature + penalty.l2[:, None] + 1e-200) ** -0.5

        def position(z: Array) -> Array:
            up, down = z.reshape(2, *scales.shape)
            return np.asarray((up - down) * scales)

        def objective(z: Array) -> tuple[float, Array]:
            value, gradient = self._smooth_objective(position(z), penalty)
            value += float((z.reshape(2, *scales.shape) * l1 * scales).sum())
            return value, (np.array([l1 + gradient, l1 - gradient]) * scales).ravel()

        result = optimize.minimize(
            objective,
            np.maximum([self.coef / scales, -self.coef / scales], 0).ravel(),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(0, np.inf),
            options={"maxiter": budget, "ftol": 0, "gtol": self._tolerance},
        )
        self._best = self._visit(position(result.x))
        return Outcome(result.nit, result.status != 1)
