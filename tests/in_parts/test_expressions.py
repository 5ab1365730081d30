"""Row-wise methods inside a polars query, against the same rows in memory."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from versions import needs_batches

import orthofeat as of

pytestmark = needs_batches
RNG = np.random.default_rng(0)
FRAME = pl.DataFrame(
    {
        "key": np.arange(3000) % 500,
        "town": RNG.choice(["a", "b", "c"], 3000),
        "^x$": RNG.normal(size=3000),
    }
)
X = FRAME["^x$", "town"]
Y = np.sin(X["^x$"].to_numpy()) + RNG.normal(0, 0.1, 3000)


def ridge():
    return of.OrthogonalRegressor(of.OrthogonalFeatures(3), alpha=1)


@pytest.mark.parametrize("engine", ["streaming", "in-memory"])
def test_predictions_stay_with_their_rows_in_a_query_of_no_fixed_order(engine):
    model, query = ridge().fit(X, Y), FRAME.lazy().group_by("key").agg(pl.all().first())
    beside = pl.concat([query, model.predict(query)], how="horizontal")
    for each in query.with_columns(model.predict(pl.all())), beside:
        result = each.collect(engine=engine)
        assert result.columns == [*FRAME.columns, "prediction"]
        assert_allclose(result["prediction"], model.predict(result[X.columns]), atol=1e-12)


def test_several_outputs_make_a_struct_named_as_in_a_lazy_result():
    classifier = of.OrthogonalClassifier(of.OrthogonalFeatures(3), alpha=1)
    classifier.fit(X, np.array(["low", "mid", "top"])[np.digitize(Y, [-0.3, 0.3])])
    for name, method in {
        "features": classifier.features_.transform,
        "probability": classifier.predict_proba,
        "log_probability": classifier.predict_log_proba,
        "decision": classifier.decision_function,
        "terms": classifier.predict_terms,
        "gradient": classifier.predict_gradient,
        "prediction": ridge().fit(X, np.column_stack([Y, -Y])).predict,
    }.items():
        result = FRAME.select(method(pl.all())).unnest(name)
        assert result.columns == method(FRAME.lazy()).collect_schema().names()
        assert_allclose(result, method(X).reshape(len(X), -1), atol=1e-12)
    assert_array_equal(
        FRAME.select(classifier.predict(pl.all()))["prediction"], classifier.predict(X)
    )


def test_derivatives_and_the_dtype():
    single = X.with_columns(pl.nth(0).cast(pl.Float32))
    for dtype, expected in (None, pl.Float64), (np.float32, pl.Float32):
        features = of.OrthogonalFeatures(3, dtype=dtype).fit(single)
        result = single.select(features.derivative(pl.all(), "^x$")).unnest("features")
        assert set(result.dtypes) == {expected}
        assert_allclose(result, features.derivative(single, "^x$"), rtol=1e-5, atol=1e-5)


def test_an_offset_is_a_number_a_name_or_an_expression():
    key = FRAME["key"].to_numpy()
    model = ridge().fit(X, Y + key, offset=key)
    for offset, values in (2, 2), ("key", key), (pl.col("key") / 2, key / 2):
        result = FRAME.select(model.predict(pl.all(), offset=offset))
        assert_allclose(result["prediction"], model.predict(X, values), atol=1e-9)


def test_no_rows_and_a_later_fit():
    model = ridge().fit(X, Y)
    expression, expected = model.predict(pl.all()), model.predict(X)
    model.fit(X, -Y)
    assert_allclose(FRAME.select(expression)["prediction"], expected, atol=1e-12)
    assert FRAME.clear().select(expression).schema == {"prediction": pl.Float64}


def test_mistakes():
    with pytest.raises(NotFittedError):
        ridge().predict(pl.all())
    for call in ridge().fit, of.OrthogonalFeatures().fit_transform:
        with pytest.raises(TypeError, match="polars expression"):
            call(pl.all(), Y)
    with pytest.raises((ValueError, pl.exceptions.ComputeError), match="missing the columns"):
        FRAME.select(ridge().fit(X, Y).predict(pl.exclude("town")))


def test_an_offset_for_each_class_is_an_expression_of_several_columns():
    frame = FRAME.with_columns(o=pl.col("key") / 200, p=0.5, q=pl.col("key") / -100)
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(3), alpha=1).fit(X, X["town"])
    result = frame.select(model.predict_proba(pl.all(), pl.col("o", "p", "q"))).unnest(
        "probability"
    )
    assert_allclose(result, model.predict_proba(X, frame["o", "p", "q"].to_numpy()), atol=1e-12)


def test_a_result_without_columns_is_refused():
    constant = pl.DataFrame({"a": [1.0] * 9})
    with pytest.raises(ValueError, match="no columns"):
        of.OrthogonalFeatures().fit(constant).transform(pl.all())
