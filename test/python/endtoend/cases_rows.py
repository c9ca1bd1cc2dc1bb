"""The examples that stream through memory: norms, rotary embedding, routing and sampling."""

import ml_dtypes
import numpy as np

from .case import DTYPES, Data, Near, cases, cast, wide
from .reference import gumbel, random_bits, rms_norm, rounded, sigmoid, softmax

SEED = 0x9E3779B97F4A7C15


@cases("add.tile", {"n": 4100}, long=[{"n": n} for n in (0, 1, 8191)])
def add(make, n):
    a, b = make.normal("f32", n), make.normal("f32", n)
    return Data({"A": a, "B": b}, {"C": a + b})


@cases("transpose.tile", {"m": 136, "n": 200}, long=[{"m": 37, "n": 251}])
def transpose(make, m, n):
    x = make.normal("bf16", m, n)
    return Data({"X": x}, {"Y": x.T})


@cases(
    "rmsnorm.tile",
    *[{"N": n, "t": 7} for n in (72, 192, 576, 2880)],
    long=[
        {"N": n, "t": t} for n, t in [(64, 0), (128, 257), (1, 3), (251, 3), (7168, 9), (8192, 1)]
    ],
)
def rmsnorm(make, N, t):
    x, w = make.normal("bf16", t, N), make.normal("bf16", N)
    return Data({"X": x, "W": w}, {"Y": rounded(rms_norm(wide(x)) * wide(w))})


@cases("rmsnorm_backward.tile", {"N": 576}, long=[{"N": 4096}])
def rmsnorm_backward(make, N):
    inputs = {"X": make.normal("bf16", 21, N), "DY": make.normal("bf16", 21, N)}
    inputs |= {"W": make.normal("bf16", N), "DW": make.normal("f32", N)}
    x, dy, w, dw = map(wide, inputs.values())
    r, g = (np.mean(x * x, 1, keepdims=True) + 1e-5) ** -0.5, dy * w
    dx = r * g - x * r**3 * np.mean(g * x, 1, keepdims=True)
    return Data(inputs, {"DX": rounded(dx), "DW": rounded(dw + np.sum(dy * x * r, 0), "f32", 1e-4)})


@cases("softmax.tile", {"N": 1000}, long=[{"N": n} for n in (1, 33, 8192)])
def softmax_rows(make, N):
    x = make.normal("bf16", 5, N)
    x[1], x[2], x[3, ::2] = -np.inf, -1e5, -np.inf
    return Data({"X": x}, {"Y": rounded(softmax(wide(x))[0], atol=0)})


@cases("layernorm.tile", {"N": 2880}, long=[{"N": 100}], kernel="residual_layernorm")
@cases("layernorm.tile", {"N": 576, "drop": 0.5}, kernel="dropout_layernorm")
def layernorm(make, N, drop=0):
    inputs = {"X": make.normal("bf16", 7, N), "Residual": make.normal("bf16", 7, N)}
    inputs |= {"W": make.normal("bf16", N), "Bias": make.normal("bf16", N)}
    x, residual, w, bias = map(wide, inputs.values())
    if drop:
        kept = random_bits(SEED, np.arange(7)[:, None], np.arange(N)) >= drop * 2**32
        x = x * kept / (1 - drop)
        inputs |= {"seed": SEED, "drop": drop}
    total = cast(x + residual, "bf16")
    y = rms_norm(wide(total) - wide(total).mean(1, keepdims=True)) * w + bias
    return Data(inputs, {"Residual": total, "Y": rounded(y)})


@cases("rmsnorm_fp8.tile", {"N": 1536, "BLOCK": 128}, long=[{"N": 2880, "BLOCK": 2880}])
def rmsnorm_fp8(make, N, BLOCK):
    x, residual, w = make.normal("bf16", 7, N), make.normal("bf16", 7, N), make.normal("bf16", N)
    x[3] = residual[3] = 0
    total = cast(wide(x) + wide(residual), "bf16")
    y = (rms_norm(wide(total)) * wide(w)).reshape(7, -1, BLOCK)
    peak = abs(y).max(2)
    scale = np.where(peak > 0, peak / float(ml_dtypes.finfo(DTYPES[make.f8]).max), 1)
    codes = Near(cast((y / scale[..., None]).reshape(7, N), make.f8), rtol=1 / 8, atol=2**-9)
    return Data(
        {"X": x, "Residual": residual, "W": w},
        {"Residual": total, "Y": codes, "Scale": rounded(scale, "f32", 0)},
    )


@cases("swiglu_mx.tile", {"t": 7, "f": 352}, long=[{"t": 3, "f": 14336}])
def swiglu_mx(make, t, f):
    x = make.normal("bf16", t, 2 * f)
    x[1] = 0
    gate, up = np.split(wide(x), 2, axis=1)
    y = (gate * sigmoid(gate) * up).reshape(t, -1, 32)
    scale = np.maximum(2 ** (np.floor(np.log2(abs(y).max(2))) - 2), 2.0**-127)
    codes = cast((y / scale[..., None]).reshape(t, f), "f4e2m1")
    return Data({"X": x}, {"Y": codes, "Scale": cast(scale, "e8m0")})


def rotary(make, tokens, d):
    """The tables and positions, and the rotation that they stand for."""
    angle = np.arange(50)[:, None] * 10000 ** (-np.arange(d // 2) * 2 / d)
    position = make.small("i32", tokens, low=0, high=49)

    def rotate(x):
        low, high = np.split(wide(x), 2, axis=-1)
        turned = (low + 1j * high) * np.exp(1j * angle[position, None])
        return np.concatenate([turned.real, turned.imag], axis=-1)

    tables = {"Cos": cast(np.cos(angle), "f32"), "Sin": cast(np.sin(angle), "f32")}
    return tables | {"Position": position}, rotate


@cases("rope.tile", *[{"D": d} for d in (64, 72, 128, 192)], long=[{"D": 2}, {"D": 90}])
def rope(make, D):
    x = make.normal("bf16", 7, 11, D)
    tables, rotate = rotary(make, 7, D)
    return Data({"X": x} | tables, {"X": rounded(rotate(x))})


@cases("rope_cache.tile", {"D": 128, "P": 16}, long=[{"D": 72, "P": 1}])
def rope_cache(make, D, P):
    slot = np.array([17, -1, 0, 47, 16, -1, 5], np.int32)
    q, k, v = (make.normal("bf16", 7, heads, D) for heads in (8, 2, 2))
    tables, rotate = rotary(make, 7, D)
    before = make.normal("bf16", 2, 48 // P, P, 2, D)
    after = wide(before)
    after.reshape(2, 48, 2, D)[:, slot[slot >= 0]] = np.stack([rotate(k), wide(v)])[:, slot >= 0]
    return Data(
        {"Q": q, "K": k, "V": v, "Slot": slot, "KCache": before[0], "VCache": before[1]} | tables,
        {"Q": rounded(rotate(q)), "KCache": rounded(after[0]), "VCache": cast(after[1], "bf16")},
    )


@cases("moe_route.tile", {"E": 256}, long=[{"E": 384}, {"E": 32}])
def moe_route(make, E):
    logits, bias = make.normal("f32", 9, E), make.normal("f32", E) / 10
    score = sigmoid(wide(logits))
    groups = (score + bias).reshape(9, 8, -1)
    merit = np.sort(groups)[..., -2:].sum(-1)
    allowed = merit >= np.sort(merit)[:, -4:-3]
    expert = np.argsort(-np.where(allowed[..., None], groups, -np.inf).reshape(9, E))[:, :8]
    weight = np.take_along_axis(score, expert, 1)
    weight /= weight.sum(1, keepdims=True)
    return Data(
        {"Logits": logits, "Bias": bias},
        {"Expert": cast(expert, "i32"), "Weight": rounded(weight, "f32")},
    )


@cases(
    "moe_gemm.tile",
    {"E": 6, "TOP": 2, "t": 90},
    long=[{"E": 32, "TOP": 8, "t": t} for t in (0, 257)],
)
def moe_gemm(make, E, TOP, t):
    x, w = make.small("bf16", t, 136), make.small("bf16", E, 72, 136)
    expert, weight = make.small("i32", t, TOP, low=-1, high=E - 2), make.small("f32", t, TOP)
    y = make.small("f32", t, 72)
    every = np.einsum("tk,enk->ten", wide(x), wide(w))
    chosen = np.take_along_axis(every, expert[..., None], 1) * (weight * (expert >= 0))[..., None]
    inputs = {"X": x, "W": w, "Expert": expert, "Weight": weight, "Y": y}
    return Data(inputs, {"Y": cast(y + chosen.sum(1), "f32")})


@cases("cross_entropy.tile", {"v": 9000}, long=[{"v": 128256}, {"v": 50257}])
def cross_entropy(make, v):
    logits, label = make.normal("bf16", 4, v), np.array([0, -100, v - 1, 77], np.int32)
    p, lse = softmax(wide(logits))
    loss = (lse - wide(logits)[np.arange(4), label]) * (label >= 0)
    gradient = (p - (np.arange(v) == label[:, None])) * (label >= 0)[:, None]
    return Data(
        {"Logits": logits, "Label": label},
        {"Loss": rounded(loss, "f32"), "Logits": rounded(gradient, atol=0)},
    )


@cases("sampling.tile", {"v": 5000}, long=[{"v": 128256}], kernel="sample")
def sample(make, v):
    logits, temperature = 3 * make.normal("f32", 4, v), np.array([0, 0.7, 1, 4], np.float32)
    logits[0, [v - 2, 9]] = 50
    noisy = logits + temperature[:, None] * gumbel(SEED, np.arange(4)[:, None], np.arange(v))
    inputs = {"Logits": logits, "Temperature": temperature, "seed": SEED}
    return Data(inputs, {"Token": cast(noisy.argmax(1), "i32")})


@cases("sampling.tile", kernel="sample_top_p")
def sample_top_p(make):
    logits, top = make.normal("f32", 4, 700), np.array([0, 0.05, 0.5, 1], np.float32)
    tokens = []
    for stream, (row, limit) in enumerate(zip(wide(logits), top, strict=True)):
        p, cutoff = softmax(row)[0], -np.inf
        while cutoff == -np.inf or p[row > cutoff].sum() >= max(limit, 1e-30):
            noise = gumbel(SEED, stream, np.arange(row.size))
            token = np.where(row > cutoff, row + noise, -np.inf).argmax()
            cutoff, stream = row[token], stream + 4
        tokens.append(token)
    return Data({"Logits": logits, "TopP": top, "seed": SEED}, {"Token": cast(tokens, "i32")})


@cases("linear_recurrence.tile", {"s": 150, "c": 40}, long=[{"s": 1000, "c": 3}])
def linear_recurrence(make, s, c):
    decay, x = cast(make.rng.uniform(0.8, 1, (2, s, c)), "f32"), make.normal("f32", 2, s, c)
    h = wide(x)
    for step in range(1, s):
        h[:, step] += decay[:, step] * h[:, step - 1]
    return Data({"Decay": decay, "X": x}, {"H": rounded(h, "f32")})


@cases(
    """kernel best<TOP, SIZE>(X: $kind[T, N], out Value: $kind[T, 3, TOP],
                              out Place: i32[T, 3, TOP]) {
      grid t in tiles(T), n in tiles(N, size = SIZE) {
        axis rank = TOP
        let part = n.begin / SIZE
        Value[t, part, rank], Place[t, part, rank] = topk[n](X[t, n], rank)
      }
    }""",
    {"kind": "f32", "TOP": 50, "SIZE": 1000},
    {"kind": "bf16", "TOP": 16, "SIZE": 64},
    long=[{"kind": "f16", "TOP": 128, "SIZE": 2048}],
)
def many_ranks(make, kind, TOP, SIZE):
    """Ties, both zeros, infinities, rows with too few numbers, and a short last tile."""
    n = 2 * SIZE + 7
    x = make.normal("f32", 7, n)
    x[1], x[2], x[3] = np.round(x[1]), np.where(x[2] > 0, 0.0, -0.0), -np.inf
    x[4, x[4] < 2.2], x[5], x[6, ::3] = np.nan, np.nan, np.inf
    x = cast(x, kind)
    value, place = np.full((7, 3, TOP), -np.inf), np.full((7, 3, TOP), -1)
    for t, part in np.ndindex(7, 3):
        row = wide(x[t, part * SIZE : (part + 1) * SIZE])
        order = np.argsort(-row, kind="stable")[: min(TOP, (~np.isnan(row)).sum())]
        value[t, part, : len(order)], place[t, part, : len(order)] = row[order], order + part * SIZE
    return Data({"X": x}, {"Value": cast(value, kind), "Place": cast(place, "i32")})
