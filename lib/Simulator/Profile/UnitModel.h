// The timing model of one compute unit. It issues the recorded instructions of its resident waves
// on four SIMDs, and gives the unit its share of the chip's memory system.

#ifndef HKC_SIMULATOR_PROFILE_UNITMODEL_H
#define HKC_SIMULATOR_PROFILE_UNITMODEL_H

#include "Profile/Caches.h"

namespace hkc::sim {

enum Resource : uint8_t {
  MatrixUnits,
  VectorUnits,
  LdsBanks,
  L1Bandwidth,
  L2Bandwidth,
  LlcBandwidth,
  HbmBandwidth,
  Atomics,
  ResourceCount
};

/// What a wave spends its time on.
enum Activity : uint8_t {
  InMatrix,
  InVector,
  InScalar,
  InLds,
  InMemory,
  AwaitingMemory,
  AwaitingLds,
  AtBarrier,
  ActivityCount
};

const char *getName(Resource resource, const Chip &chip);
const char *getName(Activity activity);

/// The bytes that workgroups of another kind move each second.
struct Background {
  double llc = 0, hbm = 0;
};

struct UnitLoad {
  const Launch &launch;
  std::span<const Path> paths;   ///< Of the workgroup that stands for all.
  std::span<const Counts> means; ///< For one execution of each instruction.
  std::span<const Reach> reach;
  unsigned concurrent;  ///< Workgroups on the unit at once.
  uint64_t workgroups;  ///< That it runs in all.
  unsigned activeUnits; ///< On the whole chip.
  double hertz;
  /// No poll can succeed before this.
  double eventCycles = 0;
  Background background = {};
};

struct Interval {
  float begin, end;
  uint32_t instruction; ///< The first in it.
  uint16_t wave;
  Activity activity;
};

struct UnitTiming {
  double cycles = 0;
  std::array<double, ResourceCount> busy = {};  ///< Shares of the time.
  std::array<double, ActivityCount> spent = {}; ///< Shares of the waves' time.
  std::vector<double> shares;                   ///< The same, by instruction.
  std::vector<Interval> intervals;              ///< The start of the run, in cycles.
  bool isExtrapolated = false;
};

UnitTiming modelUnit(const UnitLoad &load);

} // namespace hkc::sim

#endif
