// Lets each asynchronous dot run until its result, or its operands' memory, is needed.

#include "hkc/Analysis/Dots.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_FINISHDOTSPASS
#include "hkc/Transforms/Passes.h.inc"
namespace {

/// A dot that is running, and the releases of slots that must wait for it.
struct Running {
  block::DotOp dot;
  SmallVector<Operation *> releases;
};

/// Finishes the first `count` dots just before `op`.
void finish(SmallVector<Running> &running, size_t count, Operation *op) {
  if (count == 0)
    return;
  OpBuilder builder(op);
  SmallVector<Value> results;
  for (Running &entry : MutableArrayRef(running).take_front(count))
    if (!isContinued(entry.dot) || !(*entry.dot->user_begin())->isBeforeInBlock(op))
      results.push_back(entry.dot);
  auto finish =
      block::FinishOp::create(builder, running[count - 1].dot.getLoc(),
                              ValueRange(results).getTypes(), results, running.size() - count);
  for (auto [before, after] : llvm::zip(results, finish.getResults()))
    before.replaceAllUsesExcept(after, finish);
  // A product that may be skipped takes the wait into its branch.
  Operation *next = op->hasAttr(block::kUsuallyOne) ? op->getNextNode() : op;
  for (Running &entry : MutableArrayRef(running).take_front(count))
    for (Operation *release : entry.releases)
      release->moveBefore(next);
  running.erase(running.begin(), running.begin() + count);
}

/// A ring's slot stays as it is until its release. Other buffers are guarded by barriers.
bool readsOnlyRings(block::DotOp dot) {
  return llvm::all_of(dot->getOperands(), [](Value operand) {
    return !isa<block::BufferType>(operand.getType()) || block::allocOf(operand).getResident();
  });
}

/// A turn lasts from a dot until this group would next wait for its own dots, or for the other.
void markTurns(Block &block) {
  bool held = false;
  for (Operation &op : block) {
    TypeSwitch<Operation *>(&op)
        .Case([&](block::DotOp dot) {
          dot.setWaitsTurn(dot.getTakesTurns() && !std::exchange(held, true));
        })
        .Case<block::FinishOp, block::BarrierOp>(
            [&](auto waits) { waits.setPassesTurn(std::exchange(held, false)); });
  }
}

/// A release is delayed past later waits, but only those for copies that the producer issues before
/// it needs the released slot again.
void finishIn(Block &block, const Target &target) {
  SmallVector<Running> running;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (isa<block::ReleaseOp>(op) && !running.empty()) {
      running.back().releases.push_back(op);
      continue;
    }
    auto needs = [&](Running &entry) {
      return (llvm::is_contained(op->getOperands(), entry.dot.getResult()) &&
              !isContinued(entry.dot)) ||
             (isa<block::BarrierOp, block::WriteOp, block::WritePartOp>(op) &&
              !readsOnlyRings(entry.dot));
    };
    auto dot = dyn_cast<block::DotOp>(op);
    // Its loop may have been peeled or folded away.
    if (dot && !promotionOf(dot))
      dot.setSliced(false);
    bool all = op->getNumRegions() > 0 || op->hasTrait<OpTrait::IsTerminator>() ||
               (dot && dot.getSliced());
    finish(running,
           all ? running.size() : running.rend() - llvm::find_if(llvm::reverse(running), needs),
           op);
    if (dot && !dot.getSliced() && findAtom(target, dot.getAtom())->readsShared())
      running.push_back({dot});
  }
}

} // namespace

namespace {
struct FinishDotsPass : KernelPass<impl::FinishDotsPassBase<FinishDotsPass>, Form::Allocated> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](Block *block) {
      finishIn(*block, kernel.target());
      markTurns(*block);
    });
    return success();
  }
};
} // namespace

} // namespace hkc
