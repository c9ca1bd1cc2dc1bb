#!/usr/bin/env python3
"""Unchanged models through hkc, beside Inductor. docs/benchmarks.md has the method."""

import argparse
import functools
import json
import os
import random
import re
import runpy
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

# An installed hkc comes before the checkout's.
sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))

from context import Bench, MismatchError
from race import take_turns
from threads import prepare_to_fork
from workers import Task, run_tasks

PEERS = {"default": None, "max-autotune": "max-autotune-no-cudagraphs"}
# Gives a function, its arguments, and the tensors whose gradients are wanted.
Maker = Callable[[], tuple[Any, Sequence[Any], Sequence[Any]]]


def from_file(path: Path, dtype: Any) -> tuple[Any, Sequence[Any], Sequence[Any]]:
    names = runpy.run_path(str(path))
    model = names["Model"](*names["get_init_inputs"]()).to(dtype).requires_grad_(False)
    return model, [x.to(dtype) if x.is_floating_point() else x for x in names["get_inputs"]()], []


def llama_block(has_backward: bool) -> tuple[Any, Sequence[Any], Sequence[Any]]:
    """One layer of Llama 3 8B, on two sequences of 2048 tokens."""
    import torch
    from torch.nn import functional

    width, head, inner = 4096, 128, 14336
    shapes = [(width, width), (1024, width), (1024, width), (width, width)]
    shapes += [(inner, width), (inner, width), (width, inner)]
    tensors = [torch.randn(2, 2048, width), torch.ones(width), torch.ones(width)]
    tensors += [torch.randn(shape) / shape[1] ** 0.5 for shape in shapes]
    tensors = [x.bfloat16().requires_grad_(has_backward) for x in tensors]
    angles = torch.arange(2048)[:, None] * 5e5 ** (-torch.arange(0, head, 2) / head).repeat(2)
    cos, sin = angles.cos().bfloat16(), angles.sin().bfloat16()

    def norm(x: Any, weight: Any) -> Any:
        wide = x.float()
        return weight * (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-5)).to(x.dtype)

    def rotate(x: Any) -> Any:
        return x * cos + torch.cat([-x[..., head // 2 :], x[..., : head // 2]], -1) * sin

    def block(x: Any, first: Any, second: Any, *weights: Any) -> Any:
        y = norm(x, first)
        q, k, v = (
            functional.linear(y, w).unflatten(2, (-1, head)).transpose(1, 2) for w in weights[:3]
        )
        y = functional.scaled_dot_product_attention(
            rotate(q), rotate(k), v, is_causal=True, enable_gqa=True
        )
        x = x + functional.linear(y.transpose(1, 2).flatten(2), weights[3])
        y = norm(x, second)
        gate, up = (functional.linear(y, w) for w in weights[4:6])
        return x + functional.linear(functional.silu(gate) * up, weights[6])

    return block, tensors, tensors if has_backward else []


def kernel_times(launch: Callable[[], object]) -> list[tuple[str, float]]:
    import torch

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        launch()
        torch.cuda.synchronize()
    return [(own.name, own.device_time) for own in profile.events() if own.device_time]


def trial(make: Maker, peers: Sequence[str], bench: Bench) -> str:
    import torch

    torch.manual_seed(0)
    with torch.device("cuda"):
        model, arguments, wanted = make()

    def step(function: Any) -> Sequence[Any]:
        result = function(*arguments)
        return torch.autograd.grad(result, wanted, result.detach()) if wanted else [result]

    def sample(function: Any) -> list[Any]:
        return [x.flatten()[:: x.numel() // 100_000 | 1].float() for x in step(function)]

    sides = {"hkc": torch.compile(model, backend="hkc", options={"fallback": False})}
    sides |= {name: torch.compile(model, mode=PEERS[name]) for name in peers}
    row: dict[str, Any] = {"seconds": {}, "bytes": {}, "card": torch.cuda.get_device_name()}
    expected, again = sample(model), sample(model)
    # With dropout, no two calls agree.
    is_random = not torch.allclose(
        expected[0], again[0], 0.05, 0.05 * expected[0].abs().mean().item()
    )
    for name, function in sides.items():
        bench.progress(f"compiling for {name}")
        start = time.monotonic()
        results = sample(function)
        row["seconds"][name] = time.monotonic() - start
        error = max(
            ((x - y).norm() / y.norm().clamp_min(1e-6)).item() for x, y in zip(results, expected)
        )
        if name == "hkc" and not is_random and not error < 0.03:
            raise MismatchError(f"wrong by {error:.2g}")
        torch.cuda.reset_peak_memory_stats()
        step(function)
        row["bytes"][name] = torch.cuda.max_memory_allocated()
        torch.cuda.empty_cache()
    kernel_times(torch.cuda.synchronize)  # The profiler's first start takes seconds.
    bench.wait_for_turn()
    ours = functools.partial(step, sides["hkc"])
    races = [take_turns(ours, functools.partial(step, sides[name]), 0, 3, 1) for name in peers]
    row |= {"ms": races[0].milliseconds, "ratio": min(race.ratio for race in races)}
    row["kernels"] = kernel_times(ours)
    return json.dumps(row)


def run_cold(make: Maker, peers: Sequence[str], bench: Bench) -> str:
    with tempfile.TemporaryDirectory() as folder:
        for name in (
            "HKC_CACHE_DIR",
            "TORCHINDUCTOR_CACHE_DIR",
            "TRITON_CACHE_DIR",
            "CUDA_CACHE_PATH",
        ):
            os.environ[name] = f"{folder}/{name}"
        return trial(make, peers, bench)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regex", nargs="?", default="", help="run the cases whose names match")
    parser.add_argument("--problems", type=Path, help="a folder of files in KernelBench's form")
    parser.add_argument("--count", type=int, default=30, help="of those, drawn with seed 0")
    parser.add_argument("--type", default="float32", help="of those")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=300)
    parser.add_argument("--json", type=Path, help="gets a line for each case, with kernels' times")
    options = parser.parse_args()
    prepare_to_fork()
    import torch._inductor.compile_fx

    makers: dict[str, Maker] = {
        "llama/forward": functools.partial(llama_block, False),
        "llama/backward": functools.partial(llama_block, True),
    }
    if options.problems:
        paths = sorted(options.problems.glob("*.py"), key=lambda path: int(path.name.split("_")[0]))
        for path in random.Random(0).sample(paths, options.count):
            makers[path.stem] = functools.partial(from_file, path, getattr(torch, options.type))
    tasks = [
        Task(name, functools.partial(run_cold, make, options.peers), options.timeout)
        for name, make in makers.items()
        if re.search(options.regex, name)
    ]
    print(
        f"{'case':44} {'hkc ms':>8} {'ratio':>6}  over {options.peers[0]}'s: compile time, memory"
    )
    ratios, failures = [], 0
    for outcome in run_tasks(tasks, Bench("auto"), options.jobs, reuse=False):
        failures += not outcome.passed
        if not outcome.passed:
            print(f"{outcome.name[:44]:44} FAILED: {outcome.text[-400:]}", flush=True)
            continue
        row = json.loads(outcome.text)
        costs = (row[key]["hkc"] / row[key][options.peers[0]] for key in ("seconds", "bytes"))
        figures = f"{row['ms']:8.3f} {row['ratio']:6.3f} " + " ".join(f"{x:6.2f}" for x in costs)
        print(f"{outcome.name[:44]:44} {figures}", flush=True)
        ratios += [] if outcome.name.startswith("llama/") else [row["ratio"]]
        if options.json:
            with options.json.open("a") as file:
                print(json.dumps({"name": outcome.name, **row}), file=file)
    if ratios:
        mean = statistics.geometric_mean(ratios)
        print(f"{len(ratios)} problems: geometric mean {mean:.2f}, worst {min(ratios):.2f}")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
