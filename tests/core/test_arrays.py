import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from orthofeat._core.arrays import FLOAT32, FLOAT64, allocate, check_out, kernel_ready


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64])
@pytest.mark.parametrize("order", ["C", "F"])
def test_large_arrays_start_on_a_cache_line(dtype, order):
    array = allocate((50_001, 3), dtype, order)
    assert (array.shape, array.dtype, array.ctypes.data % 64) == ((50_001, 3), dtype, 0)
    assert array.flags[f"{order}_CONTIGUOUS"]


@pytest.mark.parametrize("rows", [10**17, 10**30])
def test_a_failed_allocation_names_the_size(rows):
    with pytest.raises(MemoryError, match=f"{rows} x 3 of things"):
        allocate((rows, 3), FLOAT64, why=" of things")


@pytest.mark.parametrize(
    ("given", "ready"),
    [
        ("f8", "f8"),
        ("f4", "f4"),
        (">f8", "f8"),
        (">f4", "f4"),
        ("i2", "i2"),
        (">i2", "f8"),
        ("f2", "f8"),
    ],
)
def test_kernel_ready_copies_only_when_it_must(given, ready):
    array = np.arange(6).astype(given)[::-2]
    result = kernel_ready(array)
    assert (result.dtype, result.tolist(), result is array) == (ready, [5, 3, 1], given == ready)


def test_check_out_names_the_fault():
    both = np.zeros((4, 6))
    X = both[:, ::2]
    check_out(both[::-1, 1::2], (4, 3), [FLOAT64], X)
    with pytest.raises(TypeError, match="not list"):
        check_out([], (4, 3), [FLOAT64], X)
    for out, message in [
        (np.zeros((3, 4)), "shape"),
        (np.zeros((4, 3), ">f8"), "dtype"),
        (np.broadcast_to(0.0, (4, 3)), "read-only"),
        (as_strided(np.zeros(12), (4, 3), (16, 8)), "overlap each other"),
        (both[:, :3], "overlaps the input"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_out(out, (4, 3), [FLOAT64], X)
