// One kernel on its way through the pipeline.

#ifndef HKC_LIB_PIPELINE_JOB_H
#define HKC_LIB_PIPELINE_JOB_H

#include "hkc/Analysis/Kernel.h"
#include "hkc/Pipeline/Lowering.h"
#include "hkc/Pipeline/Pipeline.h"
#include "hkc/Transforms/WavePasses.h"

namespace hkc {

/// It owns a copy of the kernel, and can pause behind any pass for its caller to look at that.
class Job {
public:
  /// Fails if there is no such target.
  static mlir::FailureOr<Job> start(tile::KernelOp original, const LoweringOptions &options);

  /// Runs on to the end of the pass with this name.
  mlir::LogicalResult runThrough(llvm::StringRef pass);
  /// The copy, until it is converted to the wave level.
  Kernel kernel() const { return mlir::cast<tile::KernelOp>(module.get().getBody()->back()); }
  /// A job for what prefetches these tensors' tiles, from one that has just mapped its grid.
  mlir::FailureOr<Job> prefetchesOf(llvm::ArrayRef<std::string> tensors) const;
  /// Runs to the end, and fills in all of `lowered` but its source.
  mlir::FailureOr<wave::KernelOp> finish(LoweredKernel &lowered);
  /// Then turns the wave kernel into a task of a persistent one. Before it stand its producer, and
  /// its start that copies some of the `constants`, if it has those.
  mlir::LogicalResult makeTask(const MakeTaskPassOptions &task,
                               llvm::ArrayRef<std::string> constants = {});

private:
  mlir::OwningOpRef<mlir::ModuleOp> module;
  PipelineOptions options;
};

} // namespace hkc

#endif
