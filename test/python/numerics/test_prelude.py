"""The prelude of emitted kernels: its portable code against NumPy, and its builds for each GPU."""

import ctypes
import math
import re
import shutil
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

PRELUDE = Path(__file__).resolve().parents[3] / "lib/Emit/Prelude"
TEXT = "".join((PRELUDE / name).read_text() for name in ["Types.h", "Convert.h", "Math.h"])
CLANG = shutil.which("clang++-22") or "clang++"

INTEGERS = {f"{t[0]}{n}": np.dtype(f"{t}{n}") for t in ["int", "uint"] for n in [8, 32, 64]}
FLOATS = {"f32": np.dtype("float32"), "f64": np.dtype("float64")}
NARROW = {
    "bf16": ml_dtypes.bfloat16,
    "f16": np.float16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f8e4m3fnuz": ml_dtypes.float8_e4m3fnuz,
    "f8e5m2fnuz": ml_dtypes.float8_e5m2fnuz,
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "e8m0": ml_dtypes.float8_e8m0fnu,
}
TYPES = INTEGERS | FLOATS | NARROW | {"i4": np.uint8, "u4": np.uint8}
NAMES = {np.dtype(dtype): name for name, dtype in reversed(TYPES.items())}

# The reference, then the largest error in ulp for f32 and for f64.
UNARY = {
    "exp": (np.exp, 3, 2),
    "expm1": (np.expm1, 4, 4),
    "log1p": (np.log1p, 3, 3),
    "erfc": (lambda x: np.array([math.erfc(v) for v in x], np.longdouble), 8, 8),
    "exp2": (np.exp2, 1, 2),
    "log": (np.log, 2, 2),
    "log2": (np.log2, 3, 2.5),
    "sqrt": (np.sqrt, 0.501, 0.501),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2, 2),
    "tanh": (np.tanh, 2, 4),
    "erf": (lambda x: np.array([math.erf(v) for v in x], np.longdouble), 2, 2.5),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 110, 3),
    "sin": (np.sin, 2, 3),
    "cos": (np.cos, 2, 3),
    "floor": (np.floor, 0, 0),
}
BINARY = ["divide", "remainder_of", "cdiv", "maximum", "minimum"]

# Each entry is a function, its result's type, its arguments' type and their number.
CALLS = [
    *[(f"{f}_of", t, t, 1) for f in UNARY for t in FLOATS],
    *[(f, t, t, 2) for f in BINARY for t in INTEGERS | FLOATS],
    *[(f, t, t, 2) for f in ["shift_left", "shift_right"] for t in INTEGERS],
    *[("absolute", t, t, 1) for t in INTEGERS | FLOATS],
    *[(f"saturate<{i}>", i, f, 1) for i in INTEGERS for f in FLOATS],
    *[(f"from_{t}", "f32", t, 1) for t in NARROW],
    *[(f"from_{t}", "i32", "u8", 1) for t in ["i4", "u4"]],
    *[(f"to_{t}", t, s, 1) for t in [*NARROW, "i4", "u4"] for s in [*FLOATS, "i64", "u64"]],
]


def source(qualifier, loop):
    functions = [
        f'extern "C" {qualifier} void call{index}({result} *y, {argument} *a, {argument} *b, int n)'
        f"{{ {loop} y[i] = {name}({'a[i]' if count == 1 else 'a[i], b[i]'}); }}"
        for index, (name, result, argument, count) in enumerate(CALLS)
    ]
    return "namespace hk {\n" + TEXT + "\n".join(functions) + "}"


def clang(flags, text):
    command = [CLANG, "-std=c++20", "-Wall", "-Wextra", "-Werror", "-Wno-unused-parameter"]
    done = subprocess.run([*command, *flags, "-"], input=text, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    path = tmp_path_factory.mktemp("prelude") / "prelude.so"
    flags = ["-O1", "-shared", "-fPIC", "-rtlib=compiler-rt", "-fsanitize=undefined"]
    text = source("", "for (int i = 0; i < n; ++i)")
    clang([*flags, "-fsanitize-trap=all", "-o", str(path), "-x", "c++"], text)
    library = ctypes.CDLL(str(path))

    def run(name, a, b=None):
        index = next(i for i, c in enumerate(CALLS) if (c[0], c[2]) == (name, NAMES[a.dtype]))
        y = np.empty(a.size, TYPES[CALLS[index][1]])
        pointers = [ctypes.c_void_p(x.ctypes.data) for x in (y, a, a if b is None else b)]
        library[f"call{index}"](*pointers, a.size)
        return y

    with np.errstate(all="ignore"):
        yield run


def floats(dtype, seed=0):
    """Random bit patterns, ordinary values, multiples of pi / 2 and the special values."""
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    special = [0, 1, np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal, 0.625, 65536]
    x = np.concatenate(
        [
            np.frombuffer(rng.bytes(20000 * info.bits // 8), dtype),
            *[rng.uniform(0, top, 10000).astype(dtype) for top in [1, 2, 7, 130, 1100, 1e5]],
            (np.arange(50000) * (np.pi / 2)).astype(dtype),
            np.array(special, dtype),
        ]
    )
    x[np.isnan(x)] = np.nan
    return np.concatenate([x, -x])


def pairs(x):
    return np.repeat(x, x.size), np.tile(x, x.size)


def ulps(got, exact):
    rounded = exact.astype(got.dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    zero = exact == 0
    np.testing.assert_array_equal(np.signbit(got[zero]), np.signbit(exact[zero]))
    return float(np.max(abs(got - exact)[finite] / np.spacing(abs(rounded))[finite]))


@pytest.mark.parametrize("name", UNARY)
@pytest.mark.parametrize("kind", FLOATS)
def test_function_accuracy(call, name, kind):
    x = floats(FLOATS[kind])
    reference, single, double = UNARY[name]
    error = ulps(call(f"{name}_of", x), reference(x.astype(np.longdouble)))
    assert error <= (single if kind == "f32" else double)


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_float_division(call, dtype):
    x = floats(dtype)
    special = np.concatenate([x[-9:], -x[-9:]])
    for a, b in [(x, np.random.default_rng(1).permutation(x)), pairs(special)]:
        assert ulps(call("divide", a, b), a.astype(np.longdouble) / b) <= 1
        np.testing.assert_array_equal(call("remainder_of", a, b), a % b)
        np.testing.assert_array_equal(call("maximum", a, b), np.fmax(a, b))
        np.testing.assert_array_equal(call("minimum", a, b), np.fmin(a, b))
    quotient, divisor = pairs(np.arange(1, 1000).astype(dtype))
    np.testing.assert_array_equal(call("divide", quotient * divisor, divisor), quotient)


@pytest.mark.parametrize("dtype", INTEGERS.values())
def test_integer_arithmetic(call, dtype):
    info = np.iinfo(dtype)
    values = [*range(-9, 10), 31, 32, 63, 64, info.min, info.min + 1, info.max - 1, info.max]
    rng = np.random.default_rng(0)
    values += [
        int(v) >> s for s in range(info.bits) for v in rng.integers(info.min, info.max, 2, dtype)
    ]
    values += [(info.max >> s) + near for s in range(1, info.bits) for near in (0, 1, 2)]
    a, b = pairs(np.array([v for v in values if v >= info.min], dtype))
    references = {
        "divide": lambda x, y: y and x // y,
        "remainder_of": lambda x, y: y and x % y,
        "cdiv": lambda x, y: y and -(-x // y),
        "maximum": max,
        "minimum": min,
        "absolute": lambda x, _: abs(x),
        "shift_left": lambda x, y: x << (y if 0 <= y < 64 else 64),
        "shift_right": lambda x, y: x >> (y if 0 <= y < 64 else 64),
    }
    for name, reference in references.items():
        exact = map(reference, a.tolist(), b.tolist())
        wrapped = [(v - info.min) % 2**info.bits + info.min for v in exact]
        assert call(name, a, b).tolist() == wrapped, name


@pytest.mark.parametrize("dtype", FLOATS.values())
def test_floats_saturate_to_integers(call, dtype):
    powers = (2.0 ** np.arange(66)).astype(dtype)
    x = np.concatenate([powers, np.nextafter(powers, 0), np.array([0, np.inf, np.nan], dtype)])
    x = np.concatenate([x, -x])

    def expected(low, high):
        return [0 if v != v else int(min(max(v, low), high)) for v in x.tolist()]

    for name, integer in INTEGERS.items():
        info = np.iinfo(integer)
        assert call(f"saturate<{name}>", x).tolist() == expected(info.min, info.max)
    assert call("from_i4", call("to_i4", x)).tolist() == expected(-8, 7)
    assert call("from_u4", call("to_u4", x)).tolist() == expected(0, 15)


def test_integers_wrap_to_four_bits(call):
    x = np.arange(-40, 40)
    np.testing.assert_array_equal(call("from_i4", call("to_i4", x)), (x + 8) % 16 - 8)
    np.testing.assert_array_equal(call("to_u4", x), x % 16)


def every_code(name):
    bits = ml_dtypes.finfo(NARROW[name]).bits
    return np.arange(2**bits, dtype=np.uint16 if bits == 16 else np.uint8).view(NARROW[name])


@pytest.mark.parametrize("name", NARROW)
def test_every_code_widens(call, name):
    codes = every_code(name)
    assert ulps(call(f"from_{name}", codes), codes.astype(np.float64)) == 0


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("origin", ["f32", "f64", "i64", "u64"])
def test_narrowing_rounds_once(call, name, origin):
    """Tries each midpoint between two codes, and its neighbours in the wider type."""
    values = every_code(name).astype(np.float64)
    values = np.unique(abs(values[np.isfinite(values)]))
    low, high = values[:-1], values[1:]
    tie = high if name == "e8m0" else np.where(np.arange(low.size) % 2, high, low)
    middle = (low + high) / 2
    if origin in FLOATS:
        middle = middle.astype(FLOATS[origin])
        below, above = np.nextafter(middle, 0), np.nextafter(middle, np.inf)
    else:
        whole = (high - low >= 2) & (middle < np.iinfo(INTEGERS[origin]).max)
        low, high, tie = low[whole], high[whole], tie[whole]
        middle = middle[whole].astype(INTEGERS[origin])
        below, above = middle - 1, middle + 1
    for x, expected in [(below, low), (middle, tie), (above, high)]:
        np.testing.assert_array_equal(call(f"to_{name}", x).astype(np.float64), expected)
        if name != "e8m0" and origin != "u64":
            np.testing.assert_array_equal(call(f"to_{name}", -x).astype(np.float64), -expected)


@pytest.mark.parametrize("name", NARROW)
@pytest.mark.parametrize("dtype", FLOATS.values())
def test_narrowing_at_the_ends(call, name, dtype):
    info = ml_dtypes.finfo(NARROW[name])
    x = np.array([np.inf, np.finfo(dtype).max, -np.inf, -0.0, np.nan], dtype)
    top = np.inf if info.bits == 16 else float(info.max)
    expected = [top, top, -top, 0.0 if "fnuz" in name else -0.0, 0 if name == "f4e2m1" else np.nan]
    if name == "e8m0":
        expected[2:4] = [2.0**-127] * 2
    assert ulps(call(f"to_{name}", x).astype(np.float64), np.array(expected)) == 0


@pytest.mark.parametrize("target", ["gfx942", "gfx950", "sm_90a"])
def test_needs_no_library_on_the_device(target):
    language = ["--cuda-feature=+ptx80", "-Wno-unknown-cuda-version", "-x", "cuda"]
    if target != "sm_90a":
        language = ["--no-gpu-bundle-output", "-x", "hip"]
    flags = ["-O2", "-S", "-o", "-", "--cuda-device-only", "-nogpuinc", "-nogpulib"]
    text = source("__attribute__((global))", "int i = n;")
    code = clang([*flags, f"--offload-arch={target}", *language], text)
    assert not re.search(r"s_swappc|scratch_|\bcall(\.uni)?\s|\.local|\.extern", code)


def test_sections_follow_those_that_they_use():
    sections = re.split(r"^//: (.*)\n", TEXT, flags=re.MULTILINE)[1:]
    names = [line.split() for line in sections[::2]]
    for index, body in enumerate(sections[1::2]):
        later = {name for line in names[index + 1 :] for name in line}
        assert not later & set(re.findall(r"\w+", re.sub("//.*", "", body))), names[index]
