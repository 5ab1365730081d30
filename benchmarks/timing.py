"""Medians of contenders that take turns, so that a slow spell of the machine falls on all."""

import ctypes
import re
import time
from pathlib import Path
from statistics import median

ROUNDS = 7
# A slow contender sits out some rounds, to take about this long in all. It runs at least thrice,
SECONDS = 4.0
# unless one call takes longer than this, and so spans the machine's slow spells by itself.
ONCE_ABOVE = 8.0
# A quick one is called again and again for this long in each turn.
TURN_SECONDS = 0.05
# Memory that was freed a second ago is slow to touch again on a virtual machine. So a turn
# starts with calls that do not count, unless calls are too long for that to matter.
WARM_UP_CALLS, WARM_UP_BELOW = 2, 0.7


def timer(function):
    """A contender: a function that does the work once, and returns the seconds that it took."""

    def timed():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return timed


def _turn(contender, typical):
    for _ in range(WARM_UP_CALLS if typical < WARM_UP_BELOW else 0):
        contender()
    times = [contender()]
    while sum(times) < TURN_SECONDS:
        times.append(contender())
    return times


def medians(contenders, rounds=ROUNDS):
    first = [contender() for contender in contenders]
    first = [min(t, c()) if t < SECONDS / 2 else t for t, c in zip(first, contenders, strict=True)]
    turns = [min(max(int(SECONDS / seconds), 3), rounds) for seconds in first]
    times = [[seconds] if seconds > ONCE_ABOVE else [] for seconds in first]
    for number in range(rounds):
        for k, contender in enumerate(contenders):
            is_due = number * turns[k] % rounds < turns[k]  # spread evenly over the rounds
            if is_due and first[k] <= ONCE_ABOVE:
                times[k] += _turn(contender, first[k])
    return [median(seconds) for seconds in times]


def extra_memory(function):
    """How many bytes a call adds to the peak resident memory, beyond any array it returns."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    result = function()
    return max(resident("VmHWM") - before - getattr(result, "nbytes", 0), 0)
