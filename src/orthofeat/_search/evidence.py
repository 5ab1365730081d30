"""A fit in which each group of terms has its own penalty, set by the marginal likelihood.

The weights w of a group have a Gaussian prior of variance v, which is the ridge penalty
noise / v. With H the Hessian of the loss and P the diagonal matrix of all penalties, the
data determine

    effective = sum over the group of (1 - P inverse(H + P))[i, i]

of them. The marginal likelihood is stationary at MacKay's fixed point,

    v = sum(w^2) / effective,    noise = deviance / (rows - 1 - all effective),

which is iterated. Losses other than squared error use the Laplace approximation, with the
classes taken one at a time.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from orthofeat._core.arrays import Array
from orthofeat._data.rows import MemoryRows, Part
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import Terms
from orthofeat._glm.iterative import Newton
from orthofeat._glm.losses import Loss
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, linear_predictor
from orthofeat._glm.solver import Options
from orthofeat._glm.targets import Target
from orthofeat._glm.whitening import DenseWhitening
from orthofeat._search.sample import Group, Sample


class GroupFit(NamedTuple):
    variance: float
    weights: Array  # a row for each term, and a column for each output
    effective: float = 0.0  # the number of weights that the data determine

    @property
    def spread(self) -> float:
        """The size of its effect; its terms are close to orthonormal."""
        return float(np.square(self.weights).sum())


class Evidence:
    def __init__(self, sample: Sample, loss: Loss, target: Target) -> None:
        self.sample, self.loss, self.settings = sample, loss, sample.settings
        self._target = target
        self.groups: dict[Group, GroupFit] = {}
        # Of the last fit: its features, and for each output a root of inverse(H + P).
        self._matrix: FeatureMatrix
        self._roots: list[Array]
        self.intercept = loss.null_intercept(target)
        self.eta = np.tile(self.intercept, (len(sample.y), 1))
        self._count = float(sample.weights.sum())
        self.null_loss = self.mean_loss()
        self.noise = 1.0
        self._total_curvature = self._count
        self._estimate_noise(self.null_loss, 0)
        # The variance of eta that would explain the whole target.
        self.unit = self.noise * self._count / self.curvature().mean(axis=1).sum()

    def mean_loss(self) -> float:
        losses = self.loss.evaluate(self.eta, self.sample.y)[0]
        return float(losses @ self.sample.weights / self._count)

    def expected_loss(self) -> float:
        """The mean loss on new rows, by Akaike's correction."""
        effective = sum(fit.effective for fit in self.groups.values())
        return self.mean_loss() + self.noise * effective / self._count

    def slopes(self) -> Array:
        slopes = self.loss.evaluate(self.eta, self.sample.y)[1]
        return np.asarray(slopes * self.sample.weights[:, None])

    def curvature(self) -> Array:
        return np.asarray(self.loss.curvature(self.eta) * self.sample.weights[:, None])

    def _estimate_noise(self, mean_loss: float, effective: float) -> None:
        if self.loss.has_dispersion:
            free = max(self._count - 1 - effective, 1)
            floor = self.settings.least_noise * self.null_loss + 1e-200
            self.noise = max(2 * mean_loss * self._count / free, floor)

    def penalty(self, variance: Array | float) -> Array:
        """The ridge penalty for a prior variance, held above rounding error."""
        floor = self.settings.least_penalty * self._total_curvature
        return np.asarray(np.maximum(self.noise / variance, floor))

    @property
    def size(self) -> int:
        return sum(len(fit.weights) for fit in self.groups.values())

    def outermost(self) -> dict[tuple[int, ...], Group]:
        """For each set of columns, its group of the highest degrees."""
        return {group.columns: group for group in self.groups}

    def add(self, group: Group, variance: float) -> None:
        size = self.sample.terms(group).size
        self.groups[group] = GroupFit(variance, np.zeros((size, self.loss.n_outputs)))

    def widen(self, old: Group, new: Group) -> None:
        """Give a single column more degrees, at the same variance."""
        variance, weights, _ = self.groups.pop(old)
        added = np.zeros((new.box[0] - old.box[0], weights.shape[1]))
        self.groups[new] = GroupFit(variance, np.insert(weights, old.box[0], added, axis=0))

    def terms(self) -> list[Terms]:
        return [self.sample.terms(group) for group in self.groups]

    def coefficients(self) -> Array:
        """Of `terms`, in turn, and then the intercepts."""
        return np.vstack([*(fit.weights for fit in self.groups.values()), self.intercept])

    def fit(self, n_updates: int) -> None:
        """Improve the weights and the variances of the present groups, on one Hessian."""
        sizes = np.array([len(fit.weights) for fit in self.groups.values()])
        starts = np.cumsum(sizes) - sizes
        self._matrix = self.sample.matrix(self.terms())
        part = Part(self._matrix, self.sample.y, self.sample.part.weights)
        rows = MemoryRows(part, len(self._matrix), None)
        problem = Problem(rows, int(sizes.sum()), self.loss, self._target)
        newton = Newton(problem, Options(tol=0), self.coefficients())
        whitening = DenseWhitening(problem, newton.coef)
        self._total_curvature = whitening.total_curvature
        steps = 1 if self.loss.is_least_squares else self.settings.newton_steps

        variances = np.array([fit.variance for fit in self.groups.values()])
        for _ in range(n_updates):
            penalty = Penalty.of(np.repeat(self.penalty(variances), sizes))
            newton.descend(whitening, penalty, steps)
            self._roots = whitening.roots()
            effective = np.add.reduceat(self._determined(penalty), starts)
            self._estimate_noise(newton.loss / self._count, effective.sum())
            squares = np.add.reduceat(np.square(newton.coef[:-1]).sum(axis=1), starts)
            variances = self._updated(variances, squares, effective)

        weights = np.split(newton.coef[:-1], starts[1:])
        fits = map(GroupFit, variances.tolist(), weights, effective.tolist())
        self.groups = dict(zip(self.groups, fits, strict=True))
        self.intercept = newton.coef[-1]
        self.eta = linear_predictor(self._matrix, newton.coef)

    def _determined(self, penalty: Penalty) -> Array:
        """Each term's share of `effective`, over all outputs."""
        n_outputs = self.loss.n_outputs
        inverse_diagonal = sum(np.einsum("ij,ij->i", root, root) for root in self._roots)
        determined: Array = np.maximum(n_outputs - penalty.l2 * inverse_diagonal, 0)[:-1]
        if n_outputs > 1:  # the weights of the classes sum to zero
            determined *= 1 - 1 / n_outputs
        return determined

    def _updated(self, variances: Array, squares: Array, effective: Array) -> Array:
        """MacKay's update, pooled among the interactions and among the single columns."""
        settings, updated = self.settings, variances.copy()
        interacts = np.array([group.interacts for group in self.groups])
        for kind in (interacts, ~interacts):
            if kind.any():
                pooled = settings.pooling * np.exp(np.log(variances[kind]).mean())
                updated[kind] = (squares[kind] + pooled) / (effective[kind] + settings.pooling)
        bounds = settings.least_variance * self.unit, settings.most_variance * self.unit
        return np.asarray(np.clip(updated, *bounds))

    def leave_one_out_error(self) -> float:
        """The mean squared error of each row's prediction, were it left out; one output only.

        One Newton step from the fit to all rows moves a row's eta by
        ``q * slope / (1 - q * curvature)``, where ``q = x @ inverse(H + P) @ x``.
        """
        q = np.empty(len(self.eta))
        for rows, block in self._matrix.blocks():
            padded = np.column_stack([block, np.ones(len(block))])
            whitened = blas.dtrmm(1.0, self._roots[0], padded.T, trans_a=True)
            q[rows] = np.square(whitened).sum(axis=0)
        y, weights = self.sample.y, self.sample.weights
        # A weight above 1 stands for repeats, of which one is left out.
        q *= np.minimum(weights, 1)
        leverage = np.minimum(q * self.loss.curvature(self.eta)[:, 0], self.settings.most_leverage)
        eta = self.eta[:, 0] + q * self.loss.evaluate(self.eta, y)[1][:, 0] / (1 - leverage)
        return float(np.average(np.square(self.loss.mean(eta) - y), weights=weights))
