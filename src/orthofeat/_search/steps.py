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
from orthofeat._search.sample import Group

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


def _breaks(values: Array) -> Array:
    """The places in sorted values where a greater one begins, which float32 would show."""
    return np.flatnonzero(np.diff(values) > 1e-6 * (values[1:] - values[:1])) + 1


def _at_steps(by_bin: Array) -> Array:
    """Sums over the bins above each break, and then over those below. The last bin holds gaps."""
    below = np.cumsum(by_bin[:-1], axis=0)
    return np.concatenate([below[-1] - below[:-1], below[:-1]])


class _Bins:
    """A column's rows in bins, with its terms at the middle row of each."""

    def __init__(self, fit: Evidence, group: Group, values: Array, others: list[Score]) -> None:
        sample, settings, (j,) = fit.sample, fit.settings, group.columns
        self._order, breaks, column = sample.order(j), _breaks(values), sample.table.columns[j]
        assert isinstance(column, NumberColumn)
        assert column.linear is not None
        if len(breaks) > settings.step_bins:
            levels = np.linspace(0, len(values), settings.step_bins + 1)[1:-1]
            breaks = np.unique(breaks[np.minimum(np.searchsorted(breaks, levels), len(breaks) - 1)])
        self.breaks = breaks
        middles = (np.append(0, breaks) + np.append(breaks, len(values))) // 2
        degree = min(settings.step_degree, sample.caps[j])
        # Its polynomials, linear term and indicator of gaps.
        self.smooth = np.zeros((len(middles) + 1, degree + 2))
        self.smooth[:-1, :-2] = sample.basis(j, degree)[:, self._order[middles]].T
        self.smooth[:-1, -2] = np.interp(values[middles], [column.low, column.high], column.linear)
        self.smooth[-1, -1] = 1
        # What has no penalty: the intercept, and its earlier steps.
        earlier = [np.append(np.interp(values[middles], s.knots, s.values), 0) for s in others]
        self.free = np.column_stack([np.ones(len(self.smooth)), *earlier])
        polynomials, rest = np.split(fit.groups[group].weights, group.box)
        count = min(len(polynomials), degree)
        self.curve = self.smooth[:, :count] @ polynomials[:count]
        self.curve += self.smooth[:, degree : degree + len(rest)] @ rest

    def sums(self, by_row: Array) -> Array:
        sums = np.add.reduceat(by_row[self._order], np.append(0, self.breaks))
        is_gap = np.ones(len(by_row), bool)
        is_gap[self._order] = False
        return np.vstack([sums, by_row[is_gap].sum(axis=0)])


class _Scan(NamedTuple):
    """Of one output, with a row for each variance of the curve."""

    plain: Array  # the evidence for the curve alone
    scores: Array  # of each step, beyond what the curve explains
    precisions: Array


def _scan(bins: _Bins, r: Array, h: Array, variances: Array) -> _Scan:
    """`r` and `h` are the bins' residuals without the curve, and their curvatures."""
    free = bins.free
    # Take out what is free, then turn the curve's terms into independent ones.
    inverse = np.linalg.pinv(free.T * h @ free, 1e-10, hermitian=True)
    terms = bins.smooth - free @ (inverse @ (free.T * h @ bins.smooth))
    r = r - h * (free @ (inverse @ (free.T @ r)))
    strengths, axes = np.linalg.eigh(terms.T * h @ terms)
    terms, ratios = terms @ axes, variances[:, None] * np.maximum(strengths, 0)
    pulls, shrunk = r @ terms, variances[:, None] / (1 + ratios)
    overlaps, shared = _at_steps(terms * h[:, None]), _at_steps(free * h[:, None])
    whole = _at_steps(h) - (shared @ inverse * shared).sum(axis=1)
    return _Scan(
        (shrunk @ pulls**2 - np.log1p(ratios).sum(axis=1)) / 2,
        _at_steps(r) - (shrunk * pulls) @ overlaps.T,
        np.maximum(whole - shrunk @ (overlaps**2).T, 1e-9 * h.sum() + 1e-200),
    )


def _trust(h: Array, squares: Array) -> Array:
    """For each step, the curvatures over the squared residuals: nearby, or on either side."""
    h = h + 1e-200
    window = np.ones(2 * (len(h) // 32) + 2)
    near = np.convolve(squares[:-1], window, "same") / np.convolve(h[:-1], window, "same")
    sides = (_at_steps(squares) / (_at_steps(h) + 1e-200)).reshape(2, -1).max(axis=0)
    return np.tile(1 / np.maximum(np.maximum(near[1:], sides), 1), 2)


def _price(fit: Evidence, n_breaks: int) -> float:
    settings = fit.settings
    price = settings.step_price + np.log(min(n_breaks, settings.distinct_breaks))
    price += settings.luck_price * fit.luck()
    if fit.loss.can_separate:  # a quadratic understates the gains of separating classes
        price *= min(settings.separable_steps * fit.unexplained(), 1)
    return float(price + settings.step_share * fit.mean_loss() * fit.sample.count / fit.noise)


def _best_step(fit: Evidence, group: Group, others: list[Score], by_row: Array) -> _Step | None:
    """`by_row` holds the residuals, curvatures and squared residuals, side by side."""
    settings, (j,) = fit.settings, group.columns
    values = fit.sample.sorted_values(j)
    if len(_breaks(values)) < settings.fewest_breaks:
        return None
    bins = _Bins(fit, group, values, others)
    if len(bins.breaks) < settings.fewest_breaks:
        return None
    r, h, squares = np.split(bins.sums(by_row).T, 3)
    variances = settings.variances_to_try()
    scans = [
        _scan(bins, *pair, variances)
        for pair in zip(r + h * bins.curve.T / fit.unit**0.5, h, strict=True)
    ]
    plain, scores, precisions = map(np.array, zip(*scans, strict=True))

    n_outputs, trust = len(r), _trust(h.sum(axis=0), squares.sum(axis=0))
    z = np.maximum((scores**2 / precisions).sum(axis=0) * trust, n_outputs)
    gains = (z - n_outputs - n_outputs * np.log(z / n_outputs)) / 2
    gains += (plain.sum(axis=0) - plain.sum(axis=0).max())[:, None] * trust
    v, k = np.unravel_index(np.round(gains, 3).argmax(), gains.shape)
    is_down, place = divmod(int(k), len(bins.breaks))
    row = bins.breaks[place]
    share = (row if is_down else len(values) - row) / len(by_row)
    variance = np.mean(np.square(scores[:, v, k] / precisions[:, v, k])) * share * (1 - share)
    return _Step(
        float(gains[v, k]) - _price(fit, len(bins.breaks)),
        Score(j, values[row - 1 : row + 1].copy(), _DOWN if is_down else _UP),
        min(variance, settings.most_variance) * fit.unit,
    )


def add_steps(fit: Evidence, columns: list[int]) -> bool:
    """Add the best step of each of these columns that has one worth its price."""
    sample, present, outermost = fit.sample, list(steps_in(fit).values()), fit.outermost()
    # In units where the noise is 1 and `unit` is 1.
    residuals = -fit.slopes() * (fit.unit**0.5 / fit.noise)
    by_row = np.hstack([residuals, fit.curvature() * (fit.unit / fit.noise), residuals**2])
    found = []
    for j in columns:
        if isinstance(sample.table.columns[j], NumberColumn) and (j,) in outermost:
            others = [score for score in present if score.source == j]
            step = _best_step(fit, outermost[j,], others, by_row)
            if step is not None and step.gain > 0:
                found.append(step)
    found.sort(key=lambda step: -round(step.gain, 2))
    for _, score, variance in found[: fit.settings.steps_at_once]:
        fit.add(Group((sample.derive([score], 1),), (1,), (0,)), variance, fit.settings.step_price)
    return bool(found)


def _effect_of(fit: Evidence, j: int, score: Score) -> Array:
    """For each row, its eta if it were beyond the step less its eta if it were not."""
    sample, column = fit.sample, fit.sample.table.columns[j]
    assert isinstance(column.basis, EmpiricalBasis)
    # With this table its polynomial is the same in all rows: its rise across the step.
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
        order, values = sample.order(score.source), sample.sorted_values(score.source)
        breaks = _breaks(values)
        is_above = sample.part.X.column(score.source).astype(np.float64) > score.knots[0]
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
