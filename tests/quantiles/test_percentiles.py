import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from parity import tables
from sklearn.utils import resample

from orthofeat._quantiles.percentiles import percentiles, sort_present
from orthofeat._quantiles.subsample import _replay_shuffle, misses_column, subsample_rows


def knots(column, m):
    values = sort_present(column, column.dtype)
    return percentiles(values.take, len(values), np.linspace(0, 1, m))


@given(X=tables(), m=st.sampled_from([1, 2, 3, 4, 10, 101, 1000]), dtype=st.sampled_from("dfe"))
def test_knots_are_numpys_to_the_last_bit(X, m, dtype):
    for column in X.astype(dtype).T:
        assert_array_equal(knots(column, m), np.nanpercentile(column, 100 * np.linspace(0, 1, m)))


@pytest.mark.parametrize("dtype", "dfe")
def test_gap_may_overflow(dtype):
    top = np.finfo(dtype).max
    assert_allclose(knots(np.array([top, -top]), 5) / float(top), [-1, -0.5, 0, 0.5, 1], rtol=1e-15)


def test_empty_column_has_nan_knots():
    assert_array_equal(knots(np.full(3, np.nan), 2), [np.nan, np.nan])


def test_zero_has_one_sign():
    assert not np.signbit(knots(np.array([-0.0, 0.0, -0.0]), 3)).any()


def test_sorting_leaves_the_column_alone():
    column = np.array([2, np.nan, 1])
    assert_array_equal(sort_present(column, column.dtype), [1, 2])
    assert_array_equal(column, [2, np.nan, 1])


@pytest.mark.parametrize(
    ("drawn", "zeros", "missed"),
    [([], 0, True), ([1, 2], 0, True), ([3] * 50, 0, True), ([3] * 50, 50, False)],
)
def test_misses_column(drawn, zeros, missed):
    assert misses_column(len(drawn), len(set(drawn)) < 2, 100, 20, zeros) is missed
    assert not misses_column(10, False, 100, 20, zeros)


@pytest.mark.parametrize("block", [8, 1 << 20], ids=["replayed", "whole"])
def test_subsample_is_scikit_learns(monkeypatch, block):
    monkeypatch.setattr("orthofeat._quantiles.subsample._SHUFFLE_BLOCK", block)
    expected = resample(np.arange(500), replace=False, n_samples=40, random_state=3)
    assert_array_equal(subsample_rows(500, 40, np.random.RandomState(3)), np.sort(expected))


@given(
    n_rows=st.integers(2, 2000),
    share=st.floats(0, 1),
    block=st.sampled_from([17, 64, 1000, 5000]),
    seed=st.integers(0, 1000),
    bits=st.sampled_from([np.random.MT19937, np.random.PCG64]),
)
def test_replay_draws_the_permutation_and_leaves_the_same_state(n_rows, share, block, seed, bits):
    size = max(int(share * n_rows), 1)
    ours, theirs = (np.random.RandomState(bits(seed)) for _ in range(2))
    rows = _replay_shuffle(n_rows, size, ours, block)
    assert_array_equal(rows, np.sort(theirs.permutation(n_rows)[:size]))
    assert_array_equal(ours.randint(1 << 30, size=3), theirs.randint(1 << 30, size=3))
