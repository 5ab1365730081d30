"""What the products of some columns' polynomials would gain, from sums over a grid of their bins.

Terms are screened as if they were orthogonal to each other and to the model. For a term f, with
residuals r and curvatures h in units where the noise is 1, let

    score = sum(f r),    precision = sum(f^2 h).

Under a prior of variance v its weight would be ``score / (precision + 1 / v)``, and it would raise
the log marginal likelihood by

    gain = (score^2 v / (1 + precision v) - log(1 + precision v)) / 2.

Some term fits any outlier, so both sums are first scaled by

    trust = precision / max(precision, sum(f^2 r^2)),

which is the score's variance under the model over what the residuals say it is.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._kernels import grid_sums
from orthofeat._search.proposers.proposal import TRIAL_VARIANCES
from orthofeat._search.sample import Group, Sample
from orthofeat._search.state import Fit

ColumnSet: TypeAlias = tuple[int, ...]

_BINS_PER_DEGREE, _MOST_BINS, _MOST_GRID_BINS = 4, 256, 1 << 14
_BATCH_SETS = 64


class Screened(NamedTuple):
    gain: float
    group: Group  # with the best box
    variance: float  # as a multiple of `Fit.unit`
    weights: Array  # for each output, with the shape of the box
    reach: int  # the most polynomials of a column that were screened


def _contract(grids: Array, tables: Sequence[Array]) -> Array:
    """Sum over each column's codes, times each set's table. The grids' axes are in C order."""
    for table in tables:
        grids = grids.reshape(len(grids), table.shape[1], -1).transpose(0, 2, 1) @ table
    return grids


class _Binned(NamedTuple):
    """Some columns' codes, and their polynomials at each code, padded to one shape."""

    codes: dict[int, Array]
    places: Array  # of each column of the sample among the `tables`
    tables: Array
    shapes: Array  # of each table before padding

    @classmethod
    def of(cls, sample: Sample, sets: Sequence[ColumnSet], reach: int) -> "_Binned":
        count = min(
            _BINS_PER_DEGREE * reach, round(_MOST_GRID_BINS ** (1 / len(sets[0]))), _MOST_BINS
        )
        codings = {j: sample.ranked(j).bins(count) for j in sorted(set().union(*sets))}
        factors = [sample.factors(j, coding)[:, :reach] for j, coding in codings.items()]
        shapes, places = (
            np.array([f.shape for f in factors]),
            np.zeros(len(sample.columns), np.intp),
        )
        tables = np.zeros((len(factors), *shapes.max(axis=0)), np.float32)
        for table, factor in zip(tables, factors, strict=True):
            table[: len(factor), : factor.shape[1]] = factor
        places[list(codings)] = range(len(codings))
        return cls({j: coding.codes for j, coding in codings.items()}, places, tables, shapes)

    def tables_of(self, sets: Sequence[ColumnSet]) -> list[Array]:
        """For each axis, the table of each set's column."""
        axes = self.places[np.array(sets).T]
        return [self.tables[(axis, *map(slice, self.shapes[axis].max(axis=0)))] for axis in axes]


class Screen:
    """The residuals of a state, from which the effects of chosen candidates can be taken out."""

    def __init__(self, fit: Fit, room: int) -> None:
        self._fit, self._residuals, self._room = fit, fit.residuals.copy(), room

    def _sums(self, sets: Sequence[ColumnSet], binned: _Binned) -> tuple[Array, Array]:
        """Trusted scores and precisions, by set, output, and each column's degree."""
        tables = binned.tables_of(sets)
        codes = tuple(binned.codes[j] for columns in sets for j in columns)
        sizes, box = (tuple(table.shape[axis] for table in tables) for axis in (1, 2))
        scores, precisions = np.empty((2, len(sets), len(self._residuals), *box), np.float32)
        for k, residuals in enumerate(self._residuals):
            grids = np.zeros((len(sets), math.prod(sizes), 4), np.float32)
            grid_sums(codes, sizes, residuals, grids.reshape(-1, 4))
            # The polynomials and their squares side by side, for the first axis.
            first = grids.reshape(len(sets), sizes[0], -1).transpose(0, 2, 1)
            plain, squared = (
                (first @ t).reshape(len(sets), -1, 4, box[0]) for t in (tables[0], tables[0] ** 2)
            )
            score = _contract(plain[:, :, 0], tables[1:]).reshape(-1, *box)
            squares = _contract(squared[:, :, 1:3], [table**2 for table in tables[1:]])
            precision, spread = squares.reshape(-1, 2, *box).swapaxes(0, 1)
            trust = (precision + 1e-9) / (np.maximum(spread, precision) + 1e-9)
            scores[:, k], precisions[:, k] = score * trust, precision * trust
        return scores, precisions

    def _batch(self, sets: Sequence[ColumnSet], reach: int, binned: _Binned) -> list[Screened]:
        sample, (scores, precisions) = self._fit.sample, self._sums(sets, binned)
        nothing = Group((), (0,) * len(sets[0]), ())
        inners = np.array([self._fit.outermost.get(columns, nothing).box for columns in sets])
        # For each box, which is named by its last term: its degrees, and the terms that it adds.
        tops = np.indices(scores.shape[2:]).reshape(len(nothing.box), -1).T + 1
        added = tops.prod(axis=1) - inners.prod(axis=1)[:, None]
        is_new = (tops > inners[:, None]).any(axis=2).reshape(scores[:, :1].shape)
        scores, precisions = scores * is_new, precisions * is_new

        # Axes: the degree of each column, the output, the variance, and the set.
        s, p = (np.moveaxis(x, (0, 1), (-1, -2)).copy()[..., None, :] for x in (scores, precisions))
        variances = TRIAL_VARIANCES[:, None].astype(np.float32)
        ratios = 1 + p * variances
        gains = (s * variances / ratios * s - np.log(ratios)).sum(axis=-3) / 2
        for axis in range(len(nothing.box)):  # from each term's gain to that of the box up to it
            gains = gains.cumsum(axis)
        gains = gains.reshape(len(tops), len(variances), len(sets))
        allowed = (added > 0) & (added <= self._room) & (tops >= inners[:, None]).all(axis=2)
        net = np.where(allowed, gains.max(axis=1).T - self._fit.settings.term_price * added, 0)
        found = []
        for k in np.flatnonzero(net.max(axis=1) > 0).tolist():
            best = net[k].argmax()
            variance = float(TRIAL_VARIANCES[gains[best, :, k].argmax()])
            box: tuple[Any, ...] = (k, slice(None), *map(slice, tops[best]))
            weights = scores[box] / (precisions[box] + 1 / variance)
            group = Group(sets[k], tuple(tops[best].tolist()), tuple(inners[k].tolist()))
            group = group._replace(box=sample.box(sets[k], sample.degrees(group)))
            found.append(Screened(float(net[k, best]), group, variance, weights, reach))
        return found

    def all(self, sets: Sequence[tuple[ColumnSet, int]]) -> list[Screened]:
        """The best box and variance of each set of columns that gains anything within its reach."""
        kinds: dict[tuple[int, int], list[ColumnSet]] = {}
        for columns, reach in sets:
            kinds.setdefault((len(columns), reach), []).append(columns)
        batches = []
        for (_, reach), of_kind in kinds.items():
            binned = _Binned.of(self._fit.sample, of_kind, reach)
            step = min(_BATCH_SETS, -(-len(of_kind) // 2))
            batches += [(of_kind[some], reach, binned) for some in row_slices(len(of_kind), step)]
        found = parallel_map(lambda b: self._batch(*b), batches, len(sets) * self._residuals.size)
        return [screened for batch in found for screened in batch]

    def together(self, pairs: Sequence[ColumnSet]) -> tuple[float, float]:
        """The gain of all these pairs' products of degree 1, at the best variance for them all."""
        sums = self._sums(pairs, _Binned.of(self._fit.sample, pairs, 2))
        scores, precisions = (each[:, :, 0, 0].reshape(-1, 1).astype(np.float64) for each in sums)
        ratios = 1 + precisions * TRIAL_VARIANCES
        gains = (scores**2 * TRIAL_VARIANCES / ratios - np.log(ratios)).sum(axis=0) / 2
        return float(gains.max()), float(TRIAL_VARIANCES[gains.argmax()])

    def again(self, candidates: Sequence[Screened]) -> list[Screened]:
        """The candidates, in their order, as the present residuals and room find them."""
        found = self.all([(each.group.columns, each.reach) for each in candidates])
        fresh = {each.group.columns: each for each in found}
        return [fresh.get(each.group.columns, each._replace(gain=0.0)) for each in candidates]

    def take_out(self, candidate: Screened) -> None:
        """Take a candidate's effect e out of the residuals, and its terms out of the room.

        Its terms are not quite orthogonal, so e is taken at the length that is best for the
        penalised quadratic: ``sum(r e) / (sum(h e^2) + sum(w^2) / v)``.
        """
        columns = candidate.group.columns
        binned = _Binned.of(self._fit.sample, [columns], candidate.reach)
        tables, places = binned.tables_of([columns]), np.zeros(1, np.int32)
        for j, table in zip(columns, tables, strict=True):
            places = places * table.shape[1] + binned.codes[j]
        for values, weights in zip(self._residuals, candidate.weights, strict=True):
            pairs = zip(tables, weights.shape, strict=True)
            grid = _contract(weights[None], [table.transpose(0, 2, 1)[:, :k] for table, k in pairs])
            effect = grid.ravel().take(places)
            pull = values[:, 1] * effect
            stiffness = float(pull @ effect) + np.square(weights).sum() / candidate.variance
            values[:, 0] -= float(values[:, 0] @ effect) / (stiffness or 1) * pull
        self._room -= math.prod(candidate.group.box) - math.prod(candidate.group.inner)
