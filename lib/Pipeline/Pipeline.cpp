// The order of the passes. It is written here, and nowhere else.

#include "hkc/Pipeline/Pipeline.h"

#include "hkc/Conversion/BlockToWave.h"
#include "hkc/Conversion/Passes.h"
#include "hkc/Transforms/Expand.h"
#include "hkc/Transforms/Passes.h"
#include "hkc/Transforms/WavePasses.h"

#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace hkc {
namespace {

struct Step {
  std::unique_ptr<Pass> pass;
  /// Whether it leaves what can be folded, merged or removed, and a later pass minds.
  bool isCleaned = false;
};

SmallVector<Step, 0> steps(const PipelineOptions &options) {
  constexpr bool cleaned = true;
  Step all[] = {{createFusePass({options.target.target})},
                {createDeriveLoopsPass({options.target.target})},
                {createExpandPass()},
                {createSetTargetPass(options.target)},
                {createRecogniseDotsPass()},
                {createUnrollArithmeticPass()},
                {createReadDirectivesPass(), cleaned},
                {createSchedulePass(options.schedule)},
                {createBindSchedulePass(), cleaned},
                {createMapGridPass()},
                {createFoldQuotientsPass()},
                {createCombineAtomicsPass()},
                {createFlattenLoopsPass()},
                {createConvertTileToBlockPass(), cleaned},
                {createPrivatiseAtomicsPass()},
                {createHoistIndicesPass()},
                {createSplitFloatsPass()},
                {createFuseAccumulatorsPass()},
                {createRelaxArithmeticPass()},
                {createFoldScalesPass(), cleaned},
                {createOrderDotsPass()},
                {createPlaceOperandsPass()},
                {createStageLoadsPass()},
                {createPropagateLayoutsPass(), cleaned},
                {createSliceProductsPass()},
                {createDeferSumsPass()},
                {createReadAheadPass()},
                {createHoistLoadsPass()},
                {createShareDrawsPass()},
                {createLowerExchangesPass()},
                {createSolveSwizzlesPass()},
                {createInsertRingsPass()},
                {createStageStoresPass(), cleaned},
                {createWidenAccessesPass()},
                {createPlanOverlapPass()},
                {createExpandOverlapPass(), cleaned},
                {createAllocateSharedPass()},
                {createInsertBarriersPass()},
                {createPinSumsPass()},
                {createSplitRolesPass()},
                {createFinishDotsPass()},
                {createConvertBlockToWavePass()},
                {createSimplifyWavePass()},
                {createCountWaitsPass()}};
  return {std::make_move_iterator(std::begin(all)), std::make_move_iterator(std::end(all))};
}

void addCleanup(OpPassManager &manager) {
  auto config = GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
      GreedySimplifyRegionLevel::Disabled);
  manager.addPass(createCanonicalizerPass(config, {}, tile::kPatternLabel.str()));
  manager.addPass(createCSEPass());
}

struct CommandLine : PassPipelineOptions<CommandLine> {
  Option<std::string> target{*this, "target", llvm::cl::desc("The architecture")};
  Option<bool> general{*this, "general", llvm::cl::desc("Assume nothing of the tensors")};
  Option<std::string> startAfter{*this, "start-after", llvm::cl::desc("Start behind this pass")};
  Option<std::string> stopAfter{*this, "stop-after", llvm::cl::desc("End with this pass")};
};

} // namespace

SmallVector<StringRef> pipelinePasses() {
  return llvm::map_to_vector(steps({}), [](const Step &step) { return step.pass->getArgument(); });
}

LogicalResult buildPipeline(OpPassManager &manager, const PipelineOptions &options) {
  bool started = options.startAfter.empty();
  for (Step &step : steps(options)) {
    StringRef name = step.pass->getArgument();
    if (started) {
      std::optional<StringRef> anchor = step.pass->getOpName();
      OpPassManager &own = anchor == ModuleOp::getOperationName() ? manager : manager.nest(*anchor);
      own.addPass(std::move(step.pass));
      if (step.isCleaned)
        addCleanup(&own == &manager ? manager.nest<tile::KernelOp>() : own);
      if (options.hooks.extend)
        options.hooks.extend(name, own);
    }
    started |= name == options.startAfter;
    if (name == options.stopAfter)
      return success(started);
  }
  return success(started && options.stopAfter.empty());
}

LogicalResult runPipeline(ModuleOp module, const PipelineOptions &options) {
  PassManager manager(module.getContext());
  if (failed(buildPipeline(manager, options)))
    return module.emitError("the pipeline has no such passes to start and stop after");
  if (options.hooks.instrument)
    options.hooks.instrument(manager);
  return manager.run(module);
}

void registerPipeline() {
  registerExpandPasses();
  registerPipelinePasses();
  registerTransformsPasses();
  registerConversionPasses();
  registerBlockToWavePasses();
  registerWaveLevelPasses();
  registerPassPipeline(
      "hkc-pipeline", "Lowers the tile dialect to the wave dialect",
      [](OpPassManager &manager, StringRef text,
         function_ref<LogicalResult(const Twine &)> fail) -> LogicalResult {
        CommandLine flags;
        if (failed(flags.parseFromString(text)))
          return failure();
        if (succeeded(buildPipeline(manager, {.target = {flags.target, flags.general},
                                              .startAfter = flags.startAfter,
                                              .stopAfter = flags.stopAfter})))
          return success();
        return fail("'start-after' and 'stop-after' each name a pass, in this order: " +
                    llvm::join(pipelinePasses(), ", "));
      },
      [](function_ref<void(const mlir::detail::PassOptions &)> describe) {
        describe(CommandLine());
      });
}

} // namespace hkc
