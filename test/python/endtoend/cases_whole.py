"""Formulas over whole axes, whose loops the compiler derives."""

import numpy as np

from .case import Data, Near, cases, cast, wide
from .reference import softmax

# With a directive, a short row is walked like a long one.
WALKED = {"schedule": "tile n = 64"}
SPLIT = {"schedule": "tile n = 64; loop n: parts = 3"}
LENGTHS = [{"n": n} for n in (0, 1, 33, 4096, 70001)]


def rows(body, more="out Y: f32[T, N]"):
    return f"""import "std/math.tile"
    import "std/norm.tile"
    import "std/softmax.tile"
    kernel rows(X: f32[T, N], {more}) {{
      grid t in tiles(T) {{
        axis n = N
        let x = X[t, n]
        {body}
      }}
    }}"""


def near(value, tolerance=1e-5):
    return Near(cast(value, "f32"), tolerance, tolerance)


def special_rows(make, n):
    """Ordinary, rising, masked at first, all masked, with an infinity, with a NaN, and all tied."""
    x = make.normal("f32", 7, n)
    x[1] = np.arange(n) * 0.7
    x[2, : n * 2 // 3] = x[3] = -np.inf
    x[4, n // 2 : n // 2 + 1], x[5, n // 2 : n // 2 + 1] = np.inf, np.nan
    x[6] = 1e8
    return x


def largest(x):
    return np.fmax.reduce(x, -1, keepdims=True, initial=-np.inf)


@cases(
    rows(
        """Y[t, n] = softmax[n](x)
        Lse[t] = logsumexp[n](x)
        Bare[t] = sum[n](exp2((x - max[n](x)) * 0.5))""",
        "out Y: f32[T, N], out Lse: f32[T], out Bare: f32[T]",
    ),
    {"n": 300},
    {"n": 300} | WALKED,
    {"n": 700} | SPLIT,
    {"n": 0} | WALKED,
    long=LENGTHS,
)
def whole_softmax(make, n):
    x = special_rows(make, n)
    peak = largest(wide(x))
    weights = np.exp(wide(x) - np.where(peak == -np.inf, 0, peak))
    total = weights.sum(1, keepdims=True)
    return Data(
        {"X": x},
        {
            "Y": near(weights * np.where(total == 0, 0, 1 / total)),
            "Lse": near(np.logaddexp.reduce(wide(x), 1)),
            "Bare": near(np.exp2((wide(x) - peak) * 0.5).sum(1)),
        },
    )


@cases(rows("Y[t] = logsumexp[n](x)", "out Y: f32[T]"), WALKED, SPLIT)
def whole_logsumexp_tail(make):
    x = np.full((3, 500), -40, np.float32)
    x[[0, 1, 2], [0, 250, 499]] = 0
    return Data({"X": x}, {"Y": Near(cast(np.full(3, 499 * np.exp(-40)), "f32"), 1e-5)})


@cases(
    rows("Y[t, n] = layer_norm[n](x, 1e-5)"),
    {"n": 500},
    {"n": 500} | SPLIT,
    long=[*LENGTHS, {"n": 500} | WALKED],
)
def whole_variance(make, n):
    x = make.normal("f32", 3, n) + np.float32([[0], [1000], [0]])
    x[2] += np.arange(n)
    centred = wide(x) - wide(x).mean(1, keepdims=True) if n else x
    scale = np.sqrt((centred**2).sum(1, keepdims=True) / max(n, 1) + 1e-5)
    return Data({"X": x}, {"Y": near(centred / scale, 5e-4)})


@cases(
    rows("let top = max[n](abs(x)); Y[t] = sum[n]((x / top) * (x / top))", "out Y: f32[T]"), WALKED
)
def whole_scaling_stays_inside(make):
    x = make.normal("f32", 2, 200) * np.float32([[1e30], [1e-30]])
    return Data({"X": x}, {"Y": near(((wide(x) / np.abs(x).max(1, keepdims=True)) ** 2).sum(1))})


@cases(
    rows(
        """Y[t, n] = cumsum[n](x)
        Back[t, n] = cumsum[n](scan[n](max, x), reverse = true)
        Last[t] = scan[n](min, x)[n = N - 1]""",
        "out Y: f32[T, N], out Back: f32[T, N], out Last: f32[T]",
    ),
    {"n": 200},
    {"n": 200} | WALKED,
    long=LENGTHS[1:],
)
def whole_scans(make, n):
    x = make.small("f32", 3, n, low=-50, high=50)
    back = np.maximum.accumulate(x, 1)[:, ::-1].cumsum(1)[:, ::-1]
    return Data({"X": x}, {"Y": x.cumsum(1), "Back": back, "Last": x.min(1)})


@cases(
    """kernel search(X: $kind[T, N], out Best: $kind[T, 5], out Where: i32[T, 5], out First: i32[T],
                     out Median: $kind[T], out Middle: i32[T]) {
      grid t in tiles(T) {
        axis n = N
        axis r = 5
        Best[t, r], Where[t, r] = topk[n](X[t, n], r)
        First[t] = argmax[n](X[t, n])
        Median[t], Middle[t] = topk[n](X[t, n], N / 2)
      }
    }""",
    {"kind": "f32", "n": 200} | WALKED,
    {"kind": "i32", "n": 130} | WALKED,
    long=[{"kind": "bf16", "n": 200}, {"kind": "f32", "n": 9000}],
)
def whole_searches(make, kind, n):
    x = make.small(kind, 3, n, low=-20, high=20)
    x[1] = -np.inf if kind != "i32" else -(2**31)
    order = np.argsort(-wide(x), 1, kind="stable").astype(np.int32)
    ranked = np.take_along_axis(x, order, 1)
    expected = {"Best": ranked[:, :5], "Where": order[:, :5], "First": order[:, 0]}
    return Data({"X": x}, expected | {"Median": ranked[:, n // 2], "Middle": order[:, n // 2]})


@cases(rows("Y[t, n] = sort[n](x)"), {"n": 100}, {"n": 100} | WALKED, long=[{"n": 20000}])
def whole_sort(make, n):
    x = make.normal("f32", 2, n)
    return Data({"X": x}, {"Y": np.sort(x)})


@cases(
    rows(
        """var a = x
        var b = 2 * x
        for step in 3 { a, b = b[n = n + 1], a + sum[n](b) }
        var left = N
        while left > 0 { b -= min[n](b) - 1; left -= 100 }
        if N > 5 { a = a - max[n](a) }
        Y[t, n] = a + b"""
    ),
    {"n": 150} | WALKED,
)
def whole_variables(make, n):
    x = make.small("f32", 3, n, low=-1, high=1)
    a, b = x, 2 * x
    for _ in range(3):
        a, b = np.pad(b[:, 1:], ((0, 0), (0, 1))), a + b.sum(1, keepdims=True)
    y = a - a.max(1, keepdims=True) + b - b.min(1, keepdims=True) + 1
    return Data({"X": x}, {"Y": y})


@cases(
    """kernel in_place(inout X: f32[T, N], inout R: f32[T, N], inout Count: i32[N],
                       out Y: f32[T, N], out Turn: i32[T, N]) {
      grid t in T {
        axis n = N
        let r = R[t, n] + 1
        R[t, n] = r
        Y[t, n] = r - max[n](r)
        let x = X[t, n]
        X[t, n] = X[t, N - 1 - n]
        X[t, 0] = sum[n](x)
        Turn[t, n] = atomic_add(Count[n], 0)
      }
    }""",
    {"n": 150} | WALKED,
    {"n": 150},
)
def whole_in_place(make, n):
    x, r, count = make.small("f32", 3, n), make.small("f32", 3, n), make.small("i32", n)
    flipped = x[:, ::-1].copy()
    flipped[:, 0] = x.sum(1)
    expected = {"X": flipped, "R": r + 1, "Y": r - r.max(1, keepdims=True), "Count": count}
    return Data({"X": x, "R": r, "Count": count}, expected | {"Turn": np.tile(count, (3, 1))})


@cases(
    """kernel table(X: f32[M, N], out Y: f32[M, N], out Sum: f32[1]) {
      axis m = M
      axis n = N
      Y[m, n] = cumsum[m](cumsum[n](X[m, n])) - max[m](X[m, n])
      Sum[0] = sum[m, n](X[m, n])
    }""",
    {"schedule": "tile m = 8, n = 32"},
    long=[{}],
)
def whole_two_axes(make):
    x = make.small("f32", 21, 70)
    return Data({"X": x}, {"Y": x.cumsum(1).cumsum(0) - x.max(0), "Sum": x.sum().reshape(1)})


@cases(
    """kernel layers(X: bf16[T, K], Up: bf16[F, K], Down: bf16[K, F], out Y: f32[T, K]) {
      grid t in tiles(T) {
        axis k = K
        axis f = F
        Y[t, k] = dot[f](bf16(max(dot[k](X[t, k], Up[f, k]), 0)), Down[k, f])
      }
    }""",
    {"t": 40, "k": 72, "f": 136},
    {"t": 40, "k": 72, "f": 137, "targets": ("gfx90a",)},  # Its inner loop ends in two branches.
    long=[{"t": 300, "k": 520, "f": 264}],
)
def whole_layers(make, t, k, f):
    x, up, down = (make.small("bf16", *s, low=-1, high=1) for s in ((t, k), (f, k), (k, f)))
    hidden = np.maximum(wide(x) @ wide(up).T, 0)
    return Data({"X": x, "Up": up, "Down": down}, {"Y": cast(hidden @ wide(down).T, "f32")})


@cases(
    "linear_loss.tile",
    {"t": 20, "v": 1100, "k": 72},
    long=[
        {"t": 150, "v": 300, "k": 200, "schedule": "loop v: parts = 2"},
        {"t": 3, "v": 1, "k": 0},
    ],
)
def whole_loss(make, t, v, k):
    x, w = make.normal("bf16", t, k), make.normal("bf16", v, k)
    label = make.small("i32", t, low=0, high=v - 1)
    logits = wide(x) @ wide(w).T
    loss = np.logaddexp.reduce(logits, 1) - logits[np.arange(t), label]
    return Data({"X": x, "W": w, "Label": label}, {"Loss": near(loss, 2e-4)})


MASKS = {
    "none": ("true", lambda i, j: j == j),
    "causal": ("j <= i", lambda i, j: j <= i),
    "band": ("abs(i - j) < 70", lambda i, j: abs(i - j) < 70),
    "prefix": ("not (j > i) or j < Length[0]", lambda i, j: (j <= i) | (j < 170)),
    "length": ("j < Length[0]", lambda i, j: j < 170),
    "rows": ("j >= Length[i] + 130", lambda i, j: j >= np.where(i == 0, 300, 130)),
    "later": ("j > i + 200", lambda i, j: j > i + 200),
}


def masked_attention(name):
    @cases(
        """import "std/softmax.tile"
        kernel attend(Q: bf16[T, 64], K: bf16[S, 64], V: bf16[S, 64], Length: i32[1],
                      out O: f32[T, 64], out Lse: f32[T]) {
          grid i in tiles(T) {
            axis j = S
            axis d = 64
            let scores = where(MASK, dot[d](Q[i, d], K[j, d]) * 0.125, -inf)
            O[i, d] = dot[j](bf16(softmax[j](scores)), V[j, d])
            Lse[i] = logsumexp[j](scores)
          }
        }""".replace("MASK", MASKS[name][0]),
        {"mask": name, "t": 300 if name != "length" else 4, "s": 330 if name != "length" else 9000},
        long=[
            {"mask": name, "t": 70, "s": 330, "schedule": "loop j: parts = 3"},
            {"mask": name, "t": 5, "s": 0},
        ][name in ("band", "rows", "later") :],
    )
    def whole_attention(make, mask, t, s):
        q, k, v = (make.normal("bf16", n, 64) for n in (t, s, s))
        visible = MASKS[mask][1](np.arange(t)[:, None], np.arange(s))
        scores = np.where(visible, wide(q) @ wide(k).T / 8, -np.inf)
        weights, lse = softmax(scores)
        return Data(
            {"Q": q, "K": k, "V": v, "Length": np.int32([170])},
            {"O": near(weights @ wide(v), 1e-2), "Lse": near(lse, 1e-4)},
        )


for mask_name in MASKS:
    masked_attention(mask_name)


@cases(
    """kernel fixed(X: bf16[M, $k], W: bf16[$n, $k], out Y: f32[M, $n]) {
      grid m in tiles(M) {
        axis k = $k
        axis n = $n
        Y[m, n] = dot[k](X[m, k], W[n, k])
      }
    }""",
    {"k": 256, "n": 256},
    long=[{"k": 4096, "n": 48}, {"k": 64, "n": 3000}, {"k": 512, "n": 512}],
)
def fixed_axes_too_large(make, k, n):
    x, w = make.small("bf16", 37, k), make.small("bf16", n, k)
    return Data({"X": x, "W": w}, {"Y": cast(wide(x) @ wide(w).T, "f32")})


@cases(rows("Y[t, n] = x - max[n](x)"), {"N": 140000}, long=[{"N": 1100000}])
def fixed_row_too_long(make, N):
    x = make.normal("f32", 1, N)
    return Data({"X": x}, {"Y": x - x.max()})


@cases(
    rows("""var h = f32[t, n](0)
        h[n = i32(abs(x))] += x
        var y = x
        y[n = n / 2] = x
        y[n = 1] = 7
        Y[t, n] = h + 100 * y"""),
    {"n": 90},
    {"n": 90} | WALKED,
)
def whole_scatter(make, n):
    x = make.small("f32", 2, n, low=-20, high=20)
    sums, moved = np.zeros_like(x), x.copy()
    np.add.at(sums, (np.arange(2)[:, None], np.abs(x).astype(int)), x)
    moved[:, : n // 2] = x[:, 1::2]
    moved[:, 1] = 7
    return Data({"X": x}, {"Y": sums + 100 * moved})
