"""A fit in which each block of terms has its own penalty, set by the marginal likelihood.

The weights of a block have a Gaussian prior with the block's variance. Variances follow
MacKay's fixed point: the sum of squared weights over their effective number. Losses other
than squared error use the Laplace approximation, with the classes taken one at a time.
"""

import numpy as np
from scipy.linalg import blas, lapack

from orthofeat._core.arrays import Array
from orthofeat._models.auto.sample import Block, Sample
from orthofeat._models.linalg import add_to_diagonal, cholesky_solve, damped_cholesky
from orthofeat._models.losses import Loss, SquaredError
from orthofeat._models.problem import linear_predictor

# Each variance is pulled towards the typical one of its kind, as if by this many weights.
_POOLING = 0.5


class Evidence:
    def __init__(self, sample: Sample, loss: Loss, intercept: Array) -> None:
        self.sample, self.loss = sample, loss
        self.variances: dict[Block, float] = {}
        self.effective: dict[Block, float] = {}  # the number of weights that the data determine
        self.eta = np.tile(intercept, (len(sample.y), 1))
        self._intercept = intercept
        self.weights: dict[Block, Array] = {}
        self._count = float(sample.weights.sum())
        self.null_loss = self.mean_loss()
        self.noise = 1.0
        self._total_curvature = self._count
        self._estimate_noise()
        # The variance of eta that would explain the whole target.
        self.unit = self.noise * self._count / self.curvature().mean(axis=1).sum()

    def mean_loss(self) -> float:
        return float(
            self.loss.evaluate(self.eta, self.sample.y)[0] @ self.sample.weights / self._count
        )

    def expected_loss(self) -> float:
        """The mean loss on new rows, by Akaike's correction."""
        return self.mean_loss() + self.noise * sum(self.effective.values()) / self._count

    def slopes(self) -> Array:
        return np.asarray(
            self.loss.evaluate(self.eta, self.sample.y)[1] * self.sample.weights[:, None]
        )

    def curvature(self) -> Array:
        return np.asarray(self.loss.curvature(self.eta) * self.sample.weights[:, None])

    def _estimate_noise(self) -> None:
        if self.loss.name != "log_loss":
            free = max(self._count - 1 - sum(self.effective.values()), 1)
            self.noise = max(
                2 * self.mean_loss() * self._count / free, 1e-9 * self.null_loss + 1e-200
            )

    def penalty(self, variance: Array | float) -> Array:
        """The ridge penalty for a prior variance, held above rounding error."""
        return np.asarray(np.maximum(self.noise / variance, 1e-8 * self._total_curvature))

    def spread(self, block: Block) -> float:
        """The size of a block's weights; its terms are close to orthonormal."""
        return float(np.square(self.weights[block]).sum())

    @property
    def size(self) -> int:
        return sum(map(len, self.weights.values()))

    def remove(self, block: Block) -> None:
        for table in (self.variances, self.effective, self.weights):
            table.pop(block, None)

    def widen(self, old: Block, new: Block) -> None:
        """Give a single column more degrees, at the same variance."""
        variance, weights = self.variances[old], self.weights[old]
        added = np.zeros((new.box[0] - old.box[0], weights.shape[1]))
        self.remove(old)
        self.variances[new] = variance
        self.weights[new] = np.insert(weights, old.box[0], added, axis=0)

    def fit(self, n_updates: int) -> None:
        """Improve the weights and the variances of the present blocks, on one Hessian."""
        blocks, n_outputs = list(self.variances), self.loss.n_outputs
        terms = [self.sample.terms(block) for block in blocks]
        sizes = np.array([block.size for block in terms])
        starts = np.cumsum(sizes) - sizes
        known = [
            self.weights.get(block, np.zeros((size, n_outputs)))
            for block, size in zip(blocks, sizes, strict=True)
        ]
        coef = np.vstack([*known, self._intercept])
        self._features = self.sample.operator(terms)
        self.eta = linear_predictor(self._features, coef)
        curvature = self.curvature()
        self._total_curvature = curvature.sum(axis=0).max()
        hessians = [
            self._features._gram(None if (h == 1).all() else h, (1.0,)) for h in curvature.T
        ]

        variances = np.array(list(self.variances.values()))
        interacts = np.array([len(block.columns) > 1 for block in blocks])
        for _ in range(n_updates):
            penalties = np.append(np.repeat(self.penalty(variances), sizes), 0)
            factors = [damped_cholesky(add_to_diagonal(h.copy(), penalties)) for h in hessians]
            for _ in range(1 if isinstance(self.loss, SquaredError) else 2):
                coef = self._newton_step(coef, factors, penalties[:, None])
            self._inverses = [np.triu(lapack.dtrtri(f, overwrite_c=True)[0]) for f in factors]
            leftover = sum(np.einsum("ij,ij->i", inverse, inverse) for inverse in self._inverses)
            effective = np.add.reduceat(
                np.maximum(n_outputs - penalties * leftover, 0)[:-1], starts
            )
            if n_outputs > 1:  # the weights of the classes sum to zero
                effective *= 1 - 1 / n_outputs
            self.effective = dict(zip(blocks, effective.tolist(), strict=True))
            self._estimate_noise()
            squares = np.add.reduceat(np.square(coef[:-1]).sum(axis=1), starts)
            for kind in filter(np.any, (interacts, ~interacts)):
                typical = np.exp(np.log(variances[kind]).mean())
                variances[kind] = (squares[kind] + _POOLING * typical) / (
                    effective[kind] + _POOLING
                )
            variances = np.clip(variances, 1e-12 * self.unit, 100 * self.unit)

        self.variances = dict(zip(blocks, variances.tolist(), strict=True))
        self.weights = dict(zip(blocks, np.split(coef[:-1], starts[1:]), strict=True))
        self._intercept = coef[-1]

    def _newton_step(self, coef: Array, factors: list[Array], penalties: Array) -> Array:
        slopes = self.slopes()
        gradient = (
            np.vstack([self._features._rmatmat(slopes), slopes.sum(axis=0)]) + penalties * coef
        )
        step = -np.column_stack(
            [cholesky_solve(f, g) for f, g in zip(factors, gradient.T, strict=True)]
        )
        if step.shape[1] > 1:
            step -= step.mean(axis=1, keepdims=True)
        start, shift = self.eta, linear_predictor(self._features, step)

        def objective(length: float) -> float:
            self.eta = start + length * shift
            return (
                self.mean_loss() * self._count
                + float((penalties * (coef + length * step) ** 2).sum()) / 2
            )

        before, promised = objective(0), float((gradient * step).sum())
        for length in 0.5 ** np.arange(20):
            if objective(length) <= before + 0.3 * length * promised + 1e-12 * before:
                break
        return np.asarray(coef + length * step)

    def leave_one_out_error(self) -> float:
        """The mean squared error of each row's prediction, were it left out; one output only."""
        spread = np.empty(len(self.eta))
        for rows, block in self._features.blocks():
            padded = np.column_stack([block, np.ones(len(block))])
            spread[rows] = np.square(
                blas.dtrmm(1.0, self._inverses[0], padded.T, trans_a=True)
            ).sum(axis=0)
        y, weights = self.sample.y, self.sample.weights
        # A weight above 1 stands for repeats, of which one is left out.
        spread *= np.minimum(weights, 1)
        leverage = np.minimum(spread * self.loss.curvature(self.eta)[:, 0], 0.99)
        eta = self.eta[:, 0] + spread * self.loss.evaluate(self.eta, y)[1][:, 0] / (1 - leverage)
        return float(np.average(np.square(self.loss.mean(eta) - y), weights=weights))
