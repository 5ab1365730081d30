"""Powers against mapped Legendre polynomials
==========================================

The powers of a skewed column are nearly copies of each other. Legendre polynomials of the same
column, taken after it has gone through its own CDF, are uncorrelated.
"""

import numpy as np
from _common import largest_off_diagonal, make_parser, save
from matplotlib.figure import Figure

from orthofeat import OrthogonalFeatures, PolynomialFeatures, plot

DEGREE = 20


def main(argv=None):
    arguments = make_parser(__doc__).parse_args(argv)
    x = np.random.default_rng(0).gamma(3, size=(2000 if arguments.quick else 100_000, 1))
    expansions = {
        "Powers of x": PolynomialFeatures(DEGREE, include_bias=False),
        "OrthogonalFeatures": OrthogonalFeatures(DEGREE),
    }
    figure = Figure(figsize=(9, 2.8), layout="constrained")
    left, *others = figure.subplots(1, 3)
    left.hist(x, bins=60, color="0.5")
    left.set(title="A skewed column", xlabel="x", yticks=[])
    for ax, (title, expansion) in zip(others, expansions.items(), strict=True):
        plot.correlation(expansion.fit_transform(x), colorbar=False, ax=ax)
        ax.set(title=title, xlabel="degree", ylabel="degree")
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_ticks([0, 4, 9, 14, 19], [1, 5, 10, 15, 20], rotation=0)
        print(f"{title}: the largest correlation is {largest_off_diagonal(ax):.4f}")
    figure.colorbar(others[-1].images[0], ax=others, label="correlation")
    save(figure, arguments.output, "powers_and_legendre.png")


if __name__ == "__main__":
    main()
