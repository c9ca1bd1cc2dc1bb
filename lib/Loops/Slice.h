// What must be computed again to have some values at other coordinates of an axis.

#ifndef HKC_LIB_LOOPS_SLICE_H
#define HKC_LIB_LOOPS_SLICE_H

#include "hkc/Loops/Axes.h"

namespace hkc::loops {

struct Slice {
  Slice(Kernel kernel, mlir::ValueRange values, llvm::ArrayRef<mlir::StringAttr> axes);

  /// In the kernel's order, without those that open the axes.
  llvm::SetVector<mlir::Operation *> ops;
  /// A loop or a branch that passes on one of the values, and cannot be computed a tile at a time.
  mlir::Operation *carrier = nullptr;
};

/// Whether `load` could give other values just before `place`. `beside` are left out of account.
bool isStale(Kernel kernel, tile::LoadOp load, mlir::Operation *place,
             llvm::ArrayRef<mlir::Operation *> beside = {});

/// Stores a value where it is made, and has its users load it. False if no scratch can be sized.
bool trySpill(Kernel kernel, mlir::Value value);
/// The same, with an error.
mlir::LogicalResult spill(Kernel kernel, mlir::Value value);

/// Has a loop or a branch pass its values with whole axes through scratch memory.
mlir::LogicalResult carryInMemory(Kernel kernel, mlir::Operation *carrier);

} // namespace hkc::loops

#endif
