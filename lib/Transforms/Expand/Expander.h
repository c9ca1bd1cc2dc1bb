// What the parts of `tile-expand` share.

#ifndef HKC_TRANSFORMS_EXPAND_EXPANDER_H
#define HKC_TRANSFORMS_EXPAND_EXPANDER_H

#include "hkc/Dialect/Tile/Builder.h"

#include "mlir/IR/BuiltinOps.h"

namespace hkc::expand {

/// An axis as the expansions see it.
struct OpenAxis {
  tile::AxisOp op;
  mlir::StringAttr id;
  /// 0 if the schedule has yet to choose it.
  int64_t size = 0;

  mlir::Value sizeValue(tile::Builder &b) const {
    return size ? b.integer(size) : tile::SizeOp::create(b, b.getI64Type(), id);
  }
};

/// Each of these builds the op's results and returns them.
llvm::SmallVector<mlir::Value> expandArgmax(tile::ReduceOp op, OpenAxis axis);
llvm::SmallVector<mlir::Value> expandTopK(tile::TopKOp op, OpenAxis axis);
/// The same by a threshold, where that is quicker; otherwise it builds and returns nothing.
llvm::SmallVector<mlir::Value> selectTopK(tile::TopKOp op, OpenAxis axis);

using OpenAxes = llvm::DenseMap<mlir::Attribute, OpenAxis>;

/// What `op` gives, as a load at its coordinates; or null, unless it reads a plain load.
mlir::Value reload(tile::ReindexOp op, const OpenAxes &axes);

/// Replaces each `tile.print` and `tile.assert`, and records their messages on the module.
mlir::LogicalResult expandMessages(mlir::ModuleOp module);

} // namespace hkc::expand

#endif
