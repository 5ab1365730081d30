"""Pilot fits: rough fits to a sample of rows, which set the scale of a loss that has one.

The search adapts the scale as it goes. With the user's own features there is no search, so the
scale is fixed here, before cross-validation compares penalties.
"""

from dataclasses import replace

from orthofeat._data.rows import MemoryRows, Part, Rows
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.plan import Plan
from orthofeat._glm.losses import Loss
from orthofeat._glm.newton import Newton
from orthofeat._glm.penalty import Penalty
from orthofeat._glm.problem import Problem, linear_predictor
from orthofeat._glm.solver import SolverOptions, Start
from orthofeat._search.sampling import draw

# The size of the sample and the solver's limits trade the accuracy of the scale for time.
_SAMPLE_ROWS = 20_000
_PILOT_OPTIONS = SolverOptions(max_iter=30, tol=1e-3)
# Pilot fits are repeated, at most `_MOST_FITS` times, while each multiplies the loss's curvature by
# `_MIN_GROWTH` or more. The curvature is the inverse of the errors' scale.
_MIN_GROWTH, _MOST_FITS = 1.3, 12


def scaled_loss(problem: Problem, plan: Plan, rows: Rows[Table], count: int) -> Loss:
    """Return the loss of `problem`, adapted to the scale of the errors of pilot fits.

    `count` is the number of rows that the weights stand for.
    """
    part, _, chances = draw(
        rows, plan.columns[: plan.index.n_inputs], problem.target, _SAMPLE_ROWS, 0
    )
    weights = part.each_weight() / chances
    size = count * len(chances) / (1 / chances).sum()  # the rows that the sample stands for
    weights *= size / weights.sum()
    matrix, loss = FeatureMatrix(plan, part.X), problem.loss.with_initial_scale(part.y, weights)
    sample = MemoryRows(Part(matrix, part.y, weights), len(weights), None)
    problem, start = replace(problem, rows=sample, cone=None), None
    for _ in range(_MOST_FITS):
        # The ridge penalty is slight, unless there are enough features to fit the noise.
        first, second = replace(problem, loss=loss).curvature_moments(problem.null_coefficients())
        alpha = float((second - first**2 / first[-1]).sum()) / size * min(plan.size / size, 1) ** 2
        solved = replace(problem, loss=loss.for_solving(problem.target))
        penalty = Penalty.elastic_net(max(alpha, 0), 0, plan.size)
        start = Start(Newton(solved, _PILOT_OPTIONS, start).minimise(penalty).coef)
        eta = linear_predictor(matrix, start.coef)
        previous, loss = loss, loss.with_scale_from_fit(eta, part.y, weights, plan.size)
        if weights @ (loss.curvature(eta) - _MIN_GROWTH * previous.curvature(eta))[:, 0] < 0:
            break
    return loss.for_final_fit()
