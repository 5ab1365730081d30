"""Plots of a fitted model's interaction surfaces, candidate degrees and coefficients."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from orthofeat.plot._axes import get_axes
from orthofeat.plot._columns import Model, effect_label, label_column, output_of, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def interaction(
    model: Model,
    columns: Sequence[str | int] | str | int,
    second: str | int | None = None,
    *,
    main_effects: bool = True,
    label: object = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a model's joint effect of two columns as a heat map, in the columns' units.

    Parameters
    ----------
    model : OrthogonalRegressor or OrthogonalClassifier
        A fitted model.
    columns : pair of str or int
        The names or positions of the horizontal and the vertical column. It may also be the
        horizontal column alone, if `second` is given.
    second : str or int, default=None
        The vertical column, if `columns` gives only the horizontal one.
    main_effects : bool, default=True
        Whether to add both columns' own curves to their interaction terms.
    label : object, default=None
        The class to draw, for a classifier with more than two classes. The default is the first
        class. For several targets it is a target's number.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from orthofeat import OrthogonalClassifier, plot
    >>> model = OrthogonalClassifier().fit(*make_moons(noise=0.3, random_state=0))
    >>> plot.interaction(model, (0, 1)).get_ylabel()
    'x1'
    """
    view = view_of(model)
    pair: Any = columns if second is None else (columns, second)
    if view.features.index.is_key(pair) or len(pair) != 2:
        raise ValueError(f"interaction needs two columns, got {pair!r}.")
    i, j = view.features.index.find_all(pair, "columns")
    for k in filter(view.features.index.is_derived, (i, j)):
        view.features.find_curve(view.features.names[k], "columns")  # raises, naming its inputs
    output = output_of(view, label, default=0)
    x, y = (view.features.grid(k, 200) for k in (i, j))
    if not (len(x) and len(y)):
        raise ValueError(
            f"Column {view.features.names[j if len(x) else i]!r} kept no values from fit."
        )
    values = {i: np.tile(x, len(y)), j: np.repeat(y, len(x))}
    surface = view.joint_effect(values, 1 if main_effects else 2)[:, output].reshape(len(y), len(x))

    ax = get_axes(ax)
    limit = float(np.percentile(np.abs(surface), 99)) or 1.0
    x, y = view.features.columns[i].shown(x), view.features.columns[j].shown(y)
    mesh = ax.pcolormesh(x, y, surface, shading="nearest", cmap="RdBu_r", vmin=-limit, vmax=limit)
    ax.figure.colorbar(mesh, ax=ax, label=effect_label(model, view, output), extend="both")
    label_column(ax.xaxis, view.features, i)
    label_column(ax.yaxis, view.features, j)
    return ax


def degree_curve(model: Model, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the training and validation loss of each candidate degree, at its best alpha.

    Parameters
    ----------
    model : OrthogonalRegressor or OrthogonalClassifier
        A model that was fitted with a list of two or more candidates for `degree`.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalFeatures, OrthogonalRegressor, plot
    >>> model = OrthogonalRegressor(OrthogonalFeatures(), degree=[1, 2, 4, 8])
    >>> plot.degree_curve(model.fit(*load_diabetes(return_X_y=True))).get_xlabel()
    'degree'
    """
    loss = view_of(model).loss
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
    ax.axvline(cast(int, model.degree_), color="0.5", linestyle=":", label="chosen")
    ax.set(xlabel="degree", ylabel=loss.score_label)
    ax.legend()
    return ax


def weights(model: BaseEstimator, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the absolute values of a linear model's coefficients, largest first.

    The title gives the percentage of coefficients that are zero.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fitted estimator with ``coef_``, or a pipeline that ends in one.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalFeatures, OrthogonalRegressor, plot
    >>> model = OrthogonalRegressor(OrthogonalFeatures(), alpha=1e9, l1_ratio=1)
    >>> plot.weights(model.fit(*load_diabetes(return_X_y=True))).get_title()
    '100% of 73 weights are zero'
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
