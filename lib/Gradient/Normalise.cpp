// Turns loops over tiles back into whole axes, branches into choices, and `while` into `for`.
//
// No result may depend on a tile size that the compiler chooses. So one tile can hold the whole
// range, and then the loop runs once.

#include "Normalise.h"

#include "Accesses.h"
#include "hkc/Analysis/Splitting.h"
#include "hkc/Loops/Derive.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::gradient {

/// The tiles of a loop that stays, if nothing gives their size.
constexpr int64_t kStepSize = 64;

void removeEffects(Operation *op) {
  op->walk([](Operation *inner) {
    if (inner->getNumRegions() == 0 && hasEffects(inner) && inner->use_empty())
      inner->erase();
  });
}

static void speculate(scf::IfOp branch) {
  for (Region *side : branch.getRegions())
    for (Operation &op : side->getOps())
      if (hasEffects(&op) || isa<tile::AxisOp, scf::ForOp, scf::WhileOp, scf::IfOp>(op))
        return;
  if (branch.getNumResults() == 0)
    return branch.erase();
  for (Block *side : {branch.thenBlock(), branch.elseBlock()})
    for (Operation &op : llvm::make_early_inc_range(side->without_terminator()))
      op.moveBefore(branch);
  tile::Builder b(branch);
  for (auto [result, x, y] : llvm::zip(branch.getResults(), branch.thenYield().getOperands(),
                                       branch.elseYield().getOperands()))
    result.replaceAllUsesWith(b.select(branch.getCondition(), x, y));
  branch.erase();
}

/// The sizes that directives give an axis, on any target.
static SetVector<int64_t> directedSizes(Kernel kernel, StringAttr axis) {
  SmallVector<Attribute> settings(kernel->getSchedule().getValue());
  for (auto when : kernel.body().getOps<tile::WhenOp>())
    llvm::append_range(settings, when.getSettings());
  SetVector<int64_t> sizes;
  for (Attribute own : settings)
    if (auto setting = cast<tile::SettingAttr>(own);
        setting.getDirective() == "tile" && setting.getKey() == kernel.axis(axis).getName())
      if (auto size = dyn_cast<IntegerAttr>(setting.getValue()); size && size.getInt() > 0)
        sizes.insert(size.getInt());
  return sizes;
}

static LogicalResult refuseTiles(Kernel kernel, tile::AxisOp axis) {
  InFlightDiagnostic error = emitError(axis.getLoc())
                             << "the result may depend on the tile size of '"
                             << kernel.axis(idOf(axis)).getName().getValue()
                             << "', and so has no one gradient";
  error.attachNote(UnknownLoc::get(axis.getContext()))
      << "fix the size with 'tiles(..., size = N)', or make the axis whole with 'axis'";
  return error;
}

/// Gives what asks for a tile's place or size the answer for one tile of the whole range.
static void widen(Kernel kernel, tile::AxisOp axis, Steps range) {
  Value index = axis.getBegin();
  auto isStep = [&](Value value) {
    auto size = value.getDefiningOp<tile::SizeOp>();
    return size && size.getAxisAttr() == idOf(axis);
  };
  kernel->walk([&](tile::MapOp least) {
    tile::MapOp end = mapOf(least.getInputs()[0], MapKind::Add);
    if (least.getKind() == MapKind::Min && least.getInputs()[1] == range.upper && end &&
        end.getInputs()[0] == index && isStep(end.getInputs()[1]))
      least.replaceAllUsesWith(range.upper);
  });
  index.replaceAllUsesExcept(range.lower, axis);
  tile::Builder b(axis.getLoc(), OpBuilder::atBlockBegin(index.getParentBlock()));
  Value length = (Expr(b, range.upper) - range.lower).max(1);
  kernel->walk([&](tile::SizeOp size) {
    if (isStep(size))
      size.getResult().replaceUsesWithIf(length, [&](OpOperand &use) {
        return index.getParentBlock()->getParentOp()->isProperAncestor(use.getOwner());
      });
  });
}

/// Whether a loop over tiles of a given size would do the same with any other.
static bool ignoresSize(scf::ForOp loop, tile::AxisOp axis) {
  std::optional<SmallVector<ReduceKind>> kinds = accumulationsOf(loop);
  if (!kinds || !loop.getInductionVar().hasOneUse())
    return false;
  Values sums;
  for (auto [kind, old] : llvm::zip(*kinds, loop.getRegionIterArgs()))
    if (kind == ReduceKind::Sum)
      sums.push_back(old);
  auto partial = findPartialSums(loop, idOf(axis), sums, /*allowsExtremes=*/true);
  // One tile's extreme may only go into a running one.
  SetVector<Value> local;
  loop.walk([&](tile::ReduceOp op) {
    if (!isSum(op) && llvm::is_contained(op.getAxes(), idOf(axis)))
      local.insert(op);
  });
  for (size_t next = 0; next < local.size(); ++next)
    for (Operation *user : Value(local[next]).getUsers()) {
      if (!isa<tile::MapOp>(user) || has(user->getResult(0), idOf(axis)) ||
          (partial && partial->contains(user->getResult(0))))
        return false;
      if (!llvm::is_contained(loop.getYieldedValues(), user->getResult(0)))
        local.insert(user->getResult(0));
    }
  return partial && llvm::all_of(llvm::zip(*kinds, loop.getYieldedValues()), [&](auto pair) {
           return (std::get<0>(pair) == ReduceKind::Sum) == partial->contains(std::get<1>(pair));
         });
}

/// Whether each step writes positions of its own, and reads no others that the loop writes.
static bool writesOwnPositions(scf::ForOp loop, tile::AxisOp axis) {
  return !loop.walk([&](Operation *op) -> WalkResult {
                if (!hasEffects(op) || !tensorOf(op))
                  return success();
                bool isOwn = llvm::any_of(indicesOf(op),
                                          [&](Value index) { return has(index, idOf(axis)); });
                return success((isOwn || isa<tile::AtomicOp>(op)) &&
                               llvm::all_of(tensorOf(op).getUsers(), [&](Operation *other) {
                                 return other == op || !loop->isAncestor(other) ||
                                        (llvm::equal(indicesOf(op), indicesOf(other)) &&
                                         llvm::is_contained(indicesOf(op), Value(axis))) ||
                                        areDisjoint(op, other);
                               }));
              })
              .wasInterrupted();
}

static LogicalResult unloop(Kernel kernel, scf::ForOp loop) {
  tile::AxisOp axis = axisOver(loop.getInductionVar());
  if (!axis)
    return success();
  bool isOpen = kernel.axis(idOf(axis)).getSize() == 0;
  SetVector<int64_t> sizes = directedSizes(kernel, idOf(axis));
  if (!writesOwnPositions(loop, axis) || (!(isOpen && sizes.empty()) && !ignoresSize(loop, axis))) {
    if (isOpen && sizes.size() > 1)
      return refuseTiles(kernel, axis);
    if (isOpen)
      resizeAxis(kernel, idOf(axis), sizes.empty() ? kStepSize : sizes.front());
    return success();
  }
  bool sumsNothing = accumulationsOf(loop).has_value();
  widen(kernel, axis, {loop.getLowerBound(), loop.getUpperBound()});
  resizeAxis(kernel, idOf(axis), tile::kWholeAxis);
  Operation *yield = loop.getBody()->getTerminator();
  Values arguments{loop.getLowerBound()};
  llvm::append_range(arguments, loop.getInitArgs());
  IRRewriter(loop).inlineBlockBefore(loop.getBody(), loop, arguments);
  tile::Builder b(loop);
  Value runs = Expr(b, loop.getLowerBound()) < loop.getUpperBound();
  for (auto [result, last, first] :
       llvm::zip(loop.getResults(), yield->getOperands(), loop.getInitArgs()))
    result.replaceAllUsesWith(sumsNothing ? last : b.select(runs, last, first));
  yield->erase();
  loop.erase();
  return success();
}

static LogicalResult settleGridTile(Kernel kernel, Value index) {
  tile::AxisOp axis = axisOver(index);
  if (!axis || kernel.axis(idOf(axis)).getSize() != 0)
    return success();
  bool isSummed = findPartialSums(gridOf(kernel), idOf(axis)).has_value();
  SetVector<int64_t> sizes = directedSizes(kernel, idOf(axis));
  if (isSummed && (sizes.empty() || index.hasOneUse()))
    widen(kernel, axis, rangeOf(index).value_or(Steps()));
  else if (sizes.size() == 1)
    resizeAxis(kernel, idOf(axis), sizes.front());
  else
    return refuseTiles(kernel, axis);
  return success();
}

/// Whether the loop's test needs nothing that is loaded.
static bool hasKnownTrips(scf::WhileOp loop) {
  SetVector<Value> needed;
  needed.insert(loop.getConditionOp().getCondition());
  for (size_t next = 0; next < needed.size(); ++next) {
    Value value = needed[next];
    auto argument = dyn_cast<BlockArgument>(value);
    Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
    if (tensorOf(op))
      return false;
    if (op == loop && argument.getOwner() == loop.getAfterBody())
      needed.insert(loop.getConditionOp().getArgs()[argument.getArgNumber()]);
    else if (op == loop)
      needed.insert_range(std::array{loop.getInits()[argument.getArgNumber()],
                                     loop.getYieldOp().getOperand(argument.getArgNumber())});
    else if (!argument || !(isa<tile::KernelOp>(op) || rangeOf(value)))
      op->walk([&](Operation *inner) { needed.insert_range(inner->getOperands()); });
  }
  return true;
}

/// Counts the trips in a copy, and then makes that many.
static void count(Kernel kernel, scf::WhileOp loop) {
  bool opensTiles = false;
  for (Region *part : loop.getRegions())
    opensTiles |= llvm::any_of(part->getOps<tile::AxisOp>(),
                               [](tile::AxisOp axis) { return !constantOf(axis.getBegin()); });
  if (opensTiles || !hasKnownTrips(loop))
    return;
  tile::Builder b(loop);
  auto inlined = [&](Block *block, ValueRange arguments) {
    Copier copier(kernel);
    copier.values.map(block->getArguments(), arguments);
    for (Operation &op : block->without_terminator())
      copier.copy(b, &op);
    return llvm::map_to_vector<4>(block->back().getOperands(),
                                  [&](Value own) { return copier(own); });
  };
  Values starts(loop.getInits());
  starts.push_back(b.integer(0));
  SmallVector<Type> types(loop.getResultTypes());
  types.push_back(b.getI64Type());
  auto counter = scf::WhileOp::create(
      b, types, starts,
      [&](OpBuilder &, Location, ValueRange state) {
        Values passed = inlined(loop.getBeforeBody(), state.drop_back());
        passed.push_back(state.back());
        scf::ConditionOp::create(b, passed.front(), ArrayRef(passed).drop_front());
      },
      [&](OpBuilder &, Location, ValueRange state) {
        Values next = inlined(loop.getAfterBody(), state.drop_back());
        next.push_back(Expr(b, state.back()) + 1);
        scf::YieldOp::create(b, next);
      });
  removeEffects(counter);
  auto counted = scf::ForOp::create(
      b, b.integer(0), counter.getResults().back(), b.integer(1), loop.getInits(),
      [&](OpBuilder &, Location, Value, ValueRange state) {
        Values passed = inlined(loop.getBeforeBody(), state);
        scf::YieldOp::create(b, inlined(loop.getAfterBody(), ArrayRef(passed).drop_front()));
      });
  Values last = inlined(loop.getBeforeBody(), counted.getResults());
  loop.replaceAllUsesWith(ArrayRef(last).drop_front());
  loop.erase();
}

/// What a loop's first step does with its starting values.
static Value withoutStart(tile::Builder &b, tile::MapOp map) {
  ValueRange in = map.getInputs();
  MapKind kind = map.getKind();
  auto isExtreme = [](Value value) { return value.getDefiningOp<tile::ReduceOp>(); };
  if (!isFloat(map) || in.size() < 2)
    return {};
  if (kind == MapKind::Select) {
    tile::MapOp test = mapOf(in[0], MapKind::Gt);
    return test && test.getInputs()[0] == in[1] && isExtreme(in[1]) &&
                   numberOf(test.getInputs()[1]) == -INFINITY && numberOf(in[2]) == -INFINITY
               ? in[1]
               : Value();
  }
  for (unsigned side : {0, 1}) {
    std::optional<double> number = numberOf(in[side]);
    Value other = in[1 - side];
    if (!number || !isa<tile::TileType>(in[side].getType()) != !isa<tile::TileType>(map.getType()))
      continue;
    if (kind == MapKind::Add && numberOf(other))
      return real(b, *number + numberOf(other).value_or(0), elementOf(map));
    if (kind == MapKind::Mul && number == 0 &&
        (mapOf(other, MapKind::Exp) || mapOf(other, MapKind::Exp2)))
      return in[side];
    if ((kind == MapKind::Add && number == 0 && other.getDefiningOp() &&
         isSum(other.getDefiningOp())) ||
        (isExtreme(other) &&
         (kind == MapKind::Max ? number == -INFINITY : kind == MapKind::Min && number == INFINITY)))
      return other;
  }
  return {};
}

/// `dot(w, v) * s` as `dot(w * s, v)`, where `w` is an exponential. The gradient of the result then
/// meets the tensor cores as it comes, and not scaled by what may take it out of a narrow type's
/// range.
static Value withFactorInside(tile::Builder &b, tile::MapOp map) {
  auto dot = map.getInputs()[0].getDefiningOp<tile::DotOp>();
  if ((map.getKind() != MapKind::Mul && map.getKind() != MapKind::Div) || !dot || !dot->hasOneUse())
    return {};
  tile::MapOp rounding = mapOf(dot.getLhs(), MapKind::Convert);
  Value weights = rounding ? rounding.getInputs()[0] : dot.getLhs(), factor = map.getInputs()[1];
  if (!(mapOf(weights, MapKind::Exp) || mapOf(weights, MapKind::Exp2)) || numberOf(factor) ||
      elementOf(dot.getLhs()).getIntOrFloatBitWidth() < 16 ||
      elementOf(weights) != elementOf(factor) ||
      !llvm::all_of(axesOf(factor),
                    [&](StringAttr axis) { return has(weights, axis) && has(dot, axis); }))
    return {};
  Value scaled = b.convert(b.map(map.getKind(), {weights, factor}), elementOf(dot.getLhs()));
  return tile::DotOp::create(b, dot.getType(), scaled, dot.getRhs(), dot.getAxes());
}

template <class Op>
static SmallVector<Op> allOf(Kernel kernel) {
  SmallVector<Op> ops;
  kernel->walk([&](Op op) { ops.push_back(op); });
  return ops;
}

LogicalResult normalise(Kernel kernel) {
  simplify(kernel);
  for (scf::WhileOp loop : allOf<scf::WhileOp>(kernel))
    count(kernel, loop);
  for (scf::ForOp loop : allOf<scf::ForOp>(kernel))
    if (failed(unloop(kernel, loop)))
      return failure();
  for (Value index : gridOf(kernel).getBody()->getArguments())
    if (failed(settleGridTile(kernel, index)))
      return failure();
  llvm::for_each(allOf<scf::IfOp>(kernel), speculate);
  for (auto when : allOf<tile::WhenOp>(kernel))
    when.erase();
  kernel->setScheduleAttr(ArrayAttr::get(kernel->getContext(), {}));
  for (auto rewrite : {withoutStart, withFactorInside}) {
    simplify(kernel);
    for (tile::MapOp map : allOf<tile::MapOp>(kernel)) {
      tile::Builder b(map);
      if (Value simpler = rewrite(b, map))
        map.replaceAllUsesWith(filled(b, simpler, map.getType()));
    }
  }
  // The gradient of a load at other coordinates is a sum into memory, which needs no search.
  for (tile::ReindexOp op : allOf<tile::ReindexOp>(kernel))
    (void)substitute(kernel, op);
  simplify(kernel);
  return success();
}

} // namespace hkc::gradient
