import numpy as np
import pandas as pd
import pytest
from features.reference import names
from numpy.testing import assert_allclose

from orthofeat import OrthogonalFeatures, Tensor

FRAME = pd.DataFrame({"income": [1, 5, np.nan, 9, 2], "city": ["b", "a", "b", None, "c"]})
OPTIONS = {"include_bias": True, "include_linear": True}
OUTPUTS = [
    ("1", "bias", [0, 0]),
    ("P1(income)", "polynomial", [1, 0]),
    ("P2(income)", "polynomial", [2, 0]),
    ("linear(income)", "linear", [1, 0]),
    ("missing(income)", "missing", [1, 0]),
    ("city=a", "category", [0, 1]),
    ("city=b", "category", [0, 1]),
    ("city=c", "category", [0, 1]),
    ("missing(city)", "missing", [0, 1]),
    ("P1(income) P1(city)", "polynomial", [1, 1]),
    ("P1(income) P2(city)", "polynomial", [1, 2]),
]


def make(**options):
    entry = Tensor(["income", "city"], (1, 5))
    return OrthogonalFeatures(2, interactions=[entry], **OPTIONS, **options)


def test_order_names_kinds_and_degrees():
    features = make().fit(FRAME)
    described = zip(names(features), features.kinds_, features.degrees_.tolist(), strict=True)
    assert list(described) == OUTPUTS
    assert (features.transform(FRAME)[:, 0] == 1).all()


@pytest.mark.parametrize("family", ["legendre", "empirical"])
def test_smoothness_scales_only_polynomials(family):
    scale = [1, 1, 1 / 8, 1, 1, 1, 1, 1, 1, 1, 1 / 8]
    plain = make(family=family).fit_transform(FRAME)
    assert_allclose(make(family=family, smoothness=6).fit_transform(FRAME), plain * scale)


def test_penalty_scales_a_columns_own_block():
    scale = [1] + [1 / 2] * 4 + [1 / 3] * 4 + [1, 1]
    F = make(penalty={"income": 4, "city": 9}).fit_transform(FRAME)
    assert_allclose(F, make().fit_transform(FRAME) * scale)


def test_names_from_input_features():
    features = OrthogonalFeatures(1).fit(np.eye(2))
    assert features.get_feature_names_out(["u", "v"]).tolist() == ["P1(u)", "P1(v)"]
