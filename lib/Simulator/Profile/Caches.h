// The memory model: each compute unit's L1, each chiplet's L2, the last-level cache and HBM.

#ifndef HKC_SIMULATOR_PROFILE_CACHES_H
#define HKC_SIMULATOR_PROFILE_CACHES_H

#include "Profile/Tracer.h"

namespace hkc::sim {

/// The share of an instruction's lines that go on to each level.
struct Reach {
  double l2 = 1, llc = 1, hbm = 1;
  /// The same, with the hits on lines that another wave has only just asked for from that level.
  double awaitsLlc = 1, awaitsHbm = 1;
  /// Of an atomic's turns, those at the chip's busiest channel.
  double busiestChannel = 0;
};

/// Sets `l2`, from workgroups whose every line was recorded.
void modelL1(const Recording &recording, std::vector<Reach> &reach);

/// Sets the rest. Plays the `count` consecutive workgroups from `first` on the whole chip,
/// and counts from `firstCounted` on.
void modelSharedCaches(const Recording &recording, uint64_t first, uint64_t count,
                       uint64_t firstCounted, std::vector<Reach> &reach);

} // namespace hkc::sim

#endif
