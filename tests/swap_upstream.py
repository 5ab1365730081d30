"""A pytest plugin that puts the drop-ins in place of the originals in upstream test modules.

It writes to ``swapped.json`` how many passing tests reached each drop-in.
"""

import json
from collections import Counter
from functools import wraps
from pathlib import Path

import numpy as np
import pytest
from sklearn import preprocessing

import orthofeat
from orthofeat import polynomial
from orthofeat._dropins import fit, spline, sums, val_nd

MODULES = {
    "leg": "legendre",
    "cheb": "chebyshev",
    "herm": "hermite",
    "herme": "hermite_e",
    "lag": "laguerre",
    "poly": "polynomial",
}
SUFFIXES = ("vander", "vander2d", "vander3d", "val", "fit")
ND_SUFFIXES = ("val2d", "val3d", "grid2d", "grid3d")
FUNCTIONS = {p + s: module for p, module in MODULES.items() for s in SUFFIXES + ND_SUFFIXES}
CLASS_NAMES = {prefix: module.title().replace("_", "") for prefix, module in MODULES.items()}
CLASSES = ("QuantileTransformer", "PolynomialFeatures", "SplineTransformer")
NAMES = (*FUNCTIONS, *CLASS_NAMES.values(), *CLASSES, "quantile_transform")

_reached = set()
_passed = Counter()


def _counted(function, name):
    @wraps(function)
    def wrapper(*args, **kwargs):
        _reached.add(name)
        return function(*args, **kwargs)

    return wrapper


def pytest_configure():
    # Or the small cases would be handed back to the originals.
    fit.FEWEST_ENTRIES_IF_FULL = sums._FEWEST_VALUES = spline._FEWEST_ROWS = 0
    val_nd._FEWEST_POINTS_IF_LINEAR = 0
    for name, module in FUNCTIONS.items():
        ours = _counted(getattr(getattr(polynomial, module), name), name)
        setattr(getattr(np.polynomial, module), name, ours)
    for prefix, name in CLASS_NAMES.items():
        ours = getattr(polynomial, name)
        ours.__call__ = _counted(ours.__call__, name)
        for home in (np.polynomial, getattr(np.polynomial, MODULES[prefix])):
            setattr(home, name, ours)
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
