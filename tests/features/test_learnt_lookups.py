"""Lookups whose entries are learnt from the target, and cross-fitted for the training rows."""

import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from model_data import shops
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor

FRAME, Y, _ = shops(1500)
NEW, NEW_Y, _ = shops(4000, seed=1)
BY_SHOP = {"columns": {"shop": "labels"}}


def only(table, **parameters):
    """Features whose only outputs are those of one lookup."""
    return OrthogonalFeatures(lookups={"t": table}, penalty={None: None, "t": 1.0}, **parameters)


@pytest.mark.parametrize("smooth", [0.5, 10])
def test_a_lookup_alone_is_a_standardised_target_encoding(smooth):
    ours = only(BY_SHOP | {"smooth": smooth}).fit(FRAME, Y).transform(NEW)
    encoded = TargetEncoder(smooth=smooth).fit(FRAME[["shop"]], Y).transform(NEW[["shop"]])
    assert_allclose(ours, (encoded - Y.mean()) / Y.std(), atol=1e-9)


@pytest.mark.parametrize(
    "columns",
    [{"shop": "labels"}, {"x": "values"}, {"day": "values", "x": {"edges": [-0.5, 0, 0.5]}}],
)
def test_fit_transform_does_not_see_a_rows_own_target(columns, rng):
    noise, features = rng.normal(size=len(Y)), only({"columns": columns, "smooth": 1})
    assert abs(features.fit_transform(FRAME, noise)[:, 0] @ noise) < 0.05 * len(Y)
    assert features.transform(FRAME)[:, 0] @ noise > 0.08 * len(Y)


@pytest.fixture(scope="module")
def model():
    return OrthogonalRegressor().fit(FRAME, Y)


def test_the_parameters_of_automatic_features_hold_no_entries(model):
    assert all(
        table.keys() == {"columns", "smooth", "loss"} for table in model.features_.lookups.values()
    )
    assert model.features_.lookups_.keys() == model.features_.lookups.keys()


def test_reused_features_cross_validate_honestly_and_keep_the_labels(model):
    own = rmse(NEW_Y, model.predict(NEW))
    for reused in (
        make_pipeline(clone(model.features_), Ridge()),
        OrthogonalRegressor(model.features_),
    ):
        folds = -cross_val_score(reused, FRAME, Y, scoring="neg_root_mean_squared_error").mean()
        test = rmse(NEW_Y, reused.fit(FRAME, Y).predict(NEW))
        assert 0.95 * test < folds < 1.2 * test
        assert test < 1.1 * own
    assert (-reused.cv_results_["mean_test_score"].max()) ** 0.5 > 0.95 * test


def test_a_refit_learns_labels_that_the_search_never_saw(model):
    renamed, new = (X.assign(shop="new " + X["shop"]) for X in (FRAME, NEW))
    reused = make_pipeline(clone(model.features_), Ridge()).fit(renamed, Y)
    assert rmse(NEW_Y, reused.predict(new)) < 1.1 * rmse(NEW_Y, model.predict(NEW))


@pytest.mark.parametrize("edges", [[0], [-1, 1]])
def test_reused_features_of_a_classifier(edges):
    y, new_y = (np.array(list("abc"))[np.digitize(each, edges)] for each in (Y, NEW_Y))
    model = OrthogonalClassifier().fit(FRAME, y)
    pipeline = make_pipeline(clone(model.features_), LogisticRegression(max_iter=1000))
    for reused in (pipeline, OrthogonalClassifier(model.features_)):
        assert reused.fit(FRAME, y).score(NEW, new_y) > model.score(NEW, new_y) - 0.02


def test_fitted_tables_can_be_fixed(model):
    F = model.features_.transform(NEW)
    fixed = clone(model.features_).set_params(lookups=model.features_.lookups_)
    assert_allclose(fixed.fit(FRAME).transform(NEW), F, atol=1e-10)
    learnt = only(BY_SHOP).fit(FRAME, Y)
    assert_array_equal(pickle.loads(pickle.dumps(learnt)).transform(NEW), learnt.transform(NEW))


def test_the_table_of_a_fixed_lookup_gives_the_same_outputs():
    labels = {"town": {"labels": ["d", "nowhere", "a"]}}
    features = only({"columns": labels, "entries": [0, 1, 2, -1], "values": [1, 2, 3, 4]}).fit(
        FRAME
    )
    new = NEW.assign(town=NEW["town"].mask(NEW["x"] > 0.9))
    assert_array_equal(
        only(features.lookups_["t"]).fit(FRAME).transform(new), features.transform(new)
    )


def test_rows_of_zero_weight_teach_nothing():
    weights, features = np.arange(len(Y)) < 1000, only(BY_SHOP | {"smooth": 1e-9})
    expected = features.fit(FRAME[:1000], Y[:1000]).transform(NEW)
    assert_allclose(
        features.fit(FRAME, np.where(weights, Y, 99), weights).transform(NEW), expected, atol=1e-6
    )


def test_groups_keep_a_model_from_trusting_their_labels():
    model, groups = OrthogonalRegressor(only(BY_SHOP), alpha=1), FRAME["shop"]
    assert model.fit(FRAME, Y).coef_[0] > 1
    assert model.fit(FRAME, Y, groups=groups).coef_[0] == 0


def test_a_stream_can_be_fitted_but_not_cross_fitted():
    query, features = ds.dataset(pa.table(FRAME.assign(y=Y))), only(BY_SHOP)
    assert_allclose(
        features.fit(query, "y").transform(NEW), clone(features).fit(FRAME, Y).transform(NEW)
    )
    model = OrthogonalRegressor(features)
    assert_allclose(model.fit(query, "y").predict(NEW), clone(model).fit(FRAME, Y).predict(NEW))
    with pytest.raises(ValueError, match="only for a table in memory"):
        features.fit_transform(query, "y")


@pytest.mark.parametrize(
    ("table", "y", "message"),
    [
        (BY_SHOP, None, r"set_params\(lookups=features.lookups_\)"),
        (BY_SHOP, FRAME["town"], "y must hold numbers"),
        (BY_SHOP | {"smooth": 0}, Y, "a positive number for 'smooth'"),
        (BY_SHOP | {"loss": "hinge"}, Y, "loss must be one of"),
        (BY_SHOP | {"loss": "poisson"}, Y, "never negative"),
        (BY_SHOP | {"entries": []}, Y, "To learn the entries from y"),
        ({"columns": {"shop": "values"}}, Y, "cannot use column 'shop'"),
        ({"columns": {"x": "labels"}}, Y, "cannot use column 'x'"),
    ],
)
def test_what_cannot_be_learnt_is_refused(table, y, message):
    with pytest.raises(ValueError, match=message):
        only(table).fit(FRAME, y)


def test_a_linear_term_can_have_its_own_penalty():
    X = pd.DataFrame({"a": [1, 2, np.nan, 5], "b": [3, 1, 4, 1.5]})
    plain = OrthogonalFeatures(2, include_linear=True)
    changed = clone(plain).set_params(penalty=4, linear_penalty={"a": 100})
    assert_allclose(
        changed.fit_transform(X), plain.fit_transform(X) * [0.5, 0.5, 0.1, 0.1, 0.5, 0.5, 0.5]
    )
    with pytest.raises(ValueError, match="linear_penalty must be a positive"):
        changed.set_params(linear_penalty=0).fit(X)
