// Carries out the plans of a kernel's loops. It makes no choice, and knows no shape of loop.
//
// An op that runs early serves a later iteration than the body around it. Its results wait in
// values that the loop carries, or in the slots of a buffer that turns. The prologue is the same
// order run for the iterations before the first. Tiles past the end are still asked for, fully
// masked, so the number of copies in flight is the same in every iteration however short the loop
// is. Iterations that need no masks get a loop of their own.

#include "EdgeMasks.h"
#include "Peel.h"
#include "Roles.h"

#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_EXPANDOVERLAPPASS
#include "hkc/Transforms/Passes.h.inc"

namespace {

class Expander {
public:
  Expander(Kernel kernel, const LoopPlan &plan, IndexAnalysis &index)
      : plan(plan), index(index), loop(plan.loop), b(withName(loop.getLoc(), {}), loop),
        slots(plan.common.getSlots()), edgeMasks(kernel, loop, index) {
    for (Operation &op : *loop.getBody()) {
      reach = std::max(reach, plan.lead(&op));
      if (plan.fetches(&op))
        slices[&op] = *LoopPlan::slice(loop, &op); // NOLINT(bugprone-unchecked-optional-access)
      if (plan.lead(&op) > 0 && op.getNumResults() > 0) {
        int64_t &count = inFlight[&op];
        for (Operation *user : op.getUsers())
          count = std::max(count, plan.stage(user) - plan.stage(&op));
      }
      // Each iteration between the one that it serves and the latest copy's has a copy in flight.
      if (auto wait = dyn_cast<block::WaitOp>(op); wait && plan.turning(wait)) {
        Operation *copy = LoopPlan::filler(plan.turning(wait));
        wait.setPending(plan.lead(copy) - plan.lead(wait) - plan.precedes(wait, copy));
      }
    }
  }

  LogicalResult run() {
    // Barriers are derived with slots that count from the iteration of one loop.
    bool holdsPipeline = false;
    loop.getBody()->walk([&](scf::ForOp inner) { holdsPipeline |= inner->hasAttr(block::kTurns); });
    if (holdsPipeline && llvm::any_of(plan.buffers, isStream))
      return loop.emitOpError("cannot turn its buffers around a loop that is expanded too");
    LoopPlan::erase(loop);
    if (reach == 0 && plan.buffers.empty() && edgeMasks.empty() && !plan.common.getStaggered()) {
      for (Operation *op : plan.order)
        op->moveBefore(loop.getBody()->getTerminator());
      return success();
    }
    SmallVector<Value> values(loop.getInitArgs());
    buildPrologue(values);
    values.push_back(Expr(b, b.getIntegerType(32, false), 0));
    Expr lower(b, loop.getLowerBound()), upper(b, loop.getUpperBound());
    if (!edgeMasks.empty() || (llvm::any_of(plan.buffers, isStream) && edgeMasks.canSplit())) {
      int64_t step = constantOf(loop.getStep()).value_or(1);
      int64_t group = plan.common.getUnrolled() ? slots : 1;
      if (Expr start = edgeMasks.firstWhole(b)) {
        start = (lower + (start - lower).max(0).cdiv(step * group) * (step * group))
                    .named("whole_begin");
        values = buildRolled(lower, start.min(upper), values, false, false);
        lower = start;
      }
      Expr span = edgeMasks.firstMasked(b, reach) - lower + (step - 1);
      Expr end = (lower + span.max(0) / (step * group) * (step * group)).named("whole_end");
      values = group > 1 ? buildUnrolled(lower, end, values)
                         : SmallVector<Value>(buildRolled(lower, end, values, true, false));
      lower = end;
    }
    ValueRange results = buildRolled(lower, upper, values, false, true);
    if (plan.common.getStaggered())
      block::StaggerOp::create(b, true);
    for (block::AllocOp buffer : plan.buffers)
      for (Operation *user : llvm::to_vector(buffer->getUsers()))
        if (isa<block::WaitOp>(user) && user->getBlock() == loop.getBody())
          cast<block::WaitOp>(b.clone(*user)).setPending(0);
    loop.replaceAllUsesWith(results.take_front(loop.getNumResults()));
    index.erase(loop);
    return success();
  }

private:
  /// One pass through the body, as it is being built.
  struct Iteration {
    Expr begin, turn;
    /// Every tile that it touches is known to be whole.
    bool whole = false;
    /// The results of early ops, by how many iterations on they are used.
    std::map<std::pair<Operation *, int64_t>, Value> results;

    Value find(Operation *op, int64_t ahead) const {
      auto found = results.find({op, ahead});
      return found == results.end() ? Value() : found->second;
    }
  };

  /// Whether the buffer is filled from global memory, and not by the waves for one another.
  static bool isStream(block::AllocOp buffer) {
    auto write = dyn_cast<block::WriteOp>(LoopPlan::filler(buffer));
    return !write || write.getValue().getDefiningOp<block::LoadOp>();
  }

  Value slotOf(block::AllocOp buffer, const Iteration &now, int64_t ahead) {
    return block::SlotOp::create(b, buffer.getType(), buffer, now.turn, ahead % slots);
  }

  /// Past the end of the loop, a tile that was known to be whole is not, and nothing is read.
  void guard(Operation *op, Operation *copy, const Iteration &now, Expr begin) {
    if (auto live = dyn_cast<block::LiveOp>(op); live && edgeMasks.isEdge(live))
      cast<block::LiveOp>(copy).setFull(now.whole);
    if (now.whole ||
        llvm::any_of(op->getOperands(), [&](Value mask) { return edgeMasks.isEdge(mask); }))
      return;
    TypeSwitch<Operation *>(copy).Case<block::LoadOp, block::CopyOp>([&](auto access) {
      OpBuilder::InsertionGuard here(b);
      b.setInsertionPoint(access);
      access.getMasksMutable().append(Value(begin < loop.getUpperBound()));
    });
  }

  /// Builds an op that is early or fetches, for the iteration `ahead` on.
  void buildAhead(Operation *op, Iteration &now, int64_t ahead) {
    IRMapping copies;
    if (block::AllocOp buffer = plan.turning(op))
      copies.map(buffer.getResult(), slotOf(buffer, now, ahead));
    if (!slices.contains(op)) {
      for (Value operand : op->getOperands())
        if (Value early = now.find(operand.getDefiningOp(), ahead))
          copies.map(operand, early);
      b.clone(*op, copies);
      return;
    }
    Expr begin = now.begin + Expr(b, loop.getStep()) * ahead;
    copies.map(loop.getInductionVar(), Value(begin));
    for (Operation *part : slices[op])
      guard(part, b.clone(*part, copies), now, begin);
    if (op->getNumResults() > 0)
      now.results[{op, ahead}] = copies.lookup(op->getResult(0));
  }

  /// Adds what early ops have given, and later iterations will use, to `values`.
  void handOn(const Iteration &now, int64_t ahead, SmallVector<Value> &values) const {
    for (auto [op, count] : inFlight)
      for (int64_t age = count; age > 0; --age)
        values.push_back(now.find(op, ahead + plan.lead(op) - age));
  }

  void buildPrologue(SmallVector<Value> &values) {
    Iteration origin{Expr(b, loop.getLowerBound()), Expr(b, b.getIntegerType(32, false), 0)};
    for (block::AllocOp buffer : plan.buffers) {
      buffer->moveBefore(loop);
      buffer.setTurns(false);
      buffer.setSlots(slots);
    }
    // Whatever came before may still be reading either slot.
    if (!llvm::all_of(plan.buffers, isStream))
      block::BarrierOp::create(b, false);
    // Loads to registers wait for nothing, so they go first. Nothing here reads, so waits go last.
    for (auto [op, count] : inFlight)
      for (int64_t ahead = 0; ahead < count; ++ahead)
        buildAhead(op, origin, ahead);
    for (bool waits : {false, true})
      for (int64_t iteration = -reach; iteration < 0; ++iteration)
        for (Operation *op : plan.order)
          if (int64_t ahead = iteration + plan.lead(op);
              isa<block::WaitOp, block::BarrierOp>(op) == waits && ahead >= 0 &&
              !origin.find(op, ahead))
            buildAhead(op, origin, ahead);
    if (plan.common.getStaggered())
      block::StaggerOp::create(b, false);
    handOn(origin, 0, values);
  }

  SmallVector<Value> buildIteration(Iteration now, ValueRange carried) {
    IRMapping copies;
    copies.map(loop.getInductionVar(), Value(now.begin));
    copies.map(loop.getRegionIterArgs(), carried.take_front(loop.getNumResults()));
    unsigned next = loop.getNumResults();
    for (auto [op, count] : inFlight) {
      for (int64_t age = count; age > 0; --age)
        now.results[{op, plan.lead(op) - age}] = carried[next++];
      if (Value own = now.find(op, 0))
        copies.map(op->getResult(0), own);
    }
    for (block::AllocOp buffer : plan.buffers)
      copies.map(buffer.getResult(), slotOf(buffer, now, 0));
    for (Operation *op : plan.order) {
      if (op->getBlock() != loop.getBody())
        continue;
      if (slices.contains(op) || plan.lead(op) > 0)
        buildAhead(op, now, plan.lead(op));
      else
        b.clone(*op, copies);
    }
    auto values = llvm::map_to_vector(loop.getYieldedValues(),
                                      [&](Value v) { return copies.lookupOrDefault(v); });
    handOn(now, 1, values);
    if (now.whole)
      edgeMasks.removeFrom(copies);
    return values;
  }

  /// Builds a loop that carries `values`; `body` gives their next values.
  scf::ForOp buildLoop(Value lower, Value upper, Value step, ValueRange values,
                       function_ref<SmallVector<Value>(Value, ValueRange)> body) {
    auto result = scf::ForOp::create(b, lower, upper, step, values,
                                     [](OpBuilder &, Location, Value, ValueRange) {});
    for (auto [to, from] :
         llvm::zip(result.getBody()->getArguments(), loop.getBody()->getArguments()))
      to.setLoc(from.getLoc());
    for (auto [argument, value] :
         llvm::drop_begin(llvm::zip(result.getRegionIterArgs(), values), loop.getNumResults()))
      argument.setLoc(isa<tile::TileType>(value.getType()) ? value.getLoc()
                                                           : withName(b.getLoc(), "turn"));
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToEnd(result.getBody());
    scf::YieldOp::create(b, body(result.getInductionVar(), result.getRegionIterArgs()));
    return result;
  }

  /// One iteration at a time. The last of `values` is the turn.
  ValueRange buildRolled(Value lower, Value upper, ValueRange values, bool whole, bool last) {
    scf::ForOp result =
        buildLoop(lower, upper, loop.getStep(), values, [&](Value begin, ValueRange carried) {
          Expr turn(b, carried.back());
          SmallVector<Value> next = buildIteration({Expr(b, begin), turn, whole}, carried);
          next.push_back(turn.equals(slots - 1).select(Expr(b, turn.type(), 0), turn + 1));
          return next;
        });
    result->setAttr(block::kTurns, b.getBoolAttr(last));
    return result.getResults();
  }

  /// A whole round of slots at a time, so that each slot's address is a constant.
  SmallVector<Value> buildUnrolled(Value lower, Value upper, ValueRange values) {
    Expr step(b, loop.getStep());
    auto constant = [&](int64_t value) { return Expr(b, b.getI64Type(), value); };
    auto round = [&](Value first, ValueRange carried) {
      scf::ForOp inner = buildLoop(
          constant(0), constant(slots), constant(1), carried, [&](Value turn, ValueRange in) {
            Expr begin = Expr(b, first) + Expr(b, turn) * step;
            return buildIteration({begin, Expr(b, turn).to(values.back().getType()), true}, in);
          });
      inner.getInductionVar().setLoc(withName(b.getLoc(), "turn"));
      inner->setAttr(block::kTurns, b.getBoolAttr(false));
      inner->setAttr(block::kUnrolled, b.getUnitAttr());
      return SmallVector<Value>(inner.getResults());
    };
    SmallVector<Value> results(
        buildLoop(lower, upper, step * slots, values.drop_back(), round).getResults());
    results.push_back(values.back());
    return results;
  }

  const LoopPlan &plan;
  IndexAnalysis &index;
  scf::ForOp loop;
  ImplicitLocOpBuilder b;
  /// The slots of each buffer that turns, and the most iterations that any op runs early.
  int64_t slots, reach = 0;
  /// For each early op with a result, how many of those the loop carries.
  llvm::MapVector<Operation *, int64_t> inFlight;
  DenseMap<Operation *, SetVector<Operation *>> slices;
  EdgeMasks edgeMasks;
};

struct ExpandOverlapPass : KernelPass<impl::ExpandOverlapPassBase<ExpandOverlapPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override {
    if (failed(splitRoles(kernel, Meeting::Rings)))
      return failure();
    IndexAnalysis index(kernel);
    auto forEachPlan = [&](function_ref<LogicalResult(const LoopPlan &)> visit) {
      return !kernel
                  ->walk([&](scf::ForOp loop) -> WalkResult {
                    return loop->hasAttr(block::kPlan) ? LoopPlan::replace(loop, visit) : success();
                  })
                  .wasInterrupted();
    };
    auto peel = [&](const LoopPlan &plan) {
      if (llvm::any_of(plan.order, [&](Operation *op) { return plan.stage(op) > 0; })) {
        peelLateOps(kernel, plan, index);
        index.erase(plan.loop);
      }
      return success();
    };
    auto expand = [&](const LoopPlan &plan) { return Expander(kernel, plan, index).run(); };
    // Peeling copies inner loops, so it goes first, and each copy is then expanded by itself.
    return success(forEachPlan(std::mem_fn(&LoopPlan::verify)) && forEachPlan(peel) &&
                   forEachPlan(expand));
  }
};

} // namespace
} // namespace hkc
