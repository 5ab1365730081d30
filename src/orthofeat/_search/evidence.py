"""A fit in which each group of terms has its own penalty, set by the marginal likelihood.

The weights w of a group have a Gaussian prior of variance v, which is the ridge penalty
noise / v. With H the Hessian of the loss and P the diagonal matrix of all penalties, the
data determine

    effective = sum over the group of (1 - P inverse(H + P))[i, i]

of them. The marginal likelihood is stationary at MacKay's fixed point,

    v = sum(w^2) / effective,    noise = sum(slope^2) / sum(curvature) / (1 - all effective / rows),

which is iterated, with the pooling of `priors.py`. Slopes and curvatures carry the rows' weights,
so this noise has the scale of the scores whatever the weights' unit and meaning; a deviance would
understate it for rare counts. Losses other than squared error use the Laplace approximation,
with the classes taken one at a time.
"""

import copy
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._data.rows import MemoryRows, Part
from orthofeat._features.terms import Terms, concatenate_terms
from orthofeat._glm.losses import Loss
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, linear_predictor
from orthofeat._glm.solver import Options, Start
from orthofeat._glm.targets import Target
from orthofeat._glm.whitening import DenseWhitening
from orthofeat._search.hessians import Hessians
from orthofeat._search.priors import Layout, Priors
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
        # The nats that chance may have given each group that was picked for its promise,
        self._prices: dict[Group, float] = {}
        # and other choices that were made by these rows.
        self.sunk_price = 0.0
        self.sifting = 0.0  # the logarithm of the table's columns over those that were kept
        self._caution = 1.0
        # The variance that each column had when its curve went into a direction.
        self.lent: dict[int, float] = {}
        self.smoothness = self.settings.smoothness
        # Of the last fit: its terms, and for each output H and a root of inverse(H + P).
        self.last_terms: Terms
        self.last_hessians: Array
        self.last_roots: list[Array]
        self._target = target
        self.intercept = loss.null_intercept(self._target)
        self.eta = np.tile(self.intercept, (len(sample.y), 1))
        self._y = sample.y  # with its few largest errors cut back
        self.has_outliers = False  # whether those few errors outweigh all others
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

    def restore(self, snapshot: "Evidence") -> None:
        vars(self).update(vars(snapshot))

    @property
    def spread(self) -> float:
        """Of all groups, over `unit`. Far above 1, they largely cancel each other."""
        return float(sum(fit.spread for fit in self.groups.values()) / self.unit)

    def mean_loss(self) -> float:
        losses = self.loss.evaluate(self.eta, self.sample.y)[0]
        return float(losses @ self.sample.weights / self.sample.count)

    @property
    def effective(self) -> float:
        return sum(fit.effective for fit in self.groups.values())

    def selection_cost(self) -> float:
        """What choosing terms and variances by these rows has gained on them, as a mean loss."""
        tuned = sum(fit.effective / (fit.effective + 1) for fit in self.groups.values())
        chosen = sum(
            min(price, self.settings.chosen_weights * self.groups[g].effective)
            for g, price in self._prices.items()
            if g in self.groups
        )
        free = max(self.sample.count - self.effective, self.sample.count / 4)
        return self.noise * (self.settings.tuning_price * tuned + chosen + self.sunk_price) / free

    def expected_loss(self) -> float:
        """The mean loss on new rows, by Akaike's correction and the cost of selection."""
        akaike = self.noise * self.effective / self.sample.count
        return self.mean_loss() + akaike + self.selection_cost()

    def unexplained(self) -> float:
        return min(self.expected_loss() / (self.null_loss or 1), 1)

    def _new_caution(self) -> float:
        """A factor for the noise: with few events, sifted columns, or a class of light rows."""
        sample, settings = self.sample, self.settings
        rows = sample.weights if sample.counted.are_counts else np.ones(len(sample.y))
        slopes = self.loss.evaluate(self.eta, sample.y)[1] * (sample.weights / rows)[:, None]
        squares = np.square(slopes).sum(axis=1)
        rarity = rows @ np.square(squares / (rows @ squares or 1))  # 1 / the number of events
        doubt = settings.few_events * rarity + settings.sifting_caution * self.sifting
        if not (self.loss.has_dispersion or sample.counted.are_counts):
            # Where no heavy row is near, a light one gains up to this many nats.
            heavy = np.average(sample.weights, weights=self.curvature().sum(axis=1) + 1e-300)
            doubt += settings.light_caution * max(np.log(heavy / self.noise), 0)
        return float(1 + doubt * self.unexplained() ** settings.caution_exponent)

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
        settings, y = self.settings, self.sample.y
        self._y, count = y, min(settings.tempered_rows, len(y) // settings.rows_per_tempered)
        if not (self.loss.has_dispersion and count):
            return
        sizes = np.abs(self.loss.evaluate(self.eta, y)[1][:, 0]) * self.sample.weights
        bound = np.partition(sizes, -count - 1)[-count - 1]
        cut, mean = sizes > bound, self.loss.mean(self.eta[:, 0])
        self.has_outliers = bool(sizes[cut] @ sizes[cut] > settings.outlier_share * (sizes @ sizes))
        if self.unexplained() > settings.tempered_unexplained:
            self._y = y.copy()
            self._y[cut] = mean[cut] + (y - mean)[cut] * (bound / sizes[cut])

    def penalty(self, variance: Array | float) -> Array:
        """The ridge penalty for a prior variance, held above rounding error."""
        floor = self.settings.least_penalty * self.total_curvature
        return np.asarray(np.maximum(self.noise * self._caution / variance, floor))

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
        self._prices[group] = price
        size = self.sample.terms(group).size
        self.groups[group] = GroupFit(variance, np.zeros((size, self.loss.n_outputs)))

    def widen(self, old: Group, new: Group) -> None:
        """Give a single column more degrees, at the same variance."""
        variance, weights, effective = self.groups.pop(old)
        added = np.zeros((new.box[0] - old.box[0], weights.shape[1]))
        self.groups[new] = GroupFit(
            variance, np.insert(weights, old.box[0], added, axis=0), effective
        )

    def terms(self) -> Terms:
        return concatenate_terms([self.sample.terms(group) for group in self.groups])

    def coefficients(self) -> Array:
        """Of `terms`, in turn, and then the intercepts."""
        return np.vstack([*(fit.weights for fit in self.groups.values()), self.intercept])

    def _log_degrees(self, terms: Terms) -> Array:
        degrees = terms.true_degrees(self.sample.table.columns)
        return np.asarray(np.log(np.maximum(degrees, 1)).sum(axis=1))

    def rescaling(self, terms: Terms) -> Array:
        """The terms at the fitted smoothness, over those that the search computes."""
        return np.exp((self.settings.smoothness - self.smoothness) / 2 * self._log_degrees(terms))

    def _layout(self) -> Layout:
        sizes = np.array([len(fit.weights) for fit in self.groups.values()])
        interacts = np.array([group.interacts for group in self.groups])
        breadths = np.array([self.sample.breadth(group) for group in self.groups])
        return Layout(sizes, interacts, breadths, self._log_degrees(self.last_terms), self.settings)

    def _bounded(self, variances: Array, breadths: Array) -> Array:
        settings, count = self.settings, self.sample.count
        most = np.full(len(variances), settings.most_variance * self.unit)
        if not self.loss.is_least_squares:  # eta is a logarithm, so its size means something
            rows = count * breadths / settings.usual_kurtosis
            most = np.minimum(most, settings.row_variance * rows**3 / count)
        return np.asarray(np.clip(variances, settings.least_variance * self.unit * breadths, most))

    def _determined(self, penalty: Penalty) -> Array:
        """Each term's share of `effective`, over all outputs."""
        n_outputs = self.loss.n_outputs
        diagonal = sum(np.einsum("ij,ij->i", root, root) for root in self.last_roots)
        determined: Array = np.maximum(n_outputs - penalty.l2 / self.hessians.unit * diagonal, 0)
        if n_outputs > 1:  # the weights of the classes sum to zero
            determined *= 1 - 1 / n_outputs
        return determined[:-1]

    def fit(self, n_updates: int) -> None:
        """Improve the weights and the variances of the present groups, on one Hessian."""
        sample, settings = self.sample, self.settings
        terms = self.last_terms = self.terms()
        is_exact = self.noise < settings.precise_noise * self._null_noise
        self.last_hessians = self.hessians.of(terms, self.curvature(), is_exact)
        self.total_curvature = float(self.last_hessians[:, -1, -1].max()) * self.hessians.unit
        whitening = DenseWhitening(list(map(Bordered.of, self.last_hessians)), self.hessians.unit)
        matrix = sample.quick_matrix(terms, self.last_hessians.dtype)
        rows = MemoryRows(Part(matrix, self._y, sample.part.weights), len(self._y), None)
        problem = Problem(rows, terms.size, self.loss, self._target)
        newton = Newton(problem, Options(tol=0), Start(self.coefficients()))
        steps = 1 if self.loss.is_least_squares else settings.newton_steps

        layout, luck, self._caution = self._layout(), self.luck(), self._new_caution()
        priors = Priors(np.array([fit.variance for fit in self.groups.values()]), self.smoothness)
        is_noise_cheap = self.loss.has_dispersion and terms.size < settings.often_size
        for update in range(n_updates):
            penalties = np.repeat(self.penalty(priors.variances), layout.sizes)
            penalty = Penalty.of(penalties * layout.steepening(priors))
            newton.descend(whitening, penalty, steps)
            self.last_roots = whitening.roots()
            determined = self._determined(penalty)
            if is_noise_cheap or update == n_updates - 1:
                self.eta = linear_predictor(matrix, newton.coef)
                floor = settings.least_noise * self._null_noise
                self.noise = max(self._noise_level(determined.sum()), floor)
            priors = layout.updated(priors, np.square(newton.coef[:-1]).sum(1), determined, luck)
            priors = priors._replace(variances=self._bounded(priors.variances, layout.breadths))

        weights = np.split(newton.coef[:-1], layout.starts[1:])
        fits = map(GroupFit, priors.variances.tolist(), weights, layout.totals(determined).tolist())
        self.groups = dict(zip(self.groups, fits, strict=True))
        self.intercept, self.smoothness = newton.coef[-1], priors.smoothness
        self._temper()
