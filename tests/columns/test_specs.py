import numpy as np
import pandas as pd
import pytest
from features.reference import names
from numpy.testing import assert_array_equal
from scipy import stats

from orthofeat import OrthogonalFeatures


@pytest.fixture
def frame(rng):
    return pd.DataFrame(rng.random((40, 3)), columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("degree", "expected"),
    [
        ({"b": 2}, [8, 2, 8]),
        ({"b": 2, None: 1}, [1, 2, 1]),
        ({0: 0, "b": 3, np.int8(-1): np.uint8(255)}, [0, 3, 255]),
        (np.int8(127), [127, 127, 127]),
        ({}, [8, 8, 8]),
    ],
)
def test_degree_by_column(frame, degree, expected):
    features = OrthogonalFeatures(degree).fit(frame)
    assert features.degrees_.max(axis=0).tolist() == expected
    assert features.transform(frame).shape == (40, sum(expected))


def test_each_column_is_as_if_alone(frame):
    own = {
        "a": {"family": "hermite", "mapping": stats.norm()},
        "b": {"family": "empirical", "divisor": "exp"},
        "c": {"mapping": "minmax", "penalty": 4},
    }
    options = {
        key: {name: values[key] for name, values in own.items() if key in values}
        for key in ("family", "mapping", "divisor", "penalty")
    }
    alone = [OrthogonalFeatures(3, **own[name]).fit_transform(frame[[name]]) for name in own]
    assert_array_equal(OrthogonalFeatures(3, **options).fit_transform(frame), np.hstack(alone))


def test_an_integer_key_is_a_position_even_among_integer_labels(frame):
    frame.columns = [2, 1, 0]
    assert names(OrthogonalFeatures({0: 1, None: 0}).fit(frame)) == ["P1(x0)"]


def test_small_numpy_integers(rng):
    X = rng.random((300, 1))
    options = {"mapping": stats.norm(), "divisor": "exp", "random_state": 0}
    small = OrthogonalFeatures(n_quantiles=np.int8(100), subsample=np.uint8(250), **options)
    plain = OrthogonalFeatures(n_quantiles=100, subsample=250, **options)
    assert_array_equal(small.fit_transform(X), plain.fit_transform(X))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degree": -1}, "degree"),
        ({"degree": 2.0}, "degree"),
        ({"degree": {"a": -1}}, "degree must be non-negative"),
        ({"degree": 10**30}, "above the limit"),
        ({"degree": {"z": 1}}, "degree names an unknown column 'z'"),
        ({"family": {3: "hermite"}}, "family names column 3, but X has 3"),
        ({"mapping": {"a": None, 0: None}}, "mapping names column 'a' twice"),
        ({"family": "fourier"}, "Unknown family 'fourier'.*'empirical'"),
        ({"mapping": "rank"}, "Unknown mapping 'rank'"),
        ({"mapping": "minmax", "family": "hermite"}, "'a'.*unbounded"),
        ({"mapping": "minmax", "family": {"b": "laguerre"}}, "'b'.*unbounded"),
        ({"penalty": 0}, "penalty"),
        ({"smoothness": np.nan}, "smoothness"),
        ({"handle_missing": "drop"}, "handle_missing"),
        ({"n_quantiles": 0}, "n_quantiles"),
        ({"order": "K"}, "order"),
        ({"interactions": [("a", "b")]}, "interactions must be a list of Tensor"),
        ({"categorical_features": [True]}, "mask of 1"),
        ({"categorical_features": ["z"]}, "unknown column 'z'"),
    ],
)
def test_bad_parameters(frame, options, message):
    with pytest.raises(ValueError, match=message):
        OrthogonalFeatures(**options).fit(frame)
