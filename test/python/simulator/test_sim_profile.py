"""The profiler: its counts against arithmetic, and its short cuts against the full run."""

import ctypes
import itertools
import json

import numpy as np
import pytest
from simulated import CHIPS, Fault, Module, compile_hip, hip, load_hip, profiling, run_assembly

MIB = 1 << 20


def zeros(count, dtype=np.float64):
    """Aligned to a cache line, as device memory is."""
    size = count * np.dtype(dtype).itemsize
    storage = np.zeros(size + 128, np.uint8)
    return storage[-storage.ctypes.data % 128 :][:size].view(dtype)


def profile_hip(source, chip, grid, block, *arguments, skip=True):
    with profiling(skip) as profile:
        load_hip(source, chip, "-gline-tables-only").launch("k", grid, block, *arguments)
    return profile


def profile_assembly(body, chip="gfx950", threads=64):
    with profiling() as profile:
        run_assembly(body, chip, threads=threads)
    return profile


@pytest.mark.parametrize(
    ("instruction", "stride", "conflicts"),
    [
        ("ds_read_b32 v4, v1", 0, [0, 0]),
        ("ds_read_b32 v4, v1", 4, [0, 0]),
        ("ds_read_b32 v4, v1", 8, [2, 1]),
        ("ds_read_b32 v4, v1", 64, [30, 15]),
        ("ds_read_b64 v[4:5], v1", 16, [4, 2]),
        ("ds_read_b128 v[4:7], v1", 16, [0, 0]),
        ("ds_read_b128 v[4:7], v1", 64, [24, 12]),
        ("ds_write_b64 v1, v[4:5]", 16, [4, 4]),
        ("ds_add_u32 v1, v4", 0, [62, 62]),
    ],
)
def test_bank_conflicts(instruction, stride, conflicts):
    body = f"v_mul_u32_u24 v1, {stride}, v0\n{instruction}"
    assert [profile_assembly(body, chip)["lds_conflict_cycles"] for chip in CHIPS] == conflicts


def test_published_swizzle_removes_a_two_way_conflict():
    """A 16x32 bf16 operand: HipKittens flips bit 5 of the offset in rows 8 to 15."""
    source = """KERNEL k(vec<u32, 4> *out, u32 flip) {
        SHARED vec<u32, 4> tile[64]; asm volatile("" :: "v"(tile) : "memory");
        out[TID] = tile[(TID % 16 * 4 + TID / 16) ^ (TID & 8 ? flip : 0)]; }"""
    profiles = [profile_hip(source, "gfx950", 1, 64, zeros(128), flip) for flip in (0, 2)]
    assert [p["lds_conflict_cycles"] for p in profiles] == [4, 0]


COPY = """
    #line 1 "copy.tile"
    KERNEL k(const f32 *in, f32 *out, u32 stride, u32 wrap) {
      f32 value = in[GID % wrap * stride];
      out[GID] = value; }"""


def test_bytes_by_line():
    count = 1 << 16
    profile = profile_hip(
        COPY, "gfx950", count // 256, 256, zeros(2 * count), zeros(count), 4, count
    )
    lines = {line["line"]: line for line in profile["lines"] if line["file"] == "copy.tile"}
    assert (lines[2]["used_bytes"], lines[2]["requested_bytes"]) == (4 * count, 16 * count)
    assert lines[3]["requested_bytes"] == lines[3]["hbm_bytes"] == 4 * count
    assert lines[2]["mix"]["memory"] == count // 64
    assert (profile["hbm_bytes"], profile["l2_hit_rate"], profile["llc_hit_rate"]) == (
        20 * count,
        0,
        0,
    )
    assert "copy.tile:2" in profile["text"]


def test_each_chiplet_has_its_own_l2():
    """2048 workgroups read the same line, or the same 1 KiB as those 8 apart."""
    arrays = zeros(4096), zeros(1 << 16)
    shared, private = (
        profile_hip(COPY, "gfx950", 2048, 64, *arrays, 1, wrap) for wrap in (32, 512)
    )
    assert (shared["l2_hit_rate"], shared["llc_hit_rate"]) == (1 - 8 / 2048, 7 / 8)
    assert (private["l2_hit_rate"], private["llc_hit_rate"]) == (1 - 8 / 2048, 0)


SWEEP = """KERNEL k(const vec<f32, 4> *in, vec<f32, 4> *out, u32 trips, u32 passes) {
    vec<f32, 4> sum = 0;
    for (u32 pass = 0; pass < passes; ++pass)
      for (u32 i = 0; i < trips; ++i) sum += in[(u64(BID) * trips + i) * 256 + TID];
    out[GID] = sum; }"""


@pytest.mark.parametrize(("size", "l2", "llc"), [(8, 0.75, 0), (128, 0, 0.75), (1024, 0, 0)])
def test_capacities(size, l2, llc):
    arrays = zeros(size * MIB, np.uint8), zeros(MIB, np.uint8)
    # Each workgroup sweeps more than its L1 holds.
    profile = profile_hip(SWEEP, "gfx950", 128, 256, *arrays, 2 * size, 4)
    assert profile["requested_bytes"] == (4 * size + 0.5) * MIB
    assert (profile["l2_hit_rate"], profile["llc_hit_rate"]) == pytest.approx((l2, llc), abs=0.05)


LOOPS = {
    "strided": "for (u32 i = 0; i < n; ++i) s += in[i * 67 + TID];",
    "until equal": "for (const f32 *p = in + 3 * n; p != in; p -= 3) s += p[TID];",
    "uneven": "for (u32 i = 0; i < n - 40 * BID; ++i) s += in[i * 64 + TID];",
    "divergent": "for (u32 i = TID; i < 50 * n; i += 128) s += in[i];",
    "clamped": "for (u32 i = 0; i < n; ++i) s += in[(i < 300 ? i : 300) * 64 + TID];",
    "wrapping": "for (u32 i = 0; i < n; ++i) s += in[i % 100 * 512 + i / 100 * 32 + TID];",
    "rare branch": "for (u32 i = 0; i < n; ++i) if (i % 64 == 37) s += in[i * 64 + TID];",
    "nested": "for (u32 i = 0; i < 20; ++i) for (u32 j = 0; j < 9 * i; ++j)"
    " s += in[j * 256 + i + TID];",
    "gathered": "for (u32 i = 0; i < n; ++i) s += in[index[i] * 64 + TID];",
    "merged lanes": "u32 i = TID; if (TID % 3) i = index[TID] * 40; else s = in[9]; s += in[i];",
    "through LDS": "SHARED u32 t[128]; t[TID] = index[TID]; SYNC(); s = in[t[127 - TID] * 33];",
    "tickets": "for (u32 t; (t = __builtin_amdgcn_readfirstlane("
    "__atomic_fetch_add(next, 1, 0)) / 64) < 99;) s += in[t * 64 + TID % 64];",
}


@pytest.mark.parametrize("name", LOOPS)
def test_skipping_arithmetic_changes_no_count(name):
    source = f"""KERNEL k(const f32 *in, const u32 *index, u32 *next, f32 *out, u32 n) {{
        f32 s = 0; {LOOPS[name]} out[GID] = __builtin_sqrtf(s); }}"""
    index = zeros(1000, np.uint32)
    index[:] = np.random.default_rng(0).integers(0, 1000, 1000)

    def counts(skip):
        arguments = zeros(1 << 16), index, zeros(1), zeros(512), 1000
        profile = profile_hip(source, "gfx942", 4, 128, *arguments, skip=skip)
        keys = ["text", "count", "requested_bytes", "used_bytes"]
        return [[row.get(key) for key in keys] for row in profile["instructions"]], profile[
            "hbm_bytes"
        ]

    (skipped, skipped_bytes), (full, full_bytes) = counts(True), counts(False)
    assert skipped == full
    assert skipped_bytes == pytest.approx(full_bytes, rel=0.02)


def test_sampling_scales_the_counts():
    """A copy of 2 GiB in half a million workgroups."""
    arrays = zeros(1 << 31, np.uint8), zeros(1 << 31, np.uint8)
    profile = profile_hip(SWEEP, "gfx950", 1 << 19, 256, *arrays, 1, 1)
    assert profile["sampled"]
    assert profile["launches"][0]["traced_workgroups"] < 1 << 19
    assert profile["hbm_bytes"] == pytest.approx(1 << 32, rel=0.01)
    assert profile["limit"] == "HBM bandwidth"
    assert 0.4 < profile["roofline_fraction"] < 1


MFMA = "v_mfma_f32_32x32x16_bf16 v[16:31], v[2:5], v[6:9], v[16:31]\n"
ADD = "v_add_f32 v1, v1, v1\n"


def cycles_per_trip(body, threads=64):
    def cycles(trips):
        loop = f"s_movk_i32 s8, {trips}\nloop:\n{body}"
        loop += "s_add_i32 s8, s8, -1\ns_cmp_lg_u32 s8, 0\ns_cbranch_scc1 loop"
        profile = profile_assembly("v_lshlrev_b32 v10, 4, v0\n" + loop, threads=threads)
        return profile["estimated_seconds"] * profile["launches"][0]["clock_hertz"]

    return (cycles(200) - cycles(100)) / 100


@pytest.mark.parametrize(
    ("body", "threads", "cycles"),
    [
        (32 * MFMA, 64, 32 * 32),
        (32 * MFMA, 256, 32 * 32),  # Four SIMDs work side by side,
        (32 * MFMA, 512, 64 * 32),  # and then waves take turns.
        (32 * (MFMA + 6 * ADD), 64, 32 * 32),  # Vector work hides behind an MFMA,
        (32 * (MFMA + 15 * ADD), 64, 32 * 64),  # as far as it fits.
        (64 * "ds_read_b128 v[4:7], v10\n", 256, 4 * 64 * 1024 // 256),  # 256 bytes a clock.
    ],
    ids=range(6),
)
def test_throughput(body, threads, cycles):
    assert cycles_per_trip(body, threads) == pytest.approx(cycles, rel=0.03)


def test_prefetching_hides_latency():
    load, wait = "global_load_dword v11, v10, s[4:5]\n", "s_waitcnt vmcnt(0)\n"
    assert cycles_per_trip(load + 16 * MFMA + wait) + 50 < cycles_per_trip(load + wait + 16 * MFMA)


def test_one_unit_awaits_only_so_many_lines():
    """Loading further ahead helps until L1 is full of misses."""

    def seconds(ahead):
        body = f"""v_lshlrev_b32 v1, 4, v0\n.rept 1024\nglobal_load_dwordx4 v[4:7], v1, s[4:5]
                   v_add_u32 v1, 1024, v1\ns_waitcnt vmcnt({ahead - 1})\n.endr"""
        with profiling() as profile:
            run_assembly(body, "gfx950", zeros(MIB, np.uint8))
        return profile["estimated_seconds"]

    assert seconds(2) / seconds(4) == pytest.approx(2, rel=0.1)
    assert seconds(30) == pytest.approx(seconds(60), rel=0.01)


def test_workgroups_in_step_all_wait_for_a_line():
    source = """KERNEL k(const f32 *in, f32 *out, u32 apart) { f32 s = 0;
        _Pragma("nounroll") for (u32 i = 0; i < 500; ++i) s += in[BID * apart + i * 64 + TID];
        out[GID] = s; }"""
    shared, private = (
        profile_hip(source, "gfx950", 64, 64, zeros(1 << 21), zeros(4096), apart)
        for apart in (0, 1 << 15)
    )
    assert (shared["l2_hit_rate"], private["l2_hit_rate"]) == (7 / 8, 0)
    assert shared["estimated_seconds"] == pytest.approx(private["estimated_seconds"], rel=0.1)


@pytest.mark.parametrize(("place", "turns"), [("0", 64), ("TID % 4", 16), ("TID % 32", 2)])
def test_atomics_on_one_address_take_turns(place, turns):
    def profile(index):
        source = f"""KERNEL k(f32 *bins, const f32 *in) {{
            u32 i = {index}; asm("" : "+v"(i));
            __builtin_amdgcn_global_atomic_fadd_f32(bins + i, in[TID]); }}"""
        return profile_hip(source, "gfx942", 1 << 16, 64, zeros(1 << 21), zeros(64))

    contended, spread = profile(place), profile("GID")
    assert contended["limit"] == "atomics" != spread["limit"]
    assert contended["estimated_seconds"] == pytest.approx((turns << 16) * 2e-9, rel=0.05)
    assert contended["estimated_seconds"] > 10 * spread["estimated_seconds"]


def test_traffic_takes_more_of_a_lower_power_limit():
    source = """KERNEL k(const f32 *in, f32 *out, u32 apart) { vec<f32, 16> s = 0;
        for (u32 i = 0; i < 50; ++i)
          for (u32 j = 0; j < 4; ++j)
            s = __builtin_amdgcn_mfma_f32_32x32x2f32(in[GID + i * apart], 1, s, 0, 0, 0);
        out[GID] = s[0]; }"""
    image, threads = compile_hip(source, "gfx942"), 1216 * 256

    def clock(chip, apart):
        with profiling() as profile:
            Module(image, chip).launch("k", 1216, 256, zeros(25 * threads), zeros(threads), apart)
        return profile["launches"][0]["clock_hertz"]

    at_750_watts, at_1000 = (clock(c, threads) / clock(c, 0) for c in ("mi300x", "mi325x"))
    assert at_750_watts < at_1000 < 1


def test_a_partial_round_costs_a_whole_one():
    source = """KERNEL k(f32 *out) {
        SHARED volatile f32 large[30000]; f32 x = large[TID];
        for (int i = 0; i < 20000; ++i) x = x * x + 1;
        out[TID] = x; }"""
    times = [
        profile_hip(source, "gfx950", n, 64, zeros(64))["estimated_seconds"]
        for n in (256, 257, 512)
    ]
    assert times[1] == pytest.approx(times[2], rel=0.01) == pytest.approx(2 * times[0], rel=0.05)


@pytest.mark.parametrize(("trips", "is_affordable"), [(10, True), (100_000, False)])
def test_a_launch_that_feeds_another_is_repeated_or_named(trips, is_affordable):
    source = """KERNEL count(u32 *lengths, u32 trips) { f32 x = 0;
          _Pragma("nounroll") for (u32 i = 0; i < trips; ++i) x += 3;
          lengths[GID] = x; }
        KERNEL use(const u32 *lengths, f32 *out) { if (TID < lengths[0]) out[TID] = 1; }"""
    module, lengths = load_hip(source, "gfx950"), zeros(1 << 18, np.uint32)
    with profiling() as profile:
        for repeats in range(3):
            module.launch("count", 1024, 256, lengths, trips)
            module.launch("use", 1, 64, lengths, zeros(64))
            if not hip.hkcSimRepeatProfile():
                assert repeats == is_affordable
                break
    use = profile["launches"][1]
    assert use["lacks_results_of"] == ([] if is_affordable else ["count"])
    assert use["used_bytes"] == 4 * 30 * is_affordable
    assert ("results of count, which were not computed" in profile["text"]) != is_affordable


@pytest.mark.parametrize(
    ("use", "feeds"),
    [
        ("out[u32(in[TID])] = 1;", True),
        ("if (((const u32 *)in)[TID]) out[TID] = 1;", True),
        (
            "SHARED u32 t[128]; t[TID] = ((const u32 *)in)[TID]; SYNC(); out[t[127 - TID]] = 1;",
            True,
        ),
        ("if (in[TID] > 8) out[TID] = 1;", False),
        ("out[TID] = in[TID];", False),
    ],
)
def test_only_indices_and_lengths_are_worth_a_repeat(use, feeds):
    source = f"""KERNEL fill(f32 *out) {{ out[TID] = 0; }}
                 KERNEL use(const f32 *in, f32 *out) {{ {use} }}"""
    module, between = load_hip(source, "gfx942"), zeros(64)
    with profiling() as profile:
        module.launch("fill", 1, 128, between)
        module.launch("use", 1, 128, between, zeros(64))
    assert profile["launches"][1]["lacks_results_of"] == ["fill"] * feeds


def test_environment_appends_a_line_for_each_launch(tmp_path, monkeypatch):
    monkeypatch.setenv("HKC_SIM_PROFILE", str(tmp_path / "profile"))
    values, out = zeros(512, np.float32), zeros(512, np.float32)
    values += np.arange(512)
    for grid in [1, 8]:
        load_hip(COPY, "gfx942").launch("k", grid, 64, values, out, 1, 512)
    profiles = [json.loads(line) for line in (tmp_path / "profile").read_text().splitlines()]
    assert [p["hbm_bytes"] for p in profiles] == [512, 4096]
    assert not profiles[0]["skipped_arithmetic"]
    np.testing.assert_array_equal(out, values)
    monkeypatch.setenv("HKC_SIM_PROFILE", str(tmp_path / "absent/profile"))
    with pytest.raises(Fault, match="cannot append"):
        load_hip(COPY, "gfx942").launch("k", 1, 64, values, out, 1, 512)


def test_trace_has_a_track_for_each_wave():
    with profiling():
        run_assembly(4 * MFMA + "s_barrier\n" + ADD, "gfx950", threads=512)
        events = json.loads(hip.hkcSimGetProfile(ctypes.c_int(2)))["traceEvents"]
    slices = [e for e in events if e["ph"] == "X"]
    assert {e["tid"] for e in slices} == set(range(1, 9))
    assert {"matrix", "vector", "at barriers"} <= {e["name"] for e in slices}
    first = [e for e in slices if e["tid"] == 1]
    assert all(a["ts"] + a["dur"] == pytest.approx(b["ts"]) for a, b in itertools.pairwise(first))
