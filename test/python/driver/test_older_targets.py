"""Which target's code an NVIDIA card gets, on a driver that runs nothing."""

import os
import subprocess
import sys

import pytest
from command import BUILD, EXAMPLES, hkc

ADD = EXAMPLES / "add.tile"
RUNS = """
import ctypes, hkc
from hkc._native import library
runs = library().hkcDeviceRuns
runs.restype, runs.argtypes = ctypes.c_char_p, (ctypes.c_void_p, ctypes.c_size_t)
device = hkc.device("cuda")
print(device.target, *(name.decode() for i in range(1, 9) if (name := runs(device.handle, i))))
"""


@pytest.fixture(autouse=True)
def mock_driver(monkeypatch):
    monkeypatch.setenv("HKC_CUDA_LIBRARY", str(BUILD / "unit/libHkcMockGpu.so"))
    monkeypatch.setenv("HKC_PTXAS", "")


@pytest.mark.parametrize(
    ("card", "asked", "targets"),
    [
        ("90 227", "", "sm_90a sm_89 sm_86 sm_80"),
        ("90 227", "sm_80", "sm_80 sm_90a sm_89 sm_86"),
        ("80 163", "", "sm_80"),
        ("86 99", "", "sm_86 sm_80"),
        ("87 163", "", "sm_86 sm_87 sm_80"),
        ("89 99", "", "sm_89 sm_86 sm_80"),
        ("100 227", "", "sm_89 sm_100a sm_86 sm_80"),
        ("120 99", "", "sm_120a sm_89 sm_86 sm_80"),
        ("121 99", "", "sm_89 sm_121a sm_86 sm_80"),
        ("88 64", "", "sm_88 sm_86 sm_80"),  # The default tiles would not fit its shared memory.
        ("75 64", "", "sm_75"),
    ],
)
def test_the_best_target_comes_first(card, asked, targets):
    settings = {"MOCK_CUDA_CARD": card, "HKC_CUDA_TARGET": asked}
    path = {"PYTHONPATH": str(EXAMPLES.parent / "python")}
    printed = subprocess.check_output(
        [sys.executable, "-c", RUNS], env=os.environ | settings | path
    )
    assert printed.decode().strip() == targets


def test_a_bundle_runs_on_a_newer_card_and_not_on_an_older(monkeypatch):
    for target in ["sm_80", "sm_90a"]:
        hkc("compile", ADD, "--target", target, "-o", f"{target}.hkb")
    hkc("run", "sm_80.hkb", "--device=cuda", "-DN=64")
    monkeypatch.setenv("MOCK_CUDA_CARD", "80 163")
    errors = hkc("run", "sm_90a.hkb", "--device=cuda", "-DN=64", status=1).stderr
    assert "has code for sm_90a, but cuda:0 is sm_80; compile it with --target sm_80" in errors


def test_a_card_cannot_be_told_to_run_newer_code(monkeypatch):
    monkeypatch.setenv("MOCK_CUDA_CARD", "80 163")
    monkeypatch.setenv("HKC_CUDA_TARGET", "sm_90a")
    errors = hkc("run", ADD, "--device=cuda", "-DN=64", status=1).stderr
    assert "HKC_CUDA_TARGET is 'sm_90a', but cuda:0 (Mock) is sm_80" in errors
