"""Lookups: tables with an entry for each combination of the keys of one to four columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from orthofeat._columns.bases import END_MARGIN, ZeroBasis
from orthofeat._columns.column import Column
from orthofeat._columns.cycles import write_phase
from orthofeat._columns.lookup_axes import (
    GAP_KEY,
    NO_KEY,
    Axis,
    combination_numbers,
    middles_of,
)
from orthofeat._columns.outputs import CODE, LOOKUP, OwnTerms, Run, Writer
from orthofeat._core.arrays import Array
from orthofeat._core.program import ONES, ZEROS
from orthofeat._kernels import Constants, KeyIndex, Piecewise

_LARGEST = float(np.finfo(np.float64).max)


class _AxisWriter:
    """A writer of the instructions that compute an axis's keys. Equal axes share one result."""

    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        self._identity = axis.source, axis.period, axis.edges.tobytes(), axis.keys.tobytes()

    @cached_property
    def _step_function(self) -> Piecewise:
        """The function from a value to its key minus `GAP_KEY`. Each jump is one float wide."""
        edges = self._axis.edges
        with np.errstate(over="ignore"):
            knots = np.concatenate([edges, np.nextafter(edges, -np.inf), [0.0]])
        knots = np.unique(knots.clip(-_LARGEST, _LARGEST))
        return Piecewise(knots, self._axis.keys_of(knots) - float(GAP_KEY))

    def write(self, writer: Writer) -> int:
        """Return the slot that holds each row's key minus `GAP_KEY`, which is 0 at a gap."""
        if self._identity not in writer.kept:
            builder, axis, x, present = writer.builder, self._axis, writer.t, writer.spare
            builder.within(builder.load(axis.source, to=x), (-np.inf, np.inf), to=present)
            if axis.period is not None:
                write_phase(builder, x, axis.period)
            builder.apply(self._step_function, x, to=x)
            writer.kept[self._identity] = builder.mask(x, present, to=builder.slots())
        return writer.kept[self._identity]


@dataclass(frozen=True, eq=False)
class LookupColumn(Column, kind="lookup"):
    """An added column whose outputs are the values of the entry that matches a row's keys.

    A row that matches no entry gets zeros.
    """

    axes: list[tuple[int, Any, Array, Array]]  # each an `Axis`, as a plain tuple for pickles
    entries: Array  # a row of keys for each entry
    values: Array  # a row for each entry, and a column for each output

    @classmethod
    def of(cls, axes: Sequence[Axis], entries: Array, values: Array) -> Self:
        """Return the lookup with these axes, entries and values. A lookup has no polynomials."""
        plain = [(source, period, edges, keys) for source, period, edges, keys in axes]
        return cls(False, ZeroBasis(0), plain, entries, values)

    @cached_property
    def key_axes(self) -> list[Axis]:
        return [Axis(*axis) for axis in self.axes]

    @property
    def made_of(self) -> tuple[int, ...]:
        return tuple(axis.source for axis in self.key_axes)

    @cached_property
    def _axis_writers(self) -> list[_AxisWriter]:
        return list(map(_AxisWriter, self.key_axes))

    @cached_property
    def _index(self) -> KeyIndex:
        """The kernel's index from a combination number to its entry's number, counted from 1."""
        return KeyIndex(combination_numbers(self.key_axes, self.entries))

    @cached_property
    def _table(self) -> Constants:
        """The entries' values, after a first row of zeros for rows that match no entry."""
        return Constants(np.vstack([np.zeros(self.values.shape[1]), self.values]))

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return [OwnTerms(LOOKUP, np.arange(1, self.values.shape[1] + 1))]

    def write_value(self, writer: Writer) -> None:
        """Leave the number of each row's combination of keys in the slot `writer.x`."""
        origin, stride = NO_KEY - GAP_KEY, math.prod(axis.size for axis in self.key_axes)
        for k, (axis, axis_writer) in enumerate(
            zip(self.key_axes, self._axis_writers, strict=True)
        ):
            stride //= axis.size
            onto = writer.x if k else ZEROS
            writer.builder.add(axis_writer.write(writer), stride, onto, origin, to=writer.x)

    def write_run(self, writer: Writer, run: Run) -> None:
        """Emit the matching entry's values, or for kind `CODE` its number from 1 (0 if none)."""
        builder = writer.builder
        if run.kind == CODE:
            builder.match(self._index, writer.x, output=run.output)
            return
        entry = builder.match(self._index, writer.x, to=writer.t)
        scale = ONES if run.scale == 1 else builder.multiply(ONES, to=writer.spare, scale=run.scale)
        outputs = range(run.degrees[0], run.degrees[0] + run.length)
        builder.lookup(self._table, entry, scale, outputs, output=run.output)

    def term_name(self, kind: int, degree: int, name: str) -> str:
        return name if self.values.shape[1] == 1 else f"{name}[{degree - 1}]"

    def grid(self, size: int) -> Array:
        return np.empty(0)

    def source_grid(self, size: int) -> Array:
        _, _, edges, keys = self.key_axes[0]
        values = middles_of(edges) if keys[0] == NO_KEY else edges[:-1] / 2 + edges[1:] / 2
        return values[:: len(values) // size + 1]

    def with_mean_extrapolation_of_input(self, j: int, knots: Array, fraction: float) -> Self:
        """Add a bin of input `j` beyond each end, whose entries are means over the outer knots."""
        if j not in self.made_of:
            return self
        axes, axis_number = list(self.key_axes), self.made_of.index(j)
        axis, count = axes[axis_number], math.ceil(fraction * len(knots))
        if axis.keys[0] < 0:  # the axis lists single dates, so no date beyond them has a key
            return self
        # Edges beyond the knots separate no training rows, and would stand among the new ones.
        inner = axis.edges[(axis.edges > knots[0]) & (axis.edges <= knots[-1])]
        keys, first = self.entries[:, axis_number], np.count_nonzero(axis.edges <= knots[0])
        entries, values = [self.entries.copy()], [self.values]
        entries[0][keys != GAP_KEY, axis_number] += 1 - first
        for key, window in (0, knots[:count]), (len(inner) + 2, knots[-count:]):
            fractions = np.bincount(axis.keys_of(window), minlength=len(axis.keys) + 1) / count
            rows = np.flatnonzero(fractions[keys])
            moved = self.entries[rows]
            moved[:, axis_number] = key
            distinct, inverse = np.unique(moved, axis=0, return_inverse=True)
            means = np.zeros((len(distinct), self.values.shape[1]))
            np.add.at(means, inverse.ravel(), self.values[rows] * fractions[keys[rows], None])
            entries.append(distinct)
            values.append(means)
        edges = np.r_[knots[0] - END_MARGIN, inner, knots[-1] + END_MARGIN]
        axes[axis_number] = axis._replace(edges=edges, keys=np.arange(len(edges) + 1))
        return self.of(axes, np.vstack(entries), np.vstack(values))
