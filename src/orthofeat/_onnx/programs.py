"""Translating a kernel program into steps on the rows of a graph, instruction by instruction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orthofeat._basis.curves import piece_edges
from orthofeat._core.arrays import Array
from orthofeat._core.program import NOWHERE, ONES, ZEROS
from orthofeat._core.routine import PythonInput, Routine
from orthofeat._kernels import OPCODES, Constants
from orthofeat._onnx import splines, steps
from orthofeat._onnx.graph import Flow, Row

_CODES = {number: name for name, number in OPCODES.items()}
_FORMULAS = {"1/(1+x)": steps.over_linear, "1/exp(x)": steps.over_exp}


def _matrix(table: Constants) -> Array:
    return np.frombuffer(table.to_bytes()).reshape(table.rows, table.columns)


class Translation:
    """A kernel program, translated into steps that are scheduled on `flow`.

    `outputs` maps each feature's number to its row. A model's program may also evaluate piecewise
    linear functions whose values come from `weights`. For each such function, `sums` has a row for
    each output of the loss, which is added to the linear predictor as it is.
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
            self._translate(number, _CODES[code], *fields)

    def _derive(self, derived: PythonInput, x: Row) -> Row:
        """Return the row of a function of the column `x`, or raise if ONNX cannot compute it."""
        if derived.formula == "x":
            return x
        if derived.formula not in _FORMULAS:
            raise ValueError(
                f"ONNX cannot compute {derived.formula}, which needs Python. Fit with a mapping "
                "such as 'quantile', and no divisor but 'linear' or 'exp'."
            )
        return self._flow.schedule(_FORMULAS[derived.formula], (x,))

    def _table_contents(self, code: str, table: Any) -> Any:
        """Return the contents of an instruction's kernel table as arrays, cached by identity."""
        if id(table) not in self._tables:
            if code == "map":
                contents: Any = np.frombuffer(table.to_bytes()).reshape(2, -1).T
            elif code == "match":
                # This sorts the pairs by key, and merges the hash table's empty buckets into one
                # pair that no key matches.
                contents = np.unique(np.frombuffer(table.to_bytes()).reshape(-1, 2), axis=0)
            elif code == "curve":
                contents = piece_edges(table.floor)[:-1], _matrix(table.pieces), table.floor
            else:
                contents = _matrix(table)
            self._tables[id(table)] = contents
        return self._tables[id(table)]

    def _translate(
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
        """Schedule the steps of instruction `number`, and record the rows that it makes.

        The arguments from `code` on are the instruction's fields, as `ProgramBuilder` writes them.
        """
        schedule, slots, numbers = self._flow.schedule, self._slots, tuple(map(float, numbers))
        if code == "pieces":
            # Exported pieces are linear, so their first coefficients are the values at the nodes.
            assert self._weights is not None
            nodes = self._weights[:, output : output + 2 * count : 2]
            self.sums.append([schedule(steps.lookup, (slots[a], slots[b]), each) for each in nodes])
            return
        if code == "recur" and b != NOWHERE:
            self._recurrence = number, slots[b]
        if to == output == NOWHERE:
            return
        contents: Any = None if table is None else self._table_contents(code, table)

        if code == "splines":
            found = splines.evaluate(
                self._flow, slots[a], slots[ZEROS], contents, count - 2, numbers[0]
            )
            slots.update(enumerate(found, to))
            return

        def row(k: int) -> Row:
            """Return the row for result `k` of the instruction."""
            match code:
                case "load":
                    return self._columns[a]
                case "map":
                    return schedule(steps.interpolate, (slots[a],), contents)
                case "curve":
                    return schedule(steps.curve, (slots[a],), contents, key=id(table))
                case "polynomial":
                    return schedule(steps.polynomial, (slots[a],), contents)
                case "match":
                    return schedule(steps.match, (slots[a], slots[ZEROS]), contents)
                case "within":
                    low, high, *values = numbers
                    return schedule(steps.within, (slots[a],), low + k, high + k, *values)
                case "multiply" if b == ONES and numbers == (1,):
                    return slots[a + k]
                case "multiply":
                    return schedule(steps.multiply, (slots[a + k], slots[b]), *numbers)
                case "lookup":
                    return schedule(steps.lookup, (slots[a], slots[b]), contents[:, offset + k])
                case "recur":
                    token, start = self._recurrence
                    return schedule(
                        steps.recur,
                        (slots[a], start),
                        token,
                        contents,
                        offset + k,
                        key=len(contents),
                    )
                case "scatter":
                    size, period = map(int, numbers)
                    found = [slots[a + r] for r in range(size + 1)]
                    return splines.scatter(self._flow, found, slots[ZEROS], k, period)
                case "wrap":
                    return schedule(steps.wrap, (slots[a],), *numbers)
            return schedule(
                {"mask": steps.mask, "add": steps.add}[code], (slots[a], slots[b]), *numbers
            )

        rows = list(map(row, range(count)))
        for first, target in ((to, slots), (output, self.outputs)):
            if first != NOWHERE:
                target.update(enumerate(rows, first))
