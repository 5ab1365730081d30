"""Smooth functions on [0, 1], tabulated so that one kernel step evaluates any of them.

Inverse CDFs are singular at 0 and 1, so the table's pieces shrink towards both ends. Each octave
of the distance from the nearer end has sixteen pieces, with a polynomial of degree 7 on each.
That is accurate to about 1e-14 for powers and logarithms of the distance.
"""

from collections.abc import Callable

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._kernels import Constants, Curve

# scikit-learn clips probabilities this far from 0 and 1 for normal output, which gives
# +-5.199337583.
TAIL_PROBABILITY = 1e-7 - float(np.spacing(1.0))

# Shifting a float64's bits right by this much gives the number of its piece. That keeps the
# exponent and four bits of the mantissa, hence sixteen pieces per octave.
_PIECE_SHIFT = 48
_POWERS = np.arange(1, 8)
_NODES = np.sin(np.pi / 2 * _POWERS / 7) ** 2  # Chebyshev-Lobatto nodes on (0, 1]
# If a function has finite values at 0 and 1, its first piece starts at this distance from them.
_SMALLEST_DISTANCE = 2.0**-54 * 31 / 32

# One half of a function on [0, 1], as a function of the distance from the nearer end.
Side = Callable[[Array], Array]


def piece_edges(floor: float) -> Array:
    """Return the edges of the pieces, as distances from either end of [0, 1].

    The first piece contains the distance `floor`, and the last one contains 0.5.
    """
    first, last = np.array([floor, 0.5]).view(np.int64) >> _PIECE_SHIFT
    return (np.arange(first, last + 2, dtype=np.int64) << _PIECE_SHIFT).view(np.float64)


def tabulate(lower: Side, upper: Side, ends: tuple[float, float] | None = None) -> Curve:
    """Tabulate f, given as ``lower(v) = f(v)`` and ``upper(v) = f(1 - v)`` for small v.

    `ends` are the values of f at 0 and 1. If `ends` is None, f is held constant within
    `TAIL_PROBABILITY` of either end.
    """
    floor = TAIL_PROBABILITY if ends is None else _SMALLEST_DISTANCE
    edges = piece_edges(floor)
    starts, widths = edges[:-1, None], np.diff(edges)[:, None]

    sides = []
    for index, side in enumerate((lower, upper)):
        with np.errstate(under="ignore"):
            at_start = side(starts)
            rises = side(starts + widths * _NODES) - at_start
            slopes = np.linalg.solve(_NODES[:, None] ** _POWERS, rises.T).T / widths**_POWERS
        pieces = np.hstack([at_start, slopes])
        if ends is not None:
            pieces[0] = 0
            pieces[0, 0] = ends[index]
        sides.append(pieces)
    table = np.ascontiguousarray(np.vstack([sides[1][::-1], sides[0]]))
    if not np.isfinite(table).all():
        raise ValueError("The family's weight is too extreme to invert; use milder parameters.")
    return Curve(Constants(table), floor)
