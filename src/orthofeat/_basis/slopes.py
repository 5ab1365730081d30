"""The derivatives of the kernel's tables, as tables of the same kinds."""

import numpy as np

from orthofeat._basis.curves import TAIL_PROBABILITY, piece_edges
from orthofeat._core.arrays import Array
from orthofeat._kernels import Constants, Curve, Piecewise

_LARGEST = float(np.finfo(np.float64).max)


def slope_table(knots: Array, values: Array) -> tuple[Array, Array]:
    """Return the knots and values of the slope of a function that is linear between `knots`.

    `values` has a row for each knot. At a knot the slope is the one to its right, and at the last
    knot the one to its left. It is 0 beyond the knots, and a jump adds nothing to it.
    """
    starts = np.flatnonzero(np.nextafter(knots[:-1], _LARGEST) < knots[1:])
    if not len(starts):
        return knots[:1], np.zeros_like(values[:1])
    lows, highs = knots[starts], knots[starts + 1]
    with np.errstate(over="ignore", under="ignore"):
        widths = np.maximum(highs / 2 - lows / 2, np.spacing(0))
        slopes = ((values[starts + 1] / 2 - values[starts] / 2).T / widths).T
    # A stretch lasts until the float before the next begins, and the last one includes its end.
    ends = np.append(np.nextafter(lows[1:], -_LARGEST), highs[-1])
    outer = np.nextafter([lows[0], ends[-1]], [-_LARGEST, _LARGEST])
    zeros, doubled = (
        np.zeros_like(values[:1]),
        slopes.clip(-_LARGEST / 4, _LARGEST / 4).repeat(2, 0),
    )
    return (
        np.r_[outer[0], np.column_stack([lows, ends]).ravel(), outer[1]],
        np.concatenate([zeros, doubled, zeros]),
    )


def slope_function(knots: Array, values: Array) -> Piecewise:
    """Return the result of `slope_table` as a function for the kernel."""
    return Piecewise(*slope_table(knots, values))


def slope_pieces(edges: Array, pieces: Array) -> Constants:
    """Return the pieces of the derivative of a `CdfTable`, whose last is the slope at its end."""
    slopes = np.zeros_like(pieces)
    slopes[:-1, :-1] = pieces[:-1, 1:] * np.arange(1, pieces.shape[1]) / np.diff(edges)[:, None]
    slopes[-1, 0] = slopes[-2].sum()
    return Constants(slopes)


def slope_curve(curve: Curve) -> Curve:
    """Return the derivative of a curve, held constant within `TAIL_PROBABILITY` of either end.

    Nearer to an end, the rises of a piece are lost in the rounding of its values.
    """
    pieces = np.frombuffer(curve.pieces.to_bytes()).reshape(curve.pieces.rows, -1)
    count = len(piece_edges(TAIL_PROBABILITY)) - 1
    kept = np.vstack([-pieces[:count], pieces[-count:]])
    slopes = np.zeros_like(kept)
    slopes[:, :-1] = kept[:, 1:] * np.arange(1, kept.shape[1])
    return Curve(Constants(slopes), TAIL_PROBABILITY)


def slope_recurrence(table: Array) -> Array:
    """Return the recurrence of the derivatives of a classical family, given that of the family.

    Both are in the form of `families.recurrence`. The derivatives of a classical family are again
    orthogonal, and of no other family. Their recurrence follows from the sums of their roots and of
    the roots' squares, which in turn follow from those of the family's.
    """
    a, b, c = table.T
    centres, couplings = -b / a, np.append(0, c[1:] / a[1:] / a[:-1])  # of the monic polynomials
    squares, n = centres**2 + 2 * couplings, np.arange(1.0, len(a))
    means, mean_squares = np.cumsum([centres, squares], axis=1) / np.arange(1, len(a) + 1)
    new_centres = (n * centres[1:] + means[:-1]) / (n + 1)
    new_squares = ((n - 1) * squares[1:] + 2 * mean_squares[:-1]) / (n + 1) + np.diff(means**2)
    ratios = a * np.append(1, (n + 1) / n)  # of consecutive leading coefficients
    slopes = np.zeros_like(table)
    slopes[0, 1] = a[0]
    slopes[1:, 0], slopes[1:, 1] = ratios[1:], -ratios[1:] * new_centres
    slopes[2:, 2] = (ratios[1:] * ratios[:-1] * (new_squares - new_centres**2) / 2)[1:]
    return slopes
