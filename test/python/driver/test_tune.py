"""`hkc tune`, with the model and through a staged folder."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import BUILD, GEMM, HKC, hkc, write

# Its own schedule is a poor one.
UPDATE = """
kernel update(X: f32[N], inout Y: f32[N]) { grid n in tiles(N) { Y[n] = Y[n] * 2 + X[n] } }
"""
POOR = "schedule update { tile n = 16 }\n"
# Its result shows its tile size, so no other size is right.
SHOWS_TILES = """
kernel begins(out Y: i64[N]) { grid n in tiles(N) { Y[n] = n.begin } }
schedule begins { tile n = 64 }
"""


def tile_sizes(text):
    return [int(size) for size in re.findall(r"tile n = (\d+)", text)]


def test_it_finds_a_faster_schedule_that_can_be_pasted():
    sizes = ["--chip=mi300x", "-DN=1048576"]
    result = hkc("tune", write("k.tile", UPDATE + POOR), *sizes, "--budget=2", "-o", "best.tile")
    assert "estimated" in result.stderr
    best = Path("best.tile").read_text()
    assert "schedule update on gfx942 {" in best

    def seconds(text):
        profile = hkc("profile", write("p.tile", text), *sizes, "--json").stdout
        return json.loads(profile)["estimated_seconds"]

    assert seconds(UPDATE + best) < seconds(UPDATE + POOR) * 0.9


@pytest.mark.parametrize(("chip", "rows"), [("mi355x", 32), ("mi300x", 128), ("mi355x", 2048)])
def test_sizes_that_are_checked_in_another_class(chip, rows):
    """The problem that is checked is smaller, and by itself would get other code."""
    sizes = [f"-DM={rows}", "-DN=4096", "-DK=1024"]
    result = hkc("tune", GEMM, f"--chip={chip}", *sizes, "--budget=1")
    assert "schedule gemm on gfx9" in result.stdout


def test_wrong_and_refused_candidates_are_dropped():
    result = hkc("tune", write("k.tile", SHOWS_TILES), "--chip=mi355x", "-DN=4096", "--budget=4")
    assert "dropped: wrong results" in result.stderr
    assert tile_sizes(result.stdout) == [64]


def test_a_tile_size_that_matters_only_at_full_size_stays():
    """In the problem that is checked, a row fits a tile of half this size."""
    source = """kernel peaks(X: f32[R, N], out Y: f32[R, N]) {
      grid r in R, n in tiles(N) { Y[r, n] = X[r, n] - max[n](X[r, n]) }
    }
    schedule peaks { tile n = 4096 }"""
    sizes = ["-DR=4096", "-DN=4096"]
    result = hkc("tune", write("k.tile", source), "--chip=mi355x", *sizes, "--budget=3")
    assert "they depend on the tile size of 'n'" in result.stderr
    assert tile_sizes(result.stdout) == [4096]


def test_the_command_lines_directives_stay():
    command = ["tune", write("k.tile", UPDATE), "--chip=mi355x", "-DN=65536", "--budget=3"]
    result = hkc(*command, "--schedule=tile n = 512")
    assert tile_sizes(result.stderr) == []
    assert tile_sizes(result.stdout) == [512]


def test_a_sweep_gives_blocks_for_size_ranges():
    source = write("k.tile", UPDATE)
    best = hkc("tune", source, "--chip=mi355x", "--sweep=N=4194304,16384", "--budget=6").stdout
    assert "schedule update on gfx950 when N <= 262144 {" in best
    small, large = tile_sizes(best)
    assert small < large
    write("k.tile", UPDATE + best)
    for n, size in [(20000, small), (300000, large)]:
        chosen = hkc("compile", source, "--target=gfx950", f"-DN={n}", "--emit=schedule").stdout
        assert tile_sizes(chosen) == [size]


def test_interrupt_and_resume():
    write("best.tile", "kept")
    command = ["tune", write("k.tile", UPDATE), "--chip=mi355x", "-DN=65536", "-o", "best.tile"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "pipesize": 4096}
    # It has more to say than the pipe holds, so it cannot end before the signal.
    sweep = "--sweep=N=" + ",".join(str(65536 * times) for times in range(1, 100))
    with subprocess.Popen([HKC, *command[:3], sweep, *command[4:]], **pipes) as process:
        next(line for line in process.stderr if "as it stands" in line)
        process.send_signal(signal.SIGINT)
        so_far, error = process.communicate()
    assert process.returncode == 1
    assert "interrupted" in error
    assert "schedule update" in so_far
    assert Path("best.tile").read_text() == "kept"

    assert re.search("as it stands .* earlier run", hkc(*command, "--budget=2").stderr)
    assert "earlier run" not in hkc(*command, "--budget=2", "--restart").stderr


def measure(*words, status=0):
    shutil.copy(BUILD / "lib/libhkc-sim.so", "moved")
    result = subprocess.run(["moved/hkc-measure", *words], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    return result


def test_a_staged_folder_needs_no_llvm_and_restores_inout():
    np.save("y.npy", np.arange(4096))
    stage = ["--stage=staged", "--target=gfx942", "--budget=3"]
    hkc("tune", write("k.tile", UPDATE), *stage, "Y=y.npy")
    Path("staged").rename("moved")
    Path("y.npy").unlink()
    libraries = subprocess.check_output(["ldd", "moved/hkc-measure"], text=True)
    assert "LLVM" not in libraries
    assert "moved/libhkc-runtime.so" in libraries

    result = measure("--device=sim:gfx942")
    assert len(re.findall(r"\d us", result.stderr)) == 3
    assert "schedule update on gfx942 {" in result.stdout
    assert "are for gfx942" in measure("--device=sim:gfx950", status=1).stderr
    write("moved/plan.json", '{"version": 1}')
    assert "is damaged" in measure("--device=sim:gfx942", status=1).stderr


def test_staged_candidates_are_checked():
    stage = ["--stage=moved", "--target=gfx950", "--budget=3"]
    hkc("tune", write("k.tile", SHOWS_TILES), *stage, "-DN=4096")
    result = measure("--device=sim:gfx950")
    assert result.stderr.count("dropped: wrong results") == 2
    assert tile_sizes(result.stdout) == [64]
