"""Raw frames: the adult table, with six columns of numbers and eight of text; and many labels."""

from functools import cache, partial

import baselines
import numpy as np
import pandas as pd
import polars as pl
import pytest
from real_tables import FOLDER

import orthofeat as of
from jobs.job import FLOOR, Job, Rival

N_ROWS = 1_000_000
AS_READ, IN_POLARS = "text as read_csv gives it", "text in a polars frame"


def _retyped(frame, dtype):
    return frame.astype(
        dict.fromkeys(frame.columns.difference(frame.select_dtypes("number").columns), dtype)
    )


FORMS = {
    AS_READ: lambda frame: frame,
    "text as Python objects": partial(_retyped, dtype=object),
    "text as Arrow strings": partial(_retyped, dtype="string[pyarrow]"),
    "text as pandas categories": partial(_retyped, dtype="category"),
    IN_POLARS: pl.from_pandas,
}


@cache
def adult():
    """The inputs and the target. A small run makes up a table, so that it needs no file."""
    if baselines.is_small:
        rng, n_rows = np.random.default_rng(0), baselines.SMALL_ROWS
        X = pd.DataFrame({"age": rng.integers(17, 90, n_rows), "job": rng.choice([*"abc"], n_rows)})
        return X, X["age"] + rng.normal(0, 20, n_rows) > 60
    if not (FOLDER / "adult.csv").is_file():
        pytest.skip(f"There is no adult.csv in {FOLDER}. Set ORTHOFEAT_DATA.")
    table = pd.read_csv(FOLDER / "adult.csv")
    return table.drop(columns="income"), table["income"]


def resampled(form):
    n_rows = baselines.scaled(N_ROWS)
    return FORMS[form](adult()[0].sample(n_rows, replace=True, random_state=0, ignore_index=True))


def floor():
    width = of.OrthogonalFeatures(family="empirical").fit(adult()[0]).n_output_features_
    return partial(baselines.floor, baselines.scaled(N_ROWS) * width)


def fit_transform(form):
    return partial(of.OrthogonalFeatures(family="empirical").fit_transform, resampled(form))


def fit(form):
    return partial(of.OrthogonalFeatures(family="empirical").fit, resampled(form))


def transform(form):
    X = resampled(form)
    return partial(of.OrthogonalFeatures(family="empirical").fit(X).transform, X)


def predict_one_row(form):
    X, y = adult()
    X = FORMS[form](X)
    return partial(of.OrthogonalClassifier().fit(X, y).predict_proba, X[:1])


def many_labels():
    """Shaped like a year of flights: six columns of numbers, and text with 4,000 labels in all."""
    X = pd.DataFrame(baselines.lognormal(300_000, 6), columns=[*"abcdef"])
    rng = np.random.default_rng(0)
    for name, count in [("carrier", 16), ("origin", 4), ("destination", 100), ("plane", 3880)]:
        labels = [f"{name} {k}" for k in range(min(count, len(X) // 10))]
        X[name] = rng.choice(labels, len(X))
    return X


def sparse_call(make, method):
    X = many_labels()
    return partial(getattr(make().fit(X), method), X)


def sparse_jobs():
    ours = partial(of.OrthogonalFeatures, 8, sparse_output=True)
    theirs = partial(baselines.sparse_columns, 8)
    for method in ("fit_transform", "transform"):
        title = f"Sparse {method} of 300,000 rows with 6 numbers at degree 8 and 4,000 labels"
        rival = Rival("ColumnTransformer", partial(sparse_call, theirs, method), faster=3)
        yield Job(title, partial(sparse_call, ours, method), [rival], most_mb=24, since="0.3.0")


def title_of(method, form):
    return f"Empirical {method} of adult at 1,000,000 rows and degree 8, {form}"


def jobs():
    for form in FORMS:
        rival = Rival(FLOOR, floor, within=4.5 if form == AS_READ else None)
        yield Job(title_of("fit_transform", form), partial(fit_transform, form), [rival])
        yield Job(title_of("fit", form), partial(fit, form), most_mb=56)
        yield Job(title_of("transform", form), partial(transform, form), most_mb=32)
    yield from sparse_jobs()
    targets = {AS_READ: {"0.1.0": 5}, IN_POLARS: {"0.1.0": 15}}
    for form in (AS_READ, "text as Python objects", "text as pandas categories", IN_POLARS):
        title = f"predict_proba of the default classifier on one row of adult, {form}"
        yield Job(title, partial(predict_one_row, form), over_release=targets.get(form, {}))
