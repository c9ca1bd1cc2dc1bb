// Spells expressions so that the front end gives them the types that they have.

#include "Spelling.h"

#include "Generator.h"
#include "Lexer.h"

#include "llvm/ADT/TypeSwitch.h"

#include <charconv>

using namespace mlir;

namespace hkc::frontend {

using tile::MapKind;

std::string typeName(Type type) { return tile::spellingOf(tile::formatOf(type)); }

std::string quoted(StringRef text) {
  std::string result = "\"";
  for (char c : text)
    result += c == '\n' ? "\\n" : c == '\t' ? "\\t" : std::string(c == '"' || c == '\\', '\\') + c;
  return result + '"';
}

std::string spellConstant(TypedAttr constant) {
  Format format = tile::formatOf(constant.getType());
  Bits bits = tile::bitsOf(constant);
  if (format == Format::Bool)
    return bits ? "true" : "false";
  if (!tile::isFloat(format))
    return tile::isSigned(format) ? std::to_string(int64_t(bits)) : std::to_string(bits);
  double value = tile::toDouble(bits, format);
  if (std::isnan(value))
    return "nan";
  // A literal is read as an f64, and then rounded again.
  std::array<char, 32> buffer{};
  std::string text(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), float(value)).ptr);
  if (tile::fromDouble(std::strtod(text.c_str(), nullptr), format) != bits)
    text.assign(buffer.data(), std::to_chars(buffer.begin(), buffer.end(), value).ptr);
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string Speller::declare(Value value, StringRef wanted) {
  static const auto builtins = llvm::StringSet<>(llvm::from_range, builtinNames());
  std::string name = wanted.str();
  for (size_t suffix = 2; isReserved(name) || builtins.contains(name) || globals.contains(name) ||
                          llvm::is_contained({"axis", "grid", "temp", "require", "_"}, name) ||
                          llvm::is_contained(visible, name);
       ++suffix)
    name = (wanted + Twine(suffix)).str();
  reserve(name);
  return names[value] = name;
}

std::string Speller::declareAxis(tile::AxisOp axis, StringRef wanted) {
  return axisNames[axis.getType().getAxes()[0]] = declare(axis, wanted);
}

std::string Speller::operator()(Value value, bool bare) { return term(value, bare).text; }

std::string Speller::list(ValueRange values, bool bare) {
  return llvm::join(llvm::map_range(values, [&](Value value) { return (*this)(value, bare); }),
                    ", ");
}

std::string Speller::accessOf(Value tensor, ValueRange indices) {
  return (*this)(tensor) + "[" + list(indices, true) + "]";
}

std::string Speller::axesOf(ArrayRef<Attribute> ids) {
  return "[" + llvm::join(llvm::map_range(ids, [&](Attribute id) { return axisNames[id]; }), ", ") +
         "]";
}

std::string Speller::fill(Type type, const std::string &text) {
  SmallVector<Attribute> axes(tile::axesOf(type));
  return typeName(type) + (axes.empty() ? "" : axesOf(axes)) + "(" + text + ")";
}

std::string Speller::zeroOf(Type type) { return fill(type, "0"); }

Speller::Term Speller::term(Value value, bool bare) {
  if (auto found = names.find(value); found != names.end())
    return {found->second};
  auto constant = value.getDefiningOp<tile::ConstantOp>();
  if (!constant)
    return spell(value.getDefiningOp());
  std::string text = spellConstant(constant.getValue());
  if (!bare && !value.getType().isInteger(1))
    return {fill(value.getType(), text)};
  return {text, text.starts_with('-') ? Sign : Atom};
}

std::string Speller::operand(Value value, Level least, bool bare) {
  Term own = term(value, bare);
  return own.level < least ? "(" + own.text + ")" : own.text;
}

static bool isConstant(Value value) { return value.getDefiningOp<tile::ConstantOp>(); }

Speller::Term Speller::spellMap(tile::MapOp map) {
  static const std::map<MapKind, std::pair<const char *, Level>> signs = {
      {MapKind::Add, {"+", Sum}},     {MapKind::Sub, {"-", Sum}},
      {MapKind::Mul, {"*", Product}}, {MapKind::Div, {"/", Product}},
      {MapKind::Rem, {"%", Product}}, {MapKind::And, {"&", BitAnd}},
      {MapKind::Or, {"|", BitOr}},    {MapKind::Xor, {"^", BitXor}},
      {MapKind::Shl, {"<<", Shift}},  {MapKind::Shr, {">>", Shift}},
      {MapKind::Eq, {"==", Compare}}, {MapKind::Ne, {"!=", Compare}},
      {MapKind::Lt, {"<", Compare}},  {MapKind::Le, {"<=", Compare}},
      {MapKind::Gt, {">", Compare}},  {MapKind::Ge, {">=", Compare}}};
  MapKind kind = map.getKind();
  ValueRange in = map.getInputs();
  Format format = tile::formatOf(in.back().getType());
  // A literal takes the type of what it meets.
  bool bare = tile::hasArithmetic(format) &&
              !llvm::all_of(in.drop_front(kind == MapKind::Select), isConstant);
  Term result;
  if (auto found = signs.find(kind); found != signs.end()) {
    auto [sign, level] = found->second;
    if (format == Format::Bool && (kind == MapKind::And || kind == MapKind::Or))
      std::tie(sign, level) = kind == MapKind::And ? std::pair("and", And) : std::pair("or", Or);
    std::string left = operand(in[0], Level(level + (level == Compare)), bare),
                right = operand(in[1], Level(level + 1), bare);
    // `a < b, c > (d)` would read as a call with compile-time arguments.
    result = kind == MapKind::Gt && right.starts_with('(')
                 ? Term{right + " < " + left, level}
                 : Term{left + " " + sign + " " + right, level};
  } else if (kind == MapKind::Not || kind == MapKind::Neg) {
    result = kind == MapKind::Not ? Term{"not " + operand(in[0], Not), Not}
                                  : Term{"-" + operand(in[0], Atom), Sign};
  } else {
    std::string name = kind == MapKind::Select    ? "where"
                       : kind == MapKind::Convert ? typeName(map.getType())
                       : kind == MapKind::Bitcast ? "bitcast<" + typeName(map.getType()) + ">"
                                                  : stringifyMapKind(kind).str();
    result = {name + "(" + list(in, bare) + ")"};
  }
  // Inside an index these would otherwise be computed in 64 bits.
  bool wraps = !tile::isFloat(format) && tile::widthOf(format) < 64 && format != Format::U32 &&
               llvm::is_contained(
                   {MapKind::Add, MapKind::Sub, MapKind::Mul, MapKind::Shl, MapKind::Neg}, kind);
  return wraps ? Term{typeName(map.getType()) + "(" + result.text + ")"} : result;
}

Speller::Term Speller::spellDot(tile::DotOp dot) {
  ValueRange in = dot->getOperands();
  bool follows =
      sumFormat(commonFormat({Item::of(in[0]), Item::of(in[1])})) == tile::formatOf(dot.getType());
  auto side = [&](Value value) {
    return follows ? (*this)(value) : typeName(dot.getType()) + "(" + (*this)(value) + ")";
  };
  return {"dot" + axesOf(dot.getAxes().getValue()) + "(" + side(in[0]) + ", " + side(in[1]) + ")"};
}

std::string Speller::spellAtomic(tile::AtomicOp atomic) {
  std::string text = "atomic_" + stringifyAtomicKind(atomic.getKind()).str() + "(" +
                     accessOf(atomic.getTensor(), atomic.getIndices());
  for (Value value : atomic.getValues())
    text += ", " + (*this)(value);
  if (atomic.getOrder() != tile::Order::Inferred)
    text += ", order = " + stringifyOrder(atomic.getOrder()).str();
  if (atomic.getScope() != tile::Scope::Device)
    text += ", scope = " + stringifyScope(atomic.getScope()).str();
  return text + ")";
}

Speller::Term Speller::spell(Operation *op) {
  auto along = [&](const Twine &name, ArrayRef<Attribute> axes, const std::string &arguments) {
    return name.str() + axesOf(axes) + "(" + arguments + ")";
  };
  if (auto map = dyn_cast<tile::MapOp>(op))
    return spellMap(map);
  if (auto dot = dyn_cast<tile::DotOp>(op))
    return spellDot(dot);
  return {
      TypeSwitch<Operation *, std::string>(op)
          .Case([&](tile::SizeOp size) { return axisNames[size.getAxisAttr()] + ".size"; })
          .Case([&](tile::ExternOp call) {
            return call.getCallee().str() + "(" + list(call.getInputs()) + ")";
          })
          .Case([&](tile::BroadcastOp own) {
            return fill(own.getType(), (*this)(own.getInput(), true));
          })
          .Case([&](tile::LoadOp load) { return accessOf(load.getTensor(), load.getIndices()); })
          .Case([&](tile::AtomicOp atomic) { return spellAtomic(atomic); })
          .Case([&](tile::ReduceOp own) {
            std::string text = along(stringifyReduceKind(own.getKind()), own.getAxes().getValue(),
                                     (*this)(own.getInput()));
            bool widens = own.getKind() == tile::ReduceKind::Sum &&
                          tile::widthOf(tile::formatOf(own.getType())) < 32;
            return widens ? typeName(own.getType()) + "(" + text + ")" : text;
          })
          .Case([&](tile::SparseOp own) {
            return along("sparse", own.getAxisAttr(), list({own.getValues(), own.getIndex()}));
          })
          .Case([&](tile::ReindexOp own) {
            SmallVector<std::string> places;
            for (auto [axis, at] : llvm::zip(own.getAxes(), own.getCoordinates()))
              places.push_back(axisNames[axis] + " = " + (*this)(at, true));
            return operand(own.getInput(), Atom) + "[" + llvm::join(places, ", ") + "]";
          })
          .Case([&](tile::ScanOp scan) {
            std::string function = operators.lookup(op);
            return along(function.empty() ? "cumsum" : "scan", scan.getAxisAttr(),
                         (function.empty() ? "" : function + ", ") + list(scan.getInputs()) +
                             (scan.getReverse() ? ", reverse = true" : ""));
          })
          .Case([&](tile::TopKOp own) {
            return along("topk", own.getAxisAttr(),
                         (*this)(own.getInput()) + ", " + (*this)(own.getRank(), true));
          })
          .DefaultUnreachable("the printer takes every other op as a statement")};
}

} // namespace hkc::frontend
