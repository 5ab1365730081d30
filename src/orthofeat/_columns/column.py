"""What every kind of fitted column offers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from orthofeat._columns.bases import ColumnBasis
from orthofeat._columns.local import LocalForm
from orthofeat._columns.outputs import KINDS, POLYNOMIAL, OwnTerms, Run, Writer
from orthofeat._columns.records import Record
from orthofeat._core.arrays import Array


@dataclass(frozen=True, eq=False)
class Column(Record, ABC):
    """A column's polynomials may be its own outputs, and are its factors in interactions."""

    has_gaps: bool
    basis: ColumnBasis

    # Its terms

    @property
    def labels(self) -> list[Any] | None:
        """The categories that its codes stand for; None if it holds numbers."""
        return None

    @property
    def max_degree(self) -> int:
        return self.basis.highest_degree()

    @abstractmethod
    def own_terms(self, degree: int, include_linear: bool) -> list[OwnTerms]:
        """Its outputs, apart from interactions and the indicator of gaps."""

    def up_to(self, degree: int) -> Self:
        """The column, less what only polynomials of higher degree need."""
        return replace(self, basis=self.basis.up_to(degree))

    # The kind of its own terms that `local_form` covers.
    local_kind: ClassVar[int] = POLYNOMIAL

    def local_form(
        self, degrees: Array, scales: Array, normalize: bool, smoothness: float
    ) -> LocalForm | None:
        """Those terms as one function; None if they have no such form."""
        return None

    # Its instructions

    @abstractmethod
    def write_presence(self, writer: Writer) -> None:
        """Fill the slot `writer.present`."""

    def write_start(self, writer: Writer) -> int:
        """Return the slot of its polynomial of degree 0, which scales all the others."""
        return writer.present

    @abstractmethod
    def write_run(self, writer: Writer, run: Run) -> None:
        """Emit own outputs that are neither polynomials nor the indicator of gaps."""

    def check(self, values: Array, name: str) -> None:
        """Raise what computing its features would raise, infinity and gaps aside."""

    # Its description

    def term_name(self, kind: int, degree: int, name: str) -> str:
        return f"P{degree}({name})" if kind == POLYNOMIAL else f"{KINDS[kind]}({name})"

    @abstractmethod
    def grid(self, size: int) -> Array:
        """About `size` values, or codes, at which a curve of the column shows its shape."""
