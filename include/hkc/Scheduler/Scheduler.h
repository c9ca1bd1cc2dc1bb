// The scheduler: the only part of the compiler that searches. It stands above the pipeline, which
// it runs on copies of a kernel to learn what a candidate needs.

#ifndef HKC_SCHEDULER_SCHEDULER_H
#define HKC_SCHEDULER_SCHEDULER_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// Checks the kernel's directives, and gives it the `#hkc.schedule` that they spell.
mlir::LogicalResult readDirectives(Kernel kernel);

/// Lowers the scheduled kernel in a module until its buffers have their places.
using TrialRunner = llvm::function_ref<mlir::LogicalResult(mlir::ModuleOp)>;

/// Settles what the kernel's schedule leaves open, with the largest defaults that fit. `shrink`
/// passes over that many of those.
mlir::LogicalResult completeSchedule(Kernel kernel, TrialRunner runner, int shrink = 0);

} // namespace hkc

#endif
