"""Asking about a column wherever its rows live.

Code that fits a column is a generator: it yields a `Query` and is sent the answer. In
memory, a column is sorted once and answers all its queries. Otherwise the columns advance
together, so that a round of queries costs one pass over the table.
"""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from orthofeat._core.arrays import Array, DType
from orthofeat._core.threads import parallel_map
from orthofeat._data.rows import Part, Rows
from orthofeat._data.table import Table
from orthofeat._quantiles.percentiles import SORT_WORK

R = TypeVar("R")

# Bounds what one part sends back, at the price of more passes over wider tables.
_COLUMNS_PER_PASS = 32


# A weight for each value, by which its row's weight is multiplied.
Density: TypeAlias = Callable[[Array], Array]


class _Present(NamedTuple):
    values: Array
    weights: Array | None
    has_gaps: bool


class Values:
    """One column of one part: the values that are present and have positive weight.

    They are copied when first asked for. `is_whole` says that the column has no other parts.
    """

    def __init__(
        self, column: Array, weights: Array | None, dtype: DType, name: str, is_whole: bool = True
    ) -> None:
        self.name, self.is_whole = name, is_whole
        self._column, self._weights, self._dtype = column, weights, dtype
        self._present: _Present | None = None
        self._is_sorted = False

    @classmethod
    def of(cls, part: Part[Table], j: int, name: str, is_whole: bool = True) -> "Values":
        return cls(part.X.column(j), part.weights, part.X.dtype, name, is_whole)

    def present(self) -> _Present:
        """The values and their weights, in any order."""
        if self._present is None:
            column, weights = self._column, self._weights
            values = np.array(column if weights is None else column[weights > 0], self._dtype)
            weights = None if weights is None else weights[weights > 0]
            has_gaps = bool(len(values) and np.isnan(values.max()))
            if has_gaps:
                kept = ~np.isnan(values)
                values, weights = values[kept], None if weights is None else weights[kept]
            self._present = _Present(values, weights, has_gaps)
        return self._present

    def sorted(self, density: Density | None = None) -> tuple[Array, Array | None]:
        """The values in order, and their weights."""
        values, weights, has_gaps = self.present()
        if not self._is_sorted:
            if weights is None:
                values.sort()
            else:
                order = np.argsort(values)
                values, weights = values[order], weights[order]
            self._present, self._is_sorted = _Present(values, weights, has_gaps), True
        if density is None:
            return values, weights
        return values, density(values) if weights is None else density(values) * weights


class Query(NamedTuple):
    answer: Callable[[Values], Any]
    merge: Callable[[Any, Any], Any] = np.add


Inquiry: TypeAlias = Generator[Query, Any, R]


def inquire(inquiry: Inquiry[R], values: Values) -> R:
    """Run an inquiry on a column that is all in memory."""
    try:
        query = next(inquiry)
        while True:
            query = inquiry.send(query.answer(values))
    except StopIteration as done:
        result: R = done.value
        return result


def _answer_all(queries: dict[int, Query], names: Sequence[str], part: Part[Table]) -> list[Any]:
    return parallel_map(
        lambda j: queries[j].answer(Values.of(part, j, names[j], is_whole=False)),
        list(queries),
        len(part.X) * len(queries) * SORT_WORK,
    )


def _merge_all(merges: list[Callable[[Any, Any], Any]], a: list[Any], b: list[Any]) -> list[Any]:
    return [merge(left, right) for merge, left, right in zip(merges, a, b, strict=True)]


def inquire_all(
    rows: Rows[Table], inquiries: Sequence[Inquiry[R]], names: Sequence[str], threads: bool = True
) -> list[R]:
    """Run an inquiry for each column."""
    count, whole = len(inquiries), rows.whole
    if whole is not None:
        return parallel_map(
            lambda j: inquire(inquiries[j], Values.of(whole, j, names[j])),
            range(count),
            rows.n_rows * count * SORT_WORK if threads else 0,
        )
    results: dict[int, R] = {}
    for first in range(0, count, _COLUMNS_PER_PASS):
        answers = dict.fromkeys(range(count)[first : first + _COLUMNS_PER_PASS])
        while answers:
            queries = {}
            for j, answer in answers.items():
                try:
                    queries[j] = inquiries[j].send(answer)
                except StopIteration as done:
                    results[j] = done.value
            if not queries:
                break
            merge = partial(_merge_all, [query.merge for query in queries.values()])
            merged = rows.reduce(partial(_answer_all, queries, names), merge)
            answers = dict(zip(queries, merged, strict=True))
    return [results[j] for j in range(count)]
