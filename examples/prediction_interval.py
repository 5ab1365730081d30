"""A prediction interval
=====================

An 80% prediction interval from two quantile models, where the noise is uneven and skewed.
"""

import numpy as np
from _common import make_parser, save
from matplotlib import pyplot

from orthofeat import OrthogonalRegressor


def simulate(n_rows, rng):
    x = rng.uniform(0, 10, n_rows)
    return x[:, None], x * np.sin(x) + (0.3 + 0.3 * x) * rng.gumbel(size=n_rows)


def main(argv=None):
    arguments = make_parser(__doc__).parse_args(argv)
    rng = np.random.default_rng(0)
    X, y = simulate(1000 if arguments.quick else 10_000, rng)
    low, high = (OrthogonalRegressor(loss="quantile", quantile=q).fit(X, y) for q in (0.1, 0.9))

    X, y = simulate(100_000, rng)
    is_inside, is_quiet = (low.predict(X) <= y) & (y <= high.predict(X)), X[:, 0] < 5
    print(f"The interval holds {is_inside.mean():.1%} of new targets:")
    print(f"{is_inside[is_quiet].mean():.1%} in the quiet half of the rows,")
    print(f"and {is_inside[~is_quiet].mean():.1%} in the noisy half.")

    grid = np.linspace(0, 10, 400)[:, None]
    figure, ax = pyplot.subplots(figsize=(7, 3.5), layout="constrained")
    ax.plot(X[:1500, 0], y[:1500], ".", color="0.4", markersize=2, label="new rows")
    ax.fill_between(
        grid[:, 0], low.predict(grid), high.predict(grid), alpha=0.4, label="80% interval"
    )
    ax.set(xlabel="x", ylabel="y")
    ax.legend(loc="upper left")
    save(figure, arguments.output, "prediction_interval.png")


if __name__ == "__main__":
    main()
