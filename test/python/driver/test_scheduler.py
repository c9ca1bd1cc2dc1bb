"""The cost model's cases in a bundle, split loops, and what `hkc compile` says of slow paths."""

import json
from pathlib import Path

import hkc as library
import numpy as np
import pytest
from command import ROOT, hkc, write

COLUMNS = """
kernel columns(X: f32[T, N], out Y: f32[N]) {
  grid n in tiles(N) {
    var total = f32[n](0)
    for t in tiles(T) { total += sum[t](X[t, n]) }
    Y[n] = total
  }
}"""


def launches(source, *arguments):
    profile = hkc("profile", write("k.tile", source), "--chip=mi355x", "--json", *arguments)
    return [launch["workgroups"] for launch in json.loads(profile.stdout)["launches"]]


def test_one_bundle_serves_every_shape_and_repeats_its_bits(monkeypatch):
    hkc("compile", write("k.tile", COLUMNS), "--target=gfx950", "-o", "k.hkb")
    kernel = library.load("k.hkb").columns
    rng = np.random.default_rng(0)
    for shape in [(40000, 8), (3, 5000), (700, 260), (9000, 7), (0, 4), (40000, 8)]:
        x = rng.standard_normal(shape).astype(np.float32)
        results = []
        for seed in "12":
            monkeypatch.setenv("HKC_SIM_SEED", seed)
            results.append(np.asarray(kernel(x)))
        np.testing.assert_array_equal(*results)
        np.testing.assert_allclose(results[0], x.sum(0, dtype=np.float64), atol=2e-3)


def test_a_kernel_has_no_cases_for_sizes_that_its_program_rules_out():
    program = "program outer(X: f32[T, N], out Y: f32[N]) { columns(X, Y) }"
    source = write("k.tile", COLUMNS + program + "schedule outer { launch = persistent }")
    sizes = []
    for given in ([], ["-DT=512", "-DN=4096"]):
        hkc("compile", source, "--kernel=outer", "--target=sm_90a", *given, "-o", "k.hkb")
        sizes.append(Path("k.hkb").read_bytes().count(b"tile "))
    assert sizes[1] < sizes[0]


def test_a_split_is_bounded_by_the_chip():
    parts = [launches(COLUMNS, f"-DT={1 << bits}", "-DN=64")[0] for bits in (18, 22)]
    assert 64 <= parts[0] <= parts[1] <= 32 * 256


def test_an_invariant_column_is_the_same_beside_any_others():
    source = write("k.tile", COLUMNS + "schedule columns { batch = invariant }")
    kernel = library.load(source).columns
    x = np.random.default_rng(0).standard_normal((3000, 1200)).astype(np.float32)
    np.testing.assert_array_equal(kernel(x[:, :4].copy()), np.asarray(kernel(x))[:4])


def test_a_tile_size_that_places_results_does_not_vary():
    source = """kernel sums(X: f32[N], inout Y: f32[P]) {
      grid n in tiles(N) { Y[n.begin / n.size] = sum[n](X[n]) }
    }"""
    counts = [launches(source, f"-DN={n}", "-DP=4096")[0] / n for n in (1 << 13, 1 << 22)]
    assert counts[0] == counts[1]


@pytest.mark.parametrize(
    "step",
    [
        "total = total * 2 + sum[t](X[t, n])",
        "total += sum[t](X[t, n] * total)",
        "total = sum[t](X[t, n]) - total",
        "total += sum[t](X[t, n]); Y[n] = total",
        "total += sum[t](X[t, n]) + Y[n]",
        "if max[n](total) < 5 { total += sum[t](X[t, n]) }",
    ],
)
def test_what_does_not_only_accumulate_is_not_split(step):
    source = COLUMNS.replace("total += sum[t](X[t, n])", step).replace("out Y", "inout Y")
    assert len(launches(source, "-DT=65536", "-DN=8")) == 1
    asked = ["--target=gfx950", "--schedule=loop t: parts = 4"]
    assert "this loop cannot be split" in hkc("compile", "k.tile", *asked, status=1).stderr


DOT = """
kernel product(A: {0}[M, {1}], B: {0}[N, {1}], out C: f64[M, N]) {{
  grid m in tiles(M), n in tiles(N) {{
    axis h = 4
    axis k = 32
    C[m, n] = f64(dot[{2}](A[m, {2}], B[n, {2}]))
  }}
}}"""
LOOPED = """
kernel product(A: bf16[M, T, 4, 32], B: bf16[N, T, 4, 32], out C: f32[M, N]) {
  grid m in tiles(M), n in tiles(N) {
    axis h = 4
    axis k = 32
    var acc = f32[m, n](0)
    for t in range(T) { acc = acc / 2 + dot[h, k](A[m, t, h, k], B[n, t, h, k]) }
    C[m, n] = acc
  }
}"""
SERIAL = """
kernel decay(X: f32[N], out Y: f32[1]) {
  var y = f32(0)
  for n in tiles(N) { y = y / 2 + sum[n](X[n]) }
  Y[0] = y
}"""


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        (DOT.format("bf16", "32", "k"), "gfx950", None),
        (DOT.format("f32", "32", "k"), "sm_90a", None),  # as products of bf16 parts
        (DOT.format("f32", "32", "k"), "sm_80", "k.tile:6:19: remark: this dot misses the matrix"),
        (DOT.format("i16", "32", "k"), "gfx942", "gfx942 has none for i16"),
        (DOT.format("bf16", "4, 32", "h, k"), "gfx950", None),
        (LOOPED, "gfx950", "several axes"),
        (SERIAL, "gfx950", "k.tile:4:3: remark: this loop runs on 1 of the 256 compute units"),
    ],
)
def test_slow_paths_are_reported(source, target, words):
    said = hkc("compile", write("k.tile", source), "--target", target).stderr
    assert words in said if words else not said


def test_an_expanded_sparse_dot_is_reported():
    said = hkc(
        "compile", ROOT / "examples/gemm_2_4.tile", "--all", "--emit=schedule", "--target=gfx1100"
    ).stderr
    assert "this dot expands its sparse operand on gfx1100" in said
