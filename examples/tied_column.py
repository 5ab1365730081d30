"""A column with ties
==================

A column that is 92% zeros, with Legendre polynomials and with the default family.

No mapping can make tied values uniform, so Legendre features of such a column are nearly
copies of each other. The default chooses polynomials that are orthogonal on the column as it is.
"""

import numpy as np
from _common import largest_off_diagonal, make_parser, save
from matplotlib.figure import Figure

from orthofeat import OrthogonalFeatures, plot


def main(argv=None):
    args = make_parser(__doc__).parse_args(argv)
    rng, shape = np.random.default_rng(0), (2000 if args.quick else 200_000, 1)
    gain = rng.lognormal(size=shape) * (rng.random(shape) > 0.92)

    figure = Figure(figsize=(12, 8), layout="constrained")
    grid = figure.subplots(2, 2, width_ratios=[3, 2])
    for (left, right), family in zip(grid, ["legendre", "auto"], strict=True):
        features = OrthogonalFeatures(20, family=family).fit(gain)
        plot.basis(features, degrees=5, limits=(0, 8), ax=left)
        left.set(title=f"family={family!r}", xlabel="capital gain")
        plot.correlation(features, gain, ax=right)
        largest = largest_off_diagonal(right)
        right.set_title(f"Correlations: up to {largest:.3f}")
        condition = np.linalg.cond(features.transform(gain))
        print(f"{family:9}: largest correlation {largest:.3g}, condition number {condition:.2g}")
    save(figure, args.output, "tied_column.png")


if __name__ == "__main__":
    main()
