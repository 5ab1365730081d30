"""The scores behind the models' `score` methods.

They read y as `fit` does. Rows that come in parts are scored part by part, and never gathered.
"""

import operator
from functools import partial
from typing import Any

import numpy as np
from sklearn.metrics import r2_score

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Part, Raw, Rows
from orthofeat._data.sources import is_in_parts, open_rows
from orthofeat._data.streams import is_stream
from orthofeat._data.weights import weigh
from orthofeat._estimator.conventions import fitted_names, require_fitted
from orthofeat._glm.targets import as_classes, as_numbers, numeric_target, with_flat_target


def _open(model: Any, X: Any, y: Any, weights: Any, offset: Any = None) -> Rows[Raw]:
    """Return the rows to score, after checking that the model is fitted and that y is given."""
    require_fitted(model, "coef_")
    if y is None:
        raise ValueError("score requires y to be passed, but the target y is None.")
    rows = open_rows(X, y, weights, offset=offset, fitted=fitted_names(model))
    return rows.map(with_flat_target)


def _predict(model: Any, X: Any, offset: Any) -> Any:
    """Return the predictions for `X`. A subclass's `predict` need not take an offset."""
    return model.predict(X) if offset is None else model.predict(X, offset)


def _with_predictions(model: Any, part: Part[Raw]) -> Part[Array]:
    """Return the part with the model's predictions in place of its inputs."""
    return part._replace(X=_predict(model, part.X, part.offset))


def _squares(model: Any, mean: Array, part: Part[Raw]) -> Array:
    """Return the weighted residual sum of squares and total sum of squares of each target."""
    errors = part.y - _predict(model, part.X, part.offset)
    squares = np.square([errors, part.y - mean]).reshape(2, len(errors), -1)
    return np.asarray(part.each_weight() @ squares)


def r2(model: Any, X: Any, y: Any, weights: Any, offset: Any) -> float:
    """Return the coefficient of determination of the model's predictions for `X`."""
    if not (is_in_parts(X) or is_stream(X)):
        whole = _open(model, _predict(model, X, offset), y, weights).map(as_numbers).whole
        assert whole is not None
        return float(r2_score(whole.y, whole.X, sample_weight=whole.weights))
    rows, target = numeric_target(weigh(_open(model, X, y, weights, offset))[0])
    residual, total = rows.reduce(partial(_squares, model, target.mean), operator.add)
    # A constant target gets the score that scikit-learn gives it.
    return float(1 - np.divide(residual, total, np.sign(residual), where=total > 0).mean())


def _kind_of(labels: Array) -> str:
    """Return a word for the type of the labels, such as "strings" or "numbers".

    Labels of different kinds are never equal, so comparing them must be a mistake.
    """
    kinds = {"strings": "OUT", "bytes": "S", "dates": "M", "durations": "m"}
    return next((name for name, codes in kinds.items() if labels.dtype.kind in codes), "numbers")


def _hits(part: Part[Array]) -> Array:
    """Return the weight of the correctly predicted rows of one part, and its total weight.

    `part.X` holds the predictions.
    """
    if _kind_of(part.y) != _kind_of(part.X):
        raise ValueError(
            f"Mix of label input types: y holds {_kind_of(part.y)}, but the classes are "
            f"{_kind_of(part.X)}. Pass labels like those given to fit."
        )
    weights = part.each_weight()
    return np.array([weights[part.y == part.X].sum(), weights.sum()])


def accuracy(model: Any, X: Any, y: Any, weights: Any, offset: Any) -> float:
    """Return the weighted fraction of the rows of `X` whose class the model predicts."""
    if is_in_parts(X) or is_stream(X):
        rows = weigh(_open(model, X, y, weights, offset))[0]
        rows = rows.map(partial(_with_predictions, model))
    else:
        rows = weigh(_open(model, _predict(model, X, offset), y, weights))[0]
    hits, total = rows.map(as_classes).reduce(_hits, operator.add)
    return float(hits / total)
