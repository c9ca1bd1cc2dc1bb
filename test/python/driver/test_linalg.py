"""linalg through stock mlir-opt with the plugin, and then `hkc run`, against NumPy."""

import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from command import BUILD, EXAMPLES, LLVM_TOOLS, hkc

NAMES = {"float32": "f32", "float16": "f16", "int8": "i8", "int32": "i32", "bool": "i1"}
RANDOM = np.random.default_rng(0)


def small(*shape, dtype=np.float32):
    return RANDOM.integers(-4, 5, shape).astype(dtype)


def convert(source):
    plugin = f"--load-dialect-plugin={BUILD}/lib/HkcPlugin.so"
    pipeline = "--pass-pipeline=builtin.module(convert-linalg-to-tile)"
    command = [LLVM_TOOLS / "mlir-opt", plugin, pipeline, "-o", "tile.mlir"]
    done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return "tile.mlir"


def execute(path, arrays, device="ref"):
    for index, array in enumerate(arrays):
        np.save(f"{index}.npy", array)
    hkc("run", path, "--device", device, *(f"arg{i}={i}.npy" for i in range(len(arrays))))
    return [np.load(f"{index}.npy") for index in range(len(arrays))]


def run(body, *arrays, device="ref"):
    """In `body`, array 0 is `%0` and has the type `!t0`."""
    types = [f"memref<{'?x' * array.ndim}{NAMES[array.dtype.name]}>" for array in arrays]
    aliases = "".join(f"!t{index} = {name}\n" for index, name in enumerate(types))
    parameters = ", ".join(f"%{index}: !t{index}" for index in range(len(arrays)))
    source = f"{aliases}func.func @f({parameters}) {{\n{body}\nreturn\n}}"
    return execute(convert(source), arrays, device)


@pytest.mark.parametrize("device", ["ref", "sim:gfx942", "sim:gfx950"])
def test_matmul(device):
    a, b = small(37, 72), small(72, 40)
    path = convert((EXAMPLES / "mlir/matmul.mlir").read_text())
    *_, c = execute(path, [a, b, np.full((37, 40), np.nan, np.float32)], device)
    np.testing.assert_array_equal(c, a @ b)


def test_matmul_has_the_loop_of_the_same_kernel_in_source():
    def loop_of(path):
        assembly = hkc("compile", path, "--target", "gfx950", "--emit", "asm").stdout
        words = [line.split()[0] for line in assembly.splitlines() if line.startswith(("\t", " "))]
        matrix = [index for index, word in enumerate(words) if word.startswith("v_mfma")]
        return sorted(word for word in words[matrix[0] : matrix[-1]] if word[:2] in ("v_", "ds"))

    Path("same.tile").write_text(
        (EXAMPLES / "gemm.tile")
        .read_text()
        .replace("C: bf16", "C: f32")
        .replace("bf16(acc)", "acc")
    )
    maps = ", ".join(f"affine_map<(m, n, k) -> ({pair})>" for pair in ("m, k", "n, k", "m, n"))
    source = (EXAMPLES / "mlir/matmul.mlir").read_text()
    source = source.replace("linalg.matmul ", f"linalg.matmul indexing_maps = [{maps}] ")
    assert loop_of(convert(source)) == loop_of("same.tile")


@pytest.mark.parametrize(("narrow", "wide"), [(np.int8, np.int32), (np.float16, np.float16)])
def test_batch_matmul_accumulates(narrow, wide):
    a, b, c = small(3, 5, 9, dtype=narrow), small(3, 9, 7, dtype=narrow), small(3, 5, 7, dtype=wide)
    *_, actual = run("linalg.batch_matmul ins(%0, %1 : !t0, !t1) outs(%2 : !t2)", a, b, c)
    np.testing.assert_array_equal(actual, c + a.astype(wide) @ b.astype(wide))


def test_convolution():
    image, kernel, out = small(1, 7, 9, 3), small(3, 3, 3, 4), small(1, 3, 4, 4)
    body = """linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>}
              ins(%0, %1 : !t0, !t1) outs(%2 : !t2)"""
    windows = np.lib.stride_tricks.sliding_window_view(image, (3, 3), (1, 2))[:, ::2, ::2]
    expected = out + np.einsum("nhwcij,ijcf->nhwf", windows, kernel)
    np.testing.assert_array_equal(run(body, image, kernel, out)[2], expected)


@pytest.mark.parametrize("device", ["ref", "sim:gfx950"])
def test_several_ops_make_a_program(device):
    x = small(5, 300)
    body = """
      %c0 = arith.constant 0 : index
      %lowest = arith.constant 0xFF800000 : f32
      %rows = memref.dim %0, %c0 : !t0
      %peak = memref.alloc(%rows) : memref<?xf32>
      linalg.fill ins(%lowest : f32) outs(%peak : memref<?xf32>)
      linalg.reduce { arith.maximumf } ins(%0 : !t0) outs(%peak : memref<?xf32>) dimensions = [1]
      linalg.generic {iterator_types = ["parallel", "parallel"], indexing_maps = [
          affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j, i)>]}
          ins(%0, %peak : !t0, memref<?xf32>) outs(%1 : !t1) {
      ^bb0(%x: f32, %p: f32, %old: f32):
        %j = linalg.index 1 : index
        %i32 = arith.index_cast %j : index to i32
        %column = arith.sitofp %i32 : i32 to f32
        %shifted = arith.subf %x, %p : f32
        %y = arith.addf %shifted, %column : f32
        linalg.yield %y : f32
      }
      memref.dealloc %peak : memref<?xf32>"""
    x[2, 200] = np.nan
    _, actual = run(body, x, small(300, 5), device=device)
    np.testing.assert_array_equal(actual, (x - x.max(1, keepdims=True) + np.arange(300)).T)


def unsigned(x):
    return x.view(np.uint8)


@pytest.mark.parametrize(
    ("op", "dtype", "expected"),
    [
        ("addi", np.int8, lambda x: x.sum((0, 2), dtype=np.int8)),
        ("minsi", np.int8, lambda x: x.min((0, 2))),
        ("maxui", np.int8, lambda x: unsigned(x).max((0, 2)).view(np.int8)),
        ("minnumf", np.float16, lambda x: x.min((0, 2))),
        ("ori", bool, lambda x: x.any((0, 2))),
        ("andi", bool, lambda x: x.all((0, 2))),
    ],
)
def test_reductions(op, dtype, expected):
    x = RANDOM.integers(0, 2, (2, 200, 2)) if dtype is bool else small(2, 200, 2) * 30
    x, first = x.astype(dtype), np.roll(x[:1, :, :1], 1, 1).astype(dtype)
    body = f"linalg.reduce {{ arith.{op} }} ins(%0 : !t0) outs(%1 : !t1) dimensions = [0, 2]"
    together = np.concatenate([x.transpose(1, 0, 2).reshape(1, 200, 4), first], 2)
    np.testing.assert_array_equal(run(body, x, first.ravel())[1], expected(together))


def elementwise(cases, a, b):
    """Runs each `(text, expected)` on all pairs of `a` and `b`, as the outputs of one op."""
    a, b = (grid.ravel() for grid in np.meshgrid(a, b))
    with np.errstate(all="ignore"):
        expected = [function(a, b) for _, function in cases]
    element, results = NAMES[a.dtype.name], [NAMES[array.dtype.name] for array in expected]
    outputs = range(2, len(cases) + 2)
    body = f"""
      linalg.generic {{iterator_types = ["parallel"],
          indexing_maps = [{", ".join(["affine_map<(i) -> (i)>"] * (len(cases) + 2))}]}}
          ins(%0, %1 : !t0, !t1)
          outs({", ".join(f"%{i}" for i in outputs)} : {", ".join(f"!t{i}" for i in outputs)}) {{
      ^bb0(%a: {element}, %b: {element}, {", ".join(f"%o{i}: {t}" for i, t in enumerate(results))}):
        {" ".join(f"%r{i} = {text}" for i, (text, _) in enumerate(cases))}
        linalg.yield {", ".join(f"%r{i}" for i in range(len(cases)))} : {", ".join(results)}
      }}"""
    actual = run(body, a, b, *(np.zeros_like(array) for array in expected))[2:]
    for (text, _), left, right in zip(cases, actual, expected, strict=True):
        np.testing.assert_array_equal(left, right, text)


def test_integer_ops_keep_their_signedness_and_rounding():
    cases = [
        ("arith.divsi %a, %b : i8", lambda a, b: np.trunc(a / b).astype(np.int8)),
        ("arith.remsi %a, %b : i8", np.fmod),
        ("arith.floordivsi %a, %b : i8", np.floor_divide),
        ("arith.divui %a, %b : i8", lambda a, b: (unsigned(a) // unsigned(b)).view(np.int8)),
        ("arith.cmpi ult, %a, %b : i8", lambda a, b: unsigned(a) < unsigned(b)),
        ("arith.cmpi sge, %a, %b : i8", np.greater_equal),
        ("arith.cmpi ne, %a, %b : i8", np.not_equal),
        ("arith.extui %a : i8 to i32", lambda a, _: unsigned(a).astype(np.int32)),
        ("arith.uitofp %a : i8 to f32", lambda a, _: unsigned(a).astype(np.float32)),
        ("arith.trunci %a : i8 to i1", lambda a, _: a & 1 == 1),
        ("arith.extsi %r5 : i1 to i32", lambda a, b: -(a >= b).astype(np.int32)),
        ("arith.xori %r4, %r5 : i1", lambda a, b: (unsigned(a) < unsigned(b)) ^ (a >= b)),
    ]
    elementwise(cases, np.int8([-127, -7, -6, 0, 6, 7, 127]), np.int8([-128, -3, -1, 2, 7]))


@pytest.mark.parametrize("name", ["E4M3FN", "E5M2", "E4M3FNUZ", "E5M2FNUZ"])
def test_8_bit_floats_overflow_as_upstreams_do(name):
    x = np.float32([1.1, 247, 248, 464, 465, 61439, 61440, np.inf, np.nan])
    x = np.concatenate([x, -x])
    body = f"""linalg.map ins(%0 : !t0) outs(%1 : !t1) (%x: f32, %y: f32) {{
      %narrow = arith.truncf %x : f32 to f8{name}
      %wide = arith.extf %narrow : f8{name} to f32
      linalg.yield %wide : f32
    }}"""
    expected = x.astype(getattr(ml_dtypes, f"float8_{name.lower()}")).astype(np.float32)
    for device in ("ref", "sim:gfx942", "sim:gfx950"):
        np.testing.assert_array_equal(run(body, x, x, device=device)[1], expected)


def test_float_ops_treat_nan_as_upstream_does():
    cases = [
        ("arith.maximumf %a, %b : f16", np.maximum),
        ("arith.minnumf %a, %b : f16", np.fmin),
        ("arith.divf %a, %b : f16", np.divide),
        ("math.ceil %a : f16", lambda a, _: np.ceil(a)),
        ("arith.cmpf olt, %a, %b : f16", np.less),
        ("arith.cmpf uge, %a, %b : f16", lambda a, b: ~(a < b)),
        ("arith.cmpf one, %a, %b : f16", lambda a, b: (a < b) | (a > b)),
        ("arith.cmpf une, %a, %b : f16", np.not_equal),
        ("arith.cmpf ord, %a, %b : f16", lambda a, b: ~np.isnan(a) & ~np.isnan(b)),
        ("arith.select %r4, %a, %b : f16", lambda a, b: np.where(a < b, a, b)),
    ]
    values = np.float16([np.nan, -np.inf, -1.5, 0.3, 7, np.inf])
    elementwise(cases, values, values)
