// Translates `arith` and `math` into `tile.map`.

#include "Conversion.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace hkc::from_linalg {

using tile::Format;
using tile::MapKind;

Type convertScalarType(Type type) {
  if (type.isIndex())
    return IntegerType::get(type.getContext(), 64);
  return tile::hasFormat(type) ? type : Type();
}

Type convertElementType(Type type) {
  auto memref = dyn_cast<MemRefType>(type);
  if (memref ? !memref.isStrided() : !isa<RankedTensorType>(type))
    return {};
  Type element = convertScalarType(getElementTypeOrSelf(type));
  // Upstream gives a 4-bit element a whole byte, and the tile dialect half of one.
  return element && element.getIntOrFloatBitWidth() != 4 ? element : Type();
}

Type computeType(Type element) {
  Format format = tile::formatOf(element);
  if (tile::hasArithmetic(format))
    return element;
  if (tile::isFloat(format))
    return Float32Type::get(element.getContext());
  return tile::typeOf(format == Format::U4 ? Format::U32 : Format::I32, element.getContext());
}

Value withSignedness(tile::Builder &b, Value value, bool isUnsigned) {
  unsigned width = tile::widthOf(tile::formatOf(value.getType()));
  if (width == 1)
    return isUnsigned ? value : b.map(MapKind::Neg, b.convert(value, b.getI8Type()));
  return b.map(MapKind::Bitcast, value,
               isUnsigned ? b.getIntegerType(width, false) : b.getIntegerType(width));
}

/// The language's conversion saturates. Upstream's gives an infinity, or NaN if the type has none.
static Value overflow(tile::Builder &b, Value value, Value saturated) {
  Type type = tile::elementOf(saturated.getType()), byte = b.getIntegerType(8, false);
  Format format = tile::formatOf(type);
  Type wide = tile::elementOf(value.getType()).isF64() ? b.getF64Type() : b.getF32Type();
  // Half a step past the largest number is a tie, which goes to the even code.
  tile::Bits top = tile::largestOf(format);
  double limit = 1.5 * tile::toDouble(top, format) - 0.5 * tile::toDouble(top - 1, format);
  Value isOver = b.map(top % 2 ? MapKind::Ge : MapKind::Gt,
                       {b.map(MapKind::Abs, b.convert(value, wide)),
                        b.constant(tile::fromDouble(limit, tile::formatOf(wide)), wide)});
  constexpr int64_t fnuzNan = 0x80;
  Value bits = b.map(MapKind::Bitcast, saturated, byte);
  Value beyond = format == Format::F8E4M3Fnuz || format == Format::F8E5M2Fnuz
                     ? b.integer(fnuzNan, byte)
                     : b.map(MapKind::Add, {bits, b.integer(1, byte)});
  return b.map(MapKind::Bitcast, b.select(isOver, beyond, bits), type);
}

Value narrow(tile::Builder &b, Value value, Type to) {
  Type from = tile::elementOf(value.getType());
  if (to.isInteger(1) && from != to) {
    value = b.convert(value, b.getI32Type());
    value = b.map(MapKind::And, {value, b.integer(1, b.getI32Type())});
  }
  Value result = b.convert(value, to);
  Format format = tile::formatOf(to);
  bool saturates = format >= Format::F8E4M3 && format <= Format::F8E5M2Fnuz;
  return saturates && from != to ? overflow(b, value, result) : result;
}

namespace {

/// How an op reads its integer operands.
enum class Sign : uint8_t { Either, Signed, Unsigned };

struct Direct {
  MapKind kind;
  Sign sign = Sign::Either;
};

/// The ops that are one `tile.map`.
std::optional<Direct> findDirect(Operation *op) {
  static const llvm::StringMap<Direct> table = {
      {"arith.addf", {MapKind::Add}},
      {"arith.subf", {MapKind::Sub}},
      {"arith.mulf", {MapKind::Mul}},
      {"arith.divf", {MapKind::Div}},
      {"arith.negf", {MapKind::Neg}},
      {"arith.maxnumf", {MapKind::Max}},
      {"arith.minnumf", {MapKind::Min}},
      {"arith.addi", {MapKind::Add}},
      {"arith.subi", {MapKind::Sub}},
      {"arith.muli", {MapKind::Mul}},
      {"arith.andi", {MapKind::And}},
      {"arith.ori", {MapKind::Or}},
      {"arith.xori", {MapKind::Xor}},
      {"arith.shli", {MapKind::Shl}},
      {"arith.shrsi", {MapKind::Shr, Sign::Signed}},
      {"arith.shrui", {MapKind::Shr, Sign::Unsigned}},
      {"arith.floordivsi", {MapKind::Div, Sign::Signed}},
      {"arith.divui", {MapKind::Div, Sign::Unsigned}},
      {"arith.ceildivsi", {MapKind::Cdiv, Sign::Signed}},
      {"arith.ceildivui", {MapKind::Cdiv, Sign::Unsigned}},
      {"arith.remui", {MapKind::Rem, Sign::Unsigned}},
      {"arith.maxsi", {MapKind::Max, Sign::Signed}},
      {"arith.maxui", {MapKind::Max, Sign::Unsigned}},
      {"arith.minsi", {MapKind::Min, Sign::Signed}},
      {"arith.minui", {MapKind::Min, Sign::Unsigned}},
      {"math.absf", {MapKind::Abs}},
      {"math.absi", {MapKind::Abs, Sign::Signed}},
      {"math.floor", {MapKind::Floor}},
      {"math.exp", {MapKind::Exp}},
      {"math.exp2", {MapKind::Exp2}},
      {"math.log", {MapKind::Log}},
      {"math.log2", {MapKind::Log2}},
      {"math.sqrt", {MapKind::Sqrt}},
      {"math.rsqrt", {MapKind::Rsqrt}},
      {"math.tanh", {MapKind::Tanh}},
      {"math.erf", {MapKind::Erf}},
      {"math.erfc", {MapKind::Erfc}},
      {"math.log1p", {MapKind::Log1p}},
      {"math.expm1", {MapKind::Expm1}},
      {"math.sin", {MapKind::Sin}},
      {"math.cos", {MapKind::Cos}}};
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    StringRef name = arith::stringifyCmpIPredicate(compare.getPredicate());
    Sign sign = name.consume_front("u") ? Sign::Unsigned : Sign::Signed;
    name.consume_front("s");
    return Direct{tile::symbolizeMapKind(name).value_or(MapKind::Eq), sign};
  }
  auto found = table.find(op->getName().getStringRef());
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

Value widen(tile::Builder &b, Value value, Sign sign) {
  if (sign != Sign::Either)
    value = withSignedness(b, value, sign == Sign::Unsigned);
  return b.convert(value, computeType(tile::elementOf(value.getType())));
}

Value isUnordered(tile::Builder &b, Value x, Value y) {
  return b.map(MapKind::Or, {b.map(MapKind::Ne, {x, x}), b.map(MapKind::Ne, {y, y})});
}

Value compareFloats(tile::Builder &b, arith::CmpFPredicate predicate, Value x, Value y) {
  StringRef name = arith::stringifyCmpFPredicate(predicate);
  if (name == "true" || name == "false")
    return b.integer(name == "true" ? 1 : 0, b.getI1Type());
  if (name == "uno" || name == "ord")
    return name == "uno" ? isUnordered(b, x, y) : b.map(MapKind::Not, isUnordered(b, x, y));
  if (name == "one")
    return b.map(MapKind::Or, {b.map(MapKind::Lt, {x, y}), b.map(MapKind::Gt, {x, y})});
  Value result = b.map(tile::symbolizeMapKind(name.drop_front()).value_or(MapKind::Eq), {x, y});
  return name[0] == 'u' ? b.map(MapKind::Or, {result, isUnordered(b, x, y)}) : result;
}

/// The ops that take several maps. Their operands have been widened.
Value translateComposite(tile::Builder &b, OpResult result, ValueRange x) {
  Operation *op = result.getOwner();
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    return compareFloats(b, compare.getPredicate(), x[0], x[1]);
  if (isa<arith::MaximumFOp, arith::MinimumFOp>(op))
    return b.select(isUnordered(b, x[0], x[1]), b.map(MapKind::Add, x),
                    b.map(isa<arith::MaximumFOp>(op) ? MapKind::Max : MapKind::Min, x));
  return callLibrary(b, result, x);
}

} // namespace

Value evaluate(tile::Builder &b, AffineExpr expr, ValueRange dimensions, ValueRange symbols) {
  if (auto dimension = dyn_cast<AffineDimExpr>(expr))
    return dimensions[dimension.getPosition()];
  if (auto symbol = dyn_cast<AffineSymbolExpr>(expr))
    return symbols[symbol.getPosition()];
  if (auto constant = dyn_cast<AffineConstantExpr>(expr))
    return b.integer(constant.getValue());
  static const std::map<AffineExprKind, MapKind> kinds = {{AffineExprKind::Add, MapKind::Add},
                                                          {AffineExprKind::Mul, MapKind::Mul},
                                                          {AffineExprKind::Mod, MapKind::Rem},
                                                          {AffineExprKind::FloorDiv, MapKind::Div},
                                                          {AffineExprKind::CeilDiv, MapKind::Cdiv}};
  auto binary = cast<AffineBinaryOpExpr>(expr);
  return b.map(kinds.at(expr.getKind()), {evaluate(b, binary.getLHS(), dimensions, symbols),
                                          evaluate(b, binary.getRHS(), dimensions, symbols)});
}

/// `affine.apply`, `affine.min` or `affine.max`.
static Value applyAffine(tile::Builder &b, Operation *op, ValueRange operands) {
  AffineMap map = op->getAttrOfType<AffineMapAttr>("map").getValue();
  MapKind kind = op->getName().stripDialect() == "min" ? MapKind::Min : MapKind::Max;
  Value result;
  for (AffineExpr expr : map.getResults()) {
    Value own = evaluate(b, expr, operands, operands.drop_front(map.getNumDims()));
    result = result ? b.map(kind, {result, own}) : own;
  }
  return result;
}

Value translateScalarOp(tile::Builder &b, OpResult source, ValueRange operands) {
  Operation *op = source.getOwner();
  Type type = convertScalarType(getElementTypeOrSelf(source));
  if (!type)
    return {};
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return isa<IntegerAttr, FloatAttr>(constant.getValue())
               ? b.constant(tile::bitsOf(constant.getValue()), type)
               : Value();
  if (llvm::is_contained<StringRef>({"affine.apply", "affine.min", "affine.max"},
                                    op->getName().getStringRef()))
    return applyAffine(b, op, operands);
  if (isa<arith::SelectOp>(op))
    return b.map(MapKind::Select, operands);
  if (isa<arith::BitcastOp>(op))
    return b.map(MapKind::Bitcast, operands, type);
  if (auto truncation = dyn_cast<arith::TruncFOp>(op);
      truncation && truncation.getRoundingmode().value_or(arith::RoundingMode::to_nearest_even) !=
                        arith::RoundingMode::to_nearest_even)
    return {};
  if (isa<arith::ExtFOp, arith::TruncFOp, arith::TruncIOp, arith::FPToSIOp>(op))
    return narrow(b, operands[0], type);
  if (isa<arith::ExtSIOp, arith::SIToFPOp, arith::IndexCastOp>(op))
    return narrow(b, withSignedness(b, operands[0], false), type);
  if (isa<arith::ExtUIOp, arith::UIToFPOp, arith::IndexCastUIOp>(op))
    return narrow(b, withSignedness(b, operands[0], true), type);
  if (isa<arith::FPToUIOp>(op))
    return narrow(b, b.convert(operands[0], b.getIntegerType(type.isInteger(64) ? 64 : 32, false)),
                  type);

  std::optional<Direct> direct = findDirect(op);
  if (direct && tile::isDefinedOn(direct->kind, type) && type.isInteger(1) &&
      direct->sign == Sign::Either)
    return b.map(direct->kind, operands);
  SmallVector<Value> wide;
  for (Value operand : operands)
    wide.push_back(widen(b, operand, direct ? direct->sign : Sign::Either));
  Value result = direct ? b.map(direct->kind, wide) : translateComposite(b, source, wide);
  return result ? narrow(b, result, type) : Value();
}

} // namespace hkc::from_linalg
