"""A kind of column that the package does not know, added as docs/architecture.md describes."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pytest
from export.test_onnx import assert_same
from numpy.testing import assert_allclose, assert_array_equal

import orthofeat as of
from orthofeat._columns import kinds
from orthofeat._columns.bases import EmpiricalBasis
from orthofeat._columns.column import Column
from orthofeat._columns.outputs import POLYNOMIAL, OwnTerms
from orthofeat._features import fitting
from orthofeat._quantiles.totals import totals_of


@dataclass(frozen=True, eq=False)
class SignColumn(Column, kind="sign"):
    """Its only feature is -1 for a negative number and 1 for any other."""

    def own_terms(self, degree, include_linear):
        return [OwnTerms(POLYNOMIAL, np.arange(1, min(degree, 1) + 1))]

    def grid(self, size):
        return np.array([-1.0, 1.0])


def fit_sign(spec, context, drawn):
    totals = yield from totals_of()
    basis = EmpiricalBasis(np.array([-1e-300, 0.0]), np.array([[-1.0], [1.0]]), None)
    return SignColumn(totals.has_gaps, basis)


@pytest.fixture(autouse=True)
def first_column_is_a_sign(monkeypatch):
    def read_rows(*arguments, original=fitting.read_rows):
        encoded = original(*arguments)
        return replace(encoded, fitters=encoded.fitters | {0: fit_sign})

    monkeypatch.setattr(fitting, "read_rows", read_rows)
    monkeypatch.setitem(kinds._CLASSES, "sign", SignColumn)


def test_it_is_transformed_pickled_and_exported(rng):
    X = rng.normal(size=(200, 2))
    features = of.OrthogonalFeatures(3).fit(X)
    assert_array_equal(features.transform(X)[:, 0], np.sign(X[:, 0]))
    assert_array_equal(pickle.loads(pickle.dumps(features)).transform(X), features.transform(X))
    assert_same(features, X)


def test_it_is_searched_and_explained(rng):
    X = rng.normal(size=(3000, 2))
    mean = np.sign(X[:, 0]) * (2 + X[:, 1])
    model = of.OrthogonalRegressor().fit(X, mean + 0.1 * rng.normal(size=len(X)))
    assert model.score(X, mean) > 0.99
    assert_allclose(model.effect(0)["effect"], [-2, 2], atol=0.15)
    assert_same(model, X)
    with pytest.raises(ValueError, match="'x0' has no order"):
        of.OrthogonalRegressor(monotonic_cst=[1, 0]).fit(X, mean)
