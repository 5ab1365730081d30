"""The plot of the correlations between features."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array

from orthofeat._core.annotations import SparseMatrix, TableInMemory
from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices
from orthofeat._features.transformer import OrthogonalFeatures
from orthofeat._features.view import FeatureView
from orthofeat.plot._axes import as_text, get_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_MOST_FEATURES = 5000  # the most features in a correlation matrix, whose memory is quadratic
_MOST_LABELS = 30  # the most tick labels that stay readable along an axis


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
