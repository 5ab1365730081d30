"""BLAS limits belong to the process or to a thread, and to threadpoolctl's other users too."""

import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from model_data import regression
from threadpoolctl import ThreadpoolController, threadpool_limits

from orthofeat import OrthogonalFeatures, OrthogonalRegressor
from orthofeat._core import thread_limits
from orthofeat._core.thread_limits import single_threaded_blas


def limits():
    return {library.num_threads for library in thread_limits._libraries("blas").lib_controllers}


def limits_within(count):
    with threadpool_limits(count, "blas"):
        return limits()


@pytest.fixture
def other():
    """Calls a function in one other thread, which stays alive as those of a pool do."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *arguments: pool.submit(function, *arguments).result(60)


@pytest.fixture
def two_threads():
    """BLAS at two threads, with no thread as its owner."""
    libraries = ThreadpoolController().select(user_api="blas")
    if {getattr(lib, "threading_layer", None) for lib in libraries.lib_controllers} != {"pthreads"}:
        pytest.skip("needs a BLAS with one pool for the process")

    def in_passing(function):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(function).result()

    limiter = in_passing(lambda: libraries.limit(limits=2))
    assert limits() == {2}
    yield
    in_passing(limiter.restore_original_limits)


def fit(X, y):
    return OrthogonalRegressor(OrthogonalFeatures(4), alpha=1.0).fit(X, y)


@pytest.mark.usefixtures("two_threads")
class TestOnePool:
    def test_any_thread_may_set_a_limit_after_a_fit(self, other):
        fit(*regression())
        assert other(limits_within, 1) == {1}
        other(fit, *regression())
        assert limits_within(1) == {1}
        assert limits() == {2}

    def test_the_last_to_leave_gives_it_back_from_another_thread(self, other):
        later = single_threaded_blas()
        with single_threaded_blas():
            other(later.__enter__)
        assert limits() == {1}
        other(later.__exit__, None, None, None)
        assert limits() == {2}

    def test_it_is_given_back_while_another_thread_holds_a_limit(self, other):
        later = single_threaded_blas()
        with threadpool_limits(3, "blas"):
            with single_threaded_blas():
                other(later.__enter__)
            other(later.__exit__, None, None, None)
            assert limits() == {3}
        assert limits() == {2}

    def test_another_thread_may_set_a_limit_meanwhile(self, other):
        with single_threaded_blas():
            assert other(limits_within, 3) == {3}
            assert limits() == {1}
        assert limits() == {2}

    @pytest.mark.parametrize("count", [1, 3])
    def test_a_limit_that_ended_meanwhile_is_not_brought_back(self, other, count):
        inner = single_threaded_blas()
        with threadpool_limits(count, "blas"):
            other(inner.__enter__)
        other(inner.__exit__, None, None, None)
        assert limits() == {2}

    def test_tasks_on_dask_give_it_back(self):
        dask = pytest.importorskip("dask")
        import dask.array as da

        X, y = regression()
        with dask.config.set(scheduler="threads", num_workers=3):
            lazy = da.from_array(X, (40, -1))
            fit(lazy, y).predict(lazy).compute()
        assert limits() == {2}
        assert limits_within(1) == {1}


class PerThread(threading.local):
    """Like MKL, and OpenBLAS on OpenMP, under threadpoolctl 3.8."""

    filepath, num_threads = "per thread", 4

    def set_num_threads(self, count):
        self.num_threads = count


def test_each_thread_lifts_a_limit_that_is_its_own(other, monkeypatch):
    libraries = SimpleNamespace(lib_controllers=[PerThread()])
    monkeypatch.setattr(thread_limits, "_libraries", lambda user_api: libraries)
    later = single_threaded_blas()
    with single_threaded_blas():
        other(later.__enter__)
        with single_threaded_blas():
            pass
        assert (limits(), other(limits)) == ({1}, {1})
    assert (limits(), other(limits)) == ({4}, {1})
    other(later.__exit__, None, None, None)
    assert (limits(), other(limits)) == ({4}, {4})
