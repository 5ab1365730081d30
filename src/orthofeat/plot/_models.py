"""Pictures of fitted models."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from orthofeat._cdf import interpolate
from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._core.estimator import require_fitted
from orthofeat._features.columns import Column
from orthofeat._features.operator import FeatureOperator
from orthofeat._features.plan import Plan
from orthofeat._features.settings import ColumnIndex
from orthofeat._features.table import Table
from orthofeat._features.terms import NO_COLUMN
from orthofeat._models.base import OrthogonalModel
from orthofeat.plot._axes import add_legend, as_text, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 24
_MOST_TICKS = 60
_UNITS = {
    "squared_error": "effect",
    "poisson": "effect on log(mean)",
    "log_loss": "effect on log-odds",
}


class _Fitted:
    """A model's parts, as plots need them."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, OrthogonalModel):
            raise TypeError(
                "Expected an OrthogonalRegressor or OrthogonalClassifier, "
                f"got {type(model).__name__}."
            )
        require_fitted(model, "coef_")
        self.plan: Plan = model.features_._fitted_plan()
        self.index = ColumnIndex(self.plan.names, hasattr(model, "feature_names_in_"))
        self.coef: Array = np.atleast_2d(model.coef_)
        self.classes: list[Any] = model.classes_.tolist() if len(self.coef) > 1 else []
        self.unit = _UNITS[model.loss_]

    def effect(self, values: dict[int, Array], fewest_factors: int = 1) -> Array:
        """The sum of the terms made only of these columns; a column for each output."""
        terms, n_rows = self.plan.terms, len(next(iter(values.values())))
        chosen = np.isin(terms.columns, [*values, NO_COLUMN]).all(axis=1)
        chosen &= terms.n_factors >= fewest_factors
        unused = np.broadcast_to(0.0, n_rows)
        table = Table(tuple(values.get(j, unused) for j in range(len(self.plan.names))), FLOAT64)
        return FeatureOperator(self.plan.select(np.flatnonzero(chosen)), table)._matmat(
            self.coef[:, chosen].T
        )


def _grid(column: Column, size: int) -> Array:
    """Codes of categories, or values over the training range, denser where the data are."""
    if column.categories is not None:
        return np.arange(float(len(column.categories)))
    if column.is_empty:
        return np.empty(0)
    knots = column.knots if column.distribution is None else None
    if knots is not None and column.table is not None and len(knots) <= size:
        return knots  # the values seen
    steps = np.linspace(0, 1, size // 2)
    grid = column.low * (1 - steps) + column.high * steps
    if knots is not None:
        grid = np.append(grid, interpolate(steps, np.linspace(0, 1, len(knots)), knots))
    return np.unique(grid)


def _label(axis: Any, name: str, column: Column, **options: Any) -> None:
    axis.set_label_text(as_text(name))
    if column.categories is not None:
        step = len(column.categories) // _MOST_TICKS + 1
        labels = [as_text(label) for label in column.categories[::step]]
        size = "x-small" if len(labels) > 10 else "small"
        axis.set_ticks(range(0, len(column.categories), step), labels, fontsize=size, **options)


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
    fitted = _Fitted(model)
    names, is_single = fitted.plan.names, np.isscalar(columns)
    if columns is None:
        importance = [-model.term_importances_.get(name, 0) for name in names]
        chosen = sorted(np.argsort(importance, kind="stable")[:_MOST_PANELS].tolist())
    else:
        chosen = fitted.index.find_all([columns] if is_single else columns, "columns")
    if not chosen:
        raise ValueError("columns is empty; name at least one column.")
    axes = _panels(len(chosen), ax)
    for panel, j in zip(axes, chosen, strict=True):
        column = fitted.plan.columns[j]
        x = _grid(column, 600)
        style = "-" if column.categories is None and len(x) > 1 else "o"
        lines = panel.plot(x, fitted.effect({j: x}), style, markersize=4)
        panel.axhline(0, color="0.8", linewidth=0.8, zorder=0)
        _label(panel.xaxis, names[j], column, rotation=90)
        panel.set_ylabel(fitted.unit)
        if fitted.classes and panel is axes[0]:
            add_legend(panel, lines, fitted.classes, fontsize="small")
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
    fitted = _Fitted(model)
    pair: Any = columns if second is None else (columns, second)
    if np.isscalar(pair) or len(pair) != 2:
        raise ValueError(f"interaction needs two columns, got {pair!r}.")
    i, j = fitted.index.find_all(pair, "columns")
    if label is not None and label not in fitted.classes:
        raise ValueError(
            f"label is for one of more than two classes, {fitted.classes}; got {label!r}."
        )
    output = 0 if label is None else fitted.classes.index(label)
    x, y = (_grid(fitted.plan.columns[k], 200) for k in (i, j))
    if not (len(x) and len(y)):
        raise ValueError(f"Column {fitted.plan.names[j if len(x) else i]!r} had no values in fit.")
    values = {i: np.tile(x, len(y)), j: np.repeat(y, len(x))}
    surface = fitted.effect(values, 1 if main_effects else 2)[:, output].reshape(len(y), len(x))

    ax = get_axes(ax)
    reach = float(np.percentile(np.abs(surface), 99)) or 1.0
    mesh = ax.pcolormesh(x, y, surface, shading="nearest", cmap="RdBu_r", vmin=-reach, vmax=reach)
    unit = f"{fitted.unit} of {as_text(fitted.classes[output])}" if fitted.classes else fitted.unit
    ax.figure.colorbar(mesh, ax=ax, label=unit, extend="both")
    _label(ax.xaxis, fitted.plan.names[i], fitted.plan.columns[i], rotation=90)
    _label(ax.yaxis, fitted.plan.names[j], fitted.plan.columns[j])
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
    _Fitted(model)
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
    losses = {"squared_error": "mean squared error", "poisson": "mean Poisson deviance"}
    ax.set(xlabel="degree", ylabel=losses.get(model.loss_, "mean log-loss"))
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
    require_fitted(model, "coef_")
    sizes = np.sort(np.abs(np.ravel(model.coef_)))[::-1]
    zeros = np.count_nonzero(sizes == 0)
    ax = get_axes(ax)
    ax.plot(np.arange(1, len(sizes) + 1), sizes, ".-", markersize=4, linewidth=0.8)
    title = f"{zeros / max(len(sizes), 1):.0%} of {len(sizes)} weights are zero"
    ax.set(xlabel="rank", ylabel="|weight|", title=title)
    return ax
