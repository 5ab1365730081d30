"""A link that is learnt: the sum of the columns' own curves, expanded like a column.

One curve of that sum stands for many weak interactions, as where effects multiply or level off.
It is also bounded, while a sum of dozens of curves runs wild on a row that is extreme in several.
The sum was fitted to the same rows, so it is only tried where that is little of its signal.
"""

import numpy as np

from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.derived import Score
from orthofeat._columns.numeric import NumberColumn
from orthofeat._core.arrays import Array
from orthofeat._data.table import Table
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._search.evidence import Evidence
from orthofeat._search.sample import Group, Sample


def _knots(sample: Sample, j: int) -> Array:
    if j in sample.common:
        return np.arange(float(len(sample.common[j])))
    values = sample.sorted_values(j)
    distinct, count = np.unique(values), sample.settings.direction_knots
    if len(distinct) <= count:
        return distinct
    return np.unique(values[np.linspace(0, len(values) - 1, count).astype(int)])


def _own_curve(fit: Evidence, group: Group) -> Score:
    sample, (j,) = fit.sample, group.columns
    knots = _knots(sample, j)
    x = np.append(knots, np.nan)
    table = Table((x,) * sample.n_columns, x.dtype)
    curve = FeatureMatrix(sample.plan(sample.terms(group)), table).dot(fit.groups[group].weights)
    # Few digits are readable, and the same whatever the rounding errors of the fit.
    values = np.round((curve[:-1, 0] - curve[-1, 0]) / fit.unit**0.5, 5)
    return Score.of_codes(j, values) if j in sample.common else Score(j, knots, values)


def _bend(fit: Evidence, j: int, degree: int) -> float:
    """What curves of column `j` would gain beyond a straight line, in nats."""
    sample, root = fit.sample, np.sqrt(fit.curvature()[:, 0] + 1e-300)
    straight = [np.ones(len(root)), fit.eta[:, 0]]
    axes = np.linalg.qr((np.vstack([*straight, sample.basis(j, degree)]) * root).T)[0][:, 2:]
    residuals = fit.slopes()[:, 0] / root
    spreads = np.maximum(np.square(residuals) @ axes**2, fit.noise)
    return float(np.sum((residuals @ axes) ** 2 / spreads)) / 2


def add_direction(fit: Evidence, columns: list[int]) -> bool:
    """Add that of these columns, if the residuals bend along it or very many share in it."""
    sample, settings, outermost = fit.sample, fit.settings, fit.outermost()
    groups = [
        outermost[j,]
        for j in columns
        if isinstance(sample.table.columns[j], NumberColumn | CategoryColumn)
        and (j,) in outermost
        and len(_knots(sample, j)) > 1
        and j not in sample.constraints.signs
    ]
    within = ([g for g in groups if g.columns[0] in each] for each in sample.constraints.sets)
    groups = max(within, key=lambda some: sum(fit.groups[g].effective for g in some))
    groups = groups[: settings.direction_columns[1]]
    effective = np.array([fit.groups[group].effective for group in groups])
    if (
        not fit.loss.has_dispersion
        or not settings.direction_columns[0] <= len(groups) <= sample.constraints.most_columns
        or effective.sum() > settings.direction_leak * sample.count * (1 - fit.unexplained()) ** 2
    ):
        return False
    j = sample.derive(
        [_own_curve(fit, group) for group in sorted(groups)], settings.direction_degree
    )
    n_sharing = np.count_nonzero(effective > settings.sharing_weights)
    is_diffuse = (
        n_sharing >= settings.diffuse_columns and fit.unexplained() < settings.diffuse_unexplained
    )
    price = settings.direction_price + settings.direction_share * sample.count / 2
    if not sample.caps[j] or (_bend(fit, j, sample.caps[j]) < price and not is_diffuse):
        return False
    largest = max(fit.groups[group].variance for group in groups)
    fit.lent = {group.columns[0]: fit.groups[group].variance for group in groups} | fit.lent
    if is_diffuse:  # it takes over their work
        for group in groups:
            fitted = fit.groups[group]
            fit.groups[group] = fitted._replace(variance=fitted.variance * settings.handover)
        fit.sunk_price += effective.sum() * (1 - settings.handover) / 2
    fit.add(Group((j,), (sample.caps[j],), (0,)), largest)
    return True
