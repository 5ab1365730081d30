"""The monomials of `PolynomialFeatures`: counting, naming and computing them, dense or sparse.

Monomials are ordered by degree, and then as sorted tuples of columns. The monomials of one degree
that start with column i are therefore column i times a tail of the list for the degree below.
"""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from orthofeat import _kernels
from orthofeat._core.arrays import Array, allocate
from orthofeat._core.program import NOWHERE, ONES, ProgramBuilder
from orthofeat._core.routine import Routine
from orthofeat._core.threads import map_rows

# Counts are capped at this number, because a larger one could take minutes to compute exactly.
UNCOUNTABLE = 10**100
_INT32_MAX = np.iinfo(np.int32).max


def _binomial(n: int, k: int) -> int:
    """Return n choose k, or `UNCOUNTABLE` if it is certain to be larger than that."""
    if not 0 <= k <= n:
        return 0
    return UNCOUNTABLE if min(k, n - k) > 400 else math.comb(n, k)


class Monomials(NamedTuple):
    """The set of monomials that one `PolynomialFeatures` outputs."""

    n_columns: int
    min_degree: int  # the lowest degree apart from the bias, so 1 or more
    max_degree: int
    distinct: bool  # whether a column appears at most once in a monomial
    n_constants: int  # the number of bias columns, 1 or 0

    @classmethod
    def of(cls, n_columns: Any, low: Any, high: Any, distinct: Any, bias: Any) -> "Monomials":
        """Return the monomials for scikit-learn's parameters.

        The numbers are converted to Python integers, which cannot overflow.
        """
        top = min(int(high), int(n_columns)) if distinct else int(high)
        return cls(int(n_columns), max(int(low), 1), top, bool(distinct), 1 if bias else 0)

    @property
    def degrees(self) -> range:
        return range(self.min_degree, self.max_degree + 1)

    def of_degree(self, degree: int, n_columns: int) -> int:
        """Return the number of monomials of exactly this degree in `n_columns` columns."""
        if degree == 0:
            return 1
        return _binomial(n_columns if self.distinct else n_columns + degree - 1, degree)

    def count(self, n_columns: int | None = None) -> int:
        """Return the number of outputs, at most `UNCOUNTABLE`, optionally for another width."""
        n = self.n_columns if n_columns is None else n_columns
        total = 0
        if self.distinct:
            for degree in range(self.min_degree, min(self.max_degree, n) + 1):
                total += self.of_degree(degree, n)
                if total >= UNCOUNTABLE:
                    break
        elif self.degrees:
            total = _binomial(n + self.max_degree, n)
            if total != UNCOUNTABLE:
                total -= _binomial(n + self.min_degree - 1, n)
        return min(total + self.n_constants, UNCOUNTABLE)

    def runs(self, degree: int) -> Iterator[tuple[int, int]]:
        """Yield pairs of a first column and the length of the tail that it multiplies.

        The tail is the end of the list of monomials one degree lower. Below `min_degree`, the pairs
        cover only the monomials that some output is built from.
        """
        first = max(self.min_degree - degree, 0) if self.distinct else 0
        stop = self.n_columns - degree + 1 if self.distinct else self.n_columns
        for column in range(first, stop):
            second = column + 1 if self.distinct else column
            yield column, self.of_degree(degree - 1, self.n_columns - second)

    def fill_powers(self, powers: Array) -> None:
        """Write the exponent of each column in each monomial to that monomial's row of `powers`."""
        powers[: self.n_constants] = 0
        level, position = np.zeros((1, self.n_columns), np.intp), self.n_constants
        for degree in range(1, self.max_degree + 1 if self.degrees else 0):
            columns, lengths = zip(*self.runs(degree), strict=True)
            level = np.concatenate([level[-length:] for length in lengths])
            level[np.arange(len(level)), np.repeat(columns, lengths)] += 1
            if degree >= self.min_degree:
                powers[position : position + len(level)] = level
                position += len(level)

    def names(self, inputs: Sequence[str]) -> list[str]:
        """Return names such as ``x0^2 x1``, without building the far larger table of powers."""
        names = ["1"] * self.n_constants
        # An entry holds a monomial's first column, that column's power, the name of the other
        # factors, and the whole name.
        level = [(-1, 0, "", "")]
        for degree in range(1, self.max_degree + 1 if self.degrees else 0):
            previous, level = level, []
            for column, length in self.runs(degree):
                for first, power, rest, name in previous[-length:]:
                    if first == column:
                        power += 1
                        name = f"{inputs[column]}^{power}{rest}"
                    else:
                        power, rest = 1, f" {name}" if power else ""
                        name = inputs[column] + rest
                    level.append((column, power, rest, name))
            if degree >= self.min_degree:
                names += [name for *_, name in level]
        return names

    def fill_products(self, X: Array, out: Array) -> None:
        """Write the monomials of `X` to `out` in NumPy, for a dtype that the kernel lacks."""
        out[:, : self.n_constants] = 1
        level, position = np.ones((1, len(X)), X.dtype), self.n_constants
        for degree in range(1, self.max_degree + 1 if self.degrees else 0):
            level = np.concatenate([level[-length:] * X[:, j] for j, length in self.runs(degree)])
            if degree >= self.min_degree:
                out[:, position : position + len(level)] = level.T
                position += len(level)


@lru_cache(16)
def dense_routine(monomials: Monomials) -> Routine:
    """Return the kernel program that computes the monomials of a dense table."""
    builder = ProgramBuilder()
    position = monomials.n_constants
    builder.multiply(ONES, count=position, output=0)
    inputs = builder.slots(monomials.n_columns)
    linear = 1 in monomials.degrees
    for column in range(monomials.n_columns):
        builder.load(column, to=inputs + column, output=position + column if linear else NOWHERE)
    if linear:
        position += monomials.n_columns
    if not monomials.degrees:
        return builder.build()

    levels = [list(monomials.runs(degree)) for degree in range(2, monomials.max_degree + 1)]
    # Each degree is read only by the next, so two regions of slots are used alternately. The
    # highest degree needs no slots.
    sizes = [sum(length for _, length in runs) for runs in levels[:-1]]
    regions = [builder.slots(max(sizes[parity::2], default=0)) for parity in (0, 1)]
    end_of_previous = inputs + monomials.n_columns
    for degree, runs in enumerate(levels, 2):
        slot = regions[degree % 2]
        kept, emitted = degree < monomials.max_degree, degree in monomials.degrees
        for column, length in runs:
            builder.multiply(
                end_of_previous - length,
                inputs + column,
                length,
                to=slot if kept else NOWHERE,
                output=position if emitted else NOWHERE,
            )
            slot += length
            if emitted:
                position += length
        end_of_previous = slot
    return builder.build()


def sparse_products(monomials: Monomials, X: Any) -> Any:
    """Return the monomials of a canonical CSR matrix, as a CSR array."""
    starts, columns = X.indptr.astype(np.int64), X.indices.astype(np.int64, copy=False)
    values = np.ascontiguousarray(X.data)
    lengths = np.diff(starts)
    frequency = np.bincount(lengths)
    counts = {int(length): monomials.count(int(length)) for length in np.flatnonzero(frequency)}
    nnz = sum(count * int(frequency[length]) for length, count in counts.items())

    width = monomials.count()
    index_dtype = np.dtype(np.int64 if max(width, nnz) > _INT32_MAX else np.int32)
    why = f" for the non-zeros at degree {monomials.max_degree}"
    # SciPy copies a view that is much smaller than its base. These views cover nearly all of their
    # bases, so they are not copied.
    data, indices = allocate((nnz,), X.dtype, why=why), allocate((nnz,), index_dtype, why=why)
    frequency[list(counts)] = list(counts.values())
    indptr = np.zeros(len(starts), index_dtype)
    np.cumsum(frequency[lengths], out=indptr[1:])
    sizes = (monomials.of_degree(degree, monomials.n_columns) for degree in monomials.degrees)
    last_columns = np.fromiter(accumulate(sizes), np.int64) + (monomials.n_constants - 1)

    def expand(rows: slice) -> None:
        span = slice(indptr[rows.start], indptr[rows.stop])
        _kernels.sparse_products(
            values,
            np.ascontiguousarray(columns),
            starts[rows.start : rows.stop + 1],
            monomials.n_columns,
            min(monomials.min_degree, monomials.max_degree + 1),
            last_columns,
            monomials.distinct,
            monomials.n_constants > 0,
            data[span],
            indices[span],
        )

    map_rows(expand, X.shape[0], 4 * (nnz // X.shape[0] + 1))
    result = sparse.csr_array((data, indices, indptr), shape=(X.shape[0], width))
    result.has_canonical_format = True
    return result
