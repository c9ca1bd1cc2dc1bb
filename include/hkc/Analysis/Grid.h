// What the points of a grid have in common.

#ifndef HKC_ANALYSIS_GRID_H
#define HKC_ANALYSIS_GRID_H

#include "hkc/Dialect/Hkc/Hkc.h"

namespace hkc {

/// Sets of the grid's indices, as bits. The index of a role is not among them.
struct GridTraffic {
  GridTraffic() = default;
  explicit GridTraffic(tile::GridOp grid);

  /// Those that some loop's tiles depend on. Points that differ only in others read the same data.
  uint64_t streamed = 0;
  /// Those that the end of a loop depends on.
  uint64_t lengthening = 0;
  /// Whether some points' loops are longer than others'.
  bool uneven = false;
};

/// The names of the grid's indices, without that of a role.
llvm::ArrayRef<mlir::Attribute> indexNames(tile::GridOp grid);

/// The grid's indices that `value` is computed from, as in `GridTraffic`.
uint64_t gridIndicesOf(mlir::Value value, tile::GridOp grid);

/// Each role's share of the workgroups: as it is written, or else as `plan` has it, or else 0.
llvm::ArrayRef<int64_t> sharesOf(tile::GridOp grid, GridAttr plan);

/// False if `op` lies in a branch on the grid's role that this one does not take.
bool mayRunInRole(mlir::Operation *op, tile::GridOp grid, int64_t role);

} // namespace hkc

#endif
