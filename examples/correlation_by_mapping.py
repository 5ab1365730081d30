"""Correlations under three mappings
=================================

Correlations between Legendre features of degree 20, under three mappings.

Legendre polynomials are orthogonal for uniform data. Min-max scaling keeps a column's
shape, so its features are correlated. A CDF, known or empirical, makes it uniform.
"""

from _common import largest_off_diagonal, make_parser, save
from matplotlib.figure import Figure
from scipy import stats

from orthofeat import OrthogonalFeatures, plot

DISTRIBUTIONS = {
    "norm(0, 1)": stats.norm(0, 1),
    "norm(-5, 10)": stats.norm(-5, 10),
    "gamma(8, 2)": stats.gamma(8, 2),
}


def main(argv=None):
    args = make_parser(__doc__).parse_args(argv)
    figure = Figure(figsize=(11, 10), layout="constrained")
    grid = figure.subplots(3, 3)
    print(f"{'data':14}{'mapping':11}largest correlation")
    for seed, (name, distribution) in enumerate(DISTRIBUTIONS.items()):
        x = distribution.rvs((2000 if args.quick else 200_000, 1), random_state=seed)
        mappings = {"min-max": "minmax", "known CDF": distribution, "quantile": "quantile"}
        for ax, (label, mapping) in zip(grid[seed], mappings.items(), strict=True):
            features = OrthogonalFeatures(20, mapping=mapping).fit(x)
            plot.correlation(features, x, colorbar=False, ax=ax)
            largest = largest_off_diagonal(ax)
            ax.set_title(f"{name}, {label}: up to {largest:.3f}", fontsize="medium")
            for axis in (ax.xaxis, ax.yaxis):
                axis.set_ticks([0, 4, 9, 14, 19], ["P1", "P5", "P10", "P15", "P20"], rotation=0)
            print(f"{name:14}{label:11}{largest:.3f}")
    figure.colorbar(grid[0, 0].images[0], ax=grid, label="correlation", shrink=0.6)
    save(figure, args.output, "correlation_by_mapping.png")


if __name__ == "__main__":
    main()
