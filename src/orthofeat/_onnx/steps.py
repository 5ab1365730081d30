"""The kernel's steps, written in ONNX operators. ``src/_kernels/simd/body.h`` defines them.

Each step takes the graph and a `Batch` of calls, adds nodes, and returns the name of a tensor with
a row for each call. Runtimes differ in how Min, Max and Cast treat NaN, so NaN is replaced before
it reaches those operators.
"""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper

from orthofeat._core.arrays import Array
from orthofeat._onnx.graph import Batch, Graph


class _Tables(NamedTuple):
    """The distinct tables of a batch, concatenated, and the range of rows that each call uses."""

    joined: Array
    first: Array  # for each call, the index in `joined` of its table's first row
    last: Array  # for each call, the index in `joined` of its table's last row

    @classmethod
    def of(cls, tables: list[Array]) -> "_Tables":
        distinct = {id(table): table for table in tables}
        ends = dict(zip(distinct, np.cumsum(list(map(len, distinct.values()))), strict=True))
        stops = np.array([[ends[id(table)]] for table in tables])
        sizes = np.array([[len(table)] for table in tables])
        return cls(np.concatenate(list(distinct.values())), stops - sizes, stops - 1)

    def search(self, g: Graph, x: str) -> str:
        """Return, by binary search, the index of the last row whose first entry is at most `x`.

        If a table has no such row, the index is that of its first row.
        """
        place: Any = self.first
        for level in reversed(range(max(int((self.last - self.first).max()).bit_length(), 1))):
            probe = g("Min", g("Add", place, 1 << level), self.last)
            place = g("Where", g("LessOrEqual", self.at(g, 0, probe), x), probe, place)
        return str(place)

    def at(self, g: Graph, entry: int, place: str) -> str:
        """Return column `entry` of the joined tables at the row indices in `place`."""
        return g("Gather", self.joined[:, entry], place)


def _clipped(g: Graph, x: str, low: Any, high: Any) -> str:
    """Return `x` clipped to the range from `low` to `high`, with NaN replaced by `low`."""
    return g("Min", g("Where", g("Greater", x, low), x, low), high)


def _is_gap(g: Graph, x: str) -> str:
    """Return whether `x` is NaN. This avoids IsNaN, which the runtime tract lacks for doubles."""
    return g("Not", g("Equal", x, x))


def _keeping_gaps(g: Graph, x: str, y: str) -> str:
    """Return `y`, with NaN wherever `x` is NaN."""
    return g("Where", _is_gap(g, x), x, y)


def interpolate(g: Graph, batch: Batch) -> str:
    """Interpolate linearly through a table of points (x, y), with constant ends and NaN kept."""
    x, tables = batch.input(0), _Tables.of(batch.parameters(0))
    inside = _clipped(g, x, tables.joined[tables.first, 0], tables.joined[tables.last, 0])
    below = tables.search(g, inside)
    above = g("Min", g("Add", below, 1), tables.last)
    x0, y0 = tables.at(g, 0, below), tables.at(g, 1, below)
    offset = g("Sub", inside, x0)
    width = g("Where", g("Greater", offset, 0.0), g("Sub", tables.at(g, 0, above), x0), 1.0)
    rise = g("Mul", g("Div", offset, width), g("Sub", tables.at(g, 1, above), y0))
    return _keeping_gaps(g, x, g("Add", y0, rise))


def staircase(g: Graph, batch: Batch) -> str:
    """Return the y of the last point (x, y) of a table that lies at or before the input."""
    tables = _Tables.of(batch.parameters(0))
    return tables.at(g, 1, tables.search(g, batch.input(0)))


def match(g: Graph, batch: Batch) -> str:
    """Return the y of the point (x, y) whose x equals the first input, or else the second input."""
    x, tables = batch.input(0), _Tables.of(batch.parameters(0))
    place = tables.search(g, x)
    is_found = g("Equal", tables.at(g, 0, place), x)
    return g("Where", is_found, tables.at(g, 1, place), batch.input(1))


def to_single(g: Graph, batch: Batch) -> str:
    """Round the input to float32, and return it as float64."""
    return g.to_double(g("Cast", batch.input(0), to=TensorProto.FLOAT))


def curve(g: Graph, batch: Batch) -> str:
    """Evaluate a piecewise polynomial on [0, 1], as `_basis/curves.py` tabulates it.

    All calls of the batch share one curve. Its parameter holds the starts of the pieces, their
    coefficients, and the smallest distance from an end at which the curve is evaluated.
    """
    u, (starts, pieces, floor) = batch.input(0), batch.parameters(0)[0]
    inside, tables = _clipped(g, u, 0.0, 1.0), _Tables.of([starts[:, None]])
    distance = g("Max", g("Min", inside, g("Sub", 1.0, inside)), floor)
    piece = tables.search(g, distance)
    offset = g("Sub", distance, tables.at(g, 0, piece))
    sides = g("Sub", len(starts) - 1, piece), g("Add", len(starts), piece)
    piece = g("Where", g("Greater", inside, 0.5), *sides)
    return _keeping_gaps(g, u, _horner(g, pieces, piece, offset))


def _horner(g: Graph, pieces: Array, piece: str, variable: str) -> str:
    """Evaluate the polynomials whose coefficients are the rows numbered `piece` of `pieces`."""
    total = g("Gather", pieces[:, -1], piece)
    for coefficients in pieces.T[-2::-1]:
        total = g("Add", g("Mul", total, variable), g("Gather", coefficients, piece))
    return total


def _row_at(g: Graph, position: str, tables: _Tables) -> tuple[str, str]:
    """Return the index in `tables.joined` of the row at a fractional position, and the fraction."""
    position = _clipped(g, position, 0.0, (tables.last - tables.first).astype(np.float64))
    whole = g("Cast", position, to=TensorProto.INT64)
    return g("Add", whole, tables.first), g("Sub", position, g.to_double(whole))


def polynomial(g: Graph, batch: Batch) -> str:
    """Evaluate a table of polynomial pieces at the fractional row number in the input."""
    tables = _Tables.of(batch.parameters(0))
    return _horner(g, tables.joined, *_row_at(g, batch.input(0), tables))


def within(g: Graph, batch: Batch) -> str:
    """Return the parameter `inside` where ``low <= x <= high``, and `outside` elsewhere."""
    x, (low, high, inside, outside) = batch.input(0), map(batch.numbers, range(4))
    is_within = g("And", g("LessOrEqual", low, x), g("LessOrEqual", x, high))
    return g("Where", is_within, inside, outside)


def mask(g: Graph, batch: Batch) -> str:
    """Return the first input, with 0 where the second input is 0 or negative."""
    return g("Where", g("LessOrEqual", batch.input(1), 0.0), 0.0, batch.input(0))


def multiply(g: Graph, batch: Batch) -> str:
    """Return the product of the two inputs and a scale."""
    return g("Mul", batch.input(0), g("Mul", batch.input(1), batch.numbers(0)))


def add(g: Graph, batch: Batch) -> str:
    """Return ``(x - origin) * scale + onto`` for the inputs x and onto."""
    shifted = g("Sub", batch.input(0), batch.numbers(0))
    return g("Add", g("Mul", shifted, batch.numbers(1)), batch.input(1))


def wrap(g: Graph, batch: Batch) -> str:
    """Return the input modulo a period, as a number that is not negative."""
    period = batch.numbers(0)
    rest = g("Mod", batch.input(0), period, fmod=1)
    return g("Where", g("Less", rest, 0.0), g("Add", rest, period), rest)


def _reciprocal(g: Graph, x: str, divisor: str) -> str:
    """Return ``1 / divisor``: NaN where the divisor is not positive, and 0 where `x` is a gap."""
    inverse = g("Where", g("Greater", divisor, 0.0), g("Div", 1.0, divisor), np.nan)
    return g("Where", _is_gap(g, x), 0.0, inverse)


def over_linear(g: Graph, batch: Batch) -> str:
    """Return ``1 / (1 + x)``, the factor for ``divisor="linear"``."""
    x = batch.input(0)
    return _reciprocal(g, x, g("Add", x, 1.0))


def over_exp(g: Graph, batch: Batch) -> str:
    """Return ``1 / exp(x)``, the factor for ``divisor="exp"``."""
    x = batch.input(0)
    return _reciprocal(g, x, g("Exp", x))


def lookup(g: Graph, batch: Batch) -> str:
    """Interpolate a vector linearly at the position in the first input; multiply by the second."""
    tables = _Tables.of([vector[:, None] for vector in batch.parameters(0)])
    below, fraction = _row_at(g, batch.input(0), tables)
    y0, y1 = (tables.at(g, 0, p) for p in (below, g("Min", g("Add", below, 1), tables.last)))
    return g("Mul", batch.input(1), g("Add", y0, g("Mul", fraction, g("Sub", y1, y0))))


def _next_degree(g: Graph) -> Any:
    """Return the body of the Scan that computes ``p[k + 1] = (a x + b) p[k] - c p[k - 1]``.

    Values are copied by a Sum of one input, because skl2onnx would remove an Identity.
    """
    states, factors = ([g.name() for _ in range(3)] for _ in range(2))
    (x, before, last), (a, b, c) = states, factors
    ax, line, rise, fall, *outputs = (g.name() for _ in range(8))
    nodes = [
        ("Mul", [a, x], ax),
        ("Add", [ax, b], line),
        ("Mul", [line, last], rise),
        ("Mul", [c, before], fall),
        ("Sum", [x], outputs[0]),
        ("Sum", [last], outputs[1]),
        ("Sub", [rise, fall], outputs[2]),
        ("Sum", [outputs[2]], outputs[3]),
    ]
    inputs, results = (
        [helper.make_tensor_value_info(name, TensorProto.DOUBLE, [None, None]) for name in names]
        for names in (states + factors, outputs)
    )
    made = [helper.make_node(operator, given, [output]) for operator, given, output in nodes]
    return helper.make_graph(made, g.name(), inputs, results)


def recur(g: Graph, batch: Batch) -> str:
    """Evaluate polynomials at the first input by their recurrence, times the second input.

    A call's parameters are a token that identifies its recurrence, the table of that recurrence's
    coefficients, and the row of the table that makes the wanted degree. Calls with the same token
    share one evaluation. All tables in a batch must have the same length.
    """
    tokens, tables, degrees = (
        batch.parameters(0),
        batch.parameters(1),
        np.array(batch.parameters(2)),
    )
    _, firsts, numbers = np.unique(tokens, return_index=True, return_inverse=True)
    x, start = batch.input(0, firsts.tolist()), batch.input(1, firsts.tolist())
    factors = np.stack([tables[i] for i in firsts], axis=2)[..., None].swapaxes(0, 1)
    outputs = [g.name() for _ in range(4)]
    inputs = [x, g("Mul", start, 0.0), start, *factors]
    g.add("Scan", inputs, outputs, body=_next_degree(g), num_scan_inputs=3)
    return g("Gather", g("Flatten", outputs[-1], axis=2), degrees * len(firsts) + numbers)
