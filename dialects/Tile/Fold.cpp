// Folds constants, and identities that hold for every operand.

#include "hkc/Dialect/Tile/Numbers.h"
#include "hkc/Dialect/Tile/Tile.h"

#include "mlir/IR/PatternMatch.h"

using namespace mlir;

namespace hkc::tile {

OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

/// `x kind constant`, where that is one of the two operands.
static Value foldWithConstant(MapKind kind, Value x, Value constant, Bits bits) {
  Format format = formatOf(x.getType());
  bool isOne = bits == convert(1, Format::I64, format);
  if ((kind == MapKind::Mul || kind == MapKind::Div) && isOne)
    return x;
  if (isFloat(format)) {
    // Adding +0 is no identity: it turns -0 into +0.
    bool isIdentity = (kind == MapKind::Sub && bits == 0) ||
                      (kind == MapKind::Add && bits == fromDouble(-0.0, format));
    return isIdentity ? x : Value();
  }
  bool isZero = bits == 0;
  bool isAllOnes = bits == wrap(~Bits(0), format);
  switch (kind) {
  case MapKind::Add:
  case MapKind::Sub:
  case MapKind::Xor:
  case MapKind::Shl:
  case MapKind::Shr:
    return isZero ? x : Value();
  case MapKind::Mul:
    return isZero ? constant : Value();
  case MapKind::Cdiv:
    return isOne ? x : Value();
  case MapKind::And:
    if (isZero)
      return constant;
    return isAllOnes ? x : Value();
  case MapKind::Or:
    if (isAllOnes)
      return constant;
    return isZero ? x : Value();
  default:
    return {};
  }
}

static Value foldSelect(ValueRange inputs, ArrayRef<Attribute> constants) {
  if (constants[0])
    return inputs[bitsOf(constants[0]) ? 1 : 2];
  if (inputs[1] == inputs[2])
    return inputs[1];
  bool isTrueElseFalse = formatOf(inputs[1].getType()) == Format::Bool && constants[1] &&
                         constants[2] && bitsOf(constants[1]) && !bitsOf(constants[2]);
  return isTrueElseFalse ? inputs[0] : Value();
}

/// An existing value with the same elements, though perhaps with fewer axes.
static Value findEqualValue(MapKind kind, ValueRange inputs, ArrayRef<Attribute> constants) {
  if (kind == MapKind::Select)
    return foldSelect(inputs, constants);
  if (kind == MapKind::Convert || kind == MapKind::Bitcast)
    return inputs[0];
  if (kind == MapKind::Not || kind == MapKind::Neg) {
    auto inner = inputs[0].getDefiningOp<MapOp>();
    return inner && inner.getKind() == kind ? inner.getInputs()[0] : Value();
  }
  if (inputs.size() != 2)
    return {};
  if (constants[1])
    return foldWithConstant(kind, inputs[0], inputs[1], bitsOf(constants[1]));
  if (constants[0] &&
      llvm::is_contained({MapKind::Add, MapKind::Mul, MapKind::And, MapKind::Or, MapKind::Xor},
                         kind))
    return foldWithConstant(kind, inputs[1], inputs[0], bitsOf(constants[0]));
  if (inputs[0] == inputs[1] &&
      llvm::is_contained({MapKind::And, MapKind::Or, MapKind::Max, MapKind::Min}, kind))
    return inputs[0];
  return {};
}

OpFoldResult MapOp::fold(FoldAdaptor adaptor) {
  SmallVector<Attribute, 3> constants;
  for (Attribute input : adaptor.getInputs())
    constants.push_back(isa_and_present<IntegerAttr, FloatAttr>(input) ? input : Attribute());

  if (!isa<TileType>(getType()) && !llvm::is_contained(constants, Attribute())) {
    std::array<Bits, 3> bits{};
    llvm::transform(constants, bits.begin(), bitsOf);
    std::array<const Bits *, 3> inputs = {bits.data(), &bits[1], &bits[2]};
    Bits result = 0;
    applyMap(getKind(), formatOf(getInputs().back().getType()), formatOf(getType()), inputs.data(),
             &result, 1);
    return attributeOf(result, getType());
  }
  Value equal = findEqualValue(getKind(), getInputs(), constants);
  if (equal && equal.getType() == getType())
    return equal;
  return {};
}

/// The value of a condition that is the same constant in every element.
static std::optional<bool> settled(Value condition) {
  while (auto broadcast = condition.getDefiningOp<BroadcastOp>())
    condition = broadcast.getInput();
  std::optional<int64_t> constant = constantInteger(condition);
  return constant && condition.getType().isInteger(1) ? std::optional(*constant != 0)
                                                      : std::nullopt;
}

namespace {
/// Logic on a constant, whose result may have fewer axes than the op's. No fold can give that.
struct SettleLogic : OpRewritePattern<MapOp> {
  using OpRewritePattern::OpRewritePattern;

  LogicalResult matchAndRewrite(MapOp map, PatternRewriter &rewriter) const override {
    auto type = dyn_cast<TileType>(map.getType());
    if (!type || type.getLayout())
      return failure();
    ValueRange inputs = map.getInputs();
    MapKind kind = map.getKind();
    Value result;
    if (std::optional<bool> truth = settled(inputs[0]); truth && kind == MapKind::Select)
      result = inputs[*truth ? 1 : 2];
    for (int side = 0; side < 2 && (kind == MapKind::And || kind == MapKind::Or); ++side)
      if (std::optional<bool> truth = settled(inputs[side]))
        result = inputs[*truth == (kind == MapKind::Or) ? side : 1 - side];
    if (!result)
      return failure();
    if (result.getType() != type)
      result = BroadcastOp::create(rewriter, map.getLoc(), type, result);
    rewriter.replaceOp(map, result);
    return success();
  }
};
} // namespace

void MapOp::getCanonicalizationPatterns(RewritePatternSet &patterns, MLIRContext *context) {
  patterns.addWithLabel<SettleLogic>({kPatternLabel}, context);
}

} // namespace hkc::tile
