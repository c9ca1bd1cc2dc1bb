// Gives a task the start of its shared memory as an argument, ahead of its point.

#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/WavePasses.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_MOVETOPAGEPASS
#include "hkc/Transforms/WavePasses.h.inc"

namespace {
struct MoveToPagePass : impl::MoveToPagePassBase<MoveToPagePass> {
  void runOnOperation() override {
    wave::KernelOp task = getOperation();
    if (!task.getTask()) {
      task.emitError("only a task has a page");
      return signalPassFailure();
    }
    auto b = ImplicitLocOpBuilder::atBlockBegin(withName(task.getLoc(), {}), task.getBody());
    SmallVector<Attribute> inputs(task.getInputs().getValue());
    Value page = task.getBody()->insertArgument(inputs.size() - 1, b.getIntegerType(32, false),
                                                withName(task.getLoc(), "page"));
    inputs.insert(std::prev(inputs.end()),
                  b.getAttr<wave::ArgumentAttr>(wave::ArgumentKind::Page, StringAttr(), 0));
    task.setInputsAttr(b.getArrayAttr(inputs));
    task.walk([&](wave::SharedBaseOp base) {
      b.setInsertionPoint(base);
      base.replaceAllUsesWith(Value(Expr(b, page) + int64_t(base.getOffset())));
      base.erase();
    });
  }
};
} // namespace

} // namespace hkc
