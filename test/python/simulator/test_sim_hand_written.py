"""What hand-written assembly relies on, and compilers never emit."""

import numpy as np
import pytest
from simulated import CHIPS, Fault, Module, assemble, kernel_in_assembly, profiling, run_assembly

pytestmark = pytest.mark.parametrize("chip", CHIPS)

ADDRESS = "v_lshlrev_b32 v1, 2, v0\n"
STORE = "global_store_dword v1, {}, s[4:5]\n".format
BUFFER = "s_mov_b32 s6, {}\ns_mov_b32 s7, 0x20000\n".format
LGKM = "s_waitcnt lgkmcnt(0)\n"
LANES = list(range(64))


def run_text(text, chip, data):
    Module(assemble(text, chip), chip).launch("k", 1, 64, data, packed=True)
    return data


@pytest.mark.parametrize("segment", [8, 4])
def test_only_the_metadata_sizes_the_arguments(chip, segment):
    text = kernel_in_assembly(ADDRESS + STORE("v0")).replace("kernarg_size 8", "kernarg_size 0")
    text += f""".amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {{.name: k, .symbol: k.kd, .kernarg_segment_size: {segment}, .kernarg_segment_align: 8,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64,
     .sgpr_count: 64, .vgpr_count: 128, .max_flat_workgroup_size: 64,
     .args: [{{.offset: 0, .size: 8, .value_kind: global_buffer}}]}}
...
.end_amdgpu_metadata"""
    assert list(run_text(text, chip, np.zeros(64, np.uint32))) == LANES


def test_vgprs_and_agprs_are_one_file(chip):
    """The kernel's AGPRs begin at v96."""
    body = ADDRESS + "v_accvgpr_write_b32 a3, v0\nv_add_u32 v100, 7, v99\n" + STORE("a4")
    assert list(run_assembly(body, chip)[:64]) == [lane + 7 for lane in LANES]
    with pytest.raises(Fault, match="use before wait: v98 is read"):
        run_assembly(ADDRESS + "global_load_dword a2, v1, s[4:5]\nv_mov_b32 v2, v98", chip)
    with profiling() as profile:
        body = "v_lshlrev_b32 v97, 7, v0\nv_accvgpr_read_b32 v1, a1\n" + STORE("v0")
        run_assembly(body, chip)
    assert profile["requested_bytes"] == 64 * 128


def test_vector_instructions_are_skipped(chip):
    body = ADDRESS + "s_mov_b32 s8, 0b0110\nv_mov_b32 v2, 0\n"
    for bit in range(4):
        body += f"""s_setvskip s8, {bit}\nv_or_b32 v2, {1 << bit}, v2\nv_add_u32 v1, 256, v1
                    {STORE("v2")}s_setvskip 0, 0\n"""
    assert list(run_assembly(body, chip)[:256:64]) == [0, 0b0001, 0b1001, 0]
    with profiling() as profile:
        run_assembly(body, chip)
    assert profile["used_bytes"] == 2 * 256


def test_scalar_stores(chip):
    body = "".join(f"s_mov_b32 s{8 + i}, {10 + i}\n" for i in range(4)) + BUFFER(4 * 11)
    body += """s_mov_b32 s12, 4\ns_store_dword s11, s[4:5], s12 glc
               s_store_dwordx4 s[8:11], s[4:5], 16\ns_buffer_store_dwordx2 s[8:9], s[4:7], 40"""
    assert list(run_assembly(body, chip)[:12]) == [0, 13, 0, 0, 10, 11, 12, 13, 0, 0, 10, 0]
    with pytest.raises(Fault, match="bad access: the wave writes 8 bytes"):
        run_assembly("s_store_dwordx2 s[8:9], s[4:5], 16380", chip)


def test_scalar_atomics(chip):
    """Ten workgroups draw tickets modulo 4, count down, and add across a word's end."""
    body = f"""{BUFFER(64)}s_mov_b32 s8, 3\ns_atomic_inc s8, s[4:5], 0 glc
        s_mov_b32 s9, 99\ns_atomic_dec s9, s[4:5], 4
        s_mov_b32 s10, 0x40000000\ns_mov_b32 s11, 0\ns_atomic_add_x2 s[10:11], s[4:5], 8
        s_mov_b32 s12, 77\ns_mov_b32 s13, 0\ns_atomic_cmpswap s[12:13], s[4:5], 32
        {LGKM}s_lshl_b32 s8, s8, 2\ns_add_u32 s8, s8, 16
        s_mov_b32 s14, 1\ns_buffer_atomic_add s14, s[4:7], s8"""
    assert list(run_assembly(body, chip, grid=10)[:9]) == [2, 90, 1 << 31, 2, 3, 3, 2, 2, 77]


def test_the_scalar_offset_counts_in_the_range(chip):
    body = ADDRESS + BUFFER(256) + "s_mov_b32 s8, 64\nbuffer_store_dword v0, v1, s[4:7], s8 offen"
    assert list(run_assembly(body, chip)[16:80]) == LANES[:48] + [0] * 16


def test_a_carry_needs_no_wait_state(chip):
    body = ADDRESS + "v_cmp_lt_u32 vcc, 9, v0\nv_cndmask_b32 v2, 0, v0, vcc\n"
    body += "v_cmp_lt_u32 vcc, 19, v0\nv_addc_co_u32 v2, vcc, 0, v2, vcc\n" + STORE("v2")
    assert list(run_assembly(body, chip)[:64]) == [i * (i > 9) + (i > 19) for i in LANES]
    with pytest.raises(Fault, match="missing wait state"):
        run_assembly("v_cmp_lt_u32 vcc, 9, v0\nv_mov_b32 v2, vcc_lo", chip)


@pytest.mark.parametrize("mode", range(4))
def test_subnormals_follow_the_mode(chip, mode):
    tiny, small = np.float32(2.0**-130), np.float32(2.0**-100)
    body = f"""s_load_dwordx4 s[8:11], s[4:5], 0\n{LGKM}v_mov_b32 v1, 0\nv_mov_b32 v8, s8
        v_mov_b32 v9, s9\nv_mul_f32 v2, s10, v8\nv_mul_f32 v3, s11, v9
        v_pk_mul_f32 v[4:5], s[10:11], v[8:9]\nglobal_store_dwordx4 v1, v[2:5], s[4:5]
        s_mov_b64 vcc, 0\nv_cndmask_b32 v6, v8, v9, vcc
        global_store_dword v1, v6, s[4:5] offset:16"""
    text = kernel_in_assembly(body).replace("mode_32 3", f"mode_32 {mode}")
    data = run_text(text, chip, np.array([tiny, small, 2.0**30, 2.0**-30, 0], np.float32))
    assert list(data) == [*[small * (mode & 1), tiny * (mode >> 1)] * 2, tiny]


def test_another_rounding_is_refused(chip):
    text = kernel_in_assembly("").replace("denorm_mode_32", "round_mode_32")
    with pytest.raises(Fault, match="rounds only to nearest even"):
        run_text(text, chip, np.zeros(1))


def test_a_division_ends_with_the_quotient_that_it_computed(chip):
    body = ADDRESS + "v_div_fixup_f32 v2, 0.5, -4.0, 1.0\n" + STORE("v2")
    assert run_assembly(body, chip).view(np.float32)[0] == -0.5


def test_without_checks_code_runs_as_on_the_chip(chip, monkeypatch):
    """Each wave reads what the other overwrites much later, with no barrier and no waits."""
    body = f"""{ADDRESS}v_xor_b32 v2, 256, v1\nds_write_b32 v1, v0\ns_barrier\nds_read_b32 v3, v2
        .rept 100\ns_nop 0\n.endr\nds_write_b32 v1, v1
        ds_write_b32 v1, v0 offset:60000\nds_read_b32 v4, v1 offset:60000
        v_add_u32 v3, v3, v4\n{STORE("v3")}"""
    with pytest.raises(Fault, match="LDS race"):
        run_assembly(body, chip, threads=128)
    monkeypatch.setenv("HKC_SIM_STRICT", "0")
    assert list(run_assembly(body, chip, threads=128)[:128]) == [i ^ 64 for i in range(128)]
    with pytest.raises(Fault, match="bad access"):
        run_assembly("v_mov_b32 v1, 16384\n" + STORE("v0"), chip)
    monkeypatch.setenv("HKC_SIM_STRICT", "no")
    with pytest.raises(Fault, match="HKC_SIM_STRICT is 'no', and must be 1 or 0"):
        run_assembly("", chip)
