"""Sparse GEMMs against cuSPARSELt, and against the vendor's library on the dense matrix."""

import functools
from typing import Any

import hkc
from context import Bench
from hkc import sparse
from race import Launch, race
from time_attention import _best_library
from time_gemm import UNCACHED_BYTES, _library, _over_each
from torch_tools import TERA, expect, is_nvidia, poisoned, random, sdpa

SIDE, BLOCK, KEPT = 8192, 128, 0.25
ROWS = (16, 64, 256, 1024, 8192)


def _side(bench: Bench) -> int:
    return SIDE // 32 if bench.is_simulated else SIDE


def _two_of_four_weight(bench: Bench, side: int) -> Any:
    groups = random(bench, side, side // 4, 4)
    return groups.scatter(-1, groups.abs().argsort(-1)[..., :2], 0).reshape(side, side)


def _block_mask(bench: Bench, side: int) -> Any:
    """A quarter of the blocks, drawn from the whole matrix, so that rows differ in length."""
    import torch

    count = side // BLOCK
    order = torch.randperm(count * count, generator=torch.Generator().manual_seed(0))
    return (order < KEPT * count * count).reshape(count, count).to(random(bench, 1).device)


def _spread(mask: Any) -> Any:
    return mask.repeat_interleave(BLOCK, 0).repeat_interleave(BLOCK, 1)


def _cusparselt(x: Any, w: Any, expected: Any) -> Launch:
    """Its best algorithm, in a graph, since PyTorch plans each call anew."""
    import torch

    packed, transposed = torch._cslt_compress(w), x.T
    search = torch._C._cusparselt.mm_search  # type: ignore[attr-defined,unused-ignore]
    best, split, mode, _ = search(packed, transposed, None, None, None, False)
    product = functools.partial(
        torch._cslt_sparse_mm, packed, transposed, alg_id=best, split_k=split, split_k_mode=mode
    )
    expect("cuSPARSELt's result", product(), expected.T)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        product()

    def replay(operands: object = product) -> None:
        graph.replay()

    return replay


def two_of_four(bench: Bench, kernel: hkc.Kernel) -> str:
    """Speeds count the dense GEMM's operations."""
    import torch

    side, note = _side(bench), ""
    x, w = random(bench, side, side), _two_of_four_weight(bench, side)
    packed, y, expected = sparse.pack_2_4(w), poisoned(x), x.float() @ w.float().T
    expect("Y", kernel(x, *packed, y), expected.T if kernel.name == "gemm_2_4" else expected)
    peers: dict[str, Launch] = {_library(bench): functools.partial(torch.mm, x, w.T, out=y)}
    if is_nvidia(bench):
        try:
            peers["cuSPARSELt"] = _cusparselt(x, w, expected)
        except (AttributeError, RuntimeError, TypeError, ValueError) as error:
            note = f"; this PyTorch cannot run cuSPARSELt: {error}"
    return race(bench, lambda: kernel(x, *packed, y), peers, 2 * side**3 / TERA, "TFLOP/s") + note


def bsr(bench: Bench, kernel: hkc.Kernel) -> str:
    import torch

    side = _side(bench)
    x, w = random(bench, side, side), random(bench, side, side) * _spread(_block_mask(bench, side))
    packed, y = sparse.pack_bsr(w, BLOCK), poisoned(x)
    expect("Y", kernel(x, *packed, y), x.float() @ w.float().T)
    peer: dict[str, Launch] = {_library(bench): functools.partial(torch.mm, x, w.T, out=y)}
    return race(bench, lambda: kernel(x, *packed, y), peer, 2 * side**3 / TERA, "TFLOP/s")


def by_rows(bench: Bench, *kernels: hkc.Kernel, rows: int) -> str:
    """Both patterns, rotating among copies of the weights so that no cache holds them."""
    import torch

    if bench.is_simulated:
        return "compiled for sizes that are too large for the simulator"
    x, lines = random(bench, rows, SIDE), []
    y = x.new_empty(rows, SIDE)
    grouped = _two_of_four_weight(bench, SIDE)
    blocked = random(bench, SIDE, SIDE) * _spread(_block_mask(bench, SIDE))
    copies = UNCACHED_BYTES // grouped.nbytes if rows < SIDE else 1
    forms = [(grouped, sparse.pack_2_4(grouped)), (blocked, sparse.pack_bsr(blocked, BLOCK))]
    for kernel, (w, packed) in zip(kernels, forms, strict=True):
        dense = [w.clone().T for _ in range(copies)]
        peer = {_library(bench): _over_each(bench, functools.partial(torch.mm, x, out=y), dense)}

        def product(parts: Any, kernel: hkc.Kernel = kernel) -> object:
            return kernel(x, *parts, y)

        stored = [[part.clone() for part in packed] for _ in range(copies)]
        ours = _over_each(bench, product, stored)
        y.fill_(torch.nan)
        ours()
        expect(kernel.name, y, x.float() @ w.float().T)
        speed = race(bench, ours, peer, copies * 2 * rows * SIDE**2 / TERA, "TFLOP/s")
        lines.append(f"{kernel.name} {speed} for {copies} GEMMs")
    return "\n".join(lines)


def attention(bench: Bench, kernel: hkc.Kernel) -> str:
    """Against full attention. The speed counts the kept blocks' operations."""
    import torch

    length, heads = (2 * BLOCK, 2) if bench.is_simulated else (SIDE, 32)
    q, k, v = (random(bench, 1, length, heads, 128) for _ in range(3))
    mask = _block_mask(bench, length)
    mask |= torch.eye(len(mask), dtype=torch.bool, device=mask.device)
    lists, out = sparse.block_lists(mask[None]), poisoned(q)
    kernel(q, k, v, *lists, out)
    scores = q[0, :, -1].float() @ k[0, :, -1].float().T * 128**-0.5
    weights = scores.masked_fill(~_spread(mask), -torch.inf).softmax(-1)
    expect("O", out[0, :, -1], weights @ v[0, :, -1].float())
    work = 4 * heads * 128 * BLOCK**2 * int(mask.sum()) / TERA
    name, backend = _best_library(bench)
    with backend:
        peer: dict[str, Launch] = {f"dense {name}": lambda: sdpa(q, k, v, False)}
        speed = race(bench, lambda: kernel(q, k, v, *lists, out), peer, work, "TFLOP/s")
    return f"{float(mask.float().mean()):.3f} of the blocks: {speed}"
