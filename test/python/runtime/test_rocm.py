"""Where ROCm does not do what one would assume. test_waits.py has traps."""

import os
import re
import subprocess
import sys
from pathlib import Path

import hkc
import numpy as np
import pytest
from streams import MOCK, SIMULATOR, Stream
from test_waits import PERSISTENT, SOURCE, address_of, ints, python

# In a process of its own, since comgr brings another LLVM.
READS_ISA = """
import ctypes, sys
comgr, code, executable = ctypes.CDLL(sys.argv[1]), open(sys.argv[2], "rb").read(), 8
data, size, name = ctypes.c_uint64(), ctypes.c_size_t(200), ctypes.create_string_buffer(200)
assert not comgr.amd_comgr_create_data(executable, ctypes.byref(data))
assert not comgr.amd_comgr_set_data(data, ctypes.c_size_t(len(code)), code)
metadata = comgr.amd_comgr_get_data_metadata(data, ctypes.byref(ctypes.c_uint64()))
isa = comgr.amd_comgr_get_data_isa_name(data, ctypes.byref(size), name)
print(isa, metadata, name.value.decode())
"""


def code_object(run, build, source, tmp_path, target, *words):
    run(
        build / "bin/hkc", "compile", source, "--target", target, *words, "-o", tmp_path / "k.hsaco"
    )
    return tmp_path / "k.hsaco"


@pytest.mark.parametrize("target", ["gfx942", "gfx950"])
def test_code_objects_have_version_5(run, root, build, tmp_path, target):
    code = code_object(run, build, root / "examples/add.tile", tmp_path, target).read_bytes()
    assert code[8] == 3  # EI_ABIVERSION counts from version 2.


@pytest.mark.parametrize(
    "example", [["gemm.tile"], ["split_k.tile", "--schedule=launch=persistent"]]
)
def test_rocm_6_0_loads_our_code(run, root, build, tmp_path, example):
    """These are the calls that HIP makes of comgr when it loads a module."""
    comgr = Path(os.environ.get("HKC_COMGR") or build / "rocm/lib/libamd_comgr.so")
    if not comgr.exists():
        pytest.skip("no comgr: scripts/test installs one where there is micromamba")
    code = code_object(run, build, root / "examples" / example[0], tmp_path, "gfx942", *example[1:])
    assert run(sys.executable, "-c", READS_ISA, comgr, code) == "0 0 amdgcn-amd-amdhsa--gfx942\n"


# Each kernel waits for one that is launched after it.
RELAY = """
kernel start(inout F: flag[4]) { signal(F[0]) }
kernel pass(inout F: flag[4], from: i64) { wait(F[from]); signal(F[from + 1]) }
kernel finish(inout F: flag[4], out Y: i32[1]) { wait(F[3]); Y[0] = 9 }
program relay(out Y: i32[1]) {
  temp F: flag[4]
  together(start(F), finish(F, Y), pass(F, 2), pass(F, 1), pass(F, 0))
}
"""


def test_kernels_that_run_together_have_queues_of_their_own(run, build, tmp_path, monkeypatch):
    monkeypatch.setenv("GPU_MAX_HW_QUEUES", "1")
    (tmp_path / "relay.tile").write_text(RELAY)
    run(build / "bin/hkc", "run", "relay.tile", "--device=sim:gfx942", "Y=y.npy", cwd=tmp_path)
    assert np.load(tmp_path / "y.npy") == 9


CAPTURES = """
relay, stream = hkc.load(path, device="hip:1").relay, ctypes.c_void_p(64)
check(launch(relay, [ints(1)], stream))
ctypes.CDLL(str(MOCK)).mockCapture(stream)
check(launch(relay, [ints(1)], stream))
"""


def test_hip_graphs_cannot_run_kernels_together(tmp_path):
    (tmp_path / "relay.tile").write_text(RELAY)
    errors = python(CAPTURES, tmp_path / "relay.tile", HKC_HIP_LIBRARY=str(MOCK)).stderr
    assert "cannot be captured; use 'launch = persistent'" in errors


def test_six_ranks_share_a_card(run, root, build, monkeypatch):
    monkeypatch.setenv("HKC_HIP_LIBRARY", str(SIMULATOR))
    words = [root / "examples/distributed/all_reduce.tile", "-DT=4", "-DN=64", "--check"]
    assert "passed" in run(build / "bin/hkc", "run", *words, "--device=hip:0", "--ranks=6")


HOLDS = """
extern fn hold(x: i32) -> i32 {
  source \"\"\" __attribute__((device)) int hold(int x) { BODY return x; } \"\"\"
  ref x
}
kernel meet(inout F: i32[P]) {
  grid p in P { signal(F[p], hold(1)); wait(F[(p + 1) % P]) }
}
schedule meet { waves = 4 }
"""
USES_SGPRS = 'asm volatile("" ::: "s99");'
USES_LDS = "static __attribute__((shared)) volatile char room[32 << 10]; room[x] = 0;"


@pytest.mark.parametrize(("body", "per_unit"), [(USES_SGPRS, 6), (USES_LDS, 4)])
def test_no_more_are_launched_than_are_resident(build, tmp_path, body, per_unit):
    """HIP's query says one more to a unit."""
    (tmp_path / "k.tile").write_text(HOLDS.replace("BODY", body))
    command = [build / "bin/hkc", "run", tmp_path / "k.tile", "--device=sim:gfx950", "-DP=9999"]
    errors = subprocess.run(command, capture_output=True, text=True, check=False).stderr
    assert f"only {256 * per_unit} can be resident" in errors


def test_a_persistent_launch_does_not_wait_for_its_stream(tmp_path, monkeypatch):
    """Nor may a launch's plan take the place of one that is still to be copied."""
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "500")
    (tmp_path / "k.tile").write_text(SOURCE)
    steps = hkc.load(tmp_path / "k.tile", schedule=PERSISTENT).steps
    gate, results = ints(1), [ints(2048) for _ in range(3)]
    with Stream() as stream:
        stream.launch(hkc.load(tmp_path / "k.tile").dawdle, gate, address_of(gate), ints(1))
        for number, result in enumerate(results):
            stream.launch(steps, ints(2048, number), result)
        gate[0] = 1
        stream.synchronize()
    assert [set(result) for result in results] == [{2}, {3}, {4}]


@pytest.mark.parametrize(("kind", "default"), [(2, 1), (10, 0)], ids=["cuda", "rocm"])
def test_dlpack_names_the_stream(kernels, kind, default):
    asked = []

    class OnGpu:
        def __dlpack_device__(self):
            return kind, 0

        def __dlpack__(self, stream=-1):
            asked.append(stream)
            raise BufferError

    with pytest.raises(hkc.ArgumentError):
        kernels.bump(OnGpu(), 1)
    assert asked == [default]


def choose(name="auto", **variables):
    """The device's name, and what was said on the way."""
    done = python(f"print(hkc.device({name!r}).name, hkc.device({name!r}).name)", "", **variables)
    return done.stdout.split()[:1], done.stderr


no_card = pytest.mark.skipif(
    any(map(os.path.exists, ["/sys/class/kfd", "/dev/nvidiactl"])), reason="there is a card"
)


@no_card
def test_a_damaged_library_is_named(tmp_path):
    """Every other name that HIP has had is missing, or damaged too."""
    (tmp_path / "lib").mkdir()
    for ending in (".6", ".5", ""):
        (tmp_path / f"lib/libamdhip64.so{ending}").write_text("damaged")
    damaged = {"ROCM_PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "lib")}
    reason = r"libamdhip64\.so\.6: file too short\); repair it"
    assert re.search(reason, choose("hip", **damaged)[1])
    name, errors = choose(**damaged)
    assert name == ["sim:gfx950"]
    assert errors.count("no GPU can be used, so 'auto' is the simulator") == 1
    assert re.search(reason, errors)


@no_card
def test_auto_says_why_it_passes_over_a_card():
    name, errors = choose(HKC_HIP_LIBRARY=str(MOCK), MOCK_ONE_HIP_CARD="1")
    assert name == ["sim:gfx950"]
    assert "hip:0 (Mock) is gfx906, and hkc compiles for gfx90a" in errors
    assert choose(HKC_HIP_LIBRARY=str(MOCK)) == (["hip:1"], "")
    assert choose() == (["sim:gfx950"], "")
