// Which quotients of positions stay the same throughout a tile. tile-fold-quotients makes scalars
// of those, and the scheduler, which runs before it, counts on that.

#ifndef HKC_ANALYSIS_QUOTIENTS_H
#define HKC_ANALYSIS_QUOTIENTS_H

#include "hkc/Analysis/Index.h"

namespace hkc {

/// `dividend / by` or `dividend % by`, of a scalar plus the position along one axis. The divisor is
/// a positive constant.
struct AxisDivision {
  static std::optional<AxisDivision> of(mlir::Value value, tile::MapKind kind);

  /// Whether a tile of this size has one quotient, if it starts at a multiple of its size.
  bool isUniformIn(int64_t size) const { return size > 0 && by % size == 0; }

  mlir::Value dividend;
  llvm::StringRef axis;
  int64_t by = 1;
};

/// In such tiles of `size`: an axis along which `index` rises by one, or nothing.
llvm::StringRef risingAxisIn(mlir::Value index, int64_t size);

/// In such tiles of `size`: the terms of `index` that are neither scalars nor positions.
int gatheredTermsIn(mlir::Value index, int64_t size);

} // namespace hkc

#endif
