"""The main job, checked against NumPy, with nothing but the required dependencies."""

import numpy as np
from sklearn.datasets import load_diabetes

import orthofeat

orthofeat.show_config()
# The default family is Legendre's only for a column without ties, and the diabetes table has many.
for X, family in (
    (load_diabetes(scaled=False).data, "legendre"),
    (np.random.default_rng(0).lognormal(size=(20_000, 4)), "auto"),
):
    levels = np.linspace(0, 1, min(len(X), 1000))
    u = np.empty_like(X)
    for j, knots in enumerate(np.nanpercentile(X, 100 * levels, axis=0).T):
        x = X[:, j]
        u[:, j] = (np.interp(x, knots, levels) - np.interp(-x, -knots[::-1], -levels[::-1])) / 2
        u[x == knots[-1], j], u[x == knots[0], j] = 1, 0
    expected = np.polynomial.legendre.legvander(2 * u - 1, 20)[..., 1:].reshape(len(X), -1)
    features = orthofeat.OrthogonalFeatures(20, family=family).fit_transform(X)
    np.testing.assert_allclose(features, expected, rtol=0, atol=1e-10)
print(f"The main job agrees with NumPy, in {orthofeat.__file__}")
