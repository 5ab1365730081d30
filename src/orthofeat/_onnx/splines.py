"""The kernel's B-splines, written in ONNX operators. ``src/_kernels/splines.pyx`` defines them."""

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._onnx.graph import Batch, Flow, Graph, Row
from orthofeat._onnx.steps import staircase


def _divide_by_width(g: Graph, batch: Batch) -> str:
    """Return ``value / (high - low)`` for two knots, or 0 where the knots are equal."""
    value, low, high = map(batch.input, range(3))
    return g("Where", g("Greater", high, low), g("Div", value, g("Sub", high, low)), 0.0)


def _add_scaled_difference(g: Graph, batch: Batch) -> str:
    """Return ``onto + scale * (a - b)`` for the four inputs."""
    onto, scale, a, b = map(batch.input, range(4))
    return g("Add", onto, g("Mul", scale, g("Sub", a, b)))


def _extrapolate(g: Graph, batch: Batch) -> str:
    """Return the first input, replaced by a line where x, the second input, is beyond an end.

    The parameters are the side (-1 for below and 1 for above), the end, and the line's value and
    slope there.
    """
    value, x, (sign, end, level, slope) = (
        batch.input(0),
        batch.input(1),
        map(batch.numbers, range(4)),
    )
    offset = g("Sub", x, end)
    line = g("Add", g("Mul", offset, slope), level)
    return g("Where", g("Greater", g("Mul", offset, sign), 0.0), line, value)


def _zero_at_gaps(g: Graph, batch: Batch) -> str:
    """Return the first input, with 0 where the second input is NaN."""
    x = batch.input(1)
    return g("Where", g("Equal", x, x), batch.input(0), 0.0)


def _add_where(g: Graph, batch: Batch) -> str:
    """Return the first input, plus the second where the third equals the parameter."""
    onto, value, first = map(batch.input, range(3))
    return g("Add", onto, g("Where", g("Equal", first, batch.numbers(0)), value, 0.0))


def evaluate(
    flow: Flow, x: Row, zero: Row, table: Array, degree: int, has_ends: float
) -> list[Row]:
    """Return rows for the first spline that may be non-zero at `x`: its number, then values.

    The degree + 1 values belong to that spline and to the next ones. `table` holds the knots, and
    then the splines' values and slopes at both ends, which extrapolate them if `has_ends`.
    """
    size, schedule = degree + 1, flow.schedule
    knots, ends = table[: -4 * size, 0], table[-4 * size :].reshape(2, 2, size)
    starts = knots[degree:-size]  # the left ends of the intervals

    def by_interval(values: Array) -> Row:
        """Return a row with the entry of `values` for the interval that contains `x`."""
        points = np.column_stack([np.append(-np.inf, starts[1:]), values[: len(starts)]])
        return schedule(staircase, (x,), points)

    around = [by_interval(knots[k + 1 :]) for k in range(2 * degree)]
    values = [by_interval(np.ones(len(starts)))]
    for j in range(1, size):  # de Boor's recurrence
        carried = zero
        for r in range(j):
            low, high = around[degree + r - j], around[degree + r]
            ratio = schedule(_divide_by_width, (values[r], low, high))
            values[r] = schedule(_add_scaled_difference, (carried, ratio, high, x))
            carried = schedule(_add_scaled_difference, (zero, ratio, x, low))
        values.append(carried)
    if has_ends:
        for sign, end, lines in zip((-1.0, 1.0), knots[[degree, -size]], ends, strict=True):
            values = [
                schedule(_extrapolate, (v, x), sign, end, *lines[:, r])
                for r, v in enumerate(values)
            ]
    first = by_interval(np.arange(float(len(starts))))
    return [first, *(schedule(_zero_at_gaps, (value, x)) for value in values)]


def scatter(flow: Flow, found: list[Row], zero: Row, number: int, period: int) -> Row:
    """Return the row of spline `number`, given the rows `found` that `evaluate` returned.

    Spline numbers count modulo `period`.
    """
    total, (first, *values) = zero, found
    for r, value in enumerate(values):
        total = flow.schedule(_add_where, (total, value, first), float((number - r) % period))
    return total
