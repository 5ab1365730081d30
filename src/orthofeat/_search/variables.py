"""The variable of the columns' polynomials: a smooth CDF, or the value itself.

The smooth CDF suits any column. Where there is little noise, its own slight ripples show, and a
smooth function of the inputs needs far fewer terms in their values.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from orthofeat._search.refit import refit
from orthofeat._search.start import settled
from orthofeat._search.state import State

SMOOTH, VALUE = "smooth", "minmax"  # the two variables, as values of the parameter `mapping`


def _is_even(state: State, j: int) -> bool:
    """Return whether column `j`'s values are nearly linear in their ranks, with no long tail."""
    knots = state.sample.columns[j].basis.quantile_knots()
    assert knots is not None
    fit = np.corrcoef(knots / np.abs(knots).max(), np.arange(len(knots)))[0, 1]
    return bool(fit > state.settings.even_correlation)


def _has_wide_gap(state: State, j: int) -> bool:
    """Return whether column `j` has a stretch without rows, in which a polynomial could swing."""
    halves = state.sample.ranked(j).distinct / 2
    return bool(np.diff(halves).max(initial=0) > state.settings.widest_gap * np.ptp(halves))


def _refitted(state: State, mappings: dict[int, str]) -> State | None:
    """Return the refit of a state with other mappings, or None if they lack polynomials."""
    sample = replace(state.sample, table=state.sample.table.remapped(mappings))
    if sample.polynomial_limits != state.sample.polynomial_limits:
        return None
    hessians = state.hessians
    for j in mappings:
        hessians = hessians.without_column(j)
    smooth = sample.predictor(sample.plan(state.terms), state.coefficients)
    return settled(refit(replace(state, sample=sample, hessians=hessians, smooth=smooth)))


def with_other_variables(state: State) -> Iterator[State]:
    """Yield refits of a state in which no columns, the even ones, or all are in their values.

    The state's own choice is left out, and so is an uneven column with a wide gap.
    """
    sample, specs = state.sample, state.sample.table.specs
    curved = {j for bundle in state.bundles if not bundle.is_plain for j in bundle.columns}
    numbers = [
        j
        for j in sorted(curved)
        if ((column := sample.columns[j]).value_range is not None or column.summed_curves)
        and not column.holds_times
        and column.n_polynomials > 1
    ]
    even = tuple(j for j in numbers if _is_even(state, j))
    most = tuple(j for j in numbers if j in even or not _has_wide_gap(state, j))
    for in_values in dict.fromkeys([(), even, most]):
        wanted = {j: VALUE if j in in_values else SMOOTH for j in numbers}
        changes = {j: mapping for j, mapping in wanted.items() if mapping != specs[j].mapping}
        if changes and (other := _refitted(state, changes)) is not None:
            yield other
