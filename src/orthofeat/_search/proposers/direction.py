"""The proposer of a direction: the sum of the columns' own curves, expanded like a column.

A curve of that sum acts as a learnt link. It stands for many weak interactions, as where effects
multiply or level off. It is also bounded, whereas a sum of dozens of curves can be far off on a row
that is extreme in several columns.
"""

from dataclasses import replace

import numpy as np

from orthofeat._columns.curves import InputCurve
from orthofeat._core.arrays import EPSILON
from orthofeat._kernels import grid_sums
from orthofeat._search.proposers.proposal import Proposal, price
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.settings import DIGITS
from orthofeat._search.state import N_SUMS, State


def _own_curve(state: State, j: int) -> InputCurve:
    """Return column `j`'s fitted curve minus its effect at a gap.

    The curve is tabulated by label, or at the column's extremes and the middles of its bins.
    """
    sample = state.sample
    if sample.is_one_hot(j):
        knots, has_gaps, coef = (
            np.empty(0),
            sample.columns[j].has_gaps,
            state.bundles[Bundle.plain(j)].coef,
        )
        curve = coef[: len(coef) - has_gaps, 0] - has_gaps * coef[-1, 0]
    else:
        knots, terms = sample.curve_terms(j)
        curve = terms @ state.own_coefficients(j)[:, 0]
    # Rounded values are readable, and do not depend on the rounding errors of the fit.
    values = np.round(curve / state.unit**0.5, 2 * DIGITS)
    return InputCurve(j, knots, values) if len(knots) else InputCurve.of_codes(j, values)


def _nonlinear_gain(state: State, sample: Sample) -> float:
    """Return the nats that polynomials of the sample's last column gain beyond a line in `eta`."""
    j = len(sample.columns) - 1
    coding = sample.ranked(j).bins(state.settings.fine_bins)
    sums = np.zeros((coding.size, N_SUMS), np.float32)
    grid_sums((coding.codes,), (coding.size,), state.residuals[0], sums)
    r, h, squares, counts = sums.astype(np.float64).T + EPSILON**2
    own_eta = (state.eta - sample.part.with_offset(np.zeros(1)))[:, 0]
    eta = np.bincount(coding.codes, own_eta, coding.size) / counts
    terms = np.column_stack([np.ones(len(h)), eta, sample.factors(j, coding)])
    axes = np.linalg.qr(terms * np.sqrt(h)[:, None])[0][:, 2:]
    spreads = np.maximum(squares / h @ axes**2, 1)
    return float(np.sum((r / np.sqrt(h) @ axes) ** 2 / spreads - 1)) / 2


def propose_direction(state: State, room: int) -> Proposal | None:
    """Propose the sum of the strongest columns' curves, if the residuals are nonlinear in it."""
    sample, settings = state.sample, state.settings
    columns = [
        j
        for j in state.strongest
        if (sample.columns[j].value_range is not None or sample.columns[j].labels is not None)
        and state.own_bundles(j)
        and j not in sample.constraints.signs
        and len(sample.ranked(j).distinct) > 1
    ]
    within = ([j for j in columns if j in each] for each in sample.constraints.sets)
    columns = max(within, key=lambda some: state.strengths[some].sum())[
        : settings.interacting_columns
    ]
    summed = {bundle: state.bundles[bundle] for j in columns for bundle in state.own_bundles(j)}
    effective = sum(fitted.effective + fitted.price for fitted in summed.values())
    if (
        not state.loss.has_dispersion
        or not settings.direction_columns <= len(columns) <= sample.constraints.most_columns
        or room < settings.first_degree
        or effective > settings.direction_leak * sample.count * (1 - state.unexplained) ** 2
    ):
        return None
    curves = [_own_curve(state, j) for j in sorted(columns)]
    sample = sample.with_columns([sample.fit_derived(curves, settings.first_degree)])
    # The curves were fitted to these rows, so their noise alone makes the residuals look nonlinear.
    cost = price(settings, 1) + effective / 2 * state.unexplained
    gain = _nonlinear_gain(state, sample) - cost if sample.polynomial_limits[-1] else 0.0
    if gain <= settings.min_gain * state.total_nats:
        return None
    variance = max(fitted.variance for fitted in summed.values())
    # A column keeps the fit from the first time that it was copied.
    earlier = dict(state.summed_bundles)
    summed = {b: f for b, f in summed.items() if all(b.columns != e.columns for e in earlier)}
    state = replace(state, sample=sample, summed_bundles=summed | earlier)
    bundle = Bundle((len(sample.columns) - 1,), (sample.polynomial_limits[-1],), (0,))
    return Proposal(gain, state.with_bundle(bundle, variance, cost))
