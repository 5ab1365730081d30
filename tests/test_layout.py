"""The import rules of docs/architecture.md, read off the source."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

import orthofeat

ROOT = Path(orthofeat.__file__).parent
# Each may import only those before it.
ORDER = [
    "_kernels",
    "_core",
    "_basis",
    "_data",
    "_quantiles",
    "_estimator",
    "_onnx",
    "_dropins",
    "_glm",
    "_columns",
    "_features",
    "_search",
    "_models",
    "plot",
    "polynomial",
]
ONLY = {"_data": {"_core"}, "polynomial": {"_dropins"}}
PLOTS_MAY_USE = {
    "_core.annotations",
    "_core.arrays",
    "_core.imports",
    "_core.limits",
    "_core.threads",
    "_basis.families",
    "_basis.vander",
    "_features.transformer",
    "_features.view",
    "_models.classifier",
    "_models.regressor",
    "_models.view",
}


def name_of(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


TREES = {name_of(path): ast.parse(path.read_text("utf-8")) for path in ROOT.glob("*/**/*.py")}


def imports_of(module):
    """Dotted paths of everything that it imports, in functions too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def our_imports(module):
    paths = [p.removeprefix("orthofeat.") for p in imports_of(module) if p.startswith("orthofeat")]
    if module == "plot":  # It imports the bare package only to wait for another thread's import.
        paths.remove("orthofeat")
    return {path if path in TREES else path.rsplit(".", 1)[0] for path in paths}


def package(module):
    return module.split(".")[0]


def test_there_are_no_loose_modules():
    assert [path.name for path in ROOT.glob("*.py")] == ["__init__.py"]
    assert {package(module) for module in TREES} == set(ORDER[1:])


@pytest.mark.parametrize("own", ORDER[1:])
def test_a_package_imports_only_what_it_may(own):
    allowed = ONLY.get(own, set(ORDER[: ORDER.index(own)]) - {"_dropins"})
    for module in (module for module in TREES if package(module) == own):
        others = {used for used in our_imports(module) if package(used) != own}
        assert set(map(package, others)) <= allowed, module
        assert own != "plot" or others <= PLOTS_MAY_USE, module


def test_there_is_no_circle():
    graph = {module: our_imports(module) for module in TREES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= TREES.keys()


def test_only_data_knows_of_dask():
    for module in (module for module in TREES if package(module) != "_data"):
        assert not [path for path in imports_of(module) if "dask" in path], module


def test_private_names_stay_at_home():
    """Other libraries' are imported in one module, and ours by no other module."""
    for module in TREES.keys() - {"_estimator.foreign"}:
        for path in imports_of(module):
            parts = path.split(".")
            if parts[0] == "orthofeat":
                parts = parts[2:][-1:]
            assert not [part for part in parts if part[0] == "_" and part[1] != "_"], (module, path)


@pytest.mark.parametrize("own", ["_glm", "_search", "_models", "plot"])
def test_no_private_member_of_another_object_is_used(own):
    for module in (module for module in TREES if package(module) == own):
        for node in ast.walk(TREES[module]):
            if isinstance(node, ast.Attribute) and node.attr[0] == "_" and node.attr[1] != "_":
                is_own = ast.unparse(node.value) in ("self", "super()", "OrthogonalModel")
                assert is_own or node.attr in ("_replace", "_asdict"), (module, node.lineno)


def test_the_lowest_packages_import_neither_scikit_learn_nor_scipy_at_the_top():
    for module in (module for module in TREES if package(module) in ("_core", "_basis")):
        at_top = [n for n in TREES[module].body if isinstance(n, ast.Import | ast.ImportFrom)]
        assert not re.search("scipy|sklearn", "".join(map(ast.unparse, at_top))), module
