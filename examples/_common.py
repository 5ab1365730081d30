"""The command line that all examples share."""

import argparse
from pathlib import Path


def make_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--output", type=Path, default=Path(), metavar="DIR", help="where to write the pictures"
    )
    parser.add_argument("--quick", action="store_true", help="use small sizes")
    return parser


def save(figure, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, dpi=110)
    print(f"Wrote {folder / name}")


def largest_off_diagonal(ax):
    """Of the matrix that `orthofeat.plot.correlation` drew on `ax`."""
    matrix = abs(ax.images[-1].get_array())
    return max(matrix.diagonal(k).max() for k in range(1, len(matrix)))
