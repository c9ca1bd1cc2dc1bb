// Decodes four-bit weights two at a time, in `bf16`, where that rounds exactly as `f32` would.

#include "hkc/Distribution/Elements.h"

using namespace mlir;
using hkc::tile::MapKind;
using hkc::wave::RepackKind;

namespace hkc {

/// `bf16` holds every integer up to this.
constexpr int64_t kLargestExact = 256;
/// What `nibble_pair` leaves to add, without a sign and with one.
constexpr int64_t kUnsignedBias = 143, kSignedBias = 135;

/// What an `f32` was converted from, or null.
static Value sourceOf(Value value) {
  if (auto broadcast = value.getDefiningOp<tile::BroadcastOp>())
    value = broadcast.getInput();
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
  if (!left || !right || !right->within(kUnsignedBias - kLargestExact, kLargestExact))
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
  // Dead positions of the sum take a scale of zero.
  Value mask;
  if (tile::MapOp choice = mapOf(wide, MapKind::Select);
      choice && isZero(choice.getInputs()[2]) &&
      choice.getInputs()[0].getDefiningOp<block::LiveOp>()) {
    mask = choice.getInputs()[0];
    wide = choice.getInputs()[1];
  }
  // The product of eight bits and nine is exact in `f32`, and so is rounded once either way.
  if (tile::MapOp product = mapOf(wide, MapKind::Mul)) {
    bool isFirst = bool(nibblesIn(product.getInputs()[0], index));
    wide = product.getInputs()[!isFirst];
    scale = product.getInputs()[isFirst];
    if (!sourceOf(scale) || !tile::elementOf(sourceOf(scale).getType()).isBF16())
      return false;
  }
  Value nibbles = nibblesIn(wide, index);
  Value words = fragments.words.lookup(nibbles);
  Digit low = layout->registers.front();
  if (!words || low != block::pairDigitOf(nibbles.getDefiningOp<block::ReadOp>()))
    return false;

  Digits inWord = digitsOf(low.axis, 8);
  Digits ofWords = without(block::layoutOf(nibbles)->registers, inWord);
  Type pair = vectorOf(tile::elementOf(type), 2);
  tile::MapOp difference = mapOf(wide, MapKind::Sub);
  bool isSigned = !tile::elementOf(nibbles.getType()).isUnsignedInteger();
  b.repeat({layout}, without(layout->registers, low), "i", [&](Point &point) {
    Point even = point.with(b.u32(0), low), odd = point.with(b.u32(1), low);
    Value decoded = b.make<wave::RepackOp>(
        pair, RepackKind::NibblePair,
        ValueRange{b.get(words, Value(b.placeIn(ofWords, point.registers))),
                   b.placeIn(without(inWord, low), frame.threadCounters(*layout)) +
                       b.placeIn(without(inWord, low), point.registers)});
    auto combine = [&](RepackKind kind, function_ref<Expr(Point &)> other) {
      Value both = b.make<wave::RepackOp>(pair, RepackKind::ConvertPair,
                                          ValueRange{other(even), other(odd)});
      decoded = b.make<wave::RepackOp>(pair, kind, ValueRange{decoded, both});
    };
    combine(RepackKind::SubtractPairs, [&](Point &own) {
      Expr zero = difference ? at(difference.getInputs()[1], own) : Expr(b, b.getF32Type(), 0);
      return zero - (isSigned ? kSignedBias : kUnsignedBias);
    });
    if (scale || mask)
      combine(RepackKind::MultiplyPairs, [&](Point &own) {
        Expr factor = scale ? at(scale, own) : Expr(b, b.getF32Type(), 1);
        return mask ? at(mask, own).select(factor, 0) : factor;
      });
    SmallVector<Value, 2> place = fragments.indicesAt(point, fragment, layout);
    wave::SetPartOp::create(b, fragment, place[0], place[1], decoded);
  });
  return true;
}

} // namespace hkc
