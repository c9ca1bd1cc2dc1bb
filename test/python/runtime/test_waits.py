"""Every wait has a time limit, and programs that must be resident cannot hang each other."""

import os
import subprocess
import sys
import time
from pathlib import Path

import hkc
import numpy as np
import pytest
from streams import MOCK, SIMULATOR, Stream

SOURCE = """
kernel step(X: i32[N], out Y: i32[N]) {
  grid i in tiles(N, size = 1024) { Y[i] = X[N - 1 - i] + 1 }
}

program steps(X: i32[N], out Y: i32[N]) {
  temp Middle: i32[N]
  step(X, Middle)
  step(Middle, Y)
}

kernel await(inout Gate: i32[1], out Y: i32[N]) {
  grid i in tiles(N, size = 1024) { wait(Gate[0], 1); Y[i] = 7 }
}

kernel stuck(inout F: flag[1], out Y: i32[1]) { wait(F[0]); Y[0] = 1 }

program gated(inout Gate: i32[1], X: i32[N], out Y: i32[N]) {
  await(Gate, Y[range(0, 1)])
  step(X, Y)
}

program seated(inout Gate: i32[1], out Y: i32[N]) { await(Gate, Y) }

// This is no wait, so it has no limit of its own.
extern fn spin_on(address: i64) -> i32 {
  source \"""
    __attribute__((device)) int spin_on(long address) {
      while (!__atomic_load_n((int *)address, __ATOMIC_RELAXED)) {}
      return 1;
    }
  \"""
  ref i32(1)
}

kernel dawdle(Gate: i32[1], Address: i64[1], out X: i32[N]) {
  grid i in tiles(N, size = 1024) {
    if i.begin == 0 { X[i] = spin_on(Address[0]) } else { X[i] = 1 }
  }
}

program held_up(Gate: i32[1], Address: i64[1], out X: i32[N], out Y: i32[N]) {
  dawdle(Gate, Address, X)
  step(X, Y)
}
"""
PERSISTENT = "launch = persistent; waves = 4"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("waits") / "waits.tile"
    path.write_text(SOURCE)
    return path


@pytest.fixture(autouse=True)
def as_rocm_6(monkeypatch):
    """A trap ends the process, and the simulator leaves waits to their own limits."""
    monkeypatch.setenv("HIP_SKIP_ABORT_ON_GPU_ERROR", "0")
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "500")


def address_of(array):
    return np.array([array.ctypes.data], np.int64)


def ints(count, value=0):
    return np.full(count, value, np.int32)


@pytest.mark.parametrize(
    ("device", "options"), [("sim:gfx950", ""), ("sim:gfx942", "(chiplets = 0)")]
)
def test_workers_do_without_those_that_cannot_start(path, monkeypatch, device, options):
    """As when another program holds the rest of the GPU, from a graph or another process."""
    steps = hkc.load(path, device=device, schedule=f"launch = persistent{options}; waves = 4").steps
    x = np.arange(150 * 1024, dtype=np.int32)
    for seed, units in enumerate([1, 9]):
        monkeypatch.setenv("HKC_SIM_SEED", str(seed))
        with Stream(device, units) as stream:
            stream.launch(steps, x, y := ints(x.size))
            stream.synchronize()
        np.testing.assert_array_equal(y, x + 2)


def test_programs_in_two_streams_take_turns(path):
    programs = hkc.load(path, schedule=PERSISTENT)
    gate, x, y, z = ints(1), ints(4096, 10), ints(4096), ints(4096)
    with Stream() as first, Stream() as second, Stream() as third:
        first.launch(programs.gated, gate, x, y)
        second.launch(programs.steps, y, z)
        for _ in range(20):  # Other kernels pass both.
            third.launch(hkc.load(path).step, x, ints(4096))
        third.synchronize()
        was_done, gate[0] = second.is_done(), 1
        second.synchronize()
    assert not was_done
    assert (z == 13).all()


def test_a_task_that_never_ends_stops_those_after_it(path, monkeypatch):
    monkeypatch.setenv("HKC_TIMEOUT", "0.1")
    held_up = hkc.load(path, schedule=PERSISTENT).held_up
    gate, x, y = ints(1), ints(2048), ints(2048)

    def wait_for_failure(idle):
        while True:
            idle.synchronize()
            time.sleep(0.01)

    with Stream() as stream, Stream() as idle:
        stream.launch(held_up, gate, address_of(gate), x, y)
        try:
            with pytest.raises(hkc.DeviceError, match=r"waited 0\.1 s for an earlier task"):
                wait_for_failure(idle)
        finally:
            gate[0] = 1
    # No wave of the worker that gave up has gone on.
    assert not y[1024:].any()
    monkeypatch.delenv("HKC_TIMEOUT")
    assert (held_up(gate, address_of(gate), N=2048)[-1] == 2).all()


def test_a_program_that_needs_every_worker_gives_up(path, monkeypatch):
    monkeypatch.setenv("HKC_TIMEOUT", "0.1")
    with Stream(units=1) as stream:
        stream.launch(hkc.load(path, schedule=PERSISTENT).seated, ints(1, 1), ints(40 * 1024))
        with pytest.raises(hkc.DeviceError, match=r"waited 0\.1 s for the rest of its persistent"):
            stream.synchronize()


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("stuck", ["--device=sim:gfx942"]),
        ("await", ["--device=sim:gfx950", "-DN=5000", "Gate=gate.npy"]),
        ("gated", ["--device=sim:gfx942", "-DN=5000", "Gate=gate.npy", "--schedule", PERSISTENT]),
    ],
)
def test_a_wait_that_nothing_ends_is_an_error_and_no_trap(path, build, tmp_path, kernel, words):
    np.save(tmp_path / "gate.npy", ints(1))
    command = [build / "bin/hkc", "run", path, "--kernel", kernel, *words, "Y=y.npy"]
    done = subprocess.run([*command, "--timeout=0.1"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    assert "a kernel waited 0.1 s for a flag: nothing signals it; HKC_TIMEOUT" in done.stderr
    assert not (tmp_path / "y.npy").exists()


def python(script, path, **variables):
    folders = [str(Path(__file__).parent), str(Path(hkc.__file__).parents[1])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(folders), **variables}
    start = f"from test_waits import *\nfrom streams import *\npath = {str(path)!r}\n"
    command = [sys.executable, "-c", start + script]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


ON_A_CARD = """
programs = hkc.load(path, device="hip")
with Stream("hip") as stream:
    stream.launch(programs["await"], ints(1), ints(8))
print(hip.hipDeviceSynchronize())
"""


def test_a_failure_is_reported_even_if_only_hip_has_synchronised(path):
    card = {"HKC_HIP_LIBRARY": str(SIMULATOR), "HKC_TIMEOUT": "0.1"}
    done = python(ON_A_CARD, path, **card)
    assert (done.stdout, done.returncode) == ("0\n", 1)
    assert "results on hip:0 are wrong: a kernel waited 0.1 s" in done.stderr
    again = "with pytest.raises(hkc.DeviceError, match='waited'): programs.step(ints(8))\n"
    done = python(ON_A_CARD + 2 * again, path, **card)
    assert (done.returncode, done.stderr) == (0, "")


ON_CUDA = """
mock, stream = ctypes.CDLL(str(MOCK)), ctypes.c_void_p(64)
for schedule in (PERSISTENT, None):
    steps = hkc.load(path, device="cuda", schedule=schedule).steps
    check(launch(steps, (ints(4096), ints(4096)), stream))
    print(mock.mockLastIsCooperative())
"""


def test_cuda_starts_all_workers_at_once(path):
    done = python(ON_CUDA, path, HKC_CUDA_LIBRARY=str(MOCK))
    assert done.stdout.split() == ["1", "0"], done.stderr


IN_A_GRAPH = """
mock, stream = ctypes.CDLL(str(MOCK)), ctypes.c_void_p(64)
mock.mockSourceWithin.restype = ctypes.c_void_p
steps = hkc.load(path, device="cuda", schedule=PERSISTENT).steps
mock.mockCapture(stream)
for size in (4096, 8192):
    check(launch(steps, (ints(size), ints(size)), stream))
    print(mock.mockSourceWithin())
mock.mockCapture(None)
"""


def test_each_captured_plan_stays_on_a_cuda_device(path):
    done = python(IN_A_GRAPH, path, HKC_CUDA_LIBRARY=str(MOCK))
    assert len(set(map(int, done.stdout.split()))) == 2, done.stderr
