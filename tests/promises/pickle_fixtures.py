"""Fitted estimators as a release pickled them, with what they returned.

Run this file once for each new pickle format. The files of earlier formats never change;
`format_1_more.jsonl` holds further estimators as the first release pickled them.
"""

import base64
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import clone, config_context

import orthofeat as of
from orthofeat._estimator.pickles import PICKLE_FORMAT

FOLDER = Path(__file__).parent


def table(n_rows, kind):
    """Made without a random generator, whose stream could change."""
    i = np.arange(n_rows)
    frame = pd.DataFrame(
        {"a": (i * 37 % 101) / 101, "b": (i * 53 % 47) ** 2 / 500, "c": i % 4 * 1.0}
    )
    if kind == "blanks":
        blank = np.where(i < 60, np.nan, 1.0)  # until the rows that `outputs` adds
        return table(n_rows, "frame").assign(e=blank, f=blank, g=blank, h=pd.Categorical(blank))
    if kind == "dates":
        t = pd.Timestamp("2024-03-01", tz="UTC") + pd.to_timedelta(i * 19, "h")
        rare = np.array(list("aaabbbcd"))[i % 8]
        return table(n_rows, "frame").assign(t=t.tz_convert("Europe/Oslo"), k=rare)
    if kind == "frame":
        return frame.assign(c=frame["c"].where(i % 7 > 0), d=np.array(["x", "y", "z"])[i % 3])
    return frame.to_numpy()


def outputs(estimator, kind):
    X = table(66, kind)[58:]
    methods = ("transform", "inverse_transform", "predict", "predict_proba")
    results = {name: getattr(estimator, name)(X) for name in methods if hasattr(estimator, name)}
    if sparse.issparse(results.get("transform")):
        results["non-zeros"] = results["transform"].nnz
        results["transform"] = results["transform"].toarray()
    for name in ("degrees_", "kinds_", "powers_", "coef_", "intercept_", "alpha_", "classes_"):
        if hasattr(estimator, name):
            results[name] = getattr(estimator, name)
    if hasattr(estimator, "get_feature_names_out"):
        results["names"] = estimator.get_feature_names_out()
    return {name: np.asarray(value).tolist() for name, value in results.items()}


def fitted_estimators():
    X, frame = table(60, "array"), table(60, "frame")
    y = 2 + np.sin(6 * X[:, 0]) * X[:, 1] / 4 + X[:, 2] + np.cos(np.arange(60) ** 2) / 5
    small = of.OrthogonalFeatures(3, family="legendre", n_quantiles=9)
    varied = of.OrthogonalFeatures(
        {"a": 3, None: 2},
        family={
            "a": of.Jacobi(1, 2),
            "b": of.GeneralizedLaguerre(0.5),
            "c": "empirical",
            None: "legendre",
        },
        mapping={"b": "best_fit"},
        divisor={"a": "linear", "b": "exp"},
        penalty={"d": 4.0},
        interactions=[of.Tensor(["d", "a"], (2, 1), 2.0), of.Hyperbolic(4), of.TotalDegree(3, 3)],
        category_order={"d": ["z", "x", "y"]},
        normalize=True,
        include_bias=True,
        include_linear=True,
        smoothness=1,
        n_quantiles=9,
    )
    no_cdf = of.OrthogonalFeatures(2, family=of.Gegenbauer(2), mapping={0: None, None: "minmax"})
    normal = of.QuantileTransformer(n_quantiles=9, output_distribution="normal")
    poisson = of.OrthogonalRegressor(small, alpha=1, l1_ratio=1, loss="poisson", clip=True)
    blanks = of.OrthogonalFeatures(
        2,
        family={"b": "empirical", "f": "empirical", "g": "hermite", None: "legendre"},
        mapping={"a": "best_fit", "b": "best_fit"},
        divisor={"g": "exp"},
        interactions=[of.Tensor(["a", "e"], 2), of.Tensor(["a", "h"], 1)],
        category_order={"h": [1.0, 2.0]},
        include_linear=True,
        n_quantiles=9,
    )
    dated = of.OrthogonalFeatures(
        2,
        family="legendre",
        period={"t": ["day", "year"], "a": 0.5},
        extrapolation={"t": "linear"},
        interactions=[of.Tensor([("t", "day"), ("c", "missing")], 1)],
        max_categories=3,
        handle_unknown="error",
        derived={"s": {"b": ([1, 2], [0, 1]), "d": {"x": 0.5}}},
        n_quantiles=9,
    )
    looked_up = of.OrthogonalFeatures(
        1,
        family="empirical",
        period={"t": ["day", "month"]},
        extrapolation={"t": 0.25},
        include_linear=True,
        penalty={"k": None},
        lookups={
            "table": {
                "columns": {
                    "d": {"labels": ["y", "x"]},
                    "c": {"values": [1, 2, 3]},
                    ("t", "day"): {"edges": [40_000]},
                },
                "entries": [[0, 1, 1], [1, -1, 0], [1, -1, 1], [1, 0, 0], [0, 0, 0], [0, 0, 1]],
                "values": np.arange(12).reshape(6, 2),
            }
        },
        n_quantiles=9,
    )
    with config_context(enable_metadata_routing=True):
        requesting = of.OrthogonalRegressor(clone(small).set_fit_request(sample_weight=False))
        requesting.set_fit_request(sample_weight="exposure").set_score_request(sample_weight=True)
    return {
        "features of blank columns": ("blanks", blanks.fit(table(60, "blanks"))),
        "dates, cycles and rare labels": ("dates", dated.fit(table(60, "dates"))),
        "lookups": ("dates", looked_up.fit(table(60, "dates"))),
        "routing requests": ("array", requesting.fit(X, y)),
        "legendre": ("array", of.LegendreScalarPolynomialFeatures(3, True).fit(X)),
        "polynomial": ("array", of.PolynomialFeatures((2, 3)).fit(X)),
        "quantile": ("array", normal.fit(X)),
        "splines": ("array", of.SplineTransformer(4, 2, knots="quantile").fit(X)),
        "features": ("array", small.fit(X)),
        "chosen families and a dropped label": (
            "frame",
            of.OrthogonalFeatures(3, interactions=[of.Tensor(["c", "d"], 2)], drop="first").fit(
                frame
            ),
        ),
        "float32 features": ("array", clone(small).set_params(dtype=np.float32).fit(X)),
        "sparse features": ("frame", clone(small).set_params(sparse_output=True).fit(frame)),
        "features without a CDF": ("array", no_cdf.fit(X)),
        "features with every option": ("frame", varied.fit(frame)),
        "selected features": ("frame", varied.select([9, 2, 20])),
        "several targets on a smooth mapping": (
            "array",
            of.OrthogonalRegressor(clone(small).set_params(mapping="smooth"), clip=True).fit(
                X, np.column_stack([y, y**2])
            ),
        ),
        "automatic regressor": ("frame", of.OrthogonalRegressor().fit(frame, y)),
        "quantile loss": (
            "array",
            of.OrthogonalRegressor(small, loss="quantile", quantile=0.8).fit(X, y),
        ),
        "Poisson lasso": ("array", poisson.fit(X, y)),
        "binary": ("array", of.OrthogonalClassifier(small, degree=[1, 2], alpha=[1]).fit(X, y > 3)),
        "multiclass": (
            "array",
            of.OrthogonalClassifier(small, alpha=1).fit(X, table(60, "frame")["d"]),
        ),
    }


if __name__ == "__main__":
    with open(FOLDER / f"format_{PICKLE_FORMAT}.jsonl", "x") as file:
        for name, (kind, estimator) in fitted_estimators().items():
            text = base64.b64encode(pickle.dumps(estimator, protocol=4)).decode()
            record = {
                "name": name,
                "input": kind,
                "outputs": outputs(estimator, kind),
                "pickle": text,
            }
            print(json.dumps(record), file=file)
