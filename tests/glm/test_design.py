"""The solvers on a plain dense matrix, and the features' matrix against the same one."""

import numpy as np
import pytest
from glm.dense import Dense, dense_problem
from model_data import logistic_reference, mixed_frame
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, KFold

from orthofeat import Hyperbolic, OrthogonalFeatures
from orthofeat._core.progress import Progress
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.transformer import plan_of
from orthofeat._glm.folds import make_folds
from orthofeat._glm.iterative import IterativeSolver
from orthofeat._glm.least_squares import DualSolver, GramSolver
from orthofeat._glm.losses import Poisson, SquaredError, log_loss
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.selection import cross_validate
from orthofeat._glm.solver import SolverOptions, Start
from orthofeat._glm.solver_choice import choose_solver


@pytest.fixture
def data(rng):
    F = rng.normal(size=(240, 12)) @ rng.normal(size=(12, 12)) / 4 + 0.5
    return F, F[:, :4] @ [1, -1, 0.5, 0.5] + rng.normal(size=240) / 2, rng.uniform(0, 2, 240)


def solve(solver, problem, alpha, l1_ratio=0.0):
    return solver(problem, None, SolverOptions(l1_ratio)).solve(np.arange(problem.size), alpha).coef


@pytest.mark.parametrize("solver", [GramSolver, DualSolver, IterativeSolver])
def test_ridge(data, solver):
    F, y, weights = data
    coef = solve(solver, dense_problem(F, y, SquaredError(), weights), 3.0)
    reference = Ridge(3.0).fit(F, y, weights)
    assert_allclose(coef[:, 0], [*reference.coef_, reference.intercept_], atol=1e-8)


def test_a_singular_matrix_gives_the_least_norm(data):
    F, y, _ = data
    F = np.hstack([F, F[:, :3]])
    expected = np.linalg.lstsq(F - F.mean(axis=0), y, rcond=1e-10)[0]
    assert_allclose(solve(GramSolver, dense_problem(F, y, SquaredError()), 0)[:-1, 0], expected)


@pytest.mark.parametrize("solver", [GramSolver, IterativeSolver])
def test_elastic_net(data, solver):
    F, y, _ = data
    coef = solve(solver, dense_problem(F, y, SquaredError()), 10.0, 0.7)
    reference = ElasticNet(10 / len(y), l1_ratio=0.7, tol=1e-13, max_iter=10**5).fit(F, y)
    assert_allclose(coef[:-1, 0], reference.coef_, atol=1e-7)


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("edges", [[0.5], [0, 1]])
def test_classes(data, edges, l1_ratio):
    F, y, weights = data
    y = np.digitize(y, edges)
    problem = dense_problem(F, y, log_loss(len(edges) + 1), weights)
    reference = logistic_reference(F, y, 2.0, l1_ratio, weights)
    assert_allclose(
        solve(IterativeSolver, problem, 2.0, l1_ratio)[:-1].T, reference.coef_, atol=1e-5
    )


def test_cross_validation(data):
    F, y, _ = data
    problem, alphas = dense_problem(F, y, SquaredError()), [30.0, 1.0]
    solver = choose_solver(
        problem,
        make_folds(KFold(3).split(range(problem.rows.n_rows)), problem.rows, False, 0),
        SolverOptions(),
    )
    results, _ = cross_validate(solver, {None: np.arange(5)}, alphas, len(y), Progress(False))
    search = GridSearchCV(Ridge(), {"alpha": alphas}, scoring="neg_mean_squared_error", cv=KFold(3))
    expected = search.fit(F[:, :5], y).cv_results_["mean_test_score"]
    assert_allclose(results["mean_test_score"], expected)


def test_a_penalty_for_each_feature_and_a_warm_start(data, rng):
    F, y, _ = data
    counts, l2 = rng.poisson(np.exp(y / 2)), rng.uniform(0.1, 50, F.shape[1])
    problem = dense_problem(F, counts, Poisson())
    cold = Newton(problem, SolverOptions()).minimise(Penalty.of(l2))
    reference = PoissonRegressor(alpha=1 / len(y), solver="newton-cholesky", tol=1e-12)
    assert_allclose(
        cold.coef[:-1, 0], reference.fit(F / l2**0.5, counts).coef_ / l2**0.5, atol=1e-7
    )

    warm = Newton(problem, SolverOptions(), Start(cold.coef + 1e-4)).minimise(Penalty.of(l2))
    assert_allclose(warm.coef, cold.coef, atol=1e-7)
    assert warm.n_iter <= 3 < cold.n_iter


def test_a_new_loss_needs_only_its_class(data):
    class LogCosh(SquaredError):
        is_least_squares = False

        def evaluate(self, eta, y):
            residual = eta - y[:, None]
            return np.log(np.cosh(residual[:, 0])), np.tanh(residual)

    F, y, _ = data
    problem = dense_problem(F, y, LogCosh())
    coef = choose_solver(problem, None, SolverOptions()).solve(np.arange(12), 1.0).coef[:, 0]
    assert_allclose(F.T @ np.tanh(y - F @ coef[:-1] - coef[-1]), coef[:-1], atol=1e-5)


def test_the_features_matrix_agrees_with_a_stored_one(rng):
    frame, y = mixed_frame(5000)
    features = OrthogonalFeatures(4, interactions=[Hyperbolic(6)]).fit(frame)
    plan = plan_of(features)
    weights, coef = rng.random(len(y)), rng.normal(size=(plan.size, 3))
    left, right, picked = np.arange(0, plan.size, 3), np.array([9, 2, 40]), np.array([7, 7, 4001])

    def results(matrix):
        some = matrix[picked].stack([matrix[10:20]])
        return [
            matrix.dot(coef),
            matrix.transposed_dot(np.column_stack([y, weights])),
            matrix.gram(weights, (1.0, y)),
            matrix.take_columns(left).cross_gram(matrix.take_columns(right), weights),
            matrix.take_columns(right).cross_gram(matrix),
            some.row_gram(),
            np.vstack([block for _, block in some.blocks(4)]),
        ]

    ours, stored = FeatureMatrix(plan, plan.encode(frame)), Dense(features.transform(frame))
    for result, expected in zip(results(ours), results(stored), strict=True):
        assert_allclose(result, expected, rtol=1e-11, atol=1e-10)
