"""The options of `make bench`, and its summary of ratios and targets."""

from importlib import metadata

import baselines
import pytest
import releases
from results import collect, summary_lines

from orthofeat import _kernels
from orthofeat._core.thread_limits import thread_count

LIBRARIES = ["numpy", "scipy", "scikit-learn", "pandas", "polars"]
_RAN = pytest.StashKey[list]()


def pytest_addoption(parser):
    parser.addoption(
        "--all", action="store_true", help="run all jobs, and not only the headline jobs"
    )
    parser.addoption(
        "--release",
        action="append",
        default=[],
        choices=list(releases.COMMITS),
        help="add this earlier release as a rival to every job that it can run",
    )
    parser.addoption(
        "--small",
        action="store_true",
        help=f"cut all data to {baselines.SMALL_ROWS} rows, to check that the jobs run; "
        "the present code stands in for earlier releases",
    )


def pytest_configure(config):
    baselines.is_small = config.getoption("small")
    config.stash[_RAN] = []


def pytest_collection_modifyitems(config, items):
    """Keep only the headline jobs, unless an option or a file's name asks for others."""
    names_files = any(argument.partition("::")[0].endswith(".py") for argument in config.args)
    has_own_marks = config.getoption("markexpr") != "not huge"
    if not (config.getoption("all") or config.getoption("keyword") or has_own_marks or names_files):
        config.hook.pytest_deselected(
            items=[i for i in items if not i.get_closest_marker("headline")]
        )
        items[:] = [item for item in items if item.get_closest_marker("headline")]


def pytest_benchmark_update_machine_info(config, machine_info):
    machine_info["orthofeat"] = {
        "instruction_set": _kernels.get_isa(),
        "cores": baselines.CORES,
        "is_small": baselines.is_small,
        "libraries": {name: metadata.version(name) for name in LIBRARIES},
    }


@pytest.fixture(scope="session")
def first_thread_count():
    return thread_count()


@pytest.fixture(autouse=True)
def _keep_all_threads(first_thread_count):
    """Stop the run if a job or a fixture has left a thread limit behind, which spoils all times."""
    if thread_count() != first_thread_count:
        pytest.exit(f"The kernels had {first_thread_count} threads, and now have {thread_count()}.")


@pytest.fixture(autouse=True)
def _keep_for_summary(benchmark, pytestconfig):
    yield
    if benchmark.stats and not benchmark.has_error:
        pytestconfig.stash[_RAN].append(benchmark.stats.as_dict(include_data=False))


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if ran := config.stash[_RAN]:
        terminalreporter.section("medians, ratios and targets")
        if baselines.is_small:
            terminalreporter.line("With --small these mean nothing, and no earlier release ran.")
        for line in summary_lines(collect(ran)):
            terminalreporter.line(line, red="MISSED" in line)
