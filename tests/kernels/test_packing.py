import numpy as np
import pytest
from numpy.testing import assert_array_equal

from orthofeat._kernels import Packer

INDICES = np.array([0, 1, 4], np.int32)
GROUP = (1, np.array([3, 0, 1], np.int32), np.array([0.5, 0, 2]))
CODES = [0, 1, 2, 3, -1, np.nan, np.inf, 1e30]
BLOCK = np.column_stack([[7, 0, -0.0, np.nan, 0, 0, 0, 0], CODES, [0, 0, 8, 0, 0, 0, 0, 9]])


def buffers(size=6, dtype=np.float64, index=np.int32):
    return [np.empty(size, dtype), np.empty(size, index), np.empty(len(BLOCK), index)]


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[:] = array
    return copy


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("index", "start"), [(np.int32, 2**31 - 7), (np.int64, 2**40)])
def test_codes_become_entries_and_zeros_are_left_out(dtype, index, start):
    packer, block = Packer(INDICES, (GROUP,)), BLOCK.astype(dtype)
    data, indices, ends = buffers(packer.count(block), dtype, index)
    packer.pack(block, start, data, indices, ends)
    assert_array_equal(data, [7, 0.5, 2, 8, np.nan, 9])
    assert_array_equal(indices, [0, 3, 1, 4, 0, 4])
    assert_array_equal(ends - start, [2, 2, 4, 5, 5, 5, 5, 6])


@pytest.mark.parametrize("size", [0, 1, 2, 5, 7])
def test_buffers_of_the_wrong_size_are_refused_and_never_overrun(size):
    data, indices, ends = buffers(10)
    data[:], indices[:] = -5, -5
    with pytest.raises(ValueError, match="number of non-zeros"):
        Packer(INDICES, (GROUP,)).pack(BLOCK, 0, data[:size], indices[:size], ends)
    assert (data[size:] == -5).all()
    assert (indices[size:] == -5).all()


@pytest.mark.parametrize("place", range(4))
@pytest.mark.parametrize(
    "spoil",
    [unaligned, lambda a: a[..., 1:].copy(), lambda a: a[::-1], np.complex128, lambda a: None],
)
def test_each_buffer_is_checked(place, spoil):
    arrays = [BLOCK, *(np.zeros_like(array) for array in buffers())]
    arrays[place] = spoil(arrays[place])
    packer = Packer(INDICES, (GROUP,))
    with pytest.raises((TypeError, ValueError)):
        packer.pack(arrays[0], 0, *arrays[1:])
    if place == 0:
        with pytest.raises((TypeError, ValueError)):
            packer.count(arrays[0])


@pytest.mark.parametrize("start", [-1, 2**31 - 6])
def test_the_ends_of_rows_must_fit(start):
    with pytest.raises(ValueError, match="do not fit"):
        Packer(INDICES, (GROUP,)).pack(BLOCK, start, *buffers())


@pytest.mark.parametrize(
    "groups",
    [
        (GROUP, GROUP),
        ((-1, *GROUP[1:]),),
        ((3, *GROUP[1:]),),
        ((1, GROUP[1], GROUP[2][:2]),),
        ((1, None, None),),
    ],
)
def test_groups_are_checked(groups):
    with pytest.raises(ValueError, match="group"):
        Packer(INDICES, groups)
