// Follows a sum through the ops that use it.

#include "Linearity.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::tile::ReduceKind;

namespace hkc::gradient {

Type gradientType(Type element) {
  return element.isF64() ? element : Float32Type::get(element.getContext());
}

static bool isLinearIn(Operation *op, const DenseSet<Value> &partial) {
  ValueRange in = op->getOperands();
  auto is = [&](Value value) { return partial.contains(value); };
  auto adds = [&](Value value) { return is(value) || numberOf(value) == 0; };
  if (auto atomic = dyn_cast<tile::AtomicOp>(op))
    return atomic.getKind() == tile::AtomicKind::Add && op->use_empty() &&
           llvm::none_of(atomic.getIndices(), is);
  if (isSum(op) || isa<tile::BroadcastOp>(op))
    return llvm::count_if(in, is) == 1;
  auto map = dyn_cast<tile::MapOp>(op);
  switch (map ? map.getKind() : MapKind::Not) {
  case MapKind::Add:
  case MapKind::Sub:
  case MapKind::Neg:
    return llvm::all_of(in, adds);
  case MapKind::Mul:
    return !is(in[0]) || !is(in[1]);
  case MapKind::Div:
    return !is(in[1]) && isFloat(map);
  case MapKind::Convert:
    return isFloat(map);
  case MapKind::Select:
    return !is(in[0]) && adds(in[1]) && adds(in[2]);
  default:
    return false;
  }
}

std::optional<DenseSet<Value>> findPartialSums(Operation *scope, StringAttr axis, ValueRange seeds,
                                               bool allowsExtremes) {
  DenseSet<Value> partial(llvm::from_range, seeds);
  WalkResult walk = scope->walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (op == scope || (op->getParentOp() == scope && op->hasTrait<OpTrait::IsTerminator>()))
      return success();
    bool uses = llvm::any_of(op->getOperands(), [&](Value in) { return partial.contains(in); });
    bool crosses = llvm::is_contained(axesCrossedBy(op), axis);
    auto extreme = dyn_cast<tile::ReduceOp>(op);
    if (crosses && !isSum(op))
      return success(allowsExtremes && !uses && extreme && extreme.getKind() != ReduceKind::Argmax);
    if (uses && (!isLinearIn(op, partial) || crosses || has(op->getResult(0), axis)))
      return failure();
    if (uses || crosses)
      partial.insert(op->getResult(0));
    return success();
  });
  return walk.wasInterrupted() ? std::nullopt : std::optional(partial);
}

} // namespace hkc::gradient
