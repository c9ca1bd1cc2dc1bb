"""The matrix shapes that Triton's kernels do not reach, against products formed by NumPy."""

import ml_dtypes
import numpy as np
import pytest
from simulated import run_assembly

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "i8": np.int8,
    "f32": np.float32,
    "xf32": np.float32,
    "fp8": ml_dtypes.float8_e4m3fn,
    "bf8": ml_dtypes.float8_e5m2,
}


def execute(chip, mnemonic, a, b, c, indices=None, modifiers=""):
    """Operands are [lane, element]. The instruction's result comes back in the shape of c."""
    data, operands = np.zeros((64, 64), np.uint32), []
    for first, operand in [(0, c), (32, a), (40, b), (48, indices)]:
        if operand is not None:
            words = np.ascontiguousarray(operand).view(np.uint32)
            data[:, first : first + words.shape[1]] = words
            operands.append(f"v[{8 + first}:{7 + first + words.shape[1]}]")
    pieces = [(f"v[{8 + i}:{11 + i}]", f"s[4:5] offset:{4 * i}") for i in range(0, 52, 4)]
    listed = ", ".join(operands if indices is not None else operands + operands[:1])
    body = [
        "v_lshlrev_b32 v0, 8, v0",
        *[f"global_load_dwordx4 {registers}, v0, {place}" for registers, place in pieces],
        "s_waitcnt vmcnt(0)",
        f"{mnemonic} {listed} {modifiers}",
        "s_nop 15\ns_nop 7",
        *[f"global_store_dwordx4 v0, {registers}, {place}" for registers, place in pieces],
    ]
    run_assembly("\n".join(body), chip, data)
    return data.view(c.dtype)[:, : c.shape[1]]


def to_lanes(matrix):
    """[side, K] to [lane, element]."""
    return matrix.reshape(len(matrix), 64 // len(matrix), -1).swapaxes(0, 1).reshape(64, -1)


def result_to_lanes(matrix):
    side = len(matrix)
    return matrix.reshape(-1, 64 // side, 4, side).transpose(1, 3, 0, 2).reshape(64, -1)


def integers(*shape):
    return np.random.default_rng(shape).integers(-3, 4, shape)


@pytest.mark.parametrize("side", [16, 32])
@pytest.mark.parametrize(
    ("chip", "kinds", "depth"),
    [
        ("gfx90a", "f16", 16),
        ("gfx90a", "i8", 16),
        ("gfx942", "xf32", 8),
        ("gfx942", "f32", 4),
        ("gfx950", "fp8_bf8", 32),
        ("gfx950", "i8", 64),
    ],
)
def test_dense(chip, kinds, depth, side):
    depth = depth * 16 // side
    (a, b), c = integers(2, side, depth), integers(side, side)
    name, result = ("i32", np.int32) if kinds == "i8" else ("f32", np.float32)
    first, second = (TYPES[kinds.split("_")[i]] for i in (0, -1))
    operands = (
        to_lanes(a).astype(first),
        to_lanes(b).astype(second),
        result_to_lanes(c).astype(result),
    )
    between = "" if chip == "gfx90a" else "_"
    d = execute(chip, f"v_mfma_{name}_{side}x{side}x{depth}{between}{kinds}", *operands)
    np.testing.assert_array_equal(d, result_to_lanes(a @ b.T + c))


@pytest.mark.parametrize(("chip", "total"), [("gfx90a", 0), ("gfx942", 2**-11)])
def test_subnormal_operands(chip, total):
    a, b = np.full((64, 4), 2**-15, np.float16), np.ones((64, 4), np.float16)
    d = execute(chip, "v_mfma_f32_16x16x16f16", a, b, np.zeros((64, 4), np.float32))
    np.testing.assert_array_equal(d, total)


@pytest.mark.parametrize("side", [4, 16, 32])
@pytest.mark.parametrize(("kind", "depth"), [("f32", 1), ("bf16", 4)])
def test_blocks(kind, depth, side):
    blocks = 64 // side
    a, b = integers(2, blocks, side, depth)
    d = a @ b.swapaxes(1, 2)
    d = d.swapaxes(1, 2).reshape(64, 4) if side == 4 else np.hstack([result_to_lanes(x) for x in d])
    operands = [x.reshape(64, depth).astype(TYPES[kind]) for x in (a, b)]
    mnemonic = f"v_mfma_f32_{side}x{side}x{depth}_{blocks}b_{kind}"
    np.testing.assert_array_equal(
        execute("gfx942", mnemonic, *operands, np.ones(d.shape, np.float32)), d + 1
    )


@pytest.mark.parametrize("side", [16, 32])
@pytest.mark.parametrize(
    ("chip", "kind", "depth"),
    [("gfx942", "f16", 32), ("gfx942", "i8", 64), ("gfx950", "bf16", 64), ("gfx950", "i8", 128)],
)
def test_sparse(chip, kind, depth, side):
    depth = depth * 16 // side
    kept, b = integers(side, depth // 4, 2), integers(side, depth)
    places = np.sort(np.random.default_rng(0).random((side, depth // 4, 4)).argsort()[..., :2])
    a = np.zeros((side, depth // 4, 4), int)
    np.put_along_axis(a, places, kept, 2)
    fields = to_lanes(places.reshape(side, -1))
    bits, indices = 2 * fields.shape[1], (fields << 2 * np.arange(fields.shape[1])).sum(1)
    chosen = 32 // bits - 1
    lanes_of_b = np.hstack([to_lanes(part) for part in np.hsplit(b, 1 + (chip == "gfx950"))])
    name, result = ("i32", np.int32) if kind == "i8" else ("f32", np.float32)
    d = execute(
        chip,
        f"v_smfmac_{name}_{side}x{side}x{depth}_{kind}",
        to_lanes(kept.reshape(side, -1)).astype(TYPES[kind]),
        lanes_of_b.astype(TYPES[kind]),
        np.ones((64, side * side // 64), result),
        (indices << bits * chosen).astype(np.uint32)[:, None],
        f"abid:{chosen}",
    )
    np.testing.assert_array_equal(d, result_to_lanes(a.reshape(side, depth) @ b.T + 1))
