"""The choice of the kernels' instruction set, and `show_config`, which reports it."""

import os
import warnings

import numpy as np

from orthofeat import _kernels
from orthofeat._core.imports import IMPORT_LOCK
from orthofeat._core.public import public
from orthofeat._core.thread_limits import thread_count
from orthofeat._core.version import __version__

# The instruction sets that the kernels are written for, from narrowest to widest.
_INSTRUCTION_SETS = ("scalar", "neon", "avx2", "avx512")


def available_instruction_sets() -> list[str]:
    return [name for name in _INSTRUCTION_SETS if _kernels.supports_isa(name)]


def choose_instruction_set() -> None:
    """Use the widest instruction set that the CPU has and ``ORTHOFEAT_ISA`` allows."""
    cap = os.environ.get("ORTHOFEAT_ISA", "").strip().lower()
    allowed: tuple[str, ...] = _INSTRUCTION_SETS
    if cap in allowed:
        allowed = allowed[: allowed.index(cap) + 1]
    elif cap:
        warnings.warn(
            f"ORTHOFEAT_ISA={cap!r} is ignored; use one of {', '.join(allowed)}.", stacklevel=2
        )
    _kernels.set_isa([name for name in allowed if _kernels.supports_isa(name)][-1])


@public
def show_config() -> None:
    """Print the version, the instruction set in use and the thread count.

    The versions of NumPy, SciPy and scikit-learn are printed too.
    Examples
    --------
    >>> import orthofeat
    >>> orthofeat.show_config()  # doctest: +ELLIPSIS
    orthofeat ...
    instruction set: ...
    threads: ...
    """
    with IMPORT_LOCK:
        import scipy
        import sklearn

    print(f"orthofeat {__version__}")
    print(f"instruction set: {_kernels.get_isa()}")
    print(f"threads: {thread_count()}")
    print(f"NumPy {np.__version__}, SciPy {scipy.__version__}, scikit-learn {sklearn.__version__}")
