"""scikit-learn's conventions, for all the drop-in transformers."""

import inspect
import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import orthofeat
from orthofeat import LegendreScalarPolynomialFeatures, PolynomialFeatures, QuantileTransformer

TRANSFORMERS = [
    LegendreScalarPolynomialFeatures(3),
    PolynomialFeatures(),
    QuantileTransformer(n_quantiles=5),
    QuantileTransformer(n_quantiles=5, output_distribution="normal"),
    orthofeat.SplineTransformer(),
]
X = np.random.default_rng(0).uniform(-1, 1, (60, 3))
COLUMNS = dict(zip("abc", X.T, strict=True))


@pytest.fixture(params=TRANSFORMERS, ids=repr)
def transformer(request):
    return clone(request.param)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_estimator_checks(transformer):
    failures = {}
    if isinstance(transformer, QuantileTransformer):
        failures["check_sample_weight_equivalence_on_sparse_data"] = "the original refuses it too"
    estimator_checks.check_estimator(transformer, expected_failed_checks=failures)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "check",
    [
        "dataframe_column_names_consistency",
        "get_feature_names_out_error",
        "global_output_transform_pandas",
        "param_validation",
        "set_output_transform",
        "set_output_transform_pandas",
        "set_output_transform_polars",
        "transformer_get_feature_names_out",
        "transformer_get_feature_names_out_pandas",
    ],
)
def test_checks_that_check_estimator_leaves_out(transformer, check):
    getattr(estimator_checks, f"check_{check}")(type(transformer).__name__, transformer)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frames(transformer, library):
    expected = clone(transformer).fit_transform(X)
    frame = library.DataFrame(COLUMNS)
    if not hasattr(preprocessing.StandardScaler().fit(frame), "feature_names_in_"):
        pytest.skip("this scikit-learn cannot read the column names of this library's version")
    result = transformer.set_output(transform=library.__name__).fit_transform(frame)
    assert isinstance(result, library.DataFrame)
    assert list(result.columns) == transformer.get_feature_names_out(list("abc")).tolist()
    assert_array_equal(result.to_numpy(), expected)
    assert_array_equal(frame.to_numpy(), X)
    with pytest.warns(UserWarning, match="valid feature names"):
        transformer.transform(X)


def test_pickle_names_only_the_public_module(transformer):
    expected = transformer.fit_transform(X)
    stored = pickle.dumps(transformer)
    assert b"orthofeat._" not in stored
    assert_array_equal(pickle.loads(stored).transform(X), expected)


def test_failed_fit_keeps_the_last_one(transformer):
    expected = transformer.fit_transform(X)
    with pytest.raises(ValueError, match="infinity"):
        transformer.fit(pd.DataFrame({"z": [np.inf]}))
    assert not hasattr(transformer, "feature_names_in_")
    assert_array_equal(transformer.transform(X), expected)


@pytest.mark.parametrize(
    "name", ["PolynomialFeatures", "QuantileTransformer", "quantile_transform"]
)
def test_signature_is_the_originals(name):
    ours, theirs = (
        [(p.name, p.kind, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (getattr(orthofeat, name), getattr(preprocessing, name))
    )
    assert ours == theirs


def test_parallel_grid_search_scores_as_with_the_originals():
    def scores(module, n_jobs):
        columns = make_column_transformer(
            (module.QuantileTransformer(n_quantiles=9), ["a", "b"]),
            (LegendreScalarPolynomialFeatures(2), ["c"]),
        )
        model = make_pipeline(columns, module.PolynomialFeatures(), Ridge())
        search = GridSearchCV(model, {"polynomialfeatures__degree": [1, 2]}, cv=2, n_jobs=n_jobs)
        return search.fit(pd.DataFrame(COLUMNS), X[:, 0] * X[:, 1]).cv_results_["mean_test_score"]

    assert_allclose(scores(orthofeat, 2), scores(preprocessing, 1), rtol=1e-10, equal_nan=False)


def test_examples_in_the_guide_run():
    page = (Path(__file__).parents[2] / "docs" / "drop-ins.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, flags=re.DOTALL)
    assert blocks
    for block in blocks:
        exec(block, {})
