"""polars LazyFrames and Arrow's datasets and readers, against the same tables in memory."""

import datetime as dt
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager, nullcontext

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from versions import HAS_BATCHES, needs_batches

import orthofeat as of
from orthofeat import plot
from orthofeat._data.streams import open_stream, stream
from orthofeat._data.streams.passes import Passes

N_ROWS, PART_ROWS = 600, 250
INPUTS = ["x", "count", "town", "size", "time"]


def make_table():
    """Each column with gaps has nothing else in the first part."""
    rng = np.random.default_rng(0)
    x, is_early = rng.normal(size=N_ROWS), np.arange(N_ROWS) < PART_ROWS
    town = np.sort(rng.choice(["west", "north", "south"], N_ROWS))[::-1]
    y = np.sin(2 * x) + (town == "north") + 0.3 * rng.normal(size=N_ROWS) + 4
    hours = rng.integers(0, 5000, N_ROWS).astype("m8[h]")
    sizes = rng.choice(["small", "medium", "large"], N_ROWS)
    return pa.table(
        {
            "y": y,
            "x": x,
            "count": pa.array(rng.integers(0, 9, N_ROWS), mask=is_early),
            "town": town,
            "size": pa.array(sizes, mask=is_early).dictionary_encode(),
            "time": pa.array(np.datetime64("2024-01-01", "us") + hours, mask=is_early),
            "weight": rng.random(N_ROWS).round(1),
            "grade": np.array(["low", "mid", "high"])[np.digitize(y, [3.8, 4.8])],
            "flag": y > 4.3,
            "code": (y > 4.3).astype(np.int8) * 7,
        }
    )


TABLE = make_table()
X = TABLE.select(INPUTS)


@pytest.fixture(autouse=True)
def _short_parts(monkeypatch):
    monkeypatch.setattr(stream, "_MOST_PART_ROWS", PART_ROWS)


@pytest.fixture(params=[pytest.param("polars", marks=needs_batches), "arrow"])
def scan(request, tmp_path_factory):
    """From a table to a stream over files that hold it, of which one is empty and one tiny."""

    def write_and_scan(table):
        folder = tmp_path_factory.mktemp("table")
        for k, rows in enumerate([slice(0, 3), slice(3, 3), slice(3, 400), slice(400, None)]):
            pq.write_table(table[rows], folder / f"{k}.parquet", row_group_size=300)
        return pl.scan_parquet(folder) if request.param == "polars" else ds.dataset(folder)

    return write_and_scan


@pytest.fixture
def passes(monkeypatch):
    """The columns that each pass has read."""
    made, read = [], Passes.read
    monkeypatch.setattr(Passes, "read", lambda self, names: made.append(names) or read(self, names))
    return made


def collected(result):
    return result.collect().to_arrow() if isinstance(result, pl.LazyFrame) else result.read_all()


def values_of(result):
    return np.column_stack([column.to_numpy() for column in collected(result).columns])


def names_of(result):
    is_polars = isinstance(result, pl.LazyFrame)
    return result.collect_schema().names() if is_polars else result.schema.names


def ridge(**options):
    return of.OrthogonalRegressor(of.OrthogonalFeatures(4), alpha=1.0).set_params(**options)


@contextmanager
def unchanged_by(error, message, estimator):
    before = dict(vars(estimator))
    with pytest.raises(error, match=message):
        yield
    assert vars(estimator).keys() == before.keys()
    assert all(vars(estimator)[key] is value for key, value in before.items())


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"subsample": 400, "n_quantiles": 50, "random_state": 0, "dtype": np.float32},
        {"period": {"time": ["day", "week"]}, "interactions": [of.Hyperbolic(3)]},
        {"categorical_features": ["count", "town", "size"], "min_frequency": 40},
    ],
    ids=str,
)
def test_features_are_the_same_to_the_bit(scan, options):
    source, features = scan(X), of.OrthogonalFeatures(3, **options)
    expected = clone(features).fit(X)
    result = features.fit_transform(source)
    assert isinstance(
        result, pl.LazyFrame if type(source) is pl.LazyFrame else pa.RecordBatchReader
    )
    assert names_of(result) == expected.get_feature_names_out().tolist()
    assert_array_equal(values_of(result), expected.transform(X), strict=True)


def test_the_target_and_the_weights_are_no_inputs_of_features(scan):
    source = scan(TABLE.select(["y", *INPUTS, "weight"]))
    features = of.OrthogonalFeatures(3, family={"x": "empirical"}, include_linear=True)
    expected = clone(features).fit_transform(X, sample_weight=TABLE["weight"].to_numpy())
    pipeline = make_pipeline(features).set_output(transform="pandas")
    result = pipeline.fit_transform(source, "y", orthogonalfeatures__sample_weight="weight")
    assert features.feature_names_in_.tolist() == INPUTS
    assert_allclose(values_of(result), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "poisson"},
        {"alpha": "auto", "degree": [2, 4]},
        {"alpha": [1, 9], "cv": KFold(3, shuffle=True, random_state=0)},
        {"alpha": [1, 9], "cv": [(np.arange(450), np.arange(450, 600))]},
        {"features": "auto", "alpha": "auto"},
    ],
    ids=lambda options: "-".join(options),
)
def test_regressor(scan, options):
    y, weights = TABLE["y"].to_numpy(), TABLE["weight"].to_numpy()
    model = ridge(**options).fit(scan(TABLE.select(["y", *INPUTS, "weight"])), "y", "weight")
    expected = clone(model).fit(X, y, weights)
    assert_allclose(model.cv_results_["mean_test_score"], expected.cv_results_["mean_test_score"])
    wider = scan(TABLE.select(TABLE.column_names[::-1]))
    assert names_of(model.predict(wider)) == ["prediction"]
    assert_allclose(values_of(model.predict(wider))[:, 0], expected.predict(X), rtol=0, atol=1e-7)
    terms = model.predict_terms(wider)
    assert names_of(terms) == expected.term_names_
    assert_allclose(values_of(terms), expected.predict_terms(X), rtol=0, atol=1e-7)
    assert model.score(wider, "y", "weight") == pytest.approx(model.score(X, y, weights), rel=1e-12)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("grade", {}),
        ("flag", {"class_weight": "balanced"}),
        ("code", {"alpha": [1, 9], "cv": StratifiedKFold(2)}),
        ("flag", {"features": "auto", "alpha": "auto"}),
    ],
)
def test_classifier(scan, target, options):
    source, y = scan(TABLE.select([*INPUTS, target])), TABLE[target].to_numpy()
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(3), alpha=1.0).set_params(**options)
    expected = clone(model.fit(source, target)).fit(X, y)
    for method in ("predict_proba", "predict_log_proba", "decision_function", "predict_terms"):
        wanted = getattr(expected, method)(X).reshape(N_ROWS, -1)
        assert_allclose(values_of(getattr(model, method)(source)), wanted, rtol=0, atol=1e-7)
    assert names_of(model.predict_proba(source)) == list(map(str, expected.classes_))
    for fitted in (model, expected):
        predicted = values_of(fitted.predict(source))[:, 0]
        assert_array_equal(predicted, expected.predict(X), strict=True)
        assert fitted.score(source, target) == expected.score(X, y)
    if target == "grade":
        assert names_of(model.predict_terms(source))[:3] == ["x[high]", "x[low]", "x[mid]"]
    else:
        assert names_of(model.decision_function(source)) == ["decision"]


def test_partition_columns_and_dictionaries_of_each_file(scan, tmp_path):
    towns = [["b", "a", "b"], ["c"], ["a", "d", "c"]]
    for year, labels in enumerate(towns, 2020):
        table = pa.table({"x": np.arange(len(labels) * 99.0), "town": labels * 99})
        (tmp_path / f"year={year}").mkdir()
        table = table.set_column(1, "town", table["town"].dictionary_encode())
        pq.write_table(table, tmp_path / f"year={year}" / "part.parquet")
    dataset = ds.dataset(tmp_path, partitioning="hive")
    source = pl.scan_parquet(tmp_path) if isinstance(scan(X), pl.LazyFrame) else dataset
    features = of.OrthogonalFeatures(2)
    result = values_of(features.fit_transform(source))
    assert features.categories_ == [None, list("abcd"), None]
    assert_array_equal(result, clone(features).fit_transform(dataset.to_table()))


@needs_batches
def test_an_enum_keeps_its_order_although_a_part_has_only_gaps():
    order = ["small", "medium", "large"]
    frame = pl.DataFrame({"size": X["size"].to_pylist()}, {"size": pl.Enum(order)})
    assert of.OrthogonalFeatures().fit(frame.lazy()).categories_ == [order]


def test_ordered_dictionaries_that_differ_keep_the_order_that_they_have_in_memory():
    codes = pa.array(np.arange(PART_ROWS) % 2)
    chunks = [pa.DictionaryArray.from_arrays(codes, list(d), ordered=True) for d in ("zb", "ba")]
    table = pa.table({"size": pa.chunked_array(chunks)})
    for source in (table, ds.dataset(table)):
        assert of.OrthogonalFeatures().fit(source).categories_ == [list("zba")]


def test_other_dtypes(scan):
    numbers = np.arange(N_ROWS) * 7 % 101
    gaps = np.arange(N_ROWS) > 550
    table = pa.table(
        {
            "single": numbers.astype(np.float32) / 7,
            "flag": pa.array(numbers > 50, mask=gaps),
            "day": pa.array(numbers.astype("M8[D]"), mask=gaps),
            "zoned": pa.array(numbers * 10**13 + 1, pa.timestamp("ns", "Europe/Paris")),
            "wait": numbers.astype("m8[ms]"),
            "clock": [dt.time(n % 24) for n in numbers.tolist()],
            "price": pa.array(numbers.tolist(), pa.decimal128(9, 2)),
            "text": [f"2024-01-{n % 28 + 1:02}" for n in numbers],
            "blank": pa.nulls(N_ROWS, pa.float64()),
        }
    )
    features = of.OrthogonalFeatures(2, period={"zoned": "day", "text": "week"})
    result = values_of(features.fit_transform(scan(table)))
    assert_array_equal(result, clone(features).fit_transform(table), strict=True)


@pytest.mark.parametrize("kind", ["csv", "ipc", "filtered", "union"])
def test_other_datasets(tmp_path, kind):
    table = TABLE.select(["x", "town", "y"])
    file_format = kind if kind in ("csv", "ipc") else "parquet"
    ds.write_dataset(table, tmp_path, format=file_format)
    dataset = ds.dataset(tmp_path, format=file_format)
    if kind == "filtered":
        dataset = dataset.filter(ds.field("x") > 0)
    elif kind == "union":
        dataset = ds.dataset([dataset, dataset])
    table = dataset.to_table()
    expected = ridge().fit(table.drop_columns("y"), table["y"].to_numpy())
    assert_allclose(ridge().fit(dataset, "y").coef_, expected.coef_, rtol=0, atol=1e-9)


def test_a_reader_is_transformed_as_it_is_read_but_never_fitted():
    features, read = of.OrthogonalFeatures(2).fit(X), []
    batches = (read.append(batch) or batch for batch in TABLE.to_batches(50))
    reader = pa.RecordBatchReader.from_batches(TABLE.schema, batches)
    for refused in (features.fit, features.fit_transform, lambda X: ridge().fit(X, "y")):
        with unchanged_by(TypeError, "only once", features):
            refused(reader)
    result = features.transform(reader)
    assert not read
    first = result.read_next_batch()
    assert len(read) == PART_ROWS // 50
    table = pa.Table.from_batches([first, *result])
    assert_array_equal(np.column_stack(table.columns), features.transform(X))


def test_batches_are_joined_and_cut_into_even_parts(scan):
    parts = open_stream(scan(TABLE)).parts(["x"], 70)
    assert list(map(len, parts)) == [70] * 8 + [40]


def test_a_wide_result_is_made_a_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr(stream, "_PART_VALUES", 10_000)
    monkeypatch.setattr(stream, "_FEWEST_PART_ROWS", 1)
    features, lengths = of.OrthogonalFeatures(99).fit(X.select(["x"])), []
    make = of.OrthogonalFeatures._features_of
    monkeypatch.setattr(
        of.OrthogonalFeatures,
        "_features_of",
        lambda self, table, plan: lengths.append(len(table)) or make(self, table, plan),
    )
    collected(features.transform(ds.dataset(X)))
    assert lengths == [100] * 6


def test_passes_read_only_what_they_need(scan, passes):
    model = ridge().set_params(features__family="legendre")
    model.fit(scan(TABLE.select(["x", "count", "y", "weight"])), "y", "weight")
    # The weights and the target; two passes for quantiles, the Gram matrix, and the terms' means.
    assert passes == [["y", "weight"]] * 2 + [["x", "count", "y", "weight"]] * 4
    passes.clear()
    of.OrthogonalFeatures().fit(scan(TABLE.select(["x", "y"])), "y")
    assert passes == [["x"]] * 2


def test_a_later_fit_does_not_change_a_result(scan):
    source = scan(TABLE.select(["x", "y"]))
    model = ridge().fit(source, "y")
    expected, result = model.predict(X.select(["x"])), model.predict(source)
    model.fit(X, np.arange(N_ROWS))
    assert_array_equal(values_of(result)[:, 0], expected)


def test_a_result_leaves_the_parameters_alone_and_may_have_no_rows(scan):
    features = of.OrthogonalFeatures(2).fit(X)
    assert values_of(features.transform(scan(X[:0]))).shape == (0, features.n_output_features_)
    assert features.order == "C"


@needs_batches
@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_queries_of_a_result(engine):
    frame = pl.from_arrow(X)
    features = of.OrthogonalFeatures(2).set_output(transform="polars").fit(frame)
    lazy, eager = features.transform(frame.lazy()), features.transform(frame).lazy()
    is_high = pl.col("P1(x)") > 0
    for query in [
        lambda t: t.select("P2(x)", "P1(x)"),
        lambda t: t.select(pl.len()),
        lambda t: t.filter(is_high).select("P2(count)"),
        lambda t: t.filter(is_high).head(200),
        lambda t: t.head(300).filter(is_high),
        lambda t: t.filter(pl.col("P1(x)") > pl.col("P2(x)").median()),
        lambda t: t.head(0),
        lambda t: t.sort("P1(x)").head(),
        lambda t: t.with_row_index().select("index"),
        lambda t: t.slice(240, 20),
        lambda t: t.tail(3),
        lambda t: t.with_row_index().filter(is_high),
        lambda t: pl.concat([frame.lazy().select("town"), t], how="horizontal").filter(is_high),
    ]:
        assert query(lazy).collect(engine=engine).equals(query(eager).collect())


def test_a_fit_on_a_nameless_array_reads_a_stream_by_position(scan):
    array, y = np.column_stack(TABLE.select(["x", "weight"]).columns), TABLE["y"].to_numpy()
    model = ridge().fit(array, y)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        result = values_of(model.predict(scan(TABLE.select(["x", "weight"]))))
    assert_array_equal(result[:, 0], model.predict(array))
    with pytest.warns(UserWarning, match="fitted without feature names"):
        score = model.score(scan(TABLE.select(["x", "y", "weight"])), "y")
    assert score == pytest.approx(model.score(array, y))
    with pytest.warns(UserWarning, match="names"), pytest.raises(ValueError, match="3 features"):
        model.predict(scan(TABLE.select(["x", "weight", "y"])))


def test_mistakes_are_reported_before_any_row_is_read(scan, passes):
    source, y = scan(TABLE), TABLE["y"].to_numpy()
    model, narrow = ridge().fit(X, y), scan(TABLE.drop_columns("town"))
    for error, message, call in [
        (ValueError, "y names an unknown column 'z'", lambda: model.fit(source, "z")),
        (ValueError, "sample_weight names an unknown", lambda: model.fit(source, "y", "z")),
        (ValueError, "y names an unknown", lambda: of.OrthogonalFeatures().fit(source, "z")),
        (TypeError, "y must be the name", lambda: model.fit(source, y)),
        (TypeError, "y must be the name", lambda: model.score(source, y)),
        (TypeError, "sample_weight must be the name", lambda: model.fit(source, "y", y)),
        (ValueError, "0 sample", lambda: model.fit(scan(TABLE[:0]), "y")),
        (ValueError, "no columns besides", lambda: model.fit(scan(TABLE.select(["y"])), "y")),
        (ValueError, r"missing the columns \['town'\]", lambda: model.predict(narrow)),
        (ValueError, "missing the columns", lambda: model.features_.transform(narrow)),
        (ValueError, "missing the columns", lambda: model.score(narrow, "y")),
        (NotFittedError, "not fitted", lambda: ridge().predict(source)),
        (NotFittedError, "not fitted", lambda: ridge().score(source, "y")),
        (NotFittedError, "not fitted", lambda: of.OrthogonalFeatures().transform(source)),
        (TypeError, "in memory", lambda: model.features_.operator(source)),
        (TypeError, "in memory", lambda: model.features_.transform_into(source, np.empty(0))),
        (TypeError, "in memory", lambda: plot.correlation(model.features_, source)),
        (TypeError, "in memory", lambda: plot.reasons(model, source)),
    ]:
        with unchanged_by(error, message, model):
            call()
    assert not passes


def test_a_result_cannot_be_sparse_or_repeat_a_name(scan, monkeypatch):
    table = pa.table({"a": ["b=c", "d"], "a=b": ["c", "d"]})
    with pytest.raises(ValueError, match="Two columns of the result"):
        of.OrthogonalFeatures().fit(table).transform(scan(table))
    monkeypatch.setattr(of.OrthogonalFeatures, "_empty_sparse_output", lambda _: np.empty(0))
    with pytest.raises(ValueError, match="cannot be sparse"):
        of.OrthogonalFeatures().fit(X).transform(scan(X))


@pytest.mark.parametrize("target", ["y", "grade", "flag", "code", "size"])
def test_gaps_in_the_target_are_refused(scan, target):
    rows = pa.array(np.arange(N_ROWS), mask=np.arange(N_ROWS) == 555)
    source = scan(pa.table({"x": TABLE["x"], "target": TABLE[target].take(rows)}))
    model = ridge() if target == "y" else of.OrthogonalClassifier()
    with unchanged_by(ValueError, "y contains NaN", model):
        model.fit(source, "target")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table[1:], "had 600 rows, and then 599"),
        (lambda table: pa.concat_tables([table, table[:1]]), "had 600 rows, and then more"),
        (lambda table: pa.concat_tables([table[:400], table[400:][::-1]]), "another order"),
    ],
    ids=["fewer", "more", "order"],
)
@pytest.mark.parametrize("good_passes", [2, 5])
def test_a_source_that_changes_is_refused(scan, monkeypatch, change, message, good_passes):
    table = TABLE.select(["x", "y"])
    source, changed = scan(table), open_stream(scan(change(table)))
    model, parts, made = ridge().fit(source, "y"), type(changed).parts, []

    def parts_of_either(self, *arguments):
        made.append(arguments)
        return parts(self if len(made) <= good_passes else changed, *arguments)

    monkeypatch.setattr(type(changed), "parts", parts_of_either)
    with unchanged_by(ValueError, f"changed between two passes.*{message}", model):
        model.fit(source, "y")


@needs_batches
def test_a_query_in_no_fixed_order_is_refused():
    rng = np.random.default_rng(0)
    query = pl.from_arrow(TABLE.select(["x", "y"])).lazy()
    shuffled = query.map_batches(lambda frame: frame[rng.permutation(len(frame))])
    with pytest.raises(ValueError, match="maintain_order"):
        ridge().fit(shuffled, "y")


def test_an_old_polars_is_told_to_upgrade(monkeypatch):
    if HAS_BATCHES:
        monkeypatch.setattr(pl, "__version__", "1.36.1")
    frame = pl.DataFrame({"x": [1.0, 2, 3]})
    features = of.OrthogonalFeatures().fit(frame)
    for method in (features.fit, features.transform):
        with unchanged_by(ImportError, r"polars 1\.37 or later.*collect\(\)", features):
            method(frame.lazy())


@pytest.mark.parametrize("name", ["PolynomialFeatures", "SplineTransformer"])
def test_drop_ins_treat_these_inputs_as_their_originals_do(name):
    table = TABLE.select(["x", "y"])
    ours, original = getattr(of, name)(), getattr(preprocessing, name)()
    batch = table.to_batches()[0]
    if not hasattr(batch, "shape"):
        pytest.skip("scikit-learn cannot count the columns of a batch of this old pyarrow")
    assert_allclose(ours.fit_transform(batch), original.fit_transform(batch), atol=1e-12)
    assert hasattr(ours, "feature_names_in_") == hasattr(original, "feature_names_in_")
    has_names = hasattr(ours, "feature_names_in_")
    with pytest.warns(UserWarning, match="feature names") if has_names else nullcontext():
        with pytest.raises((TypeError, ValueError)) as expected:
            original.transform(ds.dataset(table))
        with pytest.raises(expected.type):
            ours.transform(ds.dataset(table))


def run_script(script, folder, **environment):
    command = [sys.executable, "-c", script]
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, timeout=120)


@needs_batches
@pytest.mark.own_process
def test_polars_needs_neither_arrow_nor_a_second_thread(tmp_path):
    """A result calls polars from within a query, which must not wait for itself."""
    script = """
import sys
sys.modules["pyarrow"] = sys.modules["pandas"] = None
import numpy as np, orthofeat as of
of.OrthogonalFeatures().fit_transform([[0], [1]])
assert "polars" not in sys.modules
del sys.modules["pyarrow"], sys.modules["pandas"]
import polars as pl
x = np.arange(50_000)
pl.DataFrame({"x": x, "t": (x % 3).astype(str), "y": (x % 2).astype(str)}).write_parquet("in")
source = pl.scan_parquet("in")
features = of.OrthogonalFeatures(2).fit(source, "y")
joined = pl.concat([features.transform(source), source.select("y")], how="horizontal")
model = of.OrthogonalClassifier(of.OrthogonalFeatures(1), alpha=1e6).fit(joined, "y")
model.predict(joined).sink_parquet("out")
for result in pl.collect_all([model.predict(joined) for _ in range(3)], engine="in-memory"):
    assert result.equals(pl.read_parquet("out"))
assert "pyarrow" not in sys.modules
"""
    run_script(script, tmp_path, POLARS_MAX_THREADS="1")


def test_arrow_can_write_a_result_from_its_own_threads(tmp_path):
    pq.write_table(X, tmp_path / "in.parquet")
    features = of.OrthogonalFeatures(2).fit(X)
    result = features.transform(ds.dataset(tmp_path / "in.parquet"))
    ds.write_dataset(result, tmp_path / "out", format="parquet")
    written = ds.dataset(tmp_path / "out").to_table()
    assert_array_equal(np.sort(written["P1(x)"]), np.sort(features.transform(X)[:, 0]))


@pytest.mark.parametrize("name", ["__index_level_0__", "__null_dask_index__"])
def test_a_stored_index_is_no_input_whether_scanned_or_read(scan, name):
    table = TABLE.select(["x"]).append_column(name, pa.array(range(N_ROWS)))
    expected = of.OrthogonalFeatures().fit_transform(table.select(["x"]))
    scanned = of.OrthogonalFeatures().fit(scan(table))
    for frame in table, pl.from_arrow(table), table.to_pandas():
        assert_array_equal(scanned.transform(frame), expected)
        assert_array_equal(of.OrthogonalFeatures().fit_transform(frame), expected)
    lazy = dd.from_pandas(table.to_pandas(), 2)
    assert_array_equal(of.OrthogonalFeatures().fit_transform(lazy).compute(), expected)


def test_no_name_is_a_pattern(scan):
    names = ["^x$", "*", "^.*$", "x", "^t$"]
    renamed, y = X.rename_columns(names), TABLE["y"]
    model = ridge().fit(scan(renamed.append_column("^y$", y)), "^y$")
    expected = ridge().fit(X, y.to_numpy()).predict(X)
    assert_allclose(values_of(model.predict(scan(renamed)))[:, 0], expected)
    assert names_of(model.predict_terms(scan(renamed))) == model.term_names_


@pytest.mark.parametrize("frequency", ["M", "D", "Q-NOV"])
def test_periods_and_narrow_integers_with_gaps_are_read_as_from_a_frame(scan, frequency):
    frame = pd.DataFrame({"when": pd.period_range("1900", periods=N_ROWS, freq=frequency)})
    frame["n"] = pd.array(np.arange(N_ROWS) % 99, "Int8")
    frame = frame.mask(np.arange(N_ROWS)[:, None] == [[500, 550]]).assign(x=np.float32(1))
    source = scan(pa.Table.from_pandas(frame))
    if isinstance(source, pl.LazyFrame) and not hasattr(pl, "Extension"):
        pytest.skip("this polars has no extension types")
    result = values_of(of.OrthogonalFeatures(3).fit_transform(source))
    assert_array_equal(result, of.OrthogonalFeatures(3).fit_transform(frame), strict=True)


def test_a_filter_that_drops_nan_is_counted_as_it_is_scanned(tmp_path):
    y = np.where(np.arange(N_ROWS) % 10, TABLE["y"], np.nan)
    pq.write_table(pa.table({"x": TABLE["x"], "y": y}), tmp_path / "t.parquet")
    source = ds.dataset(tmp_path).filter(ds.field("y") > 0)
    table = source.to_table().drop_columns("y")
    result = values_of(of.OrthogonalFeatures().fit(source, "y").transform(ds.dataset(table)))
    assert_array_equal(result, of.OrthogonalFeatures().fit_transform(table))


@needs_batches
@pytest.mark.parametrize("n_values", [5, 300, None])
@pytest.mark.parametrize("features", [of.OrthogonalFeatures(4), "auto"], ids=str)
def test_floats_that_differ_in_the_last_bit_between_passes(n_values, features, rng):
    x = rng.normal(size=n_values or N_ROWS)[np.arange(N_ROWS) % (n_values or N_ROWS)]
    frame = pl.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.1, N_ROWS)})

    def summed_anew(frame):
        return frame.with_columns(pl.col("x") * (1 + int(rng.integers(-2, 3)) * 2.0**-52))

    model = ridge(features=features).fit(frame.lazy().map_batches(summed_anew), "y")
    expected = clone(model).fit(frame.drop("y"), frame["y"]).predict(frame.drop("y"))
    assert_allclose(model.predict(frame.drop("y")), expected, atol=0.01)


@needs_batches
def test_rounding_is_told_from_change_by_the_spread_of_a_column(rng):
    def redrawn(draw):
        frame = pl.DataFrame({"x": draw()})
        return frame.lazy().map_batches(lambda _: pl.DataFrame({"x": draw()}))

    balances = rng.normal(size=N_ROWS) * (np.arange(N_ROWS) < 150)
    fitted = of.OrthogonalFeatures().fit(redrawn(lambda: balances + rng.normal(0, 1e-14, N_ROWS)))
    assert fitted.transform(pl.DataFrame({"x": [-9.0, 9]}))[:, 0].tolist() == [-1, 1]
    for draw in (
        lambda: (52.5 + 1e-3 * rng.random(N_ROWS)).astype(np.float32),
        lambda: 1.7e9 + 0.05 * rng.random(N_ROWS),
    ):
        with pytest.raises(ValueError, match="changed between two passes"):
            of.OrthogonalFeatures().fit(redrawn(draw))


def test_near_misses_of_a_stream_get_clear_errors(tmp_path):
    table = make_table().select(["x", "y"])
    pq.write_table(table, tmp_path / "table.parquet")
    source, model = ds.dataset(table), of.OrthogonalRegressor(of.OrthogonalFeatures(2), alpha=1)
    with pytest.raises(TypeError, match="return_std"):
        model.fit(source, "y").predict(source, return_std=True)
    for unreadable in (source.scanner(), pq.ParquetDataset(tmp_path / "table.parquet")):
        with pytest.raises(TypeError, match=r"pyarrow\.dataset\.dataset"):
            model.fit(unreadable, "y")
    with pytest.raises(ValueError, match="a column's name only if"):
        model.fit(table, "y")
    with pytest.raises(ValueError, match="Pipeline"):
        make_pipeline(of.OrthogonalFeatures(2), model).fit(source, "y")
    with pytest.raises(ValueError, match="several columns named 'x'"):
        model.fit(ds.dataset(table.append_column("x", table["x"])), "y")


@pytest.mark.skipif(pa.__version__[:3] == "15.", reason="it crashes on an empty file of intervals")
def test_intervals_are_read_as_from_a_frame(scan):
    bands = pd.Series(pd.cut(TABLE["x"].to_numpy(), 4)).astype("interval")
    frame = pd.DataFrame({"band": bands.mask(bands.index < 5)})
    source = scan(pa.Table.from_pandas(frame))
    if isinstance(source, pl.LazyFrame) and not hasattr(pl, "Extension"):
        pytest.skip("this polars has no extension types")
    result, expected = of.OrthogonalFeatures().fit_transform(source), of.OrthogonalFeatures()
    assert names_of(result) == list(expected.fit(frame).get_feature_names_out())
    assert_array_equal(values_of(result), expected.transform(frame))


DAYS = pd.Series(
    np.datetime64("1969-06-01", "s") + np.arange(N_ROWS) % 12 * np.timedelta64(40, "D")
)
GROUPS = {
    "periods": DAYS.dt.to_period("M"),
    "seconds": DAYS,
    "milliseconds": DAYS[0] + pd.to_timedelta(DAYS.dt.month, "ms"),
    "zoned": DAYS.dt.tz_localize("Asia/Tokyo"),
    "dates": DAYS.dt.date,
    "durations": DAYS - DAYS[5],
    "integer objects": (DAYS.dt.month - 5).astype(object),
    "float objects": (DAYS.dt.month / 4).astype(object),
}


@pytest.mark.parametrize("groups", GROUPS.values(), ids=GROUPS)
def test_groups_give_the_same_folds_as_from_a_frame(scan, groups):
    frame = TABLE.select(["x", "y"]).to_pandas().assign(group=groups)
    model = ridge(alpha=[0.1, 10.0]).fit(scan(pa.Table.from_pandas(frame)), "y", groups="group")
    expected = clone(model).fit(frame[["x"]], frame["y"], groups=groups).cv_results_
    assert_allclose(model.cv_results_["mean_test_score"], expected["mean_test_score"])


@pytest.mark.parametrize("dtype", ["M8[M]", "M8[D]", "M8[s]", "M8[ns]", "m8[h]"])
def test_classes_may_be_times_of_any_unit(scan, dtype):
    table, classes = TABLE.select(["x"]), TABLE["code"].to_numpy().astype(dtype)
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(2), alpha=1.0).fit(table, classes)
    assert_array_equal(values_of(model.predict(scan(table)))[:, 0], model.predict(table))
