"""Labels as scikit-learn's ensembles, splitters and scores treat them."""

from decimal import Decimal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, StratifiedKFold, StratifiedShuffleSplit

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(160, 2))
RANKS = np.argsort(np.argsort(X[:, 0] + 0.5 * RNG.normal(size=160)))
BINARY = RANKS >= 80
FIXED = OrthogonalClassifier(OrthogonalFeatures(3), alpha=1.0)
CLASSIFIERS = {
    "fixed": FIXED,
    "folds": OrthogonalClassifier(OrthogonalFeatures(3), degree=[1, 3]),
    "lasso": OrthogonalClassifier(OrthogonalFeatures(3), l1_ratio=1.0, cv=2),
    "auto": OrthogonalClassifier(),
}


@pytest.fixture(autouse=True)
def _local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.mark.parametrize("kept", ["ab", "a-", "-b", "-bc", "a-c", "-b-", "ab-d", "a--d"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_class_of_zero_weight_is_listed_and_never_predicted(name, kept):
    labels = np.array(list("abcd"[: len(kept)]))
    y, has_weight = labels[RANKS * len(kept) // 160], labels == list(kept)
    counts = np.isin(y, list(kept))
    model = clone(CLASSIFIERS[name]).fit(X, y, counts * 1.0)
    assert_array_equal(model.classes_, labels)
    assert model.loss_ == "log_loss"
    assert len(model.coef_) == len(model.intercept_) == (1 if len(kept) == 2 else len(kept))
    assert np.isfinite(model.coef_).all()
    assert np.isfinite(model.predict_log_proba(10 * X)).all()
    assert np.isin(model.predict(10 * X), labels[has_weight]).all()
    probabilities = model.predict_proba(X)
    assert (probabilities[:, ~has_weight] < 1e-17).all()
    assert_allclose(probabilities.sum(axis=1), 1)
    if name == "fixed" and has_weight.sum() > 1:
        without = clone(FIXED).fit(X[counts], y[counts])
        assert_allclose(probabilities[:, has_weight], without.predict_proba(X), atol=1e-7)
        assert vars(model).keys() == vars(without).keys()


@pytest.mark.parametrize("count", [2, 3])
def test_a_class_of_zero_weight_in_parts(count):
    y = RANKS * count // 160
    lazy = da.from_array(X, (50, 2))
    found = clone(FIXED).fit(lazy, y, y > 0).predict_proba(lazy).compute()
    assert_allclose(found, clone(FIXED).fit(X, y, y > 0).predict_proba(X), atol=1e-7)


@pytest.mark.parametrize("others", [1, 2])
@pytest.mark.parametrize("name", ["fixed", "folds", "auto"])
def test_bagging_with_a_class_of_one_row(name, others):
    y = np.where(RANKS == 0, 0, 1 + RANKS * others // 160)
    bag = BaggingClassifier(CLASSIFIERS[name], n_estimators=6, random_state=0).fit(X, y)
    assert {RANKS[rows].min() == 0 for rows in bag.estimators_samples_} == {False, True}
    assert_allclose(bag.predict_proba(X).sum(axis=1), 1)
    assert bag.decision_function(X).shape == ((160,) if others == 1 else (160, 3))
    assert bag.score(X, y) > 0.75


LABELS = {
    "object booleans": pd.Series(BINARY, dtype=object),
    "object integers": pd.Series(7 * BINARY, dtype=object),
    "object strings": pd.Series(np.where(BINARY, "yes", "no"), dtype=object),
    **{kind: pd.Series(BINARY).astype(kind) for kind in ("boolean", "Int64", "Float64", "string")},
    "arrow booleans": pd.Series(BINARY, dtype="bool[pyarrow]"),
    "categories": pd.Series(BINARY, dtype="category"),
    "bytes": np.where(BINARY, b"yes", b"no"),
    "dates": np.datetime64("2020-01-01") + BINARY.astype(int),
    "large floats": 1e30 * BINARY,
    "list": BINARY.tolist(),
}


@pytest.mark.parametrize("name", LABELS)
def test_accuracy_takes_the_labels_of_the_fit(name):
    y, weights = LABELS[name], 1.0 + RANKS % 3
    hits = clone(FIXED).fit(X, BINARY).predict(X) == BINARY
    model = clone(FIXED).fit(X, y)
    for table in (X, X.tolist(), da.from_array(X, (50, 2))):
        assert model.score(table, y) == pytest.approx(hits.mean())
        assert model.score(table, y, weights) == pytest.approx(np.average(hits, weights=weights))
    if isinstance(y, pd.Series):
        with dask.config.set({"dataframe.convert-string": False}):
            lazy = dd.from_pandas(y, npartitions=3)
        for table in (X, da.from_array(X, (50, 2))):
            assert model.score(table, lazy) == pytest.approx(hits.mean())


@pytest.mark.filterwarnings("error")
def test_a_score_takes_a_column_without_a_warning():
    for model in (clone(FIXED), OrthogonalRegressor(OrthogonalFeatures(3))):
        model.fit(X, BINARY)
        assert model.score(X, BINARY[:, None]) == model.score(X, BINARY)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (BINARY.astype(str), "Mix of label input types"),
        (X[:, 0], "Unknown label type"),
        (np.where(BINARY, 1, None), "missing values"),
        (BINARY[1:], "inconsistent numbers"),
        (None, "requires y"),
    ],
)
def test_accuracy_refuses_what_cannot_be_the_classes(y, message):
    model = clone(FIXED).fit(X, BINARY)
    for table in (X, da.from_array(X, (50, 2))):
        with pytest.raises(ValueError, match=message):
            model.score(table, y)


@pytest.mark.parametrize("convert", [int, str, Decimal])
def test_r2_takes_the_target_of_the_fit(convert):
    y = [convert(rank) for rank in RANKS.tolist()]
    model = OrthogonalRegressor(OrthogonalFeatures(3)).fit(X, y)
    for table in (X, da.from_array(X, (50, 2))):
        assert model.score(table, y) == pytest.approx(r2_score(RANKS, model.predict(X)))


class Recorder:
    def __init__(self):
        self.seen = []

    def split(self, X, y=None, groups=None):
        self.seen.append((X, y))
        yield np.arange(100), np.arange(100, len(X))


@pytest.mark.parametrize("features", ["auto", OrthogonalFeatures(3)])
@pytest.mark.parametrize("table", [X, X.tolist(), pd.DataFrame(X, RANKS)], ids=type)
def test_a_splitter_is_given_the_arguments_of_fit(table, features):
    for kind, y in [(OrthogonalClassifier, LABELS["string"]), (OrthogonalRegressor, RANKS)]:
        cv = Recorder()
        kind(features, cv=cv).fit(table, y)
        [(seen_table, seen_target)] = cv.seen
        assert seen_table is table
        assert seen_target is y


def test_a_splitter_is_given_a_lazy_table_and_a_computed_target():
    lazy, y = da.from_array(X, (50, 2)), np.where(BINARY, "yes", "no")
    for table in (lazy, lazy[lazy[:, 0] < 99], dd.from_pandas(pd.DataFrame(X), npartitions=3)):
        cv = Recorder()
        OrthogonalClassifier(OrthogonalFeatures(2), alpha=[1, 2], cv=cv).fit(
            table, da.from_array(y, 70)
        )
        [(seen_table, seen_target)] = cv.seen
        assert type(seen_table) is type(table)
        assert_array_equal(seen_table.compute(), X)
        assert type(seen_target) is np.ndarray
        assert_array_equal(seen_target, y)


@pytest.mark.parametrize("name", ["object booleans", "object strings", "bytes", "boolean"])
@pytest.mark.parametrize("cv", [StratifiedKFold(3), StratifiedShuffleSplit(2, random_state=0)])
def test_stratified_splits_take_the_labels_of_the_fit(cv, name):
    model = OrthogonalClassifier(OrthogonalFeatures(2), alpha=[1, 2])
    expected = model.set_params(cv=list(cv.split(X, BINARY))).fit(X, BINARY).cv_results_
    found = model.set_params(cv=cv).fit(X, LABELS[name]).cv_results_
    assert_allclose(found["mean_test_score"], expected["mean_test_score"])


def test_a_splitter_runs_only_if_there_is_a_choice():
    OrthogonalRegressor(OrthogonalFeatures(2), alpha=1, cv=GroupKFold()).fit(X, RANKS)
    with pytest.raises(ValueError, match="GroupKFold needs groups"):
        OrthogonalRegressor(OrthogonalFeatures(2), cv=GroupKFold()).fit(X, RANKS)
