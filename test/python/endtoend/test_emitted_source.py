"""The printed source under a plain Clang, and how it grows with the program."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from .case import Maker
from .cases_arithmetic import MASKED_PRODUCTS, masks_survive_wide_products

ROOT = Path(__file__).resolve().parents[3]
HKC = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve() / "bin" / "hkc"


def emitted(folder, source, target, kind):
    (folder / "k.tile").write_text(source)
    command = [HKC, "compile", folder / "k.tile", "--target", target, "--emit", kind]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
def test_a_plain_clang_keeps_masks(tmp_path, monkeypatch, chip):
    monkeypatch.syspath_prepend(ROOT / "test/python/simulator")
    import simulated

    source = emitted(tmp_path, MASKED_PRODUCTS, chip, "hip")
    flags = re.search("Compile with: (.*)", source)[1].split()
    assert flags == ["-O3", "-std=c++20", "-mcode-object-version=5"]
    device = ["--cuda-device-only", "--no-gpu-bundle-output", "-nogpuinc", "-nogpulib"]
    code = simulated.clang(source, "-x", "hip", f"--offload-arch={chip}", *device, *flags)
    data = masks_survive_wide_products(Maker(chip))
    y = np.zeros((4, 64), np.int64)
    scalars = map(ctypes.c_int64, [64, data.inputs["a"], data.inputs["d"]])
    simulated.Module(code, chip).launch("products", 1, 64, data.inputs["X"], y, *scalars)
    np.testing.assert_array_equal(y, data.expected["Y"])


def chain(line, count):
    lines = "\n".join(line.replace("#", str(i)) for i in range(count))
    return f"""kernel k(X: f32[N], out Y: f32[N], s: i64) {{
      grid i in tiles(N) {{ var x = X[i]; var b = N - s
        {lines}
        for j in tiles(b) {{ x += sum[j](X[j]) }}
        Y[i] = x
      }} }}"""


def test_bounds_that_share_operands_are_analysed_once(tmp_path):
    """Path by path, this would take 2^100 steps."""
    source = emitted(tmp_path, chain("b = min(b, where(s > #, b, s))", 100), "gfx950", "hip")
    assert source.count("minimum(") >= 100


@pytest.mark.parametrize("line", ["x = tanh(x + #)", 'assert(x != #.5, "bad {}", x)'])
def test_basic_blocks_stay_short(tmp_path, line):
    """LLVM takes quadratic time in a basic block, and linear time in their number."""
    assembly = emitted(tmp_path, chain(line, 30), "gfx950", "asm")
    blocks = re.split(r"s_cbranch|\.LBB", assembly)
    lengths = [len(re.findall(r"^\t[sv]_", block, re.MULTILINE)) for block in blocks]
    assert max(lengths) < 1500 < sum(lengths) < 30 * 300
