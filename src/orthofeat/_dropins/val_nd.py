"""Drop-ins for NumPy's ``*val2d``, ``*val3d``, ``*grid2d`` and ``*grid3d`` functions."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from orthofeat._dropins.numpy_families import NumpyFamily, publish
from orthofeat._dropins.sums import RESULT_DTYPES, evaluate
from orthofeat._dropins.val import Val

F = TypeVar("F", bound=Callable[..., Any])

_DOCSTRING = """Evaluate a series of {title} in {n} variables {where}.

    A drop-in for ``numpy.polynomial.{module}.{name}``.

    Parameters
    ----------
    {points} : array_like
        {meaning}
    c : array_like
        The coefficients, with an axis for the degree of each variable. Further axes hold more
        series.

    Returns
    -------
    values : ndarray
        The values of the series, of shape ``c.shape[{n}:] + {shape}``.

    Examples
    --------
    >>> import numpy as np
    >>> from orthofeat.polynomial.{module} import {name}
    >>> {name}({example}np.ones({sizes})).shape
    {result}
    """

# A series of at most four terms is left to NumPy below this many points. NumPy is as quick until
# its temporary arrays leave the cache.
_FEWEST_POINTS_IF_LINEAR = 200_000


def _may_override(arguments: tuple[Any, ...]) -> bool:
    """Return whether any argument is another library's array, to which NumPy may dispatch."""
    for argument in arguments:
        kind = type(argument)
        if kind is not np.ndarray and kind is not np.memmap and hasattr(kind, "__array_function__"):
            return True
    return False


def _published(function: F, family: NumpyFamily, n: int, is_grid: bool) -> F:
    """Give a drop-in in `n` variables its public name and docstring."""
    name, letters = f"{family.prefix}{'grid' if is_grid else 'val'}{n}d", "xyz"[:n]
    docstring = _DOCSTRING.format(
        **family._asdict(),
        n=n,
        name=name,
        where="on a grid" if is_grid else "at points",
        points=", ".join(letters),
        meaning="The grid's coordinates." if is_grid else "The points' coordinates, of one shape.",
        shape=" + ".join(f"{letter}.shape" for letter in letters) if is_grid else "x.shape",
        example="[0.0, 0.5], " * n,
        sizes=(3,) * n,
        result=(2,) * (n if is_grid else 1),
    )
    return publish(function, name, docstring, f"orthofeat.polynomial.{family.module}")


def define_several_variables(family: NumpyFamily, val: Val) -> list[Callable[..., Any]]:
    """Return a family's val2d, val3d, grid2d and grid3d, given its drop-in in one variable."""
    basis = family.basis
    in_2d, in_3d, on_2d, on_3d = map(family.original, ["val2d", "val3d", "grid2d", "grid3d"])

    def at_points(original: Callable[..., Any], given: tuple[Any, ...], c: ArrayLike) -> Any:
        is_linear = getattr(c, "size", 5) <= 4
        if is_linear and getattr(given[0], "size", 0) < _FEWEST_POINTS_IF_LINEAR:
            return original(*given, c)
        if _may_override((*given, c)):
            return original(*given, c)
        c, points = np.asarray(c), list(map(np.asarray, given))
        dtype = c.dtype
        for x in points:
            if x.shape != points[0].shape or (x.dtype, dtype) not in RESULT_DTYPES:
                return original(*points, c)
            dtype = RESULT_DTYPES[x.dtype, dtype]
        return evaluate(basis, original, points, c, dtype)

    def val2d(x: Any, y: Any, c: ArrayLike) -> Any:
        return at_points(in_2d, (x, y), c)

    def val3d(x: Any, y: Any, z: Any, c: ArrayLike) -> Any:
        return at_points(in_3d, (x, y, z), c)

    def grid2d(x: Any, y: Any, c: ArrayLike) -> Any:
        return on_2d(x, y, c) if _may_override((x, y, c)) else val(y, val(x, c))

    def grid3d(x: Any, y: Any, z: Any, c: ArrayLike) -> Any:
        return on_3d(x, y, z, c) if _may_override((x, y, z, c)) else val(z, val(y, val(x, c)))

    return [
        _published(val2d, family, 2, is_grid=False),
        _published(val3d, family, 3, is_grid=False),
        _published(grid2d, family, 2, is_grid=True),
        _published(grid3d, family, 3, is_grid=True),
    ]
