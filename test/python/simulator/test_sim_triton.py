"""Another compiler's GEMM and attention are right, and fault once their synchronisation is gone."""

import ctypes
import re

import ml_dtypes
import numpy as np
import pytest
from simulated import CHIPS, RDNA, Fault, Module, assemble

kernels = pytest.importorskip("triton_kernels")

TYPES = {
    "bf16": ml_dtypes.bfloat16,
    "fp16": np.float16,
    "fp32": np.float32,
    "fp64": np.float64,
    "i8": np.int8,
    "i32": np.int32,
    "fp8e4nv": ml_dtypes.float8_e4m3fn,
    "fp8e4b8": ml_dtypes.float8_e4m3fnuz,
}
VARIANTS = [("gfx90a", False), ("gfx942", False), ("gfx950", False), ("gfx950", True)]
VARIANTS += [(chip, False) for chip in RDNA]


def launch(compiled, chip, grid, *arguments, image=None):
    module = Module(image or compiled.asm["hsaco"], chip)
    threads, unused = compiled.metadata.warp_size * compiled.metadata.num_warps, ctypes.c_void_p()
    module.launch(
        compiled.name, grid, threads, *arguments, unused, unused, lds=compiled.metadata.shared
    )


def run_gemm(
    chip, direct, kind="bf16", tile=(128, 128, 64), waves=4, kn=True, edit=None, **options
):
    result = {"i8": "i32", "fp64": "fp64"}.get(kind, "fp32")
    bm, bn, bk = tile
    compiled = kernels.build(
        kernels.gemm,
        chip,
        f"*{kind} *{kind} *{result} i32 i32 i32",
        waves,
        direct,
        BM=bm,
        BN=bn,
        BK=bk,
        B_IS_KN=kn,
        WINDOW=2,
        CHUNK=1,
        **options,
    )
    m, n, k = 3 * bm, 2 * bn, 5 * bk
    random = np.random.default_rng(0)
    a, b = random.integers(-4, 5, (m, k)), random.integers(-4, 5, (k, n))
    c = np.zeros((m, n), TYPES[result])
    stored = np.ascontiguousarray(b if kn else b.T).astype(TYPES[kind])
    image = edit and assemble(edit(compiled.asm["amdgcn"]), chip)
    launch(compiled, chip, 6, a.astype(TYPES[kind]), stored, c, m, n, k, image=image)
    np.testing.assert_array_equal(c, a.astype(float) @ b)
    return compiled.asm["amdgcn"]


@pytest.mark.parametrize(("chip", "direct"), VARIANTS)
def test_gemm(chip, direct):
    text = run_gemm(chip, direct)
    assert ("ds_read_b64_tr_b16" in text) == (chip == "gfx950")
    assert bool(re.search(r"load_lds|offen lds", text)) == direct


def test_ping_pong_gemm():
    assert "s_setprio" in run_gemm("gfx942", False, "fp16", (256, 256, 64), 8, False, atom=16)


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(("kind", "atom"), [("fp8", 16), ("i8", 32), ("fp32", 32), ("fp64", 16)])
def test_gemm_types(chip, kind, atom):
    kind = {"gfx942fp8": "fp8e4b8", "gfx950fp8": "fp8e4nv"}.get(chip + kind, kind)
    depth = 16 if kind in ("fp32", "fp64") else 128
    assert "v_mfma" in run_gemm(chip, False, kind, (64, 64, depth), atom=atom)


@pytest.mark.parametrize(("chip", "direct"), VARIANTS)
@pytest.mark.parametrize(
    ("removed", "report"),
    [
        (r"s_barrier.*", "LDS race"),
        (r"vmcnt\(\d+\)|s_wait_loadcnt.*", "use before wait|LDS race"),
        (r"lgkmcnt\(\d+\)|s_wait_\w*dscnt.*", "use before wait|LDS race"),
    ],
)
def test_gemm_without_synchronisation(chip, direct, removed, report):
    def edit(text):
        return re.sub(r"s_waitcnt\s*\n", "\n", re.sub(removed, "", text))

    with pytest.raises(Fault, match=report):
        run_gemm(chip, direct, edit=edit)


@pytest.mark.parametrize(
    ("atom", "a_format", "b_format"),
    [(16, "e2m1", "e2m1"), (32, "e4m3", "e2m1"), (16, "e5m2", "e4m3")],
)
def test_scaled_gemm(atom, a_format, b_format):
    random, side = np.random.default_rng(1), 64

    def operand(name):
        kind = {"e2m1": "float4_e2m1fn", "e4m3": "float8_e4m3fn", "e5m2": "float8_e5m2"}[name]
        values = random.integers(-4, 5, (side, 256))
        codes = values.astype(getattr(ml_dtypes, kind)).view(np.uint8)
        scales = random.integers(125, 130, (side, 8))
        packed = codes[:, ::2] | codes[:, 1::2] << 4 if name == "e2m1" else codes
        return packed, scales.astype(np.uint8), values * np.exp2(scales - 127).repeat(32, 1)

    (a, scale_a, x), (b, scale_b, y) = operand(a_format), operand(b_format)
    compiled = kernels.build(
        kernels.scaled_gemm,
        "gfx950",
        "*u8 *u8 *u8 *u8 *fp32",
        4,
        atom=atom,
        S=side,
        A=a_format,
        B=b_format,
    )
    assert f"x{2048 // atom}_f8f6f4" in compiled.asm["amdgcn"]
    c = np.zeros((side, side), np.float32)
    launch(compiled, "gfx950", 1, a, b, scale_a, scale_b, c)
    np.testing.assert_array_equal(c, x @ y.T)


@pytest.mark.parametrize(
    ("chip", "direct", "causal"),
    [("gfx90a", False, True), ("gfx942", False, True), ("gfx950", True, False)]
    + [(chip, False, True) for chip in RDNA],
)
def test_attention(chip, direct, causal):
    heads, length, depth = 8, 256, 64 if chip in RDNA else 128
    compiled = kernels.build(
        kernels.attention,
        chip,
        "*bf16 *bf16 *bf16 *bf16 i32 i32",
        4,
        direct,
        D=depth,
        BM=128,
        BN=64,
        CAUSAL=causal,
        ORDER="head_first",
    )
    shape = (3, heads, length, depth)
    q, k, v = np.random.default_rng(2).standard_normal(shape).astype(ml_dtypes.bfloat16)
    o = np.zeros_like(q)
    launch(compiled, chip, heads * length // 128, q, k, v, o, heads, length)
    scores = q.astype(float) @ k.astype(float).swapaxes(1, 2) / depth**0.5
    weights = np.exp(scores) * (np.tri(length) if causal else 1)
    expected = weights / weights.sum(2, keepdims=True) @ v.astype(float)
    np.testing.assert_allclose(o.astype(float), expected, atol=0.02)
