"""A y with several columns, against scikit-learn's `Ridge` and against a model for each column."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from skl2onnx import to_onnx
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from versions import needs_batches

from orthofeat import OrthogonalFeatures, OrthogonalRegressor, Tensor, plot

pytestmark = pytest.mark.filterwarnings("error")
FEATURES = OrthogonalFeatures(5, interactions=Tensor([0, 1], 2))


def table(n_rows=600, n_targets=4, n_labels=0):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc"))
    Y = np.sin(X.to_numpy() @ rng.normal(size=(3, n_targets))) + 100 * np.arange(n_targets)
    if n_labels:
        X["label"] = pd.Categorical(rng.integers(n_labels, size=n_rows))
    return (
        X,
        Y + rng.normal(size=Y.shape) * np.linspace(0.1, 1, n_targets),
        rng.lognormal(size=n_rows),
    )


def ridge(**options):
    return OrthogonalRegressor(FEATURES, **{"alpha": 2} | options)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("shape", "degree", "alpha"),
    [((600, 200), 5, 2), ((20, 3), 15, 0.1), ((2000, 3, 300), 5, 2), ((60_000, 2), 100, 1e-3)],
    ids=["many targets", "few rows", "many labels", "high degree"],
)
def test_it_equals_ridge(shape, degree, alpha, is_weighted):
    X, Y, weights = table(*shape)
    weights = weights if is_weighted else None
    model = ridge(alpha=alpha, degree=degree).fit(X, Y, weights)
    F = model.features_.transform(X)
    expected = Ridge(alpha).fit(F, Y, weights)
    assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert_allclose(model.intercept_, expected.intercept_, atol=1e-9)
    assert_allclose(model.predict(X), expected.predict(F), atol=1e-9)
    assert model.score(X, Y, weights) == pytest.approx(expected.score(F, Y, weights))


def test_no_penalty_gives_the_fit_of_each_target_alone():
    X, Y, _ = table(n_labels=5)
    each = [ridge(alpha=0).fit(X, y).coef_ for y in Y.T]
    assert_allclose(ridge(alpha=0).fit(X, Y).coef_, each, atol=1e-8)


@pytest.mark.parametrize("cv", [KFold(4), TimeSeriesSplit(3)], ids=str)
def test_one_alpha_is_chosen_by_the_mean_squared_error_of_all_targets(cv):
    (X, Y, _), alphas = table(), [0.1, 10, 1000]
    model = ridge(alpha=alphas, cv=cv).fit(X, Y)
    search = GridSearchCV(Ridge(), {"alpha": alphas}, scoring="neg_mean_squared_error", cv=cv)
    search.fit(model.features_.transform(X), Y)
    assert_allclose(model.cv_results_["mean_test_score"], search.cv_results_["mean_test_score"])
    assert model.alpha_ == search.best_params_["alpha"]


def test_copies_of_one_target_choose_its_alpha_and_degree():
    X, Y, _ = table()
    model, groups = ridge(alpha="auto", degree=[1, 3, 20]), np.arange(600) // 10
    one, two = (clone(model).fit(X, y, groups=groups) for y in (Y[:, 0], Y[:, [0, 0]]))
    assert (two.alpha_, two.degree_) == (pytest.approx(one.alpha_), one.degree_)
    assert_allclose(two.coef_, [one.coef_] * 2, atol=1e-10)


def test_explanations_and_gradients_are_those_of_each_target():
    X, Y, weights = table(n_targets=12)
    model, each = ridge().fit(X, Y, weights), [ridge().fit(X, y, weights) for y in Y.T]
    for of in (
        lambda m: m.predict_terms(X),
        lambda m: m.predict_gradient(X),
        lambda m: m.term_baseline_,
        lambda m: m.effect("a")["upper"],
    ):
        assert_allclose(of(model), np.stack(list(map(of, each)), axis=-1), atol=1e-9)
    for name, importance in model.term_importances_.items():
        assert importance**2 == pytest.approx(
            np.mean([m.term_importances_[name] ** 2 for m in each])
        )


def test_plots_take_several_targets():
    from matplotlib import pyplot

    X, Y, _ = table()
    model = ridge(degree=[2, 5]).fit(X, Y)
    for draw in plot.effects, plot.weights, plot.degree_curve:
        draw(model)
        assert pyplot.gcf().axes
        pyplot.close("all")


def test_each_target_has_its_own_offset_and_range():
    X, Y, _ = table()
    offset = 3 * np.random.default_rng(1).normal(size=Y.shape)
    model = ridge(clip=True).fit(X, Y, offset=offset)
    expected = ridge().fit(X, Y - offset).predict(X) + 5 * offset
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict(X, 5 * offset), expected.clip(Y.min(axis=0), Y.max(axis=0)))


@pytest.mark.parametrize("clip", [False, True])
def test_onnx_gives_a_column_for_each_target(clip):
    X, Y, _ = table()
    model, new = ridge(clip=clip, alpha=1e-3).fit(X[:30].to_numpy(), Y[:30]), X.to_numpy()
    session = onnxruntime.InferenceSession(to_onnx(model, new).SerializeToString())
    (found,) = session.run(None, {session.get_inputs()[0].name: new})
    assert session.get_outputs()[0].shape[1] == 4
    assert_allclose(found, model.predict(new), atol=1e-8)


@pytest.mark.parametrize("is_frame", [False, True])
def test_dask_gives_the_same_model(is_frame):
    X, Y, _ = table()
    expected = ridge(alpha="auto").fit(X, Y)
    parts = da.from_array(X.to_numpy(), (170, 3)), da.from_array(Y, (250, 2))
    if is_frame:
        parts = dd.from_pandas(X, 3), dd.from_pandas(pd.DataFrame(Y), 3)
    model = ridge(alpha="auto").fit(*parts)
    assert_allclose(model.predict(parts[0]).compute(), expected.predict(X), atol=1e-9)
    assert model.score(*parts) == pytest.approx(expected.score(X, Y))


@needs_batches
def test_a_stream_names_its_targets_in_a_list():
    X, Y, _ = table(n_targets=2)
    stream, expected = pl.from_pandas(X.assign(u=Y[:, 0], v=Y[:, 1])).lazy(), ridge().fit(X, Y)
    model = ridge().fit(stream, ["u", "v"])
    assert_allclose(model.predict(stream).collect(), expected.predict(X))
    assert model.predict_gradient(stream).collect().columns[:3] == ["a[0]", "a[1]", "b[0]"]
    assert model.score(stream, ["u", "v"]) == pytest.approx(expected.score(X, Y))


def test_one_column_is_one_target():
    X, Y, _ = table()
    assert_allclose(ridge().fit(X, Y[:, :1]).predict(X), ridge().fit(X, Y[:, 0]).predict(X))


@pytest.mark.parametrize(
    "options",
    [
        {"features": "auto"},
        {"loss": "poisson"},
        {"loss": "quantile"},
        {"l1_ratio": 0.5},
        {"monotonic_cst": [1, 0, 0]},
        {"features": OrthogonalFeatures(lookups={"by a": {"columns": {"a": "values"}}})},
        {"degree": 2100},
    ],
    ids=lambda options: next(iter(options)),
)
def test_any_other_model_is_sent_to_multi_output_regressor(options):
    X, Y, _ = table()
    with pytest.raises(ValueError, match="MultiOutputRegressor"):
        ridge().set_params(**options).fit(X, np.abs(Y))


@pytest.mark.parametrize(
    ("cell", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), ("a", "numbers")]
)
def test_a_bad_target_is_refused(cell, message):
    X, Y, _ = table()
    Y = Y.astype(object)
    Y[5, 2] = cell
    with pytest.raises(ValueError, match=message):
        ridge().fit(X, Y)
