// Takes from a task the first copies of what no other task writes, so that they can start before it
// waits for the others.
//
// The commits stay. The first of them then counts all these copies as well, so each wait still
// covers what it did.

#include "hkc/Transforms/WavePasses.h"

#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SPLITSTARTPASS
#include "hkc/Transforms/WavePasses.h.inc"

static bool isArithmetic(Operation *op) {
  return isa<wave::IdOp>(op) || (op->getNumRegions() == 0 && isMemoryEffectFree(op) &&
                                 !isa<wave::VariableOp, wave::GetOp>(op));
}

/// Whether `op` and all in it leave shared memory and the other waves alone, but for starting
/// copies.
static bool mayBePassed(Operation *op) {
  return !op->walk([](Operation *each) {
              return isArithmetic(each) || isa<wave::UnrollOp, wave::VariableOp, wave::GetOp,
                                               wave::SetOp, wave::LoadOp, wave::CopyOp,
                                               wave::CommitCopiesOp, wave::StreamedOp>(each)
                         ? WalkResult::advance()
                         : WalkResult::interrupt();
            }).wasInterrupted();
}

/// The ops of the task's own block that are to run early, with all that they are computed from.
static DenseSet<Operation *> findStart(wave::KernelOp task, const DenseSet<Value> &constants) {
  auto copiesConstant = [&](Operation *op) {
    auto copy = dyn_cast<wave::CopyOp>(op);
    Value base = copy ? copy.getBase() : Value();
    while (auto further = base ? base.getDefiningOp<wave::AdvanceOp>() : nullptr)
      base = further.getBase();
    return constants.contains(base);
  };
  DenseSet<Operation *> start;
  for (Operation &op : *task.getBody()) {
    if (!mayBePassed(&op))
      break;
    bool isEarly = true;
    op.walk([&](Operation *each) {
      isEarly &= isArithmetic(each) || isa<wave::UnrollOp>(each) || copiesConstant(each);
      for (Value operand : each->getOperands())
        if (Operation *source = operand.getDefiningOp(); source && !op.isAncestor(source))
          isEarly &= start.contains(source);
    });
    if (!isEarly)
      continue;
    start.insert(&op);
    if (auto count = dyn_cast_if_present<wave::StreamedOp>(op.getPrevNode());
        count && !isArithmetic(&op) && start.contains(count.getBytes().getDefiningOp()))
      start.insert(count);
  }
  return start;
}

static void split(wave::KernelOp task, ArrayRef<std::string> names) {
  DenseSet<Value> constants;
  for (auto [input, argument] :
       llvm::zip(task.getInputs().getAsRange<wave::ArgumentAttr>(), task.getBody()->getArguments()))
    if (input.getKind() == wave::ArgumentKind::Pointer &&
        llvm::is_contained(names, input.getParameter().getValue()))
      constants.insert(argument);
  DenseSet<Operation *> start = findStart(task, constants);
  if (llvm::all_of(start, isArithmetic))
    return;

  OpBuilder b(task);
  auto early = cast<wave::KernelOp>(b.clone(*task));
  early.setSymName((task.getSymName() + "_start").str());
  auto backwards = [](wave::KernelOp kernel) {
    return llvm::to_vector(llvm::make_pointer_range(llvm::reverse(*kernel.getBody())));
  };
  SmallVector<Operation *> ops = backwards(task), twins = backwards(early);
  for (auto [op, twin] : llvm::zip(ops, twins)) {
    bool moves = start.contains(op) && !isArithmetic(op);
    if (!moves && twin->use_empty())
      twin->erase();
    if (moves || (isArithmetic(op) && op->use_empty()))
      op->erase();
  }
}

namespace {
struct SplitStartPass : impl::SplitStartPassBase<SplitStartPass> {
  using Base::Base;

  void runOnOperation() override {
    for (wave::KernelOp task : llvm::to_vector(getOperation().getOps<wave::KernelOp>()))
      if (task.getTask() == wave::TaskLevel::Workgroup)
        split(task, constants);
  }
};
} // namespace

} // namespace hkc
