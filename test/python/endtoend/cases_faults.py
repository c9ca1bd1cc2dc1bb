"""Inputs of the kinds that break tile compilers.

cases_views.py, test_large_views.py and test_refusals.py have further kinds.
"""

import math

import numpy as np

from .case import AMD, DTYPES, Data, cases, cast, wide
from .cases_gemm import gemm
from .reference import attended, rms_norm, rounded

FP8 = ["f8e4m3", "f8e5m2", "f8e4m3fnuz", "f8e5m2fnuz"]


def full(kind, value, *shape):
    return cast(np.full(shape, value), kind)


# Ragged edges


@cases(
    """kernel pad(X: bf16[N], out Y: bf16[2, 256], length: i32) {
      grid once in 1 {
        axis i = 256
        Y[0, i] = where(i < length, X[i], bf16(1))
        for j in tiles(length, size = 256) { Y[1, i] = X[j][j = i] }
      }
    }"""
)
def dead_positions_hold_the_pad(make):
    x = make.normal("bf16", 256)
    x[200:] = np.nan
    y = [np.where(np.arange(256) < 200, wide(x), pad) for pad in (1, 0)]
    return Data({"X": x, "length": 200}, {"Y": cast(y, "bf16")})


@cases(
    """kernel prefix(A: bf16[M, K], B: bf16[N, K], out C: f32[M, N], length: i32) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(length) { acc += dot[k](A[m, k], B[n, k]) }
        C[m, n] = acc
      }
    }""",
    {"length": 200},
    {"length": 67},
)
def dot_skips_dead_positions(make, length):
    a, b = make.small("bf16", 72, 256), make.small("bf16", 40, 256)
    c = wide(a[:, :length]) @ wide(b[:, :length]).T
    a[:, length:], b[:, length:] = np.nan, np.inf
    return Data({"A": a, "B": b, "length": length}, {"C": cast(c, "f32")})


@cases("gemm_mxfp4.tile", {"schedule": "tile m = 32, n = 32, k = 512"})
def scales_are_masked(make):
    inputs = {"A": full("f4e2m1", 1, 128, 768), "B": full("f4e2m1", 1, 256, 768)}
    inputs |= {"AScale": full("e8m0", 1, 128, 24), "BScale": full("e8m0", 1, 256, 24)}
    return Data(inputs, {"C": full("f32", 768, 128, 256)})


@cases(
    """kernel reverse(X: $kind[$n], inout Y: $kind[$n + 9]) {
      grid once in 1 {
        axis i = $n
        let x = X[i]
        Y[i] = x[i = $n - 1 - i]
      }
    }""",
    {"kind": "f32", "n": 61},
    {"kind": "bf16", "n": 251},
    {"kind": "f32", "n": 96},
    long=[{"kind": "f32", "n": n} for n in (62, 63, 80)],
)
def copy_through_shared_memory(make, kind, n):
    x, y = make.normal(kind, n), make.normal(kind, n + 9)
    return Data({"X": x, "Y": y}, {"Y": np.concatenate([x[::-1], y[n:]])})


@cases(
    """kernel outside(X: i32[N], Index: i64[T], out Y: i32[T], inout Z: i32[N], inout W: i32[N]) {
      grid t in tiles(T) {
        Y[t] = X[Index[t]]
        Z[Index[t]] = 9
        atomic_add(W[Index[t]], 1)
      }
    }"""
)
def indices_outside_the_tensor(make):
    index = np.array([-1, 4, 2, 2**32, 2**32 + 1, -(2**32), 2**30, 2**62, -(2**63)])
    x = np.array([5, 6, 7, 8], np.int32)
    expected = {"Y": 7 * (index == 2), "Z": [5, 6, 9, 8], "W": [5, 6, 8, 8]}
    inputs = {"X": x, "Index": index, "Z": x, "W": x}
    return Data(inputs, {name: cast(value, "i32") for name, value in expected.items()})


# Loops shorter than the pipeline


@cases(
    """kernel short(A: bf16[M, K], B: bf16[N, K], Length: i32[L], out C: f32[L, M, N]) {
      grid l in L, m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(Length[l]) { acc += dot[k](A[m, k], B[n, k]) }
        C[l, m, n] = acc
      }
    }""",
    *[{"schedule": f"tile m = 128, n = 128, k = 32; loop k: stages = {s}"} for s in (1, 2, 3, 4)],
)
def short_loops(make):
    a, length = full("bf16", 1, 128, 160), np.array([0, 1, 32, 33, 64, 96, 160, -5], np.int32)
    c = np.broadcast_to(length.clip(0)[:, None, None], (8, 128, 128))
    return Data({"A": a, "B": a, "Length": length}, {"C": cast(c, "f32")})


def overlapped(k, stages, overlap):
    schedule = f"tile m = 128, n = 128, k = 32; loop k: stages = {stages}, overlap = {overlap}"
    cdna = tuple(target for target in AMD if target.startswith("gfx9"))
    targets = {"producer": ("sm_90a",), "pingpong": cdna}.get(overlap, (*AMD, "sm_80"))
    return {"k": k, "schedule": schedule, "targets": targets}


@cases(
    "gemm.tile",
    overlapped(32, 2, "pingpong"),
    overlapped(64, 3, "interleave"),
    overlapped(32, 4, "producer"),
    long=[
        overlapped(k, stages, overlap)
        for k in (0, 1, 33, 96, 160)
        for stages, overlap in [(1, "none"), (3, "pingpong"), (2, "interleave"), (3, "producer")]
    ],
)
def short_overlapped_loops(make, k):
    return gemm(make, 128, 128, k)


@cases(
    """kernel trips(Bounds: i32[T, 3], out Count: i32[T]) {
      grid t in T {
        var count = i32(0)
        for i in range(Bounds[t, 0], Bounds[t, 1], Bounds[t, 2]) { count += 1 }
        Count[t] = count
      }
    }"""
)
def trip_counts(make):
    bounds = [(3, 4, 2), (3, 3, 1), (5, 2, 1), (-7, 8, 5), (2**31 - 3, 2**31 - 1, 2**31 - 1)]
    count = [len(range(*row)) for row in bounds]
    return Data({"Bounds": cast(bounds, "i32")}, {"Count": cast(count, "i32")})


# Pipelining must not change the meaning


@cases(
    """kernel refill(Rows: f32[T, 128], inout Slot: f32[128], out Sum: f32[128]) {
      grid once in 1 {
        axis i = 128
        var total = f32[i](0)
        for t in T {
          total += Slot[127 - i]
          Slot[i] = Rows[t, i]
        }
        Sum[i] = total
      }
    }"""
)
def loads_stay_after_stores(make):
    rows = cast(np.arange(1, 5)[:, None] * np.ones(128), "f32")
    inputs = {"Rows": rows, "Slot": full("f32", 7, 128)}
    return Data(inputs, {"Sum": full("f32", 13, 128), "Slot": rows[-1]})


@cases(
    """kernel chain(inout A: bf16[64, K], B: bf16[64, K], out C: f32[64, 64]) {
      grid once in 1 {
        axis m = 64; axis n = 64
        var acc = f32[m, n](0)
        for k in tiles(K, size = 64) {
          acc += dot[k](A[m, k], B[n, k])
          A[m, k.end + n] = bf16(acc % 3)
        }
        C[m, n] = acc
      }
    }"""
)
def operands_stay_after_stores(make):
    a, b = make.small("bf16", 64, 256), make.small("bf16", 64, 256)
    after, c = np.pad(wide(a), [(0, 0), (0, 64)]), 0
    for k in range(0, 256, 64):
        c = c + after[:, k : k + 64] @ wide(b[:, k : k + 64]).T
        after[:, k + 64 : k + 128] = c % 3
    return Data({"A": a, "B": b}, {"A": cast(after[:, :256], "bf16"), "C": cast(c, "f32")})


# Fully masked rows. The cases of varlen_attention and split_decode have empty rows and parts.


@cases("attention.tile", {"D": 64, "CAUSAL": 0})
def very_low_scores(make, D, CAUSAL):
    q, k, v = (
        full("bf16", 125, 1, 20, 1, D),
        full("bf16", -100, 1, 20, 1, D),
        make.normal("bf16", 1, 20, 1, D),
    )
    o = np.broadcast_to(wide(v).mean(1, keepdims=True), v.shape)
    return Data({"Q": q, "K": k, "V": v}, {"O": attended(o)})


# Barriers, waits and hazards


@cases(
    """kernel product(A: f32[M, K], B: f32[N, K], out C: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) }
        C[m, n] = acc
      }
    }""",
    {
        "schedule": "tile m = 128, n = 128, k = 32; waves m = 2, n = 4; loop k: stages = 2",
        "targets": AMD,
    },
    {
        "schedule": "tile m = 128, n = 128, k = 64; loop k: stages = 2",
        "targets": ("gfx950", "sm_80", "sm_90a"),
    },
)
def slots_are_not_reused_early(make):
    a = cast(np.ones((256, 1)) + np.arange(256) // 64, "f32")
    return Data({"A": a, "B": full("f32", 1, 256, 256)}, {"C": full("f32", 640, 256, 256)})


@cases(
    """kernel faint(A: f16[M, K], B: f16[N, K], out C: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) { axis k = K; C[m, n] = dot[k](A[m, k], B[n, k]) }
    }""",
    {"targets": ("gfx90a",)},
)
def subnormal_halves_count_in_a_dot(make):
    inputs = {"A": full("f16", 2**-16, 64, 64), "B": full("f16", 1024, 64, 64)}
    return Data(inputs, {"C": full("f32", 1, 64, 64)})


@cases(
    """kernel total(X: f32[64], out Y: f32[1]) {
      grid once in 1 { axis i = 64; Y[0] = sum[i](X[i]) }
    }"""
)
def one_wave_sums(make):
    return Data({"X": cast(np.arange(1, 65), "f32")}, {"Y": cast([2080], "f32")})


@cases(
    """kernel maybe(X: f32[T, 96], Flag: bool[T], inout Y: f32[T, 96]) {
      grid t in T {
        axis i = 96
        if Flag[t] { let x = X[t, i]; Y[t, i] = x[i = 95 - i] }
      }
    }"""
)
def exchange_inside_a_condition(make):
    x, y, flag = make.normal("f32", 3, 96), make.normal("f32", 3, 96), np.array([True, False, True])
    return Data({"X": x, "Flag": flag, "Y": y}, {"Y": np.where(flag[:, None], x[:, ::-1], y)})


@cases(
    """kernel once(A: bf16[16, 32], out C: f32[16, 16]) {
      grid once in 1 {
        axis m = 16; axis n = 16; axis k = 32
        C[m, n] = dot[k](A[m, k], A[n, k]) + 1
      }
    }"""
)
def product_used_at_once(make):
    return Data({"A": full("bf16", 1, 16, 32)}, {"C": full("f32", 33, 16, 16)})


# Atomics


@cases(
    """kernel tickets(inout Counter: i32[1], inout Marks: i32[N, 256]) {
      grid worker in 8 {
        axis i = 256
        while true {
          let ticket = atomic_add(Counter[0], 1)
          if ticket >= N { break }
          Marks[ticket, i] = Marks[ticket, i] + 1
        }
      }
    }"""
)
def tickets(make):
    return Data(
        {"Counter": full("i32", 0, 1), "Marks": full("i32", 0, 1000, 256)},
        {"Counter": full("i32", 1008, 1), "Marks": full("i32", 1, 1000, 256)},
    )


# 8-bit and 4-bit types


@cases(
    """kernel bytes(A: $kind[16, 128], out C: f32[16, 16]) {
      grid once in 1 {
        axis m = 16; axis n = 16; axis k = 128
        C[m, n] = dot[k](A[m, k], A[n, k])
      }
    }""",
    {"kind": "f8e4m3", "result": 128},
    {"kind": "f8e4m3fnuz", "result": 32},
)
def fp8_is_not_reinterpreted(make, kind, result):
    a = full("u8", 0x38, 16, 128).view(DTYPES[kind])
    return Data({"A": a}, {"C": full("f32", result, 16, 16)})


@cases(
    """kernel narrow(X: f32[N], out Codes: u8[4, N]) {
      grid n in tiles(N) {
        Codes[0, n] = bitcast<u8>(f8e4m3(X[n]))
        Codes[1, n] = bitcast<u8>(f8e5m2(X[n]))
        Codes[2, n] = bitcast<u8>(f8e4m3fnuz(X[n]))
        Codes[3, n] = bitcast<u8>(f8e5m2fnuz(X[n]))
      }
    }"""
)
def fp8_casts_saturate(make):
    grid = np.outer(2.0 ** np.arange(-19, 17), np.arange(16, 32) / 16).ravel()
    x = cast([-1e-9, 300, 1000, 0, np.inf, -np.inf, *grid, *-grid], "f32")
    codes = [cast(x, kind) for kind in FP8]
    assert [wide(codes[i][:3]).tolist() for i in (0, 2)] == [[0, 288, 448], [0, 240, 240]]
    return Data({"X": x}, {"Codes": np.stack([code.view(np.uint8) for code in codes])})


@cases(
    """fn widen(x, row, i, H, B, F) { H[row, i] = f16(x); B[row, i] = bf16(x); F[row, i] = f32(x) }
    kernel every(X: u8[256], out H: f16[4, 256], out B: bf16[4, 256], out F: f32[4, 256]) {
      grid i in tiles(256) {
        widen(bitcast<f8e4m3>(X[i]), 0, i, H, B, F)
        widen(bitcast<f8e5m2>(X[i]), 1, i, H, B, F)
        widen(bitcast<f8e4m3fnuz>(X[i]), 2, i, H, B, F)
        widen(bitcast<f8e5m2fnuz>(X[i]), 3, i, H, B, F)
      }
    }"""
)
def every_fp8_code(make):
    x = np.arange(256, dtype=np.uint8)
    y = np.stack([wide(x.view(DTYPES[kind])) for kind in FP8])
    return Data({"X": x}, {"H": cast(y, "f16"), "B": cast(y, "bf16"), "F": cast(y, "f32")})


@cases(
    """kernel move(X: $kind[N, N], out Copy: $kind[N, N], out Turned: $kind[N, N]) {
      grid i in tiles(N), j in tiles(N) { Copy[i, j] = X[i, j]; Turned[j, i] = X[i, j] }
    }""",
    {"kind": "f4e2m1", "n": 16},
    {"kind": "i4", "n": 17},
    long=[{"kind": "u4", "n": 128}, {"kind": "i4", "n": 16}],
)
def nibbles_move_exactly(make, kind, n):
    x = make.small("u8", n, n, low=0, high=15).view(DTYPES[kind])
    return Data({"X": x}, {"Copy": x, "Turned": x.T})


# Sizes that are not powers of two


@cases(
    """kernel rows<N>(X: f32[T, N], out Y: f32[T, N], out Norm: f32[T, N], out Scan: f32[T, N]) {
      grid t in T {
        axis n = N
        let x = X[t, n]
        Y[t, n] = 2 * x + 1
        Norm[t, n] = x * rsqrt(sum[n](x * x) / N + 1e-5)
        Scan[t, n] = cumsum[n](x)
      }
    }""",
    {"N": 192, "schedule": "waves n = 2"},
    {"N": 2880, "schedule": "waves n = 4"},
    long=[{"N": n, "schedule": f"waves n = {w}"} for n, w in [(576, 2), (576, 4), (2880, 2)]],
)
def odd_widths(make, N):
    x = make.small("f32", 3, N)
    norm = rounded(rms_norm(wide(x)), "f32")
    return Data({"X": x}, {"Y": 2 * x + 1, "Norm": norm, "Scan": x.cumsum(1)})


# Grids that the chiplets do not divide


def ordered(order, *shape):
    return {"shape": shape, "schedule": f"tile m = 4, n = 8; grid: order = {order}"}


@cases(
    """kernel visit(inout Visits: i32[B, M, N]) {
      grid b in B, m in tiles(M), n in tiles(N) { atomic_add(Visits[b, m, n], 1) }
    }""",
    ordered("chiplet(window = 5, chunk = 7)", 3, 50, 85),
    ordered("head_first(b)", 11, 10, 50),
    long=[
        ordered(order, *shape)
        for order in ["linear", "chiplet", "chiplet(window = 8, chunk = 64)", "head_first(b)"]
        for shape in [(1, 1, 1), (1, 147, 231), (13, 9, 50), (2, 3, 500)]
    ],
)
def each_tile_once(make, shape):
    return Data({"Visits": full("i32", 0, *shape)}, {"Visits": full("i32", 1, *shape)})


# Faults that random programs have found


@cases(
    """kernel walk(X: i64[T, 16], out Y: i64[16], out Z: i64[1]) {
      grid once in 1 {
        axis i = 16
        var state = i64[i](-1)
        var count = -5000000000
        for t in T { state = state % 7 + X[t, i]; count = count / 3 - t }
        Y[i] = state; Z[0] = count
      }
    }"""
)
def carried_integers_have_any_range(make):
    x, state, count = make.small("i64", 3, 16, low=-(2**40), high=2**40), -1, -5000000000
    for t, row in enumerate(x):
        state, count = state % 7 + row, count // 3 - t
    return Data({"X": x}, {"Y": state, "Z": cast([count], "i64")})


@cases(
    """kernel far(Bounds: i64[T, 2], A: bf16[16, K], out Count: i64[T], out C: f32[T, 16, 16]) {
      grid t in T {
        axis m = 16; axis n = 16
        var count = 0
        var acc = f32[m, n](0)
        for i in range(Bounds[t, 0], Bounds[t, 1], 4) { count += 1 }
        for k in tiles(Bounds[t, 0], Bounds[t, 1]) { acc += dot[k](A[m, k], A[n, k]) }
        Count[t] = count; C[t, m, n] = acc
      }
    }"""
)
def bounds_at_the_ends_of_i64(make):
    top = 2**63 - 1
    bounds = np.array([(top - 5, top), (5, -top - 1), (top, -top), (-top - 1, 8 - top), (-9, 40)])
    c = np.broadcast_to(np.array([0, 0, 0, 0, 40])[:, None, None], (5, 16, 16))
    inputs = {"Bounds": bounds, "A": full("bf16", 1, 16, 64)}
    return Data(inputs, {"Count": np.array([2, 0, 0, 3, 13]), "C": cast(c, "f32")})


@cases(
    """kernel both(A: bf16[M, K], B: bf16[N, K], out C: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) + sum[k](abs(A[m, k] - B[n, k])) }
        C[m, n] = acc
      }
    }"""
)
def wide_tile_beside_a_dot(make):
    """Tiles that suit the dot would give each lane thousands of differences."""
    a, b = wide(make.small("bf16", 40, 72)), wide(make.small("bf16", 24, 72))
    c = a @ b.T + abs(a[:, None] - b).sum(2)
    return Data({"A": cast(a, "bf16"), "B": cast(b, "bf16")}, {"C": cast(c, "f32")})


@cases(
    """kernel shifts(X: u64[N], By: u64[N], out Left: u64[N], out Right: u64[N]) {
      grid n in tiles(N) { Left[n] = X[n] << By[n]; Right[n] = X[n] >> By[n] }
    }"""
)
def shift_counts_keep_their_high_bits(make):
    by = np.array([3, 2**32 + 3, 64, 2**63 + 1], np.uint64)
    left, right = (np.array([first, 0, 0, 0], np.uint64) for first in (512, 8))
    return Data({"X": np.full(4, 64, np.uint64), "By": by}, {"Left": left, "Right": right})


@cases(
    """kernel lone(A: bf16[64, K], B: bf16[64, K], out C: f32[64, 64]) {
      grid once in 1 {
        axis m = 64; axis n = 64
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) }
        C[m, n] = acc
      }
    }""",
    {"schedule": "loop k: overlap = producer", "targets": ("gfx950", "sm_90a")},
)
def producer_with_no_grid_index(make):
    a, b = make.small("bf16", 64, 256), make.small("bf16", 64, 256)
    return Data({"A": a, "B": b}, {"C": cast(wide(a) @ wide(b).T, "f32")})


@cases(
    """kernel extremes(X: $kind[K, M, N], out Most: f32[M, N], out Least: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var most = f32[m, n](-9)
        var least = f32[m, n](9)
        for k in tiles(K, size = 4) {
          most = max(most, max[k](X[k, m, n]))
          least = min(least, min[k](X[k, m, n]))
        }
        Most[m, n] = most
        Least[m, n] = least
      }
    }""",
    {"kind": "f32", "nan": 0x7FA00001},
    {"kind": "bf16", "nan": 0xFFA1},
    long=[{"kind": "f16", "nan": 0x7D01}],
)
def extremes_pass_over_signalling_nans(make, kind, nan):
    x = make.small(kind, 7, 8, 48)
    hidden = make.rng.random(x.shape) < 0.4
    most, least = np.where(hidden, -9, wide(x)).max(0), np.where(hidden, 9, wide(x)).min(0)
    x.view(f"u{x.itemsize}")[hidden] = nan
    return Data({"X": x}, {"Most": cast(most, "f32"), "Least": cast(least, "f32")})


@cases(
    """kernel windows(Start: i32[K], X: f16[N], B: f16[16, K], out C: f32[N, 16]) {
      grid n in tiles(N) {
        axis a = 16
        var acc = f32[n, a](0)
        for k in tiles(K) { acc += dot[k](X[Start[k] * 8 + n], B[a, k]) }
        C[n, a] = acc
      }
    }"""
)
def gathered_operand_keeps_its_bounds(make):
    start, x = make.small("i32", 80, low=-6, high=6), make.small("f16", 96)
    b, at = make.small("f16", 16, 80), start * 8 + np.arange(96)[:, None]
    a = np.where((at >= 0) & (at < 96), wide(x)[at.clip(0, 95)], 0)
    return Data({"Start": start, "X": x, "B": b}, {"C": cast(a @ wide(b).T, "f32")})


@cases(
    """kernel late(A: f64[64, 8], out Y: f64[64, 32], Flag: bool[1]) {
      axis m = 64; axis n = 32; axis k = 8
      var x = dot[k](A[m, k], f64[n, k](1))
      if Flag[0] { x = f64(i32(x) % 7 - 3) }
      Y[m, n] = x
    }""",
    {"flag": False},
    {"flag": True},
)
def a_dot_is_read_behind_a_branch(make, flag):
    a = make.small("f64", 64, 8)
    sums = a.sum(1, keepdims=True) + np.zeros(32)
    return Data({"A": a, "Flag": np.array([flag])}, {"Y": sums % 7 - 3 if flag else sums})


@cases(
    """kernel odd(X: f16[2], out Y: f32[4, 8]) {
      axis j = 8
      let x = f32(X[0]); let y = f32(X[1])
      Y[0, j] = f32[j](3) * f32(bf16(tanh(x)))
      Y[1, j] = f32[j](3) * f32(bf16(erf(x)))
      Y[2, j] = f32[j](3) * f32(bf16(expm1(x)))
      Y[3, j] = f32[j](3) * f32(bf16(7 % y))
    }""",
)
def a_bf16_takes_its_sign_from_an_f16(_make):
    values = cast([math.tanh(-0.5), math.erf(-0.5), math.expm1(-0.5), 7 % -3], "bf16")
    y = cast(3 * wide(values)[:, None] + np.zeros(8), "f32")
    return Data({"X": np.float16([-0.5, -3])}, {"Y": y})


@cases(
    """kernel crowded(A: f64[$k, 64], B: f64[72, $k, 3], out Y: f64[64, 72]) {
      axis m = 64; axis n = 72; axis k = $k
      Y[m, n] = dot[k](A[k, m], B[n, k, 1])
    }""",
    {"k": 64, "targets": ("gfx1100",)},
    long=[{"k": 62}, {"k": 75}],
)
def operands_that_fit_shared_memory_only_apart(make, k):
    a, b = make.small("f64", k, 64), make.small("f64", 72, k, 3)
    return Data({"A": a, "B": b}, {"Y": a.T @ b[..., 1].T})
