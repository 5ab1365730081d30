"""Thresholds at which the target jumps, which polynomials could only blur.

A column's rows are put in bins. With all else held, the marginal likelihood of its smooth curve
is compared with that of a smooth curve and a step, each at its best variances.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis
from orthofeat._columns.derived import DerivedColumn, Score
from orthofeat._columns.numeric import NumberColumn
from orthofeat._core.arrays import Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._features.terms import concatenate_terms
from orthofeat._search.evidence import Evidence
from orthofeat._search.sample import Group, Sample

_UP, _DOWN = np.array([0.0, 1.0]), np.array([1.0, 0.0])


class _Step(NamedTuple):
    gain: float
    score: Score
    variance: float


def steps_in(fit: Evidence) -> dict[int, Score]:
    """By the number of the derived column."""
    columns = fit.sample.table.columns
    used = sorted({j for group in fit.groups for j in group.columns})
    derived = {j: c.scores for j in used if isinstance(c := columns[j], DerivedColumn)}
    return {j: Score(*scores[0]) for j, scores in derived.items() if len(scores) == 1}


def _breaks(sample: Sample, j: int) -> tuple[Array, Array]:
    """A column's sorted values, and the places in them where a greater one begins."""
    values = sample.part.X.column(j)[sample.order(j)].astype(np.float64)
    return values, np.flatnonzero(np.diff(values) > 1e-6 * np.abs(values[1:] - values[0])) + 1


def _binned(values: Array, order: Array, starts: Array) -> Array:
    """Sums over each bin's rows, and last over the gaps."""
    sums = np.add.reduceat(values[order], starts)
    is_gap = np.ones(len(values), bool)
    is_gap[order] = False
    return np.vstack([sums, values[is_gap].sum(axis=0)])


def _best_step(fit: Evidence, group: Group, others: list[Score], sums: Array) -> _Step | None:
    """`sums` holds the rows' residuals, curvatures and squared residuals, side by side."""
    sample, settings, (j,) = fit.sample, fit.settings, group.columns
    order, (values, breaks) = sample.order(j), _breaks(sample, j)
    if len(breaks) < settings.fewest_breaks:
        return None
    if len(breaks) > settings.step_bins:
        levels = np.linspace(0, len(values), settings.step_bins + 1)[1:-1]
        breaks = np.unique(breaks[np.minimum(np.searchsorted(breaks, levels), len(breaks) - 1)])
    starts = np.append(0, breaks)
    middles = (starts + np.append(breaks, len(values))) // 2
    r, h, squares = np.split(_binned(sums, order, starts).T, 3)

    # The curve at a row of each bin, with the indicator of gaps; and what has no penalty.
    smooth = np.zeros((len(starts) + 1, min(settings.step_degree, sample.caps[j]) + 2))
    smooth[:-1, :-2] = sample.basis(j, smooth.shape[1] - 2)[:, order[middles]].T
    column = sample.table.columns[j]
    if column.linear is not None:
        smooth[:-1, -2] = np.interp(values[middles], [column.low, column.high], column.linear)
    smooth[-1, -1] = 1
    earlier = [np.append(np.interp(values[middles], *s[1:]), 0) for s in others]
    free = np.column_stack([np.ones(len(smooth)), *earlier])
    own = fit.groups[group].weights
    count = min(group.box[0], smooth.shape[1] - 2)
    curve = (
        smooth[:, :count] @ own[:count]
        + smooth[:, -2:][:, : len(own) - group.box[0]] @ own[group.box[0] :]
    )
    r = r + h * curve.T

    def at_steps(by_bin: Array) -> Array:
        """Sums over the bins above each break, and then over those below."""
        below = np.cumsum(by_bin[:-1], axis=0)
        return np.concatenate([below[-1] - below[:-1], below[:-1]])

    variances = fit.unit * settings.step_variances[:, None]
    plain, scores, precisions = 0.0, [], []
    for r_k, h_k in zip(r, h, strict=True):
        # Take out what is free, then turn the curve's terms into independent ones.
        inverse = np.linalg.pinv(free.T * h_k @ free, hermitian=True)
        terms = smooth - free @ (inverse @ (free.T * h_k @ smooth))
        r_k = r_k - h_k * (free @ (inverse @ (free.T @ r_k)))
        strengths, axes = np.linalg.eigh(terms.T * h_k @ terms)
        terms, strengths = terms @ axes, np.maximum(strengths, 0)
        pulls, shrunk = r_k @ terms, variances / (1 + variances * strengths)
        plain += (shrunk @ pulls**2 - np.log1p(variances * strengths).sum(axis=1)) / 2
        overlaps, shared = at_steps(terms * h_k[:, None]), at_steps(free * h_k[:, None])
        scores.append(at_steps(r_k) - (shrunk * pulls) @ overlaps.T)
        whole = at_steps(h_k) - (shared @ inverse * shared).sum(axis=1)
        precisions.append(np.maximum(whole - shrunk @ (overlaps**2).T, 1e-9 * h_k.sum() + 1e-200))

    # The residuals near a break, and on its lighter side, say how far to trust the curvatures.
    h_all, squares_all = h.sum(axis=0) + 1e-200, squares.sum(axis=0)
    window = np.ones(min(2 * (len(h_all) // 32) + 2, len(breaks)))
    near = np.convolve(squares_all[:-1], window, "same") / np.convolve(h_all[:-1], window, "same")
    sides = (at_steps(squares_all) / (at_steps(h_all) + 1e-200)).reshape(2, -1).max(axis=0)
    trust = 1 / np.tile(np.maximum(np.maximum(near[1:], sides), 1), 2)
    n_outputs = len(r)
    z = np.maximum(np.sum(np.square(scores) / precisions, axis=0) * trust, n_outputs)
    gains = (z - n_outputs - n_outputs * np.log(z / n_outputs)) / 2
    gains += (plain - np.max(plain))[:, None] * trust
    gains[
        :, np.tile(np.minimum(breaks, len(values) - breaks) < settings.step_rows * len(values), 2)
    ] = 0
    v, k = np.unravel_index(np.round(gains, 3).argmax(), gains.shape)
    is_down, place = divmod(int(k), len(breaks))
    score = Score(j, values[breaks[place] - 1 :][:2].copy(), _DOWN if is_down else _UP)
    share = (breaks[place] if is_down else len(values) - breaks[place]) / len(sample.y)
    height = np.mean([(s[v, k] / p[v, k]) ** 2 for s, p in zip(scores, precisions, strict=True)])
    price = settings.step_price + np.log(min(len(breaks), 50)) + settings.luck_price * fit.luck()
    if fit.loss.can_separate:
        price *= min(settings.separable_steps * fit.unexplained(), 1)
    price += settings.step_share * fit.mean_loss() * sample.count / fit.noise
    return _Step(
        float(gains[v, k] - price), score, min(height * share * (1 - share), fit.unit * 100)
    )


def add_steps(fit: Evidence, columns: list[int]) -> float:
    """Add the best step of each of these columns that has one; return their evidence."""
    sample, present, outermost = fit.sample, list(steps_in(fit).values()), fit.outermost()
    residuals = -fit.slopes() / fit.noise
    sums = np.hstack([residuals, fit.curvature() / fit.noise, residuals**2])
    found = []
    for j in columns:
        if isinstance(sample.table.columns[j], NumberColumn) and (j,) in outermost:
            others = [score for score in present if score.source == j]
            step = _best_step(fit, outermost[j,], others, sums)
            if step is not None and step.gain > 0:
                found.append(step)
    found = sorted(found, key=lambda step: -step.gain)[: fit.settings.steps_at_once]
    for _, score, variance in found:
        fit.add(Group((sample.derive([score], 1),), (1,), (0,)), variance, fit.settings.step_price)
    return sum(step.gain for step in found)


def _effect_of(fit: Evidence, j: int, score: Score) -> Array:
    """For each row, its eta if it were beyond the step less its eta if it were not."""
    sample, column = fit.sample, fit.sample.table.columns[j]
    assert isinstance(column.basis, EmpiricalBasis)
    groups = [group for group in fit.groups if j in group.columns]
    columns = list(sample.table.columns)
    rise = np.diff(column.basis.table, axis=0).repeat(2, axis=0)
    columns[j] = replace(column, basis=replace(column.basis, table=rise))
    plan = sample.plan(concatenate_terms(list(map(sample.terms, groups))), columns)
    return FeatureMatrix(plan, sample.part.X).dot(
        np.vstack([fit.groups[g].weights for g in groups])
    )


def move_steps(fit: Evidence) -> bool:
    """Move each step to the threshold with the least loss, at the present weights."""
    sample, moved = fit.sample, False
    for j, score in steps_in(fit).items():
        order, (values, breaks) = sample.order(score.source), _breaks(sample, score.source)
        is_above = np.nan_to_num(sample.part.X.column(score.source), nan=-np.inf) > score.knots[0]
        rise = _effect_of(fit, j, score) * np.diff(score.values)
        below = fit.eta - rise * is_above[:, None]
        costs = np.cumsum((fit.losses(below) - fit.losses(below + rise))[order])[breaks - 1]
        now = np.searchsorted(values[breaks], score.knots[1])
        best = int(np.round(costs - costs[now], 3).argmin())
        if costs[now] - costs[best] > fit.settings.moving_gain:
            sample.rederive(j, [score._replace(knots=values[breaks[best] - 1 :][:2].copy())])
            fit.hessians.forget(j)
            moved = True
    return moved
