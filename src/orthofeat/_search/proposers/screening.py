"""Screening: the gain from products of columns' polynomials, estimated from sums over bins.

Terms are screened as if they were orthogonal to each other and to the model. For a term f, with
residuals r and curvatures h in units where the noise is 1, let

    score = sum(f r),    precision = sum(f^2 h).

Under a prior of variance v its coefficient would be ``score / (precision + 1 / v)``, and it would
raise the log marginal likelihood by

    gain = (score^2 v / (1 + precision v) - log(1 + precision v)) / 2.

Any outlier is fitted by some term, so both sums are first scaled by

    discount = precision / max(precision, sum(f^2 r^2)),

which is the score's variance under the model divided by its variance according to the residuals.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import EPSILON, Array
from orthofeat._core.threads import parallel_map, row_slices
from orthofeat._kernels import grid_sums
from orthofeat._search.sample import Bundle, Sample
from orthofeat._search.settings import TRIAL_VARIANCES
from orthofeat._search.state import N_SUMS, State

ColumnSet: TypeAlias = tuple[int, ...]

# A thread screens at most this many sets of columns at once, which bounds the grids' memory.
_BATCH_SETS = 64


class Screened(NamedTuple):
    """The best bundle that screening found for one set of columns, with its gain in nats."""

    gain: float
    bundle: Bundle  # the bundle with the box that gains most
    variance: float  # the best prior variance, as a multiple of `State.unit`
    coef: Array  # the estimated coefficients, of shape (outputs of the loss, *box)
    max_polynomials: int  # the largest number of polynomials per column that was screened


def _contract(grids: Array, tables: Sequence[Array]) -> Array:
    """Contract each axis of the C-ordered grids with that axis's table, set by set.

    Each table has the shape (sets, codes, polynomials), so sums by code become sums by polynomial.
    """
    for table in tables:
        grids = grids.reshape(len(grids), table.shape[1], -1).transpose(0, 2, 1) @ table
    return grids


class _Binned(NamedTuple):
    """Some columns' codes, and their polynomials at each code, padded to one shape."""

    codes: dict[int, Array]  # the rows' codes, by column number
    table_indices: Array  # each sample column's index into `tables`
    tables: Array  # the polynomials' values, of shape (columns, codes, polynomials)
    shapes: Array  # each table's shape before padding

    @classmethod
    def of(cls, sample: Sample, sets: Sequence[ColumnSet], max_polynomials: int) -> "_Binned":
        count = min(
            sample.settings.bins_per_degree * max_polynomials,
            round(sample.settings.grid_bins ** (1 / len(sets[0]))),
            sample.settings.fine_bins,
        )
        codings = {j: sample.ranked(j).bins(count) for j in sorted(set().union(*sets))}
        factors = [sample.factors(j, coding)[:, :max_polynomials] for j, coding in codings.items()]
        shapes, table_indices = (
            np.array([f.shape for f in factors]),
            np.zeros(len(sample.columns), np.intp),
        )
        tables = np.zeros((len(factors), *shapes.max(axis=0)), np.float32)
        for table, factor in zip(tables, factors, strict=True):
            table[: len(factor), : factor.shape[1]] = factor
        table_indices[list(codings)] = range(len(codings))
        return cls(
            {j: coding.codes for j, coding in codings.items()}, table_indices, tables, shapes
        )

    def tables_of(self, sets: Sequence[ColumnSet]) -> list[Array]:
        """Return an array for each axis of the grid, of shape (sets, codes, polynomials)."""
        axes = self.table_indices[np.array(sets).T]
        return [self.tables[(axis, *map(slice, self.shapes[axis].max(axis=0)))] for axis in axes]


class Screen:
    """A copy of a state's residuals, against which polynomial terms are screened.

    `room` is the number of features that may still be added.
    """

    def __init__(self, state: State, room: int) -> None:
        self._state, self._residuals, self._room = state, state.residuals.copy(), room

    def _sums(self, sets: Sequence[ColumnSet], binned: _Binned) -> tuple[Array, Array]:
        """Return discounted scores and precisions, of shape (sets, outputs of the loss, *box)."""
        tables = binned.tables_of(sets)
        codes = tuple(binned.codes[j] for columns in sets for j in columns)
        sizes, box = (tuple(table.shape[axis] for table in tables) for axis in (1, 2))
        scores, precisions = np.empty((2, len(sets), len(self._residuals), *box), np.float32)
        for k, residuals in enumerate(self._residuals):
            grids = np.zeros((len(sets), math.prod(sizes), N_SUMS), np.float32)
            grid_sums(codes, sizes, residuals, grids.reshape(-1, N_SUMS))
            # The first axis is contracted with both the polynomials and their squares.
            first = grids.reshape(len(sets), sizes[0], -1).transpose(0, 2, 1)
            plain, squared = (
                (first @ t).reshape(len(sets), -1, N_SUMS, box[0])
                for t in (tables[0], tables[0] ** 2)
            )
            score = _contract(plain[:, :, 0], tables[1:]).reshape(-1, *box)
            squares = _contract(squared[:, :, 1:-1], [table**2 for table in tables[1:]])
            precision, spread = squares.reshape(-1, 2, *box).swapaxes(0, 1)
            discount = (precision + EPSILON) / (np.maximum(spread, precision) + EPSILON)
            scores[:, k], precisions[:, k] = score * discount, precision * discount
        return scores, precisions

    def _batch(
        self, sets: Sequence[ColumnSet], max_polynomials: int, binned: _Binned
    ) -> list[Screened]:
        """Return the best box and variance of each set that gains. The sets have one size."""
        sample, (scores, precisions) = self._state.sample, self._sums(sets, binned)
        nothing = Bundle((), (0,) * len(sets[0]), ())
        inners = np.array([self._state.outermost.get(columns, nothing).box for columns in sets])
        # Each box is indexed by its last term. `tops` holds its polynomial counts, and `added` the
        # number of terms that it adds to the model.
        tops = np.indices(scores.shape[2:]).reshape(len(nothing.box), -1).T + 1
        added = tops.prod(axis=1) - inners.prod(axis=1)[:, None]
        is_new = (tops > inners[:, None]).any(axis=2).reshape(scores[:, :1].shape)
        scores, precisions = scores * is_new, precisions * is_new

        # The axes are each column's degree, the output of the loss, the variance, and the set.
        s, p = (np.moveaxis(x, (0, 1), (-1, -2)).copy()[..., None, :] for x in (scores, precisions))
        variances = TRIAL_VARIANCES[:, None].astype(np.float32)
        ratios = 1 + p * variances
        gains = (s * variances / ratios * s - np.log(ratios)).sum(axis=len(nothing.box)) / 2
        for axis in range(len(nothing.box)):  # sum the terms' gains into the gains of boxes
            gains = gains.cumsum(axis)
        gains = gains.reshape(len(tops), len(variances), len(sets))
        allowed = (added > 0) & (added <= self._room) & (tops >= inners[:, None]).all(axis=2)
        net = np.where(allowed, gains.max(axis=1).T - self._state.settings.term_price * added, 0)
        found = []
        for k in np.flatnonzero(net.max(axis=1) > 0).tolist():
            best = net[k].argmax()
            variance = float(TRIAL_VARIANCES[gains[best, :, k].argmax()])
            box: tuple[Any, ...] = (k, slice(None), *map(slice, tops[best]))
            coef = scores[box] / (precisions[box] + 1 / variance)
            bundle = Bundle(sets[k], tuple(tops[best].tolist()), tuple(inners[k].tolist()))
            bundle = bundle._replace(box=sample.box(sets[k], sample.degrees(bundle)))
            found.append(Screened(float(net[k, best]), bundle, variance, coef, max_polynomials))
        return found

    def all(self, sets: Sequence[tuple[ColumnSet, int]]) -> list[Screened]:
        """Return the best box and variance of each set of columns that gains anything.

        Each set comes with the largest number of polynomials per column to screen.
        """
        kinds: dict[tuple[int, int], list[ColumnSet]] = {}
        for columns, max_polynomials in sets:
            kinds.setdefault((len(columns), max_polynomials), []).append(columns)
        batches = []
        for (_, max_polynomials), of_kind in kinds.items():
            binned = _Binned.of(self._state.sample, of_kind, max_polynomials)
            step = min(_BATCH_SETS, -(-len(of_kind) // 2))
            batches += [
                (of_kind[some], max_polynomials, binned) for some in row_slices(len(of_kind), step)
            ]
        found = parallel_map(lambda b: self._batch(*b), batches, len(sets) * self._residuals.size)
        return [screened for batch in found for screened in batch]

    def joint_gain(self, pairs: Sequence[ColumnSet]) -> tuple[float, float]:
        """Return the joint gain of all these pairs' degree-1 products, and their best variance."""
        sums = self._sums(pairs, _Binned.of(self._state.sample, pairs, 2))
        scores, precisions = (each[:, :, 0, 0].reshape(-1, 1).astype(np.float64) for each in sums)
        ratios = 1 + precisions * TRIAL_VARIANCES
        gains = (scores**2 * TRIAL_VARIANCES / ratios - np.log(ratios)).sum(axis=0) / 2
        return float(gains.max()), float(TRIAL_VARIANCES[gains.argmax()])

    def rescreen(self, candidates: Sequence[Screened]) -> list[Screened]:
        """Screen the candidates with the current residuals and room, and return them in order."""
        found = self.all([(each.bundle.columns, each.max_polynomials) for each in candidates])
        fresh = {each.bundle.columns: each for each in found}
        return [fresh.get(each.bundle.columns, each._replace(gain=0.0)) for each in candidates]

    def subtract(self, candidate: Screened) -> None:
        """Subtract a candidate's effect e from the residuals, and its terms from the room.

        The terms are not quite orthogonal, so e is scaled by the step length that minimises the
        penalised quadratic: ``sum(r e) / (sum(h e^2) + sum(w^2) / v)``.
        """
        columns = candidate.bundle.columns
        binned = _Binned.of(self._state.sample, [columns], candidate.max_polynomials)
        tables, grid_indices = binned.tables_of([columns]), np.zeros(1, np.int32)
        for j, table in zip(columns, tables, strict=True):
            grid_indices = grid_indices * table.shape[1] + binned.codes[j]
        for values, coef in zip(self._residuals, candidate.coef, strict=True):
            pairs = zip(tables, coef.shape, strict=True)
            grid = _contract(coef[None], [table.transpose(0, 2, 1)[:, :k] for table, k in pairs])
            effect = grid.ravel().take(grid_indices)
            weighted_effect = values[:, 1] * effect
            curvature = float(weighted_effect @ effect) + np.square(coef).sum() / candidate.variance
            values[:, 0] -= float(values[:, 0] @ effect) / (curvature or 1) * weighted_effect
        self._room -= math.prod(candidate.bundle.box) - math.prod(candidate.bundle.inner)
