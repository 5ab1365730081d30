"""Fits and transforms from many threads at once. They overlap most where Python has no GIL."""

import pickle
import subprocess
import sys
import sysconfig
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone

import orthofeat as of

N_THREADS = 8
X = np.random.default_rng(0).lognormal(size=(6000, 4))
Y = np.sin(X[:, 0]) + np.log(X[:, 1] * X[:, 2]) ** 2 + np.random.default_rng(1).random(6000)
ESTIMATORS = [
    of.OrthogonalFeatures(12, interactions=[of.TotalDegree(3)]),
    of.OrthogonalFeatures(6, family="empirical", sparse_output=True),
    of.QuantileTransformer(output_distribution="normal"),
    of.PolynomialFeatures(3),
    of.SplineTransformer(),
    of.LegendreScalarPolynomialFeatures(9),
    of.OrthogonalRegressor(),
    of.OrthogonalRegressor(of.OrthogonalFeatures(5), loss="poisson", alpha=[1, 10]),
    of.OrthogonalClassifier(),
]


def together(function):
    barrier = threading.Barrier(N_THREADS, timeout=60)

    def run(_):
        barrier.wait()
        return function()

    with ThreadPoolExecutor(N_THREADS) as pool:
        return list(pool.map(run, range(N_THREADS)))


def fitted(estimator):
    is_classifier = isinstance(estimator, of.OrthogonalClassifier)
    return clone(estimator).fit(X, Y > 2 if is_classifier else Y + 1)


def output(estimator):
    names = ("transform", "decision_function", "predict")
    result = next(getattr(estimator, name) for name in names if hasattr(estimator, name))(X)
    return result.toarray() if hasattr(result, "toarray") else result


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_importing_leaves_the_gil_off():
    code = "import sys, orthofeat; orthofeat.OrthogonalRegressor; sys.exit(sys._is_gil_enabled())"
    subprocess.run([sys.executable, "-c", code], check=True)


FIRST_USES = """
import itertools, pickle, sys, threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
import orthofeat

importers = []

class Watcher:
    def find_spec(self, name, path, target=None):
        if name.startswith(("scipy", "sklearn")):
            importers.append(threading.get_ident())

uses = [partial(getattr, orthofeat, name) for name in orthofeat.__all__ if name[0].isupper()]
uses += [partial(pickle.loads, stored) for stored in pickle.load(sys.stdin.buffer)]
uses += [lambda: orthofeat.plot, lambda: __import__("orthofeat.plot"), orthofeat.show_config]
barrier = threading.Barrier(len(uses), timeout=60)
sys.meta_path.insert(0, Watcher())
with ThreadPoolExecutor(len(uses)) as pool:
    list(pool.map(lambda use: (barrier.wait(), use()), uses))
turns = [thread for thread, _ in itertools.groupby(importers)]
assert 0 < len(turns) == len(set(turns)), "The imports of two threads overlapped."
"""


@pytest.mark.own_process
def test_threads_that_are_the_first_users_take_turns_to_import():
    """Imports that overlap fail only in some runs, so the script checks for the overlap itself."""
    stored = pickle.dumps([pickle.dumps(estimator) for estimator in ESTIMATORS])
    subprocess.run([sys.executable, "-c", FIRST_USES], input=stored, check=True, timeout=300)


@pytest.mark.own_process
@pytest.mark.parametrize("subpackage", ["plot", "polynomial"])
def test_a_subpackage_may_be_imported_while_another_thread_imports_the_package(subpackage):
    code = f"""
import sys, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy.polynomial

begun = threading.Event()

def pause_the_package(frame, event, argument):
    if event == "call" and frame.f_globals.get("__name__") == "orthofeat":
        sys.setprofile(None)
        begun.set()
        time.sleep(0.5)

def import_subpackage():
    assert begun.wait(60)
    import orthofeat.{subpackage}

with ThreadPoolExecutor(1) as pool:
    other = pool.submit(import_subpackage)
    sys.setprofile(pause_the_package)
    import orthofeat
    other.result()
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=300)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_fits_on_many_threads_equal_a_lone_fit(estimator):
    results = together(lambda: output(fitted(estimator)))
    for result in results:
        assert_allclose(result, results[0], rtol=1e-9, atol=1e-9)
    assert_allclose(output(fitted(estimator)), results[0], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda each: type(each).__name__)
def test_threads_share_one_fitted_estimator_from_its_first_use(estimator):
    original = fitted(estimator)
    expected = output(original)
    for _ in range(3):
        shared = pickle.loads(pickle.dumps(original))  # which has compiled nothing yet
        for result in together(lambda shared=shared: output(shared)):
            assert_array_equal(result, expected)


def test_fitting_distributions_on_many_threads_leaves_the_warnings_on():
    features = of.OrthogonalFeatures(2, mapping="best_fit").fit(X[:300])
    before = list(warnings.filters)
    together(lambda: clone(features).fit(X[:300]))
    assert ("ignore", None, Warning, None, 0) not in set(warnings.filters) - set(before)


@pytest.mark.parametrize("degree", [3, 17, 40])
def test_the_functions_on_many_threads(degree):
    x, legendre = np.tanh(X[:, 0] - 1), np.polynomial.legendre

    def compute(module):
        coef = module.legfit(x, Y, 3)
        return np.append(module.legvander(x, degree), module.legval(x, coef))

    for result in together(lambda: compute(of)):
        assert_allclose(result, compute(legendre), atol=1e-10)
