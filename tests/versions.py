"""Marks for the tests that the oldest supported libraries cannot run."""

import polars as pl
import pytest

HAS_BATCHES = tuple(map(int, pl.__version__.split(".")[:2])) >= (1, 37)
needs_batches = pytest.mark.skipif(not HAS_BATCHES, reason="polars is too old to stream")
