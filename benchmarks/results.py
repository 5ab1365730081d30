"""Ratios and verdicts, from the records that pytest-benchmark writes to its JSON."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jobs.job import FLOOR, OURS


class Comparison(NamedTuple):
    rival: str
    seconds: float  # the rival's median
    speedup: float  # that over the median of orthofeat's neighbouring calls
    faster: float | None
    within: float | None

    def phrase(self):
        if self.within is not None or self.rival == FLOOR or self.speedup < 1:
            return f"{figure(1 / self.speedup)}x the time of {self.rival}"
        return f"{figure(self.speedup)}x as fast as {self.rival}"

    def verdict(self):
        if self.within is not None:
            return _verdict(f"{self.within}x", 1 / self.speedup <= self.within)
        if self.faster is not None:
            return _verdict(f"{self.faster}x", self.speedup >= self.faster)
        return ""


@dataclass
class Result:
    """All that a run found out about one job."""

    title: str
    seconds: float | None = None  # orthofeat's median, unless its test was deselected
    info: dict = field(default_factory=dict)  # the `extra_info` of that test
    comparisons: list[Comparison] = field(default_factory=list)


def figure(number):
    """With three digits at most, as no timing here is good to more."""
    return f"{number:,.{0 if number >= 20 else 1 if number >= 3 else 2}f}"


def duration(seconds):
    unit, scale = next(
        ((unit, scale) for unit, scale in (("s", 1), ("ms", 1e-3)) if seconds >= scale),
        ("µs", 1e-6),
    )
    return f"{figure(seconds / scale)} {unit}"


def _verdict(target, is_met):
    return f" (target {target}: {'met' if is_met else 'MISSED'})"


def collect(records):
    """A result for each group of records, in the order in which they ran."""
    results = {}
    for record in records:
        result = results.setdefault(record["group"], Result(record["group"]))
        seconds, info = record["stats"]["median"], record["extra_info"]
        if record["name"] == OURS:
            result.seconds, result.info = seconds, info
            continue
        # A rival that did not take turns with orthofeat is compared with its own test.
        if ours := info.get("our_median", result.seconds):
            targets = info.get("faster"), info.get("within")
            result.comparisons.append(Comparison(record["name"], seconds, seconds / ours, *targets))
    return list(results.values())


def summary_lines(results):
    for result in results:
        yield result.title + ("" if result.seconds is None else f": {duration(result.seconds)}")
        for comparison in result.comparisons:
            yield f"    {comparison.phrase()}{comparison.verdict()}"
        if "scratch_mb" in result.info:
            size, most = result.info["scratch_mb"], result.info["most_mb"]
            yield f"    {size:.1f} MB of scratch{_verdict(f'{most} MB', size <= most)}"
        if "growth" in result.info:
            growth, most = result.info["growth"], result.info["most_growth"]
            verdict = _verdict(f"{most}x", growth <= most)
            yield f"    {growth:.2f}x the peak memory of a tenth of the rows{verdict}"
        if "note" in result.info:
            yield f"    {result.info['note']}"
