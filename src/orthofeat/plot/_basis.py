"""The plot of a column's basis functions, or of a family's polynomials."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from orthofeat._basis.families import (
    Family,
    is_bounded,
    resolve_family,
    weight_quantiles,
)
from orthofeat._basis.vander import orthovander
from orthofeat._core.annotations import ColumnKey
from orthofeat._core.arrays import Array, even_grid
from orthofeat._core.limits import check_degree
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._features.view import FeatureView
from orthofeat.plot._axes import add_legend, as_text, axis_label, get_axes, label_dates

if TYPE_CHECKING:
    from matplotlib.axes import Axes
_DEFAULT_CURVES = 6  # the number of polynomials that `basis` draws by default
_POINTS = 1001  # the number of evenly spaced points on each curve


def basis(
    features: OrthogonalFeatures | str | Family,
    column: ColumnKey = 0,
    *,
    degrees: int | Iterable[int] | None = None,
    limits: tuple[float, float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw a column's polynomial features against its own values, or a family's polynomials.

    Parameters
    ----------
    features : OrthogonalFeatures, str, Jacobi, Gegenbauer or GeneralizedLaguerre
        A fitted transformer, or a family such as "legendre" or ``Jacobi(1, 2)``.
    column : int or str, default=0
        The position or name of one of the transformer's numeric columns. It is ignored for a
        family.
    degrees : int or list of int, default=None
        The highest degree to draw, or a list of the degrees. The default is the first six.
    limits : pair of float, default=None
        The range of x. The default is the column's training range. For a family it is [-1, 1], or
        the middle 99% of the weight function if the domain is unbounded.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on, with a line for each degree.

    Examples
    --------
    >>> from orthofeat import OrthogonalFeatures, plot
    >>> features = OrthogonalFeatures(3).fit([[1], [10], [20], [100]])
    >>> len(plot.basis(features).lines)
    3
    >>> len(plot.basis("chebyshev", degrees=[2, 7]).lines)
    2
    """
    if limits is not None and not (len(limits) == 2 and -np.inf < limits[0] < limits[1] < np.inf):
        raise ValueError(f"limits must be two finite numbers in increasing order, got {limits}.")
    if isinstance(features, OrthogonalFeatures):
        view = FeatureView(features)
        j = view.index.find(column, "column")
        x, curves, names = _column_curves(view, j, degrees, limits)
        x, x_label = view.columns[j].shown(x), axis_label(view.names[j], view.columns[j].unit)
    else:
        x, curves, names = _family_curves(features, degrees, limits)
        x_label = "x"

    axes = get_axes(ax)
    lines = axes.plot(x, curves, linewidth=1.3, marker="o" if x[0] == x[-1] else None)
    for line, name in zip(lines, names, strict=True):
        line.set_label(as_text(name))
    axes.set_xlabel(x_label)
    label_dates(axes.xaxis, x)
    if len(lines) <= 10:  # with more lines the colours repeat, so a legend would be ambiguous
        add_legend(axes, lines, names, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return axes


def _degrees_to_draw(degrees: int | Iterable[int], lowest: int) -> list[int]:
    """Return the distinct degrees to draw. One integer means all from `lowest` up to it."""
    if isinstance(degrees, Iterable):
        listed = [check_degree(degree, "degrees") for degree in degrees]
    else:
        listed = list(range(lowest, check_degree(degrees, "degrees") + 1))
    if not listed:
        raise ValueError(f"degrees={degrees!r} leaves nothing to draw.")
    return list(dict.fromkeys(listed))


def _column_curves(
    view: FeatureView,
    j: int,
    degrees: int | Iterable[int] | None,
    limits: tuple[float, float] | None,
) -> tuple[Array, Array, list[str]]:
    """Return a grid of column `j`'s values, its polynomial features there, and their names."""
    outputs, x = view.own_polynomials(j), view.columns[j].grid(_POINTS)
    if not outputs or not len(x):
        raise ValueError(
            f"Column {view.names[j]!r} has no polynomials to draw. Choose a numeric column that "
            "has two or more distinct values and a degree of 1 or more."
        )
    wanted = (
        sorted(outputs)[:_DEFAULT_CURVES]
        if degrees is None
        else _degrees_to_draw(degrees, min(outputs))
    )
    if absent := [degree for degree in wanted if degree not in outputs]:
        raise ValueError(
            f"Column {view.names[j]!r} has no output of degree {absent[0]}; its degrees run from "
            f"{min(outputs)} to {max(outputs)}."
        )

    low, high = (x[0], x[-1]) if limits is None else limits
    x = even_grid(low, high, _POINTS)
    # The curves change fastest where the data are dense, which an even grid can miss.
    if (knots := view.columns[j].basis.quantile_knots()) is not None:
        x = np.union1d(x, knots[(knots >= low) & (knots <= high)])
    chosen = np.array([outputs[degree] for degree in wanted])
    blocks = view.matrix(view.table({j: x}), chosen).blocks()
    return x, np.vstack([block for _, block in blocks]), view.output_names(chosen)


def _family_curves(
    name: Any, degrees: int | Iterable[int] | None, limits: tuple[float, float] | None
) -> tuple[Array, Array, list[str]]:
    """Return a grid of x, the family's polynomials there, and their names."""
    family = resolve_family(name, also="a fitted OrthogonalFeatures, ")
    wanted = _degrees_to_draw(_DEFAULT_CURVES if degrees is None else degrees, 1)
    x = even_grid(*(limits or _domain(family)), _POINTS)
    return x, orthovander(x, max(wanted), family)[:, wanted], [f"P{k}" for k in wanted]


def _domain(family: Family) -> tuple[float, float]:
    """Return [-1, 1] for a bounded family, and otherwise the middle 99% of its weight function."""
    if is_bounded(family):
        return -1.0, 1.0
    low, high = weight_quantiles(family, np.array([0.005, 0.995]))
    return low, high
