"""The benchmark folder: staging, running on the simulator, stored cases and hung cases."""

import itertools
import math
import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture
def bench_path(root, monkeypatch):
    monkeypatch.syspath_prepend(root / "bench")


@pytest.mark.usefixtures("bench_path")
def test_a_staged_folder_runs_anywhere(run, root, build, source, tmp_path):
    import replay

    bundle, cases, staged = tmp_path / "axpy.hkb", tmp_path / "cases", tmp_path / "staged"
    run(build / "bin/hkc", "compile", source, "--kernel=axpy", "--target=gfx950", "-o", bundle)
    packed = np.arange(6 * 24, dtype=np.float32).reshape(6, 24)
    x, y, z = packed[::-1, 1:8], np.ones((7, 6), np.float32).T, packed[:, 9:16]
    arguments = {"X": x, "Y": y, "Z": z, "a": np.float32(3)}
    cases.mkdir()
    replay.save(cases / "right.npz", bundle, arguments, {"Z": 3 * x + y + 0.25}, atol={"Z": 0.5})
    replay.save(cases / "wrong.npz", bundle, arguments, {"Z": 3 * x + y + 0.25})

    selection = ["--only=check/gemm/odd|check/rope/64", "--schedule", "rope", "tile h = 2"]
    stage = [sys.executable, root / "bench/stage.py", "--build", build, "--target=gfx950"]
    run(*stage, *selection, "--replay", cases, "-o", staged)
    moved = staged.rename(tmp_path / "moved")
    assert sum(path.stat().st_size for path in moved.rglob("*")) < 10e6
    simulator = ["--device=sim:gfx950", f"--simulator={build}/lib/libhkc-sim.so"]
    done = subprocess.run(
        [sys.executable, moved / "run.py", *simulator],
        env={},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert "ok    check/rope/64 [tile h = 2]" in done.stdout, done.stdout + done.stderr
    assert "Z: 42 of 42 are wrong" in done.stdout
    assert "4 passed (1 of them replays), 1 failed" in done.stdout

    refused = subprocess.run([*stage, "-o", cases], capture_output=True, text=True, check=False)
    assert "holds other files" in refused.stderr


@pytest.mark.usefixtures("bench_path")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_bad_case_costs_only_itself(tmp_path, monkeypatch):
    from context import Bench
    from workers import Task, run_tasks

    def hangs(bench):
        bench.progress("K=33")
        (tmp_path / "hanging").touch()
        signal.pause()

    # The clock stands still until then, however slow the host is.
    ticks = itertools.count(step=0.4)
    clock = SimpleNamespace(monotonic=lambda: next(ticks) if (tmp_path / "hanging").exists() else 0)
    monkeypatch.setattr("workers.time", clock)

    def timed(bench):
        assert not (tmp_path / "card").exists()
        bench.wait_for_turn()
        (tmp_path / "card").touch(exist_ok=False)
        bench.progress("a peer")
        time.sleep(0.1)
        (tmp_path / "card").unlink()
        return "alone"

    tasks = [Task("hangs", hangs, 1), Task("dies", lambda _: os._exit(3), math.inf)]
    tasks += [Task(f"timed{i}", timed, math.inf) for i in range(4)]
    outcomes = {o.name: (o.passed, o.text) for o in run_tasks(tasks, Bench("none"), 3, reuse=True)}
    assert outcomes == {
        "hangs": (False, "no end after 1 s (K=33)"),
        "dies": (False, "the process ended with status 3"),
        **{f"timed{i}": (True, "alone") for i in range(4)},
    }
