// Drives an NVIDIA card through its primary context, which PyTorch and the CUDA runtime also use.

#include "Drivers/CudaApi.h"
#include "Drivers/Device.h"
#include "Drivers/Targets.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <unistd.h>

namespace hkc::runtime {
namespace {

using namespace bundle;

constexpr size_t mostMapDims = 5;

int tensorMapType(HkcType type) {
  // clang-format off
  switch (type) {
  case HKC_I16: case HKC_U16: return cuda::mapU16;
  case HKC_I32: return cuda::mapI32;
  case HKC_U32: return cuda::mapU32;
  case HKC_I64: return cuda::mapI64;
  case HKC_U64: return cuda::mapU64;
  case HKC_F16: return cuda::mapF16;
  case HKC_BF16: return cuda::mapBf16;
  case HKC_F32: return cuda::mapF32;
  case HKC_F64: return cuda::mapF64;
  default: return cuda::mapU8;
  }
  // clang-format on
}

class CudaDevice final : public HkcDevice {
public:
  Status open(int wanted, bool &isPlain);

  Status enter(int &saved) override {
    cuda::Handle current = nullptr;
    saved = api.getContext(&current) != 0 || current != context;
    return saved ? check(api.pushContext(context), "selecting the device") : Status{};
  }

  void leave(int saved) override {
    if (cuda::Handle popped = nullptr; saved)
      api.popContext(&popped);
  }

  Status allocate(size_t bytes, void *&memory) override {
    return check(api.allocate(&memory, bytes), "allocating ", bytes, " bytes");
  }

  Status release(void *memory) override { return check(api.release(memory), "freeing memory"); }

  Status copyToDevice(void *to, const void *from, size_t bytes) override {
    HKC_TRY(check(api.copyToDevice(to, from, bytes), "copying to the device"));
    return synchronize(nullptr); // A copy from pageable memory may return before it arrives.
  }

  Status copyToHost(void *to, const void *from, size_t bytes) override {
    return check(api.copyToHost(to, from, bytes), "copying from the device");
  }

  Status synchronize(HkcStream stream) override {
    return check(api.synchronizeStream(stream), "waiting for the stream");
  }

  Status synchronizeAll() override {
    return check(api.synchronizeContext(), "waiting for the device");
  }

  Status allocateInStream(size_t bytes, HkcStream stream, void *&memory) override {
    if (!pool)
      return fail(HKC_ERROR_DEVICE, name, " has no memory pools; give the launch a workspace");
    return check(api.allocateAsync(&memory, bytes, pool, stream), "allocating ", bytes,
                 " bytes of temps");
  }

  Status releaseInStream(void *memory, HkcStream stream) override {
    return check(api.releaseAsync(memory, stream), "freeing temps");
  }

  Status fillInStream(void *memory, uint8_t byte, size_t bytes, HkcStream stream) override {
    return check(api.fillAsync(memory, byte, bytes, stream), "filling memory");
  }

  Status copyInStream(void *to, const void *from, size_t bytes, HkcStream stream) override {
    return check(api.copyAsync(to, from, bytes, stream), "copying to the device");
  }

  /// A graph's copy within the device is some microseconds quicker than one from the host.
  Status copyInGraph(void *to, const void *from, size_t bytes, HkcStream stream,
                     void *&kept) override {
    if (!kept)
      HKC_TRY(outsideCapture([&] { return upload(from, bytes, kept); }));
    return check(api.copyWithin(to, kept, bytes, stream), "copying within the device");
  }

  Status readInStream(void *to, const void *from, size_t bytes, HkcStream stream) override {
    return check(api.readAsync(to, const_cast<void *>(from), bytes, stream),
                 "copying from the device");
  }

  Status callInStream(void (*function)(void *), void *data, HkcStream stream) override {
    return check(callIfFound(api.callHost, stream, function, data), "queueing a call of the host");
  }

  bool isCapturing(HkcStream stream) override {
    int state = 0;
    return api.isCapturing(stream, &state) == 0 && state != 0;
  }

  Status recordEvent(void *&event) override {
    HKC_TRY(check(api.createEvent(&event, 0), "creating an event"));
    return check(api.recordEvent(event, nullptr), "recording an event");
  }

  Status measureEvents(void *start, void *end, float &milliseconds) override {
    return check(api.measureEvents(&milliseconds, start, end), "reading events");
  }

  void destroyEvent(void *event) override { api.destroyEvent(event); }

  Status load(const Variant &variant, Function &function) override;
  void unload(Function function) override { api.unloadModule(function.module); }
  Status launch(Function function, const Variant &variant, uint32_t workgroups, void **arguments,
                HkcStream stream, bool asWhole) override;
  Status encodeTensorMap(const HkcTensor &tensor, const LaunchArgument &argument,
                         TensorMap &map) override;

  Status countResident(Function function, const Variant &variant, int &perUnit) override {
    return check(callIfFound(api.countResident, &perUnit, function.handle, variant.threads,
                             variant.dynamicSharedBytes),
                 "asking how many workgroups of '", variant.symbol, "' fit");
  }

  Status createStream(HkcStream &stream) override {
    return check(callIfFound(api.createStream, &stream, cuda::streamNonBlocking),
                 "creating a stream");
  }
  void destroyStream(HkcStream stream) override { callIfFound(api.destroyStream, stream); }
  Status markStream(HkcStream stream, void *&event) override {
    if (!event)
      HKC_TRY(check(api.createEvent(&event, cuda::eventUntimed), "creating an event"));
    return check(api.recordEvent(event, stream), "recording an event");
  }
  Status awaitEvent(HkcStream stream, void *event) override {
    return check(callIfFound(api.waitForEvent, stream, event, 0), "waiting for an event");
  }

  Status allocateShared(size_t bytes, void *&memory) override { return allocate(bytes, memory); }
  Status allocateHost(size_t bytes, void *&memory) override {
    return outsideCapture([&] {
      return check(
          callIfFound(api.allocateHost, &memory, bytes, cuda::hostPortable | cuda::hostMapped),
          "allocating host memory");
    });
  }
  void releaseHost(void *memory) override { callIfFound(api.releaseHost, memory); }
  Status exportMemory(void *memory, MemoryHandle &handle) override {
    cuda::IpcHandle own{};
    HKC_TRY(check(callIfFound(api.exportMemory, &own, memory), "sharing the heap"));
    handle.bytes = own.bytes;
    return {};
  }
  Status importMemory(const MemoryHandle &handle, void *&memory) override {
    return check(
        callIfFound(api.importMemory, &memory, cuda::IpcHandle{handle.bytes}, cuda::lazyPeerAccess),
        "opening another rank's heap");
  }
  void closeMemory(void *memory) override { callIfFound(api.closeMemory, memory); }
  Status reach(HkcDevice &peer) override {
    int result = callIfFound(api.enablePeer, static_cast<CudaDevice &>(peer).context, 0);
    Status status = check(result, "reaching ", peer.name, " from ", name);
    return result == cuda::errorPeerEnabled ? Status{} : status;
  }
  std::string identify() override {
    std::array<char, 64> bus{};
    return callIfFound(api.getBusId, bus.data(), int(bus.size()) - 1, index) == 0
               ? bus.data()
               : concat(getpid(), name);
  }

private:
  template <typename... Parts>
  Status check(int result, const Parts &...doing) const {
    if (result == 0)
      return {};
    const char *text = nullptr;
    api.getErrorString(result, &text);
    return fail(HKC_ERROR_DEVICE, "CUDA error ", result, " while ", doing..., ": ",
                text ? text : "unknown error");
  }

  template <typename Work>
  Status outsideCapture(Work work) {
    return withCaptureMode(api.exchangeCaptureMode, cuda::captureRelaxed, work);
  }

  /// Uses a stream of its own, since the default one may not be touched during a capture.
  Status upload(const void *from, size_t bytes, void *&kept) {
    HkcStream own = nullptr;
    HKC_TRY(createStream(own));
    void *memory = nullptr;
    Status status = [&]() -> Status {
      HKC_TRY(allocate(bytes, memory));
      HKC_TRY(copyInStream(memory, from, bytes, own));
      return synchronize(own);
    }();
    destroyStream(own);
    if (!status.failed())
      kept = memory;
    else if (memory)
      api.release(memory);
    return status;
  }

  Status loadModule(const Variant &variant, Function &function);
  Status chooseTargets(int capability, int sharedBytes);
  Status createPool(int device);

  cuda::Api api;
  cuda::Handle context = nullptr, pool = nullptr;
};

Status CudaDevice::open(int wanted, bool &isPlain) {
  index = wanted;
  launchesWhole = true;
  Library library;
  Status opened = library.open("the NVIDIA driver", "HKC_CUDA_LIBRARY", {"libcuda.so.1"});
  isPlain = !library.isInstalled;
  HKC_TRY(opened);
  bool required = true;
#define HKC_FIND(name, symbol, ...) library.find(#symbol, api.name, required);
  HKC_CUDA_FUNCTIONS(HKC_FIND)
  required = false;
  HKC_CUDA_OPTIONAL_FUNCTIONS(HKC_FIND)
#undef HKC_FIND
  HKC_TRY(library.checkComplete());

  int count = 0, result = api.init(0);
  if (result == 0)
    result = api.getDeviceCount(&count);
  if (result != 0 && result != cuda::errorNoDevice)
    return {HKC_ERROR_NO_DEVICE, check(result, "starting the driver").message};
  isPlain = count == 0 ? !library.isNamed : index >= count;
  if (count == 0)
    return fail(HKC_ERROR_NO_DEVICE, "the NVIDIA driver is installed, but finds no card");
  if (index >= count)
    return fail(HKC_ERROR_NO_DEVICE, "there is no cuda:", index, "; the driver finds ", count);

  int device = 0, major = 0, minor = 0, sharedBytes = 0;
  std::array<char, 256> text{};
  const char *doing = "querying the device";
  HKC_TRY(check(api.getDevice(&device, index), doing));
  HKC_TRY(check(api.getDeviceName(text.data(), text.size() - 1, device), doing));
  HKC_TRY(check(api.getAttribute(&computeUnits, cuda::attributeUnits, device), doing));
  HKC_TRY(check(api.getAttribute(&major, cuda::attributeMajor, device), doing));
  HKC_TRY(check(api.getAttribute(&minor, cuda::attributeMinor, device), doing));
  HKC_TRY(check(api.getAttribute(&sharedBytes, cuda::attributeShared, device), doing));
  model = text.data();
  int version = 0;
  callIfFound(api.getVersion, &version);
  driver = concat("CUDA ", version / 1000, ".", version % 1000 / 10, ", ", library.path);
  HKC_TRY(chooseTargets(10 * major + minor, sharedBytes));
  HKC_TRY(check(api.retainContext(&context, device), "opening the device"));
  return withDevice(*this, [&] { return outsideCapture([&] { return createPool(device); }); });
}

/// The driver compiles PTX for any later card, unless its target ends in a letter. A card that has
/// no target of its own takes the newest of those whose shared memory it can give.
Status CudaDevice::chooseTargets(int capability, int sharedBytes) {
  constexpr std::string_view prefix = "sm_";
  std::string own = concat(prefix, capability, capability >= 90 ? "a" : "");
  bool isKnown = std::ranges::count(knownTargets, own, &HkcTarget::name);
  std::vector<std::string> runs{target = own};
  for (auto known = knownTargets.rbegin(); known != knownTargets.rend(); ++known) {
    std::string_view its = known->name;
    const char *end = std::to_address(its.end());
    int least = 0;
    if (!its.starts_with(prefix) || std::from_chars(&its[prefix.size()], end, least).ptr != end ||
        least > capability || its == own)
      continue;
    runs.emplace_back(its);
    if (!isKnown && target == own && known->sharedBytes <= sharedBytes)
      target = its;
  }
  if (const char *asked = std::getenv("HKC_CUDA_TARGET"); asked && *asked)
    target = asked;
  if (std::erase(runs, target) == 0)
    return fail(HKC_ERROR_NO_DEVICE, "HKC_CUDA_TARGET is '", target, "', but cuda:", index, " (",
                model, ") is ", own, " and cannot run that target's code");
  otherTargets = std::move(runs);
  return {};
}

/// The default pool gives its memory back at every synchronisation, and is the application's.
Status CudaDevice::createPool(int device) {
  cuda::PoolProperties properties{cuda::allocationPinned, 0, cuda::locationDevice, device, {}};
  if (api.createPool(&pool, &properties) != 0) {
    pool = nullptr;
    return {};
  }
  uint64_t threshold = keptTempBytes;
  api.setPoolAttribute(pool, cuda::poolReleaseThreshold, &threshold);
  // A stream that the pool made wait for another could be what that one waits for.
  int never = 0;
  api.setPoolAttribute(pool, cuda::poolAddsDependencies, &never);
  return {};
}

Status CudaDevice::loadModule(const Variant &variant, Function &function) {
  std::array<char, 4096> log{};
  std::array<int, 2> options = {cuda::jitErrorLog, cuda::jitErrorLogBytes};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the API passes numbers as pointers.
  std::array<void *, 2> values = {log.data(), reinterpret_cast<void *>(log.size() - 1)};
  // A cubin from a ptxas that is newer than the driver is refused. The driver keeps what it
  // compiles from PTX on disk; its linker would give us those bytes, but ignores `setmaxnreg`.
  Status status;
  if (!variant.cubin ||
      api.loadModule(&function.module, variant.cubin->data(), 0, nullptr, nullptr) != 0)
    status = check(api.loadModule(&function.module, variant.code.c_str(), options.size(),
                                  options.data(), values.data()),
                   "loading '", variant.symbol, "'");
  if (status.failed())
    return fail(status.code, status.message, log[0] ? "\n" : "", log.data());
  status = check(api.getFunction(&function.handle, function.module, variant.symbol.c_str()),
                 "finding '", variant.symbol, "'");
  if (!status.failed() && variant.dynamicSharedBytes > 0)
    status = check(api.setFunctionAttribute(function.handle, cuda::functionDynamicShared,
                                            variant.dynamicSharedBytes),
                   "asking for ", variant.dynamicSharedBytes, " bytes of shared memory");
  if (status.failed())
    unload(function);
  return status;
}

Status CudaDevice::load(const Variant &variant, Function &function) {
  return outsideCapture([&] { return loadModule(variant, function); });
}

Status CudaDevice::launch(Function function, const Variant &variant, uint32_t workgroups,
                          void **arguments, HkcStream stream, bool asWhole) {
  std::array<cuda::LaunchAttribute, 2> attributes{};
  unsigned count = 0;
  if (variant.clusterSize > 1)
    attributes[count++] = {cuda::launchCluster, {unsigned(variant.clusterSize), 1, 1}};
  if (asWhole)
    attributes[count++] = {cuda::launchCooperative, {1}};
  cuda::LaunchConfig config{{workgroups, 1, 1},
                            {unsigned(variant.threads), 1, 1},
                            unsigned(variant.dynamicSharedBytes),
                            stream,
                            attributes.data(),
                            count};
  return check(api.launch(&config, function.handle, arguments, nullptr), "launching '",
               variant.symbol, "'");
}

Status CudaDevice::encodeTensorMap(const HkcTensor &tensor, const LaunchArgument &argument,
                                   TensorMap &map) {
  auto type = HkcType(tensor.type);
  int bits = typeBits(type);
  TensorFacts facts{.unitDim = argument.mapDims.front()};
  std::array<uint64_t, mostMapDims> extents{}, strideBytes{};
  std::array<uint32_t, mostMapDims> box{}, elementStrides{1, 1, 1, 1, 1};
  for (size_t i = 0; i < argument.mapDims.size(); ++i) {
    // Hopper has no 4-bit maps, so those describe bytes.
    int perElement = i == 0 && bits < 8 ? 8 / bits : 1;
    extents[i] = tensor.shape[argument.mapDims[i]] / perElement;
    box[i] = argument.box[i] / perElement;
    strideBytes[i] = launchStride(tensor, facts, argument.mapDims[i]) * bits / 8;
  }
  int swizzle = argument.swizzleBytes == 128  ? cuda::mapSwizzle128
                : argument.swizzleBytes == 64 ? cuda::mapSwizzle64
                : argument.swizzleBytes == 32 ? cuda::mapSwizzle32
                                              : cuda::mapNoSwizzle;
  return check(api.encodeTensorMap(&map, tensorMapType(type), argument.mapDims.size(), tensor.data,
                                   extents.data(), &strideBytes[1], box.data(),
                                   elementStrides.data(), cuda::mapNoInterleave, swizzle,
                                   cuda::mapPromote128, cuda::mapZeroFill),
               "encoding a tensor map with a box of ", box[0], " x ", box[1], " over ", extents[0],
               " x ", extents[1]);
}

} // namespace

Status openCudaDevice(int index, std::unique_ptr<HkcDevice> &device, bool &isPlain) {
  auto opened = std::make_unique<CudaDevice>();
  HKC_TRY(opened->open(index, isPlain));
  device = std::move(opened);
  return {};
}

} // namespace hkc::runtime
