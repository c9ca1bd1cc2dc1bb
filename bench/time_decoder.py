"""One token of a whole decoder, beside a copy kernel and PyTorch under a CUDA graph."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import hkc
from context import Bench
from race import Launch, race
from torch_tools import GIGA, expect, random

EPS = 1e-6


@dataclass(frozen=True)
class Shape:
    layers: int
    width: int
    hidden: int
    cached_heads: int
    group: int
    head: int
    vocabulary: int
    context: int
    normalises_heads: bool

    @property
    def defines(self) -> dict[str, int]:
        normalises = int(self.normalises_heads)
        sizes = {"E": self.width, "F": self.hidden, "V": self.vocabulary, "H": self.cached_heads}
        return {**sizes, "D": self.head, "G": self.group, "QK_NORM": normalises}


MODELS = {
    "qwen3-8b": Shape(36, 4096, 12288, 8, 4, 128, 151936, 512, True),
    "llama3.2-1b": Shape(16, 2048, 8192, 8, 4, 64, 128256, 512, False),
}
# A copy of half a gigabyte is a sixth slower than one of this many elements.
COPIED = 36 * 4096 * 12288


def make_weights(bench: Bench, s: Shape) -> dict[str, Any]:
    import torch

    def matrices(rows: int, columns: int) -> Any:
        stacked = random(bench, 1).new_empty(s.layers, rows, columns)
        return stacked.normal_(std=columns**-0.5)

    gate_up = matrices(2 * s.hidden, s.width)
    angles = torch.arange(s.context + 1)[:, None] * 1e6 ** -(torch.arange(0, s.head, 2) / s.head)
    return {
        "Embedding": random(bench, s.vocabulary, s.width),
        "Norm": 1 + random(bench, 2 * s.layers + 1, s.width, scale=0.1),
        "Qkv": matrices((s.group + 2) * s.cached_heads * s.head, s.width),
        "HeadNorm": 1 + random(bench, s.layers, 2, s.head, scale=0.1),
        "Output": matrices(s.width, s.cached_heads * s.group * s.head),
        "GateUp": gate_up,
        "Gate": gate_up[:, : s.hidden],
        "Up": gate_up[:, s.hidden :],
        "Down": matrices(s.width, s.hidden),
        "Unembedding": random(bench, s.vocabulary, s.width, scale=s.width**-0.5),
        "Scale": gate_up.new_empty(0, -(-max(s.width, s.hidden) // 128)),
        "Bias": gate_up.new_empty(0),
        "Rotation": torch.stack([angles.cos(), angles.sin()], 1).to(gate_up.device),
    }


def torch_step(s: Shape, w: dict[str, Any], token: Any, cache: Any) -> Any:
    """The same model, with joined projections and PyTorch's fused norms and attention."""
    import torch
    from torch.nn.functional import linear, rms_norm, scaled_dot_product_attention, silu

    batch, heads = len(token), s.cached_heads
    cos, sin = w["Rotation"][s.context].bfloat16()
    cos, sin = torch.cat([cos, cos]), torch.cat([-sin, sin])

    def rotated(x: Any, weight: Any) -> Any:
        x = rms_norm(x, (s.head,), weight, EPS) if s.normalises_heads else x
        return torch.addcmul(x * cos, x.roll(s.head // 2, -1), sin)

    x = w["Embedding"][token]
    for i in range(s.layers):
        joined = linear(rms_norm(x, (s.width,), w["Norm"][2 * i], EPS), w["Qkv"][i])
        q, k, v = joined.view(batch, -1, s.head).split([s.group * heads, heads, heads], 1)
        cache[i, 0, :, :, -1] = rotated(k, w["HeadNorm"][i, 1])
        cache[i, 1, :, :, -1] = v
        q = rotated(q, w["HeadNorm"][i, 0]).view(batch, heads, s.group, s.head)
        attended = scaled_dot_product_attention(q, cache[i, 0], cache[i, 1])
        x = x + linear(attended.reshape(batch, -1), w["Output"][i])
        normed = rms_norm(x, (s.width,), w["Norm"][2 * i + 1], EPS)
        gate, up = linear(normed, w["GateUp"][i]).chunk(2, -1)
        x = x + linear(silu(gate) * up, w["Down"][i])
    logits = linear(rms_norm(x, (s.width,), w["Norm"][-1], EPS), w["Unembedding"])
    return logits, logits.argmax(-1)


def captured(launch: Launch) -> Launch:
    import torch

    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    replay: Callable[[], object] = graph.replay
    return replay


def time_batch(
    bench: Bench, kernels: dict[str, hkc.Kernel], s: Shape, w: dict[str, Any], batch: int
) -> list[str]:
    import torch

    cache = random(bench, s.layers, 2, batch, s.cached_heads, s.context + 1, s.head)
    first = torch.arange(batch, dtype=torch.int32, device=cache.device)
    start = torch.stack([first, torch.full_like(first, s.context)])
    state, logits = start.clone(), torch.empty(batch, s.vocabulary, device=cache.device)
    given = {name: tensor for name, tensor in w.items() if name != "GateUp"}
    read = sum(tensor.nbytes for name, tensor in given.items() if name != "Embedding")
    read += cache.nbytes

    expected, _ = torch_step(s, w, first, cache)
    peers = {"PyTorch": captured(lambda: torch_step(s, w, first, cache))}
    lines = []
    for name, kernel in kernels.items():

        def step(kernel: hkc.Kernel = kernel) -> None:
            state.copy_(start)
            kernel(*state, **given, Cache=cache, Logits=logits, eps=EPS)

        bench.progress(f"{name} at batch {batch}")
        ours = captured(step)
        logits.fill_(torch.nan)
        ours()
        # PyTorch rounds the residual stream to bf16 in every layer.
        expect(f"{name}: Logits", logits, expected, tolerance=0.05)
        speed = race(bench, ours, peers, read / GIGA, "GB/s", rounds=5, warm_up=1)
        lines.append(f"batch {batch}, {name:10} {speed}")
    return lines


def time_copy(bench: Bench) -> str:
    import torch

    source = random(bench, COPIED)
    target = torch.empty_like(source)

    def copy() -> None:
        # `copy_` would be no kernel, and slower than one.
        torch.neg(source, out=target)

    speed = race(bench, copy, {"itself": copy}, 2 * source.nbytes / GIGA, "GB/s", 5, warm_up=1)
    return f"a copy kernel: {speed}"


def token(bench: Bench, persistent: hkc.Kernel, separate: hkc.Kernel, model: str) -> str:
    if bench.is_simulated:
        return "needs a card"
    shape = MODELS[model]
    weights = make_weights(bench, shape)
    kernels = {"persistent": persistent, "separate": separate}
    lines = [line for b in (1, 8) for line in time_batch(bench, kernels, shape, weights, b)]
    return "\n".join([*lines, time_copy(bench)])
