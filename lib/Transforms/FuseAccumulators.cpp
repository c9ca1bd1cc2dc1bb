// Turns `x + dot(..., 0)` into `dot(..., x)`.

#include "hkc/Analysis/Dots.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_FUSEACCUMULATORSPASS
#include "hkc/Transforms/Passes.h.inc"

static void fuse(Kernel kernel, block::DotOp dot) {
  if (!dot->hasOneUse() || !isZero(dot.getSum()) ||
      sumsApart(kernel, *findAtom(kernel.target(), dot.getAtom())))
    return;
  tile::MapOp add = dyn_cast<tile::MapOp>(*dot->user_begin());
  if (!add || add.getKind() != tile::MapKind::Add || add->getBlock() != dot->getBlock())
    return;
  Value other = add.getInputs()[add.getInputs()[0] == dot.getResult() ? 1 : 0];
  if (other.getType() != dot.getType())
    return;
  dot->moveBefore(add);
  dot.getSumMutable().set(other);
  dot->setLoc(withName(dot.getLoc(), tile::nameOf(add.getLoc())));
  add.replaceAllUsesWith(dot.getResult());
  add.erase();
}

namespace {
struct FuseAccumulatorsPass
    : KernelPass<impl::FuseAccumulatorsPassBase<FuseAccumulatorsPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<block::DotOp> dots;
    kernel->walk([&](block::DotOp dot) { dots.push_back(dot); });
    for (block::DotOp dot : dots)
      fuse(kernel, dot);
    return success();
  }
};
} // namespace

} // namespace hkc
