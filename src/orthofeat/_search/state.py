"""The state of the search. It is immutable, so rejecting a change means keeping the old state.

The model is a sum of bundles of terms and of lookups. Each bundle's coefficients have a Gaussian
prior with the bundle's own variance, which amounts to the ridge penalty noise / variance. The
entries of a lookup share a ridge penalty too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._features.terms import NO_COLUMN, Terms, concatenate_terms, make_terms
from orthofeat._glm.losses import Loss
from orthofeat._search.codings import Coding, Partition
from orthofeat._search.hessians import Hessians
from orthofeat._search.noise import noise_level, noise_margin
from orthofeat._search.posterior import Posterior
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.settings import DIGITS, SearchSettings
from orthofeat._search.splits import N_LANES

N_SUMS = 4  # the number of values in each row of `State.residuals`


class FittedBundle(NamedTuple):
    """The prior variance and the fitted coefficients of one bundle of terms."""

    variance: float
    coef: Array  # the coefficients, of shape (terms, outputs of the loss)
    effective: float = 0.0  # the effective number of coefficients: how many the data determine
    price: float = 0.0  # the nats that the bundle may have gained by chance, as the best of many
    design_effect: float = 1.0  # the factor by which clusters of rows raise the noise of its terms


class FittedLookup(NamedTuple):
    """One lookup of a state: its keys, its penalty, and its effects in each lane."""

    codings: tuple[Coding, ...]  # the coding of each key column
    partition: Partition  # the sample's rows, in one run for each entry
    entries: Array  # each row's entry number, or -1 if it has no entry
    penalty: float  # the ridge penalty on the effects
    # The effects have the shape (outputs of the loss, entries, lanes), and are in multiples of the
    # square root of `State.unit`.
    effects: Array
    price: float  # the nats that the lookup may have gained by chance, as the best of many


@dataclass(frozen=True, eq=False)
class State:
    """A state of the search: a model of the sample, with its priors and its residuals."""

    sample: Sample
    loss: Loss
    null_loss: float  # the mean loss with no features
    null_noise: float  # the noise with no features
    unit: float  # the variance of the linear predictor that would explain the whole target

    bundles: Mapping[Bundle, FittedBundle]
    # A term's prior variance is its bundle's variance times (product of its degrees) **
    # -smoothness. The features are computed with `settings.smoothness`, and penalties make up the
    # difference.
    smoothness: float
    intercept: Array
    lookups: tuple[FittedLookup, ...]
    # Each bundle that a direction sums maps to its fit at the time when it was copied.
    summed_bundles: Mapping[Bundle, FittedBundle]

    # The last refit set the fields below. `smooth` and `lookup_sum` have the shape (rows, outputs
    # of the loss).
    smooth: Array  # the sum of the bundles, the intercept and the user's offset
    lookup_sum: Array  # the sum of the lookups, each row's from the fit that left it out
    by_lane: Array  # the sum of the lookups by output, row and lane, in the unit of their effects
    noise: float  # the variance of the weighted slopes divided by their curvature
    # `log_column_ratio` is log(the columns of a wide table / those that the GLM was given).
    log_column_ratio: float = 0.0
    first_columns: tuple[int, ...] = ()  # the columns that the GLM was given
    # `penalties` holds each bundle's penalty in the last refit.
    penalties: Array = field(default_factory=lambda: np.empty(0))
    hessians: Hessians = field(default_factory=Hessians.empty)
    posterior: Posterior | None = None

    @classmethod
    def constant(cls, sample: Sample, loss: Loss) -> "State":
        """Return the state whose model is an intercept alone."""
        loss = loss.with_initial_scale(sample.y, sample.weights)
        intercept, y = loss.null_intercept(sample.target), sample.y
        eta = sample.part.with_offset(np.tile(intercept, (len(y), 1)))
        weights, noise = sample.weights / sample.count, noise_level(sample, loss, eta, 0) or 1.0
        slopes, curvature = (
            loss.evaluate(eta, y)[1],
            float(weights @ loss.curvature(eta).mean(axis=1)),
        )
        return cls(
            sample,
            loss,
            null_loss=float(loss.comparable_losses(eta, y) @ weights),
            null_noise=noise,
            unit=float(weights @ np.square(slopes / curvature).mean(axis=1)) or 1.0,
            bundles={},
            smoothness=sample.settings.smoothness,
            intercept=intercept,
            lookups=(),
            summed_bundles={},
            smooth=eta,
            lookup_sum=np.zeros_like(eta),
            by_lane=np.zeros((loss.n_outputs, len(y), N_LANES), np.float32),
            noise=noise,
        )

    @property
    def settings(self) -> SearchSettings:
        return self.sample.settings

    # Values for each row

    @cached_property
    def eta(self) -> Array:
        """The linear predictor."""
        return np.asarray(self.smooth + self.lookup_sum)

    @cached_property
    def losses(self) -> Array:
        """Each row's loss, without its weight. A quantile is first shifted to its level."""
        sample, rows = self.sample, self.sample.validation_rows
        shift = self.loss.best_shift(self.eta[rows], sample.y[rows], sample.weights[rows])
        return self.loss.comparable_losses(self.eta + shift if shift else self.eta, sample.y)

    @cached_property
    def mean_loss(self) -> float:
        return float(self.losses @ self.sample.weights / self.sample.count)

    @cached_property
    def slopes(self) -> Array:
        """The weighted gradient of each row's loss in `eta`."""
        return np.asarray(
            self.loss.evaluate(self.eta, self.sample.y)[1] * self.sample.weights[:, None]
        )

    @cached_property
    def curvature(self) -> Array:
        """The weighted second derivative of each row's loss in `eta`."""
        return np.asarray(self.loss.curvature(self.eta) * self.sample.weights[:, None])

    @property
    def row_curvature(self) -> float:
        """The mean curvature of a row of weight 1, which is the unit of penalties."""
        return float(self.curvature.mean(axis=1).sum() / self.sample.count)

    @cached_property
    def residuals(self) -> Array:
        """The values that screening sums over bins, of shape (outputs of the loss, rows, 4).

        The four values are the negative slope r, the curvature, r ** 2 and 1. They are scaled so
        that the noise and `unit` are 1, which keeps them within the range of float32.
        """
        values = np.ones((*self.eta.T.shape, N_SUMS), np.float32)
        slopes = self.slopes.T * (-(self.unit**0.5) / self.noise)
        values[:, :, 1] = curvature = self.curvature.T * (self.unit / self.noise)
        values[:, :, 0] = list(map(self.sample.splits.without_shared_noise, slopes, curvature))
        values[:, :, 2] = np.square(values[:, :, 0])
        return values

    @cached_property
    def weight_scale(self) -> float:
        """The ratio of the noise under the rows' original weights to that under the sample's."""
        sizes = np.square(self.slopes / (np.abs(self.slopes).max() or 1)).sum(axis=1) + EPSILON**2
        return float(
            np.average(self.sample.counted.own_weights / self.sample.weights, weights=sizes)
        )

    @property
    def total_nats(self) -> float:
        """The summed loss divided by the noise, which is about half a nat for each row.

        It is capped, since the screening of a far row's pinball loss sees only its sign.
        """
        return min(self.mean_loss / self.noise, self.loss.n_outputs) * self.sample.count

    @cached_property
    def unexplained(self) -> float:
        """The mean loss, with Akaike's correction, as a fraction of the loss with no features."""
        complexity = self.effective + self.selection_nats
        expected = self.mean_loss + self.noise * complexity / self.sample.count
        return min(expected / (self.null_loss or 1), 1.0)

    # Values for the terms

    @cached_property
    def size(self) -> int:
        """The number of terms in all bundles. Lookups are not counted."""
        return sum(len(fitted.coef) for fitted in self.bundles.values())

    @cached_property
    def effective(self) -> float:
        """The effective number of coefficients in all bundles."""
        return sum(fitted.effective for fitted in self.bundles.values())

    @cached_property
    def selection_nats(self) -> float:
        """An estimate of the nats gained only by choosing terms and variances on these rows."""
        nats, nats_per_square = 0.0, float(self.curvature.mean(axis=1).sum()) / self.noise / 2
        for bundle, (_, coef, effective, price, design_effect) in self.bundles.items():
            own = effective / (effective + 1) / 2  # the gain from tuning its variance
            if price:  # a bundle far stronger than its price would have been chosen anyway
                sizes = np.exp(-self.settings.smoothness * self.sample.log_degrees(bundle))
                gain = float(sizes @ np.square(coef).sum(axis=1)) * nats_per_square / design_effect
                own += min(price, 2 * effective) * min(
                    self.settings.sure_gain * price / (gain or 1), 1
                )
            nats += own * design_effect
        # A direction gives the model all that its curves had learnt, for a single coefficient.
        inherited = sum(
            max(earlier.effective - self.successor(bundle).effective, 0)
            for bundle, earlier in self.summed_bundles.items()
        )
        return nats + inherited + sum(lookup.price for lookup in self.lookups)

    @cached_property
    def outermost(self) -> dict[tuple[int, ...], Bundle]:
        """The bundle with the highest degrees, for each set of columns with polynomials."""
        return {bundle.columns: bundle for bundle in self.bundles if not bundle.is_plain}

    def own_bundles(self, j: int) -> list[Bundle]:
        """Return the bundles of column `j` alone: its curve and then its plain terms, if any."""
        return [b for b in (self.outermost.get((j,)), Bundle.plain(j)) if b and b in self.bundles]

    def own_coefficients(self, j: int) -> Array:
        """Return the coefficients for `Sample.own_terms` of column `j`, which are 0 if unused."""
        sample, plain = self.sample, Bundle.plain(j)
        count = sample.polynomial_limits[j]
        coef = np.zeros((count + sample.terms(plain).size, self.loss.n_outputs))
        for bundle in self.own_bundles(j):
            coef[slice(count, None) if bundle == plain else slice(*bundle.box)] = self.bundles[
                bundle
            ].coef
        return coef

    def successor(self, bundle: Bundle) -> FittedBundle:
        """Return the present fit of one column's earlier bundle, whose degree may have risen."""
        return self.bundles[bundle if bundle.is_plain else self.outermost[bundle.columns]]

    @property
    def variances(self) -> Array:
        """The prior variance of each bundle."""
        return np.array([fitted.variance for fitted in self.bundles.values()])

    @property
    def is_precise(self) -> bool:
        """Whether the noise is so low that the rounding of a float32 Hessian would show."""
        return bool(self.noise < self.settings.least_noise**0.5 * self.null_noise)

    @cached_property
    def terms(self) -> Terms:
        """The terms of all bundles, in the order of `bundles`."""
        nothing = make_terms(0, NO_COLUMN, [], 1.0)
        return concatenate_terms([nothing, *map(self.sample.terms, self.bundles)])

    @cached_property
    def sizes(self) -> Array:
        """The number of terms in each bundle."""
        return np.array([len(fitted.coef) for fitted in self.bundles.values()], np.intp)

    @cached_property
    def log_degrees(self) -> Array:
        """The logarithm of the product of each term's degrees."""
        return np.concatenate([[], *map(self.sample.log_degrees, self.bundles)])

    @property
    def smoothness_factors(self) -> Array:
        """The factor on each term's penalty that turns `settings.smoothness` into `smoothness`."""
        return np.exp((self.smoothness - self.settings.smoothness) * self.log_degrees)

    @property
    def coefficients(self) -> Array:
        """The coefficients, with a row for each of `terms` and a last row of intercepts."""
        return np.vstack([*(fitted.coef for fitted in self.bundles.values()), self.intercept])

    @cached_property
    def strengths(self) -> Array:
        """Each column's importance: twice the nats that the data tell about its coefficients.

        A gap indicator also gets half of the strength of its input.
        """
        strengths, index = np.zeros(len(self.sample.columns)), self.sample.table.index
        for bundle, fitted in self.bundles.items():
            size = fitted.coef.size
            strengths[list(bundle.columns)] -= size * np.log1p(
                -min(fitted.effective / size, 1 - EPSILON**0.5)
            )
        for j in filter(index.is_gap_indicator, range(len(strengths))):
            strengths[j] += strengths[index.source(j)] / 2
        return np.asarray(strengths.round(DIGITS))

    @cached_property
    def strongest(self) -> list[int]:
        """The numbers of the columns that have polynomials, in order of decreasing strength."""
        order = np.argsort(-self.strengths, kind="stable").tolist()
        return [j for j in order if self.sample.polynomial_limits[j]]

    @cached_property
    def _penalty_scale(self) -> float:
        """The noise, inflated to allow for its own uncertainty."""
        return self.noise * noise_margin(
            self.sample, self.slopes, self.curvature, self.unexplained, self.log_column_ratio
        )

    def penalty(self, variance: Array | float) -> Array:
        """Return the ridge penalty that corresponds to a bundle's prior variance."""
        floor = self.settings.least_penalty * float(self.curvature.sum(axis=0).max())
        return np.asarray(np.maximum(self._penalty_scale / variance, floor))

    # Modified states, which have yet to be refitted

    def with_bundle(self, bundle: Bundle, variance: float, price: float = 0.0) -> "State":
        """Return the state with a bundle added, whose new coefficients are zero.

        A curve replaces any earlier curve of its column, which must have a lower degree. It also
        brings the column's plain terms, since `OrthogonalFeatures` has no curve without them.
        """
        bundles = dict(self.bundles)
        coef = np.zeros((self.sample.terms(bundle).size, self.loss.n_outputs))
        is_curve = not (bundle.interacts or bundle.is_plain)
        old, plain = (
            self.outermost.get(bundle.columns) if is_curve else None,
            Bundle.plain(bundle.columns[0]),
        )
        if is_curve and plain not in bundles and self.sample.terms(plain).size:
            return self.with_bundle(plain, variance).with_bundle(bundle, variance, price)
        if old is None:
            bundles[bundle] = FittedBundle(variance, coef, price=price)
        else:
            before = bundles.pop(old)
            coef[: len(before.coef)] = before.coef
            bundles[bundle] = before._replace(variance=max(variance, before.variance), coef=coef)
        return replace(self, bundles=bundles)
