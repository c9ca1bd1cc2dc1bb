// What the runtime needs of a GPU, whichever library drives it.

#ifndef HKC_RUNTIME_DRIVERS_DEVICE_H
#define HKC_RUNTIME_DRIVERS_DEVICE_H

#include "Drivers/Waits.h"
#include "hkc/Bundle/Binding.h"

#include <array>
#include <memory>

namespace hkc::runtime {

using bundle::Status;

/// How much memory a device keeps for later temps.
constexpr uint64_t keptTempBytes = uint64_t(1) << 30;

struct Function {
  void *module = nullptr, *handle = nullptr;
};

/// What lets another process map an allocation.
struct MemoryHandle {
  std::array<char, 64> bytes;
};

struct alignas(64) TensorMap {
  std::array<uint64_t, 16> words;
};

} // namespace hkc::runtime

/// Every operation needs the device to be current: see `withDevice`.
struct HkcDevice {
  using Status = hkc::bundle::Status;
  using Function = hkc::runtime::Function;

  std::string name, target, model, driver;
  /// Beside `target`, those whose code it also runs, the best first.
  std::vector<std::string> otherTargets;
  int computeUnits = 0;
  /// Workgroups go to these in turn, whether or not they have room.
  int chiplets = 1;
  bool isSimulated = false;
  /// Its number among its driver's devices.
  int index = 0;
  /// Its streams share a few hardware queues, where a kernel may be held behind another stream's.
  bool sharesQueues = false;
  /// It can start all the workgroups of a launch at once, or none.
  bool launchesWhole = false;
  hkc::runtime::Waits waits{*this};

  virtual ~HkcDevice() = default;

  /// Makes this the calling thread's device. `saved` tells `leave` how to restore the previous one.
  virtual Status enter(int &saved) = 0;
  virtual void leave(int saved) = 0;

  virtual Status allocate(size_t bytes, void *&memory) = 0;
  virtual Status release(void *memory) = 0;
  virtual Status copyToDevice(void *to, const void *from, size_t bytes) = 0;
  virtual Status copyToHost(void *to, const void *from, size_t bytes) = 0;
  virtual Status synchronize(HkcStream stream) = 0;
  virtual Status synchronizeAll() = 0;

  /// These are ordered in the stream, and can be captured.
  virtual Status allocateInStream(size_t bytes, HkcStream stream, void *&memory) = 0;
  virtual Status releaseInStream(void *memory, HkcStream stream) = 0;
  virtual Status fillInStream(void *memory, uint8_t byte, size_t bytes, HkcStream stream) = 0;
  /// `from` is the host's. It is free on return, unless the stream is being captured.
  virtual Status copyInStream(void *to, const void *from, size_t bytes, HkcStream stream) = 0;
  /// The same for a stream that is being captured, where `from` must last as long as the graph.
  /// If `kept` is null, this may set it to a copy on the device, which `release` frees.
  virtual Status copyInGraph(void *to, const void *from, size_t bytes, HkcStream stream,
                             void *& /*kept*/) {
    return copyInStream(to, from, bytes, stream);
  }
  virtual Status readInStream(void *to, const void *from, size_t bytes, HkcStream stream) = 0;
  /// The driver's own thread makes the call, and `function` may not call the driver.
  virtual Status callInStream(void (*function)(void *), void *data, HkcStream stream) = 0;
  virtual bool isCapturing(HkcStream stream) = 0;

  /// Creates an event and records it in the default stream.
  virtual Status recordEvent(void *&event) = 0;
  virtual Status measureEvents(void *start, void *end, float &milliseconds) = 0;
  virtual void destroyEvent(void *event) = 0;

  virtual Status load(const hkc::bundle::Variant &variant, Function &function) = 0;
  virtual void unload(Function function) = 0;
  /// `asWhole` means nothing unless the device `launchesWhole`.
  virtual Status launch(Function function, const hkc::bundle::Variant &variant, uint32_t workgroups,
                        void **arguments, HkcStream stream, bool asWhole) = 0;

  virtual Status encodeTensorMap(const HkcTensor &, const hkc::bundle::LaunchArgument &,
                                 hkc::runtime::TensorMap &) {
    return hkc::bundle::fail(HKC_ERROR_BUNDLE, "the bundle asks for a tensor map on ", target);
  }

  /// How many of the variant's workgroups fit a compute unit at once.
  virtual Status countResident(Function function, const hkc::bundle::Variant &variant,
                               int &perUnit) = 0;

  /// A stream that does not wait for the default one.
  virtual Status createStream(HkcStream &stream) = 0;
  /// A stream whose kernels no other's hold up. If the device `sharesQueues`, it and the default
  /// stream wait for each other.
  virtual Status createUnsharedStream(HkcStream &stream) { return createStream(stream); }
  virtual void destroyStream(HkcStream stream) = 0;
  /// Records `event` in the stream, after creating it if it is null.
  virtual Status markStream(HkcStream stream, void *&event) = 0;
  virtual Status awaitEvent(HkcStream stream, void *event) = 0;
  virtual bool hasReached(void *) { return false; }
  /// Makes `stream` wait for what `leader` holds now.
  Status follow(HkcStream stream, HkcStream leader, void *&event) {
    HKC_TRY(markStream(leader, event));
    return awaitEvent(stream, event);
  }

  /// Memory that other GPUs may use while kernels run. `release` frees it.
  virtual Status allocateShared(size_t bytes, void *&memory) = 0;
  /// Host memory that kernels reach by the same address. A capture may be under way.
  virtual Status allocateHost(size_t bytes, void *&memory) = 0;
  virtual void releaseHost(void *memory) = 0;
  virtual Status exportMemory(void *memory, hkc::runtime::MemoryHandle &handle) = 0;
  virtual Status importMemory(const hkc::runtime::MemoryHandle &handle, void *&memory) = 0;
  virtual void closeMemory(void *memory) = 0;
  /// Lets this device's kernels use the memory of another of its kind in this process.
  virtual Status reach(HkcDevice &peer) = 0;
  /// The same in every process of this host that uses this card.
  virtual std::string identify() = 0;

  /// Only for a simulated device, which can work on the host's memory.
  virtual Status registerHostMemory(void *, size_t) { return {}; }
  virtual void unregisterHostMemory(void *) {}
};

namespace hkc::runtime {

/// Runs `work` with the device current. Calls do not nest.
template <typename Work>
Status withDevice(HkcDevice &device, Work work) {
  int saved = 0;
  HKC_TRY(device.enter(saved));
  Status status = work();
  device.leave(saved);
  return status;
}

/// By a name that `hkcDeviceGet` takes.
Status getDevice(std::string_view name, HkcDevice *&device);

/// `getDevice` calls these, one at a time. A failure `isPlain` if all that it means is that the
/// driver is not installed, or works and has no such card.
Status openCudaDevice(int index, std::unique_ptr<HkcDevice> &device, bool &isPlain);
Status openHipDevice(int index, std::unique_ptr<HkcDevice> &device, bool &isPlain);
Status openSimulatedDevice(std::string_view target, int index, std::unique_ptr<HkcDevice> &device);

/// Gives the code that both drivers have for "not supported", if the library lacks the function.
template <typename Function, typename... Arguments>
int callIfFound(Function *function, Arguments... arguments) {
  constexpr int notSupported = 801;
  return function ? function(arguments...) : notSupported;
}

/// Set-up happens on first use, which may be during a capture. In the relaxed mode, `work` does not
/// invalidate that.
template <typename Work>
auto withCaptureMode(int (*exchangeMode)(int *), int mode, Work work) {
  bool exchanged = callIfFound(exchangeMode, &mode) == 0;
  auto result = work();
  if (exchanged)
    exchangeMode(&mode);
  return result;
}

/// A shared library, which stays loaded: GPU libraries do not survive being closed.
class Library {
public:
  /// Opens the file that the environment variable names, or else the first candidate that loads.
  Status open(std::string_view what, const char *variable, std::vector<std::string> candidates);

  template <typename Pointer>
  void find(const char *symbol, Pointer &pointer, bool required) {
    pointer = reinterpret_cast<Pointer>(findAddress(symbol));
    if (!pointer && required && missing.empty())
      missing = symbol;
  }

  /// Fails if a required symbol was not found.
  Status checkComplete() const;

  /// Whether a candidate exists, even if it did not load; and whether the user named it.
  bool isInstalled = false, isNamed = false;
  std::string path;

private:
  void *findAddress(const char *symbol) const;

  void *handle = nullptr;
  std::string missing;
};

} // namespace hkc::runtime

#endif
