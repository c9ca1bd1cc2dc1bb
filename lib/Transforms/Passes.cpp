// Wraps each step as a pass that checks the form of its input.

#include "hkc/Transforms/Passes.h"

#include "hkc/Transforms/Steps.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_BINDSCHEDULEPASS
#define GEN_PASS_DEF_MAPGRIDPASS
#define GEN_PASS_DEF_CONVERTTILETOBLOCKPASS
#define GEN_PASS_DEF_RELAXARITHMETICPASS
#define GEN_PASS_DEF_FOLDSCALESPASS
#define GEN_PASS_DEF_DEFERDOTSPASS
#define GEN_PASS_DEF_DEFERSUMSPASS
#define GEN_PASS_DEF_FINISHDOTSPASS
#define GEN_PASS_DEF_PLACEOPERANDSPASS
#define GEN_PASS_DEF_PROPAGATELAYOUTSPASS
#define GEN_PASS_DEF_LOWEREXCHANGESPASS
#define GEN_PASS_DEF_SOLVESWIZZLESPASS
#define GEN_PASS_DEF_SPECIALISEWAVESPASS
#define GEN_PASS_DEF_PIPELINELOOPSPASS
#define GEN_PASS_DEF_ALLOCATESHAREDPASS
#define GEN_PASS_DEF_INSERTBARRIERSPASS
#define GEN_PASS_DEF_PINSUMSPASS
#define GEN_PASS_DEF_SPLITROLESPASS
#define GEN_PASS_DEF_CONVERTBLOCKTOWAVEPASS
#define GEN_PASS_DEF_COUNTWAITSPASS
#define GEN_PASS_REGISTRATION
#include "hkc/Transforms/Passes.h.inc"

/// Names the last pass that ran on a kernel. Each pass takes only the form that one other leaves.
constexpr StringLiteral kForm = "hkc.after";

static LogicalResult runStep(Pass &pass, ModuleOp module, StringRef before,
                             function_ref<LogicalResult(Kernel)> step) {
  for (auto kernel : llvm::make_early_inc_range(module.getOps<tile::KernelOp>())) {
    auto form = kernel->getAttrOfType<StringAttr>(kForm);
    if (before.empty() && form)
      return kernel.emitError() << pass.getArgument() << " has already run on this kernel";
    if (!before.empty() && (!form || form != before || !Kernel(kernel).hasTarget()))
      return kernel.emitError() << pass.getArgument() << " takes the form that " << before
                                << " leaves";
    kernel->setAttr(kForm, StringAttr::get(module.getContext(), pass.getArgument()));
    if (failed(step(kernel)))
      return failure();
  }
  return success();
}

static LogicalResult replaceByWave(Kernel kernel) {
  convertBlockToWave(kernel);
  kernel->erase();
  return success();
}

namespace {

struct BindSchedulePass : impl::BindSchedulePassBase<BindSchedulePass> {
  using Base::Base;
  void runOnOperation() override {
    auto bind = [&](Kernel kernel) {
      if (failed(setTarget(kernel, target)) || failed(tile::verifyForm(kernel.op)))
        return failure();
      assume(kernel.op, general ? Facts() : fastestFacts(kernel.op));
      return bindSchedule(kernel, 0);
    };
    if (failed(runStep(*this, getOperation(), "", bind)))
      signalPassFailure();
  }
};

} // namespace

#define HKC_STEP(Name, step, Before)                                                               \
  namespace {                                                                                      \
  struct Name##Pass : impl::Name##PassBase<Name##Pass> {                                           \
    void runOnOperation() override {                                                               \
      if (failed(runStep(*this, getOperation(), Before##Pass::getArgumentName(), step)))           \
        signalPassFailure();                                                                       \
    }                                                                                              \
  };                                                                                               \
  }

HKC_STEP(MapGrid, mapGrid, BindSchedule)
HKC_STEP(ConvertTileToBlock, convertTileToBlock, MapGrid)
HKC_STEP(RelaxArithmetic, relaxArithmetic, ConvertTileToBlock)
HKC_STEP(FoldScales, foldScales, RelaxArithmetic)
HKC_STEP(PlaceOperands, placeOperands, FoldScales)
HKC_STEP(PropagateLayouts, propagateLayouts, PlaceOperands)
HKC_STEP(DeferSums, deferSums, PropagateLayouts)
HKC_STEP(LowerExchanges, lowerExchanges, DeferSums)
HKC_STEP(SolveSwizzles, solveSwizzles, LowerExchanges)
HKC_STEP(SpecialiseWaves, specialiseWaves, SolveSwizzles)
HKC_STEP(DeferDots, deferDots, SpecialiseWaves)
HKC_STEP(PipelineLoops, pipelineLoops, DeferDots)
HKC_STEP(AllocateShared, allocateShared, PipelineLoops)
HKC_STEP(InsertBarriers, insertBarriers, AllocateShared)
HKC_STEP(PinSums, pinSums, InsertBarriers)
HKC_STEP(SplitRoles, splitRoles, PinSums)
HKC_STEP(FinishDots, finishDots, SplitRoles)
HKC_STEP(ConvertBlockToWave, replaceByWave, FinishDots)

namespace {
struct CountWaitsPass : impl::CountWaitsPassBase<CountWaitsPass> {
  void runOnOperation() override {
    llvm::for_each(getOperation().getOps<wave::KernelOp>(), countWaits);
  }
};
} // namespace

void addLoweringPasses(OpPassManager &manager, const BindSchedulePassOptions &options) {
  manager.addPass(createBindSchedulePass(options));
  for (auto *create :
       {createMapGridPass, createConvertTileToBlockPass, createRelaxArithmeticPass,
        createFoldScalesPass, createPlaceOperandsPass, createPropagateLayoutsPass,
        createDeferSumsPass, createLowerExchangesPass, createSolveSwizzlesPass,
        createSpecialiseWavesPass, createDeferDotsPass, createPipelineLoopsPass,
        createAllocateSharedPass, createInsertBarriersPass, createPinSumsPass, createSplitRolesPass,
        createFinishDotsPass, createConvertBlockToWavePass, createCountWaitsPass})
    manager.addPass(create());
}

void registerLoweringPasses() { registerStepPasses(); }

} // namespace hkc
