import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import dtypes, laid_out, layouts, row_counts, seeds
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat._kernels import (
    CodeCounts,
    Extent,
    Gatherer,
    HatProducts,
    Histogram,
    Piecewise,
    Sieve,
    Tally,
    scan,
)
from orthofeat._quantiles.sieve import keys_of, values_of

BIG = np.finfo(float).max
KINDS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "ties": lambda rng, n: rng.integers(-3, 4, n) * 0.5,
    "any bits": lambda rng, n: np.nan_to_num(np.frombuffer(rng.bytes(8 * n))),
    "subnormal": lambda rng, n: rng.integers(-50, 50, n) * 5e-324,
    "extremes": lambda rng, n: rng.choice([-BIG, -0.0, 0.0, 5e-324, BIG], n),
    "nested clusters": lambda rng, n: 1 + 2.0 ** -rng.integers(0, 53, n) * rng.integers(1, 4, n),
}
levels = (np.array([[keys_of(np.array([-2.0]))[0], 61, 6]]), np.array([[-(2**62), 58, 40]] * 6))


@given(seeds, row_counts, st.sampled_from(["i1", "i4", "i8"]), st.booleans())
def test_codes_are_counted_as_by_bincount(seed, n, dtype, weighted):
    rng = np.random.default_rng(seed)
    codes, weights = rng.integers(-3, 9, n).astype(dtype), rng.random(n) if weighted else None
    tally = CodeCounts(np.zeros(6))
    scan((tally,), (codes,), (weights,))
    places = np.where((codes >= 0) & (codes < 5), codes, 5)
    assert_array_equal(tally.counts, np.bincount(places, weights, 6))


@given(seeds, row_counts, dtypes, layouts, st.booleans())
def test_tallies_agree_with_numpy(isa, seed, n, dtype, layout, weighted):
    rng = np.random.default_rng(seed)
    X = np.where(rng.random((n, 1)) < 0.1, np.nan, rng.normal(size=(n, 1))).astype(dtype)
    column, weights = laid_out(X, layout)[:, 0], rng.integers(0, 3, n) / 2 if weighted else None
    each = np.ones(n) if weights is None else weights
    kept = (each > 0) & ~np.isnan(column)
    x, w = column[kept].astype(float), each[kept]

    sieve, knots = Sieve(levels), np.array([-1.0, 0.0, 0.3, 2.0])
    wanted = (np.arange(sieve.n_bins) % 2).astype(np.uint8)
    tallies = extent, histogram, gatherer, hats = (
        Extent(),
        Histogram(sieve, np.empty((sieve.n_bins, 4), np.int64)),
        Gatherer(sieve, wanted, np.empty((2, n + 1))),
        HatProducts(Piecewise(knots, np.arange(4.0)), np.zeros((4, 3))),
    )
    for rows in (slice(n // 3), slice(n // 3, n)):
        scan(tallies, (column[rows],) * 4, (None if weights is None else weights[rows],) * 4)

    assert {(t.size, t.has_gaps) for t in tallies} == {(len(x), np.isnan(column[each > 0]).any())}
    assert (extent.low, extent.high) == (x.min(initial=np.inf), x.max(initial=-np.inf))
    assert extent.weight == w.sum()
    bins = np.empty(len(x), np.int64)
    sieve.bins_of(x, bins)
    assert (np.diff(bins[np.argsort(x)]) >= 0).all()
    assert_array_equal(histogram.bins[:, 0], np.bincount(bins, minlength=sieve.n_bins))
    for bin in np.unique(bins):
        inside = x[bins == bin]
        assert_array_equal(values_of(histogram.bins[bin, 1:3]), [inside.min(), inside.max()])
        assert histogram.bins[bin, 3:].view(float) == (w[bins == bin].sum() if weighted else 0)
    assert_array_equal(gatherer.found[:, : gatherer.count], [x[bins % 2 > 0], w[bins % 2 > 0]])
    t, knot = np.modf(np.interp(x, knots, range(4)))
    products = [(1 - t) ** 2, t * (1 - t), t**2]
    assert_allclose(
        hats.sums.T, [np.bincount(knot.astype(int), w * p, 4) for p in products], atol=1e-11
    )


def test_a_full_gatherer_only_counts():
    found = np.full((1, 9), -1.0)
    gatherer = Gatherer(Sieve(()), np.ones(1, np.uint8), found[:, :4])
    scan((gatherer,), (np.arange(1000.0),), (None,))
    assert gatherer.count == 1000
    assert_array_equal(found[0], [0, 1, 2, 999, -1, -1, -1, -1, -1])


def test_positions_beyond_the_sums_are_held_inside():
    hats = HatProducts(
        Piecewise(np.arange(3.0), np.array([-1e300, np.nan, 1e300])), np.zeros((2, 3))
    )
    scan((hats,), (np.array([-np.inf, 0.5, 1, 2, np.inf]),), (None,))
    assert hats.sums.sum() == 5


@pytest.mark.parametrize(
    "call",
    [
        lambda: CodeCounts(np.zeros(0)),
        lambda: Sieve((np.array([[0, 64, 1]]),)),
        lambda: Sieve((np.array([[0, 0, 0]]),)),
        lambda: Sieve((np.array([[0, 0, 2]]), np.array([[0, 0, 2]]))),
        lambda: Sieve(levels).bins_of(np.zeros(3), np.zeros(2, np.int64)),
        lambda: Histogram(Sieve(levels), np.empty((3, 4), np.int64)),
        lambda: Gatherer(Sieve(levels), np.ones(1, np.uint8), np.empty((1, 5))),
        lambda: Gatherer(Sieve(()), np.ones(1, np.uint8), np.empty((1, 0))),
        lambda: HatProducts(Piecewise(np.zeros(1), np.zeros(1)), np.empty((0, 3))),
        lambda: scan((), (), ()),
        lambda: scan((None,), (np.zeros(3),), (None,)),
        lambda: scan((Tally(),), (np.zeros(3),), (np.zeros(2),)),
        lambda: scan((Tally(), Tally()), (np.zeros(3), np.zeros(2)), (None, None)),
    ],
)
def test_what_would_go_out_of_bounds_is_refused(call):
    with pytest.raises((ValueError, TypeError)):
        call()
