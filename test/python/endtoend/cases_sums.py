"""Sums that the compiler rearranges: split loops, combined atomics, and dots in any spelling."""

import itertools

import numpy as np

from .case import Data, Near, cases, cast, wide
from .reference import rounded, softmax


def parts(loop, count):
    return {"schedule": f"loop {loop}: parts = {count}"}


@cases(
    "gemm.tile",
    {"m": 40, "n": 72, "k": 1096} | parts("k", 3),
    {"m": 3, "n": 32, "k": 8192},
    long=[
        {"m": 37, "n": 51, "k": 777} | parts("k", 7),
        {"m": 16, "n": 16, "k": 0} | parts("k", 2),
        {"m": 130, "n": 264, "k": 64} | parts("k", 5),
    ],
)
def split_gemm(make, m, n, k):
    a, b = make.small("bf16", m, k), make.small("bf16", n, k)
    return Data({"A": a, "B": b}, {"C": cast(wide(a) @ wide(b).T, "bf16")})


COLUMNS = """
kernel columns(X: $kind[G, T, N], Bias: $kind[N], out Sum: $kind[G, N], out Top: $kind[G, N],
               inout Low: $kind[G, N]) {
  grid g in G, n in tiles(N) {
    var total = $kind[n](Bias[n])
    var top = $kind[n](-100)
    var low = $kind[n](100)
    for t in tiles(3, T) {
      let x = X[g, t, n]
      if g != 1 { total -= sum[t](x) }
      top = max(max[t](x), top)
      low = min(low, min[t](x))
    }
    Sum[g, n] = 2 * total
    Top[g, n] = top
    Low[g, n] += low
  }
}"""


@cases(
    COLUMNS,
    {"kind": "f32", "t": 2500, "n": 20},
    {"kind": "i32", "t": 700, "n": 37} | parts("t", 6),
    long=[{"kind": "f64", "t": 900, "n": 1} | parts("t", 100), {"kind": "i64", "t": 5000, "n": 8}],
)
def split_columns(make, kind, t, n):
    x = make.small(kind, 3, t, n, low=-90, high=90)
    bias, low = make.small(kind, n), make.small(kind, 3, n)
    total = bias - x[:, 3:].sum(1) * np.array([[1], [0], [1]])
    expected = {"Sum": 2 * total, "Top": x[:, 3:].max(1), "Low": low + x[:, 3:].min(1)}
    return Data({"X": x, "Bias": bias, "Low": low}, {k: cast(v, kind) for k, v in expected.items()})


SCAN = """
kernel scan(X: f32[T, N], out Y: f32[T, N], out Total: f32[T]) {
  grid t in T {
    var carry = f32(t)
    for n in tiles(N) {
      let x = X[t, n]
      Y[t, n] = carry + cumsum[n](x)
      carry += sum[n](x)
    }
    Total[t] = carry
  }
}"""


@cases(SCAN, {"n": 40000}, {"n": 1501} | parts("n", 4), long=[{"n": 5} | parts("n", 3)])
def split_scan(make, n):
    x = make.small("f32", 2, n)
    y = cast(np.cumsum(wide(x), 1) + np.arange(2)[:, None], "f32")
    return Data({"X": x}, {"Y": y, "Total": y[:, -1]})


LONG_SOFTMAX = """
import "std/softmax.tile"
kernel rows(X: f32[T, N], out Y: f32[T, N], out Lse: f32[T]) {
  grid t in T {
    var peak = f32(-inf)
    var total = f32(0)
    for n in tiles(N) { softmax_step[n](X[t, n], peak, total) }
    Lse[t] = peak + log(total)
    for n in tiles(N) { Y[t, n] = softmax_finish(exp(X[t, n] - softmax_shift(peak)), total) }
  }
}"""


@cases(LONG_SOFTMAX, {"n": 50000}, {"n": 2001} | parts("n", 5))
def split_softmax(make, n):
    x = make.normal("f32", 4, n)
    x[0] += np.linspace(-40, 40, n)
    x[1], x[2, : n // 2], x[3] = -np.inf, -np.inf, x[3] - 1e4
    weights, lse = softmax(wide(x))
    return Data(
        {"X": x},
        {"Y": Near(cast(weights, "f32"), 1e-4, 1e-30), "Lse": Near(cast(lse, "f32"), 1e-5)},
    )


DECODE = """
import "std/softmax.tile"
kernel decode(Q: bf16[H, 64], K: bf16[S, 64], V: bf16[S, 64], out O: f32[H, 64]) {
  grid h in tiles(H) {
    axis d = 64
    var peak = f32[h](-inf)
    var total = f32[h](0)
    var acc = f32[h, d](0)
    for j in tiles(S) { attention_step[j](dot[d](Q[h, d], K[j, d]) / 8, V[j, d], peak, total, acc) }
    O[h, d] = softmax_finish(acc, total)
  }
}"""


@cases(DECODE, parts("j", 3))
def split_attention(make):
    q, k, v = (make.normal("bf16", rows, 64) for rows in (20, 700, 700))
    out = softmax(wide(q) @ wide(k).T / 8)[0] @ wide(v)
    return Data({"Q": q, "K": k, "V": v}, {"O": Near(cast(out, "f32"), 0, 4e-3)})


NORMED = """
kernel normed(A: bf16[M, K], B: bf16[N, K], out C: f32[M, N]) {
  grid m in tiles(M), n in tiles(N) {
    var acc = f32[m, n](0)
    var squares = f32[m](1)
    for k in tiles(K) {
      let a = A[m, k]
      acc += dot[k](a, B[n, k])
      squares += sum[k](f32(a) * f32(a))
    }
    C[m, n] = acc - squares
  }
}"""


@cases(NORMED, {}, {"schedule": "tile m = 32, n = 32; loop k: parts = 2"})
def sum_beside_dot(make):
    a, b = make.small("bf16", 70, 520), make.small("bf16", 80, 520)
    squares = 1 + (wide(a) ** 2).sum(1, keepdims=True)
    return Data({"A": a, "B": b}, {"C": cast(wide(a) @ wide(b).T - squares, "f32")})


SPELLED = """
kernel spelled(A: $kind[M, H, 32], B: $kind[N, H, 32], out C: $wide[M, N]) {
  grid m in tiles(M), n in tiles(N) {
    axis d = 32
    var acc = $wide[m, n](0)
    for h in tiles(H) { acc += sum[h, d]($wide(A[m, h, d]) * $wide(B[n, h, d])) }
    C[m, n] = acc
  }
}"""


@cases(SPELLED, {"kind": "bf16", "wide": "f32"}, {"kind": "i8", "wide": "i32"})
def sum_of_products(make, kind, wide):
    a, b = make.small(kind, 70, 5, 32), make.small(kind, 90, 5, 32)
    product = np.einsum("mhd,nhd->mn", a.astype(np.float64), b.astype(np.float64))
    return Data({"A": a, "B": b}, {"C": cast(product, wide)})


UPDATES = """
kernel updates(X: $kind[T, 24], inout Column: $kind[24], inout Whole: $kind[1],
               inout Top: $kind[24], inout Rows: $kind[T, 24]) {
  grid t in tiles(T) {
    axis n = 24
    let x = X[t, n]
    for twice in 2 { atomic_add(Column[n], x) }
    atomic_add(Whole[0], x)
    atomic_max(Top[n], x)
    atomic_add(Rows[T - 1 - t, n], x)
  }
}"""


@cases(
    UPDATES, {"kind": "f32", "t": 3000}, {"kind": "i32", "t": 77}, long=[{"kind": "i64", "t": 0}]
)
def combined_atomics(make, kind, t):
    x = make.small(kind, t, 24, low=-50, high=50)
    old = {"Column": (24,), "Whole": (1,), "Top": (24,), "Rows": (t, 24)}
    old = {name: make.small(kind, *shape) for name, shape in old.items()}
    expected = {
        "Column": old["Column"] + 2 * x.sum(0),
        "Whole": old["Whole"] + x.sum(),
        "Top": np.vstack([old["Top"], x]).max(0),
        "Rows": old["Rows"] + x[::-1],
    }
    return Data({"X": x} | old, {name: cast(value, kind) for name, value in expected.items()})


HISTOGRAM = """
kernel histogram(X: i32[N], inout Count: i32[$bins]) {
  grid i in tiles(N) { atomic_add(Count[X[i]], i32(i % 3) - 2) }
}"""


@cases(HISTOGRAM, {"bins": "Bins", "count": 5000}, {"bins": 100, "count": 100})
def private_histogram(make, bins, count):
    x, old = make.small("i32", 20001, low=-5, high=count + 5), make.small("i32", count)
    inside = (x >= 0) & (x < count)
    added = np.bincount(x[inside], (np.arange(x.size) % 3 - 2)[inside], count)
    return Data({"X": x, "Count": old}, {"Count": cast(old + added, "i32")})


WINDOWS = """
kernel windows(X: bf16[B, H, W, C], F: bf16[O, 3, 3, C], out Y: bf16[B, H, W, O]) {
  grid p in tiles(B * H * W), o in tiles(O) {
    let b = p / (H * W)
    let y = p / W % H
    let x = p % W
    var acc = f32[p, o](0)
    for tap in 9 {
      for c in tiles(C) {
        acc += dot[c](X[b, y + tap / 3 - 1, x + tap % 3 - 1, c], F[o, tap / 3, tap % 3, c])
      }
    }
    Y[b, y, x, o] = bf16(acc)
  }
}"""


@cases(WINDOWS, {"c": 72}, long=[{"c": c} for c in (0, 3, 256)])
def nested_loops(make, c):
    x, f = make.small("bf16", 2, 7, 9, c), make.small("bf16", 40, 3, 3, c)
    padded = np.pad(wide(x), [(0, 0), (1, 1), (1, 1), (0, 0)])
    y = sum(
        padded[:, i : i + 7, j : j + 9] @ wide(f)[:, i, j].T for i in range(3) for j in range(3)
    )
    return Data({"X": x, "F": f}, {"Y": rounded(y)})


RUNNING = """
kernel running(X: $kind[T, N], out Along: $kind[T, N], out Back: $kind[T, N],
               out Down: $kind[T, N]) {
  grid once in 1 {
    axis t = T
    axis n = N
    Along[t, n] = cumsum[n](X[t, n])
    Back[t, n] = cumsum[n](X[t, n], reverse = true)
    Down[t, n] = cumsum[t](X[t, n])
  }
}"""


@cases(
    RUNNING,
    {"kind": "f32", "T": 3, "N": 3000},
    {"kind": "i32", "T": 96, "N": 40, "schedule": "waves = 8"},
    long=[{"kind": kind, "T": 1, "N": 1} for kind in ("f32", "i64")]
    + [{"kind": "f64", "T": 64, "N": 64, "schedule": "waves t = 2, n = 2"}],
)
def running_sums(make, kind, T, N):
    x = make.small(kind, T, N)
    sums = {"Along": x.cumsum(1), "Back": x[:, ::-1].cumsum(1)[:, ::-1], "Down": x.cumsum(0)}
    return Data({"X": x}, {name: cast(value, kind) for name, value in sums.items()})


SQUARE = """
kernel square(X: bf16[N, N], out Y: f32[N, N]) {
  grid once in 1 {
    axis i = N
    axis j = N
    axis l = N
    let x = bf16(f32(X[i, j]) + 1)
    let square = dot[l](x[j = l], x[i = l])
    Y[i, j] = square + sum[j](square)[i = j] + f32(i)[i = j]
  }
}"""


@cases(SQUARE, {"N": 64}, {"N": 24})
def renamed_axes(make, N):
    x = make.small("bf16", N, N)
    square = (wide(x) + 1) @ (wide(x) + 1)
    return Data({"X": x}, {"Y": cast(square + square.sum(1) + np.arange(N), "f32")})


GROUPS = """
kernel groups(X: bf16[T, K], W: bf16[E, N, K], Start: i32[E + 1], inout Y: bf16[T, N]) {
  grid e in E, n in tiles(N) {
    for t in tiles(Start[e], Start[e + 1]) {
      var acc = f32[t, n](0)
      for k in tiles(K) { acc += dot[k](X[t, k], W[e, n, k]) }
      Y[t, n] = bf16(acc)
    }
  }
}"""


@cases(GROUPS, {"e": 7, "schedule": "tile t = 32, n = 32"}, long=[{"e": 5}, {"e": 1100}])
def ragged_groups(make, e):
    x, w = make.small("bf16", 300, 32), make.small("bf16", e, 72, 32)
    start = np.sort(make.small("i32", e + 1, low=5, high=290))
    start[2] = start[1]
    old = make.small("bf16", 300, 72)
    y = wide(old)
    for group, (first, end) in enumerate(itertools.pairwise(start)):
        y[first:end] = wide(x[first:end]) @ wide(w[group]).T
    return Data({"X": x, "W": w, "Start": start, "Y": old}, {"Y": cast(y, "bf16")})
