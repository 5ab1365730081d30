"""What setup.py does with Microsoft's compiler, which is imitated here."""

import runpy
from pathlib import Path
from unittest import mock

import pytest

setuptools = pytest.importorskip("setuptools", minversion="61")


@pytest.mark.parametrize("compiles", [True, False])
def test_avx2_has_its_own_flag_and_may_fail(compiles, monkeypatch):
    from setuptools.command.build_ext import build_ext
    from setuptools.errors import CompileError

    monkeypatch.chdir(Path(__file__).parents[1])
    with mock.patch("setuptools.setup"), mock.patch.object(build_ext, "build_extension"):
        script = runpy.run_path("setup.py")
        command, extension = script["BuildKernels"](setuptools.Distribution()), script["kernels"]
        command.compiler = mock.Mock(compiler_type="msvc")
        command.compiler.compile.side_effect = [["avx2.obj"] if compiles else CompileError()]
        command.build_extension(extension)
    assert command.compiler.compile.call_args.kwargs["extra_postargs"] == ["/arch:AVX2"]
    assert extension.extra_objects == ["avx2.obj"] * compiles
    assert any(name.endswith("avx2.c") for name in extension.sources) != compiles
    assert not extension.extra_compile_args
