"""Print the lower bounds in pyproject.toml as exact pins: the build's, and those of users."""

import tomllib
from pathlib import Path

settings = tomllib.loads(Path("pyproject.toml").read_text())
extras = settings["project"]["optional-dependencies"]
for requirement in (
    *settings["build-system"]["requires"],
    *settings["project"]["dependencies"],
    *extras["plot"],
    *extras["dask"],
    *extras["onnx"],
    *(name for name in extras["test"] if name.startswith(("pandas", "polars", "pyarrow"))),
):
    print(requirement.replace(">=", "=="))
