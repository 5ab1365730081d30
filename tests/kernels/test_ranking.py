import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.harness import laid_out, layouts, seeds, unaligned
from kernels.test_tallies import KINDS as EXTREME_KINDS
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat._kernels import (
    Ranking,
    add_squared_jumps,
    blend_pairs,
    fill_bins,
    has_repeats,
    rejoin_ties,
)

KINDS = {
    **EXTREME_KINDS,
    "sorted": lambda rng, n: np.sort(rng.lognormal(0, 3, n)),
    "half tied": lambda rng, n: np.where(rng.random(n) < 0.5, 1.5, rng.lognormal(size=n)),
    "rounded": lambda rng, n: rng.normal(size=n).round(2),
    "clusters": lambda rng, n: rng.integers(-20, 20, n) + 1e-11 * rng.normal(size=n),
    "mostly gaps": lambda rng, n: np.where(rng.random(n) < 0.99, np.nan, rng.normal(size=n)),
    "float32": lambda rng, n: rng.standard_cauchy(n).astype(np.float32),
}


def ranked(x, weights=None, copy=None):
    ranking = Ranking(x, weights, np.empty(len(x), np.uint16), copy)
    return ranking, fill_bins((ranking,), 0, len(x))[0]


def runs_of(x, weights):
    """Each distinct value, with its rows, its mass and the mass below it."""
    each = np.ones(len(x)) if weights is None else weights
    kept = (each > 0) & ~np.isnan(x)
    values, codes, counts = np.unique(x[kept], return_inverse=True, return_counts=True)
    masses = np.bincount(codes, each[kept])
    return np.array([values, counts, masses, np.cumsum(masses) - masses])


@settings(max_examples=150)
@given(
    st.sampled_from(list(KINDS.values())),
    seeds,
    st.sampled_from([1, 2, 9, 130, 1000, 20_000, 140_000]),
    st.sampled_from([1, 7, 2000]),
    layouts,
    st.booleans(),
    st.booleans(),
)
def test_selections_agree_with_a_sort(isa, kind, seed, n, count, layout, weighted, copied):
    rng = np.random.default_rng(seed)
    x = laid_out(kind(rng, n)[:, None], layout)[:, 0]
    weights = rng.integers(0, 4, n) / 4 if weighted else None
    ranking, totals = ranked(x, weights, np.empty(n) if copied else None)
    runs = runs_of(x, weights)
    values, counts, masses, below = runs
    has_gaps = np.isnan(x if weights is None else x[weights > 0]).any()
    ends = values.min(initial=np.inf), values.max(initial=-np.inf)
    assert totals == (*ends, counts.sum(), masses.sum(), has_gaps)

    for room in (max(len(values), 1), max(len(values) // 2, 1)):
        found = np.empty((4, room))
        assert ranking.select(None, found) == min(len(values), room + 1)
        if len(values) == room:
            assert_array_equal(found, runs)
    if len(values):
        positions = np.sort(rng.integers(-2, 4 * masses.sum() + 3, count)) / 4
        expected = runs[:, np.maximum(np.searchsorted(below, positions, side="right") - 1, 0)]
        for n_rows in (1, 4):
            found = np.empty((n_rows, count))
            assert ranking.select(positions, found) == count
            assert_array_equal(found, expected[:n_rows])


def test_many_wanted_values_take_several_sweeps_and_a_crowded_bin_is_declined(rng):
    x = KINDS["clusters"](rng, 1_300_000)
    positions, found = np.arange(0.5, len(x), 997), np.empty((1, 1304))
    assert ranked(x)[0].select(positions, found) == 1304
    assert_array_equal(found[0], np.sort(x)[::997])
    x = np.where(rng.random(len(x)) < 0.9, 1 + 1e-13 * rng.normal(size=len(x)), x + 0.5)
    x[:: (len(x) // 512 - 1) | 1] = rng.normal(size=len(x[:: (len(x) // 512 - 1) | 1]))
    assert ranked(x)[0].select(positions, found) == -1


@given(seeds, st.booleans(), st.sampled_from([99, 1999]))
def test_changed_bins_and_wild_positions_stay_in_bounds(seed, weighted, count):
    rng = np.random.default_rng(seed)
    x, bins = rng.normal(size=3000).round(2), np.empty(3000, np.uint16)
    ranking = Ranking(x, rng.random(3000) if weighted else None, bins, np.empty(3000))
    fill_bins((ranking,), 0, 3000)
    for _ in range(2):
        positions = rng.choice([-np.inf, np.nan, 1e300, *rng.uniform(0, 3000, 9)], count)
        for n_rows in (1, 4):
            assert ranking.select(positions, np.empty((n_rows, count))) <= count
        x[:], bins[:] = rng.normal(size=3000), rng.integers(1 << 16, size=3000)


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2"])
def test_percentiles_round_as_numpys_do(dtype, rng):
    x = np.sort(rng.standard_cauchy(100).astype(dtype))
    levels, knots = np.sort(rng.random(5000)), np.empty(5000)
    fraction, below = np.modf(99 * levels)
    pairs = np.array([below, below + 1], np.intp)
    blend_pairs(x.astype(float), pairs, fraction, x.itemsize, knots)
    assert_array_equal(knots, np.quantile(x, levels))


def test_ties_are_found_and_their_jumps_are_those_of_legvander():
    knots, squares = np.array([0, 0, 1, 2, 2, 2, 3, 3 + 1e-9, 4, 4, 4]), np.zeros(9)
    assert (has_repeats(knots), has_repeats(np.unique(knots))) == (True, False)
    add_squared_jumps(knots, squares)
    tied, beside = (
        legvander(np.array(at) / 5 - 1, 9)[:, 1:] for at in ([0, 4, 4, 10], [1, 3, 5, 8])
    )
    low, below, above, high = (tied - beside) ** 2
    assert_allclose(squares, 0.2 * low + 0.4 * np.maximum(below, above) + 0.3 * high)


ONE = np.zeros(1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Ranking(np.zeros(3), None, np.empty(4, np.uint16)),
        lambda: Ranking(np.zeros(3), np.ones(2), np.empty(3, np.uint16)),
        lambda: Ranking(np.zeros(0), None, np.empty(0, np.uint16)),
        lambda: Ranking(np.zeros(3), None, np.empty(3, np.uint16), np.empty(2)),
        lambda: fill_bins((ranked(ONE)[0],), 0, 2),
        lambda: fill_bins((ranked(ONE)[0],), -1, 1),
        lambda: fill_bins((None,), 0, 0),
        lambda: ranked(ONE)[0].select(ONE, np.empty((2, 1))),
        lambda: ranked(ONE)[0].select(ONE, np.empty((1, 2))),
        lambda: ranked(ONE)[0].select(None, np.empty((1, 0))),
        lambda: ranked(ONE)[0].select(unaligned(ONE), np.empty((1, 1))),
        lambda: blend_pairs(ONE[:0], np.zeros((2, 1), np.intp), ONE, 8, np.empty(1)),
        lambda: blend_pairs(ONE, np.zeros((2, 1), np.intp), ONE, 8, np.empty(2)),
        lambda: has_repeats(unaligned(np.zeros(3))),
        lambda: rejoin_ties(unaligned(np.zeros(3)), 0, 0, 2),
        lambda: add_squared_jumps(np.zeros(3), unaligned(np.zeros(3))),
    ],
)
def test_what_would_go_out_of_bounds_is_refused(call):
    with pytest.raises((ValueError, TypeError)):
        call()
