"""A smooth CDF as a table of polynomial pieces, which the kernel evaluates without Python.

The pieces start at distances from the median that double, out to where the CDF is 0 and 1 in
float64. A piece that misses the CDF between its nodes is halved, so pieces crowd where the density
is singular or has a kink.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array

_DEGREE = 7
PIECE_TERMS = _DEGREE + 1
# The points of a piece at which the CDF is evaluated, as fractions of its width. They are
# Chebyshev-Lobatto points: the even ones are interpolated, and the odd ones check the result.
_POINTS = np.sin(np.pi / 4 * np.arange(2 * _DEGREE + 1) / _DEGREE) ** 2
# The error allowed at a CDF of u is _END_ERROR + _MIDDLE_ERROR * u * (1 - u). Polynomials are
# steepest at the ends, and these limits keep those of Legendre and Chebyshev within 1e-12 up to
# HIGHEST_TABULATED_DEGREE. Their slope at an end grows with the square of the degree.
_END_ERROR, _MIDDLE_ERROR = 5e-16, 3e-14
HIGHEST_TABULATED_DEGREE = 30
# A tail of at most this probability is left out of the table.
_NEGLIGIBLE = 2.0**-55
# The most pieces. More would not stay in cache, and would round a value's position among them.
_MOST_PIECES = 1500
# The most floats in a piece that is too narrow to be halved.
_NARROWEST = 1024
# Halving a piece of a smooth function cuts an error this small by far more than this factor. If it
# does so in neither half, the function's own values are noisy, and the table is given up early.
_SMALL_ERROR, _LEAST_GAIN = 1e-7, 4


class CdfTable(NamedTuple):
    """A CDF that is a polynomial between each two `edges`, and constant beyond them."""

    edges: Array
    # A row for each edge, with the coefficients of the piece that starts there, lowest power first.
    # A piece's variable runs from 0 to 1, and the last piece is a constant.
    pieces: Array

    def at(self, x: Array) -> Array:
        """Return the CDF at values within the edges."""
        piece = np.searchsorted(self.edges, x, side="right") - 1
        starts, stops = self.edges[piece], self.edges.take(piece + 1, mode="clip")
        variable = np.divide(x - starts, stops - starts, np.zeros(len(x)), where=stops > starts)
        return np.asarray(np.polynomial.polynomial.polyval(variable, self.pieces[piece].T, False))


def _outward(cdf: Callable[[Array], Array], start: float, step: float, end: float) -> Array | None:
    """Return points at doubling distances from `start`, until the CDF's tail is negligible.

    The points stop at `end`, the end of the support. The result is None if no float is far enough.
    """
    target, points = float(step > 0), np.empty(0)
    low, high = sorted([start, end])
    for first in range(0, 1024, 8):
        more = np.clip(start + step * 2.0 ** np.arange(first, first + 8), low, high)
        points = np.append(points, more)
        tails = np.abs(cdf(more) - target)
        if not (np.isfinite(more).all() and (tails <= 0.5).all()):
            return None
        if (tails <= _NEGLIGIBLE).any():
            return points[: first + (tails <= _NEGLIGIBLE).argmax() + 1]
    return None


def _fit_pieces(
    cdf: Callable[[Array], Array], lows: Array, highs: Array
) -> tuple[Array, Array, Array]:
    """Return each interval's coefficients, its largest error, and whether it is close enough."""
    x = lows[:, None] + (highs - lows)[:, None] * _POINTS
    x[:, -1] = highs
    u = cdf(x.ravel()).reshape(x.shape)
    # The variable is computed from the rounded points, as the kernel computes it.
    powers = ((x - x[:, :1]) / (highs - lows)[:, None])[..., None] ** np.arange(1, _DEGREE + 1)
    rises = u - u[:, :1]
    slopes = np.linalg.solve(powers[:, 2::2], rises[:, 2::2, None])
    errors = np.abs((powers @ slopes)[..., 0] - rises)
    is_close = (errors <= _END_ERROR + _MIDDLE_ERROR * u * (1 - u)).all(axis=1)
    return np.hstack([u[:, :1], slopes[..., 0]]), errors.max(axis=1), is_close


def tabulate_cdf(
    cdf: Callable[[Array], Array], quartiles: Array, support: tuple[float, float]
) -> CdfTable | None:
    """Return a small table that is within rounding of `cdf` everywhere, or None if none is."""
    with np.errstate(all="ignore"):
        below, median, above = quartiles.tolist()
        if not below < median < above:
            return None
        left = _outward(cdf, median, below - median, support[0])
        right = _outward(cdf, median, above - median, support[1])
        if left is None or right is None:
            return None
        edges = np.unique(np.concatenate([left, [median], right]))
        lows, highs, previous = edges[:-1], edges[1:], np.zeros(0)
        starts, pieces = [edges[-1:]], [np.eye(1, _DEGREE + 1)]
        while len(lows):
            is_narrow = highs - lows < _NARROWEST * np.spacing(np.maximum(-lows, highs))
            if is_narrow.any() or sum(map(len, starts)) + len(lows) > _MOST_PIECES:
                return None
            found, errors, is_close = _fit_pieces(cdf, lows, highs)
            if len(previous):
                is_stuck = ~is_close & ~(errors < np.tile(previous, 2) / _LEAST_GAIN)
                if (is_stuck.reshape(2, -1).all(axis=0) & (previous < _SMALL_ERROR)).any():
                    return None
            starts.append(lows[is_close])
            pieces.append(found[is_close])
            lows, highs, previous = lows[~is_close], highs[~is_close], errors[~is_close]
            middles = lows / 2 + highs / 2
            lows, highs = np.append(lows, middles), np.append(middles, highs)
    edges = np.concatenate(starts)
    return CdfTable(np.sort(edges), np.concatenate(pieces)[np.argsort(edges)])
