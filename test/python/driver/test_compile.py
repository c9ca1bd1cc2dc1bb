"""`hkc compile`: its outputs, its report, bundles and users' own device functions."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import EXAMPLES, GEMM, LLVM_TOOLS, copy_kernel, hkc, write


def report(*words):
    return json.loads(hkc("compile", *words, "--json").stdout)["kernels"]


@pytest.mark.parametrize(
    ("target", "name", "sign"),
    [
        ("gfx950", "k.mlir", b"tile.kernel @copy"),
        ("gfx950", "k.hip", b'extern "C"'),
        ("gfx942", "k.s", b"; copy.tile:2\n"),
        ("gfx950", "k.hsaco", b"\x7fELF"),
        ("sm_90a", "k.cu", b'extern "C"'),
        ("sm_90a", "k.ptx", b".target sm_90a"),
        ("sm_90a", "k.h", b"hkc/runtime.h"),
    ],
)
def test_the_ending_chooses_the_output(target, name, sign):
    assert hkc("compile", copy_kernel("f32"), "--target", target, "-o", name).stdout == ""
    assert sign in Path(name).read_bytes()


def test_source_is_the_default_output():
    command = ["compile", copy_kernel("f32"), "--target=gfx950"]
    assert hkc(*command).stdout == hkc(*command, "--emit=hip").stdout != ""


def test_the_report_counts_what_the_disassembler_sees():
    (kernel,) = report(GEMM, "--target=gfx950", "-o", "gemm.hsaco")
    loop = max(kernel["loops"], key=lambda loop: loop["mfma"])
    assert (loop["file"], loop["line"]) == ("gemm.tile", 5)
    listing = subprocess.check_output(
        [LLVM_TOOLS / "llvm-objdump", "-d", "--symbolize-operands", "gemm.hsaco"], text=True
    )
    bodies = re.findall(r"(?s)<(L\d+)>:(?=(.*branch\w* \1\b))", listing)
    patterns = {"mfma": "v_mfma", "lds_reads": "ds_read", "barriers": "s_barrier"}
    counted = [{key: body.count(word) for key, word in patterns.items()} for _, body in bodies]
    assert {key: loop[key] for key in patterns} in counted
    assert sum(b["slots"] * b["slot_bytes"] for b in kernel["buffers"]) > 0
    notes = subprocess.check_output([LLVM_TOOLS / "llvm-readelf", "-n", "gemm.hsaco"], text=True)
    assert re.search(rf"\.vgpr_count: +{kernel['vgprs'] + kernel['agprs']}\n", notes)


def test_a_printed_schedule_can_be_pasted_back():
    schedule = hkc("compile", GEMM, "--target=gfx942", "--emit=schedule").stdout
    pasted = write("gemm.tile", GEMM.read_text() + schedule)
    assert hkc("compile", pasted, "--target=gfx942", "--emit=schedule").stdout == schedule


def test_an_impossible_schedule_leaves_the_output_alone():
    write("gemm.hsaco", "kept")
    schedule = "--schedule=tile m = 128, n = 128, k = 128; loop k: stages = 3"
    error = hkc("compile", GEMM, "--target=gfx942", schedule, "-o", "gemm.hsaco", status=1).stderr
    assert "KiB" in error
    assert Path("gemm.hsaco").read_text() == "kept"


def test_spills_are_located_and_can_be_errors():
    source = write(
        "k.tile",
        "kernel f(X: f32[T, 256], out Y: f32[256]) {\n  grid g in 1 {\n"
        "    axis a = 256; axis b = 256\n    var s = f32[a, b](1)\n"
        "    for t in T { s = s * X[t, a] + X[t + 1, b] }\n    Y[a] = sum[b](s)\n  }\n}\n"
        "schedule f { waves = 2 }\n",
    )
    command = ["compile", source, "--target=gfx942", "-o", "k.s"]
    assert re.search(
        r"k.tile:1:\d+: error: .* spills", hkc(*command, "--no-spills", status=1).stderr
    )
    assert not Path("k.s").exists()


def test_a_bundle_serves_every_shape_and_target():
    targets = ["--target=gfx942", "--target=gfx950", "--target=sm_90a"]
    hkc("compile", copy_kernel("f16"), *targets, "-o", "k.hkb")
    for device, shape in [("sim:gfx942", (16, 64)), ("sim:gfx950", (7, 9)), ("sim:gfx950", (0, 8))]:
        x = np.random.default_rng(0).normal(size=shape).astype("f2")
        np.save("x.npy", x)
        hkc("run", "k.hkb", "--device", device, "X=x.npy", "Y=y.npy")
        np.testing.assert_array_equal(np.load("y.npy"), x, strict=True)

    whole = Path("k.hkb").read_bytes()
    for damaged in [whole[:-9], whole[:99] + bytes([whole[99] ^ 1]) + whole[100:], b""]:
        Path("k.hkb").write_bytes(damaged)
        assert "cannot read 'k.hkb'" in hkc("run", "k.hkb", "X=x.npy", status=1).stderr


TWO_STEPS = """
program twice(X: f32[N], out Y: f32[N]) { temp T: f32[N]; add(X, T); add(T, Y) }
kernel add(X: f32[N], out Y: f32[N]) { grid n in tiles(N) { Y[n] = X[n] + 1 } }
program both(X: f32[N], out Y: f32[N]) { temp T: f32[N]; add(X, T); double(T, Y) }
kernel double(X: f32[N], out Y: f32[N]) { grid n in tiles(N) { Y[n] = X[n] * 2 } }
"""


def test_several_entries():
    source = write("k.tile", TWO_STEPS)
    assert "--kernel" in hkc("compile", source, "--target=gfx950", status=1).stderr
    hkc("compile", source, "--all", "--target=gfx950", "-o", "k.hkb")
    np.save("x.npy", np.arange(3))
    for name, expected in {"twice": [2, 3, 4], "both": [2, 4, 6], "double": [0, 2, 4]}.items():
        hkc("run", "k.hkb", "--device=sim:gfx950", "--kernel", name, "X=x.npy", "Y=y.npy")
        assert np.load("y.npy").tolist() == expected
    words = ["compile", source, "--kernel=both", "--target=gfx950", "--emit=asm"]
    assert hkc(*words).stdout.count(".amdhsa_kernel ") == 1
    assert hkc(*words, "--schedule=launch = separate").stdout.count(".amdhsa_kernel ") == 2


def test_the_launcher_picks_a_schedule_by_size():
    source = write(
        "k.tile",
        "kernel f(out Y: i64[N]) { grid n in tiles(N) { Y[n] = n.begin } }\n"
        "schedule f { tile n = 256 }\n"
        "schedule f when N <= 100 { tile n = 32 }\n"
        "schedule f on gfx942 when N <= 400 { tile n = 16 }\n"
        "schedule f when N <= 400 { tile n = 128 }\n",
    )
    hkc("compile", source, "--target=gfx950", "-o", "k.hkb")
    for file, device in [("k.hkb", "sim:gfx950"), (source, "sim:gfx950"), (source, "ref")]:
        for n, tile in [(100, 32), (101, 128), (600, 256)]:
            hkc("run", file, "--device", device, f"-DN={n}", "Y=y.npy")
            np.testing.assert_array_equal(np.load("y.npy"), np.arange(n) // tile * tile)


def test_the_dependency_file_lists_imports():
    Path("my kernels").mkdir()
    for name in ["paged_decode.tile", "softmax_step.tile"]:
        write(f"my kernels/{name}", (EXAMPLES / name).read_text())
    sizes = ["-DG=4", "-DD=64", "-DP=16"]
    hkc("compile", "my kernels/paged_decode.tile", *sizes, "-o", "a.mlir", "--depfile=a.d")
    rule = Path("a.d").read_text().replace(f"{Path.cwd()}/", "")
    assert rule == "a.mlir: my\\ kernels/paged_decode.tile \\\n  my\\ kernels/softmax_step.tile\n"
