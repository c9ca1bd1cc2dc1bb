// The part of the HIP API that the runtime calls, so that building needs no ROCm.
// A test compares every declaration with the headers of HIP 5 and HIP 7.

#ifndef HKC_RUNTIME_DRIVERS_HIPAPI_H
#define HKC_RUNTIME_DRIVERS_HIPAPI_H

#include <array>
#include <cstddef>

namespace hkc::runtime::hip {

using Handle = void *;

struct IpcHandle {
  std::array<char, 64> bytes;
};

// X(ours, the header's name, value)
#define HKC_HIP_CONSTANTS(X)                                                                       \
  X(errorNoDevice, hipErrorNoDevice, 100)                                                          \
  X(attributeUnits, hipDeviceAttributeMultiprocessorCount, 63)                                     \
  X(errorPeerEnabled, hipErrorPeerAccessAlreadyEnabled, 704)                                       \
  X(fineGrained, hipDeviceMallocFinegrained, 1)                                                    \
  X(streamNonBlocking, hipStreamNonBlocking, 1)                                                    \
  X(eventUntimed, hipEventDisableTiming, 2)                                                        \
  X(lazyPeerAccess, hipIpcMemLazyEnablePeerAccess, 1)                                              \
  X(hostToDevice, hipMemcpyHostToDevice, 1)                                                        \
  X(deviceToHost, hipMemcpyDeviceToHost, 2)                                                        \
  X(captureRelaxed, hipStreamCaptureModeRelaxed, 2)

// NOLINTNEXTLINE(bugprone-macro-parentheses): a name that is declared can have none.
#define HKC_DEFINE(name, official, value) constexpr int name = (value);
HKC_HIP_CONSTANTS(HKC_DEFINE)
#undef HKC_DEFINE

/// Only hipDeviceProp_t names the architecture. HIP 6 rearranged it, and gave the function that
/// fills it a new symbol; the old symbol keeps the old layout.
constexpr size_t archNameOffset5 = 396, archNameOffset6 = 1160, mostPropertyBytes = 4096;

// X(ours, symbol, parameters...); each returns a hipError_t.
#define HKC_HIP_REQUIRED_FUNCTIONS(X)                                                              \
  X(getDeviceCount, hipGetDeviceCount, int *)                                                      \
  X(getDevice, hipGetDevice, int *)                                                                \
  X(setDevice, hipSetDevice, int)                                                                  \
  X(getDeviceName, hipDeviceGetName, char *, int, int)                                             \
  X(getAttribute, hipDeviceGetAttribute, int *, int, int)                                          \
  X(synchronizeDevice, hipDeviceSynchronize, void)                                                 \
  X(synchronizeStream, hipStreamSynchronize, Handle)                                               \
  X(allocate, hipMalloc, void **, size_t)                                                          \
  X(release, hipFree, void *)                                                                      \
  X(copy, hipMemcpy, void *, const void *, size_t, int)                                            \
  X(fill, hipMemset, void *, int, size_t)                                                          \
  X(createEvent, hipEventCreateWithFlags, Handle *, unsigned)                                      \
  X(recordEvent, hipEventRecord, Handle, Handle)                                                   \
  X(measureEvents, hipEventElapsedTime, float *, Handle, Handle)                                   \
  X(destroyEvent, hipEventDestroy, Handle)                                                         \
  X(loadModule, hipModuleLoadData, Handle *, const void *)                                         \
  X(unloadModule, hipModuleUnload, Handle)                                                         \
  X(getFunction, hipModuleGetFunction, Handle *, Handle, const char *)                             \
  X(launch, hipModuleLaunchKernel, Handle, unsigned, unsigned, unsigned, unsigned, unsigned,       \
    unsigned, unsigned, Handle, void **, void **)

#define HKC_HIP_OPTIONAL_FUNCTIONS(X)                                                              \
  X(getLastError, hipGetLastError, void)                                                           \
  X(getVersion, hipRuntimeGetVersion, int *)                                                       \
  X(queryEvent, hipEventQuery, Handle)                                                             \
  X(isCapturing, hipStreamIsCapturing, Handle, int *)                                              \
  X(exchangeCaptureMode, hipThreadExchangeStreamCaptureMode, int *)                                \
  X(allocateAsync, hipMallocAsync, void **, size_t, Handle)                                        \
  X(releaseAsync, hipFreeAsync, void *, Handle)                                                    \
  X(copyAsync, hipMemcpyHtoDAsync, void *, const void *, size_t, Handle)                           \
  X(readAsync, hipMemcpyDtoHAsync, void *, void *, size_t, Handle)                                 \
  X(callHost, hipLaunchHostFunc, Handle, void (*)(void *), void *)                                 \
  X(fillAsync, hipMemsetAsync, void *, int, size_t, Handle)                                        \
  X(countResident, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, int *, Handle, int, size_t) \
  X(createStream, hipStreamCreateWithFlags, Handle *, unsigned)                                    \
  X(createMaskedStream, hipExtStreamCreateWithCUMask, Handle *, unsigned, const unsigned *)        \
  X(destroyStream, hipStreamDestroy, Handle)                                                       \
  X(waitForEvent, hipStreamWaitEvent, Handle, Handle, unsigned)                                    \
  X(allocateWithFlags, hipExtMallocWithFlags, void **, size_t, unsigned)                           \
  X(allocateHost, hipHostMalloc, void **, size_t, unsigned)                                        \
  X(releaseHost, hipHostFree, void *)                                                              \
  X(exportMemory, hipIpcGetMemHandle, IpcHandle *, void *)                                         \
  X(importMemory, hipIpcOpenMemHandle, void **, IpcHandle, unsigned)                               \
  X(closeMemory, hipIpcCloseMemHandle, void *)                                                     \
  X(enablePeer, hipDeviceEnablePeerAccess, int, unsigned)                                          \
  X(getBusId, hipDeviceGetPCIBusId, char *, int, int)

struct Api {
#define HKC_DECLARE(name, symbol, ...) int (*name)(__VA_ARGS__) = nullptr;
  HKC_HIP_REQUIRED_FUNCTIONS(HKC_DECLARE)
  HKC_HIP_OPTIONAL_FUNCTIONS(HKC_DECLARE)
#undef HKC_DECLARE
  const char *(*getErrorString)(int) = nullptr;
  int (*getProperties5)(void *, int) = nullptr;
  int (*getProperties6)(void *, int) = nullptr;
};

} // namespace hkc::runtime::hip

#endif
