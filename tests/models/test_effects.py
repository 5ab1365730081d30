import pickle

import numpy as np
import pandas as pd
import pytest
from model_data import mixed_frame, regression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor


def test_a_curve_is_the_column_s_term_at_each_value_category_and_gap():
    frame, y = mixed_frame(1500)
    frame["town"] = frame["town"].where(frame["age"] != 30)
    frame["t"] = pd.date_range("2020", periods=1500, freq="7h").where(frame["age"] != 31)
    model = OrthogonalRegressor().fit(frame, y)
    for j, name in enumerate(frame):
        curve = model.effect(name)
        assert list(curve) == ["value", "effect", "lower", "upper"]
        assert_array_equal(curve["effect"], model.effect(j)["effect"])
        assert pd.isna(curve["value"]).sum() == frame[name].isna().any()
        rows = frame.iloc[[0] * len(curve["value"])].assign(**{name: curve["value"]})
        terms = model.predict_terms(rows)[:, model.term_names_.index(name)]
        assert_allclose(curve["effect"], terms, atol=1e-9)
        assert (curve["lower"] < curve["upper"]).all()
    assert set(model.effect("town")["value"][:-1]) == {"north", "south", "east", "west"}
    assert_array_equal(model.effect(("t", "day"))["value"], np.arange(25))
    assert_array_equal(model.effect("t@day")["upper"], model.effect(("t", "day"))["upper"])


@pytest.mark.parametrize("alpha", [0, 20])
def test_bands_are_those_of_a_dense_ridge(alpha):
    X, y = regression(200)
    model = OrthogonalRegressor(OrthogonalFeatures(5), alpha=alpha).fit(X, y)
    F = model.features_.transform(X)
    centred = F - F.mean(axis=0)
    inverse = np.linalg.inv(centred.T @ centred + alpha * np.eye(15))
    free = 200 - 1 - np.trace(inverse @ centred.T @ centred)
    noise = np.square(y - model.predict(X)).sum() / free
    curve = model.effect(1, level=0.8)
    D = (model.features_.transform(np.outer(curve["value"], [0, 1, 0])) - F.mean(axis=0))[:, 5:10]
    margin = stats.norm.ppf(0.9) * np.sqrt(noise * (D @ inverse[5:10, 5:10] * D).sum(axis=1))
    assert_allclose(
        [curve["upper"] - curve["effect"], curve["effect"] - curve["lower"]], [margin] * 2
    )


def draw(loss, eta, rng, exposure):
    if loss == "log_loss":
        return rng.random(len(eta)) < special.expit(eta)
    if loss == "poisson":
        return rng.poisson(exposure * np.exp(eta)) / exposure
    return rng.gamma(2, np.exp(eta) / 2) if loss == "gamma" else eta + rng.normal(size=len(eta))


@pytest.mark.parametrize(
    "features", ["auto", OrthogonalFeatures(8, smoothness=2)], ids=["auto", "own"]
)
@pytest.mark.parametrize("loss", ["squared_error", "poisson", "gamma", "log_loss"])
def test_bands_cover_the_true_curves(loss, features):
    truths, hits = [lambda x: np.sin(3 * x), lambda x: x * x, lambda x: x / 2], []
    for rng in map(np.random.default_rng, range(16)):
        X, exposure = rng.uniform(-1, 1, (1500, 3)), rng.uniform(0.1, 2, 1500)
        y = draw(loss, sum(f(x) for f, x in zip(truths, X.T, strict=True)), rng, exposure)
        options = {"features": features, "alpha": "auto" if features == "auto" else 1}
        if loss == "log_loss":
            model = OrthogonalClassifier(**options).fit(X, y)
        else:
            model = OrthogonalRegressor(loss=loss, **options)
            model.fit(X, y, exposure if loss == "poisson" else None)
        for j, truth in enumerate(truths):
            curve = model.effect(j)
            weights = exposure if loss == "poisson" else None
            true = truth(curve["value"]) - np.average(truth(X[:, j]), weights=weights)
            hits.append(np.mean((curve["lower"] <= true) & (true <= curve["upper"])))
    assert 0.9 <= np.mean(hits) <= 0.99


def test_bands_of_several_classes_are_near_those_of_the_whole_hessian(rng):
    X = rng.normal(size=(3000, 1))
    y = np.argmax(X * [0.5, 0, -0.3] + [1, 0, -0.5] + rng.gumbel(size=(3000, 3)), axis=1)
    model = OrthogonalClassifier(OrthogonalFeatures(3), alpha=0.01).fit(X, y)
    F, p = model.features_.transform(X), model.predict_proba(X)
    A, W = np.c_[F, np.ones(3000)], p[:, :, None] * (np.eye(3) - p[:, None])
    covariance = np.linalg.pinv(np.einsum("ikm,ia,ib->kamb", W, A, A).reshape(12, 12), 1e-10)
    curve = model.effect(0)
    D = model.features_.transform(curve["value"][:, None]) - F.mean(axis=0)
    variances = np.einsum("ga,kakb,gb->gk", D, covariance.reshape(3, 4, 3, 4)[:, :3, :, :3], D)
    assert_allclose(curve["upper"] - curve["effect"], 1.96 * np.sqrt(variances), rtol=0.3)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_whole_weights_are_repeats_and_others_have_no_unit(loss, rng):
    X, y = regression()
    y, repeats = rng.poisson(y / 3), rng.integers(1, 4, len(y))

    def widths(X, y, weights=None):
        model = OrthogonalRegressor(OrthogonalFeatures(3, mapping="minmax"), alpha=0, loss=loss)
        curve = model.fit(X, y, weights).effect(0)
        return curve["upper"] - curve["lower"]

    assert_allclose(widths(X, y, repeats), widths(X.repeat(repeats, 0), y.repeat(repeats)), 1e-6)
    assert_allclose(widths(X, y, repeats / 7), widths(X, y, repeats * np.pi), 1e-6)


def test_exposure_in_whole_days_gives_the_bands_of_exposure_in_years(rng):
    X, days = rng.random((5000, 1)), rng.integers(30, 365, 5000)
    counts, widths = rng.poisson(days / 365 * np.exp(X[:, 0])), []
    for exposure in (days, days / 365):
        model = OrthogonalRegressor(OrthogonalFeatures(2), alpha=0, loss="poisson")
        curve = model.fit(X, counts / exposure, exposure).effect(0)
        widths.append(np.mean(curve["upper"] - curve["lower"]))
    assert widths[0] == pytest.approx(widths[1], rel=0.05)


@pytest.mark.parametrize(("degree", "l1_ratio"), [(5, 0.5), (900, 0)])
def test_some_models_have_no_bands(degree, l1_ratio):
    model = OrthogonalRegressor(OrthogonalFeatures(degree), alpha=1, l1_ratio=l1_ratio)
    curve = model.fit(*regression(100)).effect(0)
    assert np.isfinite(curve["effect"]).all()
    assert np.isnan([curve["lower"], curve["upper"]]).all()


def test_a_pickle_keeps_the_bands_but_no_covariance():
    model = OrthogonalRegressor(OrthogonalFeatures(200), alpha=1).fit(*regression(2000))
    stored = pickle.dumps(model)
    assert len(stored) < 100_000
    assert_array_equal(pickle.loads(stored).effect(2)["upper"], model.effect(2)["upper"])


def test_mistakes():
    model = OrthogonalRegressor(OrthogonalFeatures(), alpha=1).fit(*regression())
    for arguments, message in [
        ((3,), "3 columns"),
        (("age",), "unknown column"),
        ((0, 95), "level"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.effect(*arguments)
