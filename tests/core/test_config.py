import os
import subprocess
import sys

import pytest
from threadpoolctl import threadpool_limits

import orthofeat
from orthofeat import _kernels
from orthofeat._core.config import choose_instruction_set

NEW_X86, X86, OLD_X86, ARM = ["avx2", "avx512"], ["avx2"], [], ["neon"]


def choice(monkeypatch, cpu, cap):
    chosen = []
    monkeypatch.setattr(_kernels, "supports_isa", ["scalar", *cpu].__contains__)
    monkeypatch.setattr(_kernels, "set_isa", chosen.append)
    monkeypatch.setenv("ORTHOFEAT_ISA", cap)
    choose_instruction_set()
    return chosen[-1]


@pytest.mark.parametrize(
    ("cpu", "cap", "expected"),
    [
        (NEW_X86, "", "avx512"),
        (NEW_X86, " AVX2 ", "avx2"),
        (NEW_X86, "scalar", "scalar"),
        (X86, "avx512", "avx2"),
        (X86, "neon", "scalar"),
        (OLD_X86, "", "scalar"),
        (OLD_X86, "avx2", "scalar"),
        (ARM, "", "neon"),
        (ARM, "avx2", "neon"),
        (ARM, "scalar", "scalar"),
    ],
)
def test_the_widest_allowed_instruction_set_is_chosen(monkeypatch, cpu, cap, expected):
    assert choice(monkeypatch, cpu, cap) == expected


def test_an_unknown_cap_is_ignored_with_a_warning(monkeypatch):
    with pytest.warns(UserWarning, match="ORTHOFEAT_ISA='sse2' is ignored"):
        assert choice(monkeypatch, X86, "sse2") == "avx2"


def test_show_config(isa, capsys):
    with threadpool_limits(1):
        orthofeat.show_config()
    assert capsys.readouterr().out.splitlines()[:3] == [
        f"orthofeat {orthofeat.__version__}",
        f"instruction set: {isa}",
        "threads: 1",
    ]


@pytest.mark.own_process
def test_the_environment_is_read_at_import():
    output = subprocess.check_output(
        [sys.executable, "-c", "import orthofeat; orthofeat.show_config()"],
        env=os.environ | {"ORTHOFEAT_ISA": "scalar", "OMP_NUM_THREADS": "1"},
        text=True,
    )
    assert "instruction set: scalar\nthreads: 1\n" in output
