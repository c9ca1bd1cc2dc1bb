"""Arithmetic at the ends of its ranges, where a shortcut would give a wrong result."""

import math

import numpy as np

from .case import DTYPES, Data, Near, cases, cast, wide
from .reference import attended

# Integers


@cases(
    """kernel divide(A: $kind[N], B: $kind[N], out Y: $kind[7, N], b: $kind) {
      grid i in tiles(N) {
        let a = A[i] >> $shift
        let d = B[i] & 255
        Y[0, i], Y[1, i], Y[2, i] = a / d, a % d, cdiv(a, d)
        Y[3, i], Y[4, i] = a / (b & 255), where(d > 99, a / 3, a / 5)
        Y[5, i], Y[6, i] = A[i] / B[i], (A[0] >> $shift) / (b & 255)
      }
    }""",
    {"kind": "u32", "shift": 8},
    {"kind": "i32", "shift": 8},
    {"kind": "u64", "shift": 40},
    {"kind": "i64", "shift": 41},
)
def division_is_exact(make, kind, shift):
    info = np.iinfo(DTYPES[kind])
    x, y = make.rng.integers(info.min, info.max, (2, 2000), DTYPES[kind], endpoint=True)
    y >>= make.rng.integers(0, info.bits, y.size).astype(y.dtype)
    x[0] = (16530521 << shift) % (info.max + 1)
    a, d = x >> shift, y & 255
    rows = [a // d, a % d, a // d + (a % d != 0), a // 3, np.where(d > 99, a // 3, a // 5)]
    rows += [x // y, np.full_like(a, a[0] // 3)]
    return Data({"A": x, "B": y, "b": 3}, {"Y": np.array(rows)})


MASKED_PRODUCTS = """kernel products(X: i64[64], out Y: i64[4, 64], a: i64, d: i64) {
  axis n = 64
  let low = X[n] & 0xffffff
  let high = (X[n] & 0x3fff) << 8
  Y[0, n] = ((a + n) & 0xffffff) * ((a - n) & 0xffff) + d
  Y[1, n] = low * 5 + d
  Y[2, n] = high + high + high + d
  Y[3, n] = i64(u32(X[n]) % 16777216) * (n + 1) + d
}"""


@cases(MASKED_PRODUCTS)
def masks_survive_wide_products(make):
    x, n, a, d = make.rng.integers(-(2**63), 2**63, 64), np.arange(64), -123456789, 2**40
    low = x & 0xFFFFFF
    rows = [((a + n) & 0xFFFFFF) * ((a - n) & 0xFFFF), low * 5, (x & 0x3FFF) * 768, low * (n + 1)]
    return Data({"X": x, "a": a, "d": d}, {"Y": np.array(rows) + d})


@cases(
    """kernel wide_dot(A: $a[24, 16], B: $b[20, 16], out Y: $result[24, 20]) {
      axis m = 24; axis n = 20; axis k = 16
      Y[m, n] = dot[k](A[m, k], B[n, k])
    }""",
    {"a": "i64", "b": "i64", "result": "i64"},
    {"a": "i8", "b": "i64", "result": "i64"},
    {"a": "u32", "b": "i32", "result": "i64"},
    {"a": "u64", "b": "u8", "result": "u64"},
    {"a": "u32", "b": "u32", "result": "u32"},
)
def dot_never_narrows(make, a, b, result):
    x, y = (make.rng.integers(0, 2**40, (n, 16)).astype(DTYPES[t]) for n, t in [(24, a), (20, b)])
    return Data({"A": x, "B": y}, {"Y": x.astype(DTYPES[result]) @ y.T.astype(DTYPES[result])})


@cases(
    """fn at(p) { return p * 4096 + 1 }
    fn either(p, c) {
      for turn in 3 { if c > 200 + turn { return c + 10 } }
      if p > 0 { return at(p) }
      return 2
    }
    kernel named(X: i32[300], out Y: i32[9], p: i32, c: u8) {
      let j = c + 10
      let far = c * 2 > 255 and p > 0
      Y[0], Y[1], Y[2] = X[at(p)], X[j], X[min(j, 299) / 2]
      Y[3], Y[4], Y[5] = X[either(p, c)], X[either(p, c - 100)], X[where(far, 7, 8)]
      Y[6], Y[7] = X[u8(j)], j
      var count = i32(0)
      for i in j { count += 1 }
      Y[8] = count
    }"""
)
def an_index_means_the_same_by_any_name(_make):
    expected = cast([0, 1260, 1130, 1260, 0, 1007, 1004, 4, 260], "i32")
    return Data({"X": cast(1000 + np.arange(300), "i32"), "p": 2**20, "c": 250}, {"Y": expected})


@cases(
    """kernel rounded_grid(inout Y: i32[8, 8], r: f32, n: i64) {
      grid a in 3, b in $bound { Y[a, b] += 1 }
    }
    program twice(inout Y: i32[8, 8], r: f32, n: i64) {
      rounded_grid(Y, r, n); rounded_grid(Y, r, n) }""",
    {"bound": "1 + i64(n * r - 6)", "count": 2},
    {"bound": "i64(log(f64(n * 100)) / log(f64(n)))", "count": int(math.log(1000) / math.log(10))},
    {"bound": "range(i64(r / r), i64(exp(log(n / 2.0))))", "count": slice(1, 5)},
    {"bound": "i64(exp2(log2(n - 5.0)))", "count": 4, "schedule": "launch = persistent"},
)
def bounds_are_the_hosts(_make, bound, count):
    del bound
    y = np.zeros((8, 8), np.int32)
    y[:3, count if isinstance(count, slice) else slice(count)] = 2
    return Data({"Y": np.zeros_like(y), "r": 0.7, "n": 10}, {"Y": y})


@cases(
    """kernel convolve(X: bf16[B, H, W, C], F: bf16[O, 3, 3, C], out Y: f32[B, H, W, O]) {
      grid p in tiles(B * H * W), o in tiles(O) {
        let b, h, w = p / (H * W), p / W % H, p % W
        var acc = f32[p, o](0)
        for k in tiles(9 * C) {
          let r, s, c = k / (3 * C), k / C % 3, k % C
          acc += dot[k](X[b, h + r - 1, w + s - 1, c], F[o, r, s, c])
        }
        Y[b, h, w, o] = acc
      }
    }""",
    {"channels": 24},
    long=[{"channels": 5}],
)
def windows_are_gathered_in_vectors(make, channels):
    x, f = make.small("bf16", 2, 9, 7, channels), make.small("bf16", 40, 3, 3, channels)
    padded = np.pad(wide(x), [(0, 0), (1, 1), (1, 1), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    return Data(
        {"X": x, "F": f}, {"Y": cast(np.einsum("bhwcrs,orsc->bhwo", windows, wide(f)), "f32")}
    )


# Cancellation


@cases(
    """kernel own_peak(X: f32[64], out Y: f32[4, 64], s: f32) {
      axis n = 64
      let z = X[n] * s
      Y[0, n] = z - max[n](z)
      Y[1, n] = s * X[n] - s * max[n](X[n])
      Y[2, n] = exp(X[n] * 0.3 + max[n](X[n]) * -0.3)
      Y[3, n] = sqrt(X[n] * 1e-20 * s - 1e-20 * max[n](X[n]) * s)
    }"""
)
def the_peak_cancels(_make):
    expected = np.zeros((4, 64), np.float32)
    expected[2] = 1
    return Data({"X": np.full(64, -1e30, np.float32), "s": 0.1}, {"Y": expected})


@cases(
    """kernel weights(Q: bf16[64, 32], K: bf16[64, 32],
        out Top: f32[64], out Total: f32[64], g: f32) {
      axis i = 64; axis j = 64; axis d = 32
      let s = where(j < i, dot[d](Q[i, d], K[j, d]) $scale, -inf)
      Top[i] = max[j](exp(s - max[j](where(i > 0, s, 0))))
      Total[i] = sum[j](exp(s - max(max[j](s), lowest(f32))))
    }""",
    {"scale": "", "size": 1e5},
    {"scale": "* 0.3 * 0.7", "size": 1e3},
    {"scale": "* g", "size": 1e17},
)
def the_largest_weight_is_one(make, scale, size):
    del scale
    q, k = (cast(make.rng.standard_normal((64, 32)) * size, "bf16") for _ in range(2))
    ones = cast(np.arange(64) > 0, "f32")
    return Data({"Q": q, "K": k, "g": 0.088}, {"Top": ones, "Total": ones})


@cases(
    """kernel columns(Q: bf16[64, 32], K: bf16[64, 32], Peak: f32[64], out Total: f32[64]) {
      axis i = 64; axis j = 64; axis d = 32
      Total[i] = sum[j](exp(dot[d](Q[i, d], K[j, d]) * $scale - Peak[j]))
    }""",
    {"scale": 0.125},
    {"scale": 0.3},
)
def a_columns_peak_cancels(make, scale):
    q, k = make.small("bf16", 64, 32), cast(wide(make.small("bf16", 64, 32)) * 2.0**40, "bf16")
    scores = cast(wide(q) @ wide(k).T, "f32") * np.float32(scale)
    peak = scores.max(0)
    return Data({"Q": q, "K": k, "Peak": peak}, {"Total": cast((scores == peak).sum(1), "f32")})


@cases(
    """kernel beside(Q: bf16[S, 32], K: bf16[T, 32], out Top: f32[S]) {
      grid i in tiles(S) {
        axis d = 32
        var top = f32[i](-inf)
        for j in tiles(T) { top = max(top, max[j](where($mask, dot[d](Q[i, d], K[j, d]), -inf))) }
        Top[i] = top
      }
    }""",
    *[{"mask": mask} for mask in ("j < i - 3", "i + 9 >= j", "2 * i > j", "j >= i")],
)
def a_diagonal_meets_the_end(make, mask):
    q, k = make.small("bf16", 90, 32, low=1, high=3), make.small("bf16", 75, 32, low=-3, high=-1)
    visible = eval(mask, {"i": np.arange(90)[:, None], "j": np.arange(75)})
    top = np.where(visible, wide(q) @ wide(k).T, -np.inf).max(1)
    return Data({"Q": q, "K": k}, {"Top": cast(top, "f32")})


@cases("attention.tile", {"D": 64, "CAUSAL": 1}, {"D": 128, "CAUSAL": 0})
def attention_of_large_inputs(make, D, CAUSAL):
    # Whole multiples of a power of two have exact scores. Rows of all sizes share each wave.
    sizes = 2.0 ** make.rng.choice([-4, 0, 4, 17, 50], (1, 200, 1, 1))
    q = cast(wide(make.small("bf16", 1, 200, 1, D)) * sizes, "bf16")
    k, v = make.small("bf16", 1, 200, 1, D), make.normal("bf16", 1, 200, 1, D)
    visible = np.tri(200, dtype=bool) | (not CAUSAL)
    scores = np.where(visible, wide(q[0, :, 0]) @ wide(k[0, :, 0]).T / D**0.5, -np.inf)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    o = weights / weights.sum(1, keepdims=True) @ wide(v[0, :, 0])
    return Data({"Q": q, "K": k, "V": v}, {"O": attended(o[None, :, None])})


# Zeros and subnormals


@cases(
    """import "std/math.tile"
    kernel zeros(X: f32[N], out Y: f32[6, N], out H: f16[2, N], inout M: f32[N], x: f32, s: f32) {
      grid i in tiles(N) {
        var total = f32[i](0)
        total -= X[i]
        Y[0, i], Y[1, i], Y[2, i] = 1 / (0 - x), (0 - X[i]) * s, (-X[i] + 0) * s
        Y[3, i], Y[4, i], Y[5, i] = total * s, round(X[i]), max(X[i], -X[i])
        H[0, i], H[1, i] = f16(x * s), f16(X[i] * s)
        atomic_max(M[i], -X[i])
      }
    }"""
)
def zeros_keep_their_signs(_make):
    x = np.tile(np.float32([0, -0.0, -0.25, 2]), 8)
    rows = [np.full(32, np.inf), -(0 - x), -(-x + 0), -(0 - x), np.round(x), abs(x)]
    expected = {"Y": cast(rows, "f32"), "H": cast([np.full(32, -0.0), -x], "f16"), "M": abs(x)}
    inputs = {"X": x, "M": x.copy(), "x": 0.0, "s": -1.0}
    return Data(inputs, {name: Near(value, signed=True) for name, value in expected.items()})


def erfc(x):
    return np.vectorize(math.erfc)(x)


TAILS = {
    "exp2": (np.exp2, [-127, -140, -149, -151, -126.5, 127.9]),
    "exp": (np.exp, [-88, -95, -103, -110, -80.3, 88.7]),
    "sigmoid": (lambda x: np.exp(x) / (1 + np.exp(x)), [-88, -95, -103, -110, -17, 30]),
    "log2": (np.log2, [1e-40, 1e-45, 0, 1 + 2**-20, 1 - 2**-20]),
    "rsqrt": (lambda x: x**-0.5, [1e-40, 1e-45, 0, 3e38]),
    "log1p": (np.log1p, [1e-10, -3e-8, 1e-40, -1, -0.999, 3e38, np.inf]),
    "expm1": (np.expm1, [1e-10, -3e-8, 1e-40, -100, 0.7, 88, -np.inf]),
    "erfc": (erfc, [-9, -1e-9, 0.5, 4, 7.3, 9.5, np.inf]),
    "softplus": (lambda x: np.logaddexp(x, 0), [-10, -16, -17, -80, -100, 90]),
    "gelu": (lambda x: x / 2 * erfc(-x / 2**0.5), [-3, -5, -6.5, -8, 1e-20, 20]),
}


@cases(
    'import "std/activation.tile"\n'
    "kernel tails(X: $kind[F, 8], out Y: $kind[F, 8]) { axis n = 8\n"
    + "".join(f"Y[{i}, n] = {name}(X[{i}, n])\n" for i, name in enumerate(TAILS))
    + "}",
    {"kind": "f32"},
    {"kind": "f64"},
)
def functions_keep_their_tails(_make, kind):
    x = cast([np.resize(arguments, 8) for _, arguments in TAILS.values()], kind)
    y = [function(row) for (function, _), row in zip(TAILS.values(), wide(x), strict=True)]
    rtol, atol = (6e-6, 1.5e-45) if kind == "f32" else (2e-14, 0)
    return Data({"X": x}, {"Y": Near(cast(y, kind), rtol, atol)})


# Double precision


@cases(
    """import "std/softmax.tile"
    import "std/norm.tile"
    fn rate(fast) { if fast { return 0.1 } else { return 0.7 } }
    kernel doubles(X: f64[4], out Y: f64[10, 4], x: f64) {
      axis n = 4
      let tenths = 0.1 * n
      Y[0, n], Y[1, n], Y[2, n] = tenths, X[n] * sqrt(n + 2), where(n > 1, tenths, 1 / 3.0)
      Y[3, n], Y[4, n] = cumsum[n](tenths) + sum[n](1.0 / (n + 1)), rate(x > 0) * X[n]
      Y[5, n], Y[6, n] = softmax[n](x + n), logsumexp[n](-50 * f64(n))
      Y[7, n], Y[8, n], Y[9, n] = mean[n](n % 3 + 16777217), dot[n](tenths, X[n]), f32(tenths)
    }"""
)
def doubles_stay_double(make):
    x, n = make.normal("f64", 4), np.arange(4)
    rows = [0.1 * n, x * np.sqrt(n + 2), np.where(n > 1, 0.1 * n, 1 / 3)]
    rows += [np.cumsum(0.1 * n) + 25 / 12, 0.1 * x, np.exp(n) / np.exp(n).sum(), np.exp(-50)]
    rows += [16777217.75, 0.1 * n @ x, np.float32(0.1) * cast(n, "f32")]
    return Data({"X": x, "x": 1e12}, {"Y": Near(wide(np.broadcast_arrays(*rows)), 1e-14)})
