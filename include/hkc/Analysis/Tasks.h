// What a task's kernel is told of the program around it.

#ifndef HKC_ANALYSIS_TASKS_H
#define HKC_ANALYSIS_TASKS_H

#include "hkc/Analysis/Kernel.h"

namespace hkc {

/// A worker with a producer has this many other waves, from whose registers it then takes none.
constexpr int kFedWaves = 4;
/// What it keeps for itself at each end of shared memory. Between those lie two tasks' pages.
constexpr int kWorkerBytes = 1024;

/// The kernel's tensors that in every call are, or view, one that the whole program only reads.
llvm::SmallVector<std::string> findConstants(tile::ProgramOp program, Kernel kernel);

/// Makes the kernel a task, to which the worker's producer may bring these tensors.
void markTask(Kernel kernel, llvm::ArrayRef<std::string> fed = {});
bool isFed(Kernel kernel, mlir::Value tensor);

} // namespace hkc

#endif
