"""Formulas beside written loops and written gradients. docs/benchmarks.md has the method."""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
from pathlib import Path

BENCH = Path(__file__).resolve().parents[1]
# An installed hkc comes before the checkout's.
sys.path = [str(BENCH), *sys.path[1:], str(BENCH.parent / "python")]

from threads import prepare_to_fork  # noqa: E402

from formulas.pairs import PAIRS, Side  # noqa: E402


def microseconds(side: Side, sizes: dict[str, int], chip: str) -> float:
    from published import BUILD

    command = [f"{BUILD}/bin/hkc", "profile", str(side.file), f"--kernel={side.kernel}"]
    command += [f"{'-D' * (n in side.constants.split())}{n}={v}" for n, v in sizes.items()]
    profile = subprocess.check_output([*command, f"--chip={chip}", "--json"])
    return 1e6 * float(json.loads(profile)["estimated_seconds"])


def estimate(chip: str, regex: str) -> int:
    for name, pair in PAIRS.items():
        if re.search(regex, name):
            plain, looped = (microseconds(s, pair.sizes, chip) for s in (pair.plain, pair.looped))
            print(f"{name:30} {plain:9.1f} us  {looped / plain:.3f} of the loop, estimated")
    return 0


def measure(regex: str) -> int:
    prepare_to_fork()
    from context import Bench
    from workers import Task, run_tasks

    from formulas import trials

    runs: dict[str, trials.Trial] = {
        name: functools.partial(trials.forward, pair) for name, pair in PAIRS.items()
    } | {f"{name}/backward": run for name, run in trials.BACKWARD.items()}
    tasks = [Task(name, run, 90) for name, run in runs.items() if re.search(regex, name)]
    failures = 0
    for outcome in run_tasks(tasks, Bench("auto"), len(os.sched_getaffinity(0)), reuse=False):
        failures += not outcome.passed
        print(f"{outcome.name:30} {'' if outcome.passed else 'FAILED: '}{outcome.text}", flush=True)
    return int(failures > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python3 bench/formulas", description=__doc__)
    parser.add_argument("regex", nargs="?", default="", help="run the cases whose names match")
    parser.add_argument("--estimate", metavar="CHIP", help="use hkc profile, and no card")
    options = parser.parse_args()
    sys.exit(
        estimate(options.estimate, options.regex) if options.estimate else measure(options.regex)
    )
