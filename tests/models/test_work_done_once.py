from collections import Counter

import numpy as np
import pandas as pd
import pytest
from model_data import mixed_frame
from numpy.testing import assert_array_equal

from orthofeat import Hyperbolic, OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._data import encoder, survey
from orthofeat._data.table import recode
from orthofeat._features import fitting
from orthofeat._features.transformer import plan_of
from orthofeat._glm import iterative


@pytest.fixture
def calls(monkeypatch):
    """How often each column is read from the frame, and how often they are fitted."""
    counts = Counter()
    read, fit = encoder.read_columns, fitting._fit_columns
    for module in (encoder, survey):
        monkeypatch.setattr(module, "read_columns", lambda *a: counts.update(a[1]) or read(*a))

    def counted_fit(*arguments):
        counts.update(["fits"])
        return fit(*arguments)

    monkeypatch.setattr(fitting, "_fit_columns", counted_fit)
    return counts


@pytest.mark.parametrize(
    "run",
    [
        lambda X, y: OrthogonalFeatures(interactions=[Hyperbolic(6)]).fit_transform(X),
        lambda X, y: OrthogonalRegressor(OrthogonalFeatures(), degree=[2, 4]).fit(X, y),
        lambda X, y: OrthogonalRegressor().fit(X, y),
        lambda X, y: OrthogonalClassifier(degree=60).fit(X, y > 0),
    ],
)
def test_a_frame_is_read_once_and_its_columns_are_fitted_once(calls, run):
    frame, y = mixed_frame(400)
    run(frame, y)
    assert calls == {"fits": 1, **dict.fromkeys(frame, 1)}


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_final_fit_starts_from_the_weights_of_the_search(monkeypatch, n_classes):
    frame, y = mixed_frame(1500)
    y = pd.qcut(y + np.random.default_rng(0).normal(size=len(y)), n_classes, labels=False)
    starts, solve = [], iterative.IterativeSolver.solve
    monkeypatch.setattr(
        iterative.IterativeSolver, "solve", lambda *a: starts.append(a[-1]) or solve(*a)
    )
    model = OrthogonalClassifier().fit(frame, y)
    (start,) = starts
    F = model.features_.transform(frame)
    final = F @ model.coef_.T + model.intercept_
    assert np.std(F @ start.coef[:-1] + start.coef[-1] - final) < 0.05 * final.std()


def test_fit_transform_uses_a_subclass_s_own_transform():
    class Doubled(OrthogonalFeatures):
        def transform(self, X):
            return 2 * super().transform(X)

    frame, _ = mixed_frame(50)
    assert_array_equal(
        Doubled().fit_transform(frame), 2 * OrthogonalFeatures().fit_transform(frame)
    )


def test_ranking_categories_copies_no_column():
    frame, _ = mixed_frame(200)
    table = plan_of(OrthogonalFeatures().fit(frame)).encode(frame)
    order = np.array([2, 0, 3, 1])
    ranked = recode({3: order}, table)
    assert ranked.arrays[3].codes is table.arrays[3].codes
    assert_array_equal(order[ranked.column(3).astype(int)], table.column(3))
