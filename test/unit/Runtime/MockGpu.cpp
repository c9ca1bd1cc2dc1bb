// The mock GPU library. Its signatures are checked against the runtime's declarations, which a
// Python test compares with the vendors' headers.

#include "MockGpu.h"

#include "Drivers/CudaApi.h"
#include "Drivers/HipApi.h"

#include <cstdlib>
#include <cstring>
#include <span>
#include <sstream>

using namespace hkc::mock;
using namespace hkc::runtime;

namespace {

constexpr int invalidValue = 1, outOfMemory = 2, invalidContext = 201, invalidImage = 218,
              notReady = 600, spoiltCapture = 900;
constexpr unsigned defaultSharedBytes = 48 << 10, mostSharedBytes = 227 << 10;
constexpr size_t mostBytes = size_t(1) << 32, mostKeptLaunches = 100;

struct Module {
  std::string symbol;
  std::vector<size_t> parameterBytes;
  int card = 0;
  unsigned sharedLimit = defaultSharedBytes;
};

std::array<int, 2> cards = {0, 1};
thread_local std::vector<int *> contexts;
thread_local int hipCard = 0, captureMode = 0;
int ownStream = 0;
const void *sourceWithin = nullptr;

bool spoilsCapture() { return capturedStream() && captureMode != cuda::captureRelaxed; }

int allocate(void **memory, size_t bytes) {
  if (bytes == 0 || bytes > mostBytes)
    return bytes == 0 ? invalidValue : outOfMemory;
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  liveObjects().fetch_add(1, std::memory_order_relaxed);
  return 0;
}

int release(void *memory) {
  std::free(memory);
  liveObjects().fetch_sub(1, std::memory_order_relaxed);
  return 0;
}

int load(void **handle, const void *code, int card) {
  if (spoilsCapture())
    return spoiltCapture;
  if (std::string_view(static_cast<const char *>(code)) == "bad")
    return invalidImage;
  auto *module = new Module{.card = card};
  std::istringstream sizes(static_cast<const char *>(code));
  for (size_t bytes = 0; sizes >> bytes;)
    module->parameterBytes.push_back(bytes);
  liveObjects().fetch_add(1, std::memory_order_relaxed);
  *handle = module;
  return 0;
}

int record(Launch launch, void *function, void **arguments) {
  const Module &module = *static_cast<Module *>(function);
  if (launch.card != module.card || launch.workgroups == 0 ||
      launch.workgroups % launch.cluster != 0)
    return invalidValue;
  launch.symbol = module.symbol;
  for (size_t bytes : module.parameterBytes) {
    std::memcpy(&launch.words.emplace_back(), *arguments, std::min(bytes, sizeof(uint64_t)));
    if (bytes == 128)
      launch.maps.push_back(*static_cast<TensorMap *>(*arguments));
    ++arguments;
  }
  if (onLaunch())
    onLaunch()(launch);
  if (launches().size() == mostKeptLaunches)
    launches().clear();
  launches().push_back(std::move(launch));
  return 0;
}

int set(auto *result, auto value) {
  *result = value;
  return 0;
}

int copy(void *to, const void *from, size_t bytes) {
  std::memcpy(to, from, bytes);
  return spoilsCapture() ? spoiltCapture : 0;
}

int fill(void *memory, int value, size_t bytes) {
  std::memset(memory, value, bytes);
  return 0;
}

template <typename Work>
int inContext(Work work) {
  return contexts.empty() ? invalidContext : work();
}

} // namespace

std::vector<Launch> &hkc::mock::launches() {
  thread_local std::vector<Launch> list;
  return list;
}

std::function<void(const Launch &)> &hkc::mock::onLaunch() {
  thread_local std::function<void(const Launch &)> action;
  return action;
}

void *&hkc::mock::capturedStream() {
  thread_local void *stream = nullptr;
  return stream;
}

std::function<void()> &hkc::mock::hostCall() {
  thread_local std::function<void()> call;
  return call;
}

bool &hkc::mock::isBusy() {
  thread_local bool busy = false;
  return busy;
}

int hkc::mock::currentSelection() { return int(contexts.size()) + hipCard; }

std::atomic<int> &hkc::mock::liveObjects() {
  static std::atomic<int> count;
  return count;
}

// clang-format off
extern "C" {

/// For tests in Python: the last launch's workgroups and stream, and how many there were.
size_t mockLastLaunch(unsigned *workgroups, void **stream) {
  if (!launches().empty()) {
    *workgroups = launches().back().workgroups;
    *stream = launches().back().stream;
  }
  return launches().size();
}

int mockLastIsCooperative() { return launches().back().isCooperative; }
/// What the last copy within the device read.
const void *mockSourceWithin() { return sourceWithin; }
void mockCapture(void *stream) { capturedStream() = stream; }

int cuInit(unsigned flags) { return flags ? invalidValue : 0; }
int cuGetErrorString(int, const char **text) { return set(text, "mock error"); }
int cuDeviceGetCount(int *count) { return set(count, 2); }
int cuDeviceGet(int *device, int index) { return set(device, index); }
int cuDeviceGetName(char *name, int, int) { std::memcpy(name, "Mock", 5); return 0; }
int cuDevicePrimaryCtxRetain(void **context, int device) { return set(context, &cards.at(device)); }
int cuCtxGetCurrent(void **context) { return set(context, contexts.empty() ? nullptr : contexts.back()); }
int cuCtxPushCurrent_v2(void *context) { contexts.push_back(static_cast<int *>(context)); return 0; }
int cuCtxPopCurrent_v2(void **) { return inContext([] { contexts.pop_back(); return 0; }); }
int cuCtxSynchronize() { return inContext([] { return capturedStream() ? spoiltCapture : 0; }); }
int cuStreamSynchronize(void *stream) { return stream == &ownStream && !spoilsCapture() ? 0 : cuCtxSynchronize(); }
int cuStreamCreate(void **stream, unsigned) { return set(stream, &ownStream); }
int cuStreamDestroy_v2(void *) { return 0; }
int cuStreamIsCapturing(void *stream, int *state) { return set(state, stream && stream == capturedStream()); }
int cuThreadExchangeStreamCaptureMode(int *mode) { std::swap(*mode, captureMode); return 0; }
int cuMemAlloc_v2(void **memory, size_t bytes) {
  return inContext([&] { return spoilsCapture() ? spoiltCapture : allocate(memory, bytes); });
}
int cuMemFree_v2(void *memory) { return inContext([&] { return release(memory); }); }
int cuMemcpyHtoD_v2(void *to, const void *from, size_t bytes) { return inContext([&] { return copy(to, from, bytes); }); }
int cuMemcpyDtoH_v2(void *to, const void *from, size_t bytes) { return cuMemcpyHtoD_v2(to, from, bytes); }
int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t bytes, void *) { return cuMemcpyHtoD_v2(to, from, bytes); }
int cuMemcpyDtoDAsync_v2(void *to, const void *from, size_t bytes, void *) { std::memcpy(to, sourceWithin = from, bytes); return 0; }
int cuMemcpyDtoHAsync_v2(void *to, void *from, size_t bytes, void *) { std::memcpy(to, from, bytes); return 0; }
int cuLaunchHostFunc(void *, void (*function)(void *), void *data) { hostCall() = [=] { function(data); }; return 0; }
int cuMemsetD8Async(void *memory, unsigned char value, size_t bytes, void *) { return fill(memory, value, bytes); }
int cuMemPoolCreate(void **pool, const cuda::PoolProperties *properties) { return set(pool, &cards.at(properties->locationId)); }
int cuMemPoolSetAttribute(void *, int, void *) { return 0; }
int cuMemAllocFromPoolAsync(void **memory, size_t bytes, void *pool, void *) {
  return inContext([&] { return pool == contexts.back() ? allocate(memory, bytes) : invalidValue; });
}
int cuMemFreeAsync(void *memory, void *) { return cuMemFree_v2(memory); }
int cuEventCreate(void **event, unsigned) { return allocate(event, 1); }
int cuEventRecord(void *event, void *) { return set(static_cast<size_t *>(event), launches().size()); }
int cuEventElapsedTime(float *milliseconds, void *start, void *end) {
  return set(milliseconds, float(*static_cast<size_t *>(end) - *static_cast<size_t *>(start)));
}
int cuEventDestroy_v2(void *event) { return release(event); }
int cuStreamWaitEvent(void *, void *, unsigned) { return 0; }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, void *, int, size_t) { return set(count, 1); }
int cuMemHostAlloc(void **memory, size_t bytes, unsigned) { return spoilsCapture() ? spoiltCapture : set(memory, std::malloc(bytes)); }
int cuMemFreeHost(void *memory) { std::free(memory); return 0; }
int cuModuleUnload(void *module) { delete static_cast<Module *>(module); return release(nullptr); }
int cuModuleGetFunction(void **function, void *module, const char *name) {
  static_cast<Module *>(module)->symbol = name;
  return set(function, module);
}

int hipGetDeviceCount(int *count) { return set(count, std::getenv("MOCK_ONE_HIP_CARD") ? 1 : 2); }
int hipGetDevice(int *device) { return set(device, hipCard); }
int hipSetDevice(int device) { return set(&hipCard, device); }
int hipDeviceGetName(char *name, int bytes, int device) { return cuDeviceGetName(name, bytes, device); }
int hipDeviceGetAttribute(int *value, int which, int) { return set(value, which == hip::attributeUnits ? computeUnits : 0); }
int hipDeviceSynchronize() { return 0; }
int hipStreamSynchronize(void *) { return 0; }
int hipMalloc(void **memory, size_t bytes) { return spoilsCapture() ? spoiltCapture : allocate(memory, bytes); }
int hipFree(void *memory) { return release(memory); }
int hipMemcpy(void *to, const void *from, size_t bytes, int) { return copy(to, from, bytes); }
int hipMemset(void *memory, int value, size_t bytes) { return fill(memory, value, bytes); }
int hipEventCreateWithFlags(void **event, unsigned flags) { return cuEventCreate(event, flags); }
int hipEventRecord(void *event, void *stream) { return cuEventRecord(event, stream); }
int hipEventElapsedTime(float *milliseconds, void *start, void *end) { return cuEventElapsedTime(milliseconds, start, end); }
int hipEventDestroy(void *event) { return release(event); }
int hipMemcpyHtoDAsync(void *to, const void *from, size_t bytes, void *) { return copy(to, from, bytes); }
int hipEventQuery(void *) { return isBusy() ? notReady : 0; }
int hipStreamWaitEvent(void *, void *, unsigned) { return 0; }
int hipStreamIsCapturing(void *stream, int *state) { return cuStreamIsCapturing(stream, state); }
int hipThreadExchangeStreamCaptureMode(int *mode) { return cuThreadExchangeStreamCaptureMode(mode); }
int hipStreamCreateWithFlags(void **stream, unsigned) { return allocate(stream, 1); }
int hipExtStreamCreateWithCUMask(void **stream, unsigned, const unsigned *) { return allocate(stream, 1); }
int hipStreamDestroy(void *stream) { return release(stream); }
int hipMallocAsync(void **memory, size_t bytes, void *) { return allocate(memory, bytes); }
int hipFreeAsync(void *memory, void *) { return release(memory); }
int hipExtMallocWithFlags(void **memory, size_t bytes, unsigned) { return allocate(memory, bytes); }
int hipHostMalloc(void **memory, size_t bytes, unsigned flags) { return cuMemHostAlloc(memory, bytes, flags); }
int hipHostFree(void *memory) { return cuMemFreeHost(memory); }
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *count, void *, int, size_t) { return set(count, 1); }
int hipModuleLoadData(void **module, const void *code) { return load(module, code, hipCard); }
int hipModuleUnload(void *module) { return cuModuleUnload(module); }
int hipModuleGetFunction(void **function, void *module, const char *name) { return cuModuleGetFunction(function, module, name); }
const char *hipGetErrorString(int) { return "mock error"; }
// clang-format on

int hipGetDevicePropertiesR0600(void *properties, int device) {
  std::string name = device == 0 ? "gfx906" : "gfx942:sramecc+:xnack-";
  return copy(static_cast<char *>(properties) + hip::archNameOffset6, name.c_str(),
              name.size() + 1);
}

int hipModuleLaunchKernel(void *function, unsigned x, unsigned, unsigned, unsigned threads,
                          unsigned, unsigned, unsigned sharedBytes, void *stream, void **arguments,
                          void **) {
  return record({"", hipCard, x, threads, sharedBytes, 1, stream}, function, arguments);
}

int cuDeviceGetAttribute(int *value, int which, int) {
  // The compute capability and the KiB of shared memory, as in "89 99".
  const char *card = std::getenv("MOCK_CUDA_CARD");
  int capability = 0, kib = 0;
  std::istringstream(card ? card : "90 227") >> capability >> kib;
  return set(value, which == cuda::attributeUnits    ? computeUnits
                    : which == cuda::attributeMajor  ? capability / 10
                    : which == cuda::attributeMinor  ? capability % 10
                    : which == cuda::attributeShared ? kib << 10
                                                     : 0);
}

int cuModuleLoadDataEx(void **module, const void *code, unsigned count, int *options,
                       void **values) {
  int result = inContext([&] { return load(module, code, *contexts.back()); });
  for (unsigned i = 0; i < count; ++i)
    if (result == invalidImage && options[i] == cuda::jitErrorLog)
      std::memcpy(values[i], "ptxas fatal", 12);
  return result;
}

int cuFuncSetAttribute(void *function, int which, int value) {
  if (which != cuda::functionDynamicShared || unsigned(value) > mostSharedBytes)
    return invalidValue;
  return set(&static_cast<Module *>(function)->sharedLimit, value);
}

int cuLaunchKernelEx(const cuda::LaunchConfig *config, void *function, void **arguments, void **) {
  if (contexts.empty())
    return invalidContext;
  if (config->sharedBytes > static_cast<Module *>(function)->sharedLimit)
    return invalidValue;
  Launch launch{"", *contexts.back(), config->grid[0], config->block[0], config->sharedBytes,
                1,  config->stream};
  for (const cuda::LaunchAttribute &attribute :
       std::span(config->attributes, config->attributeCount)) {
    if (attribute.id == cuda::launchCluster)
      launch.cluster = attribute.value[0];
    launch.isCooperative |= attribute.id == cuda::launchCooperative && attribute.value[0];
  }
  return record(std::move(launch), function, arguments);
}

int cuTensorMapEncodeTiled(void *result, int type, uint32_t rank, void *address,
                           const uint64_t *extents, const uint64_t *strideBytes,
                           const uint32_t *box, const uint32_t *elementStrides, int, int swizzle,
                           int, int) {
  constexpr std::array<unsigned, 10> typeBytes = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2};
  unsigned rowBytes = box[0] * typeBytes.at(type);
  bool valid = !contexts.empty() && uintptr_t(result) % 64 == 0 && uintptr_t(address) % 16 == 0 &&
               rank >= 1 && rank <= 5 && rowBytes % 16 == 0 &&
               (swizzle == 0 || rowBytes <= 16U << swizzle);
  TensorMap map{address, type, swizzle, {}, {}, {}};
  for (uint32_t i = 0; valid && i < rank; ++i) {
    map.extents[i] = extents[i];
    map.box[i] = box[i];
    valid = extents[i] - 1 < mostBytes && box[i] - 1 < 256 && elementStrides[i] == 1;
    if (i > 0) {
      map.strideBytes[i - 1] = strideBytes[i - 1];
      valid = valid && strideBytes[i - 1] % 16 == 0 && strideBytes[i - 1] >> 40 == 0;
    }
  }
  return valid ? set(static_cast<TensorMap *>(result), map) : invalidValue;
}

} // extern "C"

using cuda::Handle, cuda::LaunchConfig, cuda::PoolProperties;
#define HKC_CHECK(name, symbol, ...)                                                               \
  static_assert(std::is_same_v<decltype(symbol), int(__VA_ARGS__)>);
HKC_CUDA_FUNCTIONS(HKC_CHECK)
HKC_HIP_REQUIRED_FUNCTIONS(HKC_CHECK)
