// Spreads layouts outwards from the ops that dictate one, and makes each disagreement a conversion.
//
// An op ties its operands and results to one layout over all of its axes; each value takes the part
// that its own axes use. Ties with more axes are settled first, since their conversions cost most.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

#include <queue>

using namespace mlir;

namespace hkc {

#define GEN_PASS_DEF_PROPAGATELAYOUTSPASS
#include "hkc/Transforms/Passes.h.inc"

/// A tile that is accessed across the grain of its layout is converted, up to this size.
constexpr int64_t kLargestTurnedBytes = 32 << 10, kLeastTurnedExtent = 8;
/// Recomputing a value in another layout beats converting it, up to this many ops.
constexpr size_t kMostRepeatedOps = 32;

namespace {

struct Tie {
  Operation *op;
  /// A type with all the axes.
  Type type;
  SmallVector<Value, 2> results;
  /// Operands that must be on the same threads, and those that need exactly this layout.
  SmallVector<OpOperand *, 4> loose, exact;
  std::optional<Layout> layout;
};

class Propagation {
public:
  explicit Propagation(Kernel kernel) : kernel(kernel), positional(kernel.op) {}

  void run() {
    kernel->walk([](block::DotOp dot) {
      dot->getResult(0).setType(
          block::withLayout(dot.getType(), dot.getSumLayoutAttr().getValue()));
      dot.removeSumLayoutAttr();
    });
    kernel->walk<WalkOrder::PreOrder>([&](Operation *op) { collect(op); });
    SmallVector<Value> seeds;
    kernel->walk([&](Operation *op) {
      llvm::copy_if(op->getResults(), std::back_inserter(seeds),
                    [](Value v) { return block::layoutOf(v); });
    });
    for (Value seed : seeds)
      layouts[seed] = *block::layoutOf(seed);
    for (Tie &tie : ties)
      if (auto copy = dyn_cast<block::CopyOp>(tie.op))
        settle(tie, copy.getLayout().getValue());
    for (Value seed : seeds)
      offer(seed);
    spread();
    for (Value seed : seeds)
      if (auto operand = seed.getDefiningOp<block::ConvertOp>())
        reachBack(operand);
    spread();

    auto open = llvm::to_vector(llvm::make_pointer_range(ties));
    llvm::stable_sort(open, [&](Tie *a, Tie *b) { return urgency(*a) > urgency(*b); });
    for (Tie *tie : open)
      if (!tie->layout) {
        settle(*tie, chooseLayout(*tie));
        spread();
      }
    rewrite();
  }

private:
  void addTie(Operation *op, Type type, ArrayRef<Value> results, ArrayRef<OpOperand *> exact,
              bool allOperands) {
    if (!isa<tile::TileType>(type))
      return;
    Tie tie{op, type, {results.begin(), results.end()}, {}, {exact.begin(), exact.end()}};
    if (allOperands)
      for (OpOperand &operand : op->getOpOperands())
        if (!positional(operand.get()) && !llvm::is_contained(exact, &operand))
          tie.loose.push_back(&operand);
    for (Value result : results)
      definedBy[result] = ties.size();
    for (OpOperand *operand : llvm::concat<OpOperand *>(tie.loose, tie.exact))
      if (!positional(operand->get()))
        usedBy[operand->get()].push_back(ties.size());
    ties.push_back(std::move(tie));
  }

  void collectControl(Operation *op) {
    auto yielded = [](Region &region, size_t i) {
      return &region.front().getTerminator()->getOpOperand(i);
    };
    if (auto loop = dyn_cast<scf::ForOp>(op))
      for (auto [i, result] : llvm::enumerate(op->getResults()))
        addTie(op, result.getType(), {result, loop.getRegionIterArg(i)},
               {&loop.getInitArgsMutable()[i], yielded(loop.getRegion(), i)}, false);
    if (isa<scf::IfOp>(op))
      for (auto [i, result] : llvm::enumerate(op->getResults()))
        addTie(op, result.getType(), result,
               {yielded(op->getRegion(0), i), yielded(op->getRegion(1), i)}, false);
    auto loop = dyn_cast<scf::WhileOp>(op);
    if (!loop)
      return;
    for (auto [i, argument] : llvm::enumerate(loop.getBeforeArguments()))
      addTie(op, argument.getType(), argument, {&op->getOpOperand(i), yielded(loop.getAfter(), i)},
             false);
    for (auto [i, result] : llvm::enumerate(op->getResults()))
      addTie(op, result.getType(), {result, loop.getAfterArguments()[i]},
             yielded(loop.getBefore(), i + 1), false);
  }

  void collect(Operation *op) {
    if (op->getNumRegions() > 0)
      return collectControl(op);
    Value result = op->getNumResults() == 1 ? op->getResult(0) : Value();
    if (auto dot = dyn_cast<block::DotOp>(op)) {
      addTie(op, result.getType(), result, &dot.getSumMutable(), false);
    } else if (isa<block::RenameOp>(op)) {
      addTie(op, op->getOperand(0).getType(), {}, &op->getOpOperand(0), false);
    } else if (isa<block::ScanOp, block::ReduceOp, block::StoreOp, block::WriteOp,
                   block::WritePartOp, block::ScatterAddOp>(op)) {
      addTie(op, op->getOperand(0).getType(), llvm::to_vector_of<Value>(op->getResults()),
             &op->getOpOperand(0), true);
    } else if (auto copy = dyn_cast<block::CopyOp>(op)) {
      SmallVector<StringAttr> axes;
      for (Value index : copy.getIndices())
        llvm::append_range(axes, tile::axesOf(index.getType()));
      addTie(op, tile::valueType(axes, Builder(op).getI1Type()), {}, {}, true);
    } else if (result && !positional(result) && !isa<block::ConvertOp, block::ScaledOp>(op) &&
               !(isa<block::ReadOp>(op) && block::layoutOf(result))) {
      addTie(op, result.getType(), result, {}, true);
    }
  }

  /// The axis and width of the tie's access to global memory, if it makes one.
  static std::pair<StringRef, int64_t> grainOf(const Tie &tie) {
    return TypeSwitch<Operation *, std::pair<StringRef, int64_t>>(tie.op)
        .Case<block::LoadOp, block::StoreOp>(
            [](auto op) { return std::pair(op.getAlong(), op.getWidth()); })
        .Case([](block::ReadOp op) {
          return std::pair(
              block::allocOf(op.getBuffer()).getLayout().getValue().digits.front().axis,
              vectorElements(op.getType()));
        })
        .Case([](block::AtomicOp op) {
          return std::pair(preferredAxis(op.getTensor(), op.getIndices()), op.getWidth());
        })
        .Default({});
  }

  std::pair<int64_t, bool> urgency(const Tie &tie) const {
    return {kernel.numElements(tie.type), !grainOf(tie).first.empty()};
  }

  /// Whether the tie's own access, if any, stays reasonably adjacent under `layout`.
  bool suits(const Tie &tie, const Layout &layout) const {
    if (auto scan = dyn_cast<block::ScanOp>(tie.op))
      return block::wavesAreHighest(layout, scan.getAxis());
    // A running sum lies as its terms do, and is converted once behind its loop.
    if (tile::MapOp sum =
            isa<scf::ForOp>(tie.op) ? mapOf(tie.exact.back()->get(), tile::MapKind::Add) : nullptr)
      return llvm::all_of(sum.getInputs(), [&](Value term) {
        return !term.getDefiningOp<block::ReduceOp>() || layouts.contains(term) ||
               term.getType() != tie.type;
      });
    if (auto read = dyn_cast<block::ReadOp>(tie.op))
      return block::pairDigitOf(read).replicates() ||
             llvm::is_contained(layout.registers, block::pairDigitOf(read));
    StringRef along = grainOf(tie).first;
    Digit lowest{along, 2, 1};
    return tile::axesOf(tie.type).size() < 2 || along.empty() ||
           kernel.extent(along) % kLeastTurnedExtent != 0 ||
           (!layout.registers.empty() && layout.registers.front() == lowest) ||
           layout.lanes.front() == lowest || kernel.numElements(tie.type) * 4 > kLargestTurnedBytes;
  }

  void settle(Tie &tie, const Layout &layout) {
    tie.layout = layout;
    if (auto rename = dyn_cast<block::RenameOp>(tie.op)) {
      layouts[rename] = rename.apply(layout.restrictedTo(block::axisNames(tie.type)));
      offer(rename);
    }
    for (Value result : tie.results)
      if (layouts.try_emplace(result, layout.restrictedTo(block::axisNames(result.getType())))
              .second)
        offer(result);
    for (OpOperand *operand : llvm::concat<OpOperand *>(tie.loose, tie.exact))
      if (auto source = definedBy.find(operand->get()); source != definedBy.end())
        propose(source->second, operand->get(),
                layout.restrictedTo(block::axisNames(operand->get().getType())));
  }

  /// Proposes a value's layout to the ties around it.
  void offer(Value value) {
    if (auto source = definedBy.find(value); source != definedBy.end())
      settleOwn(ties[source->second], value);
    for (size_t user : usedBy.lookup(value))
      propose(user, value, layouts[value]);
  }

  /// What an operand is computed from takes the operand's layout, if it is read from shared memory
  /// and no two waves would then compute the same.
  void reachBack(block::ConvertOp operand) {
    const Layout &layout = *block::layoutOf(operand.getType());
    auto source = definedBy.find(operand.getInput());
    if (source != definedBy.end() && !layout.replicates() &&
        llvm::any_of(regionOf(ties[source->second]),
                     [](const Tie *tie) { return isa<block::ReadOp>(tie->op); }))
      propose(source->second, operand.getInput(), layout);
  }

  void settleOwn(Tie &tie, Value result) {
    if (!tie.layout)
      settle(tie, Layout(layouts[result]));
  }

  void propose(size_t tie, Value through, const Layout &layout) {
    if (ties[tie].layout || tile::axesOf(through.getType()) != tile::axesOf(ties[tie].type))
      return;
    // Among equals, the earliest proposal wins.
    proposals.emplace(tile::axesOf(through.getType()).size(), -int64_t(proposed.size()));
    proposed.emplace_back(tie, layout);
  }

  void spread() {
    while (!proposals.empty()) {
      auto [index, layout] = proposed[-proposals.top().second];
      proposals.pop();
      if (Tie &tie = ties[index]; !tie.layout && suits(tie, layout))
        settle(tie, layout);
    }
  }

  /// The unsettled ties that would take `start`'s layout whole.
  SetVector<const Tie *> regionOf(const Tie &start) const {
    SetVector<const Tie *> region;
    region.insert(&start);
    auto reach = [&](size_t index) {
      if (!ties[index].layout && tile::axesOf(ties[index].type) == tile::axesOf(start.type))
        region.insert(&ties[index]);
    };
    for (size_t next = 0; next < region.size(); ++next) {
      const Tie *tie = region[next];
      for (Value result : tie->results)
        llvm::for_each(usedBy.lookup(result), reach);
      for (OpOperand *operand : llvm::concat<OpOperand *const>(tie->loose, tie->exact))
        if (auto source = definedBy.find(operand->get()); source != definedBy.end())
          reach(source->second);
    }
    return region;
  }

  /// Whole vectors along the axis that memory runs along, then lanes, then waves.
  Layout chooseLayout(const Tie &start) const {
    StringRef along;
    int64_t width = 1;
    SmallVector<StringRef> reduced, scanned;
    for (const Tie *tie : regionOf(start)) {
      auto [axis, own] = grainOf(*tie);
      along = along.empty() ? axis : along;
      width = axis == along ? std::max(width, own) : width;
      if (auto scan = dyn_cast<block::ScanOp>(tie->op))
        scanned.push_back(scan.getAxis());
      if (isa<block::ReduceOp>(tie->op))
        for (StringRef name : block::axisNames(tie->type))
          if (!llvm::is_contained(block::axisNames(tie->results[0].getType()), name))
            reduced.push_back(name);
    }
    reduced.append(scanned);
    Digits digits = kernel.digits(start.type, along), asked;
    for (StringRef axis : block::axisNames(start.type)) {
      Digits own = llvm::filter_to_vector<6>(
          digits, [&](Digit d) { return d.axis == axis && d.extent == 2; });
      size_t bits = llvm::Log2_64(std::max<int64_t>(kernel.wavesAskedFor(axis), 1));
      llvm::append_range(asked, ArrayRef(own).take_back(bits));
    }
    asked.truncate(std::min<size_t>(asked.size(), llvm::countr_zero(unsigned(kernel.waves()))));
    digits = without(digits, asked);
    auto vector = ArrayRef(digits).take_while(
        [&](Digit d) { return d.axis == along && d.extent == 2 && d.stride < width; });
    Layout layout = dealLayout(digits, vector.size(), kernel.target().waveSize,
                               int(kernel.waves() / countOf(asked)), reduced);
    layout.waves.append(asked);
    layout.waves = binaryFirst(layout.waves);
    layout.vector = countOf(vector);
    for (StringRef axis : scanned)
      raiseWaves(layout, axis);
    return layout;
  }

  /// Trades digits of `axis` with the registers, so that the waves have its highest.
  static void raiseWaves(Layout &layout, StringRef axis) {
    for (Digit &ofWaves : layout.waves)
      for (Digit &ofRegisters : layout.registers)
        if (ofWaves.axis == axis && ofRegisters.axis == axis && ofRegisters.stride > ofWaves.stride)
          std::swap(ofWaves, ofRegisters);
  }

  /// Computes a small value again in another layout, if that takes only loads and arithmetic.
  Value repeat(OpBuilder &builder, Value value, const Layout &layout) {
    SetVector<Operation *> ops;
    auto visit = [&](auto &self, Value current, size_t depth) -> bool {
      Operation *op = current.getDefiningOp();
      if (!block::layoutOf(current) || ops.contains(op))
        return true;
      if (!op || !isRepeatable(op) || depth + ops.size() > kMostRepeatedOps ||
          !llvm::all_of(op->getOperands(), [&](Value v) { return self(self, v, depth + 1); }))
        return false;
      return ops.insert(op);
    };
    if (!visit(visit, value, 0))
      return {};
    IRMapping copies;
    for (Operation *op : ops) {
      Value copy = builder.clone(*op, copies)->getResult(0);
      copy.setType(block::withLayout(copy.getType(), layout));
    }
    return copies.lookup(value);
  }

  void reconcile(const Tie &tie, const Layout &layout, OpOperand &operand, bool exact) {
    Value value = operand.get();
    Type wanted = block::withLayout(value.getType(), layout);
    const Layout *has = block::layoutOf(value);
    if (wanted == value.getType() || (!exact && has->sameThreads(*block::layoutOf(wanted))))
      return;
    OpBuilder builder(operand.getOwner());
    Value fitted;
    if (has &&
        tile::axesOf(value.getType()).size() < std::max<size_t>(tile::axesOf(tie.type).size(), 2))
      fitted = repeat(builder, value, layout);
    if (!fitted && has)
      builder.setInsertionPointAfterValue(value);
    operand.set(fitted ? fitted : block::ConvertOp::create(builder, value.getLoc(), wanted, value));
  }

  void rewrite() {
    for (auto &[value, layout] : layouts)
      Value(value).setType(block::withLayout(value.getType(), layout));
    for (Tie &tie : ties) {
      for (OpOperand *operand : tie.loose)
        reconcile(tie, *tie.layout, *operand, false); // NOLINT(bugprone-unchecked-optional-access)
      for (OpOperand *operand : tie.exact)
        reconcile(tie, *tie.layout, *operand, true); // NOLINT(bugprone-unchecked-optional-access)
    }
  }

  Kernel kernel;
  Positional positional;
  SmallVector<Tie, 0> ties;
  DenseMap<Value, size_t> definedBy;
  DenseMap<Value, SmallVector<size_t>> usedBy;
  DenseMap<Value, Layout> layouts;
  SmallVector<std::pair<size_t, Layout>, 0> proposed;
  std::priority_queue<std::pair<size_t, int64_t>> proposals;
};

} // namespace

namespace {
struct PropagateLayoutsPass
    : KernelPass<impl::PropagateLayoutsPassBase<PropagateLayoutsPass>, Form::Placed> {
  LogicalResult runOn(Kernel kernel) override {
    Propagation(kernel).run();
    return success();
  }
};
} // namespace

} // namespace hkc
