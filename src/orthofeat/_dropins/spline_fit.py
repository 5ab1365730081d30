"""Computing the knots of `SplineTransformer` from exact order statistics of any rows."""

from typing import NamedTuple

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.rows import Rows
from orthofeat._data.table import Table
from orthofeat._quantiles.order_statistics import OrderStatistics, quantiles
from orthofeat._quantiles.percentiles import even_levels
from orthofeat._quantiles.queries import Inquiry, inquire_all
from orthofeat._quantiles.totals import totals_of


class Summary(NamedTuple):
    """The statistics of a table, or of one column, that decide the knots."""

    # A few rows with each column's lowest and highest value, and with a gap if it has any.
    extremes: Array
    quantiles: Array  # the quantile knots, one in each row; empty if none were asked for


def _summarise_column(n_quantiles: int) -> Inquiry[Summary]:
    """Query one column for its extremes and for `n_quantiles` evenly spaced quantiles."""
    totals = yield from totals_of(for_ranks=n_quantiles > 0)
    if not totals.size:
        return Summary(np.full(3, np.nan, totals.dtype), np.full(n_quantiles, np.nan))
    extremes = [totals.low, totals.high, np.nan if totals.has_gaps else totals.low]
    if not n_quantiles:
        knots = np.empty(0)
    elif totals.is_weighted:
        # A knot is the first value whose cumulative weight reaches its level. The factors of 100
        # round the levels as scikit-learn's percentages do.
        positions = np.nextafter(even_levels(n_quantiles) * 100 / 100 * totals.mass, 0)
        knots = (yield from OrderStatistics(totals).values_at(positions)).astype(totals.dtype)
    else:
        knots = yield from quantiles(totals, n_quantiles, totals.size)
    return Summary(np.array(extremes, totals.dtype), knots)


def summarise(rows: Rows[Table], n_quantiles: int) -> Summary:
    """Return the extremes of all columns, and `n_quantiles` quantiles of each."""
    n_columns = rows.template.shape[1]
    inquiries = {j: _summarise_column(n_quantiles) for j in range(n_columns)}
    columns = inquire_all(rows, inquiries, [f"x{j}" for j in inquiries])
    extremes, knots = (np.column_stack(each) for each in zip(*columns, strict=True))
    return Summary(extremes[: rows.n_rows if rows.n_rows < 2 else None], knots)


def extended_knots(base: Array, degree: int, is_periodic: bool) -> Array:
    """Return the base knots with `degree` more at each end.

    The splines then add up to 1 over the whole range of the base knots. Periodic knots repeat with
    their period. Other knots continue at the spacing of the outermost two.
    """
    if is_periodic:
        period = base[-1] - base[0]
        below, above = base[-degree - 1 : -1] - period, base[1 : degree + 1] + period
    else:
        first, last = base[1] - base[0], base[-1] - base[-2]
        below = np.linspace(base[0] - degree * first, base[0] - first, degree)
        above = np.linspace(base[-1] + last, base[-1] + degree * last, degree)
    return np.concatenate([below, base, above], dtype=np.float64)
