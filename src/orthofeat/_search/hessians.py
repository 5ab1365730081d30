"""The Hessians of a growing set of terms. They only guide a solver, so they may be approximate."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.outputs import BIAS, CATEGORY
from orthofeat._core.arrays import FLOAT32, FLOAT64, TINY, Array
from orthofeat._features.terms import NO_COLUMN, Terms, concatenate_terms, make_terms
from orthofeat._search.sample import Sample

# A Hessian that takes more multiplications than this is computed in float32, at twice the speed.
_FLOAT64_WORK = 3e8


class Hessians(NamedTuple):
    """A cached Hessian for each output of the loss, as in `Problem.hessians`, intercept last."""

    matrices: Array  # the Hessians divided by `unit`, so that float32 can hold them
    unit: float
    curvature: Array  # each sample row's curvature when the oldest entries were computed
    indices: dict[tuple[Any, ...], int]  # each term's index in the matrices, by its identity

    @classmethod
    def empty(cls) -> "Hessians":
        return cls(np.empty((0, 0, 0)), 1.0, np.empty((0, 0)), {})

    def times(self, factor: float) -> "Hessians":
        """Return the Hessians that result if every row's curvature is multiplied by `factor`."""
        return self._replace(unit=self.unit * factor, curvature=self.curvature * factor)

    def without_column(self, j: int) -> "Hessians":
        """Return the Hessians with the terms of column `j` forgotten, since it has changed."""
        kept = {key: k for key, k in self.indices.items() if all(f[0] != j for f in key[1:])}
        return self._replace(indices=kept)

    def with_labels_reordered(self, orders: Mapping[int, Array]) -> "Hessians":
        """Return additive Hessians with the code ``orders[j][k]`` of each column j changed to k."""
        moved = {
            (CATEGORY, (j, new)): self.indices[CATEGORY, (j, old)]
            for j, order in orders.items()
            for new, old in enumerate(order.tolist())
        }
        return self._replace(indices=self.indices | moved)

    def of(self, sample: Sample, terms: Terms, curvature: Array, is_precise: bool) -> "Hessians":
        """Return the Hessians of `terms`, reusing known entries unless the curvature has drifted.

        `is_precise` asks for float64, however large the matrices are.
        """
        terms = concatenate_terms([terms, make_terms(BIAS, NO_COLUMN, [0], 1.0)])
        known, is_float32 = self, self.matrices.dtype == FLOAT32
        if (
            not self.indices
            or (is_precise and is_float32)
            or np.abs(curvature - self.curvature).sum()
            > sample.settings.curvature_drift * curvature.sum()
        ):
            known = Hessians(np.empty(0), float(curvature.mean()) + TINY, curvature, {})
            is_float32 = False
        is_float32 |= not is_precise and curvature.size * terms.size**2 > _FLOAT64_WORK
        dtype, keys = FLOAT32 if is_float32 else FLOAT64, terms.identities()
        indices = np.array([known.indices.get(key, -1) for key in keys])
        if known.matrices.dtype == dtype and np.array_equal(
            indices, range(known.matrices.shape[-1])
        ):
            return known
        old, new = np.flatnonzero(indices >= 0), np.flatnonzero(indices < 0)
        matrices = np.empty((curvature.shape[1], len(keys), len(keys)), dtype)
        if len(old):
            # The rows and columns of new terms get arbitrary values here, and are overwritten
            # below.
            for matrix, before in zip(matrices, known.matrices, strict=True):
                before.astype(dtype, copy=False).take(indices, 0).take(indices, 1, matrix, "wrap")
        if len(new):
            order, weights = np.concatenate([old, new]), known.curvature / known.unit
            if is_float32:
                weights[weights < sample.settings.least_curvature * weights.mean(axis=0)] = 0
            features = sample.matrix(terms.take(order))
            blocks = features.last_gram_columns(weights, len(old), dtype).astype(dtype)
            blocks = blocks.take(np.argsort(order), 1)
            matrices[:, :, new], matrices[:, new] = blocks, blocks.transpose(0, 2, 1)
        return known._replace(matrices=matrices, indices={key: k for k, key in enumerate(keys)})
