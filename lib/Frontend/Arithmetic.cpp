// Gives numbers their types, and builds elementwise operations on them.

#include "Generator.h"

#include <cmath>

using namespace mlir;

namespace hkc::frontend {

using tile::isFloat;
using tile::MapKind;
using tile::spellingOf;

/// A choice among more literals than this takes its default type, which bounds the IR it can need.
constexpr unsigned mostLeaves = 32;

bool Generator::checkNumbers(ArrayRef<Item> items) {
  for (const Item &item : items) {
    if (!item)
      return false;
    if (!item.isNumber())
      return wrongKind(item, "a number");
  }
  return true;
}

Value Generator::castLiteral(Position position, const Literal &literal, Format to) {
  if (!literal.isChoice())
    return constant(tile::convert(literal.bits, literal.format, to), to);
  ++steps;
  return map(position, MapKind::Select,
             {literal.condition, castLiteral(position, *literal.whenTrue, to),
              castLiteral(position, *literal.whenFalse, to)});
}

Value Generator::cast(const Item &number, Format to) {
  if (number.isLiteral())
    return castLiteral(number.position, number.literal, to);
  if (to == Format::F64 && number.wide && isFloat(defaultFormat(number)))
    return number.wide;
  return convert(number.position, number.value, to);
}

bool Generator::checkLiteral(Position position, const Literal &literal, Format to, bool modular) {
  if (literal.isChoice())
    return checkLiteral(position, *literal.whenTrue, to, modular) &&
           checkLiteral(position, *literal.whenFalse, to, modular);
  if (isFloat(literal.format) && !isFloat(to))
    return error(Diag::OperandType, position, "a float literal never becomes {0}", spellingOf(to));
  bool fits = false;
  if (isFloat(to)) {
    double value = tile::toDouble(literal.bits, literal.format);
    double largest = tile::toDouble(tile::largestOf(to), to);
    // Wide floats round to their largest value from a little above it.
    fits =
        !std::isfinite(value) || std::abs(value) <= largest ||
        (tile::widthOf(to) > 8 && std::isfinite(tile::toDouble(tile::fromDouble(value, to), to)));
  } else {
    unsigned width = tile::widthOf(to);
    fits = literal.isExactIn(to) || (modular && (llvm::isUIntN(width, literal.bits) ||
                                                 llvm::isIntN(width, int64_t(literal.bits))));
  }
  if (fits)
    return true;
  return error(Diag::LiteralRange, position, "{0} does not fit {1}", literal.spelling(),
               spellingOf(to))
      .hint("a literal takes the type that it meets; convert that to a wider one");
}

Value Generator::adapt(const Item &number, Format to, bool modular) {
  if (number.isLiteral() && !checkLiteral(number.position, number.literal, to, modular))
    return {};
  return cast(number, to);
}

Value Generator::coerce(const Item &item, Format to, const Twine &destination, Name declared) {
  if (!checkNumbers(item))
    return {};
  if (item.isLiteral() || convertsImplicitly(defaultFormat(item), to))
    return adapt(item, to);
  Error failure = error(Diag::Narrowing, item.position, "{0} is {1}, and this value is {2}",
                        destination.str(), spellingOf(to), spellingOf(defaultFormat(item)));
  if (declared)
    failure.note(declared.position,
                 "a 'var' keeps the type of its first value; '{0}(...)' here would widen it",
                 spellingOf(defaultFormat(item)));
  return failure.hint("narrowing is written out: '{0}(...)'", spellingOf(to));
}

Value Generator::toValue(const Item &item) {
  return checkNumbers(item) ? adapt(item, defaultFormat(item)) : Value();
}

Value Generator::toCondition(const Item &item) {
  if (!checkNumbers(item))
    return {};
  if (isFloat(defaultFormat(item)))
    return error(Diag::OperandType, item.position, "a condition cannot be {0}", describe(item))
        .hint("compare it with something");
  return cast(item, Format::Bool);
}

Value Generator::toIndex(const Item &item, StringRef what) {
  if (!checkNumbers(item))
    return {};
  if (isFloat(defaultFormat(item)) || defaultFormat(item) == Format::Bool)
    return error(Diag::OperandType, item.position, "{0} must be an integer, and this is {1}", what,
                 describe(item));
  return adapt(asIndex(item), Format::I64);
}

Value Generator::checkScalar(Value value, Position position, StringRef what) {
  if (!value || !isa<tile::TileType>(value.getType()))
    return value;
  return error(Diag::NotScalar, position, "{0} must be a scalar, and this varies along {1}", what,
               describeAxes(tile::axesOf(value.getType())));
}

static bool isBitwise(MapKind kind) { return kind >= MapKind::And && kind <= MapKind::Xor; }

/// Whether the low bits of the result depend only on the low bits of the operands.
static bool isModular(MapKind kind) {
  return kind == MapKind::Add || kind == MapKind::Sub || kind == MapKind::Mul;
}

Item Generator::foldLiterals(Name op, MapKind kind, ArrayRef<Item> operands) {
  Format format = commonFormat(operands);
  if (isFloat(format) || tile::isRealFunction(kind))
    format = Format::F64;
  std::array<Bits, 2> bits{};
  for (auto [operand, slot] : llvm::zip(operands, bits)) {
    if (!checkLiteral(operand.position, operand.literal, format,
                      isModular(kind) || isBitwise(kind)))
      return {};
    slot = tile::convert(operand.literal.bits, operand.literal.format, format);
  }
  Format to = tile::isComparison(kind) ? Format::Bool : format;
  std::array<const Bits *, 2> inputs = {bits.data(), &bits[1]};
  Bits result = 0;
  tile::applyMap(kind, format, to, inputs.data(), &result, 1);
  if (to == Format::Bool)
    return Item::of(truth(result != 0), op.position);
  return Item::ofLiteral(kind == MapKind::Neg && !isFloat(to) ? Format::I64 : to, result,
                         op.position);
}

/// The type in which the operands of `kind` meet.
static Format operandFormat(MapKind kind, ArrayRef<Item> operands, bool wide) {
  Format format = commonFormat(operands);
  if (format == Format::Bool && (isBitwise(kind) || kind == MapKind::Eq || kind == MapKind::Ne))
    return format;
  format = arithmeticFormat(format);
  if (isFloat(format))
    return format;
  if (tile::isRealFunction(kind))
    return Format::F32;
  // `u32` is how a hash is written, and a hash must wrap wherever it stands.
  bool canOverflow = isModular(kind) || kind == MapKind::Shl || kind == MapKind::Neg;
  return wide && canOverflow && format != Format::U32 && format != Format::U64 ? Format::I64
                                                                               : format;
}

Item Generator::withDouble(Item result, ArrayRef<Item> operands,
                           function_ref<Item(ArrayRef<Item>)> operation) {
  if (result.kind != Item::Kind::Value || defaultFormat(result) != Format::F32 ||
      !llvm::all_of(operands, isUntypedReal))
    return result;
  result.wide = operation(llvm::map_to_vector<2>(operands, [&](const Item &operand) {
                  return Item::of(cast(operand, Format::F64), operand.position);
                })).value;
  return result;
}

Item Generator::withWide(ArrayRef<Item> operands, bool wide, bool overflows, Arithmetic operation) {
  auto indices = llvm::map_to_vector<3>(operands, asIndex);
  if (wide)
    return operation(indices, true);
  Item result = operation(operands, false);
  bool isKnown = result.isLiteral() && !result.literal.isChoice();
  bool differs = overflows || !llvm::equal(operands, indices, [](const Item &a, const Item &b) {
                   return a.value == b.value;
                 });
  if (result && !isKnown && differs && !isFloat(defaultFormat(result)))
    result.wide = toValue(operation(indices, true));
  return result;
}

Item Generator::elementwise(Name op, MapKind kind, ArrayRef<Item> operands, bool wide) {
  if (!checkNumbers(operands))
    return {};
  bool overflows = operandFormat(kind, operands, true) != operandFormat(kind, operands, false);
  Item result = withWide(operands, wide, overflows, [&](ArrayRef<Item> inputs, bool inIndex) {
    return compute(op, kind, inputs, inIndex);
  });
  return withDouble(result, operands,
                    [&](ArrayRef<Item> inputs) { return compute(op, kind, inputs, false); });
}

Item Generator::logic(Name op, MapKind kind, ArrayRef<Item> operands, bool wide) {
  if (!checkNumbers(operands))
    return {};
  return withWide(operands, wide, false, [&](ArrayRef<Item> inputs, bool) {
    Values conditions;
    for (const Item &input : inputs)
      if (!conditions.emplace_back(toCondition(input)))
        return Item();
    return Item::of(map(op.position, kind, conditions), op.position);
  });
}

Item Generator::compute(Name op, MapKind kind, ArrayRef<Item> operands, bool wide) {
  if (commonFormat(operands) == Format::Bool && (kind == MapKind::Max || kind == MapKind::Min))
    kind = kind == MapKind::Max ? MapKind::Or : MapKind::And;
  Format format = operandFormat(kind, operands, wide);
  if (kind == MapKind::Floor && !isFloat(format))
    return operands[0];
  Format working = format == Format::Bool ? format : computeFormat(format);
  if (!tile::isDefinedOn(kind, typeOf(working))) {
    const Item &culprit = isFloat(defaultFormat(operands[0])) ? operands[0] : operands.back();
    return error(Diag::OperandType, op.position, "'{0}' needs integers, and here meets {1}",
                 op.text, describe(culprit));
  }
  if (llvm::all_of(operands, [](const Item &x) { return x.isLiteral() && !x.literal.isChoice(); }))
    return foldLiterals(op, kind, operands);

  bool modular = isBitwise(kind) || (isModular(kind) && tile::widthOf(format) >= 32);
  Values inputs;
  for (const Item &operand : operands) {
    Value input = adapt(operand, format, modular);
    if (!input)
      return {};
    inputs.push_back(convert(op.position, input, working));
  }
  Value result = map(op.position, kind, inputs);
  if (!tile::isComparison(kind))
    return Item::of(convert(op.position, result, format), op.position);

  // A negative integer that met a `u64` has become large, and is in truth the smaller.
  for (auto [side, operand] : llvm::enumerate(operands)) {
    if (format != Format::U64 || operand.isLiteral() || !tile::isSigned(defaultFormat(operand)))
      continue;
    Value isNegative = map(op.position, MapKind::Lt, {cast(operand, Format::I64), constant(0)});
    Value outcome = map(op.position, kind, {constant(side), constant(1 - side)});
    result = map(op.position, MapKind::Select, {isNegative, outcome, result});
  }
  return Item::of(result, op.position);
}

Item Generator::binary(Name op, const Item &left, const Item &right, bool wide) {
  if (op.text == "and" || op.text == "or")
    return logic(op, op.text == "and" ? MapKind::And : MapKind::Or, {left, right}, wide);
  static const std::map<StringRef, MapKind> kinds = {
      {"+", MapKind::Add},  {"-", MapKind::Sub},  {"*", MapKind::Mul}, {"/", MapKind::Div},
      {"%", MapKind::Rem},  {"&", MapKind::And},  {"|", MapKind::Or},  {"^", MapKind::Xor},
      {"<<", MapKind::Shl}, {">>", MapKind::Shr}, {"==", MapKind::Eq}, {"!=", MapKind::Ne},
      {"<", MapKind::Lt},   {"<=", MapKind::Le},  {">", MapKind::Gt},  {">=", MapKind::Ge}};
  return elementwise(op, kinds.at(op.text), {left, right}, wide);
}

Item Generator::unary(Name op, const Item &operand, bool wide) {
  if (!checkNumbers(operand))
    return {};
  if (op.text == "-")
    return elementwise(op, MapKind::Neg, operand, wide);
  if (op.text == "~" && defaultFormat(operand) != Format::Bool)
    return elementwise(op, MapKind::Xor, {operand, Item::ofLiteral(Format::I64, -1, op.position)},
                       wide);
  return logic(op, MapKind::Not, operand, wide);
}

Item Generator::where(Position position, const Item &condition, ArrayRef<Item> choices) {
  std::array operands = {condition, choices[0], choices[1]};
  if (!checkNumbers(operands))
    return {};
  Item result = withWide(operands, false, false, [&](ArrayRef<Item> inputs, bool) {
    return choose(position, inputs[0], inputs.drop_front());
  });
  return withDouble(result, choices,
                    [&](ArrayRef<Item> inputs) { return choose(position, condition, inputs); });
}

Item Generator::choose(Position position, const Item &condition, ArrayRef<Item> choices) {
  Value test = toCondition(condition);
  if (!test)
    return {};
  Format format = choiceFormat(choices);
  const Literal &a = choices[0].literal;
  const Literal &b = choices[1].literal;
  if (choices[0].isLiteral() && choices[1].isLiteral() && a.leaves + b.leaves <= mostLeaves) {
    format = isFloat(format) ? Format::F64 : format;
    if (auto known = tile::constantInteger(test)) {
      Item chosen = choices[*known ? 0 : 1];
      if (isFloat(format) && !chosen.literal.isChoice())
        chosen.literal.bits = tile::convert(chosen.literal.bits, chosen.literal.format, format);
      chosen.literal.format = isFloat(format) ? format : chosen.literal.format;
      return chosen;
    }
    return {.kind = Item::Kind::Literal,
            .position = position,
            .literal = {format, 0, test, std::make_shared<Literal>(a), std::make_shared<Literal>(b),
                        a.leaves + b.leaves}};
  }
  Value whenTrue = adapt(choices[0], format);
  Value whenFalse = whenTrue ? adapt(choices[1], format) : Value();
  if (!whenFalse)
    return {};
  return Item::of(map(position, MapKind::Select, {test, whenTrue, whenFalse}), position);
}

} // namespace hkc::frontend
