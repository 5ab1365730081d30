"""What every kind of fitted column offers."""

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
from orthofeat._core.arrays import Array
from orthofeat._data.readers import NumberReader, Reader


@dataclass(frozen=True, eq=False)
class Column(Record, ABC):
    """A column's polynomials may be its own outputs, and are its factors in interactions."""

    has_gaps: bool
    basis: ColumnBasis

    @cached_property
    def reader(self) -> Reader:
        """What turns a user's values into those that its instructions load."""
        return NumberReader()

    # What the column holds. Other packages ask these, and not for its class.

    @property
    def labels(self) -> list[Any] | None:
        """The categories that its codes stand for; None if it holds numbers."""
        return None

    @property
    def own_labels(self) -> list[Any] | None:
        """The categories that have an output each; None if the column holds numbers."""
        return self.labels

    @property
    def pooled_labels(self) -> list[Any]:
        """The rare categories that share the column's last code."""
        return []

    @property
    def has_dropped_labels(self) -> bool:
        """Whether `fit` took the column for an identifier, and forgot its rare labels."""
        return False

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The least and greatest training value, if the column is an input of ordered numbers.

        Only such a column gets steps in the search, and monotone constraints.
        """
        return None

    @property
    def value_offset(self) -> float:
        """What to add to a value in a `Table` to get the number that public parameters show."""
        return 0.0

    @property
    def cycle_period(self) -> float | str | None:
        """The period after which the column's features repeat, if they do."""
        return None

    @property
    def calendar_edges(self) -> list[Array]:
        """For the cycle of a date, the phases at which its hours, days or months begin."""
        return []

    @property
    def is_date(self) -> bool:
        """Whether the column holds moments in time, and not times of day or durations."""
        return False

    holds_times: ClassVar[bool] = False  # dates, times of day or durations
    is_empty: ClassVar[bool] = False  # whether it had only gaps in `fit`
    # Completes "Column 'x' ..." to say why it cannot be monotone; None if it can.
    why_unordered: ClassVar[str | None] = "has no order"

    @property
    def summed_curves(self) -> list[InputCurve]:
        """The curves of inputs that a derived column adds up. Other columns have none."""
        return []

    @property
    def made_of(self) -> tuple[int, ...]:
        """The other columns that its instructions load, if it is a derived column or a lookup."""
        return ()

    # The column's terms

    # How many of its polynomials have each degree. Terms hold their numbers, from 1.
    per_degree: ClassVar[int] = 1
    # What ``kinds_`` calls them.
    polynomial_kind: ClassVar[str] = KINDS[POLYNOMIAL]

    @property
    def n_polynomials(self) -> int:
        return self.basis.highest_degree()

    @property
    def max_degree(self) -> int:
        return -(-self.n_polynomials // self.per_degree)

    @abstractmethod
    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        """Its outputs, apart from interactions and the indicator of gaps."""

    def up_to(self, degree: int) -> Self:
        """The column, less what only polynomials of higher degree need."""
        basis = self.basis.up_to(degree * self.per_degree)
        return self if basis is self.basis else replace(self, basis=basis)

    # The kind of its own terms that `local_form` covers.
    local_kind: ClassVar[int] = POLYNOMIAL

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm | None:
        """Those terms as one function; None if they have no such form."""
        return self.basis.local_form(
            degrees, scales * self.basis.damping(degrees, smoothness), normalize
        )

    # The column's shape

    def breakpoints(self) -> Array | None:
        """Return input values between which all own features are straight; None if they curve."""
        return self.basis.breakpoints()

    @property
    def extrapolates_linearly(self) -> bool:
        """Whether the column's linear term keeps its slope beyond the training range."""
        return False

    def levelled(self, share: float) -> Self:
        """Return the column whose features beyond its range are their means over its outer knots.

        `share` is the fraction of the knots that is averaged at each end.
        """
        return self

    def with_levelled_input(self, j: int, knots: Array, share: float) -> Self:
        """Return the column after input `j`, which has these knots, has been `levelled`."""
        return self

    # Its instructions

    def write_value(self, writer: Writer) -> None:
        """Change the slot `writer.x` from what was loaded to the variable of its basis."""

    def write_presence(self, writer: Writer) -> None:
        """Fill the slot `writer.present`."""
        writer.builder.within(writer.x, (-np.inf, np.inf), to=writer.present)

    def write_start(self, writer: Writer) -> int:
        """Return the slot of its polynomial of degree 0, which scales all the others."""
        return writer.present

    def write_run(self, writer: Writer, run: Run) -> None:
        """Emit own outputs that are neither polynomials nor the indicator of gaps."""
        raise NotImplementedError

    @property
    def is_detrended(self) -> bool:
        """Whether its own polynomials must go through `write_detrended`."""
        return False

    def as_factor(self) -> Self:
        """A column whose own polynomials are this one's factors in interactions."""
        return self

    def write_detrended(self, writer: Writer, run: Run, first_slot: int) -> None:
        """Emit own polynomials, given the slots of those from degree 1 on."""
        raise NotImplementedError

    def check(self, values: Array, name: str) -> None:
        """Raise what computing its features would raise, infinity and gaps aside."""

    # Its description

    def term_name(self, kind: int, degree: int, name: str) -> str:
        return f"P{degree}({name})" if kind == POLYNOMIAL else f"{KINDS[kind]}({name})"

    @abstractmethod
    def grid(self, size: int) -> Array:
        """About `size` values, or codes, at which a curve of the column shows its shape."""

    def source_grid(self, size: int) -> Array:
        """Values of the one column that it is made of, at which its own shape shows."""
        raise NotImplementedError

    def on_grid(self, values: Array) -> Array:
        """Values from a table as those in the range of `grid` that have the same features."""
        return values

    def shown(self, values: Array) -> Array:
        """Values of its `grid` as a person reads them."""
        return values

    @property
    def unit(self) -> str:
        """Of `shown` values, where it is not the user's own."""
        return ""
