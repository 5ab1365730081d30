"""How many threads may run: by the cores, the environment and threadpoolctl.

There is no OpenMP here, since it hangs after ``fork`` and clashes on macOS. But threadpoolctl
and joblib express limits through OpenMP's runtime, which scikit-learn loads. So that is read
if it is there, and our extension registers as one more such runtime for when it is not.
"""

import contextvars
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import threadpoolctl

from orthofeat import _kernels
from orthofeat._core.version import __version__

# Up to this many features, each thread has its own Gram matrix; beyond, BLAS shares out one.
THREADED_BLAS_SIZE = 2400

_most = contextvars.ContextVar[int | None]("orthofeat_most_threads", default=None)
_asked = threading.local()  # OpenMP's limit, too, belongs to the thread that sets it


class _Controller(threadpoolctl.LibController):
    user_api = "openmp"
    internal_api = "orthofeat"
    filename_prefixes = (os.path.basename(_kernels.__file__).lower(),)
    check_symbols = ("PyInit__kernels",)

    def get_num_threads(self) -> int:
        return getattr(_asked, "count", None) or _default_count()

    def set_num_threads(self, num_threads: int) -> None:
        # Setting the default is how a limit is lifted.
        _asked.count = None if num_threads == _default_count() else num_threads

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)


class _Blas:
    """Process-wide state, which a forked child must not inherit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0
        self.limit: Any = None


_blas = _Blas()


def _reset_after_fork() -> None:
    global _blas
    _blas = _Blas()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _libraries(user_api: str) -> Any:
    return _loaded(user_api, "sklearn" in sys.modules, "scipy.linalg" in sys.modules)


@cache
def _loaded(user_api: str, *imported: bool) -> Any:
    """Listing takes a millisecond, so it is repeated only once others may have been loaded."""
    return threadpoolctl.ThreadpoolController().select(user_api=user_api)


@cache
def _usable_cores(affinity: int) -> int:
    """joblib reads the container's quota from files, so ask once for each affinity."""
    import joblib

    return int(joblib.cpu_count())


def _from_environment() -> int | None:
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(first) or None if first.isdecimal() else None


def _default_count() -> int:
    return _from_environment() or os.cpu_count() or 1


def thread_count() -> int:
    """How many threads a kernel called from this thread may use."""
    most = _most.get()
    if most == 1:
        return 1
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    limits = [most, _usable_cores(affinity), _from_environment(), getattr(_asked, "count", None)]
    if "sklearn" in sys.modules:
        limits += [library.num_threads for library in _libraries("openmp").lib_controllers]
    return min(limit for limit in limits if limit and limit > 0)


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    token = _most.set(min(count, _most.get() or count))
    try:
        yield
    finally:
        _most.reset(token)


def serial() -> AbstractContextManager[None]:
    """Keep kernels on the calling thread, which is already one of several."""
    return at_most_threads(1)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS limits are process-wide, so the last user to leave restores them."""
    blas = _blas
    with blas.lock:
        if not blas.users:
            blas.limit = _libraries("blas").limit(limits=1)
        blas.users += 1
    try:
        yield
    finally:
        with blas.lock:
            blas.users -= 1
            if not blas.users:
                blas.limit.restore_original_limits()


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """BLAS threads pay only on large matrices. Elsewhere they spin and slow the kernel's."""
    return single_threaded_blas() if size <= THREADED_BLAS_SIZE else nullcontext()
