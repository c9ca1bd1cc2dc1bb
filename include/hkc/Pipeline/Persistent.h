// The back end for `launch = persistent`: a program's kernels become the tasks of one kernel.
//
// The kernel holds the tasks and a scheduler, and nothing of the program's order. That comes with
// each launch, as a plan; hkc/Bundle/TaskGraph.h derives it from where the tasks access memory.

#ifndef HKC_PIPELINE_PERSISTENT_H
#define HKC_PIPELINE_PERSISTENT_H

#include "hkc/Pipeline/Lowering.h"

#include "mlir/IR/BuiltinOps.h"

namespace hkc {

/// The program's `launch = persistent` for a target, or null if its launches are separate.
mlir::FailureOr<tile::SettingAttr> findPersistentLaunch(tile::ProgramOp program,
                                                        llvm::StringRef target);

/// One variant of one kernel.
struct TaskRequest {
  tile::KernelOp kernel;
  Facts facts;
  /// As in `LoweringOptions`.
  int shrink = 0;
  /// It serves the launches that a faster variant does not, so it has no say in a worker's waves.
  bool isFallback = false;
};

struct LoweredTask {
  /// It has no source of its own.
  LoweredKernel lowered;
  /// How many points a workgroup runs at once: one, or one on each wave.
  int pointsAtOnce = 1;
  /// The kernel with its tiles sized and its grid mapped, for its accesses to be read from.
  mlir::OwningOpRef<tile::KernelOp> mapped;
  /// The tensors that idle workers may prefetch.
  llvm::SmallVector<std::string> streams;
};

struct LoweredProgram {
  /// Its arguments are the plan, the counters, and the numbers of stages and of workgroups.
  LoweredKernel kernel;
  /// How many chiplets the scheduler tells apart.
  int domains = 1;
  std::vector<LoweredTask> tasks;
};

/// `options` gives the target, and the extern source of all tasks.
mlir::FailureOr<LoweredProgram> lowerPersistent(tile::ProgramOp program, tile::SettingAttr launch,
                                                llvm::ArrayRef<TaskRequest> tasks,
                                                const LoweringOptions &options);

} // namespace hkc

#endif
