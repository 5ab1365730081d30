"""What has crashed other compiled packages, tried on every function and transformer."""

import copy
import multiprocessing
import pickle
import re
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import pytest
from kernels.harness import laid_out, unaligned
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from threadpoolctl import threadpool_limits

import orthofeat
from orthofeat import (
    Hyperbolic,
    LegendreScalarPolynomialFeatures,
    OrthogonalFeatures,
    PolynomialFeatures,
    QuantileTransformer,
    Tensor,
    TotalDegree,
    _kernels,
)
from orthofeat._core import thread_limits, threads
from orthofeat._core.limits import MAX_DEGREE

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")


def table(n_rows):
    X = np.random.default_rng(n_rows).random((n_rows, 4))
    X[:, 3] = np.floor(3 * X[:, 3])
    return X


def every_option():
    return OrthogonalFeatures(
        5,
        family={0: "hermite_e", 1: "empirical"},
        mapping={2: stats.norm()},
        divisor={0: "linear"},
        categorical_features=[3],
        include_bias=True,
        include_linear=True,
        interactions=[Hyperbolic(8, max_columns=3)],
    )


TRAIN = table(200)
TRAIN.flags.writeable = False
ESTIMATORS = {
    "legendre": lambda: LegendreScalarPolynomialFeatures(7),
    "polynomial": lambda: PolynomialFeatures(3),
    "quantile": lambda: QuantileTransformer(n_quantiles=50, subsample=None),
    "normal": lambda: QuantileTransformer(
        n_quantiles=50, subsample=None, output_distribution="normal"
    ),
    "features": lambda: OrthogonalFeatures(7, order="F"),
    "every option": every_option,
}
JOBS = {
    "legvander": lambda X: orthofeat.legvander(X, 9),
    "polyvander": lambda X: orthofeat.polyvander(X[:, 0], 9),
    "chebvander2d": lambda X: orthofeat.chebvander2d(X[:, 0], X[:, 1], [3, 4]),
    "lagvander3d": lambda X: orthofeat.lagvander3d(*X.T[:3], [2, 1, 3]),
    "orthovander": lambda X: orthofeat.orthovander(X, 9, orthofeat.Jacobi(1, 2), normalize=True),
    "interp_cdf": lambda X: orthofeat.interp_cdf(X, np.sort(TRAIN, axis=0)),
    "quantile_transform": lambda X: orthofeat.quantile_transform(X, n_quantiles=9, subsample=None),
    "inverse": lambda X: ESTIMATORS["normal"]().fit(TRAIN).inverse_transform(X),
    "operator": lambda X: OrthogonalFeatures(3).fit(TRAIN).operator(X) @ np.arange(11.0),
    **{name: lambda X, make=make: make().fit_transform(X) for name, make in ESTIMATORS.items()},
}
VIEWS = {
    "read-only": lambda X: laid_out(X, "C"),
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "unaligned": lambda X: laid_out(X, "unaligned C"),
    "unaligned columns": lambda X: laid_out(X, "unaligned F"),
    "negative strides": lambda X: laid_out(X, "reversed"),
    "gaps between values": lambda X: laid_out(X, "spaced"),
    "one row repeated": lambda X: np.broadcast_to(X[:1], X.shape),
    "one column repeated": lambda X: np.broadcast_to(X[:, 3:], X.shape),
}


@pytest.fixture(params=ESTIMATORS)
def fitted(request):
    return ESTIMATORS[request.param]().fit(TRAIN)


def in_forked_child(function):
    """Return ``function()`` from a forked process, which must neither hang nor die."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(function()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that forking with threads may deadlock
        child.start()
    sender.close()
    try:
        assert receiver.poll(60), "the child hung"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("view", VIEWS)
def test_awkward_buffers_give_the_same_result(job, view):
    X = VIEWS[view](table(75))
    assert_array_equal(JOBS[job](X), JOBS[job](np.array(X, np.float64, order="C")))


@pytest.mark.parametrize("job", JOBS)
def test_unaligned_float32(job):
    X = table(75).astype(np.float32)
    assert_array_equal(JOBS[job](laid_out(X, "unaligned F")), JOBS[job](X))


@pytest.mark.parametrize("view", ["read-only", "big-endian", "unaligned", "negative strides"])
def test_awkward_buffers_beside_the_table(view):
    view = VIEWS[view]
    knots, weights = np.sort(TRAIN, axis=0), np.arange(200.0).reshape(-1, 1) % 3
    assert_array_equal(orthofeat.interp_cdf(TRAIN, view(knots)), orthofeat.interp_cdf(TRAIN, knots))
    features = OrthogonalFeatures(3)
    expected = features.fit_transform(TRAIN, sample_weight=weights[:, 0])
    assert_array_equal(features.fit_transform(TRAIN, sample_weight=view(weights)[:, 0]), expected)
    operator = features.operator(TRAIN)
    coef = weights[: operator.shape[1]]
    assert_array_equal(operator @ view(coef), operator @ coef)
    assert_array_equal(operator.T @ view(weights), operator.T @ weights)


@pytest.mark.parametrize("name", ["polynomial", "quantile"])
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_array])
def test_read_only_unaligned_sparse_input(name, form):
    X = form(TRAIN * (TRAIN > 0.5))
    expected = JOBS[name](X).toarray()
    X.data = unaligned(X.data)
    for part in (X.data, X.indices, X.indptr):
        part.flags.writeable = False
    assert_array_equal(JOBS[name](X).toarray(), expected)


def test_estimator_and_table_in_read_only_memmaps(fitted, tmp_path):
    joblib.dump((fitted, TRAIN), tmp_path / "both")
    loaded, X = joblib.load(tmp_path / "both", mmap_mode="r")
    assert not X.flags.writeable
    assert_array_equal(loaded.transform(X), fitted.transform(TRAIN))
    assert_array_equal(loaded.fit_transform(X), fitted.transform(TRAIN))


@pytest.mark.parametrize("job", JOBS)
def test_results_do_not_depend_on_the_thread_count(isa, job, monkeypatch):
    X = table(40_003)
    with threadpool_limits(1, "openmp"):
        expected = JOBS[job](X)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(thread_limits, "_usable_cores", lambda affinity: 7)
    with threadpool_limits(7, "openmp"):
        assert np.array_equal(JOBS[job](X), expected)


def test_many_threads_share_one_estimator(fitted):
    X = table(30_000)
    expected = copy.deepcopy(fitted).transform(X)  # so that `fitted` has cached nothing

    def agrees(i):
        rows = slice(i, None if i % 4 == 0 else 3 * i)
        return np.array_equal(fitted.transform(X[rows]), expected[rows])

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16) as pool:
            assert all(pool.map(agrees, range(1, 49)))
    finally:
        sys.setswitchinterval(before)


@on_linux
@pytest.mark.own_process
def test_fork_after_threads_ran():
    X = table(100_000)
    expected = OrthogonalFeatures().fit_transform(X)

    def child():
        same = np.array_equal(OrthogonalFeatures().fit_transform(X), expected)
        return same, threads._pool().submit(abs, -1).result(30)

    with thread_limits._blas.lock:  # as if another thread held it
        assert in_forked_child(child) == (True, 1)


@pytest.mark.own_process
def test_subnormals_survive_the_import_and_work_at_exit_is_done():
    code = """
import atexit, sys
import numpy as np
import orthofeat

x = np.full(300_000, sys.float_info.min) / 4
assert x[0] > 0 and sys.float_info.min / 4 > 0
assert (orthofeat.legvander(x, 9)[:, 1] * 4 == sys.float_info.min).all()
atexit.register(lambda: print(orthofeat.legvander(x + 1, 9).sum()))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3000000.0\n"


@pytest.mark.parametrize("job", JOBS)
def test_a_cpu_without_vectors_gives_the_same_result(job):
    before, expected = _kernels.get_isa(), JOBS[job](TRAIN)
    _kernels.set_isa("scalar")
    try:
        assert_allclose(JOBS[job](TRAIN), expected, rtol=1e-12, atol=1e-12)
    finally:
        _kernels.set_isa(before)


def damaged(value):
    """Things that could take the place of a fitted value."""
    yield from (None, "text", -1, 0, 7, np.nan)
    if isinstance(value, np.ndarray):
        yield from (value[:0], value[:1], value[:-1], value[::-1], value.T, value[..., None])
        yield from (np.concatenate([value, value]), value[..., :-1], value.tolist(), -value)
        yield from (value.astype(dtype) for dtype in ("i1", "i8", "f4", ">f8", "O"))
        yield unaligned(value.astype(np.float64))
        is_float = value.dtype.kind == "f"
        for bad in (np.nan, np.inf, 1e308, -1e308) if is_float else (-2, -1, 0, 3, 4, 99):
            for position in (0, value.size // 2, -1):
                changed = value.copy()
                changed.flat[position] = bad
                yield changed


def survives(function):
    """An error or wrong numbers will do. The sanitizers see any access out of bounds."""
    with warnings.catch_warnings(), suppress(Exception):
        warnings.simplefilter("ignore")
        function()


@pytest.mark.parametrize("name", ["legendre", "polynomial", "quantile", "normal", "features"])
def test_damaged_attributes_never_crash(name):
    intact = ESTIMATORS[name]().fit(TRAIN)
    expected = intact.transform(TRAIN)
    inputs = TRAIN[:37], TRAIN[:37, :2], sparse.csr_array(TRAIN[:9])
    for attribute, value in vars(intact).items():
        for bad in damaged(value):
            estimator = copy.copy(intact)
            setattr(estimator, attribute, bad)
            for X in inputs:
                survives(lambda e=estimator, X=X: e.transform(X))
                survives(lambda e=estimator, X=X: e.inverse_transform(X))
    assert_array_equal(intact.transform(TRAIN), expected)


@pytest.mark.parametrize(
    ("index", "value", "message"), [(9, np.nan, "finite"), (9, 5, "sorted"), (-1, np.inf, "finite")]
)
def test_knots_damaged_in_place_after_use_are_refused(index, value, message):
    transformer = ESTIMATORS["quantile"]().fit(TRAIN)
    transformer.transform(TRAIN)
    transformer.quantiles_[index, 1] = value
    with pytest.raises(ValueError, match=message):
        transformer.transform(TRAIN)


@pytest.mark.parametrize("part", ["terms", 0, 1, 2, 3])
def test_damaged_pickled_state_never_crashes(part):
    intact = every_option().fit(TRAIN)
    pickled = pickle.dumps(intact.__getstate__())

    def fields(state):
        return state["_plan"]["terms"] if part == "terms" else state["_plan"]["columns"][part]

    def load_and_use(state):
        features = OrthogonalFeatures.__new__(OrthogonalFeatures)
        features.__setstate__(state)
        operator = features.operator(TRAIN[:37])
        return features.transform(TRAIN[:37]), operator.T @ (operator @ np.ones(operator.shape[1]))

    for field, value in fields(pickle.loads(pickled)).items():
        for bad in damaged(value):
            state = pickle.loads(pickled)
            fields(state)[field] = bad
            survives(lambda state=state: load_and_use(state))
    assert_array_equal(load_and_use(pickle.loads(pickled))[0], intact.transform(TRAIN[:37]))


def under_a_memory_cap(function):
    """Return the error that `function` raises with 500 MB to spare."""

    def child():
        import resource

        used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 500 * 10**6,) * 2)
        try:
            with threadpool_limits(2, "openmp"):  # each thread reserves address space
                function()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    return in_forked_child(child)


WIDE = np.random.default_rng(0).random((20, 100))
LONG = np.random.default_rng(0).random((20_000, 2))
REFUSALS = {
    "ValueError: deg=1000001 ": lambda: orthofeat.legvander(0.5, MAX_DEGREE + 1),
    "ValueError: deg=4294967296 ": lambda: orthofeat.orthovander(0.5, 2**32, "hermite"),
    "MemoryError: .* 40001 x 20000 x 2": lambda: orthofeat.legvander(LONG, 40_000),
    "MemoryError: .* 1000003000003000001 x": lambda: orthofeat.polyvander3d(0, 0, 0, [10**6] * 3),
    "ValueError: degree=1000000000 ": lambda: LegendreScalarPolynomialFeatures(10**9).fit(WIDE),
    "MemoryError: .* 20000 x 80000 at": lambda: LegendreScalarPolynomialFeatures(40_000).transform(
        LONG
    ),
    "ValueError: .* too large": lambda: PolynomialFeatures(40).fit(WIDE),
    "ValueError: degree=1000000000 .*": lambda: PolynomialFeatures(10**9).fit(LONG),
    "MemoryError: .* 20 x 96560646": lambda: PolynomialFeatures(5).fit_transform(WIDE),
    "MemoryError: .* degree 5": lambda: PolynomialFeatures(5).fit_transform(sparse.csr_array(WIDE)),
    "MemoryError: .* powers_": lambda: PolynomialFeatures(5).fit(WIDE).powers_,
    "MemoryError: .* 1000000000 x 2": lambda: orthofeat.interp_cdf(
        np.broadcast_to(0.5, (10**9, 2)), [0, 1]
    ),
    "ValueError: .*=1000000000 ": lambda: OrthogonalFeatures(10**9).fit(WIDE),
    "ValueError: .* 100000000 features": lambda: OrthogonalFeatures(10**6).fit(WIDE),
    "MemoryError: .* 20000 x 80000 at degree": lambda: OrthogonalFeatures(40_000).fit_transform(
        LONG
    ),
    "ValueError: TotalDegree": lambda: OrthogonalFeatures(
        interactions=[TotalDegree(40, max_columns=20)]
    ).fit(WIDE),
    "ValueError: Hyperbolic": lambda: OrthogonalFeatures(
        interactions=[Hyperbolic(10**6, max_columns=10)]
    ).fit(WIDE),
    "ValueError: Tensor.* 1000000000000 ": lambda: OrthogonalFeatures(
        interactions=[Tensor([0, 1, 2], 10**4)]
    ).fit(WIDE),
    "MemoryError: .* 80000 x 80000": lambda: (
        OrthogonalFeatures(40_000).fit(LONG).operator(LONG).gram()
    ),
    "MemoryError: .* 20000 x 20000": lambda: (
        OrthogonalFeatures().fit(LONG).operator(LONG).row_gram()
    ),
}


@on_linux
@pytest.mark.own_process
@pytest.mark.parametrize("message", REFUSALS)
def test_what_is_too_large_is_refused_before_it_is_made(message):
    outcome = under_a_memory_cap(REFUSALS[message])
    assert re.match(message, str(outcome)), outcome


@on_linux
@pytest.mark.own_process
def test_high_degrees_fit_under_the_same_cap():
    def work():
        assert (orthofeat.legvander([1.0], MAX_DEGREE) == 1).all()
        assert (OrthogonalFeatures(40_000).fit(LONG).transform(np.ones((100, 2))) == 1).all()

    assert under_a_memory_cap(work) is None
