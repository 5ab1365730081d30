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

from orthofeat._core.arrays import Array
from orthofeat._kernels import add_squared_jumps, has_repeats, rejoin_ties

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
    """Return sorted float64 `values`, with those that differ only by rounding made equal.

    Arithmetic splits ties, as 0.1 + 0.2 is not 0.3, and features that told the parts apart would
    jump between them. A split tie is a few values that differ only in their last digits, or by
    rounding to float32. They lie far from all other values, and are not all whole numbers. The
    first and the last value are kept, unless they are one tie.
    """
    low, high = values[[0, -1]].tolist()
    is_one_group = high - low <= SINGLE_SPACING * abs(high)
    error, rejoined = _ARITHMETIC_ERROR if is_one_group else _CANCELLATION_ERROR, values.copy()
    rejoin_ties(rejoined, error, _WIDEST_SPLIT, _MOST_VARIANTS)
    return rejoined


def first_spoilt_degree(knots: Array, degree: int) -> int | None:
    """Return the lowest degree whose Legendre feature would move too far if ties were rounded.

    The result is None if there is no such degree up to `degree`.

    `knots` are the column's quantiles at evenly spaced levels, in which a tie is a run of equal
    values. Every tie counts as if it could be rounded, so the answer does not depend on the unit.
    """
    if not degree or not has_repeats(knots):
        return None
    squares = np.zeros(min(degree, _DEGREES_PER_KNOT * len(knots)))
    add_squared_jumps(with_ties_rejoined(knots), squares)
    is_spoilt = squares > _LARGEST_MOVE**2
    first = int(is_spoilt.argmax())
    return first + 1 if is_spoilt[first] else None
