"""Runs trials side by side, each in its own process, and prints what they find."""

import functools
import importlib
import json
import re
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from context import Bench
from workers import Task, run_tasks

from . import trial
from .table import Case

Row = dict[str, Any]
Trials = Mapping[str, Callable[[Bench], Row]]


def _run(trials: Trials, device: str, jobs: int, timeout: float) -> Iterator[tuple[str, Row]]:
    def serve(name: str, bench: Bench) -> str:
        return json.dumps(trials[name](bench))

    tasks = [Task(name, functools.partial(serve, name), timeout) for name in trials]
    for outcome in run_tasks(tasks, Bench(device), jobs, reuse=False):
        yield (
            outcome.name,
            json.loads(outcome.text) if outcome.passed else {"failure": outcome.text},
        )


def _print_failure(name: str, text: str) -> None:
    """Of a traceback, the last frame and the exception."""
    lines = text[max(0, text.rfind("  File ")) :].splitlines()
    print(f"{name:22} FAILED:", "\n    ".join(line.strip()[:200] for line in lines[:8]), flush=True)


def check(cases: Sequence[Case], device: str, jobs: int, timeout: float) -> dict[str, Row]:
    """Cases that shrink to the same sizes share one run."""
    alike: dict[str, list[Case]] = {}
    for case in map(Case.shrunk, cases):
        alike.setdefault(f"{case.kernel} {case.sizes}", []).append(case)
    trials = {key: functools.partial(trial.check, group[0]) for key, group in alike.items()}
    rows = {}
    for key, row in _run(trials, device, jobs, timeout):
        for case in alike[key]:
            rows[case.name] = row
            if "failure" in row:
                _print_failure(case.name, row["failure"])
            else:
                print(f"{case.name:22} right, within {row['error']:.1e}", flush=True)
    right = sum("failure" not in row for row in rows.values())
    print(f"{device}: {right} of {len(rows)} cases are right")
    return rows


def _print_times(name: str, row: Row) -> None:
    peer = row["peer"]
    others = [f"{other} {time:.1f}" for other, time in row["peers"].items() if other != peer]
    figures = f"{row['microseconds']:8.1f} {row['peers'][peer]:8.1f} {row['ratio']:6.3f}"
    remarks = "; ".join([peer, *others, *row["notes"]])
    print(f"{name:22} {figures} {row['error']:6.0e}  {remarks}", flush=True)


def measure(cases: Sequence[Case], jobs: int, timeout: float) -> dict[str, Row]:
    if not torch.cuda.is_available():
        sys.exit("error: PyTorch finds no GPU")
    started = time.monotonic()
    importlib.import_module("torch._inductor.compile_fx")  # Once, and not in every child.
    print(f"{'case':22} {'hkc us':>8} {'peer us':>8} {'ratio':>6} {'error':>6}  peers", flush=True)
    # A batch waits for its slowest set-up, so the slow ones go together.
    pending = {case.name: case for case in sorted(cases, key=lambda case: not case.has_jit_peer)}
    fatal_peers: dict[str, list[str]] = {name: [] for name in pending}
    rows = {}
    while pending:
        trials = {
            name: functools.partial(trial.measure, case, without=fatal_peers[name])
            for name, case in pending.items()
        }
        for name, row in _run(trials, "auto", jobs, timeout):
            if "failure" in row:
                _print_failure(name, row["failure"])
                if blamed := re.search(rf"\({trial.PEER}([^()]+)\)$", row["failure"]):
                    print(f"    it will run again without {blamed[1]}", flush=True)
                    fatal_peers[name].append(blamed[1])
                    continue
            else:
                row["notes"] += [f"no {peer}: the run with it failed" for peer in fatal_peers[name]]
                _print_times(name, row)
            rows[name] = row
            del pending[name]

    if ratios := {name: row["ratio"] for name, row in rows.items() if "ratio" in row}:
        worst = min(ratios, key=ratios.__getitem__)
        print(
            f"{rows[worst]['card']}: {len(ratios)} of {len(rows)} cases in "
            f"{time.monotonic() - started:.0f} s; "
            f"geometric mean {statistics.geometric_mean(ratios.values()):.2f}, "
            f"median {statistics.median(ratios.values()):.2f}, worst {ratios[worst]:.3f} ({worst})"
        )
    return rows
