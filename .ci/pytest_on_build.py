"""Run pytest, after making sure that the intended build is the one imported.

Usage: pytest_on_build.py FOLDER INSTRUCTION_SET|any PYTEST_ARGUMENTS...
"""

import sys
from pathlib import Path

import pytest

from orthofeat import _kernels

# Dask's workers import this script again as they start.
if __name__ == "__main__":
    folder, expected, *arguments = sys.argv[1:]
    if not Path(_kernels.__file__).resolve().is_relative_to(Path(folder).resolve()):
        sys.exit(f"Imported {_kernels.__file__}, which is not in {folder}.")
    if expected not in ("any", _kernels.get_isa()):
        sys.exit(f"The build chose {_kernels.get_isa()}, not {expected}.")
    print(f"Testing {_kernels.__file__}, which chose {_kernels.get_isa()}.")
    sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *arguments]))
