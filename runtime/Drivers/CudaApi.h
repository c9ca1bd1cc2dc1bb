// The part of the CUDA 12 driver API that the runtime calls, so that building needs no toolkit.
// A test compares every declaration with cuda.h.

#ifndef HKC_RUNTIME_DRIVERS_CUDAAPI_H
#define HKC_RUNTIME_DRIVERS_CUDAAPI_H

#include <array>
#include <cstddef>
#include <cstdint>

namespace hkc::runtime::cuda {

/// A CUdeviceptr is a 64-bit integer, and so is passed as a pointer is.
using Handle = void *;

struct IpcHandle {
  std::array<char, 64> bytes;
};

// X(ours, the header's name, value)
#define HKC_CUDA_CONSTANTS(X)                                                                      \
  X(errorNoDevice, CUDA_ERROR_NO_DEVICE, 100)                                                      \
  X(errorPeerEnabled, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, 704)                                 \
  X(streamNonBlocking, CU_STREAM_NON_BLOCKING, 1)                                                  \
  X(eventUntimed, CU_EVENT_DISABLE_TIMING, 2)                                                      \
  X(hostPortable, CU_MEMHOSTALLOC_PORTABLE, 1)                                                     \
  X(hostMapped, CU_MEMHOSTALLOC_DEVICEMAP, 2)                                                      \
  X(lazyPeerAccess, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, 1)                                         \
  X(poolAddsDependencies, CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 3)                    \
  X(attributeUnits, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)                                  \
  X(attributeMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)                              \
  X(attributeMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)                              \
  X(attributeShared, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97)                    \
  X(functionDynamicShared, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)                     \
  X(jitErrorLog, CU_JIT_ERROR_LOG_BUFFER, 5)                                                       \
  X(jitErrorLogBytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                                       \
  X(launchCluster, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                                       \
  X(launchCooperative, CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                                         \
  X(captureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED, 2)                                             \
  X(allocationPinned, CU_MEM_ALLOCATION_TYPE_PINNED, 1)                                            \
  X(locationDevice, CU_MEM_LOCATION_TYPE_DEVICE, 1)                                                \
  X(poolReleaseThreshold, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                                    \
  X(mapU8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                                       \
  X(mapU16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                                     \
  X(mapU32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                                     \
  X(mapI32, CU_TENSOR_MAP_DATA_TYPE_INT32, 3)                                                      \
  X(mapU64, CU_TENSOR_MAP_DATA_TYPE_UINT64, 4)                                                     \
  X(mapI64, CU_TENSOR_MAP_DATA_TYPE_INT64, 5)                                                      \
  X(mapF16, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 6)                                                    \
  X(mapF32, CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 7)                                                    \
  X(mapF64, CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8)                                                    \
  X(mapBf16, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 9)                                                  \
  X(mapNoInterleave, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                                             \
  X(mapNoSwizzle, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                                   \
  X(mapSwizzle32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                                    \
  X(mapSwizzle64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                                    \
  X(mapSwizzle128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                                  \
  X(mapPromote128, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, 2)                                          \
  X(mapZeroFill, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a name that is declared can have none.
#define HKC_DEFINE(name, official, value) constexpr int name = (value);
HKC_CUDA_CONSTANTS(HKC_DEFINE)
#undef HKC_DEFINE

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid, block;
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount;
};

struct PoolProperties {
  int allocationType, handleTypes, locationType, locationId;
  std::array<uint64_t, 9> unused;
};

// X(ours, symbol, parameters...); each returns a CUresult.
#define HKC_CUDA_FUNCTIONS(X)                                                                      \
  X(init, cuInit, unsigned)                                                                        \
  X(getErrorString, cuGetErrorString, int, const char **)                                          \
  X(getDeviceCount, cuDeviceGetCount, int *)                                                       \
  X(getDevice, cuDeviceGet, int *, int)                                                            \
  X(getDeviceName, cuDeviceGetName, char *, int, int)                                              \
  X(getAttribute, cuDeviceGetAttribute, int *, int, int)                                           \
  X(retainContext, cuDevicePrimaryCtxRetain, Handle *, int)                                        \
  X(getContext, cuCtxGetCurrent, Handle *)                                                         \
  X(pushContext, cuCtxPushCurrent_v2, Handle)                                                      \
  X(popContext, cuCtxPopCurrent_v2, Handle *)                                                      \
  X(synchronizeContext, cuCtxSynchronize, void)                                                    \
  X(synchronizeStream, cuStreamSynchronize, Handle)                                                \
  X(isCapturing, cuStreamIsCapturing, Handle, int *)                                               \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, int *)                                 \
  X(allocate, cuMemAlloc_v2, Handle *, size_t)                                                     \
  X(release, cuMemFree_v2, Handle)                                                                 \
  X(copyToDevice, cuMemcpyHtoD_v2, Handle, const void *, size_t)                                   \
  X(copyToHost, cuMemcpyDtoH_v2, void *, const void *, size_t)                                     \
  X(copyAsync, cuMemcpyHtoDAsync_v2, Handle, const void *, size_t, Handle)                         \
  X(copyWithin, cuMemcpyDtoDAsync_v2, Handle, const void *, size_t, Handle)                        \
  X(readAsync, cuMemcpyDtoHAsync_v2, void *, Handle, size_t, Handle)                               \
  X(callHost, cuLaunchHostFunc, Handle, void (*)(void *), void *)                                  \
  X(fillAsync, cuMemsetD8Async, Handle, unsigned char, size_t, Handle)                             \
  X(createPool, cuMemPoolCreate, Handle *, const PoolProperties *)                                 \
  X(setPoolAttribute, cuMemPoolSetAttribute, Handle, int, void *)                                  \
  X(allocateAsync, cuMemAllocFromPoolAsync, Handle *, size_t, Handle, Handle)                      \
  X(releaseAsync, cuMemFreeAsync, Handle, Handle)                                                  \
  X(createEvent, cuEventCreate, Handle *, unsigned)                                                \
  X(recordEvent, cuEventRecord, Handle, Handle)                                                    \
  X(measureEvents, cuEventElapsedTime, float *, Handle, Handle)                                    \
  X(destroyEvent, cuEventDestroy_v2, Handle)                                                       \
  X(loadModule, cuModuleLoadDataEx, Handle *, const void *, unsigned, int *, void **)              \
  X(unloadModule, cuModuleUnload, Handle)                                                          \
  X(getFunction, cuModuleGetFunction, Handle *, Handle, const char *)                              \
  X(setFunctionAttribute, cuFuncSetAttribute, Handle, int, int)                                    \
  X(launch, cuLaunchKernelEx, const LaunchConfig *, Handle, void **, void **)                      \
  X(encodeTensorMap, cuTensorMapEncodeTiled, void *, int, uint32_t, void *, const uint64_t *,      \
    const uint64_t *, const uint32_t *, const uint32_t *, int, int, int, int)

// A launch needs these only if its kernels wait, or it has a world.
#define HKC_CUDA_OPTIONAL_FUNCTIONS(X)                                                             \
  X(getVersion, cuDriverGetVersion, int *)                                                         \
  X(countResident, cuOccupancyMaxActiveBlocksPerMultiprocessor, int *, Handle, int, size_t)        \
  X(createStream, cuStreamCreate, Handle *, unsigned)                                              \
  X(destroyStream, cuStreamDestroy_v2, Handle)                                                     \
  X(waitForEvent, cuStreamWaitEvent, Handle, Handle, unsigned)                                     \
  X(allocateHost, cuMemHostAlloc, void **, size_t, unsigned)                                       \
  X(releaseHost, cuMemFreeHost, void *)                                                            \
  X(exportMemory, cuIpcGetMemHandle, IpcHandle *, Handle)                                          \
  X(importMemory, cuIpcOpenMemHandle_v2, Handle *, IpcHandle, unsigned)                            \
  X(closeMemory, cuIpcCloseMemHandle, Handle)                                                      \
  X(enablePeer, cuCtxEnablePeerAccess, Handle, unsigned)                                           \
  X(getBusId, cuDeviceGetPCIBusId, char *, int, int)

struct Api {
#define HKC_DECLARE(name, symbol, ...) int (*name)(__VA_ARGS__) = nullptr;
  HKC_CUDA_FUNCTIONS(HKC_DECLARE)
  HKC_CUDA_OPTIONAL_FUNCTIONS(HKC_DECLARE)
#undef HKC_DECLARE
};

} // namespace hkc::runtime::cuda

#endif
