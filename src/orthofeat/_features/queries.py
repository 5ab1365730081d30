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
from orthofeat._features.divisors import reciprocal
from orthofeat._percentiles import SORT_WORK
from orthofeat._rows import Part, Rows

R = TypeVar("R")

# Bounds what one part sends back, at the price of more passes over wider tables.
_COLUMNS_PER_PASS = 32


class Values:
    """One column of one part: the values that are present and have positive weight."""

    def __init__(self, column: Array, weights: Array | None, dtype: DType, name: str) -> None:
        self.name = name
        values = np.array(column if weights is None else column[weights > 0], dtype=dtype)
        weights = None if weights is None else weights[weights > 0]
        self.has_gaps = bool(len(values) and np.isnan(values.max()))
        if self.has_gaps:
            present = ~np.isnan(values)
            values, weights = values[present], None if weights is None else weights[present]
        self.unsorted, self.weights = values, weights
        self._is_sorted = False

    @classmethod
    def of(cls, part: Part, j: int, name: str) -> "Values":
        return cls(part.X.column(j), part.weights, part.X.dtype, name)

    def sorted(self, divisor: Any = None) -> tuple[Array, Array | None]:
        """The values in order, and their weights, divided by a divisor's square."""
        if not self._is_sorted:
            if self.weights is None:
                self.unsorted.sort()
            else:
                order = np.argsort(self.unsorted)
                self.unsorted, self.weights = self.unsorted[order], self.weights[order]
            self._is_sorted = True
        if divisor is None:
            return self.unsorted, self.weights
        with np.errstate(over="ignore", under="ignore"):
            weights = reciprocal(divisor, self.unsorted, self.name) ** 2
        return self.unsorted, weights if self.weights is None else weights * self.weights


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


def _answer_all(queries: dict[int, Query], names: Sequence[str], part: Part) -> list[Any]:
    return parallel_map(
        lambda j: queries[j].answer(Values.of(part, j, names[j])),
        list(queries),
        len(part.X) * len(queries) * SORT_WORK,
    )


def _merge_all(merges: list[Callable[[Any, Any], Any]], a: list[Any], b: list[Any]) -> list[Any]:
    return [merge(left, right) for merge, left, right in zip(merges, a, b, strict=True)]


def inquire_all(
    rows: Rows, inquiries: Sequence[Inquiry[R]], names: Sequence[str], threads: bool = True
) -> list[R]:
    """Run an inquiry for each column of rows whose X is a `Table`."""
    count, whole = len(inquiries), rows.whole
    if whole is not None:
        return parallel_map(
            lambda j: inquire(inquiries[j], Values.of(whole, j, names[j])),
            range(count),
            rows.n_rows * count * SORT_WORK * threads,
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
