"""Helpers for plots of models: getting a model's view, and labelling an axis for a column."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from orthofeat._features.view import FeatureView
from orthofeat._models.classifier import OrthogonalClassifier
from orthofeat._models.regressor import OrthogonalRegressor
from orthofeat._models.view import ModelView
from orthofeat.plot._axes import as_text, axis_label, label_dates

Model: TypeAlias = OrthogonalRegressor | OrthogonalClassifier

# The font size of category labels, and the space that each needs along an axis, in points.
_LABEL_SIZE, _LABEL_ROOM = 7, 9
# The most characters shown of a label. Longer labels would take space from the plot.
_LONGEST_LABEL = 24


def view_of(model: Any) -> ModelView:
    """Return the view of a fitted model, or raise TypeError for any other kind of estimator."""
    if not isinstance(model, OrthogonalRegressor | OrthogonalClassifier):
        raise TypeError(
            f"Expected an OrthogonalRegressor or OrthogonalClassifier, got {type(model).__name__}."
        )
    return ModelView(model)


def output_of(view: ModelView, label: Any, default: int) -> int:
    """Return the column of the linear predictor for the class `label`, or `default` for None."""
    if label is not None and label not in view.classes:
        raise ValueError(
            f"label is for one of several targets or over two classes, {view.classes}; "
            f"got {label!r}."
        )
    return default if label is None else view.classes.index(label)


def effect_label(model: Any, view: ModelView, output: int | None = None) -> str:
    """Return the axis label for a model's effects.

    For a classifier, the label names the class of `output`, which is a column of the linear
    predictor. It names no class if there are more than two and `output` is None.
    """
    if not hasattr(model, "classes_") or (view.classes and output is None):
        return view.loss.effect_label
    return f"{view.loss.effect_label} of {as_text(model.classes_[output if view.classes else 1])}"


def shortened(label: Any) -> str:
    """Return a label as one short line. A long one keeps both ends, where labels mostly differ."""
    text, half = " ".join(str(label).split()), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def label_categories(axis: Any, labels: Sequence[Any]) -> None:
    """Put category labels at 0, 1 and so on, skipping some if the axis lacks room for all."""
    is_horizontal, box = axis.axis_name == "x", axis.axes.get_window_extent()
    room = (box.width if is_horizontal else box.height) * 72 / axis.axes.figure.dpi
    texts = list(map(shortened, labels))
    step = max(math.ceil(_LABEL_ROOM * len(texts) / room), 1)
    fits_unrotated = _LABEL_SIZE * max(map(len, texts), default=0) * (len(texts) + 1) < room
    axis.set_ticks(
        range(0, len(texts), step),
        [as_text(text) for text in texts[::step]],
        fontsize=_LABEL_SIZE + 2 * fits_unrotated,
        rotation=90 if is_horizontal and (step > 1 or not fits_unrotated) else 0,
    )


def label_column(axis: Any, view: FeatureView, j: int) -> None:
    """Label `axis` with the name and unit of column `j`, and with its dates or categories."""
    column = view.columns[j]
    axis.set_label_text(axis_label(view.names[j], column.unit))
    label_dates(axis, column.shown(np.zeros(0)))
    if column.labels is not None:
        label_categories(axis, column.labels)
