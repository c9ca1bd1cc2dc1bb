"""hkc.load and its callables, on NumPy arrays and the simulator."""

import re
from concurrent.futures import ThreadPoolExecutor

import hkc
import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal


def ramp(*shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


@pytest.fixture
def compiles(monkeypatch):
    """The calls of the compiler from here on."""
    calls, real = [], hkc._compiler.Source.compile_for
    monkeypatch.setattr(
        hkc._compiler.Source, "compile_for", lambda *given: calls.append(given) or real(*given)
    )
    return calls


def test_arguments_by_position_and_name(kernels):
    x, y, z = ramp(5, 8), ramp(5, 8) + 1, np.zeros((5, 8), np.float32)
    assert_array_equal(kernels.axpy(x, y), 2 * x + y)
    assert kernels["axpy"](x, y, z, 3) is z
    assert_array_equal(z, 3 * x + y)
    assert_array_equal(kernels.axpy(a=np.float32(0.5), Y=y, X=x), x / 2 + y)
    assert_array_equal(kernels(x), 5 * x)
    assert kernels.axpy(x[:0], y[:0]).shape == (0, 8)


def test_results(kernels):
    x, counts = ramp(3, 16), ramp(8, dtype=np.int32)
    assert_array_equal(kernels.halves(x), (x[:, :8] + x[:, 8:], x[:, :8] - x[:, 8:]))
    assert kernels.bump(counts, -3) is None
    assert_array_equal(counts, np.arange(8) - 3)
    assert_array_equal(kernels.iota(N=6), np.arange(6))


def test_compiles_once_for_each_kind_of_call(kernels, compiles):
    for rows in (4, 1, 70):
        for width in (8, 12):
            assert_array_equal(kernels.row_sums(ramp(rows, width)), ramp(rows, width).sum(1))
    assert len(compiles) <= 4  # Two widths; and at most two alignments of Y.
    del compiles[:]
    assert_array_equal(kernels.row_sums(ramp(4, 8), SHIFT=5), ramp(4, 8).sum(1) + 5)
    assert_array_equal(kernels.row_sums(ramp(8, 8)), ramp(8, 8).sum(1))
    assert len(compiles) == 1


def test_views(kernels):
    packed = ramp(6, 24)
    x, y, z = packed[::-1, :8], np.broadcast_to(ramp(8), (6, 8)), packed[:, 9:17]
    expected = packed.copy()
    expected[:, 9:17] = 2 * x + y
    kernels.axpy(x, y, z)
    assert_array_equal(packed, expected)


def test_four_bit_tensors(kernels):
    values = ramp(3, 6, dtype=np.int32) % 16 - 8
    codes = (values & 15).astype(np.uint8)
    packed = codes[:, ::2] | codes[:, 1::2] << 4
    assert_array_equal(kernels.widen(packed), values)
    assert_array_equal(kernels.widen(values.astype(ml_dtypes.int4)), values)
    assert_array_equal(kernels.widen(hkc.View(packed, "i4", (6, 3), (1, 6))), values.T)
    assert_array_equal(kernels.narrow(values[:, :5]).astype(np.int32), values[:, :5])


def test_dlpack(kernels):
    class Foreign:
        def __dlpack__(self):
            return ramp(5, 8).__dlpack__()

    assert_array_equal(kernels.axpy(Foreign(), ramp(5, 8)), 3 * ramp(5, 8))


def test_print_and_assert(kernels, capfd):
    kernels.positive(np.array([3], np.int32))
    assert capfd.readouterr().out == "seen 3 and 1.5\n"
    with pytest.raises(hkc.KernelAssertionError, match=r"kernels.tile:\d+:\d+.*X\[0\] is -2"):
        kernels.positive(np.array([-2], np.int32))


X = ramp(5, 8)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((X,), {}, "'Y' is missing"),
        ((X, X, None, 1, 2), {}, "takes 4 arguments, not 5"),
        ((X, X), {"X": X}, "'X' is given twice"),
        ((X, X), {"b": 1}, "has no 'b'"),
        ((X, [1]), {}, "'Y' takes an array or a tensor, not list"),
        ((X, X), {"a": "1"}, "'a' takes a number"),
        ((X, X), {"a": 2**64}, "cannot hold"),
        ((X, X), {"M": 1.5}, "i64"),
        ((X, X.astype(np.float64)), {}, "must have the type f32, not f64"),
        ((X, X.astype(np.complex64)), {}, "which the language lacks"),
        ((X, X.astype(">f4")), {}, "byte order"),
        ((X, X[:4]), {}, "it must be 5, with M = 5 (from 'X')"),
        ((X, X[0]), {}, "rank"),
        ((X, X, X), {}, "'Z' is written, and overlaps 'X'"),
        ((X, X, np.broadcast_to(X, X.shape)), {}, "read-only"),
        ((X, hkc.View(X, "f32", (5, 8), offset=4)), {}, "outside its buffer"),
    ],
)
def test_wrong_arguments(kernels, arguments, keywords, message):
    with pytest.raises(hkc.ArgumentError, match=re.escape(message)):
        kernels.axpy(*arguments, **keywords)


def test_compile_errors(source, tmp_path):
    (tmp_path / "bad.tile").write_text("kernel k(out Y: f32[N]) {\n  grid i in N { Y[i] = z }\n}\n")
    with pytest.raises(hkc.CompileError, match=r"bad.tile:2:\d+: error: .*'z'"):
        hkc.load(tmp_path / "bad.tile")(N=1)
    with pytest.raises(hkc.CompileError, match=r"none\.tile"):
        hkc.load(tmp_path / "none.tile")
    with pytest.raises(hkc.CompileError, match="error"):
        hkc.load(source, schedule="tile q = 8").axpy(X, X)
    with pytest.raises(hkc.ArgumentError, match="'Q'"):
        hkc.load(source, defines={"Q": 1})
    with pytest.raises(AttributeError, match="it has axpy, "):
        _ = hkc.load(source).apxy


@pytest.mark.parametrize("device", ["sim:gfx942", "sim:gfx950"])
def test_a_module_keeps_the_source_that_it_loaded(tmp_path, device):
    """Each new layout is compiled when it comes, here after every kind of edit."""
    text = """import "link.tile"; import "std/math.tile" // \xe9
      kernel k(A: f32[M, N], out C: f32[M, N]) {
        grid m in M, n in N { C[m, n] = f(A[m, n]) + 1 }
      }"""
    main, imported = tmp_path / "k.tile", tmp_path / "f.tile"
    main.write_text(text, encoding="latin-1")
    imported.write_text('import "k.tile"\nfn f(x) { return 2 * x }')
    (tmp_path / "link.tile").symlink_to(imported)
    loaded = hkc.load(main, device=device)
    imported.write_text("fn f(x) { return 3 * x }")
    assert_array_equal(loaded(X), 2 * X + 1)
    main.write_text(text.replace("+ 1", "+ 5"))
    assert_array_equal(loaded(X.T), 2 * X.T + 1)
    assert_array_equal(hkc.load(main, device=device)(X), 3 * X + 5)
    main.unlink()
    imported.unlink()
    (tmp_path / "std").mkdir()
    (tmp_path / "std/math.tile").write_text("a file that would hide the library's")
    assert_array_equal(loaded(X[::2, ::2]), 2 * X[::2, ::2] + 1)


def test_bundles_need_no_compiler(run, build, source, tmp_path, monkeypatch):
    path = tmp_path / "k.hkb"
    run(build / "bin/hkc", "compile", source, "--kernel=five_times", "--target=gfx942", "-o", path)
    monkeypatch.setattr(hkc._compiler, "library", None)
    program = hkc.load(path)
    with ThreadPoolExecutor(4) as pool:
        inputs = [ramp(rows, 8).T if rows % 2 else ramp(rows, 8) for rows in range(1, 13)]
        for x, z in zip(inputs, pool.map(program, inputs)):
            assert_array_equal(z, 5 * x)
    with pytest.raises(hkc.BundleError, match="--target gfx950"):
        hkc.load(path, device="sim:gfx950")(X)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(hkc.BundleError, match=r"k\.hkb: the bundle is damaged"):
        hkc.load(path)
