#!/usr/bin/env python3
"""Sets the simulator's estimates beside figures that others measured on AMD cards.

Prints them as Markdown tables, estimated / published. It needs a build, and no GPU.
"""

import argparse
import contextlib
import ctypes
import importlib
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("HKC_BUILD", ROOT / "build"))
SIZES = [1024, 2048, 4096, 8192, 16384]
SMALL_TILES = "tile m = 128, n = 128, k = 64; waves = 8"
# HipKittens times each launch from an idle card, so its figures include the host's part. On its
# MI325X, a GEMM that is in none of these tables took 29.2 us that way, and 19,428 cycles at up to
# 2.1 GHz in a thread trace (its commit 171f9f27). Estimates already have 3.3 us for a launch.
MI325X_HOST_SECONDS = 29.2e-6 - 19_428 / 2.1e9 - 3.3e-6

Profile = dict[str, Any]
Table = Iterator[list[object]]


def profile(
    example: str, chip: str, schedule: str = "", kernel: str = "", *files: str, **sizes: int
) -> Profile:
    command = [str(BUILD / "bin/hkc"), "profile", f"{ROOT}/examples/{example}.tile"]
    command += [*files, "--chip", chip, "--json", *(f"-D{name}={n}" for name, n in sizes.items())]
    command += ["--schedule", schedule] * bool(schedule) + ["--kernel", kernel] * bool(kernel)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(result.stderr)
    return dict(json.loads(result.stdout))


def gemm(size: int, chip: str = "mi355x", schedule: str = "") -> Profile:
    return profile("gemm", chip, schedule, M=size, N=size, K=size)


def tflops(flops: float, result: Profile) -> float:
    return float(flops / result["estimated_seconds"] / 1e12)


def beside(estimate: float, published: float, digits: int = 0) -> str:
    return f"{estimate:.{digits}f} / {published} ({estimate / published - 1:+.0%})"


def grid_order() -> Table:
    yield ["Size", "Order", "L2 hits, %", "LLC hits, %", "TFLOP/s", "hkc's GEMM"]
    source = Path(__file__).with_name("shallow_gemm.hip").read_text()
    shallow = _from_tests("simulated").load_hip(source, "gfx950")
    for size, window, chunk, l2, llc, speed in [
        (9216, 0, 0, 55, 95, 1113),
        (9216, 7, 216, 79, 24, 991),
        (9216, 5, 25, 75, 93, 1145),
        (14592, 0, 0, 36, 76, 900),
        (14592, 8, 542, 79, 7, 980),
        (14592, 8, 64, 78, 55, 1068),
    ]:
        order = f"chiplet(window = {window}, chunk = {chunk})" if window else "linear"
        ours = gemm(size, schedule=f"tile m = 192, n = 256, k = 64; grid: order = {order}")
        with (
            _allocated([2 * size**2] * 3) as pointers,
            _from_tests("simulated").profiling() as result,
        ):
            arguments = *pointers, size, window or 1, chunk or 1
            shallow.launch("shallow", size // 192 * (size // 256), 512, *arguments, lds=128 << 10)
        hits = [f"{100 * result[f'{c}_hit_rate']:.0f} / {p}" for c, p in [("l2", l2), ("llc", llc)]]
        speeds = [beside(tflops(2 * size**3, each), speed) for each in (result, ours)]
        yield [size, f"`{order}`", *hits, *speeds]


def tiles() -> Table:
    yield ["Tile", "TFLOP/s"]
    for rows, speed in [(192, 1281), (256, 1610)]:
        result = gemm(8192, schedule=f"tile m = {rows}, n = 256, k = 64")
        yield [f"{rows} x 256", beside(tflops(2 * 8192**3, result), speed)]


def gemm_sizes() -> Table:
    yield ["TFLOP/s", *SIZES]
    for chip, speeds in [
        ("mi355x", [139, 665, 1413, 1610, 1571]),
        ("mi325x", [60, 298, 714, 749, 714]),
    ]:
        # HipKittens has smaller tiles for the two smallest sizes.
        results = [gemm(n, chip, SMALL_TILES * (n < 4096)) for n in SIZES]
        cells = [beside(tflops(2 * n**3, r), p) for n, r, p in zip(SIZES, results, speeds)]
        yield [chip.upper(), *cells]
        if chip == "mi325x":
            times = [r["estimated_seconds"] + MI325X_HOST_SECONDS for r in results]
            cells = [beside(2 * n**3 / t / 1e12, p) for n, t, p in zip(SIZES, times, speeds)]
            yield ["The same, with the host's time", *cells]


def attention() -> Table:
    yield ["TFLOP/s", *SIZES]
    for depth, causal, speeds in [
        (128, 0, [1000, 1154, 1262, 1298, 1326]),
        (128, 1, [718, 933, 1085, 1216, 1259]),
        (64, 0, [770, 898, 934, 961, 979]),
    ]:
        cells = []
        for n, speed in zip(SIZES, speeds):
            result = profile("attention", "mi355x", B=16, S=n, H=64, HKV=8, D=depth, CAUSAL=causal)
            cells.append(beside(tflops(4 * 16 * 64 * n * n * depth / (1 + causal), result), speed))
        yield [f"d = {depth}, {'causal' if causal else 'full'}", *cells]


def mappings() -> Table:
    """The paper's kernel is Triton's, in blocks of 128 x 64, so the estimates are for one such."""
    yield ["Order", "L2 hits at 32K, %", "At 128K", "Published", "Speed", "Published", "hkc's"]
    kernels = triton_kernels()
    types = "*bf16 *bf16 *bf16 *bf16 i32 i32"
    shape = {"D": 128, "BM": 128, "BN": 64, "CAUSAL": False}
    first: list[float] = []
    for order, hits, speed in [
        ("head_first", "90 to 96", "1"),
        ("naive_head_first", "40 to 60", "down to 0.90"),
        ("block_first", "about 1", "0.64 to 0.70"),
        ("swizzled_block_first", "about 1", "0.64 to 0.70"),
    ]:
        compiled = kernels.build(
            kernels.attention, "gfx942", types, 4, wide=True, ORDER=order, **shape
        )
        results = [
            profile_triton(compiled, "mi300x", n, [2 * 128 * n * 128] * 4, 128, n)
            for n in (1 << 15, 1 << 17)
        ]
        schedule = f"tile i = 128, j = 64; grid: order = {order}(h)"
        ours = profile(
            "attention", "mi300x", schedule, B=1, S=1 << 17, H=128, HKV=128, D=128, CAUSAL=0
        )
        times = [result["estimated_seconds"] for result in (results[1], ours)]
        first = first or times
        rates = [f"{100 * result['l2_hit_rate']:.1f}" for result in results]
        relative = [f"{base / time:.2f}" for base, time in zip(first, times)]
        yield [f"`{order}(h)`", *rates, hits, relative[0], speed, relative[1]]


def layernorm() -> Table:
    yield ["Microseconds", *SIZES]
    cells = []
    for n, time in zip(SIZES, [63, 163, 303, 562, 1104]):
        result = profile("layernorm", "mi355x", kernel="residual_layernorm", T=16 * n, N=2048)
        cells.append(beside(1e6 * result["estimated_seconds"], time))
    yield ["Residual and LayerNorm", *cells]


def _from_tests(name: str) -> Any:
    if (folder := str(ROOT / "test/python/simulator")) not in sys.path:
        sys.path.insert(0, folder)
    return importlib.import_module(name)


@contextlib.contextmanager
def _allocated(sizes: list[int]) -> Iterator[list[ctypes.c_void_p]]:
    simulated = _from_tests("simulated")
    pointers = [ctypes.c_void_p() for _ in sizes]
    for pointer, size in zip(pointers, sizes):
        simulated.check(simulated.hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(size)))
    yield pointers
    for pointer in pointers:
        simulated.hip.hipFree(pointer)


def triton_kernels() -> Any:
    """The kernels that test the simulator with another compiler's machine code."""
    return _from_tests("triton_kernels")


def profile_triton(compiled: Any, chip: str, grid: int, tensors: list[int], *sizes: int) -> Profile:
    """`tensors` are sizes in bytes."""
    simulated = _from_tests("simulated")
    module = simulated.Module(compiled.asm["hsaco"], chip)
    threads = compiled.metadata.warp_size * compiled.metadata.num_warps
    with _allocated(tensors) as pointers, simulated.profiling() as result:
        arguments = *pointers, *sizes, ctypes.c_void_p(), ctypes.c_void_p()
        module.launch(compiled.name, grid, threads, *arguments, lds=compiled.metadata.shared)
    return dict(result)


def triton() -> Table:
    kernels = triton_kernels()
    yield ["TFLOP/s", *SIZES]
    shape = {"BM": 256, "BN": 256, "BK": 64, "B_IS_KN": False, "WINDOW": 8, "CHUNK": 32}
    types = "*bf16 *bf16 *fp32 i32 i32 i32"
    compiled = kernels.build(kernels.gemm, "gfx950", types, 8, True, atom=16, **shape)
    cells = []
    for n, speed in zip(SIZES, [59, 271, 934, 1091, 1086]):
        result = profile_triton(
            compiled, "mi355x", (n // 256) ** 2, [2 * n * n, 2 * n * n, 4 * n * n], n, n, n
        )
        cells.append(beside(tflops(2 * n**3, result), speed))
    yield ["GEMM", *cells]

    types = "*bf16 *bf16 *bf16 *bf16 i32 i32"
    for depth, speeds in [(128, [687, 839, 923, 974, 988]), (64, [604, 732, 817, 854, 865])]:
        shape = {"D": depth, "BM": 256, "BN": 64, "CAUSAL": False}
        compiled = kernels.build(kernels.attention, "gfx950", types, 8, True, ORDER="", **shape)
        cells = []
        for n, speed in zip(SIZES, speeds):
            result = profile_triton(compiled, "mi355x", n, [2 * 256 * n * depth] * 4, 256, n)
            cells.append(beside(tflops(4 * 256 * n * n * depth, result), speed))
        yield [f"Attention, d = {depth}", *cells]


def print_tables(parser: argparse.ArgumentParser, makers: list[Callable[[], Table]]) -> None:
    tables = {maker.__name__: maker for maker in makers}
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(tables)}")
    names = parser.parse_args().tables or list(tables)
    if unknown := set(names) - set(tables):
        parser.error(f"there is no table {min(unknown)}; there are {', '.join(tables)}")
    for name in names:
        print(f"\n{name}\n")
        for index, row in enumerate(tables[name]()):
            print("|", " | ".join(map(str, row)), "|", flush=True)
            if index == 0:
                print("|---" * len(row) + "|")


if __name__ == "__main__":
    print_tables(
        argparse.ArgumentParser(description=__doc__),
        [grid_order, tiles, gemm_sizes, attention, mappings, layernorm, triton],
    )
