"""The script that mypy checks must also run, and give results of the types that it declares."""

import runpy
import typing
from pathlib import Path

import pytest
from versions import needs_batches

SCRIPT = Path(__file__).resolve().parents[1] / ".ci" / "typed_user.py"


@pytest.mark.skipif(not SCRIPT.exists(), reason="the sdist has no CI scripts")
@pytest.mark.parametrize(
    "part", ["functions", "transformers", "models", pytest.param("streams", marks=needs_batches)]
)
def test_results_have_their_declared_classes(part, monkeypatch):
    def assert_type(value, declared):
        declared = getattr(declared, "__value__", declared)
        assert declared is typing.Any or isinstance(value, typing.get_origin(declared) or declared)
        return value

    monkeypatch.setattr(typing, "assert_type", assert_type)
    runpy.run_path(str(SCRIPT))[part]()
