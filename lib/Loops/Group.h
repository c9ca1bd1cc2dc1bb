// The consumers of a whole axis that share one loop, and what builds that loop.

#ifndef HKC_LIB_LOOPS_GROUP_H
#define HKC_LIB_LOOPS_GROUP_H

#include "hkc/Loops/Repairs.h"

namespace hkc::loops {

struct Group {
  tile::AxisOp axis;
  /// In the kernel's order, in one block.
  llvm::SmallVector<mlir::Operation *> members;
  llvm::DenseMap<mlir::Operation *, Repair> repairs;
  /// The members, and the ops among them that need their results.
  llvm::SmallVector<mlir::Operation *> deferred;
  /// What the members need that has the axis, and needs none of their results.
  llvm::SmallVector<mlir::Operation *> slice;
  llvm::DenseSet<mlir::Value> dependent;
  bool isReversed = false;
};

/// The coordinates outside which no member has anything to do, built before the loop.
std::pair<mlir::Value, mlir::Value> boundsOf(tile::Builder &b, Kernel kernel, const Group &group);

/// Replaces the members.
mlir::scf::ForOp buildLoop(Kernel kernel, const Group &group);

} // namespace hkc::loops

#endif
