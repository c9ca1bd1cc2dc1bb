"""Dots whose operands are gathered, decoded or worked on, and results that lanes trade."""

import numpy as np

from . import reference
from .case import Data, Near, cases, cast, wide

HOPPER = {"targets": ("sm_90a",)}

PRODUCT = """
import "std/math.tile"
kernel product(A: $a[M, K], B: $b[N, K], out C: f32[M, N]) {
  grid m in tiles(M), n in tiles(N) {
    var acc = f32[m, n](0)
    for k in tiles(K) { acc += dot[k](LEFT, RIGHT) }
    C[m, n] = acc
  }
}"""


def product(left, right):
    return PRODUCT.replace("LEFT", left).replace("RIGHT", right)


LARGE = {"schedule": "tile m = 256, n = 256, k = 64", "targets": ("gfx950",)}


@cases(
    product("bf16(max(f32(A[m, k]), 0))", "B[n, k]"),
    {"a": "bf16", "b": "bf16"},
    {"a": "f16", "b": "bf16"} | LARGE,
)
def activated_rows(make, a, b):
    x, w = make.small(a, 270, 328), make.small(b, 72, 328)
    return Data({"A": x, "B": w}, {"C": cast(np.maximum(wide(x), 0) @ wide(w).T, "f32")})


@cases(
    product("A[m, k]", "bf16(f32(B[n, k]) + 1)"),
    {"a": "bf16", "b": "i8", "m": 70},
    {"a": "bf16", "b": "i4", "m": 5},
    {"a": "bf16", "b": "u4", "m": 140},
)
def shifted_weights(make, a, b, m):
    x, w = make.small(a, m, 416), make.small(b, 136, 416, low=-8 * (b != "u4"), high=7)
    return Data({"A": x, "B": w}, {"C": cast(wide(x) @ (wide(w) + 1).T, "f32")})


@cases(
    product("A[m, k]", "bf16(B[n, k])"),
    {"a": "bf16", "b": "i4", "schedule": "tile m = 16, n = 64, k = 128"},
    {"a": "bf16", "b": "u4", "schedule": "tile m = 128, n = 128, k = 64"},
)
def plain_nibbles(make, a, b):
    low = -8 * (b == "i4")
    x, w = make.small(a, 40, 416), make.small(b, 136, 416, low=low, high=low + 15)
    return Data({"A": x, "B": w}, {"C": cast(wide(x) @ wide(w).T, "f32")})


@cases(
    "gemm_int4.tile",
    {"schedule": "tile t = 16, n = 64, k = 128"},
    {"schedule": "tile t = 64, n = 128, k = 64"},
)
def every_zero_point(make):
    """One-hot rows read the decoded weights back, so each must have been rounded once."""
    n, k = 256, 288
    x, w = cast(np.eye(k), "bf16"), make.small("u4", n, k, low=0, high=15)
    zero = cast(np.arange(3 * n).reshape(n, 3) % 256, "u8")
    scale, group = make.normal("bf16", n, 3), np.arange(k) // 128
    y = cast(((wide(w) - zero[:, group]) * wide(scale)[:, group]).T, "bf16")
    return Data({"X": x, "W": w, "Scale": scale, "Zero": zero}, {"Y": y})


@cases(
    "gemm_int4.tile",
    {"GROUP": 32, "schedule": "tile t = 16, n = 64, k = 128"},
    {"GROUP": 64, "schedule": "tile t = 64, n = 64, k = 256"} | HOPPER,
)
def several_groups_in_a_tile(make, GROUP):
    n, k = 72, 288
    groups, group = -(-k // GROUP), np.arange(k) // GROUP
    x, w = make.small("bf16", 20, k), make.small("u4", n, k, low=0, high=15)
    scale, zero = make.small("bf16", n, groups), make.small("u8", n, groups, low=0, high=15)
    y = wide(x) @ ((wide(w) - zero[:, group]) * wide(scale)[:, group]).T
    return Data({"X": x, "W": w, "Scale": scale, "Zero": zero}, {"Y": cast(y, "bf16")})


SINGLE = {"a": "f32", "b": "f32"} | HOPPER


@cases(product("A[m, k]", "B[n, k]"), SINGLE)
def every_kind_of_single(make, a, b):
    """Each result is one product, so it shows what becomes of a number at the ends of the range."""
    values = cast([0, 1, 1.2345678, 3.4028234e38, 2.7e-38, 1.1e-33, 257, np.inf, np.nan], "f32")
    x = np.zeros((144, 32), np.float32)
    x[:, 5] = np.resize(np.concatenate([values, -values]), 144)
    c = cast(wide(x[:, 5, None]) * wide(x[:, 5]), "f32")
    return Data({"A": x, "B": x}, {"C": Near(c, rtol=2e-6, atol=2e-38)})


@cases(
    product("A[m, k]", "B[n, k]"),
    SINGLE,
    SINGLE | {"schedule": "tile m = 64, n = 96, k = 16"},
    SINGLE | {"b": "bf16"},
)
def long_sums_of_singles(make, a, b):
    """Terms of one sign would show sums that are cut off, and not rounded."""
    x, w = abs(make.normal(a, 136, 4100)), abs(make.normal(b, 200, 4100))
    return Data({"A": x, "B": w}, {"C": Near(cast(wide(x) @ wide(w).T, "f32"), rtol=2e-6)})


@cases(
    product("tf32(A[m, k])", "tf32(B[n, k])"),
    {"a": "f32", "b": "f32", "m": 140},
    {"a": "f32", "b": "f32", "m": 9, "schedule": "tile m = 16"},
)
def truncated_operands(make, a, b, m):
    """The low bits are all ones, and would show if they were rounded or kept."""
    x, w = make.small(a, m, 100), make.small(b, 72, 100)
    padded = [np.where(y != 0, (y.view(np.uint32) | 0x1FFF).view(np.float32), y) for y in (x, w)]
    return Data(dict(zip("AB", padded, strict=True)), {"C": x @ w.T})


NORMED = """
kernel normed(A: bf16[M, K], B: bf16[N, K], out C: f32[M, N]) {
  grid m in tiles(M), n in tiles(N) {
    var acc = f32[m, n](0)
    var rows = f32[m](0)
    var columns = f32[n](0)
    for k in tiles(K) {
      let a = A[m, k]
      let b = B[n, k]
      $columns
      acc += dot[k](a, b)
      rows += sum[k](f32(a) * f32(a))
    }
    C[m, n] = acc - rows + columns
  }
}"""


@cases(NORMED.replace("$columns", ""), {}, LARGE)
def squares_beside_dot(make):
    a, b = make.small("bf16", 270, 328), make.small("bf16", 72, 328)
    c = wide(a) @ wide(b).T - (wide(a) ** 2).sum(1, keepdims=True)
    return Data({"A": a, "B": b}, {"C": cast(c, "f32")})


@cases(NORMED.replace("$columns", "columns += sum[k](f32(b))"))
def sums_on_both_sides(make):
    data = squares_beside_dot(make)
    return Data(data.inputs, {"C": cast(data.expected["C"] + wide(data.inputs["B"]).sum(1), "f32")})


@cases(
    """kernel mixed(A: $a[M, K], B: $b[N, K], AScale: e8m0[M, K / 32], BScale: e8m0[N, K / 32],
                    out C: f32[M, N]) {
      require K % 32 == 0
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) {
          acc += dot[k](bf16(A[m, k] * AScale[m, k / 32]), bf16(B[n, k] * BScale[n, k / 32]))
        }
        C[m, n] = acc
      }
    }""",
    {"a": "f8e4m3", "b": "f4e2m1"},
    {"a": "f4e2m1", "b": "f8e5m2", "targets": ("gfx950",)},
    {"a": "f8e5m2", "b": "f8e4m3", "targets": ("gfx950",)},
)
def mixed_microscaling(make, a, b):
    x, w = make.small(a, 72, 288), make.small(b, 40, 288)
    sa, sb = (cast(2.0 ** make.small("i32", rows, 9, high=-1), "e8m0") for rows in (72, 40))
    c = (wide(x) * wide(sa).repeat(32, 1)) @ (wide(w) * wide(sb).repeat(32, 1)).T
    return Data({"A": x, "B": w, "AScale": sa, "BScale": sb}, {"C": cast(c, "f32")})


@cases(
    """kernel moved(X: bf16[T, K], W: bf16[R, K], From: i32[M], Pick: i32[N], To: i32[M],
                    inout Y: bf16[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](X[From[m], k], W[$row, k]) }
        Y[To[m], n] = bf16(acc)
      }
    }""",
    {"row": "n"},
    {"row": "Pick[n]"},
    {"row": "n", "schedule": "tile m = 128, n = 128; waves = 4; grid: persistent = 1"} | HOPPER,
    {"row": "Pick[n]", "schedule": "tile m = 16, n = 64; loop k: stages = 1"} | HOPPER,
)
def gathered_and_scattered(make, row):
    """Rows outside their tensor count as zeros, and are not stored."""
    m, n, k = 300, 136, 712
    x, w, y = make.small("bf16", 50, k), make.small("bf16", n, k), make.small("bf16", m, n)
    source, pick = make.small("i32", m, low=-2, high=52), make.small("i32", n, low=0, high=n - 1)
    target = cast(make.rng.permutation(m) - 3, "i32")
    rows = np.where((source[:, None] >= 0) & (source[:, None] < 50), wide(x)[source % 50], 0)
    expected = y.copy()
    results = rows @ wide(w if row == "n" else w[pick]).T
    expected[target[target >= 0]] = cast(results[target >= 0], "bf16")
    inputs = {"X": x, "W": w, "From": source, "Pick": pick, "To": target, "Y": y}
    return Data(inputs, {"Y": expected})


@cases(
    """import "std/random.tile"
    kernel dropped(A: bf16[M, K], B: bf16[N, K], out C: f32[M, N], seed: u64, rate: f32) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) }
        C[m, n] = where(bernoulli(seed, m, n, rate), 7777, acc)
      }
    }""",
    {"rate": 0.375, "schedule": "tile m = 64, n = 64"},
    long=[{"rate": rate, "schedule": "tile m = 16, n = 32"} for rate in (0.0, 1.0, -0.5, 2.0)],
)
def dropout_behind_dot(make, rate):
    a, b = make.small("bf16", 70, 64), make.small("bf16", 100, 64)
    drops = reference.random_bits(9, np.arange(70)[:, None], np.arange(100)) < rate * 2**32
    c = np.where(drops, 7777, wide(a) @ wide(b).T)
    return Data({"A": a, "B": b, "seed": 9, "rate": rate}, {"C": cast(c, "f32")})


@cases(
    """kernel many(X: bf16[T, 6, 128], out Y: f32[64, 64]) {
      grid _ in 1 {
        axis i = 64
        axis j = 64
        axis d = 128
        var acc = f32[i, j](0)
        for start in range(0, T, 64) {
          let a = X[start + i, 0, d]; let b = X[start + j, 1, d]; let c = X[start + i, 2, d]
          let e = X[start + j, 3, d]; let f = X[start + i, 4, d]; let g = X[start + j, 5, d]
          acc += dot[d](a, b) + dot[d](c, e) + dot[d](f, g)
        }
        Y[i, j] = acc
      }
    }"""
)
def more_operands_than_lds(make):
    x = make.small("bf16", 128, 6, 128)
    chunks = wide(x).reshape(2, 64, 3, 2, 128)
    y = np.einsum("tipd,tjpd->ij", chunks[..., 0, :], chunks[..., 1, :])
    return Data({"X": x}, {"Y": cast(y, "f32")})
