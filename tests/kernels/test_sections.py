"""Sections and staged rows change where the time goes, and no bit of a result."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import Guarded, dtypes, layouts, op, row_counts, seeds
from numpy.testing import assert_array_equal

from orthofeat._basis.families import LEGENDRE, recurrence
from orthofeat._kernels import Constants, Program

TABLE = Constants(recurrence(LEGENDRE, 400))


def blocks_of(degrees, order):
    """Two instructions for each column, whose outputs lie in the given order."""
    starts = dict(zip(order, np.cumsum([0] + [degrees[j] for j in order]).tolist(), strict=False))
    return [
        instruction
        for j, degree in enumerate(degrees)
        for instruction in (
            op("load", j, slot=2),
            op("recur", 2, b=1, count=degree, output=starts[j], table=TABLE),
        )
    ]


@given(seeds, row_counts, dtypes, layouts, st.sampled_from([0, 8, 24]), st.booleans())
def test_results_are_those_of_one_section(isa, seed, n, dtype, layout, shift, streaming):
    rng = np.random.default_rng(seed)
    degrees = rng.choice([1, 3, 8, 13, 40, 400], 5).tolist()
    instructions = blocks_of(degrees, rng.permutation(5).tolist() if seed % 2 else range(5))
    breaks = tuple(np.sort(2 * rng.integers(0, 6, rng.integers(0, 4))).tolist())
    whole, broken = Program(instructions), Program(instructions, breaks)
    X = rng.uniform(-1, 1, (n, 5))

    expected, out = (
        np.empty((n, sum(degrees)), dtype),
        Guarded((n, sum(degrees)), dtype, layout, shift),
    )
    whole.store((X,), expected)
    broken.store((X,), out.array, streaming)
    assert_array_equal(out.result(), expected)

    weights, values = rng.normal(size=(2, sum(degrees))), rng.normal(size=(n, 2))
    dots, sums = np.empty((2, n, 2)), np.zeros((2, *weights.shape))
    for k, program in enumerate((whole, broken)):
        program.dot((X,), weights, dots[k])
        program.project((X,), values, sums[k])
    assert_array_equal(*dots)
    assert_array_equal(*sums)


@pytest.mark.parametrize("breaks", [(-1,), (5,), (2, 0)])
def test_breaks_must_be_instructions_in_order(breaks):
    with pytest.raises(ValueError, match="breaks"):
        Program(blocks_of([2, 2], [0, 1]), breaks)
