// What the atoms' interfaces do unless a vendor says otherwise.

#include "hkc/Distribution/Atoms.h"

#include "hkc/Analysis/Sparse.h"

using namespace mlir;

namespace hkc {

Expr AccessLowering::load(Type type, Value tensor, const Address &address) const {
  auto [base, offset, live] = addresses.throughPointer(tensor, address);
  return b.make<wave::LoadOp>(type, base, offset, live);
}

void AccessLowering::store(Value data, Value tensor, const Address &address) const {
  auto [base, offset, live] = addresses.throughPointer(tensor, address);
  wave::StoreOp::create(b, base, offset, live, data);
}

Digits repeatsOf(const Layout &layout) {
  return Digits(ArrayRef(layout.registers).drop_front(llvm::Log2_64(layout.vector)));
}

Layout alongSum(block::DotOp op, Value operand) {
  const Layout &layout = *block::layoutOf(operand);
  if (!op.getIndex())
    return layout;
  return operand == op.getIndex()
             ? widen(layout, op.getWordAxisAttr(), op.getAxis(), tile::kWordSpan)
             : widen(layout, op.getKeptAxisAttr(), op.getAxis(), tile::kKeptSpan);
}

void MatrixLowering::multiply(block::DotOp op, const MatrixAtom &atom, Value sum) const {
  const Layout outer = alongSum(op, op.getOuter()), inner = alongSum(op, op.getInner());
  const Layout &total = *block::layoutOf(op.getType());
  Point start;
  for (const Layout *operand : {&outer, &inner})
    if (StringRef axis = operand->sliceAxis; !axis.empty() && axis != op.getAxis()) {
      Digit top = digitsOf(axis, total.extent(axis)).back();
      start = start.with(b.u32(operand->sliceBegin / top.stride), top);
    }
  Digits depth = repeatsOf(outer);
  llvm::erase_if(depth, [&](const Digit &digit) { return digit.axis != op.getAxis(); });
  // An operand's vector at a point, and its scale if it has one.
  auto read = [&](Value operand, const Point &point) -> std::pair<Value, Value> {
    if (!operand)
      return {};
    Value at = b.placeIn(repeatsOf(alongSum(op, operand)), point.registers);
    auto scaled = operand.getDefiningOp<block::ScaledOp>();
    return {b.get(elements.materialise(scaled ? scaled.getData() : operand), at),
            scaled ? b.get(elements.materialise(scaled.getScales()), at) : Expr()};
  };
  auto issue = [&](Point &point) {
    Value at = b.placeIn(repeatsOf(total), point.registers);
    auto [left, leftScale] = read(op.getOuter(), point);
    auto [right, rightScale] = read(op.getInner(), point);
    wave::MmaOp::create(b, atom.name, sum, at, left, leftScale, right, rightScale,
                        read(op.getIndex(), point).first);
  };

  // With the sum outermost, neighbouring instructions never wait for one another. Innermost, they
  // take their operands in the order that those are read.
  Digits outermost = readsAsItGoes(op) ? Digits() : depth;
  b.repeat(start, outermost, "s", [&](Point &step) {
    b.repeat(step, without(repeatsOf(outer), depth), "i", [&](Point &row) {
      b.repeat(row, without(repeatsOf(inner), repeatsOf(outer)), "j",
               [&](Point &at) { b.repeat(at, without(depth, outermost), "s", issue); });
    });
  });
}

} // namespace hkc
