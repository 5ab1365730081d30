"""A symmetric matrix with a diagonal block, such as the Gram matrix of one-hot features."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orthofeat._core.arrays import FLOAT64, Array, allocate

NO_LABELS: Array = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Bordered:
    """A symmetric matrix whose block for the rows and columns in `labels` is diagonal.

    Up to a permutation, the matrix is ``[[diag(on_labels), border], [border.T, corner]]``. Its
    memory therefore grows linearly with the number of labels, not quadratically. `labels` may be
    empty.
    """

    labels: Array  # the indices of the diagonal block's rows, in increasing order
    on_labels: Array  # the diagonal of that block, with an entry for each label
    border: Array  # the off-diagonal block, of shape (labels, other rows)
    corner: Array  # the dense block of the other rows and columns

    @classmethod
    def of(cls, matrix: Array) -> "Bordered":
        """Wrap a dense symmetric matrix, without copying it. The result has no labels."""
        return cls(NO_LABELS, np.empty(0), np.empty((0, len(matrix))), matrix)

    def __len__(self) -> int:
        return len(self.labels) + len(self.corner)

    @cached_property
    def others(self) -> Array:
        """The indices of the rows that are not in `labels`, which are the rows of `corner`."""
        return np.delete(np.arange(len(self)), self.labels)

    def __add__(self, other: "Bordered") -> "Bordered":
        blocks = self.on_labels + other.on_labels, self.border + other.border
        return Bordered(self.labels, *blocks, self.corner + other.corner)

    def __sub__(self, other: "Bordered") -> "Bordered":
        blocks = self.on_labels - other.on_labels, self.border - other.border
        return Bordered(self.labels, *blocks, self.corner - other.corner)

    def joined(self, of_labels: Array, of_others: Array) -> Array:
        """Return the full vector that has `of_labels` at `labels` and `of_others` at `others`."""
        vector = np.empty((len(self), *of_others.shape[1:]), of_others.dtype)
        vector[self.labels], vector[self.others] = of_labels, of_others
        return vector

    def diagonal(self) -> Array:
        return self.joined(self.on_labels, self.corner.diagonal())

    def last_row(self, back: int = 1) -> Array:
        """Return row ``-back`` of the matrix. That row must come after all rows in `labels`."""
        return self.joined(self.border[:, -back], self.corner[-back])

    def quadratic(self, vector: Array) -> float:
        """Return the quadratic form ``vector @ matrix @ vector``, summed over any columns."""
        at_labels, at_others = vector[self.labels], vector[self.others]
        label_terms = (self.on_labels * at_labels.T).T + 2 * (self.border @ at_others)
        return float(np.vdot(at_others, self.corner @ at_others) + np.vdot(at_labels, label_terms))

    def take(self, kept: Array) -> "Bordered":
        """Return the submatrix of the rows and columns `kept`, which must be increasing."""
        if len(kept) == len(self):
            return self
        in_labels, in_others = (
            np.flatnonzero(np.isin(rows, kept)) for rows in (self.labels, self.others)
        )
        return Bordered(
            np.searchsorted(kept, self.labels[in_labels]),
            self.on_labels[in_labels],
            self.border[np.ix_(in_labels, in_others)],
            self.corner[np.ix_(in_others, in_others)],
        )

    def without_last(self) -> "Bordered":
        """Return a view without the last row and column, which must not be in `labels`."""
        return replace(self, border=self.border[:, :-1], corner=self.corner[:-1, :-1])

    def with_last_row(self, row: Array) -> "Bordered":
        """Return a copy with `row` as its last row and column, which must not be in `labels`."""
        border, corner = self.border.copy(), self.corner.copy()
        border[:, -1] = row[self.labels]
        corner[-1] = corner[:, -1] = row[self.others]
        return replace(self, border=border, corner=corner)

    def dense(self) -> Array:
        """Return the matrix as a dense array. Without labels, this is `corner` and not a copy."""
        if not len(self.labels):
            return self.corner
        matrix = allocate((len(self), len(self)), FLOAT64, why=" for the Gram matrix")
        matrix.fill(0)
        matrix[self.labels, self.labels] = self.on_labels
        matrix[np.ix_(self.labels, self.others)] = self.border
        matrix[np.ix_(self.others, self.labels)] = self.border.T
        matrix[np.ix_(self.others, self.others)] = self.corner
        return matrix
