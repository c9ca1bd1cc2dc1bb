"""Runs each case on the interpreter and the simulated chips, and compiles it for NVIDIA.

gfx90a and each RDNA chip run a sixteenth. HKC_LONG_TESTS=1 adds the rest, and the long cases.
HKC_TEST_DEVICES=cuda (or a list) runs them elsewhere.
"""

import os

import pytest

from . import driver
from .case import AMD, CASES, MMA_SYNC, OTHER_AMD, ROOT
from .catalog import LONG, SELECTED

NAMED = os.environ.get("HKC_TEST_DEVICES")
DEVICES = NAMED.split(",") if NAMED else ["ref", *(f"sim:{target}" for target in AMD)]
TURNS = {f"sim:{target}": 4 * turn for turn, target in enumerate(OTHER_AMD)}
RUNS = [
    pytest.param(case, device, id=f"{case.name}-{device}")
    for number, case in enumerate(SELECTED)
    for device in DEVICES
    if driver.target_of(device) in case.targets
    if TURNS.get(device, number % 16) == number % 16 or len(case.targets) == 1 or NAMED or LONG
]


def one_for_each_kernel(target):
    """Cases that differ only in their data compile alike."""
    unique = {}
    for case in SELECTED:
        if target in case.targets:
            unique.setdefault((case.program, case.kernel, case.schedule, str(case.defines)), case)
    return [pytest.param(case, target, id=f"{case.name}-{target}") for case in unique.values()]


@pytest.mark.parametrize(("case", "device"), RUNS)
def test_matches_numpy(case, device, tmp_path):
    data = case.data(driver.target_of(device))
    assert not driver.mismatches(data, driver.run(case, data, device, tmp_path))


@pytest.mark.parametrize(
    ("case", "target"),
    one_for_each_kernel("sm_90a")
    + [
        each
        for turn, target in enumerate(MMA_SYNC)
        for each in one_for_each_kernel(target)[slice(None) if LONG else slice(8 * turn, None, 32)]
    ],
)
def test_compiles_for_nvidia(case, target, tmp_path):
    driver.compile_to_ptx(case, target, tmp_path)
    assert ".entry" in (tmp_path / "case.ptx").read_text()


def test_every_example_has_a_case():
    examples = {
        path for path in (ROOT / "examples").glob("*.tile") if "kernel " in path.read_text()
    }
    assert not examples - {case.program for case in SELECTED}


def test_names_are_unique():
    assert len({case.name for case in CASES}) == len(CASES)
