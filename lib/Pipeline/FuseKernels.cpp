// Fuses the kernels of programs, at the scheduler's prices.

#include "hkc/Pipeline/Pipeline.h"

#include "hkc/Fusion/Fuse.h"
#include "hkc/Scheduler/Space.h"
#include "hkc/Target/Names.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_FUSEPASS
#include "hkc/Pipeline/Passes.h.inc"

static std::optional<double> priceOf(tile::KernelOp original, const Target &target) {
  ScopedDiagnosticHandler silence(original.getContext(), [](Diagnostic &) {});
  OwningOpRef<ModuleOp> module = isolate(original);
  // One that needs scratch memory has saved no round trip.
  if (failed(runPipeline(*module, {.target = {std::string(target.name)},
                                   .startAfter = "tile-fuse",
                                   .stopAfter = "hkc-read-directives"})) ||
      !module->getOps<tile::ProgramOp>().empty())
    return std::nullopt;
  Kernel kernel = *module->getOps<tile::KernelOp>().begin();
  hoistScalars(kernel);
  std::optional<LoopSplit> split = LoopSplit::of(kernel);
  std::optional<Space> space = Space::of(kernel, split ? &*split : nullptr);
  return space && space->work.lengths.empty() ? std::optional(space->leastPrice({})) : std::nullopt;
}

namespace {
struct FusePass : impl::FusePassBase<FusePass> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(tile::verifyForm(getOperation())))
      return signalPassFailure();
    const Target *chip = findTarget(target);
    if (!chip || !chip->speeds)
      chip = findTarget(defaultTargetName());
    fusion::fuse(getOperation(), [&](tile::KernelOp kernel) { return priceOf(kernel, *chip); });
  }
};
} // namespace

} // namespace hkc
