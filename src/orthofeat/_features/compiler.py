"""From fitted columns and a list of terms to a kernel program that computes only those."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.local import LocalForm
from orthofeat._columns.outputs import BIAS, CATEGORY, MISSING, POLYNOMIAL, Run, Writer
from orthofeat._core.arrays import Array
from orthofeat._core.program import ONES, ProgramBuilder
from orthofeat._core.routine import Routine
from orthofeat._features.terms import NO_COLUMN, Terms

# Tables beyond this many bytes leave the second cache between one batch of rows and the next,
_UNBROKEN_BYTES = 800_000
# so the rows are then swept for this many bytes of them at a time, and this many columns.
_SECTION_BYTES = 400_000
_SECTION_COLUMNS = 16
_KNOT_BYTES = 25_000  # of a typical column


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


class Local(NamedTuple):
    """The outputs of column `j` that have a local form."""

    j: int
    outputs: Array
    form: LocalForm


class _Pieces(NamedTuple):
    form: LocalForm
    output: int  # the number of its first coefficient among the weights


class _Compiler:
    def __init__(
        self, columns: Sequence[Column], names: Sequence[str], normalize: bool, smoothness: float
    ) -> None:
        self.columns, self.names = columns, names
        self.builder = ProgramBuilder(len(columns))
        slots = [self.builder.slots() for _ in range(4)]
        self.writer = Writer(self.builder, NO_COLUMN, "", normalize, smoothness, *slots)
        self.kept: dict[int, int] = {}  # the slot of degree 1, for columns that keep any

    def load(self, j: int) -> Writer:
        writer = self.writer._replace(j=j, name=self.names[j])
        self.builder.load(j, to=writer.x)
        self.columns[j].write_value(writer)
        return writer

    def column(self, j: int, runs: list[Run], keep: int, pieces: _Pieces | None) -> None:
        """Emit a column's own `runs` and any `pieces`; keep its polynomials to degree `keep`."""
        column, writer = self.columns[j], self.load(j)
        if keep or pieces or any(run.kind not in (CATEGORY, MISSING) for run in runs):
            column.write_presence(writer)
        if pieces:
            form, output = pieces
            position = form.write_position(writer, in_nodes=False)
            self.builder.pieces(position, writer.present, form.pieces, form.lead, output)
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
        if any(run.scale != 1 or column.is_detrended for run in runs):
            keep = top
        make = column.basis.write(writer, start, top) if top else None
        if keep and make:
            self.kept[j] = builder.slots(keep)
            make(range(1, keep + 1), to=self.kept[j])

        reached = keep
        for run in runs:
            if column.is_detrended:
                column.write_detrended(writer, run, self.kept[j])
                continue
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


def _sections(alone: list[int], factors: list[int], sizes: dict[int, int]) -> list[list[int]]:
    """Columns in the order to compile them. Products need all their factors in the last section."""
    if sum(sizes.values()) <= _UNBROKEN_BYTES:
        return [sorted(alone + factors)]
    sections: list[list[int]] = [[]]
    for j in alone:
        held = sum(sizes[i] for i in sections[-1])
        if len(sections[-1]) == _SECTION_COLUMNS or (held and held + sizes[j] > _SECTION_BYTES):
            sections.append([])
        sections[-1].append(j)
    return [section for section in (*sections, factors) if section]


def compile_terms(
    columns: Sequence[Column],
    terms: Terms,
    names: Sequence[str],
    normalize: bool,
    smoothness: float,
    in_pieces: Sequence[Local] = (),
) -> Routine:
    """The coefficients of `in_pieces` follow the terms' weights, one column's after another's."""
    pieces, output = {}, terms.size
    for j, _, form in in_pieces:
        pieces[j] = _Pieces(form, output)
        output += math.prod(form.pieces)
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
    alone = [j for j in sorted(own.keys() | pieces.keys()) if not keep[j]]
    factors = np.flatnonzero(keep[:-1]).tolist()
    sizes = {j: 0 if columns[j].basis.landmarks() is None else _KNOT_BYTES for j in alone + factors}
    for j, (form, _) in pieces.items():
        sizes[j] += 8 * math.prod(form.pieces)
    for number, section in enumerate(_sections(alone, factors, sizes)):
        if number:
            compiler.builder.begin_section()
        for j in section:
            compiler.column(j, own.get(j, []), int(keep[j]), pieces.get(j))
    for run in runs:
        if len(run.columns) > 1:
            compiler.product(run)
    return compiler.builder.build()


def compile_positions(
    columns: Sequence[Column], names: Sequence[str], located: Sequence[Local]
) -> Routine:
    """An output for each: its position among its nodes, or NaN where it has no value."""
    compiler = _Compiler(columns, names, False, 0.0)
    builder = compiler.builder
    for output, (j, _, form) in enumerate(located):
        writer = compiler.load(j)
        columns[j].write_presence(writer)
        builder.within(writer.present, (1, 1), (1, np.nan), to=writer.present)
        builder.multiply(form.write_position(writer, in_nodes=True), writer.present, output=output)
    return builder.build()
