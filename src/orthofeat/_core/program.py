"""The builder of kernel programs.

A program is a list of instructions that turn a tile of input rows into features. The instructions
are defined in ``src/_kernels/program.pyx``.
"""

from collections.abc import Callable
from typing import Any

from orthofeat._core.arrays import Array
from orthofeat._core.routine import PythonInput, Routine
from orthofeat._kernels import OPCODES, Constants, Curve, KeyIndex, Piecewise

ZEROS, ONES = 0, 1  # the slots that always hold zeros and ones
# Passed as `to`, this means that a result is not kept; as `output`, that it is not a feature.
NOWHERE = -1


class ProgramBuilder:
    """A list of kernel instructions under construction, which `build` turns into a `Routine`.

    A slot is one scratch row, with a value for each row of the tile. Most methods append an
    instruction that computes one or more scratch rows from slots, and their operands, such as `x`,
    are slot numbers. The results are kept in consecutive slots starting at `to`, and emitted as
    consecutive features starting at number `output`. Methods that take `to` return it.

    `n_columns` is the number of input columns. Only a program that calls `derive` needs it.
    """

    def __init__(self, n_columns: int = 0) -> None:
        self._n_columns = n_columns
        self._derived: list[PythonInput] = []
        self._instructions: list[tuple[Any, ...]] = []
        self._breaks: list[int] = []
        self._n_slots = ONES + 1

    def slots(self, count: int = 1) -> int:
        """Reserve consecutive slots, and return the first."""
        self._n_slots += count
        return self._n_slots - count

    def begin_section(self) -> None:
        """Start a new section of the program. No slot filled so far may be read again."""
        self._breaks.append(len(self._instructions))

    def build(self) -> Routine:
        return Routine(self._instructions, self._breaks, self._derived)

    def _add(
        self,
        code: str,
        a: int,
        to: int,
        output: int,
        *,
        b: int = NOWHERE,
        count: int = 1,
        table: object = None,
        offset: int = 0,
        numbers: tuple[float, ...] = (),
    ) -> int:
        """Append the instruction `code` with operands `a` and `b`, unless `count` is 0."""
        if count:
            self._instructions.append(
                (OPCODES[code], a, b, count, to, output, table, offset, numbers)
            )
        return to

    def load(self, column: int, to: int = NOWHERE, output: int = NOWHERE) -> int:
        """Load the input column numbered `column`."""
        return self._add("load", column, to, output)

    def derive(self, column: int, function: Callable[[Array], Array], formula: str, to: int) -> int:
        """Load ``function(column)``, which Python evaluates for each block.

        `formula` describes the function, for export to ONNX.
        """
        self._derived.append(PythonInput(column, function, formula))
        return self.load(self._n_columns + len(self._derived) - 1, to=to)

    def apply(
        self, function: Piecewise | Curve, x: int, to: int = NOWHERE, output: int = NOWHERE
    ) -> int:
        """Evaluate a tabulated function at `x`."""
        code = "map" if isinstance(function, Piecewise) else "curve"
        return self._add(code, x, to, output, table=function)

    def polynomial(self, table: Constants, position: int, to: int) -> int:
        """Evaluate a piecewise polynomial at `position`, which must not be negative.

        Row k of `table` has the coefficients of piece k, in the variable ``position - k``.
        """
        return self._add("polynomial", position, to, NOWHERE, table=table)

    def match(self, index: KeyIndex, key: int, to: int = NOWHERE, output: int = NOWHERE) -> int:
        """Find the position of `key` in `index`, counting from 1, or 0 if it is not there."""
        return self._add("match", key, to, output, table=index)

    def within(
        self,
        x: int,
        bounds: tuple[float, float],
        values: tuple[float, float] = (1.0, 0.0),
        to: int = NOWHERE,
        output: int = NOWHERE,
        count: int = 1,
    ) -> int:
        """Compute `count` rows that test whether `x` is within shifted bounds.

        Row k is ``values[0]`` where ``x - k`` is within `bounds`, and ``values[1]`` elsewhere.
        """
        return self._add("within", x, to, output, count=count, numbers=bounds + values)

    def mask(self, x: int, keep: int, to: int = NOWHERE, output: int = NOWHERE) -> int:
        """Copy `x`, with zeros where `keep` is not positive."""
        return self._add("mask", x, to, output, b=keep)

    def recur(
        self,
        table: Constants,
        x: int,
        start: int,
        degrees: range,
        to: int = NOWHERE,
        output: int = NOWHERE,
    ) -> int:
        """Evaluate the polynomials of `degrees` at `x` by their recurrence, times slot `start`.

        `degrees` must begin at 1, or where the previous call of `recur` ended.
        """
        b = start if degrees.start == 1 else NOWHERE
        return self._add(
            "recur", x, to, output, b=b, count=len(degrees), table=table, offset=degrees.start - 1
        )

    def lookup(
        self,
        table: Constants,
        position: int,
        start: int,
        degrees: range,
        to: int = NOWHERE,
        output: int = NOWHERE,
    ) -> int:
        """Interpolate tabulated polynomials of `degrees` at `position`, times slot `start`.

        `table` has a row for each knot, and a column for each degree from 1 upwards. `position` is
        a row number, which may be fractional.
        """
        count, offset = len(degrees), degrees.start - 1
        return self._add(
            "lookup", position, to, output, b=start, count=count, table=table, offset=offset
        )

    def multiply(
        self,
        run: int,
        factor: int = ONES,
        count: int = 1,
        to: int = NOWHERE,
        output: int = NOWHERE,
        scale: float = 1.0,
    ) -> int:
        """Multiply each of the `count` slots that start at `run` by slot `factor` and `scale`."""
        return self._add("multiply", run, to, output, b=factor, count=count, numbers=(scale,))

    def add(
        self,
        x: int,
        scale: float,
        onto: int = ZEROS,
        origin: float = 0.0,
        to: int = NOWHERE,
        output: int = NOWHERE,
    ) -> int:
        """Compute ``(x - origin) * scale + onto``, where `x` and `onto` are slots."""
        return self._add("add", x, to, output, b=onto, numbers=(origin, scale))

    def wrap(self, x: int, period: float, to: int) -> int:
        """Compute `x` modulo `period`. A result just below `period` may round up to `period`."""
        return self._add("wrap", x, to, NOWHERE, numbers=(period,))

    def angle(self, x: int, scale: float, to: int) -> int:
        """Compute ``arccos(x) * scale``."""
        return self._add("angle", x, to, NOWHERE, numbers=(scale,))

    def splines(
        self, table: Constants, degree: int, has_ends: bool, x: int, to: int, n_features: int
    ) -> int:
        """Evaluate the ``degree + 1`` B-splines that may be non-zero at `x`.

        The first row of the result is the index of the first of these splines, and the other rows
        are their values. ``src/_kernels/splines.pyx`` describes the table. `n_features` is the
        number of features that will be made from the rows, whose destination the kernel prefetches.
        """
        numbers = has_ends, n_features
        return self._add("splines", x, to, NOWHERE, count=degree + 2, table=table, numbers=numbers)

    def scatter(self, found: int, degree: int, period: int, count: int, output: int) -> None:
        """Emit `count` B-splines as features, from the rows that `splines` left at slot `found`.

        The splines' indices are taken modulo `period`.
        """
        self._add("scatter", found, NOWHERE, output, count=count, numbers=(degree + 1, period))

    def pieces(
        self, position: int, start: int, shape: tuple[int, int], lead: float, output: int
    ) -> None:
        """Emit slot `start` times a piecewise polynomial of `position`.

        The polynomial's coefficients are the `weights` of `Routine.dot` for the features that start
        at `output`. `shape` is (number of pieces, coefficients per piece). Piece k starts at
        position ``k - lead``, and its variable is ``position - k``.
        """
        count, terms = shape
        self._add("pieces", position, NOWHERE, output, b=start, count=count, numbers=(terms, lead))
