"""Gap indicators as added columns, so that an input's gaps can be a factor in interactions."""

from dataclasses import dataclass

import numpy as np

from orthofeat._columns.bases import EmpiricalBasis
from orthofeat._columns.column import Column
from orthofeat._columns.empirical import fit_empirical
from orthofeat._columns.outputs import OwnTerms, Writer
from orthofeat._core.arrays import Array
from orthofeat._quantiles.queries import Inquiry, through
from orthofeat._quantiles.totals import totals_of


@dataclass(frozen=True, eq=False)
class GapColumn(Column, kind="gaps"):
    """The gap indicator of an input, which has no own terms.

    Its only polynomial is the standardised indicator. It has no polynomial unless some training
    rows had gaps.
    """

    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        return []

    def write_value(self, writer: Writer) -> None:
        writer.builder.within(writer.x, (-np.inf, np.inf), (0, 1), to=writer.x)

    def grid(self, size: int) -> Array:
        return np.array([0.0, np.nan])

    def shown(self, values: Array) -> Array:
        return _indicator(values)


def _indicator(x: Array) -> Array:
    return np.isnan(x).astype(np.float64)


def _fit_indicator() -> Inquiry[Column]:
    knots, table = yield from fit_empirical((yield from totals_of()), 1, 2, None)
    return GapColumn(False, EmpiricalBasis(knots, table, None))


def fit_gaps() -> Inquiry[Column]:
    """Fit a `GapColumn` to the pattern of gaps in a column."""
    return through(_indicator, _fit_indicator())
