"""The largest correlation between two features of one column, as docs/features.md lists it."""

import numpy as np
from scipy import stats

from orthofeat import Jacobi, OrthogonalFeatures

rng = np.random.default_rng(0)
x = rng.lognormal(size=(200_000, 1))
gamma = stats.gamma(8, 2).rvs(x.shape, random_state=0)
zeros = x * (rng.random(x.shape) > 0.92)
rounded = np.minimum(np.round(50 * x), 999)

for label, data, degree, options in [
    ("Legendre", x, 20, {}),
    ("Legendre, min-max", x, 20, {"mapping": "minmax"}),
    ("Legendre, known CDF, gamma data", gamma, 20, {"mapping": stats.gamma(8, 2)}),
    ("Legendre, best fit, gamma data", gamma, 10, {"mapping": "best_fit"}),
    ("Chebyshev", x, 10, {"family": "chebyshev"}),
    ("Chebyshev U", x, 10, {"family": "chebyshev_u"}),
    ("Jacobi(1, 2)", x, 6, {"family": Jacobi(1, 2)}),
    ("HermiteE", x, 3, {"family": "hermite_e"}),
    ("HermiteE", x, 8, {"family": "hermite_e"}),
    ("Laguerre", x, 2, {"family": "laguerre"}),
    ("Laguerre", x, 8, {"family": "laguerre"}),
    ("Divisor 1 + x, uncentred cosine", x, 10, {"divisor": "linear"}),
    ("Legendre, 92% zeros", zeros, 20, {"family": "legendre"}),
    ("The default, 92% zeros", zeros, 20, {}),
    ("Empirical, at most 1,000 distinct values", rounded, 20, {"family": "empirical"}),
]:
    F = OrthogonalFeatures(degree, **options).fit_transform(data)
    if "divisor" not in options:
        F -= F.mean(axis=0)
    gram = F.T @ F
    cosines = gram / np.sqrt(np.outer(gram.diagonal(), gram.diagonal()))
    print(f"| {label} | {degree} | {np.abs(np.triu(cosines, 1)).max():.3g} |")
