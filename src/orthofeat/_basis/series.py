"""Polynomials on [-1, 1] as cosine series in arccos(t), and two local forms of such a series.

A series of degree k is smooth on the scale of pi / k. So near any angle, a few numbers determine
it to rounding error, whatever k is. The two local forms are:

- **Pieces**: polynomials of low degree between evenly spaced angles. They are fast to evaluate.
- **Nodes**: values at evenly spaced angles, interpolated by a Kaiser-Bessel window. There are few
  nodes, so the products of two columns fit on a grid. This is the spreading step of the
  non-uniform Fourier transform. A **tap** is the window's weight on one node.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial

import numpy as np

from orthofeat._basis.families import Family, is_bounded, recurrence
from orthofeat._core.arrays import Array, serial_product
from orthofeat._kernels import WINDOW_PIECES, WINDOW_TAPS, WINDOW_TERMS, WINDOW_WIDTH, Constants

# The highest degree for which a cosine series is built. Its table of Chebyshev coefficients takes
# memory quadratic in the degree.
MOST_DEGREE = 2048
# The largest `CosineSeries.growth` that is accepted. The errors of a cosine series scale with its
# largest value, so it is inaccurate for polynomials that are far larger at the ends than in the
# middle, as those of Jacobi(9, 9) soon are.
_MAX_GROWTH = 1e5

# The number of coefficients of each piece. More pieces would need fewer coefficients, but a larger
# table. With 3 pieces per degree, 12 leave an error of 2 (pi / 12)^12 / 12!, or 4e-16.
PIECE_TERMS = 12
_PIECES_PER_DEGREE = 3
# More nodes are more accurate, but make larger grids. With 2.5 nodes per degree, a window of 13
# taps leaves an error of about exp(-13 pi sqrt(1 - 1 / 2.5)), or 2e-14.
_NODES_PER_DEGREE = 2.5
# The smallest relative error that `CosineSeries.window_error` reports.
_WINDOW_ERROR = 1e-13
# The shape parameter of the Kaiser-Bessel window.
_BETA = np.pi * np.sqrt((WINDOW_TAPS * (1 - 0.5 / _NODES_PER_DEGREE)) ** 2 - 0.8)


def _fit_powers(function: Callable[[Array], Array], terms: int, middle: float = 0.0) -> Array:
    """Return the coefficients of the polynomial that interpolates `function` near `middle`.

    The polynomial has `terms` coefficients, lowest power first, and interpolates at Chebyshev
    points within 1/2 of `middle`. Each column that `function` returns gets a column of
    coefficients.
    """
    points = np.cos(np.pi * (np.arange(terms) + 0.5) / terms) + 2 * middle
    powers = np.arange(terms)
    fitted = np.linalg.solve(points[:, None] ** powers, function(points[:, None] / 2))
    return np.asarray(fitted * 2.0 ** powers[:, None])


def _kaiser_bessel(distance: Array) -> Array:
    """Return the Kaiser-Bessel window at `distance` from its centre, in node spacings."""
    values: Array = np.i0(_BETA * np.sqrt(1 - (2 * distance / WINDOW_TAPS) ** 2)) / np.i0(_BETA)
    return values


def _kaiser_bessel_transform(frequency: Array) -> Array:
    """Return the window's Fourier transform at `frequency`, in radians per node spacing."""
    root = np.sqrt(_BETA**2 - (frequency * WINDOW_TAPS / 2) ** 2)
    values: Array = WINDOW_TAPS * np.sinh(root) / root / np.i0(_BETA)
    return values


@cache
def window_table() -> Constants:
    """Return the window's taps as piecewise polynomials, for the kernel's step `windows`.

    Node k is centred on position k - 5.5.
    """
    table = np.zeros((4, WINDOW_PIECES, WINDOW_TERMS, WINDOW_WIDTH))
    to_taps = WINDOW_TAPS / 2 - 1 - np.arange(WINDOW_TAPS)
    for piece in range(WINDOW_PIECES):
        middles = (piece + 0.5) / WINDOW_PIECES + to_taps
        powers = _fit_powers(partial(_tap_values, middles), WINDOW_TERMS)
        for shift in range(4):
            table[shift, piece, :, shift : shift + WINDOW_TAPS] = powers[::-1]
    return Constants(table.reshape(-1, WINDOW_WIDTH))


@cache
def tap_products() -> Array:
    """Return the product of each pair of taps, as a polynomial in the position's fractional part.

    The axes of the result are the power, the first tap and the second tap.
    """

    def products(offset: Array) -> Array:
        taps = _kaiser_bessel(offset + WINDOW_TAPS / 2 - 1 - np.arange(WINDOW_TAPS))
        return (taps[:, :, None] * taps[:, None]).reshape(len(offset), -1)

    return _fit_powers(products, 16, middle=0.5).reshape(-1, WINDOW_TAPS, WINDOW_TAPS)


def _tap_values(middles: Array, offset: Array) -> Array:
    """Return the taps at `offset` from the middle of a piece of the window, in piece widths."""
    return _kaiser_bessel(middles + offset / WINDOW_PIECES)


class CosineSeries:
    """The polynomials of a recurrence table, from degree 0 upwards, as cosine series.

    Row k of `coefficients` holds the Chebyshev coefficients of polynomial k. The angles from 0 to
    pi are divided into `n_pieces` intervals for pieces, and into `n_spans` intervals for nodes.
    """

    def __init__(self, table: Array) -> None:
        self.degree = degree = len(table)
        self.coefficients = _chebyshev_coefficients(table)
        self.n_pieces = _PIECES_PER_DEGREE * _fast_fft_length(degree + 1)
        self.n_spans = 4 * math.ceil(_NODES_PER_DEGREE * degree / 4)

    @cached_property
    def growth(self) -> float:
        """A bound on the ratio of any polynomial's largest value to its magnitude near t = 0."""
        angles = np.outer(np.arange(self.degree + 1), np.linspace(1.2, 1.9, 7))
        with np.errstate(all="ignore"):
            middle = np.abs(self.coefficients @ np.cos(angles)).max(axis=1)
            return float((np.abs(self.coefficients).sum(axis=1) / middle).max())

    @property
    def window_error(self) -> float:
        """The error of interpolating `at_nodes`, relative to the polynomials' size near t = 0."""
        return max(_WINDOW_ERROR, 1e-15 * self.growth)

    @cached_property
    def _exponentials(self) -> Array:
        """The polynomial in d that approximates exp(i k d), where d is in piece widths.

        The array has a row for each power of d, and a column for each frequency k.
        """
        frequencies = np.arange(self.degree + 1) * (np.pi / self.n_pieces)
        return _fit_powers(lambda d: np.exp(1j * d * frequencies), PIECE_TERMS)

    def to_pieces(self, weights: Array) -> Array:
        """Convert linear combinations of the polynomials to piecewise polynomials in the angle.

        `weights` has a row for each degree and a column for each combination. The axes of the
        result are the combination, the piece and the power. Piece k is centred on the angle
        ``pi k / n_pieces``.
        """
        spectra = serial_product(self.coefficients.T, weights).T[:, None] * self._exponentials
        spectra[..., 1:] /= 2  # irfft counts every frequency except 0 twice
        values = np.fft.irfft(spectra, 2 * self.n_pieces, norm="forward")
        return values[..., : self.n_pieces + 1].transpose(0, 2, 1)

    def from_pieces(self, sums: Array) -> Array:
        """Apply the transpose of the linear map `to_pieces` to `sums`."""
        spectra = np.fft.rfft(sums.transpose(0, 2, 1), 2 * self.n_pieces)[..., : self.degree + 1]
        return serial_product(
            self.coefficients, (spectra.conj() * self._exponentials).real.sum(axis=1).T
        )

    @property
    def n_nodes(self) -> int:
        return self.n_spans + WINDOW_WIDTH

    @cached_property
    def at_nodes(self) -> Array:
        """The node values from which the window interpolates each polynomial.

        The array has a row for each node and a column for each polynomial.
        """
        k = np.arange(self.degree + 1)
        # Twice a node's position is an integer, so the angles are reduced modulo 2 pi exactly.
        turns = np.outer(2 * np.arange(self.n_nodes) + 2 - WINDOW_TAPS, k) % (4 * self.n_spans)
        cosines = np.cos(np.arange(4 * self.n_spans) * (np.pi / 2 / self.n_spans))[turns]
        cosines /= _kaiser_bessel_transform(k * (np.pi / self.n_spans))
        values: Array = cosines @ self.coefficients.T
        return values


def _fast_fft_length(least: int) -> int:
    """Return a fast FFT length of at least `least`: 4, 5, 6 or 8 times a power of two."""
    unit = 1 << max(least.bit_length() - 3, 0)
    return next(factor * unit for factor in (4, 5, 6, 8) if factor * unit >= least)


def _chebyshev_coefficients(table: Array) -> Array:
    """Return the Chebyshev coefficients of a recurrence's polynomials, with a row for each.

    The recurrence is run on the coefficients, using ``t T[0] = T[1]`` and
    ``t T[m] = (T[m - 1] + T[m + 1]) / 2``.
    """
    size = len(table) + 1
    rows = np.zeros((size, size))
    rows[0, 0] = 1
    with np.errstate(all="ignore"):
        for k, (a, b, c) in enumerate(table.tolist()):
            last, new = rows[k, : k + 1], rows[k + 1, : k + 2]
            new[1:] = a / 2 * last
            new[1] *= 2
            new[:k] += a / 2 * last[1:]
            new[:-1] += b * last - c * rows[k - 1, : k + 1] if k else b * last
    return rows


@lru_cache(8)
def cosine_series(family: Family, degree: int, normalize: bool) -> CosineSeries | None:
    """Return the family's cosine series up to `degree`, or None if the recurrence must be used.

    There is no series for an unbounded family, for degree 0, above `MOST_DEGREE`, or for
    polynomials that are too much larger at the ends than in the middle.
    """
    if not is_bounded(family) or not 0 < degree <= MOST_DEGREE:
        return None
    series = CosineSeries(recurrence(family, degree, normalize))
    return series if series.growth < _MAX_GROWTH else None
