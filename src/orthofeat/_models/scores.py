"""The models' scores of rows in parts, without gathering targets or predictions."""

import operator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import accuracy_score

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.weights import weigh
from orthofeat._glm.targets import as_classes, numeric_target


def _squares(model: Any, mean: float, part: Part[Raw]) -> Array:
    return np.asarray(
        np.square([part.y - model.predict(part.X), part.y - mean]) @ part.each_weight()
    )


def r2_in_parts(model: Any, rows: Rows[Raw]) -> float:
    rows, target = numeric_target(weigh(rows)[0])
    left, total = rows.reduce(partial(_squares, model, target.mean[0]), operator.add)
    if not total:  # a constant target, scored as scikit-learn scores it
        return 0.0 if left else 1.0
    return float(1 - left / total)


def _hits(model: Any, part: Part[Raw]) -> Array:
    weights = part.each_weight()
    if not weights.any():
        return np.zeros(2)
    hits = accuracy_score(part.y, model.predict(part.X), normalize=False, sample_weight=weights)
    return np.array([hits, weights.sum()])


def accuracy_in_parts(model: Any, rows: Rows[Raw]) -> float:
    hits, total = weigh(rows)[0].map(as_classes).reduce(partial(_hits, model), operator.add)
    return float(hits / total)
