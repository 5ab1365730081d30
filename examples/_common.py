"""The command line that all examples share, and a few helpers."""

import argparse
import re
from functools import partial
from pathlib import Path
from timeit import repeat

import numpy as np

import orthofeat


def make_parser(description):
    """Return a parser of the shared options. `description` starts with an underlined title."""
    parser = argparse.ArgumentParser(description=re.sub(r"\n=+\n", ".", description))
    parser.add_argument(
        "--output", type=Path, default=Path(), metavar="DIR", help="where to write the pictures"
    )
    parser.add_argument("--quick", action="store_true", help="use small sizes")
    return parser


def save(figure, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, dpi=110)
    print(f"Wrote {folder / name}")


def compare_modules(job, data):
    """Run ``job(module, data)`` with NumPy's polynomials and with ours, and return our result."""
    calls = [partial(job, module, data) for module in (np.polynomial, orthofeat.polynomial)]
    expected, result = (call() for call in calls)
    theirs, ours = (np.median(repeat(call, number=1, repeat=3)) for call in calls)
    print(f"numpy.polynomial     {theirs:7.3f} s")
    print(f"orthofeat.polynomial {ours:7.3f} s, which is {theirs / ours:.1f} times as fast")
    print(f"The results differ by at most {np.abs(result - expected).max():.1e}.")
    return result


def largest_off_diagonal(ax):
    """Return the largest correlation of two features that `plot.correlation` drew on `ax`."""
    matrix = abs(ax.images[-1].get_array())
    return max(matrix.diagonal(k).max() for k in range(1, len(matrix)))
