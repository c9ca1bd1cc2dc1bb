// Tidies a wave kernel, so that its source reads simply.

#include "hkc/Transforms/WavePasses.h"

#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"
#include "mlir/Transforms/LoopInvariantCodeMotionUtils.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SIMPLIFYWAVEPASS
#include "hkc/Transforms/WavePasses.h.inc"

static void dropUnusedArguments(wave::KernelOp kernel) {
  SmallVector<Attribute> used;
  for (auto [argument, input] : llvm::zip(kernel.getBody()->getArguments(), kernel.getInputs()))
    if (!argument.use_empty())
      used.push_back(input);
  kernel.getBody()->eraseArguments([](BlockArgument argument) { return argument.use_empty(); });
  kernel.setInputsAttr(ArrayAttr::get(kernel.getContext(), used));
}

namespace {
struct SimplifyWavePass : impl::SimplifyWavePassBase<SimplifyWavePass> {
  void foldAndMerge() {
    (void)applyPatternsGreedily(
        getOperation(), FrozenRewritePatternSet(),
        GreedyRewriteConfig().setUseTopDownTraversal().setRegionSimplificationLevel(
            GreedySimplifyRegionLevel::Disabled));
    IRRewriter rewriter(&getContext());
    DominanceInfo dominance(getOperation());
    eliminateCommonSubExpressions(rewriter, dominance, getOperation());
  }

  void runOnOperation() override {
    foldAndMerge();
    getOperation().walk([&](wave::UnrollOp loop) { moveLoopInvariantCode(loop); });
    foldAndMerge();
    if (!getOperation().getTask())
      dropUnusedArguments(getOperation());
  }
};
} // namespace

} // namespace hkc
