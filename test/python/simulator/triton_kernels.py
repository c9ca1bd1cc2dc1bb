"""A GEMM and an attention kernel in Triton: machine code that hkc had no part in."""

import functools
import os
from unittest import mock

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def gemm(
    a,
    b,
    c,
    m,
    n,
    k,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    B_IS_KN: tl.constexpr,
    WINDOW: tl.constexpr,
    CHUNK: tl.constexpr,
):
    """C = A B. Workgroups go in chiplet order, or row by row if WINDOW and CHUNK are 1."""
    tile = tl.program_id(0)
    rows, columns = m // BM, n // BN
    if tile < rows * columns // (8 * CHUNK) * (8 * CHUNK):
        tile = tile // 8 // CHUNK * 8 * CHUNK + tile % 8 * CHUNK + tile // 8 % CHUNK
    top = tile // (WINDOW * columns) * WINDOW
    height = min(WINDOW, rows - top)
    place = tile % (WINDOW * columns)
    i = (top + place % height) * BM + tl.arange(0, BM)
    j = place // height * BN + tl.arange(0, BN)
    d = tl.arange(0, BK)
    tl.assume(n > 0)
    tl.assume(k > 0)
    a += i[:, None] * k + d[None, :]
    b += d[:, None] * n + j[None, :] if B_IS_KN else d[:, None] + j[None, :] * k
    total = tl.zeros(
        (BM, BN), tl.float32 if c.dtype.element_ty == tl.bfloat16 else c.dtype.element_ty
    )
    for _ in range(k // BK):
        total = tl.dot(tl.load(a), tl.load(b), total, "ieee", out_dtype=total.dtype)
        a += BK
        b += BK * n if B_IS_KN else BK
    tl.store(c + i[:, None] * n + j[None, :], total)


@triton.jit
def scaled_gemm(a, b, scale_a, scale_b, c, S: tl.constexpr, A: tl.constexpr, B: tl.constexpr):
    """One S x S x 256 product of MX operands, each stored with K contiguous."""
    i = tl.arange(0, S)
    ka = tl.arange(0, 128 if A == "e2m1" else 256)
    kb = tl.arange(0, 128 if B == "e2m1" else 256)
    blocks = i[:, None] * 8 + tl.arange(0, 8)[None, :]
    x = tl.load(a + i[:, None] * ka.shape[0] + ka[None, :])
    y = tl.load(b + i[None, :] * kb.shape[0] + kb[:, None])
    product = tl.dot_scaled(x, tl.load(scale_a + blocks), A, y, tl.load(scale_b + blocks), B)
    tl.store(c + i[:, None] * S + i[None, :], product)


@triton.jit
def attention(
    q,
    k,
    v,
    o,
    heads,
    length,
    D: tl.constexpr,
    BM: tl.constexpr,
    BN: tl.constexpr,
    CAUSAL: tl.constexpr,
    ORDER: tl.constexpr,
):
    """Attention forward on [heads, length, D], in one of the NUMA paper's four orders."""
    r, blocks = tl.program_id(0), length // BM
    if ORDER == "block_first":
        head, block = r % heads, r // heads
    elif ORDER == "swizzled_block_first":
        head, block = r % 8 * (heads // 8) + r // 8 % (heads // 8), r // heads
    elif ORDER == "naive_head_first":
        head, block = r // blocks, r % blocks
    else:
        head, block = r % 8 * (heads // 8) + r // 8 // blocks, r // 8 % blocks
    start = head.to(tl.int64) * length * D
    i, j, d = block * BM + tl.arange(0, BM), tl.arange(0, BN), tl.arange(0, D)
    query = tl.load(q + start + (i[:, None] * D + d[None, :]))
    k += start + (j[None, :] * D + d[:, None])
    v += start + (j[:, None] * D + d[None, :])
    top = tl.full((BM,), -float("inf"), tl.float32)
    weight, total = tl.zeros((BM,), tl.float32), tl.zeros((BM, D), tl.float32)
    for first in range(0, (block + 1) * BM if CAUSAL else length, BN):
        scores = tl.dot(query, tl.load(k)) * (1.44269504 / D**0.5)
        if CAUSAL:
            scores = tl.where(first + j[None, :] <= i[:, None], scores, -float("inf"))
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, decay = tl.exp2(scores - higher[:, None]), tl.exp2(top - higher)
        weight = weight * decay + tl.sum(shares, 1)
        total = tl.dot(shares.to(query.dtype), tl.load(v), total * decay[:, None])
        top = higher
        k += BN * D
        v += BN * D
    tl.store(o + start + (i[:, None] * D + d[None, :]), (total / weight[:, None]).to(query.dtype))


@functools.cache
def build(kernel, chip, types, waves, direct=False, stages=2, atom=0, wide=False, **constants):
    """`types` lists the run-time parameters' types. `direct` asks for loads straight to LDS, and
    `wide` for tensors of over 2 GiB."""
    signature = dict(
        zip(kernel.arg_names, types.split() + ["constexpr"] * len(constants), strict=True)
    )
    hints = {
        (i,): [["tt.divisibility", 16]] + [["tt.pointer_range", 32]] * (kind[0] == "*" and not wide)
        for i, kind in enumerate(types.split())
    }
    options = {"num_warps": waves, "num_stages": stages}
    is_cdna = chip.startswith("gfx9")
    if chip.startswith("sm_"):
        target = GPUTarget("cuda", int(chip[3:]), 32)
    else:
        target = GPUTarget("hip", chip, 64 if is_cdna else 32)
        options["matrix_instr_nonkdim"] = atom
    settings = {
        "TRITON_HIP_USE_ASYNC_COPY": str(int(direct)),
        "TRITON_HIP_USE_BLOCK_PINGPONG": str(int(is_cdna)),
    }
    with mock.patch.dict(os.environ, settings):
        source = ASTSource(kernel, signature, constants, hints)
        return triton.compile(source, target=target, options=options)
