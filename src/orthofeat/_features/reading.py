"""Encodes raw rows as a `Table`, and decides from the parameters what each column holds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

from orthofeat._columns.categorical import fit_categories
from orthofeat._columns.column import Column
from orthofeat._columns.cycles import fit_cycle, length_of_period
from orthofeat._columns.gaps import fit_gaps
from orthofeat._columns.specs import ColumnSpec, FitContext, declared_categories, declared_periods
from orthofeat._columns.temporal import fit_times
from orthofeat._data.added import CYCLES, GAP, DateCycle, GapIndicator
from orthofeat._data.categories import Categories, Pooling
from orthofeat._data.encoder import Encoder
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import BlankReader, NumberReader, Reader
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.survey import Blank, Declarations, TimeSpan, survey
from orthofeat._data.table import Table
from orthofeat._data.times import DATE, DURATION, TIME, ZONED_DATE
from orthofeat._data.weights import Weighting
from orthofeat._features.interactions import Interaction, Tensor, check_interactions
from orthofeat._quantiles.queries import Inquiry
from orthofeat._quantiles.subsample import Subsample

# The cycles that each kind of time column can have.
_CYCLES_OF = {DATE: CYCLES, ZONED_DATE: CYCLES, TIME: ("day",), DURATION: ("day", "week")}
# A cycle is added automatically only if the dates span this many of its periods. Over fewer, it
# could not be told apart from their trend.
_FEWEST_PERIODS = 1.1


# A function that fits one kind of column. The subsample is the rows to take quantiles of, if any.
Fitter: TypeAlias = Callable[[ColumnSpec, FitContext, Subsample | None], Inquiry[Column]]


@dataclass(frozen=True)
class Encoded:
    """The rows as numbers and codes, together with the kind of each column."""

    rows: Rows[Table]
    index: ColumnIndex  # the inputs, and the added cycles and gap indicators
    categories: dict[int, Categories]  # the labels of each categorical column
    periods: dict[int, float | str]  # the period of each periodic column or cycle
    fitters: dict[int, Fitter]  # the fitting function of every column except plain numbers


def _declarations(
    features: Any, index: ColumnIndex, periods: dict[int, float | list[str]], finds_dates: bool
) -> Declarations:
    """Return what the parameters of `features` declare about the columns, for the survey."""
    orders = index.by_position(features.category_order or {}, "category_order")
    categorical = {*declared_categories(features.categorical_features, index), *orders}
    if both := categorical & periods.keys():
        raise ValueError(
            f"Column {index.names[min(both)]!r} has a period, so it cannot be categorical too."
        )
    return Declarations(
        categorical,
        isinstance(features.categorical_features, str),
        orders,
        Pooling(features.min_frequency, features.max_categories),
        {j for j, period in periods.items() if isinstance(period, float)},
        {j for j, period in periods.items() if isinstance(period, list)},
        finds_dates,
    )


def _likely_cycles(span: TimeSpan) -> list[str]:
    """Return the cycles to add automatically for a time column with this span."""
    if span.measure in (TIME, DURATION):
        return ["day"] if span.measure == TIME else []
    return [c for c in CYCLES if span.high - span.low >= _FEWEST_PERIODS * length_of_period(c)]


def _check_cycles(name: str, span: TimeSpan, cycles: Sequence[str]) -> None:
    """Raise if a cycle does not exist for this kind of time, such as a year for a duration."""
    for cycle in cycles:
        if cycle not in _CYCLES_OF[span.measure]:
            raise ValueError(f"Column {name!r} holds {span.measure}, which have no {cycle!r}.")


def _named_gap_indicators(
    interactions: Sequence[Interaction], index: ColumnIndex
) -> list[GapIndicator]:
    """Return the gap indicators that the Tensors name, as in ``("age", "missing")``."""
    keys = [key for entry in interactions if isinstance(entry, Tensor) for key in entry.columns]
    pairs = [key for key in keys if isinstance(key, tuple) and key[1:] == (GAP,)]
    return [GapIndicator(index.find_input(column, "Tensor")) for column, _ in pairs]


def read_rows(
    features: Any, rows: Rows[Raw], weighting: Weighting, index: ColumnIndex, finds_dates: bool
) -> Encoded:
    """Survey the raw rows, add cycles and gap indicators, and return the rows encoded.

    With `finds_dates`, repeated text in ISO 8601 is read as dates, and every date without declared
    cycles gets those that suit its span.
    """
    declared = declared_periods(features.period, index)
    columns, found = survey(
        rows, index.names, _declarations(features, index, declared, finds_dates), weighting
    )
    categories = {j: entry for j, entry in found.items() if isinstance(entry, Categories)}
    cycles = {j: period for j, period in declared.items() if isinstance(period, list)}
    time_readers = {}
    for j, span in found.items():
        if isinstance(span, TimeSpan):
            cycles.setdefault(j, _likely_cycles(span) if finds_dates else [])
            _check_cycles(index.names[j], span, cycles[j])
            time_readers[j] = span.reader(bool(cycles[j]))

    added = [DateCycle(j, cycle) for j in sorted(cycles) for cycle in cycles[j]]
    periods: dict[int, float | str] = {j: p for j, p in declared.items() if isinstance(p, float)}
    periods |= {j: cycle.period for j, cycle in enumerate(added, index.n_inputs)}
    gaps = _named_gap_indicators(check_interactions(features.interactions), index)
    index = index.with_added([*added, *gaps])
    readers: dict[int, Reader] = {
        **{j: BlankReader() for j, entry in found.items() if isinstance(entry, Blank)},
        **{j: labels.reader() for j, labels in categories.items()},
        **time_readers,
    }
    plain = NumberReader()
    encoder = Encoder(index, [readers.get(j, plain) for j in range(index.n_inputs)])
    encoded = rows.convert(encoder) if columns is None else columns.convert(encoder.encode)
    fitters: dict[int, Fitter] = {
        **{j: partial(fit_categories, labels) for j, labels in categories.items()},
        **{j: partial(fit_times, reader) for j, reader in time_readers.items()},
        **{j: partial(fit_cycle, period) for j, period in periods.items()},
        **{
            j: lambda *_: fit_gaps()
            for j in range(index.n_inputs, len(index.names))
            if index.is_gap_indicator(j)
        },
    }
    return Encoded(encoded, index, categories, periods, fitters)
