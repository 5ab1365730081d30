"""The Hessians of a growing set of terms. They only guide a solver, so they may be rough."""

from typing import NamedTuple

import numpy as np

from orthofeat._columns.outputs import BIAS
from orthofeat._core.arrays import FLOAT32, FLOAT64, Array
from orthofeat._features.terms import NO_COLUMN, Terms, concatenate_terms, make_terms
from orthofeat._search.sample import Sample

# Beyond this many multiplications a Hessian is made in float32, at twice the speed.
_FLOAT64_WORK = 3e8
# It then skips rows with less than this share of the mean curvature, as most are for a class.
_LEAST_CURVATURE = 0.01


class Hessians(NamedTuple):
    """One for each output, as `Problem.hessians` gives them, with the intercept last."""

    matrices: Array  # in multiples of `unit`, so that float32 can hold them
    unit: float
    curvature: Array  # of each row of the sample, when the oldest entries were computed
    places: dict[tuple[int, ...], int]  # of the terms, by their identities

    @classmethod
    def empty(cls) -> "Hessians":
        return cls(np.empty((0, 0, 0)), 1.0, np.empty((0, 0)), {})

    def times(self, factor: float) -> "Hessians":
        """The Hessians if every row's curvature is multiplied by `factor`."""
        return self._replace(unit=self.unit * factor, curvature=self.curvature * factor)

    def without_column(self, j: int) -> "Hessians":
        """Without the terms of a column that has changed."""
        kept = {key: k for key, k in self.places.items() if all(f >> 32 != j for f in key[1:])}
        return self._replace(places=kept)

    def of(self, sample: Sample, terms: Terms, curvature: Array, is_precise: bool) -> "Hessians":
        """The Hessians of other terms. Known entries are kept, unless the curvature has drifted."""
        terms = concatenate_terms([terms, make_terms(BIAS, NO_COLUMN, [0], 1.0)])
        known, is_single = self, self.matrices.dtype == FLOAT32
        if (
            not self.places
            or (is_precise and is_single)
            or np.abs(curvature - self.curvature).sum()
            > sample.settings.curvature_drift * curvature.sum()
        ):
            known = Hessians(np.empty(0), float(curvature.mean()) + 1e-300, curvature, {})
            is_single = False
        is_single |= not is_precise and curvature.size * terms.size**2 > _FLOAT64_WORK
        dtype, keys = FLOAT32 if is_single else FLOAT64, terms.identities()
        places = np.array([known.places.get(key, -1) for key in keys])
        if known.matrices.dtype == dtype and np.array_equal(
            places, range(known.matrices.shape[-1])
        ):
            return known
        old, new = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        matrices = np.empty((curvature.shape[1], len(keys), len(keys)), dtype)
        if len(old):
            # The rows and columns of new terms are filled with something, and then overwritten.
            for matrix, before in zip(matrices, known.matrices, strict=True):
                before.astype(dtype, copy=False).take(places, 0).take(places, 1, matrix, "wrap")
        if len(new):
            order, weights = np.concatenate([old, new]), known.curvature / known.unit
            if is_single:
                weights[weights < _LEAST_CURVATURE * weights.mean(axis=0)] = 0
            features = sample.matrix(terms.take(order))
            blocks = features.last_gram_columns(weights, len(old), dtype).astype(dtype)
            blocks = blocks.take(np.argsort(order), 1)
            matrices[:, :, new], matrices[:, new] = blocks, blocks.transpose(0, 2, 1)
        return known._replace(matrices=matrices, places={key: k for k, key in enumerate(keys)})
