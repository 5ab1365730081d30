"""Drop-ins for the ``*vander`` functions of ``numpy.polynomial``, with their 2d and 3d forms."""

from collections.abc import Callable, Sequence
from typing import Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from orthofeat._basis.vander import MOST_CONVERTED_IF_LINEAR, vander
from orthofeat._core.annotations import Integer
from orthofeat._core.arrays import Array
from orthofeat._core.limits import check_degree
from orthofeat._dropins.numpy_families import (
    CHEB,
    HERM,
    HERME,
    LAG,
    LEG,
    POLY,
    NumpyFamily,
    publish,
)

F = TypeVar("F", bound=Callable[..., Array])


class Vander1d(Protocol):
    """The type of `legvander` and of the other five ``*vander`` functions."""

    def __call__(self, x: ArrayLike, deg: Integer, *, out: Array | None = None) -> Array: ...


class Vander2d(Protocol):
    """The type of `legvander2d` and of the other five ``*vander2d`` functions."""

    def __call__(
        self, x: ArrayLike, y: ArrayLike, deg: Sequence[Integer], *, out: Array | None = None
    ) -> Array: ...


class Vander3d(Protocol):
    """The type of `legvander3d` and of the other five ``*vander3d`` functions."""

    def __call__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        z: ArrayLike,
        deg: Sequence[Integer],
        *,
        out: Array | None = None,
    ) -> Array: ...


_DOCSTRING = """{summary}

    A drop-in for ``numpy.polynomial.{module}.{name}``.

    Parameters
    ----------
    {points} : array_like
        The coordinates of the points. float32 stays float32; integers and booleans become float64.
    deg : {deg}
    out : ndarray, optional
        An array to write the result to. It must have the result's shape and dtype.

    Returns
    -------
    vander : ndarray
        The Vandermonde matrix, of shape ``x.shape + ({width},)``. Its last axis runs over the
        polynomials, from degree 0 up.

    Examples
    --------
    >>> from orthofeat import {name}
    >>> {name}({example}).shape
    (2, {columns})
    """


def _needs_converting(points: Array) -> bool:
    """Return whether the kernel would have to widen the points, or need a flat copy of them."""
    return points.dtype.char == "f" or (points.ndim > 1 and not points.flags.c_contiguous)


def _define(family: NumpyFamily) -> tuple[Vander1d, Vander2d, Vander3d]:
    """Return the ``*vander``, ``*vander2d`` and ``*vander3d`` drop-ins of one family."""
    basis, (prefix, module, title) = family.basis, family
    suffixes = ["vander", "vander2d", "vander3d"]
    originals = [family.original(suffix) for suffix in suffixes]

    def vander1d(x: ArrayLike, deg: Integer, *, out: Array | None = None) -> Array:
        degree = check_degree(deg, "deg")
        points = np.asarray(x)
        if points.dtype.kind in "SUT":
            raise TypeError(f"x must hold numbers, not text (dtype {points.dtype}).")
        if (
            degree < 2
            and points.size > MOST_CONVERTED_IF_LINEAR
            and out is None
            and _needs_converting(points)
        ):
            result: Array = originals[0](points, degree)
            return result
        return vander(basis, (points,), (degree,), lambda x: originals[0](x, degree), out)

    def vander_nd(
        points: tuple[ArrayLike, ...], deg: Sequence[Integer], out: Array | None
    ) -> Array:
        if len(deg) != len(points):
            raise ValueError(f"Expected {len(points)} dimensions of degrees, got {len(deg)}")
        arrays = tuple(map(np.asarray, points))
        if len({(array.shape, array.dtype) for array in arrays}) > 1:
            stacked = np.asarray(points)  # This finds a common dtype, and does not broadcast.
            arrays = tuple(stacked[i, ...] for i in range(len(points)))
        degrees = tuple(check_degree(degree, "deg") for degree in deg)
        original = originals[len(points) - 1]
        return vander(basis, arrays, degrees, lambda *xs: original(*xs, degrees), out)

    def vander2d(
        x: ArrayLike, y: ArrayLike, deg: Sequence[Integer], *, out: Array | None = None
    ) -> Array:
        return vander_nd((x, y), deg, out)

    def vander3d(
        x: ArrayLike,
        y: ArrayLike,
        z: ArrayLike,
        deg: Sequence[Integer],
        *,
        out: Array | None = None,
    ) -> Array:
        return vander_nd((x, y, z), deg, out)

    def published(function: F, n: int) -> F:
        """Give the drop-in in `n` variables its public name and docstring."""
        name = prefix + suffixes[n - 1]
        docstring = _DOCSTRING.format(
            summary=f"Evaluate the {title} of degree 0 to `deg`."
            if n == 1
            else f"Evaluate all products of {title} in {n} variables.",
            module=module,
            name=name,
            points=", ".join("xyz"[:n]),
            deg="int\n        The highest degree."
            if n == 1
            else "sequence of int\n        The highest degree of each; the last varies fastest.",
            width="deg + 1" if n == 1 else "prod(deg + 1)",
            example="[0.0, 0.5], " * n + ("3" if n == 1 else str([3] * n)),
            columns=4**n,
        )
        return publish(function, name, docstring)

    return published(vander1d, 1), published(vander2d, 2), published(vander3d, 3)


legvander, legvander2d, legvander3d = _define(LEG)
chebvander, chebvander2d, chebvander3d = _define(CHEB)
hermvander, hermvander2d, hermvander3d = _define(HERM)
hermevander, hermevander2d, hermevander3d = _define(HERME)
lagvander, lagvander2d, lagvander3d = _define(LAG)
polyvander, polyvander2d, polyvander3d = _define(POLY)
