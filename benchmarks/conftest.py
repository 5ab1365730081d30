"""Times contenders with pytest-benchmark, then prints each beside ours and its target.

A benchmark takes the `race` fixture and a contender's name. The one named "orthofeat" is
the reference of its job. Targets are reported, never asserted, as timing is noisy.
"""

import ctypes
import operator
import re
from collections import defaultdict
from pathlib import Path

import pytest

OURS = "orthofeat"
_times = defaultdict(dict)
_targets = {}
_figures = {}


def pytest_generate_tests(metafunc):
    """Slow spells last for seconds, so quick jobs run in several sweeps, minutes apart."""
    if "race" in metafunc.fixturenames:
        metafunc.parametrize("sweep", range(getattr(metafunc.module, "SWEEPS", 1)), scope="session")


@pytest.fixture
def race(benchmark, request, sweep):
    sweeps = getattr(request.module, "SWEEPS", 1)

    def run(job, contender, function, *, at_least=None, at_most=None, per=1, rounds=9):
        """Targets: ours is `at_least` times as fast, or takes `at_most` times as long.

        Times are compared `per` unit of work. The best of `rounds` counts, after a warm-up.
        """
        benchmark.group, benchmark.name = job, f"{contender}, sweep {sweep + 1}"
        rounds = -(-rounds // sweeps)
        result = benchmark.pedantic(lambda: function() is None, rounds=rounds, warmup_rounds=1)
        if benchmark.stats is not None:
            this = benchmark.stats.stats.min, per
            _times[job][contender] = min(this, _times[job].get(contender, this))
            _targets[job, contender] = at_least, at_most
        return result

    return run


@pytest.fixture
def extra_memory():
    """Reports how far a call raises the peak resident memory, less `allowed` bytes."""

    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    def measure(label, function, allowed=0):
        if not Path("/proc/self/clear_refs").exists():
            pytest.skip("needs Linux")
        ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")
        before = resident("VmRSS")
        function()
        _figures[label] = max(resident("VmHWM") - before - allowed, _figures.get(label, 0))

    return measure


def _verdict(ratio, target, meets):
    return (
        ""
        if target is None
        else f" (target {target}x: {'met' if meets(ratio, target) else 'MISSED'})"
    )


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    terminalreporter.section("orthofeat beside the others")
    for job, times in _times.items():
        write(job)
        for contender, (seconds, per) in times.items():
            line = f"  {contender:<34}{seconds * 1e3:>11.3f} ms"
            if contender != OURS and OURS in times:
                at_least, at_most = _targets[job, contender]
                ratio = seconds / per / operator.truediv(*times[OURS])
                if contender == "floor":
                    line += (
                        f"  ours takes {1 / ratio:.2f}x{_verdict(1 / ratio, at_most, operator.le)}"
                    )
                else:
                    line += f"  {ratio:.2f}x ours{_verdict(ratio, at_least, operator.ge)}"
                    line += _verdict(ratio, at_most, operator.le)
            write(line)
    for label, size in _figures.items():
        write(f"{label}: {size / 1e6:.0f} MB")
