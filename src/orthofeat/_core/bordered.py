"""A symmetric matrix with a diagonal block, as the Gram matrix of one-hot outputs has."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from orthofeat._core.arrays import FLOAT64, Array, allocate

NO_LABELS: Array = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class Bordered:
    """The rows and columns numbered in `labels` meet only on the diagonal.

    `border` joins them to all the others, and `corner` joins those to each other. So the matrix
    takes memory in proportion to the labels, and not to their square. It may have no labels.
    """

    labels: Array  # in increasing order
    on_labels: Array  # their entries of the diagonal
    border: Array  # a row for each label
    corner: Array

    @classmethod
    def of(cls, matrix: Array) -> "Bordered":
        """An ordinary symmetric matrix, which is not copied."""
        return cls(NO_LABELS, np.empty(0), np.empty((0, len(matrix))), matrix)

    def __len__(self) -> int:
        return len(self.labels) + len(self.corner)

    @cached_property
    def others(self) -> Array:
        """The numbers of the corner's rows."""
        return np.delete(np.arange(len(self)), self.labels)

    def __add__(self, other: "Bordered") -> "Bordered":
        blocks = self.on_labels + other.on_labels, self.border + other.border
        return Bordered(self.labels, *blocks, self.corner + other.corner)

    def __sub__(self, other: "Bordered") -> "Bordered":
        blocks = self.on_labels - other.on_labels, self.border - other.border
        return Bordered(self.labels, *blocks, self.corner - other.corner)

    def joined(self, of_labels: Array, of_others: Array) -> Array:
        """One vector from its entries for the labels and for the others."""
        vector = np.empty(len(self), of_others.dtype)
        vector[self.labels], vector[self.others] = of_labels, of_others
        return vector

    def diagonal(self) -> Array:
        return self.joined(self.on_labels, self.corner.diagonal())

    def last_row(self, back: int = 1) -> Array:
        """Row number ``-back``, which must be after all labels."""
        return self.joined(self.border[:, -back], self.corner[-back])

    def quadratic(self, vector: Array) -> float:
        """``vector @ matrix @ vector``"""
        own, rest = vector[self.labels], vector[self.others]
        of_labels = own @ (self.on_labels * own + 2 * (self.border @ rest))
        return float(rest @ self.corner @ rest + of_labels)

    def take(self, kept: Array) -> "Bordered":
        """Only these rows and columns, given in increasing order."""
        if len(kept) == len(self):
            return self
        own, rest = (np.flatnonzero(np.isin(some, kept)) for some in (self.labels, self.others))
        return Bordered(
            np.searchsorted(kept, self.labels[own]),
            self.on_labels[own],
            self.border[np.ix_(own, rest)],
            self.corner[np.ix_(rest, rest)],
        )

    def without_last(self) -> "Bordered":
        """A view without the last row and column, which must be no label's."""
        return replace(self, border=self.border[:, :-1], corner=self.corner[:-1, :-1])

    def with_last_row(self, row: Array) -> "Bordered":
        """A copy with another last row and column, which must be no label's."""
        border, corner = self.border.copy(), self.corner.copy()
        border[:, -1] = row[self.labels]
        corner[-1] = corner[:, -1] = row[self.others]
        return replace(self, border=border, corner=corner)

    def dense(self) -> Array:
        if not len(self.labels):
            return self.corner
        matrix = allocate((len(self), len(self)), FLOAT64, why=" for the Gram matrix")
        matrix.fill(0)
        matrix[self.labels, self.labels] = self.on_labels
        matrix[np.ix_(self.labels, self.others)] = self.border
        matrix[np.ix_(self.others, self.labels)] = self.border.T
        matrix[np.ix_(self.others, self.others)] = self.corner
        return matrix
