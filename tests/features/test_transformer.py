import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from allocations import peak_memory
from features.reference import LAYOUTS, chained, column, layouts, names, tables
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from threadpoolctl import threadpool_limits

from orthofeat import Hyperbolic, Jacobi, OrthogonalFeatures, Tensor, TotalDegree

OPTIONS = st.fixed_dictionaries(
    {"degree": st.integers(0, 12)},
    optional={
        "family": st.sampled_from(["chebyshev", "empirical", Jacobi(1, 2), {0: "empirical"}]),
        "mapping": st.sampled_from(["minmax", {0: stats.norm(1, 2)}]),
        "normalize": st.booleans(),
        "include_bias": st.booleans(),
        "include_linear": st.booleans(),
        "smoothness": st.just(1.5),
        "divisor": st.sampled_from(["linear", {0: "exp"}]),
        "interactions": st.sampled_from([[Hyperbolic(12, 3, penalty=4)], [TotalDegree(4)]]),
        "penalty": st.just({0: 9.0}),
        "categorical_features": st.just([-1]),
        "order": st.just("F"),
    },
)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "age": rng.uniform(20, 60, 90),
            "income": np.where(rng.random(90) < 0.1, np.nan, rng.lognormal(size=90)),
            "city": rng.choice(["Oslo", "Lima", "Pune"], 90),
        }
    )


@given(tables(), st.integers(0, 25), st.sampled_from([2, 5, 1000]), layouts, st.sampled_from("CF"))
def test_equals_the_chained_pipeline(isa, table, degree, n_quantiles, layout, order):
    train, X = table
    features = OrthogonalFeatures(
        degree, family="legendre", n_quantiles=n_quantiles, order=order, handle_missing="zeros"
    )
    F = features.fit(layout(train)).transform(layout(X))
    assert F.flags[order + "_CONTIGUOUS"]
    assert_allclose(F, chained(train, X, degree, n_quantiles), rtol=0, atol=1e-11)


@given(tables(), OPTIONS, st.data())
def test_a_row_does_not_depend_on_its_batch(isa, table, options, data):
    train, X = table
    features = OrthogonalFeatures(**options).fit(train)
    rows = data.draw(st.lists(st.integers(0, len(X) - 1), min_size=1, max_size=70))
    F = features.transform(X)
    assert np.isfinite(F).all()
    assert_array_equal(features.transform(data.draw(layouts)(X[rows])), F[rows])


@given(tables(), OPTIONS, st.data())
def test_select_gives_those_outputs_in_that_order(isa, table, options, data):
    train, X = table
    features = OrthogonalFeatures(**options).fit(train)
    size = features.n_output_features_
    rng = np.random.default_rng(data.draw(st.integers(0, 1000)))
    chosen = rng.permutation(size)[: data.draw(st.integers(0, size))]
    chosen = np.sort(chosen) if data.draw(st.booleans()) else chosen
    selected = pickle.loads(pickle.dumps(features.select(chosen)))
    assert_array_equal(selected.transform(X), features.transform(X)[:, chosen])
    assert_array_equal(selected.get_feature_names_out(), features.get_feature_names_out()[chosen])
    assert_array_equal(selected.degrees_, features.degrees_[chosen])
    assert_array_equal(selected.kinds_, features.kinds_[chosen])


def test_threads_do_not_change_the_result(rng):
    X = rng.lognormal(size=(50_001, 4))
    features = OrthogonalFeatures(12, divisor={0: "linear"}, interactions=[Hyperbolic(8)])
    with threadpool_limits(1):
        alone = features.fit_transform(X)
    assert_array_equal(features.fit_transform(X), alone)


@given(tables(), layouts)
def test_float32_stays_float32(isa, table, layout):
    # Eighths are exact in float32, so that both precisions have the same knots.
    train, X = (np.round(8 * array) / 8 for array in table)
    features = OrthogonalFeatures(6, family="legendre", handle_missing="zeros").fit(
        layout(train.astype(np.float32))
    )
    F = features.transform(layout(X.astype(np.float32)))
    assert F.dtype == np.float32
    assert_allclose(F, chained(train, X, 6), rtol=0, atol=1e-6)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float16, np.longdouble, object])
def test_other_numbers_become_float64(dtype, rng):
    X = rng.integers(0, 100, (30, 2)).astype(dtype)
    F = OrthogonalFeatures(3, family="legendre").fit_transform(X)
    assert F.dtype == np.float64
    assert_allclose(F, chained(X, X, 3), atol=1e-13)


def test_input_is_not_changed(rng):
    X = np.asfortranarray(rng.normal(size=(50, 2)))
    before = X.copy()
    OrthogonalFeatures(family={0: "empirical"}).fit_transform(X)
    assert_array_equal(X, before)


def test_transform_needs_little_beyond_its_output(rng):
    X = rng.integers(0, 10_000, (300_000, 8))
    features = OrthogonalFeatures(2).fit(X[:2000])
    with threadpool_limits(2):
        F, peak = features.transform(X), peak_memory(features.transform, X)
    assert peak - F.nbytes < X.nbytes / 2


def test_empty_results(rng):
    X = rng.random((5, 3))
    for features in (OrthogonalFeatures(0).fit(X), OrthogonalFeatures().fit(X).select([])):
        assert features.transform(X).shape == (5, 0)
        assert features.degrees_.shape == (0, 3)
        assert features.kinds_.shape == features.get_feature_names_out().shape == (0,)


class TestSelect:
    def test_masks_slices_and_negative_indices(self, frame):
        features = OrthogonalFeatures(2).fit(frame)
        cities = ["city=Lima", "city=Oslo", "city=Pune"]
        assert names(features.select(features.kinds_ == "category")) == cities
        assert names(features.select(slice(-3, None))) == cities
        assert names(features.select([-1, 0]).select([1])) == ["P1(age)"]
        assert features.n_output_features_ == 8

    def test_skips_what_it_does_not_need(self, rng):
        calls = []
        X = rng.random((20, 2))
        features = OrthogonalFeatures(2, divisor={0: lambda x: calls.append(1) or 1 + x}).fit(X)
        calls.clear()
        features.select([3, 4]).transform(X)
        assert not calls

    def test_keeps_the_output_setting_without_sharing_it(self, frame):
        features = OrthogonalFeatures(2).set_output(transform="pandas").fit(frame)
        selected = features.select([1])
        features.set_output(transform="default")
        assert list(selected.transform(frame).columns) == ["P2(age)"]

    @pytest.mark.parametrize(
        ("selection", "message"),
        [([2], "2 outputs"), ([0, -2], "twice"), ([True], "mask of 2"), ([0.5], "output numbers")],
    )
    def test_refuses(self, selection, message):
        with pytest.raises(ValueError, match=message):
            OrthogonalFeatures(2).fit(column(1, 2)).select(selection)


class TestTransformInto:
    @pytest.fixture
    def X(self, rng):
        return rng.random((3001, 2))

    @pytest.mark.parametrize("layout", ["C", "F", "reversed", "strided", "unaligned"])
    def test_any_strides(self, isa, X, layout):
        features = OrthogonalFeatures(9).fit(X)
        out = LAYOUTS[layout](np.zeros((len(X), 18)))
        assert features.transform_into(X, out) is out
        assert_array_equal(out, features.transform(X))

    def test_writes_nowhere_else(self, isa, X):
        around = np.full((len(X) + 2, 20), 7.0)
        OrthogonalFeatures(9).fit(X).transform_into(X, around[1:-1, 1:-1])
        assert (around[[0, -1]] == 7).all()
        assert (around[:, [0, -1]] == 7).all()

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            (lambda out: out[1:], "shape"),
            (lambda out: out.astype(np.float16), "dtype"),
            (LAYOUTS["big-endian"], "dtype"),
            (LAYOUTS["read-only"], "read-only"),
        ],
    )
    def test_bad_out(self, X, change, message):
        out = change(np.zeros((len(X), 4)))
        with pytest.raises(ValueError, match=message):
            OrthogonalFeatures(2).fit(X).transform_into(X, out)
        assert not out.any()

    @pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
    def test_out_overlapping_the_input(self, X, wrap):
        before = X.copy()
        with pytest.raises(ValueError, match="overlaps"):
            OrthogonalFeatures(1).fit(X).transform_into(wrap(X), X)
        assert_array_equal(X, before)

    @pytest.mark.parametrize(
        ("value", "message"),
        [(np.inf, "infinity"), (np.nan, "NaN"), (-2.0, "positive"), ("high", "text")],
    )
    def test_bad_last_row(self, X, value, message):
        features = OrthogonalFeatures(2, handle_missing="error", divisor="linear").fit(X)
        bad = X.astype(type(value) if isinstance(value, float) else object)
        bad[-1, 1] = value
        out = np.zeros((len(X), 6))
        with pytest.raises(ValueError, match=message) as error:
            features.transform_into(bad, out)
        assert "'x1'" in str(error.value)
        assert not out.any()
        with pytest.raises(ValueError, match=message):
            features.transform(bad)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "2D array"),
        (np.ones((2, 2, 2)), "dim 3"),
        (np.ones((0, 2)), "0 sample"),
        (pd.DataFrame({"a": [], "b": []}), "0 sample"),
        (np.ones((2, 2), complex), "Complex"),
        (sparse.csr_array(np.eye(2)), "[Ss]parse"),
        ([[1, -np.inf]], "'x1' contains infinity"),
        ([[1, "a"]], "'x1' must hold numbers"),
        (np.array([[1, 10**400]]), "'x1' has a value too large"),
    ],
)
def test_bad_input(X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        OrthogonalFeatures().fit(X)
    with pytest.raises((ValueError, TypeError), match=message):
        OrthogonalFeatures().fit(np.eye(2)).transform(X)


def test_a_failed_fit_changes_nothing(frame):
    features = OrthogonalFeatures()
    bad = pd.DataFrame({"other": [1, np.inf]})
    with pytest.raises(ValueError, match="infinity"):
        features.fit(bad)
    assert vars(features) == vars(OrthogonalFeatures())
    with pytest.raises(NotFittedError):
        features.transform(frame)

    before = features.fit_transform(frame)
    with pytest.raises(ValueError, match="infinity"):
        features.fit(bad)
    assert list(features.feature_names_in_) == list(frame.columns)
    assert_array_equal(features.transform(frame), before)


def test_parameters_set_after_fit_wait_for_the_next_fit(frame):
    features = OrthogonalFeatures(3)
    before = features.fit_transform(frame)
    features.set_params(degree=5, normalize=True, handle_missing="error")
    assert_array_equal(features.transform(frame), before)


@estimator_checks.parametrize_with_checks(
    [
        OrthogonalFeatures(),
        OrthogonalFeatures(
            3,
            family="empirical",
            include_linear=True,
            interactions=[Hyperbolic(6)],
            handle_missing="error",
        ),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_checks_of_names_and_output(check):
    getattr(estimator_checks, check)("OrthogonalFeatures", OrthogonalFeatures(2))


def test_set_output_keeps_the_index(frame):
    frame.index = frame.index[::-1]
    features = OrthogonalFeatures(2).set_output(transform="pandas")
    assert features.fit_transform(frame).index.equals(frame.index)
    polars = features.set_output(transform="polars").transform(pl.from_pandas(frame))
    assert polars.columns == names(features)


def test_column_transformer(frame):
    parts = ColumnTransformer([("f", OrthogonalFeatures({"age": 2}), ["city", "age"])])
    assert_allclose(
        parts.fit_transform(frame)[:, 3:], chained(*[frame[["age"]]] * 2, 2), atol=1e-13
    )
    assert names(parts)[2:] == ["f__city=Pune", "f__P1(age)", "f__P2(age)"]


def test_grid_search_in_other_processes(frame):
    features = OrthogonalFeatures(interactions=[Tensor(["age", "city"], 1)])
    pipeline = make_pipeline(features, Ridge(1e-3))
    grid = {"orthogonalfeatures__degree": [1, 4]}
    search = GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise")
    search.fit(frame, (frame["age"] - 40) ** 2)
    assert search.best_params_ == {"orthogonalfeatures__degree": 4}
    assert search.best_score_ > 0.8


def test_clone_and_pickle_with_every_kind_of_option(frame):
    features = OrthogonalFeatures(
        {"age": 3},
        family={"age": Jacobi(1, 2), None: "empirical"},
        mapping={"age": stats.uniform(20, 40)},
        divisor={"income": "linear"},
        interactions=[Tensor(["age", "city"], 2)],
    ).fit(frame)
    F = features.transform(frame)
    assert_array_equal(clone(features).fit_transform(frame), F)
    stored = pickle.dumps(features)
    assert b"orthofeat._" not in stored
    assert_array_equal(pickle.loads(stored).transform(frame), F)


def test_a_subclass_has_its_own_constraints_checked_on_defaults_too():
    class Stricter(OrthogonalFeatures):
        _parameter_constraints = {**OrthogonalFeatures._parameter_constraints, "subsample": [int]}  # noqa: RUF012

    with pytest.raises(ValueError, match="'subsample' parameter of Stricter"):
        Stricter().fit([[0], [1]])
