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
  auto issue = [&](Point &point) {
    auto read = [&](Value operand) -> Value {
      Value at = b.placeIn(repeatsOf(alongSum(op, operand)), point.registers);
      return b.get(elements.materialise(operand), at);
    };
    Value at = b.placeIn(repeatsOf(total), point.registers);
    std::array<Value, 2> data, scales;
    SmallVector<Value, 2> selectors;
    // The lanes that one instruction does not need may hold what the next ones do.
    auto select = [&](Value operand, const Layout &own) {
      Digits spare, lanes = alongSum(op, operand).lanes;
      for (auto [digit, held] : llvm::zip(own.lanes, lanes))
        if (digit.replicates() || (digit.axis == kSumAxis && digit.stride >= atom.extent(kSumAxis)))
          spare.push_back(held);
      if (!spare.empty())
        selectors.push_back(b.placeIn(spare, point.registers));
    };
    for (unsigned side : {0, 1}) {
      auto scaled = op->getOperand(side).getDefiningOp<block::ScaledOp>();
      data[side] = read(scaled ? scaled.getData() : op->getOperand(side));
      if (scaled) {
        scales[side] = read(scaled.getScales());
        select(scaled.getScales(), side ? atom.innerScales : atom.outerScales);
      }
    }
    Value places = op.getIndex() ? read(op.getIndex()) : Value();
    if (places)
      select(op.getIndex(), atom.index);
    wave::MmaOp::create(b, atom.name, sum, at, data[0], scales[0], data[1], scales[1], places,
                        selectors);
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
