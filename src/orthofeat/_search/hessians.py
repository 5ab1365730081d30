"""The Hessians of a growing set of terms. They only guide a solver, so they may be rough."""

import numpy as np

from orthofeat._columns.outputs import BIAS
from orthofeat._core.arrays import FLOAT32, FLOAT64, Array
from orthofeat._features.terms import NO_COLUMN, Terms, concatenate_terms, make_terms
from orthofeat._search.sample import Sample


class Hessians:
    """Only the blocks of new terms are computed, until the rows' curvatures have drifted."""

    def __init__(self, sample: Sample) -> None:
        self._sample, self._settings = sample, sample.settings
        self._places: dict[tuple[int, ...], int] = {}  # by the identities of the terms
        self.curvature = self._matrices = np.empty((0, 0, 0))
        self.unit = 1.0

    def forget(self, j: int) -> None:
        """Drop the terms of a column that has changed."""
        places = self._places.items()
        self._places = {key: k for key, k in places if all(f >> 32 != j for f in key[1:])}

    def _has_drifted(self, curvature: Array) -> bool:
        change = np.abs(curvature - self.curvature).sum()
        return bool(change > self._settings.curvature_drift * curvature.sum())

    def of(self, terms: Terms, curvature: Array, needs_precision: bool) -> Array:
        """As `Problem.hessians`, with the intercept last, and in units of `unit`."""
        terms = concatenate_terms([terms, make_terms(BIAS, NO_COLUMN, [0], 1.0)])
        work = curvature.size * terms.size**2
        dtype = FLOAT64 if needs_precision or work < self._settings.precise_work else FLOAT32
        is_too_rough = needs_precision and self._matrices.dtype == FLOAT32
        if not self._places or is_too_rough or self._has_drifted(curvature):
            self._places, self.curvature = {}, curvature
            self.unit = float(curvature.mean()) + 1e-300
        elif self._matrices.dtype == FLOAT32:
            dtype = FLOAT32
        keys = terms.identities()
        places = np.array([self._places.get(key, -1) for key in keys])
        old, new = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        matrices = np.empty((curvature.shape[1], len(keys), len(keys)), dtype)
        if len(old):
            # The rows and columns of new terms are filled with something, and then overwritten.
            for matrix, known in zip(matrices, self._matrices, strict=True):
                known.astype(dtype, copy=False).take(places, 0).take(places, 1, matrix, "wrap")
        if len(new):
            order, weights = np.concatenate([old, new]), self.curvature / self.unit
            if dtype == FLOAT32:
                weights[weights < self._settings.least_curvature * weights.mean(axis=0)] = 0
            features = self._sample.matrix(terms.take(order))
            blocks = features.last_gram_columns(weights, len(old), dtype).astype(dtype)
            blocks = blocks.take(np.argsort(order), 1)
            matrices[:, :, new], matrices[:, new] = blocks, blocks.transpose(0, 2, 1)
        self._places, self._matrices = {key: k for k, key in enumerate(keys)}, matrices
        return matrices
