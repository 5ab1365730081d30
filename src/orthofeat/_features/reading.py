"""From OrthogonalFeatures' parameters and raw rows to a `Table`, and what its columns hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orthofeat._columns.cycles import length_of_period
from orthofeat._columns.settings import declared_categories, declared_periods
from orthofeat._data.categories import Categories, Pooling
from orthofeat._data.encoder import Encoder
from orthofeat._data.names import CYCLES, GAP, Aspect, ColumnIndex
from orthofeat._data.readers import NumberReader, TimeReader
from orthofeat._data.rows import Raw, Rows
from orthofeat._data.survey import Declarations, Span, survey
from orthofeat._data.table import Table
from orthofeat._data.times import DATE, DURATION, TIME, ZONED_DATE
from orthofeat._data.weights import Weighting
from orthofeat._features.interactions import Interaction, Tensor, check_interactions

# The cycles that each kind of time has.
_CYCLES_OF = {DATE: CYCLES, ZONED_DATE: CYCLES, TIME: ("day",), DURATION: ("day", "week")}
# Dates must span this many turns of a cycle, for it to be told from their trend.
_FEWEST_TURNS = 1.1


@dataclass(frozen=True)
class Encoded:
    rows: Rows[Table]
    index: ColumnIndex  # with the aspects
    categories: dict[int, Categories]
    clocks: dict[int, TimeReader]
    periods: dict[int, float | str]


def _declarations(
    features: Any, index: ColumnIndex, periods: dict[int, float | list[str]], finds_dates: bool
) -> Declarations:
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


def _likely_cycles(span: Span) -> list[str]:
    if span.measure in (TIME, DURATION):
        return ["day"] if span.measure == TIME else []
    return [c for c in CYCLES if span.high - span.low >= _FEWEST_TURNS * length_of_period(c)]


def _check_cycles(name: str, span: Span, cycles: Sequence[str]) -> None:
    for cycle in cycles:
        if cycle not in _CYCLES_OF[span.measure]:
            raise ValueError(f"Column {name!r} holds {span.measure}, which have no {cycle!r}.")


def _gaps_in(interactions: Sequence[Interaction], index: ColumnIndex) -> list[Aspect]:
    keys = [key for entry in interactions if isinstance(entry, Tensor) for key in entry.columns]
    pairs = [key for key in keys if isinstance(key, tuple) and key[1:] == (GAP,)]
    return [Aspect(index.find_input(column, "Tensor"), GAP) for column, _ in pairs]


def read_rows(
    features: Any, rows: Rows[Raw], weighting: Weighting, index: ColumnIndex, finds_dates: bool
) -> Encoded:
    """`finds_dates` takes repeated text in ISO 8601 for dates, and gives all dates their cycles."""
    declared = declared_periods(features.period, index)
    columns, found = survey(
        rows, index.names, _declarations(features, index, declared, finds_dates), weighting
    )
    categories = {j: entry for j, entry in found.items() if isinstance(entry, Categories)}
    cycles = {j: period for j, period in declared.items() if isinstance(period, list)}
    clocks = {}
    for j, span in found.items():
        if isinstance(span, Span):
            cycles.setdefault(j, _likely_cycles(span) if finds_dates else [])
            _check_cycles(index.names[j], span, cycles[j])
            clocks[j] = span.reader(bool(cycles[j]))

    aspects = [Aspect(j, cycle) for j in sorted(cycles) for cycle in cycles[j]]
    periods: dict[int, float | str] = {j: p for j, p in declared.items() if isinstance(p, float)}
    periods |= {j: aspect.which for j, aspect in enumerate(aspects, index.n_inputs)}
    index = index.with_aspects(aspects + _gaps_in(check_interactions(features.interactions), index))
    readers = [
        categories[j].reader() if j in categories else clocks.get(j, NumberReader())
        for j in range(index.n_inputs)
    ]
    encoder = Encoder(index, readers)
    encoded = rows.convert(encoder) if columns is None else columns.convert(encoder.encode)
    return Encoded(encoded, index, categories, clocks, periods)
