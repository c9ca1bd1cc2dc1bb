"""The benchmark of untuned programs: its table agrees with its kernels and with its problems."""

import importlib.util
import inspect
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import MagicMock, patch

import numpy as np
import pytest

BENCH = Path(__file__).resolve().parents[3] / "bench"
sys.path.append(str(BENCH))

from untuned.steering import steering  # noqa: E402
from untuned.table import CASES  # noqa: E402

COMMAND = [sys.executable, BENCH / "untuned"]
TYPES = {"i32": np.int32, "f32": np.float32}


def test_names_are_distinct():
    assert len({case.name for case in CASES}) == len(CASES) == 67


def test_no_program_has_a_schedule():
    for file in {case.file for case in CASES}:
        assert "\nschedule " not in file.read_text(), file


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_case_agrees_with_its_kernel(run, build, case):
    hkc = build / "bin/hkc"
    entries = json.loads(run(hkc, "jit", case.file, "--signature"))["entries"]
    (entry,) = (entry for entry in entries if entry["name"] == case.kernel)
    parameters = {p["name"]: p for p in entry["generics"] + entry["parameters"]}
    integers = {*entry["sizes"], *(generic["name"] for generic in entry["generics"])}
    needed = {name for name, p in parameters.items() if not (p.get("rank") or p["has_default"])}
    assert set(case.constants) == {p["name"] for p in entry["generics"]} & set(case.sizes)
    for given in (steering(case.shrunk()), steering(case)):
        assert {*entry["sizes"], *needed} <= set(given) <= {*entry["sizes"], *parameters}
        for name, value in given.items():
            if isinstance(value, np.ndarray):
                declared = TYPES[parameters[name]["type"]], parameters[name]["rank"]
                assert (value.dtype, value.ndim) == declared
    # With every size pinned, the front end checks the kernel's `require`s too.
    pinned = [f"-D{name}={given[name]}" for name in integers & set(given)]
    run(hkc, "compile", case.file, "--kernel", case.kernel, "--emit=mlir", *pinned)


def test_each_case_has_a_problem_that_takes_its_arguments():
    names = ["torch", "torch.nn", "torch.nn.attention", "torch.nn.functional"]
    with patch.dict(sys.modules, dict.fromkeys(names, MagicMock())):
        from untuned.problems import maker_of

        for case in CASES:
            inspect.signature(maker_of(case.kernel)).bind(**steering(case))


def test_an_estimate_gives_the_fraction_of_the_roofline(run, tmp_path):
    figures = tmp_path / "figures.json"
    printed = run(*COMMAND, "estimate", "mi355x", "^sample$", "--json", figures)
    fraction = json.loads(figures.read_text())["sample"]["roofline_fraction"]
    assert 0 < fraction < 1
    assert f"median {fraction:.2f} of the roofline" in printed


def test_a_refused_estimate_is_listed():
    done = subprocess.run([*COMMAND, "estimate", "no-chip", "^bmm"], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stdout.endswith("refused: bmm_64, bmm_256\n")


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")
def test_cases_are_checked_against_pytorch(run):
    assert "2 of 2 cases are right" in run(*COMMAND, "check", "^(histogram_256|bmm_64)$")
