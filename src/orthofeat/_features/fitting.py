"""The two stages of fitting OrthogonalFeatures.

`fit_table` encodes the rows and fits each column. `make_plan` then lists and compiles the terms.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from orthofeat._columns.categorical import CategoryColumn
from orthofeat._columns.column import Column
from orthofeat._columns.curves import InputCurve
from orthofeat._columns.derived import fit_derived, sums_of
from orthofeat._columns.derived_parameter import read_derived
from orthofeat._columns.empirical import MAX_EMPIRICAL_DEGREE
from orthofeat._columns.gaps import fit_gaps
from orthofeat._columns.lookup_parameter import read_lookup
from orthofeat._columns.numeric import fit_numbers
from orthofeat._columns.specs import ColumnSpec, FitContext, column_specs, is_empirical
from orthofeat._core.arrays import Array
from orthofeat._core.limits import MAX_DEGREE, MAX_LOOKUP_ENTRIES, MAX_TERMS
from orthofeat._data.added import Derived, GapIndicator
from orthofeat._data.names import ColumnIndex
from orthofeat._data.readers import WARN_AS_FIRST
from orthofeat._data.rows import Part, Raw, Rows, sample_rows
from orthofeat._data.table import Table, recode, with_columns_appended
from orthofeat._data.weights import Weighting
from orthofeat._features.compiler import compile_variable
from orthofeat._features.interactions import Interaction, Tensor, check_interactions
from orthofeat._features.plan import Plan, TransformOptions
from orthofeat._features.reading import Encoded, read_rows
from orthofeat._features.terms import check_size, list_terms
from orthofeat._quantiles.queries import inquire_all
from orthofeat._quantiles.subsample import Subsample, subsample_rows, take_subsamples


def _checked_union(*each: Array) -> Array:
    values = np.unique(np.concatenate(each))
    if len(values) > MAX_LOOKUP_ENTRIES:
        raise ValueError(f"it has over {MAX_LOOKUP_ENTRIES} distinct values, so give it 'edges'")
    return values


def _distinct_values(
    columns: Sequence[Column], names: Sequence[str], j: int, part: Part[Table]
) -> Array:
    values = np.empty((len(part.X), 1))
    compile_variable(columns, names, j).store(part.X.arrays, values)
    return _checked_union(values[(part.each_weight() > 0) & ~np.isnan(values[:, 0]), 0])


@dataclass(frozen=True)
class FittedTable:
    """Encoded rows and their fitted columns, from which any number of plans can be made."""

    rows: Rows[Table]
    index: ColumnIndex
    columns: list[Column]
    specs: list[ColumnSpec]  # each column's settings, with the degree that it was fitted to
    context: FitContext

    def _converted(self, function: Callable[[Table], Table]) -> "FittedTable":
        """Return a copy whose rows are passed through `function`."""
        return replace(self, rows=self.rows.convert(function))

    def reranked(self, orders: Mapping[int, Array]) -> "FittedTable":
        """Return a copy in which some columns' categories are reordered.

        `orders` maps a column to its current codes, listed in the new order.
        """
        columns = list(self.columns)
        for j, order in orders.items():
            column = columns[j]
            assert isinstance(column, CategoryColumn)
            columns[j] = column.reranked(order, self.specs[j], self.context)
        return replace(self._converted(partial(recode, orders)), columns=columns)

    def with_gaps(self) -> "FittedTable":
        """Return a copy with a gap indicator added for each input that has gaps."""
        sources = [j for j in range(self.index.n_inputs) if self.columns[j].has_gaps]
        if not sources:
            return self
        index = self.index.with_added([GapIndicator(j) for j in sources])
        table = self._converted(partial(with_columns_appended, sources))
        inquiries = {len(self.columns) + k: fit_gaps() for k in range(len(sources))}
        added = inquire_all(table.rows, inquiries, index.names)
        specs = self.specs + [self.specs[j] for j in sources]
        return replace(table, index=index, columns=self.columns + added, specs=specs)

    def remapped(self, mappings: Mapping[int, str]) -> "FittedTable":
        """Return a copy in which some plain or derived numbers are refitted with these mappings."""
        specs = [s._replace(mapping=mappings.get(j, s.mapping)) for j, s in enumerate(self.specs)]
        derived = {j: self.columns[j] for j in mappings if self.columns[j].summed_curves}
        plain = {j: fit_numbers(specs[j], self.context, None) for j in mappings if j not in derived}
        new = dict(zip(plain, inquire_all(self.rows, plain, self.index.names), strict=True))
        if derived:
            sums = self.fit_derived(
                [column.summed_curves for column in derived.values()],
                [specs[j]._replace(degree=column.n_polynomials) for j, column in derived.items()],
            )
            new |= zip(derived, sums, strict=True)
        return replace(
            self, columns=[new.get(*each) for each in enumerate(self.columns)], specs=specs
        )

    def distinct_values(self, j: int) -> Array:
        """Return the sorted values or phases of column `j` in the rows that have weight."""
        return self.rows.reduce(
            partial(_distinct_values, self.columns, self.index.names, j), _checked_union
        )

    def fit_derived(
        self, each: Sequence[Sequence[InputCurve]], specs: list[ColumnSpec]
    ) -> list[Column]:
        """Fit a derived column to these rows for each list of input curves in `each`."""
        inquiries = [fit_derived(*pair, self.context) for pair in zip(each, specs, strict=True)]
        sums = self.rows.convert(partial(sums_of, each))
        return inquire_all(sums, dict(enumerate(inquiries)), [spec.name for spec in specs])

    @property
    def added_spec(self) -> ColumnSpec:
        """The settings of a column that is added after the fit, which are mostly column 0's."""
        return self.specs[0]._replace(mapping="smooth", extrapolation="constant")

    def with_columns(
        self, columns: Sequence[Column], names: Sequence[str] | None = None
    ) -> "FittedTable":
        """Return a copy with these fitted derived columns or lookups added.

        The new columns take `added_spec`. By default each is named by its number.
        """
        numbers = range(len(self.columns), len(self.columns) + len(columns))
        specs = [self.added_spec._replace(name=name) for name in names or map(str, numbers)]
        return self.with_derived(columns, specs) if columns else self

    def with_derived(self, columns: Sequence[Column], specs: list[ColumnSpec]) -> "FittedTable":
        """Return a copy with these fitted derived columns or lookups added, with their `specs`.

        Such a column loads the inputs that it is made of, so its own vector in the rows is an
        unused placeholder.
        """
        sources = [self.index.source(column.made_of[0]) for column in columns]
        each = zip(sources, specs, columns, strict=True)
        added = [Derived(j, spec.name, column.made_of) for j, spec, column in each]
        return replace(
            self._converted(partial(with_columns_appended, sources)),
            index=self.index.with_added(added),
            columns=[*self.columns, *columns],
            specs=self.specs + specs,
        )


def _refuse_if_too_large(
    encoded: Encoded, specs: list[ColumnSpec], interactions: list[Interaction]
) -> None:
    """Raise, before any column is fitted, if the request is certain to have too many terms.

    The terms are counted from degrees that each column is certain to reach.
    """
    rows, index, categories = encoded.rows, encoded.index, encoded.categories
    most = sum(s.degree for s in specs) + sum(entry._count(index) for entry in interactions)
    if most <= MAX_TERMS:
        return
    caps = np.full(len(specs), MAX_DEGREE)
    empirical = [
        j
        for j, spec in enumerate(specs)
        if is_empirical(spec.family) or (spec.chooses_family and j not in categories)
    ]
    for j, labels in categories.items():
        caps[j] = max(labels.n_codes - 1, 0)
    if empirical:
        sample = sample_rows(rows, 4096, seed=0)
        for j in empirical:
            values = sample.X.column(j)[
                slice(None) if sample.weights is None else sample.weights > 0
            ]
            values = values[values == values]
            n_distinct = len(np.unique(values))
            is_untied = n_distinct == len(values) and len(sample.X) == rows.n_rows
            is_legendre = (is_untied and not rows.weighted) or n_distinct > MAX_EMPIRICAL_DEGREE + 1
            if not (specs[j].chooses_family and is_legendre):
                caps[j] = max(n_distinct - 1, 0)
    caps[[*encoded.periods, *range(index.n_inputs, len(caps))]] = 0
    own = (min(s.degree, int(caps[j])) for j, s in enumerate(specs) if j not in categories)
    check_size(sum(own), interactions, index, caps)


def _needed_degrees(
    specs: Sequence[ColumnSpec], categorical: Collection[int], asked: Sequence[dict[int, int]]
) -> list[int]:
    """Return the highest degree that any term needs of each column.

    `asked` holds the degrees that each interaction needs. A categorical column has polynomials only
    in interactions.
    """
    degrees = [0 if j in categorical else spec.degree for j, spec in enumerate(specs)]
    for entry in asked:
        for j, degree in entry.items():
            degrees[j] = max(degrees[j], degree)
    return degrees


def _fit_columns(
    encoded: Encoded,
    specs: Sequence[ColumnSpec],
    context: FitContext,
    subsamples: Sequence[Subsample | None],
) -> list[Column]:
    """Fit each column of `specs`."""
    inquiries = {
        j: encoded.fitters.get(j, fit_numbers)(spec, context, subsamples[j])
        for j, spec in enumerate(specs)
    }
    # SciPy's fits hold the GIL, and silencing their warnings is not thread-safe.
    threads = all(spec.mapping != "best_fit" for spec in specs)
    return inquire_all(encoded.rows, inquiries, encoded.index.names, threads)


def _refuse_if_nothing_is_left(columns: Sequence[Column], index: ColumnIndex) -> None:
    """Raise if identifiers that kept no labels, and empty columns, are all that the table has.

    This happens when a file was read with the wrong separator, so that each line is one long label.
    """
    dropped = [
        name
        for name, column in zip(index.names, columns, strict=True)
        if column.has_dropped_labels and not column.own_labels
    ]
    if dropped and len(dropped) + sum(column.is_empty for column in columns) >= index.n_inputs:
        raise ValueError(
            f"No features are left: column {dropped[0]!r} looks like an identifier or free text, "
            "and X has nothing else. Was a file read with the wrong separator? If it does hold "
            "categories, name it in categorical_features."
        )


def _check_new_names(parameters: Mapping[str, Collection[Any]], index: ColumnIndex) -> None:
    """Raise unless every name that these parameters give is a string that no other column has."""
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
    """Encode the rows, and fit each column to the degree that `features` needs of it.

    The search passes `search_degree`. Each column is then fitted to at least that degree, and dates
    and their cycles are detected automatically.
    """
    encoded = read_rows(features, rows, weighting, index, search_degree is not None)
    categories, derived = encoded.categories, features.derived or {}
    index, count = encoded.index, len(encoded.index.names)
    lookups = features.lookups or {}
    _check_new_names({"derived": derived, "lookups": lookups}, index)
    # Placeholders for the derived columns and lookups let other parameters refer to them by name.
    index = index.with_added([Derived(0, name, (0,)) for name in [*derived, *lookups]])
    specs = column_specs(features, index)
    interactions = check_interactions(features.interactions)
    asked = [entry._degrees(index) for entry in interactions]
    for entry in interactions:
        if isinstance(entry, Tensor) and (named := lookups.keys() & set(entry.columns)):
            raise ValueError(f"Tensor names the lookup {min(named)!r}, which has no polynomials.")
    _refuse_if_too_large(replace(encoded, index=index), specs, interactions)
    degrees = _needed_degrees(specs, categories, asked)
    if search_degree is not None:
        degrees = [max(degree, search_degree) for degree in degrees]
    specs = [
        spec if degree == spec.degree else spec._replace(degree=degree)
        for spec, degree in zip(specs, degrees, strict=True)
    ]

    index, specs, derived_specs = encoded.index, specs[:count], specs[count:]

    allow_gaps = features.handle_missing != "error"
    context = FitContext(
        int(features.n_quantiles),
        weighting,
        features.include_linear,
        features.normalize,
        allow_gaps,
        cdf_tables={},
    )
    drawn = None
    if features.subsample is not None and features.subsample < rows.n_rows:
        rng = check_random_state(features.random_state)
        drawn = subsample_rows(rows.n_rows, features.subsample, rng)
    subsamples = take_subsamples(encoded.rows, drawn, index.names, context.n_quantiles)
    with np.errstate(under="ignore"):
        columns = _fit_columns(encoded, specs, context, subsamples)
    _refuse_if_nothing_is_left(columns, index)
    table = FittedTable(encoded.rows, index, columns, specs, context)
    added: list[Column] = []
    if derived:
        each = [read_derived(name, given, index, columns) for name, given in derived.items()]
        added = table.fit_derived(each, derived_specs[: len(derived)])
    added += [
        read_lookup(name, given, index, columns, table.distinct_values)
        for name, given in lookups.items()
    ]
    return table.with_derived(added, derived_specs) if added else table


def make_plan(features: Any, table: FittedTable) -> Plan:
    """Return the plan of the terms that `features` asks for.

    The columns of `table` must have been fitted to at least the degrees that those terms need.
    """
    index = table.index
    specs = column_specs(features, index)
    interactions = check_interactions(features.interactions)
    categorical = {j for j, column in enumerate(table.columns) if column.labels is not None}
    degrees = _needed_degrees(specs, categorical, [e._degrees(index) for e in interactions])
    columns = [column.up_to(d) for column, d in zip(table.columns, degrees, strict=True)]
    terms = list_terms(
        columns,
        specs,
        interactions,
        index,
        features.include_bias,
        features.include_linear,
        features.handle_missing == "indicator",
        features.drop == "first",
    )
    scaling = (bool(features.normalize), float(features.smoothness))
    unknown = features.handle_unknown
    if features.drop == "first" and unknown != "error":
        unknown = WARN_AS_FIRST
    return Plan(
        columns, terms, index, TransformOptions(*scaling, table.context.allow_gaps, unknown)
    )
