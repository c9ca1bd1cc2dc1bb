// Each rule answers with a bound that the index lies below if something holds, or with null.

#include "IdlePoints.h"

#include "hkc/Analysis/Evaluate.h"
#include "hkc/Analysis/Index.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {
namespace {

class WorkRange {
public:
  WorkRange(ImplicitLocOpBuilder &b, Kernel kernel, scf::ForOp points, Value index)
      : b(b), points(points), index(index), analysis(kernel) {}

  Expr ofEffects(Block &block) {
    Expr bound = never();
    for (Operation &op : block)
      if (bound && !isMemoryEffectFree(&op) && !isa<tile::AxisOp>(op))
        bound = either(bound, ofEffects(&op));
    return bound;
  }

  KnownScalars known;

private:
  Expr never() { return {b, b.getI64Type(), INT64_MIN}; }
  static Expr both(Expr x, Expr y) { return x && y ? x.min(y) : x ? x : y; }
  static Expr either(Expr x, Expr y) {
    if (!x || !y)
      return {};
    return constantOf(x) == INT64_MIN ? y : constantOf(y) == INT64_MIN ? x : x.max(y);
  }

  Expr ofEffects(Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op))
      return both(ofLess(loop.getLowerBound(), loop.getUpperBound(), /*orEqual=*/false),
                  ofEffects(*loop.getBody()));
    auto branch = dyn_cast<scf::IfOp>(op);
    if (!branch)
      return {};
    Expr bound = never();
    std::optional<tile::Bits> decided = known(branch.getCondition());
    for (bool holds : {true, false})
      if (Block *side = holds ? branch.thenBlock() : branch.elseBlock();
          side && (!decided || bool(*decided) == holds))
        bound = either(bound, both(ofCondition(branch.getCondition(), holds), ofEffects(*side)));
    return bound;
  }

  Expr ofCondition(Value condition, bool holds) {
    if (std::optional<tile::Bits> decided = known(condition))
      return bool(*decided) == holds ? Expr() : never();
    auto map = condition.getDefiningOp<tile::MapOp>();
    if (!map || !spend())
      return {};
    Value x = map.getInputs().front(), y = map.getInputs().back();
    switch (MapKind kind = map.getKind()) {
    case MapKind::Not:
      return ofCondition(x, !holds);
    case MapKind::And:
    case MapKind::Or: {
      Expr left = ofCondition(x, holds), right = ofCondition(y, holds);
      return (kind == MapKind::And) == holds ? both(left, right) : either(left, right);
    }
    case MapKind::Eq:
    case MapKind::Ne:
      if ((kind == MapKind::Eq) != holds)
        return {};
      return points.isDefinedOutsideOfLoop(x) || constantOf(x) ? ofLess(y, x, true)
                                                               : ofLess(x, y, true);
    case MapKind::Gt:
    case MapKind::Ge:
      std::swap(x, y);
      [[fallthrough]];
    case MapKind::Lt:
    case MapKind::Le: {
      bool orEqual = kind == MapKind::Le || kind == MapKind::Ge;
      return holds ? ofLess(x, y, orEqual) : ofLess(y, x, !orEqual);
    }
    default:
      return {};
    }
  }

  Expr ofLess(Value small, Value large, bool orEqual) {
    if (!small.getType().isSignlessInteger(64) || !spend())
      return {};
    if (small == large)
      return orEqual ? Expr() : never();
    if (Expr limit = hoisted(large))
      return ofBelow(small, orEqual ? limit.min(INT64_MAX - 1) + 1 : limit);
    auto map = large.getDefiningOp<tile::MapOp>();
    if (!map || !llvm::is_contained({MapKind::Select, MapKind::Max, MapKind::Min}, map.getKind()))
      return {};
    Expr left = ofLess(small, map.getInputs().drop_back().back(), orEqual),
         right = ofLess(small, map.getInputs().back(), orEqual);
    return map.getKind() == MapKind::Min ? both(left, right) : either(left, right);
  }

  /// Undoes the steps from the index to `value`, as long as each keeps the order.
  Expr ofBelow(Value value, Expr limit) {
    Interval range = analysis.range(value);
    if (!range.isModerate() || !spend())
      return {};
    if (value == index)
      return limit;
    auto map = value.getDefiningOp<tile::MapOp>();
    if (!map || map.getInputs().size() != 2 || !llvm::all_of(map.getInputs(), [&](Value input) {
          return analysis.range(input).isModerate();
        }))
      return {};
    Value x = map.getInputs()[0], y = map.getInputs()[1];
    MapKind kind = map.getKind();
    if (kind == MapKind::Max) {
      Expr left = ofBelow(x, limit);
      return both(left, ofBelow(y, limit));
    }
    if ((kind == MapKind::Add || kind == MapKind::Mul) && hoisted(x))
      std::swap(x, y);
    Expr other = hoisted(y);
    if (!other)
      return {};
    // Within the value's own range, no inverse wraps.
    limit = limit.min(int64_t(range.high) + 1).max(int64_t(range.low));
    bool scales = constantOf(y).value_or(0) > 0;
    if (kind == MapKind::Add || kind == MapKind::Sub)
      return ofBelow(x, kind == MapKind::Add ? limit - other : limit + other);
    if (kind == MapKind::Mul && scales && analysis.isExact(map))
      return ofBelow(x, limit.cdiv(other));
    return kind == MapKind::Div && scales ? ofBelow(x, limit * other) : Expr();
  }

  /// A copy of `value` before the loop, if it is the same at every point.
  Expr hoisted(Value value) {
    auto slice = sliceWithin(points, value, {}, llvm::IsaPred<tile::MapOp, tile::ConstantOp>);
    if (failed(slice))
      return {};
    for (Operation *op : *slice) // NOLINT(bugprone-unchecked-optional-access)
      if (!copies.contains(op))
        b.clone(*op, copies);
    return {b, copies.lookupOrDefault(value)};
  }

  /// Values share operands, so the paths through them have to be bounded.
  bool spend() { return --budget > 0; }

  ImplicitLocOpBuilder &b;
  scf::ForOp points;
  Value index;
  IndexAnalysis analysis;
  IRMapping copies;
  int budget = 256;
};

} // namespace

Expr boundOfWork(ImplicitLocOpBuilder &builder, Kernel kernel, scf::ForOp points, Value index,
                 Value role, int64_t which) {
  WorkRange range(builder, kernel, points, index);
  range.known.assume(role, which);
  return range.ofEffects(*points.getBody());
}

} // namespace hkc
