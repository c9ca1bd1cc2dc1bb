#!/usr/bin/env python3
"""Counts the instructions for each matrix instruction in hkc's and Triton's inner loops.

Prints a table of docs/targets.md. It needs a build and Triton, and no GPU.
"""

import argparse
import itertools
from collections.abc import Iterator

from peers import triton_gemm
from published import Profile, Table, print_tables, profile, profile_triton, triton_kernels

CHIPS = {"mi210": "gfx90a", "rx7900xtx": "gfx1100", "strix-halo": "gfx1151", "rx9070xt": "gfx1201"}
SIZE, HEADS, LDS_BYTES = 4096, 32, 64 << 10


def per_product(result: Profile) -> float:
    """Of the instructions that run at least half as often as the matrix instructions do."""
    rows = result["instructions"]
    products = [row["count"] for row in rows if row["text"].startswith(("v_mfma", "v_wmma"))]
    often = max(products) / 2
    in_all = sum(row["count"] for row in rows if row["count"] >= often)
    return float(in_all / sum(count for count in products if count >= often))


def gemms(chip: str) -> Iterator[Profile]:
    tiles = [(256, 256), (256, 128), (128, 128), (128, 64)]
    for tile, depth, waves in itertools.product(tiles, (32, 64), (4, 8)):
        compiled = triton_gemm(CHIPS[chip], (*tile, depth), waves)
        if compiled.metadata.shared <= LDS_BYTES and compiled.asm["amdgcn"].count("Spill") == 0:
            grid = SIZE // tile[0] * (SIZE // tile[1])
            yield profile_triton(compiled, chip, grid, [2 * SIZE**2] * 3, SIZE, SIZE, SIZE)


def attentions(chip: str, head: int) -> Iterator[Profile]:
    kernels = triton_kernels()
    types = "*bf16 *bf16 *bf16 *bf16 i32 i32"
    for rows, keys, waves, stages in itertools.product((128, 64), (64, 32), (4, 8), (1, 2)):
        shape = {"D": head, "BM": rows, "BN": keys, "CAUSAL": False, "ORDER": ""}
        compiled = kernels.build(
            kernels.attention, CHIPS[chip], types, waves, False, stages, **shape
        )
        if (
            rows >= 16 * waves
            and compiled.metadata.shared <= LDS_BYTES
            and compiled.asm["amdgcn"].count("Spill") == 0
        ):
            tensors = [2 * HEADS * SIZE * head] * 4
            yield profile_triton(compiled, chip, HEADS * SIZE // rows, tensors, HEADS, SIZE)


def loops() -> Table:
    """Triton's figures are each the best of its configurations that do not spill."""
    yield ["Loop", "Instructions", "Triton's", "ms", "Triton's", "Bank conflicts"]
    for chip, target in CHIPS.items():
        rows = {"GEMM": (profile("gemm", chip, M=SIZE, N=SIZE, K=SIZE), list(gemms(chip)))}
        for head in (64, 128):
            ours = profile("attention", chip, B=1, S=SIZE, H=HEADS, HKV=HEADS, D=head, CAUSAL=0)
            rows[f"Attention, d = {head}"] = ours, list(attentions(chip, head))
        for name, (ours, theirs) in rows.items():
            cells = [
                f"{min(map(figure, side)):.2f}" if side else "spills"
                for figure in (per_product, lambda result: 1e3 * result["estimated_seconds"])
                for side in ([ours], theirs)
            ]
            yield [f"{name}, {target}", *cells, int(ours["lds_conflict_cycles"])]


if __name__ == "__main__":
    print_tables(argparse.ArgumentParser(description=__doc__), [loops])
