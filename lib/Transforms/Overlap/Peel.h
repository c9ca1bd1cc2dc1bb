// The part of the expander that carries out late stages.

#ifndef HKC_LIB_TRANSFORMS_OVERLAP_PEEL_H
#define HKC_LIB_TRANSFORMS_OVERLAP_PEEL_H

#include "Plan.h"

namespace hkc {

/// Replaces a loop that has late ops by its first iteration without them, a planned loop in which
/// they serve the iteration before, and the late ops of the last iteration. The caller erases it.
void peelLateOps(Kernel kernel, const LoopPlan &plan, IndexAnalysis &index);

} // namespace hkc

#endif
