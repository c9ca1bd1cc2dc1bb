// A matrix unit leaves each lane a word of a row. Stored so, a row's sectors are half filled.

#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_WIDENSTORESPASS
#include "hkc/Transforms/Passes.h.inc"

static void widen(block::StoreOp store) {
  Value value = store.getValue();
  StringRef along = store.getAlong();
  const Layout *given = block::layoutOf(value);
  auto width = int64_t(store.getWidth());
  if (!given || store.getStaging() || block::bytesOf(value.getType()) != 2 ||
      countOf(given->runAlong(along, width)) != 2 ||
      llvm::any_of(store->getOperands().drop_front(), [&](Value operand) {
        return block::layoutOf(operand) &&
               llvm::is_contained(block::axisNames(operand.getType()), along);
      }))
    return;
  // The lanes that shared the row's first eight elements get eight each.
  Layout layout = *given;
  for (size_t bit : {0, 1}) {
    Digit low{along, 2, int64_t(2) << bit}, high{along, 2, int64_t(8) << bit};
    if (2 * low.stride > width || layout.lanes[bit] != low ||
        !llvm::is_contained(layout.registers, high))
      break;
    layout = layout.traded(bit, high);
  }
  if (layout == *given)
    return;
  Digits run = layout.runAlong(along, width);
  layout.vector = countOf(run);
  run.append(without(layout.registers, run));
  layout.registers = run;
  OpBuilder builder(store);
  store.getValueMutable().set(block::ConvertOp::create(
      builder, value.getLoc(), block::withLayout(value.getType(), layout), value));
}

namespace {
struct WidenStoresPass : KernelPass<impl::WidenStoresPassBase<WidenStoresPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk(widen);
    return success();
  }
};
} // namespace

} // namespace hkc
