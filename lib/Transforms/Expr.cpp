// Builds arithmetic.

#include "hkc/Transforms/Expr.h"

#include "hkc/Analysis/Index.h"
#include "hkc/Dialect/Wave/Wave.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

Expr::Expr(ImplicitLocOpBuilder &builder, Type type, int64_t constant) : builder(&builder) {
  TypedAttr attribute;
  if (auto real = dyn_cast<FloatType>(type))
    attribute = FloatAttr::get(type, APFloat(real.getFloatSemantics(), APInt(real.getWidth(), 0)));
  else
    attribute = IntegerAttr::get(type, APInt(64, constant).trunc(type.getIntOrFloatBitWidth()));
  if (isa<FloatType>(type) && constant != 0)
    attribute = FloatAttr::get(type, double(constant));
  value = tile::ConstantOp::create(builder, type, attribute);
}

Value Expr::resolve(Operand operand) const {
  return operand.value ? operand.value : Expr(*builder, tile::elementOf(type()), operand.constant);
}

Expr Expr::apply(MapKind kind, Operand other) const {
  Value right = resolve(other);
  std::optional<int64_t> a = constantOf(value), b = constantOf(right);
  bool shifts = kind == MapKind::Shl || kind == MapKind::Shr;
  bool merges = kind == MapKind::Xor || kind == MapKind::Or;
  if (((shifts || merges) && b == 0) || (kind == MapKind::Div && b == 1))
    return *this;
  if (merges && a == 0)
    return {*builder, right};
  bool scalars = !isa<tile::TileType>(type()) && !isa<tile::TileType>(right.getType());
  if (scalars && ((kind == MapKind::Rem && b == 1) ||
                  ((kind == MapKind::Mul || kind == MapKind::And) && (a == 0 || b == 0))))
    return {*builder, type(), 0};
  return {*builder, tile::createMap(*builder, builder->getLoc(), kind, {value, right})};
}

Expr Expr::to(Type element) const {
  if (tile::elementOf(type()) == element)
    return *this;
  return {*builder, tile::createMap(*builder, builder->getLoc(), MapKind::Convert, value, element)};
}

Expr Expr::select(const Expr &whenTrue, Operand otherwise) const {
  return {*builder, tile::createMap(*builder, builder->getLoc(), MapKind::Select,
                                    {value, whenTrue, whenTrue.resolve(otherwise)})};
}

Expr Expr::exact() const {
  // An op that has uses was not made just now, but folded to.
  if (auto op = value.getDefiningOp<tile::MapOp>(); op && op->use_empty())
    op->setAttr(wave::kExact, builder->getUnitAttr());
  return *this;
}

Expr Expr::named(const Twine &name) const {
  // Conversions between integers are looked through later, so the name goes to what they convert.
  Value source = value;
  while (auto conversion = mapOf(source, MapKind::Convert)) {
    if (!source.getType().isInteger() || !conversion.getInputs()[0].getType().isInteger())
      break;
    source = conversion.getInputs()[0];
  }
  if (Operation *op = source.getDefiningOp(); op && tile::nameOf(op->getLoc()).empty())
    op->setLoc(withName(op->getLoc(), name));
  return *this;
}

Location withName(Location loc, const Twine &name) {
  while (auto named = dyn_cast<NameLoc>(loc))
    loc = named.getChildLoc();
  return name.str().empty() ? loc : NameLoc::get(StringAttr::get(loc.getContext(), name), loc);
}

Expr scalarPart(ImplicitLocOpBuilder &builder, const Affine &sum) {
  Expr total(builder, builder.getI64Type(), sum.constant);
  for (auto [value, factor] : sum.scalars)
    total = total + Expr(builder, value) * factor;
  return total;
}

Value reductionIdentity(ImplicitLocOpBuilder &builder, tile::ReduceKind kind, Type element) {
  if (kind == tile::ReduceKind::Sum)
    return Expr(builder, element, 0);
  bool lowest = kind == tile::ReduceKind::Max;
  unsigned width = element.getIntOrFloatBitWidth();
  TypedAttr value;
  if (auto real = dyn_cast<FloatType>(element))
    value = FloatAttr::get(element, APFloat::getInf(real.getFloatSemantics(), lowest));
  else if (element.isUnsignedInteger())
    value = IntegerAttr::get(element, lowest ? APInt::getZero(width) : APInt::getMaxValue(width));
  else
    value = IntegerAttr::get(element, lowest ? APInt::getSignedMinValue(width)
                                             : APInt::getSignedMaxValue(width));
  return tile::ConstantOp::create(builder, element, value);
}

block::AllocOp createBuffer(OpBuilder &builder, Location loc, Type type,
                            const SharedLayout &layout) {
  MLIRContext *context = builder.getContext();
  return block::AllocOp::create(builder, loc,
                                block::BufferType::get(context, tile::elementOf(type)),
                                block::SharedAttr::get(context, layout), 1, IntegerAttr());
}

Operation *firstUserOf(Operation *op) {
  Operation *first = &op->getBlock()->back();
  for (Operation *user : op->getUsers())
    if (Operation *here = op->getBlock()->findAncestorOpInBlock(*user);
        here->isBeforeInBlock(first))
      first = here;
  return first;
}

bool isZero(Value value) {
  while (isa_and_present<block::ConvertOp, tile::BroadcastOp>(value.getDefiningOp()))
    value = value.getDefiningOp()->getOperand(0);
  return matchPattern(value, m_PosZeroFloat()) || matchPattern(value, m_Zero());
}

} // namespace hkc
