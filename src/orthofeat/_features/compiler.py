"""From fitted columns and a list of terms to a kernel program that computes only those."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.program import NOWHERE, ONES, ProgramBuilder
from orthofeat._families import LEGENDRE, Family, inverse_cdf, recurrence, resolve_family
from orthofeat._features import distributions
from orthofeat._features.columns import Column
from orthofeat._features.divisors import reciprocal
from orthofeat._features.terms import BIAS, CATEGORY, LINEAR, NO_COLUMN, POLYNOMIAL, Terms
from orthofeat._kernels import Constants, Piecewise, Program

# A function of one input column that only Python can evaluate. Its values follow the
# table's columns among the program's inputs.
Derived = tuple[int, Callable[[Array], Array]]

_UNIT = np.array([0.0, 1.0])


class Run:
    """Consecutive outputs that differ only in their last factor, whose degree rises by 1."""

    __slots__ = ("columns", "count", "degrees", "kind", "output", "scale")

    def __init__(self, terms: Terms, output: int, count: int) -> None:
        self.kind, self.scale = int(terms.kinds[output]), float(terms.scales[output])
        self.columns: list[int] = [j for j in terms.columns[output].tolist() if j != NO_COLUMN]
        self.degrees: list[int] = terms.degrees[output].tolist()[: len(self.columns)]
        self.output, self.count = output, count


def _runs(terms: Terms) -> Iterator[Run]:
    if not terms.size:
        return
    is_last = np.arange(terms.columns.shape[1]) == terms.n_factors[:, None] - 1
    continues = (
        (terms.kinds[1:] == terms.kinds[:-1])
        & (terms.scales[1:] == terms.scales[:-1])
        & (terms.columns[1:] == terms.columns[:-1]).all(axis=1)
        & (terms.degrees[1:] == terms.degrees[:-1] + is_last[:-1]).all(axis=1)
    )
    starts = np.flatnonzero(np.append(True, ~continues))
    for start, count in zip(
        starts.tolist(), np.diff(starts, append=terms.size).tolist(), strict=True
    ):
        yield Run(terms, start, count)


@lru_cache(32)
def _recurrence(family: Family, degree: int, normalize: bool, smoothness: float) -> Constants:
    return Constants(recurrence(family, degree, normalize, smoothness))


class _Compiler:
    def __init__(
        self, columns: Sequence[Column], names: Sequence[str], normalize: bool, smoothness: float
    ) -> None:
        self.columns, self.names = columns, names
        self.normalize, self.smoothness = normalize, smoothness
        self.builder = ProgramBuilder()
        self.derived: list[Derived] = []
        # Every column reuses these: its value, where it is present, and two for passing use.
        self.x, self.present, self.t, self.spare = (self.builder.slots() for _ in range(4))
        self.kept: dict[int, int] = {}  # the slot of degree 1, for columns that keep any

    def load_derived(self, j: int, function: Callable[[Array], Array], to: int) -> int:
        self.derived.append((j, function))
        return self.builder.load(len(self.columns) + len(self.derived) - 1, to=to)

    def column(self, j: int, runs: list[Run], keep: int) -> None:
        """Emit a column's own `runs`, and keep its polynomials up to degree `keep`."""
        builder, column = self.builder, self.columns[j]
        builder.load(j, to=self.x)
        polynomials = sorted((r for r in runs if r.kind == POLYNOMIAL), key=lambda r: r.degrees)
        if keep or any(run.kind in (POLYNOMIAL, LINEAR) for run in runs):
            lowest = -np.inf if column.categories is None else 0.0
            builder.within(self.x, (lowest, np.inf), (not column.is_empty, 0), to=self.present)
        if keep or polynomials:
            self.polynomials(j, polynomials, keep)
        for run in runs:
            if run.kind == CATEGORY:
                code = run.degrees[0]
                builder.within(self.x, (code, code), (run.scale, 0), NOWHERE, run.output, run.count)
            elif run.kind == LINEAR:
                if column.linear is not None:
                    line = Piecewise(np.array([column.low, column.high]), column.linear * run.scale)
                    builder.apply(line, self.x, to=self.t)
                builder.mask(self.x if column.is_empty else self.t, self.present, output=run.output)
            elif run.kind != POLYNOMIAL:
                builder.within(self.x, (-np.inf, np.inf), (0, run.scale), output=run.output)

    def polynomials(self, j: int, runs: list[Run], keep: int) -> None:
        builder, column = self.builder, self.columns[j]
        # The recurrence is linear, so starting it from 0 at gaps, or from 1 / u, scales it all.
        start = self.present
        if column.divisor is not None and not column.is_empty:
            divide = partial(reciprocal, column.divisor, name=self.names[j])
            start = self.load_derived(j, divide, self.spare)
        top = max([keep] + [run.degrees[0] + run.count - 1 for run in runs])
        if any(run.scale != 1 for run in runs):
            keep = top
        make = self.basis(j, start, top) if top else None
        if keep and make:
            self.kept[j] = builder.slots(keep)
            make(range(1, keep + 1), to=self.kept[j])

        reached = keep
        for run in runs:
            first, stop, output = run.degrees[0], run.degrees[0] + run.count, run.output
            if first == 0:
                builder.multiply(start, output=output, scale=run.scale)
                first, output = 1, output + 1
            if (count := min(stop, keep + 1) - first) > 0:
                slot = self.kept[j] + first - 1
                builder.multiply(slot, count=count, output=output, scale=run.scale)
                first, output = first + count, output + count
            if first < stop and make:
                if column.table is None:
                    make(range(reached + 1, first))  # passed through, but not stored
                make(range(first, stop), output=output)
                reached = stop - 1

    def basis(self, j: int, start: int, top: int) -> Callable[..., int]:
        """Map the column, and return what makes a range of its polynomials."""
        builder, column = self.builder, self.columns[j]
        t, knots, levels = self.x, column.knots, column.levels
        if column.table is not None and knots is not None and levels is not None:
            builder.apply(Piecewise(knots, levels), self.x, to=self.t)
            table = column.table[:, :top] * np.arange(1.0, top + 1) ** (-self.smoothness / 2)
            return partial(builder.lookup, Constants(np.ascontiguousarray(table)), self.t, start)

        family = resolve_family(column.family)
        if column.distribution is not None:
            cdf = partial(distributions.cdf, distributions.thaw(column.distribution))
            t = self.load_derived(j, cdf, self.t)
        if column.is_cdf and (knots is None or levels is None):
            knots = levels = _UNIT
        if knots is not None and levels is not None:
            uniform = column.is_cdf and family is LEGENDRE
            t = builder.apply(Piecewise(knots, 2 * levels - 1 if uniform else levels), t, self.t)
            if column.is_cdf and not uniform:
                builder.apply(inverse_cdf(family), t, to=t)
        builder.mask(t, self.present, to=self.t)
        constants = _recurrence(family, top, self.normalize, self.smoothness)
        return partial(builder.recur, constants, self.t, start)

    def product(self, run: Run) -> None:
        slots = [self.kept[j] + k - 1 for j, k in zip(run.columns, run.degrees, strict=True)]
        factor = slots[0]
        for slot in slots[1:-1]:
            factor = self.builder.multiply(slot, factor, to=self.spare)
        self.builder.multiply(slots[-1], factor, run.count, output=run.output, scale=run.scale)


def compile_terms(
    columns: Sequence[Column],
    terms: Terms,
    names: Sequence[str],
    normalize: bool,
    smoothness: float,
) -> tuple[Program, list[Derived]]:
    compiler = _Compiler(columns, names, normalize, smoothness)
    runs = list(_runs(terms))
    products = terms.take(terms.n_factors > 1)
    keep = np.zeros(len(columns) + 1, int)  # the last entry takes NO_COLUMN
    np.maximum.at(keep, products.columns.ravel(), products.degrees.ravel())

    for run in runs:
        if run.kind == BIAS:
            compiler.builder.multiply(ONES, output=run.output, scale=run.scale)
    single = sorted((run for run in runs if len(run.columns) == 1), key=lambda run: run.columns)
    own = {j: list(group) for j, group in groupby(single, lambda run: run.columns[0])}
    for j in range(len(columns)):
        if j in own or keep[j]:
            compiler.column(j, own.get(j, []), int(keep[j]))
    for run in runs:
        if len(run.columns) > 1:
            compiler.product(run)
    return compiler.builder.build(), compiler.derived
