"""RDNA's own rules: the layouts of WMMA, its counters, its split barrier and its hazards."""

import ml_dtypes
import numpy as np
import pytest
from simulated import RDNA, Fault, load_hip, run_assembly

LANE, ELEMENT = np.arange(32)[:, None], np.arange(16)[None, :]


@pytest.mark.parametrize(
    ("chip", "name", "kind", "held"),
    [
        ("gfx1100", "f32_16x16x16_f16_w32", np.float16, "vec<f16, 16>"),
        ("gfx1151", "f32_16x16x16_bf16_w32", ml_dtypes.bfloat16, "vec<i16, 16>"),
        ("gfx1201", "f32_16x16x16_f16_w32_gfx12", np.float16, "vec<f16, 8>"),
        ("gfx1201", "f32_16x16x16_bf8_bf8_w32_gfx12", ml_dtypes.float8_e5m2, "vec<i32, 2>"),
    ],
)
def test_wmma_has_the_layouts_of_amds_calculator(chip, name, kind, held):
    module = load_hip(
        f"""KERNEL k({held} *a, {held} *b, vec<f32, 8> *c) {{
            c[TID] = __builtin_amdgcn_wmma_{name}(a[TID], b[TID], c[TID]); }}""",
        chip,
    )
    a, b, c = np.random.default_rng(0).integers(-4, 5, (3, 16, 16))
    half, e = LANE // 16, ELEMENT[:, :8]
    if chip != "gfx1201":
        k, row = ELEMENT, 2 * e + half
    else:
        k = 8 * (e // 4) + 4 * half + e % 4 if kind is np.float16 else 8 * half + e
        row = 8 * half + e
    left, sums = a[LANE % 16, k].astype(kind), c[row, LANE % 16].astype(np.float32)
    right = np.ascontiguousarray(b[k, LANE % 16]).astype(kind)
    module.launch("k", 1, 32, left, right, sums)
    np.testing.assert_array_equal(sums, (a @ b + c)[row, LANE % 16])
    if chip != "gfx1201":
        left[20, 3] += 1
        with pytest.raises(Fault, match="lanes 16 to 31 must hold the same"):
            module.launch("k", 1, 32, left, right, sums)


@pytest.mark.parametrize("chip", RDNA)
def test_a_later_store_does_not_count_towards_a_load(chip):
    wait = "s_wait_loadcnt {}" if chip == "gfx1201" else "s_waitcnt vmcnt({})"
    body = f"""v_lshlrev_b32 v1, 2, v0
        global_load_b32 v2, v1, s[4:5]
        global_store_b32 v1, v0, s[4:5] offset:1024
        {wait}
        v_add_nc_u32 v2, 1, v2"""
    assert run_assembly(body.format(0), chip)[256 + 63] == 63
    with pytest.raises(Fault, match="use before wait"):
        run_assembly(body.format(1), chip)


def test_a_split_barrier_orders_what_came_before_its_signal():
    def exchange(*steps):
        return f"""v_lshlrev_b32 v1, 2, v0
            v_xor_b32 v2, 128, v1
            {chr(10).join(steps)}
            ds_load_b32 v3, v2
            s_wait_dscnt 0
            global_store_b32 v1, v3, s[4:5]"""

    write, signal = "ds_store_b32 v1, v0\ns_wait_dscnt 0", "s_barrier_signal -1"
    wait = "s_barrier_wait -1"
    result = run_assembly(exchange(write, signal, wait), "gfx1201")
    np.testing.assert_array_equal(result[:64], np.arange(64) ^ 32)
    for steps, report in [
        ((signal, write, wait), "LDS race"),
        ((write, signal), "LDS race"),
        ((write, wait), "has not signalled"),
    ]:
        with pytest.raises(Fault, match=report):
            run_assembly(exchange(*steps), "gfx1201")


def test_both_halves_of_a_pair_read_before_either_writes():
    body = """v_lshlrev_b32 v1, 2, v0
        v_mov_b32 v2, v0
        v_dual_mov_b32 v2, 7 :: v_dual_add_nc_u32 v3, 1, v2
        global_store_b32 v1, v3, s[4:5]"""
    np.testing.assert_array_equal(run_assembly(body, "gfx1100")[:64], np.arange(64) + 1)


def test_hazards():
    zeros = "".join(f"v_mov_b32 v{n}, 0\n" for n in range(8, 16))
    products = (
        zeros + "v_wmma_f32_16x16x16_f16 v[16:23], v[8:15], v[8:15], 0\n{}\n"
        "v_wmma_f32_16x16x16_f16 v[24:31], v[16:23], v[8:15], 0"
    )
    exponential = "v_exp_f32 v1, v0\n{}\nv_add_f32 v2, v1, v1"
    for body, remedy in [(products, "v_nop"), (exponential, "s_waitcnt_depctr 0xfff")]:
        run_assembly(body.format(remedy), "gfx1100")
        with pytest.raises(Fault, match="missing wait state"):
            run_assembly(body.format("s_nop 7"), "gfx1100")
    run_assembly(exponential.format(""), "gfx1151")
