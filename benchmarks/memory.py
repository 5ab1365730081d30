"""The peak resident memory of this process, as Linux reports it."""

import ctypes
import re
from pathlib import Path

from scipy import sparse


def _megabytes(field):
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


def peak_megabytes():
    """The peak since the last call."""
    peak = _megabytes("VmHWM")
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def _bytes_of(result):
    if sparse.issparse(result):
        return result.data.nbytes + result.indices.nbytes + result.indptr.nbytes
    return getattr(result, "nbytes", 0)


def scratch_megabytes(function):
    """How much a call adds to the peak, beyond any array or CSR matrix that it returns."""
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    peak_megabytes()
    before = _megabytes("VmRSS")
    result = function()
    return max(peak_megabytes() - before - _bytes_of(result) / 1e6, 0)
