// How the profiler watches execution.

#ifndef HKC_SIMULATOR_DEVICE_OBSERVER_H
#define HKC_SIMULATOR_DEVICE_OBSERVER_H

#include "Device/Wave.h"

namespace hkc::sim {

struct LdsAccess {
  enum Kind : uint8_t { Read, Write, Update };
  Row addresses;
  uint64_t lanes;
  unsigned bytes; ///< For each lane.
  Kind kind;
};

/// The lanes of a vector memory instruction that reach global memory.
struct MemoryAccess {
  uint64_t addresses[waveSize];
  uint64_t lanes;
  unsigned bytes;
};

/// Watches one workgroup at a time, from one thread.
class Observer {
public:
  virtual ~Observer() = default;
  virtual void begin(const Workgroup &group) = 0;
  virtual void end(const Workgroup &group) = 0;
  /// Takes a wave's turn, in a launch that skims.
  virtual void skim(Wave &) {}
  /// The wave is about to execute an instruction.
  virtual void execute(const Wave &wave, const Instruction &in) = 0;
  virtual void accessLds(const Wave &wave, const Instruction &in, const LdsAccess &access) = 0;
  virtual void accessMemory(const Wave &wave, const Instruction &in,
                            const MemoryAccess &access) = 0;
  virtual void accessScalars(const Wave &wave, const Instruction &in, uint64_t address,
                             unsigned bytes) = 0;
};

} // namespace hkc::sim

#endif
