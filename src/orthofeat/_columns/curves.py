"""Piecewise linear functions of one input, which a derived column adds up."""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.table import UNSEEN


class InputCurve(NamedTuple):
    """A function of an input's values or codes, which is linear between knots and 0 at gaps.

    `source` is the input's number, and `values` holds the function's value at each knot. The public
    parameter `derived` calls those values scores.
    """

    source: int
    knots: Array
    values: Array

    @classmethod
    def of_codes(cls, source: int, values: Array) -> "InputCurve":
        """Return the curve that gives code k ``values[k]``, and an unseen label 0."""
        return cls(source, np.arange(UNSEEN, len(values)), np.append(0.0, values))
