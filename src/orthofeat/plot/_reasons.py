"""The plot that explains one row's score by the contributions of the model's terms."""

from typing import TYPE_CHECKING, Any

import numpy as np

from orthofeat._core.annotations import TableInMemory
from orthofeat._core.arrays import Array
from orthofeat._features.view import FeatureView
from orthofeat.plot._axes import as_text, get_axes
from orthofeat.plot._columns import Model, effect_label, output_of, shortened, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _one_row(X: Any, row: int) -> Any:
    """Return row number `row` of `X` as a table of one row. A 1-D `X` is taken as one row."""
    if len(getattr(X, "shape", ())) == 1:
        X = X.to_frame().T if hasattr(X, "to_frame") else X[None]
    if not -len(X) <= row < len(X):
        raise ValueError(f"row is {row}, but X has {len(X)} rows.")
    return X[row % len(X) : row % len(X) + 1]


def _format_number(value: float, sign: str = "") -> str:
    """Format a number without decimals from 100 to 1e9, and otherwise to 3 significant digits."""
    return format(value, sign + (",.0f" if 100 <= abs(value) < 1e9 else ".3g"))


def _value_text(view: FeatureView, j: int, values: Array) -> str:
    """Return the first of the encoded `values` of column `j` as a label, a date or a number."""
    column = view.columns[j]
    if np.isnan(values[0]):
        return "(gap)"
    if column.labels is not None:
        return "(unseen)" if values[0] < 0 else shortened(column.labels[int(values[0])])
    shown = column.shown(column.on_grid(values) if view.index.is_cycle(j) else values)[0]
    if isinstance(shown, np.datetime64):
        return str(np.datetime_as_string(shown, "m")).replace("T", " ").removesuffix(" 00:00")
    return f"{shown:,.6g}"


def reasons(
    model: Model,
    X: TableInMemory,
    row: int = 0,
    *,
    top: int = 12,
    label: object = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the terms that move one row's score furthest from the baseline, largest first.

    The bars are the row's entries of ``model.predict_terms``. If there are more than `top` terms, a
    last bar shows the sum of the others.

    Parameters
    ----------
    model : OrthogonalRegressor or OrthogonalClassifier
        A fitted model.
    X : array_like or data frame
        A table in memory with the columns that the model was fitted on, or a single row of such a
        table.
    row : int, default=0
        The position in `X` of the row to explain.
    top : int, default=12
        How many terms get a bar of their own.
    label : object, default=None
        The class to explain, for a classifier with more than two classes. The default is the
        predicted class. For several targets it is a target's number, by default 0.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> len(plot.reasons(OrthogonalRegressor().fit(X, y), X, top=5).patches)
    6
    """
    view = view_of(model)
    view.require_in_memory(X)
    X = _one_row(X, row)
    if top < 1:
        raise ValueError(f"top must be 1 or more, got {top!r}.")
    contributions, table = model.predict_terms(X)[0].reshape(-1, len(view.baseline)), view.read(X)
    scores = view.baseline + contributions.sum(axis=0)
    output = output_of(
        view, label, default=int(scores.argmax()) if hasattr(model, "classes_") else 0
    )
    order = np.argsort(-np.abs(contributions[:, output]), kind="stable")
    sizes, names = contributions[order[:top], output].tolist(), []
    for name, (j, *others), _ in (view.terms[k] for k in order[:top]):
        has_value = not others and j in view.features.with_curves
        names.append(
            f"{name} = {_value_text(view.features, j, table.column(j))}" if has_value else name
        )
    if len(order) > top:
        sizes.append(contributions[order[top:], output].sum())
        names.append(f"{len(order) - top} more")

    ax = get_axes(ax)
    bars = ax.barh(range(len(sizes)), sizes, color=["C3" if size > 0 else "C0" for size in sizes])
    ax.bar_label(bars, [_format_number(size, "+") for size in sizes], padding=3, fontsize="small")
    ax.set_yticks(range(len(sizes)), list(map(as_text, names)))
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.invert_yaxis()
    ax.set_xlabel(effect_label(model, view, output))
    if hasattr(model, "classes_"):
        k = output if view.classes else 1
        outcome = f"probability {model.predict_proba(X, offset=0)[0, k]:.3g}"
    else:
        outcome = f"prediction {_format_number(np.ravel(model.predict(X, offset=0))[output])}"
    ax.set_title(
        f"From {_format_number(view.baseline[output])} "
        f"to {_format_number(scores[output])}: {outcome}",
        fontsize="medium",
    )
    return ax
