"""`Column`, the base class of every kind of fitted column."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from orthofeat._columns.bases import ColumnBasis
from orthofeat._columns.curves import InputCurve
from orthofeat._columns.local import LocalForm
from orthofeat._columns.outputs import KINDS, POLYNOMIAL, OwnTerms, Run, Writer
from orthofeat._columns.records import Record
from orthofeat._columns.slope_part import SlopePart
from orthofeat._core.arrays import Array
from orthofeat._data.readers import NumberReader, Reader


@dataclass(frozen=True, eq=False)
class Column(Record, ABC):
    """A fitted column, which lists its terms, writes their instructions and describes itself.

    A column's own terms are the features that involve no other column. The polynomials of its
    `basis` are its factors in interactions, and may also be among its own terms. Other packages ask
    these properties what a column holds, instead of testing its class.

    To add a kind of column, write a frozen dataclass that subclasses this one with a ``kind=``
    keyword, which names it in pickles, and list it in ``kinds.py``. Only `own_terms` and `grid` are
    abstract; the other defaults suit a column of numbers whose own terms are polynomials.

    The compiler loads the column into the slot `writer.x` and calls `write_value`. Then, as the
    terms require, it calls `write_presence`, `write_start`, the basis's `write`, `write_detrended`
    and `write_run`, in that order.
    """

    has_gaps: bool
    """Whether `fit` saw gaps in the column. Always False if its inputs report them instead."""
    basis: ColumnBasis
    """The column's polynomials."""

    @cached_property
    def reader(self) -> Reader:
        """The reader that turns the user's cells into numbers or codes for the kernel."""
        return NumberReader()

    # What the column holds

    @property
    def labels(self) -> list[Any] | None:
        """The label of each code, including any code for pooled labels; None for numbers."""
        return None

    @property
    def own_labels(self) -> list[Any] | None:
        """The labels that each have their own output; None if the column holds numbers."""
        return self.labels

    @property
    def pooled_labels(self) -> list[Any]:
        """The rare labels that share the column's last code."""
        return []

    @property
    def has_dropped_labels(self) -> bool:
        """Whether `fit` took the column for an identifier, and so dropped its rare labels."""
        return False

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The least and greatest training value of an input of ordered numbers; otherwise None.

        Only a column with a range gets steps in the search.
        """
        return None

    @property
    def value_offset(self) -> float:
        """The offset to add to a value in a `Table` to get the number used in public parameters."""
        return 0.0

    @property
    def cycle_period(self) -> float | str | None:
        """The period of a periodic column, as a number or a name such as "week"; otherwise None."""
        return None

    @property
    def calendar_edges(self) -> list[Array]:
        """The phases at which the hours, days or months begin within the cycle of a date.

        The list has one array for each calendar unit, coarsest first. It is empty for a column that
        is not the cycle of a date.
        """
        return []

    @property
    def is_date(self) -> bool:
        """Whether the column holds points in time, as opposed to times of day or durations."""
        return False

    holds_times: ClassVar[bool] = False
    """Whether the column holds dates, times of day or durations."""
    is_empty: ClassVar[bool] = False
    """Whether the column had only gaps in `fit`."""
    why_unordered: ClassVar[str | None] = "has no order"
    """Why the column cannot be monotone, as the end of "Column 'x' ..."; None if it can be."""

    @property
    def summed_curves(self) -> list[InputCurve]:
        """The curves of inputs that a derived column adds up; empty for other columns."""
        return []

    @property
    def made_of(self) -> tuple[int, ...]:
        """The numbers of the columns that a derived column or a lookup loads; otherwise empty."""
        return ()

    # The column's terms

    per_degree: ClassVar[int] = 1
    """The number of polynomials of each degree: 2 for a cycle's harmonics, otherwise 1.

    A term stores its polynomial's number, counted from 1, which is the degree only if this is 1.
    """
    polynomial_kind: ClassVar[str] = KINDS[POLYNOMIAL]
    """The name that the public attribute ``kinds_`` gives to the column's polynomials."""

    @property
    def n_polynomials(self) -> int:
        """The number of polynomials that the column can supply, not counting degree 0."""
        return self.basis.highest_degree()

    @property
    def max_degree(self) -> int:
        """The highest degree that the column can supply."""
        return -(-self.n_polynomials // self.per_degree)

    @abstractmethod
    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        """Return the column's own terms, with one entry for each kind of output.

        `degree` is the highest degree wanted, and `include_linear` asks for a linear term; a column
        ignores either if it does not apply. Interactions and the gap indicator are not listed.
        """

    def up_to(self, degree: int) -> Self:
        """Return the column without the fitted data that only degrees above `degree` need."""
        basis = self.basis.up_to(degree * self.per_degree)
        return self if basis is self.basis else replace(self, basis=basis)

    local_kind: ClassVar[int] = POLYNOMIAL
    """The kind of own term that `local_form` covers, as a constant of ``outputs.py``."""

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm | None:
        """Return the `LocalForm` of some own terms of kind `local_kind`; None if there is none.

        `degrees` holds each term's polynomial number or code, and `scales` the factor that the term
        is multiplied by. `normalize` and `smoothness` are the transformer's parameters.
        """
        return self.basis.local_form(
            degrees, scales * self.basis.damping(degrees, smoothness), normalize
        )

    # The column's shape

    def breakpoints(self) -> Array | None:
        """Return input values between which all own features are linear; None if they curve."""
        return self.basis.breakpoints()

    @property
    def extrapolates_linearly(self) -> bool:
        """Whether the column's linear term keeps its slope beyond the training range."""
        return False

    def with_mean_extrapolation(self, fraction: float) -> Self:
        """Return a copy whose features beyond the training range are means over the outer knots.

        `fraction` is the fraction of the knots that is averaged at each end. A column that cannot
        extrapolate in this way returns itself.
        """
        return self

    def with_mean_extrapolation_of_input(self, j: int, knots: Array, fraction: float) -> Self:
        """Return the column adjusted to input `j`, which now extrapolates by a mean.

        `knots` are the knots of that input. A column that is not made of it returns itself.
        """
        return self

    # The column's kernel instructions

    def write_value(self, writer: Writer) -> None:
        """Write instructions that turn the loaded values in `writer.x` into the basis's input.

        For example, a cycle replaces each value by its phase. By default the values are unchanged.
        """

    def write_presence(self, writer: Writer) -> None:
        """Write instructions that set `writer.present` to 1 where there is a value, else to 0."""
        writer.builder.within(writer.x, (-np.inf, np.inf), to=writer.present)

    def write_start(self, writer: Writer) -> int:
        """Return the slot of the polynomial of degree 0, which multiplies all the others.

        By default this is `writer.present`, so that every polynomial is 0 at a gap.
        """
        return writer.present

    def write_run(self, writer: Writer, run: Run) -> None:
        """Write instructions that emit `run`, a sequence of the column's own outputs.

        The compiler emits polynomials and the gap indicator itself. A subclass must override this
        method if it has outputs of any other kind.
        """
        raise NotImplementedError

    @property
    def is_detrended(self) -> bool:
        """Whether the linear trend is removed from the own polynomials, by `write_detrended`."""
        return False

    def as_factor(self) -> Self:
        """Return a column whose own polynomials equal this column's factors in interactions.

        The two differ only for a detrended column, whose factors keep their trend.
        """
        return self

    def write_detrended(self, writer: Writer, run: Run, first_slot: int) -> None:
        """Write instructions that emit a `run` of own polynomials with their linear trend removed.

        The polynomial of degree k is already in the slot ``first_slot + k - 1``. A subclass must
        override this method if `is_detrended` can be true.
        """
        raise NotImplementedError

    def slope_parts(self, source: int) -> list[SlopePart]:
        """Return the parts that add up to the derivatives of the column's terms in an input.

        The column is made of the input `source`. By default the terms count as constant.
        """
        return []

    def check(self, values: Array, name: str) -> None:
        """Raise any error that computing features of `values` would, except for infinity or gaps.

        `name` is the column's name, for the error message.
        """

    # The column's description, for feature names, explanations and plots

    def term_name(self, kind: int, degree: int, name: str) -> str:
        """Return the feature name of one own term, such as "P2(x)" for a column named "x"."""
        return f"P{degree}({name})" if kind == POLYNOMIAL else f"{KINDS[kind]}({name})"

    @abstractmethod
    def grid(self, size: int) -> Array:
        """Return about `size` values, or the codes, at which to draw a curve of the column."""

    def source_grid(self, size: int) -> Array:
        """Return values of the column's only source at which to draw the column's shape.

        `size` is a hint for their number. Only a column with a non-empty `made_of` needs this.
        """
        raise NotImplementedError

    def on_grid(self, values: Array) -> Array:
        """Map values from a `Table` to the values in the range of `grid` with the same features.

        For example, a cycle wraps each value into one period. By default the values are unchanged.
        """
        return values

    def shown(self, values: Array) -> Array:
        """Convert values of `grid` to what a person reads, such as dates in place of seconds."""
        return values

    @property
    def unit(self) -> str:
        """The unit of the values that `shown` returns; empty if it is the user's own unit."""
        return ""
