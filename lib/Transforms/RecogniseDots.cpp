// Gives products of matrices one form, however they are spelled: a dot over one axis, of operands
// that are as narrow as they were loaded.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_RECOGNISEDOTSPASS
#include "hkc/Transforms/Passes.h.inc"

static bool has(Value value, Attribute axis) {
  return llvm::is_contained(tile::axesOf(value.getType()), axis);
}

/// Whether each has an axis that the other lacks.
static bool spanMatrix(Value a, Value b) {
  auto exceeds = [](Value one, Value other) {
    return llvm::any_of(tile::axesOf(one.getType()), [&](StringAttr x) { return !has(other, x); });
  };
  return exceeds(a, b) && exceeds(b, a);
}

static void replaceSum(tile::ReduceOp sum) {
  tile::MapOp product = mapOf(sum.getInput(), MapKind::Mul);
  Type element = tile::elementOf(sum.getType());
  if (sum.getKind() != tile::ReduceKind::Sum || !product || !product->hasOneUse() ||
      !(element.isF32() || element.isF64() || element.isSignlessInteger(32)))
    return;
  Value a = product.getInputs()[0], b = product.getInputs()[1];
  if (!spanMatrix(a, b) ||
      !llvm::all_of(sum.getAxes(), [&](Attribute axis) { return has(a, axis) && has(b, axis); }))
    return;
  OpBuilder builder(sum);
  sum.replaceAllUsesWith(
      tile::DotOp::create(builder, sum.getLoc(), sum.getType(), a, b, sum.getAxes()).getResult());
  sum.erase();
  product.erase();
}

static void dropWidening(tile::DotOp dot) {
  Type result = tile::elementOf(dot.getType());
  for (OpOperand &operand : dot->getOpOperands()) {
    tile::MapOp widened = mapOf(operand.get(), MapKind::Convert);
    Type source = widened ? tile::elementOf(widened.getInputs()[0].getType()) : Type();
    if (source && tile::elementOf(widened.getType()) == result &&
        (result.isF32() ? isa<FloatType>(source) && source.getIntOrFloatBitWidth() < 32
                        : result.isSignlessInteger(32) && source.isInteger(8)))
      operand.set(widened.getInputs()[0]);
  }
}

/// Makes the loop that tiles an open axis take one position at a time, as a scalar.
static void scalarise(Kernel kernel, tile::AxisOp axis) {
  StringAttr id = axis.getType().getAxes()[0];
  scf::ForOp loop = scf::getForInductionVarOwner(axis.getBegin());
  auto size = loop ? loop.getStep().getDefiningOp<tile::SizeOp>() : nullptr;
  bool suits = size && size.getAxisAttr() == id && axis.getLimit() == loop.getUpperBound() &&
               kernel.axis(id).getSize() == 0;
  for (auto setting : kernel->getSchedule().getAsRange<tile::SettingAttr>())
    suits &= setting.getKey() != kernel.axis(id).getName();
  kernel->walk([&](Operation *op) {
    auto dot = dyn_cast<tile::DotOp>(op);
    suits &= !isa<tile::ReindexOp, tile::ScanOp, tile::SparseOp, tile::WhenOp>(op) &&
             !(dot && dot.getAxes().size() == 1 && dot.getAxes()[0] == id);
  });
  if (!suits)
    return;

  axis.replaceAllUsesWith(axis.getBegin());
  axis.erase();
  auto shrink = [&](Value value) {
    if (!has(value, id))
      return;
    SmallVector<StringAttr> rest(tile::axesOf(value.getType()));
    llvm::erase(rest, id);
    value.setType(tile::valueType(rest, tile::elementOf(value.getType())));
  };
  OpBuilder builder(loop);
  kernel->walk([&](Operation *op) {
    llvm::for_each(op->getResults(), shrink);
    for (Region &region : op->getRegions())
      llvm::for_each(region.getArguments(), shrink);
  });
  kernel->walk([&](Operation *op) {
    TypeSwitch<Operation *>(op).Case<tile::DotOp, tile::ReduceOp>([&](auto typed) {
      typed.setAxesAttr(builder.getArrayAttr(
          llvm::filter_to_vector(typed.getAxes(), [&](Attribute other) { return other != id; })));
    });
    builder.setInsertionPoint(op);
    auto own = dyn_cast<tile::SizeOp>(op);
    Value same = own && own.getAxisAttr() == id ? tile::createInteger(builder, op->getLoc(), 1)
                 : isa<tile::ReduceOp, tile::BroadcastOp>(op) &&
                         op->getOperand(0).getType() == op->getResultTypes()[0]
                     ? op->getOperand(0)
                     : Value();
    if (same) {
      op->getResult(0).replaceAllUsesWith(same);
      op->erase();
    }
  });
  kernel->setAxesAttr(
      builder.getArrayAttr(llvm::filter_to_vector(kernel->getAxes(), [&](Attribute other) {
        return cast<tile::AxisAttr>(other).getId() != id;
      })));
}

/// A loop of dots that starts from zero, and whose result is added to what the loop around it
/// carries, might as well go on from that. The two then need one accumulator.
static void shareAccumulators(scf::ForOp inner) {
  auto outer = dyn_cast<scf::ForOp>(inner->getParentOp());
  if (!outer)
    return;
  for (auto [start, carried, next, result] :
       llvm::zip(inner.getInitArgsMutable(), inner.getRegionIterArgs(), inner.getYieldedValues(),
                 inner.getResults())) {
    tile::MapOp step = mapOf(next, MapKind::Add);
    auto sum = result.hasOneUse() ? dyn_cast<tile::MapOp>(*result.user_begin()) : nullptr;
    if (!step || !step->hasOneUse() || !sum || sum.getKind() != MapKind::Add ||
        !isZero(start.get()) || !carried.hasOneUse() || *carried.user_begin() != step ||
        !step.getInputs()[step.getInputs()[0] == carried].getDefiningOp<tile::DotOp>())
      continue;
    Value before = sum.getInputs()[sum.getInputs()[0] == result];
    if (before.getType() != result.getType() ||
        !llvm::is_contained(outer.getRegionIterArgs(), before))
      continue;
    start.set(before);
    sum.replaceAllUsesWith(result);
    sum.erase();
  }
}

namespace {
struct RecogniseDotsPass : KernelPass<impl::RecogniseDotsPassBase<RecogniseDotsPass>, Form::Tile> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk(replaceSum);
    SmallVector<tile::DotOp> dots;
    SmallVector<tile::AxisOp> axes;
    SmallVector<scf::ForOp> loops;
    kernel->walk([&](Operation *op) {
      if (auto loop = dyn_cast<scf::ForOp>(op); loop && !loop.getOps<tile::DotOp>().empty())
        loops.push_back(loop);
      if (auto dot = dyn_cast<tile::DotOp>(op); dot && spanMatrix(dot.getLhs(), dot.getRhs()))
        dots.push_back(dot);
      if (auto axis = dyn_cast<tile::AxisOp>(op))
        axes.push_back(axis);
    });
    llvm::for_each(dots, dropWidening);
    // Outer loops come first, so the axis that is left is the innermost.
    for (tile::AxisOp axis : axes)
      if (llvm::any_of(dots, [&](tile::DotOp dot) {
            return dot.getAxes().size() > 1 &&
                   llvm::is_contained(dot.getAxes(), axis.getType().getAxes()[0]);
          }))
        scalarise(kernel, axis);
    for (scf::ForOp loop : loops)
      shareAccumulators(loop);
    return success();
  }
};
} // namespace

} // namespace hkc
