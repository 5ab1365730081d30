import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.harness import seeds, unaligned
from numpy.testing import assert_allclose
from scipy import linalg

from orthofeat._kernels import orthogonalise


@given(seeds, st.sampled_from([1, 2, 7, 8, 9, 40]))
def test_rows_become_those_of_a_qr_factorisation(seed, n):
    rng = np.random.default_rng(seed)
    gram = np.array([2 + rng.random(n), rng.random(n)])
    matrix = np.diag(gram[0]) + np.diag(gram[1, :-1], 1) + np.diag(gram[1, :-1], -1)
    basis, root = rng.normal(size=((n + 1) // 2, n)), linalg.cholesky(matrix)
    q, r = np.linalg.qr(root @ basis.T)
    for k, row in enumerate(basis):
        norm = orthogonalise(basis, k, gram)
        assert_allclose(norm, abs(r[k, k]), rtol=1e-11)
        row /= norm
    assert_allclose(root @ basis.T, q * np.sign(np.diag(r)), atol=1e-11)


@pytest.mark.parametrize(
    ("basis", "k", "gram"),
    [
        (np.ones((2, 3)), 2, np.ones((2, 3))),
        (np.ones((2, 3)), -1, np.ones((2, 3))),
        (np.ones((2, 3)), 0, np.ones((1, 3))),
        (np.ones((2, 3)), 0, np.ones((2, 2))),
        (np.ones((2, 0)), 0, np.ones((2, 0))),
        (unaligned(np.ones((2, 3))), 0, np.ones((2, 3))),
    ],
)
def test_arrays_that_do_not_match_are_refused(basis, k, gram):
    with pytest.raises(ValueError, match=r"match|aligned"):
        orthogonalise(basis, k, gram)
