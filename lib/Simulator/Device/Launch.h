// One launch of a kernel, and the dispatcher that runs its workgroups on the host's cores.

#ifndef HKC_SIMULATOR_DEVICE_LAUNCH_H
#define HKC_SIMULATOR_DEVICE_LAUNCH_H

#include "Device/CodeObject.h"

#include <array>
#include <atomic>
#include <functional>

namespace hkc::sim {

class Observer;
class Watch;

using Extent = std::array<unsigned, 3>;

struct Launch {
  const Chip *chip = nullptr;
  const CodeObject *code = nullptr;
  const Kernel *kernel = nullptr;
  Extent grid = {1, 1, 1}, block = {1, 1, 1};
  unsigned ldsBytes = 0; ///< Static and dynamic.
  std::vector<uint32_t> userScalars;
  std::span<const uint8_t> arguments;
  const AddressMap *memory = nullptr;

  unsigned device = 0;
  unsigned allowedUnits = ~0u; ///< By its stream's CU mask.
  /// Null if no access is checked for visibility.
  Watch *watch = nullptr;
  /// How long the launch has waited with nothing running anywhere. It is the steady clock's time.
  std::shared_ptr<std::atomic<uint64_t>> stalledNanoseconds =
      std::make_shared<std::atomic<uint64_t>>();
  /// The seed deals workgroups to chiplets unevenly, and not in rotation.
  bool placesRandomly = false;

  uint64_t seed = 0;
  uint64_t stepLimit = 0; ///< For each wave.
  /// How long all resident workgroups may wait for a write from outside the launch.
  double patienceSeconds = 0;
  unsigned hostThreads = 1;

  /// Races, missing waits and hazards are faults. Otherwise the code runs on, as on the chip.
  bool isStrict = true;
  /// The observer runs the waves, doing only part of their work. The checks are then off.
  bool skims = false;
  std::function<std::unique_ptr<Observer>()> createObserver;

  unsigned getThreads() const { return block[0] * block[1] * block[2]; }
  unsigned getWaves() const { return divideUp(getThreads(), chip->lanes()); }
  uint64_t getWorkgroups() const { return uint64_t(grid[0]) * grid[1] * grid[2]; }
  unsigned getWorkgroupsPerUnit() const {
    return chip->workgroupsPerUnit(getWaves(), kernel->registers, kernel->scalars, ldsBytes);
  }
  unsigned getResidentLimit() const {
    return getWorkgroupsPerUnit() * std::min(allowedUnits, chip->computeUnits());
  }
};

/// The memory in which a kernel finds its arguments and the size of its grid.
class ArgumentBlock {
public:
  /// `arguments` holds the kernel's own, at their offsets. Sets the launch's user scalars.
  ArgumentBlock(Launch &launch, std::span<const uint8_t> arguments);
  ArgumentBlock(const ArgumentBlock &) = delete;
  Range getRange() const;

private:
  std::vector<uint8_t> bytes;
};

/// Runs every workgroup, or only those listed. Returns the description of a fault, or nothing.
std::string runLaunch(const Launch &launch, std::span<const uint64_t> only = {});

} // namespace hkc::sim

#endif
