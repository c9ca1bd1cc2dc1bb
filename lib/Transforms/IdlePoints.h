// The range of a grid's index in which a role has work.
//
// A role often works at only a few points: behind `if n.begin == 0`, or in a loop that starts at
// the number of its tile. This analysis carries the conditions around each effect back to the
// index. The bounds are sizes, and so they are values and no numbers.

#ifndef HKC_LIB_TRANSFORMS_IDLEPOINTS_H
#define HKC_LIB_TRANSFORMS_IDLEPOINTS_H

#include "hkc/Analysis/Kernel.h"
#include "hkc/Transforms/Expr.h"

namespace hkc {

/// Builds a bound that `index` lies below wherever the body of `points` has an effect, given that
/// `role` is `which`. Null if none is known. The builder stands before the loop.
Expr boundOfWork(mlir::ImplicitLocOpBuilder &builder, Kernel kernel, mlir::scf::ForOp points,
                 mlir::Value index, mlir::Value role, int64_t which);

} // namespace hkc

#endif
