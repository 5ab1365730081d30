"""Fitting, from OrthogonalFeatures' parameters: rows to columns, then columns to a `Plan`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from orthofeat._columns.categorical import CategoryColumn, fit_categories
from orthofeat._columns.column import Column
from orthofeat._columns.cycles import fit_cycle
from orthofeat._columns.derived import Score, fit_derived, read_scores, sums_of
from orthofeat._columns.gaps import fit_gaps
from orthofeat._columns.lookups import read_lookup
from orthofeat._columns.numeric import EmptyColumn, fit_numbers
from orthofeat._columns.settings import (
    Job,
    Setting,
    column_settings,
    is_empirical,
)
from orthofeat._columns.short import fit_short_columns
from orthofeat._columns.temporal import fit_times
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_DEGREE, MAX_TERMS
from orthofeat._data.names import GAP, Aspect, ColumnIndex
from orthofeat._data.rows import Raw, Rows, sample_rows
from orthofeat._data.table import Table, recode, with_repeats
from orthofeat._data.weights import Weighting
from orthofeat._features.interactions import Interaction, Tensor, check_interactions
from orthofeat._features.plan import Plan, Style
from orthofeat._features.reading import Encoded, read_rows
from orthofeat._features.terms import check_size, list_terms
from orthofeat._quantiles.queries import Inquiry, inquire_all
from orthofeat._quantiles.subsample import Subsample, subsample_rows, take_subsamples


@dataclass(frozen=True)
class FittedTable:
    """Rows that have been encoded, and their fitted columns. Many plans can be made of it."""

    rows: Rows[Table]
    index: ColumnIndex
    columns: list[Column]
    settings: list[Setting]  # each with the degree that its column was fitted to
    job: Job

    def _converted(self, function: Callable[[Table], Table]) -> "FittedTable":
        return replace(self, rows=self.rows.convert(function))

    def reranked(self, orders: Mapping[int, Array]) -> "FittedTable":
        """With some columns' categories in new orders, each a list of their present codes."""
        columns = list(self.columns)
        for j, order in orders.items():
            column = columns[j]
            assert isinstance(column, CategoryColumn)
            columns[j] = column.reranked(order, self.settings[j], self.job)
        return replace(self._converted(partial(recode, orders)), columns=columns)

    def with_gaps(self) -> "FittedTable":
        """With a further column for the gaps of each input that has any."""
        sources = [j for j in range(self.index.n_inputs) if self.columns[j].has_gaps]
        if not sources:
            return self
        index = self.index.with_aspects([Aspect(j, GAP) for j in sources])
        table = self._converted(partial(with_repeats, sources))
        inquiries = {len(self.columns) + k: fit_gaps() for k in range(len(sources))}
        added = inquire_all(table.rows, inquiries, index.names)
        settings = self.settings + [self.settings[j] for j in sources]
        return replace(table, index=index, columns=self.columns + added, settings=settings)

    def fit_derived(self, each: Sequence[Sequence[Score]], settings: list[Setting]) -> list[Column]:
        """Derived columns, fitted to these rows."""
        inquiries = [fit_derived(*pair, self.job) for pair in zip(each, settings, strict=True)]
        sums = self.rows.convert(partial(sums_of, each))
        return inquire_all(sums, dict(enumerate(inquiries)), [setting.name for setting in settings])

    def with_columns(
        self, columns: Sequence[Column], names: Sequence[str] | None = None
    ) -> "FittedTable":
        """With these derived columns or lookups too, which by default are named by number."""
        numbers = range(len(self.columns), len(self.columns) + len(columns))
        settings = [self.settings[0]._replace(name=name) for name in names or map(str, numbers)]
        return self.with_derived(columns, settings) if columns else self

    def with_derived(self, columns: Sequence[Column], settings: list[Setting]) -> "FittedTable":
        """With these fitted columns too. They load their inputs; their own vectors are unused."""
        sources = [self.index.source(column.made_of[0]) for column in columns]
        each = zip(sources, settings, columns, strict=True)
        aspects = [Aspect(j, setting.name, column.made_of) for j, setting, column in each]
        return replace(
            self._converted(partial(with_repeats, sources)),
            index=self.index.with_aspects(aspects),
            columns=[*self.columns, *columns],
            settings=self.settings + settings,
        )


def _refuse_if_too_large(
    encoded: Encoded, settings: list[Setting], interactions: list[Interaction]
) -> None:
    """Count terms before any column is fitted, from degrees that each is sure to reach."""
    rows, index, categories = encoded.rows, encoded.index, encoded.categories
    most = sum(s.degree for s in settings) + sum(entry._count(index) for entry in interactions)
    if most <= MAX_TERMS:
        return
    caps = np.full(len(settings), MAX_DEGREE)
    empirical = [j for j, setting in enumerate(settings) if is_empirical(setting.family)]
    for j, labels in categories.items():
        caps[j] = max(labels.n_codes - 1, 0)
    if empirical:
        sample = sample_rows(rows, 4096, seed=0)
        for j in empirical:
            values = sample.X.column(j)[
                slice(None) if sample.weights is None else sample.weights > 0
            ]
            caps[j] = max(len(np.unique(values[values == values])) - 1, 0)
    caps[[*encoded.periods, *range(index.n_inputs, len(caps))]] = 0
    own = (min(s.degree, int(caps[j])) for j, s in enumerate(settings) if j not in categories)
    check_size(sum(own), interactions, index, caps)


def _needed_degrees(
    settings: Sequence[Setting], categorical: Collection[int], asked: Sequence[dict[int, int]]
) -> list[int]:
    """The highest degree of each column in any term. Categories have no polynomials alone."""
    degrees = [0 if j in categorical else setting.degree for j, setting in enumerate(settings)]
    for entry in asked:
        for j, degree in entry.items():
            degrees[j] = max(degrees[j], degree)
    return degrees


def _inquiry(
    j: int, encoded: Encoded, setting: Setting, job: Job, drawn: Subsample | None
) -> Inquiry[Column]:
    if j in encoded.categories:
        return fit_categories(encoded.categories[j], setting, job, drawn)
    if j in encoded.clocks:
        return fit_times(encoded.clocks[j], setting, job, drawn)
    if j in encoded.periods:
        return fit_cycle(encoded.periods[j], setting, job)
    return fit_gaps() if encoded.index.is_gaps(j) else fit_numbers(setting, job, drawn)


def _fit_columns(
    rows: Rows[Table],
    encoded: Encoded,
    settings: Sequence[Setting],
    job: Job,
    subsamples: Sequence[Subsample | None],
) -> list[Column]:
    special = {*encoded.categories, *encoded.clocks, *encoded.periods}
    numeric = [j for j in range(encoded.index.n_inputs) if j not in special]
    columns = fit_short_columns(rows, {j: settings[j] for j in numeric if not subsamples[j]}, job)
    inquiries = {
        j: _inquiry(j, encoded, setting, job, subsamples[j])
        for j, setting in enumerate(settings)
        if j not in columns
    }
    # SciPy's fits hold the GIL, and silencing their warnings is not thread-safe.
    threads = all(settings[j].mapping != "best_fit" for j in inquiries)
    fitted = inquire_all(rows, inquiries, encoded.index.names, threads)
    columns.update(zip(inquiries, fitted, strict=True))
    return [columns[j] for j in range(len(settings))]


def _refuse_if_nothing_is_left(columns: Sequence[Column], index: ColumnIndex) -> None:
    """As when a file was read with the wrong separator, and each line is one long label."""
    dropped = [
        name
        for name, column in zip(index.names, columns, strict=True)
        if isinstance(column, CategoryColumn) and column.is_partial and not column.categories
    ]
    if (
        dropped
        and len(dropped) + sum(isinstance(c, EmptyColumn) for c in columns) >= index.n_inputs
    ):
        raise ValueError(
            f"No features are left: column {dropped[0]!r} looks like an identifier or free text, "
            "and X has nothing else. Was a file read with the wrong separator? If it does hold "
            "categories, name it in categorical_features."
        )


def _check_new_names(parameters: Mapping[str, Collection[Any]], index: ColumnIndex) -> None:
    taken = set(index.names)
    for parameter, names in parameters.items():
        for name in names:
            if not isinstance(name, str) or name in taken:
                raise ValueError(f"{parameter} needs names that no column has, got {name!r}.")
            taken.add(name)


def fit_table(
    features: Any,
    rows: Rows[Raw],
    weighting: Weighting,
    index: ColumnIndex,
    search_degree: int | None = None,
) -> FittedTable:
    """Fit each column to the degree that `features` needs of it.

    For a search, each is fitted to `search_degree` at least, and dates and their cycles are found.
    """
    encoded = read_rows(features, rows, weighting, index, search_degree is not None)
    categories, derived = encoded.categories, features.derived or {}
    index, count = encoded.index, len(encoded.index.names)
    lookups = features.lookups or {}
    _check_new_names({"derived": derived, "lookups": lookups}, index)
    # Stand-ins, by which other parameters can name them.
    index = index.with_aspects([Aspect(0, name, (0,)) for name in [*derived, *lookups]])
    settings = column_settings(features, index)
    interactions = check_interactions(features.interactions)
    asked = [entry._degrees(index) for entry in interactions]
    for entry in interactions:
        if isinstance(entry, Tensor) and (named := lookups.keys() & set(entry.columns)):
            raise ValueError(f"Tensor names the lookup {min(named)!r}, which has no polynomials.")
    _refuse_if_too_large(replace(encoded, index=index), settings, interactions)
    degrees = _needed_degrees(settings, categories, asked)
    if search_degree is not None:
        degrees = [max(degree, search_degree) for degree in degrees]
    settings = [
        setting if degree == setting.degree else setting._replace(degree=degree)
        for setting, degree in zip(settings, degrees, strict=True)
    ]

    index, settings, of_derived = encoded.index, settings[:count], settings[count:]

    allow_gaps = features.handle_missing != "error"
    job = Job(
        int(features.n_quantiles),
        weighting,
        features.include_linear,
        features.normalize,
        allow_gaps,
    )
    drawn = None
    if features.subsample is not None and features.subsample < rows.n_rows:
        rng = check_random_state(features.random_state)
        drawn = subsample_rows(rows.n_rows, features.subsample, rng)
    subsamples = take_subsamples(encoded.rows, drawn, index.names, job.n_quantiles)
    with np.errstate(under="ignore"):
        columns = _fit_columns(encoded.rows, encoded, settings, job, subsamples)
    _refuse_if_nothing_is_left(columns, index)
    table = FittedTable(encoded.rows, index, columns, settings, job)
    added: list[Column] = []
    if derived:
        each = [read_scores(name, given, index, columns) for name, given in derived.items()]
        added = table.fit_derived(each, of_derived[: len(derived)])
    added += [read_lookup(name, given, index, columns) for name, given in lookups.items()]
    return table.with_derived(added, of_derived) if added else table


def make_plan(features: Any, table: FittedTable) -> Plan:
    """The terms of `features`, on columns that were fitted to degrees at least as high."""
    index = table.index
    settings = column_settings(features, index)
    interactions = check_interactions(features.interactions)
    categorical = {j for j, column in enumerate(table.columns) if column.labels is not None}
    degrees = _needed_degrees(settings, categorical, [e._degrees(index) for e in interactions])
    columns = [column.up_to(d) for column, d in zip(table.columns, degrees, strict=True)]
    terms = list_terms(
        columns,
        settings,
        interactions,
        index,
        features.include_bias,
        features.include_linear,
        features.handle_missing == "indicator",
    )
    scaling = (bool(features.normalize), float(features.smoothness))
    return Plan(
        columns, terms, index, Style(*scaling, table.job.allow_gaps, features.handle_unknown)
    )
