"""The state of the search. It is immutable, so to reject a change is to keep the old state.

The model is a sum of groups of terms and of lookups. The weights of a group have a Gaussian prior
with a variance of their own, which is the ridge penalty noise / variance. The entries of a lookup
share a ridge penalty too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._features.terms import NO_COLUMN, Terms, concatenate_terms, make_terms
from orthofeat._glm.losses import Loss
from orthofeat._search.codings import Coding, Partition
from orthofeat._search.hessians import Hessians
from orthofeat._search.noise import noise_level, noise_margin
from orthofeat._search.posterior import Posterior
from orthofeat._search.sample import N_FOLDS, Group, Sample
from orthofeat._search.settings import SearchSettings

# A floor on penalties, as a share of the total curvature, that keeps an exact fit solvable.
_LEAST_PENALTY = 1e-8


class GroupFit(NamedTuple):
    variance: float
    weights: Array  # a row for each term, and a column for each output
    effective: float = 0.0  # the number of weights that the data determine
    price: float = 0.0  # the nats that chance may have given it, since it was the best of many


class LookupFit(NamedTuple):
    codings: tuple[Coding, ...]
    partition: Partition  # with a run of rows for each entry
    entries: Array  # for each row, the number of its entry, or -1
    penalty: float
    # With the axes output, entry and fold. The effects are multiples of the root of `Fit.unit`.
    effects: Array
    price: float

    @property
    def columns(self) -> tuple[int, ...]:
        return tuple(coding.axis.source for coding in self.codings)


@dataclass(frozen=True, eq=False)
class Fit:
    sample: Sample
    loss: Loss
    null_loss: float  # the mean loss with no features
    null_noise: float
    unit: float  # the variance of the linear predictor that would explain the whole target

    groups: Mapping[Group, GroupFit]
    # A term's prior variance is its group's, times the product of its degrees to the power of minus
    # this. The terms are computed with the smoothness of the settings, and penalties do the rest.
    smoothness: float
    intercept: Array
    lookups: tuple[LookupFit, ...]
    # For the columns of a direction: their own groups when their curves went into it.
    summed: Mapping[int, GroupFit]

    # What the last refit found. Each array has a row for each row and a column for each output.
    y: Array  # the target, with its few largest errors cut back
    smooth: Array  # the sum of the groups and the intercept
    offset: Array  # the sum of the lookups, from the fold that left the row out
    by_fold: Array  # that sum in every fold, laid out like a lookup's effects
    noise: float  # the variance of the weighted slopes over their curvature
    sifting: float = 0.0  # log(the columns of a wide table / those that the first fit kept)
    hessians: Hessians = field(default_factory=Hessians.empty)
    posterior: Posterior | None = None

    @classmethod
    def constant(cls, sample: Sample, loss: Loss) -> "Fit":
        loss = loss.prepared(sample.y, sample.weights)
        intercept, y = loss.null_intercept(sample.target), sample.y
        eta = np.tile(intercept, (len(y), 1))
        null_loss = float(loss.compared(eta, y) @ sample.weights / sample.count)
        noise = noise_level(sample, loss, eta, 0) + 1e-200
        unit = noise * sample.count / float(loss.curvature(eta).mean(axis=1) @ sample.weights)
        by_fold = np.zeros((loss.n_outputs, len(y), N_FOLDS), np.float32)
        state = y, eta, np.zeros_like(eta), by_fold, noise
        return cls(
            sample,
            loss,
            null_loss,
            noise,
            unit,
            {},
            sample.settings.smoothness,
            intercept,
            (),
            {},
            *state,
        )

    @property
    def settings(self) -> SearchSettings:
        return self.sample.settings

    # The rows

    @cached_property
    def eta(self) -> Array:
        """The linear predictor."""
        return np.asarray(self.smooth + self.offset)

    @cached_property
    def losses(self) -> Array:
        """Each row's loss, without its weight."""
        return self.loss.compared(self.eta, self.sample.y)

    @cached_property
    def mean_loss(self) -> float:
        return float(self.losses @ self.sample.weights / self.sample.count)

    @cached_property
    def slopes(self) -> Array:
        return np.asarray(self.loss.evaluate(self.eta, self.y)[1] * self.sample.weights[:, None])

    @cached_property
    def curvature(self) -> Array:
        return np.asarray(self.loss.curvature(self.eta) * self.sample.weights[:, None])

    @cached_property
    def residuals(self) -> Array:
        """For each output and row: the negative slope r, the curvature, r ** 2 and 1.

        They are in units where the noise and `unit` are 1, which float32 can hold.
        """
        values = np.ones((*self.eta.T.shape, 4), np.float32)
        values[:, :, 0] = self.slopes.T * (-(self.unit**0.5) / self.noise)
        values[:, :, 1] = self.curvature.T * (self.unit / self.noise)
        values[:, :, 2] = np.square(values[:, :, 0])
        return values

    @property
    def total_nats(self) -> float:
        """The summed loss over the noise."""
        return self.mean_loss * self.sample.count / self.noise

    @cached_property
    def unexplained(self) -> float:
        """The share of the loss with no features that is left, with Akaike's correction."""
        spent = self.effective + self.selection_nats
        expected = self.mean_loss + self.noise * spent / self.sample.count
        return min(expected / (self.null_loss or 1), 1.0)

    # The terms

    @cached_property
    def size(self) -> int:
        return sum(len(fitted.weights) for fitted in self.groups.values())

    @cached_property
    def effective(self) -> float:
        return sum(fitted.effective for fitted in self.groups.values())

    @cached_property
    def selection_nats(self) -> float:
        """What choosing terms and variances by these rows may have gained on them."""
        chosen, nats_per_square = 0.0, float(self.curvature.mean(axis=1).sum()) / self.noise / 2
        for group, (_, weights, effective, price) in self.groups.items():
            chosen += effective / (effective + 1) / 2  # for its variance
            if price:  # a group far stronger than its price would have been chosen anyway
                sizes = np.exp(-self.settings.smoothness * self.sample.log_degrees(group))
                gain = float(sizes @ np.square(weights).sum(axis=1)) * nats_per_square
                chosen += min(price, 2 * effective) * min(4 * price / (gain or 1), 1)
        # A direction hands the model what its curves had learnt, at the cost of a single weight.
        own = {group.columns: fitted.effective for group, fitted in self.groups.items()}
        handed = sum(max(then.effective - own[j,], 0) for j, then in self.summed.items())
        return chosen + handed + sum(lookup.price for lookup in self.lookups)

    @cached_property
    def outermost(self) -> dict[tuple[int, ...], Group]:
        """For each set of columns, its group of the highest degrees."""
        return {group.columns: group for group in self.groups}

    @cached_property
    def terms(self) -> Terms:
        nothing = make_terms(0, NO_COLUMN, [], 1.0)
        return concatenate_terms([nothing, *map(self.sample.terms, self.groups)])

    @cached_property
    def sizes(self) -> Array:
        """The number of each group's terms."""
        return np.array([len(fitted.weights) for fitted in self.groups.values()], np.intp)

    @cached_property
    def log_degrees(self) -> Array:
        """For each term, the logarithm of the product of its degrees."""
        return np.concatenate([[], *map(self.sample.log_degrees, self.groups)])

    @property
    def steepening(self) -> Array:
        """What the smoothness multiplies each term's penalty by."""
        return np.exp((self.smoothness - self.settings.smoothness) * self.log_degrees)

    @property
    def coefficients(self) -> Array:
        """Of `terms`, and then the intercepts."""
        return np.vstack([*(fitted.weights for fitted in self.groups.values()), self.intercept])

    @cached_property
    def strengths(self) -> Array:
        """For each column, the weights that the data determine among the groups that it is in."""
        strengths, index = np.zeros(len(self.sample.columns)), self.sample.table.index
        for group, fitted in self.groups.items():
            strengths[list(group.columns)] += fitted.effective
        for j in filter(index.is_gaps, range(len(strengths))):
            strengths[j] += strengths[index.source(j)] / 2
        return strengths

    @cached_property
    def strongest(self) -> list[int]:
        """The columns that have polynomials, from the strongest down."""
        order = np.argsort(-self.strengths.round(3), kind="stable").tolist()
        return [j for j in order if self.sample.caps[j]]

    @cached_property
    def _penalty_scale(self) -> float:
        return self.noise * noise_margin(
            self.sample, self.slopes, self.curvature, self.unexplained, self.sifting
        )

    def penalty(self, variance: Array | float) -> Array:
        """The ridge penalty for a group's prior variance."""
        floor = _LEAST_PENALTY * float(self.curvature.sum(axis=0).max())
        return np.asarray(np.maximum(self._penalty_scale / variance, floor))

    # Other states, which are yet to be refitted

    def with_group(self, group: Group, variance: float, price: float = 0.0) -> "Fit":
        """With a further group, or with more degrees for a column that has a group of its own."""
        groups = dict(self.groups)
        weights = np.zeros((self.sample.terms(group).size, self.loss.n_outputs))
        old = None if group.interacts else self.outermost.get(group.columns)
        if old is None:
            groups[group] = GroupFit(variance, weights, price=price)
        else:
            before, added = groups.pop(old), group.box[0] - old.box[0]
            weights = np.insert(before.weights, old.box[0], weights[:added], axis=0)
            groups[group] = before._replace(
                variance=max(variance, before.variance), weights=weights
            )
        return replace(self, groups=groups)
