// A product that lanes add to an accumulator needs registers of its own. One slice at a time needs
// fewer, and so leaves room for a taller tile.

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Loops.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SLICEPRODUCTSPASS
#include "hkc/Transforms/Passes.h.inc"

static void slice(Kernel kernel, block::DotOp dot) {
  const MatrixAtom &atom = *findAtom(kernel.target(), dot.getAtom());
  const Layout &layout = *block::layoutOf(dot.getType());
  tile::MapOp sum = promotionOf(dot);
  if (!sum || !atom.readsShared() || atom.isSparse() || !isZero(dot.getSum()) ||
      layout.numRegisters() < kLeastSliced || slicesOf(dot, atom).empty() ||
      LoopSchedule(dot->getParentOp()).takesTurns)
    return;
  Operation *scaled = *dot->user_begin();
  if (scaled != sum && (!sum->hasAttr(block::kFused) || sum.getInputs()[0] != scaled->getResult(0)))
    return;
  if (scaled != sum)
    scaled->moveBefore(sum);
  dot->moveBefore(scaled);
  dot.setSliced(true);
}

namespace {
struct SliceProductsPass
    : KernelPass<impl::SliceProductsPassBase<SliceProductsPass>, Form::LaidOut> {
  LogicalResult runOn(Kernel kernel) override {
    SmallVector<block::DotOp> dots;
    kernel->walk([&](block::DotOp dot) { dots.push_back(dot); });
    for (block::DotOp dot : dots)
      slice(kernel, dot);
    return success();
  }
};
} // namespace

} // namespace hkc
