"""The settings of Sphinx, for `make docs`. All that it generates is in docs/generated."""

import os
import shutil
import tempfile
from pathlib import Path

from sphinx_gallery.scrapers import figure_rst

import orthofeat

project = "orthofeat"
release = orthofeat.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
html_theme = "furo"
html_show_copyright = False
templates_path = ["_templates"]
default_role = "literal"
myst_heading_anchors = 3
suppress_warnings = ["config.cache"]  # the gallery's settings hold functions

# The docstrings give each parameter's type in words.
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
numpydoc_show_class_members = False
numpydoc_attributes_as_param_list = True

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
DATA = Path(os.environ.get("ORTHOFEAT_DATA", EXAMPLES.parents[1] / "shared" / "data")).resolve()
NEED_DATA = ("bike", "california")
# These examples are shown without being run. The first starts a Dask cluster and draws nothing.
NOT_RUN = ("parquet", *(() if DATA.is_dir() else NEED_DATA))
PICTURES = tempfile.TemporaryDirectory()


def example_arguments(gallery_conf, script_vars):
    needs_data = Path(script_vars["src_file"]).name.startswith(NEED_DATA)
    return ["--output", PICTURES.name, *([str(DATA)] if needs_data else [])]


def saved_pictures(block, block_vars, gallery_conf):
    """Move the pictures that an example has saved into the gallery, in the order of writing."""
    pictures = sorted(Path(PICTURES.name).glob("*.png"), key=os.path.getmtime)
    paths = [shutil.move(each, next(block_vars["image_path_iterator"])) for each in pictures]
    return "\n".join(figure_rst([path], gallery_conf["src_dir"]) for path in paths)


sphinx_gallery_conf = {
    "examples_dirs": str(EXAMPLES),
    "gallery_dirs": "generated/examples",
    "filename_pattern": rf"[\\/](?!{'|'.join(NOT_RUN)})\w+\.py$",
    "ignore_pattern": r"(^|[\\/])_\w+\.py$",
    "reset_argv": example_arguments,
    "image_scrapers": [saved_pictures],
    "within_subsection_order": "FileNameSortKey",
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
}


def skip_member(app, what, name, member, skip, options):
    """Leave out what other libraries define, and properties, which the classes' docstrings list."""
    is_ours = (getattr(member, "__module__", None) or "").startswith("orthofeat")
    return True if what == "class" and not (is_ours and callable(member)) else None


def setup(app):
    app.connect("autodoc-skip-member", skip_member)
