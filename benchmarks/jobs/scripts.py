"""Two of the examples from end to end, with `orthofeat.polynomial` and with NumPy's."""

import runpy
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import baselines

from jobs.job import Job, Rival

EXAMPLES = Path(__file__).parents[2] / "examples"


def example(name):
    if str(EXAMPLES) not in sys.path:
        sys.path.append(str(EXAMPLES))
    return runpy.run_module(name)


def image_background(library):
    script, polynomial = example("image_background"), import_module(f"{library}.polynomial")
    image = script["star_field"](baselines.scaled(2048))
    return partial(script["without_background"], polynomial, image)


def continuum_fits(library):
    script, polynomial = example("continuum_fits"), import_module(f"{library}.polynomial")
    fluxes = script["spectra"](5 if baselines.is_small else 500)
    return partial(script["normalised"], polynomial, fluxes)


def jobs():
    for title, prepare in [
        ("Removing the background of a 2,048 x 2,048 image, at degrees 5", image_background),
        ("Normalising 500 spectra of 2,048 points, by five fits each at degree 5", continuum_fits),
    ]:
        rival = Rival("NumPy", partial(prepare, "numpy"))
        yield Job(title, partial(prepare, "orthofeat"), [rival], since="0.3.0")
