import numpy as np
import pytest
from features.reference import chained, column, largest_correlation, names, quantile_cdf, tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn.preprocessing import MinMaxScaler
from sklearn.utils import resample

from orthofeat import Gegenbauer, GeneralizedLaguerre, Jacobi, OrthogonalFeatures


def beta(a, b):
    return stats.beta(a, b, -1, 2)


# Each family's polynomials, and its weight as a distribution.
FAMILIES = {
    "legendre": (special.eval_legendre, beta(1, 1)),
    "chebyshev": (special.eval_chebyt, beta(0.5, 0.5)),
    "chebyshev_u": (special.eval_chebyu, beta(1.5, 1.5)),
    "hermite": (special.eval_hermite, stats.norm(0, 0.5**0.5)),
    "hermite_e": (special.eval_hermitenorm, stats.norm()),
    "laguerre": (special.eval_laguerre, stats.expon()),
    Jacobi(1, 2): (lambda k, t: special.eval_jacobi(k, 1, 2, t), beta(3, 2)),
    Gegenbauer(2): (lambda k, t: special.eval_gegenbauer(k, 2, t), beta(2.5, 2.5)),
    GeneralizedLaguerre(1.5): (lambda k, t: special.eval_genlaguerre(k, 1.5, t), stats.gamma(2.5)),
}
each_family = pytest.mark.parametrize("family", FAMILIES, ids=str)
FITS = [{}, {"mapping": "minmax"}, {"family": "empirical"}, {"family": "hermite_e"}]


@each_family
def test_the_cdf_is_carried_to_the_weight(isa, family, rng):
    polynomial, weight = FAMILIES[family]
    train, x = rng.lognormal(size=500), rng.uniform(0.2, 5, 77)
    expected = polynomial(np.arange(1, 7), weight.ppf(quantile_cdf(train, x))[:, None])
    F = OrthogonalFeatures(6, family=family).fit(train[:, None]).transform(x[:, None])
    assert_allclose(F, expected, rtol=1e-10, atol=1e-10)


@each_family
def test_no_mapping_and_unit_variance(family):
    polynomial, weight = FAMILIES[family]
    t = weight.rvs((20, 1), random_state=0)
    expected = polynomial(np.arange(1, 4), t)
    features = OrthogonalFeatures(3, family=family, mapping=None)
    assert_allclose(features.fit_transform(t), expected, atol=1e-12)
    ratio = expected / features.set_params(normalize=True).fit_transform(t)
    variance = weight.expect(lambda t: polynomial(3, t) ** 2)
    assert_allclose(ratio[:, 2] ** 2, variance, rtol=1e-6)


@each_family
@pytest.mark.parametrize("mapping", ["quantile", stats.norm()])
def test_finite_at_and_beyond_the_ends(family, mapping):
    features = OrthogonalFeatures(20, family=family, mapping=mapping).fit(column(-50, 0, 50))
    F = features.transform(column(-1e308, -50, 50, 1e308))
    assert np.isfinite(F).all()
    assert_array_equal(F[[0, 3]], F[[1, 2]])


@pytest.mark.parametrize(
    ("family", "degree", "bound"),
    [
        ("legendre", 20, 0.02),
        ("chebyshev", 10, 0.02),
        ("chebyshev_u", 10, 0.05),
        ("hermite_e", 3, 0.05),
        (Jacobi(1, 2), 6, 0.07),
        ("laguerre", 2, 0.08),
    ],
)
def test_features_are_uncorrelated(lognormal, family, degree, bound):
    F = OrthogonalFeatures(degree, family=family).fit_transform(lognormal)
    assert largest_correlation(F) <= bound


def test_minmax(rng):
    train, X = rng.normal(size=(50, 3)), 2 * rng.normal(size=(50, 3))
    t = MinMaxScaler((-1, 1), clip=True).fit(train).transform(X)
    F = OrthogonalFeatures(9, mapping="minmax").fit(train).transform(X)
    assert_allclose(F, legvander(t, 9)[..., 1:].reshape(50, -1), atol=1e-13)


def test_overflow_without_a_mapping_warns():
    with pytest.warns(RuntimeWarning, match="overflow"):
        OrthogonalFeatures(5, mapping=None).fit_transform(column(1e100))


def test_linear_term_is_standardised_and_clipped(rng):
    train = np.append(rng.lognormal(size=99), np.nan)[:, None]
    x = column(-5, 1, 2, 1e9, np.nan)
    features = OrthogonalFeatures(0, include_linear=True, handle_missing="zeros").fit(train)
    clipped = np.clip(x, np.nanmin(train), np.nanmax(train))
    expected = np.nan_to_num((clipped - np.nanmean(train)) / np.nanstd(train))
    assert_allclose(features.transform(x), expected, atol=1e-13)
    assert not features.fit(column(3, 3)).transform(x).any()


class TestGaps:
    train = np.array([[1, 1], [np.nan, 2], [3, 3]])
    X = np.array([[np.nan, 3], [3, np.nan]])

    def test_indicator_only_where_fit_saw_gaps(self):
        features = OrthogonalFeatures(2).fit(self.train)
        assert names(features) == ["P1(x0)", "P2(x0)", "missing(x0)", "P1(x1)", "P2(x1)"]
        assert features.transform(self.X).tolist() == [[0, 0, 1, 1, 1], [1, 1, 0, 0, 0]]

    def test_zeros(self):
        features = OrthogonalFeatures(1, handle_missing="zeros").fit(self.train)
        assert features.transform(self.X).tolist() == [[0, 1], [1, 0]]

    def test_error(self):
        with pytest.raises(ValueError, match="'x0' contains NaN"):
            OrthogonalFeatures(handle_missing="error").fit(self.train)

    def test_masked_values_are_gaps(self):
        X = np.ma.masked_equal([[1], [99], [3]], 99)
        assert OrthogonalFeatures(1).fit_transform(X).tolist() == [[-1, 0], [0, 1], [1, 0]]

    @pytest.mark.parametrize("options", [*FITS, {"mapping": "best_fit"}, {"divisor": "exp"}])
    def test_an_empty_column_gives_zeros(self, options):
        features = OrthogonalFeatures(2, include_linear=True, **options).fit(column(np.nan, np.nan))
        F = features.transform(column(1, np.nan))
        assert not F[:, :-1].any()
        assert F[:, -1].tolist() == [0, 1]


@pytest.mark.parametrize("options", FITS, ids=str)
@pytest.mark.parametrize("unit", [2.0**-1060, 2.0**-30, 2.0**1020])
def test_the_unit_does_not_matter(isa, options, unit):
    train, X = column(-15, -14, 9, 9, 15), column(-15.5, -15, -14.5, 0, 9, 10, 15)
    features = OrthogonalFeatures(4, include_linear=True, **options)
    expected = features.fit(train).transform(X)
    assert_allclose(features.fit(train * unit).transform(X * unit), expected, atol=1e-12)


@pytest.mark.parametrize("options", FITS, ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_knots_as_far_apart_as_floats_go(options, dtype):
    end = np.finfo(dtype).max
    features = OrthogonalFeatures(1, **options).fit(np.array([[-end], [end]]))
    assert_allclose(features.transform(np.zeros((1, 1), dtype)), 0, atol=1e-12)


class TestWeights:
    @given(
        tables(),
        st.integers(0, 1000),
        st.sampled_from([*FITS, {"divisor": "linear"}, {"categorical_features": [0]}]),
        st.sampled_from([7, 1000]),
    )
    def test_whole_weights_are_repeats(self, table, seed, options, n_quantiles):
        train, X = table
        weights = np.random.default_rng(seed).integers(0, 4, len(train))
        weights[0] += 1
        features = OrthogonalFeatures(4, include_linear=True, n_quantiles=n_quantiles, **options)
        expected = features.fit(train.repeat(weights, axis=0)).transform(X)
        F = features.fit(train, sample_weight=weights).transform(X)
        assert_allclose(F, expected, rtol=0, atol=1e-10)

    def test_knots_are_those_of_the_repeated_rows_exactly(self, rng):
        X, weights = rng.integers(0, 40, (90, 2)).astype(float), rng.integers(0, 5, 90)
        expected = OrthogonalFeatures().fit(X.repeat(weights, axis=0)).transform(X)
        assert_array_equal(OrthogonalFeatures().fit_transform(X, sample_weight=weights), expected)

    @pytest.mark.parametrize("options", [*FITS, {"divisor": "linear"}], ids=str)
    @pytest.mark.parametrize("unit", [2.0**-900, 2.0**900])
    def test_only_ratios_of_other_weights_matter(self, rng, options, unit):
        X, weights = rng.random((200, 1)), rng.random(200)
        features = OrthogonalFeatures(3, include_linear=True, **options)
        expected = features.fit_transform(X, sample_weight=weights)
        assert_allclose(features.fit_transform(X, sample_weight=weights * unit), expected)

    def test_orthogonal_under_the_weights(self, lognormal):
        weights = 1 / (1 + lognormal[:, 0])
        F = OrthogonalFeatures(10, normalize=True).fit_transform(lognormal, sample_weight=weights)
        assert_allclose(F.T * weights @ F / weights.sum(), np.eye(10), atol=0.02)

    @pytest.mark.parametrize("weights", [[1, -1], [0, 0], [1, np.nan], [1], [[1], [1]], ["a", "b"]])
    def test_bad_weights(self, weights):
        with pytest.raises(ValueError, match="sample_weight"):
            OrthogonalFeatures().fit(column(1, 2), sample_weight=weights)


class TestSubsample:
    def test_draws_the_rows_that_scikit_learn_draws(self, rng):
        X = rng.normal(size=(500, 2))
        drawn = resample(X, replace=False, n_samples=100, random_state=3)
        F = OrthogonalFeatures(4, n_quantiles=20, subsample=100, random_state=3).fit_transform(X)
        assert_allclose(F, chained(drawn, X, 4, 20), atol=1e-12)

    @pytest.mark.parametrize("background", [np.nan, 0.0])
    def test_a_column_that_it_misses_uses_all_rows(self, background):
        X = np.full((200, 1), background)
        X[[3, 50, 120], 0] = 1, 2, 3
        features = OrthogonalFeatures(1, n_quantiles=200, subsample=10, random_state=0).fit(X)
        F = features.transform(column(1, 2, 3))[:, :1]
        assert_allclose(F, chained(X, column(1, 2, 3), 1), atol=1e-13)

    def test_gaps_categories_and_ranges_come_from_all_rows(self, rng):
        X = np.column_stack([rng.random(500), np.zeros(500)])
        X[:2] = [[np.nan, 1], [99, 2]]
        features = OrthogonalFeatures(2, mapping="minmax", categorical_features=[1])
        expected = features.fit_transform(X)
        features.set_params(subsample=20, random_state=0)
        assert_array_equal(features.fit_transform(X), expected)

    def test_drawn_rows_of_no_weight(self, rng):
        X, weights = rng.random((200, 1)), np.zeros(200)
        weights[[3, 50, 120]] = 1
        features = OrthogonalFeatures(2, subsample=10, random_state=0)
        F = features.fit_transform(X, sample_weight=weights)
        assert_allclose(F, chained(X[weights > 0], X, 2), atol=1e-13)
