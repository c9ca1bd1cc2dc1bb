"""std/math.tile: its functions' errors and special values, its integers, products and sorts."""

import math

import numpy as np

from .case import DTYPES, Data, Near, cases, cast, is_float, wide

LONG = np.longdouble
PI = 4 * np.arctan(LONG(1))
IMPORT = 'import "std/math.tile"\n'


def lgamma(x):
    """Stirling's series, 20 steps further up. Its own error is about 1e-17."""
    size = abs(x)
    z = size + 20
    terms = [(1, 12), (-1, 360), (1, 1260), (-1, 1680), (1, 1188), (-691, 360360), (1, 156)]
    series = sum(LONG(a) / b / z ** (2 * k + 1) for k, (a, b) in enumerate(terms))
    steps = sum(np.log(size + k) for k in range(20))
    y = (z - 0.5) * np.log(z) - z + np.log(2 * PI) / 2 + series - steps
    y = np.where(x < 0, np.log(PI / abs(x * np.sin(PI * (x - np.rint(x))))) - y, y)
    return np.select([np.isinf(x), (x == 1) | (x == 2)], [np.inf, 0], y)


@np.vectorize
def erfinv(x):
    """By bisection, to within 2 ulp of an f64."""
    size = abs(float(x))
    if not size < 1:
        return float(x) * math.inf if size == 1 else math.nan
    low, high = size / 2, size * 6
    for _ in range(70):
        middle = (low + high) / 2
        is_below = math.erf(middle) < size if size < 0.5 else math.erfc(middle) > 1 - size
        low, high = (middle, high) if is_below else (low, middle)
    return math.copysign(high, x)


def within(exact, kind, ulps, atol=0):
    """Zeros must be exact, and have the right sign."""
    value = cast(exact, kind)
    size = np.minimum(abs(value), np.finfo(value.dtype).max / 2)
    allowed = (ulps + 0.5) * wide(np.spacing(size)) + atol
    return Near(value, atol=np.where(np.isfinite(value) & (value != 0), allowed, 0), signed=True)


def special_values(kind):
    info = np.finfo(DTYPES[kind])
    sizes = [0, info.smallest_subnormal, 0.5, 1, 2, 2.5, 3, info.max, np.inf]
    return [*sizes, *(-float(size) for size in sizes), np.nan]


def any_size(make, kind, count):
    info = np.finfo(DTYPES[kind])
    return 2 ** make.rng.uniform(info.minexp - info.nmant, info.maxexp, count)


def below_one(make, kind, count):
    return 1 - 2 ** make.rng.uniform(-np.finfo(DTYPES[kind]).nmant - 1, 0, count)


# The reference, and the errors in ulp that docs/numerics.md allows in f32 and in f64.
UNARY = {
    "tan": (np.tan, 4, 4),
    "asin": (np.arcsin, 3, 3),
    "acos": (np.arccos, 2, 2),
    "atan": (np.arctan, 2, 2),
    "sinh": (np.sinh, 3, 3),
    "cosh": (np.cosh, 3, 3),
    "asinh": (np.arcsinh, 4, 3),
    "acosh": (np.arccosh, 4, 3),
    "atanh": (np.arctanh, 3, 3),
    "log10": (np.log10, 3, 3),
    "lgamma": (lgamma, 6, 8),
    "erfinv": (erfinv, 4, 5),
}
EXACT = {"ceil": np.ceil, "round": np.rint, "trunc": np.trunc, "sign": np.sign}


@cases(
    IMPORT
    + "kernel apply(X: $kind[N], out Kinds: $result[3, N], "
    + ", ".join(f"out Y{name}: $result[N]" for name in UNARY | EXACT)
    + ") { grid n in tiles(N, size = 32) { let x = X[n]\n"
    + "Kinds[0, n], Kinds[1, n], Kinds[2, n] = isnan(x), isinf(x), isfinite(x)\n"
    + "".join(f"Y{name}[n] = {name}(x)\n" for name in UNARY | EXACT)
    + "}}",
    {"kind": "f32", "result": "f32"},
    {"kind": "f64", "result": "f64"},
    long=[{"kind": "bf16", "result": "f32"}, {"kind": "f16", "result": "f32"}],
)
def math_functions(make, kind, result):
    near_one = below_one(make, result, 60)
    overflow = np.log(np.finfo(DTYPES[result]).max)
    sizes = [make.rng.uniform(0, top, 80) for top in (1, 3, 12, overflow)]
    sizes += [any_size(make, result, 80), near_one, 1 / near_one, 2 * near_one]
    sizes += [[overflow + 0.6, overflow + 0.8, np.nextafter(cast(0.5, result), 0), 1.5, 8]]
    x = np.concatenate(sizes)
    x = cast([*x, *-x, *special_values(result)], kind)
    expected = {"Kinds": cast([np.isnan(x), np.isinf(x), np.isfinite(x)], result)}
    exact, epsilon = wide(x).astype(LONG), np.finfo(DTYPES[result]).eps
    for name, (function, *ulps) in UNARY.items():
        atol = np.where(exact < 0, 16 * epsilon, 3e-17) if name == "lgamma" else 0
        allowed = ulps[result == "f64"] + 2 * (name == "erfinv" and result == "f64")
        expected[f"Y{name}"] = within(function(exact), result, allowed, atol)
    for name, function in EXACT.items():
        expected[f"Y{name}"] = Near(cast(function(exact), result), signed=True)
    return Data({"X": x}, expected)


@cases(
    IMPORT
    + """kernel apply(X: $kind[N], Y: $kind[N], out Power: $kind[N], out Angle: $kind[N],
                      out Short: $kind[6, N], out Tens: $kind[2, 11]) {
      grid n in tiles(N, size = 32) {
        let x, y = X[n], Y[n]
        Power[n], Angle[n] = pow(x, y), atan2(x, y)
        Short[0, n], Short[1, n], Short[2, n] = pow(x, 1), pow(x, 2.0), pow(x, 3)
        Short[3, n], Short[4, n], Short[5, n] = pow(x, -1), pow(x, 0.5), pow(x, -0.5)
        if n.begin == 0 {
          let power = pow($kind(10), n)
          Tens[0, n], Tens[1, n] = power, log10(power)
        }
      }
    }""",
    {"kind": "f32"},
    {"kind": "f64"},
)
def powers_and_angles(make, kind):
    uniform, special = make.rng.uniform, special_values(kind)
    # Powers from the subnormal to the largest, which magnify any error in the logarithm.
    bases = wide(
        cast([*uniform(0.7, 1.5, 99), *below_one(make, kind, 99), *any_size(make, kind, 99)], kind)
    )
    pairs = [
        (bases, np.log2(any_size(make, kind, len(bases))) / np.log2(bases)),
        (uniform(-4, 4, 200), uniform(-4, 4, 200)),
        (uniform(-4, 0, 50), make.rng.integers(-40, 40, 50)),
        (np.repeat(special, len(special)), np.tile(special, len(special))),
    ]
    x, y = (cast(np.concatenate(side), kind) for side in zip(*pairs))
    exact = x.astype(LONG)
    short = np.power(exact, np.array([[1], [2], [3], [-1], [0.5], [-0.5]], LONG))
    expected = {
        "Power": within(np.power(exact, y.astype(LONG)), kind, 1),
        "Angle": within(np.arctan2(exact, y.astype(LONG)), kind, 2),
        "Short": within(short, kind, 2),
        "Tens": cast([10 ** np.arange(11), np.arange(11)], kind),
    }
    return Data({"X": x, "Y": y}, expected)


@cases(
    IMPORT
    + """kernel apply(out Y: f64[5, 9]) {
      axis n = 9
      Y[0, n], Y[1, n], Y[2, n] = pi * n, atan(n), lgamma(n + 3)
      Y[3, n], Y[4, n] = asin(0.1 * n), pow(f64(n), 0.1)
    }"""
)
def literals_that_meet_f64(_make):
    n = np.arange(9).astype(LONG)
    y = [PI * n, np.arctan(n), lgamma(n + 3), np.arcsin(0.1 * n), n ** LONG(0.1)]
    return Data({}, {"Y": within(np.stack(y), "f64", 8)})


def width_of(kind):
    return int(kind[1:])


def wrapped(values, kind):
    return np.array([value % 2**64 for value in values], np.uint64).astype(DTYPES[kind])


def extremes_of(kind):
    low = -(2 ** (width_of(kind) - 1)) if kind[0] == "i" else 0
    return low, low + 2 ** width_of(kind) - 1


def integer_power(x, y):
    return pow(x, y, 2**64) if y >= 0 else x**-y if abs(x) == 1 else 0


@cases(
    IMPORT
    + """kernel apply(X: $kind[N], Y: $kind[N], out Z: $kind[5, N], out Count: i32[N],
                      out Finite: i32[N]) {
      grid n in tiles(N, size = 32) {
        let x = X[n]
        Z[0, n], Z[1, n] = pow(x, Y[n]), sign(x)
        Z[2, n], Z[3, n], Z[4, n] = ceil(x), round(x), trunc(x)
        Count[n], Finite[n] = popcount(x), isfinite(x) and not isinf(x) and not isnan(x)
      }
    }""",
    {"kind": "i8"},
    {"kind": "u64"},
    long=[{"kind": kind} for kind in ["u8", "i16", "u16", "i32", "u32", "i64"]],
)
def math_on_integers(make, kind):
    edges = [*extremes_of(kind), -2, -1, 0, 1, 2, 3, 7]
    words = make.rng.integers(2**64, size=(2, 128), dtype=np.uint64).tolist()
    x = wrapped([a for a in edges for _ in edges] + words[0], kind)
    y = wrapped(edges * len(edges) + [w >> i // 2 for i, w in enumerate(words[1])], kind)
    powers = wrapped(map(integer_power, x.tolist(), y.tolist()), kind)
    counts = [(value % 2 ** width_of(kind)).bit_count() for value in x.tolist()]
    expected = {"Z": np.stack([powers, np.sign(x), x, x, x]), "Count": cast(counts, "i32")}
    return Data({"X": x, "Y": y}, expected | {"Finite": np.ones(len(x), np.int32)})


def stable_order(row, direction):
    values = row.tolist()
    keys = [(math.isnan(v), 0 if math.isnan(v) else direction * v) for v in values]
    return sorted(range(len(values)), key=keys.__getitem__)


@cases(
    IMPORT
    + """kernel order(X: $kind[R, N], inout Sorted: $kind[R, N], inout Falling: i32[R, N],
                      out Least: i32[R, 3]) {
      grid r in R, n in tiles(3, N, size = $size) {
        let x = X[r, n]
        Sorted[r, n], Falling[r, n] = sort[n](x), argsort[n](x, descending = true)
        Least[r, n.begin / $size] = argmin[n](x)
      }
    }""",
    {"kind": "f32", "size": 128, "last": 77},
    {"kind": "i64", "size": 16, "last": 1},
    long=[
        {"kind": kind, "size": size, "last": last}
        for kind, size, last in [
            ("bf16", 1024, 1000),
            ("f64", 64, 33),
            ("u8", 32, 2),
            ("i8", 24, 7),
            ("u32", 64, 63),
            ("bool", 16, 3),
        ]
    ],
)
def sorts(make, kind, size, last):
    """Three tiles, of which none begins at 0 and the last is short."""
    shape = 4, 3 + 2 * size + last
    if is_float(kind):
        x = make.rng.choice([0, -0.0, np.inf, -np.inf, np.nan, *range(-9, 9)], shape)
        x[0], x[1] = np.nan, make.rng.standard_normal(shape[1])
        x[2] = make.rng.choice([np.inf, np.nan], shape[1])
        x = cast(x, kind)
    elif kind == "bool":
        x = make.rng.random(shape) < 0.5
    else:
        x = make.rng.choice(wrapped([*extremes_of(kind), *range(-3, 4)], kind), shape)
        x[0], x[1] = extremes_of(kind)
    values = wide(x) if is_float(kind) else x
    ordered, falling, least = x.copy(), np.zeros(shape, np.int32), np.zeros((4, 3), np.int32)
    inputs = {"X": x, "Sorted": x, "Falling": falling.copy()}
    for r, tile in np.ndindex(least.shape):
        begin = 3 + tile * size
        span = slice(begin, begin + size)
        rising = begin + np.array(stable_order(values[r, span], 1))
        ordered[r, span] = x[r, rising]
        falling[r, span] = begin + np.array(stable_order(values[r, span], -1))
        least[r, tile] = -1 if np.isnan(values[r, rising[0]]) else rising[0]
    expected = {"Sorted": Near(ordered, signed=is_float(kind)), "Falling": falling, "Least": least}
    return Data(inputs, expected)


@cases(
    IMPORT
    + """kernel products(X: $kind[R, N], out Running: $result[R, N], out Total: $result[R, 2],
                         out Truth: bool[R, 2, 2], out Empty: i32[4]) {
      grid r in R, n in tiles(N, size = 32) {
        let x, tile = X[r, n], n.begin / 32
        Running[r, n], Total[r, tile] = cumprod[n](x), prod[n](x)
        Truth[r, tile, 0], Truth[r, tile, 1] = any[n](x), all[n](x)
        axis none = 0
        let nothing = X[r, none]
        if r == 0 and tile == 0 {
          Empty[0], Empty[1] = i32(prod[none](nothing)), argmin[none](nothing)
          Empty[2], Empty[3] = any[none](nothing), all[none](nothing)
        }
      }
    }""",
    {"kind": "i8", "result": "i32"},
    long=[{"kind": "bf16", "result": "f32"}, *({"kind": k, "result": k} for k in ["f64", "i64"])],
)
def products(make, kind, result):
    x = cast(make.rng.choice([-2, -1, 0.5, 2] if is_float(kind) else [-7, -1, 3, 5], (3, 45)), kind)
    x[0, :32], x[1, 40] = 0, 0
    tiles = np.split(cast(x, result), [32], axis=1)
    running = [np.cumprod(tile, axis=1, dtype=tile.dtype) for tile in tiles]
    expected = {
        "Running": np.hstack(running),
        "Total": np.stack([tile[:, -1] for tile in running], 1),
        "Truth": np.stack([np.stack([tile.any(1), tile.all(1)], 1) for tile in tiles], 1),
        "Empty": cast([1, -1, 0, 1], "i32"),
    }
    return Data({"X": x}, expected)
