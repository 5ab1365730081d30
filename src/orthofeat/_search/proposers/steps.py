"""The proposer of steps: thresholds at which the target jumps, which polynomials only blur.

A column's rows are put in bins. With the rest of the model fixed, the marginal likelihood of the
column's smooth curve is compared with that of a smooth curve plus a step, each at its best prior
variances.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from orthofeat._columns.curves import InputCurve
from orthofeat._core.arrays import EPSILON, TINY, Array
from orthofeat._core.threads import parallel_map
from orthofeat._kernels import grid_sums
from orthofeat._search.proposers.proposal import Proposal, price, rounded
from orthofeat._search.sample import Bundle
from orthofeat._search.settings import DIGITS, TRIAL_VARIANCES
from orthofeat._search.state import N_SUMS, State
from orthofeat._search.thresholds import step_at, steps_in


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
    inverse = np.linalg.pinv(free.T * h @ free, EPSILON**0.5, hermitian=True)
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
        np.maximum(whole - shrunk @ (overlaps**2).T, EPSILON**0.5 * h.sum() + TINY),
    )


def _noise_discount(h: Array, squares: Array, width: int) -> Array:
    """Return a factor of at most 1 on each step's squared z-score, for locally high noise.

    The factor is the summed curvature divided by the summed squared residuals. It is the lowest of
    that ratio within `width` bins of the step, above it and below it.
    """
    h = h + EPSILON
    window = np.ones(2 * width + 2)
    near = np.convolve(squares[1:], window, "same") / np.convolve(h[1:], window, "same")
    sides = (_sums_by_step(squares) / (_sums_by_step(h) + EPSILON)).reshape(2, -1).max(axis=0)
    return np.tile(1 / np.maximum(np.maximum(near[1:], sides), 1), 2)


def _best_step(state: State, has_rival: bool, j: int) -> _Step:
    """Return the step of column `j` that gains most beyond its earlier steps.

    If `has_rival` is true, the gain is also beyond the best that a smooth curve could do.
    """
    sample, ranked = state.sample, state.sample.ranked(j)
    coding = ranked.bins(state.settings.fine_bins)
    sums = np.zeros((state.loss.n_outputs, coding.size, N_SUMS), np.float32)
    for residuals, of_output in zip(state.residuals, sums, strict=True):
        grid_sums((coding.codes,), (coding.size,), residuals, of_output)
    r, h, squares, _ = sums.astype(np.float64).transpose(2, 0, 1)

    # The curve's terms are all polynomials that the column may use, and then its other own terms.
    own = slice(None if has_rival else 0)
    smooth = sample.own_terms(j, coding)[:, own]
    curve = smooth @ state.own_coefficients(j)[own]
    values = sample.part.X[coding.middles].column(j).astype(np.float64)
    earlier = (s for s in steps_in(state).values() if s.source == j)
    free = np.column_stack(
        [
            np.ones(len(values)),
            *(np.nan_to_num(np.interp(values, s.knots, s.values)) for s in earlier),
        ]
    )
    scans = [
        _scan(smooth, free, *pair)
        for pair in zip(r + h * curve.T / state.unit**0.5, h, strict=True)
    ]
    curve_gain, scores, precisions = map(np.array, zip(*scans, strict=True))

    n_outputs, discount = (
        len(r),
        _noise_discount(
            h.sum(axis=0), squares.sum(axis=0), coding.size // state.settings.step_bins
        ),
    )
    z = np.maximum((scores**2 / precisions).sum(axis=0) * discount, n_outputs)
    gains = (z - n_outputs - n_outputs * np.log(z / n_outputs)) / 2
    gains += (curve_gain.sum(axis=0) - curve_gain.sum(axis=0).max())[:, None] * discount
    if sample.part.groups is None:  # folds are too coarse to remove the noise that groups share
        gains /= max(state.bundles[bundle].design_effect for bundle in state.own_bundles(j))
    v, k = np.unravel_index(np.round(gains, DIGITS).argmax(), gains.shape)
    is_down, edge = divmod(int(k), len(coding.axis.edges))
    fraction = _sums_by_step(sums[0, :, -1])[k] / len(state.sample)
    variance = np.mean(np.square(scores[:, v, k] / precisions[:, v, k])) * fraction * (1 - fraction)
    place = int(np.searchsorted(ranked.distinct, coding.axis.edges[edge]))
    jump = step_at(j, ranked.distinct, place, bool(is_down))
    return _Step(
        float(gains[v, k]), jump, min(variance, state.settings.variance_range[1]) * state.unit
    )


def _propose(state: State, room: int, has_rival: bool) -> Proposal | None:
    """Propose the best step of each strong column, where its gain exceeds its price."""
    sample, settings = state.sample, state.settings
    columns = [
        j
        for j in state.strongest[: settings.interacting_columns]
        if sample.columns[j].value_range is not None
        and state.own_bundles(j)
        and len(sample.ranked(j).distinct) >= settings.step_values
    ]
    found = parallel_map(
        partial(_best_step, state, has_rival), columns, len(columns) * state.residuals.size
    )
    found.sort(key=lambda step: -rounded(step.gain))
    total, least = 0.0, settings.min_gain * state.total_nats
    for rank, step in enumerate(found[: min(room, settings.beam_width)], 1):
        # Neighbouring thresholds are much alike, so a column counts as a few dozen candidates.
        count = min(len(sample.ranked(step.jump.source).distinct), settings.step_bins)
        cost = price(settings, count * len(columns), rank)
        # A quadratic approximation understates the gain from separating classes.
        cost *= min(2 * state.unexplained, 1) if state.loss.can_separate else 1
        if step.gain > cost + least:
            sample = sample.with_columns([sample.fit_derived([step.jump], 1)])
            bundle = Bundle((len(sample.columns) - 1,), (1,), (0,))
            state = replace(state, sample=sample).with_bundle(bundle, step.variance, cost)
            total += step.gain - cost
    return Proposal(total, state, priority=1 / EPSILON if has_rival else EPSILON) if total else None


def propose_steps(state: State, room: int) -> Proposal | None:
    """Propose steps that gain more than any higher degrees could, and so go before all else."""
    return _propose(state, room, has_rival=True)


def propose_leaps(state: State, room: int) -> Proposal | None:
    """Propose steps where higher degrees have failed, after all else.

    The pinball loss shows screening only on which side of the fit a row lies. A curve can match
    those signs as well as a step, and yet be unable to reach rows that lie far off.
    """
    return _propose(state, room, has_rival=False) if state.loss.has_scale else None
