"""`SlopePart`, through which a column describes the derivatives of its terms."""

from collections.abc import Callable
from typing import NamedTuple

from orthofeat._columns.bases import ColumnBasis
from orthofeat._columns.outputs import POLYNOMIAL, Writer


class SlopePart(NamedTuple):
    """One addend of the derivatives: for the term of degree k, a factor times polynomial k."""

    basis: ColumnBasis
    # A function that writes the factor to a given slot, or None if the factor is 1.
    write_factor: Callable[[Writer, int], object] | None = None
    kind: int = POLYNOMIAL  # the kind of the terms that have this addend
    lowest_degree: int = 1  # terms of a lower degree lack it
    is_in_products: bool = True  # whether the column's factors in interactions have it too
