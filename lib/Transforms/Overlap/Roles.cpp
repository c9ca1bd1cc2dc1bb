// Moves the ops that a plan gives to a producer onto waves of their own.
//
// The producer is the slice of the kernel that decides when those ops run and with what. It meets
// the other waves at rings where its copies have them, and otherwise passes the same barriers. It
// ends after its last op.

#include "Roles.h"

#include "../Boxes.h"
#include "Plan.h"

#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_SPLITROLESPASS
#include "hkc/Transforms/Passes.h.inc"

namespace {

class Splitter {
public:
  Splitter(Kernel kernel, Meeting meeting)
      : kernel(kernel), meeting(meeting), b(kernel->getLoc(), kernel->getContext()) {}

  LogicalResult run() {
    SetVector<Operation *> moved;
    kernel->walk([&](Operation *op) {
      auto step = op->getAttrOfType<block::StepAttr>(block::kStep);
      std::optional<block::Fill> fill = block::fillOf(op);
      if (!step || !step.getProducer() || fill.has_value() != (meeting == Meeting::Rings))
        return;
      op->removeAttr(block::kStep);
      moved.insert(op);
      if (fill ? fill->ring.empty() : !isa<block::CopyOp, block::WaitOp>(op))
        obstacle = op;
      else if (fill)
        ringed[fill->ring[0].get()].push_back(op);
    });
    if (moved.empty())
      return success();
    Operation *start = startOfRoles(kernel);
    if (!kernel.body().getOps<block::RoleOp>().empty() ||
        !start->isBeforeInBlock(kernel.body().findAncestorOpInBlock(*moved.front())))
      return moved.front()->emitOpError(
          "must follow the shapes and rings of a kernel with no roles");
    Operation *last = kernel.body().findAncestorOpInBlock(*moved.back());
    if (meeting == Meeting::Barriers)
      kernel->walk([&](block::AllocOp alloc) { alloc->moveBefore(start); });
    b.setInsertionPointAfter(start);
    role = block::RoleOp::create(b);
    Block &producer = role.getProducer().emplaceBlock(),
          &consumer = role.getConsumer().emplaceBlock();
    consumer.getOperations().splice(consumer.end(), kernel.body().getOperations(),
                                    std::next(role->getIterator()), kernel.body().end());
    for (Operation &statement : llvm::make_range(consumer.begin(), std::next(last->getIterator())))
      statement.walk([&](Operation *op) {
        bool inStep = meeting == Meeting::Barriers;
        if (moved.contains(op) || (inStep && isa<block::BarrierOp>(op)))
          need(op);
        if (inStep && isa<block::MeetOp>(op))
          obstacle = op;
      });
    for (size_t next = 0; next < values.size(); ++next)
      follow(values[next]);
    if (obstacle)
      return obstacle->emitError("a producer cannot repeat this, and so cannot keep step with "
                                 "the other waves; 'overlap = pingpong' fits");
    b.setInsertionPointToEnd(&producer);
    copy(consumer);
    for (Operation *op : moved)
      op->erase();
    return success();
  }

private:
  void need(Operation *op) {
    if (op == role || !ops.insert(op).second)
      return;
    auto loop = dyn_cast<scf::ForOp>(op);
    values.insert_range(loop ? op->getOperands().take_front(loop.getNumControlOperands())
                             : op->getOperands());
    if (isa<scf::WhileOp>(op))
      obstacle = op;
    need(op->getParentOp());
  }

  void follow(Value value) {
    Operation *source = value.getDefiningOp();
    Operation *owner = source ? source : value.getParentBlock()->getParentOp();
    if (!role->isAncestor(owner))
      return;
    need(owner);
    if (isa<scf::IfOp>(owner) && !isa<tile::TileType>(value.getType())) {
      values.insert_range(sourcesOf(cast<OpResult>(value)));
      return;
    }
    auto loop = dyn_cast<scf::ForOp>(owner);
    if (!loop && (!source || !(isRepeatable(source) || isa<block::SlotOp>(source))))
      obstacle = owner;
    if (!loop || value == loop.getInductionVar())
      return;
    unsigned position = source ? cast<OpResult>(value).getResultNumber()
                               : cast<BlockArgument>(value).getArgNumber() - 1;
    values.insert_range(ArrayRef<Value>{loop.getResult(position), loop.getInitArgs()[position],
                                        loop.getYieldedValues()[position]});
  }

  /// The copies of those of `all` that stand for the needed results of `op`.
  SmallVector<Value> keptFor(Operation *op, ValueRange all) const {
    SmallVector<Value> some;
    for (auto [value, result] : llvm::zip(all, op->getResults()))
      if (values.contains(result))
        some.push_back(copies.lookupOrDefault(value));
    return some;
  }

  void copyBranch(scf::IfOp branch) {
    SmallVector<Value> results = keptFor(branch, branch.getResults());
    auto twin = scf::IfOp::create(b, branch.getLoc(), ValueRange(results).getTypes(),
                                  copies.lookupOrDefault(branch.getCondition()));
    OpBuilder::InsertionGuard guard(b);
    for (auto [from, to] : llvm::zip(branch->getRegions(), twin->getRegions()))
      if (!from.empty()) {
        b.createBlock(&to);
        copy(from.front());
        scf::YieldOp::create(b, keptFor(branch, from.front().getTerminator()->getOperands()));
      }
    copies.map(results, twin.getResults());
  }

  void copyLoop(scf::ForOp loop) {
    auto kept = [&](ValueRange all) { return keptFor(loop, all); };
    auto body = [&](OpBuilder &at, Location, Value variable, ValueRange carried) {
      OpBuilder::InsertionGuard guard(b);
      b.setInsertionPointToEnd(at.getInsertionBlock());
      variable.setLoc(loop.getInductionVar().getLoc());
      copies.map(loop.getInductionVar(), variable);
      for (auto [from, to] : llvm::zip(kept(loop.getRegionIterArgs()), carried)) {
        copies.map(from, to);
        Value(to).setLoc(from.getLoc());
      }
      copy(*loop.getBody());
      scf::YieldOp::create(b, kept(loop.getYieldedValues()));
    };
    auto twin =
        scf::ForOp::create(b, loop.getLoc(), copies.lookupOrDefault(loop.getLowerBound()),
                           copies.lookupOrDefault(loop.getUpperBound()),
                           copies.lookupOrDefault(loop.getStep()), kept(loop.getInitArgs()), body);
    for (StringRef mark : {block::kUnrolled, block::kTurns})
      if (Attribute value = loop->getAttr(mark))
        twin->setAttr(mark, value);
    copies.map(kept(loop.getResults()), twin.getResults());
  }

  void copy(Block &block) {
    for (Operation &op : block) {
      if (!ops.contains(&op))
        continue;
      if (auto loop = dyn_cast<scf::ForOp>(op)) {
        copyLoop(loop);
      } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
        copyBranch(branch);
      } else if (std::optional<block::Fill> fill = block::fillOf(&op)) {
        copyFill(&op, *fill);
      } else {
        LoopPlan::eraseStep(b.clone(op, copies));
      }
    }
  }

  /// The first copy to a ring waits for a slot, and the last hands it over.
  void copyFill(Operation *op, const block::Fill &fill) {
    Value ring = fill.ring[0].get(), buffer = fill.buffer->get();
    ArrayRef<Operation *> all = ringed[ring];
    b.setLoc(withName(op->getLoc(), {}));
    Value &turn = turns[ring];
    if (op == all.front())
      turn = block::AcquireOp::create(b, b.getIntegerType(32, false), ring);
    Value slot = block::SlotOp::create(b, buffer.getType(), buffer, turn, 0);
    b.clone(*op, copies)->setOperand(fill.buffer->getOperandNumber(), slot);
    if (op == all.back())
      block::ReleaseOp::create(b, ring);
  }

  Kernel kernel;
  Meeting meeting;
  ImplicitLocOpBuilder b;
  block::RoleOp role;
  /// What the producer needs, and something among that which it cannot do.
  DenseSet<Operation *> ops;
  SetVector<Value> values;
  Operation *obstacle = nullptr;
  IRMapping copies;
  /// By ring: the copies that signal it, and the producer's turn.
  DenseMap<Value, SmallVector<Operation *>> ringed;
  DenseMap<Value, Value> turns;
};

struct SplitRolesPass : KernelPass<impl::SplitRolesPassBase<SplitRolesPass>, Form::Allocated> {
  LogicalResult runOn(Kernel kernel) override { return splitRoles(kernel, Meeting::Barriers); }
};

} // namespace

LogicalResult splitRoles(Kernel kernel, Meeting meeting) { return Splitter(kernel, meeting).run(); }

} // namespace hkc
