"""What the hot loops hold, counted from the machine code and by the simulator."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
HKC = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve() / "bin" / "hkc"


def hkc(command, example, *arguments, env=None):
    words = [HKC, command, ROOT / "examples" / example, *map(str, arguments)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, env=env, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def report(tmp_path, example, target, *arguments):
    """The kernel, and its first matrix loop: the one over whole tiles."""
    output = ["--report", "--json", "-o", tmp_path / "out.s"]
    kernel = json.loads(hkc("compile", example, "--target", target, *output, *arguments))
    return kernel["kernels"][0], kernel["kernels"][0]["loops"][0]


@pytest.mark.parametrize(
    ("example", "reads"), [("gemm.tile", 24), ("linear_silu.tile", 32), ("gated_mlp.tile", 48)]
)
def test_gfx950_loop(tmp_path, example, reads):
    kernel, loop = report(tmp_path, example, "gfx950")
    assert loop["valu"] == 0
    assert loop["lds_reads"] * 64 <= reads * loop["mfma"]
    assert loop["direct_loads"] > 0
    assert loop["loads"] == loop["lds_writes"] == loop["vmcnt0"] == loop["accumulator_moves"] == 0
    assert kernel["scratch_bytes"] == 0


def test_gfx942_loop(tmp_path):
    kernel, loop = report(tmp_path, "gemm.tile", "gfx942")
    assert (
        loop["valu"] == loop["vmcnt0"] == loop["accumulator_moves"] == kernel["scratch_bytes"] == 0
    )


def test_four_waves_keep_their_sums_in_accumulators(tmp_path):
    schedule = ["--schedule", "tile m = 256, n = 256; waves = 4"]
    kernel, loop = report(tmp_path, "gemm_fp8.tile", "gfx950", *schedule)
    assert kernel["agprs"] == 256
    assert loop["valu"] == loop["accumulator_moves"] == kernel["scratch_bytes"] == 0


def test_forward_loop(tmp_path):
    kernel, loop = report(tmp_path, "attention.tile", "gfx950", "-DD=128")
    steps = loop["mfma"] // 32
    assert loop["valu"] <= 175 * steps
    assert loop["barriers"] == 2 * steps
    assert loop["vmcnt0"] == loop["accumulator_moves"] == kernel["scratch_bytes"] == 0


@pytest.mark.parametrize("head", [64, 128])
def test_backward_loops(tmp_path, head):
    kernel, _ = report(tmp_path, "attention_backward.tile", "gfx950", f"-DD={head}")
    assert len(kernel["loops"]) == 3  # masked, whole, masked
    assert not any(loop["accumulator_moves"] or loop["scratch"] for loop in kernel["loops"])


@pytest.mark.parametrize(
    ("example", "code"), [("gemm_mxfp8.tile", ""), ("gemm_mxfp4.tile", "cbsz:4")]
)
def test_block_scales_go_to_the_matrix_unit(example, code):
    products = re.findall(r"v_mfma.*", hkc("compile", example, "--target=gfx950", "--emit=asm"))
    assert products
    assert all(line.startswith("v_mfma_scale") and code in line for line in products)


def test_few_rows_fill_the_chip():
    def launches(rows, columns, *more):
        sizes = [f"-DM={rows}", f"-DN={columns}", "-DK=8192"]
        result = json.loads(hkc("profile", "gemm.tile", "--chip=mi355x", "--json", *sizes, *more))
        return [launch["workgroups"] for launch in result["launches"]]

    assert all(launches(rows, 4096)[0] >= 128 for rows in (1, 64))
    parts, _ = launches(16, 64)
    assert parts >= 16
    assert launches(16, 64, "--schedule=batch = invariant") == [1]


def test_odd_tiles_take_no_padding(tmp_path):
    kernel, loop = report(tmp_path, "gemm.tile", "gfx950", "--schedule", "tile m = 192, n = 256")
    assert kernel["lds_bytes"] == 2 * (192 + 256) * 64 * 2
    assert loop["mfma"] % 48 == 0


@pytest.mark.parametrize("chip", ["gfx942", "gfx950"])
@pytest.mark.parametrize(
    ("example", "arguments"),
    [
        ("gemm.tile", ["-DM=256"]),
        ("gemm.tile", ["-DM=256", "--schedule", "tile m = 256, n = 256"]),
        ("gemm.tile", ["-DM=256", "--schedule", "tile m = 96, n = 192, k = 32"]),
        ("gemm_fp8.tile", ["-DM=256", "--schedule", "tile m = 256, n = 256; waves = 4"]),
        ("linear_silu.tile", ["-DT=256", "--schedule", "tile t = 128, n = 128"]),
        (
            "gemm_layouts.tile",
            ["-DM=256", "--kernel", "gemm_tn", "--schedule", "tile m = 128, n = 128"],
        ),
    ],
)
def test_no_bank_conflicts(tmp_path, chip, example, arguments):
    profile = tmp_path / "profile.json"
    env = {**os.environ, "HKC_SIM_PROFILE": str(profile), "HKC_CACHE_DIR": str(tmp_path)}
    hkc("run", example, "--device", f"sim:{chip}", "-DN=256", "-DK=256", *arguments, env=env)
    assert json.loads(profile.read_text())["lds_conflict_cycles"] == 0


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_90a"])
@pytest.mark.parametrize(
    ("example", "define"), [("gemm.tile", []), ("attention.tile", ["-DD=128"])]
)
def test_the_printed_schedule_gives_the_same_source(tmp_path, target, example, define):
    common = ["--target", target, *define]
    schedule = hkc("compile", example, *common, "--emit", "schedule")
    pasted = tmp_path / example
    pasted.write_text(f'import "{ROOT / "examples" / example}"\n{schedule}')
    assert hkc("compile", pasted, *common, "--kernel", pasted.stem) == hkc(
        "compile", example, *common
    )


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
@pytest.mark.parametrize(
    ("example", "arguments", "inputs"),
    [
        ("rmsnorm.tile", ["-DN=4096"], 2),
        ("softmax.tile", ["-DN=4096", "--kernel", "softmax_rows"], 1),
        ("layernorm.tile", ["-DN=4096", "--kernel", "residual_layernorm"], None),
        ("rope.tile", ["-DD=128"], None),
    ],
)
def test_streaming_kernels_use_whole_vectors(target, example, arguments, inputs):
    text = hkc("compile", example, "--target", target, "--emit", "asm", *arguments)
    opcodes = re.findall(r"^\t(\w+)", text, re.MULTILINE)
    accesses = [op for op in opcodes if op.startswith(("buffer_", "global_", "flat_", "scratch_"))]
    assert set(accesses) == {"buffer_load_dwordx4", "buffer_store_dwordx4"}
    if inputs:  # each is as large as the output, and is read once
        stores = accesses.count("buffer_store_dwordx4")
        assert accesses.count("buffer_load_dwordx4") == inputs * stores


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_90a"])
@pytest.mark.parametrize("kernel", ["linear_2_4_fp8", "linear_2_4 -DT=1 -DN=4096"])
def test_sparse_operands_reach_the_sparse_units(target, kernel):
    options = ["--target", target, "--emit=asm", "--kernel", *kernel.split()]
    text = hkc("compile", "gemm_2_4.tile", *options)
    assert "v_smfmac" in text or "wgmma.mma_async.sp" in text
    dense_or_slow = ["v_mfma", "mma_async.sync", "scratch_", "buffer_load_u", "ld.global"]
    assert not [word for word in dense_or_slow if f"\t{word}" in text or f".{word}" in text]


@pytest.mark.skipif(not shutil.which("ptxas"), reason="only ptxas counts registers")
@pytest.mark.parametrize(
    ("example", "define"), [("gemm.tile", []), ("attention.tile", ["-DD=128"])]
)
@pytest.mark.parametrize("target", ["sm_80", "sm_86", "sm_89", "sm_120a"])
def test_mma_sync_loop(tmp_path, example, define, target):
    """Operands arrive by cp.async and ldmatrix, and nothing spills."""
    _, loop = report(tmp_path, example, target, "--no-spills", *define)
    assert loop["direct_loads"] > 0
    assert loop["loads"] == loop["lds_writes"] == 0
    ptx = (tmp_path / "out.s").read_text()
    assert "mma.sync.aligned.m16n8k16" in ptx
    assert "ldmatrix" in ptx
    assert "ld.shared" not in ptx


def test_accumulators_stay_in_32_bit_registers():
    """From pairs, ptxas would copy them at every step."""
    ptx = hkc("compile", "gemm.tile", "--target=sm_120a", "--emit=asm")
    assert "mma.sync" in ptx
    assert not re.search(r"mov\.b64\s+\{", ptx)


@pytest.mark.parametrize(
    ("example", "options", "version"),
    [
        ("add.tile", [], "8.0"),
        ("split_k_atomic.tile", ["--schedule=tile m = 16, n = 16"], "8.2"),
        ("gemm_2_4.tile", ["--kernel=linear_2_4", "-DT=128", "-DN=128", "-DK=64"], "8.2"),
    ],
)
def test_hopper_asks_for_a_later_ptx_only_where_it_must(example, options, version):
    source, ptx = (
        hkc("compile", example, "--target=sm_90a", f"--emit={kind}", *options)
        for kind in ("cuda", "asm")
    )
    assert f"\n.version {version}\n" in ptx
    assert re.search("Compile with: .*(..)\n", source)[1] == version.replace(".", "")


@pytest.mark.parametrize(("chip", "unit"), [("mi210", "MFMA"), ("rx9070xt", "WMMA")])
def test_a_profile_names_the_chips_own_matrix_unit(chip, unit):
    sizes = [f"-D{name}=128" for name in "MNK"]
    assert re.findall("MFMA|WMMA", hkc("profile", "gemm.tile", "--chip", chip, *sizes)) == [unit]


def test_a_report_names_wmma(tmp_path):
    text = hkc("compile", "gemm.tile", "--target=gfx1201", "--report", "-o", tmp_path / "out.s")
    assert re.findall("MFMA|WMMA", text) == ["WMMA"]


@pytest.mark.parametrize(
    ("target", "types"),
    [("sm_86", "bf16.bf16"), ("sm_89", "e4m3.e4m3"), ("sm_120a", "e4m3.e4m3")],
)
def test_8_bit_floats_are_widened_only_where_they_must_be(target, types):
    ptx = hkc("compile", "gemm_fp8.tile", "--target", target, "--emit=asm")
    assert {f"f32.{types}.f32"} == set(re.findall(r"mma\.sync\S*\.row\.col\.(\S+)", ptx))
