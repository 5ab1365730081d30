import builtins
import io
import os
import signal
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from orthofeat._core import thread_limits, threads
from orthofeat._core.thread_limits import serial, single_threaded_blas, thread_count
from orthofeat._core.threads import PARALLEL_WORK, map_rows, parallel_map

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")


@pytest.fixture
def eight_threads(monkeypatch):
    """No limit but eight OpenMP threads, on a machine that claims many cores."""
    if not thread_limits._libraries("openmp").lib_controllers:
        pytest.skip("scikit-learn was built without OpenMP")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(thread_limits, "_usable_cores", lambda affinity: 64)
    with threadpool_limits(8, "openmp"):
        yield


@pytest.fixture
def two_threads(eight_threads):
    with threadpool_limits(2, "openmp"):
        yield


@pytest.fixture
def real_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    thread_limits._usable_cores.cache_clear()
    with threadpool_limits(os.cpu_count(), "openmp"):
        if thread_count() < 2:
            pytest.skip("needs two cores")
        yield
    thread_limits._usable_cores.cache_clear()


def on_main_thread():
    return threading.current_thread() is threading.main_thread()


def on_both_threads(function):
    """Run `function` once on the caller's thread and once on a helper, at the same time."""
    together = threading.Barrier(2, timeout=30)
    return parallel_map(lambda _: (together.wait(), function())[1], range(2), PARALLEL_WORK)


@pytest.mark.parametrize(
    ("value", "count"), [("1", 1), ("3", 3), ("2,1", 2), ("99", 8), ("0", 8), ("", 8), ("x", 8)]
)
def test_omp_num_threads_caps_the_count(eight_threads, monkeypatch, value, count):
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count() == count


def test_threadpool_limits_cap_the_count(eight_threads):
    with threadpool_limits(1):
        assert thread_count() == 1
        assert all(parallel_map(lambda _: on_main_thread(), range(99), PARALLEL_WORK))
    with threadpool_limits(1, "blas"):
        assert thread_count() == 8
    with serial():
        assert thread_count() == 1
    assert thread_count() == 8


@on_linux
def test_affinity_caps_the_count(real_cores):
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(before)})
    try:
        assert thread_count() == 1
    finally:
        os.sched_setaffinity(0, before)
    assert thread_count() > 1


@on_linux
@pytest.mark.parametrize(
    "files",
    [
        {"cpu.max": "50000 100000"},
        {"cpu/cpu.cfs_quota_us": "100000", "cpu/cpu.cfs_period_us": "100000"},
    ],
)
def test_a_container_quota_caps_the_count(real_cores, monkeypatch, files):
    folder, real_exists, real_open = "/sys/fs/cgroup/", os.path.exists, open
    files = {folder + name: text for name, text in files.items()}

    def exists(path):
        return path in files if str(path).startswith(folder) else real_exists(path)

    def fake_open(path, *args, **kwargs):
        return io.StringIO(files[path]) if path in files else real_open(path, *args, **kwargs)

    monkeypatch.setattr(os.path, "exists", exists)
    monkeypatch.setattr(builtins, "open", fake_open)
    thread_limits._usable_cores.cache_clear()
    assert thread_count() == 1


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 9, 500])
def test_each_item_runs_once_and_results_keep_their_order(eight_threads, count):
    seen = []
    results = parallel_map(lambda i: seen.append(i) or -i, range(count), PARALLEL_WORK)
    assert results == [-i for i in range(count)]
    assert sorted(seen) == list(range(count))


def test_small_work_stays_on_the_calling_thread(eight_threads):
    assert all(parallel_map(lambda _: on_main_thread(), range(99), PARALLEL_WORK - 1))


def test_work_on_several_threads_starts_no_more(two_threads):
    assert on_both_threads(thread_count) == [1, 1]
    assert thread_count() == 2


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 1 keeps errstate for each thread")
def test_helpers_inherit_errstate(two_threads):
    with np.errstate(over="raise"):
        assert on_both_threads(lambda: np.geterr()["over"]) == ["raise", "raise"]


@pytest.mark.parametrize("error", [ValueError, MemoryError, KeyboardInterrupt])
@pytest.mark.parametrize("caller_fails", [True, False])
def test_an_error_stops_the_work_and_leaves_nothing_running(two_threads, error, caller_fails):
    together, started, ended = threading.Barrier(2, timeout=30), [], []

    def work(index):
        started.append(index)
        if index in (0, 500):
            together.wait()
        if on_main_thread() == caller_fails:
            raise error("stop")
        time.sleep(0.02)
        ended.append(index)

    with pytest.raises(error, match="stop"):
        parallel_map(work, range(1000), PARALLEL_WORK)
    assert len(started) == len(ended) + 1 < 500
    assert on_both_threads(lambda: 1) == [1, 1]


@on_linux
def test_ctrl_c_while_waiting_for_a_helper(two_threads):
    ended = []

    def work():
        if not on_main_thread():
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
            ended.append(True)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            on_both_threads(work)
    finally:
        signal.signal(signal.SIGINT, before)
    assert ended


def test_the_caller_works_alone_if_no_thread_can_start(two_threads, monkeypatch):
    def refuse(*args):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads._pool(), "submit", refuse)
    assert parallel_map(abs, range(9), PARALLEL_WORK) == list(range(9))


def test_a_helper_queued_by_a_failed_submit_is_awaited(two_threads, monkeypatch):
    submit = threads._pool().submit

    def queue_then_fail(*args):
        submit(*args)
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads._pool(), "submit", queue_then_fail)
    assert on_both_threads(lambda: time.sleep(0 if on_main_thread() else 0.05) or 1) == [1, 1]


@given(st.integers(0, 10**6), st.integers(0, 5000), st.integers(100, 10**6))
def test_map_rows_covers_each_row_once(eight_threads, n_rows, row_work, max_rows):
    slices = map_rows(lambda rows: rows, n_rows, row_work, max_rows)
    assert [rows.start for rows in slices] + [n_rows] == [0] + [rows.stop for rows in slices]
    assert max(rows.stop - rows.start for rows in slices) < max_rows + 16


def test_the_last_user_restores_the_blas_limit():
    def limits():
        ours = {library.filepath for library in thread_limits._libraries("blas").lib_controllers}
        return {info["num_threads"] for info in threadpool_info() if info["filepath"] in ours}

    with threadpool_limits(2, "blas"):
        before = limits()
        first, second = single_threaded_blas(), single_threaded_blas()
        first.__enter__()
        with second:
            first.__exit__(None, None, None)
            assert limits() <= {1}
        assert limits() == before
