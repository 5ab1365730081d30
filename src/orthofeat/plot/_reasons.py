"""Why one row got its score."""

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
    if len(getattr(X, "shape", ())) == 1:
        X = X.to_frame().T if hasattr(X, "to_frame") else X[None]
    if not -len(X) <= row < len(X):
        raise ValueError(f"row is {row}, but X has {len(X)} rows.")
    return X[row % len(X) : row % len(X) + 1]


def _number(value: float, sign: str = "") -> str:
    return format(value, sign + (",.0f" if 100 <= abs(value) < 1e9 else ".3g"))


def _value_text(view: FeatureView, j: int, values: Array) -> str:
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

    The bars are its entries of ``model.predict_terms``. A last one holds all other terms.

    Parameters
    ----------
    model : fitted OrthogonalRegressor or OrthogonalClassifier
    X : array or data frame, as for ``predict``; or one row of it
    row : int, default=0
        The row's position in `X`.
    top : int, default=12
        How many terms get a bar of their own.
    label : optional
        With more than two classes, the one to explain. The default is the predicted one.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalRegressor, plot
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> len(plot.reasons(OrthogonalRegressor().fit(X, y), X, top=5).patches)
    6
    """
    view = view_of(model)
    view.require_at_hand(X)
    X = _one_row(X, row)
    if top < 1:
        raise ValueError(f"top must be 1 or more, got {top!r}.")
    shares, table = model.predict_terms(X)[0].reshape(-1, len(view.baseline)), view.read(X)
    scores = view.baseline + shares.sum(axis=0)
    output = output_of(view, label, default=int(scores.argmax()))
    order = np.argsort(-np.abs(shares[:, output]), kind="stable")
    sizes, names = shares[order[:top], output].tolist(), []
    for name, (j, *others), _ in (view.terms[k] for k in order[:top]):
        has_value = not others and j in view.features.with_curves
        names.append(
            f"{name} = {_value_text(view.features, j, table.column(j))}" if has_value else name
        )
    if len(order) > top:
        sizes.append(shares[order[top:], output].sum())
        names.append(f"{len(order) - top} more")

    ax = get_axes(ax)
    bars = ax.barh(range(len(sizes)), sizes, color=["C3" if size > 0 else "C0" for size in sizes])
    ax.bar_label(bars, [_number(size, "+") for size in sizes], padding=3, fontsize="small")
    ax.set_yticks(range(len(sizes)), list(map(as_text, names)))
    ax.axvline(0, color="0.3", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.invert_yaxis()
    ax.set_xlabel(effect_label(model, view, output))
    if hasattr(model, "classes_"):
        k = output if view.classes else 1
        outcome = f"probability {model.predict_proba(X)[0, k]:.3g}"
    else:
        outcome = f"prediction {_number(model.predict(X)[0])}"
    ax.set_title(
        f"From {_number(view.baseline[output])} to {_number(scores[output])}: {outcome}",
        fontsize="medium",
    )
    return ax
