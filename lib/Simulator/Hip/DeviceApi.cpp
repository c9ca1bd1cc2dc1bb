// HIP's calls about devices and errors.

#include "Hip/Runtime.h"

#include <algorithm>
#include <climits>
#include <cstdlib>

namespace hkc::sim {

static const char *getDefaultChipName() {
  const char *name = std::getenv("HKC_SIM_CHIP");
  return name && *name ? name : "mi355x";
}

const Chip *getCurrentChip() {
  const Chip *chip = getThreadState().chip ? getThreadState().chip : findChip(getDefaultChipName());
  if (!chip)
    fail(Status::NoDevice,
         formatText("HKC_SIM_CHIP is '%s', and must be %s", getDefaultChipName(), chipNames));
  return chip;
}

constexpr int mostDevices = 64;
static std::atomic<int> devicesAskedFor = 1;

static int countDevices() {
  const char *text = std::getenv("HKC_SIM_DEVICES");
  return int(
      std::clamp<long>(text ? std::strtol(text, nullptr, 10) : 0, devicesAskedFor, mostDevices));
}

/// Calls `use` with the chip of a device.
template <typename Function>
static Status withChip(int device, const void *result, Function use) {
  if (!result)
    return fail(Status::InvalidValue);
  const Chip *chip = getCurrentChip();
  if (!chip)
    return Status::NoDevice;
  if (device < 0 || (device > 0 && device >= countDevices()))
    return fail(Status::InvalidDevice);
  use(*chip);
  return Status::Success;
}

static std::string getDeviceName(const Chip &chip) {
  return formatText("AMD %s %s (simulated %s)", isRdna(chip.architecture) ? "Radeon" : "Instinct",
                    chip.productName, getName(chip.architecture));
}

static uint64_t getMemoryBytes(const Chip &chip) { return uint64_t(chip.memoryGibibytes) << 30; }

namespace {

/// The values of hipDeviceAttribute_t, which HIP 5, 6 and 7 share.
enum Attribute : uint16_t {
  CanMapHostMemory = 3,
  ClockRate = 5,
  ComputeMode = 6,
  ConcurrentKernels = 8,
  CooperativeLaunch = 10,
  Integrated = 16,
  L2CacheSize = 19,
  Major = 23,
  MaxBlockDimX = 26,
  MaxBlockDimY = 27,
  MaxBlockDimZ = 28,
  MaxGridDimX = 29,
  MaxGridDimY = 30,
  MaxGridDimZ = 31,
  MaxThreadsPerBlock = 56,
  MaxThreadsPerUnit = 57,
  MemoryBusWidth = 59,
  MemoryClockRate = 60,
  Minor = 61,
  UnitCount = 63,
  PciBus = 67,
  PciDevice = 68,
  PciDomain = 69,
  RegistersPerBlock = 71,
  RegistersPerUnit = 72,
  SharedPerBlock = 74,
  SharedPerBlockOptIn = 75,
  SharedPerUnit = 76,
  UnifiedAddressing = 85,
  WarpSize = 87,
  MaxSharedPerUnit = 10002,
  ChipletCount = 10018,
};

/// -1 for an attribute that the simulator lacks.
int getAttribute(const Chip &chip, int attribute) {
  constexpr int busBits = 8192, transfersPerClock = 4;
  switch (attribute) {
  case CanMapHostMemory:
  case ConcurrentKernels:
  case CooperativeLaunch:
  case UnifiedAddressing:
    return 1;
  case ComputeMode:
  case Integrated:
  case PciBus:
  case PciDevice:
  case PciDomain:
    return 0;
  case ClockRate:
    return int(chip.peakMegahertz) * 1000;
  case L2CacheSize:
    return int(chip.l2Bytes);
  case Major:
    return isRdna4(chip.architecture) ? 12 : isRdna(chip.architecture) ? 11 : 9;
  case Minor:
    return getName(chip.architecture)[4 + isRdna(chip.architecture)] - '0';
  case MaxBlockDimX:
  case MaxBlockDimY:
  case MaxBlockDimZ:
  case MaxThreadsPerBlock:
    return Chip::maxWorkgroupSize;
  case MaxGridDimX:
    return INT_MAX;
  case MaxGridDimY:
  case MaxGridDimZ:
    return 1 << 16;
  case MaxThreadsPerUnit:
    return int(chip.simdsPerUnit() * chip.wavesPerSimd() * chip.lanes());
  case MemoryBusWidth:
    return busBits;
  case MemoryClockRate:
    return int(chip.memoryBytesPerSecond * 8 / busBits / transfersPerClock / 1000);
  case UnitCount:
    // HIP counts RDNA's in pairs.
    return int(chip.computeUnits() / (isRdna(chip.architecture) ? 2 : 1));
  case RegistersPerBlock:
  case RegistersPerUnit:
    return int(chip.simdsPerUnit() * chip.registersPerLane() * chip.lanes());
  case SharedPerBlock:
  case SharedPerBlockOptIn:
  case SharedPerUnit:
  case MaxSharedPerUnit:
    return int(chip.ldsBytes);
  case WarpSize:
    return int(chip.lanes());
  case ChipletCount:
    return int(chip.chiplets);
  default:
    return -1;
  }
}

/// Where the fields that the simulator fills lie in hipDeviceProp_t, which HIP 6 changed.
struct PropertyLayout {
  unsigned size, totalMemory, sharedPerBlock, registers, warpSize, maxThreads, clockRate, major,
      units, l2Bytes, threadsPerUnit, architectureName, sharedPerUnit;
};

constexpr PropertyLayout hip5{792, 256, 264, 272, 276, 280, 308, 328, 336, 340, 344, 396, 376};
constexpr PropertyLayout hip6{1472, 288, 296, 304, 308, 320, 348, 360, 388, 616, 624, 1160, 1416};

Status getProperties(char *out, int device, const PropertyLayout &layout) {
  return withChip(device, out, [&](const Chip &chip) {
    constexpr size_t nameBytes = 256;
    std::memset(out, 0, layout.size);
    std::snprintf(out, nameBytes, "%s", getDeviceName(chip).c_str());
    std::snprintf(out + layout.architectureName, nameBytes, "%s%s", getName(chip.architecture),
                  isRdna(chip.architecture) ? "" : ":sramecc+:xnack-");
    storeBytes<size_t>(out + layout.totalMemory, getMemoryBytes(chip));
    storeBytes<size_t>(out + layout.sharedPerBlock, chip.ldsBytes);
    storeBytes<size_t>(out + layout.sharedPerUnit, chip.ldsBytes);
    auto put = [&](unsigned offset, std::initializer_list<Attribute> attributes) {
      for (Attribute attribute : attributes) {
        storeBytes(out + offset, getAttribute(chip, attribute));
        offset += sizeof(int);
      }
    };
    put(layout.registers, {RegistersPerBlock});
    put(layout.warpSize, {WarpSize});
    put(layout.maxThreads, {MaxThreadsPerBlock, MaxBlockDimX, MaxBlockDimY, MaxBlockDimZ,
                            MaxGridDimX, MaxGridDimY, MaxGridDimZ});
    put(layout.clockRate, {ClockRate});
    put(layout.major, {Major, Minor});
    put(layout.units, {UnitCount});
    put(layout.l2Bytes, {L2CacheSize});
    put(layout.threadsPerUnit, {MaxThreadsPerUnit});
  });
}

struct ErrorText {
  Status status;
  const char *name, *description;
};

const ErrorText &describe(Status status) {
  static constexpr ErrorText texts[] = {
      {Status::Success, "hipSuccess", "no error"},
      {Status::InvalidValue, "hipErrorInvalidValue", "invalid argument"},
      {Status::OutOfMemory, "hipErrorOutOfMemory", "out of memory"},
      {Status::InvalidConfiguration, "hipErrorInvalidConfiguration",
       "invalid configuration argument"},
      {Status::InvalidMemcpyDirection, "hipErrorInvalidMemcpyDirection", "invalid copy direction"},
      {Status::NoDevice, "hipErrorNoDevice", "no device is available"},
      {Status::InvalidDevice, "hipErrorInvalidDevice", "invalid device ordinal"},
      {Status::InvalidImage, "hipErrorInvalidImage", "device kernel image is invalid"},
      {Status::NoBinaryForGpu, "hipErrorNoBinaryForGpu", "no kernel image is for this device"},
      {Status::FileNotFound, "hipErrorFileNotFound", "file not found"},
      {Status::InvalidHandle, "hipErrorInvalidHandle", "invalid resource handle"},
      {Status::NotFound, "hipErrorNotFound", "named symbol not found"},
      {Status::NotReady, "hipErrorNotReady", "device not ready"},
      {Status::LaunchOutOfResources, "hipErrorLaunchOutOfResources",
       "too many resources requested for launch"},
      {Status::HostMemoryNotRegistered, "hipErrorHostMemoryNotRegistered",
       "the memory is not registered"},
      {Status::LaunchFailure, "hipErrorLaunchFailure", "the simulator found a fault in the kernel"},
      {Status::CooperativeLaunchTooLarge, "hipErrorCooperativeLaunchTooLarge",
       "too many workgroups in a cooperative launch"},
  };
  static constexpr ErrorText unknown = {Status::Success, "hipErrorUnknown", "unknown error"};
  const ErrorText *found = std::ranges::find(texts, status, &ErrorText::status);
  return found == std::end(texts) ? unknown : *found;
}

} // namespace

HKC_SIM_EXPORT int hkcSimSelectChip(const char *name) {
  const Chip *chip = name ? findChip(name) : nullptr, *usual = findChip(getDefaultChipName());
  if (!chip)
    return int(fail(Status::InvalidValue));
  for (const Chip *kept : {usual, getThreadState().chip})
    if (kept && std::string_view(name) == getName(kept->architecture))
      chip = kept;
  getThreadState().chip = chip;
  return 0;
}

HKC_SIM_EXPORT const char *hkcSimLastFault() { return getThreadState().lastFault.c_str(); }

HKC_SIM_EXPORT Status hipInit(unsigned) {
  return getCurrentChip() ? Status::Success : Status::NoDevice;
}

/// The simulator follows HIP 6.0.
HKC_SIM_EXPORT Status hipRuntimeGetVersion(int *version) {
  return withChip(0, version, [&](const Chip &) { *version = 60000000; });
}

HKC_SIM_EXPORT Status hipDriverGetVersion(int *version) { return hipRuntimeGetVersion(version); }

HKC_SIM_EXPORT Status hipGetDeviceCount(int *count) {
  if (count)
    *count = 0;
  return withChip(0, count, [&](const Chip &) { *count = countDevices(); });
}

HKC_SIM_EXPORT Status hipGetDevice(int *device) {
  return withChip(0, device, [&](const Chip &) { *device = getThreadState().device; });
}

HKC_SIM_EXPORT Status hipSetDevice(int device) {
  return withChip(device, &device, [&](const Chip &) { getThreadState().device = device; });
}

HKC_SIM_EXPORT int hkcSimProvideDevices(int count) {
  if (count > mostDevices)
    return int(fail(Status::InvalidDevice));
  for (int known = devicesAskedFor; known < count;)
    devicesAskedFor.compare_exchange_weak(known, count);
  return 0;
}

/// Every device reaches every other's memory.
HKC_SIM_EXPORT Status hipDeviceCanAccessPeer(int *can, int device, int peer) {
  Status status = withChip(device, can, [](const Chip &) {});
  return status != Status::Success
             ? status
             : withChip(peer, can, [&](const Chip &) { *can = device != peer; });
}

HKC_SIM_EXPORT Status hipDeviceEnablePeerAccess(int peer, unsigned) {
  return withChip(peer, &peer, [](const Chip &) {});
}

HKC_SIM_EXPORT Status hipDeviceGet(int *device, int ordinal) {
  return withChip(ordinal, device, [&](const Chip &) { *device = ordinal; });
}

HKC_SIM_EXPORT Status hipDeviceGetName(char *name, int length, int device) {
  return withChip(device, length > 0 ? name : nullptr, [&](const Chip &chip) {
    std::snprintf(name, length, "%s", getDeviceName(chip).c_str());
  });
}

HKC_SIM_EXPORT Status hipDeviceTotalMem(size_t *bytes, int device) {
  return withChip(device, bytes, [&](const Chip &chip) { *bytes = getMemoryBytes(chip); });
}

HKC_SIM_EXPORT Status hipMemGetInfo(size_t *available, size_t *total) {
  return withChip(0, available ? total : nullptr, [&](const Chip &chip) {
    *available = *total = getMemoryBytes(chip);
    for (auto &mapping : Runtime::get().allocations.getAll())
      *available -= std::min(*available, mapping->getRange().size());
  });
}

HKC_SIM_EXPORT Status hipDeviceGetAttribute(int *value, int attribute, int device) {
  Status status =
      withChip(device, value, [&](const Chip &chip) { *value = getAttribute(chip, attribute); });
  return status == Status::Success && *value < 0 ? fail(Status::InvalidValue) : status;
}

HKC_SIM_EXPORT Status hipGetDeviceProperties(char *properties, int device) {
  return getProperties(properties, device, hip5);
}

HKC_SIM_EXPORT Status hipGetDevicePropertiesR0000(char *properties, int device) {
  return getProperties(properties, device, hip5);
}

HKC_SIM_EXPORT Status hipGetDevicePropertiesR0600(char *properties, int device) {
  return getProperties(properties, device, hip6);
}

HKC_SIM_EXPORT const char *hipGetErrorName(Status status) { return describe(status).name; }
HKC_SIM_EXPORT const char *hipGetErrorString(Status status) { return describe(status).description; }
HKC_SIM_EXPORT Status hipPeekAtLastError() { return getThreadState().lastError; }

HKC_SIM_EXPORT Status hipGetLastError() {
  return std::exchange(getThreadState().lastError, Status::Success);
}

} // namespace hkc::sim
