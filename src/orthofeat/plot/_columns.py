"""What the pictures of models share: the model's view, and axes that show one of its columns."""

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

# In points: the type of categories' labels, and the room that each needs along an axis.
_LABEL_SIZE, _LABEL_ROOM = 7, 9
_LONGEST_LABEL = 24


def view_of(model: Any) -> ModelView:
    if not isinstance(model, OrthogonalRegressor | OrthogonalClassifier):
        raise TypeError(
            f"Expected an OrthogonalRegressor or OrthogonalClassifier, got {type(model).__name__}."
        )
    return ModelView(model)


def output_of(view: ModelView, label: Any, default: int) -> int:
    if label is not None and label not in view.classes:
        raise ValueError(
            f"label is for one of more than two classes, {view.classes}; got {label!r}."
        )
    return default if label is None else view.classes.index(label)


def effect_label(model: Any, view: ModelView, output: int | None = None) -> str:
    """With the class that it is of, unless that is all of several."""
    if not hasattr(model, "classes_") or (view.classes and output is None):
        return view.loss.effect_label
    return f"{view.loss.effect_label} of {as_text(model.classes_[output if view.classes else 1])}"


def shortened(label: Any) -> str:
    """On one line; a long one keeps both its ends, where labels mostly differ."""
    text, half = " ".join(str(label).split()), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def label_categories(axis: Any, labels: Sequence[Any]) -> None:
    """At 0, 1 and so on; as many as the axis has room for."""
    is_across, box = axis.axis_name == "x", axis.axes.get_window_extent()
    room = (box.width if is_across else box.height) * 72 / axis.axes.figure.dpi
    texts = list(map(shortened, labels))
    step = max(math.ceil(_LABEL_ROOM * len(texts) / room), 1)
    fit_flat = _LABEL_SIZE * max(map(len, texts), default=0) * (len(texts) + 1) < room
    axis.set_ticks(
        range(0, len(texts), step),
        [as_text(text) for text in texts[::step]],
        fontsize=_LABEL_SIZE + 2 * fit_flat,
        rotation=90 if is_across and (step > 1 or not fit_flat) else 0,
    )


def label_column(axis: Any, view: FeatureView, j: int) -> None:
    column = view.columns[j]
    axis.set_label_text(axis_label(view.names[j], column.unit))
    label_dates(axis, column.shown(np.zeros(0)))
    if column.labels is not None:
        label_categories(axis, column.labels)
