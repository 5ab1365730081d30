"""Limits on degree and size, checked before any work is done."""

import operator
from typing import Any

MAX_DEGREE = 1_000_000  # the highest degree of a polynomial
MAX_TERMS = 10_000_000  # the most columns of a feature matrix
MAX_LOOKUP_COLUMNS = 4  # the most columns that one lookup reads
MAX_LOOKUP_ENTRIES = 10_000_000  # the most entries of one lookup
MAX_MODEL_ENTRIES = 2_000_000  # the most entries of all lookups of an automatic model together
N_CROSS_FITS = 5  # the folds in which a lookup that is learnt from the target is cross-fitted


def check_degree(degree: Any, name: str = "degree") -> int:
    """Validate `degree` and return it as a Python integer, which cannot overflow."""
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
    """Format `count` for a message, as "about 1eN" if it has more than 40 digits.

    Longer numbers are unreadable, and Python refuses to print very long integers.
    """
    return str(count) if count < 10**40 else f"about 1e{int(count.bit_length() * 0.30103)}"


def too_many_terms(count: int, source: object, at_most: bool = False) -> ValueError:
    """Return the error that says `source` would give `count` features, above `MAX_TERMS`.

    `at_most` says that `count` is only an upper bound.
    """
    amount = f"up to {describe_count(count)}" if at_most else describe_count(count)
    return ValueError(
        f"{source} would give {amount} features, above the "
        f"limit of {MAX_TERMS}. Lower the degree or max_columns, use Hyperbolic in place of "
        "TotalDegree, or name the columns that interact with Tensor."
    )
