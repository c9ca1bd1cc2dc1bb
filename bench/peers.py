#!/usr/bin/env python3
"""Sets hkc beside Triton on AMD, under the same model, and times both compilers.

Prints tables of docs/performance.md and sparsity.md. It needs a build and Triton, and no GPU.
"""

import argparse
import itertools
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from published import (
    BUILD,
    ROOT,
    Table,
    gemm,
    print_tables,
    profile,
    profile_triton,
    tflops,
    triton_kernels,
)

CHIPS = {"mi355x": "gfx950", "mi300x": "gfx942"}
LDS_BYTES = {"gfx950": 160 << 10, "gfx942": 64 << 10}
SIZE = 8192
HEADS, LENGTH = 256, 4096


def triton_gemm(
    target: str, tile: tuple[int, int, int] = (256, 256, 64), waves: int = 8, atom: int = 16
) -> Any:
    kernels = triton_kernels()
    shape = dict(zip(("BM", "BN", "BK"), tile), B_IS_KN=False, WINDOW=8, CHUNK=32)
    types = "*bf16 *bf16 *bf16 i32 i32 i32"
    return kernels.build(kernels.gemm, target, types, waves, target == "gfx950", atom=atom, **shape)


def triton_attention(target: str, rows: int = 256, keys: int = 64, stages: int = 2) -> Any:
    kernels = triton_kernels()
    shape = {"D": 128, "BM": rows, "BN": keys, "CAUSAL": False, "ORDER": ""}
    types, direct = "*bf16 *bf16 *bf16 *bf16 i32 i32", target == "gfx950"
    return kernels.build(kernels.attention, target, types, rows // 32, direct, stages, **shape)


def gemm_speeds(chip: str) -> Iterator[float]:
    tiles = [(256, 256, 64), (256, 256, 32), (256, 128, 64), (128, 128, 64)]
    for tile, atom in itertools.product(tiles, (16, 32)):
        compiled = triton_gemm(CHIPS[chip], tile, 8 if tile[0] == 256 else 4, atom)
        if compiled.metadata.shared <= LDS_BYTES[CHIPS[chip]]:
            grid = SIZE // tile[0] * (SIZE // tile[1])
            result = profile_triton(compiled, chip, grid, [2 * SIZE**2] * 3, SIZE, SIZE, SIZE)
            yield tflops(2 * SIZE**3, result)


def attention_speeds(chip: str) -> Iterator[float]:
    for rows, keys, stages in itertools.product((256, 128), (64, 32), (2, 4)):
        compiled = triton_attention(CHIPS[chip], rows, keys, stages)
        if compiled.metadata.shared <= LDS_BYTES[CHIPS[chip]]:
            tensors = [2 * HEADS * LENGTH * 128] * 4
            result = profile_triton(compiled, chip, HEADS * LENGTH // rows, tensors, HEADS, LENGTH)
            yield tflops(4 * HEADS * LENGTH**2 * 128, result)


def triton() -> Table:
    yield ["TFLOP/s", "hkc", "Triton's best"]
    for chip in CHIPS:
        sizes = {"B": 4, "S": LENGTH, "H": HEADS // 4, "HKV": HEADS // 4, "D": 128, "CAUSAL": 0}
        forward = profile("attention", chip, "", "", **sizes)
        for name, ours, theirs in [
            ("GEMM", tflops(2 * SIZE**3, gemm(SIZE, chip)), gemm_speeds),
            ("Attention", tflops(4 * HEADS * LENGTH**2 * 128, forward), attention_speeds),
        ]:
            best = max(theirs(chip))
            yield [f"{name}, {chip.upper()}", f"{ours:.0f}", f"{best:.0f}"]


def overlaps() -> Table:
    yield ["Schedule", "TFLOP/s"]
    for schedule in [
        "tile m = 256, n = 256; loop k: overlap = pingpong",
        "tile m = 256, n = 256; waves = 4",
        "tile m = 128, n = 256; loop k: overlap = producer",
    ]:
        yield [f"`{schedule}`", f"{tflops(2 * SIZE**3, gemm(SIZE, schedule=schedule)):.0f}"]


def sparse() -> Table:
    """A quarter of the blocks is kept, drawn from the whole matrix."""
    yield ["Over the dense GEMM", "2:4", "BSR"]
    side = SIZE // 128
    rows, columns = np.divmod(
        np.sort(np.random.default_rng(0).permutation(side**2)[: side**2 // 4]), side
    )
    with tempfile.TemporaryDirectory() as scratch:
        np.save(f"{scratch}/Columns.npy", columns.astype(np.int32))
        np.save(f"{scratch}/Starts.npy", np.searchsorted(rows, range(side + 1)).astype(np.int32))
        files = [f"{name}={scratch}/{name}.npy" for name in ("Columns", "Starts")]
        sizes = {"T": SIZE, "N": SIZE, "K": SIZE}
        for chip in CHIPS:
            dense = gemm(SIZE, chip)["estimated_seconds"]
            results = [
                profile("gemm_2_4", chip, "", "linear_2_4", **sizes),
                profile("gemm_bsr", chip, "", "linear_bsr", *files, BN=128, BK=128, **sizes),
            ]
            yield [chip.upper(), *(f"{dense / r['estimated_seconds']:.1f}" for r in results)]


def compile_times() -> Table:
    """The least of five runs. hkc's is a whole process; Triton's is a call in a warm one."""
    yield ["Seconds, for gfx950", "hkc", "Triton"]
    os.environ["TRITON_ALWAYS_COMPILE"] = "1"
    kernels: list[tuple[str, list[str], Callable[[str], object]]] = [
        ("gemm", [], triton_gemm),
        ("attention", ["-DD=128", "-DCAUSAL=0"], triton_attention),
    ]
    for name, defines, peer in kernels:
        ours, theirs = [], []
        with tempfile.TemporaryDirectory() as scratch:
            command = [f"{BUILD}/bin/hkc", "compile", f"{ROOT}/examples/{name}.tile", *defines]
            for _ in range(5):
                triton_kernels().build.cache_clear()
                start = time.perf_counter()
                subprocess.run(
                    [*command, "--target=gfx950", "-o", f"{scratch}/a.hsaco"], check=True
                )
                middle = time.perf_counter()
                peer("gfx950")
                ours.append(middle - start)
                theirs.append(time.perf_counter() - middle)
        yield [f"`{name}`", f"{min(ours):.2f}", f"{min(theirs):.2f}"]


if __name__ == "__main__":
    print_tables(
        argparse.ArgumentParser(description=__doc__), [triton, overlaps, sparse, compile_times]
    )
