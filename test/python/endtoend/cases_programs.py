"""Ranges that count down, starting values, a program's views, and its conditions."""

import numpy as np

from .case import Data, cases, placed, wide

LAUNCHES = [{}, {"schedule": "launch = persistent"}]
AHEAD = {"bundled": True, "schedule": "launch = separate"}
APPEND = """
kernel append(X: i32[N], inout Y: i32[N]) { grid i in tiles(N) { Y[i] = Y[i] * 3 + X[i] } }
kernel copy(X: i32[M, N], out Y: i32[M, N]) {
  grid m in tiles(M, size = 2), n in tiles(N) { Y[m, n] = X[m, n] }
}
"""


def appended(rows):
    y = np.zeros(rows.shape[1], np.int32)
    for row in rows:
        y = y * 3 + row
    return y


@cases("""kernel implicit(X: f32[round], out Y: f32[round]) {
  grid i in tiles(round) { Y[i] = clamp(round(X[i] * 2), -1, 2) + round }
}""")
def math_needs_no_import(make):
    x = make.normal("f32", 100)
    return Data({"X": x}, {"Y": np.clip(np.round(x * 2), -1, 2) + 100})


DOWN = """kernel down(X: i32[R, N], out Y: i32[N], out Z: i32[R], step: i32) {
  grid r in range(R - 1, -1, -1) {
    Z[r] = i32(r)
    if r > 0 { return }
    for n in tiles(N) {
      var y = i32[n](0)
      for s in range(R - 1, 0, -2) { y = y * 3 + X[s, n] }
      for s in range(9, -5, -3) {
        if s < 0 { break }
        y += i32(s)
      }
      for s in range(0, 5, -1) { y = 0 }
      for s in range(5, 0, step) { y = 0 }
      Y[n] = y
    }
  }
}"""


@cases(DOWN)
def ranges_count_down(make):
    x = make.small("i32", 9, 70)
    expected = {"Y": appended(x[:0:-2]) + 18, "Z": np.arange(9, dtype=np.int32)}
    return Data({"X": x, "step": -1}, expected)


BACKWARDS = (
    APPEND
    + """program p(X: i32[R, N], out Y: i32[N] = 0, out Z: i32[R, N]) {
  for r in range(R - 1, -1, -1) { append(X[r, range(N - 1, -1, -1)], Y) }
  temp T: i32[R, N]
  copy(X, T[range(R - 1, -1, -1)])
  copy(T[range(0, 2)], Z[range(1, -1, -1)])
  copy(T[range(R - 1, 1, -1)][range(R - 3, -1, -1)], Z[range(2, R)])
}"""
)


@cases(BACKWARDS, *LAUNCHES)
def views_count_down(make):
    x = make.small("i32", 12, 70)
    z = x[::-1][[1, 0, *range(2, 12)]]
    return Data({"X": x}, {"Y": appended(x[::-1, ::-1]), "Z": z})


SUMS = """kernel sums(X: f32[M, N], out Y: f32[N] = 0, out Top: f32[] = -inf, out C: i32[N] = k,
                    k: i32 = 5) {
  grid m in tiles(M), n in tiles(N) {
    atomic_add(Y[n], sum[m](X[m, n]))
    atomic_max(Top[], max[m, n](X[m, n]))
    atomic_add(C[n], sum[m](X[m, n] > 0))
  }
}
"""
TWICE = (
    SUMS
    + """kernel bump(inout T: f32[N]) { grid n in tiles(N) { T[n] += 1 } }
kernel move(T: f32[N], out Y: f32[N]) { grid n in tiles(N) { Y[n] = T[n] } }
program p(X: f32[M, N], out Y: f32[3, N], out Top: f32[], out C: i32[N], out U: f32[2, N] = N) {
  for r in 3 { sums(X[range(r, M)], Y[r], Top, C, k = i32(r)) }
  for r in 2 {
    temp T: f32[N] = f32(r) / 2
    bump(T)
    move(T[range(0, 9)], U[r, range(0, 9)])
  }
}"""
)
FILLS = """kernel fills(out A: $kind[2, 3, 5, 6] = 1, out B: $kind[34] = 1) {
  A[1, 2, 3, 4] = $kind(0)
}"""


@cases(SUMS, {}, {"schedule": "tile m = 8, n = 32; waves = 2"}, {"M": 50})
def starting_values(make, M=50):
    x = make.small("f32", M, 70) - 4 * (np.arange(70) > 60)
    x = x.astype(np.float32)
    counts = np.int32(5 + (x > 0).sum(0))
    return Data({"X": x}, {"Y": x.sum(0), "Top": np.array(x.max()), "C": counts})


@cases(TWICE, *LAUNCHES)
def starting_values_in_a_program(make):
    x = make.small("f32", 20, 70)
    u = np.full((2, 70), 70, np.float32)
    u[:, :9] = [[1], [1.5]]
    y, counts = np.stack([x[r:].sum(0) for r in range(3)]), np.int32(2 + (x[2:] > 0).sum(0))
    return Data({"X": x}, {"Y": y, "Top": np.array(x[2:].max()), "C": counts, "U": u})


@cases(FILLS, {"kind": "bf16"}, {"kind": "i4"}, long=[{"kind": "f8e5m2"}, {"kind": "f64"}])
def starting_values_of_any_type(make, kind):
    a = make.small(kind, 2, 3, 5, 6, low=1, high=1)
    a[1, 2, 3, 4] = 0
    return Data({}, {"A": a, "B": make.small(kind, 34, low=1, high=1)})


RESHAPED = (
    APPEND
    + """program p(X: i32[B, S, H], out Y: i32[H, B * S], out Z: i32[S, 2, H / 2]) {
  temp T: i32[B, S, H]
  let rows = reshape(T, B * S, H)
  copy(reshape(X, B * S, H), rows)
  copy(permute(rows, 1, 0), Y)
  copy(permute(T, 2, 0, 1)[_, B - 1], permute(reshape(Z, S, H), 1, 0))
}"""
)


def reshaped(x):
    b, s, h = x.shape
    return {"Y": x.reshape(b * s, h).T.copy(), "Z": x[-1].reshape(s, 2, h // 2).copy()}


@cases(RESHAPED, *LAUNCHES)
def reshape_and_permute(make):
    x = make.small("i32", 3, 7, 20, high=999)
    return Data({"X": x}, reshaped(x))


@cases(RESHAPED, {"layout": "sliced"}, {"layout": "reversed"} | AHEAD, views=True)
def reshape_of_a_view(make, layout):
    x = make.small("i32", 3, 7, 20, high=999)
    outputs = {name: np.zeros_like(y) for name, y in reshaped(x).items()}
    return Data({"X": placed(x, layout)} | outputs, reshaped(x))


HALVE = """kernel halve(inout X: f32[N], out Largest: f32[1] = 0, inout Count: i32[1]) {
  grid i in tiles(N) {
    X[i] *= 0.5
    atomic_max(Largest[0], max[i](abs(X[i])))
    if i.begin == 0 { Count[0] += 1 }
  }
}
program p(inout X: f32[N], out Count: i32[1] = 0, limit: f32) {
  temp Largest: f32[1] = inf
  while Largest[0] > limit { halve(X, Largest, Count) }
}"""


@cases(HALVE)
def loop_until_small(make):
    x = make.small("f32", 3000, low=-100, high=100)
    return Data({"X": x, "limit": 1.0}, {"X": x / 128, "Count": np.int32([7])})


STEER = (
    APPEND
    + """kernel mark(Y: i32[N], out Done: bool[2], it: i64, last: i64) {
  Done[0], Done[1] = it >= last, bool(Y[0] & 1)
}
program p(X: i32[R, N], Skip: i8[R], out Y: i32[N] = 0, last: i64) {
  temp Done: bool[2]
  for it in 100000 {
    if Skip[it] < 0 and it > 0 { continue }
    append(X[it], Y)
    mark(Y, Done, it, last)
    if Done[1] {
      temp Ones: i32[N] = 1
      append(Ones, Y)
    } else if it % 2 == 0 {
      append(X[0], Y)
    }
    if Done[0] { break }
  }
  append(X[R - 1], Y)
}"""
)


@cases(STEER)
def loop_steered_by_results(make):
    x, skip = make.small("i32", 12, 70, high=9), np.int8([-1, 0, -1, 1, 0, -5, 0, 0, -1, 0, 0, 0])
    y = np.zeros(70, np.int32)
    for it in [0, 1, 3, 4, 6, 7, 9]:
        y = y * 3 + x[it]
        y = y * 3 + 1 if y[0] & 1 else y * 3 + x[0] if it % 2 == 0 else y
    return Data({"X": x, "Skip": skip, "last": 8}, {"Y": y * 3 + x[-1]})


JUMPS = (
    APPEND
    + """program p(X: i32[R, N], out Y: i32[N] = 0, last: i64) {
  for r in R {
    if r % 3 == 1 { continue }
    for s in R {
      if s > r % 2 { break }
      append(X[r + s], Y)
    }
    if r >= last { break }
  }
  if last > 2 { return }
  append(X[0], Y)
}"""
)


@cases(JUMPS, *LAUNCHES)
def jumps_on_scalars(make):
    x = make.small("i32", 9, 70)
    return Data({"X": x, "last": 4}, {"Y": appended(x[[0, 2, 3, 4, 5, 6]])})


STREAMS = """
kernel across(X: bf16[T, N], W: bf16[N, N], out Y: bf16[T, N]) {
  grid t in tiles(T), n in tiles(N) {
    var acc = f32[t, n](0)
    for k in tiles(N) { acc += dot[k](X[t, k], W[n - $shift, k + $shift]) }
    Y[t, n] = bf16(i32(acc) % 3)
  }
}
kernel down(X: bf16[T, N], W: bf16[N, N], out Y: bf16[T, N]) {
  grid t in tiles(T), n in tiles(N) {
    var acc = f32[t, n](0)
    for k in tiles(N) { acc += dot[k](X[t, k], W[k, n]) }
    Y[t, n] = bf16(i32(acc) % 3)
  }
}
kernel triangle(X: bf16[T, N], out Sums: f32[N]) {
  grid last in N {
    var total = f32(0)
    for k in tiles(last + 1, size = 1024) { total += sum[k](f32(X[0, k])) }
    Sums[last] = total
  }
}
program streams(X: bf16[T, N], W: bf16[2, N, N], out Y: bf16[3, T, N], out Sums: f32[N]) {
  temp Made: bf16[N, N]
  across(X, W[0], Y[0])
  down(Y[0], W[1], Y[1])
  down(W[0], W[1], Made)
  down(Y[1], Made, Y[2])
  triangle(Y[2], Sums)
}
schedule streams { launch = persistent }
schedule across { tile t = 16, n = 16, k = 128 }
schedule down { tile t = 16, n = 32, k = 64 }
"""


@cases(
    STREAMS,
    {"shift": 0, "n": 200},
    {"shift": 3, "n": 328},
    long=[{"shift": 8, "n": 2568}],
    kernel="streams",
)
def streams(make, shift, n):
    """Weights are fetched early, also from boxes that leave them. A temp is no weight."""
    x, w = make.small("bf16", 5, n), make.small("bf16", 2, n, n)
    shifted = np.pad(wide(w[0]), ((shift, 0), (0, shift)))[:n, shift:]
    first = wide(x) @ shifted.T % 3
    second = first @ wide(w[1]) % 3
    third = second @ (wide(w[0]) @ wide(w[1]) % 3) % 3
    y = np.stack([first, second, third]).astype(x.dtype)
    return Data({"X": x, "W": w}, {"Y": y, "Sums": third[0].cumsum().astype(np.float32)})


PAGES = """fn layer[t, n](X, W, Y, depth) {
  var acc = $sum[t, n](0)
  for k in tiles(depth) { acc += dot[k](X[t, k], W[n, k]) }
  Y[t, n] = $kind(i32(acc) % 3)
}
kernel small(X: $kind[T, N], W: $kind[N, N], out Y: $kind[T, N]) {
  grid t in tiles(T), n in tiles(N) { layer[t, n](X, W, Y, N) }
}
kernel large(X: $kind[T, N], W: $kind[N, N], out Y: $kind[T, N]) {
  grid t in tiles(T), n in tiles(N) { layer[t, n](X, W, Y, N) }
}
kernel chosen(X: $kind[T, N], W: $kind[N, N], out Y: $kind[T, N]) {
  grid t in tiles(T), n in tiles(N) { layer[t, n](X, W, Y, N) }
}
kernel turn(X: $kind[T, N], out Y: $kind[T, N]) {
  grid t in tiles(T), n in tiles(N) { Y[t, n] = X[T - 1 - t, n] }
}
program pages(X: $kind[T, N], W: $kind[L, N, N], out Y: $kind[L, 5, T, N]) {
  for l in L {
    small(X, W[l], Y[l, 0])
    chosen(Y[l, 0], W[L - 1 - l], Y[l, 1])
    turn(Y[l, 1], Y[l, 2])
    large(Y[l, 2], W[l], Y[l, 3])
    small(Y[l, 3], W[0], Y[l, 4])
  }
}
schedule pages { launch = persistent }
schedule small on sm_90a { tile t = 8, n = $rows, k = 256; loop k: stages = 3 }
schedule large on sm_90a { tile t = 16, n = 128, k = 128; loop k: stages = 5 }
"""


@cases(
    PAGES,
    {"kind": "bf16", "sum": "f32", "rows": 48, "t": 5, "n": 136, "targets": ("sm_90a",)},
    long=[
        {"kind": kind, "sum": total, "rows": rows, "t": t, "n": 2576, "targets": ("sm_90a",)}
        for kind, total in [("bf16", "f32"), ("f16", "f32"), ("i8", "i32"), ("f8e4m3", "f32")]
        for rows, t in [(16, 1), (32, 8), (64, 19)]
    ],
    kernel="pages",
)
def pages(make, kind, sum, rows, t, n):
    """Producers fill pages that do and do not fit side by side, around a task that has none."""
    x = make.small(kind, t, n, low=0, high=1)
    w = make.small(kind, 4, n, n, low=0, high=1)
    y = np.zeros((4, 5, t, n))
    for index, own in enumerate(y):
        own[0] = wide(x) @ wide(w[index]).T % 3
        own[1] = own[0] @ wide(w[3 - index]).T % 3
        own[2] = own[1][::-1]
        own[3] = own[2] @ wide(w[index]).T % 3
        own[4] = own[3] @ wide(w[0]).T % 3
    return Data({"X": x, "W": w}, {"Y": y.astype(x.dtype)})
