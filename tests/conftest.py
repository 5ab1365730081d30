import os
from pathlib import Path

import joblib
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from orthofeat import _kernels
from orthofeat._core.config import available_instruction_sets

os.environ.setdefault("MPLBACKEND", "Agg")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """The cores that this process may use; xdist's own count ignores a container's quota."""
    return joblib.cpu_count()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol():
    """Undo the thread limits that a Dask cluster, in a test or a fixture, sets in this process.

    They would keep all later tests off the threaded paths.
    """
    names = "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"
    before = {name: os.environ[name] for name in names if name in os.environ}
    try:
        return (yield)
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)


@pytest.fixture(params=available_instruction_sets())
def isa(request):
    """Run a test on every instruction set that this CPU has."""
    before = _kernels.get_isa()
    _kernels.set_isa(request.param)
    yield request.param
    _kernels.set_isa(before)


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real tables, which are not part of the project."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("ORTHOFEAT_DATA", default))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no real tables in {folder}")
    return folder


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def lognormal():
    x = np.random.default_rng(0).lognormal(size=(200_000, 1))
    x.flags.writeable = False
    return x


@pytest.fixture
def coarse_sieves(monkeypatch):
    """Selection takes many passes even on a short column in parts."""
    for name, value in [("_MOST_GATHERED", 10), ("SHORT_COLUMN", 10)]:
        monkeypatch.setattr(f"orthofeat._quantiles.narrowing.{name}", value)
    monkeypatch.setattr("orthofeat._quantiles.sieve.N_BINS", 16)
    monkeypatch.setattr("orthofeat._quantiles.sieve.SAMPLE_SIZE", 4)


@pytest.fixture(params=["ranked", "in passes"])
def either_selection(request, monkeypatch):
    """Run a test as for a column in memory, and as for one that is too long to rank."""
    if request.param == "in passes":
        monkeypatch.setattr("orthofeat._quantiles.queries.can_rank", lambda column: False)
