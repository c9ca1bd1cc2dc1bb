// Renumbers points of unequal length, so that resident workgroups that take them in turn end
// together. Both orders are bijections on the numbers below the total.

#ifndef HKC_LIB_TRANSFORMS_BALANCE_H
#define HKC_LIB_TRANSFORMS_BALANCE_H

#include "hkc/Transforms/Expr.h"

namespace hkc {

/// `workgroup`, one of `workgroups`, has come to `point`, one of `total`.
struct Turns {
  Expr point, total, workgroup, workgroups;
};

/// For points that grow shorter: reverses every other whole round, the last of them included.
Expr backAndForth(const Turns &turns);

/// For runs of `run` points that each grow shorter, numbered in 32 bits. In two rounds a workgroup
/// takes a long point and the short one that makes up for it. The last few rounds take what is
/// left, longest first.
Expr inPairs(mlir::ImplicitLocOpBuilder &b, const Turns &turns, Expr run);

} // namespace hkc

#endif
