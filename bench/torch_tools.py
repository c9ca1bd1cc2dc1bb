"""What the timed cases share. They check kernels at full size with PyTorch, and then race them.

On the simulator they run at small sizes on host tensors, and are only checked. Each function
imports PyTorch itself, so that the other cases run without it.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from context import Bench, MismatchError

# On the worst row's relative error.
TOLERANCE = 1e-2
TERA, GIGA = 1e12, 1e9


def random(bench: Bench, *shape: int, scale: float = 1) -> Any:
    import torch

    device = "cpu" if bench.is_simulated else "cuda"
    return (torch.randn(shape, device=device) * scale).bfloat16()


def poisoned(like: Any) -> Any:
    return like.new_full(like.shape, float("nan"))


def expect(label: str, actual: Any, expected: Any, tolerance: float = TOLERANCE) -> None:
    expected = expected.float()
    errors = ((actual.float() - expected).norm(dim=-1) / expected.norm(dim=-1)).flatten()
    wrong = (~(errors < tolerance)).nonzero().flatten()
    if len(wrong):
        raise MismatchError(
            f"{label}: {len(wrong)} of {len(errors)} rows are wrong, from row {int(wrong[0])} to "
            f"{int(wrong[-1])}; the largest relative error is {float(errors.max()):.3g}"
        )


def compile_peer(bench: Bench, function: Callable[..., Any]) -> Any:
    import torch

    backend = "aot_eager" if bench.is_simulated else "inductor"
    return torch.compile(function, backend=backend, fullgraph=True, dynamic=False)


def is_nvidia(bench: Bench) -> bool:
    return bench.device.startswith("cuda")


def sdpa(q: Any, k: Any, v: Any, causal: bool) -> Any:
    """On tensors laid out as [B, S, H, D]."""
    from torch.nn.functional import scaled_dot_product_attention

    heads_first = [x.transpose(1, 2) for x in (q, k, v)]
    out = scaled_dot_product_attention(*heads_first, is_causal=causal, enable_gqa=True)
    return out.transpose(1, 2)


def microseconds_in_graph(call: Callable[..., object], sets: Sequence[dict[str, Any]]) -> float:
    """The time of one call, with each set of arguments in turn."""
    import torch

    call(**sets[0])
    turns = [*sets] * max(1, 8 // len(sets))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for arguments in turns:
            call(**arguments)
    events = [torch.cuda.Event(enable_timing=True) for _ in range(5)]
    for event in events:
        graph.replay()
        event.record()
    events[-1].synchronize()
    return 1000 * float(min(a.elapsed_time(b) for a, b in itertools.pairwise(events))) / len(turns)
