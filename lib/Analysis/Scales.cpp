// Finds block scales in a dot's operands.

#include "hkc/Analysis/Scales.h"

#include "hkc/Analysis/Index.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

std::optional<ScaledOperand> factorsOf(Value operand) {
  if (auto rounded = mapOf(operand, MapKind::Convert);
      rounded && operand.hasOneUse() && tile::elementOf(operand.getType()).isBF16())
    operand = rounded.getInputs()[0];
  tile::MapOp product = mapOf(operand, MapKind::Mul);
  if (!product || !operand.hasOneUse() || !tile::elementOf(operand.getType()).isF32())
    return std::nullopt;
  ScaledOperand factors;
  for (Value input : product.getInputs()) {
    tile::MapOp widened = mapOf(input, MapKind::Convert);
    if (!widened || !input.hasOneUse() || input.getType() != operand.getType())
      return std::nullopt;
    Value source = widened.getInputs()[0];
    (isa<Float8E8M0FNUType>(tile::elementOf(source.getType())) ? factors.scale : factors.data) =
        source;
  }
  return factors.data && factors.scale ? std::optional(factors) : std::nullopt;
}

/// The one index of a load that has `axis`, if the others are plain; or null.
static Value soleIndex(tile::LoadOp load, StringRef axis) {
  Value found;
  for (Value index : load.getIndices()) {
    bool has = llvm::is_contained(block::axisNames(index.getType()), axis);
    if (has ? bool(std::exchange(found, index))
            : !Affine(index).tiles.empty() && !index.getDefiningOp<tile::AxisOp>())
      return {};
  }
  return found;
}

static bool suitsAtom(Kernel kernel, const ScaledOperand &factors, StringRef axis) {
  auto scales = factors.scale.getDefiningOp<tile::LoadOp>();
  Value block = scales ? soleIndex(scales, axis) : Value();
  tile::MapOp quotient = block ? mapOf(block, MapKind::Div) : nullptr;
  auto sum = quotient ? quotient.getInputs()[0].getDefiningOp<tile::AxisOp>() : nullptr;
  if (!sum || constantOf(quotient.getInputs()[1]) != kScaleBlock ||
      kernel.axis(axis).getSize() % kScaleBlock != 0)
    return false;
  // An open size is whole blocks, so only where its loop starts matters.
  IndexAnalysis index(kernel);
  std::optional<Steps> steps = stepsOf(sum.getBegin());
  Value start = steps && steps->step.getDefiningOp<tile::SizeOp>() ? steps->lower : sum.getBegin();
  if (index.divisor(start) % kScaleBlock != 0 || index.range(start).low < 0)
    return false;
  if (tile::elementOf(factors.data.getType()).getIntOrFloatBitWidth() == 8)
    return true;
  // Four bits stay packed only in a direct copy of whole blocks.
  auto data = factors.data.getDefiningOp<tile::LoadOp>();
  if (!data || !data->hasOneUse() || Kernel::isWritten(data.getTensor()))
    return false;
  TensorFacts facts = Kernel::facts(data.getTensor());
  return facts.aligned && facts.small && soleIndex(data, axis) == sum.getResult() &&
         data.getIndices()[facts.unitDim] == sum.getResult() &&
         data->getBlock() == sum->getBlock() && index.divisor(sum.getLimit()) % kScaleBlock == 0;
}

const MatrixAtom *scaledAtom(Kernel kernel, Value outer, Value inner, StringRef sumAxis) {
  std::optional<ScaledOperand> first = factorsOf(outer), second = factorsOf(inner);
  if (!first || !second)
    return nullptr;
  for (const MatrixAtom &atom : kernel.target().matrixAtoms)
    if (atom.scaled && atom.input == block::spell(tile::elementOf(first->data.getType())) &&
        atom.innerInput == block::spell(tile::elementOf(second->data.getType())) &&
        suitsAtom(kernel, *first, sumAxis) && suitsAtom(kernel, *second, sumAxis))
      return &atom;
  return nullptr;
}

Layout scaleLayout(const MatrixAtom &atom, bool isInner, const Layout &data) {
  const Layout &own = isInner ? atom.inner : atom.outer;
  // Packed data lack the atom's lowest digit, so the two are matched from the highest.
  size_t within = llvm::Log2_64(data.vector);
  auto translate = [&](Digit digit) {
    if (const auto *lane = llvm::find(own.lanes, digit); lane != own.lanes.end())
      return data.lanes[lane - own.lanes.begin()];
    return data.registers[within - (own.registers.end() - llvm::find(own.registers, digit))];
  };
  const Layout &wanted = isInner ? atom.innerScales : atom.outerScales;
  ArrayRef<Digit> repeats = ArrayRef(data.registers).drop_front(within);
  Layout scales = data;
  scales.vector = wanted.numRegisters();
  scales.registers = llvm::map_to_vector<6>(wanted.registers, translate);
  scales.lanes = llvm::map_to_vector<6>(wanted.lanes, [&](Digit digit) {
    if (!digit.replicates())
      return translate(digit);
    return !repeats.empty() && repeats.front().extent == 2 ? repeats.consume_front() : digit;
  });
  llvm::append_range(scales.registers, repeats);
  return scales;
}

} // namespace hkc
