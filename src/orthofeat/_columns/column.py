"""What every kind of fitted column offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from orthofeat._columns.bases import ColumnBasis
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

    # Its terms

    @property
    def labels(self) -> list[Any] | None:
        """The categories that its codes stand for; None if it holds numbers."""
        return None

    @property
    def made_of(self) -> tuple[int, ...]:
        """The other columns that its instructions load, if it is a derived column or a lookup."""
        return ()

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
