"""Which rows of the sample stand for new rows, and which rows share their noise.

By default a new row is any other row. With `groups`, or with folds of the user's own, new rows come
in **clusters**: a group, or the rows that one fold holds out. A cluster's rows may be alike for
reasons that a new cluster does not share, so together they are less evidence than their number.
"""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import TINY, Array
from orthofeat._glm.folds import Folds, ShuffledFolds
from orthofeat._search.copies import Counted
from orthofeat._search.settings import SearchSettings

N_LANES = 4  # the number of fits of a lookup that the kernel makes at once, each without some rows


def _counts(
    folds: Folds, numbers: Array, groups: Array | None, most: int
) -> list[tuple[Array, Array]]:
    """Return how often each row is a training row and a held-out row, in at most `most` folds.

    Folds that hold out each row once are merged. Of other folds, an evenly spaced subset is taken.
    """
    if folds.is_partition and folds.count > most:
        held_out = np.zeros((most, len(numbers)), bool)
        for k in range(folds.count):
            held_out[k * most // folds.count] |= folds.counts(k, True, numbers, groups) > 0
        pairs = [(~rows, rows) for rows in held_out]
    else:
        chosen = np.linspace(0, folds.count - 1, min(folds.count, most)).round().astype(int)
        pairs = [
            (folds.counts(k, False, numbers, groups), folds.counts(k, True, numbers, groups))
            for k in chosen.tolist()
        ]
    return [
        (training, held_out) for training, held_out in pairs if training.any() and held_out.any()
    ]


class Splits(NamedTuple):
    """The ways in which the rows of the sample are divided."""

    # For each fold, how often each row is a training row, and how often it is held out.
    folds: list[tuple[Array, Array]]
    clusters: Array | None  # each row's cluster, numbered from 0, or None if rows are independent
    lanes: Array  # for each row, which of the lookups' `N_LANES` fits leaves it out

    @classmethod
    def of(
        cls, counted: Counted, given: Folds | None, settings: SearchSettings, seed: int
    ) -> "Splits":
        """Return the splits for the `given` folds of the whole table, or else for random ones."""
        groups, places, most = (
            counted.part.groups,
            np.arange(len(counted.numbers)),
            settings.most_folds,
        )
        if given is not None and (folds := _counts(given, counted.numbers, groups, most)):
            if groups is None:  # the rows that no fold holds out are a cluster too
                groups = np.argmax([*(held_out > 0 for _, held_out in folds), places >= 0], axis=0)
            clusters = np.unique(groups, return_inverse=True)[1]
            return cls(folds, clusters, clusters % N_LANES)
        lanes = ShuffledFolds(N_LANES, seed + 1)
        in_lane = [lanes.counts(k, True, places, None) for k in range(N_LANES)]
        folds = _counts(ShuffledFolds(settings.own_folds, seed), places, None, most)
        return cls(folds, None, np.argmax(in_lane, axis=0))

    def without_shared_noise(self, slopes: Array, curvature: Array) -> Array:
        """Return the rows' slopes, less as much of each cluster's mean as makes them independent.

        Both arrays are for one output of the loss, in units where the noise is 1. The clusters'
        effects are taken to be random, and their variance comes from the method of moments.
        """
        if self.clusters is None:
            return slopes
        sums, totals = np.bincount(self.clusters, slopes), np.bincount(self.clusters, curvature)
        pairs = totals @ totals - curvature @ curvature
        variance = max(sums @ sums - slopes @ slopes, 0) / pairs if pairs > 0 else 0.0
        removed = (1 - (1 + variance * totals) ** -0.5) * sums / (totals + TINY)
        return np.asarray(slopes - curvature * removed[self.clusters])
