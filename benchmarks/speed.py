"""Time every job beside its rivals, and print medians, ratios and targets."""

import argparse
import re
import sys
from contextlib import ExitStack
from itertools import chain, islice

import drop_in_jobs
import feature_jobs
import first_release
import frame_jobs
import model_jobs
import shipping_jobs
from jobs import FIRST_RELEASE, Rival
from timing import extra_memory, medians, timer

import orthofeat

MODULES = [feature_jobs, frame_jobs, drop_in_jobs, model_jobs, shipping_jobs]


def _verdict(target, is_met):
    return f" (target {target}: {'met' if is_met else 'MISSED'})"


def _comparison(rival, ratio):
    """`ratio` is the rival's time over ours."""
    if rival.within is not None:
        return f"ours takes {1 / ratio:.2f}x" + _verdict(
            f"{rival.within}x", 1 / ratio <= rival.within
        )
    if rival.faster is not None:
        return f"{ratio:.2f}x ours" + _verdict(f"{rival.faster}x", ratio >= rival.faster)
    return f"ours takes {1 / ratio:.2f}x" if ratio < 1 else f"{ratio:.2f}x ours"


def _contenders(rival, job, stack):
    if rival.prepare is None:
        return [stack.enter_context(first_release.contender(job.prepare))]
    parts = rival.prepare if isinstance(rival.prepare, list) else [rival.prepare]
    return [timer(prepare()) for prepare in parts]


def run(job, options):
    rivals = [rival for rival in job.rivals if not options.quick or rival.name == "floor"]
    if options.first_release and not job.is_new and FIRST_RELEASE not in [r.name for r in rivals]:
        rivals.append(Rival(FIRST_RELEASE, None))
    print(job.title, flush=True)
    function = job.prepare()
    with ExitStack() as stack:
        parts = [_contenders(rival, job, stack) for rival in rivals]
        times = iter(medians([timer(function), *chain.from_iterable(parts)]))
    ours, others = next(times), [sum(islice(times, len(contenders))) for contenders in parts]
    print(f"  {'orthofeat':<34}{ours * 1e3:>11.3f} ms")
    for rival, seconds in zip(rivals, others, strict=True):
        print(f"  {rival.name:<34}{seconds * 1e3:>11.3f} ms  {_comparison(rival, seconds / ours)}")
    if job.most_mb is not None and sys.platform == "linux":
        size = extra_memory(function) / 1e6
        print(f"  {'scratch':<34}{size:>11.1f} MB {_verdict(job.most_mb, size <= job.most_mb)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run jobs whose titles match this")
    parser.add_argument("--quick", action="store_true", help="time no rival but the floor")
    parser.add_argument("--first-release", action="store_true", help="add it to every job")
    options = parser.parse_args()
    orthofeat.show_config()
    print("Unless stated, 1,000,000 x 8 float64 at degree 20.\n")
    for module in MODULES:
        for job in module.jobs():
            if re.search(options.pattern, job.title):
                run(job, options)


if __name__ == "__main__":
    main()
