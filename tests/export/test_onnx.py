"""Graphs run in onnxruntime, against the estimators themselves."""

import base64
import json
import pickle

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_data import classification, mixed_frame, regression, shops
from numpy.testing import assert_allclose, assert_array_equal
from promises.pickle_fixtures import FOLDER, table
from scipy import stats
from skl2onnx import to_onnx
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import orthofeat as of


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_an_offset_is_an_input_of_the_graph(n_classes, rng):
    X, y = classification(n_classes or 5)
    offset = rng.normal(size=(len(X), 3 if n_classes == 3 else 1))
    model = of.OrthogonalClassifier() if n_classes else of.OrthogonalRegressor(loss="poisson")
    graph = to_onnx(model.fit(X, y, offset=offset), X[:1])
    onnx.checker.check_model(graph, full_check=True)
    values = onnxruntime.InferenceSession(graph.SerializeToString()).run(
        None, {"X": X, "offset": offset}
    )[-1]
    expected = model.predict_proba(X, offset) if n_classes else model.predict(X, offset)[:, None]
    assert_allclose(values, expected, rtol=1e-9)


def plain(X):
    """With times as seconds, and categories as their labels."""
    if not isinstance(X, pd.DataFrame):
        return X
    columns = {}
    for name, column in X.items():
        if column.dtype.kind == "M":
            column = column - pd.Timestamp(0, tz=column.dt.tz)
        if column.dtype.kind == "m":
            column = column.dt.total_seconds()
        values = np.asarray(column)
        columns[name] = pd.Series(values, dtype=values.dtype)
    return pd.DataFrame(columns)


def run(graph, X):
    onnx.checker.check_model(graph, full_check=True)
    session = onnxruntime.InferenceSession(graph.SerializeToString())
    feed = [X[[name]].to_numpy() for name in X] if isinstance(X, pd.DataFrame) else [X]
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), feed, strict=True)})


def assert_same(estimator, X, tolerance=1e-9, **options):
    graph = to_onnx(estimator, plain(X)[:1], **options)
    *labels, values = run(graph, plain(X))
    if labels:
        assert_array_equal(labels[0], estimator.predict(X))
        expected = estimator.predict_proba(X)
    else:
        is_model = hasattr(estimator, "predict")
        expected = estimator.predict(X)[:, None] if is_model else estimator.transform(X)
    assert values.shape == expected.shape
    assert_allclose(values, expected, rtol=tolerance, atol=tolerance)
    return graph


def awkward(n_rows, seed=0, gaps=True):
    """Training rows, then those again with their neighbours and rows far outside."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n_rows, 5))
    x[:, 1], x[:, 2], x[:, 3] = x[:, 1].round(1), np.maximum(x[:, 2], 0), 7
    x[:, 4] = np.where(x[:, 4] > 1, np.nan if gaps else 1, np.exp(4 * x[:, 4]))
    near = [np.nextafter(x[:50], end) for end in (-np.inf, np.inf)]
    return x, np.vstack([x, *near, 9 * rng.normal(size=(50, 5))])


@pytest.mark.parametrize("output", ["uniform", "normal"])
@pytest.mark.parametrize("n_quantiles", [1, 10, 1000])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_quantiles(output, n_quantiles, dtype):
    X, new = (each.astype(dtype) for each in awkward(1200))
    transformer = of.QuantileTransformer(n_quantiles=n_quantiles, output_distribution=output)
    assert_same(transformer.fit(X), new, 1e-9 if dtype == np.float64 else 1e-6)


@pytest.mark.parametrize(
    "transformer",
    [
        of.PolynomialFeatures(4),
        of.PolynomialFeatures((2, 3), interaction_only=True, include_bias=False),
        of.PolynomialFeatures(0),
        of.LegendreScalarPolynomialFeatures(30),
        of.LegendreScalarPolynomialFeatures(1, include_bias=True),
    ],
    ids=str,
)
def test_polynomials(transformer, rng):
    X = rng.uniform(-1, 1, (40, 4))
    if isinstance(transformer, of.LegendreScalarPolynomialFeatures):
        assert_same(transformer, X)
    assert_same(transformer.fit(X), X)
    assert_same(transformer, X[:1].astype(np.float32), 1e-5, target_opset=13)


@settings(max_examples=16)
@given(
    st.sampled_from(
        ["legendre", "empirical", "chebyshev", "hermite_e", "laguerre", of.Jacobi(1, 2)]
    ),
    st.sampled_from(["quantile", "minmax"]),
    st.sampled_from(["constant", "linear"]),
    st.integers(0, 9),
    st.booleans(),
    st.integers(0, 99),
)
def test_features_with_any_options(family, mapping, extrapolation, degree, flag, seed):
    X, new = awkward([30, 1500][seed % 2], seed)
    mapping = "quantile" if family in ("hermite_e", "laguerre") else mapping
    features = of.OrthogonalFeatures(
        degree,
        family=family,
        mapping=mapping,
        extrapolation=extrapolation,
        normalize=flag,
        include_bias=flag,
        include_linear=seed % 3 == 0,
        smoothness=seed % 3,
        penalty={1: 3.0},
        period={0: 0.7} if seed % 5 == 0 else None,
        interactions=[of.Tensor([0, 1, 2], 2, 4.0), of.Tensor([(4, "missing"), "s"], 2)],
        derived={"s": {1: ([0, 1], [0, 2]), 4: ([0, 1], [1, 0])}},
    ).fit(X)
    assert_same(features, new)
    some = np.random.default_rng(seed).permutation(features.n_output_features_)[::3]
    assert_same(features.select(some), new[-50:])


def test_named_divisors_and_a_distribution_that_is_only_tabulated(rng):
    X = np.where(rng.random((300, 3)) < 0.1, np.nan, rng.exponential(size=(300, 3)))
    options = {"family": {2: "empirical"}, "mapping": {2: stats.expon()}}
    assert_same(of.OrthogonalFeatures(5, divisor={0: "linear", 1: "exp"}, **options).fit(X), 2 * X)


def test_a_step_on_text_follows_the_float32_of_its_pipeline(rng):
    X = pd.DataFrame({"a": rng.choice([*"xyz"], 300), "b": rng.normal(size=300).astype(np.float32)})
    steps = make_column_transformer((of.OrthogonalFeatures(), ["a"]), (StandardScaler(), ["b"]))
    pipeline = make_pipeline(steps, LogisticRegression()).fit(X, X["b"] + (X["a"] == "x") > 0)
    assert_same(pipeline, X, 1e-5, options={"zipmap": False})


def test_ties_survive_float32():
    X = awkward(500)[0]
    assert_same(of.OrthogonalFeatures().fit(X), X.astype(np.float32), 1e-5)
    assert_same(of.OrthogonalFeatures().fit(X.astype(np.float32)), X)


def raw_frame(n_rows, seed=0):
    frame, y = mixed_frame(n_rows, seed)
    rng = np.random.default_rng(seed)
    hours = rng.integers(0, 24 * 900, n_rows)
    dates = pd.Series(pd.Timestamp("2023", tz="UTC") + pd.to_timedelta(hours, "h"))
    frame = frame.assign(
        town=frame["town"].where(frame["age"] != 30),
        t=dates.dt.tz_convert("Europe/Oslo").where(frame["age"] != 31),
        day=dates.dt.tz_localize(None).dt.floor("D"),
        wait=pd.to_timedelta(rng.integers(0, 999, n_rows), "min"),
        code=pd.Categorical(rng.choice([3, 2**60, 2**60 + 1], n_rows)),
        size=pd.Categorical(rng.choice([0.1, 2, np.nan], n_rows)),
        flag=frame["gain"] > 1,
    )
    hour = frame["t"].dt.hour.fillna(0)
    return frame, (
        y + np.cos(hour * np.pi / 12) * (1 + frame["flag"]) + frame["size"].isna()
    ).to_numpy()


@pytest.mark.parametrize(
    "model",
    [
        of.OrthogonalFeatures(
            period={"t": ["day", "week", "year"], "day": "year"}, max_categories=3
        ),
        of.OrthogonalRegressor(extrapolation={"t": "linear"}),
        of.OrthogonalClassifier(),
        of.OrthogonalRegressor(of.OrthogonalFeatures(), alpha=300, l1_ratio=1),
        of.OrthogonalRegressor(of.OrthogonalFeatures(), alpha=1e9, l1_ratio=1),
        make_pipeline(of.OrthogonalFeatures(), Ridge()),
    ],
    ids=["features", "regressor", "classifier", "lasso", "constant", "pipeline"],
)
def test_a_raw_frame(model):
    frame, y = raw_frame(1500)
    labels = np.array(["low", "möyen", "high"])[np.digitize(y, [0, 2])]
    model.fit(frame, labels if isinstance(model, of.OrthogonalClassifier) else y)
    new = raw_frame(400, seed=1)[0]
    new.loc[5:9, "town"] = "unseen"
    assert_same(model, pd.concat([frame[:300], new]))


@pytest.mark.parametrize("n_classes", [0, 3])
def test_lookups(n_classes):
    frame, y, _ = shops(6000)
    model = of.OrthogonalClassifier() if n_classes else of.OrthogonalRegressor()
    model.fit(frame, np.digitize(y, [-1, 1]) if n_classes else y)
    assert model.features_.lookups
    new = shops(500, seed=1)[0]
    new.loc[5:9, "shop"] = "unseen"
    assert_same(model, new)
    assert_same(model.features_, new)


@pytest.mark.parametrize("loss", ["auto", "poisson", "gamma", "tweedie", "bounded", "quantile"])
@pytest.mark.parametrize("clip", [False, True])
def test_links_floors_and_clips(loss, clip, rng):
    X = rng.random((600, 5))
    y = np.maximum(X.sum(axis=1) - 2, 0) + rng.random(600) / 9
    model = of.OrthogonalRegressor(loss=loss, clip=clip, extrapolation="linear").fit(X, y)
    assert_same(model, 3 * X - 1)


def test_pipelines_and_options():
    X, y = classification(2)
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(120), alpha=9)
    quantiles = of.QuantileTransformer(n_quantiles=50)
    assert_same(make_pipeline(quantiles, of.PolynomialFeatures(), model).fit(X, y > 0), X / 2)
    assert_same(model.fit(X, y), X, options={"zipmap": False})
    with pytest.raises(ValueError, match="raw_scores"):
        to_onnx(model, X[:1], options={"raw_scores": True})
    frame, y = mixed_frame(300)
    columns = make_column_transformer(
        (of.OrthogonalFeatures(), ["town", "age"]),
        (quantiles, ["gain"]),
        (StandardScaler(), ["income"]),
    )
    frame = frame.drop(columns="noise")
    assert_same(make_pipeline(columns, Ridge()).fit(frame, y), frame)


def test_inputs_are_found_by_name():
    frame, y = mixed_frame(300)
    model, moved = of.OrthogonalRegressor().fit(frame, y), plain(frame).iloc[:, ::-1]
    assert_allclose(run(to_onnx(model, moved[:1]), moved)[0][:, 0], model.predict(frame))


def test_rows_that_python_refuses_are_nan():
    frame = mixed_frame(200)[0][["income", "town"]]
    features = of.OrthogonalFeatures(handle_missing="error", handle_unknown="error").fit(frame)
    new = pd.DataFrame({"income": [1, np.inf, np.nan, 1, 1], "town": ["east"] * 3 + ["", "?"]})
    (values,) = run(to_onnx(features, plain(new)[:1]), plain(new))
    assert np.isfinite(values[0]).all()
    assert np.isnan(values[1:]).all()


def test_the_graph_grows_with_the_weights_and_not_in_nodes(rng):
    graphs = []
    for n_columns, degree in ((3, 5), (60, 300)):
        X = rng.random((100, n_columns))
        model = of.OrthogonalRegressor(of.OrthogonalFeatures(degree), alpha=1).fit(X, X[:, 0])
        graphs.append(assert_same(model, X))
    assert len(graphs[1].graph.node) <= len(graphs[0].graph.node) + 5
    assert graphs[1].ByteSize() < 2 * len(pickle.dumps(model))


def test_models_of_format_1():
    for record in map(json.loads, (FOLDER / "format_1.jsonl").read_text().splitlines()):
        if "predict" in record["outputs"]:
            assert_same(
                pickle.loads(base64.b64decode(record["pickle"])), table(66, record["input"])
            )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"divisor": {"income": np.cosh}}, "divisor cosh of column 'income'"),
        (
            {"mapping": {"income": stats.lognorm(1)}, "family": {"income": "hermite"}},
            "lognorm in the mapping of column 'income'",
        ),
    ],
)
def test_what_needs_python_is_named(options, message):
    frame = plain(mixed_frame(100)[0])
    with pytest.raises(ValueError, match=message):
        to_onnx(of.OrthogonalFeatures(**options).fit(frame), frame[:1])


@pytest.mark.parametrize("family", ["legendre", "chebyshev"])
def test_a_tabulated_distribution(family):
    x = np.random.default_rng(0).lognormal(size=(300, 1))
    x[::7] = np.nan
    features = of.OrthogonalFeatures(12, family=family, mapping=stats.lognorm(1)).fit(x)
    assert_same(features, np.vstack([x, [[-1], [0], [1e-300], [1e300]]]), tolerance=1e-12)


def test_mistakes():
    frame = raw_frame(100)[0][["town", "income", "t", "size"]]
    features, row = of.OrthogonalFeatures().fit(frame), plain(frame)[:1]
    for change, message in [
        ({"town": 1}, "'town' holds labels"),
        ({"income": "a"}, "'income' holds numbers"),
        ({"t": np.float32(1)}, "'t' holds dates.*seconds"),
        ({"size": 1}, "'size' has fractions"),
        ({"more": 1.0}, "takes 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            to_onnx(features, row.assign(**change))
    with pytest.raises(ValueError, match="'income' stands where fit had column 'town'"):
        to_onnx(features, row.set_axis(["income", "other", "t", "size"], axis=1))
    with pytest.raises(NotFittedError):
        to_onnx(of.OrthogonalRegressor(), regression()[0])
    with pytest.raises(ValueError, match="a known number"):
        to_onnx(of.LegendreScalarPolynomialFeatures(), initial_types=[("X", DoubleTensorType())])


@pytest.mark.parametrize("extrapolation", ["constant", "linear", "continue", "periodic"])
@pytest.mark.parametrize(("degree", "include_bias"), [(0, True), (1, False), (3, True)])
def test_splines(extrapolation, degree, include_bias):
    train, new = awkward(300, gaps=False)
    options = {"extrapolation": extrapolation, "include_bias": include_bias}
    if extrapolation == "periodic":  # where rounding decides on which side of a jump a value falls
        train, new = train[:, :1], 7 * new[:, :1]
    assert_same(of.SplineTransformer(6, degree, knots="quantile", **options).fit(train), new)


def test_splines_give_nan_where_they_would_refuse_and_zeros_for_allowed_gaps():
    X, new = np.linspace(0, 1, 9)[:, None], np.array([[0.5], [2], [np.nan]])
    splines = of.SplineTransformer(extrapolation="error").fit(X)
    (values,) = run(to_onnx(splines, X[:1]), new)
    assert np.isnan(values).mean(axis=1).tolist() == [0, 1, 1]
    wide = np.c_[X, X]
    graph = to_onnx(of.SplineTransformer(extrapolation="error").fit(wide), wide)
    (values,) = run(graph, np.array([[0, 1], [0.5, -1e-9], [1 + 1e-9, 0.5]]))
    assert np.isnan(values).mean(axis=1).tolist() == [0, 1, 1]
    if "handle_missing" in splines.get_params():
        assert_same(splines.set_params(handle_missing="zeros"), new[[0, 2]])


@pytest.mark.parametrize("estimator", [of.OrthogonalFeatures(2), of.PolynomialFeatures(2)])
@pytest.mark.parametrize("names", [["x1", "x0", "x2"], ["x2", "a", "b"]])
def test_after_a_fit_on_an_array_inputs_go_by_position(estimator, names, rng):
    X = pd.DataFrame(rng.normal(size=(50, 3)) * [1, 10, 100], columns=names)
    estimator.fit(X.to_numpy())
    assert_allclose(run(to_onnx(estimator, X[:1]), X)[0], estimator.transform(X.to_numpy()))


def test_no_graph_asks_is_nan_of_doubles():
    """tract cannot load that."""
    X = awkward(200)[0]
    graph = to_onnx(of.OrthogonalFeatures(3, divisor={0: "exp"}).fit(X), X[:1])
    assert "IsNaN" not in {node.op_type for node in graph.graph.node}
