// Decodes four-bit weights two at a time, in `bf16`, where that rounds exactly as `f32` would.

#include "hkc/Distribution/Elements.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::wave::RepackKind;

namespace hkc {

/// `bf16` holds every integer up to this.
constexpr int64_t kLargestExact = 256;

/// What an `f32` was converted from, or null.
static Value sourceOf(Value value) {
  tile::MapOp widened = mapOf(value, MapKind::Convert);
  return widened ? widened.getInputs()[0] : Value();
}

/// The range of an `f32` that is an integer, or a difference of two.
static std::optional<Interval> integersOf(Value value, IndexAnalysis &index) {
  if (Value source = sourceOf(value); source && tile::elementOf(source.getType()).isInteger())
    return index.range(source);
  if (FloatAttr constant; matchPattern(value, m_Constant(&constant)) &&
                          constant.getValue().isInteger() && !constant.getValue().isNegZero() &&
                          std::abs(constant.getValueAsDouble()) <= kLargestExact)
    return Interval{int64_t(constant.getValueAsDouble()), int64_t(constant.getValueAsDouble())};
  tile::MapOp difference = mapOf(value, MapKind::Sub);
  if (!difference || !sourceOf(difference.getInputs()[0]) ||
      mapOf(difference.getInputs()[1], MapKind::Sub))
    return std::nullopt;
  auto left = integersOf(difference.getInputs()[0], index),
       right = integersOf(difference.getInputs()[1], index);
  if (!left || !right || !right->within(-kLargestExact, kLargestExact))
    return std::nullopt;
  return *left + -*right;
}

/// The four-bit tile in `nibbles` or `nibbles - zero`, if `bf16` holds that; or null.
static Value nibblesIn(Value value, IndexAnalysis &index) {
  tile::MapOp difference = mapOf(value, MapKind::Sub);
  Value source = sourceOf(difference ? difference.getInputs()[0] : value);
  std::optional<Interval> range = integersOf(value, index);
  return range && range->within(-kLargestExact, kLargestExact) && source &&
                 tile::elementOf(source.getType()).isInteger(4)
             ? source
             : Value();
}

bool Elements::decodePairs(Value fragment, Type type, Value value) {
  const Layout *layout = block::layoutOf(type);
  Value wide = sourceOf(value), scale;
  if (!kernel.target().hasPairArithmetic || !layout || layout->vector < 4 ||
      !tile::elementOf(type).isBF16() || !wide || !tile::elementOf(wide.getType()).isF32() ||
      fragments.lookup(value) || fragments.lookup(wide))
    return false;
  // The product of eight bits and nine is exact in `f32`, and so is rounded once either way.
  if (tile::MapOp product = mapOf(wide, MapKind::Mul)) {
    bool isFirst = bool(nibblesIn(product.getInputs()[0], index));
    wide = product.getInputs()[!isFirst];
    scale = product.getInputs()[isFirst];
    if (!sourceOf(scale) || !tile::elementOf(sourceOf(scale).getType()).isBF16())
      return false;
  }
  Value nibbles = nibblesIn(wide, index);
  if (!nibbles)
    return false;

  Digit low = layout->registers.front();
  Type pair = vectorOf(tile::elementOf(type), 2);
  b.repeat({layout}, without(layout->registers, low), "i", [&](Point &point) {
    Point even = point.with(b.u32(0), low), odd = point.with(b.u32(1), low);
    auto both = [&](RepackKind kind, Value tile) -> Value {
      return b.make<wave::RepackOp>(pair, kind, ValueRange{at(tile, even), at(tile, odd)});
    };
    Value decoded = both(RepackKind::NibblePair, nibbles);
    auto combine = [&](RepackKind kind, Value other) {
      decoded = b.make<wave::RepackOp>(pair, kind,
                                       ValueRange{decoded, both(RepackKind::ConvertPair, other)});
    };
    if (tile::MapOp difference = mapOf(wide, MapKind::Sub))
      combine(RepackKind::SubtractPairs, difference.getInputs()[1]);
    if (scale)
      combine(RepackKind::MultiplyPairs, scale);
    SmallVector<Value, 2> place = fragments.indicesAt(point, fragment, layout);
    wave::SetPartOp::create(b, fragment, place[0], place[1], decoded);
  });
  return true;
}

} // namespace hkc
