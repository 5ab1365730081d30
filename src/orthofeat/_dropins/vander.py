"""The ``*vander`` functions of ``numpy.polynomial``, with their 2d and 3d forms."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy import polynomial
from numpy.typing import ArrayLike

from orthofeat._basis.families import NAMED_FAMILIES
from orthofeat._basis.vander import Basis, vander
from orthofeat._core.arrays import Array
from orthofeat._core.limits import check_degree
from orthofeat._core.public import public

F = TypeVar("F", bound=Callable[..., Array])


class Vander1d(Protocol):
    def __call__(self, x: ArrayLike, deg: int, *, out: Array | None = None) -> Array: ...


class Vander2d(Protocol):
    def __call__(
        self, x: ArrayLike, y: ArrayLike, deg: Sequence[int], *, out: Array | None = None
    ) -> Array: ...


class Vander3d(Protocol):
    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        z: ArrayLike,
        deg: Sequence[int],
        *,
        out: Array | None = None,
    ) -> Array: ...


_DOCSTRING = """{summary}

    A drop-in for ``numpy.polynomial.{module}.{name}``.

    Parameters
    ----------
    {points} : array_like
        Points. float32 stays float32; integers and booleans become float64.
    deg : {deg}
    out : ndarray, optional
        Where to write the result. It must have the result's shape and dtype.

    Returns
    -------
    ndarray of shape ``x.shape + ({width},)``

    Examples
    --------
    >>> from orthofeat import {name}
    >>> {name}({example}).shape
    (2, {columns})
    """


def _define(prefix: str, module: str, title: str) -> tuple[Vander1d, Vander2d, Vander3d]:
    basis: Basis = (NAMED_FAMILIES[module], False) if module in NAMED_FAMILIES else "monomial"
    names = [f"{prefix}vander{suffix}" for suffix in ("", "2d", "3d")]
    originals = [getattr(getattr(polynomial, module), name) for name in names]

    def one(x: ArrayLike, deg: int, *, out: Array | None = None) -> Array:
        degree = check_degree(deg, "deg")
        points = np.asarray(x)
        if points.dtype.kind in "SUT":
            raise TypeError(f"x must hold numbers, not text (dtype {points.dtype}).")
        return vander(basis, (points,), (degree,), lambda x: originals[0](x, degree), out)

    def several(points: tuple[ArrayLike, ...], deg: Sequence[int], out: Array | None) -> Array:
        if len(deg) != len(points):
            raise ValueError(f"Expected {len(points)} dimensions of degrees, got {len(deg)}")
        arrays = tuple(map(np.asarray, points))
        if len({(array.shape, array.dtype) for array in arrays}) > 1:
            stacked = np.asarray(points)  # one shape and one dtype, without broadcasting
            arrays = tuple(stacked[i, ...] for i in range(len(points)))
        degrees = tuple(check_degree(degree, "deg") for degree in deg)
        original = originals[len(points) - 1]
        return vander(basis, arrays, degrees, lambda *xs: original(*xs, degrees), out)

    def two(x: ArrayLike, y: ArrayLike, deg: Sequence[int], *, out: Array | None = None) -> Array:
        return several((x, y), deg, out)

    def three(
        x: ArrayLike, y: ArrayLike, z: ArrayLike, deg: Sequence[int], *, out: Array | None = None
    ) -> Array:
        return several((x, y, z), deg, out)

    def publish(function: F, n: int) -> F:
        function.__name__ = function.__qualname__ = names[n - 1]
        function.__doc__ = _DOCSTRING.format(
            summary=f"Evaluate the {title} of degree 0 to `deg`."
            if n == 1
            else f"Evaluate all products of {title} in {n} variables.",
            module=module,
            name=names[n - 1],
            points=", ".join("xyz"[:n]),
            deg="int\n        The highest degree."
            if n == 1
            else "sequence of int\n        The highest degree of each; the last varies fastest.",
            width="deg + 1" if n == 1 else "prod(deg + 1)",
            example="[0.0, 0.5], " * n + ("3" if n == 1 else str([3] * n)),
            columns=4**n,
        )
        return public(function)

    return publish(one, 1), publish(two, 2), publish(three, 3)


legvander, legvander2d, legvander3d = _define("leg", "legendre", "Legendre polynomials")
chebvander, chebvander2d, chebvander3d = _define("cheb", "chebyshev", "Chebyshev polynomials")
hermvander, hermvander2d, hermvander3d = _define("herm", "hermite", "Hermite polynomials H")
hermevander, hermevander2d, hermevander3d = _define("herme", "hermite_e", "Hermite polynomials He")
lagvander, lagvander2d, lagvander3d = _define("lag", "laguerre", "Laguerre polynomials")
polyvander, polyvander2d, polyvander3d = _define("poly", "polynomial", "powers")
