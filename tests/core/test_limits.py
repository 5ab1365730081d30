import numpy as np
import pytest

from orthofeat._core.limits import MAX_DEGREE, check_degree


@pytest.mark.parametrize("degree", [0, np.int8(127), np.uint64(40_000), MAX_DEGREE])
def test_degrees_become_python_integers(degree):
    assert type(check_degree(degree)) is int
    assert check_degree(degree) == degree


def test_bad_degrees_are_named():
    with pytest.raises(TypeError, match=r"deg must be an integer, received 2\.0"):
        check_degree(2.0, "deg")
    with pytest.raises(ValueError, match="non-negative, got -1"):
        check_degree(-1)
    with pytest.raises(ValueError, match=f"degree={MAX_DEGREE + 1} is above the limit"):
        check_degree(MAX_DEGREE + 1)
    with pytest.raises(ValueError, match="degree=about 1e5000 is above the limit"):
        check_degree(10**5000)
