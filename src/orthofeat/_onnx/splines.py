"""The kernel's B-splines in ONNX's operators; ``src/_kernels/splines.pyx`` defines them."""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._onnx.graph import Batch, Flow, Graph, Row
from orthofeat._onnx.steps import staircase


def _share(g: Graph, batch: Batch) -> str:
    """A value over the width from a low knot to a high one; 0 if they are equal."""
    value, low, high = map(batch.input, range(3))
    return g("Where", g("Greater", high, low), g("Div", value, g("Sub", high, low)), 0.0)


def _add_scaled_difference(g: Graph, batch: Batch) -> str:
    onto, scale, a, b = map(batch.input, range(4))
    return g("Add", onto, g("Mul", scale, g("Sub", a, b)))


def _beyond(g: Graph, batch: Batch) -> str:
    """The first input, but a straight line where x is past an end, on the side of a given sign."""
    value, x, (sign, end, level, slope) = (
        batch.input(0),
        batch.input(1),
        map(batch.numbers, range(4)),
    )
    past = g("Sub", x, end)
    line = g("Add", g("Mul", past, slope), level)
    return g("Where", g("Greater", g("Mul", past, sign), 0.0), line, value)


def _zero_at_gaps(g: Graph, batch: Batch) -> str:
    x = batch.input(1)
    return g("Where", g("Equal", x, x), batch.input(0), 0.0)


def _add_where(g: Graph, batch: Batch) -> str:
    """The first input, plus the second where the third equals a number."""
    onto, value, first = map(batch.input, range(3))
    return g("Add", onto, g("Where", g("Equal", first, batch.numbers(0)), value, 0.0))


def evaluate(
    flow: Flow, x: Row, zero: Row, table: Array, degree: int, has_ends: float
) -> list[Row]:
    """The number of the first spline that may be non-zero at `x`, and degree + 1 values."""
    size, take = degree + 1, flow.take
    knots, ends = table[: -4 * size, 0], table[-4 * size :].reshape(2, 2, size)
    starts = knots[degree:-size]  # of the intervals

    def by_interval(values: Array) -> Row:
        points = np.column_stack([np.append(-np.inf, starts[1:]), values[: len(starts)]])
        return take(staircase, (x,), points)

    around = [by_interval(knots[k + 1 :]) for k in range(2 * degree)]
    values = [by_interval(np.ones(len(starts)))]
    for j in range(1, size):  # de Boor's recurrence
        carried = zero
        for r in range(j):
            low, high = around[degree + r - j], around[degree + r]
            share = take(_share, (values[r], low, high))
            values[r] = take(_add_scaled_difference, (carried, share, high, x))
            carried = take(_add_scaled_difference, (zero, share, x, low))
        values.append(carried)
    if has_ends:
        for sign, end, lines in zip((-1.0, 1.0), knots[[degree, -size]], ends, strict=True):
            values = [take(_beyond, (v, x), sign, end, *lines[:, r]) for r, v in enumerate(values)]
    first = by_interval(np.arange(float(len(starts))))
    return [first, *(take(_zero_at_gaps, (value, x)) for value in values)]


def scatter(flow: Flow, found: list[Row], zero: Row, number: int, period: int) -> Row:
    """The spline of this number, from the rows of `evaluate`."""
    total, (first, *values) = zero, found
    for r, value in enumerate(values):
        total = flow.take(_add_where, (total, value, first), float((number - r) % period))
    return total
