import math
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import dtypes, seeds, unaligned
from numpy.testing import assert_array_equal

from orthofeat._kernels import sparse_products


@given(
    st.tuples(st.integers(0, 6), st.integers(1, 6)),
    st.integers(1, 4),
    st.integers(0, 3),
    st.booleans(),
    st.booleans(),
    dtypes,
    st.sampled_from([np.int32, np.int64]),
    seeds,
)
def test_products_match_dense_ones(shape, low, n_degrees, distinct, bias, dtype, index, seed):
    rng = np.random.default_rng(seed)
    X = (rng.integers(-5, 6, shape) * (rng.random(shape) < 0.7)).astype(dtype)
    choose = combinations if distinct else combinations_with_replacement
    terms, last_columns = [()] * bias, []
    for degree in range(low, low + n_degrees):
        terms += choose(range(shape[1]), degree)
        last_columns.append(len(terms) - 1)
    expected = np.empty((len(X), len(terms)), dtype)
    for j, term in enumerate(terms):
        expected[:, j] = X[:, list(term)].prod(axis=1)

    rows, columns = np.nonzero(X)
    size = np.count_nonzero(expected)
    data, indices = np.empty(size, dtype), np.empty(size, index)
    starts = np.searchsorted(rows, np.arange(len(X) + 1))
    csr = X[rows, columns], columns.copy(), starts, shape[1]
    sparse_products(*csr, low, np.array(last_columns, np.int64), distinct, bias, data, indices)
    assert_array_equal(data, expected[expected != 0])
    assert_array_equal(indices, np.nonzero(expected)[1])


@pytest.mark.parametrize(("width", "degree"), [(2**32 - 1, 2), (3_000_000, 3), (190, 12)])
def test_columns_near_the_limit_of_64_bits(width, degree):
    total = math.comb(width + degree - 1, degree)
    data, indices = np.empty(degree + 1), np.empty(degree + 1, np.int64)
    csr = np.array([2.0, 3.0]), np.array([0, width - 1]), np.array([0, 2]), width
    sparse_products(*csr, degree, np.array([total - 1]), False, False, data, indices)
    assert data.tolist() == [2 ** (degree - k) * 3**k for k in range(degree + 1)]
    # The first column's power times k of the last ends all that have k free factors.
    assert indices.tolist() == [math.comb(width + k - 1, k) - 1 for k in range(degree + 1)]


def squares(size=5, **changes):
    """The bias and the products of degree 2 of [[2, 3], [0, 0]]."""
    arguments = {
        "values": np.array([2.0, 3.0]),
        "columns": np.array([0, 1]),
        "row_starts": np.array([0, 2, 2]),
        "n_columns": 2,
        "min_degree": 2,
        "last_columns": np.array([3]),
        "distinct": False,
        "bias": True,
        "data": np.empty(size),
        "indices": np.empty(size, np.int32),
    }
    return arguments | changes


@pytest.mark.parametrize("name", ["values", "columns", "row_starts", "last_columns"])
def test_unaligned_input(name):
    arguments = squares(**{name: unaligned(squares()[name])})
    sparse_products(**arguments)
    assert arguments["data"].tolist() == [1, 4, 6, 9, 1]
    assert arguments["indices"].tolist() == [0, 1, 2, 3, 0]


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 6])
def test_output_of_the_wrong_size_is_refused(size):
    data = np.zeros(8)
    with pytest.raises(ValueError, match="do not match the number"):
        sparse_products(**squares(size, data=data[:size]))
    assert not data[size:].any()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"row_starts": np.array([0, 3, 3])}, "index pointer"),
        ({"row_starts": np.array([-1, 2, 2])}, "index pointer"),
        ({"row_starts": np.array([0, 2, 1])}, "index pointer"),
        ({"columns": np.array([0])}, "index pointer"),
        ({"min_degree": 0}, "degrees"),
        ({"min_degree": 2**31}, "degrees"),
        ({"indices": np.empty(4, np.int32)}, "output buffers"),
        ({"data": unaligned(np.zeros(5))}, "aligned"),
        ({"indices": unaligned(np.zeros(5, np.int32))}, "aligned"),
        ({"data": np.empty(5, np.float32)}, "dtype"),
        ({"columns": np.array([0, 1], np.int32)}, "dtype"),
    ],
)
def test_invalid_arguments_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        sparse_products(**squares(**changes))


@pytest.mark.parametrize("column", [-1, 2, 2**63 - 1, -(2**63)])
def test_columns_out_of_range_are_never_used_as_addresses(column):
    arguments = squares(columns=np.array([0, column]))
    sparse_products(**arguments)
    assert arguments["data"].tolist() == [1, 4, 6, 9, 1]
