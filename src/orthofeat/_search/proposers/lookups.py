"""A proposer of lookups, by a beam search over the codings of one to four columns.

The rows of an entry predict each other. If a row has the residual r and the curvature h, and the
entry's other rows have the sums R and H, then at a penalty p its effect without that row is
e = R / (H + p), which lowers the row's loss by r e - h e^2 / 2. The kernel tallies what the sum of
these gains needs, for all penalties at once. Half of the best sum is about the gain in log marginal
likelihood, but it assumes nothing about the noise.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from orthofeat._columns.lookups import MOST_COMBINATIONS
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_LOOKUP_COLUMNS
from orthofeat._core.threads import parallel_map
from orthofeat._kernels import N_CURVATURE_CLASSES, tally_groups
from orthofeat._search.codings import Coding, Partition
from orthofeat._search.proposers.proposal import Proposal, best_first, rounded
from orthofeat._search.sample import N_FOLDS, Sample
from orthofeat._search.state import Fit, LookupFit

# The penalties to try, as multiples of a row's mean curvature.
_PENALTIES = 2.0 ** np.arange(-4, 15)


class _Parent(NamedTuple):
    codings: tuple[Coding, ...]
    partition: Partition


class _Candidate(NamedTuple):
    gain: float
    parent: _Parent
    coding: Coding
    penalty: float
    n_entries: int

    @property
    def codings(self) -> tuple[Coding, ...]:
        return (*self.parent.codings, self.coding)

    def split(self) -> _Parent:
        return _Parent(self.codings, self.parent.partition.split(self.coding))


def codings_of(sample: Sample, j: int) -> list[Coding]:
    """The ways in which a column can be a key, from the coarsest to the finest."""
    ranked, counts = sample.ranked(j), sample.settings.lookup_bins
    if sample.columns[j].labels is not None:
        codings = [ranked.exact]
    else:
        codings = list(dict.fromkeys(map(ranked.bins, counts)))
        codings += [ranked.exact] * (len(ranked.distinct) > max(counts))
    return [c for c in codings if c is not None and c.codes.max() > c.codes.min() < c.size]


def key_columns(fit: Fit) -> list[int]:
    """The inputs and cycles that may be keys. Those that no group covers come first."""
    sample, index = fit.sample, fit.sample.table.index
    strengths = fit.strengths.round(3)
    strengths[list(filter(sample.has_many_labels, range(len(strengths))))] = np.inf
    return [
        j
        for j in np.argsort(-strengths, kind="stable").tolist()
        if not (
            index.is_derived(j) or index.is_gaps(j) or index.source(j) in sample.constraints.signs
        )
    ]


class _Screen:
    """The residuals of a state, from which the effects of chosen candidates can be taken out."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit
        self.scale = float(fit.residuals[:, :, 1].mean(dtype=np.float64)) + 1e-30
        units = np.array([self.scale**0.5, self.scale, self.scale, 1], np.float32)
        self._residuals = fit.residuals / units
        if fit.loss.has_dispersion:
            # Two wild errors that share an entry by chance must not look like an effect. So
            # residuals are cut back to the largest that Gaussian noise would show.
            r, h = self._residuals[0, :, 0], self._residuals[0, :, 1]
            bounds = np.sqrt(2 * np.log(len(r) + 1) * np.maximum(h, 1))
            r[:] = r.clip(-bounds, bounds)
            r -= h * r.mean()
            self._residuals[0, :, 2] = np.square(r)

    def children(self, parent: _Parent, codings: Sequence[Coding]) -> list[_Candidate]:
        order, stops = parent.partition
        if not (len(codings) and len(order)):
            return []
        tallies = np.zeros((len(codings), N_CURVATURE_CLASSES, 4))
        for residuals in self._residuals:
            values = residuals.take(order, axis=0)
            n_entries = [
                tally_groups(order, stops, values, coding.codes, coding.size, tally)
                for coding, tally in zip(codings, tallies, strict=True)
            ]
        counts, curvatures, agreement, spread = tallies.transpose(2, 0, 1)[..., None]
        shrinking = 1 / (curvatures / np.maximum(counts, 1) + _PENALTIES)
        gains = (agreement * shrinking - spread * shrinking**2 / 2).sum(axis=1) / 2
        penalties, best = _PENALTIES[gains.argmax(axis=1)].tolist(), gains.max(axis=1).tolist()
        return list(map(_Candidate, best, [parent] * len(best), codings, penalties, n_entries))

    def again(self, candidate: _Candidate) -> _Candidate:
        return self.children(candidate.parent, [candidate.coding])[0]

    def take_out(self, entries: Array, penalty: float) -> None:
        for values in self._residuals:
            r, h = (np.bincount(entries + 1, values[:, k]) for k in (0, 1))
            effects = np.append(0, r[1:] / (h[1:] + penalty)).astype(np.float32)
            values[:, 0] -= values[:, 1] * effects.take(entries + 1)
            values[:, 2] = np.square(values[:, 0])


def _beam(fit: Fit, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """The best candidates that leave room for a further key, each of other columns."""
    best: dict[frozenset[int], _Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -rounded(candidate.gain)):
        if candidate.n_entries * 2 * min(fit.settings.lookup_bins) <= len(fit.y):
            best.setdefault(frozenset(c.axis.source for c in candidate.codings), candidate)
    return list(best.values())[: fit.settings.beam_width]


def _candidates(fit: Fit, screen: _Screen) -> list[_Candidate]:
    """All codings and pairs; and the best candidates and the newest lookups with one more."""
    sample, settings, columns = fit.sample, fit.settings, key_columns(fit)
    seen = {frozenset(lookup.codings) for lookup in fit.lookups}

    def children(parents: Sequence[_Parent], codings: Sequence[Coding]) -> list[_Candidate]:
        jobs = []
        for parent in parents:
            own = [coding.axis.source for coding in parent.codings]
            combinations = math.prod(coding.axis.size for coding in parent.codings)
            allowed = (
                {j for j in columns if j not in own and sample.permits([*own, j])}
                if own
                else columns
            )
            new = {
                key: coding
                for coding in codings
                if coding.axis.source in allowed
                and (key := frozenset([*parent.codings, coding])) not in seen
                and combinations * coding.axis.size <= MOST_COMBINATIONS
            }
            seen.update(new)
            jobs.append((parent, list(new.values())))
        work = len(parents) * len(codings) * fit.residuals.size
        return [
            c for each in parallel_map(lambda job: screen.children(*job), jobs, work) for c in each
        ]

    columns = columns[: 4 * settings.interacting_columns]
    each = parallel_map(lambda j: codings_of(sample, j), columns, len(columns) * fit.residuals.size)
    found = children([_Parent((), Partition.whole(len(fit.y)))], [c for some in each for c in some])
    columns, codings = (
        columns[: settings.lookup_columns],
        [c for some in each[: settings.lookup_columns] for c in some],
    )
    level = children([_Parent((coding,), coding.partition) for coding in codings], codings)
    for size in range(2, MAX_LOOKUP_COLUMNS):
        found += level
        best = _beam(fit, level)
        parents = parallel_map(_Candidate.split, best, len(best) * fit.residuals.size)
        present = [_Parent(*lookup[:2]) for lookup in fit.lookups if len(lookup.codings) == size]
        level = children([*parents, *present[-settings.beam_width // 2 :]], codings)
    return found + level


def new_lookup(
    fit: Fit, codings: Sequence[Coding], partition: Partition, penalty: float, price: float
) -> LookupFit:
    zeros = np.zeros((fit.loss.n_outputs, len(partition.stops), N_FOLDS), np.float32)
    entries = partition.run_of_each_row(len(fit.y))
    return LookupFit(tuple(codings), partition, entries, penalty, zeros, price)


def propose_lookups(fit: Fit, room: int) -> Proposal | None:
    """The best lookups: a few at first, and then as many again as the model has."""
    settings = fit.settings
    count = min(max(len(fit.lookups), settings.beam_width), settings.max_lookups - len(fit.lookups))
    if not count:
        return None
    screen, gains, added = _Screen(fit), [], []
    candidates = _candidates(fit, screen)
    # Screening them again may take a part of the time that screening them all did.
    choices = best_first(
        settings, candidates, len(candidates), screen.again, len(candidates) // 4 + count
    )
    for chosen, price in choices:
        penalty = chosen.penalty * screen.scale * fit.noise / fit.unit
        added.append(new_lookup(fit, *chosen.split(), penalty, price))
        gains.append(chosen.gain - price)
        if len(added) == count:
            break
        screen.take_out(added[-1].entries, chosen.penalty)
    if not added:
        return None
    # The later ones mostly repeat the first, so only its gain is set against other proposals.
    priority = max(settings.lookup_priority, len(fit.y) / settings.sample_rows)
    return Proposal(gains[0], replace(fit, lookups=(*fit.lookups, *added)), priority)
