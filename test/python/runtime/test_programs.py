"""Programs with loops, views and temps, as separate launches and as one persistent kernel."""

import json
import re
import subprocess

import hkc
import numpy as np
import pytest

SOURCE = """
kernel mix(X: i32[M, N], inout Y: i32[M, N], by: i64) {
  grid m in tiles(M, size = 8), n in tiles(N, size = 256) {
    Y[m, n] = Y[m, n] * 3 + X[m, n] + i32(by)
  }
}

kernel turn(X: i32[M, N], out Y: i32[M, N]) {
  grid m in M {
    for n in tiles(N, size = 64) { Y[m, n] = X[M - 1 - m, (n + m) % N] }
  }
}

kernel scatter(X: i32[M, N], inout Y: i32[R, N]) {
  grid m in M, n in tiles(N, size = 64) { atomic_add(Y[X[m, 0] % R, n], X[m, n]) }
}

// Which rows each call touches changes with the seed, and so does the task graph.
program churn(inout A: i32[R, N], inout B: i32[R, N], seed: i64, rounds: i64) {
  let half = R / 2
  for i in rounds {
    temp First: i32[R / 4, N]
    temp Second: i32[R / 4, N]
    let a = (seed + i) * (seed + 5) % half
    let b = (seed * 7 + i * i) % half
    turn(A[range(a, a + R / 4)], First)
    mix(First, B[range(b, b + R / 2, 2)], i)
    for j in range(i % 3, 3) {
      let corner = A[range(j, j + 2)][_, range(0, N / 2)]
      mix(corner, A[range(half + a, half + a + 2), range(N / 2, N)], j)
    }
    turn(B[range(a, a + R / 4)], Second)
    scatter(Second, A[range(b, b + 3)])
  }
}

kernel step(X: f32[N], out Y: f32[N]) {
  grid i in tiles(N, size = 2048) { Y[i] = X[i] + 1 }
}

kernel halo(X: f32[N], out Y: f32[N]) {
  grid i in tiles(N, size = 2048) { Y[i] = X[i - 1] + X[i] }
}

kernel total(X: f32[N], out Y: f32[]) {
  var all = f32(0)
  for i in tiles(N) { all += sum[i](X[i]) }
  Y[] = all
}

program graph(X: f32[N], out Y: f32[3, N], out Sum: f32[2]) {
  step(X, Y[0])
  step(X, Y[1])
  halo(Y[0], Y[2])
  total(Y[2], Sum[0])
  total(Y[0], Sum[1])
}

kernel sum_heads(X: i32[M, N], Length: i32[M], inout Y: i32[M]) {
  grid m in M {
    var all = i32(0)
    for n in tiles(Length[m], size = 2048) { all += sum[n](X[m, n]) }
    Y[m] += all
  }
}

kernel mirror(X: i32[M], inout Y: i32[M]) {
  grid m in tiles(M, size = 16) { Y[m] = X[M - 1 - m] - Y[m] }
}

program uneven(X: i32[M, N], Length: i32[M], inout Y: i32[M], inout Z: i32[M]) {
  for round in 2 {
    sum_heads(X, Length, Y)
    mirror(Y, Z)
  }
}

program chain(X: f32[N], out Y: f32[N]) {
  temp A: f32[N]
  temp B: f32[N]
  temp C: f32[N]
  temp D: f32[N]
  step(X, A)
  step(A, B)
  step(B, C)
  step(C, D)
  step(D, Y)
}

program carried(X: f32[L, N], out Y: f32[L, N]) {
  temp Kept: f32[N]
  temp Other: f32[N]
  step(X[0], Kept)
  for l in L {
    step(Kept, Y[l])
    step(X[l], Other)
    step(Other, Y[l][range(0, N)])
    step(Kept, Y[l][range(0, N)])
    step(X[l], Other)
  }
}

program rows(inout X: f32[R, N], from: i64, to: i64) {
  step(X[from], X[to])
}

kernel check(X: f32[N]) {
  grid i in N { assert(X[i] < 3, "{} is too large", X[i]) }
}

program checked(inout X: f32[R, N]) {
  for r in range(1, R) {
    step(X[r - 1], X[r])
    check(X[r])
  }
}
"""
WAYS = ["separate", "persistent"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("programs") / "programs.tile"
    path.write_text(SOURCE)
    return path


def churned(a, b, seed, rounds):
    a, b = a.copy(), b.copy()
    rows, columns = a.shape
    half, quarter = rows // 2, rows // 4

    def turn(x):
        return np.stack([np.roll(row, -m) for m, row in enumerate(x[::-1])])

    def mix(x, y, by):
        y[...] = y * 3 + x + by

    for i in range(rounds):
        p, q = (seed + i) * (seed + 5) % half, (seed * 7 + i * i) % half
        mix(turn(a[p : p + quarter]), b[q : q + half : 2], i)
        for j in range(i % 3, 3):
            mix(a[j : j + 2, : columns // 2], a[half + p : half + p + 2, columns // 2 :], j)
        second = turn(b[p : p + quarter])
        np.add.at(a, q + second[:, 0] % 3, second)
    return a, b


@pytest.mark.parametrize(
    ("way", "device"),
    [
        ("separate", "sim:gfx950"),
        ("persistent", "sim:gfx950"),
        ("persistent", "sim:gfx942"),
        ("persistent(chiplets = 0)", "sim:gfx950"),
    ],
)
def test_loops_and_views_match_numpy(path, monkeypatch, way, device):
    churn = hkc.load(path, device=device, schedule=f"launch = {way}").churn
    for seed, (rows, rounds) in enumerate([(8, 0), (16, 7), (160, 3), (44, 9)]):
        monkeypatch.setenv("HKC_SIM_SEED", str(seed))
        monkeypatch.setenv("HKC_SIM_PLACEMENT", "random" if seed % 2 else "rotation")
        a, b = np.random.default_rng(seed).integers(0, 99, (2, rows, 136), np.int32)
        expected = churned(a, b, seed, rounds)
        churn(a, b, seed, rounds)
        np.testing.assert_array_equal((a, b), expected)


@pytest.mark.parametrize("chiplets", [0, 1])
@pytest.mark.parametrize("rows", [5, 1500])
def test_workers_claim_each_uneven_task_once(path, monkeypatch, build, run, chiplets, rows):
    monkeypatch.setenv("HKC_SIM_PLACEMENT", "random")
    monkeypatch.setenv("HKC_SIM_VISIBILITY", "all")
    schedule = f"launch = persistent(chiplets = {chiplets}, workers = 1)"
    generator = np.random.default_rng(rows)
    x = generator.integers(0, 99, (rows, 4200), np.int32)
    length = np.where(np.arange(rows) % 7, 9, generator.integers(0, 4200, rows)).astype(np.int32)
    y, z = np.zeros((2, rows), np.int32)
    hkc.load(path, device="sim:gfx950", schedule=schedule).uneven(x, length, y, z)
    sums = (x * (np.arange(4200) < length[:, None])).sum(1)
    np.testing.assert_array_equal((y, z), (2 * sums, sums[::-1]))
    command = ["compile", path, "--kernel=uneven", "--target=gfx950", "--schedule", schedule]
    assert "run_stage<ON_DEMAND>" in run(build / "bin/hkc", *command)


def test_the_interpreter_and_a_bundle_agree_with_numpy(path, build, run, tmp_path):
    start = np.random.default_rng(0).integers(0, 99, (2, 16, 38), np.int32)
    entry, bundle = [path, "--kernel=churn"], tmp_path / "churn.hkb"
    persistent = "--schedule=launch = persistent"
    run(build / "bin/hkc", "compile", *entry, persistent, "--target=gfx950", "-o", bundle)
    for command in ([*entry, "--device=ref"], [bundle, "--device=sim:gfx950"]):
        files = [tmp_path / "A.npy", tmp_path / "B.npy"]
        for file, x in zip(files, start, strict=True):
            np.save(file, x)
        arguments = [f"{file.stem}={file}" for file in files]
        run(build / "bin/hkc", "run", *command, *arguments, "seed=3", "rounds=4")
        np.testing.assert_array_equal([np.load(file) for file in files], churned(*start, 3, 4))


def test_a_task_waits_only_for_what_it_needs(path, monkeypatch, capfd, tmp_path):
    monkeypatch.setenv("HKC_PRINT_TASKS", "1")
    monkeypatch.setenv("HKC_SIM_PROFILE", str(tmp_path / "profile"))
    x = np.arange(3 * 2048, dtype=np.float32) % 5
    y, sums = hkc.load(path, schedule="launch = persistent; waves = 4").graph(x)
    np.testing.assert_array_equal(y, [x + 1, x + 1, x + 1 + np.pad(x + 1, (1, 0))[:-1]])
    np.testing.assert_array_equal(sums, [y[2].sum(), y[0].sum()])
    assert capfd.readouterr().err.splitlines() == [
        "stage 0: step, 3 tasks, 1 to an event",
        "stage 1: step, 3 tasks",
        "stage 2: halo, 3 tasks, 3 to an event",
        "  tasks 0-0 wait for stage 0, events 0",
        "  tasks 1-1 wait for stage 0, events 0-1",
        "  tasks 2-2 wait for stage 0, events 1-2",
        "stage 3: total, 1 tasks",
        "  tasks 0-0 wait for stage 2, events 0",
        "stage 4: total, 1 tasks",
        "  tasks 0-0 wait for stage 0, events 0-2",
    ]
    (launch,) = map(json.loads, (tmp_path / "profile").read_text().splitlines())
    # Three workers on three chiplets: stage 0 has an event for each, and stage 2 one for all.
    write_backs = [i["count"] for i in launch["instructions"] if "buffer_wbl2" in i["text"]]
    assert sum(write_backs) == 6


def test_a_chiplet_writes_back_once_for_each_event(path, monkeypatch, tmp_path):
    monkeypatch.setenv("HKC_SIM_PROFILE", str(tmp_path / "profile"))
    source = tmp_path / "sum.tile"
    source.write_text(
        f'import "{path}"\n'
        "program p(X: f32[N], out Y: f32[]) { temp T: f32[N]; step(X, T); total(T, Y) }"
    )
    for chiplets, expected in [(1, 8), (0, 40)]:
        schedule = f"launch = persistent(chiplets = {chiplets}); waves = 4"
        assert hkc.load(source, schedule=schedule).p(np.ones(40 * 2048, np.float32)) == 80 * 2048
        launch = json.loads((tmp_path / "profile").read_text().splitlines()[-1])
        counts = [i["count"] for i in launch["instructions"] if "buffer_wbl2" in i["text"]]
        assert sum(counts) == expected


def workspace_bytes(kernel, *arguments):
    import ctypes

    from hkc._native import library
    from streams import native_of

    (native, records, count), size = native_of(kernel, arguments), ctypes.c_size_t()
    assert not library().hkcWorkspaceBytes(native.handle, records, count, ctypes.byref(size))
    return size.value


@pytest.mark.parametrize("way", WAYS)
def test_temps_share_memory_only_while_they_are_dead(path, way):
    programs = hkc.load(path, schedule=f"launch = {way}")
    x = np.arange(3 * 5120, dtype=np.float32).reshape(3, -1)
    np.testing.assert_array_equal(programs.chain(x[0]), x[0] + 5)
    np.testing.assert_array_equal(programs.carried(x), np.broadcast_to(x[0] + 2, x.shape))
    if way == "separate":
        assert workspace_bytes(programs.chain, x[0]) == 2 * x[0].nbytes


@pytest.mark.parametrize("way", WAYS)
def test_a_launch_checks_its_views(path, way):
    rows = hkc.load(path, schedule=f"launch = {way}").rows
    x = np.zeros((3, 8), np.float32)
    rows(x, 0, 2)
    for source, target, message in [
        (0, 3, "a view of 'X' takes 3 along a dimension of length 3"),
        (-1, 0, "a view of 'X' takes -1 along"),
        (1, 1, "'Y' is written, and overlaps 'X'"),
    ]:
        with pytest.raises(hkc.ArgumentError, match=re.escape(message)):
            rows(x, source, target)
    np.testing.assert_array_equal(x.sum(1), [0, 0, 8])


def test_a_task_can_assert(path):
    checked = hkc.load(path, schedule="launch = persistent").checked
    checked(np.zeros((3, 4), np.float32))
    with pytest.raises(hkc.KernelAssertionError, match="3 is too large"):
        checked(np.zeros((4, 4), np.float32))


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("launch = eager", "write 'launch = separate' or 'launch = persistent'"),
        ("launch = persistent(speed = 1)", "'speed' is not an option of 'persistent'"),
        ("launch = persistent(workers = 0)", "workers must be a number from 1 to 8"),
        ("launch = persistent(workers = 8); waves = 8", "'workers = 4' fits"),
        (
            "schedule graph { launch = persistent }\n"
            "schedule step { waves = 2 }\nschedule halo { waves = 4 }",
            "all kernels of a persistent program share one workgroup",
        ),
    ],
)
def test_refused_schedules(path, build, schedule, message):
    command = [build / "bin/hkc", "compile", path, "--kernel=graph", "--target=gfx950"]
    done = subprocess.run([*command, "--schedule", schedule], capture_output=True, text=True)
    assert done.returncode == 1
    assert re.search(rf":\d+:\d+: error: .*{re.escape(message)}", done.stderr), done.stderr
