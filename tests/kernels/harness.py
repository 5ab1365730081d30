"""Arrays in awkward layouts, and short ways to write kernel programs."""

import numpy as np
from hypothesis import strategies as st

from orthofeat._kernels import OPCODES, Program

# Around the widths of a vector, of four vectors and of a tile.
row_counts = st.sampled_from([0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 65, 127, 513, 1100])
seeds = st.integers(0, 2**32 - 1)
dtypes = st.sampled_from([np.float64, np.float32])
layouts = st.sampled_from(["C", "F", "reversed", "spaced", "unaligned C", "unaligned F"])

_CANARY = 0xA5
_MARGIN = 128


def op(code, a, *, b=-1, count=1, slot=-1, output=-1, table=None, offset=0, numbers=()):
    return (OPCODES[code], a, b, count, slot, output, table, offset, numbers)


def run(instructions, *inputs, dtype=np.float64):
    program = Program(instructions)
    out = np.full((len(inputs[0]), program.n_outputs), -777, dtype)
    program.store(inputs, out)
    return out


def apply(code, table, x):
    instructions = [op("load", 0, slot=2), op(code, 2, output=0, table=table)]
    return run(instructions, np.asarray(x, np.float64))[:, 0]


class Guarded:
    """A matrix amid bytes that must not change, `shift` bytes past a cache line."""

    def __init__(self, shape, dtype=np.float64, layout="C", shift=0):
        rows, columns = shape
        size = np.dtype(dtype).itemsize
        strides = {"C": (columns * size, size), "F": (size, rows * size)}.get(layout[-1])
        if strides is None:
            strides = ((2 * columns + 1) * size, 2 * size)
        span = rows * strides[0] + columns * strides[1]
        self._bytes = np.full(span + 3 * _MARGIN, _CANARY, np.uint8)
        start = 64 + -self._bytes.ctypes.data % 64 + shift + layout.startswith("unaligned")
        self.array = np.ndarray(shape, dtype, self._bytes, start, strides)
        if layout == "reversed":
            self.array = self.array[::-1, ::-1]

    def result(self):
        """Return the matrix, after checking that nothing around it was written."""
        values = self.array.copy()
        self.array[...] = np.full(values.itemsize, _CANARY, np.uint8).view(values.dtype)[0]
        assert (self._bytes == _CANARY).all()
        return values


def laid_out(values, layout):
    """A read-only copy of a matrix."""
    array = Guarded(values.shape, values.dtype, layout).array
    array[...] = values
    array.flags.writeable = False
    return array


def unaligned(values):
    array = np.ndarray(values.shape, values.dtype, np.zeros(values.nbytes + 1, np.uint8), 1)
    array[...] = values
    assert not array.flags.aligned
    return array
