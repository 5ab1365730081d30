import base64
import io
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from promises.pickle_fixtures import FOLDER, fitted_estimators, outputs
from sklearn.base import BaseEstimator, clone

import orthofeat as of
from orthofeat._estimator import pickles

RECORDS = [
    pytest.param(record, id=f"format {version}: {record['name']}")
    for version in range(1, pickles.PICKLE_FORMAT + 1)
    for record in map(json.loads, (FOLDER / f"format_{version}.jsonl").read_text().splitlines())
]


@pytest.fixture(scope="module")
def estimators():
    return {name: estimator for name, (_, estimator) in fitted_estimators().items()}


@pytest.mark.parametrize("record", RECORDS)
def test_pickles_of_every_format_load_whole(record, estimators):
    loaded = pickle.loads(base64.b64decode(record["pickle"]))
    assert vars(loaded).keys() == vars(estimators[record["name"]]).keys()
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
    assert estimators.keys() == {param.values[0]["name"] for param in RECORDS}


def test_pickles_name_only_public_paths(estimators):
    named = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            named.add((module, name))
            return super().find_class(module, name)

    Watcher(io.BytesIO(pickle.dumps(estimators))).load()
    others = {(module, name) for module, name in named if not module.startswith("numpy")}
    assert len(others) == 12
    assert others <= {("orthofeat", name) for name in of.__all__}


def test_a_newer_format_is_refused(estimators, monkeypatch):
    monkeypatch.setattr(pickles, "PICKLE_FORMAT", pickles.PICKLE_FORMAT + 1)
    stored = [pickle.dumps(estimator) for estimator in estimators.values()]
    monkeypatch.undo()
    for data in stored:
        with pytest.raises(ValueError, match=r"newer orthofeat.*Upgrade"):
            pickle.loads(data)
