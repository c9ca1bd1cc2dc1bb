"""The examples on simulated ranks in one process, against NumPy."""

import json
import os
import re
import struct
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import hkc
import numpy as np
import pytest
import ranks
from checks import typed

LONG = os.environ.get("HKC_LONG_TESTS") == "1"
each_example = pytest.mark.parametrize("example", ranks.EXAMPLES, ids=lambda example: example.name)


def make_worlds(count, target="gfx942", **options):
    return hkc.World.local(ranks.devices_of(f"sim:{target}", count), heap_bytes=8 << 20, **options)


def put(world, array):
    names = {"bfloat16": "bf16", "int32": "i32", "float32": "f32"}
    placed = world.empty(array.shape, names[array.dtype.name])
    placed[...] = array
    return placed


@each_example
@pytest.mark.parametrize("target", ["gfx942", *["gfx90a", "gfx950", "gfx1100", "gfx1201"] * LONG])
def test_is_exact(example, target, bundle_of, monkeypatch):
    kernel = hkc.load(bundle_of(example.name, target))[None]
    for count in (2, 3, 4, 8):
        worlds = make_worlds(count, target)
        for seed in range(count, count + (4 if LONG else 2 if count < 4 else 1)):
            monkeypatch.setenv("HKC_SIM_SEED", str(seed))
            monkeypatch.setenv("HKC_SIM_PLACEMENT", ["rotation", "random"][seed % 2])
            shape = (41, 264, 72) if seed == 2 or LONG else (35, 24, 40)
            data = example.make(np.random.default_rng(seed), count, *shape)
            ranks.run_on_threads(worlds, kernel, data)
        for world in worlds:
            world.close()


PROGRAMS = [
    example
    for example in ranks.EXAMPLES
    if re.search(
        rf"^program {example.kernel}\b",
        (Path(__file__).parents[3] / f"examples/distributed/{example.file}.tile").read_text(),
        re.MULTILINE,
    )
]


@pytest.mark.parametrize("example", PROGRAMS, ids=lambda example: example.name)
def test_is_exact_as_one_persistent_kernel(example, bundle_of, monkeypatch, capfd):
    kernel = hkc.load(bundle_of(example.name, "gfx950", "launch = persistent"))[None]
    monkeypatch.setenv("HKC_SIM_VISIBILITY", "all")
    monkeypatch.setenv("HKC_PRINT_TASKS", "1")
    for count in (2, 3, 4, 8)[: 2 + 2 * LONG]:
        worlds = make_worlds(count, "gfx950")
        for seed in range(4 if LONG else 2):
            monkeypatch.setenv("HKC_SIM_SEED", str(seed))
            monkeypatch.setenv("HKC_SIM_PLACEMENT", ["rotation", "random"][seed % 2])
            shape = (41, 264, 72) if seed or LONG else (35, 24, 40)
            data = example.make(np.random.default_rng(seed), count, *shape)
            ranks.run_on_threads(worlds, kernel, data)
            assert capfd.readouterr().err.count("stage 0: ") == count
        for world in worlds:
            world.close()


@each_example
def test_the_interpreter_agrees_at_odd_sizes(example, examples, command):
    data = example.make(np.random.default_rng(0), 3, 19, 11, 5)
    for rank, inputs in enumerate(data.inputs):
        for name, array in inputs.items():
            np.save(f"{name}{rank}.npy", array.astype(np.float32))
    files = [f"{name}={name}{{rank}}.npy" for name in (*data.inputs[0], data.output)]
    device = ["--device=sim:gfx950" if LONG else "--device=ref", "--check"]
    source = [examples / f"{example.file}.tile", "--kernel", example.kernel]
    command("run", *source, *device, "--ranks=3", *files)
    data.check([typed("bf16", np.load(f"{data.output}{rank}.npy")) for rank in range(3)])


@pytest.mark.parametrize("count", [2, 8][: 1 + LONG])
def test_a_thousand_rounds_share_buffers_and_flags(count, bundle_of):
    """Rounds are queued in batches, so that a rank can run ahead of the others."""
    kernel, worlds = hkc.load(bundle_of("all_reduce"))[None], make_worlds(count)
    rng, batch = np.random.default_rng(0), 4
    xs, ys = ([world.empty((batch, 3, 64), "bf16") for world in worlds] for _ in "xy")
    for _ in range(1000 // batch):
        values = rng.integers(-8, 9, (count, batch, 3, 64))
        for world, x, y, own in zip(worlds, xs, ys, values, strict=True):
            x[...] = own
            for number in range(batch):
                world(kernel, x[number], y[number])
        for world, y in zip(worlds, ys, strict=True):
            world.synchronize()
            assert (y == values.sum(0)).all()


def test_ranks_can_share_a_device(bundle_of):
    worlds = hkc.World.local(["sim:gfx942"] * 3, heap_bytes=8 << 20)
    data = ranks.all_reduce(np.random.default_rng(0), 3, 40, 72, 0)
    ranks.run_on_threads(worlds, hkc.load(bundle_of("all_reduce"))[None], data)


def test_ranks_that_share_an_amd_gpu_keep_to_their_streams(bundle_of, monkeypatch):
    world, _ = hkc.World.local(["sim:gfx942"] * 2, heap_bytes=1 << 20)
    monkeypatch.setattr(hkc.World, "stream", 0)
    with pytest.raises(hkc.ArgumentError, match="must launch in its world's own stream"):
        world(
            hkc.load(bundle_of("all_reduce"))[None], *(world.empty((4, 64), "bf16") for _ in "xy")
        )


COPY = "kernel copy(X: bf16[N], out Y: bf16[N]) { grid n in tiles(N) { Y[n] = X[n] } }"
# buffer_wbl2 and buffer_inv, with device or system scope; and two s_nop.
FENCE = re.compile(rb"\x00[\x80\xc0]([\xa0\xa4])\xe0\x00{4}")
NOTHING = struct.pack("<II", 0xBF800000, 0xBF800000)


def run_between_kernels(kernel, copy, data):
    """A kernel makes each rank's inputs and another reads its output, with no wait on the host."""
    worlds, queued = make_worlds(2), []
    for world, inputs, expected in zip(worlds, data.inputs, data.expected, strict=True):
        given = {name: put(world, array) for name, array in inputs.items()}
        first = next(iter(given))
        staged, given[first] = given[first], world.empty(given[first].shape, "bf16")
        given[data.output], result = (world.empty(expected.shape, "bf16") for _ in range(2))
        world(copy, staged.ravel(), given[first].ravel())
        queued.append((world, given, result))
    for world, given, result in queued:
        world(kernel, **given)
        world(copy, given[data.output].ravel(), result.ravel())
    # Whichever rank faults ends the other's waits, once it has been asked.
    with ThreadPoolExecutor(len(worlds)) as pool:
        outcomes = [pool.submit(world.synchronize) for world in worlds]
    failures = [outcome.exception() for outcome in outcomes if outcome.exception()]
    assert all(isinstance(failure, hkc.DeviceError) for failure in failures)
    return None if failures else [result for _, _, result in queued]


# With two barriers in a run, the experts' program has fences that another one covers.
@pytest.mark.parametrize(
    "example", [own for own in ranks.EXAMPLES if own.name != "experts"], ids=lambda own: own.name
)
def test_every_fence_is_needed(example, bundle_of, capfd):
    Path("copy.tile").write_text(COPY)
    # With one variant of each kernel, every fence in the bundle runs.
    bundle = bundle_of(example.name, schedule="batch = invariant")
    copy, intact = hkc.load("copy.tile").copy, bundle.read_bytes()
    data = example.make(np.random.default_rng(0), 2, 33, 16, 16)
    data.check(run_between_kernels(hkc.load(bundle)[None], copy, data))
    fences = list(FENCE.finditer(intact))
    assert fences
    for fence in fences:
        body = (intact[: fence.start()] + NOTHING + intact[fence.end() :])[24:]
        header = intact[:12] + struct.pack("<I", zlib.crc32(body)) + intact[16:24]
        Path("broken.hkb").write_bytes(header + body)
        assert run_between_kernels(hkc.load("broken.hkb")[None], copy, data) is None
        missing = "release" if fence[1] == b"\xa0" else "acquire"
        report = rf"\.tile:\d+:\d+: error: unordered access: .* no {missing} of .*\n(.*\n)+"
        assert re.search(report + r".*\.tile:\d+:\d+: note: .* writes here", capfd.readouterr().err)


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_90a"])
def test_fusing_leaves_the_hot_loop(target, examples, command):
    def hot_loop(file, kernel):
        options = ["--target", target, "--kernel", kernel, "--report", "--json"]
        schedule = ["--schedule", "tile m = 128, n = 256"] * (kernel != "specialised")
        report = json.loads(command("compile", file, *options, *schedule).stdout)
        loop = max(report["kernels"][-1]["loops"], key=lambda loop: loop["mfma"])
        return {key: count for key, count in loop.items() if key not in ("label", "file", "line")}

    plain = hot_loop(examples / "../gemm.tile", "gemm")
    for kernel in ("sequential", "specialised")[: 1 + LONG]:
        fused = hot_loop(examples / "gemm_all_scatter.tile", kernel)
        # LLVM keeps the loop's counters a little differently.
        loose = {key: pytest.approx(plain[key], abs=3) for key in ("instructions", "salu", "waits")}
        assert fused == plain | loose
