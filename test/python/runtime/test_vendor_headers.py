"""The runtime's own declarations of HIP and CUDA, against the vendors' headers and libraries."""

import ctypes.util
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("HKC_BUILD", ROOT / "build"))
CLANG = shutil.which("clang++-22") or "clang++"
TRITON = Path(importlib.util.find_spec("triton").origin).parent / "backends"

# Two signatures are called alike if each parameter has the same size and register class, and each
# pointer leads to something of the same size or to something opaque.
PRELUDE = """
#include <cstddef>
#include <type_traits>
template <typename T> constexpr size_t pointee() {
  if constexpr (requires { sizeof(*T()); }) return sizeof(*T()); else return 0;
}
template <typename A, typename B> constexpr bool sameParameter =
    sizeof(A) == sizeof(B) && std::is_floating_point_v<A> == std::is_floating_point_v<B> &&
    (pointee<A>() == 0 || pointee<A>() == pointee<B>());
template <typename Ours> struct Like;
template <typename R, typename... A> struct Like<R (*)(A...)> {
  template <typename S, typename... B> requires (sizeof...(A) == sizeof...(B))
  static constexpr bool test(S (*)(B...)) {
    return sameParameter<R, S> && (sameParameter<A, B> && ...);
  }
};
#define CONSTANT(name, official, value) static_assert(name == official);
#define FUNCTION(name, symbol, ...) static_assert(Like<decltype(Api::name)>::test(symbol));
#define FIELD(A, a, B, b) static_assert(offsetof(A, a) == offsetof(B, b));
"""

CUDA = """
#include <cuda.h>
#include "Drivers/CudaApi.h"
using namespace hkc::runtime::cuda;
HKC_CUDA_CONSTANTS(CONSTANT)
HKC_CUDA_FUNCTIONS(FUNCTION)
HKC_CUDA_OPTIONAL_FUNCTIONS(FUNCTION)
FIELD(LaunchConfig, block, CUlaunchConfig, blockDimX)
FIELD(LaunchConfig, sharedBytes, CUlaunchConfig, sharedMemBytes)
FIELD(LaunchConfig, stream, CUlaunchConfig, hStream)
FIELD(LaunchConfig, attributes, CUlaunchConfig, attrs)
FIELD(LaunchConfig, attributeCount, CUlaunchConfig, numAttrs)
FIELD(LaunchAttribute, value, CUlaunchAttribute, value.clusterDim.x)
FIELD(PoolProperties, handleTypes, CUmemPoolProps, handleTypes)
FIELD(PoolProperties, locationType, CUmemPoolProps, location.type)
FIELD(PoolProperties, locationId, CUmemPoolProps, location.id)
static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute) && sizeof(CUtensorMap) == 128);
"""

HIP = """
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include "Drivers/HipApi.h"
using namespace hkc::runtime::hip;
// These also have overloads for C++.
#define hipMalloc static_cast<hipError_t (*)(void **, size_t)>(hipMalloc)
#define hipMallocAsync static_cast<hipError_t (*)(void **, size_t, hipStream_t)>(hipMallocAsync)
#define hipHostMalloc static_cast<hipError_t (*)(void **, size_t, unsigned)>(hipHostMalloc)
// HIP 5.2 gave this flag another value, but knows none of hkc's chips.
#if HIP_VERSION_MAJOR < 6
#undef hipIpcMemLazyEnablePeerAccess
#define hipIpcMemLazyEnablePeerAccess 1
#endif
HKC_HIP_CONSTANTS(CONSTANT)
HKC_HIP_REQUIRED_FUNCTIONS(FUNCTION)
HKC_HIP_OPTIONAL_FUNCTIONS(FUNCTION)
FUNCTION(getErrorString, hipGetErrorString)
FUNCTION(getProperties5, hipGetDeviceProperties)
static_assert(sizeof(hipDeviceProp_t) <= mostPropertyBytes);
#if HIP_VERSION_MAJOR < 6
static_assert(offsetof(hipDeviceProp_t, gcnArchName) == archNameOffset5);
#else
#include <hip/hip_deprecated.h>
static_assert(offsetof(hipDeviceProp_tR0600, gcnArchName) == archNameOffset6);
static_assert(offsetof(hipDeviceProp_tR0000, gcnArchName) == archNameOffset5);
#endif
"""


def compiler_errors(source, include):
    command = [CLANG, "-std=c++20", "-fsyntax-only", "-w", "-xc++", "-", f"-I{ROOT / 'runtime'}"]
    done = subprocess.run(
        [*command, f"-I{include}"],
        input=PRELUDE + source,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.stderr


@pytest.mark.parametrize(
    ("source", "include", "header"),
    [
        (HIP, Path("/usr/include"), "hip/hip_runtime_api.h"),
        (HIP, TRITON / "amd/include", "hip/hip_runtime_api.h"),
        (CUDA, TRITON / "nvidia/include", "cuda.h"),
    ],
    ids=["system-hip", "hip7", "cuda12"],
)
def test_declarations_match(source, include, header):
    if not (include / header).exists():
        pytest.skip(f"no {include / header}")
    assert compiler_errors(source, include) == ""


def test_the_comparison_can_fail():
    wrong = CUDA + "FUNCTION(allocate, cuDeviceGet)\nFUNCTION(getDeviceCount, cuCtxGetCurrent)"
    assert (
        len(
            re.findall("static assertion failed", compiler_errors(wrong, TRITON / "nvidia/include"))
        )
        == 2
    )


def device_error(name, **variables):
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "python"), "HKC_BUILD": str(BUILD)}
    done = subprocess.run(
        [sys.executable, "-c", f"import hkc; hkc.device({name!r})"],
        env=environment | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.stderr.strip().rpartition("\n")[2]


@pytest.mark.skipif(not ctypes.util.find_library("amdhip64"), reason="HIP is not installed")
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="there is a card")
def test_real_hip_with_no_card():
    assert "DeviceError: HIP is installed, but finds no AMD card" in device_error("hip")


def test_missing_or_wrong_libraries():
    assert "name its file in HKC_CUDA_LIBRARY" in device_error("cuda", HKC_CUDA_LIBRARY="/none.so")
    assert "has no hipGetDeviceCount" in device_error("hip", HKC_HIP_LIBRARY="libm.so.6")


def test_the_runtime_stands_alone():
    library = BUILD / "lib/libhkc-runtime.so"
    listing = subprocess.check_output(["readelf", "-dW", "--dyn-syms", library], text=True)
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", listing)
    assert all(re.match("lib(c|m|dl|pthread)$|ld-linux", name) for name in needed), needed
    exported = set(re.findall(r"(?:GLOBAL|WEAK) +DEFAULT +\d+ (\w+)", listing))
    text = "".join((ROOT / "include/hkc" / name).read_text() for name in ("runtime.h", "world.h"))
    header = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    assert exported == set(re.findall(r"\b(hkc\w+)\(", header))
