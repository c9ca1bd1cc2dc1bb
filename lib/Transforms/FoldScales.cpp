// Moves constant factors off a dot's result: past masks and maxima, and into the base of `exp`.
//
// Moving a positive factor past a mask or a maximum changes no bit. An exponent is rounded
// otherwise, and so is touched only where a dot produced it and the power is summed.

#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/Steps.h"

#include <numbers>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

static std::optional<float> realOf(Value value) {
  if (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
    value = broadcast.getInput();
  FloatAttr constant;
  if (!matchPattern(value, m_Constant(&constant)) || !constant.getType().isF32())
    return std::nullopt;
  return constant.getValue().convertToFloat();
}

static bool isInfinite(Value value) { return std::isinf(realOf(value).value_or(0)); }

/// Whether `value` is a dot's result, perhaps scaled, squashed, or masked with infinities.
static bool isFromDot(Value value) {
  while (auto map = value.getDefiningOp<tile::MapOp>()) {
    ValueRange inputs = map.getInputs().drop_front(map.getKind() == MapKind::Select);
    auto sources = llvm::filter_to_vector(inputs, [&](Value input) {
      return map.getKind() == MapKind::Select ? !isInfinite(input)
                                              : isa<tile::TileType>(input.getType());
    });
    if (sources.size() != 1 ||
        !llvm::is_contained({MapKind::Select, MapKind::Mul, MapKind::Div, MapKind::Tanh},
                            map.getKind()))
      return false;
    value = sources.front();
  }
  return value.getDefiningOp<block::DotOp>() && tile::elementOf(value.getType()).isF32();
}

namespace {
/// A value as another times a positive constant, which may be 1.
struct Scaled {
  Value base;
  float factor = 1;

  explicit Scaled(Value value) : base(value) {
    auto product = mapOf(value, MapKind::Mul);
    if (!product)
      return;
    bool onLeft = realOf(product.getInputs()[0]).has_value();
    float own = realOf(product.getInputs()[!onLeft]).value_or(0);
    if (own > 0 && std::isnormal(own * 4) && std::isnormal(own / 4) &&
        product.getInputs()[onLeft].getType() == value.getType()) {
      factor = own;
      base = product.getInputs()[onLeft];
    }
  }
};
} // namespace

static Value real(ImplicitLocOpBuilder &b, float value) {
  return tile::ConstantOp::create(b, b.getF32Type(), b.getF32FloatAttr(value));
}

/// Makes `op` take input `index` unscaled, and scales its result instead.
static void scaleAfter(Operation *op, unsigned index) {
  Scaled input(op->getOperand(index));
  if (input.factor == 1 || !isFromDot(input.base))
    return;
  op->setOperand(index, input.base);
  ImplicitLocOpBuilder b(withName(op->getLoc(), {}), op->getNextNode());
  Value scaled = Expr(b, op->getResult(0)) * real(b, input.factor);
  op->getResult(0).replaceAllUsesExcept(scaled, scaled.getDefiningOp());
}

/// `exp(x * c - y)` becomes one fused multiply-add and the hardware's `exp2`. That errs by a few
/// roundings of `y`, so where `y` is large the difference is taken first, as it was written.
static void foldExponent(tile::MapOp exponential) {
  constexpr float largestOffset = 128, log2e = std::numbers::log2e_v<float>;
  auto difference = mapOf(exponential.getInputs()[0], MapKind::Sub);
  if (!difference || !exponential->hasAttr(block::kSummed))
    return;
  Value x = difference.getInputs()[0], y = difference.getInputs()[1];
  if (!isFromDot(x) || difference.getType() != x.getType() || y.getType() == x.getType())
    return;
  ImplicitLocOpBuilder b(withName(exponential.getLoc(), {}), exponential);
  Scaled scaled(x);
  Expr size(b, tile::createMap(b, b.getLoc(), MapKind::Abs, y));
  Expr large = size.apply(MapKind::Gt, real(b, largestOffset)).named("large");
  Expr usual = (Expr(b, y) * real(b, -log2e)).named("offset");
  Expr exact = (Expr(b, scaled.base) * real(b, scaled.factor) - y) * real(b, 1 / scaled.factor);
  Expr base = large.select(exact, scaled.base), offset = large.select(Expr(b, real(b, 0)), usual);
  Value exponent = base * real(b, scaled.factor * log2e) + offset;
  for (Value choice : {base, offset})
    choice.getDefiningOp()->setAttr(block::kRarely, b.getUnitAttr());
  exponent.getDefiningOp()->setAttr(block::kFused, b.getUnitAttr());
  exponential->setOperand(0, exponent);
  exponential.setKind(MapKind::Exp2);
}

/// Marks `sum * exp(old - new)` before a dot, where `old` is carried by the loop: a correction to a
/// running reference value, which in most iterations has not moved.
static void markCorrection(block::DotOp dot) {
  tile::MapOp product = mapOf(dot.getSum(), MapKind::Mul);
  if (!product)
    return;
  for (unsigned side : {0, 1}) {
    Value sum = product.getInputs()[side], factor = product.getInputs()[1 - side];
    tile::MapOp power =
        mapOf(factor, MapKind::Exp) ? mapOf(factor, MapKind::Exp) : mapOf(factor, MapKind::Exp2);
    tile::MapOp change = power ? mapOf(power.getInputs()[0], MapKind::Sub) : nullptr;
    if (change && isa<BlockArgument>(change.getInputs()[0]) && sum.getType() == dot.getType() &&
        factor.getType() != sum.getType() && isa<tile::TileType>(factor.getType())) {
      product->setOperands({sum, factor});
      product->setAttr(block::kUsuallyOne, UnitAttr::get(dot.getContext()));
      return;
    }
  }
}

LogicalResult foldScales(Kernel kernel) {
  kernel->walk([](Operation *op) {
    if (auto reduce = dyn_cast<block::ReduceOp>(op); reduce && reduce.getKind() != "sum")
      scaleAfter(op, 0);
    if (auto dot = dyn_cast<block::DotOp>(op))
      markCorrection(dot);
    auto map = dyn_cast<tile::MapOp>(op);
    if (map && map.getKind() == MapKind::Exp)
      foldExponent(map);
    if (map && map.getKind() == MapKind::Select)
      for (unsigned side : {1, 2})
        if (isInfinite(map.getInputs()[3 - side]))
          scaleAfter(op, side);
  });
  simplify(kernel.op);
  return success();
}

} // namespace hkc
