// Restates a kernel as a formula, as far as that keeps its meaning.

#ifndef HKC_LIB_GRADIENT_NORMALISE_H
#define HKC_LIB_GRADIENT_NORMALISE_H

#include "Linearity.h"

namespace hkc::gradient {

/// Afterwards no loop has open tiles, an open tile of the grid is crossed only by sums that atomics
/// add up, and nothing asks where such a tile begins. The schedule is dropped.
mlir::LogicalResult normalise(Kernel kernel);

/// Removes a loop's or a branch's effects, so that what is left can be run again.
void removeEffects(mlir::Operation *op);

} // namespace hkc::gradient

#endif
