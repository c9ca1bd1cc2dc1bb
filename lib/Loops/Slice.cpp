// Finds what can be computed again, and moves to memory what cannot.

#include "Slice.h"

#include "hkc/Dialect/Tile/Ranks.h"
#include "hkc/Loops/Scratch.h"

using namespace mlir;

namespace hkc::loops {

/// Whether a loop or a branch treats each position of the axes by itself, and only gives results.
static bool isElementwise(Kernel kernel, Operation *op, ArrayRef<StringAttr> axes) {
  auto hasOne = [&](Value value) {
    return llvm::any_of(axes, [&](StringAttr axis) { return has(value, axis); });
  };
  return !hasEffects(op) && llvm::all_of(op->getResults(), hasOne) &&
         !op->walk([&](Operation *inner) {
              bool crosses = llvm::any_of(axesCrossedBy(inner), [&](StringAttr axis) {
                return llvm::is_contained(axes, axis);
              });
              return crosses || (tensorOf(inner) && !isConstantTensor(kernel, tensorOf(inner)))
                         ? WalkResult::interrupt()
                         : WalkResult::advance();
            }).wasInterrupted();
}

Slice::Slice(Kernel kernel, ValueRange values, ArrayRef<StringAttr> axes) {
  DenseSet<Operation *> found;
  for (Values work(values); !work.empty();) {
    Value value = work.pop_back_val();
    Operation *op = value.getDefiningOp();
    if (llvm::none_of(axes, [&](StringAttr axis) { return has(value, axis); }) ||
        isa_and_present<tile::AxisOp>(op) || (op && !found.insert(op).second))
      continue;
    if (!op)
      carrier = value.getParentBlock()->getParentOp();
    else if (op->getNumRegions() > 0 && !isa<tile::ScanOp>(op) && !isElementwise(kernel, op, axes))
      carrier = op;
    else
      work.append(inputsOf(op));
  }
  kernel->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (found.contains(op))
      ops.insert(op);
  });
}

bool isStale(Kernel kernel, tile::LoadOp load, Operation *place, ArrayRef<Operation *> beside) {
  Value tensor = load.getTensor();
  // Scratch memory is never overwritten while a value that was loaded from it is in use.
  if (isConstantTensor(kernel, tensor) || isScratch(tensor))
    return false;
  auto interferes = [&](Operation *op) {
    auto atomic = dyn_cast<tile::AtomicOp>(op);
    // Behind a release, another point may write.
    bool isSignal =
        isa<tile::FenceOp>(op) || (atomic && (atomic.getOrder() != tile::Order::Relaxed) &&
                                   (atomic.getOrder() != tile::Order::Inferred ||
                                    !op->use_empty() || !isa<FloatType>(elementOf(atomic))));
    return isSignal || (isa<tile::StoreOp, tile::AtomicOp>(op) &&
                        tile::baseOf(tensorOf(op)) == tile::baseOf(tensor))
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  Operation *last = load->getBlock()->findAncestorOpInBlock(*place);
  for (Operation *op = load->getNextNode(); op != last; op = op->getNextNode())
    if (!llvm::is_contained(beside, op) && op->walk(interferes).wasInterrupted())
      return true;
  return last != place && last->walk(interferes).wasInterrupted();
}

bool trySpill(Kernel kernel, Value value) {
  std::optional<Scratch> scratch = Scratch::create(kernel, value.getType());
  if (!scratch)
    return false;
  tile::Builder b(value.getLoc(), value.getContext());
  b.setInsertionPointAfterValue(value);
  Value loaded = scratch->load(b);
  value.replaceAllUsesWith(loaded);
  b.setInsertionPoint(loaded.getDefiningOp());
  scratch->store(b, value);
  return true;
}

static LogicalResult refuseScratch(Location place) {
  InFlightDiagnostic error =
      emitError(place) << "this value must be kept in memory, and the launch cannot tell how long "
                          "its axes are";
  error.attachNote(UnknownLoc::get(place.getContext()))
      << "bound each length by sizes, as in 'axis j = min(Length[b], S)'";
  return error;
}

LogicalResult spill(Kernel kernel, Value value) {
  return trySpill(kernel, value) ? success() : refuseScratch(value.getLoc());
}

namespace {
/// The values that enter some blocks and results, from some operands, position by position.
struct Channel {
  /// Each op, and its first operand that belongs to the channel.
  SmallVector<std::pair<Operation *, unsigned>, 2> senders;
  SmallVector<std::pair<Block *, unsigned>, 1> blocks;
  Operation *results = nullptr;
};
} // namespace

/// With `isStaged`, what the last sender passes may still need what it would overwrite.
static LogicalResult reroute(Kernel kernel, const Channel &channel, bool isStaged) {
  auto [sender, first] = channel.senders.front();
  tile::Builder b(sender);
  SmallVector<std::pair<unsigned, Scratch>> moved;
  for (auto [position, value] : llvm::enumerate(sender->getOperands().drop_front(first))) {
    if (wholeAxes(kernel, value.getType()).empty())
      continue;
    std::optional<Scratch> scratch = Scratch::create(kernel, value.getType());
    if (!scratch)
      return refuseScratch(sender->getLoc());
    moved.emplace_back(position, *scratch);
  }
  for (auto [block, offset] : channel.blocks)
    for (auto &[position, scratch] : llvm::reverse(moved)) {
      b.setInsertionPointToStart(block);
      block->getArgument(offset + position).replaceAllUsesWith(scratch.load(b));
      block->eraseArgument(offset + position);
    }
  for (auto [op, offset] : channel.senders) {
    b.setInsertionPoint(op);
    SmallVector<std::optional<Scratch>> stages(moved.size());
    for (auto [stage, own] : llvm::zip(stages, moved))
      if (Value value = op->getOperand(offset + own.first); isStaged && op != sender)
        if ((stage = Scratch::create(kernel, value.getType())))
          stage->store(b, value);
    for (auto [stage, own] : llvm::zip(stages, moved))
      own.second.store(b, stage ? stage->load(b) : op->getOperand(offset + own.first));
    for (auto &[position, scratch] : llvm::reverse(moved))
      op->eraseOperand(offset + position);
  }
  if (!channel.results)
    return success();
  b.setInsertionPointAfter(channel.results);
  BitVector gone(channel.results->getNumResults());
  for (auto &[position, scratch] : moved) {
    channel.results->getResult(position).replaceAllUsesWith(scratch.load(b));
    gone.set(position);
  }
  IRRewriter(channel.results).eraseOpResults(channel.results, gone);
  return success();
}

LogicalResult carryInMemory(Kernel kernel, Operation *carrier) {
  if (auto loop = dyn_cast<scf::ForOp>(carrier))
    return reroute(kernel,
                   {{{loop, loop.getNumControlOperands()}, {loop.getBody()->getTerminator(), 0}},
                    {{loop.getBody(), 1}},
                    loop},
                   true);
  if (auto branch = dyn_cast<scf::IfOp>(carrier))
    return reroute(kernel, {{{branch.thenYield(), 0}, {branch.elseYield(), 0}}, {}, branch}, false);
  auto loop = cast<scf::WhileOp>(carrier);
  if (failed(reroute(kernel, {{{loop, 0}, {loop.getYieldOp(), 0}}, {{loop.getBeforeBody(), 0}}},
                     false)))
    return failure();
  return reroute(kernel, {{{loop.getConditionOp(), 1}}, {{loop.getAfterBody(), 0}}, loop}, false);
}

} // namespace hkc::loops
