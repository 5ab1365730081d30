"""Asking about a column wherever its rows live.

Code that fits a column is a generator: it yields a `Query` and is sent the answer. Columns
advance together, so that a round of their queries costs one pass over their rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from orthofeat._core.arrays import (
    FLOAT64,
    Array,
    DType,
    Mapped,
    Vector,
    is_kernel_ready,
    kernel_ready,
    result_dtype,
)
from orthofeat._core.thread_limits import thread_count
from orthofeat._core.threads import PARALLEL_WORK, parallel_map, row_slices
from orthofeat._data.rows import Part, Rows
from orthofeat._data.table import Table
from orthofeat._kernels import scan

R = TypeVar("R")

# A weight for each value, by which its row's weight is multiplied.
Density: TypeAlias = Callable[[Array], Array]

# Bounds what one part sends back, at the price of more passes over wider tables.
_COLUMNS_PER_PASS = 32
# A thread reads this many columns at once: a cache line of a row-major table.
_NEIGHBOURS = 8
# Shorter columns are copied whole, so the threads hold at most an eighth of them at a time.
SHORT_COLUMN = 1 << 16
# Rows in one call to the kernel: as they are, and if they must be converted first.
_BLOCK_ROWS, _CONVERTED_ROWS = 1 << 22, 1 << 15
# Fitting to a value takes as long as making this many features.
_FIT_WORK = 20


class Values(NamedTuple):
    """One column of one part. Queries see those that are present and have positive weight."""

    column: Vector
    weights: Array | None
    dtype: DType  # in which knots are blended
    name: str

    @classmethod
    def of(cls, part: Part[Table], j: int, name: str) -> "Values":
        return cls(part.X.stored_column(j), part.weights, part.X.dtype, name)


class Query(ABC):
    """Picklable. Unless it says otherwise, answers are arrays that add up."""

    density: Density | None = None
    # If given, the query is about this function of the column.
    view: Callable[[Array], Array] | None = None

    def tally(self, values: Values) -> Any:
        """The kernel's `Tally` that is to be fed the values; None if `answer` reads them."""
        return None

    @abstractmethod
    def answer(self, values: Values, tally: Any) -> Any: ...

    def merge(self, first: Any, second: Any) -> Any:
        """The answer for two parts, from each one's."""
        return first + second


Inquiry: TypeAlias = Generator[Query, Any, R]
Round: TypeAlias = dict[int, Query]  # by the column's number


def through(view: Callable[[Array], Array], inquiry: Inquiry[R]) -> Inquiry[R]:
    """The inquiry, about a picklable function of the column."""
    answer = None
    while True:
        try:
            query = inquiry.send(answer)
        except StopIteration as done:
            result: R = done.value
            return result
        query.view = view
        answer = yield query


def _weights(query: Query, values: Values, rows: slice) -> Array | None:
    weights = None if values.weights is None else values.weights[rows]
    if query.density is None:
        return weights
    block = np.asarray(values.column[rows])
    block = block.astype(result_dtype(block.dtype), copy=False)
    if weights is None:
        return query.density(block)
    return query.density(np.where(weights > 0, block, np.nan)) * weights


def _answer(queries: Sequence[Query], columns: Sequence[Values]) -> list[Any]:
    """In one pass, on this thread."""
    columns = [
        values._replace(column=Mapped(values.column, query.view), dtype=FLOAT64)
        if query.view
        else values
        for query, values in zip(queries, columns, strict=True)
    ]
    tallies = [query.tally(values) for query, values in zip(queries, columns, strict=True)]
    fed = [k for k, tally in enumerate(tallies) if tally is not None]
    as_they_are = all(
        queries[k].density is None and is_kernel_ready(columns[k].column) for k in fed
    )
    n_rows = len(columns[0].column) if fed else 0
    for rows in row_slices(n_rows, _BLOCK_ROWS if as_they_are else _CONVERTED_ROWS):
        blocks = tuple(kernel_ready(columns[k].column[rows]) for k in fed)
        weights = tuple(_weights(queries[k], columns[k], rows) for k in fed)
        scan(tuple(tallies[k] for k in fed), blocks, weights)
    return [q.answer(v, tally) for q, v, tally in zip(queries, columns, tallies, strict=True)]


def _advance(inquiries: Mapping[int, Inquiry[R]], ask: Callable[[Round], list[Any]]) -> list[R]:
    results: dict[int, R] = {}
    answers = dict.fromkeys(inquiries)
    while answers:
        queries = {}
        for j in list(answers):
            try:
                queries[j] = inquiries[j].send(answers.pop(j))
            except StopIteration as done:
                results[j] = done.value
        if queries:
            answers = dict(zip(queries, ask(queries), strict=True))
    return [results[j] for j in inquiries]


def inquire(inquiry: Inquiry[R], values: Values) -> R:
    """Run an inquiry on a column that is all in memory."""
    return _advance({0: inquiry}, lambda queries: _answer([queries[0]], [values]))[0]


def _for_neighbours(
    function: Callable[[list[int]], list[R]], columns: list[int], n_rows: int, threads: bool = True
) -> list[R]:
    """Share runs of columns among the threads, and join the results."""
    work = n_rows * len(columns) * _FIT_WORK if threads else 0
    n_runs = thread_count() if work >= PARALLEL_WORK else 1
    if n_rows <= SHORT_COLUMN:
        n_runs *= 8
    size = min(-(-len(columns) // n_runs), _NEIGHBOURS)
    runs = [columns[run] for run in row_slices(len(columns), size)]
    return [result for results in parallel_map(function, runs, work) for result in results]


def _ask_here(part: Part[Table], names: Sequence[str], queries: Round) -> list[Any]:
    return _answer(list(queries.values()), [Values.of(part, j, names[j]) for j in queries])


def _ask_part(names: Sequence[str], queries: Round, part: Part[Table]) -> list[Any]:
    return _for_neighbours(
        lambda run: _ask_here(part, names, {j: queries[j] for j in run}), [*queries], len(part.X)
    )


def _merge_round(queries: Round, first: list[Any], second: list[Any]) -> list[Any]:
    return [query.merge(a, b) for query, a, b in zip(queries.values(), first, second, strict=True)]


def inquire_all(
    rows: Rows[Table],
    inquiries: Sequence[Inquiry[R]],
    names: Sequence[str],
    threads: bool = True,
    first: int = 0,
) -> list[R]:
    """Run an inquiry for each column from `first` on. `threads` lets their own code use several."""
    columns, whole = list(range(first, first + len(inquiries))), rows.whole

    def ask(queries: Round) -> list[Any]:
        if whole is not None:
            return _ask_here(whole, names, queries)
        return rows.reduce(partial(_ask_part, names, queries), partial(_merge_round, queries))

    def advance(run: list[int]) -> list[R]:
        return _advance({j: inquiries[j - first] for j in run}, ask)

    if whole is not None:
        return _for_neighbours(advance, columns, rows.n_rows, threads)
    passes = row_slices(len(columns), _COLUMNS_PER_PASS)
    return [result for run in passes for result in advance(columns[run])]
