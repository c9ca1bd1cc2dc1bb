// The page's roofline.

#ifndef HKC_LIB_EXPLAIN_ROOFLINE_H
#define HKC_LIB_EXPLAIN_ROOFLINE_H

#include "llvm/Support/JSON.h"

namespace hkc::driver {

/// As SVG, from one launch of the simulator's profile. Nothing if it uses no matrix unit, or no
/// HBM.
std::optional<std::string> drawRoofline(const llvm::json::Object &launch);

} // namespace hkc::driver

#endif
