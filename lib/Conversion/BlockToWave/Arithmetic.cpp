// One element's arithmetic: in 32 bits wherever that is proved to be the same, and in forms that
// LLVM compiles rightly.

#include "Distributor.h"
#include "hkc/Dialect/Tile/Numbers.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

/// How far back a value's origin is followed.
constexpr int kDeepest = 4;

int64_t instructionsFor(Operation *op) {
  constexpr int64_t access = 4, function = 16, sine = 100;
  int64_t each = 1, count = 1;
  for (Value value : llvm::concat<Value>(op->getOperands(), op->getResults()))
    if (const Layout *layout = block::layoutOf(value))
      count = std::max(count, layout->numRegisters());
  if (auto map = dyn_cast<tile::MapOp>(op)) {
    MapKind kind = map.getKind();
    if (kind == MapKind::Sin || kind == MapKind::Cos)
      each = sine;
    else if (tile::isRealFunction(kind) || (kind >= MapKind::Div && kind <= MapKind::Cdiv))
      each = function;
    each *= block::bytesOf(map.getType()) == 8 ? 2 : 1;
  } else if (isa<block::LoadOp, block::StoreOp, block::AtomicOp, block::GatherOp>(op)) {
    each = access;
  }
  return each * count;
}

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

Expr Distributor::operandOf(MapKind kind, Value value, Expr element) {
  bool compares = kind == MapKind::Max || kind == MapKind::Min;
  return compares && maySignal(value) ? call("quiet", element.type(), Value(element), true)
                                      : element;
}

/// Sums and products of hidden values have no known bits either, so only their leaves need hiding.
Expr Distributor::hideBits(Expr value) {
  auto map = Value(value).getDefiningOp<tile::MapOp>();
  if (block::bytesOf(value.type()) < 8 || constantOf(value) || hidden.contains(value))
    return value;
  // A word that was widened stays one, so that its products are as cheap.
  Type source = map && map.getKind() == MapKind::Convert ? map.getInputs()[0].getType() : Type();
  Expr own = source && source.isInteger(32) ? expr(map.getInputs()[0]) : value;
  Expr hiding = call("opaque", own.type(), Value(own), true).to(value.type());
  hidden.insert(hiding);
  return hiding;
}

bool Distributor::mayFoldToZero(Value value, int depth) {
  Operation *op = value.getDefiningOp();
  if (!op)
    return value.getParentBlock() != &kernel.body();
  if (isa<tile::ConstantOp>(op))
    return depth > 0 || isZero(value);
  // A mask may be false at compile time.
  if (auto load = dyn_cast<block::LoadOp>(op))
    return !load.getMasks().empty() &&
           !(block::layoutOf(value) && usesDescriptor(load.getTensor()));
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

Expr Distributor::fuse(Value product, function_ref<Expr()> addend, Point &point) {
  tile::MapOp map = mapOf(product, MapKind::Mul);
  if (!map || fragments.contains(product) || !isa<FloatType>(tile::elementOf(product.getType())))
    return {};
  return call("fused", tile::elementOf(product.getType()),
              {element(map.getInputs()[0], point), element(map.getInputs()[1], point), addend()},
              true);
}

Expr Distributor::computeFloat(tile::MapOp op, ArrayRef<Expr> inputs) {
  MapKind kind = op.getKind();
  auto helper = [&](const Twine &name) {
    return call(name, inputs[0].type(), llvm::to_vector_of<Value>(inputs), true);
  };
  if (op->hasAttr(block::kSummed))
    return helper("quick_" + stringifyEnum(kind));
  if (kind == MapKind::Sub && mayFoldToZero(op.getInputs()[0]))
    return helper("minus");
  for (unsigned side = 0; kind == MapKind::Add && side < 2; ++side)
    if (Value other = op.getInputs()[1 - side];
        mayFoldToZero(op.getInputs()[side]) &&
        !isa_and_present<tile::ConstantOp, block::LoadOp, block::DotOp, block::FinishOp,
                         block::ReduceOp>(other.getDefiningOp()))
      return helper("plus");
  return {};
}

Expr Distributor::divide(tile::MapOp op, MapKind kind, Expr dividend, Expr divisor) {
  // C++'s own division is safe for a power of two, and for a constant and a small dividend.
  constexpr int64_t small = 1 << 20;
  int64_t by = constantOf(divisor).value_or(0);
  if (llvm::isPowerOf2_64(by) ||
      (by > 0 && by < small && index.range(op.getInputs()[0]).within(0, small)))
    return dividend.apply(kind, divisor);
  StringRef name = kind == MapKind::Div ? "divide" : kind == MapKind::Rem ? "remainder_of" : "cdiv";
  return call(name + (isa<tile::TileType>(op.getType()) ? "" : "<UNIFORM>"), dividend.type(),
              {dividend, divisor}, true);
}

Expr Distributor::compute(tile::MapOp op, MutableArrayRef<Expr> inputs) {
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
    return expr(built);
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
    return narrow(inputs[0], resultType);
  if (kind == MapKind::Convert && type.isSignlessInteger(64) &&
      index.range(operands[0]).fitsInt32())
    inputs[0] = narrow(inputs[0], i32Type);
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
    working = small ? u32Type : u64Type;
  for (Expr &input : inputs.take_back(operands.size()))
    input = narrow(input, working);
  Expr computed;
  if (std::optional<int64_t> by = constantOf(inputs.back()); kind == MapKind::Cdiv && by > 0)
    computed = divide(op, MapKind::Div, inputs[0] + (*by - 1), inputs[1]);
  else
    computed = sums ? build().exact() : build();
  return computed.to(resultType);
}

} // namespace hkc
