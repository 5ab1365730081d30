"""Finding the terms that would most raise the evidence, from the present fit's residuals.

A set of columns is screened as if its terms were orthogonal to each other and to the
model, which takes two small matrix products. Sets are then taken greedily, each explaining
its share of the residual before the next is judged, so that twins are not all taken.
"""

import heapq
import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.threads import parallel_map
from orthofeat._models.auto.evidence import Evidence
from orthofeat._models.auto.sample import Block

# Evidence, in nats, that a new block must promise, and that each of its terms must add.
_BLOCK_PRICE = 0.3
_TERM_PRICE = 0.03
# By the number of factors: the degrees at which a new set is screened.
_FIRST_LOOK = {1: 48, 2: 8, 3: 3, 4: 2}
_LARGEST_BOX = 1700
# How many of the strongest sets of each size are tried with one more column, and with which.
_EXTENDED_SETS = 8
_EXTENDING_COLUMNS = 12
# A block is busy if the data determine this many of its weights, and this share of them.
_BUSY_WEIGHTS = 20
_BUSY_SHARE = 0.2
# It must also have this share of the busiest block's, to be worth the budget.
_RIVAL = 0.5


class _Proposal(NamedTuple):
    gain: float
    block: Block
    variance: float
    weights: Array  # for each output, shaped like the box


def _outer_rows(bases: Sequence[Array]) -> Array:
    """All products of a row of each basis."""
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), bases)


class Growth:
    """One round of additions to `fit`."""

    def __init__(self, fit: Evidence) -> None:
        self.fit, self.sample = fit, fit.sample
        # In units where the noise is 1 and `unit` is 1, which float32 can hold.
        self._residuals = np.array(
            -fit.slopes().T * fit.unit**0.5 / fit.noise, np.float32, order="C"
        )
        self._curvature = np.array(fit.curvature().T * fit.unit / fit.noise, np.float32, order="C")
        # The less the model explains, the likelier that a promising set is only luck.
        unexplained = min(fit.expected_loss() / (fit.null_loss or 1), 1)
        self._block_price = _BLOCK_PRICE + 2 * math.log(self.sample.n_columns) * unexplained**4
        self._outermost = {block.columns: block for block in fit.variances}

    def candidates(self, columns: Sequence[int], most_factors: int) -> list[tuple[int, ...]]:
        """Sets of `columns`, which come strongest first."""
        fit, present = self.fit, self._outermost
        sets: set[tuple[int, ...]] = {(j,) for j in columns if j not in self.sample.orders}
        sets &= present.keys()
        if most_factors > 1:
            sets |= set(combinations(sorted(columns), 2)) | {s for s in present if len(s) > 1}
        for size in range(2, most_factors):
            strongest = sorted((b for b in fit.effective if len(b.columns) == size), key=fit.spread)
            for base in list(dict.fromkeys(b.columns for b in strongest[::-1]))[:_EXTENDED_SETS]:
                others = set(columns[:_EXTENDING_COLUMNS]) - set(base)
                sets |= {tuple(sorted((*base, j))) for j in others}
        return sorted(sets)

    def extend_busy(self, room: int) -> tuple[dict[tuple[int, ...], int], float]:
        """Double the degrees of sets whose outermost terms the data still determine.

        Screening misses these where columns are far from independent, as on a map. Returns
        the terms added to each set, and a guess at their evidence.
        """
        fit, gain = self.fit, 0.0
        added: dict[tuple[int, ...], int] = {}
        blocks = [block for block in self._outermost.values() if len(block.columns) > 1]
        busiest = max((fit.effective[block] for block in blocks), default=0)
        for block in sorted(blocks, key=lambda block: -fit.effective[block]):
            size = math.prod(block.box)
            share = _BUSY_SHARE * (size - math.prod(block.inner))
            if fit.effective[block] < max(_BUSY_WEIGHTS, share, busiest * _RIVAL):
                continue
            caps = [self.sample.caps[j] for j in block.columns]
            for factor in (2, 1.8, 1.6, 1.4, 1.25):
                box = tuple(np.minimum(np.multiply(block.box, factor).astype(int), caps).tolist())
                if 0 < math.prod(box) - size <= room - sum(added.values()):
                    fit.variances[Block(block.columns, box, block.box)] = fit.variances[block]
                    added[block.columns] = math.prod(box) - size
                    gain += fit.effective[block]
                    break
        return added, gain

    def add_best(self, sets: list[tuple[int, ...]], room: int) -> float:
        """Add up to `room` terms; return the evidence that they promise."""
        for columns in sets:  # before threads share them
            for j, degree in zip(columns, self._view(columns)[1], strict=True):
                self.sample.basis(j, degree)
        work = len(sets) * self._residuals.size * 20
        screened = parallel_map(lambda columns: self._propose(columns, room), sets, work)
        # Rounded, so that twins keep their order whatever the rounding errors.
        queue = [(-_rounded(p.gain), p.block.columns) for p in screened if p is not None]
        heapq.heapify(queue)
        added, total = 0, 0.0
        while queue and added < room:
            _, columns = heapq.heappop(queue)
            proposal = self._propose(columns, room - added)
            if proposal is None:
                continue
            if queue and proposal.gain < -0.8 * queue[0][0]:
                heapq.heappush(queue, (-_rounded(proposal.gain), columns))
                continue
            self._accept(proposal)
            added += math.prod(proposal.block.box) - math.prod(proposal.block.inner)
            total += proposal.gain
        return total

    def _view(self, columns: tuple[int, ...]) -> tuple[tuple[int, ...], list[int]]:
        """A set's present degrees, and those up to which to look."""
        inner = self._outermost[columns].box if columns in self._outermost else (0,) * len(columns)
        reach = [
            min(max(_FIRST_LOOK[len(columns)], 5 * degree // 2 + 1), self.sample.caps[j])
            for j, degree in zip(columns, inner, strict=True)
        ]
        while math.prod(reach) > _LARGEST_BOX and reach != list(inner):
            reach = [max(top - 1, degree) for top, degree in zip(reach, inner, strict=True)]
        return inner, reach

    def _halves(self, columns: tuple[int, ...], box: Sequence[int]) -> tuple[Array, Array]:
        """Two matrices whose rows' products are the box's terms."""
        bases = [self.sample.basis(j, degree) for j, degree in zip(columns, box, strict=True)]
        split = (len(bases) + 1) // 2
        ones = np.ones((1, bases[0].shape[1]), np.float32)
        return _outer_rows(bases[:split]), _outer_rows(bases[split:] or [ones])

    def _propose(self, columns: tuple[int, ...], room: int) -> _Proposal | None:
        inner, reach = self._view(columns)
        if reach == list(inner) or 0 in reach:
            return None
        left, right = self._halves(columns, reach)
        shape = (len(self._residuals), *reach)
        scores = np.array([left @ (right * r).T for r in self._residuals], float).reshape(shape)
        left, right = left * left, right * right
        precisions = np.array([left @ (right * h).T for h in self._curvature], float).reshape(shape)
        # Some term fits any outlier, so trust scores less where residuals are large.
        spreads = np.reshape([left @ (right * r * r).T for r in self._residuals], shape)
        trust = (precisions + 1e-9) / (np.maximum(spreads, precisions) + 1e-9)
        scores, precisions = scores * trust, precisions * trust
        old = (slice(None), *map(slice, inner))
        scores[old] = precisions[old] = 0

        variances = 10.0 ** np.arange(-8, 1.1, 0.5)
        if len(columns) == 1:
            variances = np.array([self.fit.variances[self._outermost[columns]] / self.fit.unit])
        prior = variances.reshape(-1, *[1] * scores.ndim)
        gains = (scores**2 * prior / (1 + precisions * prior) - np.log1p(precisions * prior)).sum(
            axis=1
        ) / 2
        for axis in range(1, gains.ndim):
            gains = gains.cumsum(axis)
        degrees = np.indices(reach) + 1
        sizes = degrees.prod(axis=0) - math.prod(inner)
        allowed = (inner <= degrees.T).T.all(axis=0) & (sizes > 0) & (sizes <= room)
        price = self._block_price * (len(columns) > 1) + _TERM_PRICE * sizes
        gains = np.where(allowed, gains - price, 0)
        best, *corner = np.unravel_index(gains.argmax(), gains.shape)
        if not gains.max() > 0:
            return None
        box = tuple(int(k) + 1 for k in corner)
        weights = (scores / (precisions + 1 / variances[best]))[(slice(None), *map(slice, box))]
        return _Proposal(float(gains.max()), Block(columns, box, inner), variances[best], weights)

    def _accept(self, proposal: _Proposal) -> None:
        _, block, variance, weights = proposal
        left, right = self._halves(block.columns, block.box)
        for residual, curvature, w in zip(self._residuals, self._curvature, weights, strict=True):
            effect = ((w.reshape(len(left), -1).T.astype(np.float32) @ left) * right).sum(axis=0)
            pull = curvature * effect
            stiffness = float(pull @ effect) + np.square(w).sum() / variance
            residual -= np.float32(float(residual @ effect) / (stiffness or 1)) * pull
        if len(block.columns) == 1:
            self.fit.widen(self._outermost[block.columns], block._replace(inner=(0,)))
        else:
            self.fit.variances[block] = variance * self.fit.unit


def _rounded(gain: float) -> float:
    return float(f"{gain:.3g}")
