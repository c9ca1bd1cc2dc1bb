// Gives each buffer the swizzle that suits every instruction which touches it.

#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SOLVESWIZZLESPASS
#include "hkc/Transforms/Passes.h.inc"

static void solve(const Target &target, block::AllocOp alloc) {
  SharedLayout shared{alloc.getLayout().getValue().digits};
  int bytes = block::bytesOf(alloc.getType()), kept = 0;
  int64_t limit = shared.linearElements();
  SmallVector<SharedAccess, 0> accesses;
  for (Operation *op : block::accessesOf(alloc)) {
    const Layout *layout = nullptr;
    Layout ofRead;
    if (auto read = dyn_cast<block::ReadOp>(op); read && block::layoutOf(read.getType())) {
      layout = &(ofRead = *block::layoutOf(read.getType()));
      ofRead.registers = without(ofRead.registers, block::pairDigitOf(read));
    }
    if (isa<block::WriteOp>(op))
      layout = block::layoutOf(op->getOperand(0));
    // A gather's lanes are known only where it keeps an axis, and it reads single elements.
    if (auto gather = dyn_cast<block::GatherOp>(op); gather && block::layoutOf(gather.getType())) {
      Layout single{{}, block::layoutOf(gather.getType())->lanes};
      accesses.push_back(planAccess(single, shared, bytes, false, target.copyAtoms));
    }
    if (auto copy = dyn_cast<block::CopyOp>(op)) {
      kept = kVectorBytes;
      // Lanes land in order, so the swizzle moves to the source, where it must stay within a row.
      if (target.copiesInOrder())
        limit = countOf(ArrayRef(shared.digits).take_while([&](Digit digit) {
          return digit.axis == shared.digits.front().axis && digit.extent == 2;
        }));
      else
        layout = &copy.getLayout().getValue();
    }
    if (layout)
      accesses.push_back(
          planAccess(*layout, shared, bytes, !isa<block::ReadOp>(op), target.copyAtoms));
  }
  shared.swizzle = solveSwizzle(accesses, shared, bytes, kept, limit);
  alloc.setLayoutAttr(block::SharedAttr::get(alloc.getContext(), shared));
}

namespace {
struct SolveSwizzlesPass : KernelPass<impl::SolveSwizzlesPassBase<SolveSwizzlesPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](block::AllocOp alloc) {
      if (!alloc.getFixed())
        solve(kernel.target(), alloc);
    });
    return success();
  }
};
} // namespace

} // namespace hkc
