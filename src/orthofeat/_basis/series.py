"""Polynomials on [-1, 1] as cosine series in the angle arccos(t), and two local forms of those.

A series of degree k is smooth on the scale of pi / k, so near any angle a few numbers give it
to rounding error, whatever k is:

- as **pieces**, short polynomials between evenly spaced angles. They are quick to evaluate.
- as values at evenly spaced **nodes**, blended by a window. They are few, so that the products
  of two columns fit on a grid. This is the non-uniform Fourier transform's spreading.
"""

import math
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial

import numpy as np

from orthofeat._basis.families import Family, is_bounded, recurrence
from orthofeat._core.arrays import Array, serial_product
from orthofeat._kernels import WINDOW_PIECES, WINDOW_TAPS, WINDOW_TERMS, WINDOW_WIDTH, Constants

# The Chebyshev coefficients take memory as the square of the degree.
MOST_DEGREE = 2048
# A cosine series has errors in proportion to its largest value. Refuse polynomials that are
# this much larger at the ends than in the middle, as those of Jacobi(9, 9) soon are.
_MOST_GROWTH = 1e5

# With 3 pieces to a degree, 12 terms leave an error of 2 (pi / 12)^12 / 12!, or 4e-16.
PIECE_TERMS = 12
_PIECES_PER_DEGREE = 3
# With 2.5 nodes to a degree, 13 taps leave one of about exp(-13 pi sqrt(1 - 1 / 2.5)), or 2e-14.
_NODES_PER_DEGREE = 2.5
_WINDOW_ERROR = 1e-13
_BETA = np.pi * np.sqrt((WINDOW_TAPS * (1 - 0.5 / _NODES_PER_DEGREE)) ** 2 - 0.8)


def _fit_powers(function: Callable[[Array], Array], terms: int, middle: float = 0.0) -> Array:
    """Coefficients, lowest power first, of what interpolates `function` within 1/2 of `middle`."""
    points = np.cos(np.pi * (np.arange(terms) + 0.5) / terms) + 2 * middle
    powers = np.arange(terms)
    fitted = np.linalg.solve(points[:, None] ** powers, function(points[:, None] / 2))
    return np.asarray(fitted * 2.0 ** powers[:, None])


def _kaiser_bessel(distance: Array) -> Array:
    values: Array = np.i0(_BETA * np.sqrt(1 - (2 * distance / WINDOW_TAPS) ** 2)) / np.i0(_BETA)
    return values


def _kaiser_bessel_transform(frequency: Array) -> Array:
    root = np.sqrt(_BETA**2 - (frequency * WINDOW_TAPS / 2) ** 2)
    values: Array = WINDOW_TAPS * np.sinh(root) / root / np.i0(_BETA)
    return values


@cache
def window_table() -> Constants:
    """As the kernel's step `windows` reads it. Node k is centred on position k - 5.5."""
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
    """The product of two taps of one window, as a polynomial in the position past its node.

    The axes are the power and the two taps.
    """

    def products(part: Array) -> Array:
        taps = _kaiser_bessel(part + WINDOW_TAPS / 2 - 1 - np.arange(WINDOW_TAPS))
        return (taps[:, :, None] * taps[:, None]).reshape(len(part), -1)

    return _fit_powers(products, 16, middle=0.5).reshape(-1, WINDOW_TAPS, WINDOW_TAPS)


def _tap_values(middles: Array, part: Array) -> Array:
    return _kaiser_bessel(middles + part / WINDOW_PIECES)


class CosineSeries:
    """The polynomials of a recurrence, of degree 0 and up. Weights have a column for each sum."""

    def __init__(self, table: Array) -> None:
        self.degree = degree = len(table)
        self.coefficients = _chebyshev_coefficients(table)  # a row for each polynomial
        self.n_pieces = _PIECES_PER_DEGREE * _smooth_number(degree + 1)
        self.n_spans = 4 * math.ceil(_NODES_PER_DEGREE * degree / 4)  # between nodes, over pi

    @cached_property
    def growth(self) -> float:
        """The most that a polynomial's largest value can be over its size in the middle."""
        angles = np.outer(np.arange(self.degree + 1), np.linspace(1.2, 1.9, 7))
        with np.errstate(all="ignore"):
            middle = np.abs(self.coefficients @ np.cos(angles)).max(axis=1)
            return float((np.abs(self.coefficients).sum(axis=1) / middle).max())

    @property
    def window_error(self) -> float:
        """Of `at_nodes` once blended, relative to the polynomials' size in the middle."""
        return max(_WINDOW_ERROR, 1e-15 * self.growth)

    @cached_property
    def _waves(self) -> Array:
        """exp(i k d) as a polynomial in d, in units of a piece: a row for each power."""
        frequencies = np.arange(self.degree + 1) * (np.pi / self.n_pieces)
        return _fit_powers(lambda d: np.exp(1j * d * frequencies), PIECE_TERMS)

    def to_pieces(self, weights: Array) -> Array:
        """Axes: the sum, the piece around angle pi k / n_pieces, and the power."""
        spectra = serial_product(self.coefficients.T, weights).T[:, None] * self._waves
        spectra[..., 1:] /= 2  # the transform counts each but the first twice
        values = np.fft.irfft(spectra, 2 * self.n_pieces, norm="forward")
        return values[..., : self.n_pieces + 1].transpose(0, 2, 1)

    def from_pieces(self, sums: Array) -> Array:
        """The transpose of `to_pieces`."""
        spectra = np.fft.rfft(sums.transpose(0, 2, 1), 2 * self.n_pieces)[..., : self.degree + 1]
        return serial_product(self.coefficients, (spectra.conj() * self._waves).real.sum(axis=1).T)

    @property
    def n_nodes(self) -> int:
        return self.n_spans + WINDOW_WIDTH

    @cached_property
    def at_nodes(self) -> Array:
        """What the window blends into each polynomial: a row for each node."""
        k = np.arange(self.degree + 1)
        # Twice a node's position is whole, so its angles are reduced exactly.
        turns = np.outer(2 * np.arange(self.n_nodes) + 2 - WINDOW_TAPS, k) % (4 * self.n_spans)
        cosines = np.cos(np.arange(4 * self.n_spans) * (np.pi / 2 / self.n_spans))[turns]
        cosines /= _kaiser_bessel_transform(k * (np.pi / self.n_spans))
        values: Array = cosines @ self.coefficients.T
        return values


def _smooth_number(least: int) -> int:
    """One of 4, 5, 6 or 8 times a power of two, for which transforms are quick."""
    unit = 1 << max(least.bit_length() - 3, 0)
    return next(factor * unit for factor in (4, 5, 6, 8) if factor * unit >= least)


def _chebyshev_coefficients(table: Array) -> Array:
    """The recurrence itself, where t T[0] = T[1] and t T[m] = (T[m - 1] + T[m + 1]) / 2."""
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
    """None where the recurrence must serve."""
    if not is_bounded(family) or not 0 < degree <= MOST_DEGREE:
        return None
    series = CosineSeries(recurrence(family, degree, normalize))
    return series if series.growth < _MOST_GROWTH else None
