#!/usr/bin/env python3
"""Estimates the examples for several GPUs on 8 MI300X, and prints the tables of the manual."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
HKC = Path(os.environ.get("HKC_BUILD", ROOT / "build")) / "bin/hkc"
RANKS = 8
MODEL_ERROR = 0.15
# The kernels whose tiles are set to those that the other patterns have.
PRODUCTS = {"bulk": "gemm", "sequential": "sequential"}

# A file, a label, the entries with the bulk-synchronous one first, and each rank's sizes.
Study = tuple[str, str, tuple[str, ...], Mapping[str, int]]


def studies() -> Iterator[Study]:
    entries: tuple[str, ...] = ("bulk", "producer_consumer", "sequential", "specialised")
    for n, k in [(4608, 36864), (3584, 14336), (28672, 8192)]:
        sizes = {"M": 8192, "N": n // RANKS, "K": k}
        yield "gemm_all_scatter", f"8192×{n}×{k}", entries, sizes  # noqa: RUF001
    for m in (16, 128, 256, 512, 1024, 2048, 4096):
        sizes = {"M": m, "N": 3584, "S": 8192 // RANKS}
        entries = ("bulk", "pull", "push") if m in (16, 1024) else ("bulk", "push")
        yield "all_gather_gemm", f"M = {m}", entries, sizes
    for keys in (8192, 131072):
        sizes = {"B": 1, "H": 12, "G": 8, "D": 128, "L": keys}
        yield "flash_decode", f"{keys} keys", ("bulk", "gathered", "flagged", "fused"), sizes


def profile(file: str, entry: str, sizes: Mapping[str, int]) -> dict[str, float]:
    command = [str(HKC), "profile", str(ROOT / f"examples/distributed/{file}.tile"), "--json"]
    command += [f"--kernel={entry}", "--chip=mi300x", f"--ranks={RANKS}"]
    command += [f"-D{name}={value}" for name, value in sizes.items()]
    if file == "gemm_all_scatter" and (product := PRODUCTS.get(entry)):
        command += ["--schedule", f"schedule {product} {{ tile m = 128, n = 256 }}"]
    with tempfile.TemporaryDirectory() as folder:
        if "L" in sizes:
            np.save(f"{folder}/length.npy", np.full(sizes["B"], sizes["L"], np.int32))
            command.append(f"Length={folder}/length.npy")
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return {"seconds": result["estimated_seconds"], **result["taxes"]}


def main() -> None:
    print("| Example | Entry | Time | Launches | Waiting | Round trips | Speed-up |")
    print("|---|---|---|---|---|---|---|")
    for file, label, entries, sizes in studies():
        if not re.search(sys.argv[1] if sys.argv[1:] else "", f"{file} {label}"):
            continue
        bulk = 0.0
        for entry in entries:
            result = profile(file, entry, sizes)
            heading, bulk = "" if bulk else f"`{file}`, {label}", bulk or result["seconds"]
            keys = ("seconds", "launch_seconds", "waiting_seconds", "round_trip_seconds")
            times = " | ".join(f"{1e6 * result[key]:.0f}" for key in keys)
            ratio = bulk / result["seconds"]
            gain = f"{ratio:.1f}" if max(ratio, 1 / ratio) > 1 + MODEL_ERROR else ""
            print(f"| {heading} | `{entry}` | {times} | {gain} |", flush=True)


if __name__ == "__main__":
    main()
