import gc
import pickle
import weakref

import dask.array as da
import dask.dataframe as dd
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from allocations import peak_memory
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from skl2onnx import to_onnx
from sklearn import clone, config_context, get_config
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import orthofeat as of
from orthofeat import plot
from orthofeat._features import sparse as sparse_module
from orthofeat._features.transformer import plan_of


def frame(n_rows, n_shops=12, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": np.where(rng.random(n_rows) < 0.2, np.nan, rng.lognormal(size=n_rows)),
            "shop": pd.Categorical(rng.integers(n_shops, size=n_rows)),
            "b": rng.integers(3, size=n_rows) * 1.0,
            "size": rng.choice(np.array(["s", "m", "l", None]), n_rows),
        }
    )


X = frame(200)
NEW = frame(90, n_shops=15, seed=1)  # with shops that `X` lacks
NUMBERS = np.random.default_rng(0).integers(5, size=(200, 3)) * 1.0


def make(degree=3, **options):
    return of.OrthogonalFeatures(degree, sparse_output=True, **options)


def dense_of(features, table):
    return features.select(slice(None)).set_params(sparse_output=False).transform(table)


def assert_same(result, expected, index_dtype=np.int32):
    """SciPy's own CSR of a dense array is canonical, and has no stored zeros."""
    reference = sparse.csr_matrix(expected)
    assert (result.format, result.shape) == ("csr", expected.shape)
    assert_array_equal(result.data, reference.data, strict=True)
    assert_array_equal(result.indices, reference.indices.astype(index_dtype), strict=True)
    assert_array_equal(result.indptr, reference.indptr.astype(index_dtype), strict=True)


@pytest.fixture(params=["one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param == "many blocks":
        monkeypatch.setattr(sparse_module, "_BLOCK_VALUES", 1)
        monkeypatch.setattr(sparse_module, "_FEWEST_ROWS", 32)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"degree": 0},
        {"dtype": np.float32, "order": "F"},
        {"include_bias": True, "include_linear": True, "handle_missing": "zeros"},
        {"family": "empirical", "normalize": True, "smoothness": 1},
        {"penalty": {"shop": 3.0, "a": 0.7}, "max_categories": 5},
        {"penalty": {"shop": 1e100, "a": 1e100}, "dtype": np.float32},  # these round to zero
        {"interactions": [of.Tensor(["shop", "a"], 2, 3.0), of.Hyperbolic(4)]},
        {"mapping": {"a": stats.lognorm(1)}, "divisor": {"b": np.cosh}},
        {"period": {"b": 3}, "extrapolation": {"a": "linear"}},
        {"derived": {"d": {"a": ([0, 2], [0, 1]), "size": {"s": 1}}}},
    ],
    ids=lambda options: ",".join(options),
)
def test_it_is_the_dense_output(blocks, options):
    features = make(**options)
    dense = clone(features).set_params(sparse_output=False)
    assert_same(features.fit_transform(X), dense.fit_transform(X))
    for table in (NEW, NEW[:1], NEW[:7]):
        assert_same(features.transform(table), dense.transform(table))


@pytest.mark.parametrize(
    ("table", "labels"),
    [
        (NUMBERS, None),
        (NUMBERS, [1]),
        (NUMBERS.astype(np.float32), None),
        (NUMBERS.astype(np.float32), [0, 2]),
        (np.asfortranarray(NUMBERS, np.int16), [0, 1, 2]),
        (X.astype({"a": np.float32, "b": np.float32}), "from_dtype"),
        (pl.from_pandas(X.astype({"shop": int})), ["shop", "size"]),
    ],
)
def test_any_input(blocks, table, labels):
    features = make(categorical_features=labels).fit(table)
    for rows in (table, table[:1]):
        assert_same(features.transform(rows), dense_of(features, rows))


@pytest.mark.parametrize("options", [{}, {"max_categories": 6}, {"min_frequency": 16}])
def test_labels_alone_are_those_of_one_hot_encoder(options):
    train, test = (table[["shop", "b"]].astype(int) for table in (X, NEW))
    ours = make(categorical_features=["shop", "b"], **options).fit(train).transform(test)
    theirs = OneHotEncoder(handle_unknown="ignore", **options).fit(train).transform(test)
    assert type(ours) is type(theirs)
    assert_same(ours, theirs.toarray())


@pytest.mark.skipif("sparse_interface" not in get_config(), reason="scikit-learn has no setting")
@pytest.mark.parametrize("interface", ["sparray", "spmatrix"])
def test_the_class_follows_scikit_learns_setting(interface):
    with config_context(sparse_interface=interface):
        result, theirs = make().fit_transform(X), OneHotEncoder().fit_transform(NUMBERS)
    assert type(result) is type(theirs)
    assert_same(result, of.OrthogonalFeatures(3).fit_transform(X))


VARIED = make(include_bias=True, penalty={"size": 5.0}, interactions=[of.Hyperbolic(4)]).fit(X)


@given(
    order=st.permutations(range(VARIED.n_output_features_)),
    count=st.integers(0, VARIED.n_output_features_),
    n_rows=st.integers(1, len(NEW)),
)
def test_any_selection(order, count, n_rows):
    chosen, table = order[:count], NEW[:n_rows]
    assert_same(VARIED.select(chosen).transform(table), dense_of(VARIED, table)[:, chosen])


@pytest.mark.parametrize("chosen", [slice(0), slice(None, None, -1), slice(None, None, 2)])
def test_no_outputs_reversed_outputs_and_dropped_labels(blocks, chosen):
    assert_same(VARIED.select(chosen).transform(NEW), dense_of(VARIED, NEW)[:, chosen])


def test_indices_are_int64_where_int32_is_too_short(blocks, monkeypatch):
    expected = dense_of(VARIED, X)
    size = np.count_nonzero(expected)
    # A matrix would narrow them again.
    monkeypatch.setattr(sparse_module, "csr_class", lambda: sparse.csr_array)
    for largest, dtype in [(size, np.int32), (size - 1, np.int64)]:
        monkeypatch.setattr(sparse_module, "_LARGEST_INT32", largest)
        assert_same(VARIED.transform(X), expected, dtype)


@pytest.mark.parametrize("n_threads", [1, 2])
def test_any_number_of_threads(n_threads):
    table = frame(30_000)
    with threadpool_limits(n_threads):
        assert_same(VARIED.transform(table), dense_of(VARIED, table))


def test_memory_follows_the_non_zeros():
    table = frame(200_000, n_shops=4000)
    features = make(20).fit(table)
    table.loc[1000:, ["a", "b"]] = np.nan
    with threadpool_limits(2):
        result, peak = features.transform(table), peak_memory(features.transform, table)
    assert result.shape[1] > 4000
    assert peak < 2 * (result.data.nbytes + result.indices.nbytes) < 20e6


@pytest.mark.parametrize(
    ("options", "column", "value", "message"),
    [
        ({}, "b", np.inf, "'b' contains infinity"),
        ({"handle_missing": "error"}, "b", np.nan, "'b' contains NaN"),
        ({"handle_missing": "error"}, "size", None, "'size' contains NaN"),
        ({"handle_unknown": "error"}, "size", "xl", "'size' has the value 'xl'"),
    ],
)
def test_bad_values_are_errors(blocks, options, column, value, message):
    table = X.dropna().copy()
    features = make(**options).fit(table)
    table.loc[table.index[-1], column] = value
    with pytest.raises(ValueError, match=message):
        features.transform(table)


@pytest.mark.parametrize("column", ["b", "shop"])
def test_overflow_of_float32_warns(blocks, column):
    features = make(penalty={column: 1e-100}, dtype=np.float32).fit(X)
    with pytest.warns(RuntimeWarning, match="overflow"):
        assert np.isinf(features.transform(X).data).any()


def test_only_a_boolean_is_taken():
    with pytest.raises(ValueError, match="'sparse_output' parameter"):
        of.OrthogonalFeatures(sparse_output="csr").fit(X)


@pytest.mark.parametrize("container", ["pandas", "polars"])
def test_frames_cannot_hold_it(container):
    message = f"{container.capitalize()} output does not support sparse.*sparse_output=False"
    features = make().set_output(transform=container).fit(X)
    for table in (X, dd.from_pandas(X, 2)):
        with pytest.raises(ValueError, match=message):
            features.transform(table)
    with config_context(transform_output=container), pytest.raises(ValueError, match=message):
        make().fit_transform(X)


def test_a_dense_result_that_is_too_large_names_the_option_if_it_helps(monkeypatch):
    def refuse(*arguments):
        raise MemoryError("Cannot allocate it.")

    monkeypatch.setattr("orthofeat._features.transformer.allocate", refuse)
    with pytest.raises(MemoryError, match=r"it\. Or set sparse_output=True, since 15 of.* 1 MB"):
        of.OrthogonalFeatures(3).fit_transform(X)
    for table in (X, NUMBERS):
        with pytest.raises(MemoryError, match=r"it\.$"):
            of.OrthogonalFeatures(50).fit_transform(table)


@pytest.mark.parametrize("dtype", [None, np.float32])
def test_dask(dtype):
    array = da.from_array(NUMBERS, ((70, 0, 130), (2, 1)))
    for lazy, table, labels in [(array, NUMBERS, [1]), (dd.from_pandas(X, 3), X, "from_dtype")]:
        features = make(categorical_features=labels, dtype=dtype)
        result, expected = features.fit_transform(lazy), dense_of(features, table)
        assert (result.dtype, result.shape[1]) == (expected.dtype, expected.shape[1])
        assert_same(result.compute(), expected)


def test_transform_into_and_operator_stay_dense():
    expected = dense_of(VARIED, NEW)
    assert_array_equal(VARIED.transform_into(NEW, np.empty(expected.shape)), expected)
    assert_array_equal(np.vstack([block for _, block in VARIED.operator(NEW).blocks()]), expected)


def test_a_pickle_and_a_new_fit_need_nothing_from_an_earlier_transform():
    features = make().fit(X)
    before = pickle.dumps(features)
    expected, plan = features.transform(NEW).toarray(), weakref.ref(plan_of(features))
    assert_same(pickle.loads(before).transform(NEW), expected)
    assert_same(features.fit(NEW).transform(X), dense_of(features, X))
    gc.collect()
    assert plan() is None


def run_onnx(estimator):
    session = onnxruntime.InferenceSession(to_onnx(estimator, NUMBERS[:1]).SerializeToString())
    return session.run(None, {"X": NUMBERS})[0]


def test_onnx_gives_the_values_as_a_tensor():
    features = make(categorical_features=[1]).fit(NUMBERS)
    assert_allclose(run_onnx(features), features.transform(NUMBERS).toarray(), atol=1e-14)


def test_a_model_is_unaffected():
    y, features = np.sin(NUMBERS).sum(axis=1), make(categorical_features=[1])
    model = of.OrthogonalRegressor(features).fit(NUMBERS, y)
    dense = clone(model).set_params(features__sparse_output=False).fit(NUMBERS, y)
    for method in ("predict", "predict_terms"):
        assert_array_equal(getattr(model, method)(NUMBERS), getattr(dense, method)(NUMBERS))
    assert_array_equal(run_onnx(model), run_onnx(dense))
    assert sparse.issparse(model.features_.transform(NUMBERS))
    plot.effects(model)
    pyplot.close("all")


def test_plots_take_the_transformer_and_its_result():
    features = make().fit(X)
    expected = np.corrcoef(dense_of(features, X).T)
    for arguments in [(features, X), (features.transform(X),)]:
        assert_allclose(plot.correlation(*arguments).images[-1].get_array(), expected, atol=1e-12)
    assert len(plot.basis(features, "a").lines) >= 3
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks():
    check_estimator(make())
