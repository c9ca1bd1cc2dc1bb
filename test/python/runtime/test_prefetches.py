"""Idle workers fetch what later tasks read, and nothing else.

The simulator faults on an access outside an allocation, and checks that each read is ordered after
the write that it sees.
"""

import json

import hkc
import numpy as np
import pytest

SOURCE = """
kernel double(X: f32[T, K], out Y: f32[T, K]) {
  grid t in T, k in tiles(K, size = 1024) { Y[t, k] = 2 * X[t, k] }
}

kernel multiply<STEP>(X: f32[T, K], W: f32[R, K], out Y: f32[T, N]) {
  grid t in tiles(T, size = 2), n in tiles(N, size = 8) {
    var acc = f32[t, n](0)
    for k in tiles(K, size = 256) { acc += sum[k](X[t, k] * W[STEP * n, k]) }
    Y[t, n] = acc
  }
}

// The second product has few tasks, and the third has many.
program layers<STEP = 1>(X: f32[T, K], Few: f32[R, K], Many: f32[M, N], out Y: f32[T, M],
                         first: i64) {
  temp Doubled: f32[T, K]
  temp Hidden: f32[T, N]
  double(X, Doubled)
  multiply<STEP = STEP>(Doubled, Few[range(first, first + STEP * N)], Hidden)
  multiply<STEP = 1>(Hidden, Many, Y)
}
"""
SCHEDULE = "launch = persistent({}); waves = 4"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("prefetches") / "layers.tile"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def launch(path, monkeypatch, capfd, tmp_path):
    """Checks the result, and gives the plan's lines on fetching, and the profile."""
    monkeypatch.setenv("HKC_PRINT_TASKS", "1")
    monkeypatch.setenv("HKC_SIM_VISIBILITY", "all")
    monkeypatch.setenv("HKC_SIM_PROFILE", str(tmp_path / "profile"))

    def run(few, rows, first=0, step=1, options="workers = 1"):
        x, many = numbers(2, few.shape[1]), numbers(1283, rows)
        program = hkc.load(path, schedule=SCHEDULE.format(options), defines={"STEP": step}).layers
        hidden = 2 * x @ few[first : first + step * rows : step].T
        np.testing.assert_array_equal(program(x, few, many, first=first), hidden @ many.T)
        plan = [line.strip() for line in capfd.readouterr().err.splitlines() if "fetch" in line]
        return plan, json.loads((tmp_path / "profile").read_text().splitlines()[-1])

    return run


def numbers(*shape):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(np.float32)


def test_idle_workers_fetch_only_what_is_read(launch):
    few = numbers(200, 1024)
    plan, fetched = launch(few, 128, first=40)
    assert plan == [
        "idle workers fetch 128 KiB of W for stage 2",
        "each task fetches 512 bytes of X for all",
        "idle workers fetch 512 KiB of W for stage 1",
    ]
    none, alone = launch(few, 128, first=40, options="workers = 1, streams = 0")
    assert not none
    assert fetched["hbm_bytes"] == pytest.approx(alone["hbm_bytes"], rel=0.01)
    assert fetched["llc_hit_rate"] > alone["llc_hit_rate"] + 0.2


@pytest.mark.parametrize(("rows", "columns"), [(8, 256), (21, 767)])
def test_a_prefetch_ends_with_its_tensor(launch, monkeypatch, rows, columns):
    monkeypatch.setenv("HKC_SIM_PLACEMENT", "random")
    plan, _ = launch(numbers(rows, columns), rows)
    assert any(line.endswith("for stage 1") for line in plan)


def test_gaps_are_not_fetched(launch):
    for plan, _ in [launch(numbers(16, 1024)[:, :512], 16), launch(numbers(64, 512), 16, step=4)]:
        assert not any(line.endswith("for stage 1") for line in plan)
