"""Columns long enough to be counted in bins, against a full sort."""

import numpy as np
import pytest
from kernels.test_tallies import KINDS as EXTREME_KINDS
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from orthofeat import OrthogonalFeatures
from orthofeat._features.transformer import plan_of
from orthofeat._quantiles import queries

N = 150_001
KINDS = {
    **EXTREME_KINDS,
    "sorted": lambda rng, n: np.sort(rng.lognormal(0, 3, n)),
    "Cauchy": lambda rng, n: rng.standard_cauchy(n),
    "half tied": lambda rng, n: np.where(rng.random(n) < 0.5, 1.5, rng.lognormal(size=n)),
    "tight clusters": lambda rng, n: rng.integers(-20, 20, n) + 1e-11 * rng.normal(size=n),
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.random(n)),
    # Every 37th row is all that the sample sees.
    "a tie that the sample misses": lambda rng, n: np.where(
        np.arange(n) % 37, 2.0, rng.normal(size=n)
    ),
    "a sample of one value": lambda rng, n: np.where(np.arange(n) % 37, rng.normal(size=n), 0.0),
    "a sample of gaps": lambda rng, n: np.where(np.arange(n) % 2, rng.normal(size=n), np.nan),
}
del KINDS["any bits"], KINDS["extremes"]  # NumPy's percentiles overflow on them
kinds = pytest.mark.parametrize("kind", KINDS.values(), ids=KINDS)


def knots_of(x, weights=None, **options):
    features = OrthogonalFeatures(6, **{"family": "legendre"} | options).fit(
        x[:, None], sample_weight=weights
    )
    return plan_of(features).columns[0].basis.quantile_knots()


@kinds
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_knots_are_numpys_to_the_last_bit(either_selection, rng, kind, dtype):
    x = kind(rng, N).astype(dtype)
    assert_array_equal(knots_of(x), np.nanpercentile(x, 100 * np.linspace(0, 1, 1000)))


@kinds
@pytest.mark.parametrize("family", ["legendre", "empirical"])
def test_whole_weights_are_repeats(either_selection, rng, kind, family):
    x, weights = kind(rng, N), rng.integers(0, 4, N)
    assert_array_equal(
        knots_of(x, weights, family=family), knots_of(x.repeat(weights), family=family)
    )


@kinds
def test_empirical_features_are_orthonormal(either_selection, rng, kind):
    x, weights = kind(rng, N), rng.random(N)
    features = OrthogonalFeatures(6, family="empirical", handle_missing="zeros")
    F = features.fit_transform(x[:, None], sample_weight=weights)
    gram = (F.T * weights) @ F / weights[x == x].sum()
    assert_allclose(gram, np.eye(len(gram)), atol=1e-10)


def test_a_bin_too_crowded_to_gather_is_narrowed_in_passes(rng, monkeypatch):
    monkeypatch.setattr("orthofeat._quantiles.ranking._MOST_CROWDING", 1)
    x = 1 + 1e-13 * rng.normal(size=1_500_000)
    x[::7] = rng.normal(size=len(x[::7]))
    assert_array_equal(knots_of(x), np.percentile(x, 100 * np.linspace(0, 1, 1000)))


def test_the_whole_range_of_floats(either_selection, rng):
    x = EXTREME_KINDS["any bits"](rng, 999 * 150 + 1)
    ours, ordered = knots_of(x), np.sort(x)
    assert (ordered[149::150] <= ours[1:]).all()
    assert (ours[:-1] <= ordered[1::150]).all()


@pytest.mark.parametrize("outliers", [(), (1e9,), (-1e9,), (-1e9, 1e9)])
def test_linear_terms_are_standardised_whatever_the_outliers(rng, outliers):
    x = np.append(rng.normal(5e3, size=N), outliers)
    linear = OrthogonalFeatures(0, include_linear=True).fit_transform(x[:, None])[:, 0]
    assert_allclose(linear, (x - x.mean()) / x.std(), rtol=1e-11, atol=1e-10)


def test_results_do_not_depend_on_the_threads(rng):
    X, weights = rng.lognormal(size=(N, 5)).round(3), rng.random(N)
    features = OrthogonalFeatures(4, family="empirical", include_linear=True)
    expected = features.fit_transform(X, sample_weight=weights)
    with threadpool_limits(1):
        assert_array_equal(features.fit_transform(X, sample_weight=weights), expected)


def test_a_column_that_changes_between_passes_is_an_error(rng, monkeypatch):
    x, scan = rng.normal(size=N), queries.scan

    def scan_then_change(*arguments):
        scan(*arguments)
        x[:] = rng.normal(size=N)

    monkeypatch.setattr(queries, "can_rank", lambda column: False)
    monkeypatch.setattr(queries, "scan", scan_then_change)
    with pytest.raises(ValueError, match="changed between two passes"):
        knots_of(x)


@pytest.mark.parametrize("place", [0, 700, -1])
def test_linear_terms_are_standardised_when_one_weight_dominates(rng, place):
    x, weights = np.sort(rng.normal(size=1000)), np.full(1000, 0.5)
    weights[place] = 1e15
    offsets = x - x[place]
    offsets -= np.average(offsets, weights=weights)
    features = OrthogonalFeatures(0, include_linear=True, mapping="minmax")
    linear = features.fit_transform(x[:, None], sample_weight=weights)[:, 0]
    assert_allclose(
        linear, offsets / np.average(offsets**2, weights=weights) ** 0.5, rtol=1e-8, atol=1e-7
    )
