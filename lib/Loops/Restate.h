// Restates the ops that move elements along a whole axis as ops that a loop can take.

#ifndef HKC_LIB_LOOPS_RESTATE_H
#define HKC_LIB_LOOPS_RESTATE_H

#include "hkc/Loops/Axes.h"

namespace hkc::loops {

/// How many ranks a loop must carry for a top-k; nothing if that is unknown or too many.
std::optional<int64_t> ranksToCarry(Kernel kernel, tile::TopKOp op);

/// Whether `op` is a re-index, an `argmax` or a top-k that no loop can take as it is, or an atomic
/// whose old values have a whole axis.
bool needsRestating(Kernel kernel, mlir::Operation *op);

/// Takes one step towards that.
mlir::LogicalResult restate(Kernel kernel, mlir::Operation *op);

} // namespace hkc::loops

#endif
