// Keeps a loop's running sum apart in the threads that add to it, and joins the parts at the end.
//
// `total = total * fade + sum(x)` is linear in `total`, so each thread can fade and add its own
// part. No iteration then crosses lanes or waves for it.

#include "MatrixLayouts.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_DEFERSUMSPASS
#include "hkc/Transforms/Passes.h.inc"

/// Whether `value` is `total`, or `total` times a power, and serves one op alone.
static bool isFaded(Value value, Value total) {
  if (value == total)
    return true;
  tile::MapOp product = mapOf(value, MapKind::Mul);
  return product && value.hasOneUse() && llvm::is_contained(product.getInputs(), total) &&
         llvm::any_of(product.getInputs(), [](Value factor) {
           return mapOf(factor, MapKind::Exp) || mapOf(factor, MapKind::Exp2);
         });
}

/// `type` with a part for each thread that shares an element of it in a reduction of `input`.
static Type inParts(Type type, const Layout &input) {
  StringAttr axis = StringAttr::get(type.getContext(), block::kThreadAxis);
  Layout parts = input.restrictedTo(block::axisNames(type));
  int64_t count = 1;
  for (auto [before, after] : llvm::zip(llvm::concat<const Digit>(input.lanes, input.waves),
                                        llvm::concat<Digit>(parts.lanes, parts.waves)))
    if (before != after)
      after = {axis.getValue(), before.extent, std::exchange(count, before.extent * count)};
  SmallVector<StringAttr> axes(tile::axesOf(type));
  axes.push_back(axis);
  return count == 1 ? type : block::withLayout(tile::valueType(axes, tile::elementOf(type)), parts);
}

/// Gives what a loop carries, and the `values` between, the type `parts`, and joins those behind
/// it. The parts start from zero, and what the loop started from is added to their sum.
static void carryParts(scf::ForOp loop, BlockArgument total, ValueRange values, Type parts) {
  Value result = loop.getTiedLoopResult(total);
  Type whole = total.getType();
  ImplicitLocOpBuilder b(withName(loop.getLoc(), {}), loop);
  Value start = loop.getTiedLoopInit(total)->get();
  loop.getTiedLoopInit(total)->set(zeroOf(b, parts));
  for (Value value : values)
    value.setType(parts);
  total.setType(parts);
  result.setType(parts);
  b.setInsertionPointAfter(loop);
  auto joined = block::ReduceOp::create(b, total.getLoc(), whole, tile::ReduceKind::Sum, result);
  Value sum = joined;
  if (!isZero(start))
    sum = tile::MapOp::create(b, total.getLoc(), whole, MapKind::Add, ValueRange{start, joined});
  result.replaceAllUsesExcept(sum, joined);
}

/// Where waves lie along a dot's sum, each has only a part of the result.
static void keepApart(block::DotOp dot) {
  const Layout *operand = block::layoutOf(dot.getOuter());
  if (!operand || llvm::is_contained(dot.getType().getAxes(), block::kThreadAxis))
    return;
  Layout deep = *block::layoutOf(dot.getType());
  for (auto [digit, own] : llvm::zip(operand->waves, deep.waves))
    own = digit.axis == dot.getAxis() ? digit : own;
  Type whole = dot.getType(), parts = inParts(whole, deep);
  if (parts == whole)
    return;
  if (scf::ForOp loop = summingLoopOf(dot))
    return carryParts(loop, cast<BlockArgument>(dot.getSum()), dot.getResult(), parts);
  ImplicitLocOpBuilder b(withName(dot.getLoc(), {}), dot);
  Value before = dot.getSum();
  dot.getSumMutable().set(zeroOf(b, parts));
  b.setInsertionPointAfter(dot);
  auto joined = block::ReduceOp::create(b, whole, tile::ReduceKind::Sum, dot);
  dot.getResult().replaceAllUsesExcept(
      tile::MapOp::create(b, whole, MapKind::Add, ValueRange{before, joined}), joined);
  Value(dot).setType(parts);
}

static void defer(scf::ForOp loop, unsigned position) {
  BlockArgument total = loop.getRegionIterArg(position);
  tile::MapOp add = mapOf(loop.getYieldedValues()[position], MapKind::Add);
  if (!add || !add->hasOneUse() || !total.hasOneUse() || !isZero(loop.getInitArgs()[position]))
    return;
  bool faded = isFaded(add.getInputs()[0], total);
  Value kept = add.getInputs()[!faded];
  auto reduce = add.getInputs()[faded].getDefiningOp<block::ReduceOp>();
  Type whole = total.getType();
  if (!isFaded(kept, total) || !reduce || reduce.getKind() != tile::ReduceKind::Sum ||
      !reduce->hasOneUse() || reduce.getType() != whole || kept.getType() != whole)
    return;
  if (Type parts = inParts(whole, *block::layoutOf(reduce.getInput())); parts != whole)
    carryParts(loop, total, {kept, reduce, add}, parts);
}

namespace {
struct DeferSumsPass : KernelPass<impl::DeferSumsPassBase<DeferSumsPass>, Form::LaidOut> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk(keepApart);
    kernel->walk([](scf::ForOp loop) {
      for (unsigned position : llvm::seq(loop.getNumResults()))
        defer(loop, position);
    });
    return success();
  }
};
} // namespace

} // namespace hkc
