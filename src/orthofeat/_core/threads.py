"""Python threads over ``nogil`` work, under the limits that scikit-learn's own code obeys.

There is no OpenMP here, since it hangs after ``fork`` and clashes on macOS. But
``threadpoolctl`` and joblib express limits through the OpenMP runtime that scikit-learn
loads, so that is where the limit is read.
"""

import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any, TypeVar

import joblib
import numpy as np
from threadpoolctl import ThreadpoolController

from orthofeat._core.arrays import Array

T = TypeVar("T")
R = TypeVar("R")

# In scratch values made, about 0.4 ns each. Waking a thread costs some 50 microseconds.
PARALLEL_WORK = 400_000
# Long enough to own its huge pages, short enough that Ctrl-C is heard at once.
_CHUNK_WORK = 16_000_000
# Up to this many features, each thread has its own Gram matrix; beyond, BLAS shares out one.
THREADED_BLAS_SIZE = 2400
# Values in the partial sums that `sum_rows` holds at a time.
_HELD_VALUES = 1 << 21

_serial = contextvars.ContextVar("orthofeat_serial", default=False)


class _Shared:
    """Process-wide state, which a forked child must not inherit."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="orthofeat")
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None


_shared = _Shared()


def _reset_after_fork() -> None:
    global _shared
    _shared = _Shared()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


@cache
def _libraries(user_api: str) -> Any:
    import sklearn.utils  # noqa: F401  (loads the OpenMP runtime and both BLAS libraries)

    return ThreadpoolController().select(user_api=user_api)


@cache
def _usable_cores(affinity: int) -> int:
    """joblib reads the container's quota from files, so ask once for each affinity."""
    return int(joblib.cpu_count())


def thread_count() -> int:
    """How many threads a kernel called from this thread may use."""
    if _serial.get():
        return 1
    affinity = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0
    limits = [_usable_cores(affinity)]
    limits += [library.num_threads for library in _libraries("openmp").lib_controllers]
    with suppress(ValueError):
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0]))
    return min(limit for limit in limits if limit and limit > 0)


@contextmanager
def serial() -> Iterator[None]:
    """Keep kernels on the calling thread, which is already one of several."""
    token = _serial.set(True)
    try:
        yield
    finally:
        _serial.reset(token)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """BLAS limits are process-wide, so the last user to leave restores them."""
    shared = _shared
    with shared.lock:
        if not shared.blas_users:
            shared.blas_limit = _libraries("blas").limit(limits=1)
        shared.blas_users += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_users -= 1
            if not shared.blas_users:
                shared.blas_limit.restore_original_limits()


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """BLAS threads pay only on large matrices. Elsewhere they spin and slow the kernel's."""
    return single_threaded_blas() if size <= THREADED_BLAS_SIZE else nullcontext()


def parallel_map(function: Callable[[T], R], items: Sequence[T], work: float) -> list[R]:
    """``[function(item) for item in items]``, on several threads if `work` repays them.

    Each thread takes a contiguous share from the front, then helps the others from the
    back. No thread is still running when this returns or raises.
    """
    count = len(items)
    n_threads = min(thread_count(), count) if work >= PARALLEL_WORK else 1
    if n_threads <= 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * count
    shares = [
        deque(range(count * i // n_threads, count * (i + 1) // n_threads)) for i in range(n_threads)
    ]

    def drain(own: int) -> None:
        try:
            with serial():
                for share in shares[own:] + shares[:own]:
                    take = share.popleft if share is shares[own] else share.pop
                    while True:
                        try:
                            index = take()
                        except IndexError:
                            break
                        results[index] = function(items[index])
        except BaseException:
            for share in shares:
                share.clear()
            raise

    # Futures would not do: `submit` can queue a helper and then fail to return its future.
    working = [threading.Lock() for _ in shares]
    errors: list[BaseException] = []

    def assist(own: int) -> None:
        with working[own]:
            try:
                drain(own)
            except BaseException as error:
                errors.append(error)

    def finish() -> None:
        """Wait for the helpers at work. One that starts later finds nothing to do."""
        for share in shares:
            share.clear()
        for lock in working:
            with lock:
                pass

    try:
        # At interpreter exit, or out of threads, the caller does it all.
        with suppress(RuntimeError):
            for own in range(1, n_threads):
                _shared.pool.submit(contextvars.copy_context().run, assist, own)
        drain(0)
        finish()
    except BaseException:  # Ctrl-C while waiting included
        finish()
        raise
    if errors:
        raise errors[0]
    return results


def row_slices(n_rows: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def map_rows(
    function: Callable[[slice], R],
    n_rows: int,
    row_work: int,
    max_rows: int = 1 << 20,
    length: int = 1,
) -> list[R]:
    """Call `function` on slices that cover the rows, and return the results in order.

    The slices are up to `length` times as long as usual.
    """
    work = n_rows * row_work
    if work < PARALLEL_WORK and n_rows <= max_rows:
        return [function(slice(0, n_rows))]
    n_threads = thread_count()
    pieces = max(work // (_CHUNK_WORK * length), -(-n_rows // max_rows), 1)
    pieces += -pieces % n_threads
    step = -(-n_rows // pieces)
    return parallel_map(function, row_slices(n_rows, step + -step % 16), work)


def sum_rows(
    function: Callable[[slice], Array], n_rows: int, step: int, row_work: int, shape: Sequence[int]
) -> Array:
    """Add up `function` of slices of `step` rows, in an order that no thread count changes."""
    total = np.zeros(shape)
    slices = row_slices(n_rows, step)
    if len(slices) == 1:
        return np.add(total, function(slices[0]), out=total)
    batch = max(_HELD_VALUES // (total.size + 1), 2 * thread_count())
    for first in range(0, len(slices), batch):
        for part in parallel_map(function, slices[first : first + batch], n_rows * row_work):
            total += part
    return total


def cached_rows(row_work: int) -> int:
    """A step for `sum_rows` that repays a call from Python, and keeps its inputs in cache."""
    return min(max((1 << 22) // (row_work + 1), 128), 1 << 14)
