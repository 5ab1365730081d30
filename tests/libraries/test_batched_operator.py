"""From SciPy 1.18, a LinearOperator's products take batches."""

import numpy as np
import pytest
import scipy
from numpy.testing import assert_allclose

from orthofeat import OrthogonalFeatures

# Older versions refuse a batch themselves, so there the methods behind theirs are called.
PREFIX = "" if np.lib.NumpyVersion(scipy.__version__) >= "1.18.0" else "_"


@pytest.mark.parametrize("batch", [(1,), (2,), (6,), (2, 3), (0,)])
@pytest.mark.parametrize("unit", [1, 1 + 2j])
@pytest.mark.parametrize("n_rows", [6, 11])
def test_products_of_batches(rng, n_rows, unit, batch):
    X = rng.normal(size=(n_rows, 2))
    features = OrthogonalFeatures(3).fit(X)
    F, operator = features.transform(X), features.operator(X)
    for side, matrix in [("", F), ("r", F.T)]:
        vectors = unit * rng.normal(size=(*batch, matrix.shape[1]))
        matvec = getattr(operator, f"{PREFIX}{side}matvec")
        assert_allclose(matvec(vectors), vectors @ matrix.T, atol=1e-12)
        matrices = unit * rng.normal(size=(*batch, matrix.shape[1], 4))
        matmat = getattr(operator, f"{PREFIX}{side}matmat")
        assert_allclose(matmat(matrices), matrix @ matrices, atol=1e-12)
