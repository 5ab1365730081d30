"""Telling a change in a column from the rounding of sums that are added in another order."""

import numpy as np

from orthofeat._core.arrays import Array, DType


def differ_by_rounding(first: Array, second: Array, dtype: DType) -> bool:
    """Return whether two samples of a column differ at most as sums in `dtype` do.

    A sum's error is a small part of its size or, if its terms cancel, of the other sums' spread.
    """
    finite, epsilon = first[np.isfinite(first)] / 2, float(np.finfo(dtype).eps)
    low, high = np.quantile(finite, [0.01, 0.99], method="nearest") if len(finite) else (0, 0)
    with np.errstate(over="ignore"):
        noise = epsilon ** (2 / 3) * float(high - low)
        return np.allclose(first, second, epsilon**0.8, noise, equal_nan=True)
