"""Each kind of fault is reported, and the nearest correct program is not."""

import numpy as np
import pytest
from simulated import CHIPS, Fault, load_hip, run_assembly

ADDRESS = "v_lshlrev_b32 v1, 2, v0\n"
MIRROR = ADDRESS + "v_xor_b32 v2, 256, v1\n"  # v2 is the same lane of the other wave.
MFMA = "v_mfma_f32_16x16x16_f16 v[8:11], v[2:3], v[4:5], v[12:15]\n"
TO_LDS = """v_readfirstlane_b32 s8, v0\ns_lshl_b32 m0, s8, 2\ns_nop 0
            global_load_lds_dword v1, s[4:5]\n"""
LOAD = "global_load_dword v{}, v1, s[4:5]\n".format
LGKM, VM, BARRIER = "s_waitcnt lgkmcnt(0)\n", "s_waitcnt vmcnt(0)\n", "s_barrier\n"

# A program with a gap, what makes it right, what falls short, and the report.
CASES = {
    "vector load": (
        ADDRESS + LOAD(2) + LOAD(3) + "{}\nv_mov_b32 v4, v2",
        "s_waitcnt vmcnt(1)",
        "s_waitcnt vmcnt(2)",
        r"use before wait: v2 is read.*vmcnt\(1\)",
    ),
    "overwritten load": (
        ADDRESS + LOAD(2) + "{}\nv_mov_b32 v2, 0",
        VM,
        LGKM,
        "use before wait: v2 is overwritten",
    ),
    "scalar load": (
        "s_load_dword s8, s[4:5], 0\ns_load_dword s9, s[4:5], 4\n{}\ns_mov_b32 s10, s8",
        LGKM,
        "s_waitcnt lgkmcnt(1)",
        r"use before wait: s8.*lgkmcnt\(0\)",
    ),
    "LDS read": (
        ADDRESS + "ds_read_b32 v2, v1\ns_load_dword s8, s[4:5], 0\n{}\nv_mov_b32 v3, v2",
        LGKM,
        "s_waitcnt lgkmcnt(1)",
        "use before wait: v2",
    ),
    "own load to LDS": (
        ADDRESS + TO_LDS + "{}\nds_read_b32 v2, v1",
        VM,
        LGKM + BARRIER,
        "use before wait: LDS address",
    ),
    "other's load to LDS": (
        MIRROR + TO_LDS + "{}\nds_read_b32 v3, v2",
        VM + BARRIER,
        BARRIER + VM,
        "LDS race",
    ),
    "write then read": (
        MIRROR + "ds_write_b32 v1, v0\n{}\nds_read_b32 v3, v2",
        LGKM + BARRIER,
        LGKM,
        "LDS race",
    ),
    "unfinished write": (
        MIRROR + "ds_write_b32 v1, v0\n{}\nds_read_b32 v3, v2",
        LGKM + BARRIER,
        BARRIER,
        "must wait on lgkmcnt",
    ),
    "read then write": (
        MIRROR + "ds_read_b32 v3, v2\n{}\nds_write_b32 v1, v0",
        LGKM + BARRIER,
        BARRIER,
        "LDS race.*read of it",
    ),
    "two writes": (
        "v_mbcnt_lo_u32_b32 v1, -1, 0\nv_lshlrev_b32 v1, 2, v1\nds_write_b32 v1, {}",
        "v1",
        "v0",
        "LDS race",
    ),
    "neighbouring bytes": (
        "v_and_b32 v1, 63, v0\nv_lshrrev_b32 v2, 6, v0\n"
        "v_lshl_add_u32 v1, v1, 2, v2\nds_write_{} v1, v0",
        "b8",
        "b16",
        "LDS race",
    ),
    "atomic then read": (
        "v_mov_b32 v1, 0\nds_add_u32 v1, v0\n{}\nds_read_b32 v2, v1",
        LGKM + BARRIER,
        LGKM,
        "LDS race",
    ),
    "staggered barriers": (
        MIRROR
        + """v_readfirstlane_b32 s8, v0\ns_cmp_eq_u32 s8, 0\ns_cbranch_scc1 early\ns_barrier
        early: ds_write_b32 v1, v0\ns_waitcnt lgkmcnt(0)\n{}\nds_read_b32 v3, v2""",
        2 * BARRIER,
        BARRIER,
        "LDS race",
    ),
    "VALU then MFMA": (
        "v_mov_b32 v2, 0\n{}\n" + MFMA,
        "s_nop 1",
        "s_nop 0",
        "missing wait state: v2 is read after 1 of the 2",
    ),
    "MFMA then store": (
        ADDRESS + MFMA + "{}\nglobal_store_dword v1, v8, s[4:5]",
        "s_nop 7",
        "s_nop 5",
        "missing wait state: v8",
    ),
    "MFMA then overwrite": (
        MFMA + "{}\nv_mov_b32 v9, 0",
        "s_nop 7",
        "s_nop 5",
        "missing wait state: v9 is overwritten",
    ),
    "overlapping accumulator": (
        MFMA + "v_mfma_f32_16x16x16_f16 v[16:19], v[2:3], v[4:5], {}",
        "v[8:11]",
        "v[10:13]",
        "missing wait state: v10",
    ),
    "accumulator overwritten": (
        MFMA + "{}\nv_mov_b32 v12, 0",
        "s_nop 2",
        "s_nop 1",
        "missing wait state: v12",
    ),
    "transcendental": (
        "v_exp_f32 v1, v0\n{}\nv_add_f32 v2, v1, v1",
        "s_nop 0",
        "",
        "missing wait state: v1",
    ),
    "DPP": (
        "v_mov_b32 v1, v0\n{}\nv_mov_b32_dpp v2, v1 row_mirror row_mask:15 bank_mask:15",
        "s_nop 1",
        "s_nop 0",
        "missing wait state",
    ),
    "scalar address": (
        ADDRESS + "v_mov_b32 v2, s4\ns_nop 0\nv_readfirstlane_b32 s4, v2\n{}\n" + LOAD(3),
        "s_nop 4",
        "s_nop 3",
        "missing wait state: s4",
    ),
    "wide store": (
        "v_lshlrev_b32 v1, 4, v0\nglobal_store_dwordx4 v1, v[4:7], s[4:5]\n{}\nv_mov_b32 v5, 0",
        "s_nop 1",
        "",
        "missing wait state: v5",
    ),
    "past the end": (
        "v_mov_b32 v1, {}\n" + LOAD(2),
        "16380",
        "16382",
        "bad access.*ends 2 bytes past the 16384 bytes",
    ),
    "atomic past the end": (
        "v_mov_b32 v1, {}\nglobal_atomic_or v1, v0, s[4:5]",
        "16380",
        "16384",
        "bad access",
    ),
    "before the start": (
        "v_mov_b32 v1, 0\nglobal_store_byte v1, v0, s[4:5] offset:{}",
        "0",
        "-1",
        "bad access.*starts 1 bytes before",
    ),
    "scalar past the end": ("s_load_dword s8, s[4:5], {}", "16380", "16384", "bad access"),
    "past the LDS": (
        "v_mov_b32 v1, {}\nds_read_b32 v2, v1",
        "4092",
        "4096",
        "bad access.*LDS address 4096",
    ),
    "unallocated register": ("v_mov_b32 {}, 0", "v127", "v128", "illegal instruction"),
    "missing opcode": (
        "{} v1, v2, v3, v4",
        "v_fma_f32",
        "v_cubeid_f32",
        "(?s)unsupported opcode.*v_cubeid_f32",
    ),
    "no opcode": (".long {}", "0xBF800000", "0xFFFFFFFF", "unsupported opcode"),
    "trap": ("{}", "", "s_trap 2", "trap"),
}


@pytest.mark.parametrize("case", CASES)
def test_fault(case, monkeypatch):
    program, right, wrong, report = CASES[case]
    chip = CHIPS[list(CASES).index(case) % 2]
    monkeypatch.setenv("HKC_SIM_SEED", str(len(case)))
    with pytest.raises(Fault, match=report):
        run_assembly(program.format(wrong), chip, threads=128)
    run_assembly(program.format(right), chip, threads=128)


def test_gfx950_needs_more_wait_states():
    store = """s_mov_b32 s6, 1024\ns_mov_b32 s7, 0x20000\ns_mov_b32 s8, 0
               buffer_store_dwordx4 v[4:7], off, s[4:7], s8\nv_mov_b32 v5, 0"""
    for program in [MFMA + "s_nop 6\nv_mov_b32 v1, v8", store]:
        run_assembly(program, "gfx942")
        with pytest.raises(Fault, match="missing wait state"):
            run_assembly(program, "gfx950")


def test_gfx90a_has_slower_products_and_fewer_hazards():
    product = MFMA.replace("_f16", "f16") + "s_nop {}\nv_mov_b32 v1, v8"
    with pytest.raises(Fault, match="missing wait state"):
        run_assembly(product.format(9), "gfx90a")
    run_assembly(product.format(10), "gfx90a")
    exponential = "v_exp_f32 v1, v0\nv_mov_b32 v2, v1"
    run_assembly(exponential, "gfx90a")
    with pytest.raises(Fault, match="missing wait state"):
        run_assembly(exponential, "gfx942")


def test_registers_and_lds_start_poisoned():
    body = (
        ADDRESS
        + f"""ds_read_b32 v2, v1\nv_mov_b32 v4, s40\nv_accvgpr_read_b32 v5, a3\n{LGKM}
        v_lshlrev_b32 v1, 4, v0\nglobal_store_dwordx4 v1, v[2:5], s[4:5]"""
    )
    data = run_assembly(body, "gfx950")[:256]
    assert np.isnan(data.view(np.float32)).all()
    assert np.isnan(data.view(np.float16)).all()


def test_report_names_the_tile_line():
    source = """
        #line 100 "helpers.h"
        DEVICE inline void put(i32 *p, i32 i) { p[i] = i; }
        #line 7 "kernel.tile"
        KERNEL k(i32 *p) {
          put(p, TID); }"""
    with pytest.raises(
        Fault, match=r"(?s)kernel\.tile:8:\d+: error: bad access: lane 63.*global_store"
    ):
        load_hip(source, "gfx950", "-gline-tables-only").launch("k", 1, 64, np.zeros(63, np.int32))


WAITING = """
    #define LOAD(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
    KERNEL late_flag(u32 *flag) {
      if (TID < 64) while (LOAD(flag) == 0) {}
      SYNC();
      __atomic_store_n(flag, 1, __ATOMIC_RELEASE); }
    KERNEL late_shared_flag(u32 *) {
      SHARED u32 flag; if (TID == 0) flag = 0; SYNC();
      if (TID < 64) while (LOAD(&flag) == 0) {}
      SYNC();
      __atomic_store_n(&flag, 1, __ATOMIC_RELEASE); }
    KERNEL meet(u32 *count, u32 all) {
      SHARED volatile u32 large[16000]; large[TID] = 0;
      if (TID == 0) {
        __atomic_fetch_add(count, 1, __ATOMIC_RELEASE);
        for (u32 tries = 0; LOAD(count) < all; count[1 + BID] = 0) __builtin_amdgcn_s_sleep(1); }
      SYNC(); }
    KERNEL meet_quietly(u32 *count, u32 all) {
      SHARED volatile u32 large[16000]; large[TID] = 0;
      if (TID == 0) { __atomic_fetch_add(count, 1, __ATOMIC_RELEASE); while (LOAD(count) < all) {} }
      SYNC(); }
    KERNEL chain(u32 *sums) {
      u32 before = 0;
      while (BID > 0 && (before = LOAD(&sums[BID - 1])) == 0) {}
      __atomic_store_n(&sums[BID], before + 1, __ATOMIC_RELEASE); }
    KERNEL endless(volatile u32 *p) { for (u32 i = 0;; ++i) *p = i; }
    KERNEL order(u32 *p) { if (TID % 64 == 0) p[1 + __atomic_fetch_add(p, 1, 0)] = GID; }"""


@pytest.mark.parametrize("name", ["late_flag", "late_shared_flag"])
def test_barrier_deadlock(name, monkeypatch):
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "0")
    with pytest.raises(Fault, match=r"(?s)barrier deadlock: wave 0 never.*s_barrier"):
        load_hip(WAITING, "gfx950").launch(name, 1, 128, np.zeros(1, np.uint32))


@pytest.mark.parametrize("strict", "10")
def test_workgroups_wait_for_each_other(strict, monkeypatch):
    monkeypatch.setenv("HKC_SIM_STRICT", strict)
    module, resident = load_hip(WAITING, "gfx942"), 304
    for name in ["meet", "meet_quietly"]:
        counts = np.zeros(1 + resident, np.uint32)
        module.launch(name, resident, 128, counts, resident)
        assert counts[0] == resident
    sums = np.zeros(300, np.uint32)
    module.launch("chain", 300, 1, sums)
    assert list(sums) == list(range(1, 301))
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "0")
    with pytest.raises(Fault, match=r"deadlock.*only 304 of the 305 workgroups fit"):
        module.launch("meet_quietly", resident + 1, 128, np.zeros(1, np.uint32), resident + 1)


def test_step_limit(monkeypatch):
    monkeypatch.setenv("HKC_SIM_STEP_LIMIT", "10000")
    with pytest.raises(Fault, match="step limit"):
        load_hip(WAITING, "gfx950").launch("endless", 3, 64, np.zeros(1, np.uint32))


def test_seed_decides_the_order(monkeypatch):
    monkeypatch.setenv("HKC_SIM_THREADS", "1")

    def order(seed, grid, block):
        monkeypatch.setenv("HKC_SIM_SEED", str(seed))
        log = np.zeros(17, np.uint32)
        load_hip(WAITING, "gfx950").launch("order", grid, block, log)
        return list(log)

    for shape in [(16, 64), (1, 1024)]:
        assert order(1, *shape) == order(1, *shape) != order(2, *shape)
