"""Distributions as mappings: their copies, and CDFs that are not probabilities."""

import copy
import copyreg
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from orthofeat import Hyperbolic, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._estimator import random_variables

new_style = pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy 1.15")


def normal():
    return stats.Normal(mu=7.0, sigma=2.0)


def subclass_of_normal():
    class Own(stats.Normal):
        pass

    return Own(mu=7.0, sigma=2.0)


MAKERS = {
    "normal": normal,
    "uniform": lambda: stats.Uniform(a=2.0, b=12.0),
    "shifted standard": lambda: 2 * stats.Normal() + 7,
    "shifted": lambda: 0.5 * normal() + 3,
    "truncated": lambda: stats.truncate(normal(), 3, 11),
    "folded": lambda: stats.abs(normal()),
    "exp": lambda: stats.exp(stats.Normal(mu=2.0, sigma=0.3)),
    "power": lambda: stats.Normal(mu=2.0, sigma=0.3) ** 3,
    "order": lambda: stats.order_statistic(normal(), r=2, n=3),
    "mixture": lambda: stats.Mixture([normal(), normal() + 2], weights=[0.3, 0.7]),
    "made": lambda: 2 * stats.make_distribution(stats.gamma)(a=3.5),
    "subclass": subclass_of_normal,
}
X = np.random.default_rng(0).uniform(3, 11, (200, 2))
Y = np.sin(X[:, 0])


def expected_features(distribution):
    return legvander(2 * distribution.cdf(X) - 1, 4)[..., 1:].reshape(len(X), -1)


def through_pickle(value):
    return pickle.loads(pickle.dumps(value))


def select_all(features):
    return features.select(slice(None))


@new_style
@pytest.mark.parametrize("in_dict", [False, True])
@pytest.mark.parametrize("name", MAKERS)
def test_every_copy_of_a_transformer_maps_alike(name, in_dict):
    distribution = MAKERS[name]()
    mapping = {0: distribution, None: distribution} if in_dict else distribution
    features = OrthogonalFeatures(4, mapping=mapping)
    twins = [duplicate(features) for duplicate in (clone, through_pickle, copy.deepcopy)]
    features.fit(X)
    expected = expected_features(distribution)
    for duplicate in (copy.copy, copy.deepcopy, through_pickle, select_all):
        twins.append(duplicate(features))
        assert_allclose(twins[-1].transform(X), expected, atol=1e-12)
    for twin in twins:
        assert_allclose(twin.fit_transform(X), expected, atol=1e-12)
    assert features.mapping is mapping


@new_style
@pytest.mark.parametrize("family", ["legendre", "empirical"])
@pytest.mark.parametrize("name", ["normal", "mixture", "exp", "made"])
def test_a_model_keeps_the_distribution_of_its_features(name, family):
    features = OrthogonalFeatures(4, family=family, mapping=MAKERS[name]())
    model = through_pickle(OrthogonalRegressor(features, alpha=1.0)).fit(X, Y)
    expected = features.fit_transform(X)
    loaded = through_pickle(model)
    assert_allclose(loaded.features_.transform(X), expected, atol=1e-12)
    assert_allclose(loaded.predict(X), expected @ model.coef_ + model.intercept_, atol=1e-10)
    assert_allclose(loaded.features_.distributions_[0].cdf(X), features.mapping.cdf(X))


@new_style
def test_a_grid_of_distributions():
    grid = {"features__mapping": [stats.Normal(mu=50.0, sigma=2.0), normal()]}
    search = GridSearchCV(OrthogonalRegressor(OrthogonalFeatures(4), alpha=1.0), grid, cv=2)
    fitted = search.fit(X, Y).best_estimator_.features_
    assert_allclose(fitted.transform(X), expected_features(normal()), atol=1e-12)


@new_style
@pytest.mark.own_process
def test_pickles_load_in_a_process_that_has_made_no_distribution(tmp_path):
    fitted = [OrthogonalFeatures(4, mapping=make()).fit(X) for make in MAKERS.values()]
    cases = [(pickle.dumps(f), f.transform(X), repr(f)) for f in fitted]
    (tmp_path / "cases").write_bytes(pickle.dumps((X, cases)))
    script = (
        "import pickle, sys\n"
        "X, cases = pickle.load(open(sys.argv[1], 'rb'))\n"
        "for stored, expected, text in cases:\n"
        "    features = pickle.loads(stored)\n"
        "    assert repr(features) == text, text\n"
        "    assert abs(features.transform(X) - expected).max() < 1e-12, text\n"
        "    assert abs(features.fit_transform(X) - expected).max() < 1e-12, text\n"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "cases"], check=True)


@new_style
@pytest.mark.own_process
def test_distributions_reach_workers(tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask.array as da

    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **settings) as cluster,
        distributed.Client(cluster),
    ):
        lazy = da.from_array(X, (120, 2))
        for make in MAKERS.values():
            model = OrthogonalRegressor(OrthogonalFeatures(4, mapping=make()), alpha=1.0)
            expected = clone(model).fit(X, Y).predict(X)
            assert_allclose(model.fit(lazy, Y).predict(lazy).compute(), expected, atol=1e-7)


@new_style
def test_stored_code_is_not_run_by_another_python(monkeypatch):
    plain, with_code = (
        pickle.dumps(OrthogonalFeatures(mapping=MAKERS[name]())) for name in ("mixture", "exp")
    )
    monkeypatch.setattr(random_variables, "_PYTHON", "cpython 9.9")
    pickle.loads(plain)
    with pytest.raises(ValueError, match=r"cpython 9\.9 cannot run"):
        pickle.loads(with_code)


@new_style
@pytest.mark.parametrize("name", ["normal", "shifted", "mixture"])
def test_a_normal_that_was_spoilt_elsewhere_is_reported_and_restored(name, monkeypatch):
    features = OrthogonalFeatures(4, mapping=MAKERS[name]()).fit(X)
    monkeypatch.delitem(copyreg.dispatch_table, stats.Normal)
    monkeypatch.setattr(random_variables, "_register_normal_reducer", lambda for_scipy: None)
    if type(copy.copy(normal())) is stats.Normal:
        pytest.skip("this SciPy copies a Normal faithfully")
    stored = pickle.dumps(features)
    monkeypatch.undo()
    with pytest.warns(UserWarning, match="turned into a standard normal"):
        loaded = pickle.loads(stored)
    assert_array_equal(loaded.fit_transform(X), features.transform(X))


@new_style
@pytest.mark.own_process
def test_scipy_is_touched_only_for_a_user_of_its_distributions():
    script = """
import copyreg, pickle, numpy as np, orthofeat as of
from scipy import stats
from sklearn import clone
from sklearn.model_selection import GridSearchCV
X = np.linspace(1, 13, 50)[:, None]
model = of.OrthogonalRegressor(of.OrthogonalFeatures(1), alpha=1).fit(X, X[:, 0])
pickle.loads(pickle.dumps(clone(model))), pickle.dumps(model)
assert not [cls for cls in copyreg.dispatch_table if cls.__module__.startswith("scipy.stats")]
normal = stats.Normal(mu=7.0, sigma=3.0)
search = GridSearchCV(model, {"features__mapping": [normal]}, cv=2, error_score="raise")
features = search.fit(X, X[:, 0]).best_estimator_.features_
assert np.allclose(features.transform(X), 2 * normal.cdf(X) - 1)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


class Unfinished(stats.rv_continuous):
    def _cdf(self, x):
        return np.where(x < 4, stats.norm.cdf(x), np.nan)


class Holed(stats.rv_continuous):
    def _cdf(self, x):
        return np.where(abs(x - 2) < 0.5, np.nan, stats.norm.cdf(x))


ANGLES = np.linspace(-np.pi, np.pi, 300)[:, None]
FAMILIES = ["legendre", "chebyshev", "hermite_e", "laguerre", "empirical"]
NO_PROBABILITY = r"at the value 5 of column 'x0', which is not a probability"


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("mapping", [stats.vonmises(1), Unfinished()()], ids=["above", "nan"])
def test_a_cdf_that_is_no_probability_is_refused(mapping, family):
    features = OrthogonalFeatures(30, family=family, mapping=mapping)
    beyond = np.vstack([ANGLES, [[5.0]]])
    with pytest.raises(ValueError, match=NO_PROBABILITY):
        features.fit(beyond)
    model = OrthogonalRegressor(features, alpha=1.0).fit(ANGLES, np.cos(ANGLES[:, 0]))
    for method in (features.fit(ANGLES).transform, features.operator, model.predict):
        with pytest.raises(ValueError, match=NO_PROBABILITY):
            method(beyond)
    out = np.zeros((len(beyond), 30))
    with pytest.raises(ValueError, match=NO_PROBABILITY):
        features.transform_into(beyond, out)
    assert not out.any()


@pytest.mark.parametrize(
    "settings",
    [{}, {"subsample": 20}, {"divisor": "exp"}, {"degree": 0, "interactions": [Hyperbolic(4)]}],
)
def test_a_negative_cdf_is_refused_in_any_fit(settings):
    table = np.vstack([ANGLES, [[-4.0]]]) * [1, 0.5]
    with pytest.raises(ValueError, match="wrap the angles"):
        OrthogonalFeatures(mapping=stats.vonmises(1), **settings).fit(table)


def test_a_fit_tries_the_cdf_between_the_ends():
    with pytest.raises(ValueError, match="CDF of nan"):
        OrthogonalFeatures(mapping=Holed()()).fit(ANGLES)


@pytest.mark.parametrize("family", FAMILIES)
def test_angles_within_one_turn_are_taken_with_gaps_and_rounding(family):
    features = OrthogonalFeatures(3, family=family, mapping=stats.vonmises(1)).fit(ANGLES)
    found = features.transform([[3.1416], [-3.1416], [np.nan]])
    assert_allclose(found[:2], features.transform([[np.pi], [-np.pi]]), atol=1e-6)
    assert_array_equal(found[2], 0)
    with pytest.raises(ValueError, match="infinity"):
        features.transform([[np.inf]])
