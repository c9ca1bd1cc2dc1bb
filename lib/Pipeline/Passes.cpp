// The passes that give a kernel its target and its schedule.

#include "hkc/Pipeline/Pipeline.h"

#include "hkc/Analysis/Forms.h"
#include "hkc/Scheduler/Scheduler.h"
#include "hkc/Target/Names.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SETTARGETPASS
#define GEN_PASS_DEF_READDIRECTIVESPASS
#define GEN_PASS_DEF_SCHEDULEPASS
#include "hkc/Pipeline/Passes.h.inc"

namespace {

struct SetTargetPass : impl::SetTargetPassBase<SetTargetPass> {
  using Base::Base;

  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<tile::KernelOp>()) {
      if (failed(tile::verifyForm(kernel)) ||
          (!kernel->hasAttr(kTarget) &&
           failed(setTarget(kernel, target.empty() ? defaultTargetName() : StringRef(target)))))
        return signalPassFailure();
      if (!kernel->hasAttr(kFacts))
        assume(kernel, general ? Facts() : fastestFacts(kernel));
    }
  }
};

struct ReadDirectivesPass : impl::ReadDirectivesPassBase<ReadDirectivesPass> {
  void runOnOperation() override {
    for (auto kernel : getOperation().getOps<tile::KernelOp>()) {
      if (failed(verifyForm(kernel, Form::Tile, getArgument())) ||
          (!kernel->hasAttr(kSchedule) && failed(readDirectives(kernel))))
        return signalPassFailure();
      for (auto when : llvm::make_early_inc_range(kernel.getOps<tile::WhenOp>()))
        when.erase();
    }
  }
};

struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  using Base::Base;

  void runOnOperation() override {
    // A trial is no part of the output, so it is not printed, timed or verified.
    PassManager trial(&getContext());
    trial.enableVerifier(false);
    (void)buildPipeline(trial,
                        {.startAfter = getArgument().str(), .stopAfter = "block-allocate-shared"});
    auto runner = [&](ModuleOp module) { return trial.run(module); };
    for (Kernel kernel : getOperation().getOps<tile::KernelOp>())
      if (failed(verifyForm(kernel, Form::Tile, getArgument())) ||
          (!kernel.schedule() && failed(readDirectives(kernel))) ||
          (!isScheduled(kernel) && failed(completeSchedule(kernel, runner, shrink))))
        return signalPassFailure();
  }
};

} // namespace
} // namespace hkc
