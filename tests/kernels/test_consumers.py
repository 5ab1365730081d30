import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import (
    Guarded,
    dtypes,
    laid_out,
    layouts,
    op,
    row_counts,
    run,
    seeds,
    unaligned,
)
from numpy.testing import assert_allclose, assert_array_equal

from orthofeat._kernels import SAW_NAN, Piecewise, Program

widths = st.sampled_from([0, 1, 2, 3, 4, 5, 7, 8, 31, 32, 33, 37, 70])
X, OUT, WEIGHTS = np.ones((5, 2)), np.empty((5, 2)), np.ones((2, 2))


def copier(width):
    return Program([op("load", j, output=j) for j in range(width)])


def whole_numbers(rng, *shape):
    """Their sums and products are exact in any order."""
    return rng.integers(-99, 100, shape).astype(np.float64)


@pytest.mark.parametrize("layout", ["C", "F", "reversed", "spaced", "unaligned C", "unaligned F"])
@given(row_counts, widths, dtypes, layouts, dtypes, st.booleans(), seeds)
def test_store_in_any_layout(isa, layout, n, width, in_dtype, in_layout, dtype, streaming, seed):
    values = np.random.default_rng(seed).normal(size=(n, width)).astype(in_dtype)
    out = Guarded((n, width), dtype, layout)
    assert copier(width).store((laid_out(values, in_layout),), out.array, streaming) == 0
    assert_array_equal(out.result(), values.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n", [15, 16, 17, 31, 48, 1061])
def test_streaming_stores_at_every_alignment(isa, dtype, n):
    values, program = np.random.default_rng(n).normal(size=(n, 3)), copier(3)
    for shift in range(64):
        out = Guarded(values.shape, dtype, "F", shift)
        program.store((values,), out.array, True)
        assert_array_equal(out.result(), values.astype(dtype))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("width", [8, 15, 16, 24, 37, 48, 160])
@pytest.mark.parametrize("margin", [0, 16])
def test_rows_are_streamed_at_every_alignment(isa, dtype, width, margin):
    """With a margin, the output is some columns of a wider matrix."""
    values = np.random.default_rng(width).normal(size=(301, width))
    for shift in [*range(0, 64, 4), 1]:
        out = Guarded((301, width + margin), dtype, "C", shift)
        out.array[:] = 7
        copier(width).store((values,), out.array[:, :width], True)
        assert_array_equal(out.result(), np.c_[values, np.full((301, margin), 7)].astype(dtype))


@pytest.mark.parametrize("layout", ["C", "F", "unaligned F"])
@pytest.mark.parametrize("n", [100, 2047, 2048, 2049, 7001])
def test_columns_that_are_mapped_in_batches(isa, layout, n):
    values, knots = np.random.default_rng(n).normal(size=(n, 9)), np.linspace(-2, 2, 30)
    values[-1, 4] = np.nan
    table, instructions = Piecewise(knots, knots**3), []
    for j in range(9):
        instructions += [op("load", j, slot=2), op("map", 2, output=j, table=table)]
    program, expected = Program(instructions), np.interp(values, knots, knots**3)
    for shift in (0, 8, 40):
        out = Guarded(values.shape, layout=layout, shift=shift)
        out.array[:] = values
        assert program.store((out.array,), out.array, True) == SAW_NAN  # in place
        assert_allclose(out.result(), expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize("dtype", "bhilqBHILQ")
@given(row_counts, layouts, seeds)
def test_integers_are_read_as_numpy_converts_them(dtype, n, layout, seed):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max, (n, 2), dtype, True)
    out = np.empty((n, 2))
    copier(2).store((laid_out(values, layout),), out)
    assert_array_equal(out, values.astype(np.float64))


def test_any_byte_but_zero_is_true():
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    assert run([op("load", 0, output=0)], flags).ravel().tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8"])
def test_codes_stand_for_values_and_stray_codes_for_the_last(dtype):
    codes, out = np.array([1, 0, -1, 2, 3, 127, -128], dtype), np.empty(7)
    copier(1).store(((codes, np.array([5.0, 6.0, 9.0])),), out)
    assert out.tolist() == [6, 5, 9, 9, 9, 9, 9]
    for values in (np.empty(0), np.ones(3, "f4"), np.ones(6)[::2], unaligned(np.ones(3))):
        with pytest.raises(TypeError, match="codes"):
            copier(1).store(((codes, values),), out)
    with pytest.raises(TypeError, match="codes"):
        copier(1).store(((out, np.ones(3)),), out)
    with pytest.raises(TypeError, match="float"):
        copier(1).store((out,), codes)


def test_inputs_are_numbered_across_arrays(isa):
    first, second = np.arange(40.0), np.broadcast_to(np.float32(7), (40, 2))
    third = np.broadcast_to(np.arange(3.0), (40, 3))
    out = np.empty((40, 5))
    copier(5).store((first, np.empty((40, 0)), second, third), out)
    assert_array_equal(out, np.column_stack([first, second, third])[:, :5])


@given(row_counts, widths, st.integers(0, 5), dtypes, layouts, seeds)
def test_dot(isa, n, width, targets, dtype, layout, seed):
    rng = np.random.default_rng(seed)
    features, weights = whole_numbers(rng, n, width), whole_numbers(rng, targets, width)
    out = Guarded((n, targets), dtype, layout)
    copier(width).dot((features,), weights, out.array)
    assert_array_equal(out.result(), features @ weights.T)


@given(row_counts, widths, st.integers(0, 5), dtypes, layouts, seeds)
def test_project_adds_to_the_sums(isa, n, width, targets, dtype, layout, seed):
    rng = np.random.default_rng(seed)
    features, values = whole_numbers(rng, n, width), whole_numbers(rng, n, targets)
    sums = Guarded((targets, width))
    sums.array[:] = 3
    copier(width).project((features,), laid_out(values.astype(dtype), layout), sums.array)
    assert_array_equal(sums.result(), values.T @ features + 3)


def test_dot_of_a_row_does_not_depend_on_its_neighbours(isa):
    rng = np.random.default_rng(0)
    features, weights = rng.normal(size=(150, 37)), rng.normal(size=(1, 37))
    program, together, alone = copier(37), np.empty(150), np.empty(150)
    program.dot((features,), weights, together)
    for i in range(150):
        program.dot((features[i : i + 1],), weights, alone[i : i + 1])
    assert_array_equal(alone, together)


def test_unaligned_weights_are_read_but_never_written(isa):
    out = np.empty((5, 2))
    copier(2).dot((X,), unaligned(WEIGHTS), out)
    assert_array_equal(out, X @ WEIGHTS)
    with pytest.raises(ValueError, match="aligned"):
        copier(2).project((X,), X, unaligned(WEIGHTS))


@pytest.mark.parametrize(
    "array",
    [
        *(np.ones((5, 2), dtype) for dtype in (">i8", "f2", ">f8", ">f4", "c8", "O", "f8,f8")),
        np.ones(()),
        np.ones((5, 2, 1)),
        [[1.0, 1.0]] * 5,
        None,
    ],
)
def test_buffers_of_other_types_are_refused(array):
    with pytest.raises(TypeError):
        copier(2).store((array,), OUT)
    with pytest.raises(TypeError):
        copier(2).store((X,), array)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("store", ((X[:4],), OUT), "4 rows, not 5"),
        ("store", ((X, X[:4]), OUT), "4 rows, not 5"),
        ("store", ((X[:, :1],), OUT), "1 columns, not 2"),
        ("store", ((), OUT), "0 columns, not 2"),
        ("store", ((X,), OUT[:, :1]), "must have 2 columns"),
        ("store", ((X,), np.empty((5, 3))), "must have 2 columns"),
        ("store", ((X,), laid_out(X, "C")), "read-only"),
        ("dot", ((X,), WEIGHTS[:1], OUT), "do not match"),
        ("dot", ((X,), np.ones((2, 3)), OUT), "do not match"),
        ("dot", ((X,), WEIGHTS.T, OUT), "contiguous"),
        ("dot", ((X,), WEIGHTS, laid_out(X, "C")), "read-only"),
        ("project", ((X,), X, WEIGHTS[:1]), "do not match"),
        ("project", ((X,), X[:4], WEIGHTS), "5 rows, not 4"),
        ("project", ((X,), X, laid_out(WEIGHTS, "C")), "read-only"),
    ],
)
def test_buffers_of_the_wrong_shape_are_refused_and_released(method, arguments, message):
    before = [sys.getrefcount(array) for array in (X, OUT, WEIGHTS)]
    with pytest.raises(ValueError, match=message):
        getattr(copier(2), method)(*arguments)
    gone = [sys.getrefcount(array) for array in (X, OUT, WEIGHTS)]
    assert gone == before


def test_a_run_releases_its_buffers():
    x, out = np.ones(3), np.empty(3)
    before = sys.getrefcount(x), sys.getrefcount(out)
    copier(1).store((x,), out)
    assert (sys.getrefcount(x), sys.getrefcount(out)) == before


def test_scratch_too_large_to_count_is_refused(isa):
    values = np.broadcast_to(0.0, (512, 2**50))
    with pytest.raises(MemoryError, match=str(2**50)):
        Program([]).project((), values, np.empty((2**50, 0)))


@given(row_counts, seeds, layouts, st.integers(1, 3), st.booleans())
def test_dot_by_groups(n_rows, seed, layout, n_sums, in_sections):
    rng = np.random.default_rng(seed)
    x, weights = rng.integers(0, 50, n_rows).astype(float), rng.normal(size=(n_sums, 80))
    half = [op("load", 0, slot=2), op("within", 2, count=40, output=0, numbers=(0, 9, 2, 1))]
    other = [half[0], op("within", 2, count=40, output=40, numbers=(5, 5, 3, -1))]
    program, F = Program(half + other, (2,) * in_sections), run(half + other, x)
    groups = np.sort(rng.integers(0, 6, 80))[:: rng.choice([1, -1])].copy()
    groups[rng.integers(80)] = 3
    out = Guarded((n_rows, 7 * n_sums), layout=layout)
    program.dot((x,), weights, out.array, groups)
    expected = np.einsum("ij,kj,jg->ikg", F, weights, np.eye(7)[groups])
    assert_allclose(out.result(), expected.reshape(n_rows, 7 * n_sums), atol=1e-11)
    for wrong in (groups - 4, groups + 4, groups[1:]):
        with pytest.raises(ValueError, match="group"):
            program.dot((x,), weights, out.array, wrong)
