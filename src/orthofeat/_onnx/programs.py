"""A kernel program, followed instruction by instruction on the rows of a graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orthofeat._basis.curves import piece_edges
from orthofeat._core.arrays import Array
from orthofeat._core.program import NOWHERE, ONES, ZEROS
from orthofeat._core.routine import Derived, Routine
from orthofeat._kernels import OPCODES, Constants
from orthofeat._onnx import splines, steps
from orthofeat._onnx.graph import Flow, Row

_CODES = {number: name for name, number in OPCODES.items()}
_FORMULAS = {"1/(1+x)": steps.over_linear, "1/exp(x)": steps.over_exp}


def _matrix(table: Constants) -> Array:
    return np.frombuffer(table.to_bytes()).reshape(table.rows, table.columns)


class Translation:
    """`outputs` holds the row of each feature. With `weights`, `sums` has further rows that are
    part of each sum as they are: the functions in pieces.
    """

    def __init__(
        self,
        flow: Flow,
        routine: Routine,
        columns: Sequence[Row],
        constants: Sequence[Row],
        weights: Array | None,
    ) -> None:
        self._flow, self._weights = flow, weights
        self._columns = [*columns, *(self._derive(d, columns[d.column]) for d in routine.derived)]
        self._slots = dict(zip((ZEROS, ONES), constants, strict=True))
        self._tables: dict[int, Any] = {}
        self.outputs: dict[int, Row] = {}
        self.sums: list[list[Row]] = []
        for number, (code, *fields) in enumerate(routine.instructions):
            self._follow(number, _CODES[code], *fields)

    def _derive(self, derived: Derived, x: Row) -> Row:
        if derived.formula == "x":
            return x
        if derived.formula not in _FORMULAS:
            raise ValueError(
                f"ONNX cannot compute {derived.formula}, which needs Python. Fit with a mapping "
                "such as 'quantile', and no divisor but 'linear' or 'exp'."
            )
        return self._flow.take(_FORMULAS[derived.formula], (x,))

    def _read(self, code: str, table: Any) -> Any:
        if id(table) not in self._tables:
            if code == "map":
                read: Any = np.frombuffer(table.to_bytes()).reshape(-1, 2)
            elif (
                code == "match"
            ):  # sorted by key; the empty buckets become one pair that none matches
                read = np.unique(np.frombuffer(table.to_bytes()).reshape(-1, 2), axis=0)
            elif code == "curve":
                read = piece_edges(table.floor)[:-1], _matrix(table.pieces), table.floor
            else:
                read = _matrix(table)
            self._tables[id(table)] = read
        return self._tables[id(table)]

    def _follow(
        self,
        number: int,
        code: str,
        a: int,
        b: int,
        count: int,
        to: int,
        output: int,
        table: Any,
        offset: int,
        numbers: tuple[float, ...],
    ) -> None:
        take, slots, numbers = self._flow.take, self._slots, tuple(map(float, numbers))
        if (
            code == "pieces"
        ):  # straight ones, whose first coefficients are the values at their nodes
            assert self._weights is not None
            nodes = self._weights[:, output : output + 2 * count : 2]
            self.sums.append([take(steps.lookup, (slots[a], slots[b]), each) for each in nodes])
            return
        if code == "recur" and b != NOWHERE:
            self._recurrence = number, slots[b]
        if to == output == NOWHERE:
            return
        read: Any = None if table is None else self._read(code, table)

        if code == "splines":
            found = splines.evaluate(
                self._flow, slots[a], slots[ZEROS], read, count - 2, numbers[0]
            )
            slots.update(enumerate(found, to))
            return

        def row(k: int) -> Row:
            match code:
                case "load":
                    return self._columns[a]
                case "map":
                    return take(steps.interpolate, (slots[a],), read)
                case "curve":
                    return take(steps.curve, (slots[a],), read, key=id(table))
                case "match":
                    return take(steps.match, (slots[a], slots[ZEROS]), read)
                case "within":
                    low, high, *values = numbers
                    return take(steps.within, (slots[a],), low + k, high + k, *values)
                case "multiply" if b == ONES and numbers == (1,):
                    return slots[a + k]
                case "multiply":
                    return take(steps.multiply, (slots[a + k], slots[b]), *numbers)
                case "lookup":
                    return take(steps.lookup, (slots[a], slots[b]), read[:, offset + k])
                case "recur":
                    token, start = self._recurrence
                    return take(
                        steps.recur, (slots[a], start), token, read, offset + k, key=len(read)
                    )
                case "scatter":
                    size, period = map(int, numbers)
                    found = [slots[a + r] for r in range(size + 1)]
                    return splines.scatter(self._flow, found, slots[ZEROS], k, period)
                case "wrap":
                    return take(steps.wrap, (slots[a],), *numbers)
            return take(
                {"mask": steps.mask, "add": steps.add}[code], (slots[a], slots[b]), *numbers
            )

        rows = list(map(row, range(count)))
        for first, target in ((to, slots), (output, self.outputs)):
            if first != NOWHERE:
                target.update(enumerate(rows, first))
