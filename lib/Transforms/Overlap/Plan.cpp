// Reads and writes a loop's plan, and checks that carrying it out keeps the loop's meaning.

#include "Plan.h"

#include "hkc/Analysis/Ordering.h"

using namespace mlir;

namespace hkc {

static block::StepAttr stepOf(Operation *op) {
  auto step = op->getAttrOfType<block::StepAttr>(block::kStep);
  return step ? step : block::StepAttr::get(op->getContext(), 0, 0, false);
}

static void setStep(Operation *op, int64_t stage, int64_t cluster) {
  bool producer = stepOf(op).getProducer();
  if (stage || cluster || producer)
    op->setAttr(block::kStep, block::StepAttr::get(op->getContext(), stage, cluster, producer));
  else
    op->removeAttr(block::kStep);
}

LoopPlan::LoopPlan(scf::ForOp loop)
    : loop(loop), common(loop->getAttrOfType<block::PlanAttr>(block::kPlan)) {
  SmallVector<std::pair<block::StepAttr, Operation *>> all;
  for (Operation &op : loop.getBody()->without_terminator()) {
    all.emplace_back(stepOf(&op), &op);
    if (auto alloc = dyn_cast<block::AllocOp>(op); alloc && alloc.getTurns())
      buffers.push_back(alloc);
  }
  llvm::stable_sort(all,
                    [](auto a, auto b) { return a.first.getCluster() < b.first.getCluster(); });
  for (auto [step, op] : all) {
    steps[op] = {step.getStage(), order.size()};
    order.push_back(op);
  }
  steps[loop.getBody()->getTerminator()] = {0, order.size()};
}

void LoopPlan::write(scf::ForOp loop, block::PlanAttr plan, ArrayRef<Operation *> order,
                     const DenseMap<Operation *, int64_t> &stages) {
  loop->setAttr(block::kPlan, plan);
  int64_t cluster = 0;
  for (auto [place, op] : llvm::enumerate(order)) {
    cluster += place > 0 && op->isBeforeInBlock(order[place - 1]);
    setStep(op, stages.lookup(op), cluster);
  }
}

LogicalResult LoopPlan::replace(scf::ForOp loop, function_ref<LogicalResult(const LoopPlan &)> by) {
  block::StepAttr step = stepOf(loop);
  Block *body = loop->getBlock();
  Operation *before = loop->getPrevNode(), *behind = loop->getNextNode();
  if (failed(by(LoopPlan(loop))))
    return failure();
  for (Operation *op = before ? before->getNextNode() : &body->front(); op != behind;
       op = op->getNextNode())
    setStep(op, step.getStage(), step.getCluster());
  return success();
}

void LoopPlan::eraseStep(Operation *op) { setStep(op, 0, 0); }

void LoopPlan::erase(scf::ForOp loop) {
  loop->removeAttr(block::kPlan);
  for (Operation &op : *loop.getBody())
    eraseStep(&op);
}

int64_t LoopPlan::stage(Operation *op) const {
  return steps.lookup(loop.getBody()->findAncestorOpInBlock(*op)).stage;
}

size_t LoopPlan::place(Operation *op) const {
  return steps.lookup(loop.getBody()->findAncestorOpInBlock(*op)).place;
}

block::AllocOp LoopPlan::turning(Operation *op) const {
  Value buffer = TypeSwitch<Operation *, Value>(op)
                     .Case<block::CopyOp, block::WriteOp, block::WaitOp>(
                         [](auto own) { return own.getBuffer(); })
                     .Default(Value());
  auto alloc = buffer ? buffer.getDefiningOp<block::AllocOp>() : nullptr;
  return llvm::is_contained(buffers, alloc) ? alloc : nullptr;
}

bool LoopPlan::fetches(Operation *op) const {
  return isa<block::CopyOp>(op) ? bool(turning(op)) : isa<block::LoadOp>(op) && lead(op) > 0;
}

FailureOr<SetVector<Operation *>> LoopPlan::slice(scf::ForOp loop, Operation *op) {
  auto inputs = llvm::filter_to_vector(
      op->getOperands(), [](Value input) { return !isa<block::BufferType>(input.getType()); });
  auto slice = sliceWithin(loop, inputs, loop.getInductionVar(), isRepeatable);
  if (failed(slice) || changesIn(loop, op->getOperand(0)))
    return failure();
  slice->insert(op);
  return slice;
}

Operation *LoopPlan::filler(block::AllocOp buffer) {
  auto fillers =
      llvm::filter_to_vector(buffer->getUsers(), llvm::IsaPred<block::CopyOp, block::WriteOp>);
  return fillers.size() == 1 ? fillers[0] : nullptr;
}

StringRef LoopPlan::faultOfOperands(Operation *op) const {
  if (fetches(op))
    return succeeded(slice(loop, op)) ? ""
                                      : "cannot run early: its tensor may change, or its place "
                                        "depends on what the loop computes";
  if (lead(op) > 0 && !turning(op) && !isa<block::BarrierOp>(op))
    return "cannot run early: only a load can, or what fills a buffer that turns";
  WalkResult ready = op->walk([&](Operation *user) {
    for (Value operand : user->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (operand.getParentBlock() != loop.getBody() || llvm::is_contained(buffers, source))
        continue;
      if (source
              ? stage(source) > stage(op) || (stage(source) == stage(op) && !precedes(source, op))
              : lead(op) > 0)
        return WalkResult::interrupt();
    }
    return WalkResult::advance();
  });
  return ready.wasInterrupted() ? "would run before its operands are ready" : "";
}

StringRef LoopPlan::faultOfLate(Operation *op) const {
  if (common.getStaggered() || op->getNumRegions() > 0 ||
      !(isMemoryEffectFree(op) || isa<block::AcquireOp, block::ReleaseOp>(op)))
    return "cannot run late: only arithmetic and a ring's use can, where waves are not staggered";
  for (Value operand : op->getOperands())
    if (!isa<tile::TileType>(operand.getType()) && !operand.getType().isIntOrFloat() &&
        !isa<block::SlotOp, block::AcquireOp, block::ReleaseOp>(op) &&
        stage(operand.getDefiningOp() ? operand.getDefiningOp() : loop) != 1)
      return "cannot run late: its buffer would not be held";
  if (llvm::any_of(op->getOperands(), [&](Value operand) {
        return isa<tile::TileType>(operand.getType()) && !block::layoutOf(operand) &&
               !loop.isDefinedOutsideOfLoop(operand) && stage(operand.getDefiningOp()) != 1;
      }))
    return "cannot run late: a tile with no layout cannot be carried";
  for (OpOperand &use : op->getUses())
    if (isa<scf::YieldOp>(use.getOwner()) && use.getOwner()->getParentOp() == loop)
      for (Operation *user : loop.getRegionIterArg(use.getOperandNumber()).getUsers())
        if (stage(user) != 1 && !precedes(op, user))
          return "would give its result after the next iteration has used it";
  return "";
}

StringRef LoopPlan::faultOfBuffer(block::AllocOp buffer) const {
  Operation *fill = filler(buffer), *wait = nullptr;
  if (!fill || fill->getBlock() != loop.getBody() || stage(fill) > 0)
    return "needs one copy or write, in the loop itself and not late";
  auto isAfter = [&](Operation *first, Operation *then) {
    return stage(first) < stage(then) || (stage(first) == stage(then) && precedes(first, then));
  };
  for (Operation *user : buffer->getUsers())
    if (isa<block::WaitOp>(user) &&
        (std::exchange(wait, user) || user->getBlock() != loop.getBody()))
      return "needs at most one wait, in the loop itself";
  if (isa<block::CopyOp>(fill) != bool(wait) || (wait && !isAfter(fill, wait)))
    return "needs a wait after its copy, and none after a write";
  for (Operation *user : buffer->getUsers()) {
    if (user == fill || user == wait)
      continue;
    if (!isa<block::ReadOp, block::GatherOp, block::DotOp>(user) || stage(user) != 0 ||
        !isAfter(wait ? wait : fill, user))
      return "would be read before it is full";
    if (lead(fill) + precedes(fill, user) > common.getSlots())
      return "would be refilled before it is read; it needs more slots";
  }
  return "";
}

LogicalResult LoopPlan::verify() const {
  Operation *lastEffect = nullptr;
  for (Operation *op : order) {
    StringRef fault = faultOfOperands(op);
    if (fault.empty() && stage(op) > 0)
      fault = faultOfLate(op);
    if (auto buffer = dyn_cast<block::AllocOp>(op); fault.empty() && buffer && buffer.getTurns())
      fault = faultOfBuffer(buffer);
    if (!fault.empty())
      return op->emitOpError(fault);
    bool isFree = stage(op) != 0 || isMemoryEffectFree(op) || isa<block::AllocOp>(op) ||
                  llvm::any_of(op->getOperands(), [&](Value operand) {
                    return llvm::is_contained(buffers, operand.getDefiningOp());
                  });
    if (isFree)
      continue;
    if (lastEffect && op->isBeforeInBlock(lastEffect))
      return op->emitOpError("has effects, and would change places with another op that has");
    lastEffect = op;
  }
  return success();
}

} // namespace hkc
