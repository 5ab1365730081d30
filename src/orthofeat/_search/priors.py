"""New prior variances from a fit, by MacKay's update with pooling.

For a group with weights w, of which the data determine `effective`,

    variance = (sum(w^2) + pooling * typical) / (effective + pooling),

where `typical` is the geometric mean of the variances of its kind. Pooling is also a threshold:
a lone weight escapes a small typical variance only if its z^2 exceeds about 4 pooling + 2.
"""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._search.settings import Settings


class Priors(NamedTuple):
    """A term's variance is its group's, times the product of its degrees to a power."""

    variances: Array
    smoothness: float  # that power is the smoothness of the computed terms less this


class Layout:
    """The groups of one fit, whose terms lie in turn."""

    def __init__(
        self, sizes: Array, interacts: Array, breadths: Array, logs: Array, settings: Settings
    ) -> None:
        """`logs` holds the logarithm of each term's product of degrees."""
        self.sizes, self.starts = sizes, np.cumsum(sizes) - sizes
        self.breadths, self._interacts = breadths, interacts
        self._logs, self._settings = logs, settings

    def totals(self, by_term: Array) -> Array:
        return np.add.reduceat(by_term, self.starts)

    def steepening(self, priors: Priors) -> Array:
        """What the smoothness multiplies each term's penalty by."""
        return np.exp((priors.smoothness - self._settings.smoothness) * self._logs)

    def _pooled(self, variances: Array, squares: Array, effective: Array, luck: float) -> Array:
        settings, updated = self._settings, variances.copy()
        kinds = (self._interacts, settings.pooling), (~self._interacts, settings.own_pooling)
        for kind, least in kinds:
            if kind.any():
                pooling, breadths = least + settings.luck_pooling * luck, self.breadths[kind]
                v, found, free = variances[kind], squares[kind], effective[kind]
                typical = np.exp(np.log(v / breadths).mean()) * breadths
                # Groups that the data hardly determine can still move all together.
                says = 1 / (free + pooling)
                typical *= (says @ (found / v) + 1e-9) / (says @ free + 1e-9)
                updated[kind] = (found + pooling * typical) * says
        return updated

    def updated(self, priors: Priors, squares: Array, determined: Array, luck: float) -> Priors:
        """`squares` and `determined` are each term's share of sum(w^2) and of `effective`."""
        settings, squares = self._settings, squares * self.steepening(priors)
        effective = self.totals(determined)
        variances = self._pooled(priors.variances, self.totals(squares), effective, luck)

        # The smoothness moves to where high and low degrees exceed their variances alike.
        middles = self.totals(determined * self._logs) / (effective + 1e-12)
        logs = self._logs - np.repeat(middles, self.sizes)
        excess = squares / np.repeat(variances, self.sizes) - determined
        pull = settings.smoothness_pull * (settings.smoothness - priors.smoothness)
        step = (pull - logs @ excess) / (settings.smoothness_pull + logs**2 @ determined)
        step = np.clip(step, -settings.smoothness_step, settings.smoothness_step)
        smoothness = float(np.clip(priors.smoothness + step, *settings.smoothness_range))
        return Priors(variances * np.exp((smoothness - priors.smoothness) * middles), smoothness)
