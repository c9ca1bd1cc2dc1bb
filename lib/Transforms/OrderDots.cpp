// Asynchronous dots end in the order that they start, and are waited for at their first use.

#include "hkc/Analysis/Dots.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_ORDERDOTSPASS
#include "hkc/Transforms/Passes.h.inc"

/// Arithmetic with one use is evaluated there anyway, and need not hold `next` up.
static void sinkUsersBehind(Operation *op, block::DotOp next) {
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    if (!isa<tile::MapOp>(user) || !user->hasOneUse() || user->getBlock() != next->getBlock() ||
        next->isBeforeInBlock(user))
      continue;
    sinkUsersBehind(user, next);
    Operation *own = *user->user_begin();
    if (isa<tile::MapOp>(own) && own->getBlock() == next->getBlock() && next->isBeforeInBlock(own))
      user->moveBefore(own);
  }
}

namespace {
struct OrderDotsPass : KernelPass<impl::OrderDotsPassBase<OrderDotsPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](scf::ForOp loop) {
      auto dots = llvm::filter_to_vector(loop.getOps<block::DotOp>(), [&](block::DotOp dot) {
        return findAtom(kernel.target(), dot.getAtom())->readsShared();
      });
      // Groups that never meet drift apart at each early wait, and so fill each other's gaps.
      if (llvm::none_of(dots,
                        [&](block::DotOp dot) { return dot.getAxis() == dots[0].getOuterAxis(); }))
        return;
      for (auto [first, second] : llvm::zip(dots, llvm::drop_begin(dots))) {
        if (!isZero(first.getSum()) || !isZero(second.getSum()) || !first->isBeforeInBlock(second))
          continue;
        sinkUsersBehind(first, second);
        if (firstUserOf(second)->isBeforeInBlock(firstUserOf(first)))
          first->moveAfter(second);
      }
    });
    return success();
  }
};
} // namespace

} // namespace hkc
