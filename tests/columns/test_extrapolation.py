import numpy as np
import pytest
from features.reference import names
from numpy.testing import assert_allclose

from orthofeat import OrthogonalFeatures, OrthogonalRegressor, Tensor


def test_the_linear_term_runs_on_and_the_polynomials_stop(isa, rng):
    x, beyond = rng.lognormal(size=(300, 1)), np.array([[-50], [-9], [200], [900], [np.nan]])
    features = OrthogonalFeatures(3, extrapolation="linear").fit(x)
    assert names(features) == ["P1(x0)", "P2(x0)", "P3(x0)", "linear(x0)"]
    F = features.transform(beyond)
    assert_allclose(F[:, 3:], np.nan_to_num((beyond - x.mean()) / x.std()))
    assert_allclose(F[:4, :3], features.transform([[x.min()]] * 2 + [[x.max()]] * 2)[:, :3])


@pytest.mark.parametrize("family", ["legendre", "empirical"])
@pytest.mark.parametrize("power", [1, 2])
def test_a_ridge_gives_the_linear_term_the_whole_trend(family, power):
    x = np.arange(500.0)[:, None] ** power
    features = OrthogonalFeatures(6, family=family, extrapolation={0: "linear"})
    model = OrthogonalRegressor(features, alpha=0.1).fit(x, 3 * x[:, 0])
    assert_allclose(model.predict(x[-1:] * 2), 6 * x[-1], rtol=1e-3)


def test_the_models_parameters_are_for_automatic_features():
    with pytest.raises(ValueError, match="extrapolation is for features='auto'"):
        OrthogonalRegressor(OrthogonalFeatures(), extrapolation="linear").fit([[0], [1]], [0, 1])


def test_the_search_still_finds_products_of_lines(rng):
    X = rng.random((1000, 2))
    y = (X - 0.5).prod(axis=1) + rng.normal(0, 0.01, len(X))
    assert OrthogonalRegressor(extrapolation="linear").fit(X, y).score(X, y) > 0.97


def test_a_share_gives_the_means_over_the_ends_of_the_range(rng):
    X = np.column_stack([np.arange(40.0) ** 2, rng.random(40)])
    parameters = {
        "family": "empirical",
        "include_linear": True,
        "interactions": [Tensor([0, 1], 2)],
    }
    features = OrthogonalFeatures(5, extrapolation={0: 0.25}, **parameters).fit(X)
    assert_allclose(features.transform(X), OrthogonalFeatures(5, **parameters).fit_transform(X))
    at_middle = features.transform(np.column_stack([X[:, 0], np.full(40, 0.5)]))
    beyond = [[-1e9, 0.5], [-1e-9, 0.5], [1521.000001, 0.5], [1e300, 0.5]]
    expected = np.repeat([at_middle[:10].mean(axis=0), at_middle[-10:].mean(axis=0)], 2, axis=0)
    assert_allclose(features.transform(beyond), expected, atol=1e-12)
    weights = rng.normal(size=expected.shape[1])
    assert_allclose(features.operator(np.array(beyond)) @ weights, expected @ weights)


@pytest.mark.parametrize(
    ("share", "family"), [(0.5, "legendre"), (0, "empirical"), (1.5, "empirical")]
)
def test_a_bad_share_is_refused(share, family):
    with pytest.raises(ValueError, match="extrapolation"):
        OrthogonalFeatures(family=family, extrapolation={0: share}).fit(np.eye(3))
