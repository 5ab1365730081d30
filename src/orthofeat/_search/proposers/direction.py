"""The proposer of a direction: the sum of the columns' own curves, expanded like a column.

A curve of that sum acts as a learnt link. It stands for many weak interactions, as where effects
multiply or level off. It is also bounded, whereas a sum of dozens of curves can be far off on a row
that is extreme in several columns.
"""

from dataclasses import replace

import numpy as np

from orthofeat._columns.curves import InputCurve
from orthofeat._kernels import grid_sums
from orthofeat._search.proposers.proposal import Proposal, price
from orthofeat._search.sample import Group, Sample
from orthofeat._search.state import Fit

# A direction sums at least this many columns, and is screened over this many bins.
_FEWEST_COLUMNS = 4
_BINS = 256


def _own_curve(fit: Fit, group: Group) -> InputCurve:
    """Return a column's fitted curve minus its effect at a gap.

    The curve is tabulated by label, or at the column's extremes and the middles of its bins.
    """
    sample, (j,), coef = fit.sample, group.columns, fit.groups[group].coef
    if sample.is_one_hot(j):
        knots, has_gaps = np.empty(0), sample.columns[j].has_gaps
        curve = coef[: len(coef) - has_gaps, 0] - has_gaps * coef[-1, 0]
    else:
        knots, terms = sample.curve_terms(j)
        (count,), cap = group.box, sample.polynomial_limits[j]
        curve = terms[:, :count] @ coef[:count, 0] + terms[:, cap:] @ coef[count:, 0]
    # Rounded values are readable, and do not depend on the rounding errors of the fit.
    values = np.round(curve / fit.unit**0.5, 5)
    return InputCurve(j, knots, values) if len(knots) else InputCurve.of_codes(j, values)


def _nonlinear_gain(fit: Fit, sample: Sample) -> float:
    """Return the nats that polynomials of the sample's last column gain beyond a line in `eta`."""
    j = len(sample.columns) - 1
    coding = sample.ranked(j).bins(_BINS)
    sums = np.zeros((coding.size, 4), np.float32)
    grid_sums((coding.codes,), (coding.size,), fit.residuals[0], sums)
    r, h, squares, counts = sums.astype(np.float64).T + 1e-30
    eta = np.bincount(coding.codes, fit.eta[:, 0], coding.size) / counts
    terms = np.column_stack([np.ones(len(h)), eta, sample.factors(j, coding)])
    axes = np.linalg.qr(terms * np.sqrt(h)[:, None])[0][:, 2:]
    spreads = np.maximum(squares / h @ axes**2, 1)
    return float(np.sum((r / np.sqrt(h) @ axes) ** 2 / spreads - 1)) / 2


def propose_direction(fit: Fit, room: int) -> Proposal | None:
    """Propose the sum of the strongest columns' curves, if the residuals are nonlinear in it."""
    sample, settings = fit.sample, fit.settings
    groups = [
        fit.outermost[j,]
        for j in fit.strongest
        if (sample.columns[j].value_range is not None or sample.columns[j].labels is not None)
        and (j,) in fit.outermost
        and j not in sample.constraints.signs
        and len(sample.ranked(j).distinct) > 1
    ]
    within = ([g for g in groups if g.columns[0] in each] for each in sample.constraints.sets)
    groups = max(within, key=lambda some: sum(fit.groups[g].effective for g in some))
    groups = groups[: settings.interacting_columns]
    effective = sum(fit.groups[group].effective + fit.groups[group].price for group in groups)
    if (
        not fit.loss.has_dispersion
        or not _FEWEST_COLUMNS <= len(groups) <= sample.constraints.most_columns
        or room < settings.first_degree
        or effective > settings.direction_leak * sample.count * (1 - fit.unexplained) ** 2
    ):
        return None
    curves = [_own_curve(fit, group) for group in sorted(groups)]
    sample = sample.with_columns([sample.fit_derived(curves, settings.first_degree)])
    # The curves were fitted to these rows, so their noise alone makes the residuals look nonlinear.
    cost = price(settings, 1) + effective / 2 * fit.unexplained
    gain = _nonlinear_gain(fit, sample) - cost if sample.polynomial_limits[-1] else 0.0
    if gain <= settings.min_gain * fit.total_nats:
        return None
    summed_groups = {group.columns[0]: fit.groups[group] for group in groups}
    variance = max(fitted.variance for fitted in summed_groups.values())
    fit = replace(fit, sample=sample, summed_groups={**summed_groups, **fit.summed_groups})
    group = Group((len(sample.columns) - 1,), (sample.polynomial_limits[-1],), (0,))
    return Proposal(gain, fit.with_group(group, variance, cost))
