import base64
import io
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from promises.pickle_fixtures import FOLDER, fitted_estimators, outputs, table
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline

import orthofeat as of
from orthofeat._estimator import pickles

RECORDS = [
    pytest.param(record, id=f"{path.stem}: {record['name']}")
    for path in sorted(FOLDER.glob("format_*.jsonl"))
    for record in map(json.loads, path.read_text().splitlines())
]


@pytest.fixture(scope="module")
def estimators():
    return {name: estimator for name, (_, estimator) in fitted_estimators().items()}


@pytest.mark.parametrize("record", RECORDS)
def test_pickles_of_every_format_load_whole(record, estimators):
    loaded = pickle.loads(base64.b64decode(record["pickle"]))
    # A scikit-learn that is older than the fixture's has fewer parameters.
    newer = {"handle_missing"} if isinstance(loaded, of.SplineTransformer) else set()
    assert vars(loaded).keys() | newer == vars(estimators[record["name"]]).keys() | newer
    assert repr(clone(loaded)) == repr(estimators[record["name"]])
    results = outputs(loaded, record["input"])
    for name, expected in record["outputs"].items():
        if np.asarray(expected).dtype.kind == "f":
            assert_allclose(results[name], expected, rtol=1e-10, atol=1e-10)
        else:
            assert results[name] == expected


def test_every_estimator_has_a_fixture(estimators):
    public = [getattr(of, name) for name in of.__all__]
    classes = {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)}
    assert classes == set(map(type, estimators.values()))
    newest = (FOLDER / f"format_{pickles.PICKLE_FORMAT}.jsonl").read_text().splitlines()
    assert estimators.keys() == {json.loads(line)["name"] for line in newest}


def test_pickles_name_only_public_paths(estimators):
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(estimators))).load()
    others = {(module, name) for module, name in named if not module.startswith("numpy")}
    assert len(others) == 13
    assert others <= {("orthofeat", name) for name in of.__all__}


def test_a_newer_format_is_refused(estimators, monkeypatch):
    monkeypatch.setattr(pickles, "PICKLE_FORMAT", pickles.PICKLE_FORMAT + 1)
    stored = [pickle.dumps(estimator) for estimator in estimators.values()]
    monkeypatch.undo()
    for data in stored:
        with pytest.raises(ValueError, match=r"newer orthofeat.*Upgrade"):
            pickle.loads(data)


@pytest.mark.parametrize("record", [p for p in RECORDS if "routing" in p.id])
def test_routing_requests_survive(record):
    model = pickle.loads(base64.b64decode(record["pickle"]))
    for twin in (model, clone(model), pickle.loads(pickle.dumps(model))):
        routing = twin.get_metadata_routing()
        assert routing.fit.requests.items() >= {("sample_weight", "exposure")}
        assert routing.score.requests.items() >= {("sample_weight", True)}
        assert twin.features.get_metadata_routing().fit.requests == {"sample_weight": False}

    X = table(60, "array")
    y, weights = X[:, 0] ** 2, X[:, 1]
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(model).fit(X, y, exposure=weights)
    assert_allclose(routed.predict(X), clone(model).fit(X, y, weights).predict(X))


def test_an_old_transformer_keeps_its_families_in_a_refit():
    for name, kind in [
        ("format_3: features", "array"),
        ("format_3: features of blank columns", "blanks"),
    ]:
        record = next(p.values[0] for p in RECORDS if p.id == name)
        refitted = clone(pickle.loads(base64.b64decode(record["pickle"]))).fit(table(60, kind))
        assert refitted.families_[2] == "legendre"  # the column has four values


class Extended(of.OrthogonalFeatures):
    pass


def test_a_subclass_is_migrated_like_its_base():
    class AsExtended(pickle.Unpickler):
        def find_class(self, module, name):
            return Extended if name == "OrthogonalFeatures" else super().find_class(module, name)

    record = next(p.values[0] for p in RECORDS if p.id == "format_1: features")
    loaded = AsExtended(io.BytesIO(base64.b64decode(record["pickle"]))).load()
    assert type(loaded) is Extended
    assert_allclose(outputs(loaded, "array")["transform"], record["outputs"]["transform"])
