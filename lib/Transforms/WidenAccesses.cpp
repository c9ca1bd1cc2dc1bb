// A matrix unit leaves each lane a word of a row. Accessed so, a row's sectors are half filled.

#include "hkc/Analysis/Loops.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_WIDENACCESSESPASS
#include "hkc/Transforms/Passes.h.inc"

/// The type of `value` in which the lanes that share a row's first eight elements have eight each,
/// or null if `access` would gain nothing.
static Type widened(auto access, Value value) {
  StringRef along = access.getAlong();
  const Layout *given = block::layoutOf(value);
  auto width = int64_t(access.getWidth());
  if (!given || block::bytesOf(value.getType()) != 2 ||
      countOf(given->runAlong(along, width)) != 2 ||
      llvm::any_of(llvm::concat<Value>(access.getIndices(), access.getMasks()), [&](Value operand) {
        return block::layoutOf(operand) &&
               llvm::is_contained(block::axisNames(operand.getType()), along);
      }))
    return {};
  Layout layout = *given;
  for (size_t bit : {0, 1}) {
    Digit low{along, 2, int64_t(2) << bit}, high{along, 2, int64_t(8) << bit};
    if (2 * low.stride > width || layout.lanes[bit] != low ||
        !llvm::is_contained(layout.registers, high))
      break;
    layout = layout.traded(bit, high);
  }
  if (layout == *given)
    return {};
  Digits run = layout.runAlong(along, width);
  layout.vector = countOf(run);
  run.append(without(layout.registers, run));
  layout.registers = run;
  return block::withLayout(value.getType(), layout);
}

static void widenStore(block::StoreOp store) {
  Value value = store.getValue();
  if (Type type = store.getStaging() ? Type() : widened(store, value)) {
    OpBuilder builder(store);
    store.getValueMutable().set(block::ConvertOp::create(builder, value.getLoc(), type, value));
  }
}

/// A single row is shared by many lanes, and a load beside dots is prefetched.
static void widenLoad(block::LoadOp load) {
  Type own = load.getType(), type = widened(load, load);
  if (!type || tile::axesOf(own).size() < 2 || LoopSchedule(load->getParentOp()).hasDots)
    return;
  OpBuilder builder(firstUserOf(load));
  auto narrow = block::ConvertOp::create(builder, load.getLoc(), own, load);
  load.getResult().replaceAllUsesExcept(narrow, narrow);
  load.getResult().setType(type);
}

namespace {
struct WidenAccessesPass : KernelPass<impl::WidenAccessesPassBase<WidenAccessesPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk(widenStore);
    kernel->walk(widenLoad);
    return success();
  }
};
} // namespace

} // namespace hkc
