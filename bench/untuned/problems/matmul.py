"""GEMMs: plain, quantised, grouped, and with an epilogue."""

import functools

import torch
from race import Launch
from torch.nn import functional

from ..problem import Problem, Tensor, fused, in_blocks, near, normal
from .update import swiglu

# Values that share a scale, in both quantised GEMMs.
GROUP = 128


def _product(inputs: list[Tensor], left: Tensor, right: Tensor) -> Problem:
    judge = near(lambda: left.float() @ right.float())
    return Problem(inputs, judge, {"cuBLAS": lambda: left @ right})


def gemm(M: int, N: int, K: int) -> Problem:
    a, b = normal(M, K), normal(N, K)
    return _product([a, b], a, b.T)


def gemm_nn(M: int, N: int, K: int) -> Problem:
    a, b = normal(M, K), normal(K, N)
    return _product([a, b], a, b)


def weight_gradient(M: int, N: int, T: int) -> Problem:
    a, b = normal(T, M), normal(T, N)
    return _product([a, b], a.T, b)


def batched(B: int, M: int, N: int, K: int) -> Problem:
    a, b = normal(B, M, K), normal(B, N, K)
    return _product([a, b], a, b.mT)


def gemm_f32(M: int, N: int, K: int) -> Problem:
    """PyTorch leaves TF32 off unless it is asked for."""
    a, b = torch.randn(M, K), torch.randn(N, K)
    judge = near(lambda: a.double() @ b.double().T)
    return Problem([a, b], judge, {"cuBLAS": lambda: a @ b.T}, tolerance=1e-4)


def gemm_i8(M: int, N: int, K: int) -> Problem:
    a, b = torch.empty(M + N, K, dtype=torch.int8).random_(-128, 128).split([M, N])
    judge = near(lambda: a.double() @ b.double().T)
    return Problem([a, b], judge, {"cuBLASLt": lambda: torch._int_mm(a, b.T)}, tolerance=0)


def gemm_int4(T: int, N: int, K: int, G: int) -> Problem:
    x, scale = normal(T, K), torch.empty(N, G, dtype=torch.bfloat16).uniform_(0.01, 0.03)
    even, odd = torch.randint(16, (2, N, K // 2), dtype=torch.uint8)
    zero = torch.randint(6, 10, (N, G), dtype=torch.uint8)
    levels = torch.stack([even, odd], -1).view(N, G, GROUP).float() - zero.unsqueeze(-1)
    decoded = (levels * scale.unsqueeze(-1)).view(N, K).bfloat16()

    @functools.cache
    def repacked() -> tuple[Tensor, int, Tensor]:
        """tinygemm has the first code in the high half, and decodes (code - 8) * scale + offset."""
        offset = ((8 - zero.float()) * scale).bfloat16()
        decoding = torch.stack([scale, offset], -1).transpose(0, 1).contiguous()
        return torch._convert_weight_to_int4pack(even * 16 + odd, 8), GROUP, decoding

    return Problem(
        [x, odd * 16 + even, scale, zero],
        near(lambda: x.float() @ decoded.float().T),
        {
            "tinygemm": lambda: torch._weight_int4pack_mm(x, *repacked()),
            "cuBLAS bf16": lambda: x @ decoded.T,
        },
        tolerance=0.04,
    )


def gemm_fp8_block(M: int, N: int, K: int, NB: int, KB: int) -> Problem:
    a, b = normal(M, K).to(torch.float8_e4m3fn), normal(N, K).to(torch.float8_e4m3fn)
    a_scale, b_scale = 0.5 + torch.rand(M, KB), 0.5 + torch.rand(NB, KB)
    # cuBLASLt wants both column-major.
    scales = a_scale.T.contiguous().T, b_scale.T

    def reference() -> Tensor:
        left = a.float().view(M, KB, GROUP) * a_scale.view(M, KB, 1)
        right = b.float().view(NB, GROUP, KB, GROUP) * b_scale.view(NB, 1, KB, 1)
        return left.view(M, K) @ right.view(N, K).T

    return Problem(
        [a, b, a_scale, b_scale],
        near(reference),
        {"_scaled_mm": lambda: torch._scaled_mm(a, b.T, *scales, out_dtype=torch.bfloat16)},
    )


def gated_mlp(T: int, F: int, K: int) -> Problem:
    x, both, epilogue = normal(T, K), normal(2 * F, K, deviation=K**-0.5), fused(swiglu)
    return Problem(
        [x, both[:F], both[F:]],
        near(lambda: swiglu(x.float() @ both.float().T)),
        {"cuBLAS+compile": lambda: epilogue(x @ both.T)},
    )


def ragged(T: int, G: int, N: int, K: int, First: Tensor) -> Problem:
    rows, weights, ends = normal(T, K), normal(G, N, K), First[1:].clone()

    def reference() -> Tensor:
        groups = rows.split(First.diff().tolist())
        return torch.cat([x.float() @ w.float().T for x, w in zip(groups, weights, strict=True)])

    return Problem(
        [rows, weights, First],
        near(reference),
        {"_grouped_mm": lambda: torch._grouped_mm(rows, weights.mT, ends)},
    )


def moe_gemm(T: int, E: int, TOP: int, N: int, K: int, Expert: Tensor) -> Problem:
    x, weights, shares, y = normal(T, K), normal(E, N, K), torch.rand(T, TOP), torch.empty(T, N)
    experts, choices = torch.arange(E, dtype=torch.int32), torch.arange(T * TOP)

    def reference() -> Tensor:
        total = torch.zeros(T, N)
        for expert, w in enumerate(weights):
            token, choice = torch.where(Expert.eq(expert))
            total[token] += shares[token, choice, None] * (x[token].float() @ w.float().T)
        return total

    @fused
    def mix(products: Tensor, row_of: Tensor) -> Tensor:
        return (products[row_of].float() * shares.unsqueeze(-1)).sum(1)

    def sort_and_multiply() -> Tensor:
        keys, choice_of = Expert.view(-1).sort()
        row_of = torch.empty_like(choices).scatter_(0, choice_of, choices)
        ends = torch.searchsorted(keys, experts, right=True, out_int32=True)
        products = torch._grouped_mm(x.index_select(0, choice_of // TOP), weights.mT, ends)
        return mix(products, row_of.view(T, TOP))

    peers: dict[str, Launch] = {"sort+_grouped_mm": sort_and_multiply}
    return Problem([x, weights, Expert, shares, y], near(reference), peers, accumulator=y)


def head_loss(T: int, V: int, K: int, Target: Tensor) -> Problem:
    hidden, head, target = normal(T, K), normal(V, K, deviation=K**-0.5), Target.long()

    def loss(logits: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(logits.float(), target, reduction="none")

    def reference() -> list[Tensor]:
        wide = head.float().T
        return in_blocks(lambda rows, words: loss(rows.float() @ wide, words), hidden, target)

    epilogue = fused(loss)
    return Problem(
        [hidden, head, Target],
        near(reference),
        {"cuBLAS+compile": lambda: epilogue(hidden @ head.T, target)},
        tolerance=1e-3,
    )
