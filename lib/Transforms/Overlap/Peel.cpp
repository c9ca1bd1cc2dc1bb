// Runs late ops one iteration on. The loop then carries their operands in place of their results.

#include "Peel.h"

#include "EdgeMasks.h"

using namespace mlir;

namespace hkc {
namespace {

class Peeler {
public:
  explicit Peeler(const LoopPlan &plan)
      : plan(plan), loop(plan.loop), b(withName(loop.getLoc(), {}), loop),
        carried(loop.getYieldedValues()) {
    llvm::copy_if(plan.order, std::back_inserter(late), [&](Operation *op) { return isLate(op); });
    SetVector<Value> crossing;
    for (Operation *op : late)
      for (Value operand : llvm::reverse(op->getOperands()))
        if (!loop.isDefinedOutsideOfLoop(operand) && !isLate(operand.getDefiningOp()))
          crossing.insert(operand);
    // An operand takes the place of a result of its type, so an accumulator keeps its registers.
    for (Value operand : crossing) {
      auto *place = llvm::find_if(carried, [&](Value value) {
        return isLate(value.getDefiningOp()) && value.getType() == operand.getType();
      });
      if (place == carried.end())
        place = &carried.emplace_back();
      *place = operand;
      operands.push_back(place - carried.begin());
    }
  }

  void run(const EdgeMasks &masks) {
    Expr lower(b, loop.getLowerBound());
    auto branch =
        scf::IfOp::create(b, loop.getResultTypes(), Value(lower < loop.getUpperBound()), true);
    branch.elseBlock()->clear();
    b.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(b, loop.getInitArgs());

    branch.thenBlock()->clear();
    b.setInsertionPointToEnd(branch.thenBlock());
    scf::ForOp rest = buildRest(lower, buildFirst(lower, masks));
    b.setInsertionPointAfter(rest);
    IRMapping last;
    scf::YieldOp::create(b, buildLate(rest.getResults(), last));
    for (Operation *op : late)
      LoopPlan::eraseStep(last.lookup(op));
    loop.replaceAllUsesWith(branch.getResults());
  }

private:
  bool isLate(Operation *op) const { return op && plan.stage(op) > 0; }

  /// Builds the late ops of the iteration that left `state`, and gives that iteration's results.
  SmallVector<Value> buildLate(ValueRange state, IRMapping &copies) {
    for (size_t place : operands)
      copies.map(carried[place], state[place]);
    for (Operation *op : late)
      b.clone(*op, copies);
    SmallVector<Value> results(state.take_front(loop.getNumResults()));
    for (auto [result, yielded] : llvm::zip(results, loop.getYieldedValues()))
      if (isLate(yielded.getDefiningOp()))
        result = copies.lookup(yielded);
    return results;
  }

  /// Builds the other ops, and gives the state that they leave.
  SmallVector<Value> buildOthers(Value variable, ValueRange before, IRMapping &copies) {
    copies.map(loop.getInductionVar(), variable);
    copies.map(loop.getRegionIterArgs(), before);
    for (Operation &op : loop.getBody()->without_terminator())
      if (!isLate(&op))
        b.clone(op, copies);
    SmallVector<Value> state;
    for (auto [place, value] : llvm::enumerate(carried))
      state.push_back(isLate(value.getDefiningOp()) ? before[place]
                                                    : copies.lookupOrDefault(value));
    return state;
  }

  /// The first iteration has nothing to finish, loads nothing ahead, and mostly needs no masks.
  ValueRange buildFirst(Expr lower, const EdgeMasks &masks) {
    Value whole = masks.empty() ? Expr(b, b.getI1Type(), 0) : lower < masks.firstMasked(b, 0);
    if (Expr start = masks.firstWhole(b))
      whole = (lower >= start) & whole;
    auto branch = scf::IfOp::create(b, ValueRange(carried).getTypes(), whole, true);
    OpBuilder::InsertionGuard guard(b);
    for (Block *side : {branch.thenBlock(), branch.elseBlock()}) {
      side->clear();
      b.setInsertionPointToEnd(side);
      IRMapping copies;
      scf::YieldOp::create(b, buildOthers(lower, loop.getInitArgs(), copies));
      if (side == branch.thenBlock())
        masks.removeFrom(copies);
      for (block::AllocOp buffer : plan.buffers)
        copies.lookup(buffer.getResult()).getDefiningOp<block::AllocOp>().setTurns(false);
      for (Operation &op : *side)
        LoopPlan::eraseStep(&op);
    }
    return branch.getResults();
  }

  scf::ForOp buildRest(Expr lower, ValueRange first) {
    auto rest =
        scf::ForOp::create(b, Value(lower + loop.getStep()), loop.getUpperBound(), loop.getStep(),
                           first, [](OpBuilder &, Location, Value, ValueRange) {});
    rest->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
    LoopPlan::eraseStep(rest);
    for (BlockArgument argument : rest.getBody()->getArguments())
      argument.setLoc(argument.getArgNumber() <= loop.getNumResults()
                          ? loop.getBody()->getArgument(argument.getArgNumber()).getLoc()
                          : withName(b.getLoc(), "deferred"));
    b.setInsertionPointToEnd(rest.getBody());
    IRMapping before, now;
    SmallVector<Value> results = buildLate(rest.getRegionIterArgs(), before);
    scf::YieldOp::create(b, buildOthers(rest.getInductionVar(), results, now));
    SmallVector<Operation *> order;
    DenseMap<Operation *, int64_t> stages;
    for (Operation *op : plan.order) {
      order.push_back((isLate(op) ? before : now).lookup(op));
      stages[order.back()] = std::min<int64_t>(plan.stage(op), 0);
    }
    LoopPlan::write(rest, plan.common, order, stages);
    return rest;
  }

  const LoopPlan &plan;
  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  SmallVector<Operation *> late;
  /// What one iteration leaves for the next, and the places in it of the late ops' operands.
  SmallVector<Value> carried;
  SmallVector<size_t> operands;
};

} // namespace

void peelLateOps(Kernel kernel, const LoopPlan &plan, IndexAnalysis &index) {
  Peeler(plan).run(EdgeMasks(kernel, plan.loop, index));
}

} // namespace hkc
