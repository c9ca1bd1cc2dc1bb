// The one pipeline from the tile dialect to the wave dialect, which every command runs.

#ifndef HKC_PIPELINE_PIPELINE_H
#define HKC_PIPELINE_PIPELINE_H

#include "hkc/Dialect/Block/Block.h"
#include "hkc/Pipeline/Hooks.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"

namespace hkc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "hkc/Pipeline/Passes.h.inc"

struct PipelineOptions {
  SetTargetPassOptions target;
  SchedulePassOptions schedule;
  /// The names of passes. The pipeline runs from behind one to the end of the other; if empty, from
  /// its start and to its end.
  std::string startAfter, stopAfter;
  PipelineHooks hooks;
};

/// Adds the passes to a module's manager. Fails if `options` names a pass that is not among them.
mlir::LogicalResult buildPipeline(mlir::OpPassManager &manager, const PipelineOptions &options);

/// Builds the pipeline, and runs it.
mlir::LogicalResult runPipeline(mlir::ModuleOp module, const PipelineOptions &options);

/// The names of its passes, in order.
llvm::SmallVector<llvm::StringRef> pipelinePasses();

/// Registers `hkc-pipeline`, and each of its passes.
void registerPipeline();

} // namespace hkc

#endif
