"""Pictures of fitted models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from orthofeat._core.arrays import Array
from orthofeat._features.view import FeatureView
from orthofeat._models.classifier import OrthogonalClassifier
from orthofeat._models.regressor import OrthogonalRegressor
from orthofeat._models.view import ModelView
from orthofeat.plot._axes import add_legend, as_text, axis_label, get_axes, label_dates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 24
_MOST_TICKS = 60


def _view_of(model: Any) -> ModelView:
    if not isinstance(model, OrthogonalRegressor | OrthogonalClassifier):
        raise TypeError(
            f"Expected an OrthogonalRegressor or OrthogonalClassifier, got {type(model).__name__}."
        )
    return ModelView(model)


def _label(axis: Any, view: FeatureView, j: int, **options: Any) -> None:
    axis.set_label_text(axis_label(view.names[j], view.columns[j].unit))
    label_dates(axis, view.columns[j].shown(np.zeros(0)))
    categories = view.columns[j].labels
    if categories is not None:
        step = len(categories) // _MOST_TICKS + 1
        labels = [as_text(label) for label in categories[::step]]
        size = "x-small" if len(labels) > 10 else "small"
        axis.set_ticks(range(0, len(categories), step), labels, fontsize=size, **options)


def _panels(count: int, ax: Any) -> Array:
    if ax is None:
        single = get_axes(None)
        figure: Any = single.figure
        single.remove()
        n_columns = min(count, 4)
        n_rows = -(-count // n_columns)
        figure.set_size_inches(3.4 * n_columns + 0.6, 2.8 * n_rows + 0.2)
        return np.array([figure.add_subplot(n_rows, n_columns, k + 1) for k in range(count)])
    axes: Array = np.ravel(ax)
    if len(axes) < count:
        raise ValueError(f"ax holds {len(axes)} axes, but there are {count} columns to draw.")
    return axes[:count]


def effects(model: Any, columns: Any = None, *, ax: Any = None) -> Any:
    """Draw each column's own curve, in the column's units.

    A curve is the sum of the column's own terms, on the scale of the linear predictor.
    Interactions are left out; see `interaction`.

    Parameters
    ----------
    model : fitted OrthogonalRegressor or OrthogonalClassifier
    columns : str, int or list of them, optional
        By default all columns, or the 24 most important.
    ax : Axes or array of Axes, optional
        One for each column.

    Returns
    -------
    Axes or ndarray of Axes
        One Axes if `columns` is a single name or position, or `ax` a single Axes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalRegressor, plot
    >>> model = OrthogonalRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> plot.effects(model, "bmi").get_xlabel()
    'bmi'
    """
    view = _view_of(model)
    names, is_single = view.features.names, view.features.index.is_key(columns)
    if columns is None:
        drawable = (j for j in range(len(names)) if not view.features.index.is_gaps(j))
        ranked = sorted(drawable, key=lambda j: -model.term_importances_.get(names[j], 0))
        chosen = sorted(ranked[:_MOST_PANELS])
    else:
        chosen = view.features.index.find_all([columns] if is_single else columns, "columns")
    if not chosen:
        raise ValueError("columns is empty; name at least one column.")
    axes = _panels(len(chosen), ax)
    for panel, j in zip(axes, chosen, strict=True):
        column = view.features.columns[j]
        x = column.grid(600)
        style = "-" if column.labels is None and len(x) > 1 else "o"
        lines = panel.plot(column.shown(x), view.joint_effect({j: x}), style, markersize=4)
        panel.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        _label(panel.xaxis, view.features, j, rotation=90)
        panel.set_ylabel(view.loss.effect_label)
        if view.classes and panel is axes[0]:
            add_legend(panel, lines, view.classes, fontsize="small")
    return axes[0] if is_single or (ax is not None and not np.ndim(ax)) else axes


def interaction(
    model: Any,
    columns: Sequence[str | int] | str | int,
    second: str | int | None = None,
    *,
    main_effects: bool = True,
    label: Any = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the surface of a pair of columns, in their units.

    Parameters
    ----------
    model : fitted OrthogonalRegressor or OrthogonalClassifier
    columns : pair of str or int
        The horizontal and the vertical column. Or just the first, followed by `second`.
    second : str or int, optional
    main_effects : bool, default=True
        Add both columns' own curves to their products.
    label : optional
        With more than two classes, the one to draw. The default is the first.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from orthofeat import OrthogonalClassifier, plot
    >>> model = OrthogonalClassifier().fit(*make_moons(noise=0.3, random_state=0))
    >>> plot.interaction(model, (0, 1)).get_ylabel()
    'x1'
    """
    view = _view_of(model)
    pair: Any = columns if second is None else (columns, second)
    if view.features.index.is_key(pair) or len(pair) != 2:
        raise ValueError(f"interaction needs two columns, got {pair!r}.")
    i, j = view.features.index.find_all(pair, "columns")
    if label is not None and label not in view.classes:
        raise ValueError(
            f"label is for one of more than two classes, {view.classes}; got {label!r}."
        )
    output = 0 if label is None else view.classes.index(label)
    x, y = (view.features.columns[k].grid(200) for k in (i, j))
    if not (len(x) and len(y)):
        raise ValueError(
            f"Column {view.features.names[j if len(x) else i]!r} kept no values from fit."
        )
    values = {i: np.tile(x, len(y)), j: np.repeat(y, len(x))}
    surface = view.joint_effect(values, 1 if main_effects else 2)[:, output].reshape(len(y), len(x))

    ax = get_axes(ax)
    reach = float(np.percentile(np.abs(surface), 99)) or 1.0
    x, y = view.features.columns[i].shown(x), view.features.columns[j].shown(y)
    mesh = ax.pcolormesh(x, y, surface, shading="nearest", cmap="RdBu_r", vmin=-reach, vmax=reach)
    unit = view.loss.effect_label
    if view.classes:
        unit += f" of {as_text(view.classes[output])}"
    ax.figure.colorbar(mesh, ax=ax, label=unit, extend="both")
    _label(ax.xaxis, view.features, i, rotation=90)
    _label(ax.yaxis, view.features, j)
    return ax


def degree_curve(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the training and validation loss of each candidate degree, at its best alpha.

    Parameters
    ----------
    model : OrthogonalRegressor or OrthogonalClassifier
        Fitted with a list for `degree`.
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalFeatures, OrthogonalRegressor, plot
    >>> model = OrthogonalRegressor(OrthogonalFeatures(), degree=[1, 2, 4, 8])
    >>> plot.degree_curve(model.fit(*load_diabetes(return_X_y=True))).get_xlabel()
    'degree'
    """
    loss = _view_of(model).loss
    results = model.cv_results_
    degrees = sorted(set(results["param_degree"].tolist()))
    if len(degrees) < 2:
        raise ValueError(
            "degree_curve needs a model fitted with a list of degrees, such as degree=[2, 4, 8]."
        )
    ranks = [
        np.where(results["param_degree"] == d, results["rank_test_score"], np.inf) for d in degrees
    ]
    best = np.argmin(ranks, axis=1)
    ax = get_axes(ax)
    if degrees[-1] > 50 * max(degrees[0], 1):
        ax.set_xscale("symlog", linthresh=1)
    for key, name in (("train", "training"), ("test", "validation")):
        ax.plot(degrees, -results[f"mean_{key}_score"][best], "o-", label=name)
    ax.axvline(model.degree_, color="0.5", linestyle=":", label="chosen")
    ax.set(xlabel="degree", ylabel=loss.score_label)
    ax.legend()
    return ax


def weights(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the sizes of a linear model's weights, largest first, and the share of zeros.

    Parameters
    ----------
    model : fitted estimator with ``coef_``, or a pipeline that ends in one
    ax : Axes, optional

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalFeatures, OrthogonalRegressor, plot
    >>> model = OrthogonalRegressor(OrthogonalFeatures(), alpha=1e9, l1_ratio=1)
    >>> plot.weights(model.fit(*load_diabetes(return_X_y=True))).get_title()
    '100% of 80 weights are zero'
    """
    model = model[-1] if hasattr(model, "steps") else model
    check_is_fitted(model, "coef_")
    sizes = np.sort(np.abs(np.ravel(model.coef_)))[::-1]
    zeros = np.count_nonzero(sizes == 0)
    ax = get_axes(ax)
    ax.plot(np.arange(1, len(sizes) + 1), sizes, ".-", markersize=4, linewidth=0.8)
    title = f"{zeros / max(len(sizes), 1):.0%} of {len(sizes)} weights are zero"
    ax.set(xlabel="rank", ylabel="|weight|", title=title)
    return ax
