"""What the launch does with starting values, reshapes, and conditions that read elements."""

import subprocess

import hkc
import numpy as np
import pytest
from streams import MOCK
from test_waits import python

SOURCE = """
kernel total(X: f32[N], out Y: f32[1] = 0) {
  grid i in tiles(N) { atomic_add(Y[0], sum[i](X[i])) }
}

kernel step(X: f32[N], out Y: f32[N]) {
  grid i in tiles(N, size = 2048) { Y[i] = X[i] + 1 }
}

program flat(X: f32[M, N], out Y: f32[K]) { step(reshape(X, K), Y) }

program onto_itself(inout X: f32[M, N]) {
  step(reshape(X[range(0, 2)], 2 * N)[range(1, N + 1)], X[1])
}

program graph(X: f32[2 * N], out Y: f32[3, N], out Z: f32[2, N]) {
  step(X, reshape(Y[range(0, 2)], 2 * N))
  step(X[range(0, N)], permute(Y, 1, 0)[range(N - 1, -1, -1), 2])
  step(Y[1], Z[0])
  step(Y[2], Z[1])
}

program both(X: f32[N], out Y: f32[2, 1]) { together(total(X, Y[0]), total(X[range(1, N)], Y[1])) }

program count(inout X: f32[2], limit: f32) {
  temp Limit: f32[1] = limit
  while X[0] < Limit[0] {
    temp Next: f32[2]
    step(X, Next)
    step(Next, X)
  }
}

program endless(X: f32[1]) { while X[0] == 0 { } }

program unwritten(X: f32[1]) {
  temp T: f32[2]
  step(X, T[range(0, 1)])
  if T[1] > 0 { step(X, T[range(0, 1)]) }
}
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("control") / "control.tile"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def refusal(build, path):
    def command(verb, *words):
        done = subprocess.run(
            [build / "bin/hkc", verb, path, *words], capture_output=True, text=True, check=False
        )
        assert done.returncode == 1
        return done.stderr

    return command


def test_an_output_starts_anew_whether_it_is_given_or_not(path):
    module, x, y = hkc.load(path), np.ones(5000, np.float32), np.float32([7])
    assert module.total(x) == 5000
    module.total(x, y)
    assert y == 5000
    assert module.both(x).tolist() == [[5000], [4999]]


def test_a_schedule_names_the_kernel_and_not_its_fill(run, build, path):
    command = [build / "bin/hkc", "compile", path, "--kernel=total", "--target=gfx950"]
    chosen = run(*command, "--emit=schedule", "--schedule=schedule total { tile i = 192 }")
    assert "i = 192" in chosen
    assert "fill" not in chosen
    assert run(*command, "--emit=schedule", "--schedule", chosen) == chosen


def test_a_bundle_fills_reshapes_and_reads(run, build, path, tmp_path):
    kernels = ["--kernel=total", "--kernel=flat", "--kernel=count"]
    run(build / "bin/hkc", "compile", path, *kernels, "--target=gfx942", "-o", tmp_path / "k.hkb")
    module, x = hkc.load(tmp_path / "k.hkb", device="sim:gfx942"), np.float32([0, 10])
    assert module.total(np.ones(300, np.float32)) == 300
    assert module.flat(np.float32([[1, 2], [3, 4]]), K=4).tolist() == [2, 3, 4, 5]
    module.count(x, 5)
    assert x.tolist() == [6, 16]


def test_a_reshape_that_needs_a_copy_or_other_elements_is_refused(path):
    module, x = hkc.load(path), np.zeros((4, 6), np.float32)
    with pytest.raises(
        hkc.Error, match=r"from \[6, 4\] to \[24\]: its strides \[1, 6\] would need"
    ):
        module.flat(x.T, np.zeros(24, np.float32))
    with pytest.raises(hkc.Error, match=r"'X' cannot be reshaped .* number of elements differs"):
        module.flat(x, np.zeros(25, np.float32))
    with pytest.raises(hkc.Error, match="overlap"):
        module.onto_itself(x)


def test_a_task_waits_for_all_that_was_reshaped_and_no_more(path, monkeypatch, capfd):
    monkeypatch.setenv("HKC_PRINT_TASKS", "1")
    x = np.arange(4 * 2048, dtype=np.float32)
    _, z = hkc.load(path, schedule="launch = persistent; waves = 4").graph(x)
    np.testing.assert_array_equal(z, [x[4096:] + 2, x[4095::-1] + 2])
    assert capfd.readouterr().err.splitlines() == [
        "stage 0: step, 4 tasks, 4 to an event",
        "stage 1: step, 2 tasks, 1 to an event",
        "stage 2: step, 2 tasks",
        "  tasks 0-1 wait for stage 0, events 0",
        "stage 3: step, 2 tasks",
        "  tasks 0-0 wait for stage 1, events 1",
        "  tasks 1-1 wait for stage 1, events 0",
    ]


def test_a_loop_that_never_ends_fails(path, refusal, tmp_path):
    np.save(tmp_path / "x.npy", np.float32([0]))
    for device in ["ref", "sim:gfx950"]:
        words = ["--kernel=endless", f"--device={device}", f"X={tmp_path}/x.npy"]
        assert "at most 1048576" in refusal("run", *words)


def test_the_interpreter_finds_a_read_of_an_unwritten_element(refusal):
    errors = refusal("run", "--kernel=unwritten", "--device=ref")
    assert "this reads T[1], which nothing has written" in errors


CAPTURES = """
endless, stream = hkc.load(path, device="hip:1").endless, ctypes.c_void_p(64)
hkc._native.device("hip:1")
ctypes.CDLL(str(MOCK)).mockCapture(stream)
check(launch(endless, [ints(1)], stream))
"""


def test_reads_are_refused_where_the_host_cannot_wait(path, refusal, tmp_path):
    persistent = ["--target=gfx950", "--schedule=launch = persistent"]
    assert "a persistent program cannot read" in refusal("compile", "--kernel=count", *persistent)
    assert "--exact" in refusal("profile", "--kernel=count", "--chip=mi355x", "limit=3")
    (tmp_path / "ints.tile").write_text("program endless(X: i32[1]) { while X[0] == 0 { } }")
    errors = python(CAPTURES, tmp_path / "ints.tile", HKC_HIP_LIBRARY=str(MOCK)).stderr
    assert "a graph cannot capture it" in errors
