"""Families of orthogonal polynomials, each defined by a recurrence and a weight function."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar, TypeAlias

import numpy as np

from orthofeat._basis.curves import tabulate
from orthofeat._core.arrays import Array
from orthofeat._core.program import ProgramBuilder
from orthofeat._core.public import public
from orthofeat._kernels import Curve

Coefficients: TypeAlias = tuple[Array | float, Array | float, Array | float]


class Family(ABC):
    """A family of orthogonal polynomials.

    The polynomials obey ``p[0] = 1`` and ``p[k+1] = (a[k] x + b[k]) p[k] - c[k] p[k-1]``.
    """

    # This is true if the support of the weight function is [-1, 1].
    _bounded: ClassVar[bool] = True

    @abstractmethod
    def _coefficients(self, k: Array) -> Coefficients:
        """Return the recurrence's a, b and c for k = 0, 1, ..., as in ``scipy.special``."""

    @abstractmethod
    def _inverse_cdf(self) -> Curve:
        """Return the tabulated inverse CDF of the weight function, scaled to a probability."""


def _check_above(family: Family, name: str, bound: float) -> None:
    """Check that the family's parameter `name` is finite and above `bound`, and make it a float."""
    value = getattr(family, name)
    subject = f"{type(family).__name__}'s {name}"
    if not isinstance(value, Real):
        raise TypeError(f"{subject} must be a real number, got {value!r}.")
    if not bound < float(value) < math.inf:
        raise ValueError(f"{subject} must be finite and greater than {bound}, got {value}.")
    object.__setattr__(family, name, float(value))


def _beta_inverse_cdf(alpha: float, beta: float) -> Curve:
    """Return the inverse CDF of the weight function (1 - x)^alpha (1 + x)^beta on [-1, 1]."""
    from scipy import special

    return tabulate(
        lambda v: 2 * special.betaincinv(beta + 1, alpha + 1, v) - 1,
        lambda v: 1 - 2 * special.betaincinv(alpha + 1, beta + 1, v),
        ends=(-1.0, 1.0),
    )


@public
@dataclass(frozen=True)
class Jacobi(Family):
    """Jacobi polynomials, orthogonal for (1 - x)^alpha (1 + x)^beta on [-1, 1].

    Parameters
    ----------
    alpha : float
        The exponent of ``1 - x`` in the weight function. It must be greater than -1.
    beta : float
        The exponent of ``1 + x`` in the weight function. It must be greater than -1.

    Examples
    --------
    >>> from orthofeat import Jacobi, orthovander
    >>> orthovander([1.0], 3, Jacobi(1, 2)).round(12)
    array([[1., 2., 3., 4.]])
    """

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        _check_above(self, "alpha", -1)
        _check_above(self, "beta", -1)

    def _coefficients(self, k: Array) -> Coefficients:
        alpha, beta = self.alpha, self.beta
        # The general formulas are 0 / 0 at k = 0 if alpha + beta is 0 or -1.
        k = k[1:]
        total = (alpha + 1) + (beta + 1)
        s = 2 * (k - 1) + total
        denominator = 2 * (k + 1) * (k - 1 + total)
        a = (s + 1) * (s + 2) / denominator
        b = (s + 1) * (alpha - beta) * (alpha + beta) / (denominator * s)
        c = 2 * (k + alpha) * (k + beta) * (s + 2) / (denominator * s)
        return np.append(total / 2, a), np.append((alpha - beta) / 2, b), np.append(0.0, c)

    def _inverse_cdf(self) -> Curve:
        return _beta_inverse_cdf(self.alpha, self.beta)


@public
@dataclass(frozen=True)
class Gegenbauer(Family):
    """Gegenbauer polynomials, orthogonal for (1 - x^2)^(alpha - 1/2) on [-1, 1].

    Parameters
    ----------
    alpha : float
        The parameter of the weight function, in which ``1 - x^2`` has the exponent ``alpha - 1/2``.
        It must be greater than -1/2, and not 0.

    Examples
    --------
    >>> from orthofeat import Gegenbauer, orthovander
    >>> orthovander([0.5], 2, Gegenbauer(2))
    array([[1., 2., 1.]])
    """

    alpha: float

    def __post_init__(self) -> None:
        _check_above(self, "alpha", -0.5)
        if self.alpha == 0:
            raise ValueError(
                "Gegenbauer's alpha must not be 0, where its polynomials vanish. "
                "Use family='chebyshev', which has the same weight."
            )

    def _coefficients(self, k: Array) -> Coefficients:
        return 2 * (k + self.alpha) / (k + 1), 0.0, (k - 1 + 2 * self.alpha) / (k + 1)

    def _inverse_cdf(self) -> Curve:
        return _beta_inverse_cdf(self.alpha - 0.5, self.alpha - 0.5)


@public
@dataclass(frozen=True)
class GeneralizedLaguerre(Family):
    """Generalised Laguerre polynomials, orthogonal for x^alpha exp(-x) on x > 0.

    Parameters
    ----------
    alpha : float
        The exponent of ``x`` in the weight function. It must be greater than -1.

    Examples
    --------
    >>> from orthofeat import GeneralizedLaguerre, orthovander
    >>> orthovander([0.0], 2, GeneralizedLaguerre(1))
    array([[1., 2., 3.]])
    """

    alpha: float
    _bounded: ClassVar[bool] = False

    def __post_init__(self) -> None:
        _check_above(self, "alpha", -1)

    def _coefficients(self, k: Array) -> Coefficients:
        return -1 / (k + 1), (2 * k + 1 + self.alpha) / (k + 1), (k + self.alpha) / (k + 1)

    def _inverse_cdf(self) -> Curve:
        from scipy import special

        return tabulate(
            lambda v: special.gammaincinv(self.alpha + 1, v),
            lambda v: special.gammainccinv(self.alpha + 1, v),
        )


class _Legendre(Family):
    """Legendre polynomials, orthogonal for the uniform weight on [-1, 1]."""

    def _coefficients(self, k: Array) -> Coefficients:
        a = (2 * k + 1) / (k + 1)
        return a, 0.0, a - 1  # a - c is exactly 1, and so is P(1)

    def _inverse_cdf(self) -> Curve:
        return _beta_inverse_cdf(0, 0)


class _Chebyshev(Family):
    """Chebyshev polynomials of the first kind, orthogonal for (1 - x^2)^(-1/2) on [-1, 1]."""

    def _coefficients(self, k: Array) -> Coefficients:
        return np.where(k == 0, 1.0, 2.0), 0.0, 1.0

    def _inverse_cdf(self) -> Curve:
        return tabulate(lambda v: -np.cos(np.pi * v), lambda v: np.cos(np.pi * v), (-1.0, 1.0))


@dataclass(frozen=True)
class _Hermite(Family):
    """Hermite polynomials, orthogonal for exp(-precision x^2 / 2) on the real line."""

    precision: float
    _bounded: ClassVar[bool] = False

    def _coefficients(self, k: Array) -> Coefficients:
        return self.precision, 0.0, self.precision * k

    def _inverse_cdf(self) -> Curve:
        from scipy import special

        scale = self.precision**-0.5
        return tabulate(lambda v: scale * special.ndtri(v), lambda v: -scale * special.ndtri(v))


LEGENDRE = _Legendre()
NAMED_FAMILIES: dict[str, Family] = {
    "legendre": LEGENDRE,
    "chebyshev": _Chebyshev(),
    "chebyshev_u": Gegenbauer(1),
    "hermite": _Hermite(2.0),
    "hermite_e": _Hermite(1.0),
    "laguerre": GeneralizedLaguerre(0),
}


def resolve_family(family: Any, also: str = "") -> Family:
    """Return the `Family` for a name or an instance, or raise an error that lists the choices.

    `also` is inserted into that list, for further choices that the caller accepts.
    """
    if isinstance(family, str) and family in NAMED_FAMILIES:
        return NAMED_FAMILIES[family]
    if isinstance(family, Family):
        return family
    raise ValueError(
        f"Unknown family {family!r}. Use {', '.join(map(repr, NAMED_FAMILIES))}, {also}"
        "Jacobi(alpha, beta), Gegenbauer(alpha) or GeneralizedLaguerre(alpha)."
    )


def recurrence(
    family: Family, degree: int, normalize: bool = False, smoothness: float = 0.0
) -> Array:
    """Return the recurrence's a, b and c as a table of shape (degree, 3), with scaling folded in.

    `normalize` makes the polynomials orthonormal, and `smoothness` multiplies the polynomial of
    degree k >= 1 by ``k ** (-smoothness / 2)``. Only ratios of consecutive scales are formed, so
    nothing overflows at high degree.
    """
    k = np.arange(degree + 1.0)
    table = np.empty((degree + 1, 3))
    table[:, 0], table[:, 1], table[:, 2] = family._coefficients(k)
    table[0, 2] = 0
    if not (normalize or smoothness):
        return table[:-1]

    ratio = (k[1:] / np.maximum(k[:-1], 1)) ** (-smoothness / 2)
    if normalize:  # squared norms obey h[k+1] / h[k] = c[k+1] a[k] / a[k+1]
        a, _, c = np.sqrt(np.abs(table.T))
        ratio *= a[1:] / a[:-1] / c[1:]
    scaled: Array = table[:-1] * ratio[:, None]
    scaled[1:, 2] *= ratio[:-1]
    return scaled


inverse_cdf: Callable[[Family], Curve] = lru_cache(64)(lambda family: family._inverse_cdf())


def is_bounded(family: Family) -> bool:
    """Return whether the support of the family's weight function is [-1, 1]."""
    return family._bounded


def weight_quantiles(family: Family, levels: Array) -> Array:
    """Return the quantiles of the family's weight function at the probabilities `levels`."""
    builder = ProgramBuilder()
    builder.apply(inverse_cdf(family), builder.load(0, to=builder.slots()), output=0)
    quantiles = np.empty(len(levels))
    builder.build().store((levels,), quantiles)
    return quantiles
