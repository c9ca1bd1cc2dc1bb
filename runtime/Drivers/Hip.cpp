// Drives an AMD card, or the simulator, through the HIP API.

#include "Drivers/Blocks.h"
#include "Drivers/Device.h"
#include "Drivers/HipApi.h"
#include "Drivers/Occupancy.h"

#include <cstdlib>
#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

namespace hkc::runtime {
namespace {

using namespace bundle;

/// A copy that the process has loaded already comes first. PyTorch brings its own, and two copies
/// would not share streams or memory.
std::vector<std::string> listHipLibraries() {
  std::vector<std::string> paths;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *list) {
        if (std::string_view(info->dlpi_name).find("libamdhip64") != std::string_view::npos)
          static_cast<std::vector<std::string> *>(list)->emplace_back(info->dlpi_name);
        return 0;
      },
      &paths);
  const char *root = std::getenv("ROCM_PATH");
  std::string rocm = concat(root ? root : "/opt/rocm", "/lib/");
  for (const char *version : {".7", ".6", "", ".5"})
    for (const std::string &folder :
         root ? std::array{rocm, std::string()} : std::array{std::string(), rocm})
      paths.push_back(concat(folder, "libamdhip64.so", version));
  return paths;
}

class HipDevice : public HkcDevice {
public:
  HipDevice() { sharesQueues = true; }

  Status openCard(int wanted, bool &isPlain);

  Status enter(int &saved) override {
    HKC_TRY(check(api.getDevice(&saved), "selecting the device"));
    return saved == index ? Status{} : check(api.setDevice(index), "selecting the device");
  }

  void leave(int saved) override {
    if (saved != index)
      api.setDevice(saved);
  }

  Status allocate(size_t bytes, void *&memory) override {
    return check(api.allocate(&memory, bytes), "allocating ", bytes, " bytes");
  }

  Status release(void *memory) override { return check(api.release(memory), "freeing memory"); }

  Status copyToDevice(void *to, const void *from, size_t bytes) override {
    return check(api.copy(to, from, bytes, hip::hostToDevice), "copying to the device");
  }

  Status copyToHost(void *to, const void *from, size_t bytes) override {
    return check(api.copy(to, from, bytes, hip::deviceToHost), "copying from the device");
  }

  Status synchronize(HkcStream stream) override {
    return check(api.synchronizeStream(stream), "waiting for the stream");
  }

  Status synchronizeAll() override {
    HKC_TRY(check(api.synchronizeDevice(), "waiting for the device"));
    temps.trim();
    staging.trim();
    return {};
  }

  /// HIP's own pool gives its memory back at every synchronisation, so it serves only graphs, which
  /// own their memory. On the simulator it gives new memory, in which a stray access shows.
  Status allocateInStream(size_t bytes, HkcStream stream, void *&memory) override {
    if (!isSimulated && !isCapturing(stream))
      return outsideCapture([&] { return temps.borrow(bytes, stream, memory); });
    return check(callIfFound(api.allocateAsync, &memory, bytes, stream), "allocating ", bytes,
                 " bytes of temps");
  }

  Status releaseInStream(void *memory, HkcStream stream) override {
    if (temps.hasLent(memory))
      return temps.giveBack(memory, stream);
    return check(callIfFound(api.releaseAsync, memory, stream), "freeing temps");
  }

  Status fillInStream(void *memory, uint8_t byte, size_t bytes, HkcStream stream) override {
    if (api.fillAsync)
      return check(api.fillAsync(memory, byte, bytes, stream), "filling memory");
    HKC_TRY(synchronize(stream));
    return check(api.fill(memory, byte, bytes), "filling memory");
  }

  /// A copy from pageable memory would first wait until the stream is empty.
  Status copyInStream(void *to, const void *from, size_t bytes, HkcStream stream) override {
    auto copy = [&](const void *source) {
      return check(callIfFound(api.copyAsync, to, source, bytes, stream), "copying to the device");
    };
    if (isCapturing(stream))
      return copy(from);
    void *pinned = nullptr;
    HKC_TRY(outsideCapture([&] { return staging.borrow(bytes, stream, pinned); }));
    Status copied = copy(std::memcpy(pinned, from, bytes));
    Status returned = staging.giveBack(pinned, stream);
    return copied.failed() ? copied : returned;
  }

  Status readInStream(void *to, const void *from, size_t bytes, HkcStream stream) override {
    return check(callIfFound(api.readAsync, to, const_cast<void *>(from), bytes, stream),
                 "copying from the device");
  }

  Status callInStream(void (*function)(void *), void *data, HkcStream stream) override {
    return check(callIfFound(api.callHost, stream, function, data), "queueing a call of the host");
  }

  bool isCapturing(HkcStream stream) override {
    int state = 0;
    return api.isCapturing && !check(api.isCapturing(stream, &state)).failed() && state != 0;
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
                HkcStream stream, bool) override {
    return check(api.launch(function.handle, workgroups, 1, 1, variant.threads, 1, 1,
                            variant.dynamicSharedBytes, stream, arguments, nullptr),
                 "launching '", variant.symbol, "'");
  }

  Status countResident(Function function, const Variant &variant, int &perUnit) override {
    HKC_TRY(check(callIfFound(api.countResident, &perUnit, function.handle, variant.threads,
                              variant.dynamicSharedBytes),
                  "asking how many workgroups of '", variant.symbol, "' fit"));
    perUnit = std::min(perUnit, countByScalarsAndLds(variant, target).value_or(perUnit));
    return {};
  }

  Status createStream(HkcStream &stream) override {
    return check(callIfFound(api.createStream, &stream, hip::streamNonBlocking),
                 "creating a stream");
  }
  /// A stream with a CU mask has a queue of its own, even if the mask leaves nothing out.
  Status createUnsharedStream(HkcStream &stream) override {
    std::vector<unsigned> mask((computeUnits + 31) / 32);
    for (int unit = 0; unit < computeUnits; ++unit)
      mask[unit / 32] |= 1U << unit % 32;
    return check(callIfFound(api.createMaskedStream, &stream, mask.size(), mask.data()),
                 "creating a stream with a hardware queue of its own");
  }
  void destroyStream(HkcStream stream) override { callIfFound(api.destroyStream, stream); }
  Status markStream(HkcStream stream, void *&event) override {
    if (!event)
      HKC_TRY(check(api.createEvent(&event, hip::eventUntimed), "creating an event"));
    return check(api.recordEvent(event, stream), "recording an event");
  }
  Status awaitEvent(HkcStream stream, void *event) override {
    return check(callIfFound(api.waitForEvent, stream, event, 0), "waiting for an event");
  }
  bool hasReached(void *event) override {
    return !check(callIfFound(api.queryEvent, event)).failed();
  }

  Status allocateShared(size_t bytes, void *&memory) override {
    return check(callIfFound(api.allocateWithFlags, &memory, bytes, hip::fineGrained),
                 "allocating a heap of ", bytes, " bytes");
  }
  Status allocateHost(size_t bytes, void *&memory) override {
    return outsideCapture([&] {
      return check(callIfFound(api.allocateHost, &memory, bytes, 0), "allocating host memory");
    });
  }
  void releaseHost(void *memory) override { callIfFound(api.releaseHost, memory); }
  Status exportMemory(void *memory, MemoryHandle &handle) override {
    hip::IpcHandle own{};
    HKC_TRY(check(callIfFound(api.exportMemory, &own, memory), "sharing the heap"));
    handle.bytes = own.bytes;
    return {};
  }
  Status importMemory(const MemoryHandle &handle, void *&memory) override {
    return check(
        callIfFound(api.importMemory, &memory, hip::IpcHandle{handle.bytes}, hip::lazyPeerAccess),
        "opening another rank's heap");
  }
  void closeMemory(void *memory) override { callIfFound(api.closeMemory, memory); }
  Status reach(HkcDevice &peer) override {
    int result = callIfFound(api.enablePeer, peer.index, 0);
    Status status = check(result, "reaching ", peer.name, " from ", name);
    return result == hip::errorPeerEnabled ? Status{} : status;
  }
  std::string identify() override {
    std::array<char, 64> bus{};
    return callIfFound(api.getBusId, bus.data(), int(bus.size()) - 1, index) == 0
               ? bus.data()
               : concat(getpid(), name);
  }

protected:
  Status findFunctions(Library &library);
  Status queryModel();
  virtual std::string describeError(int result) const { return api.getErrorString(result); }

  template <typename... Parts>
  Status check(int result, const Parts &...doing) const {
    if (result == 0)
      return {};
    Status status = fail(HKC_ERROR_DEVICE, "HIP error ", result, " while ", doing..., ": ",
                         describeError(result));
    // HIP 7 keeps an error until it is read, and PyTorch would take this one for its own.
    if (api.getLastError)
      api.getLastError();
    return status;
  }

private:
  template <typename Work>
  Status outsideCapture(Work work) {
    return withCaptureMode(api.exchangeCaptureMode, hip::captureRelaxed, work);
  }

  hip::Api api;
  Blocks temps{*this, /*isOnHost=*/false}, staging{*this, /*isOnHost=*/true};
};

Status HipDevice::findFunctions(Library &library) {
  bool required = true;
#define HKC_FIND(name, symbol, ...) library.find(#symbol, api.name, required);
  HKC_HIP_REQUIRED_FUNCTIONS(HKC_FIND)
  library.find("hipGetErrorString", api.getErrorString, required);
  required = false;
  HKC_HIP_OPTIONAL_FUNCTIONS(HKC_FIND)
#undef HKC_FIND
  library.find("hipGetDevicePropertiesR0600", api.getProperties6, false);
  library.find("hipGetDeviceProperties", api.getProperties5, !isSimulated && !api.getProperties6);
  constexpr int perMajor = 10'000'000, perMinor = 100'000;
  int version = 0;
  callIfFound(api.getVersion, &version);
  driver =
      concat("HIP ", version / perMajor, ".", version % perMajor / perMinor, ", ", library.path);
  return library.checkComplete();
}

Status HipDevice::queryModel() {
  std::array<char, 256> text{};
  HKC_TRY(check(api.getDeviceName(text.data(), text.size() - 1, index), "querying the device"));
  model = text.data();
  HKC_TRY(
      check(api.getAttribute(&computeUnits, hip::attributeUnits, index), "querying the device"));
  const AmdUnit *unit = findUnit(target);
  computeUnits *= unit && unit->isRdna ? 2 : 1;
  chiplets = unit && unit->perChiplet ? std::max(computeUnits / unit->perChiplet, 1) : 1;
  return {};
}

Status HipDevice::openCard(int wanted, bool &isPlain) {
  Library library;
  Status opened = library.open("the HIP runtime", "HKC_HIP_LIBRARY", listHipLibraries());
  isPlain = !library.isInstalled;
  HKC_TRY(opened);
  HKC_TRY(findFunctions(library));
  int count = 0, result = api.getDeviceCount(&count);
  if (result != 0 && result != hip::errorNoDevice)
    return {HKC_ERROR_NO_DEVICE, check(result, "starting HIP").message};
  isPlain = result != 0 || count == 0 ? !library.isNamed : wanted >= count;
  if (result != 0 || count == 0)
    return fail(HKC_ERROR_NO_DEVICE, "HIP is installed, but finds no AMD card; check access to "
                                     "/dev/kfd, or use the device sim:gfx950 or sim:gfx942");
  if (wanted >= count)
    return fail(HKC_ERROR_NO_DEVICE, "there is no hip:", wanted, "; HIP finds ", count);
  index = wanted;

  alignas(8) std::array<char, hip::mostPropertyBytes> properties{};
  auto *getProperties = api.getProperties6 ? api.getProperties6 : api.getProperties5;
  HKC_TRY(check(getProperties(properties.data(), index), "querying the device"));
  // "gfx942:sramecc+:xnack-". Our code objects run with either setting of each feature.
  target = &properties[api.getProperties6 ? hip::archNameOffset6 : hip::archNameOffset5];
  target = target.substr(0, target.find(':'));
  return queryModel();
}

Status HipDevice::load(const Variant &variant, Function &function) {
  return outsideCapture([&] {
    HKC_TRY(check(api.loadModule(&function.module, variant.code.data()), "loading '",
                  variant.symbol, "'"));
    Status status =
        check(api.getFunction(&function.handle, function.module, variant.symbol.c_str()),
              "finding '", variant.symbol, "'");
    if (status.failed())
      unload(function);
    return status;
  });
}

/// The simulator is a HIP library on which each thread selects a chip.
class SimulatedDevice final : public HipDevice {
public:
  Status open(std::string_view architecture, int wanted) {
    index = wanted;
    target = architecture;
    isSimulated = true;
    Library library;
    HKC_TRY(library.open("the simulator", "HKC_SIM_LIBRARY", {besideRuntime("libhkc-sim.so")}));
    library.find("hkcSimSelectChip", selectChip, true);
    library.find("hkcSimRegisterHost", registerHost, true);
    library.find("hkcSimUnregisterHost", unregisterHost, true);
    library.find("hkcSimLastFault", lastFault, true);
    int (*provideDevices)(int) = nullptr;
    library.find("hkcSimProvideDevices", provideDevices, index > 0);
    HKC_TRY(findFunctions(library));
    if (index > 0 && provideDevices(index + (index < INT32_MAX)) != 0)
      return fail(HKC_ERROR_NO_DEVICE, "the simulator has no device ", index);
    return withDevice(*this, [&] { return queryModel(); });
  }

  Status enter(int &saved) override {
    HKC_TRY(check(selectChip(target.c_str()), "selecting the simulated chip"));
    return HipDevice::enter(saved);
  }

  Status registerHostMemory(void *memory, size_t bytes) override {
    return check(registerHost(memory, bytes), "sharing host memory with the simulator");
  }

  void unregisterHostMemory(void *memory) override { unregisterHost(memory); }

private:
  static std::string besideRuntime(std::string_view file) {
    Dl_info info{};
    std::string_view path =
        dladdr(reinterpret_cast<void *>(&listHipLibraries), &info) && info.dli_fname
            ? info.dli_fname
            : "";
    return concat(path.substr(0, path.rfind('/') + 1), file);
  }

  std::string describeError(int result) const override {
    // The simulator has written the whole report to standard error.
    std::string_view fault = lastFault();
    return fault.empty() ? HipDevice::describeError(result)
                         : concat(fault.substr(0, fault.find('\n')));
  }

  int (*selectChip)(const char *) = nullptr;
  int (*registerHost)(void *, size_t) = nullptr;
  int (*unregisterHost)(void *) = nullptr;
  const char *(*lastFault)() = nullptr;
};

} // namespace

Status openHipDevice(int index, std::unique_ptr<HkcDevice> &device, bool &isPlain) {
  auto opened = std::make_unique<HipDevice>();
  HKC_TRY(opened->openCard(index, isPlain));
  device = std::move(opened);
  return {};
}

Status openSimulatedDevice(std::string_view target, int index, std::unique_ptr<HkcDevice> &device) {
  auto opened = std::make_unique<SimulatedDevice>();
  HKC_TRY(opened->open(target, index));
  device = std::move(opened);
  return {};
}

} // namespace hkc::runtime
