"""The GEMM examples, exact on small integers at ragged, odd and empty sizes."""

import numpy as np

from .case import Data, cases, cast, wide
from .reference import rounded, sigmoid


def sizes(*triples):
    return [dict(zip("mnk", triple, strict=True)) for triple in triples]


SOME = sizes((200, 264, 328), (37, 51, 45))
MORE = sizes((256, 256, 256), (8, 8, 8), (1, 520, 1024), (264, 8, 0), (304, 136, 72))
# Operands are read a slice ahead.
AHEAD = "tile m = 128, n = 128, k = 64; waves = 4; loop k: overlap = interleave, stages = 3"


@cases(
    "gemm.tile",
    *SOME,
    *sizes((256, 256, 256), (1, 1, 1), (0, 8, 8), (8, 0, 8), (72, 40, 0), (257, 520, 8)),
    *[
        {"m": 300, "n": 264, "k": 456, "schedule": schedule, "targets": targets}
        for schedule, targets in [
            ("tile m = 256, n = 256", ("gfx942", "gfx950")),
            ("tile m = 256, n = 256; waves = 4", ("gfx942", "gfx950")),
            ("tile m = 128, n = 256; loop k: overlap = producer", ("gfx950", "sm_90a")),
            (
                "tile m = 128; loop k: overlap = producer, stages = 3; grid: persistent = 1",
                ("gfx950",),
            ),
            ("loop k: overlap = pingpong", ("sm_90a",)),
            ("tile m = 192, n = 128; waves = 12", ("gfx950", "sm_90a")),
            # Waves lie along the sum.
            ("tile m = 16, n = 16, k = 256; waves = 4", ("gfx942", "gfx950", "gfx1201", "sm_90a")),
            # A narrow side becomes the inner one.
            ("tile m = 8, n = 48, k = 64; waves = 4", ("gfx950", "sm_90a")),
            ("tile m = 128, n = 8", ("sm_80", "sm_90a")),
            ("tile m = 32, n = 48, k = 128; waves = 8; loop k: overlap = interleave", ("gfx950",)),
            (AHEAD.replace("64", "96"), ("gfx950", "sm_80")),
        ]
    ],
    long=sizes((7, 1280, 2880), (513, 511, 129), (1024, 768, 512), (64, 256, 7168)),
)
def gemm(make, m, n, k):
    a, b = make.small("bf16", m, k), make.small("bf16", n, k)
    return Data({"A": a, "B": b}, {"C": cast(wide(a) @ wide(b).T, "bf16")})


@cases(
    """kernel chosen(A: bf16[M, K], B: bf16[E, N, K], Table: i32[T], out C: f32[4, M, N]) {
      grid g in 4, m in tiles(M), n in tiles(N) {
        var e = 0
        var shift = 1.0
        if g < T {
          e = Table[g]
          shift = 2.0
        } else if g % 2 == 0 {
          e = E - 1
        }
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[e, n, k]) }
        C[g, m, n] = acc + shift
      }
    }""",
    {"schedule": "tile m = 128; loop k: overlap = producer", "targets": ("gfx950", "sm_90a")},
)
def operand_chosen_by_a_branch(make):
    a, b = make.small("bf16", 72, 200), make.small("bf16", 3, 136, 200)
    c = [wide(a) @ wide(b[e]).T + shift for e, shift in [(2, 2), (1, 2), (2, 1), (0, 1)]]
    return Data({"A": a, "B": b, "Table": np.int32([2, 1])}, {"C": cast(np.stack(c), "f32")})


@cases("gemm_layouts.tile", *SOME, long=MORE, kernel="gemm_nn")
def gemm_nn(make, m, n, k):
    a, b = make.small("bf16", m, k), make.small("bf16", k, n)
    return Data({"A": a, "B": b}, {"C": cast(wide(a) @ wide(b), "bf16")})


@cases(
    "gemm_layouts.tile",
    SOME[0],
    *[{"m": 136, "n": 72, "k": k, "schedule": AHEAD, "targets": ("gfx950",)} for k in (0, 328)],
    long=[SOME[1], *MORE],
    kernel="gemm_tn",
)
def gemm_tn(make, m, n, k):
    a, b = make.small("bf16", k, m), make.small("bf16", k, n)
    return Data({"A": a, "B": b}, {"C": cast(wide(a).T @ wide(b), "f32")})


@cases("gemm_layouts.tile", SOME[0], long=[SOME[1], *MORE], kernel="gemm_tt")
def gemm_tt(make, m, n, k):
    a, b = make.small("f16", k, m), make.small("f16", n, k)
    return Data({"A": a, "B": b}, {"C": cast(wide(b) @ wide(a), "f16")})


@cases(
    "gemm_residual.tile",
    SOME[0],
    SOME[0] | {"schedule": "tile m = 16, n = 32, k = 128"},
    long=[SOME[1], *MORE],
)
def gemm_residual(make, m, n, k):
    a, b, c = (make.small("bf16", 2, *shape) for shape in [(m, k), (n, k), (m, n)])
    result = 0.5 * wide(a) @ wide(b).transpose(0, 2, 1) - 2 * wide(c)
    return Data({"A": a, "B": b, "C": c, "alpha": 0.5, "beta": -2.0}, {"C": cast(result, "bf16")})


@cases("linear_silu.tile", *SOME, long=MORE)
def linear_silu(make, m, n, k):
    x, w, bias = make.small("f16", m, k), make.small("f16", k, n), make.normal("f32", n)
    z = wide(x) @ wide(w) + bias
    return Data({"X": x, "W": w, "Bias": bias}, {"Y": rounded(z * sigmoid(z), "f16")})


@cases("gated_mlp.tile", SOME[0], long=[SOME[1], *MORE])
def gated_mlp(make, m, n, k):
    x, gate, up = make.small("bf16", m, k), make.small("bf16", n, k), make.small("bf16", n, k)
    z = wide(x) @ wide(gate).T
    y = z * sigmoid(z) * (wide(x) @ wide(up).T)
    return Data({"X": x, "Gate": gate, "Up": up}, {"Y": rounded(y)})


@cases("split_k.tile", *sizes((7, 264, 1096)), long=[*SOME, *MORE])
def split_k(make, m, n, k):
    return gemm(make, m, n, k)


@cases("split_k_atomic.tile", *sizes((7, 136, 1096)), long=[*SOME, *MORE])
def split_k_atomic(make, m, n, k):
    a, b, c = make.small("bf16", m, k), make.small("bf16", n, k), make.small("f32", m, n)
    return Data({"A": a, "B": b, "C": c}, {"C": cast(c + wide(a) @ wide(b).T, "f32")})


@cases("gemm_int4.tile", *sizes((20, 136, 320)), long=[*SOME, *MORE])
def gemm_int4(make, m, n, k):
    groups, group = -(-k // 128), np.arange(k) // 128
    x, w = make.small("bf16", m, k), make.small("u4", n, k, low=0, high=15)
    scale, zero = make.small("bf16", n, groups), make.small("u8", n, groups, low=0, high=15)
    y = wide(x) @ ((wide(w) - zero[:, group]) * wide(scale)[:, group]).T
    return Data({"X": x, "W": w, "Scale": scale, "Zero": zero}, {"Y": cast(y, "bf16")})


TALL = {"m": 264, "n": 136, "k": 400, "schedule": "tile m = 256, n = 128", "targets": ("sm_90a",)}


@cases("gemm_fp8.tile", *sizes((72, 48, 160)), TALL, long=[*SOME, *MORE])
def gemm_fp8(make, m, n, k):
    a, b = make.small(make.f8, m, k), make.small(make.f8, n, k)
    return Data({"A": a, "B": b, "scale": 0.5}, {"C": cast(wide(a) @ wide(b).T / 2, "bf16")})


@cases("gemm_fp8_block.tile", *sizes((72, 192, 320)), TALL, long=[*SOME, *MORE])
def gemm_fp8_block(make, m, n, k):
    a, b = make.small(make.f8, m, k), make.small(make.f8, n, k)
    blocks, block = -(-k // 128), np.arange(k) // 128
    sa, sb = make.small("f32", m, blocks), make.small("f32", -(-n // 128), blocks)
    c = (wide(a) * sa[:, block]) @ (wide(b) * sb[np.arange(n) // 128][:, block]).T
    return Data({"A": a, "B": b, "AScale": sa, "BScale": sb}, {"C": cast(c, "bf16")})


MX = [
    *sizes((72, 40, 160)),
    {"m": 264, "n": 40, "k": 1056, "schedule": "tile m = 256, n = 256", "targets": ("gfx950",)},
]


@cases("gemm_mxfp8.tile", *MX, long=sizes((128, 256, 768), (37, 51, 32)))
def gemm_mxfp8(make, m, n, k):
    data = gemm_mxfp4(make, m, n, k)
    inputs = data.inputs | {name: cast(wide(data.inputs[name]), "f8e4m3") for name in "AB"}
    return Data(inputs, {"C": cast(data.expected["C"], "bf16")})


@cases("gemm_mxfp4.tile", *MX, long=sizes((128, 256, 768), (37, 51, 32)))
def gemm_mxfp4(make, m, n, k):
    a, b = (cast(make.rng.uniform(-6, 6, (rows, k)), "f4e2m1") for rows in (m, n))
    sa, sb = (cast(2.0 ** make.small("i32", rows, k // 32, high=-1), "e8m0") for rows in (m, n))
    c = (wide(a) * wide(sa).repeat(32, 1)) @ (wide(b) * wide(sb).repeat(32, 1)).T
    return Data({"A": a, "B": b, "AScale": sa, "BScale": sb}, {"C": cast(c, "f32")})


@cases(
    """kernel product(A: $a[M, K], B: $b[N, K], out C: $c[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var acc = $c[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[n, k]) }
        C[m, n] = acc
      }
    }""",
    {"a": "i8", "b": "i8", "c": "i32"},
    {"a": "f64", "b": "f64", "c": "f64"},
    {"a": "bf16", "b": "f8e5m2", "c": "f32"},
    long=[
        *[{"a": a, "b": b, "c": "i32"} for a, b in [("u8", "i8"), ("i4", "u4"), ("i32", "i32")]],
        *[{"a": a, "b": b, "c": "f32"} for a, b in [("f16", "bf16"), ("f8e4m3", "f8e5m2")]],
    ],
)
def gemm_types(make, a, b, c):
    x, y = (make.small(t, r, 144, low=0 if t[0] == "u" else -3) for t, r in [(a, 72), (b, 40)])
    return Data({"A": x, "B": y}, {"C": cast(wide(x) @ wide(y).T, c)})


@cases(
    """kernel product(A: f32[M, K], B: f32[K, N], out C: f32[M, N]) {
      grid m in tiles(M), n in tiles(N) {
        var acc = f32[m, n](0)
        for k in tiles(K) { acc += dot[k](A[m, k], B[k, n]) }
        C[m, n] = acc
      }
    }"""
)
def f32_is_not_narrowed(make):
    a, b = make.small("f32", 40, 24, low=-(2**17), high=2**17), make.small("f32", 24, 72)
    return Data({"A": a, "B": b}, {"C": cast(wide(a) @ wide(b), "f32")})


def joined(stages, target, d=64):
    schedule = f"tile m = 256, h = 32; waves m = 8; loop h: stages = {stages}, overlap = pingpong"
    return {"D": d, "schedule": schedule, "targets": (target,)}


@cases(
    """kernel chain<D>(X: bf16[M, D], Y: bf16[M, D], A: bf16[H, D], B: bf16[H, D], C: bf16[H, D],
                       Length: i32[L], out Z: f32[L, M, D]) {
      grid l in L, m in tiles(M) {
        axis d = D
        axis n = D
        let x, y = X[m, d], Y[m, d]
        var acc = f32[m, n](0)
        for h in tiles(Length[l]) {
          let hidden = dot[d](x, A[h, d]) + dot[d](y, B[h, d])
          acc += dot[h](bf16(min(max(hidden, 0), 9)), C[h, n])
        }
        Z[l, m, n] = acc
      }
    }""",
    joined(2, "gfx942"),
    joined(3, "gfx950", 128),
    joined(4, "gfx950", 128),
    {"D": 64},
    long=[
        joined(1, "gfx942"),
        joined(3, "gfx942"),
        joined(2, "gfx950", 128),
        joined(6, "gfx950", 128),
    ],
)
def chained_dots(make, D):
    lengths = np.array([0, 1, 33, 96, 130, 400, 545], np.int32)
    rows = {"X": 270, "Y": 270, "A": 545, "B": 545, "C": 545}
    arrays = {name: make.small("bf16", count, D) for name, count in rows.items()}
    x, y, a, b, c = map(wide, arrays.values())
    hidden = np.clip(x @ a.T + y @ b.T, 0, 9)
    z = np.stack([hidden[:, :length] @ c[:length] for length in lengths])
    return Data(arrays | {"Length": lengths}, {"Z": cast(z, "f32")})


@cases(
    """kernel twice(A: bf16[M, 192], W: bf16[64, 192], out T: bf16[M, 192], out C: f32[M, 64]) {
      grid m in tiles(M, size = 64) {
        axis n = 64
        var acc = f32[m, n](0)
        for round in 2 {
          for k in tiles(192) { T[m, k] = bf16(A[m, k] * f32(round + 1)) }
          for k in tiles(192) { acc += dot[k](T[m, k], W[n, k]) }
        }
        C[m, n] = acc
      }
    }"""
)
def prefetches_what_it_wrote_before(make):
    a, w = make.small("bf16", 70, 192), make.small("bf16", 64, 192)
    sums = cast(3 * wide(a) @ wide(w).T, "f32")
    return Data({"A": a, "W": w}, {"T": cast(2 * wide(a), "bf16"), "C": sums})
