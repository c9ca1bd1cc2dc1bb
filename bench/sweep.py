#!/usr/bin/env python3
"""Times the cost model's candidates, for hkc-fit. docs/scheduler.md has the steps.

sweep.py problems                       prints the problems
sweep.py time CANDIDATES [--chip CHIP]  prints them again with times: on the card, or estimated
"""

import argparse
import itertools
import json
import math
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Row = dict[str, Any]
MATMUL, REDUCTION, UPDATE, CONVOLUTION = (
    f"bench/untuned/programs/{name}.tile"
    for name in ("matmul", "reduction", "update", "convolution")
)
# Kernel, file, the names of the sizes, and their values in each problem. No benchmark has these.
PROBLEMS = [
    (
        "gemm",
        "examples/gemm.tile",
        "M N K",
        "1x3584x3584 4x1536x7168 8x3072x5120 16x12288x4096 16x1792x8192 32x4608x4096 48x2304x4608 "
        "64x8192x2048 64x512x8192 64x18944x3584 96x3584x4608 128x3584x4608 128x13824x5120 "
        "192x4096x11008 256x3584x18944 256x1024x1024 320x5120x5120 384x3072x768 512x3840x3840 "
        "512x512x512 640x2304x5120 768x3840x5120 896x1152x1024 1536x1536x4096 2048x2048x2048 "
        "2304x4608x4608 4096x4096x4096 8192x768x768 11264x1024x4096 16384x128x4096 32768x64x512 "
        "8192x8192x256 1x1792x7680 4x20480x3584 12x3328x12288 24x6656x2560 40x43008x5120 "
        "56x1280x5120 72x27648x7680 144x45056x3584 288x24576x2560 448x28672x3584 704x1536x6656 "
        "1408x2560x3584 3584x3328x2560 5120x2560x5120 9216x1536x3584 7168x7680x3584",
    ),
    ("batched", MATMUL, "B M N K", "6144x64x64x96 384x256x256x96 16384x32x32x32 32x64x64x4096"),
    ("weight_gradient", MATMUL, "M N T", "640x1024x49152 32x3584x12288 1024x3072x4096"),
    ("gated_mlp", "examples/gated_mlp.tile", "T F K", "8x11008x4096 512x3072x1024"),
    ("gemm_fp8", "examples/gemm_fp8.tile", "M N K", "16x8192x4096 1024x2048x2048"),
    (
        "gemm_fp8_block",
        "examples/gemm_fp8_block.tile",
        "M N K KB NB",
        "3072x4096x4096x32x32 128x4096x7168x56x32",
    ),
    (
        "gemm_int4",
        "examples/gemm_int4.tile",
        "T N K G",
        "1x13824x5120x40 16x4096x4096x32 8x4096x14336x112 256x4096x4096x32",
    ),
    ("convolve", CONVOLUTION, "B H W C F", "64x28x28x128x128 32x64x64x64x96"),
    ("gemm_f32", MATMUL, "M N K", "512x512x512 2048x2048x2048"),
    ("gemm_i8", MATMUL, "M N K", "1024x1024x1024 3072x3072x3072"),
    ("columns", REDUCTION, "T N", "24576x5120 4096x1024 262144x256 512x65536"),
    ("energy", REDUCTION, "N", "1048576 50331648"),
    ("wide_softmax", REDUCTION, "T N", "8x151936 128x32768 768x151936 65536x1024"),
    ("prefix", REDUCTION, "T N", "1x12582912 384x98304 16384x2048"),
    ("norm_gradients", REDUCTION, "T N", "12288x4096 49152x1024 512x4096"),
    ("gate_halves", UPDATE, "T N", "8192x11008 16x14336 262144x128"),
    ("transpose", "examples/transpose.tile", "M N", "6144x10240 1048576x32"),
    ("rmsnorm", "examples/rmsnorm.tile", "T N", "512x4096 32768x4096 524288x256"),
]
# Sets of inputs take turns, until L2 could not hold them.
ROTATED_BYTES = 120e6


def problems(table: list[tuple[str, str, str, str]]) -> Iterator[Row]:
    for kernel, file, names, shapes in table:
        for shape in shapes.split():
            sizes = dict(zip(names.split(), map(int, shape.split("x")), strict=True))
            yield {"file": file, "kernel": kernel, "sizes": sizes}


def run_hkc(command: str, row: Row, *arguments: str) -> str | None:
    """Nothing if the schedule is refused."""
    source = [row["file"], "--kernel", row["kernel"], "--schedule", row["schedule"]]
    done = subprocess.run(["hkc", command, *source, *arguments], capture_output=True, text=True)
    return None if done.returncode else done.stdout


def header_of(row: Row) -> str:
    """What stands between the kernel's name and its body."""
    return Path(row["file"]).read_text().split(f"kernel {row['kernel']}", 1)[1].split("{")[0]


def shapes_of(row: Row) -> dict[str, tuple[str, list[int]]]:
    """Each tensor's type and shape."""

    def length(dim: str) -> int:
        return math.prod(int(row["sizes"].get(factor, factor)) for factor in dim.split(" * "))

    return {
        name: (kind, [length(dim) for dim in dims.split(", ")])
        for name, kind, dims in re.findall(r"(\w+): (\w+)\[([^]]*)\]", header_of(row))
    }


def estimate(row: Row, chip: str | None) -> float | None:
    constants = header_of(row).split("(")[0]
    sizes = [f"{'-D' * (name in constants)}{name}={value}" for name, value in row["sizes"].items()]
    profile = run_hkc("profile", row, f"--chip={chip}", "--json", *sizes)
    return 1e6 * json.loads(profile)["estimated_seconds"] if profile else None


def compile_for_card(row: Row, path: str) -> str | None:
    views = []
    for name, (_, shape) in shapes_of(row).items():
        strides = [*itertools.accumulate([1, *shape[:0:-1]], int.__mul__)][::-1]
        views.append(f"{name}={','.join(map(str, shape))}:{','.join(map(str, strides))}:0")
    return None if run_hkc("jit", row, "--target=sm_90a", "-o", path, *views) is None else path


def measure(rows: list[Row], pool: ThreadPoolExecutor, folder: str) -> Iterator[float | None]:
    import hkc
    import torch
    from torch_tools import microseconds_in_graph

    types = {"bf16": torch.bfloat16, "f32": torch.float32, "f8": torch.float8_e4m3fn}
    types |= {
        "f16": torch.float16,
        "i8": torch.int8,
        "i32": torch.int32,
        "u8": torch.uint8,
        "u4": torch.uint8,
    }

    def tensors(row: Row) -> dict[str, Any]:
        return {
            name: torch.randn(*shape[:-1], shape[-1] >> (kind == "u4"), device="cuda").to(
                types[kind]
            )
            for name, (kind, shape) in shapes_of(row).items()
        }

    paths = pool.map(compile_for_card, rows, (f"{folder}/{i}.hkb" for i in itertools.count()))
    sets: list[dict[str, Any]] = []
    for previous, row, path in zip([{}, *rows], rows, paths):
        if any(previous.get(key) != row[key] for key in ("kernel", "sizes")):
            sets = [tensors(row)]
            size = sum(tensor.nbytes for tensor in sets[0].values())
            sets += [tensors(row) for _ in range(min(5, int(ROTATED_BYTES / size)) * (size > 12e6))]
        yield microseconds_in_graph(hkc.load(path)[row["kernel"]], sets) if path else None


def times(
    rows: list[Row], chip: str | None, pool: ThreadPoolExecutor, folder: str
) -> Iterator[float | None]:
    """In microseconds: estimated for the chip, or with none, measured on the card."""
    return pool.map(estimate, rows, itertools.repeat(chip)) if chip else measure(rows, pool, folder)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["problems", "time"])
    parser.add_argument("candidates", nargs="?", type=argparse.FileType(), default="-")
    parser.add_argument("--chip")
    options = parser.parse_args()
    if options.command == "problems":
        print(*map(json.dumps, problems(PROBLEMS)), sep="\n")
        return
    rows = [json.loads(line) for line in options.candidates]
    with ThreadPoolExecutor(os.cpu_count()) as pool, tempfile.TemporaryDirectory() as folder:
        for row, time in zip(rows, times(rows, options.chip, pool, folder), strict=True):
            if time:
                print(json.dumps(row | {"microseconds": round(time, 2)}), flush=True)


if __name__ == "__main__":
    main()
