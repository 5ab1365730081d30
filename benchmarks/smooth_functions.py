"""Standard test functions for surrogate models, with even and with skewed inputs.

The formulas and ranges are those of the Virtual Library of Simulation Experiments (S. Surjanovic
and D. Bingham). There is no noise.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from real_tables import Split
from scipy import stats

NEW_ROWS = 4000


def ishigami(a, b, c):
    return np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)


def friedman(a, b, c, d, e):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def borehole(radius, reach, upper, upper_head, lower, lower_head, length, conductivity):
    log = np.log(reach / radius)
    resistance = 1 + 2 * length * upper / (log * radius**2 * conductivity) + upper / lower
    return 2 * np.pi * upper * (upper_head - lower_head) / (log * resistance)


def piston(mass, area, volume, spring, pressure, ambient, gas):
    force = pressure * area + 19.62 * mass - spring * volume / area
    energy = pressure * volume * ambient / gas
    swept = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * energy) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * energy / swept**2))


def wing_weight(area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint):
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    duty = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * duty + area * paint


def sobol_g(*inputs):
    return np.prod([(np.abs(4 * x - 2) + k / 2) / (1 + k / 2) for k, x in enumerate(inputs)], 0)


def branin(a, b):
    bowl = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def cantilever(stiffness, across, down):
    return 4e6 / (8 * stiffness) * np.hypot(down / 4, across / 16)


def logarithms(a, b, c):
    return np.sin(np.log(a)) + np.log(b) * np.log(c) / 2


def even(*ranges):
    return [stats.uniform(low, high - low) for low, high in ranges]


class Function(NamedTuple):
    name: str
    formula: Callable
    inputs: list  # the distribution of each input

    def split(self, n_rows, seed=0):
        rng = np.random.default_rng(seed)
        X = np.column_stack(
            [each.rvs(size=n_rows + NEW_ROWS, random_state=rng) for each in self.inputs]
        )
        y = self.formula(*X.T)
        return Split(X[:n_rows], y[:n_rows], X[n_rows:], y[n_rows:])


_AQUIFERS = even((63070, 115600), (990, 1110), (63.1, 116), (700, 820), (1120, 1680), (9855, 12045))
FUNCTIONS = [
    Function("Ishigami", ishigami, even(*[(-np.pi, np.pi)] * 3)),
    Function("Friedman", friedman, even(*[(0, 1)] * 5)),
    Function("Borehole", borehole, even((0.05, 0.15), (100, 50_000)) + _AQUIFERS),
    Function(
        "Piston",
        piston,
        even(
            (30, 60), (0.005, 0.02), (0.002, 0.01), (1e3, 5e3), (9e4, 11e4), (290, 296), (340, 360)
        ),
    ),
    Function(
        "Wing weight",
        wing_weight,
        even(
            (150, 200),
            (220, 300),
            (6, 10),
            (-10, 10),
            (16, 45),
            (0.5, 1),
            (0.08, 0.18),
            (2.5, 6),
            (1700, 2500),
            (0.025, 0.08),
        ),
    ),
    Function("Sobol's g", sobol_g, even(*[(0, 1)] * 5)),
    Function("Branin", branin, even((-5, 10), (0, 15))),
    Function(
        "Borehole, skewed inputs",
        borehole,
        [stats.norm(0.1, 0.0162), stats.lognorm(1.0056, scale=np.exp(7.71)), *_AQUIFERS],
    ),
    Function(
        "Cantilever, normal inputs",
        cantilever,
        [stats.norm(2.9e7, 1.45e6), stats.norm(500, 100), stats.norm(1000, 100)],
    ),
    Function("Logarithms of lognormal inputs", logarithms, [stats.lognorm(1)] * 3),
]
