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
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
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
        # By the path of a library: its controller, and the limit to give back to it.
        self.owed: dict[str, tuple[Any, int]] = {}


_blas = _Blas()
# By the path of a library: whether a limit on it holds only for the thread that set it.
_is_per_thread: dict[str, bool] = {}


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


def _set_limit(library: Any, count: int) -> None:
    """Set it without becoming the library's owner, and whoever its owner is.

    threadpoolctl 3.8 gives OpenBLAS to the first thread that sets a limit, and ignores all other
    threads. Ours is lifted by whichever thread ends last, and must not shut the user's out.
    """
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _limit_elsewhere(library: Any) -> int | None:
    """The limit that another thread sees; None if no thread can be started."""
    seen: list[int] = []
    thread = threading.Thread(target=lambda: seen.append(library.num_threads))
    with suppress(RuntimeError):
        thread.start()
        thread.join()
    return seen[0] if seen else None


def _limit_to_one(library: Any) -> bool:
    """Return whether that limited only this thread.

    It depends on the library, its threading layer and threadpoolctl's version, so it is observed.
    """
    is_new = library.filepath not in _is_per_thread
    before = _limit_elsewhere(library) if is_new else None
    _set_limit(library, 1)
    if is_new:
        unmoved = before is not None and _limit_elsewhere(library) == before
        _is_per_thread[library.filepath] = unmoved
    return _is_per_thread[library.filepath]


def _give_back(owed: dict[str, tuple[Any, int]]) -> None:
    for library, count in owed.values():
        if library.num_threads == 1:  # any other limit is a later one, and not ours to undo
            _set_limit(library, count)
    owed.clear()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """A limit on the process is lifted by the last user to leave; one on a thread, by that one."""
    blas = _blas
    own: dict[str, tuple[Any, int]] = {}
    with blas.lock:
        blas.users += 1
    try:
        with blas.lock:
            for library in _libraries("blas").lib_controllers:
                path, count = library.filepath, library.num_threads or 1
                # A count above what is owed means that someone lifted an older limit, and ours.
                if count > (blas.owed[path][1] if path in blas.owed else 1):
                    (own if _limit_to_one(library) else blas.owed)[path] = library, count
        yield
    finally:
        with blas.lock:
            blas.users -= 1
            _give_back(own)
            if not blas.users:
                _give_back(blas.owed)


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """BLAS threads pay only on large matrices. Elsewhere they spin and slow the kernel's."""
    return single_threaded_blas() if size <= THREADED_BLAS_SIZE else nullcontext()
