// Offers each op to the patterns, in order, and cuts basic blocks that grow long.

#include "hkc/Distribution/Patterns.h"

#include "mlir/Rewrite/PatternApplicator.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

/// About how many instructions a lane spends on an op.
static int64_t instructionsFor(Operation *op) {
  constexpr int64_t access = 4, function = 16, sine = 100;
  int64_t each = 1, count = 1;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (const Layout *layout = block::layoutOf(value))
      count = std::max(count, layout->numRegisters());
  if (auto map = dyn_cast<tile::MapOp>(op)) {
    MapKind kind = map.getKind();
    if (kind == MapKind::Sin || kind == MapKind::Cos)
      each = sine;
    else if (tile::isRealFunction(kind) || (kind >= MapKind::Div && kind <= MapKind::Cdiv))
      each = function;
    each *= block::bytesOf(map.getType()) == 8 ? 2 : 1;
  } else if (isa<block::LoadOp, block::StoreOp, block::AtomicOp, block::GatherOp,
                 block::WritePartOp>(op)) {
    each = access;
  }
  return each * count;
}

Walker::Walker(Kernel kernel, WaveBuilder &b, Fragments &fragments)
    : kernel(kernel), b(b), fragments(fragments) {
  // A GEMM's prologue and epilogue gain from being scheduled whole.
  constexpr int64_t usualBlock = 1000, blockBesideDots = 8000;
  longestBlock = usualBlock;
  kernel->walk([&](block::DotOp) { longestBlock = blockBesideDots; });
}

LogicalResult Walker::run(RewritePatternSet patterns, ArrayRef<Extension *> added) {
  extensions = added;
  for (Extension *extension : extensions)
    extension->addPatterns(patterns);
  FrozenRewritePatternSet frozen(std::move(patterns));
  WalkResult checked = kernel.body().walk([&](Operation *op) -> WalkResult {
    if (frozen.getOpSpecificNativePatterns().contains(op->getName()))
      return WalkResult::advance();
    return op->emitOpError("has no lowering on ") << kernel.target().name;
  });
  if (checked.wasInterrupted())
    return failure();
  PatternApplicator chosen(frozen);
  chosen.applyDefaultCostModel();
  llvm::SaveAndRestore during(applicator, &chosen);
  lowerBlock(kernel.body());
  return success();
}

void Walker::lowerBlock(Block &block) {
  // The work beside dots is scheduled with them, and so stays in one piece.
  bool mayCut = block.getOps<block::DotOp>().empty();
  auto isPending = [&](Value value) { return block::layoutOf(value) && !fragments.lookup(value); };
  PatternRewriter unused(b.getContext());
  SmallVector<Value> recent;
  for (Operation &op : block) {
    blockLength = mayCut && op.getNumRegions() == 0 ? blockLength + instructionsFor(&op) : 0;
    b.setLoc(withName(op.getLoc(), {}));
    for (Extension *extension : extensions)
      extension->before(&op);
    // Every kind of op has a pattern that takes all of them.
    (void)applicator->matchAndRewrite(&op, unused);
    for (Extension *extension : extensions)
      extension->after(&op);
    llvm::append_range(recent, op.getResults());
    if (!isBlockFull() || llvm::any_of(extensions, std::mem_fn(&Extension::keepsBlockOpen)) ||
        llvm::any_of(op.getResults(), isPending))
      continue;
    // Without pins, LLVM would sink the arithmetic into the block that uses it.
    for (Value value : std::exchange(recent, {}))
      if (fragments.lookup(value) && value.getDefiningOp<tile::MapOp>() &&
          fragments.isUsedAfter(value, &op))
        b.pin(fragments.lookup(value));
    wave::HintOp::create(b, wave::HintKind::EndBlock);
    blockLength = 0;
  }
}

} // namespace hkc
