"""Orderings, flags, roles and residency, and the reports of their misuse."""

import json
import re
from pathlib import Path

import hkc
import numpy as np
import pytest

SIM = "--device=sim:gfx942"


def source(text):
    Path("k.tile").write_text(text)
    return "k.tile"


# Every point needs what the next one writes.
ROTATE = """kernel rotate(X: i32[P, 64], out Y: i32[P, 64], out Z: i32[P, 64], inout F: flag[P]) {
  grid p in P {
    axis n = 64
    Y[p, n] = 2 * X[p, n]
    signal(F[p], order = RELEASE)
    wait(F[(p + 1) % P], order = ACQUIRE)
    Z[p, n] = Y[(p + 1) % P, n]
  }
}"""


def rotate(release="release", acquire="acquire"):
    return source(ROTATE.replace("RELEASE", release).replace("ACQUIRE", acquire))


def test_flags_need_no_clearing_whatever_the_shapes():
    kernel = hkc.load(rotate(), device="sim:gfx950").rotate
    for points in (20, 3, 20, 41):
        x = np.random.default_rng(points).integers(0, 99, (points, 64), np.int32)
        assert (kernel(x)[1] == 2 * np.roll(x, -1, 0)).all()


def test_points_that_wait_for_each_other_must_be_resident(command):
    assert "check passed" in command("run", rotate(), SIM, "-DP=50", "--check").stdout
    errors = command("run", rotate(), SIM, "-DP=20000", status=1).stderr
    assert re.search(
        r"its 20000 workgroups wait for each other, and only \d+ can be resident", errors
    )


@pytest.mark.parametrize("missing", ["release", "acquire"])
def test_a_relaxed_flag_orders_nothing(missing, command):
    errors = command("run", rotate(**{missing: "relaxed"}), SIM, "-DP=2", status=1).stderr
    assert re.search(rf"k.tile:7:\d+: error: unordered access: .* no {missing} of device", errors)
    assert re.search(r"k.tile:4:\d+: note: wave 0 of workgroup \d writes here", errors)


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100", "gfx1201"])
def test_a_chip_with_one_l2_needs_an_acquire_too(target, command):
    words = [f"--device=sim:{target}", "-DP=50", "--check"]
    assert "check passed" in command("run", rotate(), *words).stdout
    assert (
        "no acquire of device" in command("run", rotate(acquire="relaxed"), *words, status=1).stderr
    )


def test_a_scope_that_is_too_narrow_is_reported(command):
    text = """kernel k(out Y: symmetric i32[1], out Z: i32[1], inout F: symmetric flag[1]) {
      Y.on(1 - rank())[0] = 5
      signal(F.on(1 - rank())[0])
      wait(F[0], order = relaxed)
      fence(order = acquire, scope = device)
      Z[0] = Y[0]
    }"""
    errors = command("run", source(text), SIM, "--ranks=2", status=1).stderr
    assert "written by another GPU, and no acquire of system scope" in errors


def test_a_read_with_no_wait_is_reported_in_either_order(command, monkeypatch):
    text = """kernel k(out Y: symmetric i32[64], out Z: i32[64]) {
      axis n = 64
      if rank() == 0 { Z[n] = Y[n] } else { Y.on(0)[n] = 5 }
    }"""
    monkeypatch.setenv("HKC_SIM_THREADS", "1")
    errors = command("run", source(text), SIM, "--ranks=2", status=1).stderr
    assert re.search("nothing orders that (write before this read|read before this write)", errors)


@pytest.mark.parametrize("words", [[SIM], ["--device=ref", "--ranks=2"]])
def test_a_wait_that_cannot_end_is_reported(words, command, monkeypatch):
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "1")
    text = "kernel k(inout F: symmetric flag[1]) {\n signal_all(F[0])\n wait(F[0], ranks() + 1)\n}"
    errors = command("run", source(text), *words, status=1).stderr
    assert re.search(
        r"k.tile:3:\d+: (error: this wait can never end|note: wave 0 loops|error: dead)", errors
    )


def test_an_input_may_be_written_by_a_kernel_beside_it(command):
    """A scalar load would come from a cache that no acquire empties."""
    text = """
    kernel write(out A: i32[1], inout F: flag[1]) { A[0] = 6; signal(F[0]) }
    kernel read(A: i32[1], out Y: i32[1], inout F: flag[1]) { wait(F[0]); Y[0] = A[0] }
    program both(out Y: i32[1]) {
      temp A: i32[1]
      temp F: flag[1]
      together(write(A, F), read(A, Y, F))
    }"""
    assert hkc.load(source(text), device="sim:gfx942").both() == 6
    assert (
        "ld.global.nc" not in command("compile", "k.tile", "--target=sm_90a", "--emit=asm").stdout
    )


def test_a_flag_that_overflows_is_an_error():
    text = """kernel k(inout F: flag[1], out Y: i32[1], a: i64, b: i64) {
      signal(F[0], a); signal(F[0], b); wait(F[0]); Y[0] = 1
    }"""
    kernel = hkc.load(source(text), device="sim:gfx950").k
    for a, b in [(2**19, 2**19), (2**21, 0), (-1, 2)]:
        with pytest.raises(hkc.DeviceError, match="beyond its largest count, 1048575"):
            kernel(a=a, b=b)
        assert kernel(a=2**19, b=2**19 - 1) == 1


def test_atomics_reach_other_ranks(command):
    text = """kernel k(inout Sum: symmetric f32[N], inout Top: symmetric i32[2], out Seen: i32[2]) {
      grid n in tiles(N) {
        for p in range(-1, ranks() + 1) {
          atomic_add(Sum.on(p)[n], f32(n * (rank() + 1)), order = relaxed)
        }
        if n.begin == 0 {
          atomic_max(Top.on(0)[0], i32(rank()))
          atomic_store(Top.on((rank() + 1) % ranks())[1], i32(rank() + 1))
          wait(Top[1], 1)
          Seen[0] = atomic_load(Top[1])
          Seen[1] = Top.on(99)[1]
        }
      }
    }"""
    for rank in range(3):
        np.save(f"sum{rank}.npy", np.zeros(70, np.float32))
        np.save(f"top{rank}.npy", np.zeros(2, np.int32))
    files = ["Sum=sum{rank}.npy", "Top=top{rank}.npy", "Seen=seen{rank}.npy"]
    command("run", source(text), SIM, "--ranks=3", "--check", *files)
    assert np.load("top0.npy")[0] == 2
    for rank in range(3):
        assert (np.load(f"sum{rank}.npy") == 6 * np.arange(70)).all()
        assert list(np.load(f"seen{rank}.npy")) == [(rank - 1) % 3 + 1, 0]
    ptx = command("compile", "k.tile", "--target=sm_90a", "--emit=asm").stdout
    assert re.search(r"(atom|red)\S*\.sys\S*\.add\.f32", ptx)
    assert re.search(r"ld\.relaxed\.sys", ptx)


def test_an_empty_grid_still_meets_the_others(command, examples):
    command("run", examples / "all_reduce.tile", SIM, "--ranks=2", "-DT=0", "-DN=8")


@pytest.mark.parametrize(("columns", "depth"), [(40, 520), (136, 264)])
def test_push_takes_a_ragged_last_stage(columns, depth, command, examples):
    sizes = ["-DFEW=0", "-DM=19", f"-DN={columns}", f"-DS={depth}"]
    file = examples / "all_gather_gemm.tile"
    command("run", file, "--kernel=push", SIM, "--ranks=3", "--check", *sizes)


def test_roles_get_no_more_workgroups_than_fill_the_units(command):
    text = """kernel k(out Y: i32[2, P]) {
      grid role in roles(few = 1, many = 9), p in P { Y[role, p] = i32(p) }
    }"""
    report = json.loads(command("profile", source(text), "--chip=mi300x", "P=400", "--json").stdout)
    assert report["launches"][0]["workgroups"] == 2 * 304


def test_the_profile_itemises_the_taxes(command, examples):
    def profile(kernel):
        file, sizes = examples / "gemm_all_scatter.tile", ["-DM=2048", "-DN=512", "-DK=256"]
        options = ["--kernel", kernel, "--chip=mi300x", "--ranks=3", "--json"]
        return json.loads(command("profile", file, *sizes, *options).stdout)

    bulk, fused, sent = profile("bulk"), profile("sequential"), 2048 * 512 * 2
    assert (bulk["ranks"], bulk["taxes"]["launches"], fused["taxes"]["launches"]) == (3, 2, 1)
    assert bulk["taxes"]["round_trip_bytes"] == sent
    assert fused["taxes"]["round_trip_bytes"] == 0
    for result in (bulk, fused):
        assert not any(launch["lacks_results_of"] for launch in result["launches"])
        taxes = result["taxes"]
        assert taxes["link_bytes"] == 2 * sent
        assert result["estimated_seconds"] > sent / 48e9
        kernels = sum(launch["estimated_seconds"] for launch in result["launches"])
        # The launches are the first rank's, and the taxes those of the rank that ends last.
        total = kernels + taxes["waiting_seconds"]
        assert result["estimated_seconds"] == pytest.approx(total, rel=0.01)
    assert fused["estimated_seconds"] < bulk["estimated_seconds"]
