// A launch that skips its arithmetic writes no results, and yet they may decide the addresses and
// the trip counts of a later launch, as sorted tokens do for the experts' GEMM. Such a launch is a
// feeder. It is found from the launches' footprints, and runs in full when they are repeated.

#ifndef HKC_SIMULATOR_PROFILE_FEEDERS_H
#define HKC_SIMULATOR_PROFILE_FEEDERS_H

#include "Profile/Profiler.h"

#include <set>

namespace hkc::sim {

/// The launches that left out results which `reader`, one of `profiles`, depends on.
std::vector<const Profile *> findFeeders(std::span<const Profile> profiles, const Profile &reader);

class Feeders {
public:
  /// Takes on the feeders of these launches, as far as it can afford to. False if there is none.
  bool extend(std::span<const Profile> profiles, bool amongRanks);
  bool contains(const Profile &profile) const { return numbers.contains(profile.number); }
  /// Whether any of them read this memory.
  bool read(Range range) const { return overlap({&range, 1}, inputs); }

private:
  std::set<size_t> numbers;
  std::vector<Range> inputs;
  double effort = 0;
};

} // namespace hkc::sim

#endif
