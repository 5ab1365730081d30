import numpy as np
import pandas as pd
import pytest
from model_data import mixed_frame
from numpy.testing import assert_allclose

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, Tensor
from orthofeat._features.transformer import plan_of
from orthofeat._models.view import ModelView


@pytest.mark.parametrize("n_classes", [2, 3])
def test_contributions_add_up_to_the_linear_predictor_and_give_the_importances(n_classes):
    frame, y = mixed_frame(600)
    features = OrthogonalFeatures(3, include_bias=True, interactions=[Tensor(["town", "age"], 2)])
    model = OrthogonalClassifier(features, alpha=1).fit(frame, pd.qcut(y, n_classes, labels=False))
    view = ModelView(model)
    assert [term.name for term in view.terms] == [*frame, "age:town"]

    table = plan_of(model.features_).encode(frame)
    shares = np.stack(list(view.contributions(table, view.terms)), axis=1)
    total = shares.sum(axis=1) + model.coef_[:, 0] + model.intercept_
    assert_allclose(total.squeeze(), model.decision_function(frame), atol=1e-12)
    importances = [model.term_importances_[term.name] for term in view.terms]
    assert_allclose(importances, np.sqrt(shares.var(axis=0).mean(axis=1)))

    pair = {j: table.column(j) for j in (0, 3)}
    assert_allclose(view.joint_effect(pair), shares[:, [0, 3, 5]].sum(axis=1), atol=1e-12)
    assert_allclose(view.joint_effect(pair, fewest_columns=2), shares[:, 5], atol=1e-12)
