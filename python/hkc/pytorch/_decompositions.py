"""Ops that are written in terms of others: PyTorch's own, and a few that it lacks."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, decomposition_table
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from ._lowering import LOWERINGS, overloads
from ._operands import TYPES

aten = torch.ops.aten
Function = Callable[..., Any]
OWN: dict[Any, Function] = {}

# PyTorch's forms of these write in place, or end in ops that would run in PyTorch anyway.
_WHOLE = (
    "complex conj_physical frexp gcd i0 igamma igammac lcm polar special_bessel_j0 "
    "special_bessel_j1 special_erfcx special_i0e special_i1 special_i1e special_ndtri "
    "special_spherical_bessel_j0 special_zeta special_log_ndtr _unsafe_view _reshape_alias"
)


def decomposes(names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OWN.update(dict.fromkeys(overloads(names), function))
        return function

    return register


def _for_plain_tensors(function: Function, *arguments: Any, **keywords: Any) -> Any:
    tensors = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, torch.Tensor)]
    is_plain = all(x.dtype in TYPES and x.layout == torch.strided for x in tensors)
    return function(*arguments, **keywords) if is_plain else NotImplemented


@functools.cache
def table() -> dict[Any, Function]:
    whole = {*LOWERINGS, *overloads(_WHOLE)}
    theirs = {
        op: function
        for op, function in {**decomposition_table, **core_aten_decompositions()}.items()
        if isinstance(op, torch._ops.OpOverload)
        and op not in whole
        and not op.is_view
        and not op.name().startswith("aten::fft_")
    }
    return {op: functools.partial(_for_plain_tensors, own) for op, own in (theirs | OWN).items()}


@decomposes("native_dropout")
def _dropout(x: Any, p: float, train: bool | None) -> tuple[Any, Any]:
    if train is False or p == 0:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), 1 - p)
    return x * kept * (0 if p == 1 else 1 / (1 - p)), kept


@decomposes("bernoulli.Tensor")
def _bernoulli(x: Any, p: Any, generator: Any = None) -> Any:
    return (
        NotImplemented if generator else (torch.rand_like(x, dtype=torch.float32) < p).to(x.dtype)
    )


@decomposes("randperm.default")
def _permutation(count: int, dtype: Any = None, device: Any = None, **_: Any) -> Any:
    return torch.randint(2**62, [count], device=device).argsort().to(dtype or torch.int64)


@decomposes("bucketize")
def _bucketize(x: Any, boundaries: Any, **options: Any) -> Any:
    return torch.searchsorted(boundaries, x, **options)


@decomposes("diagonal_scatter")
def _replace_diagonal(x: Any, source: Any, *place: int) -> Any:
    whole = x.clone(memory_format=torch.contiguous_format)
    view = whole.diagonal(*place)
    result = whole.as_strided_scatter(source, view.shape, view.stride(), view.storage_offset())
    return aten.copy(x, result)


@decomposes("masked_scatter")
def _masked_scatter(x: Any, mask: Any, source: Any) -> Any:
    x, mask = torch.broadcast_tensors(x, mask)
    if not statically_known_true(source.numel() > 0):
        return NotImplemented
    places = (mask.reshape(-1).cumsum(0) - 1).clamp_min(0)
    return torch.where(mask, source.reshape(-1)[places].view(x.shape), x).contiguous()


@decomposes("take")
def _take(x: Any, index: Any) -> Any:
    return aten.index(x.reshape(-1), [index])


@decomposes("index_fill")
def _index_fill(x: Any, dim: int, index: Any, value: Any) -> Any:
    filler = value.to(x.dtype) if isinstance(value, torch.Tensor) else x.new_full((), value)
    whole = torch.atleast_1d(x)
    return aten.index_put(whole, [None] * (dim % whole.dim()) + [index], filler).view(x.shape)


@decomposes("put")
def _put(x: Any, index: Any, source: Any, accumulate: bool = False) -> Any:
    flat = x.reshape(-1).index_put([index.reshape(-1)], source.reshape(-1), accumulate)
    return aten.copy(x, flat.view(x.shape))


@decomposes("index_reduce")
def _index_reduce(x: Any, dim: int, index: Any, source: Any, reduce: str, **options: Any) -> Any:
    if reduce == "prod" or x.dim() == 0:
        return NotImplemented
    shape = [-1 if own == dim % x.dim() else 1 for own in range(x.dim())]
    return x.scatter_reduce(
        dim, index.long().view(shape).expand(source.shape), source, reduce, **options
    )


def _of_rank(x: Any, dim: int, keepdim: bool, rank: Callable[[Any], Any]) -> tuple[Any, Any]:
    """`rank` takes the sorted values."""
    values, places = torch.atleast_1d(x).sort(dim=dim, stable=True)
    ranks = torch.zeros_like(places.narrow(dim, 0, 1)) + rank(values)
    picked = (own.gather(dim, ranks) for own in (values, places))
    first, second = (own if keepdim and x.dim() else own.squeeze(dim) for own in picked)
    return first, second


@decomposes("kthvalue.default")
def _kth(x: Any, k: int, dim: int = -1, keepdim: bool = False) -> tuple[Any, Any]:
    return _of_rank(x, dim, keepdim, lambda _: k - 1)


def _median(skips_nan: bool, x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is None:
        return _median(skips_nan, x.reshape(-1), 0)[0] if x.numel() else NotImplemented

    def rank(values: Any) -> Any:
        numbers = (~values.isnan()).sum(dim, keepdim=True)
        middle = (numbers - 1).clamp_min(0) // 2
        return middle if skips_nan else torch.where(numbers < values.shape[dim], numbers, middle)

    return _of_rank(x, dim, keepdim, rank)


decomposes("median.default median.dim")(functools.partial(_median, False))
decomposes("nanmedian.default nanmedian.dim")(functools.partial(_median, True))


@decomposes("_cdist_forward")
def _distances(a: Any, b: Any, p: float, _: Any) -> Any:
    if a.shape[-1] == 0:
        return NotImplemented
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@decomposes("_pdist_forward")
def _pair_distances(x: Any, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return (
        _distances(x[first, None], x[second, None], p, None).flatten()
        if x.numel()
        else NotImplemented
    )


@decomposes("addbmm")
def _sum_of_products(bias: Any, a: Any, b: Any, **factors: Any) -> Any:
    return torch.addmm(bias, a.transpose(0, 1).flatten(1), b.flatten(0, 1), **factors)


@decomposes("_embedding_bag_forward_only")
def _bags(
    table: Any,
    index: Any,
    offsets: Any,
    _: bool = False,
    mode: int = 0,
    sparse: bool = False,
    weights: Any = None,
    has_end: bool = False,
    padding: int = -1,
) -> Any:
    count = len(offsets) - has_end
    bags = (
        torch.searchsorted(
            offsets.long(), torch.arange(len(index), device=index.device), right=True
        )
        - 1
    )
    bags = torch.where((index == padding) | (bags < 0), count, bags)
    rows = table.index_select(0, index) * (1 if weights is None else weights[:, None])
    reduce, zeros = ("sum", "mean", "amax")[mode], table.new_zeros(count + 1, table.shape[1])
    result = zeros.scatter_reduce(
        0, bags[:, None].expand(rows.shape), rows, reduce, include_self=False
    )
    return result[:count].clone(), *(index.new_zeros(0) for _ in range(3))


@decomposes("replication_pad1d_backward replication_pad2d_backward replication_pad3d_backward")
def _replication_gradient(gradient: Any, x: Any, pads: list[int]) -> Any:
    for number, before in enumerate(pads[::2]):
        dim = x.dim() - 1 - number
        sources = torch.arange(gradient.shape[dim], device=x.device) - before
        zeros = gradient.new_zeros(*gradient.shape[:dim], *x.shape[dim:])
        gradient = zeros.index_add(dim, sources.clamp(0, x.shape[dim] - 1), gradient)
    return gradient
