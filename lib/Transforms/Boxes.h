// Which accesses the copy engine can make, and the layout that it gives them.

#ifndef HKC_LIB_TRANSFORMS_BOXES_H
#define HKC_LIB_TRANSFORMS_BOXES_H

#include "hkc/Analysis/Index.h"

namespace hkc {

/// The longest row that copy engines and matrix units swizzle.
constexpr int kBoxRowBytes = 128;

/// Whether an access of `type`, whose masks only clip, is a box of `rank` axes in an aligned
/// tensor. Elements of four bits can only be loaded, `asPairs`.
bool isBox(Kernel kernel, mlir::Value tensor, mlir::ValueRange indices, mlir::Type type,
           size_t rank = 2, bool asPairs = false);

/// Whether a thread of another role can work out for itself when `load` runs, and where its box is;
/// or `byLanes`, where each element is.
bool isKnownToProducer(block::LoadOp load, bool byLanes = false);

/// Whether it can follow all of the kernel's control flow, and so pass every barrier.
bool producerKeepsStep(Kernel kernel);

/// Whether a tile is large enough for the copy engine's swizzle. Operands of dense dots all are.
bool fillsSlabs(Kernel kernel, mlir::Type type, llvm::StringRef major);

/// The last op that stays outside both roles, with what the host evaluates before it.
mlir::Operation *startOfRoles(Kernel kernel);

/// Has the copy engine bring what `load` reads to `alloc`, with a slot for each stage of its loop.
block::CopyBoxOp copyBox(mlir::ImplicitLocOpBuilder &b, block::LoadOp load, block::AllocOp alloc);

/// The same by direct copies, in a layout of the producer's waves.
void copyInProducer(mlir::ImplicitLocOpBuilder &b, block::LoadOp load, block::AllocOp alloc,
                    Layout layout);

/// Slabs whose rows run along `major` and are stacked along `minor`, in the hardware's swizzle.
SharedLayout slabLayout(Kernel kernel, mlir::Type type, llvm::StringRef major,
                        llvm::StringRef minor);

} // namespace hkc

#endif
