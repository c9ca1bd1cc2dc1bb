#!/usr/bin/env python3
"""Times hkc's and Triton's PTX for sm_80, on this machine's card, which may be a newer one.

Prints a table of docs/targets.md. It needs hkc, PyTorch and Triton.
"""

import argparse
import ctypes
import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import hkc
import torch
from published import ROOT, triton_kernels
from race import take_turns
from torch.nn import functional

SIZE, HEADS = 4096, 64
# The tile's sides, warps and stages: those of Triton's own tutorials.
GEMMS = [(128, 256, 64, 8, 3), (256, 128, 32, 8, 4), (128, 128, 64, 4, 3), (128, 128, 32, 4, 4)]
ATTENTIONS = [(128, 64, 4, 3), (128, 64, 8, 3), (128, 32, 4, 3), (64, 64, 4, 2), (128, 128, 8, 2)]
# The entry's name, its PTX, its grid, its warps and its shared bytes.
Built = tuple[str, str, int, int, int]


def build(head: int | None, shape: tuple[int, ...]) -> Built:
    kernels, (*tile, warps, stages) = triton_kernels(), shape
    constants: dict[str, Any] = dict(zip(("BM", "BN", "BK"), tile))
    if head:
        kernel, types = kernels.attention, "*bf16 *bf16 *bf16 *bf16 i32 i32"
        constants = {"D": head, **constants, "CAUSAL": False, "ORDER": "naive_head_first"}
    else:
        kernel, types = kernels.gemm, "*bf16 *bf16 *bf16 i32 i32 i32"
        constants |= {"B_IS_KN": False, "WINDOW": 8, "CHUNK": 1}
    made = kernels.build(kernel, "sm_80", types, warps, stages=stages, **constants)
    grid = SIZE // tile[0] * (HEADS if head else SIZE // tile[1])
    return made.name, made.asm["ptx"], grid, warps, made.metadata.shared


def launcher(built: Built, *arguments: Any) -> Callable[[], None]:
    """Triton itself would load its cubin, which a newer card refuses."""
    name, ptx, grid, warps, shared = built
    cuda, module, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuModuleLoadData(ctypes.byref(module), ptx.encode())
    cuda.cuModuleGetFunction(ctypes.byref(function), module, name.encode())
    most_dynamic_shared = 8
    cuda.cuFuncSetAttribute(function, most_dynamic_shared, shared)
    values = [ctypes.c_int64(x if isinstance(x, int) else x.data_ptr()) for x in (*arguments, 0, 0)]

    def launch() -> None:
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        sizes = grid, 1, 1, 32 * warps, 1, 1, shared
        if error := cuda.cuLaunchKernel(function, *sizes, None, pointers, None):
            raise RuntimeError(f"CUDA error {error} in launching {name}")

    return launch


def compare(head: int | None, peers: list[Built], schedule: str) -> str:
    torch.manual_seed(0)
    shape = (3, 1, HEADS, SIZE, head) if head else (2, SIZE, SIZE)
    inputs = torch.randn(shape, dtype=torch.bfloat16, device="cuda")
    result = torch.empty_like(inputs[0])
    if head:
        expected, sizes = functional.scaled_dot_product_attention(*inputs), [HEADS, SIZE]
        kernel = hkc.load(
            ROOT / "examples/attention.tile", defines={"CAUSAL": 0}, schedule=schedule
        )
        ours = functools.partial(
            kernel["attention"], *(x.transpose(1, 2) for x in (*inputs, result))
        )
    else:
        expected, sizes = inputs[0] @ inputs[1].T, [SIZE] * 3
        kernel = hkc.load(ROOT / "examples/gemm.tile", schedule=schedule)
        ours = functools.partial(kernel["gemm"], *inputs, result)
    theirs = [launcher(built, *inputs, result, *sizes) for built in peers]
    launches: list[Callable[[], object]] = [ours, *theirs]
    for launch in launches:
        result.fill_(math.nan)
        launch()
        torch.testing.assert_close(result, expected, rtol=0.02, atol=0.02 * float(expected.std()))
    race = min((take_turns(ours, peer, 2, 5, 1) for peer in theirs), key=lambda own: own.ratio)
    name = f"Attention, d = {head}" if head else "GEMM"
    return f"| {name} | {race.milliseconds:.3f} | {race.ratio:.2f} | {schedule}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("gemm", "attention"):
        parser.add_argument(f"--{name}", nargs="+", default=[""], metavar="SCHEDULE")
    options = parser.parse_args()
    os.environ["HKC_CUDA_TARGET"] = "sm_80"
    shapes: dict[int | None, list[Any]] = {None: GEMMS, 64: ATTENTIONS, 128: ATTENTIONS}
    with ProcessPoolExecutor() as pool:
        builds = {head: [pool.submit(build, head, x) for x in own] for head, own in shapes.items()}
    print(f"| {torch.cuda.get_device_name()} | ms | Over Triton's best |")
    for head, futures in builds.items():
        for schedule in options.attention if head else options.gemm:
            print(compare(head, [future.result() for future in futures], schedule), flush=True)


if __name__ == "__main__":
    main()
