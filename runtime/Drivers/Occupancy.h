// The limits on residency that HIP's occupancy query leaves out.

#ifndef HKC_RUNTIME_DRIVERS_OCCUPANCY_H
#define HKC_RUNTIME_DRIVERS_OCCUPANCY_H

#include "hkc/Bundle/Manifest.h"

namespace hkc::runtime {

/// How many of the variant's workgroups the SGPRs and the LDS of a compute unit hold. Nothing if
/// its code object has no descriptor for it.
std::optional<int> countByScalarsAndLds(const bundle::Variant &variant, std::string_view target);

} // namespace hkc::runtime

#endif
