"""Asking about a column wherever its rows live.

Code that fits a column is a generator, called an inquiry: it yields a `Query` and is sent the
answer. Columns advance together, so that a round of their queries costs one pass over their rows.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from functools import partial, reduce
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
from orthofeat._data.rows import Part, Rows, select_rows
from orthofeat._data.table import Table
from orthofeat._kernels import scan
from orthofeat._quantiles.ranking import (
    MOST_RANKED,
    SHORT_COLUMN,
    RankedColumn,
    can_rank,
    rank_columns,
)

R = TypeVar("R")

# A density gives each value a factor, by which the weight of its row is multiplied.
Density: TypeAlias = Callable[[Array], Array]

# The most columns that are queried in one pass over the parts. This bounds what one part sends
# back, at the price of more passes over wider tables.
_COLUMNS_PER_PASS = 32
# The most adjacent columns that a thread reads at once. They fill a cache line of a row-major
# table.
_ADJACENT_COLUMNS = 8
# The most values of short columns that a thread fits together. More would not stay in cache.
_MOST_SHORT_VALUES = 1 << 17
# The rows in one call to the kernel: `_BLOCK_ROWS` if it reads them in place, and the smaller
# `_CONVERTED_ROWS` if Python must first make temporary arrays.
_BLOCK_ROWS, _CONVERTED_ROWS = 1 << 22, 1 << 15
# Threads divide a column's rows only if each gets at least this many. With fewer, making and
# merging a tally for each thread costs more than it saves.
_FEWEST_SHARED_ROWS = 1 << 17
# A column's inquiry holds the GIL for about as long as the kernel takes to scan this many rows.
_ROWS_IN_PYTHON = 1 << 13
# The cost of fitting per value of a column, which equals that of computing this many features.
_FIT_WORK = 20


class Values(NamedTuple):
    """One column of one part. Queries see only the values that are present and have weight > 0."""

    column: Vector
    weights: Array | None
    dtype: DType  # the dtype in which quantiles are interpolated
    name: str  # the column's name, for error messages

    @classmethod
    def of(cls, part: Part[Table], j: int, name: str) -> "Values":
        """Return column `j` of `part`, with the part's weights."""
        return cls(part.X.stored_column(j), part.weights, part.X.dtype, name)


class Query(ABC):
    """A question about a column, which each part answers for its own rows.

    A query must be picklable. Unless a subclass overrides `merge`, answers are merged by addition.
    """

    density: Density | None = None
    # If `view` is set, the query is about ``view(column)`` instead of the column.
    view: Callable[[Array], Array] | None = None

    # Whether `from_ranking` answers the query in place of a tally, if the column can be ranked.
    takes_ranking = False

    @property
    def merges_exactly(self) -> bool:
        """Whether, without weights, the fit is the same to the last bit however rows are split."""
        return False

    def tally(self, values: Values) -> Any:
        """Return the kernel `Tally` to feed the values to, or None if `answer` reads them."""
        return None

    @abstractmethod
    def answer(self, values: Values, tally: Any) -> Any:
        """Return the answer for one part, after `tally` has been fed all its values."""

    def from_ranking(self, values: Values, ranked: RankedColumn) -> Any:
        """Return the answer for a column that is all in memory, and has been ranked."""
        raise NotImplementedError

    def merge(self, first: Any, second: Any) -> Any:
        """Return the answer for two parts together, given the answer for each."""
        return first + second


class Together(Query):
    """A query that answers several in one pass. Its answer is the list of theirs."""

    def __init__(self, *queries: Query) -> None:
        self._queries = queries

    def answer(self, values: Values, tally: None) -> list[Any]:
        return _answer(self._queries, [values] * len(self._queries))

    def merge(self, first: list[Any], second: list[Any]) -> list[Any]:
        return _merge_round(dict(enumerate(self._queries)), first, second)


# An inquiry yields queries about one column, is sent their answers, and returns its result.
Inquiry: TypeAlias = Generator[Query, Any, R]
# A round holds the queries that one pass answers, keyed by column number.
Round: TypeAlias = dict[int, Query]


def through(view: Callable[[Array], Array], inquiry: Inquiry[R]) -> Inquiry[R]:
    """Run `inquiry` on ``view(column)`` instead of the column. `view` must be picklable."""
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
    """Return the weights of `rows` times the query's density, or None if there is neither."""
    weights = None if values.weights is None else values.weights[rows]
    if query.density is None:
        return weights
    block = np.asarray(values.column[rows])
    block = block.astype(result_dtype(block.dtype), copy=False)
    if weights is None:
        return query.density(block)
    return query.density(np.where(weights > 0, block, np.nan)) * weights


def _as_viewed(query: Query, values: Values) -> Values:
    """Return the column as the query sees it, which is through its `view` if it has one."""
    if query.view is None:
        return values
    return values._replace(column=Mapped(values.column, query.view), dtype=FLOAT64)


def _answer(queries: Sequence[Query], columns: Sequence[Values]) -> list[Any]:
    """Answer each query about its column, in one pass over the rows on the calling thread."""
    columns = list(map(_as_viewed, queries, columns))
    tallies = [query.tally(values) for query, values in zip(queries, columns, strict=True)]
    fed = [k for k, tally in enumerate(tallies) if tally is not None]
    is_read_in_place = all(
        queries[k].density is None and is_kernel_ready(columns[k].column) for k in fed
    )
    n_rows = len(columns[0].column) if fed else 0
    for rows in row_slices(n_rows, _BLOCK_ROWS if is_read_in_place else _CONVERTED_ROWS):
        blocks = tuple(kernel_ready(columns[k].column[rows]) for k in fed)
        weights = tuple(_weights(queries[k], columns[k], rows) for k in fed)
        scan(tuple(tallies[k] for k in fed), blocks, weights)
    return [q.answer(v, tally) for q, v, tally in zip(queries, columns, tallies, strict=True)]


def _advance(
    inquiries: Mapping[int, Inquiry[R]], ask: Callable[[Round], list[Any]], work: int = 0
) -> list[R]:
    """Run the inquiries to completion, and return their results in order.

    `ask` answers each round of queries. If `work` is large enough, the inquiries' own code between
    rounds runs on several threads.
    """
    results: dict[int, R] = {}
    answers = dict.fromkeys(inquiries)

    def step(j: int) -> Query | None:
        try:
            return inquiries[j].send(answers.pop(j))
        except StopIteration as done:
            results[j] = done.value
            return None

    while answers:
        waiting = list(answers)
        steps = zip(waiting, parallel_map(step, waiting, work), strict=True)
        if queries := {j: query for j, query in steps if query is not None}:
            answers = dict(zip(queries, ask(queries), strict=True))
    return [results[j] for j in inquiries]


def _ask_whole(
    columns: Mapping[int, Values], ask: Callable[[Round], list[Any]], queries: Round
) -> list[Any]:
    """Answer a round for columns that are all in memory: by ranking them, or else by `ask`."""
    viewed = {
        j: values
        for j, query in queries.items()
        if query.takes_ranking and can_rank((values := _as_viewed(query, columns[j])).column)
    }
    answers = {}
    if viewed:
        weights = next(iter(viewed.values())).weights
        each = rank_columns([values.column for values in viewed.values()], weights)
        for (j, values), ranked in zip(viewed.items(), each, strict=True):
            answers[j] = queries[j].from_ranking(values, ranked)
    if others := {j: query for j, query in queries.items() if j not in viewed}:
        answers.update(zip(others, ask(others), strict=True))
    return [answers[j] for j in queries]


def inquire(inquiry: Inquiry[R], values: Values) -> R:
    """Run an inquiry on a column that is all in memory."""
    ask = partial(_ask_whole, {0: values}, lambda queries: _answer([queries[0]], [values]))
    return _advance({0: inquiry}, ask)[0]


def _runs(columns: list[int], table: Table, n_threads: int) -> list[list[int]]:
    """Split `columns` into runs, each of which one thread reads in a single pass."""
    if len(table) <= SHORT_COLUMN:
        most = min(max(_MOST_SHORT_VALUES // len(table), _ADJACENT_COLUMNS), _COLUMNS_PER_PASS)
        size = min(-(-len(columns) // (2 * n_threads - 1)), most)
    else:
        size = _ADJACENT_COLUMNS if table.is_row_major else 1
    return [columns[run] for run in row_slices(len(columns), size)]


def _ask_serially(part: Part[Table], names: Sequence[str], queries: Round) -> list[Any]:
    """Answer a round of queries for one part, on the calling thread."""
    return _answer(list(queries.values()), [Values.of(part, j, names[j]) for j in queries])


def _fit_work(table: Table, n_columns: int) -> int:
    """Estimate the work of fitting that can run in parallel, which excludes time in Python."""
    return max(len(table) - _ROWS_IN_PYTHON, 0) * n_columns * _FIT_WORK


def _ask_part(names: Sequence[str], queries: Round, part: Part[Table]) -> list[Any]:
    """Answer a round of queries for one part, on all threads.

    If there are too few runs of columns to occupy the threads, they divide the rows instead, so
    that no cache line is fetched twice. Where dividing the rows could change an answer, they split
    the runs further.
    """
    table, n_threads = part.X, thread_count()
    runs, n_subparts = _runs([*queries], table, n_threads), 1
    if len(runs) < 2 * n_threads:
        if part.weights is None and all(query.merges_exactly for query in queries.values()):
            n_subparts = max(min(n_threads, len(table) // _FEWEST_SHARED_ROWS), 1)
        size = min(-(-len(queries) * n_subparts // n_threads), len(runs[0]))
        runs = [[*queries][run] for run in row_slices(len(queries), size)]
    subparts = [select_rows(part, r) for r in row_slices(len(table), -(-len(table) // n_subparts))]
    tasks = [(subpart, {j: queries[j] for j in run}) for subpart in subparts for run in runs]
    work = _fit_work(table, len(queries))
    answers = parallel_map(lambda task: _ask_serially(task[0], names, task[1]), tasks, work)
    flat, ordered = [answer for each in answers for answer in each], list(queries.values())
    if len(subparts) == 1:
        return flat
    return parallel_map(
        lambda k: reduce(ordered[k].merge, flat[k :: len(ordered)]), range(len(ordered)), work
    )


def _merge_round(queries: Round, first: list[Any], second: list[Any]) -> list[Any]:
    return [query.merge(a, b) for query, a, b in zip(queries.values(), first, second, strict=True)]


def inquire_all(
    rows: Rows[Table],
    inquiries: Mapping[int, Inquiry[R]],
    names: Sequence[str],
    threads: bool = True,
) -> list[R]:
    """Run the inquiries, which are keyed by column number, and return their results in order.

    If `threads` is true, the inquiries' own code may run on several threads.
    """
    columns, whole = list(inquiries), rows.whole
    if not columns:
        return []

    def ask_all_parts(queries: Round) -> list[Any]:
        return rows.reduce(partial(_ask_part, names, queries), partial(_merge_round, queries))

    ask, work, per_pass = ask_all_parts, 0, _COLUMNS_PER_PASS
    if whole is not None:
        values = {j: Values.of(whole, j, names[j]) for j in columns}
        work = _fit_work(whole.X, len(columns)) if threads else 0
        n_threads = thread_count() if work >= PARALLEL_WORK else 1
        runs, most_ranked = _runs(columns, whole.X, n_threads), max(MOST_RANKED // rows.n_rows, 1)
        is_even = len(runs) >= 2 * n_threads or n_threads == 1 or rows.n_rows <= SHORT_COLUMN
        if is_even and n_threads * len(runs[0]) <= most_ranked:
            # Each run of columns does all its rounds on one thread, so no run waits for another.
            alone = partial(_ask_whole, values, partial(_ask_serially, whole, names))
            done = parallel_map(
                lambda js: _advance({j: inquiries[j] for j in js}, alone), runs, work
            )
            return [result for results in done for result in results]
        ask, per_pass = partial(_ask_whole, values, ask_all_parts), min(per_pass, most_ranked)
    passes = [columns[batch] for batch in row_slices(len(columns), per_pass)]
    done = [_advance({j: inquiries[j] for j in js}, ask, work) for js in passes]
    return [result for results in done for result in results]
