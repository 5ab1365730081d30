"""Lazy application of a row-wise function, such as `predict`, to a polars expression."""

from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from orthofeat._core.arrays import Array
from orthofeat._data.streams.lazy import LazyStream, ResultColumns
from orthofeat._data.streams.polars import PolarsStream, mapped, require_recent_polars

# The prefix of the fields of an offset that is given as an expression.
_OFFSET = "__orthofeat_offset__"


def map_expression(
    X: pl.Expr,
    fitted: Sequence[str] | None,
    offset: Any,
    function: Callable[..., Any],
    columns: ResultColumns,
) -> pl.Expr:
    """Return a struct of the result of `function` on the columns that `X` stands for.

    Those columns are known only when the query runs. The inputs are then picked from them as from
    a LazyFrame. `offset` is None, an expression, or names among those columns.
    """
    require_recent_polars()
    is_computed = isinstance(offset, pl.Expr)
    fields = [X, offset.name.prefix(_OFFSET)] if is_computed else [X]

    def of_batch(batch: pl.DataFrame) -> dict[str, Array]:
        names = offset
        if is_computed:
            computed = [name for name in batch.columns if name.startswith(_OFFSET)]
            names = computed[0] if len(computed) == 1 else computed
        inputs = LazyStream(PolarsStream(batch.clear().lazy()), fitted, names)
        return columns.split(inputs.apply(function, batch))

    return mapped(pl.struct(fields), of_batch, columns.empty)
