"""The tests that ship inside NumPy and scikit-learn, run on the drop-ins."""

import json
import os
import subprocess
import sys
from pathlib import Path

import swap_upstream

import orthofeat

NUMPY_SUITES = [*swap_upstream.MODULES.values(), "classes", "printing", "symbol"]
SUITES = [f"numpy.polynomial.tests.test_{name}" for name in NUMPY_SUITES] + [
    f"sklearn.preprocessing.tests.test_{name}" for name in ("data", "polynomial", "common")
]


def test_upstream_suites_pass_with_the_drop_ins(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    paths = [Path(swap_upstream.__file__).parent, Path(orthofeat.__file__).parents[1]]
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    environment |= {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    options = ["-q", "--assert=plain", "--tb=short", "--disable-warnings", "-p", "swap_upstream"]
    options += ["-p", "no:cacheprovider", "-c", "pytest.ini", "--noconftest"]
    options += ["-p", "sklearn.conftest"]
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--pyargs", *SUITES],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
    )
    # pytest also exits with an error when it collects nothing.
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]
    passed = json.loads((tmp_path / "swapped.json").read_text())
    assert set(passed) == set(swap_upstream.NAMES)
    assert passed["QuantileTransformer"] >= 10
    assert passed["PolynomialFeatures"] >= 100
    assert passed["SplineTransformer"] >= 100
