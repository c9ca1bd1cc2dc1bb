// Parts a task's two roles. The producer reads only what no task writes, and so waits for no event.

#include "hkc/Transforms/WavePasses.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SPLITPRODUCERPASS
#include "hkc/Transforms/WavePasses.h.inc"

static scf::IfOp rolesOf(wave::KernelOp task) {
  for (scf::IfOp branch : task.getBody()->getOps<scf::IfOp>())
    if (branch->hasAttr(wave::kRoles))
      return branch;
  return {};
}

static void keepRole(wave::KernelOp task, bool produces) {
  scf::IfOp roles = rolesOf(task);
  IRRewriter rewriter(task.getContext());
  if (Block *kept = produces ? roles.thenBlock() : roles.elseBlock()) {
    kept->getTerminator()->erase();
    rewriter.inlineBlockBefore(kept, roles);
  }
  roles.erase();
}

namespace {
struct SplitProducerPass : impl::SplitProducerPassBase<SplitProducerPass> {
  void runOnOperation() override {
    for (wave::KernelOp task : llvm::to_vector(getOperation().getOps<wave::KernelOp>())) {
      if (!task.getTask() || !rolesOf(task))
        continue;
      auto producer = cast<wave::KernelOp>(OpBuilder(task).clone(*task));
      producer.setSymName((task.getSymName() + "_producer").str());
      keepRole(producer, /*produces=*/true);
      keepRole(task, /*produces=*/false);
    }
  }
};
} // namespace

} // namespace hkc
