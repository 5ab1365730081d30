"""A stored matrix behind the design-matrix protocol."""

import numpy as np

from orthofeat._core.bordered import Bordered
from orthofeat._core.threads import row_slices
from orthofeat._data.sources import open_rows
from orthofeat._glm.losses import LogLoss
from orthofeat._glm.problem import Problem
from orthofeat._glm.targets import class_target, numeric_target


class Dense:
    def __init__(self, F):
        self.F, self.shape = F, F.shape
        self.row_work = self.row_size = F.shape[1]

    def block_rows(self, n_sums):
        return 100

    def __len__(self):
        return len(self.F)

    def __getitem__(self, rows):
        return Dense(self.F[rows])

    def stack(self, others):
        return Dense(np.vstack([self.F, *(other.F for other in others)]))

    def take_columns(self, columns):
        return Dense(self.F[:, columns])

    def dot(self, coef):
        return self.F @ coef

    def transposed_dot(self, values):
        return self.F.T @ values

    def squared_transposed_dot(self, values):
        return self.F.T**2 @ values

    def gram(self, weights=None, extra=()):
        wide = Dense(np.column_stack([self.F, *(np.broadcast_to(c, len(self)) for c in extra)]))
        return wide.cross_gram(wide, weights)

    def bordered_gram(self, labels, weights, extra):
        assert not len(labels)
        return Bordered.of(self.gram(weights, extra))

    def cross_gram(self, other, weights=None):
        return (self.F.T if weights is None else self.F.T * weights) @ other.F

    def row_gram(self):
        return self.F @ self.F.T

    def blocks(self, step=None):
        for rows in row_slices(len(self), step or 64):
            yield rows, self.F[rows].copy()


def dense_problem(F, y, loss, weights=None):
    rows = open_rows(F, y, weights)
    rows, target, *_ = class_target(rows) if isinstance(loss, LogLoss) else numeric_target(rows)
    return Problem(rows.convert(Dense), F.shape[1], loss, target)
