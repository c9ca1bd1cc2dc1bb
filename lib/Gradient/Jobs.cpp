// A gradient is a sum over all that its indices do not name. Where that sum is a GEMM it gets a
// grid of its own, and the others share a kernel, whose grid leaves the fewest of them to atomics.

#include "Jobs.h"

#include "Accesses.h"
#include "Regrid.h"
#include "Sweep.h"
#include "hkc/Analysis/Splitting.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc::gradient {

/// A program may add two more, for its loops.
constexpr size_t kMostDims = 6;

std::optional<SmallVector<Dim>> dimsOf(Kernel kernel, Value value) {
  tile::GridOp grid = gridOf(kernel);
  tile::Builder b(grid);
  SetVector<Value> variables = variablesOf(kernel, value);
  SmallVector<Dim> dims;
  auto addAxis = [&](tile::AxisOp axis) {
    std::optional<Steps> tiles =
        isWhole(kernel, idOf(axis)) ? std::nullopt : rangeOf(axis.getBegin());
    Value lower = onHost(kernel, tiles ? tiles->lower : axis.getBegin()),
          upper = boundOnHost(kernel, axis.getLimit());
    if (lower && upper)
      dims.push_back(
          {axis, lower, {}, constantOf(lower) == 0 ? upper : (Expr(b, upper) - lower).max(0)});
    return lower && upper;
  };
  AxisList rest = axesOf(value);
  for (Value index : grid.getBody()->getArguments()) {
    tile::AxisOp axis = axisOver(index);
    Steps range = rangeOf(index).value_or(Steps());
    if (axis && has(value, idOf(axis))) {
      addAxis(axis);
      llvm::erase(rest, idOf(axis));
    } else if (variables.contains(index)) {
      if (range.step.getDefiningOp<tile::SizeOp>())
        return std::nullopt;
      bool isPlain = constantOf(range.lower) == 0 && isa<BlockArgument>(range.upper);
      Expr length = isPlain ? Expr(b, range.upper) : (Expr(b, range.upper) - range.lower).max(0);
      dims.push_back({index, range.lower, range.step, length.cdiv(Expr(b, range.step).max(1))});
    }
  }
  for (tile::AxisAttr axis : kernel.axes())
    if (llvm::is_contained(rest, axis.getId()) && !addAxis(openingOf(kernel, axis.getId())))
      return std::nullopt;
  return dims.size() <= kMostDims ? std::optional(dims) : std::nullopt;
}

namespace {
class Planner {
public:
  Planner(Kernel kernel, Operation *last) : kernel(kernel), last(last) {}

  Plan run() {
    SmallVector<Operation *> effects;
    for (Operation *op = last->getNextNode(); op; op = op->getNextNode()) {
      bool isBackward = false;
      op->walk([&](tile::AtomicOp own) { isBackward |= !own->hasAttr(kForward); });
      auto atomic = dyn_cast<tile::AtomicOp>(op);
      if (isBackward)
        effects.push_back(op);
      plan.isSequential |= isBackward && !(atomic && atomic.getKind() == tile::AtomicKind::Add &&
                                           llvm::none_of(atomic.getTensor().getUsers(),
                                                         llvm::IsaPred<tile::LoadOp>));
    }
    findSaved(effects);
    if (plan.isSequential) {
      plan.jobs.push_back({effects});
      return plan;
    }
    for (Operation *op : sliceOf(effects))
      if (isGemm(op))
        cutAround(op);
    Job shared;
    for (Operation *sum : effects)
      if (llvm::none_of(sliceOf(sum), [&](Operation *op) { return isGemm(op); }))
        shared.sums.push_back(sum);
    Job exchanged = exchange(shared);
    addJobs(effects, exchanged);
    return plan;
  }

private:
  bool isCut(Value value) const { return plan.saved.contains(value) || cuts.contains(value); }

  /// The ops that `roots` need, themselves among them, up to what is loaded instead.
  SetVector<Operation *> sliceOf(ArrayRef<Operation *> roots) const {
    SetVector<Operation *> ops(llvm::from_range, roots);
    for (size_t next = 0; next < ops.size(); ++next)
      for (Value input : inputsOf(ops[next]))
        if (input.getDefiningOp() && !isCut(input))
          ops.insert(input.getDefiningOp());
    return ops;
  }

  void findSaved(ArrayRef<Operation *> effects) {
    SetVector<Operation *> ops(llvm::from_range, effects);
    for (size_t next = 0; next < ops.size(); ++next) {
      // A copy of a forward effect needs nothing.
      Values inputs;
      ops[next]->walk([&](Operation *op) {
        if (!op->hasAttr(kForward) || !op->use_empty())
          llvm::append_range(inputs, op->getOperands());
      });
      for (Value input : inputs) {
        Operation *op = input.getDefiningOp();
        if (!op || op->getBlock() != last->getBlock())
          continue;
        bool isCostly =
            !isa<tile::ScanOp, tile::ReindexOp>(op) &&
            llvm::any_of(axesCrossedBy(op), [&](StringAttr own) { return isLong(kernel, own); });
        if (!last->isBeforeInBlock(op) && (isCostly || op->hasAttr(kUnrepeatable)) &&
            dimsOf(kernel, input))
          plan.saved.insert(input);
        else
          ops.insert(op);
      }
    }
  }

  size_t countLong(ArrayRef<StringAttr> axes) const {
    return llvm::count_if(axes, [&](StringAttr axis) { return isLong(kernel, axis); });
  }

  bool isGemm(Operation *op) const {
    return isa<tile::DotOp>(op) && countLong(axesCrossedBy(op)) > 0 &&
           countLong(axesOf(op->getResult(0))) > 1;
  }

  bool isLoaded(Value value) const {
    while (mapOf(value, MapKind::Convert) && !isCut(value) &&
           elementOf(value).getIntOrFloatBitWidth() >=
               elementOf(value.getDefiningOp()->getOperand(0)).getIntOrFloatBitWidth())
      value = value.getDefiningOp()->getOperand(0);
    return isCut(value) || value.getDefiningOp<tile::LoadOp>();
  }

  /// What lacks a tile of the grid may be only that tile's share of a sum, and stays.
  void tryCut(Value value) {
    if (value.getDefiningOp() && dimsOf(kernel, value) &&
        (!last->isBeforeInBlock(value.getDefiningOp()) ||
         llvm::all_of(gridAxes(kernel), [&](StringAttr axis) { return has(value, axis); })))
      cuts.insert(value);
  }

  /// A GEMM loads its operands, and only elementwise work follows it in its kernel.
  void cutAround(Operation *dot) {
    for (Value operand : dot->getOperands())
      if (!isLoaded(operand))
        tryCut(operand);
    Value result = dot->getResult(0), end = result;
    while (end.hasOneUse() && isa<tile::MapOp>(*end.user_begin()) && !isCut(end))
      end = end.user_begin()->getResult(0);
    if (!isCut(end) && !(end.hasOneUse() && isa<tile::AtomicOp>(*end.user_begin())))
      tryCut(end);
  }

  /// Takes from `shared` the sums that are better made by a grid over a whole axis, if any are.
  Job exchange(Job &shared) {
    Job best;
    int most = 0;
    for (tile::AxisAttr whole : kernel.axes())
      for (StringAttr own : isWhole(kernel, whole.getId()) && hasKnownRange(kernel, whole.getId())
                                ? gridAxes(kernel)
                                : AxisList()) {
        int gain = 0;
        for (Operation *sum : shared.sums)
          if (llvm::any_of(sliceOf(sum), [&](Operation *op) {
                return isa<tile::DotOp>(op) && countLong(axesCrossedBy(op)) > 0;
              }))
            gain += int(has(sum->getResult(0), whole.getId())) - int(has(sum->getResult(0), own));
        if (gain > most && isExchangeable(shared, own, whole.getId())) {
          most = gain;
          best = {.exchanged = own, .with = whole.getId()};
        }
      }
    if (!best.with)
      return best;
    // What is the same all along the new axis is computed once, in a kernel before.
    cuts.insert_range(frontierOf(shared, best.exchanged, best.with));
    llvm::erase_if(shared.sums, [&](Operation *sum) {
      return uses(sum, best.with) && (best.sums.push_back(sum), true);
    });
    return best;
  }

  bool uses(Operation *root, StringAttr axis) const {
    return llvm::any_of(sliceOf(root), [&](Operation *op) {
      return llvm::is_contained(tile::unionOfAxes(op->getOperandTypes()), axis);
    });
  }

  Values frontierOf(const Job &job, StringAttr own, StringAttr whole) const {
    Values found;
    for (Operation *op : sliceOf(job.sums))
      for (Value input : llvm::is_contained(tile::unionOfAxes(op->getOperandTypes()), whole)
                             ? inputsOf(op)
                             : Values())
        if (has(input, own) && !has(input, whole) && isFloat(input) && !isLoaded(input) &&
            dimsOf(kernel, input))
          found.push_back(input);
    return found;
  }

  /// Tries it on a copy: along the new axis, the kernel may take only sums that atomics add up.
  bool isExchangeable(const Job &job, StringAttr own, StringAttr whole) {
    SetVector<Value> before = cuts;
    cuts.insert_range(frontierOf(job, own, whole));
    auto sums = llvm::filter_to_vector(job.sums, [&](Operation *sum) { return uses(sum, whole); });
    SetVector<Operation *> slice = sliceOf(sums);
    cuts = before;
    IRMapping copies;
    OwningOpRef<tile::GridOp> copy = cast<tile::GridOp>(gridOf(kernel)->clone(copies));
    for (Operation &op : llvm::reverse(*gridOf(kernel).getBody()))
      if (!slice.contains(&op)) {
        Operation *unwanted = copies.lookup(&op);
        unwanted->replaceAllUsesWith(op.getResults());
        unwanted->erase();
      }
    auto partial = findPartialSums(*copy, whole);
    return partial && llvm::all_of(sums, [&](Operation *sum) {
             return has(sum->getResult(0), whole) ||
                    partial->contains(copies.lookup(sum->getResult(0)));
           });
  }

  /// Each result goes in the earliest kernel that can have it.
  void addJobs(ArrayRef<Operation *> effects, const Job &exchanged) {
    SetVector<Operation *> needed(llvm::from_range, effects);
    for (size_t next = 0; next < needed.size(); ++next)
      for (Value cut : cutsUnder(needed[next]))
        needed.insert(cut.getDefiningOp());
    // Shared kernels have even levels.
    DenseMap<Operation *, int> levels;
    std::map<int, SmallVector<Job, 0>> jobs;
    for (Operation &op : *last->getBlock()) {
      if (!needed.contains(&op) || llvm::is_contained(exchanged.sums, &op))
        continue;
      bool isOwn = llvm::any_of(sliceOf(&op), [&](Operation *own) { return isGemm(own); });
      int level = isOwn;
      for (Value cut : cutsUnder(&op)) {
        int earlier = levels.lookup(cut.getDefiningOp());
        level = std::max(level, earlier + (earlier % 2 != int(isOwn) ? 1 : 2 * int(isOwn)));
      }
      levels[&op] = level;
      if (isOwn || jobs[level].empty())
        jobs[level].push_back({.ownsGrid = isOwn});
      if (isa<tile::AtomicOp>(op))
        jobs[level].back().sums.push_back(&op);
      else
        llvm::copy_if(op.getResults(), std::back_inserter(jobs[level].back().cuts),
                      [&](Value result) { return cuts.contains(result); });
    }
    for (auto &[level, own] : jobs)
      plan.jobs.append(own);
    if (exchanged.with)
      plan.jobs.push_back(exchanged);
  }

  Values cutsUnder(Operation *root) const {
    Values found;
    for (Operation *op : sliceOf(root))
      llvm::copy_if(inputsOf(op), std::back_inserter(found),
                    [&](Value own) { return cuts.contains(own); });
    return found;
  }

  Kernel kernel;
  Operation *last;
  Plan plan;
  SetVector<Value> cuts;
};
} // namespace

Plan planJobs(Kernel kernel, Operation *last) { return Planner(kernel, last).run(); }

} // namespace hkc::gradient
