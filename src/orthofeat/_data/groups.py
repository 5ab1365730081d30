"""The `groups` of a fit, which are checked and replaced by numbers that all parts agree on."""

import hashlib
from typing import Any

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._data.cells import is_blank_text, is_gap
from orthofeat._data.rows import Part


def _gap_error() -> ValueError:
    return ValueError("groups contains NaN or missing values. Give every row a group.")


def _number_of(label: Any) -> int:
    """Return a 64-bit digest of a label. Python's own hash differs between processes."""
    if is_gap(label) or is_blank_text(label):
        raise _gap_error()
    digest = hashlib.blake2b(str(label).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, "little")


def _numbers(groups: Array) -> Array:
    """Return a uint64 for each row's group. A whole float gets the number of the equal integer."""
    if groups.dtype.kind not in "biufmM":
        labels = groups.tolist()
        known = {label: _number_of(label) for label in set(labels)}
        return np.fromiter(map(known.__getitem__, labels), np.uint64, len(labels))
    if (groups != groups).any():
        raise _gap_error()
    if groups.dtype.kind != "f":
        return groups.astype(np.int64).view(np.uint64)
    floats = groups.astype(np.float64)
    is_whole = (floats == np.round(floats)) & (np.abs(floats) < 2.0**63)
    integers = np.where(is_whole, floats, 0).astype(np.int64)
    return np.where(is_whole, integers, floats.view(np.int64)).view(np.uint64)


def with_numbered_groups(part: Part[Any]) -> Part[Any]:
    """Return the part with a number in place of each row's group, or raise ValueError."""
    groups = np.asarray(part.groups)
    if groups.shape[1:] not in ((), (1,)):
        raise ValueError(f"groups must have one label for each row, but has shape {groups.shape}.")
    return part._replace(groups=_numbers(groups.ravel()))
