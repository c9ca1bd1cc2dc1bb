"""Runs kernels for the chips without WGMMA on the host, by the model of their warps in warps.h."""

import ctypes
import math
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[1]))

from endtoend.case import DTYPES, Array

ROOT = Path(__file__).resolve().parents[3]
HKC = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve() / "bin" / "hkc"
CLANG = shutil.which("clang++-22") or "clang++"
LONG = pytest.mark.skipif(not os.environ.get("HKC_LONG_TESTS"), reason="a long test")


def call_of(statement: re.Match[str]) -> str:
    """The model's call for a statement of inline PTX, which is known by its last instruction."""
    strings, *lists = re.split(r'(?<=")\s*:', statement[1], maxsplit=1)
    text = "".join(re.findall(r'"(.*?)"', strings))
    pairs = re.findall(r'"([=+]?)\w"(\(.*?\))(?=\s*(?:,\s*"|:|$))', "".join(lists), re.DOTALL)
    given = [f"host::{'out' if writes else 'in'}{value}" for writes, value in pairs]
    operands = [
        given[int(number)] if mark else f"host::in({number})"
        for mark, number in re.findall(r"(?<=[ {\[])(%?)(\d+)\b", text)
    ]
    opcodes = re.findall(r"(?:^|;)\s*([a-z][\w.:]+)", text)
    return f'host::run("{opcodes[-1]}", {{{", ".join(operands)}}});' if opcodes else ";"


def for_host(source: str) -> str:
    source = subprocess.check_output([CLANG, "-E", "-P", "-xc++", "-"], input=source, text=True)
    source = re.sub(r"\basm(?: volatile)?\((.*?)\);", call_of, source, flags=re.DOTALL)
    source = re.sub(
        r"using shared_pointer = .*",
        "T *shared_pointer(u64 address) { return (T *)(host::shared + address); }",
        source,
    )
    source = source.replace("u64(shared_pointer<char>(shared_memory))", "0")
    return '#include "warps.h"\n' + source.replace("__nvvm_", "host::")


def stored(x: Array) -> Array:
    if x.dtype != DTYPES["f4e2m1"]:
        return np.ascontiguousarray(x)
    codes = x.view(np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4


def run(folder: Path, program: str, target: str, schedule: str, **tensors: Array) -> str:
    """Runs a kernel whose grid tiles C[M, N], and gives its source."""
    (folder / "k.tile").write_text(program)
    command = [str(HKC), "compile", "k.tile", "--target", target, "--schedule", schedule]
    source = subprocess.check_output(
        command, cwd=folder, env=os.environ | {"HKC_PTXAS": ""}, text=True
    )
    held = {name: stored(x) for name, x in tensors.items()}
    values = dict(zip("MN", tensors["C"].shape, strict=True), K=tensors["A"].shape[1])
    values |= {f"{name}_stride0": x.shape[1] for name, x in tensors.items()}
    values |= {name: x.ctypes.data for name, x in held.items()}
    [(threads, parameters)] = re.findall(r"\nHK_KERNEL\((\d+).*\nproduct\(([^)]*)", source)
    arguments = [
        f"({kind}){values[name]}"
        for kind, name in re.findall(r"([^,]+?)\b(\w+)(?:,|$)", parameters)
    ]
    [tile] = re.findall(r"tile m = (\d+), n = (\d+)", source)
    points = math.prod(-(-values[size] // int(step)) for size, step in zip("MN", tile, strict=True))
    entry = f"""extern "C" void start() {{
      using namespace hk_product;
      host::launch({points}, {threads}, [] {{ product({", ".join(arguments)}); }});
    }}"""
    flags = ["-std=c++20", "-O1", "-fno-unroll-loops", "-fno-strict-aliasing", "-w", "-shared"]
    flags += ["-fPIC", f"-I{Path(__file__).parent}", "-o", str(folder / "k.so"), "-xc++", "-"]
    text = for_host(source).replace("#pragma unroll", "") + entry
    subprocess.run([CLANG, *flags], input=text, text=True, check=True)
    ctypes.CDLL(str(folder / "k.so")).start()
    return source


def kernel(parameters: str, left: str, right: str, result: str = "f32") -> str:
    return f"""kernel product({parameters}, out C: {result}[M, N]) {{
      require K % 32 == 0
      grid m in tiles(M), n in tiles(N) {{
        var acc = {result}[m, n](0)
        for k in tiles(K) {{ acc += dot[k]({left}, {right}) }}
        C[m, n] = acc
      }}
    }}"""


def numbers(rng: np.random.Generator, kind: str, *shape: int) -> Array:
    """Every value of `f4e2m1`, or of the integers among those. Their sums are exact."""
    return (
        rng.uniform(-6, 6, shape).astype(DTYPES["f4e2m1"]).astype(np.float32).astype(DTYPES[kind])
    )


def wide(x: Array) -> Array:
    return x.astype(np.float64)


@pytest.mark.parametrize(
    ("a", "b", "schedule"),
    [
        ("f8e4m3", "f8e4m3", ""),
        ("f4e2m1", "f4e2m1", ""),
        ("f4e2m1", "f8e5m2", ""),
        *(
            pytest.param(a, b, schedule, marks=LONG)
            for a, b in [("f8e5m2", "f8e4m3"), ("f8e4m3", "f4e2m1"), ("f4e2m1", "f4e2m1")]
            for schedule in [
                "tile m = 16, n = 8, k = 32; waves = 1",
                "tile m = 48, n = 24, k = 96",
                "tile m = 64, n = 64, k = 256; waves = 8",
                "tile m = 32, n = 128, k = 64; loop k: stages = 1",
            ]
        ),
    ],
)
def test_block_scaled(tmp_path: Path, a: str, b: str, schedule: str) -> None:
    rng = np.random.default_rng(0)
    x, w = numbers(rng, a, 136, 416), numbers(rng, b, 72, 416)
    sx, sw = (2.0 ** rng.integers(-2, 2, (len(each), 13)) for each in (x, w))
    program = kernel(
        f"A: {a}[M, K], B: {b}[N, K], SA: e8m0[M, K / 32], SB: e8m0[N, K / 32]",
        "bf16(A[m, k] * SA[m, k / 32])",
        "bf16(B[n, k] * SB[n, k / 32])",
    )
    c = np.full((136, 72), np.nan, np.float32)
    scales = {"SA": sx.astype(ml_dtypes.float8_e8m0fnu), "SB": sw.astype(ml_dtypes.float8_e8m0fnu)}
    assert ".block_scale" in run(tmp_path, program, "sm_120a", schedule, A=x, B=w, C=c, **scales)
    np.testing.assert_array_equal(c, (wide(x) * sx.repeat(32, 1)) @ (wide(w) * sw.repeat(32, 1)).T)


@pytest.mark.parametrize(
    ("kind", "target"),
    [
        ("f8e4m3", "sm_89"),
        pytest.param("f8e5m2", "sm_120a", marks=LONG),
        pytest.param("i8", "sm_86", marks=LONG),
        pytest.param("bf16", "sm_80", marks=LONG),
    ],
)
def test_dense(tmp_path: Path, kind: str, target: str) -> None:
    """The last two also run on a card, and so check the model."""
    rng = np.random.default_rng(0)
    x, w = numbers(rng, kind, 136, 288), numbers(rng, kind, 72, 288)
    result = "i32" if kind == "i8" else "f32"
    program = kernel(f"A: {kind}[M, K], B: {kind}[N, K]", "A[m, k]", "B[n, k]", result)
    c = np.full((136, 72), 77, np.int32 if kind == "i8" else np.float32)
    source = run(tmp_path, program, target, "", A=x, B=w, C=c)
    assert "shared_read<" not in source
    np.testing.assert_array_equal(c, wide(x) @ wide(w).T)


@pytest.mark.parametrize(
    ("kind", "target", "schedule"),
    [
        ("bf16", "sm_86", ""),
        ("f8e4m3", "sm_120a", ""),
        *(
            pytest.param(kind, target, schedule, marks=LONG)
            for kind, target in [("f16", "sm_120a"), ("i8", "sm_80"), ("f8e5m2", "sm_89")]
            for schedule in ["", "tile m = 24, n = 48, k = 96", "tile m = 8, n = 16, k = 32"]
        ),
    ],
)
def test_sparse(tmp_path: Path, kind: str, target: str, schedule: str) -> None:
    rng = np.random.default_rng(0)
    x, kept = numbers(rng, kind, 136, 288), numbers(rng, kind, 72, 144)
    places = np.sort(rng.random((72, 72, 4)).argsort()[..., :2])
    w = np.zeros((72, 72, 4))
    np.put_along_axis(w, places, wide(kept).reshape(places.shape), 2)
    index = (places.reshape(72, 18, 8) << np.arange(0, 16, 2)).sum(2).astype(np.uint16).T
    result = "i32" if kind == "i8" else "f32"
    parameters = f"A: {kind}[M, K], B: {kind}[N, K / 2], Index: u16[K / 16, N]"
    program = kernel(parameters, "A[m, k]", "sparse[k](B[n, k / 2], Index[k / 16, n])", result)
    c = np.full((136, 72), 77, np.int32 if kind == "i8" else np.float32)
    assert "mma.sp" in run(tmp_path, program, target, schedule, A=x, B=kept, Index=index, C=c)
    np.testing.assert_array_equal(c, wide(x) @ w.reshape(72, 288).T)
