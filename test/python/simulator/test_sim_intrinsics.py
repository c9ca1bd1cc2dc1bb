"""Instructions that plain C++ does not reach, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from simulated import CHIPS, Fault, load_hip

LANE = np.arange(64)
pytestmark = pytest.mark.parametrize("chip", CHIPS)


def evaluate(chip, expressions, values, result="u32"):
    """Each expression of x, y (the value 64 further on) and TID, for one wave after another."""
    count = len(values)
    rows = "".join(f"out[{i * count} + GID] = {e};\n" for i, e in enumerate(expressions))
    source = f"""
        #define B(name) __builtin_amdgcn_##name
        #define AS(type, x) __builtin_bit_cast(type, x)
        using f16x2 = vec<f16, 2>; using i16x2 = vec<i16, 2>;
        KERNEL k(const u32 *in, {result} *out) {{
          u32 x = in[GID], y = in[(GID + 64) % {count}];
          f32 f = AS(f32, x), g = AS(f32, y); {rows} }}"""
    out = np.zeros((len(expressions), count), {"u32": np.uint32, "f32": np.float32}[result])
    load_hip(source, chip).launch("k", count // 64, 64, values, out)
    return dict(zip(expressions, out, strict=True))


def check(chip, table, values, result="u32", **tolerance):
    for expression, actual in evaluate(chip, list(table), values, result).items():
        expected = np.asarray(table[expression]).astype(actual.dtype)
        np.testing.assert_allclose(
            actual[: len(expected)], expected, **(tolerance or {"rtol": 0}), err_msg=expression
        )


def test_lane_exchanges(chip):
    values = np.random.default_rng(0).integers(0, 2**31, 128, np.uint32)
    x, y = values[:64], values[64:]
    rows = x.reshape(4, 16)

    def dpp(control, row_mask=15, bank_mask=15, zero=0):
        return f"B(update_dpp)(y, x, {control}, {row_mask}, {bank_mask}, {zero})"

    table = {
        dpp(0b00011011): x[LANE ^ 3],
        dpp(0x103): np.where(LANE % 16 < 13, np.roll(x, -3), y),
        dpp(0x112, zero=1): np.where(LANE % 16 >= 2, np.roll(x, 2), 0),
        dpp(0x125): np.roll(rows, 5, 1).ravel(),
        dpp(0x130): np.append(x[1:], y[63]),
        dpp(0x13C): np.roll(x, 1),
        dpp(0x140, bank_mask=5): np.where(LANE % 8 < 4, rows[:, ::-1].ravel(), y),
        dpp(0x141): x[LANE ^ 7],
        dpp(0x142, 0xA): np.where(LANE & 16, x[LANE // 16 * 16 - 1], y),
        dpp(0x143, 0xC): np.where(LANE >= 32, x[31], y),
        dpp(0x153): rows[:, 3].repeat(16),
        "y + B(update_dpp)(0u, x, 0x111, 15, 15, 1)": y + np.where(LANE % 16, np.roll(x, 1), 0),
        "B(ds_bpermute)(4 * y, x)": x[y % 64],
        "B(ds_permute)(4 * (TID + 5), x)": np.roll(x, 5),
        "B(ds_swizzle)(x, 0x401F)": x[LANE ^ 16],
        "B(ds_swizzle)(x, 0x80B1)": x[LANE ^ 1],
        "B(readlane)(x, 37)": x[37].repeat(64),
        "(TID > 9 ? B(readfirstlane)(x) : 0)": np.where(LANE > 9, x[10], 0),
        "B(mbcnt_hi)(~0u, B(mbcnt_lo)(~0u, 0))": LANE,
        "__builtin_popcountl(B(ballot_w64)(x > y))": np.full(64, (x > y).sum()),
        "B(perm)(x, y, 0x0C070100)": y & 0xFFFF | x >> 24 << 16,
        "B(sdot4)(x, y, 5, false)": (x.view(np.int8).astype(int) * y.view(np.int8))
        .reshape(64, 4)
        .sum(1)
        + 5,
        "B(udot4)(x, y, 0, false)": (x.view(np.uint8).astype(int) * y.view(np.uint8))
        .reshape(64, 4)
        .sum(1),
    }
    if chip == "gfx950":
        for run in [16, 32]:
            swap = f"B(permlane{run}_swap)(x, y, false, false)"
            table[swap + "[0]"] = np.where(LANE & run, y[LANE ^ run], x)
            table[swap + "[1]"] = np.where(LANE & run, y, x[LANE ^ run])
    check(chip, table, values)


def test_transcendentals(chip):
    values = np.random.default_rng(1).uniform(0.01, 20, 128).astype(np.float32)
    f = values.astype(float)
    table = {
        "B(exp2f)(-f)": np.exp2(-f),
        "B(logf)(f)": np.log2(f),
        "B(rcpf)(f)": 1 / f,
        "B(rsqf)(f)": f**-0.5,
        "B(sinf)(f)": np.sin(2 * np.pi * f),
        "B(cosf)(f)": np.cos(2 * np.pi * f),
        "B(fractf)(f)": f % 1,
        "B(frexp_mantf)(f)": np.frexp(f)[0],
        "B(frexp_expf)(f)": np.frexp(f)[1],
        "B(fmed3f)(f, 3, 7)": f.clip(3, 7),
        "__builtin_expf(f)": np.exp(f),
        "__builtin_logf(f)": np.log(f),
        "B(fdot2)(f16x2{f16(f), 2}, f16x2{3, f16(f)}, 1, false)": 5
        * values.astype(np.float16).astype(float)
        + 1,
    }
    check(chip, table, values, "f32", rtol=3e-7, atol=1e-12)


def small_formats(chip):
    if chip == "gfx942":
        return {"fp8": ml_dtypes.float8_e4m3fnuz, "bf8": ml_dtypes.float8_e5m2fnuz}
    return {"fp8": ml_dtypes.float8_e4m3fn, "bf8": ml_dtypes.float8_e5m2}


def test_widening_small_floats(chip):
    codes = np.stack([np.roll(np.arange(256, dtype=np.uint8), 50 * i) for i in range(4)], 1)
    table = {}
    for name, dtype in small_formats(chip).items():
        values = codes.view(dtype).astype(np.float32)
        for byte in range(4):
            table[f"B(cvt_f32_{name})(x, {byte})"] = values[:, byte]
            table[f"B(cvt_pk_f32_{name})(x, {byte // 2})[{byte % 2}]"] = values[:, byte]
            if chip == "gfx950":
                table[f"B(cvt_scalef32_f32_{name})(x, 4, {byte})"] = 4 * values[:, byte]
                pair = f"B(cvt_scalef32_pk_bf16_{name})(x, 0.5, {byte // 2})"
                table[f"{pair}[{byte % 2}]"] = values[:, byte] / 2
                nibbles = (codes[:, byte] >> 4).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
                table[f"B(cvt_scalef32_pk_f32_fp4)(x, 2, {byte})[1]"] = 2 * nibbles
    check(chip, table, codes.view(np.uint32).ravel(), "f32")


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
def test_narrowing_small_floats(chip):
    """Every bf16 is an input, which covers each tie and both sides of it."""
    values = np.arange(1 << 16, dtype=np.uint32) << 16
    f = values.view(np.float32)
    table = {}
    for name, dtype in small_formats(chip).items():
        rounded = f.astype(dtype).astype(np.float32)
        table[f"B(cvt_f32_{name})(B(cvt_pk_{name}_f32)(f, g, y, false), 0)"] = rounded
        table[f"B(cvt_f32_{name})(B(cvt_pk_{name}_f32)(g, f, y, true), 3)"] = rounded
        table[f"AS(f32, B(cvt_pk_{name}_f32)(g, g, x, false) & 0xFFFF0000)"] = f
        if chip == "gfx950":
            pair = f"AS(u32, B(cvt_scalef32_pk_{name}_f32)(i16x2(), f, g, 1, true))"
            table[f"B(cvt_f32_{name})({pair}, 2)"] = rounded
    if chip == "gfx950":
        packed = "B(cvt_scalef32_pk_fp4_f32)(y, f == f ? f : 0, g, 2, 2)"
        halved = np.nan_to_num(f / 2).astype(ml_dtypes.float4_e2m1fn)
        table[f"B(cvt_scalef32_pk_f32_fp4)({packed}, 1, 2)[0]"] = halved
    check(chip, table, values, "f32")


def test_atomics(chip):
    source = """
        #define ALL(I, L, F, D) do { u32 x = in[GID]; \\
          __atomic_fetch_add(&I[0], x, 0); __atomic_fetch_max(&I[1], x, 0); \\
          __atomic_fetch_min((i32 *)&I[2], x, 0); __atomic_fetch_xor(&I[3], x, 0); \\
          __atomic_fetch_or(&I[4], x & 0x70707, 0); __atomic_fetch_sub(&I[5], x, 0); \\
          for (u32 old = 0; !__atomic_compare_exchange_n(&I[6], &old, old + 3, false, 0, 0);) {} \\
          __atomic_fetch_add(L, u64(x) << 8, 0); __atomic_fetch_add(F, f32(x & 7), 0); \\
          __atomic_fetch_add(D, f64(x), 0); ticket[GID] = __atomic_fetch_add(&I[7], 1, 0); \\
        } while (0)
        struct Cells { u32 i[8]; u64 l; f64 d; f32 f; };
        KERNEL global(const u32 *in, Cells *c, u32 *ticket) { ALL(c->i, &c->l, &c->f, &c->d); }
        KERNEL shared(const u32 *in, Cells *c, u32 *ticket) {
          SHARED Cells s; if (TID == 0) s = {}; SYNC();
          ALL(s.i, &s.l, &s.f, &s.d); SYNC(); if (TID == 0) *c = s; }
        DEVICE __attribute__((noinline)) void any(const u32 *in, Cells *c, u32 *ticket) {
          ALL(c->i, &c->l, &c->f, &c->d); }
        KERNEL flat(const u32 *in, Cells *c, u32 *ticket) {
          SHARED Cells s; if (TID == 0) s = {}; SYNC();
          any(in, c->i[0] ? c : &s, ticket); SYNC(); if (TID == 0) *c = s; }"""
    x = np.random.default_rng(2).integers(0, 2**32, 256, np.uint32)
    total = int(x.sum(dtype=np.uint64))
    module = load_hip(source, chip, "-munsafe-fp-atomics")
    for name, grid in [("global", 4), ("shared", 1), ("flat", 1)]:
        cells = np.zeros(1, np.dtype([("i", "8u4"), ("l", "u8"), ("d", "f8"), ("f", "f4")], True))
        tickets = np.zeros_like(x)
        module.launch(name, grid, 256 // grid, x, cells, tickets)
        words = [
            total,
            x.max(),
            x.view(np.int32).min(),
            np.bitwise_xor.reduce(x),
            0x70707,
            -total,
            768,
            256,
        ]
        assert list(cells["i"][0]) == [int(w) % 2**32 for w in words], name
        assert (cells["l"], cells["d"], cells["f"]) == (total << 8, total, (x & 7).sum()), name
        assert sorted(tickets) == list(range(256)), name


@pytest.mark.parametrize("flags", [("-O0",), ("-O3", "-mllvm", "-amdgpu-s-branch-bits=4")])
def test_calls_stacks_and_tables(chip, flags):
    source = """
        DEVICE const i32 primes[] = {2, 3, 5, 7, 11, 13, 17, 19};
        DEVICE __attribute__((noinline)) i32 fibonacci(i32 n) {
          return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        DEVICE i32 square(i32 n) { return n * n; }
        DEVICE i32 (*functions[])(i32) = {fibonacci, square};
        KERNEL k(i32 *out, i32 n) {
          i16 large[300]; vec<i32, 16> small = 0;
          for (i32 i = 0; i < n; ++i) { large[i] = i * TID; small[i % 16] += i; }
          out[TID] = large[TID * 3 % n] + small[(TID + n) % 16] + primes[TID % 8] +
                     functions[TID % 2](TID % 9); }"""
    out = np.zeros(100, np.int32)
    load_hip(source, chip, *flags).launch("k", 1, 100, out, 290)
    t = np.arange(100)
    small = np.bincount(np.arange(290) % 16, np.arange(290))
    called = np.where(t % 2, (t % 9) ** 2, np.array([0, 1, 1, 2, 3, 5, 8, 13, 21])[t % 9])
    primes = np.array([2, 3, 5, 7, 11, 13, 17, 19])
    np.testing.assert_array_equal(
        out, t * 3 % 290 * t + small[(t + 290) % 16] + primes[t % 8] + called
    )


def test_buffer_ranges(chip):
    source = """
        KERNEL k(u32 *in, u32 *out) {
          SHARED u32 staged[64];
          auto from = __builtin_amdgcn_make_buffer_rsrc(in, 0, 4 * 41, 0x20000);
          auto to = __builtin_amdgcn_make_buffer_rsrc(out, 0, 4 * 254, 0x20000);
          auto loaded = __builtin_amdgcn_raw_buffer_load_b128(from, 16 * TID, 0, 0);
          __builtin_amdgcn_raw_buffer_store_b128(loaded, to, 16 * TID, 0, 0);
          __builtin_amdgcn_raw_ptr_buffer_load_lds(
              from, (__attribute__((address_space(3))) void *)staged, 4, 4 * TID, 0, 0, 0);
          SYNC();
          out[256 + TID] = staged[63 - TID]; }"""
    values, out = np.arange(1, 42, dtype=np.uint32), np.full(320, 99, np.uint32)
    load_hip(source, chip).launch("k", 1, 64, values, out)
    assert list(out) == [*values, *[0] * 213, 99, 99, *[0] * 23, *values[::-1]]


def test_a_buffers_swizzle_needs_an_index(chip):
    source = """
        KERNEL k(u32 *in, u32 *out) {
          auto from = __builtin_amdgcn_make_buffer_rsrc(in, short(0xC800), 4 * 64, 0x110000);
          out[TID] = __builtin_amdgcn_raw_buffer_load_b32(from, 4 * TID, 0, 0); }"""
    values, out = np.arange(64, dtype=np.uint32), np.zeros(64, np.uint32)
    load_hip(source, chip).launch("k", 1, 64, values, out)
    assert list(out) == list(values)
    with pytest.raises(Fault, match="swizzled"):
        load_hip(source.replace("0x110000", "1 << 23"), chip).launch("k", 1, 64, values, out)


def test_three_dimensional_ids(chip):
    source = """
        #define B(name) __builtin_amdgcn_##name
        KERNEL k(u32 *out) {
          u32 x = B(workgroup_id_x)() * B(workgroup_size_x)() + B(workitem_id_x)();
          u32 y = B(workgroup_id_y)() * B(workgroup_size_y)() + B(workitem_id_y)();
          u32 z = B(workgroup_id_z)() * B(workgroup_size_z)() + B(workitem_id_z)();
          out[(z * B(grid_size_y)() + y) * B(grid_size_x)() + x] += 10000 * z + 100 * y + x; }"""
    z, y, x = np.indices((4 * 3, 3 * 5, 2 * 7))
    for flags in [(), ("-mllvm", "-amdgpu-kernarg-preload-count=8")]:
        out = np.zeros(z.shape, np.uint32)
        load_hip(source, chip, *flags).launch("k", (2, 3, 4), (7, 5, 3), out)
        np.testing.assert_array_equal(out, 10000 * z + 100 * y + x)
