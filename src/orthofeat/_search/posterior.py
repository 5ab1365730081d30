"""The factorised Hessians of a state's bundles, and the posterior variances that they give."""

from functools import cached_property

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered
from orthofeat._core.routine import Destination
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._features.plan import Plan
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.whitening import DenseWhitening
from orthofeat._search.hessians import Hessians
from orthofeat._search.sample import Sample

_BLOCK = 256  # the rows, and the terms, that are multiplied at a time


class Posterior:
    """The Laplace approximation to the posterior of the bundles' coefficients.

    With H a Hessian and P the penalties, the coefficients have the covariance inverse(H + P).
    Classes are treated one at a time, with a correction because their coefficients sum to zero.
    """

    def __init__(self, sample: Sample, plan: Plan, hessians: Hessians, penalty: Penalty) -> None:
        self.plan, self.penalty, self._sample, self._unit = plan, penalty, sample, hessians.unit
        self.whitening = DenseWhitening(list(map(Bordered.of, hessians.matrices)), hessians.unit)
        self.whitening.penalise(penalty.l2)
        self._roots = self.whitening.roots()
        self._free_fraction = 1 - 1 / len(self._roots) or 1.0

    @cached_property
    def determined(self) -> Array:
        """Each term's effective number of coefficients, summed over the outputs of the loss.

        For one output, this is the diagonal of ``1 - P @ inverse(H + P)``.
        """
        variances = sum(np.einsum("ij,ij->i", root, root) for root in self._roots) / self._unit
        effective = np.maximum(len(self._roots) - self.penalty.l2 * variances, 0)
        return np.asarray(effective[:-1] * self._free_fraction)

    def variances_at(self, rows: Array, output: int) -> Array:
        """Return ``x @ inverse(H + P) @ x`` for some rows x of features that end with a 1."""
        return np.asarray(
            np.square(rows @ self._roots[output]).sum(axis=1) * self._free_fraction / self._unit
        )

    @cached_property
    def row_variances(self) -> Array:
        """The value ``x @ inverse(H + P) @ x`` for the features x of each validation row."""
        plan, table = self.plan, self._sample.part.X[self._sample.validation_rows]

        def of_rows(rows: slice) -> Array:
            block = np.ones((rows.stop - rows.start, plan.size + 1), self._roots[0].dtype)
            plan.store(table[rows], block[:, :-1], Destination.READ_SOON)
            variances = np.zeros((len(block), len(self._roots)))
            for k, root in enumerate(self._roots):  # each root is upper triangular
                for terms in row_slices(len(root), _BLOCK):
                    product = block[:, : terms.stop] @ root[: terms.stop, terms]
                    variances[:, k] += np.einsum("ij,ij->i", product, product)
            return variances

        work = len(table) * len(self._roots) * plan.size**2 // 16
        blocks = parallel_map(of_rows, row_slices(len(table), 2 * _BLOCK), work)
        return np.asarray(np.vstack(blocks) * (self._free_fraction / self._unit))
