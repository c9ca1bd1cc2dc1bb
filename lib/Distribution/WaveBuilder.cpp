// Variables, and loops over registers.

#include "hkc/Distribution/WaveBuilder.h"

#include "hkc/Analysis/Index.h"

using namespace mlir;

namespace hkc {

Point Point::with(Expr value, ArrayRef<Digit> digits) const {
  Point point{layout, registers, flippedAxis, flips};
  point.registers.push_back({value, Digits(digits)});
  return point;
}

Type vectorOf(Type element, int64_t count) {
  return count == 1 ? element : VectorType::get({count}, element);
}

Type storageOf(Type type) {
  Type element = tile::elementOf(type);
  return element.isInteger(1) ? IntegerType::get(type.getContext(), 8, IntegerType::Unsigned)
                              : element;
}

Expr WaveBuilder::math(wave::MathKind kind, ArrayRef<Expr> inputs, bool uniform) {
  return make<wave::MathOp>(inputs.back().type(), kind, llvm::to_vector_of<Value>(inputs), uniform);
}

Expr WaveBuilder::narrow(Expr value, Type type) {
  // Widening an integer and cutting it back is no conversion.
  if (auto widened = mapOf(value, tile::MapKind::Convert)) {
    Value source = widened.getInputs()[0];
    if (source.getType().isInteger() &&
        type.getIntOrFloatBitWidth() <= value.type().getIntOrFloatBitWidth() &&
        source.getType().getIntOrFloatBitWidth() <= value.type().getIntOrFloatBitWidth())
      return narrow(expr(source), type);
  }
  return value.to(type);
}

Expr WaveBuilder::afresh(Expr value) {
  return make<wave::DisguiseOp>(u32Type, wave::DisguiseKind::Afresh, value);
}

void WaveBuilder::pin(Value variable, wave::PinKind kind) {
  wave::PinOp::create(*this, kind, variable);
}

Value WaveBuilder::variable(const Twine &name, Type type, int64_t count) {
  return wave::VariableOp::create(*this, withName(getLoc(), name),
                                  getType<wave::VariableType>(count, type));
}

Expr WaveBuilder::get(Value variable, ValueRange indices) {
  auto type = cast<wave::VariableType>(variable.getType());
  Type result = type.getValueType();
  if (indices.size() > size_t(type.getCount() > 0))
    result = cast<VectorType>(result).getElementType();
  return expr(wave::GetOp::create(*this, result, variable, indices));
}

void WaveBuilder::set(Value value, Value variable, ValueRange indices) {
  wave::SetOp::create(*this, value, variable, indices);
}

Expr WaveBuilder::project(ArrayRef<Counter> counters, Weight weight, tile::MapKind sum) {
  Expr total = u32(0);
  for (const Counter &counter : counters) {
    ArrayRef<Digit> rest = counter.digits;
    for (int64_t place = 1; !rest.empty();) {
      // Digits whose weights continue one another move as one number.
      int64_t first = weight(rest.front()), extent = 1;
      bool merges = sum == tile::MapKind::Add || (first & (first - 1)) == 0;
      for (; !rest.empty() && weight(rest.front()) == first * extent && (merges || extent == 1);
           rest = rest.drop_front())
        extent *= rest.front().extent;
      if (first != 0) {
        Expr part = counter.value / place;
        total = total.apply(sum, (rest.empty() ? part : part % extent) * first);
      }
      place *= extent;
    }
  }
  return total;
}

Expr WaveBuilder::placeIn(ArrayRef<Digit> digits, ArrayRef<Counter> counters) {
  return project(counters, [&](const Digit &digit) { return placeOf(digits, digit); });
}

void WaveBuilder::repeat(const Point &outer, ArrayRef<Digit> digits, StringRef name, Visit visit) {
  if (digits.empty()) {
    Point point = outer.with(u32(0), {});
    return visit(point);
  }
  auto loop = wave::UnrollOp::create(*this, countOf(digits));
  OpBuilder::InsertionGuard guard(*this);
  Block *body = createBlock(&loop.getRegion(), {}, u32Type, withName(getLoc(), name));
  Point point = outer.with(expr(body->getArgument(0)), digits);
  visit(point);
}

void WaveBuilder::forEach(const Layout *layout, Visit visit) {
  repeat({layout}, layout ? ArrayRef(layout->registers) : ArrayRef<Digit>(), "i", visit);
}

void WaveBuilder::onlyIf(Expr condition, function_ref<void()> body) {
  OpBuilder::InsertionGuard guard(*this);
  if (constantOf(condition) != 1)
    setInsertionPointToStart(scf::IfOp::create(*this, Value(condition), false).thenBlock());
  body();
}

} // namespace hkc
