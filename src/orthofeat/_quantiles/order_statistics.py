"""Exact order statistics of a column, by selection if its rows are in several parts.

A rough sketch gives the edges of a histogram. Bins that hold a wanted rank are split
again until few values remain in them, and those are gathered. The sketch depends on how
the rows are split, but only the number of passes depends on the sketch.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._data.table import infinity_error
from orthofeat._quantiles.percentiles import Method, blend, percentile_ranks
from orthofeat._quantiles.queries import Density, Inquiry, Query, Values

_SKETCH_POINTS = 1024
_BINS = 1 << 15
_MOST_GATHERED = 1 << 18


class Totals(NamedTuple):
    """A first look at a column. `mass` is its weight times any density."""

    size: int
    weight: float
    mass: float
    low: float
    high: float
    has_gaps: bool
    dtype: DType
    density: Density | None
    sketch: Array | None  # evenly spaced values, if the rows are in parts


def _evenly_spaced(values: Array, weights: Array | None = None) -> Array:
    total = len(values) if weights is None else weights.sum()
    levels = (np.arange(_SKETCH_POINTS) + 0.5) / _SKETCH_POINTS
    return _pick(values, weights, levels * total) if len(values) else values


def _totals(density: Density | None, column: Values) -> Totals:
    values, weights, has_gaps = column.present()
    low, high = float(values.min(initial=np.inf)), float(values.max(initial=-np.inf))
    if low == -np.inf or high == np.inf:
        raise infinity_error(column.name)
    mass = weight = len(values) if weights is None else float(weights.sum())
    if density is not None:
        mass = float(np.sum(column.sorted(density)[1]))  # type: ignore[arg-type]
    points = None if column.is_whole else _evenly_spaced(column.sorted()[0])
    return Totals(
        len(values),
        weight,
        mass,
        low + 0.0,
        high + 0.0,
        has_gaps,
        values.dtype,
        None,
        points,
    )


def _merge_totals(a: Totals, b: Totals) -> Totals:
    sketch = None
    if a.sketch is not None and b.sketch is not None:
        points = np.concatenate([a.sketch, b.sketch])
        weights = np.repeat([a.size, b.size], [len(a.sketch), len(b.sketch)])
        order = np.argsort(points)
        sketch = _evenly_spaced(points[order], weights[order])
    sums = (a.size + b.size, a.weight + b.weight, a.mass + b.mass)
    ends = (min(a.low, b.low), max(a.high, b.high))
    return Totals(*sums, *ends, a.has_gaps or b.has_gaps, a.dtype, None, sketch)


def totals_of(density: Density | None = None) -> Inquiry[Totals]:
    totals: Totals = yield Query(partial(_totals, density), _merge_totals)
    return totals._replace(density=density)


def _pick(values: Array, weights: Array | None, positions: Array) -> Array:
    """The sorted value whose share of the cumulative weight holds each position."""
    if weights is None:
        index = positions.astype(np.intp)
    else:
        index = np.searchsorted(np.cumsum(weights), positions, side="right")
    picked: Array = values[np.minimum(index, len(values) - 1)]
    return picked


def _pick_from(density: Density | None, positions: Array, column: Values) -> Array:
    return _pick(*column.sorted(density), positions)


def _histogram(density: Density | None, edges: Array, column: Values) -> Array:
    """Rows of count, weight, lowest and highest value, for bins that start at the edges."""
    values, weights = column.sorted(density)
    bounds = np.concatenate([[0], np.searchsorted(values, edges), [len(values)]])
    counts = np.diff(bounds)
    table = np.tile([[0.0], [0.0], [np.inf], [-np.inf]], len(counts))
    filled = np.flatnonzero(counts)
    starts = bounds[filled]
    table[0] = counts
    table[1, filled] = counts[filled] if weights is None else np.add.reduceat(weights, starts)
    table[2, filled], table[3, filled] = values[starts], values[bounds[filled + 1] - 1]
    return table


def _merge_histograms(a: Array, b: Array) -> Array:
    return np.vstack([a[:2] + b[:2], np.minimum(a[2], b[2]), np.maximum(a[3], b[3])])


def histogram(totals: Totals, edges: Array) -> Query:
    return Query(partial(_histogram, totals.density, edges), _merge_histograms)


def just_above(values: Array) -> Array:
    with np.errstate(over="ignore", under="ignore"):
        above: Array = np.nextafter(values.astype(np.float64), np.inf)
    return above


def _split(lows: Array, highs: Array) -> Array:
    """Edges that cut each interval evenly in the order of floats, and set its ends apart."""

    def mirror(bits: Array) -> Array:  # between a float's bits and integers in the same order
        return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)

    pieces = max(_BINS // len(lows), 16)
    first, last = mirror(lows.view(np.int64))[:, None], mirror(highs.view(np.int64))[:, None]
    step = np.maximum(last // pieces - first // pieces, 1)
    cuts = mirror(np.clip(first + step * np.arange(pieces), first, last)).view(np.float64)
    return np.unique(np.concatenate([cuts.ravel(), just_above(lows), highs, just_above(highs)]))


def _distinct(values: Array, weights: Array | None) -> Array:
    """Rows of the distinct values of sorted `values`, and of their weights."""
    if not len(values):
        return np.empty((2, 0))
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1]))
    if weights is None:
        return np.vstack([values[starts], np.diff(starts, append=len(values))], dtype=float)
    return np.vstack([values[starts], np.add.reduceat(weights, starts)], dtype=float)


def _merge_distinct(a: Array, b: Array) -> Array:
    values, weights = np.hstack([a, b])
    order = np.argsort(values, kind="stable")
    return _distinct(values[order], weights[order])


def _gather(density: Density | None, lows: Array, highs: Array, column: Values) -> Array:
    values, weights = column.sorted(density)
    starts = np.searchsorted(values, lows)
    lengths = np.searchsorted(values, highs, side="right") - starts
    index = np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return _distinct(values[index], None if weights is None else weights[index])


def _few_distinct(limit: int, column: Values) -> Array | None:
    values = column.sorted()[0]
    new = values[1:] != values[:-1]
    return None if np.count_nonzero(new) >= limit else np.append(values[:1], values[1:][new])


def _merge_few(limit: int, a: Array | None, b: Array | None) -> Array | None:
    if a is None or b is None:
        return None
    values = np.union1d(a, b)
    return values if len(values) <= limit else None


def distinct_values(limit: int) -> Query:
    """Answered by the sorted distinct values, or None if there are more than `limit`."""
    return Query(partial(_few_distinct, limit), partial(_merge_few, limit))


def values_at(totals: Totals, positions: Array) -> Inquiry[Array]:
    """The values at positions between 0 and the column's mass."""
    if totals.sketch is None:
        found: Array = yield Query(partial(_pick_from, totals.density, positions))
        return found

    found = np.empty(len(positions), totals.dtype)
    pending = np.arange(len(positions))
    points = np.unique(np.concatenate([[totals.low], totals.sketch, [totals.high]]))
    lows, highs = points, np.append(points[1:], totals.high)
    while True:
        table = yield histogram(totals, _split(lows, highs))
        counts, masses, lows, highs = table[:, table[0] > 0]
        bins = _pick(np.arange(len(masses)), masses, positions[pending])
        found[pending] = lows[bins]
        unsettled = lows[bins] < highs[bins]
        pending, bins = pending[unsettled], np.unique(bins[unsettled])
        if not len(bins):
            return found
        if counts[bins].sum() <= _MOST_GATHERED:
            break
        lows, highs = lows[bins], highs[bins]

    gathered = yield Query(
        partial(_gather, totals.density, lows[bins], highs[bins]), _merge_distinct
    )
    values, weights = _merge_distinct(gathered, np.delete([lows, masses], bins, axis=1))
    found[pending] = _pick(values, weights, positions[pending])
    return found


def quantiles(
    totals: Totals, levels: Array, count: int, method: Method = percentile_ranks
) -> Inquiry[Array]:
    """NumPy's percentiles of a column that stands for `count` rows of equal weight."""
    ranks, fraction = method(count, levels)
    values = yield from values_at(totals, (ranks.ravel() + 0.5) * (totals.mass / count))
    values = values.reshape(ranks.shape)
    # However light the ends are, the knots span the training range.
    values[ranks == count - 1], values[ranks == 0] = totals.high, totals.low
    return blend(values, fraction)
