// The names that every file can see, and the calls of the built-in functions among them.

#include "Generator.h"
#include "Lexer.h"
#include "Limits.h"

#include "hkc/Dialect/Tile/Sparse.h"

#include <limits>

using namespace mlir;

namespace hkc::frontend {

using tile::MapKind;
using tile::ReduceKind;

constexpr size_t many = limits::listLength;

static auto allFormats() {
  return llvm::enum_seq_inclusive(Format::Bool, Format::F64,
                                  llvm::force_iteration_on_noniterable_enum);
}

const std::map<StringRef, Generator::Builtin> &Generator::builtins() {
  static const auto table = [] {
    std::map<StringRef, Builtin> table = {
        {"where", &Generator::callWhere},     {"sum", &Generator::callReduce},
        {"argmax", &Generator::callReduce},   {"dot", &Generator::callDot},
        {"cumsum", &Generator::callScan},     {"scan", &Generator::callScan},
        {"topk", &Generator::callTopK},       {"largest", &Generator::callExtreme},
        {"lowest", &Generator::callExtreme},  {"typeof", &Generator::callTypeOf},
        {"print", &Generator::callReport},    {"assert", &Generator::callReport},
        {"rank", &Generator::callRank},       {"ranks", &Generator::callRank},
        {"barrier", &Generator::callBarrier}, {"implements", &Generator::callImplements}};
    table["sparse"] = &Generator::callSparse;
    table["reshape"] = &Generator::callReshape;
    table["permute"] = &Generator::callPermute;
    for (StringRef name :
         {"max", "min", "cdiv", "abs", "floor", "exp", "exp2", "log", "log2", "sqrt", "rsqrt",
          "tanh", "erf", "sigmoid", "sin", "cos", "log1p", "expm1", "erfc"})
      table[name] = &Generator::callElementwise;
    // These have syntax of their own, which is recognised before the table is consulted.
    for (StringRef name :
         {"tiles", "range", "bitcast", "atomic_add", "atomic_max", "atomic_min", "atomic_and",
          "atomic_or", "atomic_xor", "atomic_xchg", "atomic_cas", "atomic_load", "atomic_store",
          "signal", "signal_all", "wait", "fence", "roles", "together"})
      table[name] = &Generator::callMisplaced;
    return table;
  }();
  return table;
}

SmallVector<StringRef> builtinNames() {
  SmallVector<StringRef> names = {"true", "false", "inf", "nan", "f8"};
  llvm::append_range(names, llvm::make_first_range(Generator::builtins()));
  llvm::append_range(names, llvm::map_range(allFormats(), tile::spellingOf));
  return names;
}

Item Generator::resolveBuiltin(StringRef name) {
  using Double = std::numeric_limits<double>;
  if (auto found = builtins().find(name); found != builtins().end())
    return {.kind = Item::Kind::Function, .text = found->first};
  for (Format format : allFormats())
    if (name == tile::spellingOf(format))
      return Item::ofType(format);
  if (name == "f8")
    return Item::ofType(options.f8IsFnuz ? Format::F8E4M3Fnuz : Format::F8E4M3);
  if (name == "true" || name == "false")
    return Item::of(truth(name == "true"));
  if (name != "inf" && name != "nan")
    return {};
  return Item::ofLiteral(
      Format::F64,
      tile::fromDouble(name == "inf" ? Double::infinity() : Double::quiet_NaN(), Format::F64));
}

bool Generator::checkCall(const Call &call, StringRef usage, size_t minAxes, size_t maxAxes,
                          size_t minArguments, size_t maxArguments) {
  for (Name label : call.labels)
    if (label)
      return error(Diag::Arguments, label.position, "'{0}' has no parameter '{1}'", call.name.text,
                   label.text);
  if (call.axes.size() >= minAxes && call.axes.size() <= maxAxes &&
      call.arguments.size() >= minArguments && call.arguments.size() <= maxArguments)
    return true;
  return error(Diag::Arguments, call.name.position, "'{0}' is called as '{0}{1}'", call.name.text,
               usage);
}

Item Generator::takeLabelled(Call &call, StringRef label) {
  if (call.labels.empty() || call.labels.back().text != label)
    return {};
  Item item = call.arguments.back();
  call.arguments.pop_back();
  call.labels.pop_back();
  return item;
}

Item Generator::callMisplaced(Call &call) {
  StringRef name = call.name.text;
  if (name == "tiles" || name == "range")
    return error(Diag::Misplaced, call.name.position, "'{0}' can stand only after 'in'", name);
  if (name == "roles")
    return error(Diag::Misplaced, call.name.position, "'roles' can be only a grid's first range");
  return error(Diag::Arguments, call.name.position, "'{0}' is called as '{0}{1}'", name,
               name == "bitcast"                       ? "<type>(x)"
               : name == "fence" || name == "together" ? "(...)"
                                                       : "(Y[i], value)");
}

Item Generator::callType(Format format, Call &call) {
  if (!checkCall(call, call.axes.empty() ? "(x)" : "[axes](x)", 0, many, 1, 1) ||
      !checkNumbers(call.arguments))
    return {};
  Item &input = call.arguments[0];
  if (!input.isLiteral())
    input.position = call.name.position;
  if (call.axes.empty())
    return Item::of(cast(input, format));
  Value value = adapt(input, format, true);
  SmallVector<StringAttr> axes(idsOf(call.axes).getAsRange<StringAttr>());
  return Item::of(value ? broadcast(call.name.position, value, axes) : Value());
}

Item Generator::callBitcast(const Expr &expr) {
  const Expr &head = *expr.operands[0];
  Call call = {.name = {"bitcast", head.position}};
  if (head.arguments().size() != 1 || head.arguments()[0]->label)
    return callMisplaced(call);
  std::optional<Format> to = evaluateType(*head.arguments()[0]);
  if (!to || !evaluateArguments(expr, call) || !checkCall(call, "<type>(x)", 0, 0, 1, 1) ||
      !checkNumbers(call.arguments))
    return {};
  const Item &input = call.arguments[0];
  Format from = defaultFormat(input);
  // A literal takes the width that it meets.
  for (Format format : allFormats())
    if (input.isLiteral() && tile::widthOf(format) == tile::widthOf(*to) &&
        (tile::isFloat(from) ? format >= Format::F32 : tile::isSigned(format)))
      from = format;
  if (tile::widthOf(from) != tile::widthOf(*to))
    return error(Diag::OperandType, head.position, "{0} has {1}, and {2} has {3}",
                 tile::spellingOf(from), counted(tile::widthOf(from), "bit"), tile::spellingOf(*to),
                 tile::widthOf(*to));
  Value value = adapt(input, from, true);
  return Item::of(value ? map(head.position, MapKind::Bitcast, value, typeOf(*to)) : Value());
}

Item Generator::callElementwise(Call &call) {
  MapKind kind = tile::symbolizeMapKind(call.name.text).value_or(MapKind::Abs);
  bool isExtreme = kind == MapKind::Max || kind == MapKind::Min;
  if (isExtreme && !call.axes.empty())
    return callReduce(call);
  size_t arity = kind <= MapKind::Min ? 2 : 1;
  if (!checkCall(call, arity == 2 ? "(a, b)" : "(x)", 0, 0, arity, arity))
    return {};
  return elementwise(call.name, kind, call.arguments);
}

Item Generator::callWhere(Call &call) {
  if (!checkCall(call, "(condition, a, b)", 0, 0, 3, 3))
    return {};
  return where(call.name.position, call.arguments[0], ArrayRef(call.arguments).drop_front());
}

Item Generator::callReduce(Call &call) {
  if (!checkCall(call, "[axis](x)", 1, call.name.text == "argmax" ? 1 : many, 1, 1))
    return {};
  auto operation = [&](ArrayRef<Item> inputs) { return reduce(call, inputs[0]); };
  return withDouble(operation(call.arguments), call.arguments, operation);
}

Item Generator::reduce(const Call &call, const Item &argument) {
  ReduceKind kind = tile::symbolizeReduceKind(call.name.text).value_or(ReduceKind::Sum);
  Position position = call.name.position;
  Value input = toValue(argument);
  if (!input)
    return {};
  // `sum[j](1)` counts the live positions. Any other missing axis is likelier a mistake.
  if (input.getDefiningOp<tile::ConstantOp>())
    input = broadcast(position, input, llvm::to_vector(idsOf(call.axes).getAsRange<StringAttr>()));
  SmallVector<StringAttr> axes;
  if (!removeAxes(argument.position, input, call.axes, axes))
    return {};

  Format format = defaultFormat(argument);
  Format compute = kind == ReduceKind::Sum ? sumFormat(format) : computeFormat(format);
  Type type = tile::valueType(axes, typeOf(kind == ReduceKind::Argmax ? Format::I32 : compute));
  Value result = tile::ReduceOp::create(builder, locate(position), type, kind,
                                        convert(position, input, compute), idsOf(call.axes));
  if (kind == ReduceKind::Max || kind == ReduceKind::Min)
    result = narrowExtreme(position, result, format, kind == ReduceKind::Max);
  return Item::of(result);
}

Value Generator::narrowExtreme(Position position, Value value, Format to, bool isMax) {
  Format from = tile::formatOf(value.getType());
  // Over nothing, the wide type's identity must become the narrow type's, and not wrap.
  if (from != to && !tile::isFloat(to)) {
    Bits identity = isMax ? tile::lowestOf(to) : tile::largestOf(to);
    value = map(position, isMax ? MapKind::Max : MapKind::Min, {value, constant(identity, from)});
  }
  return convert(position, value, to);
}

Item Generator::callDot(Call &call) {
  if (!checkCall(call, "[axis](a, b)", 1, many, 2, 2) || !checkNumbers(call.arguments))
    return {};
  auto multiply = [&](ArrayRef<Item> arguments) {
    Format format = sumFormat(commonFormat(arguments));
    Values operands;
    SmallVector<StringAttr> axes;
    for (const Item &argument : arguments) {
      Format own = defaultFormat(argument);
      if (argument.isLiteral() || (argument.wide && own == Format::F32))
        own = format;
      Value operand = adapt(argument, own == Format::Bool ? Format::I8 : own);
      if (!operand || !removeAxes(argument.position, operand, call.axes, axes))
        return Item();
      operands.push_back(operand);
    }
    return Item::of(tile::DotOp::create(builder, locate(call.name.position),
                                        tile::valueType(axes, typeOf(format)), operands[0],
                                        operands[1], idsOf(call.axes)));
  };
  return withDouble(multiply(call.arguments), call.arguments, multiply);
}

Item Generator::callSparse(Call &call) {
  if (!checkCall(call, "[axis](values, index)", 1, 1, 2, 2) || !checkNumbers(call.arguments))
    return {};
  const Item &values = call.arguments[0], &index = call.arguments[1];
  if (Format format = defaultFormat(values); format == Format::Bool || format == Format::E8M0)
    return error(Diag::OperandType, values.position, "a sparse tile cannot hold {0}",
                 tile::spellingOf(format));
  Values stored{toValue(values)};
  if (!index.isLiteral() && defaultFormat(index) != Format::U16)
    return error(Diag::OperandType, index.position, "a sparse tile's index is u16, and this is {0}",
                 tile::spellingOf(defaultFormat(index)));
  SmallVector<StringAttr> rest;
  if (!stored[0] || !stored.emplace_back(adapt(index, Format::U16)) ||
      !removeAxes(values.position, stored[0], call.axes, rest))
    return {};
  StringAttr axis = call.axes[0].axis->id;
  SmallVector<StringAttr> axes = tile::unionOfAxes(ValueRange(stored).getTypes());
  for (auto [value, argument] : llvm::zip(stored, call.arguments)) {
    value = broadcast(argument.position, value, axes);
    auto slice = value ? tile::AxisSlice::of(value, axis) : std::nullopt;
    if (value && !slice)
      return error(Diag::NotElementwise, argument.position,
                   "'sparse' takes loads, and elementwise functions of them");
    if (!slice || !step(argument.position, 2 * slice->size()))
      return {};
  }
  return Item::of(
      tile::createSparse(builder, locate(call.name.position), stored[0], stored[1], axis));
}

Item Generator::callScan(Call &call) {
  bool isSum = call.name.text == "cumsum";
  std::optional<int64_t> reverse = 0;
  if (Item flag = takeLabelled(call, "reverse")) {
    Value value = toCondition(flag);
    if (!value)
      return {};
    reverse = tile::constantInteger(value);
    if (!reverse)
      return error(Diag::NotConstant, flag.position, "'reverse' must be known at compile time");
  }
  if (!(isSum ? checkCall(call, "[axis](x)", 1, 1, 1, 1)
              : checkCall(call, "[axis](operator, x, ...)", 1, 1, 2, many)))
    return {};
  if (!isSum && call.arguments[0].kind != Item::Kind::Function)
    return wrongKind(call.arguments[0], "the name of a function");
  auto operation = [&](ArrayRef<Item> inputs) { return scan(call, inputs, *reverse != 0); };
  if (!isSum)
    return operation(ArrayRef(call.arguments).drop_front());
  return withDouble(operation(call.arguments), call.arguments, operation);
}

Item Generator::scan(const Call &call, ArrayRef<Item> arguments, bool reverse) {
  bool isSum = call.name.text == "cumsum";
  Position position = call.name.position;
  const Item &combiner = call.arguments[0];
  Values inputs;
  SmallVector<Type> elements;
  for (const Item &argument : arguments) {
    Value input = toValue(argument);
    if (!input)
      return {};
    Format format = defaultFormat(argument);
    format = isSum || tile::isFloat(format) ? sumFormat(format) : format;
    inputs.push_back(convert(position, input, format));
    elements.push_back(typeOf(format));
  }
  SmallVector<StringAttr> axes = tile::unionOfAxes(ValueRange(inputs).getTypes());
  if (llvm::all_of(inputs, [](Value input) { return input.getDefiningOp<tile::ConstantOp>(); }))
    axes.push_back(call.axes[0].axis->id);
  for (Value &input : inputs)
    input = broadcast(position, input, axes);
  if (!removeAxes(call.arguments.back().position, inputs[0], call.axes, axes))
    return {};

  auto op = tile::ScanOp::create(builder, locate(position), ValueRange(inputs).getTypes(), inputs,
                                 call.axes[0].axis->id.getValue(), reverse);
  SmallVector<Type> pairs = elements;
  llvm::append_range(pairs, elements);
  auto combine = [&](std::vector<Item> pair) {
    if (isSum)
      return elementwise(call.name, MapKind::Add, pair);
    Call inner = {.name = {call.texts[0], combiner.position}, .arguments = std::move(pair)};
    inner.labels.resize(pairs.size());
    inner.texts.resize(pairs.size());
    inner.variables.resize(pairs.size());
    return invoke(combiner, inner);
  };
  if (!buildScalarFunction(op.getRegion(), combiner.position, pairs, elements, combine))
    return {};
  std::vector<Item> results;
  for (Value result : op.getResults())
    results.push_back(Item::of(result, position));
  return Item::ofMany(std::move(results));
}

Item Generator::callTopK(Call &call) {
  if (!checkCall(call, "[axis](x, rank)", 1, 1, 2, 2))
    return {};
  Position position = call.name.position;
  Value input = toValue(call.arguments[0]);
  Value rank = input ? toIndex(call.arguments[1], "a rank") : Value();
  SmallVector<StringAttr> axes;
  if (!rank || !removeAxes(call.arguments[0].position, input, call.axes, axes))
    return {};
  const Axis &searched = *call.axes[0].axis;
  if (llvm::is_contained(tile::axesOf(rank.getType()), searched.id))
    return error(Diag::ExtraAxis, call.arguments[1].position,
                 "a rank cannot vary along '{0}', the axis that is searched", searched.name.text)
        .hint("give the results an axis of their own, as in 'axis r = 8'");
  llvm::append_range(axes, tile::axesOf(rank.getType()));
  Format format = tile::formatOf(input.getType());
  Format compute = computeFormat(format);
  auto op = tile::TopKOp::create(builder, locate(position), tile::valueType(axes, typeOf(compute)),
                                 tile::valueType(axes, typeOf(Format::I32)),
                                 convert(position, input, compute), searched.id, rank);
  return Item::ofMany({Item::of(narrowExtreme(position, op.getValue(), format, true), position),
                       Item::of(op.getIndex(), position)});
}

Item Generator::callExtreme(Call &call) {
  if (!checkCall(call, "(type)", 0, 0, 1, 1))
    return {};
  if (call.arguments[0].kind != Item::Kind::Type)
    return wrongKind(call.arguments[0], "a type");
  Format format = call.arguments[0].format;
  Bits bits = call.name.text == "largest" ? tile::largestOf(format) : tile::lowestOf(format);
  if (tile::isFloat(format))
    return Item::ofLiteral(Format::F64, tile::convert(bits, format, Format::F64));
  return Item::ofLiteral(tile::isSigned(format) ? Format::I64 : Format::U64, bits);
}

Item Generator::callTypeOf(Call &call) {
  if (!checkCall(call, "(x)", 0, 0, 1, 1) ||
      (call.arguments[0].kind != Item::Kind::Tensor && !checkNumbers(call.arguments)))
    return {};
  return Item::ofType(defaultFormat(call.arguments[0]));
}

bool Generator::buildMessage(const Call &call, size_t first, std::string &text, Values &values) {
  bool hasText = first < call.arguments.size() && call.arguments[first].kind == Item::Kind::String;
  if (hasText)
    text = stringOf(call.arguments[first].text);
  for (StringRef source : call.texts)
    if (!step(call.name.position, source.size() / 64))
      return false;
  size_t holes = StringRef(text).count("{}");
  for (size_t i = first + (hasText ? 1 : 0); i < call.arguments.size(); ++i) {
    Value value = toValue(call.arguments[i]);
    if (!value)
      return false;
    // A value with no place in the text is shown with its source and its coordinates.
    if (values.size() >= holes) {
      text +=
          (text.empty() ? "" : " ") + (call.texts[i].contains("{}") ? "_" : oneLine(call.texts[i]));
      ArrayRef<StringAttr> axes = tile::axesOf(value.getType());
      for (StringAttr id : axes) {
        const Axis &axis = *entry.axisById.lookup(id);
        text += (id == axes.front() ? "[" : ", ") + axis.name.text.str() + " = {}";
        values.push_back(axis.coordinates);
      }
      text += axes.empty() ? " = {}" : "] = {}";
    }
    values.push_back(value);
  }
  if (values.size() < holes)
    return error(Diag::Arguments, call.arguments[first].position,
                 "this text has {0} '{{}', and {1}", holes,
                 counted(values.size(), "value follows", "values follow"));
  return step(call.name.position, text.size() / 64);
}

Item Generator::callReport(Call &call) {
  bool isAssert = call.name.text == "assert";
  if (!checkCall(call, isAssert ? R"((condition, "text {}", x))" : R"(("text {}", x))", 0, 0, 1,
                 many) ||
      !checkInKernel(call.name.position, isAssert ? "'assert'" : "'print'"))
    return {};
  Value condition = isAssert ? toCondition(call.arguments[0]) : truth(true);
  std::string text;
  Values values;
  if (!condition || !buildMessage(call, isAssert ? 1 : 0, text, values))
    return {};
  if (isAssert && call.arguments.size() == 1 && !call.texts[0].contains("{}"))
    text = oneLine(call.texts[0]);
  if (isAssert)
    tile::AssertOp::create(builder, locate(call.name.position), condition, text, values);
  else
    tile::PrintOp::create(builder, locate(call.name.position), text, values);
  return Item::ofMany({});
}

} // namespace hkc::frontend
