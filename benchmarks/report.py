"""Write the tables and pictures of the docs from the JSON of `make bench`.

A table stands between the comments `<!-- benchmarks: SECTION -->` and `<!-- end -->`. It is
rewritten, and a picture is drawn again, if the files hold its section. Each page names one machine
in its block `machine`, so a run on another machine must hold all sections of a page to rewrite it.
"""

import argparse
import json
import re
from collections import defaultdict
from pathlib import Path

from jobs import SECTIONS
from jobs.job import FLOOR, RELEASE
from matplotlib import pyplot, ticker
from results import collect, duration, figure

BLOCK = re.compile(r"(<!-- benchmarks: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)
LIBRARY_NAMES = {"numpy": "NumPy", "scipy": "SciPy"}
# The degrees of the main job that have a row in the table of headline jobs.
HEADLINE_DEGREES = (8, 20)
INSTRUCTION_SETS = {"avx2": "AVX2", "avx512": "AVX-512", "neon": "NEON", "scalar": "scalar code"}


def machine(run):
    info = run["machine_info"]
    ours = info["orthofeat"]
    versions = {"Python": info["python_version"], **ours["libraries"]}
    software = [f"{LIBRARY_NAMES.get(name, name)} {version}" for name, version in versions.items()]
    return (
        f"The figures are from {ours['cores']} cores of an {info['cpu']['brand_raw']}, using "
        f"{INSTRUCTION_SETS[ours['instruction_set']]}.\nThe software was {', '.join(software)}.\n"
    )


def cells_of(result):
    floors = [c for c in result.comparisons if c.rival == FLOOR]
    others = [c.phrase() for c in result.comparisons if c.rival != FLOOR]
    scratch = result.info.get("scratch_mb")
    return {
        "Job": result.title,
        "Time": duration(result.seconds),
        "Times the floor": figure(1 / floors[0].speedup) if floors else "",
        "Compared with others": "; ".join(others),
        "Scratch": "" if scratch is None else f"{scratch:,.0f} MB",
        "Also measured": result.info.get("note", ""),
    }


def table(results):
    rows = [cells_of(result) for result in results]
    headings = [heading for heading in rows[0] if any(row[heading] for row in rows)]
    lines = [headings, ["---"] * len(headings), *([row[h] for h in headings] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def speedup_curves(results):
    for result in results:
        yield *result.info["point"], result.comparisons[0].speedup


def time_curves(results):
    for result in results:
        panel, label, x = result.info["point"]
        yield panel, label, x, result.seconds
        for comparison in result.comparisons:
            yield panel, comparison.rival, x, comparison.seconds


# For a section: its file, its points, and the labels of the axes.
PICTURES = {
    "by degree": ("main-job.svg", time_curves, {"xlabel": "degree", "ylabel": "seconds"}),
    "never slower": (
        "speedup.svg",
        speedup_curves,
        {"xlabel": "n, the number of points", "ylabel": "times as fast as the original"},
    ),
    "ridge by degree": (
        "fit-by-degree.svg",
        time_curves,
        {"xlabel": "degree", "ylabel": "seconds"},
    ),
}


def draw_panel(ax, curves):
    for label, curve in curves.items():
        ax.loglog(*zip(*sorted(curve), strict=True), "o-", markersize=3, label=label)
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    xs = sorted({x for curve in curves.values() for x, _ in curve})
    ax.set_xticks(xs, [f"{x:,}" for x in xs])
    ax.minorticks_off()
    ax.grid(axis="y", color="0.9")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)


def draw(points, labels, path):
    panels = defaultdict(lambda: defaultdict(list))
    for panel, label, x, y in points:
        panels[panel][label].append((x, y))
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "orthofeat", "font.size": 9})
    size = 9, max(1.4 + 2.2 * len(panels), 4)
    picture, axes = pyplot.subplots(len(panels), figsize=size, layout="constrained", squeeze=False)
    for ax, (title, curves) in zip(axes.flat, panels.items(), strict=True):
        draw_panel(ax, curves)
        ax.set(title=title, **labels)
        if "as fast" in labels["ylabel"]:
            ax.axhline(1, color="0.3", linewidth=1)
    picture.savefig(path, metadata={"Date": None})


def whole_sections(runs):
    """The results by section. A later run's record of a test replaces an earlier one's."""
    records = {
        record["fullname"]: record
        for run in runs
        for record in run["benchmarks"]
        if not record["name"].startswith(RELEASE)
    }
    sections = defaultdict(dict)
    for result in collect(records.values()):
        if result.seconds is not None:
            sections[result.info["section"]][result.title] = result
    for name, found in sections.items():
        titles = [job.title for job in SECTIONS[name]()] if name in SECTIONS else list(found)
        if missing := [title for title in titles if title not in found]:
            print(f"Section {name!r} stays as it is, since no file holds {missing[0]!r}.")
        else:
            yield name, [found[title] for title in titles]


def rewrite(page, machine_text, sections):
    """Write the tables of `sections` into a page, and draw their pictures beside it."""
    blocks = {"machine": machine_text}
    for name, results in sections.items():
        if name in PICTURES:
            file, points_of, labels = PICTURES[name]
            draw(points_of(results), labels, page.with_name(file))
        else:
            blocks[name] = table(results)
    if "by degree" in sections:
        blocks["by degree"] = table(
            [
                result
                for result in sections["by degree"]
                if result.info["point"][2] in HEADLINE_DEGREES
            ]
        )
    text = BLOCK.sub(
        lambda old: old[1] + blocks[old[2]] + old[3] if old[2] in blocks else old[0],
        page.read_text("utf-8"),
    )
    page.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="from --benchmark-json")
    parser.add_argument("--docs", type=Path, help="a folder to write to in place of docs/")
    options = parser.parse_args()
    runs = [json.loads(file.read_text()) for file in options.files]
    if len(set(map(machine, runs))) > 1:
        parser.error("the files are from different machines or libraries")
    if options.docs is None and any(run["machine_info"]["orthofeat"]["is_small"] for run in runs):
        parser.error("the times of a run with --small do not belong in the docs")
    docs = options.docs or Path(__file__).parents[1] / "docs"

    sections = dict(whole_sections(runs))
    for page in docs.glob("*.md"):
        text = page.read_text("utf-8")
        shown = {name for name, (file, *_) in PICTURES.items() if f"({file})" in text}
        shown |= {block[2] for block in BLOCK.finditer(text)} - {"machine"}
        if not shown & sections.keys():
            continue
        if machine(runs[0]) in text or options.docs or shown <= sections.keys():
            rewrite(
                page, machine(runs[0]), {name: sections[name] for name in shown & sections.keys()}
            )
        else:
            print(
                f"{page.name} stays as it is: it is from another machine, and a section is missing."
            )


if __name__ == "__main__":
    main()
