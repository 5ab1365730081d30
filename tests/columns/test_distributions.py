import pickle

import numpy as np
import pytest
from features.reference import chained, column, largest_correlation
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.interpolate import interp1d

from orthofeat import OrthogonalFeatures
from orthofeat._columns import best_fit

GIVEN = [stats.gamma(8, 2), stats.rv_histogram(([1, 3], [0, 9, 20]), density=False)]
if hasattr(stats, "Normal"):
    GIVEN.append(stats.Normal(mu=9, sigma=2))


@pytest.mark.parametrize("distribution", GIVEN)
def test_a_given_distribution(distribution):
    x = column(-3, 5, 9.5, 14, 1e9, np.nan)
    features = OrthogonalFeatures(5, mapping=distribution).fit(column(8, 10))
    expected = np.nan_to_num(legvander(2 * distribution.cdf(x[:, 0]) - 1, 5)[:, 1:])
    assert_allclose(features.transform(x), expected, atol=1e-13)
    assert features.distributions_ == [distribution]
    with pytest.raises(ValueError, match="infinity"):
        features.transform(column(np.inf))


def test_a_known_gamma_is_uncorrelated():
    x = stats.gamma(8, 2).rvs((200_000, 1), random_state=0)
    F = OrthogonalFeatures(20, mapping=stats.gamma(8, 2)).fit_transform(x)
    assert largest_correlation(F) <= 0.02


@pytest.mark.parametrize(
    "mapping", [stats.norm, stats.poisson(3), stats.norm(0, -1), stats.norm([0, 1]), np.tanh, 3]
)
def test_other_objects_are_refused(mapping):
    with pytest.raises(ValueError, match="mapping"):
        OrthogonalFeatures(mapping=mapping).fit(column(1, 2))


@pytest.mark.parametrize(
    "truth",
    [
        stats.gamma(8, 2),
        stats.gamma(0.3),
        stats.norm(-5, 10),
        stats.lognorm(1, scale=1e-200),
        stats.t(3, 1e200, 1e199),
    ],
    ids=lambda truth: f"{truth.dist.name}{truth.args}",
)
def test_best_fit_finds_the_distribution(truth):
    x = truth.rvs((200_000, 1), random_state=0)
    features = OrthogonalFeatures(10, mapping="best_fit").fit(x)
    found = features.distributions_[0]
    assert found.dist.name == truth.dist.name
    levels = np.linspace(0.01, 0.99, 20)
    assert_allclose(found.cdf(truth.ppf(levels)), levels, atol=0.01)
    F = features.transform(x)
    assert largest_correlation(F) <= 0.05
    assert_array_equal(pickle.loads(pickle.dumps(features)).transform(x[:9]), F[:9])


def test_best_fit_survives_failing_candidates(monkeypatch, rng):
    def fail(*args, **kwargs):
        raise RuntimeError("no convergence")

    x = rng.normal(size=(100, 1))
    monkeypatch.setattr(stats.norm, "fit", fail)
    monkeypatch.setattr(best_fit, "CANDIDATES", ("norm", "logistic"))
    features = OrthogonalFeatures(3, mapping="best_fit")
    assert features.fit(x).distributions_[0].dist.name == "logistic"

    monkeypatch.setattr(best_fit, "CANDIDATES", ("norm",))
    assert_allclose(features.fit_transform(x), chained(x, x, 3), atol=1e-13)
    assert features.distributions_ == [None]


@pytest.mark.parametrize("values", [[4], [4, 4], [0, 1, 1], [-1e308, 0, 1e308], [0, 5e-324]])
def test_best_fit_on_degenerate_columns(values):
    F = OrthogonalFeatures(3, mapping="best_fit").fit_transform(column(*values))
    assert (np.abs(F) <= 1).all()


def test_best_fit_takes_weights_as_repeats(rng):
    x, weights = rng.gamma(3, size=(60, 1)), rng.integers(0, 4, 60)
    features = OrthogonalFeatures(3, mapping="best_fit")
    expected = features.fit(x.repeat(weights, axis=0)).transform(x)
    assert_array_equal(features.fit_transform(x, sample_weight=weights), expected)


@pytest.mark.parametrize("family", ["auto", "empirical"])
@pytest.mark.parametrize("distribution", [stats.uniform(-1, 1), stats.expon(), *GIVEN[:2]])
def test_training_values_outside_the_support_are_refused(distribution, family, rng):
    features = OrthogonalFeatures(family=family, mapping=distribution)
    with pytest.raises(ValueError, match=r"Column 'x0' runs from -0\.9.* covers only"):
        features.fit(rng.uniform(-1, 1, (500, 1)))


@pytest.mark.filterwarnings("error")
def test_rounding_at_the_support_and_rows_of_zero_weight_are_not_refused():
    x = np.linspace(-np.pi, np.pi, 500)[:, None]
    features = OrthogonalFeatures(mapping=stats.uniform(-np.pi, 2 * np.pi))
    expected = features.fit_transform(x)
    for rounded in (x.astype(np.float32), x.round(6)):
        assert_allclose(features.fit_transform(rounded), expected, atol=1e-4)
    features.fit(np.vstack([x, [[9]]]), sample_weight=np.arange(501) < 500)


@pytest.mark.parametrize(
    "mapping", [stats.norm(), stats.norm(50, 90), stats.uniform(0, 500), "best_fit"]
)
def test_a_distribution_far_from_the_column_warns(mapping, rng):
    X = rng.normal(50, 9, (3000, 2))
    X[:, 1] += 100 * (rng.random(3000) < 0.3) + 50 * (rng.random(3000) < 0.1)
    X[:1000, 1] = 1 + rng.random(1000) / 100
    with pytest.warns(UserWarning, match="column 'x1' maps it far from uniform") as caught:
        OrthogonalFeatures(mapping={0: stats.norm(50, 9), 1: mapping}).fit(X)
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [3, 20, 300, 100_000])
def test_the_right_distribution_gives_no_warning(n, rng):
    X = rng.normal(size=(n, 20))
    assert OrthogonalFeatures(mapping=stats.norm()).fit(X).n_output_features_ == 160
    grid = np.linspace(-9, 9, n)  # the weights make this normal
    OrthogonalFeatures(mapping=stats.norm()).fit(grid[:, None], None, stats.norm.pdf(grid))


TABULATED = [
    stats.lognorm(1),
    stats.norm(1e9, 3),
    stats.expon(0, 1e-300),
    stats.cauchy(),
    stats.gamma(0.3),
    stats.laplace(2, 5),
    stats.triang(0.2),
    stats.beta(2, 3),
    stats.uniform(-1, 2),
]


@pytest.mark.parametrize("family", ["legendre", "chebyshev", "hermite_e"])
@pytest.mark.parametrize(
    "distribution", [*TABULATED, stats.beta(0.5, 0.5)], ids=lambda d: d.dist.name
)
def test_features_are_within_rounding_of_scipys_cdf_in_the_tails_too(
    isa, distribution, family, rng
):
    tails = 10 ** rng.uniform(-18, 0, 3000)
    inside = distribution.ppf(rng.random(5000))
    x = np.concatenate([inside, distribution.ppf(tails), distribution.isf(tails), [-1e308, 1e308]])
    x = x[np.isfinite(x)]  # An old SciPy has no finite quantile for the smallest tails.
    features = OrthogonalFeatures(20, family=family, mapping=distribution).fit(inside[:, None])
    of_levels = OrthogonalFeatures(20, family=family, mapping=stats.uniform()).fit(column(0, 1))
    with np.errstate(all="ignore"):
        u = distribution.cdf(x)
    expected = (
        legvander(2 * u - 1, 20)[:, 1:] if family == "legendre" else of_levels.transform(u[:, None])
    )
    assert_allclose(features.transform(x[:, None]), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize("distribution", TABULATED, ids=lambda d: d.dist.name)
def test_a_tabulated_distribution_needs_no_scipy_after_fit(distribution, monkeypatch):
    x = distribution.ppf(np.linspace(0.01, 0.99, 99))[:, None]
    features = OrthogonalFeatures(mapping=distribution).fit(x)
    expected = features.transform(x)
    monkeypatch.setattr(stats.rv_continuous, "cdf", None)
    assert_array_equal(pickle.loads(pickle.dumps(features)).transform(x), expected)


@pytest.mark.parametrize("degree", [30, 31, 100, 300])
def test_a_distribution_is_followed_closely_at_any_degree(degree):
    x = 2 * np.random.default_rng(0).normal(size=(3000, 1))
    found = OrthogonalFeatures(degree, mapping=stats.norm()).fit(x / 2).transform(x)
    u = stats.norm.cdf(x)
    expected = OrthogonalFeatures(degree, mapping=stats.uniform()).fit(stats.norm.cdf(x / 2))
    assert_allclose(found, expected.transform(u), rtol=0, atol=1e-12)


class WithoutInverse(stats.rv_continuous):
    def _cdf(self, x):
        return stats.logistic.cdf(x)

    def _ppf(self, q):
        raise NotImplementedError


class Interpolated(stats.rv_continuous):
    def _cdf(self, x):
        grid = np.linspace(-20, 20, 81)
        return interp1d(grid, stats.logistic.cdf(grid))(x)


@pytest.mark.parametrize("distribution", [WithoutInverse()(), Interpolated()()])
def test_a_distribution_needs_only_a_cdf_at_the_data(distribution):
    x = np.random.default_rng(0).logistic(size=(400, 1))
    found = OrthogonalFeatures(5, mapping=distribution).fit_transform(x)
    expected = legvander(2 * distribution.cdf(x[:, 0]) - 1, 5)[:, 1:]
    assert_allclose(found, expected, rtol=0, atol=1e-12)


def test_a_noisy_cdf_is_given_up_early():
    sizes = []

    class Noisy(stats.rv_continuous):
        def _cdf(self, x):
            sizes.append(x.size)
            return stats.norm.cdf(x + 1e-9 * np.sin(1e9 * x))

        _ppf = staticmethod(stats.norm.ppf)

    x, distribution = np.linspace(-1, 1, 9)[:, None], Noisy()()
    features = OrthogonalFeatures(1, mapping=distribution).fit(x)
    assert sum(sizes) < 2000
    assert_allclose(features.transform(x), 2 * distribution.cdf(x) - 1, rtol=0, atol=1e-15)


def test_best_fit_gives_the_default_features_if_no_distribution_fits():
    X = np.zeros((20_000, 1))
    X[:3, 0] = [1, 2, 3]
    fallen_back = OrthogonalFeatures(mapping="best_fit").fit(X)
    assert list(fallen_back.families_) == ["empirical"]
    np.testing.assert_array_equal(fallen_back.transform(X), OrthogonalFeatures().fit_transform(X))
