"""Softmax attention. Tensors are [request, token, head, width]."""

import functools
import math
from typing import Any

import torch
from race import Launch
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

from ..problem import Problem, Tensor, fused, near, normal
from ..steering import LATENT, ROTARY

# The weights are rounded to bf16, and most results are far smaller than the values that they mix.
TOLERANCE = 0.1
_BACKENDS = {"cuDNN": SDPBackend.CUDNN_ATTENTION, "flash2": SDPBackend.FLASH_ATTENTION}


def _exact(q: Tensor, k: Tensor, v: Tensor, causal: bool, bias: Any = lambda head: 0) -> Tensor:
    """A head at a time, since many cases share the card's memory."""
    _, tokens, heads, width = q.shape
    mask = torch.full((tokens, tokens), -math.inf).triu(1) if causal else 0
    results = []
    for h in range(heads):
        logits = q[:, :, h].float() @ k[:, :, h].float().mT / math.sqrt(width)
        results.append((logits + (mask + bias(h))).softmax(-1) @ v[:, :, h].float())
    return torch.stack(results, 2)


def _libraries(qkv: list[Tensor], **options: Any) -> dict[str, Launch]:
    by_head = [x.transpose(1, 2) for x in qkv]

    def attend(backend: Any) -> Tensor:
        with sdpa_kernel(backend):
            return scaled_dot_product_attention(*by_head, **options).transpose(1, 2)

    return {name: functools.partial(attend, backend) for name, backend in _BACKENDS.items()}


def _plain(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Problem:
    judge = near(lambda: _exact(q, k, v, causal))
    return Problem([q, k, v], judge, _libraries([q, k, v], is_causal=causal), TOLERANCE)


def attention(B: int, S: int, H: int, HKV: int, D: int, CAUSAL: int) -> Problem:
    return _plain(normal(B, S, H, D), normal(B, S, HKV, D), normal(B, S, HKV, D), CAUSAL == 1)


def narrow_values(B: int, S: int, H: int, D: int, DV: int) -> Problem:
    problem = _plain(normal(B, S, H, D), normal(B, S, H, D), normal(B, S, H, DV), causal=True)
    del problem.peers["flash2"]  # It has one width for all three.
    return problem


def with_bias(B: int, S: int, H: int, D: int) -> Problem:
    (q, k, v), bias = normal(3, B, S, H, D), normal(H, S, S)
    judge = near(lambda: _exact(q, k, v, False, lambda head: bias[head]))
    cudnn = _libraries([q, k, v], attn_mask=bias.unsqueeze(0))["cuDNN"]
    return Problem([q, k, v, bias], judge, {"cuDNN": cudnn}, TOLERANCE)


def with_slopes(B: int, S: int, H: int, D: int) -> Problem:
    (q, k, v), slopes = normal(3, B, S, H, D), torch.logspace(-8 / H, -8, H, base=2)
    by_head, compiled = [x.transpose(1, 2) for x in (q, k, v)], fused(flex_attention.flex_attention)

    def reference() -> Tensor:
        ahead = torch.arange(S) - torch.arange(S).unsqueeze(1)
        return _exact(q, k, v, True, lambda head: slopes[head] * ahead)

    def penalised(logit: Tensor, _: Tensor, head: Tensor, row: Tensor, col: Tensor) -> Tensor:
        return logit + slopes[head] * (col - row)

    @functools.cache
    def causal() -> Any:
        return flex_attention.create_block_mask(
            lambda _, head, row, col: col <= row, None, None, S, S, device=q.device
        )

    return Problem(
        [q, k, v, slopes],
        near(reference),
        {"FlexAttention": lambda: compiled(*by_head, penalised, causal()).transpose(1, 2)},
        TOLERANCE,
    )


def with_dropout(B: int, S: int, H: int, D: int, seed: int, rate: float) -> Problem:
    q, k, v = normal(3, B, S, H, D)

    def judge(result: Tensor) -> float:
        """Each has its own random bits, but the noise's variance is the odds of a drop."""
        undropped = _exact(q, k, v, False)
        noise = float(torch.dist(result.float(), undropped) / undropped.norm())
        return abs(noise - math.sqrt(rate / (1 - rate)))

    return Problem([q, k, v], judge, _libraries([q, k, v], dropout_p=rate), tolerance=0.05)


def varlen_attention(TQ: int, H: int, D: int, QStart: Tensor, longest: int, **_: Any) -> Problem:
    q, k, v = qkv = normal(3, TQ, H, D)
    packing, aten = (QStart, QStart, longest, longest), torch.ops.aten

    def reference() -> Tensor:
        requests = qkv.unsqueeze(1).split(QStart.diff().tolist(), dim=2)
        return torch.cat([_exact(q, k, v, True) for q, k, v in requests], 1).squeeze(0)

    options = {"dropout_p": 0.0, "is_causal": True, "return_debug_mask": False}
    peers: dict[str, Launch] = {
        "flash2": lambda: aten._flash_attention_forward(q, k, v, *packing, **options)[0],
        "cuDNN": lambda: aten._cudnn_attention_forward(q, k, v, None, *packing, True, **options)[0],
    }
    return Problem([q, k, v, QStart, QStart], near(reference), peers, TOLERANCE)


def mla_decode(
    B: int, H: int, P: int, Pages: int, Table: Tensor, Length: Tensor, scale: float, **_: int
) -> Problem:
    q, cache = normal(B, H, LATENT + ROTARY), normal(Pages, P, LATENT + ROTARY)

    def reference() -> Tensor:
        keys = cache[Table].flatten(1, 2).float()
        return (scale * q.float() @ keys.mT).softmax(-1) @ keys[:, :, :LATENT]

    def triton() -> Tensor:
        from ..triton_decode import decode

        return decode(q, cache, Table, LATENT, scale)

    return Problem([q, cache, Table, Length], near(reference), {"Triton": triton}, TOLERANCE)
