"""All that the solvers know of features."""

from collections.abc import Iterator, Sequence
from typing import Protocol, Self

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered


class DesignMatrix(Protocol):
    """A matrix F of float64, with a row for each row of a part. It need not be stored."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_work(self) -> int:
        """What making one row costs, in the unit of `PARALLEL_WORK`."""

    @property
    def row_size(self) -> int:
        """How many numbers are held for a row, and so copied when rows are picked."""

    def block_rows(self, n_sums: int) -> int:
        """How many rows to take at a time for a product each way with that many columns."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Array) -> Self: ...

    def stack(self, others: Sequence[Self]) -> Self:
        """F, with the rows of `others` beneath it."""

    def take_columns(self, columns: Array) -> Self: ...

    def dot(self, coef: Array) -> Array:
        """F @ coef for a matrix `coef`, as a new array."""

    def transposed_dot(self, values: Array) -> Array:
        """F.T @ values, for a matrix `values`."""

    def squared_transposed_dot(self, values: Array) -> Array:
        """(F * F).T @ values"""

    def gram(self, weights: Array | None = None, extra: Sequence[Array | float] = ()) -> Array:
        """A.T @ diag(weights) @ A, where A is F followed by the `extra` columns.

        It may be that of features which differ a little from F; see `Problem.gram_error`.
        """

    def bordered_gram(
        self, labels: Array, weights: Array | None, extra: Sequence[Array | float]
    ) -> Bordered:
        """`gram`, where no row has more than one non-zero among the columns `labels`."""

    def label_entries(self, labels: Array) -> tuple[Array, Array]:
        """For each row, the place of its non-zero among the columns `labels`, and that value."""

    def cross_gram(self, other: Self, weights: Array | None = None) -> Array:
        """F.T @ diag(weights) @ other, for other columns of the same rows."""

    def row_gram(self) -> Array:
        """F @ F.T"""

    def blocks(self, step: int | None = None) -> Iterator[tuple[slice, Array]]:
        """Slices of `step` rows, or of a few megabytes, each with a new array of its entries."""
