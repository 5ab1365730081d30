"""Setting the scale of a loss for the user's own features, from rough fits to a sample of rows.

The search does this as it goes. Without one, the scale is fixed before folds compare penalties.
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

_SAMPLE_ROWS = 20_000
_ROUGH = SolverOptions(max_iter=30, tol=1e-3)
# The fits go on while the curvature, which is the inverse of the errors' scale, grows by this much.
_GROWTH, _MOST_FITS = 1.3, 12


def scaled_loss(problem: Problem, plan: Plan, rows: Rows[Table], count: int) -> Loss:
    """The loss of `problem` at the scale of its errors. The weights amount to `count` rows."""
    part, _, chances = draw(
        rows, plan.columns[: plan.index.n_inputs], problem.target, _SAMPLE_ROWS, 0
    )
    weights = part.each_weight() / chances
    size = count * len(chances) / (1 / chances).sum()  # the rows that the sample amounts to
    weights *= size / weights.sum()
    matrix, loss = FeatureMatrix(plan, part.X), problem.loss.prepared(part.y, weights)
    sample = MemoryRows(Part(matrix, part.y, weights), len(weights), None)
    problem, start = replace(problem, rows=sample, cone=None), None
    for _ in range(_MOST_FITS):
        # A ridge that is slight unless the features are enough to fit the noise.
        first, second = replace(problem, loss=loss).curvature_moments(problem.null_coefficients())
        alpha = float((second - first**2 / first[-1]).sum()) / size * min(plan.size / size, 1) ** 2
        solved = replace(problem, loss=loss.for_solving(problem.target))
        penalty = Penalty.elastic_net(max(alpha, 0), 0, plan.size)
        start = Start(Newton(solved, _ROUGH, start).minimise(penalty).coef)
        eta = linear_predictor(matrix, start.coef)
        before, loss = loss, loss.adapted(eta, part.y, weights, plan.size)
        if weights @ (loss.curvature(eta) - _GROWTH * before.curvature(eta))[:, 0] < 0:
            break
    return loss.for_final_fit()
