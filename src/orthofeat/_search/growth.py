"""Finding the terms that would most raise the evidence, from the present fit's residuals.

A set of columns is screened as if its terms were orthogonal to each other and to the
model. For a term f, with residuals r and curvatures h in units where the noise is 1, let

    score = sum(f r),    precision = sum(f^2 h).

Under a prior of variance v its weight would be ``score / (precision + 1 / v)``, and it would
raise the log marginal likelihood by

    gain = (score^2 v / (1 + precision v) - log(1 + precision v)) / 2.

Some term fits any outlier, so both sums are first scaled by

    trust = precision / max(precision, sum(f^2 r^2)),

the score's variance under the model over what the residuals say it is. Each sum takes one
small matrix product for a whole box of degrees. A set proposes the box and the variance with
the largest total gain, less the prices in `Settings`.

Sets are then taken greedily, each explaining its share of the residual before the next is
judged, so that twins are not all taken.
"""

import heapq
import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations, compress
from typing import NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import parallel_map
from orthofeat._search.evidence import Evidence
from orthofeat._search.sample import Group

ColumnSet: TypeAlias = tuple[int, ...]


class _Proposal(NamedTuple):
    gain: float
    group: Group
    variance: float
    weights: Array  # for each output, shaped like the box


class _Window(NamedTuple):
    """A set's present degrees, and those up to which to look."""

    inner: tuple[int, ...]
    reach: tuple[int, ...]


def _outer_rows(bases: Sequence[Array]) -> Array:
    """All products of a row of each basis."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), bases)


def _n_terms(group: Group) -> int:
    return math.prod(group.box) - math.prod(group.inner)


class Growth:
    """One round of additions to `fit`."""

    def __init__(self, fit: Evidence) -> None:
        self.fit, self.sample = fit, fit.sample
        self.settings = settings = fit.settings
        # In units where the noise is 1 and `unit` is 1, which float32 can hold.
        residuals = -fit.slopes().T * fit.unit**0.5 / fit.noise
        self._residuals = np.array(residuals, np.float32, order="C")
        self._curvature = np.array(fit.curvature().T * fit.unit / fit.noise, np.float32, order="C")
        self._interaction_price = settings.group_price + settings.luck_price * fit.luck()
        self._outermost = fit.outermost()
        self._trial_variances = settings.variances_to_try()

    def candidates(self, columns: Sequence[int], most_factors: int) -> list[ColumnSet]:
        """Sets of `columns`, which come strongest first."""
        groups, present, settings = self.fit.groups, self._outermost, self.settings
        sets: set[ColumnSet] = {(j,) for j in columns if j not in self.sample.common}
        sets &= present.keys()
        if most_factors > 1:
            columns = self._without_twins(columns)
            sets |= set(combinations(sorted(columns), 2)) | {s for s in present if len(s) > 1}
        for size in range(2, most_factors):
            of_size = (group for group in groups if len(group.columns) == size)
            strongest = sorted(of_size, key=lambda group: -self._rounded(groups[group].spread))
            bases = list(dict.fromkeys(group.columns for group in strongest))
            for place, base in enumerate(bases[: settings.extended_sets]):
                others = set(columns[: settings.extending_columns if place else None]) - set(base)
                sets |= {tuple(sorted((*base, j))) for j in others}
        return sorted(filter(self.sample.permits, filter(self._are_distinct, sets)))

    def _without_twins(self, columns: Sequence[int]) -> list[int]:
        firsts = np.array([self.sample.basis(j, 1)[0] for j in columns], float, ndmin=2)
        firsts /= np.linalg.norm(firsts, axis=1, keepdims=True) + 1e-30
        is_alike = np.triu(np.abs(firsts @ firsts.T) > self.settings.twin_correlation, 1)
        for k, m in np.argwhere(is_alike).tolist():  # one cannot stand in for what it may not join
            is_alike[k, m] = self.sample.permits((columns[k], columns[m]))
        return list(compress(columns, ~is_alike.any(axis=0)))

    def shortlist(self, sets: list[ColumnSet]) -> list[ColumnSet]:
        """Those worth screening: of the model's own the busiest, and of new pairs the likeliest."""
        settings, present = self.settings, self._outermost
        pairs = [s for s in sets if len(s) == 2 and s not in present]
        grown = [s for s in sets if len(s) > 1 and s in present]
        grown.sort(
            key=lambda s: (
                -self._rounded(self.fit.groups[present[s]].effective ** 2 / _n_terms(present[s]))
            )
        )
        dropped = set(grown[settings.regrown_sets :])
        if len(pairs) > settings.screened_pairs:
            order = np.argsort(-self._promises(pairs).round(2), kind="stable")
            dropped |= {pairs[k] for k in order[settings.screened_pairs :]}
        return [s for s in sets if s not in dropped]

    def _promises(self, pairs: Sequence[ColumnSet]) -> Array:
        """How far each pair's squared scores exceed chance, in its best square box; all at once."""
        columns, degree = np.unique(pairs), self.settings.first_look[1]
        bases = np.zeros((len(columns), degree, self._residuals.shape[1]), np.float32)
        for basis, j in zip(bases, columns.tolist(), strict=True):
            basis[: self.sample.caps[j]] = self.sample.basis(j, min(degree, self.sample.caps[j]))
        flat = bases.reshape(-1, bases.shape[2])
        excess, counts = np.zeros((2, len(flat), len(flat)))
        for r, h in zip(self._residuals, self._curvature, strict=True):
            squares = flat * flat
            squares *= np.sqrt((h + r * r) / 2)
            variances = (squares @ squares.T).astype(float)
            excess += np.square((flat * r) @ flat.T) / (variances + 1e-20) - (variances > 0)
            counts += variances > 0
        first, second = np.searchsorted(columns, pairs).T
        excess, counts = (
            each.reshape(bases.shape[:2] * 2)[first, :, second].cumsum(1).cumsum(2)
            for each in (excess, counts)
        )
        return np.asarray((excess / np.sqrt(counts + 1e-9)).max(axis=(1, 2)))

    def _are_distinct(self, columns: ColumnSet) -> bool:
        """A step of a column says nothing new beside that column, or another step of it."""
        index = self.sample.table.index
        plain = [index.sources(j) for j in columns if not index.is_cycle(j)]
        return len(set(plain)) == len(plain)

    def extend_busy(self, room: int) -> dict[ColumnSet, int]:
        """Double the degrees of sets whose outermost terms the data still determine.

        Screening misses these where columns are far from independent, as on a map. Returns
        the number of terms added to each set.
        """
        settings = self.settings
        added: dict[ColumnSet, int] = {}
        fits = {g: self.fit.groups[g] for g in self._outermost.values() if g.interacts}
        busiest = max((fit.effective for fit in fits.values()), default=0)
        fewest = float(np.clip(self.sample.count / settings.busy_rows, *settings.busy_weights))
        enough = max(fewest, settings.busy_rival * busiest)
        for group, fit in sorted(fits.items(), key=lambda item: -item[1].effective):
            if fit.effective < max(enough, settings.busy_share * _n_terms(group)):
                continue
            caps = [self.sample.caps[j] for j in group.columns]
            steps = np.array([self.sample.table.columns[j].per_degree for j in group.columns])
            for factor in settings.busy_factors:
                box = np.minimum(
                    (np.multiply(group.box, factor) // steps * steps).astype(int), caps
                )
                box = np.maximum(box, group.box)
                larger = Group(group.columns, tuple(box.tolist()), group.box)
                if 0 < _n_terms(larger) <= room - sum(added.values()):
                    self.fit.add(larger, fit.variance)
                    added[group.columns] = _n_terms(larger)
                    break
        return added

    def add_best(self, sets: list[ColumnSet], room: int) -> None:
        """Add up to `room` terms."""
        for columns in sets:  # before threads share them
            for j, degree in zip(columns, self._window(columns).reach, strict=True):
                self.sample.basis(j, degree)
        work = len(sets) * self._residuals.size * 20
        screened = parallel_map(lambda columns: self._propose(columns, room), sets, work)
        queue = [self._entry(proposal) for proposal in screened if proposal is not None]
        heapq.heapify(queue)
        added = 0
        while queue and added < room:
            _, columns = heapq.heappop(queue)
            proposal = self._propose(columns, room - added)
            if proposal is None:
                continue
            if queue and proposal.gain < self.settings.staleness * -queue[0][0]:
                heapq.heappush(queue, self._entry(proposal))
                continue
            self._accept(proposal)
            added += _n_terms(proposal.group)

    def add_blanket(self, sets: list[ColumnSet], room: int) -> None:
        """Add small tensors of the strongest columns unscreened, all with one small variance.

        Together they catch interactions that are each too weak to find, and those of related
        columns, which screening underrates. They are as large as the model's signal suggests.
        """
        fit, settings = self.fit, self.settings
        signal = 1 / (fit.unexplained() + 1e-9) - 1
        if signal < settings.blanket_signal or fit.has_outliers:
            return
        strengths, present = fit.strengths(), fit.outermost()
        strengths /= strengths.max() * settings.blanket_discount + 1e-30
        new = [s for s in sets if len(s) > 1 and s not in present]
        variance = signal * fit.noise / fit.total_curvature
        for columns in sorted(new, key=lambda s: -self._rounded(strengths[list(s)].prod())):
            degree = settings.blanket_degrees[len(columns) - 2]
            group = Group(columns, self.sample.box(columns, degree), (0,) * len(columns))
            if 0 < _n_terms(group) <= room:
                fit.add(group, variance * self.sample.breadth(group))
                room -= _n_terms(group)

    def _rounded(self, gain: float) -> float:
        return float(f"{gain:.{self.settings.gain_digits}g}")

    def _entry(self, proposal: _Proposal) -> tuple[float, ColumnSet]:
        """For a heap that gives the largest gain first."""
        return -self._rounded(proposal.gain), proposal.group.columns

    def _window(self, columns: ColumnSet) -> _Window:
        settings = self.settings
        inner = self._outermost[columns].box if columns in self._outermost else (0,) * len(columns)
        first_look = settings.first_look[len(columns) - 1]
        reach = tuple(
            min(max(first_look, int(settings.look_ahead * degree) + 1), self.sample.caps[j])
            for j, degree in zip(columns, inner, strict=True)
        )
        while math.prod(reach) > settings.largest_box and reach != inner:
            reach = tuple(max(top - 1, degree) for top, degree in zip(reach, inner, strict=True))
        return _Window(inner, reach)

    def _halves(self, columns: ColumnSet, box: Sequence[int]) -> tuple[Array, Array]:
        """Two matrices whose rows' products are the box's terms."""
        bases = [self.sample.basis(j, degree) for j, degree in zip(columns, box, strict=True)]
        split = (len(bases) + 1) // 2
        ones = np.ones((1, bases[0].shape[1]), np.float32)
        return _outer_rows(bases[:split]), _outer_rows(bases[split:] or [ones])

    def _screen(self, columns: ColumnSet, window: _Window) -> tuple[Array, Array]:
        """Trusted scores and precisions: for each output, a box with zeros for present terms."""
        left, right = self._halves(columns, window.reach)
        shape = (len(self._residuals), *window.reach)
        scores = np.array([left @ (right * r).T for r in self._residuals], float).reshape(shape)
        left, right = left * left, right * right
        precisions = np.array([left @ (right * h).T for h in self._curvature], float).reshape(shape)
        spreads = np.reshape([left @ (right * r * r).T for r in self._residuals], shape)
        trust = (precisions + 1e-9) / (np.maximum(spreads, precisions) + 1e-9)
        trust[(slice(None), *map(slice, window.inner))] = 0
        return scores * trust, precisions * trust

    def _propose(self, columns: ColumnSet, room: int) -> _Proposal | None:
        inner, reach = window = self._window(columns)
        if reach == inner or 0 in reach:
            return None
        scores, precisions = self._screen(columns, window)
        variances, price = self._trial_variances, self._interaction_price
        if len(columns) == 1:  # more degrees share the column's variance
            variance = self.fit.groups[self._outermost[columns]].variance
            variances, price = np.array([variance / self.fit.unit]), 0.0

        # Axes: the variance, the output, then the degree of each column.
        prior = variances.reshape(-1, *[1] * scores.ndim)
        gains = scores**2 * prior / (1 + precisions * prior) - np.log1p(precisions * prior)
        gains = gains.sum(axis=1) / 2
        for axis in range(1, gains.ndim):  # from each term's gain to that of the box up to it
            gains = gains.cumsum(axis)
        degrees = np.indices(reach) + 1
        sizes = degrees.prod(axis=0) - math.prod(inner)
        allowed = (
            self.sample.is_whole(columns, degrees)
            & (inner <= degrees.T).T.all(axis=0)
            & (sizes > 0)
            & (sizes <= room)
        )
        gains = np.where(allowed, gains - (price + self.settings.term_price * sizes), 0)
        if not gains.max() > 0:
            return None
        best, *corner = np.unravel_index(gains.argmax(), gains.shape)
        box = tuple(int(k) + 1 for k in corner)
        weights = (scores / (precisions + 1 / variances[best]))[(slice(None), *map(slice, box))]
        return _Proposal(float(gains.max()), Group(columns, box, inner), variances[best], weights)

    def _accept(self, proposal: _Proposal) -> None:
        """Add the group, and take its effect e out of the residuals.

        Its terms are not quite orthogonal, so e is taken at the length that is best for the
        penalised quadratic: ``sum(r e) / (sum(h e^2) + sum(w^2) / v)``.
        """
        _, group, variance, weights = proposal
        left, right = self._halves(group.columns, group.box)
        for residual, curvature, w in zip(self._residuals, self._curvature, weights, strict=True):
            effect = ((w.reshape(len(left), -1).T.astype(np.float32) @ left) * right).sum(axis=0)
            pull = curvature * effect
            stiffness = float(pull @ effect) + np.square(w).sum() / variance
            residual -= np.float32(float(residual @ effect) / (stiffness or 1)) * pull
        if group.interacts:
            self.fit.add(group, variance * self.fit.unit, self._interaction_price)
        else:
            self.fit.widen(self._outermost[group.columns], group._replace(inner=(0,)))
