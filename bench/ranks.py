"""The examples for several GPUs against NumPy, with the ranks sharing one card, or simulated."""

import contextlib
import multiprocessing
import os
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import hkc
import numpy as np
from checks import BF16_ROUNDING, Array, integers, normal, poisoned, typed
from context import Bench, MismatchError

# No kernel waits longer than this.
TIMEOUT_SECONDS = 5
GROUP, HEAD = 8, 64
# Of each collective's input and output, for one rank.
COLLECTIVE_SHAPES = {
    "all_reduce": ((37, 1000), (37, 1000)),
    "all_gather": ((37, 1000), (37, 1000)),
    "reduce_scatter": ((1, 37, 1000), (37, 1000)),
    "all_to_all": ((1, 37, 1000), (1, 37, 1000)),
}


@dataclass
class Data:
    """Each rank's inputs by name, and the one output that NumPy expects of each."""

    inputs: list[dict[str, Array]]
    output: str
    expected: list[Array]
    tolerance: float = 0

    def check(self, results: Sequence[Array]) -> None:
        for rank, (result, expected) in enumerate(zip(results, self.expected, strict=True)):
            wanted = expected if self.tolerance else typed("bf16", expected).astype(np.float32)
            wrong = np.count_nonzero(~(abs(result.astype(np.float32) - wanted) <= self.tolerance))
            if wrong:
                raise MismatchError(f"rank {rank}: {wrong} of {result.size} elements are wrong")
            if expected is self.expected[0] and result.tobytes() != results[0].tobytes():
                raise MismatchError(f"ranks 0 and {rank} should have the same bits")


# It takes a generator, the number of ranks, and rows, columns and depth.
Maker = Callable[[np.random.Generator, int, int, int, int], Data]


def wide(arrays: Sequence[Array]) -> Array:
    return np.stack(arrays).astype(np.float32)


def all_reduce(rng: np.random.Generator, ranks: int, rows: int, columns: int, _: int) -> Data:
    xs = [normal(rng, "bf16", rows, columns) for _ in range(ranks)]
    total = np.add.accumulate(wide(xs))[-1]
    return Data([{"X": x} for x in xs], "Y", [total] * ranks)


def all_gather(rng: np.random.Generator, ranks: int, rows: int, columns: int, _: int) -> Data:
    xs = [normal(rng, "bf16", rows, columns) for _ in range(ranks)]
    return Data([{"X": x} for x in xs], "Y", [wide(xs).reshape(ranks * rows, columns)] * ranks)


def reduce_scatter(rng: np.random.Generator, ranks: int, rows: int, columns: int, _: int) -> Data:
    xs = [normal(rng, "bf16", ranks, rows, columns) for _ in range(ranks)]
    return Data([{"X": x} for x in xs], "Y", list(np.add.accumulate(wide(xs))[-1]))


def all_to_all(rng: np.random.Generator, ranks: int, rows: int, columns: int, _: int) -> Data:
    xs = [normal(rng, "bf16", ranks, rows, columns) for _ in range(ranks)]
    return Data([{"X": x} for x in xs], "Y", list(wide(xs).swapaxes(0, 1)))


def all_scatter(rng: np.random.Generator, ranks: int, rows: int, columns: int, depth: int) -> Data:
    a = integers(rng, "bf16", (rows, depth))
    bs = [integers(rng, "bf16", (columns, depth)) for _ in range(ranks)]
    c = a.astype(np.float32) @ np.concatenate(list(wide(bs))).T
    return Data([{"A": a, "B": b} for b in bs], "C", [c] * ranks)


def gather_gemm(rng: np.random.Generator, ranks: int, rows: int, columns: int, depth: int) -> Data:
    shards = [integers(rng, "bf16", (rows, depth)) for _ in range(ranks)]
    bs = [integers(rng, "bf16", (columns, ranks * depth)) for _ in range(ranks)]
    whole = np.concatenate(list(wide(shards)), axis=1)
    inputs = [{"A": a, "B": b} for a, b in zip(shards, bs, strict=True)]
    return Data(inputs, "C", [whole @ b.T for b in wide(bs)])


def parallel_mlp(rng: np.random.Generator, ranks: int, rows: int, columns: int, depth: int) -> Data:
    x = integers(rng, "bf16", (rows, columns))
    ups = [integers(rng, "bf16", (depth, columns)) for _ in range(ranks)]
    downs = [integers(rng, "bf16", (columns, depth)) for _ in range(ranks)]
    hidden = [typed("bf16", np.maximum(x.astype(np.float32) @ up.T, 0)) for up in wide(ups)]
    shares = [typed("bf16", h @ down.T) for h, down in zip(wide(hidden), wide(downs))]
    inputs = [{"X": x, "Up": up, "Down": down} for up, down in zip(ups, downs)]
    return Data(inputs, "Y", [np.add.accumulate(wide(shares))[-1]] * ranks)


def gemm_reduce_scatter(
    rng: np.random.Generator, ranks: int, rows: int, columns: int, depth: int
) -> Data:
    inputs = [
        {
            "A": integers(rng, "bf16", (ranks * rows, depth)),
            "B": integers(rng, "bf16", (columns, depth)),
        }
        for _ in range(ranks)
    ]
    terms = [
        typed("bf16", own["A"].astype(np.float32) @ own["B"].astype(np.float32).T) for own in inputs
    ]
    return Data(inputs, "C", np.split(np.add.accumulate(wide(terms))[-1], ranks))


def all_reduce_rmsnorm(
    rng: np.random.Generator, ranks: int, rows: int, columns: int, _: int
) -> Data:
    data, w = all_reduce(rng, ranks, rows, columns, 0), normal(rng, "bf16", columns)
    total = data.expected[0]
    y = total / np.sqrt((total * total).mean(1, keepdims=True) + 1e-6) * w.astype(np.float32)
    inputs = [own | {"W": w} for own in data.inputs]
    return Data(inputs, "Y", [y] * ranks, tolerance=2 * BF16_ROUNDING * abs(y).max())


def experts(rng: np.random.Generator, ranks: int, rows: int, columns: int, _: int) -> Data:
    each, choices = 3, 2
    ws = [integers(rng, "bf16", (each, columns, columns)) for _ in range(ranks)]
    inputs, expected = [], []
    for w in ws:
        x = integers(rng, "bf16", (rows, columns))
        route = rng.integers(-1, ranks * each, (rows, choices)).astype(np.int32)
        weight = rng.integers(1, 4, (rows, choices)).astype(np.float32)
        products = wide(ws).reshape(-1, columns, columns) @ x.astype(np.float32).T
        results = typed("bf16", products[route, :, np.arange(rows)[:, None]]).astype(np.float32)
        inputs.append({"X": x, "Route": route, "Weight": weight, "W": w})
        expected.append((results * (weight * (route >= 0))[..., None]).sum(1))
    return Data(inputs, "Y", expected)


def decode(rng: np.random.Generator, ranks: int, _rows: int, _: int, keys: int) -> Data:
    batch, heads = 2, 3
    q = normal(rng, "bf16", batch, heads, GROUP, HEAD)
    ks, vs = ([normal(rng, "bf16", batch, keys, heads, HEAD) for _ in range(ranks)] for _ in "kv")
    lengths = rng.integers(1, keys + 1, (ranks, batch)).astype(np.int32)
    lengths[1:2, 0] = 0
    scores = np.einsum("bhgd,rbjhd->bhgrj", q.astype(np.float32), wide(ks)) / np.sqrt(HEAD)
    live = np.arange(keys) < lengths.T[:, None, None, :, None]
    weights = np.where(live, np.exp(scores), 0)
    o = np.einsum("bhgrj,rbjhd->bhgd", weights / weights.sum((3, 4), keepdims=True), wide(vs))
    inputs = [
        {"Q": q, "K": k, "V": v, "Length": n} for k, v, n in zip(ks, vs, lengths, strict=True)
    ]
    return Data(inputs, "O", [o] * ranks, tolerance=4 * BF16_ROUNDING * max(abs(o).max(), 1))


@dataclass(frozen=True)
class Example:
    file: str
    kernel: str
    make: Maker
    defines: Mapping[str, int] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.file if self.file == self.kernel else f"{self.file}/{self.kernel}"


EXAMPLES = [
    *(
        Example(f.__name__, f.__name__, f)
        for f in (all_reduce, all_gather, reduce_scatter, all_to_all, parallel_mlp)
    ),
    *(
        Example("gemm_all_scatter", kernel, all_scatter)
        for kernel in ("bulk", "producer_consumer", "sequential", "specialised")
    ),
    *(Example("all_gather_gemm", kernel, gather_gemm) for kernel in ("bulk", "pull")),
    Example("all_gather_gemm", "push", gather_gemm, {"FEW": 0}),
    *(
        Example(f.__name__, f.__name__, f)
        for f in (gemm_reduce_scatter, all_reduce_rmsnorm, experts)
    ),
    *(
        Example("flash_decode", kernel, decode, {"G": GROUP, "D": HEAD, "PARTS": 4})
        for kernel in ("bulk", "gathered", "flagged", "fused")
    ),
]


def devices_of(device: str, ranks: int) -> list[str]:
    """Each simulated rank has a GPU of its own, and real ones share the card."""
    return [f"{device}:{rank}" if device.startswith("sim:") else device for rank in range(ranks)]


def run_on_threads(worlds: Sequence[hkc.World], kernel: hkc.Kernel, data: Data) -> None:
    results = [poisoned("bf16", expected.shape) for expected in data.expected]

    def run(world: hkc.World) -> None:
        world(kernel, **data.inputs[world.rank], **{data.output: results[world.rank]})

    with ThreadPoolExecutor(len(worlds)) as pool:
        list(pool.map(run, worlds))
    data.check(results)


def check_example(bench: Bench, kernel: hkc.Kernel, *, make: Maker) -> str:
    rng = np.random.default_rng(0)
    shapes = [(40, 72, 48), (5, 3, 7)] + [(1000, 1032, 520)] * (not bench.is_simulated)
    counts = (2, 3) if bench.is_simulated else (2, 3, 4, 8)
    for ranks in counts:
        devices = devices_of(bench.device, ranks)
        timeout = 0 if bench.is_simulated else TIMEOUT_SECONDS
        worlds = hkc.World.local(devices, heap_bytes=64 << 20, timeout=timeout)
        for shape in shapes:
            bench.progress(f"{ranks} ranks, {shape}")
            run_on_threads(worlds, kernel, make(rng, ranks, *shape))
        for world in worlds:
            world.close()
    return f"right on {', '.join(map(str, counts))} ranks, at {len(shapes)} shapes"


def rounds_and_graphs(bench: Bench, kernel: hkc.Kernel, *, ranks: int) -> str:
    """1,000 all-reduces of new values in the same buffers, and as many replays of a graph."""
    if bench.is_simulated:
        return "needs a card"
    import torch

    rounds, shape = 1000, (256, 2880)
    worlds = hkc.World.local([bench.device] * ranks, heap_bytes=16 << 20, timeout=TIMEOUT_SECONDS)
    streams = [torch.cuda.ExternalStream(world.stream) for world in worlds]
    xs, ys = (torch.zeros(ranks, *shape, dtype=torch.bfloat16, device="cuda") for _ in "xy")
    bench.wait_for_turn()

    def check_rounds(launch: Callable[[int], object]) -> None:
        for number in range(rounds):
            xs.random_(-8, 9)
            torch.cuda.synchronize()
            for rank in range(ranks):
                launch(rank)
            for world in worlds:
                world.synchronize()
            if not (ys == xs.float().sum(0)).all():
                raise MismatchError(f"round {number} is wrong")

    check_rounds(lambda rank: worlds[rank](kernel, xs[rank], ys[rank]))
    graphs = [torch.cuda.CUDAGraph() for _ in worlds]
    for rank, graph in enumerate(graphs):
        with torch.cuda.graph(graph, stream=streams[rank]):
            worlds[rank](kernel, xs[rank], ys[rank])

    def replay(rank: int) -> None:
        with torch.cuda.stream(streams[rank]):
            graphs[rank].replay()

    bench.progress("graphs")
    check_rounds(replay)
    return f"{rounds} launches and {rounds} replays are exact on {ranks} ranks"


def _run_process(device: str, kernel: hkc.Kernel, rank: int, pipe: Connection) -> None:
    def exchange(own: bytes) -> list[bytes]:
        pipe.send_bytes(own)
        if not pipe.poll(3 * TIMEOUT_SECONDS):
            raise TimeoutError("the other rank is late")
        return [own, pipe.recv_bytes()][:: 1 - 2 * rank]

    rng = np.random.default_rng(0)
    with hkc.World(
        device, rank, 2, exchange, heap_bytes=16 << 20, timeout=TIMEOUT_SECONDS
    ) as world:
        for _ in range(5):
            data = all_reduce(rng, 2, 40, 520, 0)
            data.check([world(kernel, **data.inputs[rank])] * 2)


def two_processes(bench: Bench, kernel: hkc.Kernel) -> str:
    """The heaps are shared by IPC. This process must not have opened the card, since it forks."""
    bench.wait_for_turn()
    context = multiprocessing.get_context("fork")
    children: list[Any] = [
        context.Process(target=_run_process, args=(bench.device, kernel, rank, pipe))
        for rank, pipe in enumerate(context.Pipe())
    ]
    for child in children:
        child.start()
    deadline = time.monotonic() + 6 * TIMEOUT_SECONDS
    for child in children:
        child.join(max(deadline - time.monotonic(), 0))
        child.kill()
    if any(child.exitcode != 0 for child in children):
        raise MismatchError(f"the ranks ended with {[child.exitcode for child in children]}")
    return "exact in 5 rounds"


def absent_rank(bench: Bench, kernel: hkc.Kernel) -> str:
    """A rank that never launches must end the other's kernel, with the reason."""
    first, _ = hkc.World.local(devices_of(bench.device, 2), heap_bytes=1 << 20, timeout=0.5)
    x, y = (first.empty((16, 64), "bf16") for _ in "xy")
    bench.wait_for_turn()
    try:
        first(kernel, x, y)
        first.synchronize()
    except hkc.RankError as error:
        return str(error)
    raise MismatchError("the launch succeeded")


def nccl_alone(bench: Bench, *collectives: hkc.Kernel) -> str:
    """NCCL takes no two ranks on a card. With one, each collective must give its input back."""
    import torch

    if bench.is_simulated:
        return "needs a card"
    os.environ["HKC_SHARE_MEMORY"] = "0"
    with hkc.World(bench.device, 0, 1, lambda own: [own]) as world:
        if world.engine not in ("NCCL", "RCCL"):
            raise MismatchError(f"the engine is '{world.engine}'")
        for kernel, shapes in zip(collectives, COLLECTIVE_SHAPES.values(), strict=True):
            x, y = (world.empty(shape, "bf16") for shape in shapes)
            graph = torch.cuda.CUDAGraph()
            for is_captured in (False, True):
                with torch.cuda.graph(graph) if is_captured else contextlib.nullcontext():
                    x.normal_()
                    world(kernel, x, y)
                if is_captured:
                    graph.replay()
                if not torch.equal(x.flatten(), y.flatten()):
                    raise MismatchError(f"{kernel.name} does not give its input back")
            graph.reset()
        return f"{world.engine} is right in a stream and in a graph"
