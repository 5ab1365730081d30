import doctest
import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from matplotlib import pyplot
from versions import HAS_BATCHES

import orthofeat as of
from orthofeat import plot

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {name: getattr(module, name) for module in (of, plot) for name in module.__all__}


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [*filter(code_of, PAGES)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_from_top_to_bottom(page):
    if not HAS_BATCHES and re.search(r"scan_parquet|\.lazy\(", "".join(code_of(page))):
        pytest.skip("polars is too old to stream")
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(code_of(page), 1):
        if block.startswith("import torch") and not find_spec("torch"):
            continue  # PyTorch is too large to be a dependency of the tests
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_is_in_the_reference_and_has_an_example_that_runs(name):
    assert name in (ROOT / "docs" / "api.md").read_text("utf-8")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    results = doctest.DocTestRunner().run(test)
    assert results.attempted
    assert not results.failed
