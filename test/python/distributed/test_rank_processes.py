"""One rank in each process, under Open MPI and torch.distributed, and how they fail."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import hkc
import numpy as np
import pytest
import ranks
from checks import typed

LONG = os.environ.get("HKC_LONG_TESTS") == "1"
needs_mpi = pytest.mark.skipif(not shutil.which("mpirun"), reason="Open MPI is not installed")
# These keep Open MPI to this machine's shared memory, and spare it the search for anything else.
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
MPIRUN += ["--mca", "pml", "ob1", "--mca", "btl", "self,vader"]
ON_TWO_HOSTS = ["sh", "-c", 'HKC_HOST=host$((OMPI_COMM_WORLD_RANK % 2)) exec "$@"', "sh"]
SMALL = ["--device=sim:gfx942", "-DT=4", "-DN=64"]


def run_example(command, example, path, count, wrapper=(), status=0):
    data = example.make(np.random.default_rng(count), count, 35, 24, 40)
    for rank, inputs in enumerate(data.inputs):
        for name, array in inputs.items():
            np.save(f"{name}{rank}.npy", array.astype(np.float32))
    files = [f"{name}={name}{{rank}}.npy" for name in (*data.inputs[0], data.output)]
    launcher = [*MPIRUN, "-np", count, *wrapper]
    done = command("run", *path, "--device=sim:gfx942", *files, launcher=launcher, status=status)
    if status == 0:
        data.check([typed("bf16", np.load(f"{data.output}{rank}.npy")) for rank in range(count)])
    return done


@needs_mpi
@pytest.mark.parametrize(
    ("example", "count"),
    [
        (example, count)
        for example, usual in zip(
            ranks.EXAMPLES, itertools.chain([8, 4], itertools.cycle([3, 2, 3, 2]))
        )
        for count in ((2, 3, 4, 8) if LONG else (usual,))
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_example_under_mpirun(example, count, command, bundle_of):
    run_example(command, example, [bundle_of(example.name)], count)


@needs_mpi
def test_source_is_checked_under_mpirun(command, examples):
    done = command(
        "run", examples / "all_reduce.tile", *SMALL, "--check", launcher=[*MPIRUN, "-np", 2]
    )
    assert done.stdout.count("check passed") == 1


@needs_mpi
@pytest.mark.parametrize("example", ranks.EXAMPLES[:5], ids=lambda example: example.name)
def test_collectives_between_hosts_go_through_mpi(example, command, bundle_of):
    run_example(command, example, [bundle_of(example.name)], 4, ON_TWO_HOSTS)


@needs_mpi
def test_other_hosts_memory_is_refused(command, bundle_of):
    example = next(example for example in ranks.EXAMPLES if example.kernel == "pull")
    done = run_example(command, example, [bundle_of(example.name)], 2, ON_TWO_HOSTS, status=1)
    assert done.stderr.count("pull: it accesses another rank's memory, but the ranks are on") == 2


@needs_mpi
def test_ranks_that_disagree_all_say_so(command, bundle_of):
    for rank in range(3):
        np.save(f"x{rank}.npy", np.zeros((4, 128 if rank == 2 else 64), np.float32))
    words = [bundle_of("all_reduce"), "--device=sim:gfx942", "X=x{rank}.npy", "Y=y{rank}.npy"]
    done = command("run", *words, launcher=[*MPIRUN, "-np", 3], status=1)
    assert done.stderr.count("and rank 2 gives 'X' the shape [4, 128]") == 3
    Path("x2.npy").unlink()
    done = command("run", *words, launcher=[*MPIRUN, "-np", 3], status=1)
    assert done.stderr.count("since rank 2 has failed") == 2
    assert not list(Path().glob("y*.npy"))


@needs_mpi
def test_a_rank_that_dies_ends_the_others(command):
    """Rank 1 is killed once the ranks have met, in a kernel that would wait for ever."""
    Path("stuck.tile").write_text("kernel stuck(F: symmetric flag[1]) { wait(F[0]) }")
    shared = set(Path("/dev/shm").glob("*"))
    script = '[ $OMPI_COMM_WORLD_RANK = 1 ] && echo $$ > pid; exec "$@"'
    hkc_path = command("--version").args[0]
    line = [*MPIRUN, "-np", "3", "sh", "-c", script, "sh", hkc_path, "run", "stuck.tile"]
    with subprocess.Popen([*line, "--device=sim:gfx942"], stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None:
            pid = Path("pid").read_text().strip() if Path("pid").exists() else ""
            # Its own heap and two others, each with a shadow and a history.
            if pid and Path(f"/proc/{pid}/maps").read_text().count("memfd:hkc-sim") >= 9:
                os.kill(int(pid), signal.SIGKILL)
                break
            time.sleep(0.05)
        errors = job.communicate(timeout=120)[1]
    assert job.returncode != 0
    assert all(f"rank {rank}: ended by mpirun" in errors for rank in (0, 2)), errors
    assert set(Path("/dev/shm").glob("*")) <= shared


def test_kernels_notice_absent_and_disagreeing_ranks(bundle_of):
    kernel = hkc.load(bundle_of("all_reduce"))[None]
    for widths, message in [([64], r"waited 0.2 s for rank 1 to begin"), ([64, 128], "disagree")]:
        timeout = 0.2 if len(widths) == 1 else 0
        worlds = hkc.World.local(ranks.devices_of("sim:gfx942", 2), timeout=timeout)
        for world, width in zip(worlds, widths, strict=False):
            world(kernel, *(world.empty((4, width), "bf16") for _ in "xy"))
        for world in worlds[: len(widths)]:
            with pytest.raises(hkc.RankError, match=message):
                world.synchronize()


SENDS = """
kernel send(out Y: symmetric i32[N]) { grid n in tiles(N) { Y.on(1 - rank())[n] = 5 } }
program twice(out Y: symmetric i32[2, N]) { send(Y[0]); send(Y[1]) }
"""


@pytest.mark.parametrize("way", ["separate", "persistent"])
def test_a_rank_that_gave_up_writes_nothing_and_tells_the_late_one(way):
    Path("k.tile").write_text(SENDS)
    twice = hkc.load("k.tile", schedule=f"launch = {way}; waves = 4").twice
    worlds = hkc.World.local(ranks.devices_of("sim:gfx950", 2), timeout=0.1)
    ys = [world.empty((2, 9000), "i32") for world in worlds]
    for world, y in zip(worlds, ys, strict=True):
        world(twice, y)
        with pytest.raises(hkc.RankError, match=r"rank 0 waited 0\.1 s for rank 1 to begin"):
            world.synchronize()
    assert not np.any(ys)


def test_the_heap_has_limits(bundle_of):
    world, _ = hkc.World.local(ranks.devices_of("sim:gfx942", 2), heap_bytes=1 << 16)
    x, y = (world.empty((24, 512), "bf16") for _ in "xy")
    with pytest.raises(hkc.ArgumentError, match="its temps need a symmetric heap of"):
        world(hkc.load(bundle_of("all_reduce"))[None], x, y)
    with pytest.raises(hkc.ArgumentError, match="no room for 65536 more"):
        world.empty((1 << 16,), "u8")
    world.free(x)
    world.free(y)
    assert world.empty((1 << 16,), "u8").size == 1 << 16


TORCH_RANK = """
import os, sys, numpy as np, torch.distributed as dist, hkc, ranks
rank, count = map(int, sys.argv[1:3])
os.environ["HKC_HOST"] = f"host{rank // 2}"
dist.init_process_group("gloo", store=dist.FileStore("store", count), rank=rank, world_size=count)

def check(world, example, path):
    data = example.make(np.random.default_rng(0), world.ranks, 35, 24, 40)
    result = world(hkc.load(path)[None], **data.inputs[world.rank])
    ranks.Data([], data.output, [data.expected[world.rank]]).check([result])

with hkc.World.from_torch("sim:gfx942") as world:
    assert world.engine == ("shared memory" if count == 2 else "exchange")
    for example, path in zip(ranks.EXAMPLES, sys.argv[3:-1]):
        check(world, example, path)
    host = world.on_host()
    assert (host.rank, host.ranks, host.engine) == (rank % 2, 2, "shared memory")
    check(host, next(own for own in ranks.EXAMPLES if own.kernel == "pull"), sys.argv[-1])
    check(world, ranks.EXAMPLES[0], sys.argv[3])
dist.destroy_process_group()
"""


@pytest.mark.parametrize("count", [2, 4], ids=["one host", "two hosts"])
def test_under_torch_distributed(count, bundle_of):
    pytest.importorskip("torch")
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    names = [example.name for example in ranks.EXAMPLES[:5]] + ["all_gather_gemm/pull"]
    words = [str(count), *map(bundle_of, names)]
    jobs = [
        subprocess.Popen([sys.executable, "-c", TORCH_RANK, str(rank), *words], env=environment)
        for rank in range(count)
    ]
    assert [job.wait(500) for job in jobs] == [0] * count
