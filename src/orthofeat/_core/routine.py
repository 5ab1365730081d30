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

# A program's inputs are a vector for each column, except that a matrix may hold the first columns.
KernelInputs: TypeAlias = tuple[Vector, ...]

# An output of more bytes than this may be written past the cache, since it would be evicted before
# anyone read it.
_STREAMING_BYTES = 1 << 25
# The number of values that Python converts or derives for one block of rows. Larger blocks need
# fewer calls but more temporary memory.
_BLOCK_VALUES = 1 << 19
# The estimated cost of deriving one value in Python, in the units of `PARALLEL_WORK`.
_DERIVED_WORK = 100
# A program with several sections gets blocks of up to this many times the usual length. Longer
# blocks reload the sections' tables less often, but delay Ctrl-C.
_MAX_BLOCK_MULTIPLE = 12


class Destination(Enum):
    """What is known of an output's memory, which decides whether to write it past the cache."""

    # The memory is newly allocated. The system clears each page as it is first touched, which
    # leaves the page in cache.
    NEW = auto()
    IN_USE = auto()  # memory that the caller supplied, and may have touched already
    READ_SOON = auto()  # memory that is read right afterwards, so it should stay in cache


class PythonInput(NamedTuple):
    """A function of an input column that Python evaluates, rather than the kernel.

    The function's values are passed to the program as an extra input, after the columns.
    """

    column: int
    function: Callable[[Array], Array]
    formula: str  # the function as a formula in x if it has a simple one, or else its name in words


def column_of(inputs: KernelInputs, j: int) -> Vector:
    """Return column `j` of `inputs`, whose first entry may be a matrix of several columns."""
    if inputs[0].ndim == 1:
        return inputs[j]
    matrix = np.asarray(inputs[0])
    return matrix[:, j] if j < matrix.shape[1] else inputs[j - matrix.shape[1] + 1]


def merge_status(statuses: Iterable[int]) -> int:
    """Return the bitwise OR of the status flags of several kernel runs."""
    return reduce(operator.or_, statuses, 0)


class Routine:
    """A compiled kernel program, with methods that run it over blocks of rows.

    `store`, `dot` and `project` return the kernel's status flags, such as `SAW_NAN`.
    """

    def __init__(
        self,
        instructions: list[tuple[Any, ...]],
        breaks: Sequence[int],
        derived: Sequence[PythonInput],
    ) -> None:
        self._program = program = Program(instructions, tuple(breaks))
        self.instructions, self.derived = tuple(instructions), tuple(derived)
        self.n_outputs = program.n_outputs
        self.work = program.cost + _DERIVED_WORK * len(derived)  # estimated cost of one row

    def store(
        self, inputs: KernelInputs, out: Array, destination: Destination = Destination.NEW
    ) -> int:
        """Write the features of `inputs` to `out`."""
        if len(out) * self.work < PARALLEL_WORK:
            return self._program.store(self._prepare(inputs), out)
        # New pages are still in cache when written only if the output is filled in a single sweep.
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
        """Write ``features @ weights.T`` to `out`.

        If `groups` assigns a number to each feature, `out` gets a separate sum for each number.
        """
        work = self.work + self._program.n_made * (len(weights) // 2)
        work += 0 if groups is None else out.shape[1]
        return self._run(
            lambda block, rows: self._program.dot(block, weights, out[rows], groups), inputs, work
        )

    def project(self, inputs: KernelInputs, values: Array, sums: Array) -> int:
        """Add ``values.T @ features`` to `sums`.

        This runs on the calling thread, so that the caller controls the order of summation.
        """
        return self._program.project(self._prepare(inputs), values, sums)

    def _prepare(self, inputs: KernelInputs) -> tuple[Any, ...]:
        """Return `inputs` in a form that the kernel can read, followed by the derived values."""
        arrays = tuple(map(kernel_ready, inputs))
        if self.derived:
            arrays += tuple(
                function(np.asarray(column_of(inputs, j))) for j, function, _ in self.derived
            )
        return arrays

    def _run(
        self, function: Callable[[tuple[Any, ...], slice], int], inputs: KernelInputs, work: int
    ) -> int:
        """Call ``function(inputs of a block, its rows)`` on all blocks, and merge the statuses.

        Blocks are kept short enough that their converted and derived values take little memory.
        `work` is the estimated cost of one row.
        """
        n_rows = len(inputs[0])
        n_made = len(self.derived) + sum(np.size(a[:1]) for a in inputs if not is_kernel_ready(a))
        max_rows = max(_BLOCK_VALUES // n_made, 256) if n_made else max(n_rows, 1)

        def run_block(rows: slice) -> int:
            is_all_rows = rows.stop - rows.start == n_rows
            return function(
                self._prepare(inputs if is_all_rows else tuple(a[rows] for a in inputs)), rows
            )

        # Each section reloads its tables for every block, so more sections get longer blocks.
        length = min(self._program.n_sections, _MAX_BLOCK_MULTIPLE)
        return merge_status(map_rows(run_block, n_rows, work, max_rows, length))
