// Profiles a launch: traces its workgroups, and feeds the traces to the memory and timing models.

#ifndef HKC_SIMULATOR_PROFILE_PROFILER_H
#define HKC_SIMULATOR_PROFILE_PROFILER_H

#include "Profile/UnitModel.h"

namespace hkc::sim {

/// Bytes read from and written to each level.
struct Traffic {
  double used = 0;
  double read[4] = {}, written[4] = {};
  enum Level : uint8_t { L1, L2, Llc, Hbm };

  void add(const Traffic &other);
  double getBytes(Level level) const { return read[level] + written[level]; }
  /// Of reads.
  double getHitRate(Level level) const {
    return read[level] > 0 ? 1 - read[level + 1] / read[level] : 0;
  }
};

struct Estimate {
  double seconds = 0, hertz = 0;
  double rooflineSeconds = 0;
  std::string limit;
  /// Of the full rounds of workgroups, or of the only round.
  UnitTiming timing;
};

struct Profile {
  std::shared_ptr<const CodeObject> code;
  const Kernel *kernel = nullptr;
  uint64_t workgroups = 0, tracedWorkgroups = 0;
  unsigned waves = 0, workgroupsPerUnit = 0, ldsBytes = 0;
  unsigned lineSampling = 1;
  bool skipsArithmetic = false, missesOwnWrites = false;

  /// For each instruction of the code object, over the whole launch.
  std::vector<Counts> counts;
  std::vector<Reach> reach;
  Traffic traffic;
  double flops = 0;
  /// Where it ran, and when it was queued.
  unsigned device = 0;
  uint32_t stream = 0;
  uint64_t queuedAt = 0;
  size_t number = 0; ///< Among the launches of its profile, in the order of queueing.
  Footprints footprints;
  /// In a rehearsal, each workgroup's work and its contacts.
  std::vector<std::pair<double, std::vector<Contact>>> contacts;
  Estimate estimate;

  Traffic getTraffic(const Instruction &in) const;
};

/// Returns the description of a fault, or nothing. Unless it skims, the launch has its usual
/// effects and checks.
std::string profileLaunch(const Launch &launch, bool skims, Profile &profile, Rehearsal *rehearsal);

/// `typical` was traced in detail. `work` has an entry for each workgroup, or for evenly spread
/// samples of them.
Estimate estimateTime(const Launch &launch, const Profile &profile, const WorkgroupTrace &typical,
                      std::span<const double> work);

/// For a kernel that marks its stages.
Estimate estimateStages(const Profile &profile, const Recording &recording);

} // namespace hkc::sim

#endif
