"""pandas periods and intervals as Parquet and Arrow store them, which is as extension types."""

import json
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array

PERIOD_EXTENSION, INTERVAL_EXTENSION = "pandas.period", "pandas.interval"
NO_PERIOD = int(np.iinfo(np.int64).min)  # the ordinal of a gap


def period_starts(ordinals: Array, metadata: str | bytes) -> Array:
    """Return the datetime64 at which each period starts, given the extension type's metadata."""
    import pandas as pd

    dtype = pd.PeriodDtype(json.loads(metadata)["freq"])
    return np.asarray(pd.arrays.PeriodArray(ordinals, dtype).start_time)


def intervals(cells: list[dict[str, Any] | None], metadata: str | bytes) -> Array:
    """Return an array of ``pandas.Interval`` objects and gaps, given their stored ends."""
    import pandas as pd

    if not any(cells):
        return np.full(len(cells), None)
    ends = [cell and (cell["left"], cell["right"]) for cell in cells]
    return np.asarray(pd.arrays.IntervalArray.from_tuples(ends, json.loads(metadata)["closed"]))
