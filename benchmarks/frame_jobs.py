"""Raw frames: the adult table, which has six columns of numbers and eight of text."""

from functools import cache, partial

import pandas as pd
import polars as pl
from jobs import Job, first_release, floor_of
from real_tables import FOLDER

import orthofeat as of

N_ROWS = 1_000_000


def _retyped(frame, dtype):
    return frame.astype(
        dict.fromkeys(frame.columns.difference(frame.select_dtypes("number").columns), dtype)
    )


FORMS = {
    "text as read_csv gives it": lambda frame: frame,
    "object": partial(_retyped, dtype=object),
    "Arrow strings": partial(_retyped, dtype="string[pyarrow]"),
    "categorical": partial(_retyped, dtype="category"),
    "polars": pl.from_pandas,
}


@cache
def adult():
    table = pd.read_csv(FOLDER / "adult.csv")
    return table.drop(columns="income"), table["income"]


def resampled(form):
    return FORMS[form](adult()[0].sample(N_ROWS, replace=True, random_state=0, ignore_index=True))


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


def jobs():
    if not (FOLDER / "adult.csv").is_file():
        print(f"Skipping the jobs on frames: no adult.csv in {FOLDER}. Set ORTHOFEAT_DATA.")
        return
    size = N_ROWS * of.OrthogonalFeatures(family="empirical").fit(adult()[0]).n_output_features_
    as_read = next(iter(FORMS))
    for form in FORMS:
        title = f"adult, 1,000,000 rows, empirical, degree 8, {form}"
        floor = floor_of(size, within=4.5 if form == as_read else None)
        yield Job(f"fit_transform of {title}", partial(fit_transform, form), [floor])
        yield Job(f"fit of {title}", partial(fit, form), [floor_of(size)], most_mb=56)
        yield Job(f"transform of {title}", partial(transform, form), [floor_of(size)], most_mb=32)
    for form, faster in ((as_read, 5), ("object", None), ("categorical", None), ("polars", 15)):
        title = f"predict_proba of one row of adult, {form}"
        yield Job(title, partial(predict_one_row, form), [first_release(faster)])
