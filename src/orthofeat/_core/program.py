"""Writing kernel programs.

A program says what to do to a tile of rows; ``src/_kernels/program.pyx`` defines it.
"""

from collections.abc import Callable
from typing import Any

from orthofeat._core.arrays import Array
from orthofeat._core.routine import Derived, Routine
from orthofeat._kernels import OPCODES, Constants, Curve, KeyIndex, Piecewise

ZEROS, ONES = 0, 1  # the slots that hold those numbers
NOWHERE = -1  # as a slot: do not keep; as an output: not a feature


class ProgramBuilder:
    """Collects instructions.

    Each method makes rows from slots. It keeps them in the slots from `to` on, and emits
    them as the features from number `output` on. It returns `to`.

    Only a program that calls `derive` needs `n_columns`, the width of its input.
    """

    def __init__(self, n_columns: int = 0) -> None:
        self._n_columns = n_columns
        self._derived: list[Derived] = []
        self._instructions: list[tuple[Any, ...]] = []
        self._breaks: list[int] = []
        self._n_slots = ONES + 1

    def slots(self, count: int = 1) -> int:
        """Reserve consecutive slots, and return the first."""
        self._n_slots += count
        return self._n_slots - count

    def begin_section(self) -> None:
        """Promise that no slot filled so far is read again."""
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
        if count:
            self._instructions.append(
                (OPCODES[code], a, b, count, to, output, table, offset, numbers)
            )
        return to

    def load(self, column: int, to: int = NOWHERE, output: int = NOWHERE) -> int:
        return self._add("load", column, to, output)

    def derive(self, column: int, function: Callable[[Array], Array], formula: str, to: int) -> int:
        """Load a function of a column that only Python can evaluate."""
        self._derived.append(Derived(column, function, formula))
        return self.load(self._n_columns + len(self._derived) - 1, to=to)

    def apply(
        self, function: Piecewise | Curve, x: int, to: int = NOWHERE, output: int = NOWHERE
    ) -> int:
        code = "map" if isinstance(function, Piecewise) else "curve"
        return self._add(code, x, to, output, table=function)

    def match(self, index: KeyIndex, key: int, to: int = NOWHERE, output: int = NOWHERE) -> int:
        """The place of `key` in `index`, from 1; or 0 if it has none."""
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
        """Row k is ``values[0]`` where ``x - k`` is within `bounds`, else ``values[1]``."""
        return self._add("within", x, to, output, count=count, numbers=bounds + values)

    def mask(self, x: int, keep: int, to: int = NOWHERE, output: int = NOWHERE) -> int:
        """`x`, but zero where `keep` is not positive."""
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
        """Polynomials times `start`. `degrees` begins at 1, or where the last call ended."""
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
        """Like `recur`, for polynomials tabulated from degree 1 on, a row for each knot."""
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
        """The `count` slots from `run` on, each times `factor` and `scale`."""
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
        """``(x - origin) * scale + onto``"""
        return self._add("add", x, to, output, b=onto, numbers=(origin, scale))

    def wrap(self, x: int, period: float, to: int) -> int:
        """`x` modulo `period`. Just below a whole period, it may round up to `period`."""
        return self._add("wrap", x, to, NOWHERE, numbers=(period,))

    def angle(self, x: int, scale: float, to: int) -> int:
        """The arccosine of `x`, times `scale`."""
        return self._add("angle", x, to, NOWHERE, numbers=(scale,))

    def splines(
        self, table: Constants, degree: int, has_ends: bool, x: int, to: int, n_features: int
    ) -> int:
        """The number of the first B-spline that may be non-zero at `x`, and degree + 1 values.

        ``src/_kernels/splines.pyx`` describes the table. `n_features` will be made of the rows.
        """
        numbers = has_ends, n_features
        return self._add("splines", x, to, NOWHERE, count=degree + 2, table=table, numbers=numbers)

    def scatter(self, found: int, degree: int, period: int, count: int, output: int) -> None:
        """Emit `count` B-splines from the rows that `splines` made, numbered modulo `period`."""
        self._add("scatter", found, NOWHERE, output, count=count, numbers=(degree + 1, period))

    def pieces(
        self, position: int, start: int, shape: tuple[int, int], lead: float, output: int
    ) -> None:
        """`start` times a function in polynomial pieces, whose coefficients are weights.

        `shape` counts the pieces and their terms. Piece k starts at position ``k - lead``, and its
        variable is the position less k.
        """
        count, terms = shape
        self._add("pieces", position, NOWHERE, output, b=start, count=count, numbers=(terms, lead))
