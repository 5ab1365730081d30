"""A fitted set of features, ready to run on tables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array, is_kernel_ready, kernel_ready, report_overflow
from orthofeat._core.program import merge_status, should_stream
from orthofeat._core.threads import PARALLEL_WORK, map_rows
from orthofeat._features.categories import Encoder
from orthofeat._features.columns import Column, gap_error
from orthofeat._features.compiler import compile_terms
from orthofeat._features.order_statistics import infinity_error
from orthofeat._features.table import Table
from orthofeat._features.terms import NO_COLUMN, POLYNOMIAL, Terms
from orthofeat._kernels import SAW_INFINITY, SAW_NAN, SAW_OVERFLOW

# Values converted or derived in Python for one block of rows.
_BLOCK_VALUES = 1 << 19
_DERIVED_WORK = 100


class Plan:
    """Immutable, so that threads and copies of an estimator can share it."""

    def __init__(
        self,
        columns: Sequence[Column],
        terms: Terms,
        names: Sequence[str],
        normalize: bool,
        smoothness: float,
        allow_gaps: bool,
    ) -> None:
        self.columns, self.terms, self.names = columns, terms, names
        self.normalize, self.smoothness, self.allow_gaps = normalize, smoothness, allow_gaps
        self.size = terms.size
        self.degree = int(terms.degrees[terms.kinds == POLYNOMIAL].max(initial=0))
        self._last_pruned: tuple[bytes, Plan] | None = None
        self.program, self._derived = compile_terms(columns, terms, names, normalize, smoothness)
        self.work = self.program.cost + _DERIVED_WORK * len(self._derived)
        self.used: list[int] = np.unique(terms.columns[terms.columns != NO_COLUMN]).tolist()
        categories = {j: c.categories for j, c in enumerate(columns) if c.categories is not None}
        self.encode = Encoder(names, categories, set(self.used))

    def to_state(self) -> dict[str, Any]:
        """Plain Python and NumPy, for pickles."""
        return {
            "columns": [dict(vars(column)) for column in self.columns],
            "terms": self.terms._asdict(),
            "names": list(self.names),
            "normalize": self.normalize,
            "smoothness": self.smoothness,
            "allow_gaps": self.allow_gaps,
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Plan":
        columns = [Column(**fields) for fields in state["columns"]]
        return cls(**{**state, "columns": columns, "terms": Terms(**state["terms"])})

    def __reduce__(self) -> tuple[Any, ...]:  # for Dask's workers; estimators pickle the state
        return Plan.from_state, (self.to_state(),)

    def with_terms(self, terms: Terms) -> "Plan":
        return Plan(
            self.columns, terms, self.names, self.normalize, self.smoothness, self.allow_gaps
        )

    def select(self, outputs: Array) -> "Plan":
        return self.with_terms(self.terms.take(outputs))

    def pruned(self, mask: Array) -> "Plan":
        """`select` for a mask, remembering the last, since a model asks for the same each time."""
        key, last = mask.tobytes(), self._last_pruned
        if last is None or last[0] != key:
            last = self._last_pruned = key, self.select(np.flatnonzero(mask))
        return last[1]

    def inputs(self, table: Table) -> tuple[Array, ...]:
        """The program's inputs for a block of rows."""
        arrays = tuple(map(kernel_ready, table.arrays))
        if self._derived:
            arrays += tuple(function(table.column(j)) for j, function in self._derived)
        return arrays

    def map_blocks(
        self, function: Callable[[slice], int], table: Table, passes: int = 1
    ) -> list[int]:
        """Call `function` on blocks of rows whose `inputs` take little memory."""
        made = len(self._derived) + sum(a[:1].size for a in table.arrays if not is_kernel_ready(a))
        max_rows = max(_BLOCK_VALUES // made, 256) if made else len(table)
        return map_rows(
            function, len(table), self.work + self.size * (passes // 2), max(max_rows, 1)
        )

    def store(self, table: Table, out: Array, streaming: bool | None = None) -> None:
        """Write the features to `out`."""
        if len(out) * self.work < PARALLEL_WORK:
            status = self.program.store(self.inputs(table), out)
        else:
            stream = should_stream(out) if streaming is None else streaming
            status = merge_status(
                self.map_blocks(
                    lambda rows: self.program.store(self.inputs(table[rows]), out[rows], stream),
                    table,
                )
            )
        if status:
            self.report(status, table)

    def report(self, status: int, table: Table) -> None:
        """Raise or warn about what the kernel saw in `table`."""
        if status & SAW_INFINITY or (status & SAW_NAN and not self.allow_gaps):
            self.check(table)
        if status & SAW_OVERFLOW:
            report_overflow()

    def check(self, table: Table) -> None:
        """Raise the error that computing the features of `table` would raise."""

        def check_rows(rows: slice) -> None:
            block = table[rows]
            if not all(np.isfinite(array).all() for array in block.arrays):
                for j in self.used:
                    if np.isinf(block.column(j)).any():
                        raise infinity_error(self.names[j])
                    if not self.allow_gaps and np.isnan(block.column(j)).any():
                        raise gap_error(self.names[j])
            for j, function in self._derived:
                if self.columns[j].divisor is not None:
                    function(block.column(j))

        map_rows(check_rows, len(table), len(self.columns), _BLOCK_VALUES // len(self.columns) + 1)
