"""On the NVIDIA targets without WGMMA, no example spills in a hot loop."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
sys.path.append(str(ROOT / "bench"))

import spills  # noqa: E402

QUICK = [("gemm_mxfp8", "sm_86"), ("gemm_mxfp4", "sm_120a")]
ALL = [
    (example.stem, target)
    for example in sorted((ROOT / "examples").glob("*.tile"))
    if any(spills.entries(example))
    for target in spills.TARGETS
]


def test_only_an_innermost_loop_of_products_is_hot() -> None:
    """The block at the end is the inner loop's, though it jumps back into the middle of that."""
    lines = """STL [R1], R0
        .L_x_0:
        LDL R0, [R1]
        .L_x_1:
        @P0 BRA `(.L_x_4)
        .L_x_2:
        HMMA.16816.F32 R4, R8, R12, R4
        LDL.64 R2, [R1]
        BRA.U !UP0, `(.L_x_1)
        .L_x_3:
        STL [R1], R0
        @P1 BRA `(.L_x_3)
        @P2 BRA `(.L_x_0)
        EXIT
        .L_x_4:
        STL [R1], R2
        BRA `(.L_x_2)"""
    sass = re.sub(r"(?m)^ *(?:(\.L.*)|(.+))", lambda m: m[1] or f"  /*0*/  {m[2]} ;", lines)
    assert spills.count("k", sass) == spills.Spills("k", in_all=5, in_hot_loops=2)


@pytest.mark.skipif(not shutil.which("ptxas"), reason="only ptxas allocates registers")
@pytest.mark.parametrize(("example", "target"), ALL if os.environ.get("HKC_LONG_TESTS") else QUICK)
def test_no_hot_loop_spills(example: str, target: str) -> None:
    found = spills.spills(ROOT / "examples" / f"{example}.tile", target)
    assert {kernel.in_hot_loops for kernel in found} == {0}
