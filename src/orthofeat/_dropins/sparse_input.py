"""Sparse matrices as the kernels need them, and as scikit-learn returns them."""

import copy
from typing import Any

from scipy import sparse
from sklearn import get_config

# scikit-learn stacks its sparse results, and SciPy 1.11 makes a matrix of stacked arrays.
_STACKS_ARRAYS = isinstance(sparse.hstack([sparse.csr_array((1, 1))]), sparse.sparray)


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


def in_configured_class(result: Any, stacks_array: bool) -> Any:
    """A sparse array as an array or a matrix, by scikit-learn's setting `sparse_interface`.

    Before that setting, a result was an array only if scikit-learn `stacks_array` to make it.
    """
    older = "sparray" if stacks_array and _STACKS_ARRAYS else "spmatrix"
    if get_config().get("sparse_interface", older) == "sparray":
        return result
    return getattr(sparse, f"{result.format}_matrix")(result)
