"""Limits on degree and size, checked before any work is done."""

import operator
from typing import Any

MAX_DEGREE = 1_000_000
MAX_TERMS = 10_000_000
MAX_LOOKUP_COLUMNS = 4
MAX_LOOKUP_ENTRIES = 10_000_000  # of one lookup
MAX_MODEL_ENTRIES = 2_000_000  # of all the lookups of an automatic model


def check_degree(degree: Any, name: str = "degree") -> int:
    """Return `degree` as a Python integer, which cannot wrap."""
    try:
        value = operator.index(degree)
    except TypeError as error:
        raise TypeError(f"{name} must be an integer, received {degree}") from error
    if value < 0:
        raise ValueError(f"{name} must be non-negative, got {value}")
    if value > MAX_DEGREE:
        raise ValueError(f"{name}={describe_count(value)} is above the limit of {MAX_DEGREE}")
    return value


def describe_count(count: int) -> str:
    """Digits where they can be read; Python refuses to print very long integers."""
    return str(count) if count < 10**40 else f"about 1e{int(count.bit_length() * 0.30103)}"


def too_many_terms(count: int, source: object, at_most: bool = False) -> ValueError:
    amount = f"up to {describe_count(count)}" if at_most else describe_count(count)
    return ValueError(
        f"{source} would give {amount} features, above the "
        f"limit of {MAX_TERMS}. Lower the degree or max_columns, use Hyperbolic in place of "
        "TotalDegree, or name the columns that interact with Tensor."
    )
