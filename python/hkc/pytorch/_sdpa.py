"""PyTorch's forms of scaled dot-product attention, in terms of hkc's two operators."""

from typing import Any

import torch
from torch.nn import functional

from .._errors import ArgumentError
from ._attention import LIBRARY
from ._decompositions import decomposes
from ._eager import Traced

_forward, _backward = torch.ops.hkc.attention.default, torch.ops.hkc.attention_backward.default
LIBRARY.impl("attention", Traced(_forward), "CompositeExplicitAutograd")
LIBRARY.impl("attention_backward", Traced(_backward), "CompositeExplicitAutograd")


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, Any]) -> None:
    q, k, v, bias, *ctx.settings, seed = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(q, k, v, *output, bias, seed)


def _differentiate(ctx: Any, d_out: Any, _: Any) -> tuple[Any, ...]:
    *saved, bias, seed = ctx.saved_tensors
    of_bias = bias is not None and ctx.needs_input_grad[3]
    *gradients, d_bias = _backward(d_out, *saved, of_bias, bias, *ctx.settings, seed)
    return (
        *gradients,
        d_bias.sum_to_size(bias.shape).to(bias.dtype) if of_bias else None,
        *[None] * 4,
    )


torch.library.register_autograd("hkc::attention", _differentiate, setup_context=_save)


def _run(
    q: Any, k: Any, v: Any, bias: Any, diagonal: Any, scale: Any, dropout: float
) -> tuple[Any, Any, Any]:
    seed = torch.randint(2**63 - 1, (), device=q.device) if dropout else None
    out, lse = _forward(q, k, v, bias, diagonal, scale, dropout, seed)
    return out, lse, q.new_empty((), dtype=torch.int64) if seed is None else seed


def _gradients(
    tensors: Any,
    bias: Any,
    diagonal: Any,
    scale: Any,
    dropout: float,
    seed: Any,
    of_bias: bool = False,
) -> Any:
    return _backward(*tensors, of_bias, bias, diagonal, scale, dropout, seed if dropout else None)


def attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """`torch.nn.functional.scaled_dot_product_attention`, for tensors of rank 4."""
    if not query.dim() == key.dim() == value.dim() == 4:
        raise ArgumentError("attention: the tensors must be [batch, heads, tokens, features]")
    if torch.is_autocast_enabled(query.device.type):
        dtype = torch.get_autocast_dtype(query.device.type)
        query, key, value = (
            x if x.dtype == torch.float64 else x.to(dtype) for x in (query, key, value)
        )
    if not query.dtype == key.dtype == value.dtype or not query.is_floating_point():
        raise ArgumentError("attention: the tensors must have one floating-point type")
    lead = 1 if enable_gqa else 2
    common = torch.broadcast_shapes(*(x.shape[:lead] for x in (query, key, value)))
    query, key, value = (x.expand(*common, *x.shape[lead:]) for x in (query, key, value))
    is_grouped = query.shape[1] % key.shape[1] == 0 and query.shape[1] % value.shape[1] == 0
    if not is_grouped or query.shape[3] != key.shape[3] or key.shape[2] != value.shape[2]:
        shapes = ", ".join(str(list(x.shape)) for x in (query, key, value))
        raise ArgumentError(f"attention: the shapes {shapes} do not agree")
    if attn_mask is not None:
        if attn_mask.dtype != torch.bool and not attn_mask.is_floating_point():
            raise ArgumentError("attention: the mask must be boolean or floating-point")
        attn_mask.expand(*query.shape[:3], key.shape[2])  # Raises unless it can.
    return _run(query, key, value, attn_mask, 0 if is_causal else None, scale, dropout_p)[0]


# ---- The operators that `scaled_dot_product_attention` chooses among ----


def _on_cpu(
    q: Any,
    k: Any,
    v: Any,
    dropout: float = 0,
    is_causal: bool = False,
    attn_mask: Any = None,
    scale: Any = None,
) -> Any:
    return _run(q, k, v, attn_mask, 0 if is_causal else None, scale, 0)[:2]


def _on_cpu_backward(*arguments: Any, attn_mask: Any = None, scale: Any = None) -> Any:
    *tensors, _, is_causal = arguments
    return _gradients(tensors, attn_mask, 0 if is_causal else None, scale, 0, None)[:3]


def _flash(
    q: Any,
    k: Any,
    v: Any,
    dropout: float = 0,
    is_causal: bool = False,
    _: bool = False,
    scale: Any = None,
) -> Any:
    # Unlike the others, this one's diagonal ends at the last key.
    out, lse, seed = _run(
        q, k, v, None, k.shape[2] - q.shape[2] if is_causal else None, scale, dropout
    )
    return (
        out,
        lse,
        None,
        None,
        q.shape[2],
        k.shape[2],
        seed,
        torch.empty_like(seed),
        q.new_empty(0),
    )


def _flash_backward(*arguments: Any, scale: Any = None) -> Any:
    tensors, (dropout, is_causal, seed, _) = arguments[:6], arguments[10:]
    diagonal = tensors[2].shape[2] - tensors[1].shape[2] if is_causal else None
    return _gradients(tensors, None, diagonal, scale, dropout, seed)[:3]


def _efficient(
    q: Any,
    k: Any,
    v: Any,
    bias: Any,
    has_lse: bool,
    dropout: float = 0,
    is_causal: bool = False,
    scale: Any = None,
) -> Any:
    out, lse, seed = _run(q, k, v, bias, 0 if is_causal else None, scale, dropout)
    padded = lse if torch.version.hip else functional.pad(lse, (0, -lse.shape[2] % 32))
    out = out.transpose(1, 2).contiguous().transpose(1, 2)
    return (
        out,
        padded if has_lse else lse.new_empty(*lse.shape[:2], 0),
        seed,
        torch.empty_like(seed),
    )


def _efficient_backward(
    d_out: Any,
    q: Any,
    k: Any,
    v: Any,
    bias: Any,
    out: Any,
    lse: Any,
    seed: Any,
    _: Any,
    dropout: float,
    wanted: Any,
    is_causal: bool = False,
    scale: Any = None,
) -> Any:
    tensors, of_bias = (
        (d_out, q, k, v, out, lse[:, :, : q.shape[2]]),
        bias is not None and wanted[3],
    )
    *gradients, d_bias = _gradients(
        tensors, bias, 0 if is_causal else None, scale, dropout, seed, of_bias
    )
    return *gradients, d_bias.sum_to_size(bias.shape) if of_bias else None


def _cudnn(
    q: Any,
    k: Any,
    v: Any,
    bias: Any,
    _: bool,
    dropout: float = 0,
    is_causal: bool = False,
    __: bool = False,
    scale: Any = None,
) -> Any:
    out, lse, seed = _run(q, k, v, bias, 0 if is_causal else None, scale, dropout)
    return (
        out,
        lse[..., None],
        None,
        None,
        q.shape[2],
        k.shape[2],
        seed,
        torch.empty_like(seed),
        None,
    )


def _cudnn_backward(*arguments: Any, scale: Any = None) -> Any:
    *tensors, lse, seed, _, bias, _, _, _, _, dropout, is_causal = arguments
    return _gradients(
        (*tensors, lse[..., 0]), bias, 0 if is_causal else None, scale, dropout, seed
    )[:3]


# By name: the dispatch key that has it, and hkc's form.
VARIANTS: dict[str, tuple[str, Any]] = {
    f"_scaled_dot_product_{name}{suffix}": (key, function)
    for name, key, *functions in [
        ("flash_attention_for_cpu", "CPU", _on_cpu, _on_cpu_backward),
        ("flash_attention", "CUDA", _flash, _flash_backward),
        ("efficient_attention", "CUDA", _efficient, _efficient_backward),
        ("cudnn_attention", "CUDA", _cudnn, _cudnn_backward),
    ]
    for suffix, function in zip(("", "_backward"), functions)
}
for _name, (_, _function) in VARIANTS.items():
    decomposes(f"{_name}.default")(_function)
