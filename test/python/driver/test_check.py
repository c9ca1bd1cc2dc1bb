"""What `hkc run --check` refuses beyond a mismatch, and what it must let pass."""

import re

import numpy as np
import pytest
from command import EXAMPLES, hkc, write

CHIPS = ["sim:gfx942", "sim:gfx950"]
each_chip = pytest.mark.parametrize("device", CHIPS)


def check(source, *words, device="ref", status=0):
    """Gives the messages."""
    done = hkc("run", write("k.tile", source), "--device", device, "--check", *words, status=status)
    assert ("check passed" in done.stdout) == (status == 0)
    return done.stderr


def table(rows):
    return pytest.mark.parametrize("name", rows)


# ---- Races ----


@each_chip
def test_a_sum_across_points_races(device):
    source = """kernel k(X: f32[R, N], inout Y: f32[R]) {
      grid r in R, n in tiles(N) { Y[r] += sum[n](X[r, n]) }
    }"""
    errors = check(source, "R=3", "N=5000", device=device, status=1)
    assert re.search(r"k.tile:2:\d+: error: race: the point r = 0, n = \d+ reads Y\[0\]", errors)
    assert re.search(r"k.tile:2:\d+: note: the point r = 0, n = 0 writes it here", errors)


def points(body):
    return f"""kernel k(inout Y: i32[P], inout Z: i32[P], inout C: i32[2], inout F: flag[P]) {{
      grid p in P {{ {body} }}
    }}"""


LAST = """Y[p] = i32(p); {before}
  if atomic_add(C[0], 1{order}) == P - 1 {{ {after}; for q in P {{ Z[q] = Y[q] }} }}"""
RELAXED = ", order = relaxed"
RELEASE, ACQUIRE = "fence(order = release)", "fence(order = acquire)"
RACY = {
    "two writes": "Y[0] = i32(p)",
    "a read after a write": "Y[p] = 1; Z[p] = Y[p - 1]",
    "a write after a read": "Z[p] = Y[p + 1]; Y[p] = 1",
    "a write after an earlier reader": "Z[p] = Y[0]; if p == P - 1 { Y[0] = 1 }",
    "a store and atomics": "if p == 0 { Y[0] = 0 }; atomic_add(Y[0], 1)",
    "a load and atomics": "atomic_add(Y[0], 1); if p == P - 1 { Z[0] = Y[0] }",
    "atomics that tell nothing": "atomic_add(C[0], 1); Y[0] += 1; atomic_add(C[0], 1)",
    "atomics of a workgroup": "atomic_add(Y[0], 1, scope = workgroup)",
    "a write after its signal": "signal(F[p]); Y[p] = 1; wait(F[p - 1]); Z[p] = Y[p - 1]",
    "the wrong flag": "Y[p] = 1; signal(F[p]); wait(F[p]); Z[p] = Y[p - 1]",
    "too low a count": "if p < 2 { Y[p] = 1; signal(F[0]) } else { wait(F[0], 1); Z[p] = Y[1] }",
    "a relaxed counter": LAST.format(before="", order=RELAXED, after=""),
    "one fence of two": LAST.format(before=RELEASE, order=RELAXED, after=""),
}
ORDERED = {
    "its own elements": "Y[p] = 1; Y[p] += 2; Z[p] = Y[p]; atomic_add(Y[p], 1)",
    "shared reads": "Z[p] = Y[0] + atomic_load(Y[0])",
    "atomics": "atomic_add(Y[0], 1); atomic_max(Y[0], 7, order = relaxed); atomic_store(Z[0], 1)",
    "dropped stores": "Y[-1] = i32(p)",
    "a chain of flags": "wait(F[p - 1]); Y[0] += 1; signal(F[p])",
    "a later point's flag": "Y[p] = 1; signal(F[p]); wait(F[p + 1]); Z[p] = Y[p + 1]",
    "a full count": "Y[p] = 1; signal(F[0]); wait(F[0], P); Z[p] = Y[P - 1 - p]",
    "a lock": "while atomic_cas(C[0], 0, 1) != 0 { }; Y[0] += 1; atomic_store(C[0], 0)",
    "the last to count": LAST.format(before="", order="", after=""),
    "fences": LAST.format(before=RELEASE, order=RELAXED, after=ACQUIRE),
}


@table(RACY | ORDERED)
def test_points_are_ordered_only_by_atomics(name):
    np.save("c.npy", np.zeros(2, np.int32))
    errors = check(points((RACY | ORDERED)[name]), "P=5", "C=c.npy", status=int(name in RACY))
    assert ("error: race" in errors) == (name in RACY)


def test_a_long_chain_of_atomics_is_quick():
    np.save("c.npy", np.zeros(2, np.int32))
    check(points(ORDERED["the last to count"]), "P=100000", "C=c.npy", "--max-steps=10000000")


STEPS = """
kernel fill(out T: symmetric i32[N]) { grid n in tiles(N) { T[n] = i32(n) } }
kernel tell(inout F: symmetric flag[1]) { signal_all(F[0], order = relaxed) }
kernel hear(F: symmetric flag[1]) { wait(F[0], ranks()) }
kernel pull(T: symmetric i32[N], out Y: i32[N]) {
  grid n in tiles(N) { Y[n] = T.on((rank() + 1) % ranks())[N - 1 - n] }
}
program p(inout T: symmetric i32[N], out Y: i32[N]) {
  temp F: symmetric flag[1]
  CALLS
}"""


@pytest.mark.parametrize(
    ("calls", "ranks", "status"),
    [
        ("fill(T); pull(T, Y)", 1, 0),
        ("together(fill(T), pull(T, Y))", 1, 1),
        ("fill(T); pull(T, Y)", 3, 1),
        ("fill(T); barrier(); pull(T, Y)", 3, 0),
        ("fill(T); barrier(); pull(T, Y); fill(T)", 3, 1),
        ("fill(T); tell(F); hear(F); pull(T, Y)", 3, 0),
        ("tell(F); fill(T); hear(F); pull(T, Y)", 3, 1),
    ],
)
def test_calls_and_ranks(calls, ranks, status):
    errors = check(STEPS.replace("CALLS", calls), "N=300", f"--ranks={ranks}", status=status)
    assert ("error: race" in errors) == bool(status)


# ---- Tile sizes ----

SOFTMAX = """import "std/softmax.tile"
kernel k(X: f32[R, N], out Y: f32[R, N]) {
  grid r in tiles(R), n in tiles(N) { Y[r, n] = softmax[n](X[r, n]) }
}
"""


@each_chip
def test_a_softmax_of_each_tile_fails(device):
    errors = check(SOFTMAX, "R=3", "N=5000", device=device, status=1)
    assert re.search(r"k.tile:3:\d+: error: the result depends on the tile size of 'n',", errors)


def rows(body):
    return f"kernel k(X: f32[R, N], inout Y: f32[R, N]) {{ grid r in R {{ {body} }} }}"


DEPENDENT = {
    "a scan": "for n in tiles(N) { Y[r, n] = cumsum[n](X[r, n]) }",
    "a mean of means": "for n in tiles(N) { Y[r, 0] += sum[n](X[r, n]) / sum[n](1) }",
    "the last tile's maximum": "for n in tiles(N) { Y[r, 0] = max[n](X[r, n]) }",
    "a shift": "for n in tiles(N) { let x = X[r, n]; Y[r, n] = x[n = n + 1] }",
    "a count of tiles": "for n in tiles(N) { Y[r, 0] += 1 }",
    "an assertion": "for n in tiles(N) { assert(n.end - n.begin > 64 or n.end == N) }",
}
INDEPENDENT = {
    "a sum": "for n in tiles(N) { Y[r, 0] += sum[n](X[r, n]) }",
    "atomic sums": "for n in tiles(N) { atomic_add(Y[0, 0], sum[n](X[r, n] * X[r, n])) }",
    "partial sums": "var s = f32(0); for n in tiles(N) { Y[r, n] = s + cumsum[n](X[r, n]); "
    "s += sum[n](X[r, n]) }",
    "a size in the source": "for n in tiles(N, size = 32) { Y[r, n] = cumsum[n](X[r, n]) }",
}


@table(DEPENDENT | INDEPENDENT)
def test_only_rounding_may_depend_on_an_open_tile(name):
    """A row of 100 fits one tile, and would seem right."""
    source = rows((DEPENDENT | INDEPENDENT)[name])
    for length in [100] if name in DEPENDENT else [100, 100000]:
        errors = check(source, "R=4", f"N={length}", status=int(name in DEPENDENT))
        assert ("depends on the tile size of 'n'" in errors) == (name in DEPENDENT)


def test_a_race_that_only_smaller_tiles_have():
    source = "kernel k(X: f32[N], inout Y: f32[1]) { grid n in tiles(N) { Y[0] += sum[n](X[n]) } }"
    assert "with n = 8: at line 1, race" in check(source, "N=9", status=1)


def test_a_size_from_a_schedule_is_the_users_own():
    source = SOFTMAX + "schedule k on gfx950 when N < 1000 { tile n = 64 }"
    check(source, "R=1", "N=300", device="sim:gfx950")
    check(source, "R=1", "N=300", status=1)
    check(source, "R=1", "N=300", "--schedule=tile n = 32")


# ---- Unwritten elements ----

TEMPS = """
kernel add1(X: f32[N], out Y: f32[N]) { grid i in tiles(N) { Y[i] = X[i] + 1 } }
kernel acc(X: f32[N], inout Y: f32[N]) { grid i in tiles(N) { Y[i] += X[i] } }
kernel half(X: f32[N], out Y: f32[N]) { grid i in tiles(N / 2) { Y[i] = X[i] } }
program p(X: f32[N], out Y: f32[N]) {
  temp A: f32[N]
  add1(X, A)
  add1(A, Y)
  temp T: f32[N]
  FIRST(X, T)
  add1(T, Y)
}"""


@each_chip
@pytest.mark.parametrize(
    ("first", "launch", "written"),
    [("acc", "separate", 0), ("acc", "persistent", 0), ("half", "separate", 4)],
)
def test_a_temp_never_shows_anothers_bytes(first, launch, written, device):
    source, words = TEMPS.replace("FIRST", first), ["N=8", f"--schedule=launch = {launch}"]
    errors = check(source, *words, device=device, status=1)
    assert f"reads T[{written}], which nothing has written, and Y[{written}] depends" in errors
    hkc("run", "k.tile", *words, "--device", device, "Y=y.npy")
    assert list(np.isnan(np.load("y.npy"))) == [False] * written + [True] * (8 - written)


def after_half(body):
    return f"""kernel half(out T: i32[8]) {{ axis i = 4; T[i] = i32(i) }}
      kernel use(inout T: i32[8], inout Y: i32[8]) {{ axis i = 8; axis j = 4; {body} }}
      program p(inout Y: i32[8]) {{ temp T: i32[8]; half(T); use(T, Y) }}"""


MATTERS = {
    "a product with 0": "Y[i] = T[i] * (Y[i] - Y[i])",
    "a maximum": "Y[0] = max[i](T[i])",
    "a dot": "Y[j] = dot[i](i8(T[i]), i8(i + j))",
    "a condition": "Y[i] = where(T[i] > 0, 1, 2)",
    "a branch": "if T[7] > 0 { Y[0] = 1 }",
    "a loop's end": "while T[7] > 0 { T[7] = 0 }",
    "a gather": "Y[0] = Y[T[7]]",
    "a scatter": "Y[T[7]] = 1",
    "a variable": "var x = i32(0); for k in 8 { x += T[k] }; Y[0] = x",
    "a scan": "Y[i] = where(i < 4, scan[i](max, T[i], reverse = true), 0)",
    "a slice": "let t = T[i]; Y[j] = t[i = j + 1]",
    "an atomic": "atomic_add(T[i], 1); Y[i] = T[i]",
}
DISCARDED = {
    "where": "Y[i] = where(i < 4, T[i], 0)",
    "and": "Y[i] = i32(i < 4 and T[i] > 1)",
    "a copy": "T[i] = T[i] * 2; Y[j] = T[j]",
    "a prefix": "Y[i] = where(i < 4, cumsum[i](T[i]), 0)",
    "the written slice": "let t = T[i]; Y[j] = t[i = 3 - j]",
    "a later store": "Y[i] = T[i]; Y[j + 4] = 0",
    "an exchange": "atomic_store(T[i], 1); Y[i] = T[i]",
}


@table(MATTERS | DISCARDED)
def test_an_unwritten_element_is_a_fault_if_its_value_matters(name):
    source = write("k.tile", after_half((MATTERS | DISCARDED)[name]))
    errors = hkc("run", source, "--device=ref", status=int(name in MATTERS)).stderr
    assert bool(re.search(r"k.tile:2:\d+: error: this reads T\[[4-7]\]", errors)) == (
        name in MATTERS
    )


def test_a_temp_in_a_loop_starts_again():
    source = TEMPS.replace("temp T: f32[N]", "for l in 2 { temp T: f32[N]")
    source = source.replace("FIRST(X, T)", "add1(X[range(N * l, N)], T[range(N * l, N)])") + "}"
    assert "reads T[0]" in check(source, "N=8", status=1)


def fills(element, count):
    """What it writes is the poison of each type that `hkc run` can tell by value."""
    value = {"i8": -91, "u4": "5 + i % 2 * 5", "bool": 1, "f4e2m1": -6}.get(element, 0)
    return f"kernel k(out Y: {element}[4]) {{ axis i = {count}; Y[i] = {element}({value}) }}"


@pytest.mark.parametrize("element", ["bool", "u4", "i8", "f4e2m1", "f8", "bf16", "i64"])
def test_an_unwritten_output_of_any_type_fails(element):
    assert check(fills(element, 4)) == ""
    errors = check(fills(element, 3), "Y=y.npy", status=1)
    assert re.search(r"k.tile:1:\d+: error: 1 of the 4 elements of 'Y'", errors)
    assert "the first is Y[3]" in errors


@each_chip
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_written_value_is_not_taken_for_poison(device, ranks):
    source = 'kernel k(out Y: i8[N], n: i64) { print("once"); for i in n { Y[i] = -91 } }'
    words = ["N=4", f"--ranks={ranks}"]
    assert "2 of the 4 elements of 'Y'" in check(source, *words, "n=2", device=device, status=1)
    for written in (2, 4):
        done = hkc("run", "k.tile", "--device", device, *words, f"n={written}")
        assert done.stdout.count("once") == ranks
        assert done.stderr.count("2 of the 4 elements of 'Y'") == ranks * (written == 2)
        assert written == 2 or not done.stderr


# ---- The examples ----


@pytest.mark.parametrize(
    "words",
    [
        "attention.tile -DD=64 B=1 S=200 H=2 HKV=1",
        "attention_gradients.tile -DD=32 B=1 S=150 H=2 HKV=1",
        "split_k.tile M=70 N=70 K=700",
        "split_k_atomic.tile M=70 N=70 K=1500",
        "rmsnorm_backward.tile -DN=64 T=300",
    ],
)
def test_examples_pass(words):
    name, *rest = words.split()
    assert "check passed" in hkc("run", EXAMPLES / name, "--device=ref", "--check", *rest).stdout
