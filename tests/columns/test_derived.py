import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from features.reference import names
from numpy.testing import assert_allclose

from orthofeat import OrthogonalFeatures, Tensor

SCORES = {"x": ([-1, 0, 2], [0, 3, 1]), "k": {"a": 0.5, "c": -1, "absent": 9}}


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame({"x": rng.normal(size=300), "k": rng.choice(list("abc"), 300)})
    return frame.mask(rng.random(frame.shape) < 0.1).assign(z=rng.random(300))


def by_hand(frame):
    total = np.nan_to_num(np.interp(frame["x"], *SCORES["x"]))
    return frame.assign(s=total + frame["k"].map(SCORES["k"]).fillna(0))


@pytest.mark.parametrize("options", [{"family": "empirical"}, {"mapping": "minmax"}])
def test_it_is_expanded_like_a_column_made_by_hand(isa, frame, options):
    options = {"degree": {"s": 4, None: 1}, "interactions": [Tensor(["s", "z"], 2)], **options}
    ours = OrthogonalFeatures(derived={"s": SCORES}, **options).fit(frame)
    theirs = OrthogonalFeatures(**options).fit(by_hand(frame))
    assert names(ours) == names(theirs)
    assert ours.degrees_[-1].tolist() == [2, 2, 2]
    new = frame.assign(x=3 * frame["x"], k=frame["k"].replace("b", "new"))
    expected = theirs.transform(by_hand(new))
    assert_allclose(ours.transform(new), expected, atol=1e-9)
    assert_allclose(ours.select([-1]).transform(new[:1]), expected[:1, -1:], atol=1e-9)
    assert_allclose(ours.fit(dd.from_pandas(frame, 3)).transform(new), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("derived", "message"),
    [
        ({"x": SCORES}, "names that no column has"),
        ({"s": {}}, "must be a dict from columns"),
        ({"s": {"y": SCORES["x"]}}, "unknown column 'y'"),
        ({"s": {"x": ([1, 0], [0, 1])}}, "'x': it needs two or more increasing"),
        ({"s": {"x": ([0, 1], [0, np.nan])}}, "finite"),
        ({"s": {"x": SCORES["k"]}}, "does not hold categories"),
        ({"s": {"k": SCORES["x"]}}, "'k': it holds categories"),
        ({"s": {"x": [1, 2, 3]}}, "a pair"),
    ],
)
def test_bad_entries(frame, derived, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalFeatures(derived=derived).fit(frame)
