// Turns a kernel with a loop that only accumulates into a program of two kernels.
//
// In the first, each part runs a stretch of the loop and stores what it carries in a temp. The
// second joins the parts in a fixed order, and does the rest. No workgroup waits for another.

#ifndef HKC_TRANSFORMS_SPLITLOOP_H
#define HKC_TRANSFORMS_SPLITLOOP_H

#include "hkc/Analysis/Splitting.h"

namespace hkc {

/// The size that the kernels of a split loop gain: the number of parts.
constexpr llvm::StringLiteral kPartsParameter = "hk_parts";

struct SplitProgram {
  /// It has the kernel's parameters, and then the number of parts, which is at least 1.
  tile::ProgramOp program;
  /// `parts` is null if the loop carries nothing.
  tile::KernelOp parts, join;
};

/// Adds them to `module`. Each stretch is a multiple of `granule`, which should be one of the
/// loop's tile size. A `join` from an earlier split of the same loop is used again, unless that is
/// spread.
SplitProgram splitLoop(Kernel kernel, const LoopSplit &split, int64_t granule,
                       mlir::ModuleOp module, tile::KernelOp join = {});

} // namespace hkc

#endif
