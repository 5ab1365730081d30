"""The interface through which the solvers reach the features, however those are stored."""

from collections.abc import Iterator, Sequence
from typing import Protocol, Self

from orthofeat._core.arrays import Array
from orthofeat._core.bordered import Bordered


class DesignMatrix(Protocol):
    """A float64 matrix F with a row for each row of a part and a column for each feature.

    An implementation need not store F: it may compute the entries whenever they are needed.
    """

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def row_work(self) -> int:
        """The cost of computing one row of F, in the unit of `PARALLEL_WORK`."""

    @property
    def row_size(self) -> int:
        """The number of values that are stored for a row, and so copied when rows are selected."""

    def block_rows(self, n_sums: int) -> int:
        """Return the rows per block for `dot` and `transposed_dot` with `n_sums` columns."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice | Array) -> Self: ...

    def stack(self, others: Sequence[Self]) -> Self:
        """Return F with the rows of `others` beneath it."""

    def take_columns(self, columns: Array) -> Self:
        """Return the design matrix that has only the features numbered in `columns`."""

    def dot(self, coef: Array) -> Array:
        """Return ``F @ coef`` as a new array, for a 2-D `coef`."""

    def transposed_dot(self, values: Array) -> Array:
        """Return ``F.T @ values``, for 2-D `values`."""

    def squared_transposed_dot(self, values: Array) -> Array:
        """Return ``(F * F).T @ values``, for 2-D `values`."""

    def gram(self, weights: Array | None = None, extra: Sequence[Array | float] = ()) -> Array:
        """Return ``A.T @ diag(weights) @ A``, where A is F followed by the `extra` columns.

        A scalar in `extra` is a constant column. The result may be the Gram matrix of features that
        differ a little from F; see `Problem.gram_error`.
        """

    def bordered_gram(
        self, labels: Array, weights: Array | None, extra: Sequence[Array | float]
    ) -> Bordered:
        """Return the result of `gram` as a `Bordered` matrix, whose block for `labels` is diagonal.

        No row may have more than one non-zero among the features numbered in `labels`.
        """

    def label_entries(self, labels: Array) -> tuple[Array, Array]:
        """Return, for each row, the position in `labels` of its non-zero feature, and that value.

        The value is 0 in a row where all of the features numbered in `labels` are 0.
        """

    def cross_gram(self, other: Self, weights: Array | None = None) -> Array:
        """Return ``F.T @ diag(weights) @ other``, for other features of the same rows."""

    def row_gram(self) -> Array:
        """Return ``F @ F.T``, the Gram matrix of the rows."""

    def blocks(self, step: int | None = None) -> Iterator[tuple[slice, Array]]:
        """Yield consecutive slices of rows, each with a new array of its entries of F.

        A block has `step` rows, or by default as many as fill a few megabytes.
        """
