"""The empirical CDF through given quantiles, and its inverse."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from orthofeat._basis.curves import TAIL_PROBABILITY, tabulate
from orthofeat._basis.families import NAMED_FAMILIES, inverse_cdf
from orthofeat._core.arrays import FLOAT64, Array, DType, allocate_like, result_dtype
from orthofeat._core.program import ProgramBuilder
from orthofeat._core.public import public
from orthofeat._core.routine import Routine, merge_status
from orthofeat._core.threads import row_slices
from orthofeat._kernels import SAW_INFINITY, Curve, Piecewise

# The number of columns mapped in one sweep over the rows. More columns need fewer sweeps, but their
# tables would not fit in cache.
_COLUMNS_PER_SWEEP = 16
# The most knots, over all columns, whose tables are kept between calls. Larger tables are rebuilt
# for each call, which saves memory but takes time.
_KEPT_KNOTS = 1 << 19
# The number of values that NumPy works on at a time, so that its temporaries stay in cache.
_BLOCK_VALUES = 1 << 14


@cache
def _normal_cdf(dtype: DType) -> tuple[Piecewise, Curve]:
    """Return the normal CDF as two kernel steps: a linear map onto [0, 1], and then a curve.

    The CDF is exactly 0 or 1 at and beyond the values at which the forward transform clips.
    """
    from scipy import special

    clip = -special.ndtri(TAIL_PROBABILITY)
    limit = float(-special.ndtri(1e-7) if dtype == FLOAT64 else dtype.type(clip))
    return Piecewise(np.array([-limit, limit]), np.array([0.0, 1.0])), tabulate(
        lambda v: special.ndtr(limit * (2 * v - 1)),
        lambda v: special.ndtr(limit * (1 - 2 * v)),
        ends=(0.0, 1.0),
    )


class QuantileMap:
    """A piecewise linear map of each column from its quantiles to their levels, or the inverse.

    `quantiles` has a row for each level and a column for each input. If `normal` is a dtype, the
    levels are mapped on to the standard normal distribution instead of staying uniform, for values
    of that dtype. A column of NaN quantiles maps everything to NaN.
    """

    def __init__(
        self, quantiles: Array, levels: Array, inverse: bool = False, normal: DType | None = None
    ) -> None:
        self._quantiles = np.asarray(quantiles, dtype=np.float64)
        self._levels = np.asarray(levels, dtype=np.float64)
        self._inverse, self._normal = inverse, normal
        self._kept: dict[tuple[int, int], Routine] | None = None

    def keep_tables(self) -> bool:
        """Start caching the kernel's tables and return True, or return False if they are large."""
        if self._quantiles.size > _KEPT_KNOTS:
            return False
        self._quantiles, self._levels = self._quantiles.copy("F"), self._levels.copy()
        self._kept = {}
        return True

    def matches(self, quantiles: Array, levels: Array) -> bool:
        """Return whether the map has exactly these quantiles and levels, bit for bit."""
        return all(
            ours.shape == np.shape(theirs) and ours.tobytes("F") == np.asarray(theirs).tobytes("F")
            for ours, theirs in ((self._quantiles, quantiles), (self._levels, levels))
        )

    def apply(self, X: Array, out: Array) -> int:
        """Map the columns of `X` to `out`, which may be `X`; return the kernel's status."""
        sweeps = [
            slice(j, j + _COLUMNS_PER_SWEEP) for j in range(0, X.shape[1], _COLUMNS_PER_SWEEP)
        ]
        return merge_status(
            self._routine(columns, len(X)).store((X[:, columns],), out[:, columns])
            for columns in sweeps
        )

    def apply_to_csc(self, data: Array, indptr: Array) -> None:
        """Map the stored values of a CSC matrix in place."""
        if self._inverse and self._kept is None:
            self._invert_without_tables(data, indptr)
            return
        for column in np.flatnonzero(np.diff(indptr)).tolist():
            values = data[indptr[column] : indptr[column + 1]]
            self._routine(slice(column, column + 1), len(values)).store((values,), values)

    def _invert_without_tables(self, data: Array, indptr: Array) -> None:
        """Apply the inverse map to a CSC matrix in place, without a table for each column.

        Building a table costs more than mapping a sparse column's few values. So this finds each
        value's position among the levels, which all columns have in common, and interpolates the
        quantiles in NumPy.
        """
        last = len(self._levels) - 1
        ranks = QuantileMap(np.arange(last + 1)[:, None], self._levels, True, self._normal)
        ranks.keep_tables()
        for block in row_slices(len(data), _BLOCK_VALUES):
            rank = np.empty(block.stop - block.start)
            ranks.apply(data[block, None], rank[:, None])
            below = np.fmax(rank, 0).astype(np.intp)  # NaN gets index 0 and a NaN fraction
            fraction = rank - below
            columns = np.searchsorted(indptr, np.arange(block.start, block.stop), "right") - 1
            low = self._quantiles[below, columns]
            high = self._quantiles[np.minimum(below + 1, last), columns]
            with np.errstate(over="ignore", under="ignore"):
                values = np.clip(low * (1 - fraction) + high * fraction, low, high)
            data[block] = values

    def whole_routine(self) -> Routine:
        """Return a single routine that maps all columns."""
        return self._compile(slice(None), 0)

    def _routine(self, columns: slice, n_rows: int) -> Routine:
        """Return the routine that maps `columns`, from the cache if tables are kept."""
        if self._kept is None:
            return self._compile(columns, n_rows)
        key = (columns.start, columns.stop)
        if key not in self._kept:
            self._kept[key] = self._compile(columns, len(self._levels))
        return self._kept[key]

    def _compile(self, columns: slice, n_rows: int) -> Routine:
        """Compile the map of `columns`, with a search index if `n_rows` is enough to repay it."""
        builder = ProgramBuilder()
        x = builder.slots()
        for j, knots in enumerate(self._quantiles[:, columns].T):
            *steps, last = self._stages(knots, indexed=n_rows >= len(knots))
            builder.load(j, to=x)
            for step in steps:
                builder.apply(step, x, to=x)
            builder.apply(last, x, output=j)
        return builder.build()

    def _stages(self, knots: Array, indexed: bool) -> tuple[Piecewise | Curve, ...]:
        """Return the functions that are applied in turn to map a column with these knots."""
        if knots[0] != knots[0] and np.isnan(knots).all():
            return (Piecewise(np.zeros(1), knots[:1]),)
        if self._inverse:
            table = Piecewise(self._levels, knots, indexed)
            return (table,) if self._normal is None else (*_normal_cdf(self._normal), table)
        if self._normal is None:
            return (Piecewise(knots, self._levels, indexed),)
        levels = self._levels
        # As in scikit-learn, a single knot gives a step here, though its uniform output stays at 0.
        if len(knots) == 1:
            knots, levels = knots.repeat(2), np.array([0.0, 1.0])
        return Piecewise(knots, levels, indexed), inverse_cdf(NAMED_FAMILIES["hermite_e"])


def interpolate(x: Array, knots: Array, levels: Array) -> Array:
    """Return ``np.interp(x, knots, levels)`` in float64, computed by the kernel.

    Unlike NumPy, the kernel avoids overflow, and treats tied knots as `interp_cdf` describes.
    """
    out = np.empty(len(x))
    QuantileMap(knots[:, None], levels).apply(x[:, None], out[:, None])
    return out


def _real_array(values: ArrayLike, name: str) -> Array:
    """Return `values` as an array, or raise unless it is real and has 1 or 2 dimensions."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not values of dtype {array.dtype}.")
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions, but has shape {array.shape}.")
    return array


@public
def interp_cdf(x: ArrayLike, quantiles: ArrayLike) -> Array:
    """Evaluate the empirical CDF through equally spaced quantiles.

    The rules are those of `QuantileTransformer`. A value inside a run of equal quantiles
    maps to the midpoint of the run's levels. A value equal to the first quantile maps to 0, and
    otherwise a value equal to the last maps to 1. NaN passes through, and infinity is an error.

    Parameters
    ----------
    x : array_like of shape (n,) or (n, p)
        The values at which to evaluate the CDF. float32 stays float32; other numbers become
        float64.
    quantiles : array_like of shape (m,) or (m, p)
        The quantiles at the levels ``np.linspace(0, 1, m)``. A vector applies to all columns of
        `x`, and a matrix has a column for each.

    Returns
    -------
    ndarray of shape (n,) or (n, p)
        The CDF at each value of `x`, between 0 and 1.

    Examples
    --------
    >>> from orthofeat import interp_cdf
    >>> interp_cdf([-5, 1, 6, 99], [0, 2, 10])
    array([0.  , 0.25, 0.75, 1.  ])
    """
    values, knots = _real_array(x, "x"), _real_array(quantiles, "quantiles")
    X = values[:, None] if values.ndim == 1 else values
    if not len(knots):
        raise ValueError("quantiles is empty; it needs at least one row.")
    if knots.ndim == 1:
        knots = np.broadcast_to(knots[:, None], (len(knots), X.shape[1]))
    if knots.shape[1] != X.shape[1]:
        raise ValueError(f"x has {X.shape[1]} columns, but quantiles has {knots.shape[1]}.")
    is_valid = np.isfinite(knots).all(axis=0) & (knots[1:] >= knots[:-1]).all(axis=0)
    is_valid |= np.isnan(knots).all(axis=0)
    if not is_valid.all():
        column = is_valid.argmin()
        raise ValueError(
            f"quantiles must be finite and sorted in increasing order; column {column} is not."
        )

    out = allocate_like(X, result_dtype(X.dtype))
    if QuantileMap(knots, np.linspace(0, 1, len(knots))).apply(X, out) & SAW_INFINITY:
        raise ValueError("x contains infinity; replace it with a finite value or NaN.")
    return out.reshape(values.shape)
