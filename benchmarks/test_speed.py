"""A test for each contender of each job in `jobs/`. The contenders of a job share a group.

pytest runs one test after another, but the speed of a shared machine drifts from minute to
minute. So a rival's test also times orthofeat before each round, and its ratio comes from those
neighbouring calls.
"""

import sys
from contextlib import nullcontext
from functools import lru_cache
from statistics import median
from time import perf_counter

import baselines
import pytest
import releases
from jobs import HEADLINE, SECTIONS
from jobs.job import OURS, release
from memory import scratch_megabytes

JOBS = {job.title: (section, job) for section, jobs in SECTIONS.items() for job in jobs()}

# Memory that was freed a second ago is slow to touch again on a virtual machine. So a timed call
# follows two untimed ones of its own kind, unless it takes more seconds than this.
LONG_CALL = 2.5
# A long call gets three rounds; or above these seconds one, since it spans the drift by itself.
ONCE_ABOVE = 8.0
MOST_ROUNDS = 1000


def rivals_of(job, config):
    added = [
        release(version, job) for version in config.getoption("release") if version >= job.since
    ]
    return {rival.name: rival for rival in (*added, *job.rivals)}


def pytest_generate_tests(metafunc):
    pairs = [
        (title, contender)
        for title, (_, job) in JOBS.items()
        for contender in (OURS, *rivals_of(job, metafunc.config))
    ]
    cases = [
        pytest.param(
            title,
            contender,
            id=f"{JOBS[title][0]} | {title} | {contender}",
            marks=[pytest.mark.headline] if JOBS[title][0] in HEADLINE else [],
        )
        for title, contender in pairs
    ]
    metafunc.parametrize(("title", "contender"), cases)


@lru_cache(1)  # the tests of a job follow each other
def prepared(title):
    return JOBS[title][1].prepare()


def seconds_of(function):
    start = perf_counter()
    function()
    return perf_counter() - start


def count_rounds(config, seconds, has_target=False):
    """For rounds of this length, within pytest-benchmark's own options."""
    fewest = config.getoption("benchmark_min_rounds") * (2 if has_target else 1)
    if seconds > LONG_CALL:
        return 1 if seconds > ONCE_ABOVE else min(fewest, 3)
    affordable = int(float(config.getoption("benchmark_max_time")) / seconds)
    return max(fewest, min(affordable, MOST_ROUNDS))


def discarding(function):
    """Freeing a result is part of its cost, and must not fall into the next contender's time."""

    def call():
        function()

    return call


def warm_up(function, seconds):
    for _ in range(2 if seconds < LONG_CALL else 0):
        function()


def time_alone(benchmark, config, ours):
    rounds = 1
    if not benchmark.disabled:
        first = seconds_of(ours)
        rounds = count_rounds(config, first)
        warm_up(ours, first)
    benchmark.pedantic(discarding(ours), rounds=rounds)


def time_in_turns(benchmark, config, ours, theirs, has_target):
    """Benchmark `theirs`, and note the median of `ours` between its rounds."""
    if benchmark.disabled:
        benchmark(theirs)
        return
    our_first, their_first, our_times = seconds_of(ours), seconds_of(theirs), []
    rounds = count_rounds(config, max(our_first, their_first), has_target)
    # Ours makes up for the rounds that a slow rival does not get.
    repeats = -(-min(count_rounds(config, our_first), 5) // rounds)

    def take_our_turn():
        warm_up(ours, our_first)
        our_times.extend(seconds_of(ours) for _ in range(repeats))
        warm_up(theirs, their_first)

    benchmark.pedantic(discarding(theirs), setup=take_our_turn, rounds=rounds)
    benchmark.extra_info["our_median"] = median(our_times)


def started(rival, job):
    """A context that gives the rival's function."""
    if rival.version is None:
        return nullcontext(rival.prepare())
    if not (baselines.is_small or releases.is_in_history(rival.version)):
        pytest.skip(f"The git history lacks {rival.name}.")
    return releases.running(rival.version, job.prepare)


def test_speed(benchmark, pytestconfig, title, contender):
    (section, job), ours = JOBS[title], prepared(title)
    benchmark.group, benchmark.name = title, contender
    benchmark.extra_info.update(section=section, point=job.point)
    if contender == OURS:
        time_alone(benchmark, pytestconfig, ours)
        if job.most_mb is not None and sys.platform == "linux":
            benchmark.extra_info.update(scratch_mb=scratch_megabytes(ours), most_mb=job.most_mb)
        return

    rival = rivals_of(job, pytestconfig)[contender]
    benchmark.extra_info.update(faster=rival.faster, within=rival.within)
    with started(rival, job) as theirs:
        time_in_turns(benchmark, pytestconfig, ours, theirs, bool(rival.faster or rival.within))
