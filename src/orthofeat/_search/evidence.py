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

import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from orthofeat._core.arrays import Array
from orthofeat._data.rows import MemoryRows, Part
from orthofeat._features.terms import Terms, concatenate_terms
from orthofeat._glm.iterative import Newton
from orthofeat._glm.losses import Loss
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, linear_predictor
from orthofeat._glm.solver import Options, Start
from orthofeat._glm.targets import Target
from orthofeat._glm.whitening import DenseWhitening
from orthofeat._search.hessians import Hessians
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
        self.groups: dict[Group, GroupFit] = {}
        self.hessians = Hessians(sample)
        # The nats that chance may have given a group that was picked for its promise,
        self.prices: dict[Group, float] = {}
        # and all the columns, if they were picked from more; then also the log of how many times more.
        self.screened = self.sifting = 0.0
        self.caution = 1.0
        self.smoothness = self.settings.smoothness
        # Of the last fit: its terms, and for each output H and a root of inverse(H + P).
        self.last_terms: Terms
        self.last_hessians: Array
        self._roots: list[Array]
        self._target = target
        self.intercept = loss.null_intercept(self._target)
        self.eta = np.tile(self.intercept, (len(sample.y), 1))
        self._y = sample.y  # with its few largest errors cut back
        self.null_loss = self.mean_loss()
        self.total_curvature = sample.count
        self.noise = self._null_noise = self._noise_level(0) + 1e-200
        # The variance of eta that would explain the whole target.
        self.unit = self.noise * sample.count / self.curvature().mean(axis=1).sum()
        self._temper()

    def snapshot(self) -> "Evidence":
        """A copy that later additions and fits leave as it is."""
        twin = copy.copy(self)
        twin.groups, twin.hessians = dict(self.groups), copy.copy(self.hessians)
        return twin

    def mean_loss(self) -> float:
        losses = self.loss.evaluate(self.eta, self.sample.y)[0]
        return float(losses @ self.sample.weights / self.sample.count)

    @property
    def effective(self) -> float:
        return sum(fit.effective for fit in self.groups.values())

    def _selection_cost(self) -> float:
        """What choosing terms and variances by these rows has gained on them, as a mean loss."""
        tuned = sum(fit.effective / (fit.effective + 1) for fit in self.groups.values())
        chosen = sum(
            min(price, self.settings.chosen_weights * self.groups[g].effective)
            for g, price in self.prices.items()
            if g in self.groups
        )
        free = max(self.sample.count - self.effective, self.sample.count / 4)
        return self.noise * (self.settings.tuning_price * tuned + chosen + self.screened) / free

    def expected_loss(self) -> float:
        """The mean loss on new rows, by Akaike's correction and the cost of selection."""
        akaike = self.noise * self.effective / self.sample.count
        return self.mean_loss() + akaike + self._selection_cost()

    def unexplained(self) -> float:
        return min(self.expected_loss() / (self.null_loss or 1), 1)

    def _caution(self) -> float:
        """A factor for the noise, where the residuals are a few events, or columns were sifted."""
        squares = np.square(self.loss.evaluate(self.eta, self.sample.y)[1]).sum(axis=1)
        squares *= self.sample.weights ** (1 if self.sample.counted.are_counts else 2)
        shares = squares / (squares.sum() or 1)
        rarity = (
            shares / self.sample.weights if self.sample.counted.are_counts else shares
        ) @ shares
        doubt = self.settings.few_events * rarity + self.settings.sifting_caution * self.sifting
        return float(1 + doubt * self.unexplained() ** self.settings.caution_exponent)

    def luck(self) -> float:
        """The evidence, in nats, that the best of the columns may show by chance alone.

        It matters less, the more of the target the model explains.
        """
        n_inputs = self.sample.table.index.n_inputs
        return float(np.log(n_inputs + 1) * self.unexplained() ** self.settings.luck_exponent)

    def slopes(self) -> Array:
        slopes = self.loss.evaluate(self.eta, self._y)[1]
        return np.asarray(slopes * self.sample.weights[:, None])

    def curvature(self) -> Array:
        return np.asarray(self.loss.curvature(self.eta) * self.sample.weights[:, None])

    def losses(self, eta: Array) -> Array:
        """Each row's, in nats."""
        return np.asarray(self.loss.evaluate(eta, self._y)[0] * self.sample.weights / self.noise)

    def _noise_level(self, effective: float) -> float:
        sample, weights = self.sample, self.sample.weights
        squares = np.square(self.loss.evaluate(self.eta, sample.y)[1]).sum(axis=1) * weights
        if not self.loss.has_dispersion:
            if sample.counted.are_counts:
                return 1.0
            return float(np.average(weights, weights=squares + 1e-100))
        curvature = self.curvature()[:, 0]
        shares = curvature / curvature.sum()
        free = max(1 - (effective + 1) * float(shares @ shares), 1 / len(shares))
        return float(squares @ weights / curvature.sum() / free)

    def _temper(self) -> None:
        """Cut the largest errors back to the next, so that no few rows can look like a signal."""
        count = min(self.settings.tempered_rows, len(self._y) // self.settings.rows_per_tempered)
        self._y = self.sample.y
        if (
            self.loss.has_dispersion
            and count
            and self.unexplained() > self.settings.tempered_unexplained
        ):
            y, mean = self.sample.y, self.loss.mean(self.eta[:, 0])
            sizes = np.abs(self.loss.evaluate(self.eta, y)[1][:, 0]) * self.sample.weights
            bound = np.partition(sizes, -count - 1)[-count - 1]
            self._y = y.copy()
            cut = sizes > bound
            self._y[cut] = mean[cut] + (y - mean)[cut] * (bound / sizes[cut])

    def penalty(self, variance: Array | float) -> Array:
        """The ridge penalty for a prior variance, held above rounding error."""
        floor = self.settings.least_penalty * self.total_curvature
        return np.asarray(np.maximum(self.noise * self.caution / variance, floor))

    @property
    def size(self) -> int:
        return sum(len(fit.weights) for fit in self.groups.values())

    def outermost(self) -> dict[tuple[int, ...], Group]:
        """For each set of columns, its group of the highest degrees."""
        return {group.columns: group for group in self.groups}

    def strengths(self) -> Array:
        """For each column, the weights that the data determine among the terms that it is in."""
        strengths = np.zeros(self.sample.n_columns)
        for group, fitted in self.groups.items():
            strengths[list(group.columns)] += fitted.effective
        index = self.sample.table.index
        for j in filter(index.is_gaps, range(len(strengths))):
            strengths[j] += strengths[index.source(j)] * self.settings.gap_strength
        return strengths

    def add(self, group: Group, variance: float, price: float = 0.0) -> None:
        self.prices[group] = price
        size = self.sample.terms(group).size
        self.groups[group] = GroupFit(variance, np.zeros((size, self.loss.n_outputs)))

    def widen(self, old: Group, new: Group) -> None:
        """Give a single column more degrees, at the same variance."""
        variance, weights, _ = self.groups.pop(old)
        added = np.zeros((new.box[0] - old.box[0], weights.shape[1]))
        self.groups[new] = GroupFit(variance, np.insert(weights, old.box[0], added, axis=0))

    def terms(self) -> Terms:
        return concatenate_terms([self.sample.terms(group) for group in self.groups])

    def coefficients(self) -> Array:
        """Of `terms`, in turn, and then the intercepts."""
        return np.vstack([*(fit.weights for fit in self.groups.values()), self.intercept])

    def fit(self, n_updates: int) -> None:
        """Improve the weights and the variances of the present groups, on one Hessian."""
        sizes = np.array([len(fit.weights) for fit in self.groups.values()])
        starts = np.cumsum(sizes) - sizes
        sample, settings = self.sample, self.settings
        self.last_terms = self.terms()
        self._matrix = sample.matrix(self.last_terms)
        rows = MemoryRows(Part(self._matrix, self._y, sample.part.weights), len(self._y), None)
        problem = Problem(rows, int(sizes.sum()), self.loss, self._target)
        newton = Newton(problem, Options(tol=0), Start(self.coefficients()))
        is_exact = self.noise < settings.precise_noise * self._null_noise
        self.last_hessians = self.hessians.of(self.last_terms, self.curvature(), is_exact)
        self.total_curvature = float(self.last_hessians[:, -1, -1].max()) * self.hessians.unit
        whitening = DenseWhitening(self.last_hessians, self.hessians.unit)
        steps = 1 if self.loss.is_least_squares else settings.newton_steps

        variances = np.array([fit.variance for fit in self.groups.values()])
        self.caution = self._caution()
        luck, logs = self.luck(), self._log_degrees(self.last_terms)
        for update in range(n_updates):
            steeper = np.exp((self.smoothness - settings.smoothness) * logs)
            penalty = Penalty.of(np.repeat(self.penalty(variances), sizes) * steeper)
            newton.descend(whitening, penalty, steps)
            self._roots = whitening.roots()
            determined = self._determined(penalty)
            effective = np.add.reduceat(determined, starts)
            if update == n_updates - 1 or (
                self.loss.has_dispersion and problem.size < settings.often_size
            ):
                self.eta = linear_predictor(self._matrix, newton.coef)
                floor = settings.least_noise * self._null_noise
                self.noise = max(self._noise_level(effective.sum()), floor)
            squares = np.square(newton.coef[:-1]).sum(axis=1) * steeper
            middles = np.add.reduceat(determined * logs, starts) / (effective + 1e-12)
            updated = self._updated(variances, np.add.reduceat(squares, starts), effective, luck)
            excess = squares / np.repeat(updated, sizes) - determined
            change = self._smoothness_step(logs - np.repeat(middles, sizes), excess, determined)
            self.smoothness += change
            variances = updated * np.exp(change * middles)

        weights = np.split(newton.coef[:-1], starts[1:])
        fits = map(GroupFit, variances.tolist(), weights, effective.tolist())
        self.groups = dict(zip(self.groups, fits, strict=True))
        self.intercept = newton.coef[-1]
        self._temper()

    def _log_degrees(self, terms: Terms) -> Array:
        degrees = terms.true_degrees(self.sample.table.columns)
        return np.asarray(np.log(np.maximum(degrees, 1)).sum(axis=1))

    def _smoothness_step(self, logs: Array, excess: Array, determined: Array) -> float:
        """Towards where high and low degrees exceed their prior variances alike."""
        settings = self.settings
        pull = settings.smoothness_pull * (settings.smoothness - self.smoothness)
        step = (pull - logs @ excess) / (settings.smoothness_pull + logs**2 @ determined)
        target = np.clip(self.smoothness + np.clip(step, -0.5, 0.5), *settings.smoothness_range)
        return float(target - self.smoothness)

    def rescaling(self, terms: Terms) -> Array:
        """The terms at the fitted smoothness, over those that the search computes."""
        return np.exp((self.settings.smoothness - self.smoothness) / 2 * self._log_degrees(terms))

    def _determined(self, penalty: Penalty) -> Array:
        """Each term's share of `effective`, over all outputs."""
        n_outputs = self.loss.n_outputs
        inverse_diagonal = sum(np.einsum("ij,ij->i", root, root) for root in self._roots)
        determined: Array = np.maximum(
            n_outputs - penalty.l2 / self.hessians.unit * inverse_diagonal, 0
        )[:-1]
        if n_outputs > 1:  # the weights of the classes sum to zero
            determined *= 1 - 1 / n_outputs
        return determined

    def _updated(self, variances: Array, squares: Array, effective: Array, luck: float) -> Array:
        """MacKay's update, pooled among the interactions and among the single columns."""
        settings, updated = self.settings, variances.copy()
        interacts = np.array([group.interacts for group in self.groups])
        breadths = np.array([self.sample.breadth(group) for group in self.groups])
        for kind, least in ((interacts, settings.pooling), (~interacts, settings.own_pooling)):
            pooling = least + settings.luck_pooling * luck
            if kind.any():
                v, found, free = variances[kind], squares[kind], effective[kind]
                typical = np.exp(np.log(v / breadths[kind]).mean()) * breadths[kind]
                # Groups that the data hardly determine can still move all together.
                says = 1 / (free + pooling)
                typical *= ((says @ (found / v) + 1e-9) / (says @ free + 1e-9)) ** settings.joint
                updated[kind] = (found + pooling * typical) * says
        most = np.full(len(updated), settings.most_variance * self.unit)
        if not self.loss.is_least_squares:  # eta is a logarithm, so its size means something
            rows = self.sample.count * breadths / settings.usual_kurtosis
            most = np.minimum(most, settings.row_variance * rows**3 / self.sample.count)
        return np.asarray(np.clip(updated, settings.least_variance * self.unit * breadths, most))

    def left_out(self) -> tuple[slice, Array]:
        """Some rows, and the eta of each, were it left out of the last fit.

        One Newton step from the fit to all rows moves a row's eta by
        ``q * slope / (1 - q * curvature)``, where ``q = x @ inverse(H + P) @ x``.
        """
        work = len(self.eta) * self.last_hessians.size
        rows = slice(
            None, None, max(int(min(work / self.settings.left_out_work, len(self.eta) / 1000)), 1)
        )
        eta, weights = self.eta[rows], self.sample.weights[rows, None]
        q, multiply = np.empty_like(eta), blas.get_blas_funcs("trmm", self._roots)
        for some, block in self._matrix[rows].blocks():
            padded = np.column_stack([block, np.ones(len(block))])
            for k, root in enumerate(self._roots):
                q[some, k] = np.square(multiply(1.0, root, padded.T, trans_a=True)).sum(axis=0)
        q /= self.hessians.unit
        q *= 1 if self.sample.counted.are_counts else weights
        curvature = self.loss.curvature(eta)
        q = np.minimum(q, self.settings.most_leverage / (curvature + 1e-300))
        return rows, eta + q * self.loss.evaluate(eta, self._y[rows])[1] / (1 - q * curvature)

    def left_out_error(self) -> float:
        """The mean squared error of those predictions, for a loss with one output."""
        rows, eta = self.left_out()
        y, weights = self.sample.y, self.sample.weights
        errors = np.square(self.loss.mean(self.eta[:, 0]) - y)
        added = np.square(self.loss.mean(eta[:, 0]) - y[rows]) - errors[rows]
        return float(np.average(errors, weights=weights) + np.average(added, weights=weights[rows]))

    def optimism(self) -> float:
        """How much greater the mean loss is on rows that are left out."""
        rows, eta = self.left_out()
        y = self.sample.y[rows]
        added = self.loss.evaluate(eta, y)[0] - self.loss.evaluate(self.eta[rows], y)[0]
        return float(np.average(added, weights=self.sample.weights[rows])) + self._selection_cost()
