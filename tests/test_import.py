"""What importing loads, and what must work although it does not load everything."""

import ast
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import orthofeat as of
from orthofeat import OrthogonalFeatures, OrthogonalRegressor
from orthofeat._features.transformer import plan_of

pytestmark = pytest.mark.own_process


def printed(script):
    environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    return subprocess.check_output(
        [sys.executable, "-c", script], text=True, env=environment
    ).split()


def test_numpys_drop_ins_load_nothing_heavy():
    script = """
import sys
from orthofeat import Jacobi, interp_cdf, legvander, orthovander
from orthofeat.polynomial import Legendre, legendre
Legendre.fit([0, 1, 2], [1, 2, 4], 1)(0.5), legendre.leggrid2d([0.5], [0.5], [[1]])
legvander([0.5], 3), orthovander([0.5], 3, Jacobi(1, 2)), interp_cdf([1], [0, 2])
print(*{"joblib", "narwhals", "pandas", "scipy", "sklearn", "tqdm"} & set(sys.modules))
legvander([0.5] * 100_000, 30), Legendre.fit(range(200_000), range(200_000), 30)
print(*{"scipy", "sklearn"} & set(sys.modules))
"""
    assert printed(script) == []


def test_a_limit_holds_before_scikit_learn_is_loaded_and_across_its_loading():
    script = """
import orthofeat
from orthofeat._core.thread_limits import thread_count
from threadpoolctl import threadpool_limits
usual = thread_count()
with threadpool_limits(1):
    print(thread_count())
    orthofeat.OrthogonalFeatures
    print(thread_count())
print(thread_count() == usual)
"""
    assert printed(script) == ["1", "1", "True"]


def test_a_pickle_loads_where_nothing_was_imported():
    stored = pickle.dumps(
        OrthogonalRegressor(OrthogonalFeatures(1), alpha=0).fit([[0], [2]], [1, 3])
    )
    script = f"import pickle; print(pickle.loads({stored!r}).predict([[1]])[0].round(9))"
    assert printed(script) == ["2.0"]


def test_every_name_is_listed_imported_by_star_and_known_to_type_checkers():
    namespace = {}
    exec("from orthofeat import *", namespace)
    assert namespace.keys() - {"__builtins__"} == set(of.__all__) <= set(dir(of))
    assert {namespace[name].__module__ for name in of.__all__} == {"orthofeat"}
    tree = ast.parse(Path(of.__file__).read_text())
    assert {node.name for node in ast.walk(tree) if isinstance(node, ast.alias)} >= set(of.__all__)


def test_a_thread_that_outlives_the_main_one_may_be_the_first_user():
    script = """
import threading, orthofeat
def late():
    threading.main_thread().join()
    print(len(orthofeat.legvander([0.5] * 200_000, 20)))
    print(len(orthofeat.OrthogonalFeatures().fit_transform([[0], [1]])))
threading.Thread(target=late).start()
"""
    assert printed(script) == ["200000", "2"]


def test_a_plan_loads_on_a_worker_that_has_imported_no_estimator():
    frame = pd.DataFrame({"x": [0.0, 1.0], "blank": np.nan, "k": pd.Categorical(["a", "b"])})
    stored = pickle.dumps(plan_of(OrthogonalFeatures(2).fit(frame)))
    assert printed(f"import pickle; print(pickle.loads({stored!r}).size)") == ["7"]


def test_a_cluster_leaves_this_process_its_threads(tmp_path):
    script = f"""
import os, orthofeat, threadpoolctl
from distributed import Client, LocalCluster
from orthofeat._core.thread_limits import thread_count
before = thread_count()
with LocalCluster(
    n_workers=1, host="127.0.0.1", dashboard_address=None, local_directory={str(tmp_path)!r}
) as cluster, Client(cluster) as client:
    orthofeat.OrthogonalFeatures
    print(thread_count() == before, client.submit(thread_count).result())
with threadpoolctl.threadpool_limits(1):
    print(thread_count())
os.environ.pop("OMP_NUM_THREADS", None)
print(thread_count() == before)
"""
    assert printed(script) == ["True", "1", "1", "True"]
