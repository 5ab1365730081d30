"""The proposer of steps: thresholds at which the target jumps, which polynomials only blur.

A column's rows are put in bins. With the rest of the model fixed, the marginal likelihood of the
column's smooth curve is compared with that of a smooth curve plus a step, each at its best prior
variances.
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

# Thresholds are tried at the edges of up to `_BINS` bins; more bins place them more finely, and
# take longer. A column with fewer than `_FEWEST_BINS` distinct values gets no step.
_BINS, _FEWEST_BINS = 256, 5


class _Step(NamedTuple):
    """A candidate step, with its gain in nats and its prior variance."""

    gain: float
    jump: InputCurve
    variance: float


def _sums_by_step(by_bin: Array) -> Array:
    """Return the sums over the bins above each edge, followed by the sums over the bins below it.

    The first bin holds the gaps, and is in neither sum.
    """
    below = np.cumsum(by_bin[1:], axis=0)
    return np.concatenate([below[-1] - below[:-1], below[:-1]])


class _Scan(NamedTuple):
    """The statistics of all steps for one output of the loss, by trial variance of the curve."""

    curve_gain: Array  # the gain in log marginal likelihood from the curve alone
    scores: Array  # each step's score, beyond what the curve explains
    precisions: Array  # each step's precision, beyond what the curve explains


def _scan(smooth: Array, free: Array, r: Array, h: Array) -> _Scan:
    """Score every step of one column against its smooth curve, for one output of the loss.

    `r` and `h` are the bins' residuals without the curve, and their curvatures. `smooth` holds the
    curve's terms in each bin, and `free` holds the terms that have no penalty.
    """
    # Project out the unpenalised terms, and then rotate the curve's terms to be orthogonal.
    inverse = np.linalg.pinv(free.T * h @ free, 1e-10, hermitian=True)
    terms = smooth - free @ (inverse @ (free.T * h @ smooth))
    r = r - h * (free @ (inverse @ (free.T @ r)))
    eigenvalues, eigenvectors = np.linalg.eigh(terms.T * h @ terms)
    terms, ratios = terms @ eigenvectors, TRIAL_VARIANCES[:, None] * np.maximum(eigenvalues, 0)
    scores, shrunk = r @ terms, TRIAL_VARIANCES[:, None] / (1 + ratios)
    overlaps, shared = _sums_by_step(terms * h[:, None]), _sums_by_step(free * h[:, None])
    whole = _sums_by_step(h) - (shared @ inverse * shared).sum(axis=1)
    return _Scan(
        (shrunk @ scores**2 - np.log1p(ratios).sum(axis=1)) / 2,
        _sums_by_step(r) - (shrunk * scores) @ overlaps.T,
        np.maximum(whole - shrunk @ (overlaps**2).T, 1e-9 * h.sum() + 1e-200),
    )


def _noise_discount(h: Array, squares: Array) -> Array:
    """Return a factor of at most 1 on each step's squared z-score, for locally high noise.

    The factor is the summed curvature divided by the summed squared residuals. It is the lowest of
    that ratio near the step, above it and below it.
    """
    h = h + 1e-200
    window = np.ones(2 * (len(h) // 32) + 2)
    near = np.convolve(squares[1:], window, "same") / np.convolve(h[1:], window, "same")
    sides = (_sums_by_step(squares) / (_sums_by_step(h) + 1e-200)).reshape(2, -1).max(axis=0)
    return np.tile(1 / np.maximum(np.maximum(near[1:], sides), 1), 2)


def _best_step(fit: Fit, j: int) -> _Step:
    """Return the step of column `j` that gains most beyond its smooth curve and earlier steps."""
    sample, group, ranked = fit.sample, fit.outermost[j,], fit.sample.ranked(j)
    coding = ranked.bins(_BINS)
    sums = np.zeros((fit.loss.n_outputs, coding.size, 4), np.float32)
    for residuals, of_output in zip(fit.residuals, sums, strict=True):
        grid_sums((coding.codes,), (coding.size,), residuals, of_output)
    r, h, squares, _ = sums.astype(np.float64).transpose(2, 0, 1)

    # The curve's terms are all polynomials that the column may use, and then its other own terms.
    smooth, (count,), coef = sample.own_terms(j, coding), group.box, fit.groups[group].coef
    curve = (
        smooth[:, :count] @ coef[:count] + smooth[:, sample.polynomial_limits[j] :] @ coef[count:]
    )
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
    curve_gain, scores, precisions = map(np.array, zip(*scans, strict=True))

    n_outputs, discount = len(r), _noise_discount(h.sum(axis=0), squares.sum(axis=0))
    z = np.maximum((scores**2 / precisions).sum(axis=0) * discount, n_outputs)
    gains = (z - n_outputs - n_outputs * np.log(z / n_outputs)) / 2
    gains += (curve_gain.sum(axis=0) - curve_gain.sum(axis=0).max())[:, None] * discount
    v, k = np.unravel_index(np.round(gains, 3).argmax(), gains.shape)
    is_down, edge = divmod(int(k), len(coding.axis.edges))
    fraction = _sums_by_step(sums[0, :, 3])[k] / len(fit.y)
    variance = np.mean(np.square(scores[:, v, k] / precisions[:, v, k])) * fraction * (1 - fraction)
    place = int(np.searchsorted(ranked.distinct, coding.axis.edges[edge]))
    jump = step_at(j, ranked.distinct, place, bool(is_down))
    return _Step(float(gains[v, k]), jump, min(variance, MOST_VARIANCE) * fit.unit)


def propose_steps(fit: Fit, room: int) -> Proposal | None:
    """Propose the best step of each strong column, where its gain exceeds its price."""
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
        count = min(len(sample.ranked(step.jump.source).distinct), _BINS // 8)
        cost = price(settings, count * len(columns), rank)
        # A quadratic approximation understates the gain from separating classes.
        cost *= min(2 * fit.unexplained, 1) if fit.loss.can_separate else 1
        if step.gain > cost + least:
            sample = sample.with_columns([sample.fit_derived([step.jump], 1)])
            group = Group((len(sample.columns) - 1,), (1,), (0,))
            fit = replace(fit, sample=sample).with_group(group, step.variance, cost)
            total += step.gain - cost
    # A step's gain is beyond all that higher degrees could give, so steps get the top priority.
    return Proposal(total, fit, priority=1e6) if total else None
