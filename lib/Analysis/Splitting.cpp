// Proves that a loop's carried values are sums, extremes, or sums relative to a running maximum.

#include "hkc/Analysis/Splitting.h"

#include "hkc/Analysis/Atomics.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Analysis/Ordering.h"
#include "hkc/Dialect/Tile/Numbers.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc {

/// The most dimensions of the temp that holds the parts' values.
constexpr size_t kMostDims = 6;
/// How far a carried value's update is followed.
constexpr int kDeepest = 64;
constexpr std::pair<MapKind, ReduceKind> kCombiners[] = {{MapKind::Add, ReduceKind::Sum},
                                                         {MapKind::Max, ReduceKind::Max},
                                                         {MapKind::Min, ReduceKind::Min}};

/// All that is computed from `roots`, or under their control.
static DenseSet<Value> reachOf(ValueRange roots) {
  SetVector<Value> reached(llvm::from_range, roots);
  for (size_t next = 0; next < reached.size(); ++next)
    for (OpOperand &use : Value(reached[next]).getUses()) {
      Operation *user = use.getOwner();
      bool yields = user->hasTrait<OpTrait::IsTerminator>();
      Operation *op = yields ? user->getParentOp() : user;
      auto loop = dyn_cast<scf::ForOp>(op);
      unsigned first = loop && !yields ? loop.getNumControlOperands() : 0;
      if (loop && use.getOperandNumber() >= first) {
        reached.insert(loop.getRegionIterArg(use.getOperandNumber() - first));
        reached.insert(loop.getResult(use.getOperandNumber() - first));
      } else if (yields && isa<scf::IfOp>(op)) {
        reached.insert(op->getResult(use.getOperandNumber()));
      } else {
        reached.insert_range(op->getResults());
        for (Region &region : op->getRegions())
          reached.insert_range(region.getArguments());
      }
    }
  return {reached.begin(), reached.end()};
}

namespace {
class Recurrences {
public:
  explicit Recurrences(scf::ForOp loop)
      : loop(loop), carriedOn(reachOf(loop.getRegionIterArgs())) {}

  std::optional<LoopSplit::Carried> classify(unsigned position) {
    Value old = loop.getRegionIterArg(position), next = loop.getYieldedValues()[position];
    Type element = tile::elementOf(old.getType());
    if (!tile::hasArithmetic(tile::formatOf(element)) || element.getIntOrFloatBitWidth() < 32)
      return std::nullopt;
    for (auto [by, kind] : kCombiners)
      if (gathers(next, old, by))
        return {{kind}};
    if (trailsPeak(position))
      return {{ReduceKind::Max}};
    return loop->hasAttr(kRepaired) ? promised(next) : fadedSum(old, next);
  }

  /// Whether what the loop writes, and where, is the same whatever it carries.
  bool writesFreely() {
    return !loop.walk([&](Operation *op) {
                  bool isOwn = op != loop && writesTensors(op);
                  return isOwn && !llvm::all_of(op->getOperands(),
                                                [&](Value input) { return isFree(input); })
                             ? WalkResult::interrupt()
                             : WalkResult::advance();
                })
                .wasInterrupted();
  }

  /// Whether every maximum that only trails the largest value is the reference of some sum. What it
  /// is exactly then depends on the tiles, and the sums make up for that.
  bool usesTrailingPeaks() {
    return loop->hasAttr(kRepaired) ||
           llvm::all_of(llvm::seq(loop.getNumResults()), [&](unsigned position) {
             return !trailsPeak(position) || llvm::is_contained(references, position);
           });
  }

private:
  bool isFree(Value value) const { return !carriedOn.contains(value); }

  /// Whether `value` is `start`, combined `by` that function with things that nothing carried
  /// affects.
  bool gathers(Value value, Value start, MapKind by, int depth = 0) const {
    if (value == start || depth == kDeepest)
      return value == start;
    auto from = [&](Value earlier) { return gathers(earlier, start, by, depth + 1); };
    Operation *op = value.getDefiningOp();
    if (auto map = dyn_cast_if_present<tile::MapOp>(op)) {
      ValueRange in = map.getInputs();
      if (map.getKind() == MapKind::Select)
        return isFree(in[0]) && from(in[1]) && from(in[2]);
      bool subtracts = by == MapKind::Add && map.getKind() == MapKind::Sub;
      return (map.getKind() == by || subtracts) &&
             (isFree(in[1]) ? from(in[0]) : !subtracts && isFree(in[0]) && from(in[1]));
    }
    unsigned number = op ? cast<OpResult>(value).getResultNumber() : 0;
    if (auto inner = dyn_cast_if_present<scf::ForOp>(op))
      return isFree(inner.getInductionVar()) && from(inner.getInitArgs()[number]) &&
             gathers(inner.getYieldedValues()[number], inner.getRegionIterArg(number), by,
                     depth + 1);
    auto branch = dyn_cast_if_present<scf::IfOp>(op);
    return branch && isFree(branch.getCondition()) && from(branch.thenYield().getOperand(number)) &&
           from(branch.elseYield().getOperand(number));
  }

  static std::optional<LoopSplit::Carried> promised(Value next) {
    for (auto [by, kind] : kCombiners)
      if (tile::MapOp update = mapOf(next, by))
        return {{kind, update.getInputs()[0]}};
    return std::nullopt;
  }

  /// `where(top > peak + margin, top, peak)`.
  bool trailsPeak(unsigned position) {
    Value old = loop.getRegionIterArg(position);
    tile::MapOp choice = mapOf(loop.getYieldedValues()[position], MapKind::Select);
    tile::MapOp exceeds = choice ? mapOf(choice.getInputs()[0], MapKind::Gt) : nullptr;
    if (!exceeds || choice.getInputs()[2] != old || !isFree(choice.getInputs()[1]) ||
        exceeds.getInputs()[0] != choice.getInputs()[1])
      return false;
    tile::MapOp raised = mapOf(exceeds.getInputs()[1], MapKind::Add);
    return raised && raised.getInputs()[0] == old &&
           matchPattern(raised.getInputs()[1], m_Constant());
  }

  /// The `x` and the `shift` of `exp(x - shift)`, in either base.
  static std::optional<std::tuple<MapKind, Value, Value>> powerOf(Value value) {
    for (MapKind base : {MapKind::Exp, MapKind::Exp2})
      if (tile::MapOp power = mapOf(value, base))
        if (tile::MapOp difference = mapOf(power.getInputs()[0], MapKind::Sub))
          return {{base, difference.getInputs()[0], difference.getInputs()[1]}};
    return std::nullopt;
  }

  /// Whether `shift` is `peak`, or a constant where that is -inf.
  static bool standsFor(Value shift, Value peak) {
    tile::MapOp choice = mapOf(shift, MapKind::Select);
    tile::MapOp test = choice ? mapOf(choice.getInputs()[0], MapKind::Eq) : nullptr;
    return shift == peak ||
           (test && test.getInputs()[0] == peak &&
            matchPattern(test.getInputs()[1], m_NegInfFloat()) && choice.getInputs()[2] == peak &&
            matchPattern(choice.getInputs()[1], m_Constant()));
  }

  /// `sum * exp(peak - shift) + terms`, where the terms are in proportion to `exp(-shift)`.
  std::optional<LoopSplit::Carried> fadedSum(Value old, Value next) {
    tile::MapOp sum = mapOf(next, MapKind::Add);
    for (unsigned way = 0; sum && way < 4; ++way) {
      tile::MapOp product = mapOf(sum.getInputs()[way / 2], MapKind::Mul);
      if (!product || product.getInputs()[way % 2] != old)
        continue;
      Value fade = product.getInputs()[1 - way % 2];
      auto power = powerOf(fade);
      if (!power)
        continue;
      auto [base, earlier, shift] = *power;
      auto carried = loop.getRegionIterArgs();
      auto peak = unsigned(llvm::find(carried, earlier) - carried.begin());
      if (peak < carried.size() && standsFor(shift, loop.getYieldedValues()[peak]) &&
          (trailsPeak(peak) || gathers(loop.getYieldedValues()[peak], earlier, MapKind::Max)) &&
          isWeighted(sum.getInputs()[1 - way / 2], base, shift)) {
        references.push_back(peak);
        return {{ReduceKind::Sum, product}};
      }
    }
    return std::nullopt;
  }

  bool isWeighted(Value value, MapKind base, Value shift, int depth = 0) {
    if (auto power = powerOf(value))
      return std::get<0>(*power) == base && isFree(std::get<1>(*power)) &&
             std::get<2>(*power) == shift;
    Operation *op = value.getDefiningOp();
    if (!op || ++visits > kDeepest * kDeepest ||
        !isa<FloatType>(tile::elementOf(value.getType())) ||
        !llvm::all_of(tile::axesOf(shift.getType()), [&](StringAttr axis) {
          return llvm::is_contained(tile::axesOf(value.getType()), axis);
        }))
      return false;
    ValueRange in = op->getOperands();
    auto is = [&](Value input) {
      return depth < kDeepest &&
             (matchPattern(input, m_AnyZeroFloat()) || isWeighted(input, base, shift, depth + 1));
    };
    auto scales = [&] { return isFree(in[1]) ? is(in[0]) : isFree(in[0]) && is(in[1]); };
    if (auto reduce = dyn_cast<tile::ReduceOp>(op))
      return reduce.getKind() == ReduceKind::Sum && is(in[0]);
    auto map = dyn_cast<tile::MapOp>(op);
    if (!map)
      return isa<tile::DotOp>(op) && scales();
    switch (map.getKind()) {
    case MapKind::Mul:
      return scales();
    case MapKind::Div:
      return isFree(in[1]) && is(in[0]);
    case MapKind::Select:
      return isFree(in[0]) && is(in[1]) && is(in[2]);
    default:
      return llvm::is_contained({MapKind::Add, MapKind::Sub, MapKind::Neg, MapKind::Convert},
                                map.getKind()) &&
             llvm::all_of(in, is);
    }
  }

  scf::ForOp loop;
  DenseSet<Value> carriedOn;
  /// The positions of the maxima that sums are relative to.
  SmallVector<unsigned> references;
  int visits = 0;
};
} // namespace

std::optional<SmallVector<ReduceKind>> accumulationsOf(scf::ForOp loop) {
  Recurrences recurrences(loop);
  SmallVector<ReduceKind> kinds;
  for (unsigned position : llvm::seq(loop.getNumResults()))
    if (std::optional<LoopSplit::Carried> carried = recurrences.classify(position))
      kinds.push_back(carried->kind);
    else
      return std::nullopt;
  return recurrences.usesTrailingPeaks() ? std::optional(kinds) : std::nullopt;
}

bool writesTensors(Operation *op) {
  return op
      ->walk([](Operation *inner) {
        return isa<tile::StoreOp, tile::AtomicOp>(inner) ? WalkResult::interrupt()
                                                         : WalkResult::advance();
      })
      .wasInterrupted();
}

tile::AxisOp axisOver(Value variable) {
  for (Operation *user : variable.getUsers())
    if (auto axis = dyn_cast<tile::AxisOp>(user); axis && axis.getBegin() == variable)
      return axis;
  return {};
}

bool writesApart(scf::ForOp loop) {
  Kernel kernel = loop->getParentOfType<tile::KernelOp>();
  Atomics atomics(kernel);
  tile::AxisOp axis = axisOver(loop.getInductionVar());
  auto size = loop.getStep().getDefiningOp<tile::SizeOp>();
  bool tiles = axis && (size ? size.getAxisAttr() == axis.getType().getAxes()[0]
                             : constantOf(loop.getStep()) >=
                                   kernel.axis(axis.getType().getAxes()[0]).getSize());
  Value own = tiles ? Value(axis) : loop.getInductionVar();
  return !loop.walk([&](Operation *op) {
                auto atomic = dyn_cast<tile::AtomicOp>(op);
                auto store = dyn_cast<tile::StoreOp>(op);
                bool isApart = atomic ? atomics.reductionOf(atomic).has_value()
                                      : !store || (accessesOf(store.getTensor()).size() == 1 &&
                                                   llvm::is_contained(store.getIndices(), own));
                return isApart ? WalkResult::advance() : WalkResult::interrupt();
              })
              .wasInterrupted();
}

void hoistScalars(Kernel kernel) {
  tile::GridOp grid = gridOf(kernel);
  grid.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!isa<tile::MapOp, tile::ConstantOp>(op) || !op->getResultTypes()[0].isSignlessInteger(64) ||
        !llvm::all_of(op->getOperands(), [&](Value input) {
          return input.getType().isInteger() && input.getParentBlock() == &kernel.body() &&
                 !input.getDefiningOp<tile::SizeOp>();
        }))
      return WalkResult::advance();
    op->moveBefore(grid);
    return WalkResult::skip();
  });
}

namespace {
class Finder {
public:
  Finder(Kernel kernel, scf::ForOp loop)
      : kernel(kernel), grid(cast<tile::GridOp>(loop->getParentOp())), split{loop} {}

  std::optional<LoopSplit> run() {
    scf::ForOp loop = split.loop;
    Recurrences recurrences(loop);
    split.writesAtOnce =
        writesTensors(loop) && loop.getNumResults() > 0 && recurrences.writesFreely();
    if (!checkEffects() || !(hasOutsideRange(loop) || (isCutShort(loop) && !split.spreadsJoin())))
      return std::nullopt;
    // The two kernels may tile the loop differently.
    if (auto size = loop.getStep().getDefiningOp<tile::SizeOp>())
      for (Value value : sizesOf(size.getAxisAttr()))
        if (!llvm::all_of(value.getUsers(),
                          [&](Operation *user) { return loop->isAncestor(user); }))
          return std::nullopt;
    for (unsigned position : llvm::seq(loop.getNumResults())) {
      std::optional<LoopSplit::Carried> carried = recurrences.classify(position);
      if (!carried || !findPlace(loop.getResult(position), *carried))
        return std::nullopt;
      split.carried.push_back(*carried);
    }
    if (!recurrences.usesTrailingPeaks() || (split.carried.empty() && !split.hasEffects))
      return std::nullopt;
    return split;
  }

private:
  /// Whether the host can compute it, whatever the tiles' sizes.
  bool isOutside(Value value) const {
    return value.getParentBlock() == &kernel.body() && !sized.contains(value);
  }

  SmallVector<Value> sizesOf(StringAttr axis) const {
    SmallVector<Value> sizes;
    kernel->walk([&](tile::SizeOp size) {
      if (!axis || size.getAxisAttr() == axis)
        sizes.push_back(size);
    });
    return sizes;
  }

  bool hasOutsideRange(scf::ForOp loop) const {
    return isOutside(loop.getLowerBound()) && isOutside(loop.getUpperBound()) &&
           (loop.getStep().getDefiningOp<tile::SizeOp>() || constantOf(loop.getStep()) > 0);
  }

  /// Whether the loop walks tiles of such a range, and may end before that does.
  bool isCutShort(scf::ForOp loop) const {
    tile::MapOp least = mapOf(loop.getUpperBound(), MapKind::Min);
    return least && isOutside(least.getInputs()[1]) && isOutside(loop.getLowerBound()) &&
           loop.getStep().getDefiningOp<tile::SizeOp>();
  }

  bool checkEffects() {
    scf::ForOp loop = split.loop;
    split.hasEffects = writesTensors(loop) && !split.writesAtOnce;
    if (writesTensors(loop) && !writesApart(loop))
      return false;
    bool isLater = false, canSpread = true;
    for (Operation &op : *grid.getBody()) {
      bool readsWrites = false;
      op.walk([&](tile::LoadOp load) { readsWrites |= Kernel::isWritten(load.getTensor()); });
      if (!isLater && (readsWrites || (&op != loop && writesTensors(&op))))
        return false;
      auto other = isLater ? dyn_cast<scf::ForOp>(op) : nullptr;
      if (other && other.getNumResults() == 0 && hasOutsideRange(other) && writesApart(other) &&
          other.getLowerBound() == loop.getLowerBound() &&
          other.getUpperBound() == loop.getUpperBound() &&
          (other.getStep().getDefiningOp<tile::SizeOp>() || other.getStep() == loop.getStep()))
        split.followers.push_back(other);
      else if (isLater)
        canSpread &= !writesTensors(&op) || op.use_empty();
      canSpread &= !readsWrites;
      isLater |= &op == loop;
    }
    if (!canSpread)
      split.followers.clear();
    return canSpread || !split.hasEffects;
  }

  /// A value is passed on by its coordinates, so those must say all that it depends on.
  bool findPlace(Value value, LoopSplit::Carried &carried) {
    SmallVector<StringAttr> axes(tile::axesOf(value.getType()));
    size_t dims = 1 + axes.size();
    for (auto [index, upper, step] :
         llvm::zip(grid.getBody()->getArguments(), grid.getUpper(), grid.getSteps())) {
      tile::AxisOp axis = axisOver(index);
      auto size = step.getDefiningOp<tile::SizeOp>();
      // Which positions are live matters to whatever has the axis.
      SmallVector<Value> own{index};
      if (size)
        grid.walk([&](Operation *op) {
          llvm::copy_if(op->getResults(), std::back_inserter(own), [&](Value result) {
            return llvm::is_contained(tile::axesOf(result.getType()), size.getAxisAttr());
          });
        });
      bool varies = reachOf(own).contains(value);
      bool has = size && llvm::is_contained(axes, size.getAxisAttr());
      if (!isOutside(upper) || !isOutside(grid.getLower()[index.getArgNumber()]) ||
          (size ? (has ? !axis || axis.getLimit() != upper : varies) : !isOutside(step)))
        return false;
      if (has)
        llvm::erase(axes, size.getAxisAttr());
      carried.varies.push_back(varies || has);
      dims += varies && !has;
    }
    kernel->walk([&](tile::AxisOp axis) {
      if (isOutside(axis.getBegin()) && isOutside(axis.getLimit()) &&
          kernel.axis(axis.getType().getAxes()[0]).getSize() > 0)
        llvm::erase(axes, axis.getType().getAxes()[0]);
    });
    return axes.empty() && dims <= kMostDims;
  }

  Kernel kernel;
  tile::GridOp grid;
  LoopSplit split;
  DenseSet<Value> sized = reachOf(sizesOf({}));
};
} // namespace

std::optional<RaggedLoop> RaggedLoop::of(Kernel kernel) {
  tile::GridOp grid = gridOf(kernel);
  auto loop = grid.getBody()->empty() ? nullptr : dyn_cast<scf::ForOp>(grid.getBody()->back());
  if (!loop || loop.getNumResults() > 0 || kernel.isTask() || grid->hasAttr(tile::kRoles) ||
      !Atomics(kernel).isUnordered() || !writesApart(loop) ||
      llvm::any_of(llvm::drop_end(*grid.getBody()),
                   [](Operation &op) { return writesTensors(&op); }))
    return std::nullopt;
  bool readsWrites = false;
  grid.walk([&](tile::LoadOp load) { readsWrites |= Kernel::isWritten(load.getTensor()); });
  RaggedLoop ragged{loop};
  SetVector<Value> values(llvm::from_range, loop->getOperands());
  for (size_t next = 0; next < values.size(); ++next) {
    Value value = values[next];
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != grid.getBody())
      continue;
    if (!op) {
      ragged.groupRank = std::max(ragged.groupRank, cast<BlockArgument>(value).getArgNumber() + 1);
      continue;
    }
    if (!isa<tile::MapOp, tile::LoadOp, tile::ConstantOp, tile::SizeOp>(op) ||
        isa<tile::TileType>(value.getType()))
      return std::nullopt;
    ragged.bounds.insert(op);
    values.insert_range(op->getOperands());
  }
  bool hasStep = loop.getStep().getDefiningOp<tile::SizeOp>() || constantOf(loop.getStep()) > 0;
  if (readsWrites || !hasStep || ragged.groupRank == 0 ||
      llvm::none_of(ragged.bounds, llvm::IsaPred<tile::LoadOp>))
    return std::nullopt;
  return ragged;
}

std::optional<LoopSplit> LoopSplit::of(Kernel kernel, StringRef name) {
  tile::GridOp grid = gridOf(kernel);
  if (grid->hasAttr(tile::kRoles) || !Atomics(kernel).isUnordered())
    return std::nullopt;
  for (auto loop : grid.getOps<scf::ForOp>()) {
    auto own = loop->getAttrOfType<StringAttr>(block::kLoopName);
    if (own && (name.empty() || own == name))
      if (std::optional<LoopSplit> split = Finder(kernel, loop).run())
        return split;
  }
  return std::nullopt;
}

} // namespace hkc
