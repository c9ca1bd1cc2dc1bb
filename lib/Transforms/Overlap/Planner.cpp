// Gives each op of a loop a stage, a cluster and a role. It builds no loop; the expander does.
//
// An iteration is a sequence of steps: one in all, or under ping-pong one for each dot. A buffer is
// refilled in the step after the last that reads it, with the tile `slots` iterations on, and is
// waited for in the step before the first that reads it.
//
// Where the lanes' work lies between two dots, as a softmax does, ping-pong joins all the dots into
// one step: one half of the waves does that work while the other runs from the dot behind it round
// to the dot in front of it. Each buffer is then refilled and waited for beside its own dot.

#include "EdgeMasks.h"
#include "Plan.h"

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Loops.h"
#include "hkc/Analysis/Reasons.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_PLANOVERLAPPASS
#include "hkc/Transforms/Passes.h.inc"

namespace {

/// A loop is unrolled over up to this many slots. Joined dots have no time for address arithmetic.
constexpr int64_t kMostUnrolled = 2, kMostUnrolledJoined = 4;
/// A dot that sums this many elements has operands for most of a lane's registers.
constexpr int64_t kDeepDot = 128;

/// One tile on its way from global memory.
struct Transfer {
  /// A direct copy, or the load that starts the transfer through registers.
  Operation *source = nullptr;
  /// Where it lands, and the write or the wait that lands it; neither if it stays in registers.
  block::AllocOp buffer;
  Operation *landing = nullptr;
  /// The first and last step that read the buffer.
  int64_t first = 0, last = 0;
  /// Where dots are joined: the buffer's only read, which one dot takes.
  Operation *read = nullptr;

  bool isDirect() const { return isa<block::CopyOp>(source); }
};

/// Whether `op` fills a buffer for a producer, or waits for that.
bool isProducers(Operation *op) {
  return block::fillOf(op) || TypeSwitch<Operation *, bool>(op)
                                  .Case<block::CopyOp, block::WaitOp>([](auto own) {
                                    return block::allocOf(own.getBuffer()).getProduced();
                                  })
                                  .Default(false);
}

class Planner {
public:
  /// `expanded` has the loops that the expander will rebuild, and this adds to it.
  Planner(Kernel kernel, scf::ForOp loop, IndexAnalysis &index, DenseSet<Operation *> &expanded)
      : kernel(kernel), loop(loop), asked(loop), overlap(asked.overlap), slots(asked.stages),
        depth(asked.hasDots ? std::min<int64_t>(slots - 1, 1) : slots - 1),
        edgeMasks(kernel, loop, index), expanded(expanded) {}

  LogicalResult run() {
    if (failed(settleTurns()))
      return failure();
    if (overlap != Overlap::None)
      findTransfers();
    if (failed(settleOverlap()))
      return failure();
    record();
    bool hasBuffers = false;
    for (Transfer &transfer : transfers)
      if (transfer.buffer)
        transfer.buffer.setTurns(hasBuffers = true);
    bool exchanges = overlap == Overlap::Producer && transfers.empty() && turnExchanges();
    if (exchanges || !transfers.empty() || !edgeMasks.empty())
      expanded.insert(loop);
    arrange();
    // Three groups fill each other's gaps, and have no registers for an operand that waits.
    if (edgeMasks.canSplit() && kernel.waves() != kThreeGroups)
      deferLastDot();
    LoopPlan::write(loop,
                    block::PlanAttr::get(
                        loop.getContext(), exchanges ? kernel.schedule().getExchangeSlots() : slots,
                        hasBuffers && slots <= (joinedFrom ? kMostUnrolledJoined : kMostUnrolled),
                        overlap == Overlap::PingPong),
                    order, stages);
    return success();
  }

private:
  InFlightDiagnostic refuse(StringRef key) const {
    return emitError(kernel.blame("loop", asked.name, key)) << "loop '" << asked.name << "' ";
  }

  void explain(StringRef key, const Twine &reason) const {
    if (!asked.name.empty())
      giveReason(kernel, "loop " + asked.name + ": " + key, reason);
  }

  void record() const {
    bool takesTurns = overlap == Overlap::Producer && asked.takesTurns;
    explain(
        "overlap",
        takesTurns ? "A producer loads, and the warpgroups take turns at the tensor cores."
        : overlap == Overlap::Producer
            ? "A producer can fetch these tiles while the other waves multiply."
        : joinedFrom
            ? "Each SIMD holds two waves, so one runs all the dots while the other does the rest."
        : overlap == Overlap::PingPong
            ? "Each SIMD holds two waves, so one multiplies while the other loads."
            : "Every wave prefetches; nothing better suits this target and these waves.");
    if (asked.name.empty())
      return;
    kernel.record("loop", asked.name, "stages", slots);
    kernel.record("loop", asked.name, "overlap",
                  stringifyEnum(takesTurns ? Overlap::PingPong : overlap));
  }

  bool canTakeTurns(block::DotOp dot) const {
    const MatrixAtom &atom = *findAtom(kernel.target(), dot.getAtom());
    int64_t groups = kernel.waves() / countOf(atom.accumulator.waves);
    return atom.readsShared() && !dot.getSliced() && (groups == 2 || groups == 3);
  }

  /// Two groups that meet in every iteration run in step: both multiply, and then neither.
  bool runsInStep() {
    return llvm::all_of(loop.getOps<block::DotOp>(),
                        [&](block::DotOp dot) { return canTakeTurns(dot); }) &&
           llvm::any_of(loop.getOps<block::WriteOp>(), [&](block::WriteOp write) {
             block::AllocOp alloc = ownBuffer(write, write.getBuffer());
             return alloc && alloc.getFixed() && !write.getValue().getDefiningOp<block::LoadOp>();
           });
  }

  LogicalResult settleTurns() {
    if (kernel.body().getOps<block::RingOp>().empty())
      return success();
    asked.takesTurns |= overlap == Overlap::Producer && !asked.bindsOverlap && runsInStep() &&
                        !loop.getOps<block::AcquireOp>().empty();
    if (!asked.takesTurns)
      return success();
    for (block::DotOp dot : loop.getOps<block::DotOp>()) {
      if (!canTakeTurns(dot))
        return refuse("overlap")
               << "cannot use 'pingpong': that takes two or three groups of 4 waves, "
               << "each with dots of its own; 'overlap = producer' fits";
      dot.setTakesTurns(true);
    }
    return success();
  }

  /// The loop's own buffer that `fill` alone fills, or null.
  block::AllocOp ownBuffer(Operation *fill, Value buffer) {
    auto alloc = buffer.getDefiningOp<block::AllocOp>();
    bool isOwn = alloc && alloc->getBlock() == loop.getBody() && alloc.getSlots() == 1 &&
                 fill->getBlock() == loop.getBody() && LoopPlan::filler(alloc) == fill;
    return isOwn ? alloc : nullptr;
  }

  /// Beside dots, registers are spared for a row only if it takes very few.
  bool isWorthPrefetching(block::LoadOp load) const {
    constexpr int64_t few = 4;
    const Layout *layout = block::layoutOf(load.getType());
    if (overlap == Overlap::Producer && kernel.target().tma) {
      SetVector<Operation *> users(llvm::from_range, load->getUsers());
      for (size_t next = 0; next < users.size(); ++next)
        users.insert_range(users[next]->getUsers());
      if (llvm::all_of(users, [](Operation *op) { return isRepeatable(op) || isProducers(op); }))
        return false;
      if (!layout)
        return true;
    }
    return layout && (!asked.hasDots || tile::axesOf(load.getType()).size() > 1 ||
                      (overlap != Overlap::PingPong && layout->numRegisters() <= few));
  }

  void findTransfers() {
    // Buffers turn with one loop only: the innermost.
    bool holdsPipeline = false;
    loop.walk([&](scf::ForOp inner) { holdsPipeline |= expanded.contains(inner); });
    DenseSet<Operation *> inputs;
    auto add = [&](Operation *source, block::AllocOp buffer, Operation *landing) {
      if (auto slice = LoopPlan::slice(loop, source); succeeded(slice)) {
        inputs.insert_range(slice->getArrayRef().drop_back());
        transfers.push_back({source, buffer, landing});
      }
    };
    for (auto op : llvm::make_pointer_range(*loop.getBody())) {
      if (auto wait = dyn_cast<block::WaitOp>(op); wait && !holdsPipeline)
        for (Transfer &transfer : transfers)
          if (transfer.isDirect() && wait.getBuffer() == transfer.buffer.getResult())
            transfer.landing = wait;
      if (auto copy = dyn_cast<block::CopyOp>(op); copy && !holdsPipeline && !copy.getRing())
        if (block::AllocOp buffer = ownBuffer(copy, copy.getBuffer()))
          add(copy, buffer, nullptr);
      auto load = dyn_cast<block::LoadOp>(op);
      if (!load)
        continue;
      auto write = load->hasOneUse() ? dyn_cast<block::WriteOp>(*load->user_begin()) : nullptr;
      if (auto buffer = write && !holdsPipeline ? ownBuffer(write, write.getBuffer()) : nullptr)
        add(load, buffer, write);
      else if (depth > 0 && isWorthPrefetching(load))
        add(load, {}, {});
    }
    // An index that another transfer loads for itself is no transfer of its own.
    llvm::erase_if(transfers, [&](Transfer &t) {
      return t.buffer ? !t.landing || llvm::hasNItemsOrLess(t.buffer->getUses(), 1 + t.isDirect())
                      : inputs.contains(t.source);
    });
  }

  /// A tile that the waves write for each other's dots gets a second slot, and so needs no barrier
  /// between one iteration's reads and the next one's writes. Returns whether there is one.
  bool turnExchanges() {
    bool found = false;
    for (block::WriteOp write : loop.getOps<block::WriteOp>())
      if (block::AllocOp alloc = ownBuffer(write, write.getBuffer());
          alloc && kernel.schedule().getExchangeSlots() > 1 &&
          llvm::all_of(alloc->getUsers(),
                       [&](Operation *user) { return user == write || isa<block::DotOp>(user); }))
        alloc.setTurns(found = true);
    return found;
  }

  /// Whether `op` runs with its transfer, and not where it stands.
  bool isMoved(Operation *op) const {
    return llvm::any_of(transfers, [&](const Transfer &t) {
      return op == t.source || op == t.landing || op == t.read;
    });
  }

  /// Assigns steps for ping-pong, or says why the loop cannot run staggered.
  std::string planPingPong() {
    DenseMap<Operation *, int64_t> stepOf;
    steps = 0;
    for (Operation &op : *loop.getBody()) {
      stepOf[&op] = steps;
      steps += isa<block::DotOp>(op);
      auto needsBarrier = [&](Operation *inner) {
        auto load = dyn_cast<block::LoadOp>(inner);
        bool needs = isa<block::WriteOp, block::WritePartOp, block::CopyOp, block::StoreOp,
                         block::AtomicOp, block::BarrierOp, block::ClusterOp>(inner) ||
                     (load && Kernel::isWritten(load.getTensor()));
        return needs && !isMoved(inner) ? WalkResult::interrupt() : WalkResult::advance();
      };
      if (op.walk(needsBarrier).wasInterrupted())
        return "its waves exchange data, or it writes to a tensor";
    }
    if (steps == 0 || llvm::none_of(transfers, [](Transfer &t) { return bool(t.buffer); }))
      return "it has no dot whose operands can be loaded ahead";
    if (kernel.waves() < 2)
      return "it has only one wave";
    for (Transfer &transfer : transfers) {
      if (!transfer.buffer)
        continue;
      SmallVector<int64_t> reads;
      for (Operation *user : transfer.buffer->getUsers())
        if (!isMoved(user))
          reads.push_back(stepOf[loop.getBody()->findAncestorOpInBlock(*user)]);
      transfer.first = *llvm::min_element(reads);
      transfer.last = *llvm::max_element(reads);
      if (transfer.last == steps || slack(transfer) < 0)
        return "a buffer would have no time to fill; more stages may help";
    }
    joinDots(stepOf);
    return {};
  }

  /// Makes one step of all the dots, if most of the lanes' work comes before one and after another.
  void joinDots(const DenseMap<Operation *, int64_t> &stepOf) {
    SmallVector<int64_t> work(steps);
    for (Operation &op : *loop.getBody())
      op.walk([&](tile::MapOp map) {
        if (const Layout *layout = block::layoutOf(map.getResult()))
          work[stepOf.lookup(&op) % steps] += layout->numRegisters();
      });
    auto *most = llvm::max_element(work);
    int64_t allowed =
        asked.bindsStages ? slots : std::max(slots, kernel.schedule().getJoinedStages());
    // A direct copy takes a third slot: it must have landed a whole step before it is read.
    if (most == work.begin() || 3 * *most < 2 * llvm::sum_of(work) ||
        llvm::any_of(
            transfers,
            [&](const Transfer &t) {
              return t.buffer && (!soleRead(t) || allowed < 2 + t.isDirect());
            }))
      return;
    joinedFrom = most - work.begin();
    steps = 1;
    slots = allowed;
    for (Transfer &transfer : transfers) {
      transfer.first = transfer.last = 0;
      if (transfer.buffer)
        transfer.read = soleRead(transfer);
    }
  }

  /// The read that brings a buffer to one dot of the loop, if nothing else uses the buffer.
  Operation *soleRead(const Transfer &transfer) const {
    auto users = llvm::filter_to_vector(transfer.buffer->getUsers(),
                                        [&](Operation *user) { return !isMoved(user); });
    if (users.size() != 1 || !isa<block::ReadOp>(users[0]) || !users[0]->hasOneUse())
      return nullptr;
    Operation *dot = *users[0]->user_begin();
    return isa<block::DotOp>(dot) && dot->getParentOp() == loop ? users[0] : nullptr;
  }

  /// The steps from a refill to the wait for it.
  int64_t slack(const Transfer &t) const { return slots * steps - t.last + t.first - 2; }

  /// Whether a variant with better facts could have had a producer: then this one is its fallback.
  bool lacksFacts() const {
    return !kernel.narrow() || llvm::any_of(transfers, [](const Transfer &t) {
      TensorFacts facts = Kernel::facts(t.source->getOperand(0));
      return t.buffer && !(facts.aligned && facts.small);
    });
  }

  LogicalResult settleOverlap() {
    bool produced = llvm::any_of(llvm::make_pointer_range(*loop.getBody()), [](Operation *op) {
      return isProducers(op) && !isa<block::WaitOp>(op);
    });
    std::string obstacle = overlap == Overlap::PingPong ? planPingPong() : "";
    if (overlap == Overlap::Producer && !produced)
      obstacle = "no operand of a dot in it can be copied straight from a tensor that is only read";
    if (!obstacle.empty()) {
      if (asked.bindsOverlap && !(overlap == Overlap::Producer && lacksFacts()))
        return refuse("overlap") << "cannot use '"
                                 << stringifyEnum(asked.takesTurns ? Overlap::PingPong : overlap)
                                 << "': " << obstacle << "; 'overlap = interleave' fits";
      explain("overlap instead",
              "It cannot use '" + stringifyEnum(overlap) + "': " + obstacle + ".");
      overlap = Overlap::Interleave;
    }
    if (overlap != Overlap::PingPong) {
      steps = 1;
      for (Transfer &transfer : transfers)
        transfer.first = transfer.last = 0;
    }
    if (!transfers.empty() || produced)
      return success();
    if (asked.bindsStages && asked.stages > 1)
      return refuse("stages")
             << "cannot be pipelined: "
             << (overlap == Overlap::None
                     ? "its overlap is 'none'"
                     : "it loads no tile that is known ahead from a tensor that is only read")
             << "; 'stages = 1' fits";
    for (StringRef key : {"stages instead", "overlap instead"})
      if (overlap != Overlap::None)
        explain(key, "It loads no tile that is known ahead from a tensor that is only read.");
    explain("stages", "Nothing is prefetched.");
    overlap = Overlap::None;
    slots = 1;
    return success();
  }

  /// Gives `op` the next place in the order, `lead` iterations early.
  void add(Operation *op, int64_t lead = 0) {
    order.push_back(op);
    stages[op] = -lead;
  }

  void refill(const Transfer &transfer) {
    int64_t lead = slots - (transfer.last + 1) / steps;
    if (!transfer.isDirect())
      add(transfer.landing, lead++);
    add(transfer.source, lead);
  }

  void refillAll(int64_t step) {
    for (const Transfer &transfer : transfers)
      if (transfer.buffer && (transfer.last + 1) % steps == step)
        refill(transfer);
  }

  /// Waits for the buffers that are first read in `step`, `lead` iterations on.
  void awaitAll(int64_t step, int64_t lead) {
    for (const Transfer &transfer : transfers)
      if (transfer.isDirect() && transfer.first == step)
        add(transfer.landing, lead);
  }

  /// Runs the dot with this number between barriers, and prefetches beside it.
  void addCluster(Operation *dot, int64_t number) {
    if (!joinedFrom) {
      refillAll(number);
      awaitAll((number + 1) % steps, (number + 1) / steps);
    }
    ImplicitLocOpBuilder b(withName(loop.getLoc(), {}), dot);
    add(block::ClusterOp::create(b, true, joinedFrom && number != joinedFrom));
    auto own = llvm::make_filter_range(
        transfers, [&](Transfer &t) { return t.read && *t.read->user_begin() == dot; });
    for (const Transfer &transfer : own)
      add(transfer.read);
    add(dot);
    for (const Transfer &transfer : own)
      refill(transfer);
    for (const Transfer &transfer : own)
      if (transfer.isDirect())
        add(transfer.landing, 1);
    b.setInsertionPointAfter(dot);
    add(block::ClusterOp::create(b, false, joinedFrom && number + 1 != joinedFrom));
  }

  /// Arithmetic behind the last dot that needs nothing of it can run between its instructions.
  void hideBehindLastDot() {
    auto last = llvm::find_if(llvm::reverse(order), llvm::IsaPred<block::ClusterOp>);
    Operation *end = *last, *dot = end->getPrevNode();
    size_t place = last.base() - order.begin() - 1;
    for (; place + 1 < order.size() &&
           isa<tile::MapOp, block::ReduceOp, block::LiveOp>(order[place + 1]) &&
           !llvm::is_contained(order[place + 1]->getOperands(), dot->getResult(0));
         ++place)
      std::swap(order[place], order[place + 1]);
  }

  /// The loop's first dot, if every wave also fills several slots by direct copies.
  block::DotOp firstDotBesideCopies() {
    auto dots = loop.getOps<block::DotOp>();
    bool copies = slots > 1 && overlap != Overlap::PingPong &&
                  llvm::all_of(transfers, [](Transfer &t) { return !t.buffer || t.isDirect(); });
    return copies && !dots.empty() ? *dots.begin() : nullptr;
  }

  void arrange() {
    auto body = llvm::to_vector(llvm::make_pointer_range(loop.getBody()->without_terminator()));
    for (const Transfer &transfer : transfers)
      if (!transfer.buffer)
        add(transfer.source, depth);
    block::DotOp first = firstDotBesideCopies();
    bool readsAhead =
        first && isa<BlockArgument>(first.getInner()) && block::layoutOf(first.getInner()) &&
        block::layoutOf(first.getInner())->sliceAxis == first.getAxis() && !transfers.empty();
    // An asynchronous dot starts first, and so hides the copies' address arithmetic. So does the
    // first of a chain, where the assembler mixes the two, if there are registers for both.
    Operation *hiding = first && (findAtom(kernel.target(), first.getAtom())->readsShared() ||
                                  (first.getChained() && kernel.target().prefersPairs() &&
                                   kernel.extent(first.getAxis()) < kDeepDot))
                            ? first.getOperation()
                            : nullptr;
    if (overlap != Overlap::PingPong) {
      // With one slot, what is waited for is what was just asked for.
      if (slots > 1 && !readsAhead)
        awaitAll(0, 0);
      if (!hiding)
        refillAll(0);
      if (slots == 1)
        awaitAll(0, 0);
    }
    int64_t dots = 0;
    for (Operation *op : body) {
      if (overlap == Overlap::PingPong && isa<block::DotOp>(op))
        addCluster(op, dots++);
      else if (!isMoved(op))
        add(op);
      if (op == hiding)
        refillAll(0);
    }
    // At the top of the loop, an assembler would lift the waiting dot above the barrier.
    if (readsAhead) {
      awaitAll(0, 1);
      ImplicitLocOpBuilder b(withName(loop.getLoc(), {}), loop.getBody()->getTerminator());
      add(block::BarrierOp::create(b, false), 1);
    }
    if (overlap == Overlap::PingPong && !joinedFrom)
      hideBehindLastDot();
  }

  /// An asynchronous last dot that only adds to an accumulator can run while the lanes work on the
  /// first one's result. So it runs an iteration late, just behind the first.
  void deferLastDot() {
    auto dots = llvm::to_vector(loop.getOps<block::DotOp>());
    if (dots.size() < 2 || overlap == Overlap::PingPong ||
        !llvm::all_of(dots, [&](block::DotOp dot) {
          return findAtom(kernel.target(), dot.getAtom())->readsShared();
        }))
      return;
    block::DotOp last = dots.back();
    // Its inner operand comes from a ring that nothing else reads, and its outer one from
    // registers.
    auto slot = last.getInner().getDefiningOp<block::SlotOp>();
    auto acquire = slot ? slot.getTurn().getDefiningOp<block::AcquireOp>() : nullptr;
    auto release = dyn_cast<block::ReleaseOp>(last->getNextNode());
    if (!acquire || !release || acquire->getBlock() != loop.getBody() ||
        release.getRing() != acquire.getRing() || !acquire->hasOneUse() || !slot->hasOneUse() ||
        last.getIndex() || !block::layoutOf(last.getOuter()) ||
        loop.isDefinedOutsideOfLoop(last.getOuter()) || !last->hasOneUse() ||
        *last->user_begin() != loop.getBody()->getTerminator())
      return;
    Operation *after = dots.front();
    while (isa<block::ReleaseOp>(after->getNextNode()))
      after = after->getNextNode();
    // Other rings are acquired in the producer's order only if none comes between or behind.
    for (Operation &op : llvm::make_range(after->getIterator(), loop.getBody()->end()))
      if (&op != acquire && (isa<block::AcquireOp>(op) || op.getNumRegions() > 0))
        return;
    for (Operation *user : loop.getRegionIterArg(last->use_begin()->getOperandNumber()).getUsers())
      if (!after->isBeforeInBlock(loop.getBody()->findAncestorOpInBlock(*user)))
        return;
    SmallVector<Operation *> late{acquire, slot, last, release};
    for (Operation *op : late) {
      llvm::erase(order, op);
      stages[op] = 1;
    }
    order.insert(std::next(llvm::find(order, after)), late.begin(), late.end());
  }

  Kernel kernel;
  scf::ForOp loop;
  LoopSchedule asked;
  Overlap overlap;
  /// Slots of each buffer; tiles in flight to registers; steps of each iteration.
  int64_t slots, depth, steps = 1;
  /// The dot that follows the lanes' work where the dots are joined, and otherwise 0.
  int64_t joinedFrom = 0;
  SmallVector<Transfer, 0> transfers;
  EdgeMasks edgeMasks;
  DenseSet<Operation *> &expanded;
  SmallVector<Operation *> order;
  DenseMap<Operation *, int64_t> stages;
};

LogicalResult checkEarlyEnd(Kernel kernel, scf::WhileOp loop) {
  LoopSchedule asked(loop);
  bool isStaged = asked.bindsStages && asked.stages > 1;
  if (!isStaged && (!asked.bindsOverlap || asked.overlap == Overlap::None))
    return success();
  return emitError(kernel.blame("loop", asked.name, isStaged ? "stages" : "overlap"))
         << "loop '" << asked.name
         << "' can end early, so its loads cannot run ahead; 'stages = 1, overlap = none' fits";
}

struct PlanOverlapPass : KernelPass<impl::PlanOverlapPassBase<PlanOverlapPass>, Form::Local> {
  LogicalResult runOn(Kernel kernel) override {
    IndexAnalysis index(kernel);
    DenseSet<Operation *> expanded;
    WalkResult planned = kernel->walk([&](Operation *op) -> WalkResult {
      if (isProducers(op) && !op->hasAttr(block::kStep))
        op->setAttr(block::kStep, block::StepAttr::get(&getContext(), 0, 0, /*producer=*/true));
      if (auto loop = dyn_cast<scf::WhileOp>(op))
        return checkEarlyEnd(kernel, loop);
      auto loop = dyn_cast<scf::ForOp>(op);
      if (!loop || loop->hasAttr(block::kPlan) || LoopSchedule(loop).overlap == Overlap::Open)
        return success();
      return Planner(kernel, loop, index, expanded).run();
    });
    return failure(planned.wasInterrupted());
  }
};

} // namespace
} // namespace hkc
