import numpy as np
import pytest
from model_data import classification, logistic_reference, regression
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor

from orthofeat import OrthogonalClassifier, OrthogonalFeatures, OrthogonalRegressor
from orthofeat._glm import losses


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.01, 0), (1, 0), (100, 0), (1, 1), (2, 0.5)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_regression(n_classes, alpha, l1_ratio, weighted):
    X, y = classification(n_classes)
    weights = np.random.default_rng(0).random(len(y)) if weighted else None
    model = OrthogonalClassifier(OrthogonalFeatures(6), alpha=alpha, l1_ratio=l1_ratio)
    F = model.fit(X, y, weights).features_.transform(X)
    reference = logistic_reference(F, y, alpha, l1_ratio, weights)
    assert_allclose(model.coef_, reference.coef_, atol=1e-4)
    assert_allclose(model.intercept_, reference.intercept_, atol=1e-4)
    assert_allclose(model.predict_proba(X), reference.predict_proba(F), atol=1e-4)
    assert_allclose(np.exp(model.predict_log_proba(X)), model.predict_proba(X))
    assert_array_equal(model.predict(X), reference.predict(F))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_logistic_regression_with_more_features_than_a_hessian_holds(n_classes):
    X, y = classification(n_classes, 80)
    model = OrthogonalClassifier(OrthogonalFeatures(2100), alpha=1).fit(X, y)
    reference = logistic_reference(model.features_.transform(X), y, 1)
    assert_allclose(model.coef_, reference.coef_, atol=1e-4)


@pytest.mark.parametrize("scale", [1e-3, 1, 1e6])
def test_poisson(scale):
    X, y = regression()
    counts = np.random.default_rng(0).poisson(np.exp(y - 3)) * scale
    model = OrthogonalRegressor(OrthogonalFeatures(6), alpha=2 * scale, loss="poisson")
    F = model.fit(X, counts).features_.transform(X)
    reference = PoissonRegressor(alpha=2 / len(y), solver="newton-cholesky", tol=1e-12)
    assert_allclose(model.coef_, reference.fit(F, counts / scale).coef_, atol=1e-5)
    assert_allclose(model.predict(X), scale * reference.predict(F), rtol=1e-4)


def test_poisson_lasso_meets_its_optimality_conditions():
    X, y = regression()
    counts = np.random.default_rng(0).poisson(np.exp(y - 2))
    model = OrthogonalRegressor(OrthogonalFeatures(12), alpha=20, l1_ratio=1, loss="poisson")
    pull = model.fit(X, counts).features_.transform(X).T @ (counts - model.predict(X))
    active = model.coef_ != 0
    assert 0 < active.sum() < len(active)
    assert np.abs(pull[~active]).max() <= 20
    assert_allclose(pull[active], 20 * np.sign(model.coef_[active]), atol=1e-5)


@pytest.mark.parametrize("degree", [5, 10, 15, 40])
@pytest.mark.parametrize("seed", range(3))
def test_unpenalised_fits_end_even_if_the_classes_separate(degree, seed):
    X, y = make_moons(100, noise=0.4, random_state=seed)
    model = OrthogonalClassifier(OrthogonalFeatures(degree), alpha=0).fit(X, y)
    gradient = model.features_.transform(X).T @ (model.predict_proba(X)[:, 1] - y)
    assert np.abs(gradient).max() < 1e-3


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_failing_to_converge_warns(l1_ratio):
    X, y = classification(2)
    model = OrthogonalClassifier(OrthogonalFeatures(), alpha=0.1, l1_ratio=l1_ratio, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        model.fit(X, y)
    assert model.n_iter_ == 1


@pytest.mark.parametrize(
    "loss",
    [losses.SquaredError(), losses.Poisson(), losses.log_loss(2), losses.log_loss(4)],
    ids=lambda loss: type(loss).__name__,
)
def test_derivatives_of_the_losses(loss):
    rng = np.random.default_rng(0)
    eta, y = rng.normal(size=(50, loss.n_outputs)), rng.integers(0, 2, 50)
    step = 1e-6 * np.eye(loss.n_outputs)[-1]
    (up, up_slope), (down, down_slope) = loss.evaluate(eta + step, y), loss.evaluate(eta - step, y)
    assert_allclose(loss.evaluate(eta, y)[1][:, -1], (up - down) / 2e-6, atol=1e-8)
    assert_allclose(loss.curvature(eta)[:, -1], (up_slope - down_slope)[:, -1] / 2e-6, atol=1e-8)
    assert np.isfinite(loss.evaluate(1e4 * eta, y)[0]).all()
