"""The `groups` of a fit, which are checked and replaced by numbers that all parts agree on."""

import hashlib
import sys
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.cells import is_blank_text, is_gap, is_number
from orthofeat._data.rows import Part
from orthofeat._data.times import Times, moment_of


def _gap_error() -> ValueError:
    return ValueError("groups contains NaN or missing values. Give every row a group.")


def _of_numbers(numbers: Array) -> Array:
    """Return a uint64 for each number. A whole float gets the same as the equal integer."""
    if numbers.dtype.kind != "f":
        return numbers.astype(np.int64).view(np.uint64)
    floats = numbers.astype(np.float64)
    if np.isnan(floats).any():
        raise _gap_error()
    is_whole = (floats == np.round(floats)) & (np.abs(floats) < 2.0**63)
    integers = np.where(is_whole, floats, 0).astype(np.int64)
    return np.where(is_whole, integers, floats.view(np.int64)).view(np.uint64)


def _of_times(seconds: Any, nanoseconds: Any) -> Any:
    """Return a uint64 for each time, whatever its unit and its zone."""
    return (seconds * 10**9 + nanoseconds) & (2**64 - 1)


def _of_label(label: Any) -> int:
    """Return the uint64 that a number or a time gets in an array, or else a digest of the text.

    Python's own hash differs between processes.
    """
    if is_gap(label) or is_blank_text(label):
        raise _gap_error()
    if (pandas := sys.modules.get("pandas")) and isinstance(label, pandas.Period):
        label = label.ordinal  # which is what Arrow and polars hold
    if not isinstance(label, str | bytes):
        if moment := moment_of(label):
            return int(_of_times(moment.seconds, moment.nanoseconds))
        if is_number(label) and abs(label) < 2**64:
            if label == int(label):
                return int(label) % 2**64
            return int(np.float64(label).view(np.uint64))
    digest = hashlib.blake2b(str(label).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _numbers(groups: Array) -> Array:
    """Return a uint64 for each row's group, which depends on its value and not on its dtype."""
    if groups.dtype.kind in "biuf":
        return _of_numbers(groups)
    if groups.dtype.kind in "mM":
        times = Times.of_array(groups)
        nanoseconds = np.round(times.fraction * 1e9).astype(np.uint64)
        return np.asarray(_of_times(_of_numbers(times.seconds), nanoseconds))
    labels = groups.tolist()
    known = {label: _of_label(label) for label in set(labels)}
    return np.fromiter(map(known.__getitem__, labels), np.uint64, len(labels))


def with_numbered_groups(part: Part[Any]) -> Part[Any]:
    """Return the part with a number in place of each row's group, or raise ValueError."""
    groups = np.asarray(part.groups)
    if groups.shape[1:] not in ((), (1,)):
        raise ValueError(f"groups must have one label for each row, but has shape {groups.shape}.")
    return part._replace(groups=_numbers(groups.ravel()))
