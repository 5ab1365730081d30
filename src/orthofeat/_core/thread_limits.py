"""Thread limits for the kernels and BLAS, from the cores, the environment and threadpoolctl.

The package does not use OpenMP, which hangs after ``fork`` and clashes on macOS. But threadpoolctl
and joblib express limits through OpenMP's runtime, which scikit-learn loads. So this module reads
that runtime's limit if it is loaded. For when it is not, the kernel extension registers with
threadpoolctl as one more OpenMP runtime.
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

# Up to this many features, BLAS keeps to one thread and each of our threads sums its own Gram
# matrix. With more features, the threads of BLAS compute a single matrix together.
THREADED_BLAS_SIZE = 2400
_VARIABLE = "OMP_NUM_THREADS"

# The limit that `at_most_threads` has set in the current context, if any.
_context_limit = contextvars.ContextVar[int | None]("orthofeat_most_threads", default=None)
# `count` is the limit set through threadpoolctl. As in OpenMP, it applies only to the thread that
# set it.
_threadpoolctl_limit = threading.local()


class _Controller(threadpoolctl.LibController):
    """The adapter through which threadpoolctl reads and sets the kernels' thread limit."""

    user_api = "openmp"
    internal_api = "orthofeat"
    filename_prefixes = (os.path.basename(_kernels.__file__).lower(),)
    check_symbols = ("PyInit__kernels",)

    def get_num_threads(self) -> int:
        return getattr(_threadpoolctl_limit, "count", None) or _default_count()

    def set_num_threads(self, num_threads: int) -> None:
        # threadpoolctl lifts a limit by setting the count back to the default.
        _threadpoolctl_limit.count = None if num_threads == _default_count() else num_threads

    def get_version(self) -> str:
        return __version__


threadpoolctl.register(_Controller)


class _BlasState:
    """The process-wide state of `single_threaded_blas`, which a forked child must not inherit."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.users = 0  # the number of `single_threaded_blas` contexts that are open
        # This maps the path of each limited library to its controller and the limit to restore.
        self.saved: dict[str, tuple[Any, int]] = {}


_blas = _BlasState()
# This maps a library's path to whether a limit on it applies only to the thread that set it.
_is_per_thread: dict[str, bool] = {}


def _reset_after_fork() -> None:
    global _blas
    _blas = _BlasState()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _libraries(user_api: str) -> Any:
    """Return a threadpoolctl controller for the loaded "blas" or "openmp" libraries."""
    return _list_libraries(user_api, "sklearn" in sys.modules, "scipy.linalg" in sys.modules)


@cache
def _list_libraries(user_api: str, *imported: bool) -> Any:
    """List the loaded libraries of `user_api`, which takes a millisecond and is therefore cached.

    `imported` is only a cache key. It changes when an import may have loaded more libraries.
    """
    return threadpoolctl.ThreadpoolController().select(user_api=user_api)


@cache
def _usable_cores(affinity: int) -> int:
    """Return the number of cores that the process may use, according to joblib.

    joblib reads the container's quota from files, so the result is cached. `affinity`, the size of
    the CPU affinity mask, is only a cache key.
    """
    import joblib

    return int(joblib.cpu_count())


def _has_settings_of_cluster() -> bool:
    """Return whether this process has started Dask workers, and holds the variables meant for them.

    Dask passes its limits to workers through their parent's environment, and leaves them there.
    """
    if "distributed.nanny" not in sys.modules or sys.modules["multiprocessing"].parent_process():
        return False
    settings = sys.modules["dask.config"].get("distributed.nanny.pre-spawn-environ", {})
    others = [(name, value) for name, value in settings.items() if name != _VARIABLE]
    return bool(others) and all(os.environ.get(name) == str(value) for name, value in others)


# The user's own setting, which Dask overwrites.
_SETTING_AT_IMPORT = "" if _has_settings_of_cluster() else os.environ.get(_VARIABLE, "")


def _from_environment() -> int | None:
    """Return the user's limit in ``OMP_NUM_THREADS``, or None if it is unset, zero or invalid."""
    setting = os.environ.get(_VARIABLE, "")
    if setting == "1" and _has_settings_of_cluster():
        setting = _SETTING_AT_IMPORT
    first = setting.split(",")[0].strip()
    return int(first) or None if first.isdecimal() else None


def _default_count() -> int:
    return _from_environment() or os.cpu_count() or 1


def thread_count() -> int:
    """Return how many threads a kernel called from this thread may use."""
    context_limit = _context_limit.get()
    if context_limit == 1:
        return 1
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    limits = [
        context_limit,
        _usable_cores(affinity),
        _from_environment(),
        getattr(_threadpoolctl_limit, "count", None),
    ]
    # An OpenMP runtime that is loaded after a cluster's start keeps to the workers' limit.
    if "sklearn" in sys.modules and not _has_settings_of_cluster():
        limits += [library.num_threads for library in _libraries("openmp").lib_controllers]
    return min(limit for limit in limits if limit and limit > 0)


@contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Limit the kernels to `count` threads within the context. A lower outer limit still holds."""
    token = _context_limit.set(min(count, _context_limit.get() or count))
    try:
        yield
    finally:
        _context_limit.reset(token)


def serial() -> AbstractContextManager[None]:
    """Return a context that keeps kernels on the calling thread, as when it is one of several."""
    return at_most_threads(1)


def _set_limit(library: Any, count: int) -> None:
    """Set a library's thread limit, bypassing threadpoolctl's record of which thread owns it.

    threadpoolctl 3.8 makes the first thread that sets a limit on OpenBLAS its owner, and ignores
    all other threads. Our limit is lifted by whichever thread finishes last, and must not stop the
    user's threads from setting their own.
    """
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _limit_in_new_thread(library: Any) -> int | None:
    """Return the library's limit as a new thread sees it, or None if no thread can be started."""
    seen: list[int] = []
    thread = threading.Thread(target=lambda: seen.append(library.num_threads))
    with suppress(RuntimeError):
        thread.start()
        thread.join()
    return seen[0] if seen else None


def _limit_to_one(library: Any) -> bool:
    """Limit a library to one thread, and return whether that affects only the calling thread.

    The answer depends on the library, its threading layer and threadpoolctl's version, so it is
    found by experiment on the first call for each library.
    """
    is_new = library.filepath not in _is_per_thread
    before = _limit_in_new_thread(library) if is_new else None
    _set_limit(library, 1)
    if is_new:
        is_unchanged = before is not None and _limit_in_new_thread(library) == before
        _is_per_thread[library.filepath] = is_unchanged
    return _is_per_thread[library.filepath]


def _restore_limits(saved: dict[str, tuple[Any, int]]) -> None:
    """Restore the saved thread limit of each library, and empty the dict."""
    for library, count in saved.values():
        if library.num_threads == 1:  # any other limit was set after ours, and must stay
            _set_limit(library, count)
    saved.clear()


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Limit BLAS to one thread within the context.

    A process-wide limit is lifted when the last thread leaves such a context. A per-thread limit is
    lifted by the thread that set it.
    """
    blas = _blas
    per_thread: dict[str, tuple[Any, int]] = {}
    with blas.lock:
        blas.users += 1
    try:
        with blas.lock:
            for library in _libraries("blas").lib_controllers:
                path, count = library.filepath, library.num_threads or 1
                # A count above the saved limit means that other code has lifted an older limit, and
                # ours with it. The library must then be limited again.
                if count > (blas.saved[path][1] if path in blas.saved else 1):
                    (per_thread if _limit_to_one(library) else blas.saved)[path] = library, count
        yield
    finally:
        with blas.lock:
            blas.users -= 1
            _restore_limits(per_thread)
            if not blas.users:
                _restore_limits(blas.saved)


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """Return a context that limits BLAS to one thread, unless `size` is above the threshold.

    BLAS threads pay off only for more than `THREADED_BLAS_SIZE` features. On smaller matrices they
    spin, and slow the kernel's threads.
    """
    return single_threaded_blas() if size <= THREADED_BLAS_SIZE else nullcontext()
