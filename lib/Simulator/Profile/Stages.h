// The timing of a kernel that marks its stages. Each is taken to start when the one before has
// ended.

#ifndef HKC_SIMULATOR_PROFILE_STAGES_H
#define HKC_SIMULATOR_PROFILE_STAGES_H

#include "Profile/Profiler.h"

namespace hkc::sim {

/// At a given clock, and without the launch's overhead.
Estimate modelStages(const Profile &profile, const Recording &recording,
                     std::span<const Counts> means, double hertz);

} // namespace hkc::sim

#endif
