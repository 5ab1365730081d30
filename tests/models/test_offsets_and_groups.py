"""The arguments `offset` and `groups`, against scikit-learn and SciPy on the stored features."""

import pickle

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from model_data import regression
from numpy.testing import assert_allclose
from scipy import optimize, special
from sklearn import config_context
from sklearn.linear_model import Ridge, TweedieRegressor
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_validate

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor

X, Y = regression(600)
FRAME = pd.DataFrame(X, columns=list("abc"))
OFFSET = np.random.default_rng(1).normal(3, 1, len(Y))
COUNTS = np.random.default_rng(2).poisson(np.exp(OFFSET + np.sin(X[:, 0]) - 2))
GROUPS = np.arange(len(Y)) // 20


def own(kind=OrthogonalRegressor, **parameters):
    return kind(OrthogonalFeatures(4), **{"alpha": 2.0} | parameters)


@pytest.mark.parametrize("loss", ["squared_error", "quantile"])
@pytest.mark.parametrize("features", ["auto", OrthogonalFeatures(4)])
def test_without_a_link_an_offset_is_subtracted(loss, features):
    model = OrthogonalRegressor(features, loss=loss)
    expected = model.fit(X, Y - OFFSET).predict(X) + OFFSET
    assert_allclose(model.fit(X, Y, offset=OFFSET).predict(X, OFFSET), expected)
    assert model.score(X, Y, offset=OFFSET) == pytest.approx(r2_score(Y, expected))


@pytest.mark.parametrize(("loss", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
@pytest.mark.parametrize("features", ["auto", OrthogonalFeatures(4)])
def test_under_a_log_link_an_offset_is_an_exposure(loss, power, features):
    """The deviance of y at exposure e is that of y / e, weighted by e ** (2 - power)."""
    y, exposure = COUNTS + 0.5, np.exp(OFFSET)
    model = OrthogonalRegressor(features, loss=loss).fit(X, y, offset=OFFSET)
    F, weights = model.features_.transform(X), exposure ** (2 - power)
    peer = TweedieRegressor(
        power=power, alpha=model.alpha_ / weights.sum(), solver="newton-cholesky", tol=1e-10
    )
    rate = peer.fit(F, y / exposure, weights).predict(F)
    assert_allclose(model.predict(X, offset=0), rate, rtol=1e-5)
    assert_allclose(model.predict(X, offset=OFFSET), rate * exposure, rtol=1e-5)
    assert np.corrcoef(np.log(rate), np.sin(X[:, 0]))[0, 1] > 0.9


def test_a_bounded_target(rng):
    y = special.expit(X[:, 0] + OFFSET - 3 + rng.normal(0, 0.1, len(X)))
    model = OrthogonalRegressor(loss="bounded").fit(X, y, offset=OFFSET)
    assert model.score(X, y, offset=OFFSET) > 0.98


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("features", ["auto", OrthogonalFeatures(3)])
def test_classes_minimise_the_log_loss_with_their_offset(n_classes, features, rng):
    offset = rng.normal(2, 1, (len(X), n_classes)) + np.arange(n_classes)
    y = np.argmax(
        offset
        + np.outer(X[:, 0], range(n_classes))
        - np.arange(n_classes)
        + rng.gumbel(size=offset.shape),
        1,
    )
    given = offset[:, 1] - offset[:, 0] if n_classes == 2 else offset
    model = OrthogonalClassifier(features).fit(X, y, offset=given)
    F = np.c_[model.features_.transform(X), np.ones(len(X))]

    def log_probabilities(coef):
        eta = F @ coef.reshape(F.shape[1], -1)
        return special.log_softmax(offset + (eta * [0, 1] if n_classes == 2 else eta), axis=1)

    def objective(coef):
        ridge = model.alpha_ * np.square(coef.reshape(F.shape[1], -1)[:-1]).sum() / 2
        return ridge - log_probabilities(coef)[np.arange(len(y)), y].sum()

    best = optimize.minimize(objective, np.zeros(F.shape[1] * len(model.coef_))).x
    assert_allclose(model.predict_log_proba(X, given), log_probabilities(best), atol=1e-3)
    assert_allclose(model.predict_proba(X, given), np.exp(log_probabilities(best)), atol=1e-3)
    assert model.score(X, y, offset=given) == np.mean(model.predict(X, given) == y)


def test_the_size_of_an_offset_changes_only_the_intercept():
    near, far = (own(loss="poisson").fit(X, COUNTS, offset=OFFSET + c) for c in (0, 500))
    assert_allclose(far.coef_, near.coef_, atol=1e-6)
    assert far.intercept_ == pytest.approx(near.intercept_ - 500)


def test_clipping_comes_after_the_offset():
    assert own(clip=True).fit(X, Y, offset=OFFSET).predict(X, offset=1e6).max() == Y.max()


def test_a_model_with_an_offset_needs_one_to_predict():
    model = pickle.loads(pickle.dumps(own().fit(X, Y, offset=OFFSET)))
    for call in (lambda: model.predict(X), lambda: model.score(X, Y)):
        with pytest.raises(ValueError, match="was fitted with an offset"):
            call()
    assert_allclose(model.fit(X, Y).predict(X, offset=1), model.predict(X) + 1)


def test_the_automatic_loss_refuses_an_offset():
    with pytest.raises(ValueError, match="Name the loss"):
        OrthogonalRegressor().fit(X, Y, offset=OFFSET)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("offset", OFFSET[1:], "offset"),
        ("offset", np.r_[np.nan, OFFSET[1:]], "offset contains NaN"),
        ("offset", np.r_[-np.inf, OFFSET[1:]], "exposure is 0"),
        ("offset", pd.array([None, *GROUPS[1:]], "Int64"), "offset .*missing values"),
        ("offset", ["a"] * len(Y), "offset must hold numbers"),
        ("offset", np.c_[OFFSET, OFFSET], "offset must have one value"),
        ("groups", GROUPS[1:], "groups"),
        ("groups", np.r_[np.nan, GROUPS[1:]], "groups contains NaN"),
        ("groups", [None, *map(str, GROUPS[1:])], "groups contains NaN"),
        ("groups", np.c_[GROUPS, GROUPS], "one label for each row"),
        ("groups", np.zeros(len(Y)), "only one group"),
    ],
)
@pytest.mark.parametrize("features", ["auto", OrthogonalFeatures(2)])
def test_bad_vectors_are_refused_by_name(name, values, message, features):
    model = OrthogonalRegressor(features, loss="poisson")
    with pytest.raises(ValueError, match=message):
        model.fit(X, COUNTS, **{name: values})
    assert not hasattr(model, "coef_")


@pytest.mark.parametrize("features", ["auto", OrthogonalFeatures(4)])
def test_dask_and_streams_give_the_model_of_memory(features):
    groups, model = (
        np.char.add("g", GROUPS.astype(str)),
        OrthogonalRegressor(features, loss="poisson"),
    )
    expected = model.fit(FRAME, COUNTS, offset=OFFSET, groups=groups).predict(FRAME, OFFSET)
    whole = FRAME.assign(y=COUNTS, log_years=OFFSET, site=groups)

    query = ds.dataset(pa.table(whole))
    model.fit(query, "y", offset="log_years", groups="site")
    assert list(model.feature_names_in_) == list(FRAME)
    assert_allclose(
        model.predict(query, "log_years").read_all()["prediction"].to_numpy(), expected, rtol=1e-5
    )
    assert model.score(query, "y", offset="log_years") == pytest.approx(r2_score(COUNTS, expected))

    with dask.config.set(scheduler="synchronous"):
        parts = dd.from_pandas(whole, npartitions=3)
        inputs, offset = parts[list(FRAME)], parts["log_years"]
        model.fit(inputs, parts["y"], offset=offset, groups=parts["site"])
        for given in (offset, OFFSET):
            assert_allclose(model.predict(inputs, given).compute(), expected, rtol=1e-5)
        assert_allclose(model.predict(inputs, 0).compute(), expected / np.exp(OFFSET), rtol=1e-5)


def test_a_splitter_gets_the_groups():
    model = own(alpha=[1, 100], cv=GroupKFold(3)).fit(X, Y, groups=GROUPS)
    F = model.features_.transform(X)
    scores = cross_validate(
        Ridge(1), F, Y, groups=GROUPS, cv=GroupKFold(3), scoring="neg_mean_squared_error"
    )
    assert model.cv_results_["mean_test_score"][0] == pytest.approx(scores["test_score"].mean())
    with pytest.raises(ValueError, match="GroupKFold needs groups"):
        model.fit(X, Y)


def test_a_number_of_folds_keeps_groups_whole(rng):
    frame, y = pd.DataFrame({"g": pd.Categorical(GROUPS)}), rng.normal(size=30)[GROUPS]
    scores = [
        own(alpha=[0.1, 1]).fit(frame, y, groups=g).cv_results_["mean_test_score"][0]
        for g in (None, GROUPS)
    ]
    assert -scores[0] < 0.01 * y.var() < y.var() < -scores[1]


def test_both_are_routed():
    with config_context(enable_metadata_routing=True):
        model = own(loss="poisson", alpha=[1, 10], cv=GroupKFold(3))
        model.set_fit_request(offset=True).set_score_request(offset=True)
        params = {"groups": GROUPS, "offset": OFFSET}
        found = cross_validate(
            model, X, COUNTS, params=params, cv=GroupKFold(3), error_score="raise"
        )
    assert found["test_score"].min() > 0.7
