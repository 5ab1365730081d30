"""Sparse matrices as the kernels need them."""

import copy
from typing import Any


def canonical(X: Any) -> Any:
    """CSR or CSC `X` with sorted indices and no duplicates: `X` itself, or else a copy."""
    # A shallow copy, since the check may rebind arrays. SciPy trusts what it has checked.
    probe = copy.copy(X)
    probe.check_format(full_check=True)
    # Users can edit indices after these flags were cached.
    for flag in ("_has_canonical_format", "_has_sorted_indices"):
        probe.__dict__.pop(flag, None)
    if probe.has_canonical_format and len(X.data) == len(probe.data):
        return X
    probe = probe.copy()
    probe.sum_duplicates()
    return probe
