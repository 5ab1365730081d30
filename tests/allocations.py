"""The memory that Python and NumPy allocate during a call."""

import tracemalloc


def peak_memory(function, *args, **kwargs):
    """Return the most bytes that a call holds at once, as the lesser of two calls.

    The tracer also sees allocations that a process makes once, such as an import or the growth of
    Python's table of interned strings. In a long test run, that table takes 15 MB.
    """
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            function(*args, **kwargs)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)
