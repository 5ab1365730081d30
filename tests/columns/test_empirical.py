import numpy as np
import pytest
from features.reference import column, largest_correlation, names, tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose
from scipy import stats

from orthofeat import OrthogonalFeatures


def empirical(degree, **options):
    return OrthogonalFeatures(degree, family="empirical", handle_missing="zeros", **options)


@pytest.mark.parametrize("mapping", ["quantile", "minmax", None, stats.norm(10, 8)])
def test_equals_gram_schmidt(isa, rng, mapping):
    x = rng.integers(0, 25, 400).astype(float)
    if mapping == "quantile":
        u = stats.rankdata(x) / len(x)
    else:
        u = mapping.cdf(x) if hasattr(mapping, "cdf") else x / 24
    Q, R = np.linalg.qr(legvander(2 * u - 1, 6))
    expected = (Q * np.sign(np.diag(R)))[:, 1:] * len(x) ** 0.5
    assert_allclose(empirical(6, mapping=mapping).fit_transform(x[:, None]), expected, atol=1e-11)


@given(tables(), st.integers(1, 30), st.sampled_from([10, 1000]))
def test_orthonormal_on_any_column_and_bounded_off_it(isa, table, degree, n_quantiles):
    train, X = table[0][:, :1], table[1][:, :1]
    features = empirical(degree, n_quantiles=n_quantiles).fit(train)
    present = train[~np.isnan(train[:, 0])]
    F = features.transform(present)
    assert F.shape[1] <= min(degree, len(np.unique(present)) - 1)
    assert_allclose(F.T @ F / len(F), np.eye(F.shape[1]), atol=1e-10)
    assert_allclose(F.mean(axis=0), 0, atol=1e-10)
    assert (np.abs(features.transform(X)) <= np.abs(F).max(axis=0) + 1e-12).all()


def test_mostly_zeros(lognormal, rng):
    x = lognormal * (rng.random(lognormal.shape) > 0.92)
    assert largest_correlation(OrthogonalFeatures(20, family="legendre").fit_transform(x)) > 0.99
    F = empirical(20).fit_transform(x)
    assert F.shape[1] == 20
    assert largest_correlation(F) <= 0.02


@pytest.mark.parametrize("degree", [20, 100])
def test_up_to_a_thousand_distinct_values(lognormal, degree):
    x = np.minimum(np.round(lognormal * 50), 999)
    assert largest_correlation(empirical(degree).fit_transform(x)) <= 1e-10


def test_degree_is_capped_by_the_distinct_values():
    X = np.array([[4, 0, 1], [4, 1, 2], [4, 1, 7]])
    assert names(empirical(10**6).fit(X)) == ["P1(x1)", "P1(x2)", "P2(x2)"]


def test_linear_between_training_values_and_flat_outside():
    features = empirical(3).fit(column(0, 0, 0, 1, 5, 9))
    F = features.transform(column(1, 5, 2, 9, 1e300))
    assert_allclose(F[2], 0.75 * F[0] + 0.25 * F[1])
    assert_allclose(F[4], F[3])


def test_a_degree_that_would_take_hours_is_refused(lognormal):
    with pytest.raises(ValueError, match=r"'x0'.*degree 40000.*family='legendre'"):
        empirical(40_000).fit(lognormal)
