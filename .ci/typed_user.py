"""A user's script, which `make lint` checks with mypy and `tests/test_types.py` runs.

Each `assert_type` pins the type that a user sees. In `mistakes`, each ignored error must occur,
since strict mypy reports an ignore that is not needed.
"""

from typing import Any, assert_type

import dask.array as da
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from numpy.typing import NDArray
from scipy import stats
from sklearn.model_selection import KFold

import orthofeat as of
from orthofeat import plot
from orthofeat.polynomial import Legendre

Floats = NDArray[np.floating[Any]]
Doubles = NDArray[np.float64]

X: Doubles = np.random.default_rng(0).random((300, 2))
y: Doubles = X.sum(axis=1)
frame = pl.DataFrame({"a": X[:, 0], "b": X[:, 1]})


def functions() -> None:
    assert_type(of.legvander(y, 3), NDArray[Any])
    assert_type(of.orthovander([0.5], 3, of.Jacobi(1, 2)), NDArray[Any])
    coef = assert_type(of.legfit(y, y, 3), NDArray[Any])
    assert_type(of.legfit(y, y, 3, full=True), tuple[NDArray[Any], list[Any]])
    assert_type(of.legval(0.5, [1, 2]), np.float64)
    assert_type(of.legval(y, coef), NDArray[Any])
    assert_type(of.legval([0.0, 0.5], coef), NDArray[Any])
    assert_type(of.legval(frame["a"], coef), pl.Series)
    assert_type(of.legvander(y, np.int64(3)), NDArray[Any])
    assert_type(of.legval(Legendre([0, 1]), coef), Legendre)


def transformers() -> None:
    features = of.OrthogonalFeatures(
        {"a": 3, None: 5},
        family={"a": of.Gegenbauer(1), "b": "empirical"},
        mapping={"a": stats.uniform(), "b": "quantile"},
        penalty={"a": None, "b": 2.0},
        interactions=[of.Tensor(["a", "b"], 2), of.TotalDegree(3)],
    )
    assert_type(features.fit(frame), of.OrthogonalFeatures)
    assert_type(features.transform(frame), Floats)
    assert_type(features.get_feature_names_out(), NDArray[np.object_])
    assert_type(features.n_output_features_, int)
    assert_type(of.OrthogonalFeatures(divisor=np.exp).fit_transform(X), Floats)
    assert_type(of.OrthogonalFeatures().fit_transform([[1.0], [2.0]]), Floats)
    assert_type(of.OrthogonalFeatures().fit_transform(da.from_array(X)), Any)
    assert_type(of.PolynomialFeatures().fit_transform(X), Floats)
    assert_type(of.SplineTransformer().fit(X).transform(X), Floats)
    assert_type(of.quantile_transform(X, n_quantiles=9), Floats)


def models() -> None:
    regressor = of.OrthogonalRegressor(
        of.OrthogonalFeatures(), degree=range(1, 4), alpha=np.logspace(-2, 2, 3), cv=KFold(3)
    ).fit(X, y)
    assert_type(regressor.predict(X), Doubles)
    assert_type(regressor.coef_, Doubles)
    assert_type(regressor.intercept_, Any)  # an array for several targets
    assert_type(regressor.features_, of.OrthogonalFeatures)
    assert_type(regressor.term_importances_, dict[str, float])
    assert_type(plot.effects(regressor, 0), Axes)

    classifier = of.OrthogonalClassifier(monotonic_cst={"a": 1}).fit(frame, y > 1)
    assert_type(classifier.predict(frame), NDArray[Any])
    assert_type(classifier.predict_proba(frame), Doubles)
    assert_type(classifier.score(frame, y > 1), float)


def streams() -> None:
    lazy = frame.with_columns(y=y).lazy()
    assert_type(of.OrthogonalFeatures().fit_transform(lazy), pl.LazyFrame)
    assert_type(of.OrthogonalRegressor().fit(lazy, "y").predict(lazy), pl.LazyFrame)
    assert_type(of.OrthogonalRegressor().fit(lazy, "y").predict(pl.all()), pl.Expr)


def mistakes() -> None:
    of.OrthogonalFeatures(degree="high")  # type: ignore[arg-type]
    of.OrthogonalFeatures(interactions=[("a", "b")])  # type: ignore[list-item]
    of.OrthogonalRegressor(alpha="best")  # type: ignore[arg-type]
    of.OrthogonalRegressor(cv=2.5)  # type: ignore[arg-type]
    of.OrthogonalRegressor().predict(None)  # type: ignore[call-overload]
    of.legfit(y, y, 3, full=True).round()  # type: ignore[attr-defined]
