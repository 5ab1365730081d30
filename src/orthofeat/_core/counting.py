"""Counting the codes of a column of labels, without holding the GIL."""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import row_slices
from orthofeat._kernels import CodeCounts, scan

# Rows in one call to the kernel. Longer blocks need fewer calls, but delay Ctrl-C.
_BLOCK_ROWS = 1 << 22


def count_codes(codes: Array, count: int, weights: Array | None = None) -> Array:
    """Return the total weight of each of `count` codes, followed by that of the gaps (code -1)."""
    totals = np.zeros(count + 1)
    for rows in row_slices(len(codes), _BLOCK_ROWS):
        scan((CodeCounts(totals),), (codes[rows],), (None if weights is None else weights[rows],))
    return totals
