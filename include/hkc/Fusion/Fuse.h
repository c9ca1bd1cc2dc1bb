// Merges the kernels of a program: a rewrite from the tile dialect to the tile dialect.
//
// A kernel with no loop, atomic or schedule is a formula for the tensors that it stores. Another
// formula that loads one of them can take that formula in the load's place, at its own indices. The
// result gets a new grid, and its loops are derived later, like any formula's.

#ifndef HKC_FUSION_FUSE_H
#define HKC_FUSION_FUSE_H

#include "hkc/Dialect/Tile/Tile.h"

#include "mlir/IR/BuiltinOps.h"

namespace hkc::fusion {

/// On a kernel that fusion made. No schedule block can name it.
constexpr llvm::StringLiteral kFused = "tile.fused";

/// How long a kernel takes, all of whose sizes are constants. Nothing if it is not to be had.
using Pricer = llvm::function_ref<std::optional<double>(tile::KernelOp)>;

/// Fuses within each program that has no schedule, and removes the kernels that are left over.
void fuse(mlir::ModuleOp module, Pricer price);

} // namespace hkc::fusion

#endif
