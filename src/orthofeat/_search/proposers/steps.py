"""A proposer of thresholds at which the target jumps, which polynomials could only blur.

A column's rows are put in bins. With all else held, the marginal likelihood of its smooth curve
is compared with that of a smooth curve and a step, each at its best variances.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._columns.curves import InputCurve
from orthofeat._core.arrays import Array
from orthofeat._core.threads import parallel_map
from orthofeat._kernels import grid_sums
from orthofeat._search.priors import MOST_VARIANCE
from orthofeat._search.proposers.proposal import TRIAL_VARIANCES, Proposal, price, rounded
from orthofeat._search.sample import Group
from orthofeat._search.state import Fit
from orthofeat._search.thresholds import step_at, steps_in

_BINS, _FEWEST_BINS = 256, 5


class _Step(NamedTuple):
    gain: float
    score: InputCurve
    variance: float


def _at_steps(by_bin: Array) -> Array:
    """Sums over the bins above each edge, and then over those below. The first bin holds gaps."""
    below = np.cumsum(by_bin[1:], axis=0)
    return np.concatenate([below[-1] - below[:-1], below[:-1]])


class _Scan(NamedTuple):
    """Of one output, with a row for each variance of the curve."""

    plain: Array  # the evidence for the curve alone
    scores: Array  # of each step, beyond what the curve explains
    precisions: Array


def _scan(smooth: Array, free: Array, r: Array, h: Array) -> _Scan:
    """`r` and `h` are the bins' residuals without the curve, and their curvatures.

    `smooth` holds the curve's terms in each bin, and `free` those that have no penalty.
    """
    # Take out what is free, then turn the curve's terms into independent ones.
    inverse = np.linalg.pinv(free.T * h @ free, 1e-10, hermitian=True)
    terms = smooth - free @ (inverse @ (free.T * h @ smooth))
    r = r - h * (free @ (inverse @ (free.T @ r)))
    strengths, axes = np.linalg.eigh(terms.T * h @ terms)
    terms, ratios = terms @ axes, TRIAL_VARIANCES[:, None] * np.maximum(strengths, 0)
    pulls, shrunk = r @ terms, TRIAL_VARIANCES[:, None] / (1 + ratios)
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
    near = np.convolve(squares[1:], window, "same") / np.convolve(h[1:], window, "same")
    sides = (_at_steps(squares) / (_at_steps(h) + 1e-200)).reshape(2, -1).max(axis=0)
    return np.tile(1 / np.maximum(np.maximum(near[1:], sides), 1), 2)


def _best_step(fit: Fit, j: int) -> _Step:
    sample, group, ranked = fit.sample, fit.outermost[j,], fit.sample.ranked(j)
    coding = ranked.bins(_BINS)
    sums = np.zeros((fit.loss.n_outputs, coding.size, 4), np.float32)
    for residuals, of_output in zip(fit.residuals, sums, strict=True):
        grid_sums((coding.codes,), (coding.size,), residuals, of_output)
    r, h, squares, _ = sums.astype(np.float64).transpose(2, 0, 1)

    # The curve's terms are all its possible polynomials, and then any others of its group.
    smooth, (count,), weights = sample.own_terms(j, coding), group.box, fit.groups[group].weights
    curve = smooth[:, :count] @ weights[:count] + smooth[:, sample.caps[j] :] @ weights[count:]
    values = sample.part.X[coding.middles].column(j).astype(np.float64)
    earlier = (s for s in steps_in(fit).values() if s.source == j)
    free = np.column_stack(
        [
            np.ones(len(values)),
            *(np.nan_to_num(np.interp(values, s.knots, s.values)) for s in earlier),
        ]
    )
    scans = [
        _scan(smooth, free, *pair) for pair in zip(r + h * curve.T / fit.unit**0.5, h, strict=True)
    ]
    plain, scores, precisions = map(np.array, zip(*scans, strict=True))

    n_outputs, trust = len(r), _trust(h.sum(axis=0), squares.sum(axis=0))
    z = np.maximum((scores**2 / precisions).sum(axis=0) * trust, n_outputs)
    gains = (z - n_outputs - n_outputs * np.log(z / n_outputs)) / 2
    gains += (plain.sum(axis=0) - plain.sum(axis=0).max())[:, None] * trust
    v, k = np.unravel_index(np.round(gains, 3).argmax(), gains.shape)
    is_down, edge = divmod(int(k), len(coding.axis.edges))
    share = _at_steps(sums[0, :, 3])[k] / len(fit.y)
    variance = np.mean(np.square(scores[:, v, k] / precisions[:, v, k])) * share * (1 - share)
    place = int(np.searchsorted(ranked.distinct, coding.axis.edges[edge]))
    score = step_at(j, ranked.distinct, place, bool(is_down))
    return _Step(float(gains[v, k]), score, min(variance, MOST_VARIANCE) * fit.unit)


def propose_steps(fit: Fit, room: int) -> Proposal | None:
    """The best step of each strong column that has one worth its price."""
    sample, settings = fit.sample, fit.settings
    columns = [
        j
        for j in fit.strongest[: settings.interacting_columns]
        if sample.columns[j].value_range is not None
        and (j,) in fit.outermost
        and len(sample.ranked(j).distinct) >= _FEWEST_BINS
    ]
    found = parallel_map(lambda j: _best_step(fit, j), columns, len(columns) * fit.residuals.size)
    found.sort(key=lambda step: -rounded(step.gain))
    total, least = 0.0, settings.min_gain * fit.total_nats
    for rank, step in enumerate(found[: min(room, settings.beam_width)], 1):
        # Neighbouring thresholds are much alike, so a column counts as a few dozen candidates.
        count = min(len(sample.ranked(step.score.source).distinct), _BINS // 8)
        cost = price(settings, count * len(columns), rank)
        # A quadratic understates the gains of separating classes.
        cost *= min(2 * fit.unexplained, 1) if fit.loss.can_separate else 1
        if step.gain > cost + least:
            sample = sample.with_columns([sample.fit_derived([step.score], 1)])
            group = Group((len(sample.columns) - 1,), (1,), (0,))
            fit = replace(fit, sample=sample).with_group(group, step.variance, cost)
            total += step.gain - cost
    # The gain is beyond all that higher degrees could give, so a step goes first.
    return Proposal(total, fit, priority=1e6) if total else None
