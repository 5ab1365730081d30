"""Which values of a column are tied, and whether its ties spoil its Legendre features.

The quantile mapping sends all rows of a tied value to one level, and jumps over the other levels
that those rows would have filled. The jump does two kinds of harm. A tied value that is rounded,
however slightly, lands on one side of it and gets other features. The mapped column is also not
uniform, so its features are correlated.

Only the first harm is measured, since it bounds the second. If the jumps move a feature by r in
root mean square, the features differ from those of a uniform column by about r / sqrt(3). The
feature of degree k has the standard deviation 1 / sqrt(2k + 1), so at degree 20 and r = 0.02 the
correlations stay below 0.16.
"""

import numpy as np

from orthofeat._basis.vander import orthovander
from orthofeat._core.arrays import Array
from orthofeat._kernels import has_repeats

# The most that rounding the tied values may move a Legendre feature, in root mean square over the
# rows. A lower limit gives more columns the empirical family, which is slower to fit and to apply.
_LARGEST_MOVE = 0.02
# The highest degree that is examined. A tie that the knots show has made its largest move by then.
_DEGREES_PER_KNOT = 2

# The relative spacing of float32, the coarsest rounding that stored values commonly go through.
SINGLE_SPACING = float(np.finfo(np.float32).eps)
# Rounding errors split a tie into at most this many values, which span at most this fraction of the
# distance to the next value. Looser limits would merge values that really differ.
_MOST_VARIANTS, _WIDEST_SPLIT = 16, 1e-3
# The relative error that arithmetic may leave in a tie, where digits have cancelled; and the
# smaller one up to which a whole column counts as one tie, since no other value confirms its scale.
_CANCELLATION_ERROR, _ARITHMETIC_ERROR = 1e-10, 1e-14


def with_ties_rejoined(values: Array) -> Array:
    """Return sorted `values`, with those that differ only by rounding errors made equal.

    Arithmetic splits ties, as 0.1 + 0.2 is not 0.3, and features that told the parts apart would
    jump between them. A split tie is a few values that differ only in their last digits, or by
    rounding to float32. They lie far from all other values, and are not all whole numbers. The
    first and the last value are kept, unless they are one tie.
    """
    values = values.astype(np.float64)
    with np.errstate(over="ignore", under="ignore"):
        gaps, sizes = np.diff(values), np.abs(values)
        is_close = gaps <= SINGLE_SPACING * sizes[1:]
        if not gaps[is_close].any():
            return values
        starts = np.flatnonzero(np.append(True, ~is_close))
        counts = np.diff(starts, append=len(values))
        lows, highs = values[starts], values[starts + counts - 1]
        error = _CANCELLATION_ERROR if len(starts) > 1 else _ARITHMETIC_ERROR
        is_tie = highs - lows <= error * sizes[starts]
        n_variants = np.add.reduceat(np.append(True, gaps > 0), starts)
        is_rounded = (lows.astype(np.float32) == highs) | (highs.astype(np.float32) == lows)
        is_tie |= is_rounded & (n_variants == 2)
        between = np.pad(gaps[~is_close], 1, constant_values=np.inf)
        is_tie &= highs - lows <= _WIDEST_SPLIT * np.minimum(between[:-1], between[1:])
    is_tie &= n_variants <= _MOST_VARIANTS
    is_tie &= ~np.logical_and.reduceat(values == np.round(values), starts)
    kept = np.append(values[starts[:-1]], values[-1])
    return np.where(is_tie.repeat(counts), kept.repeat(counts), values)


def first_spoilt_degree(knots: Array, degree: int) -> int | None:
    """Return the lowest degree whose Legendre feature would move too far if ties were rounded.

    The result is None if there is no such degree up to `degree`.

    `knots` are the column's quantiles at evenly spaced levels, in which a tie is a run of equal
    values. Every tie counts as if it could be rounded, so the answer does not depend on the unit.
    """
    if not degree or not has_repeats(knots):
        return None
    knots = with_ties_rejoined(knots)
    is_repeat = knots[1:] == knots[:-1]
    first, last = np.flatnonzero(np.diff(is_repeat, prepend=False, append=False)).reshape(-1, 2).T
    end = len(knots) - 1
    at = np.where(first == 0, 0, np.where(last == end, end, (first + last) / 2))
    variable = np.array([at, first, last]) * (2 / end) - 1
    tied, below, above = orthovander(variable, min(degree, _DEGREES_PER_KNOT * end))
    # The rows of a tie may reach almost to the knots on either side of its run.
    masses = (np.minimum(last + 1, end) - np.maximum(first - 1, 0)) / end
    squares = np.maximum((below - tied) ** 2, (above - tied) ** 2)
    is_spoilt = (masses[:, None] * squares).sum(axis=0) > _LARGEST_MOVE**2
    return int(is_spoilt.argmax()) if is_spoilt.any() else None
