"""The HIP calls: their effects, and their error codes."""

import ctypes
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from simulated import (
    CHIPS,
    Fault,
    Module,
    assemble,
    check,
    compile_hip,
    hip,
    kernel_in_assembly,
    load_hip,
    pointer,
    run_assembly,
)

SOURCE = """
    DEVICE i32 bias = 5;
    KERNEL add(i32 *p, i8 small, i64 large) { p[GID] += small + large + bias; }
    KERNEL wait_for(i32 *p) { while (!__atomic_load_n(p, __ATOMIC_ACQUIRE)) {} p[1] = 7; }
    KERNEL release(i32 *p) { __atomic_store_n(p, 1, __ATOMIC_RELEASE); }"""
TO_DEVICE, TO_HOST = 1, 2
INVALID_VALUE, INVALID_HANDLE, NOT_READY, LAUNCH_FAILURE = 1, 400, 600, 719


def create(function, *arguments):
    handle = c_void_p()
    check(function(byref(handle), *arguments))
    return handle


def allocate(size):
    return create(hip.hipMalloc, c_size_t(size))


def fetch(address, count):
    values = np.zeros(count, np.int32)
    check(hip.hipMemcpy(pointer(values), address, c_size_t(values.nbytes), TO_HOST))
    return list(values)


def add(module, address, **options):
    module.launch("add", 1, 4, address, ctypes.c_int8(-2), ctypes.c_int64(10), **options)


@pytest.mark.parametrize(
    ("name", "architecture", "units"), [("mi325x", b"gfx942", 304), ("gfx950", b"gfx950", 256)]
)
def test_device(name, architecture, units):
    check(hip.hkcSimSelectChip(name.encode()))
    value, properties = ctypes.c_int(), ctypes.create_string_buffer(1472)
    check(hip.hipDeviceGetAttribute(byref(value), 63, 0))
    check(hip.hipGetDevicePropertiesR0600(properties, 0))
    assert (value.value, properties.raw[1160:1166]) == (units, architecture)
    assert hip.hipSetDevice(64) == hip.hipGetLastError() == 101
    assert hip.hkcSimSelectChip(b"mi100") == INVALID_VALUE


def test_both_ways_of_passing_arguments():
    module, address = load_hip(SOURCE, "gfx942"), allocate(16)
    check(hip.hipMemset(address, 0, c_size_t(16)))
    add(module, address)
    bias = create(hip.hipModuleGetGlobal, None, module.handle, b"bias")
    check(hip.hipMemsetD32(bias, 105, c_size_t(1)))
    add(module, address, packed=True)
    assert fetch(address, 4) == [126] * 4


def test_memory():
    huge = allocate(40 << 30)
    last = c_void_p(huge.value + (40 << 30) - 16)
    add(load_hip(SOURCE, "gfx950"), last)
    assert fetch(last, 4) == [13] * 4
    assert hip.hipMemcpy(last, pointer(np.zeros(3)), c_size_t(24), TO_DEVICE) == INVALID_VALUE
    assert hip.hipFree(last) == INVALID_VALUE
    check(hip.hipFree(huge))
    assert hip.hipFree(huge) == INVALID_VALUE
    assert hip.hipMalloc(byref(huge), c_size_t(1 << 60)) == 2
    with pytest.raises(Fault, match="outside any allocation"):
        add(load_hip(SOURCE, "gfx950"), last)


def test_bad_launches(monkeypatch):
    module, address = load_hip(SOURCE, "gfx942"), allocate(16)
    for code, launch in [
        (500, lambda: module.function("absent")),
        (9, lambda: module.launch("release", 0, 1, address)),
        (9, lambda: module.launch("release", 1, (64, 32), address)),
        (INVALID_VALUE, lambda: module.launch("release", 1, 1, address, lds=65537)),
        (INVALID_HANDLE, lambda: module.launch("release", 1, 1, address, stream=address)),
        (209, lambda: Module(compile_hip(SOURCE, "gfx942"), "gfx950")),
        (200, lambda: Module(b"not an image", "gfx950")),
    ]:
        with pytest.raises(Fault) as raised:
            launch()
        assert raised.value.code == code
    monkeypatch.setenv("HKC_SIM_SEED", "soon")
    with pytest.raises(Fault, match="HKC_SIM_SEED is 'soon'"):
        add(module, address)


def test_damaged_code_objects_do_not_crash(tmp_path):
    image, random = compile_hip(SOURCE, "gfx950"), np.random.default_rng(0)
    check(hip.hkcSimSelectChip(b"gfx950"))
    codes = set()
    for _ in range(300):
        damaged = np.frombuffer(image, np.uint8).copy()
        damaged[random.integers(len(image), size=8)] = random.integers(256, size=8)
        (tmp_path / "damaged").write_bytes(damaged)
        handle = c_void_p()
        codes.add(hip.hipModuleLoad(byref(handle), bytes(tmp_path / "damaged")))
        hip.hipModuleUnload(handle)
    assert {0, 200} <= codes <= {0, 200, 209}


def stream_with_own_queue(units=32):
    return create(hip.hipExtStreamCreateWithCUMask, 1, byref(ctypes.c_uint32(2**units - 1)))


def test_streams_overlap_and_events_order_them(monkeypatch):
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "500")
    module, address = load_hip(SOURCE, "gfx950"), allocate(16)
    check(hip.hipMemset(address, 0, c_size_t(16)))
    first, second, third = (stream_with_own_queue() for _ in range(3))
    event = create(hip.hipEventCreate)
    module.launch("wait_for", 1, 1, address, stream=first)
    check(hip.hipEventRecord(event, first))
    check(hip.hipStreamWaitEvent(third, event, 0))
    add(module, address, stream=third)
    assert hip.hipEventQuery(event) == hip.hipStreamQuery(third) == NOT_READY
    module.launch("release", 1, 1, address, stream=second)
    assert fetch(address, 4) == [14, 20, 13, 13]

    add(module, c_void_p(8), stream=first)
    assert hip.hipDeviceSynchronize() == LAUNCH_FAILURE
    assert b"bad access" in hip.hkcSimLastFault()
    for stream in [first, second, third]:
        check(hip.hipStreamDestroy(stream))
    assert hip.hipStreamSynchronize(first) == INVALID_HANDLE


def test_streams_share_four_queues(monkeypatch):
    """Of five streams, one is held behind a kernel in another."""
    monkeypatch.setenv("HKC_SIM_WAIT_SECONDS", "500")
    check(hip.hkcSimProvideDevices(41))
    check(hip.hipSetDevice(40))  # It has no streams yet.
    module, flags = load_hip(SOURCE, "gfx950"), np.zeros(2, np.int32)
    streams = [create(hip.hipStreamCreate) for _ in range(5)]
    module.launch("wait_for", 1, 1, flags, stream=streams[0])
    counts = np.zeros((5, 4), np.int32)
    for number in (4, 3, 2, 1):
        add(module, counts[number], stream=streams[number])
    for stream in streams[1:4]:
        check(hip.hipStreamSynchronize(stream))
    held, early = hip.hipStreamQuery(streams[4]), list(counts[:, 0])
    flags[0] = 1
    for stream in streams:
        check(hip.hipStreamDestroy(stream))
    check(hip.hipSetDevice(0))
    assert (held, early, counts[4, 0]) == (NOT_READY, [0, 13, 13, 13, 0], 13)


@pytest.mark.parametrize(
    ("scalars", "lds", "answer", "resident"),
    [(64, 0, 8, 8), (100, 0, 7, 6), (64, 32 << 10, 5, 4)],
)
def test_fewer_workgroups_fit_than_hip_says(scalars, lds, answer, resident):
    text = kernel_in_assembly("", lds=lds).replace("next_free_sgpr 64", f"next_free_sgpr {scalars}")
    text = text.replace("next_free_vgpr 128", "next_free_vgpr 8").replace("offset 96", "offset 8")
    module, count = Module(assemble(text, "gfx950"), "gfx950"), ctypes.c_int()
    query = hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
    check(query(byref(count), module.function("k"), 256, c_size_t(0)))
    assert count.value == answer
    stream = stream_with_own_queue(units=1)
    launch, too_large = hip.hipModuleLaunchCooperativeKernel, 720
    for grid, status in [(resident, 0), (resident + 1, too_large)]:
        assert launch(module.function("k"), grid, 1, 1, 256, 1, 1, 0, stream, None) == status
    check(hip.hipStreamDestroy(stream))


def test_a_trap_can_end_the_process(monkeypatch):
    monkeypatch.setenv("HIP_SKIP_ABORT_ON_GPU_ERROR", "0")
    child = "import simulated; simulated.run_assembly('s_trap 2', 'gfx942')"
    done = subprocess.run([sys.executable, "-c", child], check=False, cwd=Path(__file__).parent)
    assert done.returncode == -signal.SIGABRT


# Workgroup 0 writes a word and releases it. Workgroup 1 acquires it, and loads it as a scalar.
HAND_OVER = """
    v_mov_b32 v1, 0
    v_mov_b32 v2, 5
    s_cmp_eq_u32 s2, 0
    s_cbranch_scc0 poll
    global_store_dword v1, v2, s[4:5] offset:256
    buffer_wbl2 sc1
    s_waitcnt vmcnt(0)
    global_store_dword v1, v2, s[4:5] sc1
    s_endpgm
    poll:
    global_load_dword v2, v1, s[4:5] sc1
    s_waitcnt vmcnt(0)
    v_cmp_eq_u32 vcc, 0, v2
    s_cbranch_vccnz poll
    {}
    s_load_dword s6, s[4:5], 256
    s_waitcnt lgkmcnt(0)
    v_mov_b32 v2, s6
    global_store_dword v1, v2, s[4:5] offset:512"""


@pytest.mark.parametrize("chip", CHIPS)
def test_an_acquire_does_not_reach_the_scalar_cache(chip):
    assert run_assembly(HAND_OVER.format("buffer_inv sc1\ns_dcache_inv"), chip, grid=2)[128] == 5
    for fences in ("buffer_inv sc1", "s_dcache_inv\nbuffer_inv sc1"):
        with pytest.raises(Fault, match="no s_dcache_inv follows the acquire"):
            run_assembly(HAND_OVER.format(fences), chip, grid=2)


def test_threads_use_different_chips():
    images = {chip: compile_hip(SOURCE, chip) for chip in CHIPS}

    def work(chip):
        values = np.zeros(4, np.int32)
        for _ in range(20):
            add(Module(images[chip], chip), values)
        return list(values)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, 2 * CHIPS)) == [[260] * 4] * 4


def test_memory_shared_with_another_process():
    address, handle = allocate(16), ctypes.create_string_buffer(64)
    check(hip.hipMemsetD32(address, 100, c_size_t(4)))
    check(hip.hipIpcGetMemHandle(handle, address))
    child = f"""if True:
        from test_hip_api import *
        class Handle(ctypes.Structure):
            _fields_ = [("words", ctypes.c_uint64 * 8)]
        opened = create(hip.hipIpcOpenMemHandle, Handle.from_buffer_copy({handle.raw!r}), 1)
        add(load_hip(SOURCE, "gfx950"), opened)
        check(hip.hipIpcCloseMemHandle(opened))"""
    subprocess.run([sys.executable, "-c", child], check=True, cwd=Path(__file__).parent)
    assert fetch(address, 4) == [113] * 4
