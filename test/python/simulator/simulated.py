"""Builds code objects with Clang, and runs them on the simulator through the HIP C API."""

import contextlib
import ctypes
import functools
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HKC_BUILD", ROOT / "build")).resolve()
CLANG = shutil.which("clang-22") or "clang"
CHIPS = ["gfx942", "gfx950"]
RDNA = ["gfx1100", "gfx1151", "gfx1201"]

hip = ctypes.CDLL(str(BUILD / "lib/libhkc-sim.so"))
hip.hkcSimLastFault.restype = ctypes.c_char_p
hip.hkcSimGetProfile.restype = ctypes.c_char_p
hip.hipGetErrorString.restype = ctypes.c_char_p

PRELUDE = """
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE __attribute__((device))
#define SHARED __attribute__((shared))
#define TID __builtin_amdgcn_workitem_id_x()
#define BID __builtin_amdgcn_workgroup_id_x()
#define GID (BID * __builtin_amdgcn_workgroup_size_x() + TID)
#define SYNC() (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), \\
                __builtin_amdgcn_s_barrier(), \\
                __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
using i8 = signed char; using u8 = unsigned char; using i16 = short; using u16 = unsigned short;
using i32 = int; using u32 = unsigned; using i64 = long; using u64 = unsigned long;
using f16 = _Float16; using bf16 = __bf16; using f32 = float; using f64 = double;
template <class T, int N> using vec = T __attribute__((ext_vector_type(N)));
"""


class Fault(Exception):
    """A HIP call failed. The text is the simulator's description."""

    def __init__(self, code):
        self.code = code
        super().__init__(hip.hkcSimLastFault().decode() or hip.hipGetErrorString(code).decode())


def check(code):
    if code:
        raise Fault(code)


def clang(source, *flags):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "output"
        command = [CLANG, *flags, "-", "-o", output]
        result = subprocess.run(command, input=source, text=True, capture_output=True, check=False)
        assert result.returncode == 0, result.stderr
        return output.read_bytes()


@functools.cache
def compile_hip(source, chip, *flags):
    device = ["--cuda-device-only", "--no-gpu-bundle-output", f"--offload-arch={chip}"]
    common = ["-std=c++20", "-nogpuinc", "-nogpulib", "-O3", "-fno-strict-aliasing"]
    return clang(PRELUDE + source, "-x", "hip", *device, *common, *flags)


def assemble(text, chip):
    return clang(text, "-x", "assembler", "--target=amdgcn-amd-amdhsa", f"-mcpu={chip}")


def kernel_in_assembly(body, name="k", lds=4096, chip="gfx950"):
    """A kernel with one pointer argument, in s[4:5]. v0 is the thread, and s2 the workgroup."""
    return f"""
        .text
        .globl {name}
        .p2align 8
        {name}:
        s_load_dwordx2 s[4:5], s[0:1], 0
        s_waitcnt lgkmcnt(0)
        {body}
        s_endpgm
        .rodata
        .p2align 6
        .amdhsa_kernel {name}
        .amdhsa_user_sgpr_kernarg_segment_ptr 1
        .amdhsa_kernarg_size 8
        .amdhsa_group_segment_fixed_size {lds}
        .amdhsa_next_free_vgpr 128
        .amdhsa_next_free_sgpr 64
        {".amdhsa_wavefront_size32 1" if chip in RDNA else ".amdhsa_accum_offset 96"}
        .amdhsa_float_denorm_mode_32 3
        .end_amdhsa_kernel
    """


def pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


def triple(extent):
    return (*extent, 1, 1)[:3] if isinstance(extent, tuple) else (extent, 1, 1)


class Module:
    def __init__(self, image, chip):
        self.handle = ctypes.c_void_p()
        check(hip.hkcSimSelectChip(chip.encode()))
        check(hip.hipModuleLoadData(ctypes.byref(self.handle), image))

    def __del__(self):
        hip.hipModuleUnload(self.handle)

    def function(self, name):
        function = ctypes.c_void_p()
        check(hip.hipModuleGetFunction(ctypes.byref(function), self.handle, name.encode()))
        return function

    def launch(self, name, grid, block, *arguments, lds=0, stream=None, packed=False):
        """Kernels work on arrays in place. Other arguments are ints, floats or ctypes values."""
        arrays = [a for a in arguments if isinstance(a, np.ndarray)]
        kinds = {np.ndarray: pointer, int: ctypes.c_int, float: ctypes.c_float}
        values = [kinds.get(type(a), lambda same: same)(a) for a in arguments]
        if packed:
            fields = [(f"f{i}", type(v)) for i, v in enumerate(values)]
            buffer = type("Arguments", (ctypes.Structure,), {"_fields_": fields})(*values)
            size = ctypes.c_size_t(ctypes.sizeof(buffer))
            entries = [1, ctypes.addressof(buffer), 2, ctypes.addressof(size), 3]
            passed = None, (ctypes.c_void_p * 5)(*entries)
        else:
            passed = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values)), None
        for array in arrays:
            check(hip.hkcSimRegisterHost(pointer(array), ctypes.c_size_t(array.nbytes)))
        try:
            shape = *triple(grid), *triple(block)
            check(hip.hipModuleLaunchKernel(self.function(name), *shape, lds, stream, *passed))
        finally:
            for array in arrays:
                check(hip.hkcSimUnregisterHost(pointer(array)))


def load_hip(source, chip, *flags):
    return Module(compile_hip(source, chip, *flags), chip)


def run_assembly(body, chip, data=None, threads=64, grid=1):
    data = np.zeros(4096, np.uint32) if data is None else data
    module = Module(assemble(kernel_in_assembly(body, chip=chip), chip), chip)
    module.launch("k", grid, threads, data, packed=True)
    return data


@contextlib.contextmanager
def profiling(skip_arithmetic=True):
    """Yields a dict that receives the launches' JSON, with the report added as "text"."""
    profile = {}
    hip.hkcSimBeginProfile(int(skip_arithmetic))
    try:
        yield profile
        profile.update(json.loads(hip.hkcSimGetProfile(0)))
        profile.update(text=hip.hkcSimGetProfile(1).decode())
    finally:
        hip.hkcSimEndProfile()
