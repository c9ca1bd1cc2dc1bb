"""Ordinary C++ gives the same bits on the simulator as on the host, whatever Clang selects for it.

Each expression is compiled for varying values (vector instructions), for uniform values (scalar
ones) and for short vectors (packed and SDWA ones).
"""

import ctypes
import functools

import ml_dtypes
import numpy as np
import pytest
from simulated import CHIPS, PRELUDE, clang, load_hip, pointer

INTEGERS = {f"{t[0]}{n}": np.dtype(f"{t}{n}") for t in ["int", "uint"] for n in [8, 16, 32, 64]}
FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TYPES = INTEGERS | FLOATS
COUNT = 1024

COMMON = [
    "a + b", "a - b", "a * b", "-a", "a + T(3)", "T(100) - a", "a * T(-2)", "a < b ? a : c",
    "a >= b ? c : b", "a == b ? a : c", "a != c ? b : T(1)", "a > T(2) ? T(-4) : b",
    "a <= c ? -b : b",
]  # fmt: skip
BITS = [
    "a * b + c", "a + b + c", "(a & b) | (~a & c)", "a ^ b ^ c", "~(a ^ b)", "~(a & b)", "a | ~b",
    "a << (b & T(N - 1))", "a >> (b & T(N - 1))", "(a << 3) + b", "(a >> 2) & T(15)",
    "(a << 2) >> 5", "a / ((b & T(~2)) | T(4))", "a % ((b >> (N / 2) & T(~2)) | T(4))", "a / T(7)",
    "a % T(10)", "E(min)(a, b)", "E(max)(a, E(max)(b, c))", "E(min)(E(max)(a, V(3)), V(90))",
]  # fmt: skip
WIDE_BITS = [
    "E(add_sat)(a, b)", "E(sub_sat)(a, b)", "E(popcount)(a)", "E(bitreverse)(a)",
    "E(fshl)(a, b, c)", "E(clzg)(a, V(N))", "E(ctzg)(a, V(N))",
]  # fmt: skip
WORDS = [
    "T(__int128(a) * b >> N)", "(a & 0xFFFFFF) * (b & 0xFFFFFF)", "T(i16(a)) * T(i8(b)) + c",
    "T(u8(a >> 8)) + T(i16(b >> 16))", "(a & 0xFF00) | (b >> 24 & 255) | (c << 16)",
    "T(__builtin_bswap32(a))", "T(u32(a)) * T(u32(b)) + c", "a > b ? a - b : b - a",
    "T(a < b) + T(b < c) + a", "a & ((T(1) << (b & 15)) - 1)", "a ^ T(0x89ABCDEFul)",
    "a + T(-100000)",
]  # fmt: skip
REAL = [
    "a / b", "E(abs)(a) - b", "-E(abs)(a) * b", "a * T(0.5)", "a + T(3.125)", "E(floor)(a)",
    "E(ceil)(a)", "E(trunc)(a)", "E(roundeven)(a)", "E(sqrt)(a)", "E(copysign)(a, b)",
    "E(min)(a, b) + T(0)", "E(max)(E(max)(a, b), c) + T(0)",
    "E(min)(E(max)(a * b, V(0)), V(1)) + T(0)", "E(maximum)(a, b)", "a != a ? b : c",
    "!(a < b) ? b : c",
]  # fmt: skip
WIDE_REAL = [
    "E(fma)(a, b, c)", "E(fma)(-a, V(1.75), E(abs)(c))", "E(fma)(a, b, V(9.5))", "E(round)(a)",
]  # fmt: skip


def cases(kind):
    """Each case is an expression and the lengths of vector to try it at."""
    bits = 8 * np.dtype(TYPES[kind]).itemsize
    lengths = (
        [1, 4] if bits == 8 else [1, 2] if kind in ("i16", "u16", "f16", "bf16", "f32") else [1]
    )
    if kind in INTEGERS:
        rows = [(e, lengths) for e in COMMON + BITS + WIDE_BITS]
        rows += [(e, [1]) for e in WORDS if bits >= 32]
        rows += [(f"T(i64(f64({f}(a >> 2 >> (N > 8) * (N - 15)))))", [1]) for f in FLOATS]
        return rows + [(f"T(bits({f}(a)))", [1]) for f in ["f32", "f64"]]
    rows = [(e, lengths) for e in COMMON + REAL + (WIDE_REAL if bits >= 32 else [])]
    rows += [(f"T({f}(a))", [1]) for f in ["f16", "bf16", "f32"] if {f, kind} != {"f16", "bf16"}]
    rows += [(f"a > 0 && a < 120 ? T({i}(a)) : b", [1]) for i in ["i16", "u32", "i64"]]
    rows += [
        ("T(__builtin_fmaf(a, b, 3.5f) * 3)", [1]),
        ("T(__builtin_isinf(a) + 2 * __builtin_isnormal(a))", [1]),
    ]
    return [*rows, ("T(__builtin_ldexpf(a, 5))", [1]), ("T(f32(f16(f32(a))) * f32(b))", [1])]


def variants(kind):
    return [(e, n) for e, lengths in cases(kind) for n in lengths]


def source(kind, device):
    rows = ""
    for row, (expression, length) in enumerate(variants(kind)):
        value = "T" if length == 1 else f"vec<T, {length}>"
        rows += f"""if (i < {COUNT // length}) {{ using V = {value};
            V a = ((V *)in)[i], b = ((V *)(in + {COUNT}))[i], c = ((V *)(in + {2 * COUNT}))[i];
            ((V *)(out + {row * COUNT}))[i] = {expression}; }}\n"""
    text = f"""
        #define E(name) __builtin_elementwise_##name
        using T = {kind}; constexpr int N = 8 * sizeof(T);
        constexpr u32 bits(f32 x) {{ return __builtin_bit_cast(u32, x); }}
        constexpr u64 bits(f64 x) {{ return __builtin_bit_cast(u64, x); }}
        constexpr __attribute__((always_inline))
        void apply(const T *__restrict in, T *__restrict out, u32 i) {{ {rows} }}
    """
    if device:
        return f"""{text}
            KERNEL varying(const T *__restrict in, T *__restrict out) {{ apply(in, out, GID); }}
            KERNEL uniform(const T *__restrict in, T *__restrict out) {{ apply(in, out, BID); }}"""
    return f"""{text} extern "C" void run(T *in, T *out) {{
        for (u32 i = 0; i < {COUNT}; ++i) apply(in, out, i); }}"""


FLAGS = [
    "-ffp-contract=off", "-fwrapv", "-w", "-Wno-invalid-constexpr", "-Xclang",
    "-ffloat16-excess-precision=none", "-Xclang", "-fbfloat16-excess-precision=none",
]  # fmt: skip

# Old host runtimes lack the conversions to bf16.
HOST_SUPPORT = """
extern "C" bf16 __truncsfbf2(f32 x) {
  u32 u = __builtin_bit_cast(u32, x);
  return __builtin_bit_cast(bf16, u16(x != x ? 0x7FC0 : (u + 0x7FFF + (u >> 16 & 1)) >> 16));
}
extern "C" bf16 __truncdfbf2(f64 x) { return __truncsfbf2(x); }
"""


def inputs(kind):
    random, dtype = np.random.default_rng(3), np.dtype(TYPES[kind])
    values = np.frombuffer(random.bytes(3 * COUNT * dtype.itemsize), dtype).copy()
    if kind in INTEGERS:
        edges = np.array([0, 1, 2, -1, 7, 64], np.int64).astype(dtype)
        edges = np.append(edges, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    else:
        edges = np.array([0, -0.0, 1, -1, 0.5, 2.5, np.inf, -np.inf, np.nan], dtype)
        values[::2] = (random.standard_normal(values.size // 2) * 30).astype(dtype)
        values[values != values] = np.nan
    chosen = random.random(values.size) < 0.3
    values[chosen] = random.choice(edges, chosen.sum())
    return values


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    @functools.cache
    def compute(kind):
        path = tmp_path_factory.mktemp("host") / "host.so"
        text = PRELUDE + HOST_SUPPORT + source(kind, False)
        path.write_bytes(clang(text, "-x", "c++", "-std=c++20", "-shared", "-fPIC", "-lm", *FLAGS))
        values, expected = inputs(kind), np.zeros((len(variants(kind)), COUNT), TYPES[kind])
        ctypes.CDLL(str(path)).run(pointer(values), pointer(expected))
        return values, expected

    return compute


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("chip", [*CHIPS, "gfx1100", "gfx1201"])
@pytest.mark.parametrize("kind", TYPES)
def test_expressions(kind, chip, reference):
    values, expected = reference(kind)
    module = load_hip(source(kind, True), chip, *FLAGS)
    for name, grid, block, count in [("varying", COUNT // 64, 64, COUNT), ("uniform", 128, 1, 128)]:
        actual = np.zeros_like(expected)
        module.launch(name, grid, block, values, actual)
        bits = f"u{actual.itemsize}"
        same = (actual.view(bits) == expected.view(bits)) | (
            (actual != actual) & (expected != expected)
        )
        wrong = [
            f"{name} {variants(kind)[row]} of {values[i::COUNT]}: "
            f"{actual[row, i]}, not {expected[row, i]}"
            for row in range(len(same))
            for i in np.flatnonzero(~same[row, :count])[:1]
        ]
        assert not wrong, "\n".join(wrong)
