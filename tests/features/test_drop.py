import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import OneHotEncoder

from orthofeat import OrthogonalFeatures, OrthogonalRegressor, Tensor


@pytest.fixture
def table(rng):
    n = 3000
    return pd.DataFrame(
        {
            "size": pd.Categorical(rng.choice(["s", "m", "l"], n), ["unused", "s", "m", "l"]),
            "town": pd.Series(rng.choice([*"abcd"], n, p=[0.01, 0.5, 0.48, 0.01])),
            "some": pd.Series(rng.choice(["u", "v"], n)).mask(rng.random(n) < 0.1),
            "only": "one",
            "flag": rng.random(n) < 0.1,
            "rating": pd.Series(rng.integers(5, size=n)).mask(rng.random(n) < 0.1),
            "constant": 3.0,
            "x": rng.lognormal(size=n),
        }
    )


@pytest.mark.parametrize("pooling", [{}, {"min_frequency": 100}, {"max_categories": 1}])
@pytest.mark.parametrize("sparse_output", [False, True])
def test_the_labels_are_those_of_one_hot_encoder(table, pooling, sparse_output):
    X = table[["town", "only"]]
    F = OrthogonalFeatures(drop="first", sparse_output=sparse_output, **pooling).fit_transform(X)
    expected = OneHotEncoder(drop="first", sparse_output=False, **pooling).fit_transform(X)
    assert_array_equal(F.toarray() if sparse_output else F, expected)


@pytest.mark.parametrize("interactions", [None, [Tensor(["size", "flag"], 4)]])
def test_the_design_has_full_rank(table, interactions):
    features = OrthogonalFeatures(drop="first", include_bias=True, interactions=interactions)
    F = features.fit_transform(table)
    assert np.linalg.cond(F) < 1000
    assert features.categories_[0] == ["s", "m", "l"]
    assert features.get_feature_names_out()[1:3].tolist() == ["size=m", "size=l"]


def test_an_unseen_label_is_reported(table):
    X, new = table[["town"]], pd.DataFrame({"town": ["z", "a"]})
    with pytest.warns(UserWarning, match="'town' has the value 'z'.*the first label"):
        assert not OrthogonalFeatures(drop="first").fit(X).transform(new).any()
    with pytest.raises(ValueError, match="'town' has the value 'z'"):
        OrthogonalFeatures(drop="first", handle_unknown="error").fit(X).transform(new)


@pytest.mark.parametrize("n_labels", [4, 200])
def test_a_model_fits_and_explains_the_first_label(n_labels, rng):
    X = pd.DataFrame(
        {"c": pd.Categorical(rng.integers(n_labels, size=4000)), "x": rng.random(4000)}
    )
    y = np.cos(X["c"].astype(int)) + X["x"] + rng.normal(size=4000)
    features = OrthogonalFeatures(2, drop="first")
    model, F = OrthogonalRegressor(features, alpha=0).fit(X, y), features.fit_transform(X)
    assert_allclose(model.coef_, LinearRegression().fit(F, y).coef_, atol=1e-8)
    assert_allclose(model.predict_terms(X).sum(axis=1) + model.term_baseline_, model.predict(X))
