"""Python threads over ``nogil`` work."""

# joblib needs this one, and it cannot be imported once the main thread has ended. A thread that
# outlives that may still be the first to use joblib or scikit-learn.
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

# In scratch values made, about 0.4 ns each. Waking a thread costs some 50 microseconds.
PARALLEL_WORK = 400_000
# Long enough to own its huge pages, short enough that Ctrl-C is heard at once.
_CHUNK_WORK = 16_000_000
# Values in the partial sums that `sum_rows` holds at a time.
_HELD_VALUES = 1 << 21


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="orthofeat")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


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
                _pool().submit(contextvars.copy_context().run, assist, own)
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
