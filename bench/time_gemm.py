"""GEMMs, against the vendor's library."""

import functools
from collections.abc import Callable
from typing import Any

import hkc
from context import Bench
from race import Launch, race
from torch_tools import (
    GIGA,
    TERA,
    compile_peer,
    expect,
    is_nvidia,
    poisoned,
    random,
)

# Several times any card's last cache.
UNCACHED_BYTES = 2**30


def _library(bench: Bench) -> str:
    return "cuBLAS" if is_nvidia(bench) else "torch.mm"


def _sizes(bench: Bench, shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size // 32 for size in shape) if bench.is_simulated else shape


def gemm(bench: Bench, kernel: hkc.Kernel, shape: tuple[int, int, int]) -> str:
    import torch

    m, n, k = _sizes(bench, shape)
    a, b = random(bench, m, k), random(bench, n, k)
    c = poisoned(a.new_empty(m, n))
    expect("C", kernel(a, b, c), a.float() @ b.float().T)
    transposed = b.T
    peer = {_library(bench): lambda: torch.mm(a, transposed, out=c)}
    return race(bench, lambda: kernel(a, b, c), {**peer}, 2 * m * n * k / TERA, "TFLOP/s")


def _over_each(bench: Bench, product: Callable[[Any], object], weights: list[Any]) -> Launch:
    """As one graph, since the host cannot launch such short kernels fast enough."""
    import torch

    product(weights[0])
    if bench.is_simulated:
        return lambda: product(weights[-1])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for weight in weights:
            product(weight)
    replay: Launch = graph.replay
    return replay


def few_rows(bench: Bench, kernel: hkc.Kernel, shape: tuple[int, int]) -> str:
    """Rotates among copies of the weights, so that no cache holds them."""
    import torch

    n, k = _sizes(bench, shape)
    b = random(bench, n, k)
    weights = [
        b.clone() for _ in range(1 if bench.is_simulated else UNCACHED_BYTES // b.nbytes + 1)
    ]
    transposed = [weight.T for weight in weights]
    lines = [f"times are for {len(weights)} GEMMs"]
    for rows in (1, 16, 32, 64):
        a = random(bench, rows, k)
        c, expected = a.new_empty(rows, n), a.float() @ b.float().T
        peer = {
            _library(bench): _over_each(bench, functools.partial(torch.mm, a, out=c), transposed)
        }
        ours = _over_each(bench, functools.partial(kernel, a, C=c), weights)
        c.fill_(torch.nan)
        ours()
        expect(label := f"M={rows}", c, expected)
        lines.append(f"{label:5} {race(bench, ours, peer, len(weights) * b.nbytes / GIGA, 'GB/s')}")
    return "\n".join(lines)


def linear_silu(bench: Bench, kernel: hkc.Kernel, shape: tuple[int, int, int]) -> str:
    import torch

    def eager(x: Any, w: Any, bias: Any) -> Any:
        return torch.nn.functional.silu(torch.addmm(bias, x, w))

    t, n, k = _sizes(bench, shape)
    x, w = random(bench, t, k).half(), random(bench, k, n, scale=k**-0.5).half()
    bias = random(bench, n).half()
    wide_bias, y, compiled = bias.float(), poisoned(x.new_empty(t, n)), compile_peer(bench, eager)
    expect("Y", kernel(x, w, wide_bias, y), eager(x.float(), w.float(), wide_bias))
    peers: dict[str, Launch] = {
        "eager": lambda: eager(x, w, bias),
        "torch.compile": lambda: compiled(x, w, bias),
    }
    return race(bench, lambda: kernel(x, w, wide_bias, y), peers, 2 * t * n * k / TERA, "TFLOP/s")


def fp8(bench: Bench, kernel: hkc.Kernel, shape: tuple[int, int, int]) -> str:
    """The library has two ways to accumulate; the fast one leaves it all to the tensor cores."""
    import torch

    fnuz = hkc.device(bench.device).target == "gfx942"
    dtype = torch.float8_e4m3fnuz if fnuz else torch.float8_e4m3fn
    m, n, k = _sizes(bench, shape)
    a, b = (random(bench, rows, k).to(dtype) for rows in (m, n))
    c, one = poisoned(random(bench, m, n)), torch.ones((), device=a.device)
    expected = a.float() @ b.float().T
    expect("C", kernel(a, b, c), expected)
    error = float((c - expected).norm() / expected.norm())
    scaled = functools.partial(torch._scaled_mm, a, b.T, one, one, out_dtype=torch.bfloat16)
    peers: dict[str, Launch] = {
        "_scaled_mm (fast accumulation)": functools.partial(scaled, use_fast_accum=True),
        "_scaled_mm (precise)": scaled,
    }
    errors = ", ".join(
        f"{float((peer() - expected).norm() / expected.norm()):.4f}" for peer in peers.values()
    )
    speed = race(bench, lambda: kernel(a, b, c), peers, 2 * m * n * k / TERA, "TFLOP/s")
    return f"{speed}; relative error {error:.4f}, and the peers' {errors}"
