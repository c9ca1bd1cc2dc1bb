"""`hkc run`, and the exit statuses and messages of every command."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from command import EXAMPLES, GEMM, hkc, write

SCALE = """
kernel scale<P = 1>(X: f32[N], inout Y: f32[N], by: f32, shift: i32 = 3) {
  require N % P == 0
  grid n in tiles(N) { Y[n] = Y[n] + X[n] * by + f32(shift) }
}
"""
SIZES = ["-DM=24", "-DN=40", "-DK=56"]


def save_operands(m=24, n=40, k=56):
    """Small integers, so that the product is exact."""
    a, b = np.split(np.random.default_rng(0).integers(-2, 3, (m + n, k)), [m])
    np.save("a.npy", a)
    np.save("b.npy", b)
    return a @ b.T


@pytest.mark.parametrize("device", ["ref", "sim:gfx942", "sim:gfx950"])
def test_gemm_from_files(device):
    product = save_operands()
    result = hkc("run", GEMM, "--device", device, "--check", "A=a.npy", "B=b.npy", "C=c.npy")
    assert f"ran gemm on {device}" in result.stdout
    assert "check passed" in result.stdout
    np.testing.assert_array_equal(np.load("c.npy"), product)


@pytest.mark.parametrize("device", ["ref", "sim:gfx950"])
def test_scalars_and_inout(device):
    np.save("x.npy", np.arange(5.0))
    np.save("y.npy", np.ones(5))
    command = ["run", write("k.tile", SCALE), "--device", device, "X=x.npy", "Y=y.npy"]
    hkc(*command, "by=-.5")
    hkc(*command, "by=2", "shift=-010")
    np.testing.assert_array_equal(np.load("y.npy"), 1 + 1.5 * np.arange(5) + 3 - 10)


def test_inputs_left_out_follow_the_seed():
    def result(*words):
        hkc("run", GEMM, "--device=ref", *SIZES, "C=c.npy", *words)
        return np.load("c.npy")

    first = result()
    assert first.shape == (24, 40)
    assert 1 < first.std() < 20
    np.testing.assert_array_equal(result(), first)
    assert not np.array_equal(result("--seed=1"), first)


def test_outputs_start_poisoned():
    source = write("k.tile", "kernel half(out Y: bf16[8]) { grid n in 4 { Y[n] = bf16(1) } }")
    result = hkc("run", source, "--device=ref", "Y=y.npy")
    assert "4 of the 8 elements of 'Y' still hold poison" in result.stderr
    np.testing.assert_array_equal(np.load("y.npy"), [1] * 4 + [np.nan] * 4)


def test_tile_dialect_as_input():
    product = save_operands()
    hkc("compile", EXAMPLES / "split_k.tile", "--target=gfx950", "-o", "split.mlir")
    command = ["run", "split.mlir", "--device=ref", "A=a.npy", "B=b.npy", "C=c.npy"]
    hkc(*command, "-DM=24", "--schedule=tile k = 16")
    np.testing.assert_array_equal(np.load("c.npy"), product)
    assert "24" in hkc(*command, "-DM=25", status=1).stderr
    assert "has no size 'Q'" in hkc(*command, "-DQ=1", status=1).stderr


WRONG_COMMANDS = [
    ([], "name a command"),
    (["build", GEMM], "unknown command 'build'"),
    (["run"], "name the file"),
    (["run", GEMM, "--chekc"], "--check"),
    (["run", GEMM, "--device=gpu"], "the devices are auto, hip"),
    (["run", GEMM, "--device=ref", "-DM=big"], "-D takes NAME=INT"),
    (["run", GEMM, "--device=ref", "a.npy"], "expected PARAM=VALUE"),
    (["run", GEMM, "--device=ref", *SIZES, "Z=z.npy"], "no parameter 'Z'; it has A, B, C"),
    (["run", GEMM, "--device=ref", "C=a", "C=b"], "'C' is given twice"),
    (["run", "k.tile", "--device=ref", "-DN=2"], "'by' has no default"),
    (["run", "k.tile", "--device=ref", "-DN=2", "by=1", "shift=1.5"], "of type i32"),
    (["run", "k.hkb", "--check"], "needs the source"),
    (["compile", GEMM], "name a target"),
    (["compile", GEMM, "--target=gfx906"], "the targets are gfx90a, gfx942, gfx950, gfx1100, "),
    (["compile", GEMM, "--target=gfx950", "--emit=exe"], "unknown --emit 'exe'"),
    (["compile", GEMM, "--target=gfx950", "-o", "gemm.bin"], "add --emit"),
    (["compile", GEMM, "--target=sm_90a", "-o", "gemm.hip"], "compiled through CUDA"),
    (["compile", GEMM, "--target=gfx950", "-o", "gemm.ptx"], "compiled through HIP"),
    (["compile", GEMM, "--target=gfx950", "--target=gfx942"], "several targets"),
    (["compile", "k.tile", "--emit=mlir", "-o", "./k.tile"], "would replace the source"),
]


@pytest.mark.parametrize(("words", "cause"), WRONG_COMMANDS, ids=[row[1] for row in WRONG_COMMANDS])
def test_wrong_command_lines(words, cause):
    write("k.tile", SCALE)
    assert cause in hkc(*words, status=2).stderr
    assert os.listdir() == ["k.tile"]


FAULTS = [
    (["absent.tile"], "cannot read 'absent.tile': No such file"),
    (["syntax.tile"], "syntax.tile:4:"),
    (["types.tile"], "types.tile:4:"),
    (["k.mlir"], "k.mlir:1:1: error:"),
    (["k.tile", "X=absent.npy"], "cannot read 'absent.npy'"),
    (["k.tile", "X=four.npy"], "N = 4 (from 'X')"),
    (["k.tile", "-DP=2"], "N % P == 0"),
    (["k.tile", "shift=3000000000"], "shift"),
    (["k.tile", "--kernel=other"], "other"),
    (["k.tile", "--schedule=tile n ="], "error:"),
]


@pytest.mark.parametrize(("words", "cause"), FAULTS, ids=[" ".join(row[0]) for row in FAULTS])
def test_faults_leave_outputs_alone(words, cause):
    write("k.tile", SCALE)
    write("syntax.tile", SCALE.replace("* by", "* * by"))
    write("types.tile", SCALE.replace("f32(shift)", "f64(shift)"))
    write("k.mlir", SCALE.lstrip())
    np.save("four.npy", np.ones(4))
    np.save("y.npy", np.ones(5))
    before = Path("y.npy").read_bytes()
    assert cause in hkc("run", *words, "--device=ref", "by=1", "Y=y.npy", status=1).stderr
    assert Path("y.npy").read_bytes() == before


def test_sizes_must_be_known_and_fit():
    assert "size 'M'; give it a value with -D" in hkc("run", GEMM, "--device=ref", status=1).stderr
    huge = ["-DM=1000000000", "-DN=1", "-DK=1000000"]
    assert "does not fit" in hkc("run", GEMM, "--device=ref", *huge, status=1).stderr


def test_step_limit():
    source = "kernel f(inout Y: i32[1]) { grid n in 1 { while Y[0] >= 0 { Y[0] = 1 } } }"
    error = hkc("run", write("k.tile", source), "--device=ref", "--max-steps=999", status=1).stderr
    assert "999" in error


def test_print_and_assert_reach_the_user_through_a_program():
    source = write(
        "k.tile",
        "program p(X: i32[N]) { show(X) }\n"
        "kernel show(X: i32[N]) {\n"
        '  grid n in 1 { print("first {}", X[0]); assert(X[1] > 0, "second {}", X[1]) }\n}\n',
    )
    command = ["run", source, "--device=sim:gfx950", "--check", "X=x.npy"]
    np.save("x.npy", np.array([-7, 1]))
    assert hkc(*command).stdout.count("first -7\n") == 1
    np.save("x.npy", np.array([0, -2]))
    assert re.search("k.tile:3:.*second -2", hkc(*command, status=1).stderr)
