"""Plots of the correlations between features, and of a column's basis functions."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from orthofeat._basis.families import (
    Family,
    is_bounded,
    resolve_family,
    weight_quantiles,
)
from orthofeat._basis.vander import orthovander
from orthofeat._core.annotations import ColumnKey, SparseMatrix, TableInMemory
from orthofeat._core.arrays import Array, even_grid
from orthofeat._core.limits import check_degree
from orthofeat._core.threads import row_slices
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._features.view import FeatureView
from orthofeat.plot._axes import add_legend, as_text, axis_label, get_axes, label_dates

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FEATURES = 5000  # the most features in a correlation matrix, whose memory is quadratic
_MOST_LABELS = 30  # the most tick labels that stay readable along an axis
_DEFAULT_CURVES = 6  # the number of polynomials that `basis` draws by default
_POINTS = 1001  # the number of evenly spaced points on each curve


def correlation(
    features: BaseEstimator | TableInMemory | SparseMatrix,
    X: TableInMemory | None = None,
    *,
    center: bool = True,
    colorbar: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the correlation matrix of features. Constant features are grey.

    Parameters
    ----------
    features : OrthogonalFeatures, array_like, sparse matrix or data frame
        A fitted transformer, which needs `X`, or a matrix of features that are already computed.
    X : array_like or data frame, default=None
        The rows to transform, if `features` is a transformer. Their features are never stored all
        at once.
    center : bool, default=True
        Whether to subtract each feature's mean. False draws uncentred cosines, which is the sense
        in which features with a divisor are orthogonal.
    colorbar : bool, default=True
        Whether to add a colour bar.
    ax : matplotlib.axes.Axes, default=None
        The axes to draw on. By default a new figure is created.

    Returns
    -------
    ax : matplotlib.axes.Axes
        The axes that were drawn on. The matrix is ``ax.images[-1].get_array()``.

    Examples
    --------
    >>> import numpy as np
    >>> from orthofeat import OrthogonalFeatures, plot
    >>> X = np.random.default_rng(0).lognormal(size=(1000, 1))
    >>> ax = plot.correlation(OrthogonalFeatures(10).fit(X), X)
    >>> ax.images[-1].get_array().shape
    (10, 10)
    """
    blocks: Iterable[Array]
    if isinstance(features, OrthogonalFeatures) and X is not None:
        names = features.get_feature_names_out().tolist()
        column_labels = _column_labels(FeatureView(features))
        blocks = (block for _, block in features.operator(X).blocks())
    elif X is not None or isinstance(features, BaseEstimator):
        raise TypeError("Pass a fitted OrthogonalFeatures and X, or a matrix of features alone.")
    else:
        F = check_array(features, accept_sparse="csr", input_name="features")
        labels = getattr(features, "column_names", getattr(features, "columns", None))
        names = [str(name) for name in (range(F.shape[1]) if labels is None else labels)]
        column_labels = names
        parts = (F[rows].astype(np.float64) for rows in row_slices(F.shape[0], 1024))
        blocks = (part.toarray() if sparse.issparse(part) else part for part in parts)
    if not 0 < len(names) <= _MOST_FEATURES:
        raise ValueError(
            f"Can draw 1 to {_MOST_FEATURES} features, but got {len(names)}. Choose some, for "
            "instance with OrthogonalFeatures.select."
        )
    matrix = _cosines(blocks, len(names), center)

    axes = get_axes(ax)
    image = axes.imshow(matrix, vmin=-1, vmax=1, cmap="RdBu_r")
    image.set_cmap(image.get_cmap().with_extremes(bad="0.8"))
    if colorbar:
        axes.figure.colorbar(image, ax=axes, label="correlation" if center else "cosine")
    _label_features(axes, names if len(names) <= _MOST_LABELS else column_labels)
    return axes


def _cosines(blocks: Iterable[Array], size: int, center: bool) -> Array:
    """Return the cosines between `size` features, which arrive in blocks of rows.

    With `center`, the cosines are correlations. A feature whose norm is zero gets NaN.
    """
    gram, sums, count = np.zeros((size, size)), np.zeros(size), 0
    origin, scale = np.zeros(size), np.full(size, np.finfo(np.float64).tiny)
    for block in blocks:
        # Shifting by the first row avoids cancellation in the centring. Scaling by the largest
        # magnitude so far keeps the squares from overflowing or underflowing.
        if center and not count:
            origin = block[0] / 2
        block = block / 2 - origin
        before, scale = scale, np.maximum(scale, np.abs(block).max(axis=0))
        block /= scale
        ratio = before / scale
        gram *= np.outer(ratio, ratio)
        gram += block.T @ block
        sums = sums * ratio + block.sum(axis=0)
        count += len(block)
    if center:
        gram -= np.outer(sums, sums / count)
    norms = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), np.nan))
    matrix: Array = np.clip(gram / np.outer(norms, norms), -1, 1)
    return matrix


def _column_labels(view: FeatureView) -> list[str]:
    """Return a label for each output: its column's name, "interactions", or "" for the bias."""
    return [
        "interactions" if len(columns) > 1 else "".join(view.names[j] for j in columns)
        for columns in view.factors()
    ]


def _label_features(ax: "Axes", labels: Sequence[str]) -> None:
    """Label the middle of each run of equal labels, where there is room."""
    ticks: list[float] = []
    texts, start = [], 0
    for label, run in groupby(labels):
        length = len(list(run))
        middle, start = start + (length - 1) / 2, start + length
        if label and (not ticks or middle - ticks[-1] >= len(labels) / _MOST_LABELS):
            ticks.append(middle)
            texts.append(as_text(label))
    ax.set_xticks(ticks, texts, rotation=90, fontsize="small")
    ax.set_yticks(ticks, texts, fontsize="small")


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
            "has values and a degree of 1 or more."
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
    if (knots := view.columns[j].basis.landmarks()) is not None:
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
