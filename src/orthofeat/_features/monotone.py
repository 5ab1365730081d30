"""The linear inequalities on a column's coefficients that make its curve non-decreasing.

The curve of an "empirical" column is linear between knots. So it is enough that the curve does not
fall from any knot to the next, nor beyond the knots if the column extrapolates linearly.
"""

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.lookups import LookupColumn
from orthofeat._columns.outputs import LINEAR
from orthofeat._core.arrays import FLOAT64, Array
from orthofeat._data.table import Table
from orthofeat._features.plan import Plan

# A change between two knots that is below this fraction of every term's size is rounding error, and
# gives no inequality.
_ROUNDING = 1e-13


def require_ordered(column: Column, name: str) -> None:
    """Raise a ValueError if the column cannot take a monotone constraint."""
    if column.basis.returns_to_mean:
        raise ValueError(
            f"monotonic_cst names column {name!r}, whose extrapolation goes back to a mean beyond "
            "its range. Give it extrapolation='constant' or 'linear'."
        )
    if (kind := column.why_unordered) is not None:
        raise ValueError(
            f"monotonic_cst is for numbers and dates, but column {name!r} {kind}. Leave it out, "
            "or give it as plain numbers."
        )


def _knots(column: Column, name: str) -> Array:
    """Return the input values between which the column's features are linear, or raise.

    For a derived column, these are values of its one input.
    """
    if (knots := column.breakpoints()) is None:
        raise ValueError(
            f"monotonic_cst needs family='empirical' and no divisor for column {name!r}. Give "
            "its features those, or use features='auto'."
        )
    return knots


def increase_matrix(plan: Plan, j: int) -> tuple[Array, Array]:
    """Return the outputs of input `j`, and a matrix R of their increases from knot to knot.

    The input's curve is non-decreasing if ``R @ coef[outputs] >= 0``. The outputs include those of
    columns derived from `j` alone. With linear extrapolation, a last row constrains the slope of
    the linear term. The input must not appear in any interaction.
    """
    index, column, firsts = plan.index, plan.columns[j], plan.terms.columns[:, 0]
    if column.is_empty:
        return np.empty(0, np.intp), np.empty((0, 0))
    derived = filter(index.is_derived, np.unique(firsts).tolist())
    own = [j, *(k for k in derived if index.loaded(k) == (j,))]
    for k in own:
        if isinstance(plan.columns[k], LookupColumn):
            raise ValueError(
                f"monotonic_cst names column {plan.names[j]!r}, which is the key of the lookup "
                f"{plan.names[k]!r}. Take that lookup out of the features."
            )
    x = np.unique(np.concatenate([_knots(plan.columns[k], plan.names[k]) for k in own]))
    outputs = np.flatnonzero(np.isin(firsts, own))
    terms, values = plan.terms.take(outputs), np.empty((len(x), len(outputs)))
    plan.with_terms(terms).store(Table((x,) * len(plan.columns), FLOAT64), values)
    rows = np.diff(values, axis=0)
    rows = rows[(np.abs(rows) > _ROUNDING * np.abs(values).max(axis=0)).any(axis=1)]
    if column.extrapolates_linearly:
        rows = np.vstack([rows, terms.kinds == LINEAR])
    return outputs, rows
