"""linalg on tensors, as it is, through `hkc run` and `hkc compile`, against NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from command import hkc

NAMES = {"float32": "f32", "int8": "i8", "int64": "i64", "bool": "i1"}
RANDOM = np.random.default_rng(0)
DEVICES = pytest.mark.parametrize("device", ["ref", "sim:gfx950"])


def normal(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


def type_of(array, is_dynamic=False):
    dims = "".join("?x" if is_dynamic else f"{n}x" for n in array.shape)
    return f"tensor<{dims}{NAMES[array.dtype.name]}>"


def write(body, inputs, expected, is_dynamic=False, tail=""):
    """In `body`, input 0 is `%0` of type `!t0`, and result 0 is `%r0` of type `!r0`."""
    types = {f"!t{n}": type_of(x, is_dynamic) for n, x in enumerate(inputs)}
    types |= {f"!r{n}": type_of(x, is_dynamic) for n, x in enumerate(expected)}
    aliases = "".join(f"{name} = {own}\n" for name, own in types.items())
    parameters = ", ".join(f"%{n}: !t{n}" for n in range(len(inputs)))
    results, kinds = (", ".join(f"{sign}r{n}" for n in range(len(expected))) for sign in "%!")
    function = (
        f"func.func @main({parameters}) -> ({kinds}) {{\n{body}\nreturn {results} : {kinds}\n}}"
    )
    Path("model.mlir").write_text(f"{aliases}{function}\n{tail}")
    for n, x in enumerate(inputs):
        np.save(f"{n}.npy", x)
    words = [f"arg{n}={n}.npy" for n in range(len(inputs))]
    return words + [f"result{n}=r{n}.npy" for n in range(len(expected))]


def check(body, inputs, expected, device="sim:gfx950", through="model.mlir", **options):
    words = write(body, inputs, expected, **options)
    if through != "model.mlir":
        hkc("compile", "model.mlir", "--target=gfx950", "-o", through)
    hkc("run", through, "--device", device, *words)
    for n, wanted in enumerate(expected):
        np.testing.assert_allclose(
            np.load(f"r{n}.npy"), wanted, 2e-5, 2e-5, err_msg=f"result {n}", strict=True
        )


def count_launches():
    return len(
        json.loads(hkc("profile", "model.mlir", "--chip=mi355x", "--json").stdout)["launches"]
    )


def test_a_layer_is_one_kernel():
    x, w, bias = normal(2, 24, 32), normal(40, 32), normal(40)
    body = """
      %zero = arith.constant dense<0.0> : tensor<48x40xf32>
      %rows = tensor.collapse_shape %0 [[0, 1], [2]] : !t0 into tensor<48x32xf32>
      %e = tensor.empty() : tensor<32x40xf32>
      %w = linalg.transpose ins(%1 : !t1) outs(%e : tensor<32x40xf32>) permutation = [1, 0]
      %b = linalg.broadcast ins(%2 : !t2) outs(%zero : tensor<48x40xf32>) dimensions = [0]
      %y = linalg.matmul ins(%rows, %w : tensor<48x32xf32>, tensor<32x40xf32>)
                         outs(%b : tensor<48x40xf32>) -> tensor<48x40xf32>
      %z = arith.maximumf %y, %zero : tensor<48x40xf32>
      %r0 = tensor.expand_shape %z [[0, 1], [2]] output_shape [2, 24, 40]
            : tensor<48x40xf32> into !r0"""
    check(body, [x, w, bias], [np.maximum(x @ w.T + bias, 0)])
    assert count_launches() == 1


def test_softmax_is_one_kernel():
    x = normal(9, 70)
    check(
        "%r0 = linalg.softmax dimension(1) ins(%0 : !t0) outs(%0 : !t0) -> !r0",
        [x],
        [np.exp(x) / np.exp(x).sum(1, keepdims=True)],
    )
    assert count_launches() == 1


@DEVICES
def test_dynamic_sizes_pads_slices_and_joins(device):
    x, y = normal(5, 7), normal(5, 3)
    body = """
      %c0 = arith.constant 0 : index
      %half = arith.constant 0.5 : f32
      %n = tensor.dim %0, %c0 : !t0
      %before = affine.min affine_map<()[n] -> (n * 2 - 5, 9)>()[%n]
      %r0 = tensor.pad %0 low[1, %before] high[2, 0] {
      ^bb0(%i: index, %j: index):
        tensor.yield %half : f32
      } : !t0 to !r0
      %odd = tensor.extract_slice %0[0, 1] [%n, 3] [1, 2] : !t0 to tensor<?x3xf32>
      %r1 = tensor.collapse_shape %odd [[0, 1]] : tensor<?x3xf32> into !r1
      %r2 = tensor.concat dim(1) %0, %1, %odd : (!t0, !t1, tensor<?x3xf32>) -> !r2
      %column = tensor.extract_slice %1[0, 2] [%n, 1] [1, 1] : !t1 to tensor<?xf32>
      %r3 = tensor.insert_slice %column into %0[0, 4] [%n, 1] [1, 1] : tensor<?xf32> into !t0
      %r4 = tensor.insert %half into %1[%c0, %c0] : !t1
      %r5 = tensor.cast %1 : !t1 to !r5"""
    inserted, changed = x.copy(), y.copy()
    inserted[:, 4], changed[0, 0] = y[:, 2], 0.5
    padded = np.pad(x, [(1, 2), (5, 0)], constant_values=0.5)
    expected = [padded, x[:, 1::2].ravel(), np.hstack([x, y, x[:, 1::2]]), inserted, changed, y]
    check(body, [x, y], expected, device, is_dynamic=True)


@pytest.mark.parametrize(
    ("device", "through"), [("ref", "model.mlir"), ("sim:gfx950", "model.hkb")]
)
def test_constants(device, through):
    x, w = normal(6, 3), normal(3, 50)
    body = """
      %w = arith.constant dense_resource<w> : tensor<3x50xf32>
      %zero = arith.constant dense<0.0> : !r0
      %r0 = linalg.matmul ins(%0, %w : !t0, tensor<3x50xf32>) outs(%zero : !r0) -> !r0
      %r1 = arith.constant dense<[true, false, true]> : !r1
      %places = arith.constant dense<[7, -1]> : tensor<2xindex>
      %r2 = arith.index_cast %places : tensor<2xindex> to !r2"""
    tail = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{w.tobytes().hex()}" }} }} #-}}'
    expected = [x @ w, np.array([True, False, True]), np.array([7, -1])]
    check(body, [x], expected, device, through, tail=tail)
    words = write(body, [x], expected)
    assert "does not hold this constant's" in hkc("run", "model.mlir", *words, status=1).stderr


GATHER = """
  %e = tensor.empty() : !r0
  %r0 = linalg.generic {iterator_types = ["parallel", "parallel"],
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>]}
      ins(%1 : !t1) outs(%e : !r0) {
  ^bb0(%row: i64, %old: f32):
    %count = arith.constant 9 : i64
    %inside = arith.cmpi ult, %row, %count : i64
    cf.assert %inside, "no such row {}"
    %i = arith.index_cast %row : i64 to index
    %j = linalg.index 1 : index
    %x = tensor.extract %0[%i, %j] : !t0
    linalg.yield %x : f32
  } -> !r0
  %c0 = arith.constant 0 : index
  %first = tensor.extract %1[%c0] : !t1
  %start = arith.index_cast %first : i64 to index
  %r1 = tensor.extract_slice %0[%start, 0] [2, 20] [1, 1] : !t0 to !r1"""


@DEVICES
def test_gathers_and_assertions(device):
    table, rows = normal(9, 20), np.array([3, 8, 0, 3])
    check(GATHER, [table, rows], [table[rows], table[3:5]], device)
    words = write(GATHER, [table, rows + 1], [table[rows], table[3:5]])
    assert "no such row" in hkc("run", "model.mlir", "--device", device, *words, status=1).stderr


@DEVICES
def test_pooling_and_reductions_of_any_kind(device):
    x = normal(1, 3, 6, 8)
    body = """
      %low = arith.constant dense<0xFF800000> : !r0
      %window = tensor.empty() : tensor<2x2xf32>
      %r0 = linalg.pooling_nchw_max {strides = dense<2> : vector<2xi64>}
            ins(%0, %window : !t0, tensor<2x2xf32>) outs(%low : !r0) -> !r0
      %ones = arith.constant dense<1.0> : !r1
      %r1 = linalg.reduce { arith.mulf } ins(%0 : !t0) outs(%ones : !r1) dimensions = [3]
      %lowest = arith.constant dense<0xFF800000> : !r1
      %none = arith.constant dense<0> : !r2
      %best, %r2 = linalg.reduce ins(%0, %0 : !t0, !t0) outs(%lowest, %none : !r1, !r2)
          dimensions = [3] (%x: f32, %same: f32, %top: f32, %at: i64) {
        %j = linalg.index 3 : index
        %here = arith.index_cast %j : index to i64
        %wins = arith.cmpf ogt, %x, %top : f32
        %new = arith.maximumf %x, %top : f32
        %place = arith.select %wins, %here, %at : i64
        linalg.yield %new, %place : f32, i64
      }"""
    check(body, [x], [x.reshape(1, 3, 3, 2, 4, 2).max((3, 5)), x.prod(3), x.argmax(3)], device)


def test_a_reduction_that_keeps_its_dimension():
    x = normal(5, 33)
    body = """
      %zero = arith.constant dense<0.0> : !r0
      %r0 = linalg.generic {iterator_types = ["parallel", "reduction"],
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, 0)>]}
          ins(%0 : !t0) outs(%zero : !r0) {
      ^bb0(%x: f32, %old: f32):
        %new = arith.addf %x, %old : f32
        linalg.yield %new : f32
      } -> !r0"""
    check(body, [x], [x.sum(1, keepdims=True)])


def test_math():
    x = np.float32([-2.5, -1, -0.5, -0.3, 0, 1e-40, 0.5, 0.7, 1.5, 8, np.inf, np.nan])
    y, n = np.roll(x, 5), np.int8([0, 1, 2, 3, -1, -2, -128, 127, 64, 6, 5, 4])
    names = {"acos": "arccos", "acosh": "arccosh", "asin": "arcsin", "asinh": "arcsinh"}
    names |= {"atan": "arctan", "atanh": "arctanh", "roundeven": "rint"}
    names |= {own: own for own in ["cbrt", "ceil", "cosh", "log10", "sinh", "tan", "trunc"]}
    names |= {own: own for own in ["isfinite", "isinf", "isnan"]}
    bits = [f"{own:08b}" for own in n.view(np.uint8)]
    with np.errstate(all="ignore"):
        cases = {f"math.{name} %0 : !t0": getattr(np, own)(x) for name, own in names.items()} | {
            "math.atan2 %0, %1 : !t0": np.arctan2(x, y),
            "math.copysign %0, %1 : !t0": np.copysign(x, y),
            "math.powf %0, %1 : !t0": x**y,
            "math.powf %0, %two : !t0": x * x,
            "math.fpowi %0, %2 : !t0, !t2": x ** n.astype(np.float32),
            "math.clampf %0 to [%zero, %two] : !t0": np.clip(x, 0, 2),
            "math.round %0 : !t0": np.trunc(x + np.copysign(np.float32(0.5), x)),
            "math.isnormal %0 : !t0": np.isfinite(x) & (abs(x) > 1e-38),
            "arith.remf %0, %1 : !t0": np.fmod(x, y),
            "math.ipowi %2, %three : !t2": n**3,
            "math.ctpop %2 : !t2": np.int8([own.count("1") for own in bits]),
            "math.ctlz %2 : !t2": np.int8([8 - len(own.lstrip("0")) for own in bits]),
            "math.cttz %2 : !t2": np.int8([8 - len(own.rstrip("0")) for own in bits]),
        }
    body = """
      %zero = arith.constant dense<0.0> : !t0
      %two = arith.constant dense<2.0> : !t0
      %three = arith.constant dense<3> : !t2
    """ + "\n".join(f"%r{number} = {text}" for number, text in enumerate(cases))
    check(body, [x, y, n], list(cases.values()), "ref")


def test_a_refusal_is_a_located_error():
    words = write("%r0 = tensor.bitcast %0 : !t0 to !t0", [normal(3)], [normal(3)])
    error = hkc("run", "model.mlir", *words, status=1).stderr
    assert "model.mlir:4:" in error and "'tensor.bitcast' has no counterpart" in error
