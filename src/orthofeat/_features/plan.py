"""The plan: a fitted, compiled set of features that is ready to run on tables."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from orthofeat._columns.column import Column
from orthofeat._columns.kinds import record_from_state
from orthofeat._columns.outputs import POLYNOMIAL
from orthofeat._core.arrays import Array, Vector, report_overflow
from orthofeat._core.routine import Destination
from orthofeat._core.threads import map_rows
from orthofeat._data.added import added_column
from orthofeat._data.encoder import Encoder
from orthofeat._data.names import ColumnIndex
from orthofeat._data.table import Table, gap_error, infinity_error
from orthofeat._features.compiler import LocalTerms, compile_terms
from orthofeat._features.products import Products, is_quicker
from orthofeat._features.terms import NO_COLUMN, Terms
from orthofeat._kernels import SAW_INFINITY, SAW_NAN, SAW_OVERFLOW
from orthofeat._onnx.description import InputDescription

# How many values `Plan.check` examines at a time. More need fewer calls, but more memory.
_BLOCK_VALUES = 1 << 19
# The fewest terms for which a column gets a local form. Fewer are quicker to compute directly than
# to find a row's position in the form.
_FEWEST_LOCAL_TERMS = 3


class TransformOptions(NamedTuple):
    """The parameters that take effect in `transform`. The fields are pickled."""

    normalize: bool
    smoothness: float
    allow_gaps: bool
    handle_unknown: str  # the policy for unseen labels, as `Reader.read` takes it


class Plan:
    """Fitted columns, a list of terms, and the kernel program that computes those terms.

    A plan is immutable, so that threads and copies of an estimator can share it.
    """

    def __init__(
        self,
        columns: Sequence[Column],
        terms: Terms,
        index: ColumnIndex,
        options: TransformOptions,
        is_short_lived: bool = False,
    ) -> None:
        """Compile the terms.

        Pass `is_short_lived` if the plan will see too few rows to repay compiling any terms as
        pieces. `products` then computes every term directly.
        """
        self._is_short_lived = is_short_lived
        self.columns, self.terms, self.index, self.options = columns, terms, index, options
        self.names, self.inputs, self.size = index.names, columns[: index.n_inputs], terms.size
        self.degree = int(terms.degrees[terms.kinds == POLYNOMIAL].max(initial=0))
        self._products: dict[tuple[int, bool], Products] = {}
        self._last_split: tuple[bytes, tuple[Plan, Plan]] | None = None
        self._last_pruned: tuple[bytes, tuple[Plan, Array]] | None = None
        self._last_selected: tuple[bytes, Plan] | None = None
        self.routine = compile_terms(
            columns, terms, self.names, options.normalize, options.smoothness
        )
        self._python_columns = sorted({each.column for each in self.routine.derived})

    @cached_property
    def used(self) -> list[int]:
        """The inputs and added columns that the program loads."""
        index, js = self.index, self.terms.columns
        used = np.unique(js[js != NO_COLUMN]).tolist()
        return sorted({i for j in used for i in index.loaded(j)})

    @cached_property
    def encode(self) -> Encoder:
        """The encoder that turns a user's table into the `Table` that the program reads."""
        readers = [column.reader for column in self.inputs]
        return Encoder(self.index, readers, self.options.handle_unknown, self.used)

    def export_inputs(self) -> InputDescription:
        """Return the description of the inputs that ONNX export needs."""
        readers, options = [column.reader for column in self.inputs], self.options
        return InputDescription(
            self.index,
            readers,
            self.used,
            not options.allow_gaps,
            options.handle_unknown == "error",
        )

    def to_state(self) -> dict[str, Any]:
        """Return the plan as plain Python and NumPy objects, for a pickle."""
        return {
            "columns": [column.to_state() for column in self.columns],
            "terms": self.terms._asdict(),
            "names": self.names[: self.index.n_inputs],
            "aspects": [column.to_state() for column in self.index.added],
            **self.options._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Plan":
        return cls(
            [record_from_state(column) for column in state["columns"]],
            Terms(**state["terms"]),
            ColumnIndex(state["names"], False, [added_column(*each) for each in state["aspects"]]),
            TransformOptions(*(state[name] for name in TransformOptions._fields)),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the plan for Dask's workers. Estimators pickle `to_state` instead."""
        return Plan.from_state, (self.to_state(),)

    @property
    def suits_families(self) -> bool:
        """Whether a fit of only these terms would choose the family that each column has."""
        is_factor = (self.terms.kinds == POLYNOMIAL)[:, None] & (self.terms.columns != NO_COLUMN)
        needed = np.zeros(len(self.columns), int)
        np.maximum.at(needed, self.terms.columns[is_factor], self.terms.degrees[is_factor])
        pairs = zip(needed.tolist(), self.columns, strict=True)
        return not any(0 < degree < column.basis.chosen_from for degree, column in pairs)

    def with_columns(self, columns: Sequence[Column]) -> "Plan":
        return Plan(columns, self.terms, self.index, self.options)

    def with_terms(self, terms: Terms) -> "Plan":
        return Plan(self.columns, terms, self.index, self.options)

    def select(self, outputs: Array) -> "Plan":
        """Return a plan of only these outputs, in this order.

        The last selection is cached, since a solver repeats it for every part.
        """
        key, last = outputs.astype(np.intp, copy=False).tobytes(), self._last_selected
        if last is None or last[0] != key:
            last = self._last_selected = key, self.with_terms(self.terms.take(outputs))
        return last[1]

    def pruned(self, is_used: Array) -> tuple["Plan", Array]:
        """Return a smaller plan for sums in which only the `is_used` outputs have coefficients.

        The second result lists the outputs that were kept. They include the unused lower degrees of
        a recurrence, which passes through them anyway and is summed quicker if no degree is
        skipped. The last result is cached.
        """
        key, last = is_used.tobytes(), self._last_pruned
        if last is None or last[0] != key:
            columns, degrees = self.terms.columns[:, 0], self.terms.degrees[:, 0]
            in_series = (self.terms.kinds == POLYNOMIAL) & (self.terms.n_factors == 1)
            in_series &= np.array([column.basis.is_recurrence for column in self.columns])[columns]
            highest_used = np.zeros(len(self.columns), int)
            np.maximum.at(highest_used, columns[in_series & is_used], degrees[in_series & is_used])
            outputs = np.flatnonzero(
                is_used | (in_series & (degrees > 0) & (degrees <= highest_used[columns]))
            )
            last = self._last_pruned = key, (self.with_terms(self.terms.take(outputs)), outputs)
        return last[1]

    def split(self, outputs: Array) -> tuple["Plan", "Plan"]:
        """Return a plan of these outputs, and a plan of all the others.

        The last split is cached, since folds and Hessians repeat it.
        """
        key, last = outputs.tobytes(), self._last_split
        if last is None or last[0] != key:
            others = np.delete(np.arange(self.size), outputs)
            first, second = (self.with_terms(self.terms.take(some)) for some in (outputs, others))
            last = self._last_split = key, (first, second)
        return last[1]

    @cached_property
    def local_terms(self) -> list[LocalTerms]:
        """The local forms of the columns' own terms, for each column that has such a form."""
        terms, found = self.terms, []
        single = np.flatnonzero(terms.n_factors == 1)
        single = single[np.argsort(terms.columns[single, 0], kind="stable")]
        for outputs in np.split(single, np.flatnonzero(np.diff(terms.columns[single, 0])) + 1):
            if not len(outputs):
                continue
            j = int(terms.columns[outputs[0], 0])
            column = self.columns[j]
            outputs = outputs[terms.kinds[outputs] == column.local_kind]
            if len(outputs) >= _FEWEST_LOCAL_TERMS:
                degrees, scales = terms.degrees[outputs, 0], terms.scales[outputs]
                form = column.local_form(
                    degrees, scales, self.options.normalize, self.options.smoothness
                )
                if form is not None:
                    found.append(LocalTerms(j, outputs, form))
        return found

    def products(self, n_sums: int, transposed: bool) -> Products:
        """Return the quickest way to multiply the features by `n_sums` vectors.

        With `transposed`, the product is F.T @ values instead of F @ coef. The choice does not
        depend on the rows.
        """
        key = n_sums, transposed
        if key not in self._products:
            chosen = [
                local
                for local in ([] if self._is_short_lived else self.local_terms)
                if self.columns[local.j].basis.is_clipped and is_quicker(local.form, *key)
            ]
            self._products[key] = self._with_pieces(chosen)
        return self._products[key]

    def tabulated_products(self) -> Products:
        """Return products that use every piecewise linear local form, for ONNX export.

        This choice leaves the fewest features to be computed one by one.
        """
        return self._with_pieces([local for local in self.local_terms if local.form.window is None])

    def _with_pieces(self, chosen: list[LocalTerms]) -> Products:
        """Return products that evaluate the `chosen` forms as pieces, and other terms directly."""
        routine, plain = self.routine, np.arange(self.size)
        if chosen:
            plain = np.delete(plain, np.concatenate([local.outputs for local in chosen]))
            scaling = self.options.normalize, self.options.smoothness
            routine = compile_terms(
                self.columns, self.terms.take(plain), self.names, *scaling, chosen
            )
        return Products(routine, plain, chosen)

    def store(self, table: Table, out: Array, destination: Destination = Destination.NEW) -> None:
        """Write the features to `out`."""
        status = self.routine.store(table.arrays, out, destination)
        if status:
            self.report(status, table)

    def report(self, status: int, table: Table) -> None:
        """Raise or warn about the infinities, gaps or overflow that the kernel's `status` flags."""
        if status & SAW_INFINITY or (status & SAW_NAN and not self.options.allow_gaps):
            self.check(table)
        if status & SAW_OVERFLOW:
            report_overflow()

    def check(self, table: Table) -> None:
        """Raise the error that computing the features of `table` would raise."""

        def check_rows(rows: slice) -> None:
            block = table[rows]
            if not all(map(_is_finite, block.arrays)):
                for j in self.used:
                    name = self.names[self.index.source(j)]
                    if np.isinf(block.column(j)).any():
                        raise infinity_error(name)
                    if not self.options.allow_gaps and np.isnan(block.column(j)).any():
                        raise gap_error(name)
            for j in self._python_columns:
                self.columns[j].check(block.column(j), self.names[j])

        map_rows(check_rows, len(table), len(self.columns), _BLOCK_VALUES // len(self.columns) + 1)


def _is_finite(array: Vector) -> bool:
    """Return whether `array` is a NumPy array of finite values.

    Any other kind of vector, such as a coded one, gives False, so the caller must check its values.
    """
    return isinstance(array, np.ndarray) and (
        array.dtype.kind != "f" or bool(np.isfinite(array).all())
    )
