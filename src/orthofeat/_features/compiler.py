"""From fitted columns and a list of terms to a kernel program that computes only those."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.outputs import BIAS, CATEGORY, MISSING, POLYNOMIAL, Run, Writer
from orthofeat._core.program import ONES, ProgramBuilder
from orthofeat._core.routine import Routine
from orthofeat._core.threads import row_slices
from orthofeat._features.terms import NO_COLUMN, Terms

# The knots of more columns than this leave the second cache between one tile and the next,
_UNBROKEN_TABLES = 32
# so the rows are then swept for this many columns at a time.
_SECTION_COLUMNS = 8


def _runs(terms: Terms) -> Iterator[Run]:
    if not terms.size:
        return
    is_last = np.arange(terms.columns.shape[1]) == terms.n_factors[:, None] - 1
    continues = (
        (terms.kinds[1:] == terms.kinds[:-1])
        & (terms.scales[1:] == terms.scales[:-1])
        & (terms.columns[1:] == terms.columns[:-1]).all(axis=1)
        & (terms.degrees[1:] - terms.degrees[:-1] == np.where(is_last[:-1], 1, 0)).all(axis=1)
    )
    starts = np.flatnonzero(np.append(True, ~continues))
    lengths = np.diff(starts, append=terms.size).tolist()
    firsts = (array.tolist() for array in terms.take(starts))
    for kind, columns, degrees, scale, start, length in zip(
        *firsts, starts.tolist(), lengths, strict=True
    ):
        columns = [j for j in columns if j != NO_COLUMN]
        yield Run(kind, columns, degrees[: len(columns)], scale, start, length)


class _Compiler:
    def __init__(
        self, columns: Sequence[Column], names: Sequence[str], normalize: bool, smoothness: float
    ) -> None:
        self.columns, self.names = columns, names
        self.builder = ProgramBuilder(len(columns))
        slots = [self.builder.slots() for _ in range(4)]
        self.writer = Writer(self.builder, NO_COLUMN, "", normalize, smoothness, *slots)
        self.kept: dict[int, int] = {}  # the slot of degree 1, for columns that keep any

    def column(self, j: int, runs: list[Run], keep: int) -> None:
        """Emit a column's own `runs`, and keep its polynomials up to degree `keep`."""
        column, writer = self.columns[j], self.writer._replace(j=j, name=self.names[j])
        self.builder.load(j, to=writer.x)
        if keep or any(run.kind not in (CATEGORY, MISSING) for run in runs):
            column.write_presence(writer)
        polynomials = sorted((r for r in runs if r.kind == POLYNOMIAL), key=lambda r: r.degrees)
        if keep or polynomials:
            self.polynomials(column, writer, polynomials, keep)
        for run in runs:
            if run.kind == MISSING:
                self.builder.within(writer.x, (-np.inf, np.inf), (0, run.scale), output=run.output)
            elif run.kind != POLYNOMIAL:
                column.write_run(writer, run)

    def polynomials(self, column: Column, writer: Writer, runs: list[Run], keep: int) -> None:
        builder, j = self.builder, writer.j
        # The recurrence is linear, so starting it from 0 at gaps, or from 1 / u, scales it all.
        start = column.write_start(writer)
        top = max([keep] + [run.degrees[0] + run.length - 1 for run in runs])
        if any(run.scale != 1 for run in runs):
            keep = top
        make = column.basis.write(writer, start, top) if top else None
        if keep and make:
            self.kept[j] = builder.slots(keep)
            make(range(1, keep + 1), to=self.kept[j])

        reached = keep
        for run in runs:
            first, stop, output = run.degrees[0], run.degrees[0] + run.length, run.output
            if first == 0:
                builder.multiply(start, output=output, scale=run.scale)
                first, output = 1, output + 1
            if (count := min(stop, keep + 1) - first) > 0:
                slot = self.kept[j] + first - 1
                builder.multiply(slot, count=count, output=output, scale=run.scale)
                first, output = first + count, output + count
            if first < stop and make:
                if column.basis.is_recurrence:
                    make(range(reached + 1, first))  # passed through, but not stored
                make(range(first, stop), output=output)
                reached = stop - 1

    def product(self, run: Run) -> None:
        slots = [self.kept[j] + k - 1 for j, k in zip(run.columns, run.degrees, strict=True)]
        factor = slots[0]
        for slot in slots[1:-1]:
            factor = self.builder.multiply(slot, factor, to=self.writer.spare)
        self.builder.multiply(slots[-1], factor, run.length, output=run.output, scale=run.scale)


def compile_terms(
    columns: Sequence[Column],
    terms: Terms,
    names: Sequence[str],
    normalize: bool,
    smoothness: float,
) -> Routine:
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
    alone = [j for j in own if not keep[j]]
    factors = np.flatnonzero(keep[:-1]).tolist()
    tables = len([j for j in alone + factors if columns[j].basis.landmarks() is not None])
    if tables <= _UNBROKEN_TABLES:
        sections = [sorted(alone + factors)]
    else:  # products need their factors in the last section
        sections = [alone[rows] for rows in row_slices(len(alone), _SECTION_COLUMNS)] + [factors]
    for number, section in enumerate(filter(None, sections)):
        if number:
            compiler.builder.begin_section()
        for j in section:
            compiler.column(j, own.get(j, []), int(keep[j]))
    for run in runs:
        if len(run.columns) > 1:
            compiler.product(run)
    return compiler.builder.build()
