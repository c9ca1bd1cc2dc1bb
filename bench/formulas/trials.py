"""Checks and times one pair, or one backward pass, on the card."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import hkc
import torch
import torch._functorch.config
from context import Bench, MismatchError
from race import Launch, in_graph, take_turns
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from untuned.problem import Tensor, as_tuple, fused, normal

from .pairs import PLAIN, Pair, Side

TOLERANCE = 0.02
Trial = Callable[[Bench], str]


def _load(side: Side, sizes: Mapping[str, int]) -> hkc.Kernel:
    defines = {name: sizes[name] for name in side.constants.split()}
    return hkc.load(side.file, defines=defines)[side.kernel]


def _race(bench: Bench, ours: Launch, peers: Mapping[str, Launch]) -> str:
    """The first peer is the reference."""
    for own, other in zip(as_tuple(ours()), as_tuple(next(iter(peers.values()))()), strict=True):
        if not (error := float((own - other).abs().max() / other.abs().max())) <= TOLERANCE:
            raise MismatchError(f"wrong by {error:.2g} of the largest element")
    for peer in peers.values():
        peer()
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    bench.wait_for_turn()
    graph, calls = in_graph([ours])
    cells = []
    for name, peer in peers.items():
        theirs, their_calls = in_graph([peer])
        result = take_turns(graph, theirs, block_ms=0, rounds=7, warm_up=2)
        cells.append(f"{result.ratio * calls / their_calls:.3f} of {name}")
    return f"{1000 * result.milliseconds / calls:9.1f} us  {', '.join(cells)}"


def _start() -> None:
    """A backward pass runs on its forward pass's stream, and a graph cannot take the default."""
    torch.set_default_device("cuda")
    torch.cuda.set_stream(torch.cuda.Stream())
    torch.manual_seed(0)


def forward(pair: Pair, bench: Bench) -> str:
    _start()
    inputs = []
    for element, names in re.findall(r"(\w+)\[(.*?)\]", pair.inputs):
        shape = [pair.sizes[name] for name in names.split()]
        if element == "i32":
            inputs.append(torch.randint(pair.sizes["V"], shape, dtype=torch.int32))
        else:
            inputs.append(normal(*shape) if element == "bf16" else torch.rand(shape))
    plain, looped = (_load(side, pair.sizes) for side in (pair.plain, pair.looped))
    return _race(bench, lambda: plain(*inputs), {"the loop": lambda: looped(*inputs)})


def _backward(function: Callable[..., Tensor], inputs: Sequence[Tensor], seed: Tensor) -> Launch:
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    result = function(*leaves)
    wanted = [leaf for leaf in leaves if leaf.requires_grad]
    return lambda: torch.autograd.grad(result, wanted, seed, retain_graph=True)


def _with_torch(function: Callable[..., Tensor], *arguments: Any) -> dict[str, Launch]:
    # Its backward pass runs many times.
    torch._functorch.config.donated_buffer = False
    return {
        "eager": _backward(function, *arguments),
        "compile": _backward(fused(function), *arguments),
    }


def attention(bench: Bench, **sizes: int) -> str:
    _start()
    inputs = [normal(4, 4096, heads, sizes["D"]) for heads in (64, 8, 8)]
    seed = normal(*inputs[0].shape)

    def cudnn(*tensors: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return functional.scaled_dot_product_attention(
                *(x.transpose(1, 2) for x in tensors),
                is_causal=bool(sizes["CAUSAL"]),
                enable_gqa=True,
            ).transpose(1, 2)

    kernel = _load(Side("examples/attention:attention", "D CAUSAL"), sizes)
    written = _load(Side("examples/attention_gradients:attention_gradients", "D CAUSAL"), sizes)
    # Only its time counts, which does not depend on the log-sum-exp.
    saved = kernel(*inputs), seed, torch.full((4, 64, 4096), 9.0)
    peers = {"cuDNN": _backward(cudnn, inputs, seed), "ours": lambda: written(*inputs, *saved)}
    return _race(bench, _backward(kernel, inputs, seed), peers)


def layernorm(bench: Bench) -> str:
    _start()
    inputs, seed = [normal(16384, 4096), normal(4096), normal(4096)], normal(16384, 4096)
    peers = _with_torch(lambda x, w, b: functional.layer_norm(x, [4096], w, b), inputs, seed)
    written = _load(Side("bench/untuned/programs/reduction:norm_gradients", "N"), {"N": 4096})
    centre, scale, sums = torch.zeros(16384), torch.ones(16384), torch.zeros(2, 4096)
    peers["ours"] = lambda: written(*inputs[:2], centre, scale, seed, None, *sums.zero_())
    return _race(bench, _backward(_load(Side(f"{PLAIN}:layernorm"), {}), inputs, seed), peers)


def rmsnorm(bench: Bench) -> str:
    _start()
    inputs, seed = [normal(16384, 4096), normal(4096)], normal(16384, 4096)
    peers = _with_torch(lambda x, w: functional.rms_norm(x, [4096], w, 1e-5), inputs, seed)
    written = _load(Side("examples/rmsnorm_backward:rmsnorm_backward", "N"), {"N": 4096})
    sums = torch.zeros(4096)
    peers["ours"] = lambda: written(*inputs, seed, None, sums.zero_())
    return _race(bench, _backward(_load(Side(f"{PLAIN}:rmsnorm"), {}), inputs, seed), peers)


def gated_mlp(bench: Bench) -> str:
    _start()
    inputs = [normal(4096, 4096), *(normal(14336, 4096, deviation=1 / 64) for _ in range(2))]
    seed = normal(4096, 14336)
    peers = _with_torch(lambda x, g, u: functional.silu(x @ g.T) * (x @ u.T), inputs, seed)
    kernel = _load(Side("examples/gated_mlp:gated_mlp"), {})
    return _race(bench, _backward(kernel, inputs, seed), peers)


def loss(bench: Bench) -> str:
    _start()
    labels = torch.randint(128256, [4096], dtype=torch.int32)
    inputs = [normal(4096, 4096), normal(128256, 4096, deviation=1 / 64), labels]
    seed = torch.rand(4096)

    def formula(x: Tensor, w: Tensor, label: Tensor) -> Tensor:
        return functional.cross_entropy((x @ w.T).float(), label.long(), reduction="none")

    kernel = _load(Side("examples/linear_loss:linear_loss"), {})
    return _race(bench, _backward(kernel, inputs, seed), _with_torch(formula, inputs, seed))


BACKWARD: dict[str, Trial] = {
    "attention": functools.partial(attention, D=128, CAUSAL=0),
    "attention_causal": functools.partial(attention, D=128, CAUSAL=1),
    "attention_causal_64": functools.partial(attention, D=64, CAUSAL=1),
    "layernorm": layernorm,
    "rmsnorm": rmsnorm,
    "gated_mlp": gated_mlp,
    "loss": loss,
}
