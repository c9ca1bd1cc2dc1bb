// Fragments, and the registers that hold their elements.

#include "hkc/Distribution/Fragments.h"

using namespace mlir;

namespace hkc {

VectorType heldVector(Value fragment) {
  return dyn_cast<VectorType>(cast<wave::VariableType>(fragment.getType()).getValueType());
}

bool isWholeVector(Value fragment, const Layout *layout, ArrayRef<Digit> digits) {
  VectorType vector = fragment ? heldVector(fragment) : nullptr;
  return vector && vector.getNumElements() == countOf(digits) &&
         ArrayRef(layout->registers).take_front(digits.size()) == digits;
}

Expr Fragments::scalar(Value value) {
  if (auto constant = value.getDefiningOp<tile::ConstantOp>())
    return b.expr(b.clone(*constant)->getResult(0));
  return b.expr(scalars.lookup(value));
}

void Fragments::bind(Value value, Value fragment) {
  if (isa<tile::TileType>(value.getType()))
    tiles[value] = fragment;
  else
    scalars[value] = b.get(fragment);
}

void Fragments::bindUniform(Value value, Value fragment) {
  bind(value, fragment);
  if (!isa<tile::TileType>(value.getType()))
    setScalar(value, b.make<wave::UniformOp>(value.getType(), scalar(value)));
}

Value Fragments::declare(Type type, const Twine &name) {
  const Layout *layout = block::layoutOf(type);
  Type element = tile::elementOf(type);
  if (!layout)
    return b.variable(name, element);
  // What is narrower than a byte is unpacked, and gains nothing from being packed again.
  int64_t vector = element.getIntOrFloatBitWidth() < 8 ? 1 : layout->vector;
  return b.variable(name, vectorOf(element, vector), layout->numRegisters() / vector);
}

Value Fragments::declareFor(Value value) {
  return declare(value.getType(), tile::nameOf(value.getLoc()));
}

SmallVector<Value, 2> Fragments::indicesAt(const Point &point, Value fragment,
                                           const Layout *layout) {
  if (!layout)
    return {};
  auto vector = heldVector(fragment);
  if (!vector)
    return {b.placeIn(layout->registers, point.registers)};
  ArrayRef<Digit> digits = layout->registers;
  size_t within = llvm::Log2_64(vector.getNumElements());
  return {b.placeIn(digits.drop_front(within), point.registers),
          b.placeIn(digits.take_front(within), point.registers)};
}

void Fragments::unpack(Value data, Type type, Value fragment, const Point &point,
                       ArrayRef<Digit> digits) {
  const Layout *layout = block::layoutOf(type);
  if (isWholeVector(fragment, layout, digits))
    return b.set(data, fragment, indicesAt(point, fragment, layout).front());
  Type element = tile::elementOf(type);
  if (digits.empty())
    return b.set(b.expr(data).to(element), fragment, indicesAt(point, fragment, layout));
  // Where one vector begins like the other, whole registers move.
  auto vector = heldVector(fragment);
  int64_t held = vector ? vector.getNumElements() : 1, common = std::min(held, countOf(digits));
  size_t bits = llvm::Log2_64(common);
  if (common > 1 && common * block::bytesOf(element) >= 4 && block::bytesOf(element) < 4 &&
      digits.take_front(bits) == ArrayRef(layout->registers).take_front(bits)) {
    if (held > common) {
      SmallVector<Value, 2> at = indicesAt(point, fragment, layout);
      wave::SetPartOp::create(b, fragment, at[0], at[1], data);
      return;
    }
    return b.repeat(point, digits.drop_front(bits), "e", [&](Point &at) {
      Value part = b.make<wave::RepackOp>(vector, wave::RepackKind::PartOf,
                                          ValueRange{data, at.registers.back().value * common});
      b.set(part, fragment, indicesAt(at, fragment, layout).front());
    });
  }
  Value packed = b.variable("packed", data.getType());
  b.set(data, packed);
  b.repeat(point, digits, "e", [&](Point &at) {
    b.set(b.get(packed, Value(at.registers.back().value)).to(element), fragment,
          indicesAt(at, fragment, layout));
  });
}

bool Fragments::isUsedAfter(Value value, Operation *op) const {
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return op->isBeforeInBlock(op->getBlock()->findAncestorOpInBlock(*user)) ||
           (isa<tile::MapOp, tile::BroadcastOp>(user) && user->getBlock() == op->getBlock() &&
            !tiles.lookup(user->getResult(0)) && isUsedAfter(user->getResult(0), op));
  });
}

void Fragments::pinResultsBefore(Operation *op) {
  for (Operation *done = op->getPrevNode(); done && !isa<block::DotOp, block::FinishOp>(done);
       done = done->getPrevNode())
    for (Value value : done->getResults())
      if (tiles.lookup(value) && llvm::any_of(value.getUsers(), [&](Operation *user) {
            return !op->getBlock()->findAncestorOpInBlock(*user)->isBeforeInBlock(op);
          }))
        b.pin(tiles.lookup(value));
}

} // namespace hkc
