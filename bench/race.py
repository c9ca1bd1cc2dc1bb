"""Times launches against their peers. A card's clock drifts, so they take turns in short blocks."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from context import Bench

Launch = Callable[[], object]
MOST_REPEATS = 100


@dataclass
class Result:
    milliseconds: float
    # The peer's time over ours: above 1, we are faster.
    ratio: float


def _record(launch: Launch, count: int) -> Callable[[], float]:
    """Queues a block of launches. The result waits for it, and gives the milliseconds of one."""
    import torch

    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(count):
        launch()
    end.record()

    def read() -> float:
        end.synchronize()
        return float(start.elapsed_time(end)) / count

    return read


def in_graph(launches: Sequence[Launch], block_ms: float = 2) -> tuple[Launch, int]:
    """A graph that repeats the launches for about a block, and how many it holds."""
    import torch

    def capture(sequence: Sequence[Launch]) -> Launch:
        graph = torch.cuda.CUDAGraph()
        own = torch.cuda.current_stream()
        with torch.cuda.graph(graph, stream=None if own == torch.cuda.default_stream() else own):
            for launch in sequence:
                launch()
        graph.replay()
        replay: Launch = graph.replay
        return replay

    once = capture(launches)
    repeated = [*launches] * max(1, min(round(block_ms / _record(once, 1)()), MOST_REPEATS))
    return capture(repeated), len(repeated)


def take_turns(ours: Launch, peer: Launch, block_ms: float, rounds: int, warm_up: int) -> Result:
    count = max(1, round(block_ms / max(_record(ours, 3)(), 1e-3)))
    order = (ours, peer, peer, ours)
    queued = [[_record(launch, count) for launch in order] for _ in range(warm_up + rounds)]
    times = [[read() for read in row] for row in queued[warm_up:]]
    return Result(
        statistics.median((a + d) / 2 for a, _, _, d in times),
        statistics.median((b + c) / (a + d) for a, b, c, d in times),
    )


def race(
    bench: Bench,
    ours: Launch,
    peers: dict[str, Launch],
    work: float,
    unit: str,
    rounds: int = 30,
    warm_up: int = 10,
) -> str:
    """`work` over our time in seconds is our speed in `unit`."""
    for name, launch in {"hkc": ours, **peers}.items():
        bench.progress(f"the first launch of {name}")
        launch()
    if bench.is_simulated:
        return "right; not timed on the simulator"
    import torch

    torch.cuda.synchronize()
    bench.wait_for_turn()
    cells, own = [], []
    for name, peer in peers.items():
        short = take_turns(ours, peer, block_ms=2, rounds=rounds, warm_up=warm_up)
        own.append(short.milliseconds)
        cells.append(f"{short.ratio:.3f} of {name}")
        if bench.sustained:
            long = take_turns(ours, peer, block_ms=250, rounds=2, warm_up=0)
            cells[-1] += f" ({long.ratio:.3f} sustained)"
    milliseconds = statistics.median(own)
    return f"{', '.join(cells)}; {work / milliseconds * 1e3:.0f} {unit}, {milliseconds:.3f} ms"
