import os
import pickle
import subprocess
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from model_data import mixed_frame, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import orthofeat as of
from orthofeat._data.dask.rows import DaskRows


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    scratch = str(tmp_path_factory.mktemp("dask"))
    with (
        LocalCluster(n_workers=2, processes=True, local_directory=scratch, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_a_model_fitted_on_workers_predicts_where_dask_is_absent(client, tmp_path):
    frame, y = mixed_frame(3000)
    lazy = dd.from_pandas(frame, npartitions=5)
    features = of.OrthogonalFeatures(family="empirical", interactions=[of.Hyperbolic(6)])
    model = of.OrthogonalClassifier(features, alpha=1.0).fit(lazy, y > 0)
    expected = clone(model).fit(frame, y > 0).predict_proba(frame)
    assert_allclose(model.predict_proba(lazy).compute(), expected, rtol=0, atol=1e-7)

    (tmp_path / "model").write_bytes(pickle.dumps((model, frame)))
    script = (
        "import pickle, sys; sys.modules['dask'] = sys.modules['distributed'] = None\n"
        "model, frame = pickle.load(open(sys.argv[1], 'rb'))\n"
        "print(model.predict_proba(frame)[:, 1].sum())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model"])
    assert float(output) == pytest.approx(expected[:, 1].sum())


def test_what_reaches_the_client_is_far_less_than_the_table(client, monkeypatch):
    X = da.random.default_rng(0).normal(size=(3_000_000, 1), chunks=(500_000, 1))
    sizes, original = [], DaskRows.reduce

    def measured(self, function, merge):
        result = original(self, function, merge)
        sizes.append(len(pickle.dumps(result)))
        return result

    monkeypatch.setattr(DaskRows, "reduce", measured)
    model = of.OrthogonalRegressor(of.OrthogonalFeatures()).fit(X, X[:, 0])
    assert len(sizes) <= 6
    assert sum(sizes) < X.nbytes / 5
    whole = X.compute()
    expected = of.OrthogonalFeatures().fit(whole).transform(whole[:5000])
    assert_array_equal(model.features_.transform(whole[:5000]), expected)


def test_an_error_on_a_worker_reaches_the_user(client):
    X, y = regression()
    y[399] = np.nan
    with pytest.raises(ValueError, match="y contains NaN"):
        of.OrthogonalRegressor().fit(da.from_array(X, (100, 3)), da.from_array(y, 100))


class KillMidway(SchedulerPlugin):
    """Kills the worker that finishes the given task, so that its results are lost."""

    name = "kill-midway"

    def __init__(self, task_number, processes):
        self.countdown, self.processes, self.removed = task_number, processes, []

    def transition(self, key, start, finish, *args, worker=None, **kwargs):
        if (start, finish) == ("processing", "memory") and "visit" in str(key):
            self.countdown -= 1
            if not self.countdown:
                self.processes[worker].kill()

    def remove_worker(self, scheduler, worker, **kwargs):
        self.removed.append(worker)


def test_killing_a_worker_during_a_fit_changes_nothing(client):
    X, y = regression(40_000)
    lazy = da.from_array(X, (2500, 3)), da.from_array(y, 2500)
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(10), alpha=1.0)
    expected = clone(model).fit(*lazy)

    processes = {worker: psutil.Process(pid) for worker, pid in client.run(os.getpid).items()}
    plugin = KillMidway(40, processes)
    client.cluster.scheduler.add_plugin(plugin)
    model.fit(*lazy)
    assert len(plugin.removed) == 1
    client.wait_for_workers(2, timeout=60)
    assert_array_equal(model.predict(X), expected.predict(X))
    assert_allclose(model.predict(X), clone(model).fit(X, y).predict(X), rtol=0, atol=1e-7)
