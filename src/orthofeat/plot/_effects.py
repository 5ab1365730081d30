"""The plot of each column's own curve, with its band and the density of the training data."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from orthofeat._core.annotations import ColumnKey
from orthofeat._core.arrays import Array
from orthofeat._models.view import Curve, ModelView
from orthofeat.plot._axes import add_legend, get_axes
from orthofeat.plot._columns import Model, effect_label, label_column, view_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 24  # the most columns that are drawn by default
_PANELS_ACROSS = 4  # the most panels in a row of the figure
_LABELS_PER_PANEL = 19  # the categories that fit in one panel's width; more get a wider panel
_BINS = 36  # the bins of the density; a curve with no more values than this gets bars instead
# The height of the density, and the width reserved for the gap's marker, as fractions of a panel.
_DENSITY_HEIGHT, _GAP_WIDTH = 0.14, 0.14
_GREY = "0.78"
# The vertical axis need not reach the highest or lowest effects of this fraction of the rows.
_FEW_ROWS = 0.05
# The most classes or targets in a legend. Beyond that, Matplotlib's colours repeat.
_LONGEST_LEGEND = 10


def _make_panels(spans: list[int], ax: Any) -> Array:
    """Return the axes for each column, taken from `ax` or else laid out in a new figure.

    New panels are placed in reading order, and each is as many standard widths wide as its span.
    """
    if ax is not None:
        axes: Array = np.ravel(ax)
        if len(axes) < len(spans):
            raise ValueError(
                f"ax holds {len(axes)} axes, but there are {len(spans)} columns to draw."
            )
        return axes[: len(spans)]
    across, places, row, start = min(sum(spans), _PANELS_ACROSS), [], 0, 0
    for span in spans:
        row, start = (row + 1, 0) if start + span > across else (row, start)
        places.append((row, slice(start, start + span)))
        start += span
    single = get_axes(None)
    figure: Any = single.figure
    single.remove()
    figure.set_size_inches(3.4 * across + 0.6, 2.9 * (row + 1) + 0.3)
    grid = figure.add_gridspec(row + 1, across, wspace=0.05)
    return np.array([figure.add_subplot(grid[place]) for place in places])


def _draw_points(panel: Any, x: Any, curve: Curve, rows: Any, **style: Any) -> list[Any]:
    """Draw some `rows` of a curve as markers, with their bands as bars, and return the lines."""
    lines: list[Any] = []
    for k, (effect, low, high) in enumerate(zip(*(a[rows].T for a in curve[1:4]), strict=True)):
        lines += panel.plot(x, effect, **{"marker": "o", **style}, ls="", ms=4, color=f"C{k}")
        panel.vlines(
            x, low, high, color=f"C{k}", alpha=0.4, linewidth=2, transform=lines[-1].get_transform()
        )
    return lines


def _log_scale_if_skewed(panel: Any, x: Array, masses: Array) -> None:
    """Use a logarithmic axis if a long tail would squeeze most rows into the axis's first fifth."""
    levels, positive = np.cumsum(masses), np.cumsum(masses * (x > 0))
    if x[0] >= 0 and positive[-1] and x[np.searchsorted(levels, 0.97 * levels[-1])] < x[-1] / 5:
        low = x[np.searchsorted(positive, 0.25 * positive[-1])]
        panel.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(max(low, x[-1] / 1e4))))


def _draw_density(panel: Any, x: Array, masses: Array, as_bars: bool) -> None:
    """Draw the density of the training rows along the bottom of the panel.

    `x` is in the axis's numeric units, so dates must already be converted.
    """
    style = {"color": _GREY, "zorder": 0, "transform": panel.get_xaxis_transform()}
    if as_bars:
        heights = masses / (masses.max() or 1) * _DENSITY_HEIGHT
        panel.vlines(x, 0, heights, linewidth=float(np.clip(100 / len(x), 1, 8)), **style)
        return
    scale = panel.xaxis.get_transform()
    places = scale.transform(x)
    edges = np.linspace(places[0], places[-1], _BINS + 1)
    borders = np.concatenate([places[:1], places[1:] / 2 + places[:-1] / 2, places[-1:]])
    # Each value's mass is spread halfway to its neighbours, but no further than one bin's width.
    reach = edges[1] - edges[0]
    ends = np.maximum(borders[:-1], places - reach), np.minimum(borders[1:], places + reach)
    levels = np.append(0, np.cumsum(masses)).repeat(2)[1:-1]
    heights = np.diff(np.interp(edges, np.ravel(ends, "F"), levels))
    heights = np.append(heights, 0) / (heights.max() or 1) * _DENSITY_HEIGHT
    panel.fill_between(
        scale.inverted().transform(edges), heights, step="post", linewidth=0, **style
    )


def _draw_gap(panel: Any, curve: Curve) -> None:
    """Draw the effect of a gap as a diamond, in a separate strip to the right of the values."""
    scale, middle = panel.xaxis.get_transform(), 1 - _GAP_WIDTH / 2
    low, high = scale.transform(np.array(panel.get_xlim()))
    ticks = [t for t in panel.get_xticks() if low <= scale.transform(np.array([t]))[0] <= high]
    panel.set_xticks(ticks)
    panel.set_xlim(
        scale.inverted().transform(np.array([low, low + (high - low) / (1 - _GAP_WIDTH)]))
    )
    _draw_points(
        panel, [middle], curve, slice(-1, None), marker="D", transform=panel.get_yaxis_transform()
    )
    panel.plot([1 - _GAP_WIDTH] * 2, [0, 1], ":", color="0.6", lw=0.8, transform=panel.transAxes)
    panel.text(middle, 0.02, "gap", ha="center", fontsize=8, transform=panel.transAxes)


def _is_discrete(view: ModelView, j: int, curve: Curve) -> bool:
    """Return whether column `j` holds categories or a flag, and so is drawn as points."""
    return bool(
        view.features.columns[j].labels is not None
        or np.count_nonzero(~np.isnan(curve.values)) <= 2
    )


def _draw_panel(panel: Any, view: ModelView, j: int, curve: Curve) -> list[Any]:
    """Draw the panel of column `j`, and return a line for each column of the linear predictor."""
    column, known = view.features.columns[j], ~np.isnan(curve.values)
    x, masses = (
        column.shown(curve.values[known]),
        None if curve.masses is None else curve.masses[known],
    )
    is_discrete = _is_discrete(view, j, curve)
    if is_discrete:
        lines = _draw_points(panel, x, curve, known)
    else:
        lines = []
        for k, (effect, low, high) in enumerate(
            zip(*(a[known].T for a in curve[1:4]), strict=True)
        ):
            lines += panel.plot(x, effect, color=f"C{k}")
            if np.isfinite(low).all():
                panel.fill_between(x, low, high, color=f"C{k}", alpha=0.2, linewidth=0)
        if x.dtype.kind != "M":
            panel.locator_params(axis="x", nbins=4, integer=bool((x % 1 == 0).all()))
            if masses is not None and len(x) > _BINS:
                _log_scale_if_skewed(panel, x, masses)
    places = np.asarray(panel.xaxis.convert_units(x), np.float64)
    if masses is not None and len(x):
        _draw_density(panel, places, masses, is_discrete or len(x) <= _BINS)
    if is_discrete and len(x):
        margin = 0.6 * ((places[-1] - places[0]) / max(len(x) - 1, 1) or max(abs(places[0]), 1))
        panel.set_xlim(places[0] - margin, places[-1] + margin)
        panel.set_xticks(places[:2])
    panel.axhline(0, color="0.8", linewidth=0.8, zorder=0)
    if not known.all():
        _draw_gap(panel, curve)
    label_column(panel.xaxis, view.features, j)
    return lines


def _usual_effects(curve: Curve) -> Array:
    """Return a curve's effects without the extremes that few rows have, and its usual size.

    The size keeps the axis from closing up if those few rows have the only effect.
    """
    if curve.masses is None:
        return curve.effect.ravel()
    order, shares = np.argsort(curve.effect, axis=0), curve.masses / (curve.masses.sum() or 1)
    below, above = np.cumsum(shares[order], axis=0), np.cumsum(shares[order][::-1], axis=0)[::-1]
    usual = np.take_along_axis(curve.effect, order, axis=0)[np.minimum(below, above) > _FEW_ROWS]
    size = np.sqrt(shares @ np.square(curve.effect)).max()
    return np.append(usual, np.clip([-size, size], curve.effect.min(), curve.effect.max()))


def _y_range(curves: list[Curve], are_whole: list[bool]) -> tuple[float, float]:
    """Return the vertical limits that all panels share.

    They cover the curves where the rows are, as much of the rest and of the bands as leaves those
    readable, and room for the density. The curves that `are_whole` are covered everywhere.
    """
    pairs = zip(curves, are_whole, strict=True)
    effects = np.concatenate(
        [[0], *(c.effect.ravel() if w else _usual_effects(c) for c, w in pairs)]
    )
    bands = np.concatenate([effects, *(np.ravel(curve[1:4]) for curve in curves)])
    reach = 0.3 * np.ptp(effects) or np.inf
    low = max(np.nanmin(bands), effects.min() - reach)
    high = min(np.nanmax(bands), effects.max() + reach)
    span = (high - low) or 1
    return low - 1.3 * _DENSITY_HEIGHT * span, high + 0.04 * span


@overload
def effects(
    model: Model, columns: str | int, *, ax: "Axes | None" = None, level: float = 0.95
) -> "Axes": ...
@overload
def effects(
    model: Model,
    columns: ColumnKey | Sequence[ColumnKey] | None = None,
    *,
    ax: "Axes | Sequence[Axes] | Array | None" = None,
    level: float = 0.95,
) -> "Axes | Array": ...
def effects(model: Model, columns: Any = None, *, ax: Any = None, level: float = 0.95) -> Any:
    """Draw each column's own curve in the column's units, all on one vertical scale.

    Each curve and its band are those of ``model.effect``. The density of the training rows is shown
    in grey, and a diamond marks the effect of a missing value. Interactions are left out;
    `interaction` draws those. The shared scale suits the values that most rows have, so a curve may
    leave its panel where rows are few. A column that is drawn alone is shown whole.

    Parameters
    ----------
    model : OrthogonalRegressor or OrthogonalClassifier
        A fitted model.
    columns : str, int, tuple or list of these, default=None
        The columns to draw, by name or position. A pair such as ``("time", "day")`` is a cycle of a
        date. The default is up to 24 columns that have a term of their own, the most important
        first.
    ax : matplotlib.axes.Axes or array of Axes, default=None
        The axes to draw on, one for each column. By default a new figure is created.
    level : float, default=0.95
        The probability level of the bands, between 0 and 1.

    Returns
    -------
    ax : matplotlib.axes.Axes or ndarray of Axes
        The axes of each column. The result is a single Axes if `columns` names one column without a
        list, or if `ax` is a single Axes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from orthofeat import OrthogonalRegressor, plot
    >>> model = OrthogonalRegressor().fit(*load_diabetes(return_X_y=True, as_frame=True))
    >>> plot.effects(model, "bmi").get_xlabel()
    'bmi'
    """
    view = view_of(model)
    features, is_single = view.features, view.features.index.is_key(columns)
    if columns is None:
        sizes = {term.columns: model.term_importances_.get(term.name, 0) for term in view.terms}
        drawable = [j for j in features.with_curves if (j,) in sizes] or features.with_curves
        chosen = sorted(drawable, key=lambda j: -sizes.get((j,), 0))[:_MOST_PANELS]
    else:
        chosen = [
            features.find_curve(key, "columns") for key in ([columns] if is_single else columns)
        ]
    if not chosen:
        raise ValueError("columns is empty; name at least one column.")
    curves = [view.curve(j, level) for j in chosen]
    counts = (len(features.columns[j].labels or "1") for j in chosen)
    axes = _make_panels([min(math.ceil(n / _LABELS_PER_PANEL), _PANELS_ACROSS) for n in counts], ax)
    y_range = _y_range(
        curves,
        [len(chosen) == 1 or _is_discrete(view, j, c) for j, c in zip(chosen, curves, strict=True)],
    )
    for panel, j, curve in zip(axes, chosen, curves, strict=True):
        lines = _draw_panel(panel, view, j, curve)
        panel.set_ylim(y_range)
        if ax is not None or panel.get_subplotspec().is_first_col():
            panel.set_ylabel(effect_label(model, view))
        else:
            panel.tick_params(labelleft=False)
        if 0 < len(view.classes) <= _LONGEST_LEGEND and panel is axes[0]:
            add_legend(panel, lines, view.classes, fontsize="small")
    return axes[0] if is_single or (ax is not None and not np.ndim(ax)) else axes
