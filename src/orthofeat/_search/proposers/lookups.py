"""The proposer of lookups, by a beam search over the codings of one to four columns.

The rows of an entry predict each other. If a row has the residual r and the curvature h, and the
entry's other rows have the sums R and H, then at a penalty p its effect without that row is
e = R / (H + p), which lowers the row's loss by r e - h e^2 / 2. The kernel tallies what the sum of
these gains needs, for all penalties at once. Half of the best sum is about the gain in log marginal
likelihood, but it assumes nothing about the noise.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy import sparse

from orthofeat._columns.lookup_axes import MOST_LEARNT_COMBINATIONS
from orthofeat._core.arrays import EPSILON, Array
from orthofeat._core.limits import MAX_LOOKUP_COLUMNS
from orthofeat._core.threads import parallel_map
from orthofeat._kernels import N_CURVATURE_CLASSES, tally_groups
from orthofeat._search.codings import Coding, Partition
from orthofeat._search.proposers.proposal import Proposal, best_first, rounded
from orthofeat._search.sample import Sample
from orthofeat._search.settings import TRIAL_PENALTIES
from orthofeat._search.splits import N_LANES
from orthofeat._search.state import N_SUMS, FittedLookup, State


class _Parent(NamedTuple):
    """A set of codings that one more may extend, with the partition of the rows that they make."""

    codings: tuple[Coding, ...]
    partition: Partition


class _Job(NamedTuple):
    """A parent and the codings to screen it with, which is one thread's unit of work."""

    parent: _Parent
    codings: list[Coding]  # the codings that extend the parent, one at a time


class _Candidate(NamedTuple):
    """A screened lookup, made of a parent and one more coding, at its best penalty."""

    gain: float
    parent: _Parent
    coding: Coding
    penalty: float
    n_entries: int

    @property
    def codings(self) -> tuple[Coding, ...]:
        return (*self.parent.codings, self.coding)

    def split(self) -> _Parent:
        """Return the candidate as a parent, with the rows partitioned by all of its codings."""
        return _Parent(self.codings, self.parent.partition.split(self.coding))


def codings_of(sample: Sample, j: int) -> list[Coding]:
    """Return the codings by which column `j` can be a lookup's key, from coarsest to finest."""
    ranked, counts = sample.ranked(j), sample.settings.lookup_bins
    column, n_distinct = sample.columns[j], len(ranked.distinct)
    if column.labels is not None:
        codings = [ranked.exact()]
    elif column.calendar_edges:
        codings = [*map(ranked.between, column.calendar_edges)]
        codings += [ranked.bins(count) for count in counts[:1] if count < n_distinct]
    else:
        codings = list(dict.fromkeys(map(ranked.bins, counts)))
        if n_distinct > max(counts):
            # A date gets bins, not exact values, so that its lookups can extrapolate their level.
            is_fine = column.is_date and ranked.exact() is not None
            codings.append(ranked.bins(n_distinct) if is_fine else ranked.exact())
    return [c for c in codings if c is not None and c.codes.max() > c.codes.min() < c.size]


def key_columns(state: State) -> list[int]:
    """Return the inputs and cycles that may be lookup keys, strongest first.

    Columns with too many labels for one-hot outputs come before all others, since no bundle covers
    them.
    """
    sample, index = state.sample, state.sample.table.index
    strengths = state.strengths.copy()
    strengths[list(filter(sample.has_many_labels, range(len(strengths))))] = np.inf
    return [
        j
        for j in np.argsort(-strengths, kind="stable").tolist()
        if not (
            j in sample.unused
            or index.is_derived(j)
            or index.is_gap_indicator(j)
            or index.source(j) in sample.constraints.signs
        )
    ]


class _Screen:
    """A copy of a state's residuals, against which candidate lookups are screened.

    The residuals are rescaled so that the mean curvature is 1.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self.scale = float(state.residuals[:, :, 1].mean(dtype=np.float64)) + EPSILON**2
        units = np.array([self.scale**0.5, self.scale, self.scale, 1], np.float32)
        self._residuals = state.residuals / units

    def _tally(self, job: _Job) -> tuple[Array, list[int]]:
        """Return each coding's tally, summed over the outputs of the loss, and its entry count."""
        (order, stops), codings = job.parent.partition, job.codings
        codes, sizes = tuple(c.codes for c in codings), tuple(c.size for c in codings)
        tallies = np.zeros((len(codings), N_CURVATURE_CLASSES, N_SUMS))
        for residuals in self._residuals:
            values = residuals.take(order, axis=0)
            n_entries = tally_groups(order, stops, values, codes, sizes, tallies)
        return tallies, n_entries

    def all(self, jobs: Sequence[_Job]) -> list[_Candidate]:
        """Screen each parent with each of its codings, and return each at its best penalty."""
        jobs = [job for job in jobs if job.codings and len(job.parent.partition.order)]
        pairs = [(job.parent, coding) for job in jobs for coding in job.codings]
        if not pairs:
            return []
        each = parallel_map(self._tally, jobs, len(pairs) * self._residuals.size)
        tallies = np.concatenate([tally for tally, _ in each])
        owners, classes = np.nonzero(tallies[:, :, 0])
        counts, curvatures, agreement, spread = tallies[owners, classes].T[:, :, None]
        shrinking = 1 / (curvatures / counts + TRIAL_PENALTIES)
        by_class = (agreement - spread * shrinking / 2) * shrinking / 2
        starts = np.searchsorted(owners, np.arange(len(pairs) + 1))
        gains = (
            sparse.csr_array(
                (np.ones(len(owners)), np.arange(len(owners)), starts), (len(pairs), len(owners))
            )
            @ by_class
        )
        best = gains.max(axis=1).tolist(), TRIAL_PENALTIES[gains.argmax(axis=1)].tolist()
        sizes = (count for _, counts in each for count in counts)
        return [
            _Candidate(gain, parent, coding, penalty, size)
            for gain, penalty, size, (parent, coding) in zip(*best, sizes, pairs, strict=True)
        ]

    def rescreen(self, candidates: Sequence[_Candidate]) -> list[_Candidate]:
        """Screen the candidates against the current residuals, and return them in order."""
        jobs: dict[tuple[Coding, ...], _Job] = {}
        for _, parent, coding, _, _ in candidates:
            jobs.setdefault(parent.codings, _Job(parent, [])).codings.append(coding)
        fresh = {candidate.codings: candidate for candidate in self.all(list(jobs.values()))}
        return [fresh[candidate.codings] for candidate in candidates]

    def subtract(self, entries: Array, penalty: float) -> None:
        """Subtract a chosen lookup's ridge fit from the residuals, given each row's entry."""
        for values in self._residuals:
            r, h = (np.bincount(entries + 1, values[:, k]) for k in (0, 1))
            effects = np.append(0, r[1:] / (h[1:] + penalty)).astype(np.float32)
            values[:, 0] -= values[:, 1] * effects.take(entries + 1)
            values[:, 2] = np.square(values[:, 0])


def _beam(state: State, candidates: Sequence[_Candidate]) -> list[_Candidate]:
    """Return the best candidates to extend by another key, at most one per set of columns.

    A candidate is skipped if it has so many entries that another key would leave too few rows in
    each.
    """
    best: dict[frozenset[int], _Candidate] = {}
    for candidate in sorted(candidates, key=lambda candidate: -rounded(candidate.gain)):
        if candidate.n_entries * 2 * min(state.settings.lookup_bins) <= len(state.sample):
            best.setdefault(frozenset(c.axis.source for c in candidate.codings), candidate)
    return list(best.values())[: state.settings.beam_width]


def _jobs(
    sample: Sample,
    parents: Sequence[_Parent],
    codings: Sequence[Coding],
    seen: set[frozenset[Coding]],
) -> Iterator[_Job]:
    """Yield each parent with the codings that may extend it.

    Combinations in `seen` are skipped, and the new ones are added to it.
    """
    for parent in parents:
        own = [coding.axis.source for coding in parent.codings]
        room = MOST_LEARNT_COMBINATIONS // math.prod(coding.size + 1 for coding in parent.codings)
        new = {
            key: coding
            for coding in codings
            if coding.axis.source not in own
            and (key := frozenset([*parent.codings, coding])) not in seen
            and coding.size < room
            and sample.permits([*own, coding.axis.source])
        }
        seen.update(new)
        yield _Job(parent, list(new.values()))


def _candidates(state: State, screen: _Screen) -> list[_Candidate]:
    """Screen single codings and their pairs, and then larger sets by a beam search.

    The beam extends the best candidates and the model's newest lookups by one more coding.
    """
    sample, settings, work = state.sample, state.settings, state.residuals.size
    seen = {frozenset(lookup.codings) for lookup in state.lookups}
    columns = key_columns(state)[: settings.screened_columns]
    each = parallel_map(partial(codings_of, sample), columns, len(columns) * work)
    whole = _Parent((), Partition.whole(len(state.sample)))
    found = screen.all(list(_jobs(sample, [whole], list(chain(*each)), seen)))
    codings = list(chain(*each[: settings.lookup_columns]))
    parents = parallel_map(lambda c: _Parent((c,), c.partition), codings, len(codings) * work)
    for size in range(2, MAX_LOOKUP_COLUMNS + 1):
        found += (level := screen.all(list(_jobs(sample, parents, codings, seen))))
        if size < MAX_LOOKUP_COLUMNS:
            present = [_Parent(*each[:2]) for each in state.lookups if len(each.codings) == size]
            parents = parallel_map(
                _Candidate.split, _beam(state, level), settings.beam_width * work
            )
            parents += present[-settings.beam_width // 2 :]
    return found


def new_lookup(
    state: State, codings: Sequence[Coding], partition: Partition, penalty: float, price: float
) -> FittedLookup:
    """Return a lookup whose effects are all zero."""
    zeros = np.zeros((state.loss.n_outputs, len(partition.stops), N_LANES), np.float32)
    entries = partition.run_of_each_row(len(state.sample))
    return FittedLookup(tuple(codings), partition, entries, penalty, zeros, price)


def propose_lookups(state: State, room: int) -> Proposal | None:
    """Propose the best lookups: a few at first, and later as many more as the model has."""
    settings = state.settings
    count = min(
        max(len(state.lookups), settings.beam_width), settings.max_lookups - len(state.lookups)
    )
    if not count:
        return None
    screen, gains, added = _Screen(state), [], []
    candidates = _candidates(state, screen)
    # Rescreening is limited to about half of the work of the first screening.
    choices = best_first(
        settings, candidates, len(candidates), screen.rescreen, len(candidates) // 2 + count
    )
    for chosen, price in choices:
        penalty = chosen.penalty * screen.scale * state.noise / state.unit
        added.append(new_lookup(state, *chosen.split(), penalty, price))
        gains.append(chosen.gain - price)
        if len(added) == count:
            break
        screen.subtract(added[-1].entries, chosen.penalty)
    if not added:
        return None
    # Later lookups mostly repeat the first, so only the first one's gain is reported.
    priority = max(settings.lookup_priority, len(state.sample) / settings.sample_rows)
    # Rows whose noise is far above the rest can gain more than half a nat each. The screening of
    # smooth terms discounts that, so they would lose their turn.
    priority *= min(state.eta.size / 2 / gains[0], 1)
    return Proposal(gains[0], replace(state, lookups=(*state.lookups, *added)), priority)
