"""Estimates the cases on an AMD chip, with `hkc profile`."""

import json
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from published import BUILD

from .steering import steering
from .table import Case


def _profile(case: Case, chip: str, timeout: float) -> dict[str, Any]:
    """The figures of `hkc profile --json`, or why there are none under "failure"."""
    command = [f"{BUILD}/bin/hkc", "profile", str(case.file), f"--kernel={case.kernel}"]
    command += [f"--chip={chip}", "--json"]
    with tempfile.TemporaryDirectory() as scratch:
        for name, value in steering(case).items():
            if isinstance(value, np.ndarray):
                np.save(path := f"{scratch}/{name}.npy", value)
                command.append(f"{name}={path}")
            else:
                command.append(f"{'-D' * (name in case.constants)}{name}={value}")
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=timeout)
        except subprocess.TimeoutExpired:
            return {"failure": f"no end after {timeout:g} s"}
    if done.returncode:
        _, _, message = done.stderr.partition("error: ")
        return {"failure": message.split("\n")[0] or f"hkc ended with status {done.returncode}"}
    profile = json.loads(done.stdout)
    return {
        "microseconds": 1e6 * profile["estimated_seconds"],
        "roofline_fraction": profile["roofline_fraction"],
        "limit": profile["limit"],
        "is_reliable": not any(launch["lacks_results_of"] for launch in profile["launches"]),
    }


def estimate(
    cases: Sequence[Case], chip: str, jobs: int, timeout: float
) -> dict[str, dict[str, Any]]:
    print(f"{'case':22} {'us':>9} {'roofline':>8}  limit", flush=True)
    rows, fractions = {}, []
    with ThreadPoolExecutor(jobs) as pool:
        for case, row in zip(cases, pool.map(lambda case: _profile(case, chip, timeout), cases)):
            rows[case.name] = row
            text = f"REFUSED: {row.get('failure')}"
            if "failure" not in row:
                text = f"{row['microseconds']:9.1f} {row['roofline_fraction']:8.3f}  {row['limit']}"
                if row["is_reliable"]:
                    fractions.append(row["roofline_fraction"])
                else:
                    text += "; unreliable, and not counted"
            print(f"{case.name:22} {text}", flush=True)
    if fractions:
        median = statistics.median(fractions)
        print(f"{chip}, estimated: {len(fractions)} cases, median {median:.2f} of the roofline")
    return rows
