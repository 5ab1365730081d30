"""Columns that are a sum of scores of inputs, such as a step or a direction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.bases import ZeroBasis, fit_basis
from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.column import Column
from orthofeat._columns.outputs import POLYNOMIAL, OwnTerms, Run, Writer
from orthofeat._columns.settings import Job, Setting
from orthofeat._core.arrays import Array, even_grid
from orthofeat._core.program import ZEROS, ProgramBuilder
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import LabelReader
from orthofeat._data.table import UNSEEN, Table
from orthofeat._kernels import Piecewise
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.totals import totals_of


class Score(NamedTuple):
    """A function of an input's values or codes: straight between knots, and 0 at gaps."""

    source: int
    knots: Array
    values: Array

    @classmethod
    def of_codes(cls, source: int, values: Array) -> "Score":
        return cls(source, np.arange(UNSEEN, len(values)), np.append(0.0, values))

    def as_parameter(self, column: Column) -> Any:
        """What `read_scores` takes for it."""
        if isinstance(column, CategoryColumn):
            return dict(zip(column.categories, self.values[1:].tolist(), strict=True))
        return (self.knots + getattr(column, "origin", 0.0)).tolist(), self.values.tolist()


def _read_score(source: int, given: Any, column: Column) -> Score:
    if not isinstance(column, CategoryColumn):
        if isinstance(given, Mapping):
            raise ValueError("it does not hold categories")
        knots, values = np.array(given, np.float64, ndmin=2)
        if len(knots) < 2 or not (np.diff(knots) > 0).all():
            raise ValueError("it needs two or more increasing values")
        return Score(source, knots - getattr(column, "origin", 0.0), values)
    if not isinstance(given, Mapping):
        raise ValueError("it holds categories")
    assert isinstance(column.reader, LabelReader)
    index, values = column.reader.index, np.zeros(max(column.n_codes, 1))
    for label, value in given.items():
        values[[int(index.codes[known]) for known in index.candidates(label)]] = float(value)
    return Score.of_codes(source, values)


def read_scores(name: Any, given: Any, index: ColumnIndex, inputs: Sequence[Column]) -> list[Score]:
    """From an entry of the parameter `derived`."""
    if not isinstance(given, Mapping) or not given:
        raise ValueError(f"derived[{name!r}] must be a dict from columns to scores, got {given!r}.")
    scores = []
    for key, entry in given.items():
        j = index.find_input(key, "derived")
        try:
            scores.append(_read_score(j, entry, inputs[j]))
            if (
                not np.isfinite(scores[-1].knots).all()
                or not (abs(scores[-1].values) < 1e150).all()
            ):
                raise ValueError("all numbers must be finite")
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"derived[{name!r}] cannot score column {index.names[j]!r}: {error}. Give numbers "
                "a pair (values, scores), and categories a dict from label to score."
            ) from None
    if len({score.source for score in scores}) < len(scores):
        raise ValueError(f"derived[{name!r}] names a column twice.")
    return scores


def _lines(scores: Sequence[Score]) -> list[tuple[int, Piecewise]]:
    return [(source, Piecewise(knots, values)) for source, knots, values in scores]


def _write_sum(
    builder: ProgramBuilder, lines: Sequence[tuple[int, Piecewise]], to: int, x: int, present: int
) -> None:
    for k, (source, line) in enumerate(lines):
        builder.within(builder.load(source, to=x), (-np.inf, np.inf), to=present)
        builder.mask(builder.apply(line, x, to=x), present, to=x)
        builder.add(x, 1.0, onto=to if k else ZEROS, to=to)


def sums_of(each: Sequence[Sequence[Score]], table: Table) -> Table:
    """A table of derived values; by the kernel, so that `fit` sees what `transform` will."""
    builder = ProgramBuilder()
    total, x, present = (builder.slots() for _ in range(3))
    for output, scores in enumerate(each):
        _write_sum(builder, _lines(scores), total, x, present)
        builder.multiply(total, output=output)
    sums = np.empty((len(each), len(table)))
    builder.build().store(table.arrays, sums.T)
    return Table(tuple(sums), sums.dtype)


@dataclass(frozen=True, eq=False)
class DerivedColumn(Column, kind="derived"):
    scores: list[tuple[int, Array, Array]]  # each a `Score`, as a plain tuple for pickles
    low: float
    high: float

    @property
    def made_of(self) -> tuple[int, ...]:
        return tuple(source for source, _, _ in self.scores)

    @cached_property
    def _lines(self) -> list[tuple[int, Piecewise]]:
        return _lines([Score(*score) for score in self.scores])

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return [OwnTerms(POLYNOMIAL, np.arange(1, min(degree, self.max_degree) + 1))]

    def write_value(self, writer: Writer) -> None:
        _write_sum(writer.builder, self._lines, writer.x, writer.t, writer.spare)

    def write_run(self, writer: Writer, run: Run) -> None:
        """Linear outputs, for explanations: number 0 is its value, and the others its scores."""
        for output, number in enumerate(range(run.degrees[0], run.degrees[0] + run.length)):
            slot = writer.t if number else writer.x
            if number:
                _write_sum(writer.builder, [self._lines[number - 1]], slot, slot, writer.spare)
            writer.builder.multiply(slot, output=run.output + output, scale=run.scale)

    def grid(self, size: int) -> Array:
        return np.unique(even_grid(self.low, self.high, size))

    def source_grid(self, size: int) -> Array:
        return self.scores[0][1]


def fit_derived(scores: Sequence[Score], setting: Setting, job: Job) -> Inquiry[Column]:
    totals = yield from totals_of()
    basis = (
        (yield from fit_basis(setting.of_ranks(), job, totals, None)) if setting.degree else None
    )
    plain = [(source, knots, values) for source, knots, values in scores]
    return DerivedColumn(False, basis or ZeroBasis(0), plain, totals.low, totals.high)
