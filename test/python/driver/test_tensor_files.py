"""Tensor files, against NumPy and the safetensors package."""

import io
import os
import resource
import signal
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy
from command import copy_kernel, hkc, write

VALUES = np.arange(24).reshape(2, 3, 4)


def run_copy(element, source, destination="y.npy", shape="M, N", **options):
    kernel = copy_kernel(element, shape)
    return hkc("run", kernel, "--device=ref", f"X={source}", f"Y={destination}", **options)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "dtype", ["?", "i1", "u1", ">i2", "<u2", ">i4", "u4", ">u8", "i8", ">f2", ">f4", "f8", "g"]
)
def test_npy_of_any_type_and_order(dtype, order):
    x = np.array(VALUES, dtype, order=order)
    np.save("x.npy", x)
    run_copy("f32", "x.npy", shape="B, M, N")
    np.testing.assert_array_equal(np.load("y.npy"), x.astype("f4"), strict=True)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_npy_versions(version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, VALUES[0], version)
    run_copy("i64", "x.npy")
    np.testing.assert_array_equal(np.load("y.npy"), VALUES[0], strict=True)


@pytest.mark.parametrize(
    ("element", "dtype", "stored"),
    [
        ("bf16", ml_dtypes.bfloat16, "f4"),
        ("f16", "f2", "f2"),
        ("f8e4m3", ml_dtypes.float8_e4m3fn, "f4"),
        ("f8e5m2fnuz", ml_dtypes.float8_e5m2fnuz, "f4"),
        ("f4e2m1", ml_dtypes.float4_e2m1fn, "f4"),
    ],
)
def test_floats_round_to_the_parameter(element, dtype, stored):
    x = np.random.default_rng(0).normal(size=(5, 7)).astype("f4")
    np.save("x.npy", x)
    run_copy(element, "x.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x.astype(dtype).astype(stored), strict=True)


def test_large_integers_and_bfloat16_are_exact():
    for element, x in [
        ("u64", np.array([[2**64 - 1, 2**53 + 1]], "u8")),
        ("i4", np.arange(-8, 7, dtype="i1").reshape(3, 5)),
        ("f32", VALUES[1].astype(ml_dtypes.bfloat16)),
        ("f32", np.zeros((0, 3), "f4")),
    ]:
        np.save("x.npy", x)
        assert run_copy(element, "x.npy").stderr == ""
        np.testing.assert_array_equal(np.load("y.npy"), x)


def test_integers_that_change_get_a_warning():
    np.save("x.npy", np.array([[1.0, 2.5, 127.9]]))
    assert "changed 2 of its 3 values" in run_copy("i8", "x.npy").stderr


def test_safetensors_keeps_the_other_tensors():
    x = VALUES[0].astype(ml_dtypes.bfloat16)
    odd = np.arange(3, dtype="u1")
    safetensors.numpy.save_file({"a:b.w": x, "odd": odd}, "m.safetensors", {"note": "kept"})
    run_copy("f32", "m.safetensors:a:b.w", "m.safetensors:result")
    with safetensors.safe_open("m.safetensors", "np") as file:
        assert file.metadata() == {"note": "kept"}
        np.testing.assert_array_equal(file.get_tensor("odd"), odd, strict=True)
        np.testing.assert_array_equal(file.get_tensor("result"), x.astype("f4"), strict=True)
    error = run_copy("f32", "m.safetensors:absent", status=1).stderr
    assert "no tensor 'absent'; it has a:b.w, odd, result" in error


def saved(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


NPY = saved(VALUES[0])
TENSORS = safetensors.numpy.save({"X": VALUES[0]})
DAMAGED = [
    ("x.npy", b"", "it is empty"),
    ("x.npy", b"1,2,3\n", "does not begin like a .npy file"),
    ("x.npy", b"PK\3\4", "archive"),
    ("x.npy", NPY[:40], "truncated inside its header"),
    ("x.npy", NPY[:-1], "needs 96 bytes of data, and it has 95"),
    ("x.npy", NPY + b"\0", "too long"),
    ("x.npy", NPY.replace(b"shape", b"shope"), "header is damaged"),
    ("x.npy", NPY.replace(b"(3, 4)", b"(3,-4)"), "no array has the shape [3, -4]"),
    ("x.npy", NPY.replace(b"\1\0", b"\7\0", 1), "version, 7, is unknown"),
    ("x.npy", saved(np.zeros((2, 2), "c8")), "'<c8' is not"),
    ("x.npy", saved(np.zeros((2, 2), "i4,f4")), "records"),
    ("x.npy", saved(np.zeros((2, 2), ml_dtypes.float8_e4m3fn)), "which 8-bit"),
    ("x.safetensors", NPY, "does not begin like a .safetensors file"),
    ("x.safetensors", TENSORS[:20], "truncated inside its header"),
    ("x.safetensors", TENSORS[:-1], "truncated inside the tensor 'X'"),
    ("x.safetensors", TENSORS.replace(b"[3,4]", b"[3,5]"), "wrong for I64[3, 5]"),
    ("x.safetensors", TENSORS.replace(b"I64", b"C64"), "has the type C64"),
    ("x.safetensors", (10**6).to_bytes(8, "little") + b'{"a":' + b"[" * 10**6, "nests too deeply"),
]


@pytest.mark.parametrize(("name", "contents", "cause"), DAMAGED, ids=[row[2] for row in DAMAGED])
def test_damaged_files_name_the_cause(name, contents, cause):
    Path(name).write_bytes(contents)
    write("y.npy", "kept")
    error = run_copy("f32", name, status=1).stderr
    assert f"cannot read '{name}'" in error
    assert cause in error
    assert Path("y.npy").read_text() == "kept"


def test_a_failed_write_leaves_every_output_alone():
    kernel = write(
        "two.tile",
        "kernel two(out X: f32[4], out Y: f32[N]) { grid n in tiles(N) { X[n] = 1; Y[n] = 2 } }",
    )
    write("x.npy", "kept")
    write("y.npy", "kept")

    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    command = ["run", kernel, "--device=ref", "-DN=5000", "X=x.npy"]
    assert "cannot write 'absent/y.npy'" in hkc(*command, "Y=absent/y.npy", status=1).stderr
    assert "cannot write" in hkc(*command, "Y=y.npy", status=1, preexec_fn=limit_file_size).stderr
    assert "both be written" in hkc(*command, "Y=./x.npy", status=2).stderr
    assert Path("x.npy").read_text() == Path("y.npy").read_text() == "kept"
    assert sorted(os.listdir()) == ["two.tile", "x.npy", "y.npy"]


def test_outputs_follow_links_and_keep_permissions():
    np.save("x.npy", VALUES[0])
    os.chmod(write("real.npy", ""), 0o600)
    os.symlink("real.npy", "y.npy")
    run_copy("i64", "x.npy")
    np.testing.assert_array_equal(np.load("real.npy"), VALUES[0])
    assert os.stat("real.npy").st_mode & 0o777 == 0o600
