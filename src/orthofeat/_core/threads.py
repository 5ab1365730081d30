"""Parallel loops on Python threads, for work that releases the GIL."""

# joblib needs this module, which cannot be imported once the main thread has ended. A thread that
# outlives the main thread may still be the first to use joblib or scikit-learn.
import concurrent.futures.process  # noqa: F401
import contextvars
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import numpy as np

from orthofeat._core.arrays import Array
from orthofeat._core.thread_limits import serial, thread_count

T = TypeVar("T")
R = TypeVar("R")

# The least work for which threads are used, since waking one and waiting for it takes over 0.1 ms.
# The unit of work is one scratch value computed by the kernel, which takes about 0.4 ns.
PARALLEL_WORK = 1_000_000
# The work in one slice of `map_rows`. A slice is long enough to have its huge pages to itself, and
# short enough that Ctrl-C takes effect at once.
_CHUNK_WORK = 16_000_000
# The number of values that `sum_rows` holds in partial sums at a time. More values take more
# memory, but the threads wait for each other less often.
_HELD_VALUES = 1 << 21


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="orthofeat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def parallel_map(function: Callable[[T], R], items: Sequence[T], work: float) -> list[R]:
    """Return ``[function(item) for item in items]``, on several threads if `work` is large.

    `work` is the total cost, in the units of `PARALLEL_WORK`. Each thread has a queue of
    consecutive items, which it takes from the front. It then takes items from the back of the other
    queues. No thread is still running when this returns or raises.
    """
    count = len(items)
    n_threads = min(thread_count(), count) if work >= PARALLEL_WORK else 1
    if n_threads <= 1:
        return [function(item) for item in items]

    results: list[Any] = [None] * count
    queues = [
        deque(range(count * i // n_threads, count * (i + 1) // n_threads)) for i in range(n_threads)
    ]

    def drain(own: int) -> None:
        """Process the items of queue `own`, then those left in the other queues."""
        try:
            with serial():
                for queue in queues[own:] + queues[:own]:
                    take = queue.popleft if queue is queues[own] else queue.pop
                    while True:
                        try:
                            index = take()
                        except IndexError:
                            break
                        results[index] = function(items[index])
        except BaseException:
            for queue in queues:
                queue.clear()
            raise

    # Helper threads are awaited through locks rather than futures, because `submit` can queue a
    # helper and then fail to return its future. In Python 3.14, Ctrl-C can strike after `with` has
    # taken a lock and leave it held. So `finish` may take a lock twice, and helpers never wait.
    working = [threading.RLock() for _ in queues]
    errors: list[BaseException] = []

    def assist(own: int) -> None:
        if not working[own].acquire(blocking=False):
            return  # Only `finish` competes for the lock, and it has emptied the queues.
        try:
            drain(own)
        except BaseException as error:
            errors.append(error)
        finally:
            working[own].release()

    def finish() -> None:
        """Empty the queues and wait for running helpers. A helper that starts later has no work."""
        for queue in queues:
            queue.clear()
        for lock in working:
            with lock:
                pass

    try:
        # At interpreter exit, or if no thread can be started, the calling thread does all the work.
        with suppress(RuntimeError):
            for own in range(1, n_threads):
                _pool().submit(contextvars.copy_context().run, assist, own)
        drain(0)
        finish()
    except BaseException:  # this includes Ctrl-C during the wait
        finish()
        raise
    if errors:
        raise errors[0]
    return results


def row_slices(n_rows: int, step: int) -> list[slice]:
    """Return consecutive slices of `step` rows that cover `n_rows`. The last may be shorter."""
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def map_rows(
    function: Callable[[slice], R],
    n_rows: int,
    row_work: int,
    max_rows: int = 1 << 20,
    length: int = 1,
) -> list[R]:
    """Call `function` in parallel on slices that cover the rows, and return the results in order.

    `row_work` is the cost of one row. A slice holds up to about `length` times `_CHUNK_WORK` of
    work, and up to about `max_rows` rows.
    """
    work = n_rows * row_work
    if work < PARALLEL_WORK and n_rows <= max_rows:
        return [function(slice(0, n_rows))]
    n_threads = thread_count()
    n_slices = max(work // (_CHUNK_WORK * length), -(-n_rows // max_rows), 1)
    n_slices += -n_slices % n_threads
    step = -(-n_rows // n_slices)
    return parallel_map(function, row_slices(n_rows, step + -step % 16), work)


def sum_rows(
    function: Callable[[slice], Array], n_rows: int, step: int, row_work: int, shape: Sequence[int]
) -> Array:
    """Return the sum of `function` over slices of `step` rows, as an array of `shape`.

    The slices run in parallel, but the order of addition does not depend on the thread count.
    """
    total = np.zeros(shape)
    slices = row_slices(n_rows, step)
    if len(slices) == 1:
        return np.add(total, function(slices[0]), out=total)
    batch = max(_HELD_VALUES // (total.size + 1), 2 * thread_count())
    for first in range(0, len(slices), batch):
        for partial_sum in parallel_map(function, slices[first : first + batch], n_rows * row_work):
            total += partial_sum
    return total


def cached_rows(row_work: int) -> int:
    """Return a `step` for `sum_rows` that repays a call from Python, yet keeps inputs in cache."""
    return min(max((1 << 22) // (row_work + 1), 128), 1 << 14)
