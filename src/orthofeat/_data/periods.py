"""pandas periods as Parquet and Arrow store them: as an extension type of integers."""

import json

import numpy as np

from orthofeat._core.arrays import Array

PERIOD_EXTENSION = "pandas.period"
NO_PERIOD = int(np.iinfo(np.int64).min)  # the ordinal of a gap


def period_starts(ordinals: Array, metadata: str | bytes) -> Array:
    """Return the datetime64 at which each period starts, given the extension type's metadata."""
    import pandas as pd

    dtype = pd.PeriodDtype(json.loads(metadata)["freq"])
    return np.asarray(pd.arrays.PeriodArray(ordinals, dtype).start_time)
