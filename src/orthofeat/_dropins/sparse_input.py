"""Converting sparse inputs to the form that the kernel needs, and results to scikit-learn's."""

import copy
from typing import Any

from scipy import sparse
from sklearn import get_config

# Whether stacking sparse arrays gives an array; SciPy 1.11 gives a matrix. This matters because
# scikit-learn builds its sparse results by stacking.
_STACKS_ARRAYS = isinstance(sparse.hstack([sparse.csr_array((1, 1))]), sparse.sparray)


def canonical(X: Any) -> Any:
    """Return CSR or CSC `X` with sorted indices and no duplicates, copying it only if needed."""
    # The format is checked in full, because SciPy's routines trust the indices. The check may
    # rebind the arrays, so it runs on a shallow copy.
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
    """Return a sparse array as an array or a matrix, by scikit-learn's `sparse_interface`.

    Versions without that setting return an array only if they stack a sparse array to build the
    result. `stacks_array` says whether they would.
    """
    older = "sparray" if stacks_array and _STACKS_ARRAYS else "spmatrix"
    if get_config().get("sparse_interface", older) == "sparray":
        return result
    return getattr(sparse, f"{result.format}_matrix")(result)
