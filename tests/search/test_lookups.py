"""The lookups of the automatic models, from the fit to the explanations."""

import copy
import pickle
from dataclasses import replace

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from allocations import peak_memory
from model_data import shops
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import ElasticNet, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor, plot
from orthofeat._estimator import pickles
from orthofeat._search import entries, settings

FRAME, Y, _ = shops(6000)
NEW, NEW_Y, TRUTH = shops(3000, seed=1)
# A fit of the true entries leaves an error of about 0.14, and one without the shops 1.
GOOD = 0.2


@pytest.fixture(scope="module")
def model():
    return OrthogonalRegressor().fit(FRAME, Y)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(settings, "SETTINGS", replace(settings.SETTINGS, sample_rows=2500))


def test_every_label_and_combination_gets_its_effect_from_few_outputs(model):
    assert rmse(TRUTH, model.predict(NEW)) < GOOD
    assert len(model.coef_) < 250
    assert set(list(model.term_importances_)[:3]) == {"shop", "day:town", "x"}
    assert model.feature_importances_[0] == pytest.approx(1, abs=0.1)
    claimed = -model.cv_results_["mean_test_score"][0]
    assert claimed == pytest.approx(np.mean((model.predict(NEW) - NEW_Y) ** 2), rel=0.1)


def test_an_unseen_label_has_no_effect(model):
    shares = model.predict_terms(NEW[:1].assign(shop="new"))[0]
    assert abs(shares[model.term_names_.index("shop")]) < 0.1


def test_the_model_can_be_pickled(model):
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(NEW), model.predict(NEW))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("kind", ["ridge", "poisson", "two classes", "three classes"])
def test_a_model_equals_scikit_learns_on_the_stored_features(kind, is_weighted, rng):
    weights = rng.lognormal(0, 0.5, len(Y)) * 7 if is_weighted else np.ones(len(Y))
    y = {
        "ridge": Y,
        "poisson": rng.poisson(np.exp(Y / 2)),
        "two classes": Y > 0,
        "three classes": np.digitize(Y, [-1, 1]),
    }[kind]
    if "classes" in kind:
        model = OrthogonalClassifier().fit(FRAME, y, weights)
        peer = LogisticRegression(C=1 / model.alpha_, solver="newton-cholesky", tol=1e-10)
    else:
        model = OrthogonalRegressor(loss="poisson" if kind == "poisson" else "squared_error")
        alpha = model.fit(FRAME, y, weights).alpha_
        poisson = PoissonRegressor(alpha=alpha / weights.sum(), solver="newton-cholesky", tol=1e-10)
        peer = poisson if kind == "poisson" else Ridge(alpha)
    n_lookups, is_lookup = len(model.features_.lookups), model.features_.kinds_ == "lookup"
    assert is_lookup.sum() == n_lookups * (3 if kind == "three classes" else 1) > 0
    peer.fit(model.features_.transform(FRAME), y, weights)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5 * np.abs(peer.coef_).max())


def test_entries_keep_their_shrinkage(rng):
    """With two rows to a label, the best effect is two thirds of their mean."""
    code = np.arange(8000) // 2
    y = rng.normal(size=4000)[code] + rng.normal(size=8000)
    frame, means = pd.DataFrame({"id": pd.Categorical(code)}), y.reshape(-1, 2).mean(axis=1)
    for parameters in (
        {},
        {"alpha": 0},
        {"alpha": [0, 1]},
        {"l1_ratio": 1},
        {"alpha": [1, 9], "cv": 3},
    ):
        predictions = OrthogonalRegressor(**parameters).fit(frame, y).predict(frame[::2])
        assert np.polyfit(means, predictions, 1)[0] == pytest.approx(2 / 3, abs=0.06), parameters
    assert OrthogonalRegressor(alpha=1e12).fit(frame, y).predict(frame).std() < 1e-3


def test_an_elastic_net_is_still_that_of_the_stored_features():
    model = OrthogonalRegressor(alpha=3, l1_ratio=0.5).fit(FRAME, Y)
    F = model.features_.transform(FRAME)
    peer = ElasticNet(3 / len(Y), tol=1e-10, max_iter=10**5, precompute=True).fit(F, Y)
    assert_allclose(model.predict(FRAME), peer.predict(F), atol=1e-4)
    assert rmse(TRUTH, model.predict(NEW)) < GOOD


def test_candidate_degrees_keep_the_lookups():
    model = OrthogonalRegressor(degree=[1, 5]).fit(FRAME, Y)
    assert model.degree_ == 5
    assert rmse(TRUTH, model.predict(NEW)) < GOOD


def test_explanations_add_up_and_the_bands_cover(model):
    shares = model.predict_terms(NEW)
    assert_allclose(shares.sum(axis=1) + model.term_baseline_, model.predict(NEW), atol=1e-10)
    assert_allclose(model.predict_terms(FRAME).mean(axis=0), 0, atol=1e-10)
    curve = pd.DataFrame(model.effect("shop")).set_index("value")
    assert_allclose(curve["effect"][NEW["shop"]], shares[:, model.term_names_.index("shop")])
    truth = pd.Series(np.random.default_rng(99).normal(size=300)).add_prefix("s")
    truth = (truth - truth[FRAME["shop"]].mean())[curve.index]
    assert 0.9 < truth.between(curve["lower"], curve["upper"]).mean() < 0.995


def test_plots_show_lookups(model):
    pytest.importorskip("matplotlib").use("Agg")
    plot.effects(model)
    plot.reasons(model, NEW, row=0)
    surface = plot.interaction(model, ["day", "town"], main_effects=False).collections[0]
    assert np.std(surface.get_array()) > 0.5
    pytest.importorskip("matplotlib.pyplot").close("all")


def test_lookups_obey_both_kinds_of_constraint():
    def keys(**constraint):
        lookups = OrthogonalRegressor(**constraint).fit(FRAME, Y).features_.lookups
        return [set(table["columns"]) for table in lookups.values()]

    assert max(map(len, keys(interaction_cst="no_interactions"))) == 1
    assert {"day", "town"} not in keys(interaction_cst=[["day", "x"], ["shop", "town"]])
    assert "day" not in set.union(*keys(monotonic_cst={"day": 1}))


def test_the_thread_count_changes_nothing():
    frame, y, _ = shops(40_000)
    with threadpool_limits(1):
        expected = OrthogonalRegressor().fit(frame, y).predict(NEW)
    assert_array_equal(OrthogonalRegressor().fit(frame, y).predict(NEW), expected)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_entries_learn_from_the_rows_beyond_the_sample(n_classes, small_sample):
    frame, y, _ = shops(40_000)
    if not n_classes:
        assert rmse(TRUTH, OrthogonalRegressor().fit(frame, y).predict(NEW)) < 0.09
        return
    edges = [0] if n_classes == 2 else [-1, 1]
    model = OrthogonalClassifier().fit(frame, np.digitize(y, edges))
    assert model.score(NEW, np.digitize(TRUTH, edges)) > 0.95


def test_dask_and_streams_give_the_model_of_memory(small_sample):
    expected = OrthogonalRegressor().fit(FRAME, Y).predict(NEW)
    with dask.config.set(scheduler="synchronous"):
        lazy = OrthogonalRegressor().fit(dd.from_pandas(FRAME, npartitions=3), Y)
    streamed = OrthogonalRegressor().fit(ds.dataset(pa.table(FRAME.assign(y=Y))), "y")
    for other in (lazy, streamed):
        assert_allclose(other.predict(NEW), expected, atol=1e-5)


def test_the_number_of_entries_is_limited(monkeypatch):
    monkeypatch.setattr(entries, "MAX_MODEL_ENTRIES", 350)
    model = OrthogonalRegressor().fit(FRAME, Y)
    assert sum(len(table["values"]) for table in model.features_.lookups_.values()) == 350
    assert rmse(TRUTH, model.predict(NEW)) < 2 * GOOD


def test_the_repr_abbreviates_the_tables(model):
    assert "<learnt for ['shop']>" in repr(model.features_)
    assert "entries>" in repr(OrthogonalFeatures(lookups=model.features_.lookups_))
    assert "array" not in repr(model.features_)
    assert len(repr(model.features_)) < 1500
    assert max(map(len, repr(make_pipeline(model.features_)).splitlines())) < 120
    assert repr(OrthogonalFeatures(lookups={"a": 5})) == "OrthogonalFeatures(lookups={'a': 5})"


def test_a_notebook_shows_the_main_terms_as_text(rng):
    X = pd.DataFrame(rng.normal(size=(200, 12))).rename(columns=lambda j: f"<b>{j}&")
    model = OrthogonalRegressor()
    assert "Standard deviation" not in model._repr_html_()
    page = model.fit(X, X.iloc[:, 4] + rng.normal(0, 0.1, 200))._repr_mimebundle_()["text/html"]
    table = page[page.rindex("<table><caption>") :]
    assert table.index("&lt;b&gt;4&amp;") < table.index("</tr>", table.index("<tbody>"))
    assert "<b>" not in table
    assert table.count("<tr>") == 11
    with config_context(display="text"):
        assert list(model._repr_mimebundle_()) == ["text/plain"]


def test_the_lookups_of_a_model_of_format_3_become_learnt(model, monkeypatch):
    old = copy.deepcopy(model)
    old.features_.lookups = model.features_.lookups_  # Format 3 kept the entries in the parameter.
    with monkeypatch.context() as patch:
        patch.setattr(pickles, "PICKLE_FORMAT", 3)
        stored = pickle.dumps(old)
    loaded = pickle.loads(stored)
    assert_array_equal(loaded.predict(NEW), model.predict(NEW))
    assert loaded.features_.lookups["lookup(shop)"] == {
        "columns": {"shop": "labels"},
        "loss": "squared_error",
    }
    reused = OrthogonalRegressor(loaded.features_).fit(FRAME, -Y)
    assert rmse(-TRUTH, reused.predict(NEW)) < 1.5 * GOOD


def test_memory_grows_no_faster_than_the_square_of_the_classes(rng):
    def peak(n_classes):
        key = rng.integers(300, size=1500)
        y = np.where(rng.random(1500) < 0.7, key % n_classes, rng.integers(n_classes, size=1500))
        X = pd.DataFrame({"key": pd.Categorical(key)})
        return peak_memory(OrthogonalClassifier(tol=0.01).fit, X, y)

    assert peak(240) < 4 * peak(120)
