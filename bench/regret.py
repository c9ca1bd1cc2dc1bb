#!/usr/bin/env python3
"""Holds default schedules against `hkc tune`, on problems that the cost model was not fitted to.

A regret is the default's time over the tuned one's: measured on the card, or estimated for --chip.
"""

import argparse
import os
import re
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import sweep

HELD_OUT = "bench/held_out.tile"
LAYOUTS = "examples/gemm_layouts.tile"
PROBLEMS = [
    ("gemm", "examples/gemm.tile", "M N K", "24x6656x6656 160x2816x8192 1200x3328x2560"),
    ("gemm_nn", LAYOUTS, "M N K", "72x7680x3072 3000x1280x5120"),
    ("gemm_tn", LAYOUTS, "M N K", "384x1536x20480"),
    ("linear_silu", "examples/linear_silu.tile", "T K N", "600x2048x5632"),
    ("gemm_residual", "examples/gemm_residual.tile", "L M N K", "48x200x384x512"),
    ("pointwise_convolution", HELD_OUT, "B H W C O", "64x28x28x512x128"),
    ("strided_convolution", HELD_OUT, "B L C O", "16x1500x384x384"),
    ("byte_weights", HELD_OUT, "T N K", "4x11008x4096 1024x4096x4096"),
    ("distances", HELD_OUT, "M N K", "2048x8192x768"),
    ("matrix_vector", HELD_OUT, "M K", "12288x4096 96x524288"),
    ("cross_attention", HELD_OUT, "B T S", "8x8x65536 96x77x1024 32x2048x512"),
    ("channel_moments", HELD_OUT, "B C P", "64x256x3136 256x32x1024"),
    ("any_width_norm", HELD_OUT, "T N", "8192x5120 131072x320"),
    ("divergence", HELD_OUT, "T V", "1024x32000 12x262144"),
    ("pool", HELD_OUT, "B H W C", "64x56x56x64"),
    ("relax", HELD_OUT, "H W", "6144x6144"),
    ("heads_first", HELD_OUT, "B S H D", "8x2048x24x64"),
    ("bias_gelu", HELD_OUT, "T N", "16384x3072"),
    ("greedy", HELD_OUT, "T V", "256x151936 8x151936"),
]


def tuned(row: sweep.Row, judge: list[str]) -> sweep.Row:
    sizes = [f"-D{name}={value}" for name, value in row["sizes"].items()]
    block = sweep.run_hkc("tune", row, *judge, *sizes) or "{}"
    return row | {"schedule": block[block.index("{") + 1 : block.rindex("}")]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regex", nargs="?", default="", help="take the kernels whose names match")
    parser.add_argument("--chip")
    options = parser.parse_args()
    judge = ["--chip", options.chip] if options.chip else []
    rows: list[dict[str, Any]] = [
        row | {"schedule": ""}
        for row in sweep.problems(PROBLEMS)
        if re.search(options.regex, row["kernel"])
    ]
    regrets = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, tempfile.TemporaryDirectory() as folder:
        for row in rows:
            pair = [row, tuned(row, judge)]
            default, best = sweep.times(pair, options.chip, pool, folder)
            if not default or not best:
                raise SystemExit(f"{row['kernel']} was refused")
            regrets.append(default / min(default, best))
            shape = "x".join(map(str, row["sizes"].values()))
            print(f"{row['kernel']:22} {shape:18} {default:8.1f} µs {regrets[-1]:5.2f}", end="  ")
            print(" ".join(pair[1]["schedule"].split()), flush=True)
    print(f"{len(regrets)} regrets: median {statistics.median(regrets):.2f}, ", end="")
    print(f"worst {max(regrets):.2f}")


if __name__ == "__main__":
    main()
