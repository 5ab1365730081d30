import numpy as np
import pytest
from features.reference import names
from numpy.testing import assert_allclose

from orthofeat import OrthogonalFeatures, OrthogonalRegressor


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
