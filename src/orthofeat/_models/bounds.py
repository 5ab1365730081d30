"""Applying `monotonic_cst` and `interaction_cst` to a model's fitted features."""

import numpy as np

from orthofeat._features.monotone import increase_matrix, require_ordered
from orthofeat._features.plan import Plan
from orthofeat._features.terms import NO_COLUMN
from orthofeat._glm.cone import Bound, Cone
from orthofeat._search.constraints import Constraints


def check_terms(plan: Plan, constraints: Constraints) -> None:
    """Raise ValueError if the user's own features have a term that the constraints forbid."""
    for j in constraints.signs:
        require_ordered(plan.columns[j], plan.names[j])
    for row in np.unique(plan.terms.columns, axis=0).tolist():
        columns = [j for j in row if j != NO_COLUMN]
        if constraints.permits(plan.index, columns):
            continue
        term, monotone = (
            [plan.names[j] for j in columns],
            constraints.monotone_among(plan.index, columns),
        )
        if monotone:
            raise ValueError(
                f"monotonic_cst names column {plan.names[min(monotone)]!r}, which the features "
                f"join with others in {term}. Take it out of their interactions and sums."
            )
        raise ValueError(
            f"The features have an interaction in {term}, which interaction_cst forbids. Take it "
            "out of them, or allow it."
        )


def cone_of(plan: Plan, constraints: Constraints) -> Cone:
    """Return the cone of coefficients under which every monotone input's curve is monotone."""
    each = ((sign, *increase_matrix(plan, j)) for j, sign in constraints.signs.items())
    return Cone([Bound(outputs, sign * rows) for sign, outputs, rows in each])
