"""A pytest plugin that puts the drop-ins in place of the originals in upstream test modules.

It writes to ``swapped.json`` how many passing tests reached each drop-in.
"""

import importlib
import json
from collections import Counter
from functools import wraps
from pathlib import Path

import pytest
from sklearn import preprocessing

import orthofeat
from orthofeat._dropins import fit

MODULES = {
    "leg": "legendre",
    "cheb": "chebyshev",
    "herm": "hermite",
    "herme": "hermite_e",
    "lag": "laguerre",
    "poly": "polynomial",
}
SUFFIXES = ("vander", "vander2d", "vander3d", "val", "fit")
FUNCTIONS = {prefix + s: module for prefix, module in MODULES.items() for s in SUFFIXES}
CLASSES = ("QuantileTransformer", "PolynomialFeatures")
NAMES = (*FUNCTIONS, *CLASSES, "quantile_transform")

_reached = set()
_passed = Counter()


def _counted(function, name):
    @wraps(function)
    def wrapper(*args, **kwargs):
        _reached.add(name)
        return function(*args, **kwargs)

    return wrapper


def pytest_configure():
    fit.TINY = 0  # or NumPy's small cases would be handed back to it
    for name, module in FUNCTIONS.items():
        ours = _counted(getattr(orthofeat, name), name)
        setattr(importlib.import_module(f"numpy.polynomial.{module}"), name, ours)
    for name in CLASSES:
        ours = getattr(orthofeat, name)
        ours.transform = _counted(ours.transform, name)
        setattr(preprocessing, name, ours)
    preprocessing.quantile_transform = _counted(orthofeat.quantile_transform, "quantile_transform")


def _is_relevant(item):
    if item.module.__name__.startswith("numpy"):
        return True  # fits and quadrature are built on the Vandermonde matrices
    code = item.function.__code__
    arguments = repr(getattr(getattr(item, "callspec", None), "params", ""))
    return any(name in code.co_names or name in arguments for name in NAMES)


def pytest_collection_modifyitems(items):
    items[:] = filter(_is_relevant, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    _reached.clear()
    result = yield
    _passed.update(_reached)
    return result


def pytest_sessionfinish():
    Path("swapped.json").write_text(json.dumps(_passed))
