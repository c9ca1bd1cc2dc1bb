"""No command destroys a file, and no conversion destroys a value."""

import os
import subprocess
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from command import BUILD, copy_kernel, hkc, write
from numpy.testing import assert_array_equal

KERNEL = """import "lib.tile"
kernel k(X: f32[N], out Y: f32[N], out Z: f32[N]) {
  grid i in tiles(N) { Y[i] = g(X[i]); Z[i] = 1 }
}"""
# Each with a name that suits what it writes.
COMMANDS = {
    "run k.tile --device=ref X=x.npy Y={}": "y.npy",
    "run k.tile --device=sim:gfx942 X=x.npy Y={}": "y.npy",
    "run k.tile --device=ref --ranks=2 X=x.npy Y={}": "y.npy",
    "jit k.tile --target=gfx950 X=4:1:0 -o {}": "k.hkb",
    "profile k.tile --chip=mi355x X=x.npy --trace {}": "k.json",
    "explain k.tile X=x.npy -o {}": "k.html",
    "tune k.tile --chip=mi355x X=x.npy --budget=1 -o {}": "best.tile",
    "roofline --chip=h100 layers.csv --tokens=1 --pattern=2:4 --svg {}": "k.svg",
    "compile k.tile --emit=mlir -o other.mlir --depfile {}": "k.d",
    "compile k.tile --emit=mlir -o {}": "k.mlir",
    "compile k.tile --target=gfx950 --emit=hip -o {}": "k.hip",
    "compile k.tile --target=sm_90a --emit=cuda -o {}": "k.cu",
    "compile k.tile --target=gfx950 --emit=asm -o {}": "k.s",
    "compile k.tile --target=sm_90a --emit=object -o {}": "k.ptx",
    "compile k.tile --target=gfx950 --emit=object -o {}": "k.hsaco",
    "compile k.tile --target=gfx950 --emit=header -o {}": "k.h",
    "compile k.tile --target=gfx950 --emit=bundle -o {}": "k.hkb",
    "compile k.tile --target=gfx950 --emit=schedule -o {}": "best.tile",
}


def contents():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.is_file()}


@pytest.fixture
def files():
    write("k.tile", KERNEL)
    write("lib.tile", "fn g(x) { return 2 * x }")
    write("unrelated.tile", "// Nothing imports this.\nkernel other() { }")
    write("layers.csv", "out,in\n64,64\n")
    write("config.json", '{"layers": 2}')
    write("m.pt", "a checkpoint")
    np.save("x.npy", np.arange(4, dtype="f4"))
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.write("x.npy")
    return contents()


@pytest.mark.parametrize("command", COMMANDS)
def test_no_output_replaces_another_kind_of_file(files, command):
    def refuses(output):
        assert "would replace" in hkc(*command.format(output).split(), status=2).stderr

    own = Path(COMMANDS[command])
    for name in files:
        refuses(name)
    for link, name in [(os.symlink, "lib.tile"), (os.symlink, "m.pt"), (os.link, "k.tile")]:
        link(name, own)
        refuses(own)
        own.unlink()
    assert contents() == files


@pytest.mark.parametrize("command", COMMANDS)
def test_an_earlier_output_is_replaced_whatever_its_name(files, command):
    for _ in range(2):
        hkc(*command.format("result").split())
        assert os.stat("result").st_mtime > 1
        os.utime("result", (1, 1))


def test_a_schedule_that_is_imported_is_source():
    write("best.tile", "// Empty so far.")
    source = write("k.tile", 'import "best.tile"\nkernel k() { }')
    words = ["compile", source, "--target=gfx950", "--emit=schedule", "-o", "best.tile"]
    assert "-o would replace an import" in hkc(*words, status=2).stderr


def test_mlir_is_not_compiled_onto_itself(files):
    hkc("compile", "k.tile", "-o", "k.mlir")
    before = contents()
    assert "the source" in hkc("compile", "k.mlir", "-o", "./k.mlir", status=2).stderr
    for words in ["k.mlir -o k.mlir", "k.tile -o k.tile", "k.tile -o lib.tile"]:
        done = subprocess.run([BUILD / "bin/hkc-opt", *words.split()], capture_output=True)
        assert b"would replace" in done.stderr
    assert contents() == before


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("X=x.npy Y=x.npy", "'Y' would replace 'X'"),
        ("X=x.npy Y=hard.npy", "'Y' would replace 'X'"),
        ("X=soft.npy Y=x.npy", "'Y' would replace 'X'"),
        ("X=m.safetensors:w Y=here/m.safetensors:w", "'Y' would replace 'X'"),
        ("X=x{rank}.npy Y=x1.npy --ranks=2", "'Y' would replace 'X'"),
        ("N=4 Y=new.npy Z=here/new.npy", "both be written"),
        ("N=4 Y=new.npy Z=dangling.npy", "both be written"),
        ("N=4 Y=x.npy Z=hard.npy", "both be written"),
        ("N=4 Y=m.safetensors:a Z=here/m.safetensors:a", "both be written"),
        ("N=4 Y=array.safetensors", "would replace an array"),
    ],
)
def test_tensors_do_not_replace_each_other(files, words, cause):
    safetensors.numpy.save_file({"w": np.ones(4, "f4")}, "m.safetensors")
    for name in ("x0.npy", "x1.npy", "array.safetensors"):
        Path(name).write_bytes(files["x.npy"])
    os.link("x.npy", "hard.npy")
    for target, name in [("x.npy", "soft.npy"), (".", "here"), ("new.npy", "dangling.npy")]:
        os.symlink(target, name)
    before = contents()
    assert cause in hkc("run", "k.tile", "--device=ref", *words.split(), status=2).stderr
    assert contents() == before


def test_tensors_share_a_checkpoint_by_any_spelling(files):
    os.symlink(".", "here")
    words = ["Y=m.safetensors:y{rank}", "Z=here/m.safetensors:z{rank}", "--ranks=2"]
    hkc("run", "k.tile", "--device=ref", "X=x.npy", *words)
    assert sorted(safetensors.numpy.load_file("m.safetensors")) == ["y0", "y1", "z0", "z1"]


def test_two_options_do_not_share_a_file(files):
    words = ["compile", "k.tile", "-o", "k.mlir", "--depfile=./k.mlir"]
    assert "both be written" in hkc(*words, status=2).stderr
    assert contents() == files


def test_staging_spares_the_folders_own_files(files):
    safetensors.numpy.save_file({"X": np.ones(4)}, "X.safetensors")
    stage = ["tune", "k.tile", "--target=gfx950", "--budget=1"]
    assert "would replace 'X'" in hkc(*stage, "--stage=.", "X=X.safetensors", status=2).stderr
    write("plan.json", '{"holiday": true}')
    assert "plan.json" in hkc(*stage, "--stage=.", "X=x.npy", status=2).stderr
    for _ in range(2):
        hkc(*stage, "--stage=staged", "X=x.npy")
    done = subprocess.run(["staged/hkc-measure", "-o", "k.tile"], capture_output=True)
    assert b"would replace the source" in done.stderr


# ---- Conversions ----


def convert(element, values, device="ref", status=0):
    np.save("x.npy", values)
    words = [copy_kernel(element, "N"), "--device", device, "X=x.npy", "Y=y.npy"]
    return hkc("run", *words, status=status).stderr


@pytest.mark.parametrize(
    ("element", "dtype", "fits", "misfits"),
    [
        ("f16", "f4", [65519, -np.inf, np.nan, 1e-30], [65520, -1e5]),
        ("f16", "i8", [-65504], [70000]),
        ("f32", "f8", [3.4e38], [1e39]),
        ("f8e4m3", "f4", [-463, np.nan], [465, np.inf]),
        ("f4e2m1", "f4", [6.9], [7.1, np.nan]),
        ("e8m0", "f4", [2.0**127], [-1]),
        ("i8", "f4", [-128, 127], [128, -129, np.nan]),
        ("i4", "i1", [-8, 7], [8]),
        ("u32", "i4", [2**31 - 1], [-1]),
        ("i64", "u8", [2**63 - 1], [2**63]),
        ("i64", "f8", [-(2.0**63)], [2.0**63]),
    ],
)
def test_an_input_must_fit_its_parameter(element, dtype, fits, misfits):
    for value in misfits:
        error = convert(element, np.array([*fits, value], dtype), status=1)
        assert "'X' holds " in error
        assert f"at [{len(fits)}], which does not fit {element}" in error
        assert not Path("y.npy").exists()
    assert convert(element, np.array(fits, dtype)) == ""


def test_f8_is_the_chips_own():
    values = np.array([448, 288, 1], "f4")
    assert "'X' holds 448 at [0]" in convert("f8", values, "sim:gfx942", status=1)
    convert("f8", values, "sim:gfx950")
    assert_array_equal(np.load("y.npy"), values)


def test_a_scalar_must_fit_too():
    source = write("k.tile", "kernel k(s: f16) { }")
    assert "'s' is 1e5, which" in hkc("run", source, "--device=ref", "s=1e5", status=1).stderr


def set_first(element, value, file, device="ref", status=0):
    source = write("k.tile", f"kernel k(inout X: {element}[N]) {{ X[0] = {value} }}")
    return hkc("run", source, "--device", device, f"X={file}", status=status).stderr


@pytest.mark.parametrize("device", ["sim:gfx942", "sim:gfx950"])
def test_a_file_keeps_its_type_and_its_untouched_values(device):
    x = np.array([0, 1234.5678, 1e-45], "f4")
    np.save("x.npy", x)
    safetensors.numpy.save_file({"X": x}, "x.safetensors")
    for file in ("x.npy", "x.safetensors"):
        assert set_first("bf16", 1, file, device) == ""
    x[0] = 1
    assert_array_equal(np.load("x.npy"), x, strict=True)
    assert_array_equal(safetensors.numpy.load_file("x.safetensors")["X"], x, strict=True)


def test_a_result_that_its_file_cannot_hold():
    safetensors.numpy.save_file({"X": np.ones(2, "f2"), "I": np.ones(2, "i4")}, "m.safetensors")
    assert "'X' holds 100000 at [0]" in set_first("f32", 1e5, "m.safetensors", status=1)
    assert "'X' holds 0.5 at [0]" in set_first("f32", 0.5, "m.safetensors:I", status=1)
    assert "changed 1 of its 2 values" in set_first("f32", 0.1, "m.safetensors")
    saved = safetensors.numpy.load_file("m.safetensors")
    assert_array_equal(saved["X"], np.array([0.1, 1], "f2"), strict=True)
    # An array is no part of a model, and takes the type that it needs.
    np.save("x.npy", np.array([0, 2**24 + 1]))
    set_first("f32", 0.5, "x.npy")
    assert_array_equal(np.load("x.npy"), [0.5, 2**24 + 1])


def test_an_output_keeps_the_type_of_the_tensor_that_it_replaces():
    safetensors.numpy.save_file({"Y": np.zeros(2, "f4")}, "m.safetensors")
    np.save("x.npy", np.array([1.5, 2], ml_dtypes.bfloat16))
    hkc("run", copy_kernel("bf16", "N"), "--device=ref", "X=x.npy", "Y=m.safetensors")
    saved = safetensors.numpy.load_file("m.safetensors")["Y"]
    assert_array_equal(saved, np.array([1.5, 2], "f4"), strict=True)
