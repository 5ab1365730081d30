import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.exceptions import NotFittedError

from orthofeat import Hyperbolic, Jacobi, OrthogonalFeatures, plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"a": rng.lognormal(size=3000), "k": rng.choice(["u", "v"], 3000), "b": rng.random(3000)}
    )


def matrix_of(ax):
    return ax.images[-1].get_array().filled(np.nan)


def texts(labels):
    return [label.get_text() for label in labels]


def test_correlation_of_a_transformer_over_several_blocks(frame):
    features = OrthogonalFeatures(200, interactions=[Hyperbolic(20)]).fit(frame)
    assert len(list(features.operator(frame).blocks())) > 1
    ax = plot.correlation(features, frame)
    assert_allclose(matrix_of(ax), np.corrcoef(features.transform(frame).T), atol=1e-12)
    assert texts(ax.get_yticklabels()) == ["a", "k", "b", "interactions"]


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e300, 0), (1e-300, 0), (1, 2**40)])
def test_correlation_of_a_matrix_in_any_unit(scale, shift):
    F = np.random.default_rng(0).integers(-9, 9, (3000, 3)).cumsum(axis=0).astype(float)
    assert_allclose(matrix_of(plot.correlation(F * scale + shift)), np.corrcoef(F.T), atol=1e-12)


def test_cosines_and_constant_features():
    F = np.array([[0.1, 1], [0.1, 0], [0.1, 0], [0.1, 0]])
    assert_allclose(matrix_of(plot.correlation(F, center=False)), [[1, 0.5], [0.5, 1]])
    assert_allclose(matrix_of(plot.correlation(F)), [[np.nan, np.nan], [np.nan, 1]])


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_a_frame_labels_the_axes(make):
    ax = plot.correlation(make({"u": [1, 2, 4], "v": [0, 2, 1]}))
    assert texts(ax.get_xticklabels()) == ["u", "v"]


@pytest.mark.parametrize(
    "options", [{}, {"family": "empirical"}, {"divisor": "exp"}, {"mapping": stats.norm()}]
)
def test_basis_draws_the_features_in_the_columns_units(frame, options):
    features = OrthogonalFeatures(5, smoothness=1, **options).fit(frame)
    ax = plot.basis(features, "b", degrees=[4, 1])
    x = ax.lines[0].get_xdata()
    assert (x[0], x[-1]) == (frame["b"].min(), frame["b"].max())
    features.set_output(transform="pandas")
    expected = features.transform(pd.DataFrame({"a": 1, "k": "u", "b": x}))
    labels = texts(ax.get_legend().get_texts())
    assert [label[:5] for label in labels] == ["P4(b)", "P1(b)"]
    assert_allclose([line.get_ydata() for line in ax.lines], expected[labels].T)


def test_basis_of_a_family():
    x, y = plot.basis(Jacobi(1, 2), degrees=3).lines[-1].get_data()
    assert (x[0], x[-1]) == (-1, 1)
    assert_allclose(y, special.eval_jacobi(3, 1, 2, x), atol=1e-13)
    x = plot.basis("hermite_e").lines[0].get_xdata()
    assert_allclose(x[[0, -1]], stats.norm.ppf([0.005, 0.995]))
    assert plot.basis("laguerre", limits=(0, 3)).lines[0].get_xdata()[-1] == 3


def test_given_axes_are_used_and_returned(frame):
    features = OrthogonalFeatures().fit(frame)
    _, (left, right) = pyplot.subplots(1, 2)
    assert plot.basis(features, ax=left) is left
    assert plot.correlation(features, frame, ax=right) is right
    assert len(pyplot.get_fignums()) == 1


@pytest.mark.parametrize("name", ["_cost", r"$\bad_{ in US$", "price_$"])
def test_names_stay_text(name):
    frame = pd.DataFrame({name: [1.0, 2, 5]})
    features = OrthogonalFeatures(1, divisor="linear").fit(frame)
    curves, matrix = plot.basis(features), plot.correlation(features, frame)
    for ax, labels in ((curves, curves.get_legend().texts), (matrix, matrix.get_xticklabels())):
        ax.figure.canvas.draw()  # raises on mathematics that it cannot parse
        escaped = [label.replace("$", r"\$") for label in features.get_feature_names_out()]
        assert texts(labels) == escaped


@pytest.mark.parametrize(
    ("draw", "error", "message"),
    [
        (lambda f, X: plot.correlation(f), TypeError, "and X"),
        (lambda f, X: plot.correlation(X, X), TypeError, "alone"),
        (lambda f, X: plot.correlation(OrthogonalFeatures(), X), NotFittedError, "fit"),
        (lambda f, X: plot.correlation(f.select([]), X), ValueError, "got 0"),
        (lambda f, X: plot.correlation(np.ones((2, 5001))), ValueError, "select"),
        (lambda f, X: plot.basis(OrthogonalFeatures()), NotFittedError, "[Ff]it"),
        (lambda f, X: plot.basis(f, "z"), ValueError, "unknown column 'z'"),
        (lambda f, X: plot.basis(f, "k"), ValueError, "'k' has no polynomials"),
        (lambda f, X: plot.basis(f, degrees=9), ValueError, "from 1 to 8"),
        (lambda f, X: plot.basis(f, degrees=[]), ValueError, "nothing to draw"),
        (lambda f, X: plot.basis(f, limits=(1, 0)), ValueError, "limits"),
        (lambda f, X: plot.basis("fourier"), ValueError, "Unknown family"),
    ],
)
def test_errors_leave_no_figure(frame, draw, error, message):
    with pytest.raises(error, match=message):
        draw(OrthogonalFeatures().fit(frame), frame)
    assert not pyplot.get_fignums()


def test_without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.basis("legendre")


def test_importing_does_not_load_matplotlib():
    code = "import sys, orthofeat.plot; assert 'matplotlib' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
