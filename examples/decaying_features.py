"""Features that decay
===================

Features of the time spent on a website, which fade away for very long visits.

A tab left open for hours says little, so its features should go to zero. A divisor u
makes them decay as 1 / u(x), and they stay orthogonal on the data.
"""

import numpy as np
from _common import largest_off_diagonal, make_parser, save
from matplotlib.figure import Figure

from orthofeat import OrthogonalFeatures, plot

DIVISORS = {"linear": "1 + x", "exp": "exp(x)"}


def main(argv=None):
    args = make_parser(__doc__).parse_args(argv)
    minutes = np.random.default_rng(0).lognormal(size=(2000 if args.quick else 200_000, 1))

    figure = Figure(figsize=(12, 8), layout="constrained")
    grid = figure.subplots(2, 2, width_ratios=[3, 2])
    for (left, right), (divisor, formula) in zip(grid, DIVISORS.items(), strict=True):
        features = OrthogonalFeatures(10, divisor=divisor).fit(minutes)
        plot.basis(features, degrees=4, limits=(0, 8), ax=left)
        left.set(title=f"Features divided by {formula}", xlabel="minutes on the site")
        plot.correlation(features, minutes, center=False, ax=right)
        largest = largest_off_diagonal(right)
        right.set_title(f"Cosines: up to {largest:.3f}")
        print(f"u(x) = {formula}: largest cosine between two features {largest:.4f}")
    save(figure, args.output, "decaying_features.png")


if __name__ == "__main__":
    main()
