"""Collectives among ranks that share no memory: what the engine is asked to move."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hkc
import numpy as np
import pytest

BUILD = Path(os.environ.get("HKC_BUILD", Path(__file__).resolve().parents[3] / "build")).resolve()
RANKS = 4
# The engine replaces each kernel, so none needs a body that communicates.
SOURCE = "".join(
    f"""kernel {name}(X: f32[{given} * T, N], out Y: f32[{wanted} * T, N]) {{
      implements("{name}", X, Y)
      grid t in T {{ Y[t, 0] = nan }}
    }}\n"""
    for name, given, wanted in [
        ("all_reduce", 1, 1),
        ("all_gather", 1, "ranks()"),
        ("reduce_scatter", "ranks()", 1),
        ("all_to_all", "ranks()", "ranks()"),
    ]
)
EXPECTED = {
    "all_reduce": lambda xs, rank: xs.sum(0),
    "all_gather": lambda xs, rank: np.concatenate(xs),
    "reduce_scatter": lambda xs, rank: np.split(xs.sum(0), RANKS)[rank],
    "all_to_all": lambda xs, rank: np.concatenate([np.split(x, RANKS)[rank] for x in xs]),
}


def on_ranks(work, has_all_to_all=True):
    """Runs `work(world)` on a thread for each. Gives the results, and the bytes each received."""
    meeting, posted, received = threading.Barrier(RANKS, timeout=400), [None] * RANKS, [0] * RANKS

    def run(rank):
        def all_to_all(parts):
            posted[rank] = parts
            meeting.wait()
            mine = [theirs[rank] for theirs in posted]
            meeting.wait()
            received[rank] += sum(len(part) for peer, part in enumerate(mine) if peer != rank)
            return mine

        options = {"all_to_all": all_to_all if has_all_to_all else None, "heap_bytes": 1 << 20}
        device = f"sim:gfx942:{rank}"
        with hkc.World(
            device, rank, RANKS, lambda own: all_to_all([own] * RANKS), **options
        ) as world:
            received[rank] = 0
            return work(world)

    with ThreadPoolExecutor(RANKS) as pool:
        return list(pool.map(run, range(RANKS))), received


@pytest.fixture
def kernels(monkeypatch):
    monkeypatch.setenv("HKC_SHARE_MEMORY", "0")
    Path("k.tile").write_text(SOURCE)
    return hkc.load("k.tile")


@pytest.mark.parametrize("engine", ["exchange", "RCCL"])
@pytest.mark.parametrize("name", EXPECTED)
def test_what_is_moved(name, engine, kernels, monkeypatch):
    if engine == "RCCL":
        monkeypatch.setenv("HKC_NCCL_LIBRARY", str(BUILD / "unit/libHkcMockNccl.so"))
    xs = np.random.default_rng(0).integers(-99, 99, (RANKS, 28, 1001)).astype(np.float32)

    def work(world):
        assert world.engine == engine
        for _ in range(2):
            result = world(kernels[name], xs[world.rank])
            np.testing.assert_array_equal(result, EXPECTED[name](xs, world.rank))

    tensors = {"all_reduce": 1.5, "all_gather": 3}.get(name, 0.75) * (engine == "exchange")
    assert max(on_ranks(work)[1]) / 2 == pytest.approx(tensors * xs[0].nbytes, abs=7000)


def test_one_rank_with_strides_keeps_all_from_rccl(kernels, monkeypatch):
    monkeypatch.setenv("HKC_NCCL_LIBRARY", str(BUILD / "unit/libHkcMockNccl.so"))
    xs = np.arange(RANKS * 35, dtype=np.float32).reshape(RANKS, 5, 7)

    def work(world):
        x, y = (
            world.empty((7, 5), "f32").T if world.rank == 2 else world.empty((5, 7), "f32")
            for _ in "xy"
        )
        x[...] = xs[world.rank]
        world(kernels.all_reduce, x, y)
        world.synchronize()
        return y.copy()

    np.testing.assert_array_equal(on_ranks(work)[0], [xs.sum(0)] * RANKS)


def test_refusals(kernels):
    def work(world, rows, message):
        with pytest.raises(hkc.Error, match=message):
            world(kernels.all_reduce, np.zeros((rows, 3), np.float32))

    on_ranks(lambda world: work(world, 2, "a world that has an all-to-all"), has_all_to_all=False)
    on_ranks(lambda world: work(world, 2 + world.rank // 3, "the ranks disagree"))
