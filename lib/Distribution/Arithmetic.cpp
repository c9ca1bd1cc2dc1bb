// Chooses the width and the form of one element's arithmetic.

#include "hkc/Distribution/Arithmetic.h"

#include "hkc/Dialect/Tile/Numbers.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::wave::MathKind;

namespace hkc {

/// How far back a value's origin is followed.
constexpr int kDeepest = 4;

/// Whether a float may have the bits of a signalling NaN, which no arithmetic gives.
static bool maySignal(Value value, int depth = 0) {
  if (!isa<FloatType>(tile::elementOf(value.getType())))
    return false;
  Operation *op = value.getDefiningOp();
  auto map = dyn_cast_if_present<tile::MapOp>(op);
  if (isa_and_present<tile::BroadcastOp, block::ConvertOp>(op) ||
      (map && llvm::is_contained({MapKind::Select, MapKind::Neg, MapKind::Abs, MapKind::Convert},
                                 map.getKind())))
    return depth == kDeepest ||
           llvm::any_of(op->getOperands(), [&](Value v) { return maySignal(v, depth + 1); });
  return map ? map.getKind() == MapKind::Bitcast
             : !isa_and_present<tile::ConstantOp, block::DotOp, block::FinishOp, block::ReduceOp>(
                   op);
}

Expr Arithmetic::operandOf(MapKind kind, Value value, Expr element) {
  bool compares = kind == MapKind::Max || kind == MapKind::Min;
  return compares && maySignal(value) ? b.math(MathKind::Quiet, element) : element;
}

/// Sums and products of hidden values have no known bits either, so only their leaves need hiding.
Expr Arithmetic::hideBits(Expr value) {
  auto map = Value(value).getDefiningOp<tile::MapOp>();
  if (block::bytesOf(value.type()) < 8 || constantOf(value) || hidden.contains(value))
    return value;
  // A word that was widened stays one, so that its products are as cheap.
  Type source = map && map.getKind() == MapKind::Convert ? map.getInputs()[0].getType() : Type();
  Expr own = source && source.isInteger(32) ? b.expr(map.getInputs()[0]) : value;
  Expr hiding = b.math(MathKind::Opaque, own).to(value.type());
  hidden.insert(hiding);
  return hiding;
}

bool Arithmetic::mayFoldToZero(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return value.getParentBlock() != &kernel.body();
  if (isa<tile::ConstantOp>(op))
    return depth > 0 || isZero(value);
  // A mask may be false at compile time.
  if (auto load = dyn_cast<block::LoadOp>(op))
    return !load.getMasks().empty() &&
           !(block::layoutOf(value) && usesDescriptor(kernel, load.getTensor()));
  if (isa<block::DotOp, block::FinishOp, block::ReadOp, block::GatherOp, block::AtomicOp>(op))
    return false;
  auto map = dyn_cast<tile::MapOp>(op);
  if (depth == kDeepest ||
      !(map || isa<tile::BroadcastOp, block::ConvertOp, block::ReduceOp>(op)) ||
      !isa<FloatType>(tile::elementOf(value.getType())))
    return true;
  auto mayFold = [&](Value input) { return mayFoldToZero(input, depth + 1); };
  return map && map.getKind() == MapKind::Select
             ? llvm::any_of(map.getInputs().drop_front(), mayFold)
             : llvm::all_of(op->getOperands(), mayFold);
}

Expr Arithmetic::computeFloat(tile::MapOp op, ArrayRef<Expr> inputs) {
  MapKind kind = op.getKind();
  if (op->hasAttr(block::kSummed))
    if (auto quick = wave::symbolizeMathKind(("quick_" + stringifyEnum(kind)).str()))
      return b.math(*quick, inputs);
  if (kind == MapKind::Sub && mayFoldToZero(op.getInputs()[0]))
    return b.math(MathKind::Minus, inputs);
  for (unsigned side = 0; kind == MapKind::Add && side < 2; ++side)
    if (Value other = op.getInputs()[1 - side];
        mayFoldToZero(op.getInputs()[side]) &&
        !isa_and_present<tile::ConstantOp, block::LoadOp, block::DotOp, block::FinishOp,
                         block::ReduceOp>(other.getDefiningOp()))
      return b.math(MathKind::Plus, inputs);
  return {};
}

Expr Arithmetic::divide(tile::MapOp op, MapKind kind, Expr dividend, Expr divisor) {
  // C++'s own division is safe for a power of two, and for a constant and a small dividend.
  constexpr int64_t small = 1 << 20;
  int64_t by = constantOf(divisor).value_or(0);
  if (llvm::isPowerOf2_64(by) ||
      (by > 0 && by < small && index.range(op.getInputs()[0]).within(0, small)))
    return dividend.apply(kind, divisor);
  MathKind function = kind == MapKind::Div   ? MathKind::Divide
                      : kind == MapKind::Rem ? MathKind::RemainderOf
                                             : MathKind::Cdiv;
  return b.math(function, {dividend, divisor}, /*uniform=*/!isa<tile::TileType>(op.getType()));
}

Expr Arithmetic::compute(tile::MapOp op, MutableArrayRef<Expr> inputs) {
  MapKind kind = op.getKind();
  for (auto [input, value] : llvm::zip(inputs, op.getInputs()))
    input = operandOf(kind, value, input);
  if (Expr special = isa<FloatType>(inputs[0].type()) ? computeFloat(op, inputs) : Expr())
    return special;
  Type resultType = tile::elementOf(op.getType());
  bool divides = llvm::is_contained({MapKind::Div, MapKind::Rem, MapKind::Cdiv}, kind);
  auto build = [&] {
    if (divides && resultType.isInteger())
      return divide(op, kind, inputs[0], inputs[1]);
    // LLVM makes products of shifts, and of sums of a value with itself.
    bool adds = kind == MapKind::Add || kind == MapKind::Sub;
    bool hides = isa<tile::TileType>(op.getType()) && inputs[0].type().isInteger(64) &&
                 (adds || kind == MapKind::Mul || kind == MapKind::Shl);
    for (auto [input, value] : llvm::zip(inputs, op.getInputs()))
      if (hides && (!adds || (tile::formatOf(value.getType()) == tile::Format::U64 ||
                              !Affine(value).tiles.empty())))
        input = hideBits(input);
    Value built =
        tile::createMap(b, b.getLoc(), kind, llvm::to_vector_of<Value>(inputs), resultType);
    if (hides && llvm::any_of(inputs, [&](Value input) { return hidden.contains(input); }))
      hidden.insert(built);
    return b.expr(built);
  };
  ValueRange operands = op.getInputs().drop_front(kind == MapKind::Select);
  Type type = inputs.back().type();
  bool sums = llvm::is_contained({MapKind::Add, MapKind::Sub, MapKind::Mul, MapKind::Neg}, kind);
  bool orders =
      llvm::is_contained({MapKind::Min, MapKind::Max, MapKind::Select, MapKind::Lt, MapKind::Le,
                          MapKind::Gt, MapKind::Ge, MapKind::Eq, MapKind::Ne},
                         kind);
  if (kind == MapKind::Convert && type.isInteger() && resultType.isInteger() &&
      !resultType.isInteger(1))
    return b.narrow(inputs[0], resultType);
  if (kind == MapKind::Convert && type.isSignlessInteger(64) &&
      index.range(operands[0]).fitsInt32())
    inputs[0] = b.narrow(inputs[0], b.i32Type);
  if (!(type.isSignlessInteger(64) || type.isSignlessInteger(32)) || !(sums || divides || orders))
    return build();

  auto all = [&](auto holds) {
    return llvm::all_of(operands, [&](Value v) { return holds(index.range(v)); });
  };
  if (kind == MapKind::Max && index.range(operands[0]).low >= index.range(operands[1]).high)
    return inputs[0];
  bool natural = divides && all([](Interval r) { return r.low >= 0; });
  bool safe = orders || natural || (sums && index.isExact(op));
  if (!safe)
    return build();
  bool small =
      all([](Interval r) { return r.fitsInt32(); }) && (!sums || index.range(op).fitsInt32());
  Type working = b.getIntegerType(small ? 32 : 64);
  if (natural)
    working = small ? b.u32Type : b.u64Type;
  for (Expr &input : inputs.take_back(operands.size()))
    input = b.narrow(input, working);
  Expr computed;
  if (std::optional<int64_t> by = constantOf(inputs.back()); kind == MapKind::Cdiv && by > 0)
    computed = divide(op, MapKind::Div, inputs[0] + (*by - 1), inputs[1]);
  else
    computed = sums ? build().exact() : build();
  return computed.to(resultType);
}

} // namespace hkc
