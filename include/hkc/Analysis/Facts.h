// What one variant of a kernel may assume of its arguments.

#ifndef HKC_ANALYSIS_FACTS_H
#define HKC_ANALYSIS_FACTS_H

#include "hkc/Dialect/Tile/Tile.h"

#include <map>
#include <string>

namespace hkc {

/// What a variant may assume of one tensor. The default assumes only that elements are aligned.
struct TensorFacts {
  /// The dimension whose stride is one element, or -1.
  int unitDim = -1;
  /// The tensor is not empty, and has a `unitDim`. Its address, the bytes along `unitDim` and every
  /// other stride in bytes are multiples of 16; strides are positive and below 2^40 bytes.
  bool aligned = false;
  /// No stride is negative, and the tensor spans less than 2^31 bytes.
  bool small = false;
};

/// What a variant may assume. The launch must check all of it.
struct Facts {
  /// By parameter name. Nothing is assumed of a tensor that is left out.
  std::map<std::string, TensorFacts> tensors;
  /// Every size and dimension is below 2^30, and grid points times threads is below 2^31.
  bool narrow = false;
};

/// The facts of the fastest variant: every tensor row-major, aligned where its shape can be, small.
Facts fastestFacts(tile::KernelOp kernel);

/// Records `facts` on the kernel, for the passes.
void assume(tile::KernelOp kernel, const Facts &facts);

/// Records the target. Fails if there is none of that name.
mlir::LogicalResult setTarget(tile::KernelOp kernel, llvm::StringRef name);

} // namespace hkc

#endif
