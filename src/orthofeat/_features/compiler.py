"""Compiles fitted columns and a list of terms to a kernel program that computes only those."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.local import LocalForm
from orthofeat._columns.outputs import BIAS, LINEAR, MISSING, POLYNOMIAL, Run, Writer
from orthofeat._core.arrays import Array
from orthofeat._core.program import ONES, ProgramBuilder
from orthofeat._core.routine import Routine
from orthofeat._features.terms import Terms

# A program is split into sections if its columns' knots and pieces take more bytes than this, since
# they would then leave the L2 cache between one batch of rows and the next.
_SINGLE_SECTION_BYTES = 800_000
# The limits on a section's bytes of knots and pieces, and on its columns. Smaller sections stay in
# cache, but each needs its own sweep over the rows.
_SECTION_BYTES = 400_000
_SECTION_COLUMNS = 16
_KNOT_BYTES = 25_000  # the size of a typical column's knots


def _runs(terms: Terms) -> Iterator[Run]:
    """Split the terms into runs: consecutive outputs in which only the last degree rises, by 1."""
    if not terms.size:
        return
    kinds, columns, degrees, scales = terms
    n_factors = terms.n_factors
    is_last = n_factors[:-1, None] == np.arange(1, columns.shape[1] + 1)
    continues = ((columns[1:] == columns[:-1]) & (degrees[1:] - degrees[:-1] == is_last)).all(
        axis=1
    )
    continues &= (kinds[1:] == kinds[:-1]) & (scales[1:] == scales[:-1])
    starts = np.append(True, ~continues).nonzero()[0]
    firsts = (array[starts].tolist() for array in (*terms, n_factors))
    edges = pairwise([*starts.tolist(), terms.size])
    for kind, js, first, scale, count, (start, stop) in zip(*firsts, edges, strict=True):
        yield Run(kind, js[:count], first[:count], scale, start, stop - start)


class LocalTerms(NamedTuple):
    """The own outputs of column `j` that have a local form, together with that form."""

    j: int
    outputs: Array
    form: LocalForm


class _Pieces(NamedTuple):
    """A local form that the program evaluates as a piecewise polynomial."""

    form: LocalForm
    output: int  # the position of the pieces' first coefficient among the program's weights


class _Compiler:
    """The state of a program while its columns and then their products are written."""

    def __init__(
        self, columns: Sequence[Column], names: Sequence[str], normalize: bool, smoothness: float
    ) -> None:
        self.columns, self.names = columns, names
        self.builder = ProgramBuilder(len(columns))
        x, present, t, self.spare = (self.builder.slots() for _ in range(4))
        # The arguments that are the same for the `Writer` of every column.
        self.shared = normalize, smoothness, x, present, t, self.spare
        # The writers' `kept` slots, which are valid only within one section.
        self.common: dict[Hashable, int] = {}
        # For each column that keeps polynomials in consecutive slots, the slot of degree 1.
        self.kept: dict[int, int] = {}

    def load(self, j: int) -> Writer:
        """Emit the instructions that load the variable of column `j`, and return its writer."""
        writer = Writer(self.builder, j, self.names[j], *self.shared, self.common)
        self.builder.load(j, to=writer.x)
        self.columns[j].write_value(writer)
        return writer

    def column(self, j: int, runs: list[Run], keep: int, pieces: _Pieces | None) -> None:
        """Emit a column's own `runs` and any `pieces`.

        The column's polynomials up to degree `keep` stay in slots, as factors for products.
        """
        column, writer = self.columns[j], self.load(j)
        polynomials = [run for run in runs if run.kind == POLYNOMIAL]
        if keep or pieces or polynomials or any(run.kind == LINEAR for run in runs):
            column.write_presence(writer)
        if pieces:
            form, output = pieces
            position = form.write_position(writer, in_nodes=False)
            self.builder.pieces(position, writer.present, form.pieces, form.lead, output)
        if keep or polynomials:
            polynomials.sort(key=attrgetter("degrees"))
            self.polynomials(column, writer, polynomials, keep)
        for run in runs:
            if run.kind == MISSING:
                self.builder.within(writer.x, (-np.inf, np.inf), (0, run.scale), output=run.output)
            elif run.kind != POLYNOMIAL:
                column.write_run(writer, run)

    def polynomials(self, column: Column, writer: Writer, runs: list[Run], keep: int) -> None:
        """Emit a column's own polynomial `runs`, and keep degrees 1 to `keep` in slots."""
        builder, j = self.builder, writer.j
        # The recurrence is linear, so its start scales every degree. The start is 0 at a gap, and 1
        # / u for a column with a divisor u.
        start = column.write_start(writer)
        top, needs_slots = keep, bool(runs) and column.is_detrended
        for run in runs:
            top = max(top, run.degrees[0] + run.length - 1)
            needs_slots |= run.scale != 1
        if needs_slots:  # scaled or detrended outputs are computed from polynomials in slots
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
                if column.basis.is_recurrence and reached + 1 < first:
                    make(range(reached + 1, first))  # advances the recurrence without storing
                make(range(first, stop), output=output)
                reached = stop - 1

    def product(self, run: Run) -> None:
        """Emit a run of interaction terms from the polynomials that their columns have kept."""
        slots = [self.kept[j] + k - 1 for j, k in zip(run.columns, run.degrees, strict=True)]
        factor = slots[0]
        for slot in slots[1:-1]:
            factor = self.builder.multiply(slot, factor, to=self.spare)
        self.builder.multiply(slots[-1], factor, run.length, output=run.output, scale=run.scale)


def _sections(alone: list[int], factors: list[int], sizes: dict[int, int]) -> list[list[int]]:
    """Divide the columns into the sections of a program, in the order to compile them.

    `factors` are the columns that appear in products, and must all be in the last section. `alone`
    are the other columns. `sizes` gives the bytes of each column's knots and pieces.
    """
    if sum(sizes.values()) <= _SINGLE_SECTION_BYTES:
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
    in_pieces: Sequence[LocalTerms] = (),
) -> Routine:
    """Return the routine that computes `terms`, and evaluates the forms `in_pieces` as pieces.

    Among the routine's weights, the coefficients of the pieces follow those of the terms, column
    after column.
    """
    pieces, output = {}, terms.size
    for j, _, form in in_pieces:
        pieces[j] = _Pieces(form, output)
        output += math.prod(form.pieces)
    compiler = _Compiler(columns, names, normalize, smoothness)
    own: dict[int, list[Run]] = defaultdict(list)
    products: list[Run] = []
    keep = [0] * len(columns)  # the highest degree at which each column is a factor
    for run in _runs(terms):
        if run.kind == BIAS:
            compiler.builder.multiply(ONES, output=run.output, scale=run.scale)
        elif len(run.columns) == 1:
            own[run.columns[0]].append(run)
        else:
            products.append(run)
            highest = [*run.degrees[:-1], run.degrees[-1] + run.length - 1]
            for j, degree in zip(run.columns, highest, strict=True):
                keep[j] = max(keep[j], degree)

    alone = [j for j in sorted(own.keys() | pieces.keys()) if not keep[j]]
    factors = [j for j, degree in enumerate(keep) if degree]
    sizes = {
        j: 0 if columns[j].basis.quantile_knots() is None else _KNOT_BYTES for j in alone + factors
    }
    for j, (form, _) in pieces.items():
        sizes[j] += 8 * math.prod(form.pieces)
    for number, section in enumerate(_sections(alone, factors, sizes)):
        if number:
            compiler.builder.begin_section()
            compiler.common.clear()
        for j in section:
            compiler.column(j, own[j], keep[j], pieces.get(j))
    for run in products:
        compiler.product(run)
    return compiler.builder.build()


def compile_variable(columns: Sequence[Column], names: Sequence[str], j: int) -> Routine:
    """Return a routine whose one output is the variable that column `j` expands.

    That is the phase of a cycle, for example, or the sum of a derived column.
    """
    compiler = _Compiler(columns, names, False, 0.0)
    compiler.builder.multiply(compiler.load(j).x, output=0)
    return compiler.builder.build()


def compile_positions(
    columns: Sequence[Column], names: Sequence[str], located: Sequence[LocalTerms]
) -> Routine:
    """Return a routine that outputs each row's position among the nodes of each `located` form.

    The position is NaN where the column has no value.
    """
    compiler = _Compiler(columns, names, False, 0.0)
    builder = compiler.builder
    for output, (j, _, form) in enumerate(located):
        writer = compiler.load(j)
        columns[j].write_presence(writer)
        builder.within(writer.present, (1, 1), (1, np.nan), to=writer.present)
        builder.multiply(form.write_position(writer, in_nodes=True), writer.present, output=output)
    return builder.build()
