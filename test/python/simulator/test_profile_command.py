"""`hkc profile`, from a .tile file to its report."""

import json
import subprocess

import numpy as np
import pytest
from simulated import BUILD, ROOT

GEMM = ROOT / "examples/gemm.tile"


def profile(*words, status=0):
    command = [BUILD / "bin/hkc", "profile", *map(str, words)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == status, result.stderr
    return json.loads(result.stdout) if "--json" in words else result.stdout + result.stderr


def cube(size):
    return [GEMM, *(f"-D{name}={size}" for name in "MNK")]


def test_gemm(tmp_path):
    options = ["--chip=mi325x", "--schedule=tile m = 256, n = 256", "--json"]
    result = profile(*cube(4096), *options, "--trace", tmp_path / "trace.json")
    assert (result["chip"], result["flops"]) == ("mi325x", 2 * 4096**3)
    assert result["estimated_tflops"] == pytest.approx(714, rel=0.25)
    assert result["hbm_bytes"] == pytest.approx(3 * 2 * 4096**2, rel=0.05)
    busiest = max(result["lines"], key=lambda line: line["mix"]["matrix"])
    assert "dot[k]" in GEMM.read_text().splitlines()[busiest["line"] - 1]
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_exact_run_agrees():
    quick, exact = (profile(*cube(600), "--chip=mi355x", "--json", *x) for x in ([], ["--exact"]))
    assert quick["skipped_arithmetic"] and not exact["skipped_arithmetic"]
    assert (quick["mix"], quick["used_bytes"]) == (exact["mix"], exact["used_bytes"])
    assert quick["estimated_seconds"] == pytest.approx(exact["estimated_seconds"], rel=0.1)


def test_published_grid_orders():
    def speed(order, l2, llc, tflops):
        schedule = f"tile m = 192, n = 256, k = 64; grid: order = {order}"
        result = profile(*cube(9216), "--chip=mi355x", "--json", "--schedule", schedule)
        assert result["l2_hit_rate"] == pytest.approx(l2, abs=0.1)
        assert result["llc_hit_rate"] == pytest.approx(llc, abs=0.2)
        assert result["estimated_tflops"] == pytest.approx(tflops, rel=0.25)
        return result["estimated_tflops"]

    assert (
        speed("chiplet(window = 7, chunk = 216)", 0.79, 0.24, 991)
        < speed("linear", 0.55, 0.95, 1113)
        < speed("chiplet(window = 5, chunk = 25)", 0.75, 0.93, 1145)
    )


def test_lengths_come_from_files(tmp_path):
    source = tmp_path / "sum.tile"
    source.write_text("""kernel total(X: f32[N], Length: i32[1], out Y: f32[1]) {
      grid b in 1 {
        var acc = f32(0)
        for n in tiles(Length[b]) { acc += sum[n](X[n]) }
        Y[b] = acc
      }
    }""")
    np.save(tmp_path / "length.npy", np.array([1 << 18], np.int32))
    words = [source, "--chip=mi300x", "-DN=1000000"]
    result = profile(*words, "--json", f"Length={tmp_path}/length.npy")
    assert result["hbm_bytes"] == pytest.approx(1 << 20, rel=0.01)
    text = profile(*words)
    assert "no file was given for 'Length'" in text
    assert "arithmetic skipped" in text


@pytest.mark.parametrize("launch", ["separate", "persistent"])
def test_a_kernel_gets_the_indices_that_an_earlier_one_computes(launch, tmp_path):
    np.save(tmp_path / "expert.npy", np.arange(512, dtype=np.int32).reshape(256, 2) % 3)
    words = [ROOT / "examples/moe_gemm.tile", "--chip=mi355x", "--json", "-DE=4", "-DK=512"]
    words += ["-DN=512", f"Expert={tmp_path}/expert.npy"]
    words += ["--schedule", f"schedule moe_gemm {{ launch = {launch} }}"]
    quick, exact = (profile(*words, *x)["launches"][-1] for x in ([], ["--exact"]))
    assert quick["skipped_arithmetic"] == (launch == "separate") and not quick["lacks_results_of"]
    assert quick["flops"] == exact["flops"] >= 2 * 512**3
    assert quick["used_bytes"] == pytest.approx(exact["used_bytes"], rel=0.01)


@pytest.mark.parametrize("is_read_again", [False, True])
def test_workers_that_advance_their_own_lengths_are_not_repeated(is_read_again, tmp_path):
    """The short sums store their lengths before the long ones have loaded theirs."""
    path = tmp_path / "advance.tile"
    path.write_text(f"""kernel advance(X: f32[N], inout Length: i32[B], out Y: f32[B]) {{
      grid b in B {{
        var acc = f32(0)
        for n in tiles(1024 * b, size = 256) {{ acc += sum[n](X[n]) }}
        for n in tiles(Length[b], size = 256) {{ acc += sum[n](X[n]) }}
        Y[b] = acc
        Length[b] += 1
      }}
    }}
    program steps(X: f32[N], inout First: i32[B], inout Second: i32[B], out Y: f32[B]) {{
      advance(X, First, Y)
      advance(X, {"First" if is_read_again else "Second"}, Y)
    }}""")
    words = [path, "--kernel=steps", "--chip=mi355x", "--json", "N=65536", "B=32"]
    (launch,) = profile(*words, "--schedule=launch = persistent")["launches"]
    assert launch["skipped_arithmetic"] != is_read_again and not launch["lacks_results_of"]


def test_idle_workers_gain_time_but_no_bandwidth(tmp_path):
    """The first GEMM has tasks for an eighth of the units, so latency bounds it."""
    path = tmp_path / "layers.tile"
    path.write_text(
        f'import "{GEMM}"\n'
        "program layers(X: bf16[T, K], W: bf16[N, K], V: bf16[8 * N, N], out Y: bf16[T, 8 * N]) {\n"
        "  temp H: bf16[T, N]; gemm(X, W, H); gemm(H, V, Y) }"
    )
    words = [path, "--kernel=layers", "--chip=mi355x", "--json", "-DT=1", "-DK=16384", "-DN=1024"]
    schedule = "--schedule=launch = persistent(streams = {}); tile m = 16, n = 32, k = 256"
    fetched, alone = (profile(*words, schedule.format(streams)) for streams in (1, 0))
    assert fetched["hbm_bytes"] == pytest.approx(2 * 1024 * (16384 + 8192), rel=0.05)
    assert fetched["roofline_seconds"] < fetched["estimated_seconds"]
    assert fetched["estimated_seconds"] < 0.95 * alone["estimated_seconds"]


ROUTED = """program routed<K>(X: f32[T, K], Table: f32[K, 64], out Y: f32[T, 64]) {
  temp Score: f32[T, K]
  temp Best: i32[T]
  score(X, Score)
  choose(Score, Best)
  fetch(Table, Best, Y)
}
kernel score(X: f32[T, K], out Score: f32[T, K]) {
  grid t in T, k in tiles(K) { Score[t, k] = 2 * X[t, k] }
}
kernel choose<K>(Score: f32[T, K], out Best: i32[T]) {
  grid t in T {
    axis k = K
    Best[t] = i32(argmax[k](Score[t, k]))
  }
}
kernel fetch(Table: f32[K, 64], Best: i32[T], out Y: f32[T, 64]) {
  grid t in T {
    axis n = 64
    Y[t, n] = Table[Best[t], n]
  }
}"""


def test_indices_that_follow_from_data(tmp_path):
    source = tmp_path / "routed.tile"
    source.write_text(ROUTED)
    words = [source, "--chip=mi300x", "-DK=256", "--schedule=launch = separate"]
    fetch = profile(*words, "-DT=2048", "--json")["launches"][2]
    # Random scores choose every row of the table, and zeros would choose one.
    assert fetch["hbm_bytes"] == pytest.approx((256 + 2048) * 256, rel=0.01)
    assert "no file was given for 'X', and indices" in profile(*words, "-DT=64")


def test_empty_grid_and_bad_chip():
    assert profile(*cube(0), "--chip=mi355x", "--json")["estimated_seconds"] == 0
    assert "mi300x, mi325x, mi355x, rx7900xtx" in profile(*cube(64), "--chip=h100", status=2)
    assert "--chip is missing" in profile(*cube(64), status=2)
