"""Independent references, in NumPy and SciPy, and small tools for the tests beside them."""

import numpy as np
from hypothesis import strategies as st
from numpy.polynomial.legendre import legvander
from threadpoolctl import threadpool_limits


def quantile_cdf(train, x, n_quantiles=1000):
    """QuantileTransformer's rules on NumPy's percentiles, for one column."""
    levels = np.linspace(0, 1, min(n_quantiles, len(train)))
    knots = np.maximum.accumulate(np.nanpercentile(train, 100 * levels))
    u = (np.interp(x, knots, levels) - np.interp(-x, -knots[::-1], -levels[::-1])) / 2
    u[x >= knots[-1]] = levels[-1]
    u[x <= knots[0]] = 0
    u[np.isnan(x)] = np.nan
    return u


def chained(train, X, degree, n_quantiles=1000):
    """Quantiles, 2u - 1 and legvander, with zeros at gaps."""
    train, X = np.asarray(train, float), np.asarray(X, float)
    u = np.column_stack(
        [quantile_cdf(a, x, n_quantiles) for a, x in zip(train.T, X.T, strict=True)]
    )
    return np.nan_to_num(legvander(2 * u - 1, degree)[..., 1:].reshape(len(X), -1))


def largest_cosine(F):
    return _largest_off_diagonal(_gram(F))


def largest_correlation(F):
    return _largest_off_diagonal(_gram(F) - len(F) * np.outer(*[F.mean(axis=0)] * 2))


def _gram(F):
    with threadpool_limits(1, "blas"):  # BLAS threads crawl on a busy machine
        return F.T @ F


def _largest_off_diagonal(gram):
    norms = np.sqrt(np.diag(gram))
    return np.abs(gram / np.outer(norms, norms) - np.eye(len(gram))).max()


def names(features):
    return features.get_feature_names_out().tolist()


def column(*values):
    return np.array(values, float)[:, None]


@st.composite
def tables(draw, gaps=True):
    """Training rows, and rows that repeat them, fall between them and lie outside them."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    n = draw(st.sampled_from([1, 2, 3, 7, 8, 9, 31, 33, 64, 65, 129, 257, 1001]))
    makers = {
        "smooth": lambda: rng.lognormal(size=n),
        "tied": lambda: rng.integers(0, 5, n).astype(float),
        "zeros": lambda: rng.lognormal(size=n) * (rng.random(n) < 0.2),
        "constant": lambda: np.full(n, 4.0),
    }
    kinds = draw(st.lists(st.sampled_from(list(makers)), min_size=1, max_size=5))
    train = np.column_stack([makers[kind]() for kind in kinds])
    if gaps and draw(st.booleans()):
        train[1:][rng.random(train[1:].shape) < 0.2] = np.nan
    return train, np.vstack([train, rng.uniform(-0.5, 9, (draw(st.integers(0, 40)), len(kinds)))])


def _unaligned(X):
    copy = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    copy[:] = X
    return copy


def _read_only(X):
    copy = X.copy()
    copy.flags.writeable = False
    return copy


LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": _unaligned,
    "read-only": _read_only,
}
layouts = st.sampled_from(list(LAYOUTS)).map(LAYOUTS.get)
