"""Comparing a drop-in with its original, and the arrays to compare them on."""

import warnings

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

# Around every vector width and tile length.
sizes = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 9, 15, 17, 31, 33, 63, 64, 65, 127, 129, 257, 600])
generators = st.integers(0, 2**32).map(np.random.default_rng)


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def _unaligned(X):
    out = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    out[...] = X
    return out


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda X: np.flip(np.flip(X).copy()),
    "strided": lambda X: X.repeat(3, axis=0)[::3],
    "broadcast": lambda X: np.broadcast_to(X[:1], X.shape),
    "read-only": _read_only,
    "unaligned": _unaligned,
    "swapped": lambda X: X.astype(X.dtype.newbyteorder()),
}
layouts = st.sampled_from(sorted(LAYOUTS)).map(LAYOUTS.get)

COLUMNS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: rng.lognormal(0, 2, n),
    "ties": lambda rng, n: rng.integers(0, 4, n),
    "mostly zero": lambda rng, n: rng.random(n) * (rng.random(n) < 0.2),
    "constant": lambda rng, n: np.full(n, 4.0),
    "gaps": lambda rng, n: np.append(1.0, np.where(rng.random(n - 1) < 0.2, np.nan, rng.random())),
}


@st.composite
def tables(draw):
    """A float64 table with ties, constant columns and gaps."""
    rng, n = draw(generators), draw(sizes)
    kinds = draw(st.lists(st.sampled_from(sorted(COLUMNS)), min_size=1, max_size=19))
    return np.column_stack([COLUMNS[kind](rng, n) for kind in kinds]).astype(float)


def assert_same(ours, theirs, atol=0.0, rtol=0.0):
    """The same class, dtype, shape and memory order, and values within the tolerance."""
    assert type(ours) is type(theirs)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    if sparse.issparse(theirs):
        ours, theirs = ours.toarray(), theirs.toarray()
    elif theirs.size:
        assert _axis_order(ours) == _axis_order(theirs)
    if theirs.dtype == object:
        assert ours.tolist() == theirs.tolist()
    else:
        assert_allclose(ours, theirs, atol=atol, rtol=rtol)


def _axis_order(array):
    axes = [axis for axis, length in enumerate(array.shape) if length > 1]
    return sorted(axes, key=lambda axis: abs(array.strides[axis]))


def recorded(function):
    """The result of a call, and the categories of its warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function()
    return result, {warning.category for warning in caught}


def assert_same_error(ours, theirs):
    try:
        theirs()
    except Exception as error:
        expected = type(error)
    else:
        pytest.fail("the original accepts this input")
    with pytest.raises(expected):
        ours()
