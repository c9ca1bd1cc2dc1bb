// The promotion rules.

#include "Item.h"

#include <cmath>

namespace hkc::frontend {

using tile::isFloat;
using tile::isSigned;
using tile::widthOf;

bool Literal::isExactIn(Format to) const {
  if (isChoice())
    return whenTrue->isExactIn(to) && whenFalse->isExactIn(to);
  Bits converted = tile::convert(bits, format, to);
  double before = tile::toDouble(bits, format);
  double after = tile::toDouble(converted, to);
  if (std::isnan(before))
    return std::isnan(after);
  return before == after && tile::convert(converted, to, format) == bits;
}

std::string Literal::spelling() const {
  if (isFloat(format))
    return llvm::formatv("{0}", llvm::format("%g", tile::toDouble(bits, format)));
  return isSigned(format) ? std::to_string(int64_t(bits)) : std::to_string(bits);
}

Item Item::of(mlir::Value value, Position position) {
  return {.kind = value ? Kind::Value : Kind::Failure, .position = position, .value = value};
}

Item Item::ofLiteral(Format format, Bits bits, Position position) {
  if (format == Format::U64 && int64_t(bits) >= 0)
    format = Format::I64;
  return {.kind = Kind::Literal, .position = position, .literal = {format, bits}};
}

Item Item::ofType(Format format) { return {.kind = Kind::Type, .format = format}; }

Item Item::ofMany(std::vector<Item> elements) {
  if (elements.size() == 1)
    return elements[0];
  return {.kind = elements.empty() ? Kind::Nothing : Kind::Tuple, .elements = std::move(elements)};
}

std::vector<Item> Item::unpack() const {
  if (kind == Kind::Nothing || kind == Kind::Tuple)
    return elements;
  return {*this};
}

Format defaultFormat(const Item &number) {
  if (!number.isLiteral())
    return tile::formatOf(number.value.getType());
  return isFloat(number.literal.format) ? Format::F32 : number.literal.format;
}

Item asIndex(Item number) {
  return number.wide && !isFloat(defaultFormat(number)) ? Item::of(number.wide, number.position)
                                                        : std::move(number);
}

bool isUntypedReal(const Item &number) {
  return number.isLiteral() || number.wide || !isFloat(defaultFormat(number));
}

static Format join(Format a, Format b) {
  if (a == b)
    return a;
  if (isFloat(a) || isFloat(b))
    return a == Format::F64 || b == Format::F64 ? Format::F64 : Format::F32;
  if (a == Format::Bool || b == Format::Bool)
    return a == Format::Bool ? b : a;
  if (isSigned(a) == isSigned(b))
    return widthOf(a) > widthOf(b) ? a : b;
  if (isSigned(b))
    std::swap(a, b);
  if (widthOf(a) > widthOf(b))
    return a;
  // No type holds both `u64` and a signed integer; sums and products agree in either.
  if (b == Format::U64)
    return b;
  return b == Format::U32 ? Format::I64 : Format::I32;
}

Format commonFormat(llvm::ArrayRef<Item> numbers) {
  std::optional<Format> typed, literal;
  for (const Item &number : numbers) {
    std::optional<Format> &known = number.isLiteral() ? literal : typed;
    known = join(known.value_or(defaultFormat(number)), defaultFormat(number));
  }
  if (!typed || !literal)
    return typed.value_or(literal.value_or(Format::I64));
  if (isFloat(*literal) && !isFloat(*typed))
    return Format::F32;
  return *typed == Format::Bool ? Format::I32 : *typed;
}

Format choiceFormat(llvm::ArrayRef<Item> numbers) {
  Format format = commonFormat(numbers);
  for (const Item &number : numbers)
    if (isFloat(format) && number.isLiteral() && !number.literal.isExactIn(format))
      return arithmeticFormat(format);
  return format;
}

Format arithmeticFormat(Format format) {
  if (isFloat(format))
    return format == Format::F64 ? format : Format::F32;
  return format == Format::Bool ? Format::I32 : format;
}

Format sumFormat(Format format) {
  return !isFloat(format) && widthOf(format) < 32 ? Format::I32 : arithmeticFormat(format);
}

Format computeFormat(Format format) {
  if (format == Format::I4 || format == Format::U4)
    return isSigned(format) ? Format::I8 : Format::U8;
  return arithmeticFormat(format);
}

bool convertsImplicitly(Format from, Format to) {
  if (from == to)
    return true;
  if (!isFloat(to))
    return !isFloat(from) && widthOf(from) < widthOf(to) && (isSigned(to) || !isSigned(from));
  if (widthOf(to) >= 32)
    return from != Format::F64;
  if (to == Format::E8M0 || from == Format::E8M0)
    return false;
  return widthOf(from) < widthOf(to) && (isFloat(from) || widthOf(to) == 16);
}

} // namespace hkc::frontend
