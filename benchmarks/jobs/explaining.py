"""Explaining, constraining and exporting a model, beside the same model without."""

from functools import cache, partial

import onnxruntime
from skl2onnx import to_onnx
from sklearn.base import clone

import orthofeat as of
from jobs.features import TABLE
from jobs.frames import FORMS, adult
from jobs.job import Job, Rival
from jobs.models import data


@cache
def classifier_of_adult():
    """The default classifier and its rows, with text as objects."""
    X, y = adult()
    X = FORMS["text as Python objects"](X)
    return of.OrthogonalClassifier().fit(X, y), X


def scoring(method, features):
    X, y, _ = data()
    model = of.OrthogonalRegressor(features).fit(X[:50_000], y[:50_000])
    return partial(getattr(model, method), X)


def expanding(method, *column):
    X = data()[0]
    return partial(getattr(of.OrthogonalFeatures(20).fit(X), method), X, *column)


def fitting(model, signs):
    X, y, classes = data(100_000)
    target = classes if isinstance(model, of.OrthogonalClassifier) else y
    return partial(clone(model).set_params(monotonic_cst=signs).fit, X, target)


def conversion():
    model, X = classifier_of_adult()
    return partial(to_onnx, model, X[:1])


def one_row_in_onnx():
    session = onnxruntime.InferenceSession(conversion()().SerializeToString())
    row = classifier_of_adult()[1][:1]
    return partial(session.run, None, {name: row[[name]].to_numpy() for name in row})


def one_row_in_python():
    model, X = classifier_of_adult()
    return partial(model.predict_proba, X[:1])


def jobs():
    job = partial(Job, since="0.2.0")
    for name, features in (
        ("degree 20", of.OrthogonalFeatures(20)),
        ("automatic features", "auto"),
    ):
        rival = Rival("predict", partial(scoring, "predict", features), within=3)
        terms = partial(scoring, "predict_terms", features)
        yield job(f"predict_terms of {TABLE} with {name}", terms, [rival])
        rival = Rival("predict", partial(scoring, "predict", features), within=4)
        gradient = partial(scoring, "predict_gradient", features)
        yield Job(f"predict_gradient of {TABLE} with {name}", gradient, [rival], since="0.4.0")
    rival = Rival("transform", partial(expanding, "transform"), within=2)
    derivative = partial(expanding, "derivative", 3)
    yield Job(f"derivative of {TABLE} at degree 20", derivative, [rival], since="0.4.0")
    empirical = of.OrthogonalFeatures(20, family="empirical")
    for name, model in [
        ("Automatic fit", of.OrthogonalRegressor()),
        ("Empirical ridge fit at degree 20, choosing alpha,", of.OrthogonalRegressor(empirical)),
        ("Empirical logistic fit at degree 20", of.OrthogonalClassifier(empirical, alpha=1)),
    ]:
        rival = Rival("no constraint", partial(fitting, model, None), within=3)
        bound = partial(fitting, model, {0: 1, 1: 1, 2: 1})
        yield job(f"{name} of 100,000 x 8 with three monotone columns", bound, [rival])
    yield job("to_onnx of the default classifier of adult", conversion)
    rival = Rival("predict_proba", one_row_in_python)
    yield job(
        "onnxruntime on one row of adult, with the default classifier", one_row_in_onnx, [rival]
    )
