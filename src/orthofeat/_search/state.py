"""The state of the search. It is immutable, so rejecting a change means keeping the old state.

The model is a sum of groups of terms and of lookups. Each group's coefficients have a Gaussian
prior with the group's own variance, which amounts to the ridge penalty noise / variance. The
entries of a lookup share a ridge penalty too.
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

# Penalties are at least this fraction of the total curvature, which keeps an exact fit solvable.
_LEAST_PENALTY = 1e-8


class GroupFit(NamedTuple):
    """The prior variance and the fitted coefficients of one group of terms."""

    variance: float
    coef: Array  # the coefficients, of shape (terms, outputs of the loss)
    effective: float = 0.0  # the effective number of coefficients: how many the data determine
    price: float = 0.0  # the nats that the group may have gained by chance, as the best of many


class LookupFit(NamedTuple):
    """One lookup of a state: its keys, its penalty, and its effects in each fold."""

    codings: tuple[Coding, ...]  # the coding of each key column
    partition: Partition  # the sample's rows, in one run for each entry
    entries: Array  # each row's entry number, or -1 if it has no entry
    penalty: float  # the ridge penalty on the effects
    # The effects have the shape (outputs of the loss, entries, folds), and are in multiples of the
    # square root of `Fit.unit`.
    effects: Array
    price: float  # the nats that the lookup may have gained by chance, as the best of many


@dataclass(frozen=True, eq=False)
class Fit:
    """A state of the search: a model of the sample, with its priors and its residuals."""

    sample: Sample
    loss: Loss
    null_loss: float  # the mean loss with no features
    null_noise: float  # the noise with no features
    unit: float  # the variance of the linear predictor that would explain the whole target

    groups: Mapping[Group, GroupFit]
    # A term's prior variance is its group's variance times (product of its degrees) ** -smoothness.
    # The features are computed with `settings.smoothness`, and penalties make up the difference.
    smoothness: float
    intercept: Array
    lookups: tuple[LookupFit, ...]
    # Each column that a direction sums maps to the fit of its own group at the time when its curve
    # was copied into the direction.
    summed_groups: Mapping[int, GroupFit]

    # The last refit set the fields below. `smooth` and `offset` have the shape (rows, outputs of
    # the loss).
    y: Array  # the target, with its few largest errors clipped
    smooth: Array  # the sum of the groups and the intercept
    offset: Array  # the sum of the lookups, each row's from the fit that left out its fold
    by_fold: Array  # the sum of the lookups by output, row and fold, in the unit of their effects
    noise: float  # the variance of the weighted slopes divided by their curvature
    # `log_column_ratio` is log(the columns of a wide table / those that the additive model kept).
    log_column_ratio: float = 0.0
    hessians: Hessians = field(default_factory=Hessians.empty)
    posterior: Posterior | None = None

    @classmethod
    def constant(cls, sample: Sample, loss: Loss) -> "Fit":
        """Return the state whose model is an intercept alone."""
        loss = loss.with_initial_scale(sample.y, sample.weights)
        intercept, y = loss.null_intercept(sample.target), sample.y
        eta = np.tile(intercept, (len(y), 1))
        null_loss = float(loss.comparable_losses(eta, y) @ sample.weights / sample.count)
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

    # Values for each row

    @cached_property
    def eta(self) -> Array:
        """The linear predictor."""
        return np.asarray(self.smooth + self.offset)

    @cached_property
    def losses(self) -> Array:
        """Each row's loss, without its weight."""
        return self.loss.comparable_losses(self.eta, self.sample.y)

    @cached_property
    def mean_loss(self) -> float:
        return float(self.losses @ self.sample.weights / self.sample.count)

    @cached_property
    def slopes(self) -> Array:
        """The weighted gradient of each row's loss in `eta`, at the clipped target."""
        return np.asarray(self.loss.evaluate(self.eta, self.y)[1] * self.sample.weights[:, None])

    @cached_property
    def curvature(self) -> Array:
        """The weighted second derivative of each row's loss in `eta`."""
        return np.asarray(self.loss.curvature(self.eta) * self.sample.weights[:, None])

    @cached_property
    def residuals(self) -> Array:
        """The values that screening sums over bins, of shape (outputs of the loss, rows, 4).

        The four values are the negative slope r, the curvature, r ** 2 and 1. They are scaled so
        that the noise and `unit` are 1, which keeps them within the range of float32.
        """
        values = np.ones((*self.eta.T.shape, 4), np.float32)
        values[:, :, 0] = self.slopes.T * (-(self.unit**0.5) / self.noise)
        values[:, :, 1] = self.curvature.T * (self.unit / self.noise)
        values[:, :, 2] = np.square(values[:, :, 0])
        return values

    @property
    def total_nats(self) -> float:
        """The summed loss divided by the noise."""
        return self.mean_loss * self.sample.count / self.noise

    @cached_property
    def unexplained(self) -> float:
        """The mean loss, with Akaike's correction, as a fraction of the loss with no features."""
        complexity = self.effective + self.selection_nats
        expected = self.mean_loss + self.noise * complexity / self.sample.count
        return min(expected / (self.null_loss or 1), 1.0)

    # Values for the terms

    @cached_property
    def size(self) -> int:
        """The number of terms in all groups. Lookups are not counted."""
        return sum(len(fitted.coef) for fitted in self.groups.values())

    @cached_property
    def effective(self) -> float:
        """The effective number of coefficients in all groups."""
        return sum(fitted.effective for fitted in self.groups.values())

    @cached_property
    def selection_nats(self) -> float:
        """An estimate of the nats gained only by choosing terms and variances on these rows."""
        nats, nats_per_square = 0.0, float(self.curvature.mean(axis=1).sum()) / self.noise / 2
        for group, (_, coef, effective, price) in self.groups.items():
            nats += effective / (effective + 1) / 2  # the gain from tuning its variance
            if price:  # a group far stronger than its price would have been chosen anyway
                sizes = np.exp(-self.settings.smoothness * self.sample.log_degrees(group))
                gain = float(sizes @ np.square(coef).sum(axis=1)) * nats_per_square
                nats += min(price, 2 * effective) * min(4 * price / (gain or 1), 1)
        # A direction gives the model all that its curves had learnt, for a single coefficient.
        own = {group.columns: fitted.effective for group, fitted in self.groups.items()}
        inherited = sum(
            max(earlier.effective - own[j,], 0) for j, earlier in self.summed_groups.items()
        )
        return nats + inherited + sum(lookup.price for lookup in self.lookups)

    @cached_property
    def outermost(self) -> dict[tuple[int, ...], Group]:
        """The group with the highest degrees, for each set of columns in the model."""
        return {group.columns: group for group in self.groups}

    @cached_property
    def terms(self) -> Terms:
        """The terms of all groups, in the order of `groups`."""
        nothing = make_terms(0, NO_COLUMN, [], 1.0)
        return concatenate_terms([nothing, *map(self.sample.terms, self.groups)])

    @cached_property
    def sizes(self) -> Array:
        """The number of terms in each group."""
        return np.array([len(fitted.coef) for fitted in self.groups.values()], np.intp)

    @cached_property
    def log_degrees(self) -> Array:
        """The logarithm of the product of each term's degrees."""
        return np.concatenate([[], *map(self.sample.log_degrees, self.groups)])

    @property
    def smoothness_factors(self) -> Array:
        """The factor on each term's penalty that turns `settings.smoothness` into `smoothness`."""
        return np.exp((self.smoothness - self.settings.smoothness) * self.log_degrees)

    @property
    def coefficients(self) -> Array:
        """The coefficients, with a row for each of `terms` and a last row of intercepts."""
        return np.vstack([*(fitted.coef for fitted in self.groups.values()), self.intercept])

    @cached_property
    def strengths(self) -> Array:
        """Each column's importance: the effective number of coefficients in its groups.

        A gap indicator also gets half of the strength of its input.
        """
        strengths, index = np.zeros(len(self.sample.columns)), self.sample.table.index
        for group, fitted in self.groups.items():
            strengths[list(group.columns)] += fitted.effective
        for j in filter(index.is_gap_indicator, range(len(strengths))):
            strengths[j] += strengths[index.source(j)] / 2
        return strengths

    @cached_property
    def strongest(self) -> list[int]:
        """The numbers of the columns that have polynomials, in order of decreasing strength."""
        order = np.argsort(-self.strengths.round(3), kind="stable").tolist()
        return [j for j in order if self.sample.polynomial_limits[j]]

    @cached_property
    def _penalty_scale(self) -> float:
        """The noise, inflated to allow for its own uncertainty."""
        return self.noise * noise_margin(
            self.sample, self.slopes, self.curvature, self.unexplained, self.log_column_ratio
        )

    def penalty(self, variance: Array | float) -> Array:
        """Return the ridge penalty that corresponds to a group's prior variance."""
        floor = _LEAST_PENALTY * float(self.curvature.sum(axis=0).max())
        return np.asarray(np.maximum(self._penalty_scale / variance, floor))

    # Modified states, which have yet to be refitted

    def with_group(self, group: Group, variance: float, price: float = 0.0) -> "Fit":
        """Return the state with a group added, whose new coefficients are zero.

        If the group is a single column that already has one, it extends that group to higher
        degrees.
        """
        groups = dict(self.groups)
        coef = np.zeros((self.sample.terms(group).size, self.loss.n_outputs))
        old = None if group.interacts else self.outermost.get(group.columns)
        if old is None:
            groups[group] = GroupFit(variance, coef, price=price)
        else:
            before, added = groups.pop(old), group.box[0] - old.box[0]
            coef = np.insert(before.coef, old.box[0], coef[:added], axis=0)
            groups[group] = before._replace(variance=max(variance, before.variance), coef=coef)
        return replace(self, groups=groups)
