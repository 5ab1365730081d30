import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from allocations import peak_memory
from hypothesis import given, settings
from hypothesis import strategies as st
from model_data import classification, mixed_frame, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import StratifiedKFold

import orthofeat as of
from orthofeat._core.thread_limits import thread_count
from orthofeat._data import rows as data_rows
from orthofeat._data import sources
from orthofeat._glm import problem


def awkward_columns(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=n_rows)
    columns = [
        normal,
        np.sort(rng.lognormal(0, 5, n_rows)),
        normal.round(1),
        normal * (rng.random(n_rows) < 0.1),
        np.where(np.arange(n_rows) < n_rows / 2, np.nan, normal),
        1e9 + rng.integers(0, 10**6, n_rows) * 1e-7,
        np.sign(normal) * 10.0 ** rng.uniform(-36, 38, n_rows),
        np.full(n_rows, 3.0),
    ]
    return np.column_stack(columns)


def chunked(array, cuts):
    sizes = tuple(np.diff([0, *sorted(min(cut, len(array)) for cut in cuts), len(array)]).tolist())
    return da.from_array(array, chunks=(sizes, *((n,) for n in array.shape[1:])))


@settings(max_examples=15)
@given(
    st.sampled_from([2, 50, 3000]),
    st.lists(st.integers(0, 3000), max_size=5),
    st.sampled_from([np.float32, np.float64]),
    st.sampled_from([None, 40]),
)
def test_quantiles_are_the_same_to_the_bit_for_any_chunks(n_rows, cuts, dtype, subsample):
    X = awkward_columns(n_rows).astype(dtype)
    shared = {
        "n_quantiles": min(n_rows, subsample or 300),
        "subsample": subsample,
        "random_state": 1,
    }
    for model in (
        of.QuantileTransformer(**shared),
        of.OrthogonalFeatures(3, family="legendre", mapping={2: "minmax"}, **shared),
    ):
        lazy = model.fit_transform(chunked(X, cuts))
        assert isinstance(lazy, da.Array)
        expected = clone(model).fit_transform(X)
        assert (lazy.dtype, lazy.shape) == (expected.dtype, expected.shape)
        assert_array_equal(lazy.compute(), expected)


def test_selection_refines_until_little_is_gathered(coarse_sieves):
    X = awkward_columns(20_000)
    X[:2, 6] = -8e307, 8e307
    model = of.QuantileTransformer(n_quantiles=7, subsample=None).fit(chunked(X, [5, 9000]))
    original = preprocessing.QuantileTransformer(n_quantiles=7, subsample=None).fit(X)
    assert_array_equal(model.quantiles_, original.quantiles_)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "empirical", "n_quantiles": 100, "include_linear": True},
        {"divisor": {"income": "linear", "gain": "exp"}},
        {"interactions": [of.Hyperbolic(8)], "family": "chebyshev"},
        {"mapping": {"income": "best_fit"}, "categorical_features": ["age", "town"]},
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
def test_frames(options, weighted):
    frame, _ = mixed_frame(1500)
    frame = frame.sort_values("town").set_axis(np.arange(1500) * 2)  # partitions differ in towns
    weights = np.random.default_rng(0).random(1500).round(1) if weighted else None
    lazy_frame = dd.from_pandas(frame, npartitions=4)
    features = of.OrthogonalFeatures(6, **options)
    lazy = features.fit_transform(lazy_frame, sample_weight=weights)
    expected = (
        clone(features).set_output(transform="pandas").fit_transform(frame, sample_weight=weights)
    )
    assert list(lazy.columns) == list(expected.columns)
    pd.testing.assert_frame_equal(lazy.compute(), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "model",
    [
        of.PolynomialFeatures(3),
        of.LegendreScalarPolynomialFeatures(3),
        of.QuantileTransformer(n_quantiles=9, output_distribution="normal", copy=False),
        of.OrthogonalFeatures(2).set_output(transform="pandas"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_unknown_and_empty_chunks(model):
    X = np.random.default_rng(0).random((200, 3))
    X[:60, 0] = 0
    whole = da.from_array(X, chunks=(50, 2))
    expected = np.asarray(clone(model).fit_transform(X[60:].copy()))
    assert_array_equal(clone(model).fit_transform(whole[whole[:, 0] > 0]).compute(), expected)
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abc")), npartitions=4)
    result = clone(model).fit_transform(frame[frame["a"] > 0]).compute()
    assert_array_equal(result, expected)
    assert_array_equal(result.index, np.arange(60, 200))
    assert_array_equal(whole.compute(), X)


def test_inverse_transform_and_the_stateless_transformer():
    X = da.from_array(np.random.default_rng(0).random((90, 2)), chunks=40)
    model = of.QuantileTransformer(n_quantiles=90)
    assert_allclose(model.inverse_transform(model.fit_transform(X)).compute(), X.compute())
    legendre = of.LegendreScalarPolynomialFeatures()
    assert_array_equal(legendre.transform(X).compute(), legendre.transform(X.compute()))


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 1.0},
        {"alpha": 0},
        {"alpha": 3.0, "l1_ratio": 0.8},
        {"alpha": 1.0, "loss": "poisson"},
        {"degree": [2, 6]},
        {"alpha": 1.0, "degree": 900},
        {"features": "auto"},
    ],
    ids=str,
)
def test_regressor(options):
    X, y = regression(600)
    weights = np.random.default_rng(0).random(600)
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(6)).set_params(**options)
    model.fit(chunked(X, [7, 7, 300]), chunked(y, [100]), chunked(weights, [1, 599]))
    expected = clone(model).fit(X, y, weights)
    assert_allclose(
        model.predict(chunked(X, [0, 50])).compute(), expected.predict(X), rtol=0, atol=1e-7
    )
    assert_allclose(model.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    assert model.term_importances_ == pytest.approx(expected.term_importances_, abs=1e-7)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "options",
    [{"alpha": 0.5}, {"alpha": 1, "l1_ratio": 1}, {"alpha": [1, 9], "cv": StratifiedKFold(2)}],
)
def test_classifier(options, n_classes):
    X, y = classification(n_classes)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=np.array(["x", "y", "z"])[y])
    frame = frame.sort_values("y", ignore_index=True)  # some partitions hold one class
    lazy, X = dd.from_pandas(frame, npartitions=3), frame[list("abc")]
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(5), **options)
    model.fit(lazy[list("abc")], lazy["y"])
    expected = clone(model).fit(X, frame["y"])
    for method in ("predict_proba", "predict_log_proba", "decision_function"):
        result = getattr(model, method)(lazy[list("abc")]).compute()
        assert_allclose(result, getattr(expected, method)(X), rtol=0, atol=1e-7)
    assert list(model.predict_proba(lazy[list("abc")]).columns) == list(expected.classes_)
    assert_array_equal(model.predict(lazy[list("abc")]).compute(), expected.predict(X))


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", [of.OrthogonalRegressor, of.OrthogonalClassifier])
def test_scores_of_unknown_chunks(kind, weighted):
    X, y = classification(3)
    weights = np.maximum(np.arange(400) - 150, 0) if weighted else None
    model = kind(of.OrthogonalFeatures(3), alpha=1).fit(X, y)
    lazy = dd.from_array(np.column_stack([X, y]), chunksize=150).to_dask_array()
    score = model.score(lazy[:, :3], lazy[:, 3], weights)
    assert score == pytest.approx(model.score(X, y, weights), rel=1e-12)


@pytest.mark.parametrize("dtype", [str, object])
def test_predicted_text_can_be_written_to_parquet(tmp_path, dtype):
    X, y = classification(2, 60)
    frame = pd.DataFrame(X, columns=list("abc"))
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(2), alpha=1)
    model.fit(frame, np.array(["no", "yes"], dtype)[y])
    model.predict(dd.from_pandas(frame, npartitions=2)).to_frame("label").to_parquet(tmp_path)
    assert pd.read_parquet(tmp_path)["label"].tolist() == model.predict(frame).tolist()


@pytest.mark.parametrize("other", [bool, "int64", "Float32"])
def test_lazy_results_of_mixed_columns_have_the_dtype_they_have_in_memory(other):
    frame = pd.DataFrame({"a": np.arange(6, dtype="f4"), "b": [0, 1] * 3}).astype({"b": other})
    model = of.PolynomialFeatures().fit(frame)
    lazy = model.transform(dd.from_pandas(frame, npartitions=2))
    assert set(lazy.dtypes) == set(lazy.compute().dtypes) == {model.transform(frame).dtype}


def test_results_are_lazy_on_one_thread_and_unchanged_by_a_later_fit():
    X, y = regression()
    threads = []
    features = of.OrthogonalFeatures(
        divisor={0: lambda x: threads.append(thread_count()) or 1 + x * x}
    )
    model = of.OrthogonalRegressor(features, alpha=1).fit(X, y)
    expected = model.predict(X)
    threads.clear()
    lazy = model.predict(chunked(X, [100]))
    assert not threads
    model.fit(X, -y)
    threads.clear()
    assert_array_equal(lazy.compute(scheduler="threads"), expected)
    assert threads == [1, 1]


@pytest.mark.parametrize(
    "model",
    [
        of.OrthogonalFeatures(),
        of.QuantileTransformer(n_quantiles=5, subsample=10),
        of.PolynomialFeatures(),
        of.LegendreScalarPolynomialFeatures(),
        of.OrthogonalRegressor(of.OrthogonalFeatures()),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_bad_value_gives_the_error_that_it_gives_in_memory(model):
    X, y = regression()
    model = clone(model).fit(X[:, :2], y)
    before = dict(vars(model))
    X[333, 2] = np.inf
    with pytest.raises(ValueError, match="infinity") as in_memory:
        clone(model).fit(X, y)
    with pytest.raises(ValueError, match="infinity") as in_parts:
        model.fit(chunked(X, [100, 300]), y)
    assert str(in_parts.value) == str(in_memory.value)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[key] is value for key, value in before.items())


def test_mistakes_are_reported_before_anything_is_computed():
    X, y = regression()
    with pytest.raises(NotFittedError):
        of.OrthogonalRegressor().predict(chunked(X, [9]))
    with pytest.raises(ValueError, match="X has 2 features"):
        of.OrthogonalFeatures().fit(X).transform(chunked(X[:, :2], [9]))
    with pytest.raises(ValueError, match="X has 400 rows, but y has 399"):
        of.OrthogonalRegressor().fit(chunked(X, [9]), chunked(y[1:], [9]))
    with pytest.raises(ValueError, match="Expected 2D"):
        of.OrthogonalFeatures().fit(chunked(y, [9]))
    with pytest.raises(ValueError, match="0 sample"):
        of.OrthogonalFeatures().fit(chunked(X[:0], []))
    with pytest.raises(TypeError, match="Dask array or data frame"):
        of.OrthogonalFeatures().fit(dask.delayed(X))


@pytest.mark.parametrize("dtype", ["f8", "i8", ">f8"])
def test_a_memmap_is_never_copied_whole(tmp_path, monkeypatch, dtype):
    for module in (data_rows, sources):
        monkeypatch.setattr(module, "MEMMAP_PART_ROWS", 1 << 16)
    X = (np.random.default_rng(0).lognormal(size=(2_500_000, 2)) * 1e6).astype(dtype)
    y = np.log1p(X[:, 0].astype(float))
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(3), alpha=1)
    quantiles = of.QuantileTransformer(subsample=None)
    for estimator in (model, quantiles, of.PolynomialFeatures()):
        assert peak_memory(estimator.fit, mapped, y) < X.nbytes / 2
    assert_array_equal(quantiles.quantiles_, clone(quantiles).fit(X).quantiles_)
    assert_allclose(model.predict(mapped), clone(model).fit(X, y).predict(X), rtol=0, atol=1e-7)


def test_a_fold_of_a_wide_table_is_copied_in_pieces(monkeypatch):
    X = np.random.default_rng(0).random((30_000, 40))
    features = of.OrthogonalFeatures(1, mapping=None)
    model = of.OrthogonalRegressor(features, alpha=[1, 1000], cv=2)
    expected = model.fit(X, X[:, 0] ** 2).cv_results_["mean_test_score"]
    monkeypatch.setattr(problem, "_COPIED_VALUES", 1)
    copied = []

    def select_rows(part, rows):
        copied.append(len(part.y[rows]))
        return data_rows.select_rows(part, rows)

    monkeypatch.setattr(problem, "select_rows", select_rows)
    assert_allclose(model.fit(X, X[:, 0] ** 2).cv_results_["mean_test_score"], expected)
    assert (max(copied), sum(copied)) == (2048, len(X))


def test_importing_and_using_the_package_imports_neither_dask_nor_matplotlib():
    script = (
        "import sys, orthofeat\n"
        "orthofeat.OrthogonalRegressor().fit([[0], [1], [2]], [0, 1, 2])\n"
        "print({'dask', 'distributed', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
