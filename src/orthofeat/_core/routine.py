"""Running a kernel program over rows, on all threads."""

import operator
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import reduce
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from orthofeat._core.arrays import Array, Vector, is_kernel_ready, kernel_ready
from orthofeat._core.threads import PARALLEL_WORK, map_rows
from orthofeat._kernels import Program

KernelInputs: TypeAlias = tuple[
    Vector, ...
]  # a vector for each column; a matrix may hold the first ones

# An output larger than this will have left the cache before anyone reads it.
_STREAMING_BYTES = 1 << 25
# Values converted or derived in Python for one block of rows.
_BLOCK_VALUES = 1 << 19
_DERIVED_WORK = 100
# As a multiple of the usual. Ctrl-C is not heard during a block.
_LONGEST_BLOCKS = 12


class Destination(Enum):
    """What is known of an output's memory, which decides whether to write it past the cache."""

    NEW = auto()  # the system clears each page as it is first touched, which leaves it in cache
    IN_USE = auto()
    READ_SOON = auto()


class Derived(NamedTuple):
    """A function of a column. Its values follow the columns among the program's inputs."""

    column: int
    function: Callable[[Array], Array]
    formula: str  # in x, if it has a simple one; or else words that name it


def column_of(inputs: KernelInputs, j: int) -> Vector:
    if inputs[0].ndim == 1:
        return inputs[j]
    matrix = np.asarray(inputs[0])
    return matrix[:, j] if j < matrix.shape[1] else inputs[j - matrix.shape[1] + 1]


def merge_status(statuses: Iterable[int]) -> int:
    return reduce(operator.or_, statuses, 0)


class Routine:
    """A program, fed a block of rows at a time. Each run returns the kernel's status bits."""

    def __init__(
        self, instructions: list[tuple[Any, ...]], breaks: Sequence[int], derived: Sequence[Derived]
    ) -> None:
        self._program = program = Program(instructions, tuple(breaks))
        self.instructions, self.derived = tuple(instructions), tuple(derived)
        self.n_outputs = program.n_outputs
        self.work = program.cost + _DERIVED_WORK * len(derived)  # for one row

    def store(
        self, inputs: KernelInputs, out: Array, destination: Destination = Destination.NEW
    ) -> int:
        """out = features"""
        if len(out) * self.work < PARALLEL_WORK:
            return self._program.store(self._ready(inputs), out)
        # Only one sweep along the rows meets new pages while they are still in cache.
        in_one_sweep = (
            out.strides[-1] == out.itemsize and out.ndim == 2 and self._program.n_sections == 1
        )
        is_cached = destination is Destination.READ_SOON or (
            destination is Destination.NEW and in_one_sweep
        )
        streaming = not is_cached and out.nbytes > _STREAMING_BYTES
        return self._run(
            lambda block, rows: self._program.store(block, out[rows], streaming), inputs, self.work
        )

    def dot(
        self, inputs: KernelInputs, weights: Array, out: Array, groups: Array | None = None
    ) -> int:
        """out = features @ weights.T; with `groups`, as a sum for each group of features."""
        work = self.work + self._program.n_made * (len(weights) // 2)
        work += 0 if groups is None else out.shape[1]
        return self._run(
            lambda block, rows: self._program.dot(block, weights, out[rows], groups), inputs, work
        )

    def project(self, inputs: KernelInputs, values: Array, sums: Array) -> int:
        """sums += values.T @ features, on this thread, so that the caller orders the sums."""
        return self._program.project(self._ready(inputs), values, sums)

    def _ready(self, inputs: KernelInputs) -> tuple[Any, ...]:
        arrays = tuple(map(kernel_ready, inputs))
        if self.derived:
            arrays += tuple(
                function(np.asarray(column_of(inputs, j))) for j, function, _ in self.derived
            )
        return arrays

    def _run(
        self, function: Callable[[tuple[Any, ...], slice], int], inputs: KernelInputs, work: int
    ) -> int:
        """Call `function` on blocks of rows whose converted and derived values are few."""
        n_rows = len(inputs[0])
        made = len(self.derived) + sum(np.size(a[:1]) for a in inputs if not is_kernel_ready(a))
        max_rows = max(_BLOCK_VALUES // made, 256) if made else max(n_rows, 1)

        def run_block(rows: slice) -> int:
            whole = rows.stop - rows.start == n_rows
            return function(self._ready(inputs if whole else tuple(a[rows] for a in inputs)), rows)

        # Each section fetches its tables anew for every block.
        length = min(self._program.n_sections, _LONGEST_BLOCKS)
        return merge_status(map_rows(run_block, n_rows, work, max_rows, length))
