// The limits on residency that HIP's occupancy query leaves out.

#ifndef HKC_RUNTIME_DRIVERS_OCCUPANCY_H
#define HKC_RUNTIME_DRIVERS_OCCUPANCY_H

#include "hkc/Bundle/Manifest.h"

namespace hkc::runtime {

/// What HIP does not say of a target's compute units.
struct AmdUnit {
  std::string_view target;
  int64_t ldsBytes, ldsBlock;
  int perChiplet = 0; ///< 0 where the chip is one.
  /// HIP counts such units in pairs, and they have SGPRs for every wave.
  bool isRdna = false;
};

/// Null for a target that hkc lacks.
const AmdUnit *findUnit(std::string_view target);

/// How many of the variant's workgroups the SGPRs and the LDS of a compute unit hold. Nothing if
/// its code object has no descriptor for it.
std::optional<int> countByScalarsAndLds(const bundle::Variant &variant, std::string_view target);

} // namespace hkc::runtime

#endif
