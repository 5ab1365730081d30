"""Divisors: positive functions u that make a column's features decay as 1 / u(x)."""

from functools import partial
from typing import Any

import numpy as np

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._quantiles.queries import Density

# The relative step of a central difference, which balances its truncation against its rounding.
_STEP = 6e-6


def check_divisor(divisor: Any) -> None:
    named = isinstance(divisor, str) and divisor in ("linear", "exp")
    if not (divisor is None or named or callable(divisor)):
        raise ValueError(f"Unknown divisor {divisor!r}. Use 'linear', 'exp' or a function.")


def formula(divisor: Any, name: str) -> str:
    """Return u(name) as it appears in feature names, such as "(1+x)"."""
    if callable(divisor):
        return f"u({name})"
    return f"(1+{name})" if divisor == "linear" else f"exp({name})"


def _label(divisor: Any) -> str:
    return str(getattr(divisor, "__name__", repr(divisor)))


def reciprocal_formula(divisor: Any, name: str) -> str:
    """Return the text that describes 1 / u(x) in messages."""
    if callable(divisor):
        return f"the callable divisor {_label(divisor)} of column {name!r}"
    return f"1/{formula(divisor, 'x')}"


def reciprocal(divisor: Any, x: Array, name: str) -> Array:
    """Return 1 / u(x) in float64, and 0 where x is not finite. Raise unless u(x) is positive."""
    finite = np.isfinite(x)
    values = x[finite].astype(np.float64, copy=False)
    label = _label(divisor)
    with np.errstate(all="ignore"):
        if not callable(divisor):
            u = 1 + values if divisor == "linear" else np.exp(values)
        else:
            u = np.asarray(divisor(values.copy()) if len(values) else values, dtype=np.float64)
        if u.shape not in (values.shape, ()):
            raise ValueError(
                f"divisor {label} must return a value for each value of column {name!r}, but "
                f"returned shape {u.shape} for shape {values.shape}."
            )
        u = np.broadcast_to(u, values.shape)
        inverse = 1 / u
    usable = (u > 0) & np.isfinite(inverse)
    if not usable.all():
        i = usable.argmin()
        raise ValueError(
            f"divisor {label} must be positive on column {name!r}, but is {u[i]:g} at "
            f"{values[i]:g}. Shift or rescale the column, or choose another divisor."
        )
    result = np.zeros(len(x))
    result[finite] = inverse
    return result


def _slope_of_function(divisor: Any, x: Array) -> Array:
    """Return the derivative of a user's function: by a complex step if that agrees with a real one.

    The complex step is exact, but only for a function that is analytic in its argument. A real step
    in proportion to a tiny `x` drowns in rounding, so an absolute one replaces it where both agree.
    """

    def difference(step: Array) -> tuple[Array, Array]:
        """Return a central difference and a bound on its rounding error."""
        above, below = (np.asarray(divisor(x + h), float) for h in (step, -step))
        return (above - below) / (2 * step), 8 * EPSILON * np.abs(above) / step

    step = _STEP * np.where(x == 0, 1, np.abs(x))
    with np.errstate(all="ignore"):
        near, wide = difference(step), difference(np.maximum(step, _STEP))
        rough, rounding = np.where(np.abs(wide[0] - near[0]) <= near[1], wide, near)
        try:
            exact = np.imag(divisor(x + _STEP**4 * 1j * step)) / (_STEP**4 * step)
        except (TypeError, ValueError, Warning):
            return np.asarray(rough)
        is_off = np.abs(exact - rough) > _STEP**0.5 * np.abs(rough) + rounding
        return np.asarray(np.where(is_off, rough, exact))


def reciprocal_slope(divisor: Any, x: Array, name: str) -> Array:
    """Return the derivative of `reciprocal`."""
    inverse = reciprocal(divisor, x, name)
    if not callable(divisor):
        return -(inverse**2) if divisor == "linear" else -inverse
    slopes, finite = np.zeros(len(x)), np.isfinite(x)
    if finite.any():
        slopes[finite] = _slope_of_function(divisor, x[finite].astype(np.float64))
    return -slopes * inverse * inverse


def _squared_reciprocal(divisor: Any, name: str, x: Array) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        return reciprocal(divisor, x, name) ** 2


def density_of(divisor: Any, name: str) -> Density | None:
    """Return the weight function 1 / u(x)^2, or None if there is no divisor.

    Weighting a column's CDF by it keeps the divided polynomials orthogonal.
    """
    return None if divisor is None else partial(_squared_reciprocal, divisor, name)
