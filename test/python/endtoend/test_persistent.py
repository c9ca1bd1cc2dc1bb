"""Every example program gives the same results as one persistent kernel, wherever its workers run.

The simulator checks that each read is ordered after the write that it sees.
"""

import re

import pytest

from . import driver
from .case import ROOT
from .catalog import LONG, SELECTED, is_example_program, persistent

EXAMPLES = list(filter(is_example_program, SELECTED))
# Of each program's quick cases, the first.
CHOSEN = EXAMPLES if LONG else list({(c.program, c.kernel): c for c in EXAMPLES[::-1]}.values())


@pytest.mark.parametrize(
    "device", ["sim:gfx950", *["sim:gfx90a", "sim:gfx942", "sim:gfx1100", "sim:gfx1201"] * LONG]
)
@pytest.mark.parametrize("case", CHOSEN, ids=lambda case: case.name)
def test_matches_numpy(case, device, tmp_path, monkeypatch):
    monkeypatch.setenv("HKC_SIM_VISIBILITY", "all")
    for seed in range(8 if LONG else 2):
        monkeypatch.setenv("HKC_SIM_SEED", str(seed))
        monkeypatch.setenv("HKC_SIM_PLACEMENT", "random" if seed else "rotation")
        data = case.data(driver.target_of(device))
        assert not driver.mismatches(data, driver.run(persistent(case), data, device, tmp_path))


@pytest.mark.parametrize("target", ["sm_90a", *["sm_80"] * LONG])
@pytest.mark.parametrize("case", CHOSEN, ids=lambda case: case.name)
def test_is_one_kernel_on_nvidia(case, target, tmp_path):
    driver.compile_to_ptx(persistent(case), target, tmp_path)
    assert (tmp_path / "case.ptx").read_text().count(".entry") == 1


def test_every_program_is_covered():
    files = {
        path
        for path in (ROOT / "examples").glob("*.tile")
        if re.search(r"^program ", path.read_text(), re.MULTILINE)
    }
    assert files == {case.program for case in CHOSEN}
