"""The attention examples."""

import numpy as np

from .case import Data, cases, cast, wide
from .reference import attend, attended, rounded, softmax

HEADS = [64, 72, 128, 192]
THREE_GROUPS = "tile i = 192; waves = 12"


@cases(
    "attention.tile",
    *[{"D": d, "s": 200} for d in HEADS],
    {"D": 64, "CAUSAL": 0, "s": 77},
    {"D": 128, "s": 780},
    {"D": 64, "CAUSAL": 0, "s": 300, "schedule": THREE_GROUPS, "targets": ("gfx950", "sm_90a")},
    {
        "D": 64,
        "s": 400,
        "schedule": THREE_GROUPS + "; loop j: overlap = pingpong",
        "targets": ("sm_90a",),
    },
    {
        "D": 32,
        "s": 100,
        "h": 82,
        "schedule": "tile i = 16; grid: persistent = 1",
        "targets": ("gfx1151", "sm_90a"),
    },
    long=[{"D": d, "CAUSAL": c, "s": s} for d in HEADS for c, s in [(0, 300), (1, 1), (1, 513)]],
)
def attention(make, D, s, CAUSAL=1, h=4):
    batch = 2 if s < 100 else 1
    q, k, v = (make.normal("bf16", batch, s, heads, D) for heads in (h, 2, 2))
    visible = np.tri(s, dtype=bool) | (not CAUSAL)
    o = np.stack([attend(*request, visible)[0] for request in zip(q, k, v, strict=True)])
    return Data({"Q": q, "K": k, "V": v}, {"O": attended(o)})


SQUARE = {"schedule": "tile i = 128, j = 128", "targets": ("gfx950", "sm_90a")}


@cases(
    "attention.tile",
    {"D": 64, "CAUSAL": 1} | SQUARE,
    long=[{"D": d, "CAUSAL": 0} | SQUARE for d in (32, 64, 72)],
)
def attention_whose_peak_moves(make, D, CAUSAL, s=700):
    # Scores rise, fall, leap at one key, or are all far from 0. Runs of rows fill a wave, and a few
    # single rows differ from theirs.
    q, k, v = (make.normal("f32", s, D) for _ in range(3))
    keys = np.arange(s)
    k[:, :4] = np.stack([keys // 8 / 16, keys == 300, keys == 517, keys >= 0], 1)
    trends = np.zeros((12, 4))
    trends[1:5, 0] = [1.5, 3, 12, -6]
    trends[5:9, 1:3] = [[7, 0], [0, 12], [30, 60], [0, 200]]
    trends[9:, 3] = [-100, 124, 1000]
    kinds = np.where(keys % 50 == 7, keys // 50, 11 - keys // 16) % 12
    q[:, :4] = trends[kinds] * D**0.5
    q, k, v = (cast(x, "bf16")[None, :, None] for x in (q, k, v))
    o = attend(q[0], k[0], v[0], np.tri(s, dtype=bool) | (not CAUSAL))[0]
    return Data({"Q": q, "K": k, "V": v}, {"O": attended(o[None])})


@cases(
    "local_attention.tile",
    {"D": 64, "WINDOW": 50, "CAP": 2},
    {"D": 64, "WINDOW": 420, "s": 900},
    long=[{"D": 128}],
)
def local_attention(make, D, WINDOW=0, CAP=0, s=300):
    q, k, v = (make.normal("bf16", 1, s, 1, D) for _ in range(3))
    scores = wide(q[0, :, 0]) @ wide(k[0, :, 0]).T * D**-0.5
    visible = np.tri(s) - np.tri(s, k=-(WINDOW or s))
    p, _ = softmax(np.where(visible, CAP * np.tanh(scores / CAP) if CAP else scores, -np.inf))
    return Data({"Q": q, "K": k, "V": v}, {"O": attended((p @ wide(v[0, :, 0]))[None, :, None])})


@cases(
    "varlen_attention.tile",
    {"D": 64, "DV": 64, "window": 40},
    long=[{"D": 192, "DV": 128, "window": 2**31 - 1}, {"D": 88, "DV": 88, "window": 128}],
)
def varlen_attention(make, D, DV, window):
    # The first request has more queries than keys, so its first five rows see nothing.
    queries, keys = [8, 0, 150, 1, 3], [3, 5, 170, 90, 0]
    q_start, k_start = (np.cumsum([0, *n], dtype=np.int32) for n in (queries, keys))
    q = make.normal("bf16", q_start[-1], 2, D)
    k, v = make.normal("bf16", k_start[-1], 1, D), make.normal("bf16", k_start[-1], 1, DV)
    parts = []
    for b, (rows, columns) in enumerate(zip(queries, keys, strict=True)):
        age = np.arange(rows)[:, None] + columns - rows - np.arange(columns)
        mine = slice(k_start[b], k_start[b + 1])
        visible = (age >= 0) & (age < window)
        parts.append(attend(q[q_start[b] : q_start[b + 1]], k[mine], v[mine], visible))
    o, lse = (np.concatenate(part) for part in zip(*parts, strict=True))
    inputs = {"Q": q, "K": k, "V": v, "QStart": q_start, "KStart": k_start}
    return Data(
        inputs | {"longest": max(queries), "window": window},
        {"O": attended(o), "Lse": rounded(lse, "f32", 1e-4)},
    )


def paged_cache(make, lengths, page, *row):
    """A cache that holds NaN outside its requests, its page table, and each request's rows."""
    counts = [-(-length // page) for length in lengths]
    free = iter(make.rng.permutation(sum(counts) + 2))
    table = np.full((len(lengths), max(counts)), -1, np.int32)
    for pages, count in zip(table, counts, strict=True):
        pages[:count] = [next(free) for _ in range(count)]
    caches = cast(np.full((2, sum(counts) + 2, page, *row), np.nan), "bf16")
    rows = [make.normal("bf16", 2, length, *row) for length in lengths]
    for pages, mine in zip(table, rows, strict=True):
        j = np.arange(mine.shape[1])
        caches[:, pages[j // page], j % page] = mine
    return caches, {"Table": table, "Length": np.array(lengths, np.int32)}, rows


@cases(
    "paged_decode.tile",
    *[
        {"G": g, "D": d, "P": p}
        for g, d, p in zip([4, 5, 8, 16], HEADS, [16, 1, 16, 64], strict=True)
    ],
    long=[{"G": 1, "D": 128, "P": 24}, {"G": 40, "D": 64, "P": 256}],
)
def paged_decode(make, G, D, P):
    lengths = [17, 0, 64, 0, 3, 201]
    (k, v), pages, rows = paged_cache(make, lengths, P, 2, D)
    q = make.normal("bf16", len(lengths), 2, G, D)
    o = np.stack([attend(q[b].reshape(1, -1, D), *rows[b])[0] for b in range(len(lengths))])
    return Data({"Q": q, "K": k, "V": v} | pages, {"O": attended(o.reshape(q.shape))})


@cases("split_decode.tile", {"G": 4, "D": 64, "P": 16}, long=[{"G": 5, "D": 128, "P": 1}])
def split_decode(make, G, D, P):
    return paged_decode(make, G, D, P)


@cases("mla_decode.tile", {"P": 16, "heads": 16}, long=[{"P": 64, "heads": 128}])
def mla_decode(make, P, heads):
    lengths = [150, 0, 3]
    (cache, _), pages, rows = paged_cache(make, lengths, P, 576)
    q = make.normal("bf16", len(lengths), heads, 576)
    keys = [mine[0][:, None] for mine in rows]
    o = [attend(q[b : b + 1], k, k[..., :512], scale=0.04)[0] for b, k in enumerate(keys)]
    return Data({"Q": q, "Cache": cache, "scale": 0.04} | pages, {"O": attended(np.concatenate(o))})


@cases(
    "attention_backward.tile",
    {"D": 128, "s": 332},
    long=[{"D": 64, "s": 644}, {"D": 128, "s": 250}, {"D": 72, "s": 33}],
)
def attention_backward(make, D, s):
    arrays = {name: make.normal("bf16", 1, s, 2, D) for name in ["Q", "DO"]}
    arrays |= {name: make.normal("bf16", 1, s, 1, D) for name in ["K", "V"]}
    q, do, k, v = (wide(x[0]).transpose(1, 0, 2) for x in arrays.values())
    p, lse = softmax(np.where(np.tri(s), q @ k[0].T * D**-0.5, -np.inf))
    delta = np.sum((p @ v) * do, axis=-1)
    ds = p * (do @ v[0].T - delta[..., None]) * D**-0.5
    dk, dv = (np.einsum("hij,hid->jd", *pair)[None, :, None] for pair in [(ds, q), (p, do)])
    dq = (ds @ k).transpose(1, 0, 2)[None]
    arrays |= {"Lse": cast(lse[None], "f32"), "Delta": cast(delta[None], "f32")}
    gradients = {"DQ": dq, "DK": dk, "DV": dv}
    return Data(
        arrays | {name: np.zeros(x.shape, np.float32) for name, x in gradients.items()},
        {name: rounded(x, "f32", 0.04) for name, x in gradients.items()},
    )


@cases("attention_gradients.tile", {"D": 64, "CAUSAL": 0}, long=[{"D": 128, "CAUSAL": 1}])
def attention_gradients(make, D, CAUSAL, s=90):
    arrays = {name: make.normal("bf16", 1, s, 1, D) for name in ["Q", "K", "V", "DO"]}
    q, k, v, do = (wide(x[0, :, 0]) for x in arrays.values())
    p, lse = softmax(np.where(np.tri(s) + (not CAUSAL), q @ k.T * D**-0.5, -np.inf))
    ds = p * (do @ v.T - np.sum((p @ v) * do, axis=-1, keepdims=True)) * D**-0.5
    arrays |= {"O": cast((p @ v)[None, :, None], "bf16"), "Lse": cast(lse[None, None], "f32")}
    gradients = {"DQ": ds @ k, "DK": ds.T @ q, "DV": p.T @ do}
    return Data(arrays, {n: rounded(x[None, :, None], atol=0.02) for n, x in gradients.items()})


@cases("attention_repeatable.tile", {"D": 64, "CAUSAL": 1}, long=[{"D": 128, "CAUSAL": 0}])
def repeatable_gradients(make, D, CAUSAL):
    return attention_gradients(make, D, CAUSAL, 200)


@cases(
    """import "std/softmax.tile"
    kernel narrow(Q: f8[S, 64], K: f8[S, 64], V: f8[64, S], out O: bf16[S, 64]) {
      grid i in tiles(S) {
        axis d = 64
        var peak = f32[i](-inf)
        var total = f32[i](0)
        var acc = f32[i, d](0)
        for j in tiles(i.end) {
          let scores = where(j <= i, dot[d](Q[i, d], K[j, d]) / 32, -inf)
          attention_step[j](scores, V[d, j], peak, total, acc)
        }
        O[i, d] = bf16(softmax_finish(acc, total))
      }
    }"""
)
def attention_in_eight_bits(make):
    q, k, v = (make.small(make.f8, 208, 1, 64) for _ in range(3))
    o = attend(wide(q), k, v, np.tri(208, dtype=bool), scale=1 / 32)[0][:, 0]
    # Each weight is rounded to four bits.
    return Data({"Q": q[:, 0], "K": k[:, 0], "V": v[:, 0].T.copy()}, {"O": rounded(o, atol=0.15)})
