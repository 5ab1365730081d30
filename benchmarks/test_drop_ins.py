"""The drop-ins beside their originals. Unless stated, 1,000,000 x 8 float64 at degree 20."""

import pytest
from baselines import floor, lognormal, uniform
from numpy.polynomial import legendre
from scipy import sparse
from sklearn import preprocessing

import orthofeat as of

SWEEPS = 4
LIBRARIES = {"orthofeat": of, "scikit-learn": preprocessing}
FAMILIES = ["chebvander", "hermvander", "hermevander", "lagvander", "polyvander"]


@pytest.mark.parametrize("contender", ["orthofeat", "floor", "NumPy", *FAMILIES])
def test_vander(race, contender):
    T = uniform()
    if contender == "floor":
        race("legvander", contender, lambda: floor(T.size * 21))
    elif contender == "NumPy":
        race("legvander", contender, lambda: legendre.legvander(T, 20), at_least=8, rounds=5)
    else:
        vander = getattr(of, contender, of.legvander)
        race("legvander", contender, lambda: vander(T, 20), at_most=1.15)


@pytest.mark.parametrize("contender", ["orthofeat", "floor", "NumPy"])
@pytest.mark.parametrize(
    ("name", "degrees"), [("legvander2d", (10, 10)), ("legvander3d", (4, 4, 4))]
)
def test_vander_of_several_variables(race, contender, name, degrees):
    points, job = uniform(len(degrees), 1_000_000), f"{name}, 1,000,000 points, degrees {degrees}"
    if contender == "floor":
        race(job, contender, lambda: floor(1_000_000 * (degrees[0] + 1) ** len(degrees)))
    else:
        vander = getattr(of if contender == "orthofeat" else legendre, name)
        race(job, contender, lambda: vander(*points, degrees), at_least=1)


@pytest.mark.parametrize("contender", LIBRARIES)
@pytest.mark.parametrize(
    ("distribution", "method", "target"),
    [
        ("uniform", "transform", 70),
        ("normal", "transform", 20),
        ("uniform", "inverse_transform", 20),
        ("normal", "inverse_transform", 20),
    ],
)
def test_quantile_transformer(race, contender, distribution, method, target):
    X = lognormal()
    model = LIBRARIES[contender].QuantileTransformer(
        output_distribution=distribution, random_state=0
    )
    model.fit(X)
    if method == "inverse_transform":
        X = of.quantile_transform(X, output_distribution=distribution, random_state=0)
    job, rounds = (
        f"QuantileTransformer.{method}, {distribution}",
        30 if contender == "orthofeat" else 3,
    )
    race(job, contender, lambda: getattr(model, method)(X), at_least=target, rounds=rounds)


@pytest.mark.parametrize("contender", ["orthofeat", "floor", "scikit-learn"])
@pytest.mark.parametrize("order", "CF")
def test_polynomial_features(race, contender, order):
    X, job = uniform(250_000), f"PolynomialFeatures(4), 250,000 x 8, {order} order"
    if contender == "floor":
        race(job, contender, lambda: floor(len(X) * 495), at_most=1.3 if order == "C" else None)
    else:
        model = LIBRARIES[contender].PolynomialFeatures(4, order=order).fit(X)
        race(job, contender, lambda: model.transform(X), at_least=5 if order == "C" else 1)


@pytest.mark.parametrize("contender", LIBRARIES)
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_sparse_polynomial_features(race, contender, layout):
    X = sparse.random(50_000, 200, 0.03, format=layout, random_state=0)
    model = LIBRARIES[contender].PolynomialFeatures(3).fit(X)
    job = f"PolynomialFeatures(3), {layout}, 50,000 x 200, 3% non-zero"
    race(job, contender, lambda: model.transform(X), at_least=1)
