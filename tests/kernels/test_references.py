"""Python 3.11 counts the references to its constants, and aborts if a kernel uses them up."""

import sys

import numpy as np
import pytest

from orthofeat import OrthogonalFeatures


@pytest.mark.parametrize("constant", [None, True, False, NotImplemented], ids=str)
def test_fits_lose_no_references_to_a_constant(constant):
    X, n_fits = np.arange(40.0).reshape(20, 2), 300
    OrthogonalFeatures().fit_transform(X)
    before = sys.getrefcount(constant)
    for _ in range(n_fits):
        OrthogonalFeatures().fit_transform(X)
    assert sys.getrefcount(constant) > before - n_fits / 2
