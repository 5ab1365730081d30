"""Explaining, constraining and exporting a model, beside the same model without."""

from functools import cache, partial

import onnxruntime
from jobs import Job, Rival
from model_jobs import data
from real_tables import FOLDER, load, suite
from skl2onnx import to_onnx
from sklearn.base import clone

import orthofeat as of


@cache
def loans():
    """The default classifier and its rows, with text as objects."""
    source = next(source for source in suite(FOLDER) if source.name == "lending_club")
    split = load(FOLDER, source)
    X = split.X.astype(dict.fromkeys(split.X.select_dtypes("category"), object))
    return source.default_model().fit(X, split.y), X


def scoring(method, features):
    X, y, _ = data()
    model = of.OrthogonalRegressor(features).fit(X[:50_000], y[:50_000])
    return partial(getattr(model, method), X)


def fitting(model, signs):
    X, y, classes = data(100_000)
    target = classes if isinstance(model, of.OrthogonalClassifier) else y
    return partial(clone(model).set_params(monotonic_cst=signs).fit, X, target)


def conversion():
    model, X = loans()
    return partial(to_onnx, model, X[:1])


def one_row_in_onnx():
    session, row = onnxruntime.InferenceSession(conversion()().SerializeToString()), loans()[1][:1]
    return partial(session.run, None, {name: row[[name]].to_numpy() for name in row})


def one_row_in_python():
    model, X = loans()
    return partial(model.predict_proba, X[:1])


def jobs():
    for name, features in (("degree 20", of.OrthogonalFeatures(20)), ("auto", "auto")):
        rival = Rival("predict", partial(scoring, "predict", features), within=3)
        terms = partial(scoring, "predict_terms", features)
        yield Job(f"predict_terms, {name}", terms, [rival], is_new=True)
    empirical = of.OrthogonalFeatures(20, family="empirical")
    for name, model in [
        ("auto", of.OrthogonalRegressor()),
        ("ridge, choosing alpha", of.OrthogonalRegressor(empirical)),
        ("logistic", of.OrthogonalClassifier(empirical, alpha=1)),
    ]:
        rival = Rival("no constraint", partial(fitting, model, None), within=3)
        bound = partial(fitting, model, {0: 1, 1: 1, 2: 1})
        yield Job(f"monotone fit of 100,000 rows, {name}", bound, [rival], is_new=True)
    if FOLDER.is_dir():
        yield Job("ONNX conversion", conversion, is_new=True)
        rival = Rival("predict_proba", one_row_in_python)
        yield Job("ONNX, one row", one_row_in_onnx, [rival], is_new=True)
