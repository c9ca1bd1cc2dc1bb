#!/usr/bin/env python3
"""Estimates one layer of the decoder on a simulated MI355X, for each way to launch it."""

import argparse
import json
import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
CONTEXT = 128
MODELS = {
    "Qwen3-8B": {"E": 4096, "F": 12288, "D": 128, "QK_NORM": 1},
    "Llama 3.2 1B": {"E": 2048, "F": 8192, "D": 64},
}
SHARED_SIZES = {"H": 8, "G": 4, "V": 64, "S": CONTEXT + 1}
# Tiles of 16 rows, so that in a larger batch several workers read each tile of the weights.
THIN_TILES = "\n".join(
    f"schedule {kernel} {{ tile t = 16, {sizes}; loop k: stages = 4 }}"
    for kernel, sizes in [
        ("project", "n = 64, k = 256"),
        ("gate", "n = 32, k = 256"),
        ("add_product", "k = 256"),
    ]
)
# Each way has a launch, a further schedule and sizes.
WAYS = {
    "persistent": ("persistent", "", {}),
    "separate": ("separate", "", {}),
    "thin tiles": ("persistent", THIN_TILES, {"COLS": 64}),
    "thin tiles, chiplets = 0": ("persistent(chiplets = 0)", THIN_TILES, {"COLS": 64}),
}
COMPARISONS = [
    (["persistent", "separate"], [(model, batch) for model in MODELS for batch in (1, 16)]),
    (["thin tiles", "thin tiles, chiplets = 0"], [("Qwen3-8B", 32), ("Qwen3-8B", 64)]),
]


def estimate(build: Path, model: str, batch: int, way: str) -> str:
    """A layer is the difference between two and one."""
    launch, schedule, sizes = WAYS[way]
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "position.npy"), np.full(batch, CONTEXT, np.int32))
        np.save(Path(folder, "token.npy"), np.arange(batch, dtype=np.int32))
        command: list[str | Path] = [
            *(build / "bin/hkc", "profile", ROOT / "examples/decode/decoder.tile", "--json"),
            *(f"-D{k}={v}" for k, v in {**SHARED_SIZES, **MODELS[model], **sizes}.items()),
            *("--chip=mi355x", f"--schedule=schedule decode {{ launch = {launch} }}\n{schedule}"),
            *(f"Position={folder}/position.npy", f"Token={folder}/token.npy"),
        ]
        one, two = (json.loads(subprocess.check_output([*command, f"L={n}"])) for n in (1, 2))
    leaving, seconds = (two[key] - one[key] for key in ("llc_bytes", "estimated_seconds"))
    return f"{seconds * 1e6:.0f} µs, {leaving / 2**20:.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=os.environ.get("HKC_BUILD", ROOT / "build"))
    options = parser.parse_args()
    print("Time, and bytes leaving L2 (estimated)")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for ways, problems in COMPARISONS:
            print("\n| Model | Batch |", " | ".join(ways), "|")
            for model, batch in problems:
                cells = [pool.submit(estimate, options.build, model, batch, way) for way in ways]
                row = " | ".join(cell.result() for cell in cells)
                print(f"| {model} | {batch} | {row} |", flush=True)


if __name__ == "__main__":
    main()
