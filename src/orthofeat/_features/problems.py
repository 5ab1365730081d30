"""The bridge from a plan and its encoded rows to the problem that the solvers take."""

from functools import partial

from orthofeat._data.rows import Rows
from orthofeat._data.table import Table
from orthofeat._features.labels import dominant_labels
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.moments import gram_error
from orthofeat._features.plan import Plan
from orthofeat._glm.cone import Cone
from orthofeat._glm.losses import Loss
from orthofeat._glm.problem import Problem
from orthofeat._glm.targets import Target


def problem_of(
    plan: Plan, rows: Rows[Table], loss: Loss, target: Target, cone: Cone | None = None
) -> Problem:
    """Return the optimisation problem for the coefficients of all outputs of a plan."""
    matrices, error = rows.convert(partial(FeatureMatrix, plan)), gram_error(plan, rows.n_rows)
    return Problem(matrices, plan.size, loss, target, error, cone, dominant_labels(plan))
