// The language's scalar operations as C++: an operator where that means the same, else a helper.

#include "Expressions.h"

#include "hkc/Dialect/Block/Block.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using hkc::tile::MapKind;

namespace hkc {

std::string spellType(Type type) {
  if (auto pointer = dyn_cast<wave::PointerType>(type))
    return (pointer.getAccess() == wave::Access::Written ? "" : "const ") +
           spellType(pointer.getElementType()) + " *";
  if (isa<wave::DescriptorType>(type))
    return "Buffer";
  if (isa<wave::TensorMapType>(type))
    return "HK_CONSTANT TensorMap";
  if (isa<wave::WorldType>(type))
    return "World *";
  if (auto vector = dyn_cast<VectorType>(type))
    return llvm::formatv("vec<{0}, {1}>", spellType(vector.getElementType()),
                         vector.getNumElements());
  return block::spell(type);
}

/// Types that are only stored: C++ does no arithmetic on them.
static bool isStorage(Type type) {
  unsigned width = type.getIntOrFloatBitWidth();
  return isa<FloatType>(type) ? width < 32 : width == 4;
}

static Text spellFloat(FloatAttr attribute) {
  APFloat value = attribute.getValue();
  Type type = attribute.getType();
  unsigned width = type.getIntOrFloatBitWidth();
  std::string bits = "0x" + llvm::utohexstr(value.bitcastToAPInt().getZExtValue());
  if (width <= 8)
    return {llvm::formatv("{0}({1})", spellType(type), bits)};
  if (width == 16 || value.isNaN())
    return {llvm::formatv("__builtin_bit_cast({0}, u{1}({2}))", spellType(type), width, bits)};
  std::string suffix = width == 32 ? "f" : "", sign = value.isNegative() ? "-" : "";
  if (value.isInfinity())
    return {sign + "__builtin_inf" + suffix + "()", Text::Unary};
  SmallString<32> digits;
  value.toString(digits);
  if (!StringRef(digits).contains('.'))
    digits += ".0";
  return {digits.str().str() + suffix, Text::Unary};
}

Text spellConstant(TypedAttr value, bool typed) {
  if (auto real = dyn_cast<FloatAttr>(value))
    return spellFloat(real);
  Type type = value.getType();
  APInt bits = cast<IntegerAttr>(value).getValue();
  if (type.isInteger(1))
    return {bits.isZero() ? "false" : "true"};
  bool negative = bits.isNegative() && !type.isUnsignedInteger() && !isStorage(type);
  if (negative ? bits.getSExtValue() > INT32_MIN : bits.isIntN(31)) {
    std::string digits = llvm::toString(bits, 10, negative);
    if (!typed || type.isSignlessInteger(32))
      return {digits, negative ? Text::Unary : Text::Primary};
    return {type.isUnsignedInteger(32) ? digits + "u" : spellType(type) + "(" + digits + ")"};
  }
  std::string hex = "0x" + llvm::utohexstr(bits.getZExtValue());
  return {type.isUnsignedInteger(32) ? hex + "u" : spellType(type) + "(" + hex + ")"};
}

static Text wrap(const Twine &function, const Text &argument) {
  return {(function + "(" + argument.code + ")").str()};
}

static Text spellConversion(Text value, Type from, Type to) {
  Builder builder(from.getContext());
  if (isStorage(from)) {
    value = wrap("from_" + spellType(from), value);
    from = from.isInteger() ? Type(builder.getI32Type()) : builder.getF32Type();
  }
  if (isStorage(to)) {
    // The helpers take only the widest integers, but most integers are exact as `f32`.
    if (from.isInteger())
      value = wrap(from.getIntOrFloatBitWidth() <= 16 && !to.isInteger() ? "f32"
                   : from.isUnsignedInteger()                            ? "u64"
                                                                         : "i64",
                   value);
    return wrap("to_" + spellType(to), value);
  }
  if (from == to)
    return value;
  if (isa<FloatType>(from) && to.isInteger() && !to.isInteger(1))
    return wrap("saturate<" + spellType(to) + ">", value);
  return wrap(spellType(to), value);
}

namespace {
struct Operator {
  StringRef symbol;
  Text::Binding binding;
};
} // namespace

/// The C++ operator that does what `op` does, if there is one.
static std::optional<Operator> operatorFor(tile::MapOp op) {
  Type type = op.getInputs().back().getType();
  bool exact = op->hasAttr(wave::kExact), real = isa<FloatType>(type), logic = type.isInteger(1);
  unsigned width = type.getIntOrFloatBitWidth();
  bool wraps = real || exact || (type.isUnsignedInteger() && width >= 32);
  APInt right;
  bool constant = !real && matchPattern(op.getInputs().back(), m_ConstantInt(&right));
  bool divides = constant && type.isUnsignedInteger() && !right.isZero();
  bool shifts = constant && right.ult(width);
  auto when = [](bool holds, StringRef symbol, Text::Binding binding) {
    return holds ? std::optional(Operator{symbol, binding}) : std::nullopt;
  };
  switch (op.getKind()) {
  case MapKind::Add:
    return when(wraps, "+", Text::Sum);
  case MapKind::Sub:
    return when(wraps, "-", Text::Sum);
  case MapKind::Mul:
    return when(wraps, "*", Text::Product);
  case MapKind::Div:
    return when(divides, "/", Text::Product);
  case MapKind::Rem:
    return when(divides, "%", Text::Product);
  case MapKind::Shl:
    return when(shifts && wraps, "<<", Text::Shift);
  case MapKind::Shr:
    return when(shifts, ">>", Text::Shift);
  case MapKind::And:
    return Operator{"&", Text::Bits};
  case MapKind::Or:
    return Operator{"|", Text::Bits};
  case MapKind::Xor:
    return logic ? Operator{"!=", Text::Compare} : Operator{"^", Text::Bits};
  case MapKind::Eq:
    return Operator{"==", Text::Compare};
  case MapKind::Ne:
    return Operator{"!=", Text::Compare};
  case MapKind::Lt:
    return Operator{"<", Text::Compare};
  case MapKind::Le:
    return Operator{"<=", Text::Compare};
  case MapKind::Gt:
    return Operator{">", Text::Compare};
  case MapKind::Ge:
    return Operator{">=", Text::Compare};
  case MapKind::Neg:
    return when(wraps, "-", Text::Unary);
  case MapKind::Not:
    return Operator{logic ? "!" : "~", Text::Unary};
  default:
    return std::nullopt;
  }
}

static std::string helperFor(MapKind kind) {
  switch (kind) {
  case MapKind::Add:
  case MapKind::Sub:
  case MapKind::Mul:
  case MapKind::Neg:
    return ("wrapping_" + stringifyEnum(kind)).str();
  case MapKind::Div:
    return "divide";
  case MapKind::Rem:
    return "remainder_of";
  case MapKind::Select:
    return "where";
  case MapKind::Cdiv:
    return "cdiv";
  case MapKind::Max:
    return "maximum";
  case MapKind::Min:
    return "minimum";
  case MapKind::Shl:
    return "shift_left";
  case MapKind::Shr:
    return "shift_right";
  case MapKind::Abs:
    return "absolute";
  default:
    return (stringifyEnum(kind) + "_of").str();
  }
}

Text spellMap(tile::MapOp op, function_ref<Text(unsigned, bool)> operand) {
  Type type = op.getType();
  if (op.getKind() == MapKind::Convert)
    return spellConversion(operand(0, true), op.getInputs()[0].getType(), type);
  if (op.getKind() == MapKind::Bitcast)
    // Given an element of a vector by name, Clang would read the first one. The cast makes a copy.
    return {llvm::formatv("__builtin_bit_cast({0}, {1}({2}))", spellType(type),
                          spellType(op.getInputs()[0].getType()), operand(0, true).code)};

  std::optional<Operator> found = operatorFor(op);
  if (!found) {
    auto inputs = llvm::map_range(llvm::seq<unsigned>(op.getNumOperands()),
                                  [&](unsigned i) { return operand(i, true).code; });
    return {helperFor(op.getKind()) + "(" + llvm::join(inputs, ", ") + ")"};
  }
  Text text{"", found->binding};
  if (found->binding == Text::Unary) {
    text.code = found->symbol.str() + operand(0, true).within(Text::Primary);
  } else {
    // Arithmetic reads left to right. Elsewhere, parentheses spare the reader C's table.
    bool arithmetic = found->binding <= Text::Sum;
    Text::Binding right = arithmetic ? Text::Binding(found->binding - 1)

                          : found->binding == Text::Compare ? Text::Sum
                                                            : Text::Unary;
    bool bothConstant =
        llvm::all_of(op.getInputs(), [](Value v) { return matchPattern(v, m_Constant()); });
    text.code = operand(0, bothConstant || found->binding == Text::Shift)
                    .within(arithmetic ? found->binding : right) +
                " " + found->symbol.str() + " " + operand(1, false).within(right);
  }
  // C++ has widened these to `int`.
  return type.isInteger(8) || type.isInteger(16) ||
                 (type.isInteger(1) && found->binding == Text::Bits)
             ? wrap(spellType(type), text)
             : text;
}

} // namespace hkc
