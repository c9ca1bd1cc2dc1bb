// Derives each kernel's loops, and walks more of its axes until it fits the chip.

#include "hkc/Pipeline/Pipeline.h"

#include "hkc/Loops/Derive.h"
#include "hkc/Loops/Scratch.h"
#include "hkc/Target/Names.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_DERIVELOOPSPASS
#include "hkc/Pipeline/Passes.h.inc"

static bool fits(tile::KernelOp kernel, const Target &target) {
  return succeeded(runPipeline(*isolate(kernel), {.target = {std::string(target.name)},
                                                  .startAfter = "tile-derive-loops",
                                                  .stopAfter = "hkc-schedule"}));
}

/// Whether directives ask for sizes, which are then honoured or refused.
static bool isSized(tile::KernelOp kernel) {
  return llvm::any_of(kernel.getSchedule().getAsRange<tile::SettingAttr>(), [](auto setting) {
    return llvm::is_contained({"tile", "waves", "loop", "occupancy"}, setting.getDirective());
  });
}

/// A derived copy that fits, with more of the formula's axes whole; or null.
static OwningOpRef<ModuleOp> walkMore(ModuleOp formula, Kernel derived, const Target &target) {
  ScopedDiagnosticHandler silence(formula.getContext(), [](Diagnostic &) {});
  StringAttr axis = loops::largestFixedAxis(derived, target);
  if (!axis || isSized(derived.op) || fits(derived.op, target))
    return nullptr;
  Kernel plain = cast<tile::KernelOp>(formula.getBody()->back());
  while (axis && plain.axis(axis) && plain.axis(axis).getSize() > 0) {
    loops::makeWhole(plain, axis);
    OwningOpRef<ModuleOp> trial = isolate(plain.op);
    auto kernel = cast<tile::KernelOp>(trial->getBody()->back());
    if (failed(loops::deriveLoops(kernel)))
      return nullptr;
    if (fits(kernel, target))
      return trial;
    axis = loops::largestFixedAxis(kernel, target);
  }
  return nullptr;
}

static LogicalResult derive(tile::KernelOp kernel, const Target &target) {
  for (StringAttr axis : loops::axesToWalk(kernel, target))
    loops::makeWhole(kernel, axis);
  OwningOpRef<ModuleOp> formula = isolate(kernel);
  if (failed(loops::deriveLoops(kernel)))
    return failure();
  if (OwningOpRef<ModuleOp> smaller = walkMore(*formula, kernel, target)) {
    Operation &made = smaller->getBody()->back();
    kernel->setAttrs(made.getAttrDictionary());
    kernel.getRegion().takeBody(made.getRegion(0));
  }
  return success();
}

namespace {
struct DeriveLoopsPass : impl::DeriveLoopsPassBase<DeriveLoopsPass> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(tile::verifyForm(module)))
      return signalPassFailure();
    for (auto kernel : module.getOps<tile::KernelOp>()) {
      const Target *chip =
          kernel->hasAttr(kTarget)
              ? &Kernel(kernel).target()
              : findTarget(target.empty() ? defaultTargetName() : StringRef(target));
      // `hkc-set-target` refuses an unknown target.
      if (chip && failed(derive(kernel, *chip)))
        return signalPassFailure();
    }
    if (failed(loops::provideScratch(module)))
      signalPassFailure();
  }
};
} // namespace

} // namespace hkc
