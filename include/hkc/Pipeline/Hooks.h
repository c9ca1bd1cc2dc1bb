// The ways into the pipeline.

#ifndef HKC_PIPELINE_HOOKS_H
#define HKC_PIPELINE_HOOKS_H

#include "llvm/ADT/StringRef.h"

#include <functional>

namespace mlir {
class OpPassManager;
class PassManager;
} // namespace mlir

namespace hkc {

/// What a caller may add. The scheduler's trials run without either.
struct PipelineHooks {
  /// Called behind each pass, with its name and the manager that it is nested in.
  std::function<void(llvm::StringRef pass, mlir::OpPassManager &manager)> extend;
  /// Called by `runPipeline` before it runs, to turn on printing or timing.
  std::function<void(mlir::PassManager &manager)> instrument;
};

} // namespace hkc

#endif
