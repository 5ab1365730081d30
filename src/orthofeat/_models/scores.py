"""The models' scores of rows in parts, without gathering targets or predictions."""

import operator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from orthofeat._core.arrays import Array
from orthofeat._models.targets import as_labels, numeric_target
from orthofeat._rows import Part, Rows
from orthofeat._weights import weigh


def _weights_of(part: Part) -> Array:
    return np.ones(len(part.y)) if part.weights is None else part.weights


def _squares(model: Any, mean: float, part: Part) -> Array:
    return np.asarray(
        np.square([part.y - model.predict(part.X), part.y - mean]) @ _weights_of(part)
    )


def r2_in_parts(model: Any, rows: Rows) -> float:
    rows, target = numeric_target(weigh(rows)[0])
    left, total = rows.reduce(partial(_squares, model, target.mean[0]), operator.add)
    return float(1 - left / total if total else not left)


def _hits(model: Any, part: Part) -> Array:
    weights = _weights_of(part)
    if not weights.any():
        return np.zeros(2)
    hits = accuracy_score(part.y, model.predict(part.X), normalize=False, sample_weight=weights)
    return np.array([hits, weights.sum()])


def accuracy_in_parts(model: Any, rows: Rows) -> float:
    hits, total = weigh(rows)[0].map(as_labels).reduce(partial(_hits, model), operator.add)
    return float(hits / total)
