// Moves constant factors off a dot's result: past masks and maxima, and into the base of `exp`.
//
// Moving a positive factor past a mask or a maximum changes no bit. An exponent is rounded
// otherwise, and so is touched only where a dot produced it and the power is summed.

#include "hkc/Analysis/Dots.h"
#include "hkc/Analysis/Index.h"
#include "hkc/Transforms/Expr.h"
#include "hkc/Transforms/KernelPass.h"

#include <numbers>

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

#define GEN_PASS_DEF_FOLDSCALESPASS
#include "hkc/Transforms/Passes.h.inc"

static std::optional<float> realOf(Value value) {
  if (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
    value = broadcast.getInput();
  FloatAttr constant;
  if (!matchPattern(value, m_Constant(&constant)) || !constant.getType().isF32())
    return std::nullopt;
  return constant.getValue().convertToFloat();
}

static bool isInfinite(Value value) { return std::isinf(realOf(value).value_or(0)); }

/// The dot whose result `value` is, perhaps scaled, squashed, or masked with infinities.
static block::DotOp dotBehind(Value value, bool *isSquashed = nullptr) {
  while (auto map = value.getDefiningOp<tile::MapOp>()) {
    ValueRange inputs = map.getInputs().drop_front(map.getKind() == MapKind::Select);
    auto sources = llvm::filter_to_vector(inputs, [&](Value input) {
      return map.getKind() == MapKind::Select ? !isInfinite(input)
                                              : isa<tile::TileType>(input.getType());
    });
    if (sources.size() != 1 ||
        !llvm::is_contained({MapKind::Select, MapKind::Mul, MapKind::Div, MapKind::Tanh},
                            map.getKind()))
      return {};
    if (isSquashed && map.getKind() == MapKind::Tanh)
      *isSquashed = true;
    value = sources.front();
  }
  return tile::elementOf(value.getType()).isF32() ? value.getDefiningOp<block::DotOp>() : nullptr;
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
  if (input.factor == 1 || !dotBehind(input.base))
    return;
  op->setOperand(index, input.base);
  ImplicitLocOpBuilder b(withName(op->getLoc(), {}), op->getNextNode());
  Value scaled = Expr(b, op->getResult(0)) * real(b, input.factor);
  op->getResult(0).replaceAllUsesExcept(scaled, scaled.getDefiningOp());
}

/// A product with a power of two below 1 is exact, but for an underflow that no power can show.
static void fuseIfExact(tile::MapOp exponent) {
  Scaled scaled(exponent.getInputs()[0]);
  if (scaled.factor >= 1 || APFloat(scaled.factor).getExactLog2() == INT_MIN ||
      !exponent->hasOneUse())
    return;
  ImplicitLocOpBuilder b(exponent.getLoc(), exponent);
  Value sum = Expr(b, scaled.base) * real(b, scaled.factor) +
              tile::createMap(b, b.getLoc(), MapKind::Neg, exponent.getInputs()[1]);
  sum.getDefiningOp()->setAttr(block::kFused, b.getUnitAttr());
  exponent.replaceAllUsesWith(sum);
}

/// `exp(x * c - y)` becomes one fused multiply-add and the hardware's `exp2`. That errs by a few
/// roundings of `y`, so where `y` is large a rare path takes the difference as it was written.
static void foldExponent(tile::MapOp exponential, const Target &target) {
  constexpr float largestOffset = 128, log2e = std::numbers::log2e_v<float>;
  auto difference = mapOf(exponential.getInputs()[0], MapKind::Sub);
  if (!difference || !exponential->hasAttr(block::kSummed))
    return;
  Value x = difference.getInputs()[0], y = difference.getInputs()[1];
  bool isSquashed = false;
  block::DotOp dot = dotBehind(x, &isSquashed);
  if (!dot || difference.getType() != x.getType() || y.getType() == x.getType())
    return;
  // A lane holds many columns, and has too few predicates for them.
  if (target.predicatesLanes &&
      llvm::is_contained(block::axisNames(y.getType()), dot.getInnerAxis()))
    return fuseIfExact(difference);

  // Masks that make the power 0 make the exponent -inf instead, as a maximum of it has done
  // already.
  Value result = exponential;
  SmallVector<Value> masks;
  while (result.hasOneUse()) {
    auto masking = dyn_cast<tile::MapOp>(*result.user_begin());
    if (!masking || masking.getKind() != MapKind::Select || !isZero(masking.getInputs()[2]) ||
        masking.getType() != x.getType() || masking->getBlock() != exponential->getBlock())
      break;
    masks.push_back(masking.getInputs()[0]);
    result = masking;
  }
  ImplicitLocOpBuilder b(withName(exponential.getLoc(), {}), result.getDefiningOp());
  auto masked = [&](Expr value, float filler) {
    for (Value mask : masks)
      value = Expr(b, mask).select(value, real(b, filler));
    return value;
  };
  auto marked = [&](Expr value, StringRef mark) {
    Value(value).getDefiningOp()->setAttr(mark, b.getUnitAttr());
    return value;
  };
  auto power = [&](MapKind kind, Value exponent) {
    return marked({b, tile::createMap(b, b.getLoc(), kind, exponent)}, block::kSummed);
  };
  Scaled scaled(x);
  Expr base = masked({b, scaled.base}, -INFINITY), factor(b, real(b, scaled.factor));
  Expr size(b, tile::createMap(b, b.getLoc(), MapKind::Abs, y));
  Expr small = size.apply(MapKind::Le, real(b, largestOffset));
  Expr large = Expr(b, tile::createMap(b, b.getLoc(), MapKind::Not, Value(small))).named("large");
  Expr slope(b, real(b, scaled.factor * log2e)),
      offset = (Expr(b, y) * real(b, -log2e)).named("offset");
  Expr zero(b, real(b, 0));
  Value folded;
  // Only beside an asynchronous dot does a branch before the powers cost anything. It also keeps
  // the work of `tanh` from spreading over all registers.
  if (target.predicatesLanes && !isSquashed && findAtom(target, dot.getAtom())->readsShared()) {
    // Lanes with a large `y` pass `x` through, and the rare path finishes their work.
    Expr ownSlope = large.select(factor, slope), ownOffset = large.select(zero, offset);
    Expr exponent = marked(base * ownSlope + ownOffset, block::kFused);
    Expr usual = marked(large.select(exponent, power(MapKind::Exp2, exponent)), block::kPredicated);
    folded = marked(large.select(masked(power(MapKind::Exp, usual - y), 0), usual), block::kRarely);
  } else {
    Expr exact = masked((base * factor - y) * real(b, 1 / scaled.factor), -INFINITY);
    base = marked(large.select(exact, base), block::kRarely);
    offset = marked(large.select(zero, offset), block::kRarely);
    folded = power(MapKind::Exp2, marked(base * slope + offset, block::kFused));
  }
  Expr(b, folded).named(tile::nameOf(exponential.getLoc()));
  result.replaceAllUsesWith(folded);
}

/// Marks `sum * exp(old - new)` before a dot, where `old` is carried by the loop: a correction to a
/// running reference value, which in most iterations has not moved.
static void markCorrection(block::DotOp dot, const Target &target) {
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
      // Its branch goes before the powers, which can then run between the dot's instructions.
      Operation *reference = change.getInputs()[1].getDefiningOp();
      if (!target.hasPingPong() && isa<BlockArgument>(sum) && reference &&
          reference->getBlock() == product->getBlock())
        for (Operation *op : {product, power, change})
          op->moveAfter(reference);
      return;
    }
  }
}

/// Behind a deep dot the lanes have time to spare, and what counts is how soon the first powers
/// start. A row that is finished first crosses lanes while the next is still being searched.
static void markRowByRow(block::ReduceOp maximum, Kernel kernel) {
  constexpr int64_t deep = 128;
  bool isSquashed = false;
  block::DotOp dot = dotBehind(maximum.getInput(), &isSquashed);
  if (dot && !isSquashed && kernel.target().predicatesLanes && kernel.extent(dot.getAxis()) >= deep)
    maximum.setRowByRow(true);
}

namespace {
struct FoldScalesPass : KernelPass<impl::FoldScalesPassBase<FoldScalesPass>, Form::Block> {
  LogicalResult runOn(Kernel kernel) override {
    kernel->walk([&](Operation *op) {
      if (auto reduce = dyn_cast<block::ReduceOp>(op);
          reduce && reduce.getKind() != tile::ReduceKind::Sum) {
        scaleAfter(op, 0);
        if (reduce.getKind() == tile::ReduceKind::Max)
          markRowByRow(reduce, kernel);
      }
      if (auto dot = dyn_cast<block::DotOp>(op))
        markCorrection(dot, kernel.target());
      auto map = dyn_cast<tile::MapOp>(op);
      if (map && map.getKind() == MapKind::Exp)
        foldExponent(map, kernel.target());
      if (map && map.getKind() == MapKind::Select)
        for (unsigned side : {1, 2})
          if (isInfinite(map.getInputs()[3 - side]))
            scaleAfter(op, side);
    });
    return success();
  }
};
} // namespace

} // namespace hkc
