"""Writing kernel programs, and running them over rows on all threads.

A program says what to do to a tile of rows; ``src/_kernels/program.pyx`` defines it.
"""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import Any

from orthofeat._core.arrays import Array, kernel_ready
from orthofeat._core.threads import PARALLEL_WORK, map_rows
from orthofeat._kernels import OPCODES, Constants, Curve, Piecewise, Program

ONES = 1  # the slot that holds 1.0
NOWHERE = -1  # as a slot: do not keep; as an output: not a feature

# An output larger than this will have left the cache before anyone reads it.
_STREAMING_BYTES = 1 << 25


class ProgramBuilder:
    """Collects instructions.

    Each method makes rows from slots. It keeps them in the slots from `to` on, and emits
    them as the features from number `output` on. It returns `to`.
    """

    def __init__(self) -> None:
        self._instructions: list[tuple[Any, ...]] = []
        self._n_slots = ONES + 1

    def slots(self, count: int = 1) -> int:
        """Reserve consecutive slots, and return the first."""
        self._n_slots += count
        return self._n_slots - count

    def build(self) -> Program:
        return Program(self._instructions)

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

    def apply(
        self, function: Piecewise | Curve, x: int, to: int = NOWHERE, output: int = NOWHERE
    ) -> int:
        code = "map" if isinstance(function, Piecewise) else "curve"
        return self._add(code, x, to, output, table=function)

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


def merge_status(statuses: Iterable[int]) -> int:
    return reduce(or_, statuses, 0)


def should_stream(out: Array) -> bool:
    return out.nbytes > _STREAMING_BYTES


def store(program: Program, inputs: tuple[Array, ...], out: Array) -> int:
    """Write the features of `inputs` to `out`, and return the kernel's status bits."""
    if len(out) * program.cost < PARALLEL_WORK:
        return program.store(tuple(map(kernel_ready, inputs)), out)
    streaming = should_stream(out)

    def store_rows(rows: slice) -> int:
        block = tuple(kernel_ready(array[rows]) for array in inputs)
        return program.store(block, out[rows], streaming)

    return merge_status(map_rows(store_rows, len(out), program.cost))
