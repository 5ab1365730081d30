import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from model_data import classification, mixed_frame, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import orthofeat as of
from orthofeat import plot


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_effects_are_the_curves_of_an_additive_model():
    X, y = regression()
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(), alpha=1).fit(X, y)
    axes = plot.effects(model)
    assert [ax.get_xlabel() for ax in axes] == list(model.term_importances_)
    assert len({ax.get_ylim() for ax in axes}) == 1
    x, curve = plot.effects(model, 1).lines[0].get_data()
    assert (x[0], x[-1]) == (X[:, 1].min(), X[:, 1].max())
    predictions = model.predict(np.column_stack([0 * x, x, 0 * x]))
    assert_allclose(curve - curve[0], predictions - predictions[0], atol=1e-12)


def test_effects_show_bands_gaps_flags_and_many_labels(rng):
    frame, y = mixed_frame(2000)
    frame["state"] = [f"state number {k}" for k in rng.integers(50, size=2000)]
    frame["t"] = pd.date_range("2020", periods=2000, freq="7h").where(frame["age"] != 31)
    frame = frame.assign(flag=frame["gain"] > 0, blank=np.nan, same=1, town=frame["town"].shift())
    model = of.OrthogonalRegressor().fit(frame, y)
    axes = {ax.get_xlabel(): ax for ax in plot.effects(model)}
    axes["age"].figure.canvas.draw()

    band = axes["age"].collections[0].get_paths()[0].vertices[:, 1]
    curve = model.effect("age")
    assert (band.min(), band.max()) == (curve["lower"].min(), curve["upper"].max())
    assert_array_equal(axes["flag"].lines[0].get_xdata(), [0, 1])
    assert axes["flag"].lines[0].get_linestyle() == "None"
    for name in frame:
        marks = [line.get_ydata()[0] for line in axes[name].lines if line.get_marker() == "D"]
        assert marks == [model.effect(name)["effect"][-1]] * int(frame[name].isna().any())
    assert len(axes["state"].get_xticklabels()) == 50
    narrow = plot.effects(model, "state", ax=pyplot.subplots(figsize=(3, 3))[1])
    for ax in (*axes.values(), narrow):
        boxes = [text.get_window_extent() for text in ax.get_xticklabels() if text.get_text()]
        assert not any(box.count_overlaps(boxes) > 1 for box in boxes), ax.get_xlabel()


def test_reasons_add_up_to_the_row_s_score():
    frame, y = mixed_frame(500)
    model = of.OrthogonalRegressor().fit(frame, y)
    terms = model.predict_terms(frame)[7]
    for arguments in ((frame, 7), (frame.iloc[7],)):
        ax = plot.reasons(model, *arguments, top=3)
        widths = [bar.get_width() for bar in ax.patches]
        assert_allclose(widths[:3], sorted(terms, key=abs)[:-4:-1])
        assert sum(widths) + model.term_baseline_ == pytest.approx(model.predict(frame)[7])
    labels = [text.get_text() for text in plot.reasons(model, frame, 7, top=99).get_yticklabels()]
    assert {f"town = {frame['town'][7]}", f"age = {frame['age'][7]}"} <= set(labels)
    with pytest.raises(ValueError, match="500 rows"):
        plot.reasons(model, frame, 500)


def test_the_surface_of_a_pair_is_the_prediction():
    X, y = regression()
    features = of.OrthogonalFeatures(3, interactions=[of.Tensor([0, 1], 3)], family="empirical")
    X = X[:, :2].round(1)
    model = of.OrthogonalRegressor(features, alpha=1).fit(X, y)
    ax = pyplot.subplots()[1]
    assert plot.interaction(model, 0, 1, ax=ax) is ax
    grid = np.stack(np.meshgrid(np.unique(X[:, 0]), np.unique(X[:, 1])), axis=-1).reshape(-1, 2)
    assert_allclose(ax.collections[0].get_array().ravel() + model.intercept_, model.predict(grid))


def test_names_and_labels_stay_text():
    frame, y = mixed_frame(300)
    frame = frame.rename(columns={"age": r"$\nope_$"}).assign(town=frame["town"] + r"$\bad$")
    labels = np.array(["_a", r"$\x$", "c"])[np.digitize(y, [-0.5, 1])]
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(2), alpha=1).fit(frame, labels)
    plot.reasons(model, frame, label=r"$\x$").figure.canvas.draw()
    axes = plot.effects(model, range(5))
    assert len(axes[0].get_legend().get_texts()) == 3
    assert len(axes[3].get_xticklabels()) == 4
    axes[0].figure.canvas.draw()  # parsing them as mathematics would raise
    plot.interaction(model, [r"$\nope_$", "town"], label=r"$\x$").figure.canvas.draw()


def test_degree_curve_shows_the_best_alpha_of_each_degree():
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(), degree=[1, 4, 9], alpha=[1e3, 1])
    scores = model.fit(*regression()).cv_results_["mean_test_score"].reshape(3, 2)
    degrees, losses = plot.degree_curve(model).lines[1].get_data()
    assert_array_equal(degrees, [1, 4, 9])
    assert_array_equal(losses, -scores.max(axis=1))


def test_weights_are_sorted_and_zeros_counted():
    model = of.OrthogonalClassifier(of.OrthogonalFeatures(10), alpha=5, l1_ratio=1)
    ax = plot.weights(model.fit(*classification(2)))
    assert_array_equal(ax.lines[0].get_ydata(), np.sort(np.abs(model.coef_[0]))[::-1])
    assert ax.get_title().startswith(f"{np.mean(model.coef_ == 0):.0%} of 30")


def test_mistakes():
    with pytest.raises(NotFittedError):
        plot.effects(of.OrthogonalRegressor())
    with pytest.raises(TypeError, match="OrthogonalRegressor"):
        plot.effects(of.OrthogonalFeatures())
    model = of.OrthogonalRegressor(of.OrthogonalFeatures(), alpha=1).fit(*regression())
    with pytest.raises(ValueError, match="list of degrees"):
        plot.degree_curve(model)
    with pytest.raises(ValueError, match="two columns"):
        plot.interaction(model, [0])
    with pytest.raises(ValueError, match="3 columns to draw"):
        plot.effects(model, ax=pyplot.subplots()[1])
    assert len(pyplot.get_fignums()) == 1


def test_the_shared_axis_suits_the_values_that_most_rows_have(rng):
    X = np.column_stack([rng.normal(size=4000), rng.random(4000), rng.random(4000) < 0.01])
    y = np.tanh(X[:, 0]) + 30 * (X[:, 1] > 0.995) - 4 * X[:, 2] + rng.normal(0, 0.1, 4000)
    model = of.OrthogonalRegressor().fit(X, y)
    low, high = plot.effects(model)[0].get_ylim()
    assert low < -4 < 1 < high < 6
    assert plot.effects(model, 1).get_ylim()[1] > max(model.effect(1)["effect"]) > 20
